"""Accuracy against one disturbance at a time, and the range that is tolerated."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.models.scoring import confusion
from photonic_qcn.simulation.batches import LOCAL, Workers
from photonic_qcn.simulation.disturbances import Decide, Quantity
from photonic_qcn.simulation.metrics import Estimate, scores
from photonic_qcn.simulation.trials import Trial
from photonic_qcn.solver.arrays import Integers, Real

MAX_POINTS = 1000
ALLOWED_DROP = 0.02
_MOST_BISECTIONS, _LIMIT_PRECISION = 24, 0.004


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
    trial: Trial,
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
