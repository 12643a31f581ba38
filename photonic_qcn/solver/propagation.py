"""Exact evolution under a Hamiltonian that is constant on each slice of time, or of z."""

import numpy as np

from photonic_qcn.solver.arrays import Complex, Numbers, Real, dagger


def propagators(hamiltonians: Numbers, step: float | Real = 1.0) -> Complex:
    """e^{−iH·step} for a stack (..., n, n) of Hermitian matrices; `step` broadcasts over (...)."""
    energies, vectors = np.linalg.eigh(hamiltonians)
    phases = np.exp(-1j * energies * np.asarray(step)[..., None])
    return (vectors * phases[..., None, :]) @ dagger(vectors)


def trajectory(steps: Complex, states: Numbers) -> Complex:
    """States (S, n) before the first of the matrices (Z, n, n) and after each: (Z + 1, S, n)."""
    path = np.empty((len(steps) + 1, *states.shape), complex)
    path[0] = states
    for index, step in enumerate(steps):
        np.matmul(path[index], step.T, out=path[index + 1])
    return path
