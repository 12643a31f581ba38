"""The papers' delta rule, w ← w + η(y − ŷ)(1 − p₁)x, one row at a time.

Each update depends on the one before, so the loop is compiled.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.solver.arrays import Integers, Real, normalised
from photonic_qcn.solver.compiling import kernel
from photonic_qcn.solver.qubit import Interaction
from photonic_qcn.solver.qubit_kernels import FAST_MATH, Qubit, excitation


@dataclass(frozen=True)
class DeltaRun:
    """Weights (E, N) and the share of rows misclassified (E,) after each epoch."""

    weights: Real
    errors: Real

    @property
    def kept(self) -> Real:
        """(N,) weights of the earliest epoch with the fewest errors."""
        return self.weights[self.errors.argmin()]


def balanced_order(positive: NDArray[np.bool_], seed: int) -> Integers:
    """Row numbers, extended as the authors do until both classes are equally frequent.

    A class outnumbered two to one is appended once; random draws from it fill the rest.
    """
    order = np.arange(len(positive))
    rare = positive if 2 * positive.sum() < len(positive) else ~positive
    if len(positive) >= 3 * rare.sum():
        order = np.r_[order, order[rare]]
    pool = order[rare[order]]
    return np.r_[order, np.random.RandomState(seed).choice(pool, len(order) - 2 * len(pool))]


def one_against_rest(
    inputs: Real, labels: Integers, interaction: Interaction, *, seed: int, **rule: Any
) -> tuple[Real, Real, Real]:
    """Kept weights (K, N), weights by epoch (E, K, N) and the mean share of errors (E,).

    Two classes need one qubit. `rule` goes to `run_delta_rule`.
    """
    runs = []
    for positive in positives(labels):
        order = balanced_order(positive, seed)
        runs.append(run_delta_rule(inputs[order], positive[order], interaction, seed=seed, **rule))
    return (
        np.array([run.kept for run in runs]),
        np.stack([run.weights for run in runs], axis=1),
        np.mean([run.errors for run in runs], axis=0),
    )


def positives(labels: Integers) -> list[NDArray[np.bool_]]:
    """For each qubit, the rows that should leave it in |1⟩."""
    return [labels == label for label in range(int(labels.max() == 1), labels.max() + 1)]


def run_delta_rule(
    inputs: Real,
    positive: NDArray[np.bool_],
    interaction: Interaction,
    *,
    in_amplitudes: bool,
    learning_rate: float,
    epochs: int,
    seed: int,
) -> DeltaRun:
    """Train one qubit on inputs (S, N), taken in the order given, to end in |1⟩ where `positive`.

    The start is drawn by NumPy's legacy generator, so that seed 1 is the authors' start.
    """
    inputs = np.array(inputs, float, order="C")
    start = np.random.RandomState(seed).uniform(-1, 1, (inputs.shape[1],))
    shares = np.square(normalised(inputs)) if in_amplitudes else np.empty((0, 0))
    qubit, step = interaction.as_numbers(), float(learning_rate)
    return DeltaRun(*_epochs(inputs, shares, positive, start, qubit, step, epochs))


@kernel(nogil=True, fastmath=FAST_MATH, error_model="numpy")
def _epochs(
    inputs: Real,
    shares: Real,
    positive: NDArray[np.bool_],
    weights: Real,
    qubit: Qubit,
    learning_rate: float,
    epochs: int,
) -> tuple[Real, Real]:
    """`shares` (S, N) are the environment's populations, or empty if the inputs are in H."""
    count, levels = inputs.shape
    in_amplitudes = len(shares) > 0
    columns = np.ascontiguousarray((shares if in_amplitudes else inputs).T)
    path, errors = np.empty((epochs, levels)), np.zeros(epochs)
    responses, outputs = np.empty(levels), np.empty(count)
    for k in range(levels):
        responses[k] = excitation(weights[k], qubit)

    for epoch in range(epochs):
        for row in range(count):
            output = 0.0
            if in_amplitudes:
                for k in range(levels):
                    output += shares[row, k] * responses[k]
            else:
                for k in range(levels):
                    output += excitation(weights[k] * inputs[row, k], qubit)
                output /= levels
            if (output > 0.5) != positive[row]:
                step = (learning_rate if positive[row] else -learning_rate) * (1 - output)
                for k in range(levels):
                    weights[k] += step * inputs[row, k]
                if in_amplitudes:
                    for k in range(levels):
                        responses[k] = excitation(weights[k], qubit)

        outputs[:] = 0
        for k in range(levels):
            weight, response, column = weights[k], responses[k], columns[k]
            if in_amplitudes:
                for row in range(count):
                    outputs[row] += response * column[row]
            else:
                for row in range(count):
                    outputs[row] += excitation(weight * column[row], qubit) * (1 / levels)
        wrong = 0
        for row in range(count):
            wrong += (outputs[row] > 0.5) != positive[row]
        path[epoch], errors[epoch] = weights, wrong / count
        if not wrong:  # nothing will change again
            path[epoch:] = weights
            break
    return path, errors
