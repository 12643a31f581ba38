"""Gradient training of IQC-AIL: fit the logits, then find the weights that give them."""

import numpy as np

from photonic_qcn.models.costs import softmax_cross_entropy
from photonic_qcn.models.iqc_training import (
    Training,
    descend_by_steps,
    require_swing,
    rising_branch,
)
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.solver.qubit import Interaction


def fit_logits(
    populations: Real, labels: Integers, alpha: float, max_iter: int, tol: float
) -> tuple[Real, Real]:
    """Logits linear in populations (S, L): their coefficients (I, C, L) and cost (I,) by step.

    This is all that IQC-AIL can express, and in these variables its training is convex.
    """
    count, size = populations.shape
    n_classes = labels.max() + 1
    # The ridge acts on standardised populations, so it does not depend on an input's brightness.
    spreads = populations.std(axis=0) + 0.01 * populations.mean(axis=0) + 1e-12
    scaled = populations / spreads
    # Descend in the variables that make the cost about equally curved in every direction.
    curvatures, axes = np.linalg.eigh(0.05 * scaled.T @ scaled / count)
    stretch = 1 / (curvatures.clip(0) + alpha / count + 1e-9)
    basis = axes * np.sqrt(stretch) / spreads[:, None]
    columns, penalty = basis.T @ populations.T, alpha / count * stretch

    def cost(flat: Real) -> tuple[float, Real]:
        variables = flat.reshape(n_classes, size)
        value, slopes = softmax_cross_entropy((variables @ columns).T, labels)
        pull = penalty * variables
        return value + np.vdot(pull, variables) / 2, ((columns @ slopes).T + pull).ravel()

    descent = descend_by_steps(cost, np.zeros(n_classes * size), max_iter, tol)
    return descent.path.reshape(-1, n_classes, size) @ basis.T, descent.curve


def realise_logits(coefficients: Real, curve: Real, interaction: Interaction) -> Training:
    """IQC-AIL weights for the result of `fit_logits`, using all the contrast the qubit has."""
    couplings, excitations = rising_branch(interaction)
    low, high, n_classes = excitations[0], excitations[-1], coefficients.shape[1]
    if n_classes == 2:  # one qubit, whose threshold is fixed at 1/2
        wanted = (coefficients[:, 1:] - coefficients[:, :1]) / 2
        base, room = 0.5, np.where(wanted > 0, high - 0.5, 0.5 - low)
    else:  # what all classes share changes no probability
        wanted = coefficients - coefficients.min(axis=1, keepdims=True)
        base, room = low, np.array(high - low)
    require_swing(min(high - base, base - low) if n_classes == 2 else high - low, interaction)
    scale = (np.abs(wanted) / room).max(axis=(1, 2), keepdims=True).clip(1e-6)
    path = np.interp(base + wanted / scale, excitations, couplings)
    return Training(path[-1], scale[-1].item() * (1 if n_classes == 2 else n_classes), path, curve)
