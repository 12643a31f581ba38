"""Sampling what a foundry builds from one drawing."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.coupling import AS_DRAWN, ProcessDeviations
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import Variation

_MOST_NODES = 200  # keeps the covariance's eigenproblem at a few milliseconds


class DeviationSampler:
    """Random builds of one array: a shared width, thickness and index, and each guide's mismatch.

    A guide's mismatch is independent of its neighbours', and along the guide it has the
    correlation exp(−(Δz / correlation length)²).
    """

    def __init__(
        self,
        platform: Platform,
        variation: Variation,
        slices: Slices,
        centre: ProcessDeviations = AS_DRAWN,
    ) -> None:
        self._variation, self._centre = variation, centre
        self._profiles = _mismatch_profiles(slices.z_um, variation.correlation_um)
        self._n_guides = slices.widths_um.shape[1]
        self._n_shared = 3 if variation.core_index else 2
        self._n_normals = self._n_shared + self._profiles.shape[1] * self._n_guides

        cover, process = platform.coverage, platform.process
        tightest_um = (slices.gaps_um + 1e-3 * np.asarray(centre.pitch_nm)).min()
        widest_um = min(cover.width.high - slices.widths_um.max(), tightest_um - cover.gap.low)
        widths_um = np.array([cover.width.low - slices.widths_um.min(), widest_um])
        self._width_range_nm = 1e3 * widths_um - process.bias.width_nm
        thicknesses_um = (
            np.array([cover.thickness.low, cover.thickness.high]) - process.thickness_um
        )
        self._thickness_range_nm = 1e3 * thicknesses_um - process.bias.thickness_nm
        indices = np.array([cover.core_index.low, cover.core_index.high])
        self._index_range = indices - process.bias.core_index

    def draw(
        self, count: int, rng: np.random.Generator
    ) -> tuple[ProcessDeviations, NDArray[np.bool_]]:
        """Independent builds, and which of them had to be cut back to the platform's tables."""
        return self._builds(rng.standard_normal((count, self._n_normals)))

    def balanced(
        self, pairs: int, rng: np.random.Generator
    ) -> tuple[ProcessDeviations, ProcessDeviations]:
        """Builds that cover the main directions evenly, and their opposites."""
        normals = rng.standard_normal((pairs, self._n_normals))
        main = self._n_shared + self._n_guides
        left, _, right = np.linalg.svd(normals[:, :main], full_matrices=False)
        normals[:, :main] = left @ right * np.sqrt(max(pairs, main))
        return self._builds(normals)[0], self._builds(-normals)[0]

    def _builds(self, normals: Real) -> tuple[ProcessDeviations, NDArray[np.bool_]]:
        sigma, centre = self._variation, self._centre
        own = normals[:, self._n_shared :].reshape(len(normals), -1, self._n_guides)
        widths = sigma.mismatch_nm * self._profiles @ own
        widths += sigma.width_nm * normals[:, 0, None, None] + np.asarray(centre.width_nm)
        thicknesses = sigma.thickness_nm * normals[:, 1] + np.asarray(centre.thickness_nm)
        indices = sigma.core_index * normals[:, 2] + np.asarray(centre.core_index)
        cut = replace(
            centre,
            width_nm=widths.clip(*self._width_range_nm),
            thickness_nm=thicknesses.clip(*self._thickness_range_nm),
            core_index=indices.clip(*self._index_range),
        )
        outside = (widths != cut.width_nm).any(axis=(1, 2))
        return cut, outside | (thicknesses != cut.thickness_nm) | (indices != cut.core_index)


def _mismatch_profiles(z_um: Real, correlation_um: float) -> Real:
    """(Z, M) shapes, strongest first, whose sum with unit normal weights has the correlation."""
    # Four nodes in a correlation length reproduce a Gaussian covariance.
    count = int(np.clip(4 * np.ptp(z_um) / correlation_um + 6, 6, _MOST_NODES))
    nodes = np.linspace(z_um[0], z_um[-1], count)
    correlation_um = max(correlation_um, 1.5 * (nodes[1] - nodes[0]))

    def covariance(z: Real) -> Real:
        return np.exp(-np.square((z[:, None] - nodes) / correlation_um))

    variances, shapes = np.linalg.eigh(covariance(nodes))
    kept = variances > 1e-4 * variances[-1]  # the rest are under 1% of the mismatch
    shapes = shapes[:, kept] * np.sign(shapes[0, kept])  # the same draws on every machine
    return (covariance(z_um) @ shapes / np.sqrt(variances[kept]))[:, ::-1]
