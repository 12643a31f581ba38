"""Accuracy and macro-averaged scores. scikit-learn's take longer than most fits here."""

from typing import NamedTuple

import numpy as np

from photonic_qcn.solver.arrays import Integers


class Scores(NamedTuple):
    accuracy: float
    precision: float
    recall: float
    f1: float


def class_scores(truth: Integers, guess: Integers) -> Scores:
    """Means over the classes that occur in `truth`; one that is never guessed has precision 0."""
    size = max(truth.max(), guess.max()) + 1
    actual = np.bincount(truth, minlength=size)
    guessed = np.bincount(guess, minlength=size)[actual > 0]
    hits = np.bincount(truth[truth == guess], minlength=size)[actual > 0]
    actual = actual[actual > 0]
    return Scores(
        float(hits.sum() / len(truth)),
        float(np.mean(hits / guessed.clip(1))),
        float(np.mean(hits / actual)),
        float(np.mean(2 * hits / (actual + guessed))),
    )
