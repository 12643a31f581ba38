"""The coupling model: from the guides' shape to K(z), in rad/µm.

For guides i and j = i + 1 with tilts θ, curvatures c, pitch Δy and mean tilt θ̄:

    K[i, i]     = (β(w_i) + bend(w_i) c_i² + shifts from both neighbours) sec θ_i
    K[i, j]     = κ(w_i, w_j, gap) e^{χ (c_j − c_i)} · crowding · sec θ̄ · exp(−i β̄ sin θ̄ Δy)
    K[i, i + 2] = −α K[i, j] K[j, i + 2]
    K[i, i + 3] = a K[i, j] K[j, i + 2] K[i + 2, i + 3]

Widths and gaps are measured normal to the guides. The model is unitary: it sees no radiation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.solver.arrays import Complex, Integers, Real, require_rate
from photonic_qcn.solver.propagation import evolve_columns, evolve_dense
from photonic_qcn.solver.split_step import Bands, evolve_banded
from photonic_qcn.waveguides import kernels
from photonic_qcn.waveguides.geometry import Slices, pair_mean
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import ArrayBounds

COUPLING_MODEL_ERROR = 0.003  # in an element of T, against a full-vector solve

# The kernels interpolate linearly between this many gaps, which errs by about 1e-5 in ln κ.
_GAP_NODES = 128
_UNCOMPILED_CELLS = 25_000  # slices × guides that NumPy solves in half of numba's time to start


@dataclass(frozen=True)
class ProcessDeviations:
    """B builds of one drawn array, as offsets from the drawing and the platform's known bias.

    Attributes:
        width_nm: Broadcasts to (B, Z, N). A guide widens about its centre, so its gaps narrow.
        pitch_nm: Broadcasts to (B, N − 1). Moves neighbours apart.
        thickness_nm: Broadcasts to (B,).
        wavelength_um: Broadcasts to (B,); None is the design wavelength.
        warming_k: Broadcasts to (B,).
        core_index: Broadcasts to (B,). Adds to the core's refractive index.
    """

    width_nm: ArrayLike = 0.0
    pitch_nm: ArrayLike = 0.0
    thickness_nm: ArrayLike = 0.0
    wavelength_um: ArrayLike | None = None
    warming_k: ArrayLike = 0.0
    core_index: ArrayLike = 0.0


AS_DRAWN = ProcessDeviations()


def needs_compiling(slices: Slices, solves: int = 1) -> bool:
    """Whether so many solves of an array are worth waiting for numba."""
    return solves * slices.widths_um.size > _UNCOMPILED_CELLS


class CouplingModel:
    """A platform's tables, evaluated for given builds.

    Unless it is `compiled`, `bands` and `transfer_matrices` run as NumPy, to the same results.

    Attributes:
        reference_per_um: The β that `bands` leaves out of the diagonal, to keep phases small.
    """

    def __init__(
        self, platform: Platform, deviations: ProcessDeviations = AS_DRAWN, *, compiled: bool = True
    ) -> None:
        process, cover, tables = platform.process, platform.coverage, platform.tables
        self._cover, self._compiled = cover, compiled
        self._width_um = (np.asarray(deviations.width_nm, float) + process.bias.width_nm) * 1e-3
        self._pitch_um = np.asarray(deviations.pitch_nm, float) * 1e-3
        wavelength_um = deviations.wavelength_um
        extra_thickness_nm = np.add(deviations.thickness_nm, process.bias.thickness_nm)
        conditions = (
            process.wavelength_um if wavelength_um is None else wavelength_um,
            process.thickness_um + 1e-3 * extra_thickness_nm,
            deviations.warming_k,
            np.add(deviations.core_index, process.bias.core_index),
        )
        if not tables.has_core_index and conditions[-1].any():
            raise ValueError(
                f"the tables of platform {process.name} do not cover the core's index; make them "
                "again with build_platform()"
            )
        (self.count,) = np.broadcast_shapes(
            (1,), self._width_um.shape[:-2], self._pitch_um.shape[:-1], *map(np.shape, conditions)
        )
        scaled = np.empty((self.count, len(conditions)))
        for column, (span, values) in enumerate(zip(cover.conditions, conditions, strict=True)):
            span.require(values)
            scaled[:, column] = span.scaled(values)

        beta = tables.beta.at_conditions(scaled)
        self.reference_per_um = float(beta[0, 0])
        shift = tables.shift.at_conditions(scaled)
        pairs = [tables.log_coupling.at_conditions(scaled), shift, shift.swapaxes(1, 2)]
        # ln α is linear in three widths and two gaps, so its dense table is 2⁵ with one bit for
        # each. The kernels' gap coordinate starts at 0, the table's at −1.
        log_next = tables.log_next.at_conditions(scaled).reshape(self.count, 32)
        constant, outer, middle, gap = log_next[:, [0, 16, 8, 2]].T
        width_at_zero, gap_at_zero = cover.width.scaled(0), cover.gap.scaled(0)
        self._coefficients = kernels.Coefficients(
            width_scale=float(cover.width.scaled(1) - width_at_zero),
            width_origin=float(width_at_zero),
            gap_scale=float(cover.gap.scaled(1) - gap_at_zero) / 2,
            gap_origin=float(gap_at_zero + 1) / 2,
            reference_per_um=self.reference_per_um,
            third_um2=tables.third_um2,
            crowding_um2=tables.crowding_um2,
            beta=beta,
            bend=tables.bend.at_conditions(scaled),
            bend_coupling=tables.bend_coupling.at_conditions(scaled),
            pair=_on_gap_nodes(pairs),
            log_next=np.c_[constant - 2 * gap, outer, middle, 2 * gap],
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
        if not self._compiled:
            return kernels.forward_uncompiled(self._coefficients, self._guides(slices))
        return kernels.forward(self._coefficients, self._guides(slices), recording=False)[0]

    def differentiable_bands(self, slices: Slices) -> tuple[Bands, Callable[[Bands], Real]]:
        """Unchecked `bands`, and the map from a gradient in them to one in the drawing.

        That gradient is (4, Z, N), in widths, centres, slopes and bends, summed over the builds.
        """
        guides = self._guides(slices)
        bands, records = kernels.forward(self._coefficients, guides, recording=True)
        return bands, partial(kernels.adjoint, self._coefficients, guides, records)

    def transfer_matrices(self, slices: Slices, input_guides: Integers | None = None) -> Complex:
        """(B, N, N) exact product over the slices, or only the (B, N, L) columns of some inputs."""
        columns, bands = np.eye(slices.widths_um.shape[1]), self.bands(slices)
        if input_guides is not None:
            columns = columns[:, input_guides]
        if self._compiled:
            builds = (bands.part(build, slice(None)) for build in range(self.count))
            evolved = np.array([evolve_columns(one, -slices.step_um, columns) for one in builds])
        else:
            evolved = evolve_dense(bands, -slices.step_um, columns)
        length = slices.step_um * len(slices.widths_um)
        return evolved * np.exp(1j * self.reference_per_um * length)

    def quick_transfer(self, slices: Slices, input_guides: Integers) -> Complex:
        """(B, N, L) columns of T by the split-step solver, up to one phase per build."""
        columns = np.eye(slices.widths_um.shape[1])[:, input_guides]
        return evolve_banded(self.bands(slices), -slices.step_um, columns)

    def _guides(self, slices: Slices) -> kernels.Guides:
        n_slices, n_guides = slices.widths_um.shape
        return kernels.Guides(
            widths=slices.widths_um,
            centres=slices.centres_um,
            slopes=slices.slopes,
            bends=slices.bends_per_um,
            width_offsets=np.full((self.count, n_slices, n_guides), self._width_um),
            pitch_offsets=np.full((self.count, n_guides - 1), self._pitch_um),
        )


def _on_gap_nodes(tables: list[Real]) -> Real:
    """Dense (B, width, width, gap) coefficients as the kernel's polynomials in the widths."""
    degree = max(table.shape[3] for table in tables)
    packed = np.zeros((len(tables[0]), degree, len(tables), kernels.PADDED_TERMS))
    for f, table in enumerate(tables):
        for k, (i, j) in enumerate(kernels.WIDTH_TERMS):
            if i < table.shape[1] and j < table.shape[2]:
                packed[:, : table.shape[3], f, k] = table[:, i, j]
    powers = np.vander(np.linspace(-1, 1, _GAP_NODES), degree, increasing=True)
    nodes = powers @ packed.reshape(len(packed), degree, -1)
    return nodes.reshape(len(packed), _GAP_NODES, *packed.shape[2:])


