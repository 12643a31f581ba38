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
from photonic_qcn.chip.sites import network_of
from photonic_qcn.models.iqc_qubits import MAX_DEPHASING
from photonic_qcn.models.network import MAX_DEPHASING_RATIO, Network
from photonic_qcn.simulation.engines import MAX_DEPHASING_PER_MM
from photonic_qcn.simulation.lindblad_engine import dephased_effects
from photonic_qcn.simulation.photons import IDEAL_DETECTOR, MAX_COUNTS, Detector
from photonic_qcn.simulation.results import require_rate, transmission
from photonic_qcn.simulation.subjects import is_iqc
from photonic_qcn.simulation.trials import Trial
from photonic_qcn.solver.arrays import Integers, Numbers, Real, expectations

_NOISY_DECISIONS = 20_000
_MOST_LOSS_HOPPINGS = 1e4

# Class numbers (repeats, S) at one value of a quantity.
Decide = Callable[[float], Integers]


@dataclass(frozen=True)
class Quantity:
    """Something to sweep.

    Attributes:
        nominal: The undisturbed value; for a model, the rate that it was trained or built with.
        grid: The default values.
        is_rate: Rates start at zero and span decades; the others lie on both sides of nominal.
        noiseless: The labels to compare with, if `decide` is noisy at nominal.
    """

    title: str
    unit: str
    nominal: float
    grid: Real
    decide: Decide
    require: Callable[[float], None]
    is_rate: bool = False
    noiseless: Integers | None = None


def quantities(
    subject: Any,
    trial: Trial,
    photons: float = 1000,
    detector: Detector = IDEAL_DETECTOR,
    seed: int = 0,
) -> dict[str, Quantity]:
    """What can be swept for a chip, a network or an IQC."""
    if isinstance(subject, Chip):
        return _chip_quantities(subject, trial.states, photons, detector, seed)
    if is_iqc(subject):
        decide = partial(_decide_qubits, subject, trial.rows)
        rate = _rate("Qubit dephasing", "per interaction time", (-2, 2), decide, MAX_DEPHASING)
        return {"dephasing": replace(rate, nominal=float(subject.dephasing))}
    network_rate = partial(_network_rate, network_of(subject), trial.states)
    return {
        "dephasing": network_rate("dephasing", (-2, 3), MAX_DEPHASING_RATIO),
        "loss": network_rate("loss", (-3, 1), _MOST_LOSS_HOPPINGS),
    }


def _rate(
    title: str, unit: str, decades: tuple[float, float], decide: Decide, most: float = np.inf
) -> Quantity:
    grid = np.r_[0, np.logspace(*decades, round(4 * (decades[1] - decades[0])) + 1)]
    require = partial(require_rate, title.lower(), most=most)
    return Quantity(title, unit, 0.0, grid, decide, require, is_rate=True)


def _network_rate(
    network: Network, states: Numbers, name: str, decades: tuple[float, float], most: float
) -> Quantity:
    """The sites' mean rate, in mean hoppings. Unequal rates keep their proportions."""
    own, hopping = getattr(network, name), network.mean_hopping or 1.0
    nominal = float(own.mean() / hopping) if own.any() else 0.0
    decide = partial(_decide_network, network, states, name, own / nominal if nominal else hopping)
    rate = _rate(f"Network {name}", "mean hoppings", decades, decide, most)
    return replace(rate, nominal=nominal)


def _chip_quantities(
    chip: Chip, states: Numbers, photons: float, detector: Detector, seed: int
) -> dict[str, Quantity]:
    if not 0 < photons <= MAX_COUNTS:
        raise ValueError(f"photons must be above 0 and at most {MAX_COUNTS:g}, got {photons:g}")
    dephased = partial(_decide_dephased, chip, states)
    counted = partial(_decide_counted, chip, states, photons, detector, seed)
    cover = chip.platform.coverage
    band_nm = 1e3 * np.linspace(cover.wavelength.low, cover.wavelength.high, 21)
    return {
        "dephasing": _rate("Chip dephasing", "per mm", (-2, 2), dephased, MAX_DEPHASING_PER_MM),
        "loss": replace(
            _rate(f"Chip loss, {photons:g} photons", "dB/cm", (0, 3.5), counted),
            noiseless=expectations(chip.effects(), states).argmax(axis=1),
        ),
        "wavelength": Quantity(
            "Wavelength",
            "nm",
            1e3 * chip.platform.process.wavelength_um,
            band_nm,
            partial(_decide_detuned, chip, states, "wavelength_um", 1e-3),
            partial(_require_in_band, band_nm[0], band_nm[-1]),
        ),
        "temperature": Quantity(
            "Temperature change",
            "K",
            0.0,
            np.linspace(cover.warming.low, cover.warming.high, 21),
            partial(_decide_detuned, chip, states, "warming_k", 1.0),
            cover.warming.require,
        ),
    }


def _require_in_band(low_nm: float, high_nm: float, nm: float) -> None:
    if not low_nm - 1e-9 <= nm <= high_nm + 1e-9:
        raise ValueError(
            f"a wavelength of {nm:g} nm is outside the platform's tables; give values from "
            f"{low_nm:g} to {high_nm:g} nm"
        )


def _decide_network(
    network: Network, states: Numbers, name: str, unit_rates: Real | float, value: float
) -> Integers:
    return network.replace(**{name: value * unit_rates}).probabilities(states).argmax(axis=1)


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
