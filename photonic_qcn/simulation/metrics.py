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
    for name, axis in (("precision", -2), ("recall", -1)):
        value = float(_macro(confusion, axis))
        low, high = np.quantile(_macro(resampled, axis), [0.025, 0.975])
        found[name] = Estimate(value, float(min(low, value)), float(max(high, value)))
    return found


def _macro(confusions: Real | Integers, axis: int) -> Real:
    hits, totals = np.einsum("...cc->...c", confusions), confusions.sum(axis=axis)
    present = confusions.sum(axis=-1) > 0
    return (hits / np.where(totals > 0, totals, 1) * present).sum(axis=-1) / present.sum(axis=-1)