@dataclass(frozen=True)
class Scales:
    """The lengths and rates by which a designer measures a platform."""

    bounds: ArrayBounds
    end_width_um: float  # the width of every guide at both ends
    coupling_per_um: float  # at the narrowest gap
    decay_um: float  # the extra gap that lowers the coupling by e
    detuning_per_um2: float  # dβ/dwidth

    @classmethod
    def of(cls, platform: Platform) -> "Scales":
        bounds = platform.process.array
        width, nudge = bounds.mid_width_um, 0.01
        probes = Slices.straight(
            [[width, width], [width, width], [width, width], [width + nudge, width]],
            bounds.min_gap_um + np.array([[0], [nudge], [bounds.end_gap_um], [bounds.end_gap_um]]),
        )
        model = CouplingModel(platform, compiled=False)
        bands = model.bands(probes)
        closest, further = bands.couplings[0, :2, 0, 0].real
        narrow, wide = bands.diagonal[0, 2:, 0] + model.reference_per_um
        return cls(
            bounds=bounds,
            end_width_um=width,
            coupling_per_um=float(closest),
            decay_um=float(nudge / np.log(closest / further)),
            detuning_per_um2=float((wide - narrow) / nudge),
        )

    @property
    def knot_spacing_um(self) -> float:
        """A sixth of the length over which light crosses to the closest neighbour, π / 2κ."""
        return 0.26 / self.coupling_per_um

    @property
    def step_um(self) -> float:
        """A slice over which neither coupling nor detuning turns the light far."""
        return min(self.knot_spacing_um / 4, 0.7 / self._widest_detuning_per_um)

    @property
    def rough_step_um(self) -> float:
        """A longer slice, whose error is still small beside that of fabrication."""
        return min(0.75 * self.knot_spacing_um, 0.9 / self._widest_detuning_per_um)

    @property
    def _widest_detuning_per_um(self) -> float:
        return self.detuning_per_um2 * (self.bounds.max_width_um - self.bounds.min_width_um)

    @property
    def width_unit_um(self) -> float:
        """The change of width that turns the phase by a radian over one knot."""
        return 1 / (self.detuning_per_um2 * self.knot_spacing_um)

    @property
    def gap_unit_um(self) -> float:
        """The change of gap that lowers the coupling by e²."""
        return 2 * self.decay_um

    def shortest_um(self, n_guides: int) -> float:
        """Both fans, and a middle in which light can cross most of the array."""
        return 2 * self.fan_length_um(n_guides) + 0.4 * n_guides / self.coupling_per_um

    def fan_length_um(self, n_guides: int) -> float:
        """The shortest S-bend that brings the outer guides from the end gap to the narrowest."""
        shift = (n_guides - 1) / 2 * (self.bounds.end_gap_um - self.bounds.min_gap_um)
        # Two arcs need 2·√(shift · radius), and a spline 5% more; the mean slope stays under 0.15.
        return max(2.1 * np.sqrt(shift * self.bounds.min_radius_um), shift / 0.15)


