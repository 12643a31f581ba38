"""How closely a chip whose guides are sites gives its model's class powers."""

import numpy as np

from photonic_qcn.chip.device import Match
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.solver.arrays import Complex, Real, class_effects, expectations, random_states

_STATES = 20_000  # they give an agreement near 99.8% to 0.03 points


def site_match(
    columns: Complex, readout: Real, target: Measurement, rng: np.random.Generator
) -> Match:
    """Compare the (N, L) outputs for each encoded input with the model, on random states."""
    states = random_states(_STATES, columns.shape[1], rng, real=not target.encoding.is_complex)
    powers = expectations(class_effects(columns, readout), states)
    wanted = expectations(target.effects, states)
    return Match(
        matched="sites",
        scale=1,
        offset=np.zeros_like(target.effects[0]),
        residual=float(np.sqrt(np.mean(np.square(powers - wanted)))),
        agreement=float(np.mean(powers.argmax(axis=1) == wanted.argmax(axis=1))),
    )
