"""Training the effects themselves, which needs no solve of a network.

Effects are positive and sum to the identity exactly when E_r = V_rᵀV_r for factors V (C, k, L) that
stack to an isometry. Descent moves free matrices, and V is their orthonormalised form.
"""

import numpy as np
from scipy.linalg import lapack

from photonic_qcn.models.costs import contrast_ridge, softmax_cross_entropy
from photonic_qcn.models.descent import Descent, descend
from photonic_qcn.models.dilation import factors_of, least_rank
from photonic_qcn.solver.arrays import Integers, Real, dagger

_BLUR_ROWS = 15  # added in every direction of every class: descent is slow to regrow a weak factor
_CACHED_AMPLITUDES = 2**16


class FactorObjective:
    """The cost `cross_entropy`, as a function of the free matrices, flattened."""

    def __init__(
        self, states: Real, labels: Integers, n_classes: int, gain: float, alpha: float
    ) -> None:
        count, size = states.shape
        self._shape, self._lower = (n_classes, -1, size), np.tri(size, dtype=bool)
        self._gain, self._ridge = gain, alpha * gain**2 / count
        step = max(256, _CACHED_AMPLITUDES // (n_classes * least_rank(n_classes, size)))
        # Single precision nearly halves the time, and is far finer than the stopping rule.
        self._blocks = [
            (
                np.ascontiguousarray(states[start : start + step].T, np.float32),
                labels[start : start + step],
            )
            for start in range(0, count, step)
        ]
        self._count = count

    def factors(self, parameters: Real) -> Real:
        return self._orthonormalised(parameters)[0].reshape(self._shape)

    def value_and_gradient(self, parameters: Real) -> tuple[float, Real]:
        stacked, inverse = self._orthonormalised(parameters)
        factors = stacked.reshape(self._shape)
        value, slopes = contrast_ridge(dagger(factors) @ factors, self._ridge)
        pull = (factors @ slopes).reshape(stacked.shape)  # half of d cost / dV
        for columns, labels in self._blocks:
            flat = stacked.astype(np.float32) @ columns
            amplitudes, share = (
                flat.reshape(len(factors), -1, len(labels)),
                len(labels) / self._count,
            )
            powers = np.einsum("cks,cks->cs", amplitudes, amplitudes)
            mean, errors = softmax_cross_entropy(self._gain * powers.T, labels)
            amplitudes *= errors.T[:, None]
            value += share * mean
            pull += share * self._gain * (flat @ columns.T)
        # Orthonormalising undoes the part of the pull that would change lengths and angles.
        along = pull.T @ stacked
        pull -= stacked @ np.where(self._lower, along, along.T)
        return value, (pull @ (2 * inverse.T)).ravel()

    def descend(self, start: Real, max_iter: int, tol: float) -> Descent:
        return descend(self.value_and_gradient, start, max_iter, tol, patience=3, memory=4)

    def _orthonormalised(self, parameters: Real) -> tuple[Real, Real]:
        """Q and R⁻¹ of the free matrices' QR decomposition."""
        free = parameters.reshape(-1, self._shape[2])
        inverse = lapack.dtrtri(lapack.dpotrf(free.T @ free)[0])[0]
        return free @ inverse, inverse


def first_guess(states: Real, labels: Integers, n_classes: int, rng: np.random.Generator) -> Real:
    """Free matrices for the square-root measurement, E_r = ρ^(−½) ρ_r ρ^(−½) with ρ = Σ ρ_r."""
    size = states.shape[1]
    members = [states[labels == label] for label in range(n_classes)]
    densities = np.array([rows.T @ rows for rows in members]) + _BLUR_ROWS * np.eye(size)
    values, vectors = np.linalg.eigh(densities.sum(axis=0))
    whitening = (vectors / np.sqrt(values)) @ vectors.T
    factors = factors_of(whitening @ densities @ whitening)[:, -least_rank(n_classes, size) :]
    factors = factors + rng.normal(0, 0.005, factors.shape)  # restores any direction cut from all
    return 4 * factors.ravel()  # L-BFGS first steps by 1, which should be a small change
