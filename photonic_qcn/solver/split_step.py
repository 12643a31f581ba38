"""Fast, differentiable evolution under a Hamiltonian that couples only nearby sites.

Each slice is split into exact phases and two-site rotations, applied in reverse order on every
other slice. The result is unitary and second order in the step: it is for optimisers and Monte
Carlo, and `propagation` is the exact reference.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from photonic_qcn.solver.arrays import Complex, Numbers, Real
from photonic_qcn.solver.compiling import inner_kernel, kernel
from photonic_qcn.solver.series import phasor

# The kernels take the columns in blocks. A site's row holds a block's real parts, its imaginary
# parts, and then the same of the adjoint. These fixed offsets let the compiler apply a gate to a
# whole register of columns at once.
_BLOCK, _REGISTER = 16, 4
_ADJOINT = 2 * _BLOCK


class Bands(NamedTuple):
    """Hermitian matrices for B systems on Z slices, by their diagonals."""

    diagonal: Real  # (B, Z, N)
    couplings: Complex  # (B, Z, R, N): [..., r, i] is element [i, i + r + 1], or unused padding

    def part(self, system: int, slices: slice) -> "Bands":
        """Some slices of one system, without the B axis."""
        return Bands(self.diagonal[system, slices], self.couplings[system, slices])

    def dense(self) -> Complex:
        """(B, Z, N, N)."""
        sites = np.arange(self.diagonal.shape[-1])
        matrices = np.zeros((*self.diagonal.shape, len(sites)), complex)
        matrices[..., sites, sites] = self.diagonal
        for reach in range(1, self.couplings.shape[-2] + 1):
            band = self.couplings[..., reach - 1, :-reach]
            matrices[..., sites[:-reach], sites[reach:]] = band
            matrices[..., sites[reach:], sites[:-reach]] = band.conj()
        return matrices


def evolve_banded(bands: Bands, step: float, columns: Numbers) -> Complex:
    """Apply e^{−iH·step} slice by slice to column vectors (N, L): (B, N, L)."""
    states = np.empty((len(bands.diagonal), *columns.shape), complex)
    states[:] = columns
    order = _gate_order(*bands.couplings.shape[2:])
    _forward(bands.diagonal, bands.couplings, float(step), order, states, *_room(states))
    return states


def banded_gradient(bands: Bands, step: float, final: Complex, d_final: Complex) -> Bands:
    """Gradient in the bands, given the evolved (B, N, L) columns and the gradient in them.

    The gradient g of a cost in a complex x means d cost = Re(conj(g)·dx).
    """
    gradient = Bands(np.zeros_like(bands.diagonal), np.zeros_like(bands.couplings))
    order = _gate_order(*bands.couplings.shape[2:])
    states, adjoints = np.ascontiguousarray(final), np.ascontiguousarray(d_final, complex)
    rows, same_rows, phases = _room(states)
    _adjoint(*bands, float(step), order, states, adjoints, rows, same_rows, phases, *gradient)
    return gradient


def _room(states: Complex) -> tuple[Real, Real, Complex]:
    """A row for each site, the same rows again, and a phase for each site.

    Given two names, the compiler checks once that a gate's two rows do not overlap. Given one, it
    checks every pair of their parts, which takes longer than the gate.
    """
    rows = np.zeros((states.shape[1], 2 * _ADJOINT))
    return rows, rows, np.empty(len(rows), complex)


@cache
def _gate_order(n_bands: int, size: int) -> Numbers:
    """(2, gates, 3): each rotation's two sites and band, in an even slice and in an odd one."""
    near = [(site, 1) for parity in (0, 1) for site in range(parity, size - 1, 2)]
    far = [(site, reach) for reach in range(2, n_bands + 1) for site in range(size - reach)]
    gates = [(site, site + reach, reach - 1) for site, reach in near + far]
    # Unsigned, so that the kernels need not allow for indices that count from the end.
    return np.array([gates, gates[::-1]], np.uint32).reshape(2, -1, 3)


@inner_kernel
def _rotation(angle: complex) -> tuple[float, float, float]:
    """|angle|², and cos and sinc of |angle|, which is small."""
    q = angle.real**2 + angle.imag**2
    return q, 1 - q * (0.5 - q * (1 / 24 - q / 720)), 1 - q * (1 / 6 - q * (1 / 120 - q / 5040))


@inner_kernel
def _edge_phases(diagonal: Real, b: int, edge: int, step: float, phases: Complex) -> None:
    """The half steps on both sides of the edge between two slices."""
    last = diagonal.shape[1] - 1
    before, after = max(edge - 1, 0), min(edge, last)
    scale = -step / (2 if 0 < edge <= last else 4)  # at an end, one slice stands for both
    for i in range(len(phases)):
        phases[i] = phasor(scale * (diagonal[b, before, i] + diagonal[b, after, i]))


