"""What the ways of training an IQC share: their result, the descent, and the qubit's range."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from photonic_qcn.models.costs import softmax_cross_entropy
from photonic_qcn.models.descent import descend
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.solver.qubit import Interaction

_LEAST_SWING = 1e-9  # of p₁; less is lost in rounding

descend_by_steps = partial(descend, patience=5, keep_path=True)


@dataclass(frozen=True)
class Training:
    """Weights (K, N), the gain on class powers, and weights (I, K, N) and cost (I,) by step."""

    weights: Real
    gain: float
    path: Real
    curve: Real


def fit_gain(powers: Real, labels: Integers) -> float:
    """The inverse temperature that makes softmax(gain · powers) fit the labels best."""
    search = minimize_scalar(
        lambda log_gain: softmax_cross_entropy(np.exp(log_gain) * powers, labels)[0],
        bounds=(0, np.log(1e4)),
        options={"xatol": 0.05},
    )
    return float(np.exp(search.x))


def sample_rows(labels: Integers, count: int) -> Integers:
    """Numbers of at most about `count` rows, with every class among them and in proportion."""
    spread = np.argsort(labels, kind="stable")[:: 1 + len(labels) // count]
    return np.union1d(spread, np.unique(labels, return_index=True)[1])


def rising_branch(interaction: Interaction) -> tuple[Real, Real]:
    """Couplings within half a turn of zero, and their p₁, from its least to its greatest."""
    couplings = np.linspace(-np.pi, np.pi, 2001) / interaction.turn_rate
    excitations = interaction.excitation(couplings)
    first, last = excitations.argmin(), excitations.argmax()
    branch = np.linspace(first, last, abs(last - first) + 1).round().astype(int)
    return couplings[branch], np.maximum.accumulate(excitations[branch])


def require_swing(swing: float, interaction: Interaction) -> None:
    if swing < _LEAST_SWING:
        remedy = "lower the dephasing" if interaction.vector[1] else "give sigma_q a Y part"
        raise ValueError(f"the qubit cannot be turned towards each class; {remedy}")
