"""Accuracy against one disturbance at a time, and the range that is tolerated.

A chip reproduces its network's effects and not its Hamiltonian, so the chip's dephasing and the
network's are separate studies, and neither is the other's tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.sites import network_of
from photonic_qcn.models.iqc_qubits import MAX_DEPHASING, QubitModel
from photonic_qcn.models.measurement import Model, predictor_of
from photonic_qcn.models.metrics import Estimate, class_numbers, confusion, score_intervals
from photonic_qcn.models.network import MAX_DEPHASING_RATIO, Network
from photonic_qcn.simulation.engines import MAX_DEPHASING_PER_MM, dephased_effects
from photonic_qcn.simulation.photons import MAX_COUNTS, Detector
from photonic_qcn.solver.arrays import (
    Integers,
    Numbers,
    Real,
    class_effects,
    expectations,
    require_rate,
)
from photonic_qcn.solver.parallel import Workers
from photonic_qcn.waveguides.coupling import transmission

MAX_ROWS = 5000  # a larger table is sampled
MAX_POINTS = 1000  # in one sweep
ALLOWED_DROP = 0.02
_NOISY_DECISIONS = 20_000  # at each loss, which leave the accuracy a sigma under 0.4 points
_MOST_LOSS_HOPPINGS = 1e4  # by then no light reaches an exit
_MOST_BISECTIONS, _LIMIT_PRECISION = 24, 0.004  # a limit is printed to three figures

# Class numbers (repeats, S) at one value of a quantity.
Decide = Callable[[float], Integers]
_Decades = tuple[float, float]  # the powers of ten that a default sweep spans


@dataclass(frozen=True)
class EvaluationSet:
    """Rows (S, F), and the class numbers that count as right.

    Attributes:
        model_accuracy: Of the undisturbed model on these rows.
        is_labelled: If not, the model's own labels stand for the truth.
    """

    kind: str  # "chip" or "model"
    rows: Numbers
    truth: Integers
    n_classes: int
    model_accuracy: float
    is_labelled: bool

    def describe(self) -> str:
        truth = "their labels" if self.is_labelled else "the undisturbed model's labels"
        return f"{len(self.truth)} rows, against {truth}"


def evaluation_set(
    subject: Model | Chip, X: ArrayLike, y: ArrayLike | None, seed: int
) -> EvaluationSet:
    """Prepare rows for a chip, a fitted classifier or a network."""
    model = predictor_of(subject.target if isinstance(subject, Chip) else subject)
    rows = model.encoding.rows(X)
    if not len(rows) or (y is not None and np.shape(y) != (len(rows),)):
        raise ValueError(f"give at least one row and one label for each, got {len(rows)} rows")
    chosen = model.class_powers(rows).argmax(axis=1)
    truth = chosen if y is None else class_numbers(model.classes, y)
    kept = np.sort(np.random.default_rng(seed).permutation(len(rows))[:MAX_ROWS])
    return EvaluationSet(
        kind="chip" if isinstance(subject, Chip) else "model",
        rows=rows[kept],
        truth=truth[kept],
        n_classes=len(model.classes),
        model_accuracy=float(np.mean(chosen[kept] == truth[kept])),
        is_labelled=y is not None,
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
    subject: Model | Chip, rows: Numbers, photons: float, detector: Detector, seed: int
) -> dict[str, Quantity]:
    """What can be swept for a chip, a network or an IQC."""
    if isinstance(subject, Chip):
        return _chip_quantities(subject, subject.input_amplitudes(rows), photons, detector, seed)
    if isinstance(subject, QubitModel):
        decide = partial(_decide_qubits, subject, rows)
        rate = _rate("Qubit dephasing", "per interaction time", (-2, 2), decide, MAX_DEPHASING)
        return {"dephasing": replace(rate, nominal=float(subject.dephasing))}
    network, states = network_of(subject), predictor_of(subject).encoding.encode(rows)
    network_rate = partial(_network_rate, network, states)
    return {
        "dephasing": network_rate("dephasing", network.dephasing, (-2, 3), MAX_DEPHASING_RATIO),
        "loss": network_rate("loss", network.loss, (-3, 1), _MOST_LOSS_HOPPINGS),
    }


def _rate(
    title: str, unit: str, decades: _Decades, decide: Decide, most: float = np.inf
) -> Quantity:
    grid = np.r_[0, np.logspace(*decades, round(4 * (decades[1] - decades[0])) + 1)]
    require = partial(require_rate, title.lower(), most=most)
    return Quantity(title, unit, 0.0, grid, decide, require, is_rate=True)


def _network_rate(
    network: Network, states: Numbers, name: str, rates: Real, decades: _Decades, most: float
) -> Quantity:
    """The sites' mean rate, in mean hoppings. Unequal rates keep their proportions."""
    hopping = network.mean_hopping or 1.0
    nominal = float(rates.mean() / hopping) if rates.any() else 0.0
    decide = partial(
        _decide_network, network, states, name, rates / nominal if nominal else hopping
    )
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
            title="Wavelength",
            unit="nm",
            nominal=1e3 * chip.platform.process.wavelength_um,
            grid=band_nm,
            decide=partial(_decide_detuned, chip, states, "wavelength_um", 1e-3),
            require=partial(_require_in_band, band_nm[0], band_nm[-1]),
        ),
        "temperature": Quantity(
            title="Temperature change",
            unit="K",
            nominal=0.0,
            grid=np.linspace(cover.warming.low, cover.warming.high, 21),
            decide=partial(_decide_detuned, chip, states, "warming_k", 1.0),
            require=cover.warming.require,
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


def _decide_qubits(model: QubitModel, rows: Numbers, dephasing: float) -> Integers:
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
        if low == high:
            return f"{within} only at {low:g} {self.unit}"
        first, last = (
            f"{limit:.4g} (the end of the sweep)" if is_open else f"{limit:.4g}"
            for limit, is_open in zip(self.limits, self.open_ended, strict=True)
        )
        return f"{within} from {first} to {last} {self.unit}"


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
    evaluation: EvaluationSet,
    drop: float,
    seed: int,
    workers: Workers,
) -> Sweep:
    """Score every value, then close in on where the accuracy first falls too far."""
    measure = partial(_confusion, quantity.decide, evaluation.truth, evaluation.n_classes)
    confusions = workers.map(measure, values.tolist(), quantity.title)
    rng = np.random.default_rng(seed)
    points = [score_intervals(shares, len(evaluation.truth), rng) for shares in confusions]
    home = int(np.flatnonzero(values == quantity.nominal)[0])
    undisturbed = confusions[home].trace()
    if quantity.noiseless is not None:
        undisturbed = np.mean(quantity.noiseless == evaluation.truth)
    floor = undisturbed - drop - 1e-12

    def bisected(good: float, bad: float) -> float:
        for _ in range(_MOST_BISECTIONS):
            if abs(bad - good) <= _LIMIT_PRECISION * abs(good - quantity.nominal):
                break
            middle = (good + bad) / 2
            good, bad = (middle, bad) if measure(middle).trace() >= floor else (good, middle)
        return float(good)

    def limit(outward: range) -> tuple[float, bool]:
        if confusions[home].trace() < floor:
            return np.nan, False
        for inner, outer in pairwise(outward):
            if confusions[outer].trace() < floor:
                return bisected(values[inner], values[outer]), False
        return float(values[outward[-1]]), True

    below, above = limit(range(home, -1, -1)), limit(range(home, len(values)))
    return Sweep(
        file_stem=f"{evaluation.kind}_{name}",
        title=quantity.title,
        unit=quantity.unit,
        is_rate=quantity.is_rate,
        values=values,
        scores={key: [point[key] for point in points] for key in points[0]},
        nominal_accuracy=float(undisturbed),
        drop=drop,
        limits=(below[0], above[0]),
        open_ended=(below[1], above[1]),
    )


def _confusion(decide: Decide, truth: Integers, count: int, value: float) -> Real:
    """(C, C) shares [true, predicted]."""
    counts = confusion(np.arange(count), *np.broadcast_arrays(truth, decide(value)))
    return counts / counts.sum()
