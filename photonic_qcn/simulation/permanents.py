"""The permanent of base + t · step as a polynomial in t, by Glynn's formula.

perm(A) is the mean, over signs δ with δ₀ = 1, of (Π_i δ_i) Π_j (δA)_j. Each factor is linear in t,
so the product is multiplied out, and no power of t is ever taken as a difference of the others.
"""

from collections.abc import Iterable

import numpy as np

from photonic_qcn.solver.arrays import Complex, Numbers, Real
from photonic_qcn.solver.compiling import kernel

_OVERHEAD = 2e3  # of one call from Python, in multiplications


def permanent_series(base: Numbers, steps: Iterable[Complex]) -> Real:
    """(K, n + 1) coefficients of t^k, for a Hermitian base and K Hermitian steps (n, n)."""
    size = len(base)
    signs = 1.0 - 2 * np.indices((1,) + (2,) * (size - 1)).reshape(size, -1).T
    weights = signs.prod(axis=1) / len(signs)
    signs = np.ascontiguousarray(signs, complex)
    constants = signs @ base
    return np.array([_sum_of_products(weights, constants, signs @ step) for step in steps])


def permanent_work(size: int) -> float:
    """Multiplications in one permanent of this many rows, which measure a request's time."""
    return _OVERHEAD + 2 ** (size - 1) * size


@kernel(nogil=True, fastmath={"contract"})
def _sum_of_products(weights: Real, constants: Complex, linears: Complex) -> Real:
    """Real coefficients of Σ_d weights[d] Π_j (constants[d, j] + t · linears[d, j])."""
    size = constants.shape[1]
    total, product = np.zeros(size + 1), np.empty(size + 1, np.complex128)
    for d in range(len(weights)):
        product[0] = weights[d]
        for j in range(size):
            constant, linear = constants[d, j], linears[d, j]
            product[j + 1] = product[j] * linear
            for k in range(j, 0, -1):
                product[k] = product[k] * constant + product[k - 1] * linear
            product[0] *= constant
        for k in range(size + 1):
            total[k] += product[k].real
    return total
