"""The rows that a tolerance study is scored on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.scoring import class_numbers
from photonic_qcn.simulation.subjects import is_iqc, network_and_states
from photonic_qcn.solver.arrays import Integers, Numbers

MAX_ROWS = 5000  # a larger table is sampled


@dataclass(frozen=True)
class Trial:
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


def make_trial(subject: Any, X: ArrayLike, y: ArrayLike | None, seed: int) -> Trial:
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
    return Trial(kind, rows[kept], states[kept], truth[kept], len(classes), accuracy, y is not None)