def coupling_per_um(
    platform: Platform,
    *,
    width_um: float,
    gap_um: float,
    extra_width_nm: ArrayLike = 0.0,
    extra_thickness_nm: ArrayLike = 0.0,
    extra_core_index: ArrayLike = 0.0,
    wavelength_um: ArrayLike | None = None,
) -> Real:
    """κ of two equal straight guides, in rad/µm: sin²(κz) of the light has crossed after z.

    The keywords after `gap_um` say how the pair is built and lit, as in `ProcessDeviations`. They
    broadcast together, and the result has their shape.
    """
    wavelength_um = platform.process.wavelength_um if wavelength_um is None else wavelength_um
    width, thickness, index, wavelength = np.broadcast_arrays(
        extra_width_nm, extra_thickness_nm, extra_core_index, wavelength_um
    )
    deviations = ProcessDeviations(
        width_nm=width.reshape(-1, 1, 1),
        thickness_nm=thickness.ravel(),
        wavelength_um=wavelength.ravel(),
        core_index=index.ravel(),
    )
    bands = CouplingModel(platform, deviations).bands(Slices.straight([width_um] * 2, gap_um))
    return bands.couplings[:, 0, 0, 0].real.reshape(width.shape)


def propagation_constant_per_um(platform: Platform, *, width_um: float, gap_um: float) -> float:
    """β of a straight guide beside one equal neighbour, in rad/µm."""
    model = CouplingModel(platform)
    bands = model.bands(Slices.straight([width_um] * 2, gap_um))
    return float(bands.diagonal[0, 0, 0] + model.reference_per_um)


def transmission(loss_db_per_cm: float, length_um: float) -> float:
    """The share of the power that is left after a length of guide."""
    require_rate("loss_db_per_cm", loss_db_per_cm)
    return float(10 ** (-loss_db_per_cm * length_um * 1e-4 / 10))


def guide_phases(
    platform: Platform, widths_um: ArrayLike, lengths_um: ArrayLike, bendings_per_um: ArrayLike
) -> Real:
    """The phase along lone guides: β·length, and what their bending, ∫ curvature² dz, adds."""
    widths = np.tile(np.atleast_1d(widths_um)[:, None], (2, 2))
    lone = Slices.straight(widths, 3 * platform.process.array.end_gap_um)
    bends, curvature_per_um = np.zeros(widths.shape), 1e-3  # any will do: β rises as its square
    bends[len(bends) // 2 :] = curvature_per_um
    model = CouplingModel(platform)
    straight, bent = model.bands(replace(lone, bends_per_um=bends)).diagonal[0, :, 0].reshape(2, -1)
    per_bending = (bent - straight) / curvature_per_um**2
    along = (straight + model.reference_per_um) * np.asarray(lengths_um)
    return along + per_bending * np.asarray(bendings_per_um)
