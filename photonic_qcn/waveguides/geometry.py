"""The shape of an array: smooth splines, the walls drawn from them, and slices of either.

The splines and the smoothed derivatives equal SciPy's `BSpline` and `savgol_filter`, and the tests
compare them. Importing those two would make a chip's first prediction two thirds slower.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, model_validator

from photonic_qcn import lazy
from photonic_qcn.files.documents import Array, Fields, Record
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.waveguides.process import GRID_UM, ArrayBounds

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_LENGTH_UM = 20_000.0
# The span of the local fits that see through the grid. A wider guide's mode takes longer to follow
# its walls, as the width squared, and its gentle bends would otherwise drown in the grid's steps.
_SMOOTHING_UM, _SMOOTHED_WIDTH_UM = 10.0, 1.5
_SNAP_UM = 1.5 * GRID_UM  # how far the grid can move a width or a gap
_END_SLOPE = 0.01  # the grid alone tilts a square end by a few thousandths


@dataclass(frozen=True)
class Slices:
    """N guides at the middles of Z equal slices; every array is (Z, N).

    Widths are measured normal to the guides. Slopes and bends are dy/dz and d²y/dz² of the centres.
    """

    step_um: float
    widths_um: Real
    centres_um: Real
    slopes: Real
    bends_per_um: Real

    @classmethod
    def straight(cls, widths_um: ArrayLike, gaps_um: ArrayLike) -> Self:
        """Cross-sections of parallel guides, 1 µm each: (N,) or (Z, N) widths, and their gaps."""
        widths = np.atleast_2d(np.asarray(widths_um, float))
        centres, flat = centres_from_gaps(widths, np.asarray(gaps_um)), np.zeros_like(widths)
        return cls(1.0, widths, centres, slopes=flat, bends_per_um=flat)

    @property
    def z_um(self) -> Real:
        return (np.arange(len(self.widths_um)) + 0.5) * self.step_um

    @property
    def gaps_um(self) -> Real:
        """(Z, N − 1), normal to the guides."""
        normal_pitch = np.diff(self.centres_um) / np.hypot(1, pair_mean(self.slopes))
        return normal_pitch - pair_mean(self.widths_um)

    @property
    def curvatures_per_um(self) -> Real:
        return self.bends_per_um / np.hypot(1, self.slopes) ** 3


@dataclass(frozen=True)
class Walls:
    """The y of each guide's two walls, (V, N), at V equally spaced z from 0 to the length."""

    length_um: float
    lower_um: Real
    upper_um: Real
    smoothing_um: float | None = None  # by default, from the guides' width

    @property
    def z_um(self) -> Real:
        return np.linspace(0, self.length_um, len(self.lower_um))

    def slices(self) -> Slices:
        """One slice between each two vertices."""
        step = self.length_um / (len(self.lower_um) - 1)
        centres = pair_mean((self.lower_um + self.upper_um).T / 2).T
        width = np.mean(self.upper_um[0] - self.lower_um[0])
        span = self.smoothing_um or _SMOOTHING_UM * max(1, width / _SMOOTHED_WIDTH_UM) ** 2
        slopes, bends = _smoothed_derivatives(centres, step, span)
        widths = pair_mean((self.upper_um - self.lower_um).T).T / np.hypot(1, slopes)
        return Slices(step, *map(np.ascontiguousarray, (widths, centres, slopes, bends)))


def _with_smoothing(fields: Fields) -> Fields:
    """Version 1 smoothed guides of every width alike, and a saved chip keeps its predictions."""
    is_wide = max(fields["widths_um"][0]) > _SMOOTHED_WIDTH_UM
    return fields | {"smoothing_um": _SMOOTHING_UM if is_wide else None}


class Geometry(Record):
    """Widths and centres as uniform cubic B-splines in z, by their (K, N) control points."""

    migrations = (_with_smoothing,)

    length_um: Annotated[float, Field(gt=0, le=MAX_LENGTH_UM)]
    widths_um: Array
    centres_um: Array
    smoothing_um: PositiveFloat | None = None  # as in `Walls`

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        shape = self.widths_um.shape
        if len(shape) != 2 or shape[0] < 4 or shape[1] < 2 or self.centres_um.shape != shape:
            raise ValueError(
                "widths_um and centres_um must share a shape (knots >= 4, guides >= 2)"
            )
        return self

    @property
    def n_guides(self) -> int:
        return self.widths_um.shape[1]

    def slices(self, step_um: float) -> Slices:
        """The smooth geometry in slices of at most `step_um`."""
        z = _slice_middles(self.length_um, step_um)
        return Slices(self.length_um / len(z), *self._at(z))

    def walls(self, pitch_um: float) -> Walls:
        """The walls as drawn, with a vertex on the 1 nm grid about every `pitch_um`."""
        z = np.linspace(0, self.length_um, max(4, round(self.length_um / pitch_um)) + 1)
        z[[1, -2]] = z[[0, -1]]  # square ends, which routes join and rule decks accept
        widths_um, centres_um, slopes, _ = self._at(z)
        spans = widths_um * np.hypot(1, slopes) / GRID_UM
        # Half a nanometre of width shifts the light visibly. Rounding the running sum carries each
        # vertex's error on to the next, so it never builds up, and whole widths are drawn exactly.
        spans[2:-2] = np.diff(np.round(np.cumsum(spans[2:-2], axis=0)), axis=0, prepend=0)
        spans = np.round(spans)
        lower = np.floor(centres_um / GRID_UM - spans / 2 + 0.5 + 1e-6)
        return Walls(self.length_um, lower * GRID_UM, (lower + spans) * GRID_UM, self.smoothing_um)

    def _at(self, z: Real) -> tuple[Real, ...]:
        """(len(z), N) widths, centres, slopes and bends. A `Sampler` would import SciPy."""
        knots, weights = _spline_weights(z, self.length_um, len(self.widths_um))
        splines = [(weights[0], self.widths_um), *((order, self.centres_um) for order in weights)]
        return tuple((order[:, :, None] * points[knots]).sum(axis=1) for order, points in splines)


