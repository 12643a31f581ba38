"""Reduced states and negativity of a system (first factor) joined to an environment (second)."""

import numpy as np

from photonic_qcn.solver.arrays import Numbers, Real


def partial_trace(densities: Numbers, system_size: int) -> Numbers:
    """The system's states (..., n, n) from joint density matrices (..., n·N, n·N)."""
    return np.einsum("...akbk->...ab", _by_factor(densities, system_size))


def negativity(densities: Numbers, system_size: int) -> Real:
    """(‖ρ^Γ‖₁ − 1) / 2 of joint density matrices (..., n·N, n·N), Γ transposing the system."""
    transposed = _by_factor(densities, system_size).swapaxes(-4, -2).reshape(densities.shape)
    return np.abs(np.linalg.eigvalsh(transposed).clip(max=0).sum(axis=-1))


def pure_negativity(amplitudes: Numbers) -> Real:
    """Negativity of pure states (..., 2, N) of a qubit: the product of their Schmidt coefficients.

    It equals √det of the reduced state, but that root loses half the digits near a product state.
    """
    upper, lower = amplitudes[..., 0, :], amplitudes[..., 1, :]
    weight = np.vecdot(upper, upper).real
    along = np.vecdot(upper, lower) / np.where(weight > 0, weight, 1)
    across = lower - along[..., None] * upper
    return np.sqrt(weight * np.vecdot(across, across).real)


def _by_factor(densities: Numbers, system_size: int) -> Numbers:
    sizes = (system_size, densities.shape[-1] // system_size)
    return densities.reshape(*densities.shape[:-2], *sizes, *sizes)
