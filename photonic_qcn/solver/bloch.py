"""A qubit that turns and dephases at once, compiled for millions of small problems.

Its Bloch vector obeys dv/dt = Mv = ω × v − Γ(v_x, v_y, 0), from v = (1, 0, 0) for unit time. By
Cayley and Hamilton e^M is a quadratic in M, so scaling and squaring needs three numbers, not
matrices, and stays exact at critical damping, where M cannot be diagonalised.
"""

import math

import numpy as np
from numba import njit

from photonic_qcn.solver.arrays import Complex, Real

Vector = tuple[float, float, float]
_TAYLOR = tuple(1 / math.factorial(order) for order in range(14, 0, -1))
_EXPONENTIAL = (*_TAYLOR, 1.0)


@njit(cache=True, nogil=True)
def dephased_bloch(coupling: float, vector: Vector, dephasing: float) -> Vector:
    """The final Bloch vector under the Hamiltonian −coupling · vector · (X, Y, Z)."""
    x, y, z = -2 * coupling * vector[0], -2 * coupling * vector[1], -2 * coupling * vector[2]
    squarings = max(0, math.frexp(math.sqrt(x * x + y * y + z * z) + dephasing)[1] + 1)
    step = 0.5**squarings
    x, y, z, rate = x * step, y * step, z * step, dephasing * step
    # M³ = p + qM + rM², and e^M − 1 = a + bM + cM².
    p, q, r = -rate * (x * x + y * y), -(x * x + y * y + z * z + rate * rate), -2 * rate
    a = b = c = 0.0
    for coefficient in _TAYLOR:
        a, b, c = c * p, a + coefficient + c * q, b + c * r
    for _ in range(squarings):
        cubic = 2 * b * c + c * c * r
        # Each square is written in the doubled M, which keeps the three numbers in range.
        a, b, c = (
            a * (2 + a) + cubic * p,
            (2 * b * (1 + a) + c * c * p + cubic * q) / 2,
            (2 * c * (1 + a) + b * b + c * c * q + cubic * r) / 4,
        )
        p, q, r = 8 * p, 4 * q, 2 * r
    x, y, z, rate = x / step, y / step, z / step, dephasing
    return (
        1 + a - b * rate + c * (rate * rate - y * y - z * z),
        b * z + c * (x * y - 2 * rate * z),
        -b * y + c * (x * z + rate * y),
    )


@njit(cache=True, nogil=True)
def dephased_blochs(couplings: Real, vector: Vector, dephasing: float) -> Real:
    """(n, 3) Bloch vectors for couplings (n,)."""
    blochs = np.empty((len(couplings), 3))
    for index, coupling in enumerate(couplings):
        blochs[index] = dephased_bloch(coupling, vector, dephasing)
    return blochs


@njit(cache=True, nogil=True)
def evolved_blocks(kets: Real, bras: Real, sigma: Complex, dephasing: float) -> Complex:
    """(n, 4) flattened blocks B, from |+⟩⟨+|, under dB/dt = i(ket·σB − bra·Bσ) and dephasing.

    With ket ≠ bra, B is a coherence between two levels of the environment and has no Bloch vector.
    """
    one = np.eye(2, dtype=np.complex128)
    left, right = np.kron(sigma, one), np.kron(one, sigma.T.copy())
    blocks, size = np.empty((len(kets), 4), np.complex128), np.abs(sigma).sum(1).max()
    generator, flow, spare = np.empty_like(left), np.empty_like(left), np.empty_like(left)
    for index in range(len(kets)):
        norm = (abs(kets[index]) + abs(bras[index])) * size + dephasing
        squarings = max(0, math.frexp(norm)[1] + 1)
        step = 0.5**squarings
        for i in range(4):
            for j in range(4):
                generator[i, j] = 1j * step * (kets[index] * left[i, j] - bras[index] * right[i, j])
        generator[1, 1] -= step * dephasing
        generator[2, 2] -= step * dephasing
        flow[:] = 0
        for coefficient in _EXPONENTIAL:
            _multiply(generator, flow, spare)
            flow, spare = spare, flow
            for i in range(4):
                flow[i, i] += coefficient
        for _ in range(squarings):
            _multiply(flow, flow, spare)
            flow, spare = spare, flow
        for i in range(4):
            blocks[index, i] = (flow[i, 0] + flow[i, 1] + flow[i, 2] + flow[i, 3]) / 2
    return blocks


@njit(cache=True, inline="always")
def _multiply(a: Complex, b: Complex, out: Complex) -> None:
    for i in range(4):
        for j in range(4):
            out[i, j] = (
                a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j] + a[i, 3] * b[3, j]
            )
