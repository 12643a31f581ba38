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

from photonic_qcn.solver.arrays import Complex, Integers, Real, require_rate
from photonic_qcn.solver.propagation import evolve_columns
from photonic_qcn.solver.split_step import Bands, evolve_banded
from photonic_qcn.waveguides import kernels
from photonic_qcn.waveguides.geometry import Slices, centres_from_gaps, pair_mean
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import ArrayBounds

_GAP_NODES = 128
_GAP_GRID = np.linspace(-1, 1, _GAP_NODES)[:, None] ** np.arange(12)

COUPLING_MODEL_ERROR = 0.003  # in an element of T, against a full-vector solve

_GENTLE_CURVATURE_PER_UM = 1e-3


@dataclass(frozen=True)
class ProcessDeviations:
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


AS_DRAWN = ProcessDeviations()


class CouplingModel:
    """A platform's tables, evaluated for given builds.

    Attributes:
        reference_per_um: The β that `bands` leaves out of the diagonal, to keep phases small.
    """

    def __init__(self, platform: Platform, builds: ProcessDeviations = AS_DRAWN) -> None:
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


@dataclass(frozen=True)
class Scales:
    bounds: ArrayBounds
    end_width_um: float  # the width of every guide at both ends
    coupling_per_um: float  # at the narrowest gap
    decay_um: float  # the extra gap that lowers the coupling by e
    detuning_per_um2: float  # dβ/dwidth

    @classmethod
    def of(cls, platform: Platform) -> "Scales":
        bounds = platform.process.array
        width, nudge = bounds.mid_width_um, 0.01
        gaps = bounds.min_gap_um + np.array([0, nudge, bounds.end_gap_um])
        beta, kappa = pair_terms(platform, width + np.array([0, 0, nudge]), width, gaps)
        alone = pair_terms(platform, width, width, gaps[2])[0][0]
        decay = nudge / np.log(kappa[0] / kappa[1])
        return cls(bounds, width, float(kappa[0]), float(decay), float((beta[2] - alone) / nudge))

    @property
    def knot_spacing_um(self) -> float:
        return 0.26 / self.coupling_per_um

    @property
    def step_um(self) -> float:
        """A slice over which neither coupling nor detuning turns the light far."""
        widest = self.detuning_per_um2 * (self.bounds.max_width_um - self.bounds.min_width_um)
        return min(self.knot_spacing_um / 4, 0.7 / widest)

    @property
    def width_unit_um(self) -> float:
        return 1 / (self.detuning_per_um2 * self.knot_spacing_um)

    @property
    def gap_unit_um(self) -> float:
        return 2 * self.decay_um

    def shortest_um(self, n_guides: int) -> float:
        """Both fans, and a middle in which light can cross most of the array."""
        return 2 * self.fan_length_um(n_guides) + 0.4 * n_guides / self.coupling_per_um

    def fan_length_um(self, n_guides: int) -> float:
        """The shortest S-bend that brings the outer guides from the end gap to the narrowest."""
        shift = (n_guides - 1) / 2 * (self.bounds.end_gap_um - self.bounds.min_gap_um)
        return max(2.1 * np.sqrt(shift * self.bounds.min_radius_um), shift / 0.15)


def coupling_per_um(
    platform: Platform,
    *,
    width_um: float,
    gap_um: float,
    extra_width_nm: ArrayLike = 0.0,
    extra_thickness_nm: ArrayLike = 0.0,
    wavelength_um: ArrayLike | None = None,
) -> Real:
    """κ of two equal straight guides, in rad/µm: sin²(κz) of the light has crossed after z.

    The keywords after `gap_um` say how the pair is built and lit, as in `ProcessDeviations`. They
    broadcast together, and the result has their shape.
    """
    wavelength_um = platform.process.wavelength_um if wavelength_um is None else wavelength_um
    width, thickness, wavelength = np.broadcast_arrays(
        extra_width_nm, extra_thickness_nm, wavelength_um
    )
    deviations = ProcessDeviations(
        width_nm=width.reshape(-1, 1, 1),
        thickness_nm=thickness.ravel(),
        wavelength_um=wavelength.ravel(),
    )
    bands = CouplingModel(platform, deviations).bands(Slices.straight([width_um] * 2, gap_um))
    return bands.couplings[:, 0, 0, 0].real.reshape(width.shape)


def propagation_constant_per_um(platform: Platform, *, width_um: float, gap_um: float) -> float:
    """β of a straight guide beside one equal neighbour, in rad/µm."""
    model = CouplingModel(platform)
    bands = model.bands(Slices.straight([width_um] * 2, gap_um))
    return float(bands.diagonal[0, 0, 0] + model.reference_per_um)


def pair_terms(
    platform: Platform, first_um: Real | float, second_um: Real | float, gaps_um: Real | float
) -> tuple[Real, Real]:
    """The first guide's β and the coupling κ of straight pairs, in rad/µm."""
    first, second, gaps = np.broadcast_arrays(np.atleast_1d(first_um), second_um, gaps_um)
    widths = np.c_[first, second].astype(float)
    flat = np.zeros_like(widths)
    model = CouplingModel(platform)
    bands = model.bands(Slices(1.0, widths, centres_from_gaps(widths, gaps[:, None]), flat, flat))
    return bands.diagonal[0, :, 0] + model.reference_per_um, bands.couplings[0, :, 0, 0].real


def transmission(loss_db_per_cm: float, length_um: float) -> float:
    """The share of the power that is left after a length of guide."""
    require_rate("loss_db_per_cm", loss_db_per_cm)
    return float(10 ** (-loss_db_per_cm * length_um * 1e-4 / 10))


def guide_phases(
    platform: Platform, widths_um: ArrayLike, lengths_um: ArrayLike, bendings_per_um: ArrayLike
) -> Real:
    """The phase along lone guides: β·length, and what their bends add."""
    widths = np.tile(np.atleast_1d(widths_um).astype(float)[:, None], (2, 2))
    bends = np.zeros_like(widths)
    bends[len(bends) // 2 :] = _GENTLE_CURVATURE_PER_UM
    centres = centres_from_gaps(widths, np.full((1, 1), 3 * platform.process.array.end_gap_um))
    model = CouplingModel(platform)
    slices = Slices(1.0, widths, centres, np.zeros_like(widths), bends)
    straight, bent = model.bands(slices).diagonal[0, :, 0].reshape(2, -1)
    per_bending = (bent - straight) / _GENTLE_CURVATURE_PER_UM**2
    along = (straight + model.reference_per_um) * np.asarray(lengths_um)
    return along + per_bending * np.asarray(bendings_per_um)
