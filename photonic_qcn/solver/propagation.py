"""Exact evolution under a Hamiltonian that is constant on each slice of time, or of z."""

import numpy as np

from photonic_qcn.solver.arrays import Complex, Numbers, Real, dagger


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
