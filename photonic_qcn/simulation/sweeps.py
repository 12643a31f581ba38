"""Accuracy against one disturbance at a time.

A chip reproduces its network's effects and not its Hamiltonian, so the chip's dephasing and the
network's are separate studies, and neither is the other's tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.matching import class_effects
from photonic_qcn.models.network import MAX_DEPHASING_RATIO, Network
from photonic_qcn.simulation.batches import LOCAL, Workers
from photonic_qcn.simulation.engines import MAX_DEPHASING_PER_MM
from photonic_qcn.simulation.lindblad_engine import dephased_effects
from photonic_qcn.simulation.metrics import Estimate, scores
from photonic_qcn.simulation.photons import IDEAL_DETECTOR, Detector
from photonic_qcn.simulation.results import require_rate, transmission
from photonic_qcn.simulation.trials import Trial
from photonic_qcn.solver.arrays import Integers, Numbers, Real, expectations

MAX_POINTS = 1000
ALLOWED_DROP = 0.02
_NOISY_DECISIONS = 20_000
_MOST_BISECTIONS, _LIMIT_PRECISION = 24, 0.004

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


@dataclass(frozen=True)
class Sweep:
    """Scores at each value, and the range about nominal that keeps accuracy within `drop`.

    Attributes:
        scores: "accuracy", "precision" and "recall", each with an `Estimate` per value.
        limits: The lowest and highest value of that range; NaN if counting noise leaves none.
        open_ended: For each limit, whether it is only where the sweep stopped.
    """

    file_stem: str
    title: str
    unit: str
    is_rate: bool
    values: Real
    scores: dict[str, list[Estimate]]
    nominal_accuracy: float
    drop: float
    limits: tuple[float, float]
    open_ended: tuple[bool, bool]

    def describe(self) -> str:
        (low, high), within = self.limits, f"within {100 * self.drop:g} points"
        if np.isnan(high):
            return f"not {within} of {self.nominal_accuracy:.1%} even at 0 {self.unit}"
        if self.is_rate:
            beyond = ", the most tried" if self.open_ended[1] else ""
            return f"{within} up to {high:.3g} {self.unit}{beyond}"
        if all(self.open_ended):
            return f"{within} over the whole sweep, {low:.4g} to {high:.4g} {self.unit}"
        ends = [
            f"{v:.4g}{' (the end of the sweep)' * o}"
            for v, o in zip(self.limits, self.open_ended, strict=True)
        ]
        return (
            f"{within} from {ends[0]} to {ends[1]} {self.unit}"
            if low < high
            else f"{within} only at {low:g} {self.unit}"
        )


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


def checked_values(name: str, quantity: Quantity, values: ArrayLike | None) -> Real:
    """The sorted values to sweep, with the nominal one among them."""
    given = quantity.grid if values is None else np.asarray(values, float).ravel()
    if not 1 <= len(given) <= MAX_POINTS:
        raise ValueError(f"the {name} sweep has {len(given)} values; give from 1 to {MAX_POINTS}")
    for value in given:
        quantity.require(value)
    return np.union1d(given[~np.isclose(given, quantity.nominal, 1e-12, 0)], [quantity.nominal])


def run_sweep(
    name: str,
    quantity: Quantity,
    values: Real,
    trial: Trial,
    drop: float = ALLOWED_DROP,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> Sweep:
    """Score every value, then close in on where the accuracy first falls too far."""
    measure = partial(_confusion, quantity.decide, trial.truth, trial.n_classes)
    confusions = workers.map(measure, values.tolist(), quantity.title)
    rng = np.random.default_rng(seed)
    points = [scores(confusion, len(trial.truth), rng) for confusion in confusions]
    home = int(np.flatnonzero(values == quantity.nominal)[0])
    undisturbed = confusions[home].trace()
    if quantity.noiseless is not None:
        undisturbed = np.mean(quantity.noiseless == trial.truth)
    floor = undisturbed - drop - 1e-12

    def limit(outward: range) -> tuple[float, bool]:
        good = values[home]
        if confusions[home].trace() < floor:
            return np.nan, False
        for index in outward:
            if confusions[index].trace() < floor:
                bad = values[index]
                for _ in range(_MOST_BISECTIONS):
                    if abs(bad - good) <= _LIMIT_PRECISION * abs(good - quantity.nominal):
                        break
                    middle = (good + bad) / 2
                    good, bad = (
                        (middle, bad) if measure(middle).trace() >= floor else (good, middle)
                    )
                return float(good), False
            good = values[index]
        return float(good), True

    below, above = limit(range(home - 1, -1, -1)), limit(range(home + 1, len(values)))
    by_name = {key: [point[key] for point in points] for key in points[0]}
    return Sweep(
        f"{trial.kind}_{name}",
        quantity.title,
        quantity.unit,
        quantity.is_rate,
        values,
        by_name,
        float(undisturbed),
        drop,
        limits=(below[0], above[0]),
        open_ended=(below[1], above[1]),
    )


def _confusion(decide: Decide, truth: Integers, count: int, value: float) -> Real:
    pairs = (truth * count + decide(value)).ravel()
    return np.bincount(pairs, minlength=count**2).reshape(count, count) / len(pairs)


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
