"""Exact evolution under a Hamiltonian that is constant on each slice of time, or of z."""

import numpy as np

from photonic_qcn.solver.arrays import Complex, Numbers, Real, dagger
from photonic_qcn.solver.compiling import kernel
from photonic_qcn.solver.split_step import Bands

_ROUNDING = 1e-14  # where the Taylor series of each slice is cut


def propagators(hamiltonians: Numbers, step: float | Real = 1.0) -> Complex:
    """e^{−iH·step} for a stack (..., n, n) of Hermitian matrices; `step` broadcasts over (...)."""
    vectors, phases = _eigenphases(hamiltonians, step)
    return (vectors * phases[..., None, :]) @ dagger(vectors)


def evolve_state(hamiltonian: Numbers, state: Numbers, times: Real) -> Complex:
    """e^{−iHt}ψ as (..., n), for one H (n, n), one ψ (n,) and times of any shape (...)."""
    vectors, phases = _eigenphases(hamiltonian, times.ravel())
    parts = vectors * (dagger(vectors) @ state)
    return (phases @ parts.T).reshape(*times.shape, len(state))


def trajectory(steps: Complex, states: Numbers) -> Complex:
    """States (S, n) before the first of the matrices (Z, n, n) and after each: (Z + 1, S, n)."""
    path = np.empty((len(steps) + 1, *states.shape), complex)
    path[0] = states
    for index, step in enumerate(steps):
        np.matmul(path[index], step.T, out=path[index + 1])
    return path


def _eigenphases(hamiltonians: Numbers, times: float | Real) -> tuple[Numbers, Complex]:
    """Eigenvectors (..., n, n), and the factor (..., n) that each gains in its time."""
    energies, vectors = np.linalg.eigh(hamiltonians)
    return vectors, np.exp(np.asarray(times)[..., None] * (-1j * energies))


def evolve_columns(bands: Bands, step: float, columns: Numbers) -> Complex:
    """Apply e^{−iH·step} slice by slice to column vectors (N, M). `bands` has no B axis."""
    return _evolved(bands, step, columns, fading=0.0, two_sided=False)


def evolve_dense(bands: Bands, step: float, columns: Numbers) -> Complex:
    """The same for B systems, as (B, N, M), by their `propagators`. Nothing is compiled for it."""
    for matrices in propagators(bands.dense(), step).swapaxes(0, 1):
        columns = matrices @ columns
    return columns


def evolve_densities(bands: Bands, step: float, dephasing: float, densities: Numbers) -> Complex:
    """Evolve Hermitian (K, N, N) by dρ/dt = −i[H, ρ] − dephasing · (ρ off its diagonal).

    That is the Lindblad equation with a jump √dephasing |i⟩⟨i| on every site. Observables evolve
    by the same equation, with the slices reversed and the step negated.
    """
    count, size, _ = densities.shape
    side_by_side = densities.swapaxes(0, 1).reshape(size, -1)
    evolved = _evolved(bands, step, side_by_side, fading=dephasing * abs(step), two_sided=True)
    return evolved.reshape(size, count, size).swapaxes(0, 1)


def _evolved(
    bands: Bands, step: float, start: Numbers, *, fading: float, two_sided: bool
) -> Complex:
    diagonal, couplings = np.ascontiguousarray(bands[0]), np.ascontiguousarray(bands[1])
    norms = np.abs(diagonal).max(axis=1) + 2 * np.abs(couplings).max(axis=2).sum(axis=1)
    sizes = norms * abs(step) * (2 if two_sided else 1) + fading
    work = np.zeros((3, 2, *start.shape))
    work[0] = start.real, start.imag
    flat = work.reshape(3, -1)
    _evolve(diagonal, couplings, sizes, float(step), float(fading), two_sided, work, flat)
    return work[0, 0] + 1j * work[0, 1]


@kernel(fastmath=True, nogil=True)
def _evolve(
    diagonal: Real,
    couplings: Complex,
    sizes: Real,  # (Z,) a bound on the norm of each slice's exponent
    step: float,
    fading: float,
    two_sided: bool,
    work: Real,  # (3, 2, N, M): the state and two terms; Re and Im apart let loops vectorise
    flat: Real,  # (3, 2 N M): the same numbers
) -> None:
    """Plain loops throughout: NumPy's functions would double its time to compile."""
    sites, width, reach = work.shape[2], work.shape[3], couplings.shape[1]
    last, spare = 1, 2
    for z in range(len(diagonal)):
        size = sizes[z]
        pieces = int(size) + 1
        for _ in range(pieces):
            for m in range(flat.shape[1]):
                flat[last, m] = flat[0, m]
            order, bound = 0, 1.0
            while bound * size / pieces / (order + 1) > _ROUNDING:
                order += 1
                bound *= size / pieces / order
                factor, term, image = -1j * step / (pieces * order), work[last], work[spare]
                for i in range(sites):
                    out_re, out_im = image[0, i], image[1, i]
                    for m in range(width):
                        out_re[m], out_im[m] = 0.0, 0.0
                    for j in range(max(0, i - reach), min(sites, i + reach + 1)):
                        if j == i:
                            element = factor * diagonal[z, i]
                        elif j > i:
                            element = factor * couplings[z, j - i - 1, i]
                        else:
                            element = factor * couplings[z, i - j - 1, j].conjugate()
                        in_re, in_im = term[0, j], term[1, j]
                        for m in range(width if element != 0 else 0):
                            out_re[m] += element.real * in_re[m] - element.imag * in_im[m]
                            out_im[m] += element.real * in_im[m] + element.imag * in_re[m]
                if two_sided:
                    for i in range(sites):
                        for first in range(0, width, sites):
                            for j in range(sites):
                                fade = 0.0 if i == j else fading / (pieces * order)
                                m, mirror = first + j, first + i
                                term[0, i, m] = (
                                    image[0, i, m] + image[0, j, mirror] - fade * term[0, i, m]
                                )
                                term[1, i, m] = (
                                    image[1, i, m] - image[1, j, mirror] - fade * term[1, i, m]
                                )
                else:
                    last, spare = spare, last
                for m in range(flat.shape[1]):
                    flat[0, m] += flat[last, m]
