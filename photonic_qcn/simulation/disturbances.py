"""What can be swept, and the labels that a chip or a model gives at each value.

A chip reproduces its network's effects and not its Hamiltonian, so the chip's dephasing and the
network's are separate studies, and neither is the other's tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.matching import class_effects
from photonic_qcn.models.network import MAX_DEPHASING_RATIO, Network
from photonic_qcn.simulation.engines import MAX_DEPHASING_PER_MM
from photonic_qcn.simulation.lindblad_engine import dephased_effects
from photonic_qcn.simulation.photons import IDEAL_DETECTOR, Detector
from photonic_qcn.simulation.results import require_rate, transmission
from photonic_qcn.simulation.trials import Trial
from photonic_qcn.solver.arrays import Integers, Numbers, Real, expectations

_NOISY_DECISIONS = 20_000

# Class numbers (repeats, S) at one value of a quantity.
Decide = Callable[[float], Integers]


@dataclass(frozen=True)
class Quantity:
    """Something to sweep. `grid` is the default, and `nominal` the undisturbed value."""

    title: str
    unit: str
    nominal: float
    grid: Real
    decide: Decide
    require: Callable[[float], None]
    noiseless: Integers | None = None  # the labels to compare with, if `decide` is noisy at nominal

    @property
    def is_rate(self) -> bool:
        """Rates start at zero and span decades; the others lie on both sides of nominal."""
        return self.grid[0] == self.nominal


def quantities(
    subject: Any,
    trial: Trial,
    photons: float = 1000,
    detector: Detector = IDEAL_DETECTOR,
    seed: int = 0,
) -> dict[str, Quantity]:
    """What can be swept for a chip, a network or an IQC."""

    def rate(
        title: str, unit: str, decades: tuple[float, float], decide: Decide, most: float = np.inf
    ) -> Quantity:
        grid = np.r_[0, np.logspace(*decades, round(4 * (decades[1] - decades[0])) + 1)]
        return Quantity(
            title, unit, 0.0, grid, decide, partial(require_rate, title.lower(), most=most)
        )

    if hasattr(subject, "simulate"):
        decide = partial(_decide_qubits, subject, trial.rows)
        return {"dephasing": rate("Qubit dephasing", "per interaction time", (-2, 2), decide)}
    if not isinstance(subject, Chip):
        network = getattr(subject, "network_", subject)
        decide_with = partial(_decide_network, network, trial.states)
        return {
            "dephasing": rate(
                "Network dephasing",
                "mean hoppings",
                (-2, 3),
                partial(decide_with, "dephasing"),
                MAX_DEPHASING_RATIO,
            ),
            "loss": rate("Network loss", "mean hoppings", (-3, 1), partial(decide_with, "loss")),
        }

    if not 0 < photons <= 1e15:
        raise ValueError(f"photons must be above 0 and at most 1e15, got {photons:g}")
    states, cover = trial.states, subject.platform.coverage
    counted = partial(_decide_counted, subject, states, photons, detector, seed)
    noiseless = expectations(subject.effects(), states).argmax(axis=1)
    return {
        "dephasing": rate(
            "Chip dephasing",
            "per mm",
            (-2, 2),
            partial(_decide_dephased, subject, states),
            MAX_DEPHASING_PER_MM,
        ),
        "loss": replace(
            rate(f"Chip loss, {photons:g} photons", "dB/cm", (0, 3.5), counted), noiseless=noiseless
        ),
        "wavelength": Quantity(
            "Wavelength",
            "nm",
            1e3 * subject.platform.process.wavelength_um,
            1e3 * np.linspace(cover.wavelength.low, cover.wavelength.high, 21),
            partial(_decide_detuned, subject, states, "wavelength_um", 1e-3),
            lambda nm: cover.wavelength.require(nm * 1e-3),
        ),
        "temperature": Quantity(
            "Temperature change",
            "K",
            0.0,
            np.linspace(cover.warming.low, cover.warming.high, 21),
            partial(_decide_detuned, subject, states, "warming_k", 1.0),
            cover.warming.require,
        ),
    }


def _decide_network(network: Network, states: Numbers, name: str, hoppings: float) -> Integers:
    """The swept rate replaces the network's own."""
    return (
        network.replace(**{name: hoppings * network.mean_hopping})
        .probabilities(states)
        .argmax(axis=1)
    )


def _decide_qubits(model: Any, rows: Numbers, dephasing: float) -> Integers:
    return model.simulate(rows, dephasing).class_powers.argmax(axis=1)


def _decide_dephased(chip: Chip, states: Numbers, per_mm: float) -> Integers:
    return expectations(dephased_effects(chip, per_mm, chip.readout), states).argmax(axis=1)


def _decide_detuned(chip: Chip, states: Numbers, name: str, scale: float, value: float) -> Integers:
    columns = chip.columns_at(**{name: value * scale})
    return expectations(class_effects(columns, chip.readout), states).argmax(axis=1)


def _decide_counted(
    chip: Chip, states: Numbers, photons: float, detector: Detector, seed: int, db_per_cm: float
) -> Integers:
    """Uniform loss changes no ratio of powers: it costs accuracy only through counting noise."""
    rng = np.random.default_rng(seed)
    arriving = photons * transmission(db_per_cm, chip.length_um) * detector.efficiency
    means = arriving * np.abs(states @ chip.input_columns.T) ** 2 + detector.dark_counts
    counts = rng.poisson(means, (max(1, _NOISY_DECISIONS // len(states)), *means.shape))
    totals = counts @ chip.readout.T
    return (totals + 1e-6 * rng.random(totals.shape)).argmax(axis=-1)  # a tie is a guess