@dataclass(frozen=True)
class Sampler:
    """Linear maps (Z, K) from control points to values, slopes and bends on slices."""

    step_um: float
    values: csr_array
    slopes: csr_array
    bends: csr_array

    @classmethod
    def of(cls, length_um: float, n_knots: int, step_um: float) -> Sampler:
        z = _slice_middles(length_um, step_um)
        return cls(length_um / len(z), *_spline_matrices(z, length_um, n_knots))

    def slices(self, widths_um: Real, centres_um: Real) -> Slices:
        derived = (matrix @ centres_um for matrix in (self.values, self.slopes, self.bends))
        return Slices(self.step_um, self.values @ widths_um, *derived)


def pair_mean(values: Real) -> Real:
    """Means of neighbours along the last axis."""
    return (values[..., 1:] + values[..., :-1]) / 2


def centres_from_gaps(widths_um: Real, gaps_um: Real) -> Real:
    """(..., N) centres of guides with these widths and gaps along y, with their mean at y = 0."""
    pitches = np.cumsum(gaps_um + pair_mean(widths_um), axis=-1)
    centres = np.concatenate([np.zeros_like(pitches[..., :1]), pitches], axis=-1)
    return centres - centres.mean(axis=-1, keepdims=True)


def bound_violations(slices: Slices, bounds: ArrayBounds) -> list[str]:
    """One sentence for each bound that is broken, naming the worst place."""
    widths, gaps, ends = slices.widths_um, slices.gaps_um, [0, -1]
    radii = 1 / np.maximum(np.abs(slices.curvatures_per_um), 1e-12)
    at_ends = np.isin(np.arange(len(widths)), [0, len(widths) - 1])[:, None]
    checks = (
        ("width", widths, bounds.min_width_um, _SNAP_UM, 1),
        ("width", widths, bounds.max_width_um, _SNAP_UM, -1),
        ("gap", gaps, bounds.min_gap_um, _SNAP_UM, 1),
        ("end gap", np.where(at_ends, gaps, np.inf), bounds.end_gap_um, _SNAP_UM, 1),
        ("bend radius", radii, bounds.min_radius_um, 0, 1),
    )
    found = []
    for name, values, limit, slack, sign in checks:
        z, guide = np.unravel_index(np.argmin(sign * values), values.shape)
        if sign * (values[z, guide] - limit) < -slack:
            found.append(
                f"{name} of {values[z, guide]:.3f} µm at guide {guide}, "
                f"x = {slices.z_um[z]:.1f} µm, is {'below' if sign > 0 else 'above'} "
                f"the array's limit of {limit:g} µm"
            )
    if np.abs(slices.slopes[ends]).max() > _END_SLOPE:
        found.append("the guides do not start and end parallel to x")
    return found


def _slice_middles(length_um: float, step_um: float) -> Real:
    count = 2 * int(np.ceil(length_um / step_um / 2))  # the split-step solver works in pairs
    return (np.arange(count) + 0.5) * length_um / count


def _spline_matrices(z: Real, length_um: float, n_knots: int) -> tuple[csr_array, ...]:
    """The uniform cubic B-splines and their first two derivatives at z, each (len(z), n_knots)."""
    knots, weights = _spline_weights(z, length_um, n_knots)
    where, shape = (knots.ravel(), 4 * np.arange(len(z) + 1)), (len(z), n_knots)
    return tuple(lazy.scipy.sparse.csr_array((w.ravel(), *where), shape=shape) for w in weights)


def _spline_weights(z: Real, length_um: float, n_knots: int) -> tuple[Integers, list[Real]]:
    """The four knots (Z, 4) that reach each z, and their weights in those three matrices."""
    spacing = length_um / (n_knots - 3)
    first = np.minimum((z / spacing).astype(int), n_knots - 4)
    powers = (z / spacing - first)[:, None] ** np.arange(4)
    pieces = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
    derive = np.diag(np.arange(1, 4), 1) / spacing
    orders = (np.eye(4), derive, derive @ derive)
    return first[:, None] + np.arange(4), [powers @ order @ pieces for order in orders]


def _smoothed_derivatives(values: Real, step_um: float, span_um: float) -> tuple[Real, Real]:
    """First and second derivatives along axis 0, from a cubic fitted round each row."""
    window = min(2 * round(span_um / step_um / 2) + 1, len(values))
    if window < 4:
        return np.zeros_like(values), np.zeros_like(values)
    offsets = (np.arange(window) - window // 2) * step_um
    fit = np.linalg.pinv(offsets[:, None] ** np.arange(4))
    cubics = np.lib.stride_tricks.sliding_window_view(values, window, axis=0) @ fit.T
    # Rows near the ends use the first or the last whole window, off its centre.
    rows = np.arange(len(values))
    nearest = (rows - window // 2).clip(0, len(cubics) - 1)
    _, c1, c2, c3 = np.moveaxis(cubics[nearest], -1, 0)
    u = offsets[rows - nearest, None]
    return c1 + 2 * c2 * u + 3 * c3 * u**2, 2 * c2 + 6 * c3 * u
