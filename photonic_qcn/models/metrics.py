"""Accuracy, precision and recall with their intervals, and what a held-out score is worth."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.models.datasets import Dataset
from photonic_qcn.models.row_sketch import row_hashes
from photonic_qcn.solver.arrays import Integers, Real

_Z95 = 1.959964  # sigmas that hold 95% of a normal distribution
_RESAMPLES = 400  # ten fall in each tail of a 95% interval


def class_numbers(classes: ArrayLike, labels: ArrayLike) -> Integers:
    """(S,) position of each label in `classes`."""
    known = {label: number for number, label in enumerate(np.asarray(classes).tolist())}
    distinct, codes = np.unique(np.asarray(labels), return_inverse=True)
    if unknown := [label for label in distinct.tolist() if label not in known]:
        raise ValueError(f"the label {unknown[0]!r} is not one of the classes {list(known)}")
    return np.array([known[label] for label in distinct.tolist()])[codes.ravel()]


def confusion(classes: NDArray[Any], truth: ArrayLike, predicted: ArrayLike) -> Integers:
    """(C, C) counts, indexed [true, predicted]."""
    count = len(classes)
    pairs = class_numbers(classes, truth) * count + class_numbers(classes, predicted)
    return np.bincount(pairs, minlength=count**2).reshape(count, count)


class Scores(NamedTuple):
    """All but accuracy are means over the classes that occur; one never predicted scores 0."""

    accuracy: float
    precision: float
    recall: float
    f1: float


def class_scores(truth: Integers, predicted: Integers) -> Scores:
    """The scores of predicted class numbers (S,)."""
    counts = confusion(np.arange(max(truth.max(), predicted.max()) + 1), truth, predicted)
    return Scores(*_scores_of(counts).tolist())


def _scores_of(confusions: Real | Integers) -> Real:
    """(4, ...) `Scores` of tables (..., C, C). scikit-learn's scores outlast most fits here."""
    hits = np.einsum("...cc->...c", confusions)
    actual, predicted = confusions.sum(axis=-1), confusions.sum(axis=-2)
    totals = np.array([predicted, actual, (actual + predicted) / 2])
    means = (hits / np.where(totals > 0, totals, 1)).sum(axis=-1) / (actual > 0).sum(axis=-1)
    return np.array([hits.sum(axis=-1) / actual.sum(axis=-1), *means])


@dataclass(frozen=True)
class Estimate:
    """A share and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"

    def widened(self, low: float, high: float) -> "Estimate":
        return Estimate(self.value, min(low, self.low), max(high, self.high))


def wilson(share: float, count: int) -> Estimate:
    """Wilson's interval for a share of `count` independent trials."""
    z2_per_count = _Z95**2 / count
    centre = share + z2_per_count / 2
    half = np.sqrt(z2_per_count * share * (1 - share) + z2_per_count**2 / 4)
    low, high = np.clip([centre - half, centre + half], 0, 1 + z2_per_count) / (1 + z2_per_count)
    return Estimate(float(share), float(min(low, share)), float(max(high, share)))


def score_intervals(shares: Real, n_rows: int, rng: np.random.Generator) -> dict[str, Estimate]:
    """Accuracy, precision and recall of (C, C) shares [true, predicted] of `n_rows` rows."""
    resampled = rng.multinomial(n_rows, shares.ravel(), _RESAMPLES).reshape(-1, *shares.shape)
    lows, highs = np.quantile(_scores_of(resampled), [0.025, 0.975], axis=1).tolist()
    accuracy, precision, recall, _ = (wilson(min(1.0, s), n_rows) for s in _scores_of(shares))
    # Resampling rows that are all right finds no spread, so Wilson's interval is the least.
    return {
        "accuracy": accuracy,
        "precision": precision.widened(lows[1], highs[1]),
        "recall": recall.widened(lows[2], highs[2]),
    }


@dataclass(frozen=True)
class Assessment:
    """Predictions on held-out rows.

    Attributes:
        majority_accuracy: Of always naming the commonest training class.
        recalls: The share of each class's rows that were recognised.
        repeated: The share of the rows that also occur among the training rows.
        class_counts: Each class's rows in the whole table.
        notes: What was decided in reading the table.
    """

    n_rows: int
    accuracy: float
    majority_accuracy: float
    recalls: dict[Any, float]
    repeated: float
    class_counts: dict[Any, int]
    notes: tuple[str, ...]

    def warnings(self) -> list[str]:
        found = []
        if np.mean(list(self.recalls.values())) < 1 / len(self.recalls) + 0.1:
            found.append("this is hardly better than guessing; do not fabricate it")
        if self.repeated > 0.1:
            found.append(
                f"{self.repeated:.0%} of the held-out rows repeat a training row, so the accuracy "
                "says little about new ones"
            )
        return found

    def facts(self) -> list[tuple[str, str]]:
        weakest = min(self.recalls, key=self.recalls.__getitem__)
        context = (
            f"the commonest class alone gives {self.majority_accuracy:.1%}; the weakest class, "
            f"{weakest}, is recognised in {self.recalls[weakest]:.0%} of its rows"
        )
        return [
            ("For comparison", context),
            *table_facts(self.class_counts, self.notes),
            *(("WARNING", text) for text in self.warnings()),
        ]


def table_facts(class_counts: dict[Any, int], notes: tuple[str, ...]) -> list[tuple[str, str]]:
    """The classes with their counts, and what was decided in reading them."""
    counts = ", ".join(f"{label} ({count})" for label, count in class_counts.items())
    return [("Classes", counts), *(("Note", note) for note in notes)]


def assess(predicted: NDArray[Any], held_out: Dataset, training: Dataset) -> Assessment:
    """Score labels predicted for `held_out`, which has rows of every training class."""
    classes, counts = np.unique(training.required_labels(), return_counts=True)
    table = confusion(classes, held_out.required_labels(), predicted)
    all_rows = counts + table.sum(axis=1)
    return Assessment(
        n_rows=len(predicted),
        accuracy=float(_scores_of(table)[0]),
        majority_accuracy=float(table[counts.argmax()].sum() / table.sum()),
        recalls=dict(zip(classes.tolist(), table.diagonal() / table.sum(axis=1), strict=True)),
        repeated=float(np.isin(row_hashes(held_out.rows), row_hashes(training.rows)).mean()),
        class_counts=dict(zip(classes.tolist(), all_rows.tolist(), strict=True)),
        notes=training.notes,
    )
