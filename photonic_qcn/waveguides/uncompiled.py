"""The coupling model for one build, in NumPy alone.

Starting numba takes fifty times as long as this does, so a command that wants one transfer matrix
comes here. The formulas are those of `kernels.forward`, and a test holds the two together.
"""

from functools import reduce

import numpy as np
from numpy.polynomial.polynomial import polyval

from photonic_qcn.solver.arrays import Complex
from photonic_qcn.solver.propagation import propagators
from photonic_qcn.solver.split_step import Bands
from photonic_qcn.waveguides.kernels import WIDTH_TERMS, Coefficients, Guides

MOST_ELEMENTS = 400_000  # of K over all slices; past this, starting numba is the quicker way


def first_build_bands(tables: Coefficients, guides: Guides) -> Bands:
    """K − reference, (Z, N) and (Z, 3, N)."""
    widths = guides.widths + guides.width_offsets[0]
    u, sec = tables.width_scale * widths + tables.width_origin, np.hypot(1, guides.slopes)
    curvature, beta = guides.bends / sec**3, polyval(u, tables.beta[0])
    own = beta + polyval(u, tables.bend[0]) * curvature**2

    lower, upper = np.s_[:, :-1], np.s_[:, 1:]
    tilt = (guides.slopes[lower] + guides.slopes[upper]) / 2
    cos, pitch = 1 / np.hypot(1, tilt), np.diff(guides.centres) + guides.pitch_offsets[0]
    gap = np.maximum(pitch * cos - (widths[lower] + widths[upper]) / 2, 1e-6)
    v = np.minimum(tables.gap_scale * np.sqrt(gap) + tables.gap_origin, 1)
    nodes = tables.pair[0, :, :, : len(WIDTH_TERMS)]
    node = np.clip((v * (len(nodes) - 1)).astype(int), 0, len(nodes) - 2)
    monomials = np.stack([u[lower] ** i * u[upper] ** j for i, j in WIDTH_TERMS], axis=-1)
    below, above = (np.einsum("znfk,znk->fzn", nodes[at], monomials) for at in (node, node + 1))
    log_kappa, lower_shift, upper_shift = below + (v * (len(nodes) - 1) - node) * (above - below)
    chi = polyval(2 * v - 1, tables.bend_coupling[0])
    kappa = np.where(v < 1, np.exp(log_kappa + chi * np.diff(curvature)), 0)
    own[lower] += kappa**2 * lower_shift
    own[upper] += kappa**2 * upper_shift

    beside = np.pad(kappa**2, ((0, 0), (1, 1)))
    crowding = 1 + tables.crowding_um2 * (beside[:, :-2] + beside[:, 2:])
    lag = (beta[lower] + beta[upper]) / 2 * tilt * cos * pitch
    link = kappa / cos * np.exp(-1j * lag) * crowding
    constant, outer, middle, by_gap = tables.log_next[0]
    log_alpha = constant + outer * (u[:, :-2] + u[:, 2:]) + middle * u[:, 1:-1]
    alpha = np.exp(log_alpha + by_gap * (v[lower] + v[upper]))

    couplings = np.zeros((len(u), 3, u.shape[1]), complex)
    couplings[:, 0, :-1] = link
    couplings[:, 1, :-2] = -alpha * link[lower] * link[upper]
    couplings[:, 2, :-3] = tables.third_um2 * link[:, :-2] * link[:, 1:-1] * link[:, 2:]
    return Bands(own * sec - tables.reference_per_um, couplings)


def first_build_transfer(tables: Coefficients, guides: Guides, step_um: float) -> Complex:
    """(N, N) product over the slices, with the reference's phase."""
    steps = propagators(first_build_bands(tables, guides).dense(), -step_um)
    return np.exp(1j * tables.reference_per_um * step_um * len(steps)) * reduce(
        np.matmul, steps[::-1]
    )
