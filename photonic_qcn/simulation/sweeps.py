"""Accuracy against one disturbance at a time, and the range that is tolerated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.extrapolation import training_rows_note
from photonic_qcn.models.measurement import Model, predictor_of
from photonic_qcn.models.metrics import (
    Estimate,
    class_numbers,
    confusion,
    score_intervals,
    wilson,
)
from photonic_qcn.simulation.disturbances import Decide, Equivalent, Quantity
from photonic_qcn.solver.arrays import Integers, Numbers, Real
from photonic_qcn.solver.parallel import Workers

MAX_ROWS = 5000  # a larger table is sampled
MAX_POINTS = 1000  # in one sweep
ALLOWED_DROP = 0.02
_MOST_BISECTIONS = 24
_LIMIT_PRECISION, _BOUND_PRECISION = 0.004, 0.04  # a limit is printed to three figures


@dataclass(frozen=True)
class EvaluationSet:
    """Rows (S, F), and the class numbers that count as right.

    Attributes:
        model_accuracy: Of the undisturbed model on these rows.
        is_labelled: If not, the model's own labels stand for the truth.
        warning: Says so if many of them are the model's training rows.
    """

    kind: str  # "chip" or "model"
    rows: Numbers
    truth: Integers
    n_classes: int
    model_accuracy: float
    is_labelled: bool
    warning: str = ""

    def describe(self) -> str:
        truth = "their labels" if self.is_labelled else "the undisturbed model's labels"
        warning = f"; {self.warning}" if self.warning else ""
        return f"{len(self.truth)} rows, against {truth}{warning}"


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
        warning=training_rows_note(model.encoding, rows),
    )


@dataclass(frozen=True)
class Limit:
    """Where accuracy has fallen by the allowed drop, on one side of nominal.

    Attributes:
        value: On the rows given. NaN if counting noise leaves no range at all.
        is_open: Whether the value is only where the sweep stopped.
        interval: Its 95% interval for new rows like those, by rising value. An end is infinite if
            the sweep stopped before accuracy had surely fallen.
    """

    value: float
    is_open: bool
    interval: tuple[float, float]


@dataclass(frozen=True)
class Sweep:
    """Scores at each value, and the range about nominal that keeps accuracy within `drop`.

    Attributes:
        scores: "accuracy", "precision" and "recall", each with an `Estimate` per value.
        costs: The accuracy that is lost at each value, with its interval.
        lower, upper: The ends of that range.
        equivalent: The same quantity in another unit, if it has one.
    """

    file_stem: str
    title: str
    unit: str
    is_rate: bool
    nominal: float
    values: Real
    scores: dict[str, list[Estimate]]
    costs: list[Estimate]
    nominal_accuracy: float
    drop: float
    lower: Limit
    upper: Limit
    equivalent: Equivalent | None

    @property
    def limits(self) -> tuple[float, float]:
        return self.lower.value, self.upper.value

    @property
    def open_ended(self) -> tuple[bool, bool]:
        return self.lower.is_open, self.upper.is_open

    def describe(self) -> str:
        (low, high), within = self.limits, f"within {100 * self.drop:g} points"
        if np.isnan(high):
            return f"not {within} of {self.nominal_accuracy:.1%} even at 0 {self.unit}"
        if self.is_rate and low == 0:
            return f"{within} up to {self._limit_text(self.upper)}"
        if low == high:
            return f"{within} only at {low:g} {self.unit}"
        return f"{within} from {self._limit_text(self.lower)} to {self._limit_text(self.upper)}"

    def cost_facts(self) -> list[tuple[str, str]]:
        """What each value but the nominal one costs, in words."""
        facts = []
        for value, cost in zip(self.values.tolist(), self.costs, strict=True):
            lost, low, high = (f"{100 * share:z.1f}" for share in (cost.value, cost.low, cost.high))
            amount = "nothing on these rows" if float(lost) < 0 else f"{lost} points of accuracy"
            text = f"costs {amount} (95%: {low} to {high})"
            if value != self.nominal:
                facts.append((f"  at {value:g} {self.unit}", text + self._in_other_terms(value)))
        return facts

    def _limit_text(self, limit: Limit) -> str:
        low, high, value = (_rounded(x) for x in (*limit.interval, limit.value))
        interval = f"{low} to {high}"
        if not np.isfinite(limit.interval).all():
            interval = f"{low} or more" if np.isfinite(limit.interval[0]) else f"{high} or less"
        end = "the end of the sweep; " if limit.is_open else ""
        return f"{value} {self.unit} ({end}95%: {interval}){self._in_other_terms(limit.value)}"

    def _in_other_terms(self, value: float) -> str:
        if (other := self.equivalent) is None:
            return ""
        return f"; {other.title.lower()} {_rounded(float(other.of(value)))} {other.unit}"


def _rounded(value: float) -> str:
    return f"{value:z.3g}" if abs(value) < 100 else f"{value:.0f}"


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
    measure = partial(_outcome, quantity.decide, evaluation.truth, evaluation.n_classes)
    outcomes = workers.map(measure, values.tolist(), quantity.title)
    rng = np.random.default_rng(seed)
    points = [score_intervals(one.confusion, len(evaluation.truth), rng) for one in outcomes]
    home = int(np.flatnonzero(values == quantity.nominal)[0])
    undisturbed = outcomes[home].right
    if quantity.noiseless is not None:
        undisturbed = (quantity.noiseless == evaluation.truth).astype(float)
    costs = [_accuracy_lost(undisturbed, one.right) for one in outcomes]
    known = dict(zip(values.tolist(), costs, strict=True))

    def cost_at(value: float) -> Estimate:
        if value not in known:
            known[value] = _accuracy_lost(undisturbed, measure(value).right)
        return known[value]

    return Sweep(
        file_stem=f"{evaluation.kind}_{name}",
        title=quantity.title,
        unit=quantity.unit,
        is_rate=quantity.is_rate,
        nominal=quantity.nominal,
        values=values,
        scores={key: [point[key] for point in points] for key in points[0]},
        costs=costs,
        nominal_accuracy=float(undisturbed.mean()),
        drop=drop,
        lower=_limit(cost_at, values[home::-1].tolist(), drop, beyond=-np.inf),
        upper=_limit(cost_at, values[home:].tolist(), drop, beyond=np.inf),
        equivalent=quantity.equivalent,
    )


class _Outcome(NamedTuple):
    confusion: Real  # (C, C) shares [true, predicted]
    right: Real  # (S,) how often each row gets its label


def _outcome(decide: Decide, truth: Integers, count: int, value: float) -> _Outcome:
    truths, labels = np.broadcast_arrays(truth, np.atleast_2d(decide(value)))
    counts = confusion(np.arange(count), truths, labels)
    return _Outcome(counts / counts.sum(), np.mean(labels == truths, axis=0))


def _accuracy_lost(before: Real, after: Real) -> Estimate:
    """Rows lost less rows gained, with their Wilson intervals combined as Newcombe does."""
    changes = before - after
    lost, gained = (wilson(float((s * changes).clip(0).mean()), len(changes)) for s in (1, -1))
    net = lost.value - gained.value
    return Estimate(
        net,
        net - float(np.hypot(lost.value - lost.low, gained.high - gained.value)),
        net + float(np.hypot(lost.high - lost.value, gained.value - gained.low)),
    )


def _limit(
    cost_at: Callable[[float], Estimate], outward: list[float], drop: float, beyond: float
) -> Limit:
    """The limit along values that start at the nominal one.

    Its interval ends where the accuracy has surely fallen too far. A few rows never show that it
    surely has not, so the interval starts where the largest cost that they allow at the limit,
    scaled down in proportion to the disturbance, is the drop.
    """
    nominal, allowed = outward[0], drop + 1e-12
    if cost_at(nominal).value > allowed:
        return Limit(np.nan, False, (np.nan, np.nan))

    def crossing(cost: Callable[[float], float], precision: float) -> tuple[float, float]:
        """The last good value and the first bad one."""
        for good, bad in pairwise(outward):
            if cost(bad) > allowed:
                for _ in range(_MOST_BISECTIONS):
                    if abs(bad - good) <= precision * abs(good - nominal):
                        break
                    middle = (good + bad) / 2
                    good, bad = (good, middle) if cost(middle) > allowed else (middle, bad)
                return good, bad
        return outward[-1], beyond

    value, past = crossing(lambda at: cost_at(at).value, _LIMIT_PRECISION)
    inner = nominal + (value - nominal) * drop / max(cost_at(value).high, allowed)
    outer = crossing(lambda at: cost_at(at).low, _BOUND_PRECISION)[1]
    return Limit(value, past == beyond, (min(inner, outer), max(inner, outer)))
