"""Training costs, as functions of a network's input operators.

A cost takes (K, L, L) operators (the C effects, then the dwell time if it asks for it) and returns
its value and Hermitian gradients of the same shape, with d cost = Σ tr(gradient · d operator).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from photonic_qcn.solver.arrays import Integers, Numbers, Real, expectations


@dataclass(frozen=True)
class Cost:
    evaluate: Callable[[Numbers], tuple[float, Numbers]]
    needs_dwell: bool = False


def softmax_cross_entropy(logits: Real, labels: Integers) -> tuple[float, Real]:
    """Mean cross-entropy of logits (S, C) against class numbers (S,), and its gradient."""
    shifted = np.ascontiguousarray(logits.T)  # reductions over few classes are slow row by row
    shifted = shifted - np.maximum.reduce(shifted)
    shares, count = np.exp(shifted), len(labels)
    totals, truth = np.add.reduce(shares), labels * count + np.arange(count)
    value = np.add.reduce(np.log(totals) - shifted.take(truth)) / count
    shares /= totals * count
    shares.ravel()[truth] -= 1 / count
    return float(value), shares.T


def weighted_cross_entropy(
    logits: Real, wanted: Real, weights: Real, gain: float = 1.0
) -> tuple[float, Real]:
    """Cross-entropy against wanted shares (C, S), summed over builds and weighted states (S,).

    Returns:
        The value, and its gradient (B, C, S) in the class powers, if logits = gain · powers.
    """
    shifted = logits - logits.max(axis=1, keepdims=True)
    shares = np.exp(shifted)
    totals = shares.sum(axis=1)
    entropies = np.log(totals) - np.einsum("cs,bcs->bs", wanted, shifted)
    shares /= totals[:, None]
    shares -= wanted
    shares *= gain * weights
    return float(entropies.sum(axis=0) @ weights), shares


def tie_weights(powers: Real, *, of_median: float, of_mean: float, floor: float = 0.0) -> Real:
    """(S, C) weights ∝ 1 / (lead² + small² + floor) on the winner's lead over each other class.

    They sum to 1, and favour states near a tie. The small lead that caps them is `of_median` times
    the median lead over the runner-up, plus `of_mean` times the mean lead.
    """
    leads = powers.max(axis=1, keepdims=True) - powers
    small = of_median * np.median(np.sort(leads, axis=1)[:, 1]) + of_mean * leads.mean()
    weights = 1 / (leads**2 + small**2 + floor)
    weights[np.arange(len(powers)), powers.argmax(axis=1)] = 0
    return weights / weights.sum()


def contrast_ridge(effects: Numbers, strength: float) -> tuple[float, Numbers]:
    """`strength` times half the effects' squared distance from their mean, and its gradients."""
    contrast = effects - np.add.reduce(effects) / len(effects)
    return strength * float(np.vdot(contrast, contrast).real) / 2, strength * contrast


def cross_entropy(states: Numbers, labels: Integers, gain: float, alpha: float) -> Cost:
    """Cross-entropy of softmax(gain · exit probabilities), with a ridge on the logits' matrices."""
    ridge = alpha * gain**2 / len(states)

    def evaluate(effects: Numbers) -> tuple[float, Numbers]:
        if not np.iscomplexobj(states):
            effects = effects.real
        value, gradients = softmax_cross_entropy(gain * expectations(effects, states), labels)
        penalty, shrinkage = contrast_ridge(effects, ridge)
        return value + penalty, _weighted_projectors(states, gain * gradients) + shrinkage

    return Cost(evaluate)


def squared_error(states: Numbers, labels: Integers, n_classes: int) -> Cost:
    """The paper's cost: mean of Σ_r (J_r − δ_r,class)², on steady currents at unit source rate."""
    wanted = np.eye(n_classes)[labels]

    def evaluate(operators: Numbers) -> tuple[float, Numbers]:
        values = expectations(operators, states)
        rate = 1 / (1 + values[:, -1:])
        currents = values[:, :-1] * rate
        errors = currents - wanted
        gradients = np.c_[errors, -(errors * currents).sum(axis=1)] * (2 * rate / len(states))
        return float(np.square(errors).sum() / len(states)), _weighted_projectors(states, gradients)

    return Cost(evaluate, needs_dwell=True)


def with_dwell_price(cost: Cost, price: float) -> Cost:
    """Add `price` times the squared dwell time, which bounds the length of a direct chip."""

    def evaluate(operators: Numbers) -> tuple[float, Numbers]:
        dwell, gradients = operators[-1], np.zeros(operators.shape, complex)
        used = len(operators) - (not cost.needs_dwell)
        value, gradients[:used] = cost.evaluate(operators[:used])
        gradients[-1] += 2 * price * dwell
        return value + price * np.vdot(dwell, dwell).real, gradients

    return Cost(evaluate, needs_dwell=True)


def effect_distance(target: Numbers) -> Cost:
    """Squared distance to given effects. A real target leaves the imaginary parts free."""

    def evaluate(effects: Numbers) -> tuple[float, Numbers]:
        difference = (effects if np.iscomplexobj(target) else effects.real) - target
        return float(np.vdot(difference, difference).real), 2 * difference

    return Cost(evaluate)


def _weighted_projectors(states: Numbers, weights: Real) -> Numbers:
    """Σ_s weights[s, k] |ψ_s⟩⟨ψ_s| as (K, L, L)."""
    return (states.T * weights.T[:, None, :]) @ states.conj()
