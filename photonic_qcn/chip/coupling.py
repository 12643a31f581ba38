"""The coupling model: from the guides' shape to K(z), in rad/µm.

For guides i and j = i + 1 with tilts θ, curvatures c, pitch Δy and mean tilt θ̄:

    K[i, i]     = (β(w_i) + bend(w_i) c_i² + shifts from both neighbours) sec θ_i
    K[i, j]     = κ(w_i, w_j, gap) e^{χ (c_j − c_i)} · crowding · sec θ̄ · exp(−i β̄ sin θ̄ Δy)
    K[i, i + 2] = −α K[i, j] K[j, i + 2]
    K[i, i + 3] = a K[i, j] K[j, i + 2] K[i + 2, i + 3]

Widths and gaps are measured normal to the guides. The model is unitary: it sees no radiation.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip import kernels
from photonic_qcn.chip.geometry import Slices, pair_mean
from photonic_qcn.chip.platform import Platform
from photonic_qcn.solver.arrays import Complex, Integers, Real
from photonic_qcn.solver.banded import Bands, evolve_banded
from photonic_qcn.solver.series import evolve_columns

_GAP_NODES = 128
_GAP_GRID = np.linspace(-1, 1, _GAP_NODES)[:, None] ** np.arange(12)


@dataclass(frozen=True)
class Builds:
    """B builds of one drawn array, as offsets from the drawing and the platform's known bias.

    Attributes:
        width_nm: Broadcasts to (B, Z, N). A guide widens about its centre, so its gaps narrow.
        pitch_nm: Broadcasts to (B, N − 1). Moves neighbours apart.
        thickness_nm: Broadcasts to (B,).
        wavelength_um: Broadcasts to (B,); None is the design wavelength.
        warming_k: Broadcasts to (B,).
    """

    width_nm: ArrayLike = 0.0
    pitch_nm: ArrayLike = 0.0
    thickness_nm: ArrayLike = 0.0
    wavelength_um: ArrayLike | None = None
    warming_k: ArrayLike = 0.0


AS_DRAWN = Builds()


class CouplingModel:
    """A platform's tables, evaluated for given builds.

    Attributes:
        reference_per_um: The β that `bands` leaves out of the diagonal, to keep phases small.
    """

    def __init__(self, platform: Platform, builds: Builds = AS_DRAWN) -> None:
        process, cover, tables = platform.process, platform.coverage, platform.tables
        self._cover = cover
        self._width_um = (np.asarray(builds.width_nm, float) + process.bias.width_nm) * 1e-3
        self._pitch_um = np.asarray(builds.pitch_nm, float) * 1e-3
        conditions = (
            process.wavelength_um if builds.wavelength_um is None else builds.wavelength_um,
            process.thickness_um + 1e-3 * np.add(builds.thickness_nm, process.bias.thickness_nm),
            builds.warming_k,
        )
        (self.count,) = np.broadcast_shapes(
            (1,), self._width_um.shape[:-2], self._pitch_um.shape[:-1], *map(np.shape, conditions)
        )
        scaled = np.empty((self.count, 3))
        for column, (span, values) in enumerate(zip(cover.conditions, conditions, strict=True)):
            span.require(values)
            scaled[:, column] = span.scaled(values)

        beta = tables.beta.at_conditions(scaled)
        self.reference_per_um = float(beta[0, 0])
        shift = tables.shift.at_conditions(scaled)
        pairs = [tables.log_coupling.at_conditions(scaled), shift, shift.swapaxes(1, 2)]
        # ln α is linear, and the kernel's gap coordinate starts at 0, the table's at −1.
        log_next = tables.log_next.at_conditions(scaled).reshape(self.count, 32)
        constant, outer, middle, gap = log_next[:, [0, 16, 8, 2]].T
        width_at_zero, gap_at_zero = cover.width.scaled(0), cover.gap.scaled(0)
        self._tables = (
            np.array(
                [
                    cover.width.scaled(1) - width_at_zero,
                    width_at_zero,
                    (cover.gap.scaled(1) - gap_at_zero) / 2,
                    (gap_at_zero + 1) / 2,
                    self.reference_per_um,
                ]
            ),
            tables.third_um2,
            tables.crowding_um2,
            beta,
            tables.bend.at_conditions(scaled),
            tables.bend_coupling.at_conditions(scaled),
            _on_gap_nodes(pairs),
            np.c_[constant - 2 * gap, outer, middle, 2 * gap],
        )

    def require_covered(self, slices: Slices) -> None:
        """Refuse builds whose widths or gaps leave the tables."""
        offsets = self._width_um * np.ones(slices.widths_um.shape[1])
        self._cover.width.require(slices.widths_um + offsets)
        pitches = self._pitch_um[..., None, :] if self._pitch_um.ndim else self._pitch_um
        gaps = slices.gaps_um + pitches - pair_mean(offsets)
        self._cover.gap.require(min(gaps.min(), self._cover.gap.high))

    def bands(self, slices: Slices, *, checked: bool = True) -> Bands:
        """K(z) − reference for each build. Only an optimiser may leave it unchecked."""
        if checked:
            self.require_covered(slices)
        count, guides = slices.widths_um.shape
        bands = Bands(
            np.empty((self.count, count, guides)),
            np.zeros((self.count, count, 3, guides), complex),
        )
        self._run(slices, bands, np.empty((0, 0, 0)))
        return bands

    def geometry_gradient(self, slices: Slices, band_gradient: Bands) -> Real:
        """(4, Z, N) gradient in widths, centres, slopes and bends, summed over the builds."""
        gradient = np.zeros((4, *slices.widths_um.shape))
        self._run(slices, band_gradient, gradient)
        return gradient

    def transfer_matrices(self, slices: Slices, input_guides: Integers | None = None) -> Complex:
        """(B, N, N) exact product over the slices, or only the (B, N, L) columns of some inputs."""
        columns, bands = np.eye(slices.widths_um.shape[1]), self.bands(slices)
        if input_guides is not None:
            columns = columns[:, input_guides]
        evolved = [
            evolve_columns(bands.part(build, slice(None)), -slices.step_um, columns)
            for build in range(self.count)
        ]
        length = slices.step_um * len(slices.widths_um)
        return np.array(evolved) * np.exp(1j * self.reference_per_um * length)

    def quick_transfer(self, slices: Slices, input_guides: Integers) -> Complex:
        """(B, N, L) columns of T by the split-step solver, up to one phase per build."""
        columns = np.eye(slices.widths_um.shape[1])[:, input_guides]
        return evolve_banded(self.bands(slices), -slices.step_um, columns)

    def _run(self, slices: Slices, bands: Bands, gradient: Real) -> None:
        geometry = (slices.widths_um, slices.centres_um, slices.slopes, slices.bends_per_um)
        widths = np.empty(bands.diagonal.shape)
        pitches = np.empty((self.count, slices.widths_um.shape[1] - 1))
        widths[:], pitches[:] = self._width_um, self._pitch_um
        kernels.coupling_terms(*self._tables, *geometry, widths, pitches, *bands, gradient)


def _on_gap_nodes(tables: list[Real]) -> Real:
    """Dense (B, width, width, gap) coefficients as the kernel's polynomials in the widths."""
    degree = max(table.shape[3] for table in tables)
    packed = np.zeros((len(tables[0]), degree, len(tables), kernels.PADDED_TERMS))
    for f, table in enumerate(tables):
        for k, (i, j) in enumerate(kernels.WIDTH_TERMS):
            if i < table.shape[1] and j < table.shape[2]:
                packed[:, : table.shape[3], f, k] = table[:, i, j]
    nodes = _GAP_GRID[:, :degree] @ packed.reshape(len(packed), degree, -1)
    return nodes.reshape(len(packed), _GAP_NODES, *packed.shape[2:])
