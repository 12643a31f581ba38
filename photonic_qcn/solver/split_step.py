"""Fast, differentiable evolution under a Hamiltonian that couples only nearby sites.

Each slice is split into exact phases and two-site rotations, applied in reverse order on every
other slice. The result is unitary and second order in the step: it is for optimisers and Monte
Carlo, and `propagation` is the exact reference.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from photonic_qcn.solver.arrays import Complex, Numbers, Real
from photonic_qcn.solver.compiling import kernel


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
    _forward(*bands, float(step), _gate_order(*bands.couplings.shape[2:]), states)
    return states


def banded_gradient(bands: Bands, step: float, final: Complex, d_final: Complex) -> Bands:
    """Gradient in the bands, given the evolved (B, N, L) columns and the gradient in them.

    The gradient g of a cost in a complex x means d cost = Re(conj(g)·dx).
    """
    gradient = Bands(np.zeros_like(bands.diagonal), np.zeros_like(bands.couplings))
    order = _gate_order(*bands.couplings.shape[2:])
    adjoints = np.array(d_final, complex, order="C")
    _adjoint(*bands, float(step), order, final.copy(), adjoints, *gradient)
    return gradient


@cache
def _gate_order(n_bands: int, size: int) -> Numbers:
    """(site, reach) of each rotation in a slice."""
    near = [(site, 1) for parity in (0, 1) for site in range(parity, size - 1, 2)]
    far = [(site, reach) for reach in range(2, n_bands + 1) for site in range(size - reach)]
    return np.array(near + far, np.int64).reshape(-1, 2)


@kernel(forceinline=True, fastmath=True)
def _rotation(angle: complex) -> tuple[float, float, float]:
    """|angle|², and cos and sinc of |angle|, which is small."""
    q = angle.real**2 + angle.imag**2
    return q, 1 - q * (0.5 - q * (1 / 24 - q / 720)), 1 - q * (1 / 6 - q * (1 / 120 - q / 5040))


@kernel(forceinline=True, fastmath=True)
def _phase(diagonal: Real, edge: int, site: int, step: float) -> complex:
    """The half steps on both sides of the edge between two slices."""
    before = diagonal[edge - 1, site] if edge > 0 else 0.0
    after = diagonal[edge, site] if edge < len(diagonal) else 0.0
    angle = -0.5 * step * (before + after)
    return complex(np.cos(angle), np.sin(angle))


@kernel(fastmath=True, nogil=True)
def _forward(
    diagonal: Real, couplings: Complex, step: float, order: Numbers, states: Complex
) -> None:
    systems, slices, sites = diagonal.shape
    for b in range(systems):
        state, energies = states[b], diagonal[b]
        for z in range(slices + 1):
            for i in range(sites):
                phase = _phase(energies, z, i, step)
                for column in range(state.shape[1]):
                    state[i, column] *= phase
            for gate in range(len(order) if z < slices else 0):
                k = len(order) - 1 - gate if z % 2 else gate
                i, j = order[k, 0], order[k, 0] + order[k, 1]
                angle = step * couplings[b, z, j - i - 1, i]
                _, keep, sinc = _rotation(angle)
                hop = -1j * sinc * angle
                for column in range(state.shape[1]):
                    x, y = state[i, column], state[j, column]
                    state[i, column] = keep * x + hop * y
                    state[j, column] = keep * y - hop.conjugate() * x


@kernel(fastmath=True, nogil=True)
def _adjoint(
    diagonal: Real,
    couplings: Complex,
    step: float,
    order: Numbers,
    states: Complex,
    adjoints: Complex,
    d_diagonal: Real,
    d_couplings: Complex,
) -> None:
    """Undo the gates one by one, so that no intermediate state has to be stored."""
    systems, slices, sites = diagonal.shape
    for b in range(systems):
        state, adjoint, energies = states[b], adjoints[b], diagonal[b]
        for z in range(slices, -1, -1):
            for gate in range(len(order) if z < slices else 0):
                k = gate if z % 2 else len(order) - 1 - gate
                i, j = order[k, 0], order[k, 0] + order[k, 1]
                angle = step * couplings[b, z, j - i - 1, i]
                q, keep, sinc = _rotation(angle)
                hop = -1j * sinc * angle
                d_keep, d_hop = 0.0, 0j
                for column in range(state.shape[1]):
                    x = keep * state[i, column] - hop * state[j, column]
                    y = keep * state[j, column] + hop.conjugate() * state[i, column]
                    gx, gy = adjoint[i, column], adjoint[j, column]
                    d_keep += (gx.conjugate() * x + gy.conjugate() * y).real
                    d_hop += gx * y.conjugate() - gy.conjugate() * x
                    state[i, column], state[j, column] = x, y
                    adjoint[i, column] = keep * gx - hop * gy
                    adjoint[j, column] = keep * gy + hop.conjugate() * gx
                d_sine = 1j * d_hop
                d_q = -d_keep * sinc / 2 + (d_sine.conjugate() * angle).real * (q / 60 - 1 / 6)
                d_couplings[b, z, j - i - 1, i] = step * (sinc * d_sine + 2 * d_q * angle)
            for i in range(sites):
                undo, d_angle = _phase(energies, z, i, step).conjugate(), 0.0
                for column in range(state.shape[1]):
                    d_angle += (adjoint[i, column].conjugate() * state[i, column]).imag
                    state[i, column] *= undo
                    adjoint[i, column] *= undo
                if z > 0:
                    d_diagonal[b, z - 1, i] += 0.5 * step * d_angle
                if z < slices:
                    d_diagonal[b, z, i] += 0.5 * step * d_angle
