"""Accuracy, precision and recall, with 95% intervals."""

from dataclasses import dataclass

import numpy as np

from photonic_qcn.solver.arrays import Integers, Real

_Z95 = 1.959964
_RESAMPLES = 400


@dataclass(frozen=True)
class Estimate:
    """A share and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


def wilson(share: float, count: int) -> Estimate:
    """Wilson's interval for a share of `count` independent trials."""
    pull = _Z95**2 / count
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip([centre - half, centre + half], 0, 1 + pull) / (1 + pull)
    return Estimate(float(share), float(min(low, share)), float(max(high, share)))


def scores(confusion: Real, n_rows: int, rng: np.random.Generator) -> dict[str, Estimate]:
    """From (C, C) shares [true, predicted]. Precision and recall are means over the classes."""
    resampled = rng.multinomial(n_rows, confusion.ravel(), _RESAMPLES).reshape(-1, *confusion.shape)
    found = {"accuracy": wilson(min(1.0, confusion.trace()), n_rows)}
    exact, drawn = class_means(confusion), class_means(resampled)
    for name in ("precision", "recall"):
        value, (low, high) = float(exact[name]), np.quantile(drawn[name], [0.025, 0.975])
        # Resampling rows that are all right finds no spread, so Wilson's interval is the least.
        least = wilson(min(1.0, value), n_rows)
        found[name] = Estimate(value, float(min(low, least.low)), float(max(high, least.high)))
    return found


def class_means(confusions: Real | Integers) -> dict[str, Real]:
    """Precision, recall and F1 (...) of tables (..., C, C), over the classes that occur.

    A class that is never predicted has precision 0. scikit-learn's scores outlast most fits here.
    """
    hits = np.einsum("...cc->...c", confusions)
    actual, predicted = confusions.sum(axis=-1), confusions.sum(axis=-2)
    totals = {"precision": predicted, "recall": actual, "f1": (actual + predicted) / 2}
    return {
        name: (hits / np.where(total > 0, total, 1)).sum(axis=-1) / (actual > 0).sum(axis=-1)
        for name, total in totals.items()
    }