@inner_kernel
def _get(row: Real, at: int) -> complex:
    return complex(row[at], row[at + _BLOCK])


@inner_kernel
def _put(row: Real, at: int, value: complex) -> None:
    row[at], row[at + _BLOCK] = value.real, value.imag


@inner_kernel
def _rotate(one: Real, other: Real, at: int, keep: float, hop: complex) -> tuple[complex, complex]:
    """Mix a column's amplitudes at two sites in place, and return them."""
    x, y = _get(one, at), _get(other, at)
    x, y = keep * x + hop * y, keep * y - hop.conjugate() * x
    _put(one, at, x)
    _put(other, at, y)
    return x, y


@inner_kernel
def _load(columns: Complex, first: int, rows: Real, at: int) -> int:
    """Fill the rows with a block of columns, padded with zeros. Returns the padded width."""
    count = min(_BLOCK, columns.shape[1] - first)
    for i in range(len(rows)):
        for c in range(_BLOCK):
            _put(rows[i], at + c, columns[i, first + c] if c < count else 0j)
    return count + -count % _REGISTER


@kernel(fastmath=True, nogil=True, error_model="numpy")
def _forward(
    diagonal: Real,
    couplings: Complex,
    step: float,
    order: Numbers,
    states: Complex,
    rows: Real,
    same_rows: Real,
    phases: Complex,
) -> None:
    systems, slices, sites = diagonal.shape
    for b in range(systems):
        for first in range(0, states.shape[2], _BLOCK):
            width = _load(states[b], first, rows, 0)
            for z in range(slices + 1):
                _edge_phases(diagonal, b, z, step, phases)
                for i in range(sites):
                    row, phase = rows[i], phases[i]
                    for c in range(width):
                        _put(row, c, phase * _get(row, c))
                if z == slices:
                    break
                gates, hoppings = order[z % 2], couplings[b, z]
                for gate in range(len(gates)):
                    m, n, band = gates[gate, 0], gates[gate, 1], gates[gate, 2]
                    angle = step * hoppings[band, m]
                    _, keep, sinc = _rotation(angle)
                    one, other, hop = rows[m], same_rows[n], -1j * sinc * angle
                    for c in range(width):
                        _rotate(one, other, c, keep, hop)
            for i in range(sites):
                for c in range(min(_BLOCK, states.shape[2] - first)):
                    states[b, i, first + c] = _get(rows[i], c)


@kernel(fastmath=True, nogil=True, error_model="numpy")
def _adjoint(
    diagonal: Real,
    couplings: Complex,
    step: float,
    order: Numbers,
    states: Complex,
    adjoints: Complex,
    rows: Real,
    same_rows: Real,
    phases: Complex,
    d_diagonal: Real,
    d_couplings: Complex,
) -> None:
    """Undo the gates one by one, so that no intermediate state has to be stored."""
    systems, slices, sites = diagonal.shape
    for b in range(systems):
        for first in range(0, states.shape[2], _BLOCK):
            width = _load(states[b], first, rows, 0)
            _load(adjoints[b], first, rows, _ADJOINT)
            for z in range(slices, -1, -1):
                gates = order[1 - z % 2]
                for gate in range(len(gates) if z < slices else 0):
                    m, n, band = gates[gate, 0], gates[gate, 1], gates[gate, 2]
                    angle = step * couplings[b, z, band, m]
                    q, keep, sinc = _rotation(angle)
                    one, other, back = rows[m], same_rows[n], 1j * sinc * angle
                    d_keep, d_hop = 0.0, 0j
                    for c in range(width):
                        gx, gy = _get(one, _ADJOINT + c), _get(other, _ADJOINT + c)
                        _rotate(one, other, _ADJOINT + c, keep, back)
                        x, y = _rotate(one, other, c, keep, back)
                        d_keep += (gx.conjugate() * x + gy.conjugate() * y).real
                        d_hop += gx * y.conjugate() - gy.conjugate() * x
                    d_sine = 1j * d_hop
                    d_q = (d_sine.conjugate() * angle).real * (q / 60 - 1 / 6) - d_keep * sinc / 2
                    d_couplings[b, z, band, m] += step * (sinc * d_sine + 2 * d_q * angle)
                _edge_phases(diagonal, b, z, -step, phases)
                for i in range(sites):
                    row, undo, d_angle = rows[i], phases[i], 0.0
                    for c in range(width):
                        x, gx = _get(row, c), _get(row, _ADJOINT + c)
                        d_angle += (gx.conjugate() * x).imag
                        _put(row, c, undo * x)
                        _put(row, _ADJOINT + c, undo * gx)
                    if z > 0:
                        d_diagonal[b, z - 1, i] += 0.5 * step * d_angle
                    if z < slices:
                        d_diagonal[b, z, i] += 0.5 * step * d_angle
