"""Gradient training of the IQC and of IQC-AIL."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from photonic_qcn.models.costs import softmax_cross_entropy
from photonic_qcn.solver.arrays import Integers, Numbers, Real
from photonic_qcn.solver.optimise import Descent, ValueAndGradient, descend, finish_best
from photonic_qcn.solver.qubit import Interaction

_LEAST_SWING = 1e-9  # of p₁; less is lost in rounding

_descend = partial(descend, patience=5, keep_path=True)

# Radians per unit of logit, and the size of the random coefficients.
_STRAIGHT_START, _CURVED_START = (0.1, 0.3), (1.0, 0.5)
_SEARCH_ROWS = 5000  # a larger table only refines what this many of its rows found
_TRIAL_ITERATIONS = 15  # that each start gets before the best is chosen
_ANGLE_RANGE = (0.05, 3.0)  # smaller angles gain no accuracy, and leave the classes' powers alike
_BLOCK_CELLS = 2**16  # angles that stay in cache

_Wave = Callable[[Real], tuple[Numbers, Numbers]]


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
    evenly = np.argsort(labels, kind="stable")[:: 1 + len(labels) // count]
    return np.union1d(evenly, np.unique(labels, return_index=True)[1])


def _rising_branch(interaction: Interaction) -> tuple[Real, Real]:
    """Couplings within half a turn of zero, and their p₁, from its least to its greatest."""
    couplings = np.linspace(-np.pi, np.pi, 2001) / interaction.turn_rate
    excitations = interaction.excitation(couplings)
    first, last = excitations.argmin(), excitations.argmax()
    branch = np.linspace(first, last, abs(last - first) + 1).round().astype(int)
    return couplings[branch], np.maximum.accumulate(excitations[branch])


def _require_swing(swing: float, interaction: Interaction) -> None:
    if swing < _LEAST_SWING:
        remedy = "lower the dephasing" if interaction.vector[1] else "give sigma_q a Y part"
        raise ValueError(f"the qubit cannot be turned towards each class; {remedy}")


def fit_logits(
    populations: Real, labels: Integers, alpha: float, max_iter: int, tol: float
) -> tuple[Real, Real]:
    """Logits linear in populations (S, L): their coefficients (I, C, L) and cost (I,) by step.

    This is all that IQC-AIL can express, and in these variables its training is convex.
    """
    count, size = populations.shape
    n_classes = labels.max() + 1
    # The ridge acts on standardised populations, so it does not depend on an input's brightness.
    sigmas = populations.std(axis=0) + 0.01 * populations.mean(axis=0) + 1e-12
    scaled = populations / sigmas
    # Descend in the variables that make the cost about equally curved in every direction.
    curvatures, axes = np.linalg.eigh(0.05 * scaled.T @ scaled / count)
    stretch = 1 / (curvatures.clip(0) + alpha / count + 1e-9)
    basis = axes * np.sqrt(stretch) / sigmas[:, None]
    columns, penalty = basis.T @ populations.T, alpha / count * stretch

    def cost(flat: Real) -> tuple[float, Real]:
        variables = flat.reshape(n_classes, size)
        value, by_logit = softmax_cross_entropy((variables @ columns).T, labels)
        shrinkage = penalty * variables
        return value + np.vdot(shrinkage, variables) / 2, (
            (columns @ by_logit).T + shrinkage
        ).ravel()

    descent = _descend(cost, np.zeros(n_classes * size), max_iter, tol)
    return descent.path.reshape(-1, n_classes, size) @ basis.T, descent.curve


def realise_logits(coefficients: Real, curve: Real, interaction: Interaction) -> Training:
    """IQC-AIL weights for the result of `fit_logits`, using all the contrast the qubit has."""
    couplings, excitations = _rising_branch(interaction)
    low, high, n_classes = excitations[0], excitations[-1], coefficients.shape[1]
    if n_classes == 2:  # one qubit, whose threshold is fixed at 1/2
        wanted = (coefficients[:, 1:] - coefficients[:, :1]) / 2
        base, room = 0.5, np.where(wanted > 0, high - 0.5, 0.5 - low)
    else:  # what all classes share changes no probability
        wanted = coefficients - coefficients.min(axis=1, keepdims=True)
        base, room = low, np.array(high - low)
    _require_swing(min(high - base, base - low) if n_classes == 2 else high - low, interaction)
    scale = (np.abs(wanted) / room).max(axis=(1, 2), keepdims=True).clip(1e-6)
    path = np.interp(base + wanted / scale, excitations, couplings)
    return Training(path[-1], scale[-1].item() * (1 if n_classes == 2 else n_classes), path, curve)


def fit_couplings(
    inputs: Real,
    labels: Integers,
    interaction: Interaction,
    alpha: float,
    max_iter: int,
    tol: float,
    *,
    curved_starts: int,
    rng: np.random.Generator,
) -> Training:
    """IQC weights for inputs (S, N), one qubit per class.

    The variables are u and ln ε, with block angles ε·u·x and logits Σ_k wave(ε u_k x_k) / ε. At
    small ε that is logistic regression, which is one start; the others begin well into the curve.
    """
    shape, (wave, swing) = (labels.max() + 1, inputs.shape[1]), _wave(interaction)
    size, few = shape[0] * shape[1], sample_rows(labels, _SEARCH_ROWS)
    bounds = [(None, None)] * size + [tuple(np.log(_ANGLE_RANGE))]
    cost = _coupling_cost(inputs[few], labels[few], wave, alpha)
    starts = [
        np.r_[sigma * rng.standard_normal(size), np.log(angle)]
        for angle, sigma in [_STRAIGHT_START] + [_CURVED_START] * curved_starts
    ]

    def run(start: Real, steps: int) -> Descent:
        return _descend(cost, start, steps, tol, bounds=bounds)

    best = finish_best(run, starts, trial_iter=_TRIAL_ITERATIONS, max_iter=max_iter)
    if len(few) < len(labels) and (left := max_iter - len(best.curve)):
        whole = _coupling_cost(inputs, labels, wave, alpha)
        best = best.then(_descend(whole, best.parameters, left, tol, bounds=bounds))
    angles = np.exp(best.path[:, -1:])
    path = (angles * best.path[:, :-1] / interaction.turn_rate).reshape(-1, *shape)
    return Training(path[-1], size / (swing * angles[-1].item()), path, best.curve)


def _coupling_cost(inputs: Real, labels: Integers, wave: _Wave, alpha: float) -> ValueAndGradient:
    ridge = alpha / len(inputs)
    # Constant inputs are the same in every row, so their waves are taken once.
    varies = np.ptp(inputs, axis=0) > 0
    columns, constants = np.ascontiguousarray(inputs[:, varies].T), inputs[0, ~varies]

    def cost(flat: Real) -> tuple[float, Real]:
        coefficients, angle = flat[:-1].reshape(-1, len(varies)), np.exp(flat[-1])
        fixed, fixed_derivatives = wave(angle * coefficients[:, ~varies] * constants)
        gradient, value, by_angle = np.zeros_like(coefficients), 0.0, 0.0
        step = max(1, _BLOCK_CELLS // coefficients.size)
        for start in range(0, len(labels), step):
            block, truth = columns[:, start : start + step], labels[start : start + step]
            values, derivatives = wave(angle * coefficients[:, varies, None] * block)
            logits = (values.sum(axis=1, dtype=float) + fixed.sum(axis=1)[:, None]) / angle
            mean, errors = softmax_cross_entropy(logits.T, truth)
            share = len(truth) / len(labels)
            errors = share * errors.T
            gradient[:, varies] += ((derivatives * block) @ errors[:, :, None])[..., 0]
            gradient[:, ~varies] += fixed_derivatives * constants * errors.sum(axis=1)[:, None]
            value, by_angle = value + share * mean, by_angle - np.vdot(errors, logits)
        by_angle += np.vdot(gradient, coefficients)
        value += ridge * np.vdot(coefficients, coefficients) / 2
        return value, np.append(gradient + ridge * coefficients, by_angle)

    return cost


def _wave(interaction: Interaction) -> tuple[_Wave, float]:
    """p₁ / swing and its derivative as functions of the block's angle, and the swing."""
    excitations = _rising_branch(interaction)[1]
    swing = float(np.ptp(excitations)) / 2
    _require_swing(swing, interaction)
    if not interaction.dephasing:
        phase = interaction.sinusoid[2]

        def coherent(angles: Real) -> tuple[Numbers, Numbers]:
            # Single precision is ten times quicker here, and far finer than the stopping rule.
            turned = (angles + phase).astype(np.float32)
            return np.sin(turned), np.cos(turned)

        return coherent, swing

    def dephased(angles: Real) -> tuple[Real, Real]:
        couplings = np.stack([angles, angles + 1e-6]) / interaction.turn_rate
        here, beside = (interaction.excitation(couplings) - 0.5) / swing
        return here, (beside - here) / 1e-6

    return dephased, swing
