"""Accuracy against one disturbance at a time, and the range that is tolerated.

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
from photonic_qcn.chip.sites import network_of
from photonic_qcn.models.iqc_qubits import MAX_DEPHASING
from photonic_qcn.models.metrics import Estimate, class_numbers, confusion, scores
from photonic_qcn.models.network import MAX_DEPHASING_RATIO, Network
from photonic_qcn.simulation.engines import (
    MAX_DEPHASING_PER_MM,
    dephased_effects,
    is_iqc,
    network_and_states,
)
from photonic_qcn.simulation.photons import IDEAL_DETECTOR, MAX_COUNTS, Detector
from photonic_qcn.solver.arrays import (
    Integers,
    Numbers,
    Real,
    class_effects,
    expectations,
    require_rate,
)
from photonic_qcn.solver.parallel import LOCAL, Workers
from photonic_qcn.waveguides.coupling import transmission

MAX_ROWS = 5000  # a larger table is sampled

_NOISY_DECISIONS = 20_000
_MOST_LOSS_HOPPINGS = 1e4

# Class numbers (repeats, S) at one value of a quantity.
Decide = Callable[[float], Integers]

MAX_POINTS = 1000
ALLOWED_DROP = 0.02
_MOST_BISECTIONS, _LIMIT_PRECISION = 24, 0.004


@dataclass(frozen=True)
class EvaluationSet:
    """S rows, what is launched for them, and the class numbers that count as right.

    Attributes:
        model_accuracy: Of the undisturbed model on these rows.
        is_labelled: If not, the model's own labels stand for the truth.
    """

    kind: str  # "chip" or "model"
    rows: Numbers
    states: Numbers
    truth: Integers
    n_classes: int
    model_accuracy: float
    is_labelled: bool

    def describe(self) -> str:
        truth = "their labels" if self.is_labelled else "the undisturbed model's labels"
        return f"{len(self.truth)} rows, against {truth}"


def evaluation_set(subject: Any, X: ArrayLike, y: ArrayLike | None, seed: int) -> EvaluationSet:
    """Prepare rows for a chip, a fitted classifier or a network."""
    if isinstance(subject, Chip):
        rows, classes = subject.target.encoding.rows(X), subject.classes
        states, own = subject.input_amplitudes(rows), subject.target.scores(rows)
    elif is_iqc(subject):
        rows, classes = subject.encoding_.rows(X), subject.classes_
        states, own = subject.encode(rows), subject.simulate(rows).class_powers
    else:
        network, states, classes = network_and_states(subject, X)
        rows, own = states, network.probabilities(states)
    if not len(rows) or (y is not None and np.shape(y) != (len(rows),)):
        raise ValueError(f"give at least one row and one label for each, got {len(rows)} rows")
    chosen = own.argmax(axis=1)
    truth = chosen if y is None else class_numbers(classes, y)
    kept = np.sort(np.random.default_rng(seed).permutation(len(rows))[:MAX_ROWS])
    accuracy = float(np.mean(chosen[kept] == truth[kept]))
    kind = "chip" if isinstance(subject, Chip) else "model"
    return EvaluationSet(
        kind, rows[kept], states[kept], truth[kept], len(classes), accuracy, y is not None
    )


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
    trial: EvaluationSet,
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
        if self.is_rate and low == 0:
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
    trial: EvaluationSet,
    drop: float = ALLOWED_DROP,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> Sweep:
    """Score every value, then close in on where the accuracy first falls too far."""
    measure = partial(_confusion, quantity.decide, trial.truth, trial.n_classes)
    confusions = workers.map(measure, values.tolist(), quantity.title)
    rng = np.random.default_rng(seed)
    points = [scores(shares, len(trial.truth), rng) for shares in confusions]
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
    """(C, C) shares [true, predicted]."""
    counts = confusion(np.arange(count), *np.broadcast_arrays(truth, decide(value)))
    return counts / counts.sum()
