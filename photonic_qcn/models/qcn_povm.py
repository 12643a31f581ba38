"""Training a QCN's POVM by its Kraus operators, and the network that is its Naimark dilation.

Effects form a POVM exactly when E_r = V_rᵀV_r for Kraus operators V (C, k, L) that stack to an
isometry. Descent moves free matrices, and V is their orthonormalised form.

The isometry places the inputs in a larger space that has one block per class. If H never leaves a
block, and block r drains only through exit r, then exit r collects exactly |V_rψ|². The hidden
sites are the rest of that space.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from photonic_qcn.models.costs import contrast_ridge, softmax_cross_entropy
from photonic_qcn.models.network import Network, require_few_sites
from photonic_qcn.solver.arrays import Integers, Real, dagger
from photonic_qcn.solver.optimise import Descent, descend

# In drain rates. They set the dwell time, not the effects.
_BAND, _INTO_GATE, _INTO_EXIT = 1.6, 0.9, 1.2
_MOST_ITERATIONS = 500  # of conjugate gradients; then the larger network is built instead

_BLUR_ROWS = 15  # added in every direction of every class: descent is slow to regrow a weak row
_CACHED_AMPLITUDES = 2**16  # handled at once, so that they stay in cache


def least_rank(n_classes: int, n_inputs: int) -> int:
    """Rows of each V_r that leave H three free elements for each hopping it must cancel."""
    return min(n_inputs, math.ceil(n_inputs * math.sqrt(3 / n_classes)))


def kraus_operators(effects: Real) -> Real:
    """V (C, k, L) with V_rᵀV_r = E_r, weakest rows first, and k >= `least_rank`."""
    values, vectors = np.linalg.eigh(effects)
    rank = max(least_rank(*values.shape), int((values > 1e-12).sum(axis=1).max()))
    return dagger(vectors * np.sqrt(values.clip(0))[:, None])[:, -rank:]


def naimark_network(kraus: Real, rng: np.random.Generator) -> Network:
    """The network with effects V_rᵀV_r, for Kraus operators (C, k, L) with k >= `least_rank`."""
    n_exits, rank, n_inputs = kraus.shape
    blocks = _class_blocks(kraus, rng)
    size = blocks.shape[1]
    n_modes = n_exits * size
    inputs = np.zeros((n_exits, size, n_inputs))
    inputs[:, :rank] = kraus
    sites = np.linalg.qr(inputs.reshape(n_modes, n_inputs), "complete")[0]
    sites[:, :n_inputs] = inputs.reshape(n_modes, n_inputs)
    by_block = sites.reshape(n_exits, size, n_modes)
    # Each block reaches its exit through one hidden gate, which touches all its modes equally.
    gates = np.linalg.eigh(blocks)[1].sum(axis=2) * (_INTO_GATE / np.sqrt(size))

    half = np.zeros((n_modes + 2 * n_exits,) * 2)
    half[:n_modes, :n_modes] = sites.T @ (blocks @ by_block).reshape(n_modes, n_modes) / 2
    half[:n_inputs, :n_inputs] = 0
    half[n_modes:-n_exits, :n_modes] = (gates[:, None] @ by_block)[:, 0]
    half[-n_exits:, n_modes:-n_exits] = _INTO_EXIT * np.eye(n_exits)
    return Network(half + half.T, n_inputs, n_exits)


def _class_blocks(kraus: Real, rng: np.random.Generator) -> Real:
    """H within each class (C, m, m), with no hopping between inputs. V_r is on the first k rows."""
    n_exits, rank, _ = kraus.shape

    def with_even_levels(size: int, corners: Callable[[Real, float], Real | float]) -> Real:
        """Random blocks, respaced once: two close levels would hold the light for long."""
        require_few_sites(n_exits * (size + 2))
        blocks = rng.standard_normal((n_exits, size, size))
        blocks = blocks + dagger(blocks)
        blocks[:, :rank, :rank] = corners(blocks[:, :rank, :rank], 0.02)
        modes = np.linalg.eigh(blocks)[1]
        blocks = (modes * np.linspace(-_BAND, _BAND, size)) @ dagger(modes)
        blocks[:, :rank, :rank] = corners(blocks[:, :rank, :rank], 1e-9)
        return blocks

    # A direction that belongs to one class alone is dark without a hidden partner in its block.
    size = max(rank, int(2 * np.square(kraus).sum(axis=(1, 2)).max()) + 1)
    try:
        return with_even_levels(size, partial(_without_input_hoppings, kraus))
    except np.linalg.LinAlgError:  # a partner for every row leaves nothing to cancel
        return with_even_levels(2 * rank, lambda *_: 0.0)


def _without_input_hoppings(kraus: Real, blocks: Real, share_left: float) -> Real:
    """The nearest h_r (C, k, k) with Σ V_rᵀ h_r V_r = 0."""
    n_inputs, transposed = kraus.shape[2], np.ascontiguousarray(dagger(kraus))
    effects = transposed @ kraus
    side_by_side = effects.reshape(-1, n_inputs).T

    def cancelled(multipliers: Real) -> Real:
        return side_by_side @ (multipliers.reshape(n_inputs, -1) @ effects).reshape(-1, n_inputs)

    hoppings = (transposed @ blocks @ kraus).sum(axis=0).ravel()
    operator = LinearOperator((hoppings.size,) * 2, cancelled, dtype=float)
    multipliers, failed = cg(operator, hoppings, rtol=share_left, maxiter=_MOST_ITERATIONS)
    if failed:
        raise np.linalg.LinAlgError("cancelling the hoppings is ill-conditioned")
    return blocks - kraus @ multipliers.reshape(n_inputs, -1) @ transposed


class KrausObjective:
    """The cost `cross_entropy`, as a function of the free matrices, flattened."""

    def __init__(
        self, states: Real, labels: Integers, n_classes: int, gain: float, alpha: float
    ) -> None:
        count, size = states.shape
        self._shape, self._lower = (n_classes, -1, size), np.tri(size, dtype=bool)
        self._gain, self._ridge = gain, alpha * gain**2 / count
        step = max(256, _CACHED_AMPLITUDES // (n_classes * least_rank(n_classes, size)))
        # Single precision nearly halves the time, and is far finer than the stopping rule.
        parts = [slice(start, start + step) for start in range(0, count, step)]
        self._blocks = [(np.ascontiguousarray(states[p].T, np.float32), labels[p]) for p in parts]
        self._count = count

    def kraus(self, parameters: Real) -> Real:
        return self._orthonormalised(parameters)[0].reshape(self._shape)

    def value_and_gradient(self, parameters: Real) -> tuple[float, Real]:
        stacked, inverse = self._orthonormalised(parameters)
        kraus = stacked.reshape(self._shape)
        value, by_effect = contrast_ridge(dagger(kraus) @ kraus, self._ridge)
        gradient = (kraus @ by_effect).reshape(stacked.shape)  # half of d cost / dV
        for columns, labels in self._blocks:
            flat = stacked.astype(np.float32) @ columns
            amplitudes = flat.reshape(len(kraus), -1, len(labels))
            share = len(labels) / self._count
            powers = np.einsum("cks,cks->cs", amplitudes, amplitudes)
            mean, errors = softmax_cross_entropy(self._gain * powers.T, labels)
            amplitudes *= errors.T[:, None]
            value += share * mean
            gradient += share * self._gain * (flat @ columns.T)
        # Orthonormalising undoes the part of the gradient that would change lengths and angles.
        along = gradient.T @ stacked
        gradient -= stacked @ np.where(self._lower, along, along.T)
        return value, (gradient @ (2 * inverse.T)).ravel()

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
    kraus = kraus_operators(whitening @ densities @ whitening)[:, -least_rank(n_classes, size) :]
    kraus = kraus + rng.normal(0, 0.005, kraus.shape)  # restores any direction cut from all
    return 4 * kraus.ravel()  # L-BFGS first steps by 1, which should be a small change
