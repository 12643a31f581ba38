"""Sampling what a foundry builds from one drawing."""

import numpy as np

from photonic_qcn.chip.coupling import Builds
from photonic_qcn.chip.process import Variation
from photonic_qcn.solver.arrays import Real

_MOST_NODES = 200


def mismatch_profiles(z_um: Real, correlation_um: float) -> Real:
    """(Z, M) shapes which, with unit normal weights, have the covariance exp(−(Δz/correlation)²)."""
    count = int(np.clip(4 * np.ptp(z_um) / correlation_um + 6, 6, _MOST_NODES))
    nodes = np.linspace(z_um[0], z_um[-1], count)
    correlation_um = max(correlation_um, 1.5 * (nodes[1] - nodes[0]))

    def covariance(z: Real) -> Real:
        return np.exp(-np.square((z[:, None] - nodes) / correlation_um))

    variances, shapes = np.linalg.eigh(covariance(nodes))
    kept = variances > 1e-4 * variances[-1]
    shapes = shapes[:, kept] * np.sign(shapes[0, kept])  # the same draws on every machine
    return (covariance(z_um) @ shapes / np.sqrt(variances[kept]))[:, ::-1]


def normals_needed(profiles: Real, n_guides: int) -> int:
    return 2 + profiles.shape[1] * n_guides


def builds_from(variation: Variation, profiles: Real, normals: Real) -> Builds:
    """One build for each row of standard normal numbers (B, `normals_needed`)."""
    own = profiles @ normals[:, 2:].reshape(len(normals), profiles.shape[1], -1)
    return Builds(
        width_nm=variation.width_nm * normals[:, 0, None, None] + variation.mismatch_nm * own,
        thickness_nm=variation.thickness_nm * normals[:, 1],
    )
