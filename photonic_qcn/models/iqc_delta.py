"""The papers' delta rule, w ← w + η(y − ŷ)(1 − p₁)x, one row at a time.

Each update depends on the one before, so the loop is compiled.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from photonic_qcn.models.states import normalised
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.solver.bloch import Vector, dephased_bloch
from photonic_qcn.solver.qubit import Interaction

_FAST = {"contract", "reassoc", "nsz"}
# sin(πt)/t in powers of t², highest first; exact to rounding for |t| <= 1/2.
_SINE = tuple((-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11))[
    ::-1
]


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
    mean, amplitude, phase = interaction.sinusoid
    wave = (mean, amplitude, interaction.turn_rate / np.pi, phase / np.pi)
    shares = np.square(normalised(inputs)) if in_amplitudes else np.empty((0, 0))
    qubit = (wave, interaction.vector, interaction.dephasing)
    return DeltaRun(*_epochs(inputs, shares, positive, start, qubit, float(learning_rate), epochs))


Qubit = tuple[tuple[float, float, float, float], Vector, float]


@njit(cache=True, fastmath=_FAST, inline="always")
def _coherent(coupling: float, wave: tuple[float, float, float, float]) -> float:
    """`Interaction.excitation`, with a sine that the compiler can vectorise."""
    half_turns = wave[2] * coupling + wave[3]
    whole = np.rint(half_turns)
    t = (half_turns - whole) * (1 - 2 * (whole - 2 * np.floor(whole / 2)))
    u, c = t * t, _SINE
    v = u * u
    even = ((((c[0] * v + c[2]) * v + c[4]) * v + c[6]) * v + c[8]) * v + c[10]
    odd = (((c[1] * v + c[3]) * v + c[5]) * v + c[7]) * v + c[9]
    return wave[0] + wave[1] * t * (even + u * odd)


@njit(cache=True, fastmath=_FAST, inline="always")
def _excitation(coupling: float, qubit: Qubit) -> float:
    if qubit[2]:
        return (1 - dephased_bloch(coupling, qubit[1], qubit[2])[2]) / 2
    return _coherent(coupling, qubit[0])


@njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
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
        responses[k] = _excitation(weights[k], qubit)

    for epoch in range(epochs):
        for row in range(count):
            output = 0.0
            if in_amplitudes:
                for k in range(levels):
                    output += shares[row, k] * responses[k]
            else:
                for k in range(levels):
                    output += _excitation(weights[k] * inputs[row, k], qubit)
                output /= levels
            if (output > 0.5) != positive[row]:
                step = (learning_rate if positive[row] else -learning_rate) * (1 - output)
                for k in range(levels):
                    weights[k] += step * inputs[row, k]
                if in_amplitudes:
                    for k in range(levels):
                        responses[k] = _excitation(weights[k], qubit)

        outputs[:] = 0
        for k in range(levels):
            weight, response, column = weights[k], responses[k], columns[k]
            if in_amplitudes:
                for row in range(count):
                    outputs[row] += response * column[row]
            else:
                for row in range(count):
                    outputs[row] += _excitation(weight * column[row], qubit) * (1 / levels)
        wrong = 0
        for row in range(count):
            wrong += (outputs[row] > 0.5) != positive[row]
        path[epoch], errors[epoch] = weights, wrong / count
        if not wrong:  # nothing will change again
            path[epoch:] = weights
            break
    return path, errors
