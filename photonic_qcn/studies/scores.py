"""Accuracy and macro-averaged scores."""

from typing import NamedTuple

import numpy as np

from photonic_qcn.models.scoring import confusion
from photonic_qcn.simulation.metrics import class_means
from photonic_qcn.solver.arrays import Integers


class Scores(NamedTuple):
    accuracy: float
    precision: float
    recall: float
    f1: float


def class_scores(truth: Integers, guess: Integers) -> Scores:
    """Means over the classes that occur in `truth`; one that is never guessed has precision 0."""
    counts = confusion(np.arange(max(truth.max(), guess.max()) + 1), truth, guess)
    means = {name: float(value) for name, value in class_means(counts).items()}
    return Scores(float(counts.trace() / len(truth)), **means)
