"""Gradient training of the IQC's weights and temperature, on cross-entropy with a ridge."""

from collections.abc import Callable

import numpy as np

from photonic_qcn.models.costs import softmax_cross_entropy
from photonic_qcn.models.descent import ValueAndGradient
from photonic_qcn.models.iqc_training import (
    Training,
    descend_by_steps,
    require_swing,
    rising_branch,
    sample_rows,
)
from photonic_qcn.solver.arrays import Integers, Numbers, Real
from photonic_qcn.solver.qubit import Interaction

# Radians per unit of logit, and the size of the random slopes.
_STRAIGHT_START, _CURVED_START = (0.1, 0.3), (1.0, 0.5)
_SEARCH_ROWS = 5000  # a larger table only refines what this many of its rows found
_HEAT = 15  # iterations that each start gets before the best is chosen
_ANGLE_RANGE = (0.05, 3.0)  # smaller angles gain no accuracy, and leave the classes' powers alike
_BLOCK_CELLS = 2**16  # angles that stay in cache

_Wave = Callable[[Real], tuple[Numbers, Numbers]]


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
        np.r_[spread * rng.standard_normal(size), np.log(angle)]
        for angle, spread in [_STRAIGHT_START] + [_CURVED_START] * curved_starts
    ]
    trials = [
        descend_by_steps(cost, start, min(_HEAT, max_iter), tol, bounds=bounds) for start in starts
    ]
    best = min(trials, key=lambda trial: trial.curve[-1])
    whole = [_coupling_cost(inputs, labels, wave, alpha)] if len(few) < len(labels) else []
    for stage in [cost, *whole]:
        if left := max_iter - len(best.curve):
            rest = descend_by_steps(stage, best.parameters, left, tol, bounds=bounds)
            best = best.then(rest)
    angles = np.exp(best.path[:, -1:])
    path = (angles * best.path[:, :-1] / interaction.turn_rate).reshape(-1, *shape)
    return Training(path[-1], size / (swing * angles[-1].item()), path, best.curve)


def _coupling_cost(inputs: Real, labels: Integers, wave: _Wave, alpha: float) -> ValueAndGradient:
    ridge = alpha / len(inputs)
    # Constant inputs are the same in every row, so their waves are taken once.
    varies = np.ptp(inputs, axis=0) > 0
    columns, constants = np.ascontiguousarray(inputs[:, varies].T), inputs[0, ~varies]

    def cost(flat: Real) -> tuple[float, Real]:
        slopes, angle = flat[:-1].reshape(-1, len(varies)), np.exp(flat[-1])
        fixed, fixed_rises = wave(angle * slopes[:, ~varies] * constants)
        gradient, value, by_angle = np.zeros_like(slopes), 0.0, 0.0
        step = max(1, _BLOCK_CELLS // slopes.size)
        for start in range(0, len(labels), step):
            block, truth = columns[:, start : start + step], labels[start : start + step]
            values, rises = wave(angle * slopes[:, varies, None] * block)
            logits = (values.sum(axis=1, dtype=float) + fixed.sum(axis=1)[:, None]) / angle
            mean, errors = softmax_cross_entropy(logits.T, truth)
            share = len(truth) / len(labels)
            errors = share * errors.T
            gradient[:, varies] += ((rises * block) @ errors[:, :, None])[..., 0]
            gradient[:, ~varies] += fixed_rises * constants * errors.sum(axis=1)[:, None]
            value, by_angle = value + share * mean, by_angle - np.vdot(errors, logits)
        by_angle += np.vdot(gradient, slopes)
        value += ridge * np.vdot(slopes, slopes) / 2
        return value, np.append(gradient + ridge * slopes, by_angle)

    return cost


def _wave(interaction: Interaction) -> tuple[_Wave, float]:
    """p₁ / swing and its derivative as functions of the block's angle, and the swing."""
    excitations = rising_branch(interaction)[1]
    swing = float(np.ptp(excitations)) / 2
    require_swing(swing, interaction)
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
