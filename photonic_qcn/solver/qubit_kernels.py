"""The two-level blocks of `qubit`, compiled for millions of small problems.

A block's Bloch vector obeys dv/dt = Mv = ω × v − Γ(v_x, v_y, 0), from v = (1, 0, 0) for unit time.
By Cayley and Hamilton e^M is a quadratic in M, so scaling and squaring needs three numbers, not
matrices, and stays exact at critical damping, where M cannot be diagonalised.
"""

import math

import numpy as np

from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.compiling import kernel

Vector = tuple[float, float, float]
Sinusoid = tuple[float, float, float, float]  # mean, amplitude, then rate and phase in half turns
Qubit = tuple[Sinusoid, Vector, float]  # with σ's vector and the dephasing

FAST_MATH = {"contract", "reassoc", "nsz"}  # enough to vectorise sums; NaN and inf still count
_CACHED_ROWS = 256  # a block of rows whose totals stay in the processor's cache
# sin(πt)/t in powers of t², highest first; exact to rounding for |t| <= 1/2.
_SINE = tuple(
    (-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in reversed(range(11))
)
# Exact to rounding for a norm of at most 1/2, which the scaling ensures.
_TAYLOR = tuple(1 / math.factorial(order) for order in range(14, 0, -1))
_EXPONENTIAL = (*_TAYLOR, 1.0)


@kernel(nogil=True, fastmath=False)  # unset, it would follow its first caller's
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


@kernel(nogil=True)
def dephased_blochs(couplings: Real, vector: Vector, dephasing: float) -> Real:
    """(n, 3) Bloch vectors for couplings (n,)."""
    blochs = np.empty((len(couplings), 3))
    for index, coupling in enumerate(couplings):
        blochs[index] = dephased_bloch(coupling, vector, dephasing)
    return blochs


@kernel(fastmath=FAST_MATH, inline="always")
def _coherent(coupling: float, wave: Sinusoid) -> float:
    """The excitation without dephasing, by a sine that the compiler can vectorise."""
    mean, amplitude, rate, phase = wave
    half_turns = rate * coupling + phase
    whole = np.rint(half_turns)
    t = (half_turns - whole) * (1 - 2 * (whole - 2 * np.floor(whole / 2)))
    u, c = t * t, _SINE
    v = u * u
    even = ((((c[0] * v + c[2]) * v + c[4]) * v + c[6]) * v + c[8]) * v + c[10]
    odd = (((c[1] * v + c[3]) * v + c[5]) * v + c[7]) * v + c[9]
    return mean + amplitude * t * (even + u * odd)


@kernel(fastmath=FAST_MATH, inline="always")
def excitation(coupling: float, qubit: Qubit) -> float:
    """`Interaction.excitation` of one coupling."""
    if qubit[2]:
        return (1 - dephased_bloch(coupling, qubit[1], qubit[2])[2]) / 2
    return _coherent(coupling, qubit[0])


@kernel(nogil=True, fastmath=FAST_MATH)
def mean_excitations(weights: Real, inputs: Real, qubit: Qubit) -> Real:
    """(K, S) as `Interaction.mean_excitations` defines them, with the rows on the fast axis."""
    totals = np.zeros((len(weights), len(inputs)))
    for start in range(0, len(inputs), _CACHED_ROWS):
        for level in range(inputs.shape[1]):
            column = inputs[start : start + _CACHED_ROWS, level].copy()
            for index in range(len(weights)):
                weight, total = weights[index, level], totals[index, start : start + _CACHED_ROWS]
                for row in range(len(column)):
                    total[row] += excitation(weight * column[row], qubit)
    totals /= inputs.shape[1]
    return totals


@kernel(nogil=True)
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


@kernel(inline="always")
def _multiply(a: Complex, b: Complex, out: Complex) -> None:
    for i in range(4):
        for j in range(4):
            out[i, j] = (
                a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j] + a[i, 3] * b[3, j]
            )
