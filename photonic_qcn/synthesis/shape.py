"""An array of fixed size as an optimisation problem: its free knots, its limits, its gradient."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds
from scipy.sparse import csr_array

from photonic_qcn.solver.arrays import Complex, Integers, Real
from photonic_qcn.solver.optimise import minimise
from photonic_qcn.solver.split_step import banded_gradient, evolve_banded
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.geometry import Geometry, Sampler, Slices, centres_from_gaps, pair_mean
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import GRID_UM

# A cost of transfer columns (B, N, L): its value and its gradient in them.
ColumnCost = Callable[[Complex], tuple[float, Complex]]

_FIXED_KNOTS = 3  # at each end: the guides arrive straight, parallel and uncoupled
# A penalty lets the optimum lie a little past its limit, and so does rounding to the grid.
_RADIUS_MARGIN, _GAP_MARGIN_UM = 1.04, 0.006
POLISH_FINENESS = 2.5  # a last descent on slices so much finer removes the usual ones' own error
MAX_SLOPE = 0.3  # the tilt terms of the coupling model are tested up to here


class Term(NamedTuple):
    """A cost of some builds, which are solved on slices of at most `step_um`."""

    builds: CouplingModel
    cost: ColumnCost
    step_um: float

    def finer(self, factor: float) -> "Term":
        return self._replace(step_um=self.step_um / factor)


class Shape:
    """The free knots of an array, as a vector between `lower` and `upper`.

    Each coordinate is in units that turn the light by about a radian, which conditions the descent.
    """

    def __init__(
        self,
        platform: Platform,
        scales: Scales,
        n_guides: int,
        input_guides: Integers,
        length_um: float,
    ) -> None:
        self.platform, self.scales, self.length_um = platform, scales, length_um
        self.n_guides, self._columns = n_guides, np.eye(n_guides)[:, input_guides]
        self._bounds = bounds = platform.process.array
        self._n_knots = max(round(length_um / scales.knot_spacing_um), 5) + 3
        self._spacing_um = length_um / (self._n_knots - 3)
        self._sampled = cache(partial(_sampler_and_transposes, length_um, self._n_knots))

        is_width = np.arange(2 * n_guides - 1) < n_guides
        # Drawn widths may be a grid step off, so they keep that far inside their bounds.
        low = np.where(is_width, bounds.min_width_um + GRID_UM, bounds.min_gap_um + _GAP_MARGIN_UM)
        high = np.where(is_width, bounds.max_width_um - GRID_UM, bounds.end_gap_um)
        self._low = low
        self._unit = np.where(is_width, scales.width_unit_um, scales.gap_unit_um)
        self._ends = np.where(is_width, scales.end_width_um, bounds.end_gap_um + GRID_UM)
        self.upper = np.tile((high - low) / self._unit, self._n_knots - 2 * _FIXED_KNOTS)
        self.lower = np.zeros_like(self.upper)
        self._second_difference = np.diff(np.eye(self._n_knots), 2, axis=0)
        identity = np.eye(2 * n_guides - 1)
        self._to_centres = centres_from_gaps(identity[:, :n_guides], identity[:, n_guides:])

    def start(self, rng: np.random.Generator) -> Real:
        """A fan-in at the least radius, a strongly coupled middle with small ripples, a fan-out."""
        bounds, scales = self._bounds, self.scales
        z = (np.arange(_FIXED_KNOTS, self._n_knots - _FIXED_KNOTS) - 2) * self._spacing_um
        from_end = np.minimum(z, self.length_um - 2 * self._spacing_um - z)
        progress = (from_end / scales.fan_length_um(self.n_guides)).clip(0, 1)
        closed = _s_bend(progress)[:, None]
        closest = bounds.min_gap_um + 0.3 * scales.decay_um
        gaps = bounds.end_gap_um + (closest - bounds.end_gap_um) * closed
        gaps = np.tile(gaps, self.n_guides - 1)
        widths = np.full((len(z), self.n_guides), scales.end_width_um)
        widths += 0.15 * scales.width_unit_um * rng.standard_normal(widths.shape)
        return self.vector(widths, gaps)

    def hold_middle(self, widths_um: Real, gaps_um: Real, fan_knots: int) -> Real:
        """Fix this cross-section from `fan_knots` knot spacings after the start to as many before
        the end, and return a vector with plain fans."""
        knots = np.arange(_FIXED_KNOTS, self._n_knots - _FIXED_KNOTS)
        # The spline is constant only where four knots in a row are alike.
        progress = ((np.minimum(knots, knots[::-1]) - 2) / (fan_knots - 2)).clip(0, 1)[:, None]
        still_open_um = (1 - _s_bend(progress)) * (self._bounds.end_gap_um - gaps_um)
        # Detunings come in with the couplings, which rise exponentially as the gaps close.
        strength = np.exp(-still_open_um.mean(axis=1, keepdims=True) / self.scales.decay_um)
        widths = self.scales.end_width_um + (widths_um - self.scales.end_width_um) * strength
        vector = self.vector(widths, gaps_um + still_open_um)
        held = np.repeat(progress == 1, 2 * self.n_guides - 1)
        self.lower[held] = self.upper[held] = vector[held]
        return vector

    def vector(self, widths_um: Real, gaps_um: Real) -> Real:
        """The vector with these free knots."""
        return ((np.c_[widths_um, gaps_um] - self._low) / self._unit).ravel().clip(0, self.upper)

    def geometry(self, vector: Real) -> Geometry:
        widths, centres = self._control_points(vector)
        return Geometry(length_um=self.length_um, widths_um=widths, centres_um=centres)

    def columns(self, vector: Real, model: CouplingModel, step_um: float) -> Complex:
        """(B, N, L) transfer columns, up to a phase."""
        slices = self._sampled(step_um)[0].slices(*self._control_points(vector))
        return evolve_banded(model.bands(slices, checked=False), -slices.step_um, self._columns)

    def evaluate(self, vector: Real, term: Term, stiffness: float) -> tuple[float, Real]:
        """The cost plus `stiffness` times the violations of the limits, and its gradient."""
        widths, centres = self._control_points(vector)
        sampler, transposes = self._sampled(term.step_um)
        slices = sampler.slices(widths, centres)
        bands, to_geometry = term.builds.differentiable_bands(slices)
        columns = evolve_banded(bands, -slices.step_um, self._columns)
        value, d_columns = term.cost(columns)
        gradient = to_geometry(banded_gradient(bands, -slices.step_um, columns, d_columns))
        if stiffness:
            weight = stiffness * slices.step_um / self._spacing_um
            value += self._add_violations(slices, gradient, weight)
        d_centres = np.sum([m @ part for m, part in zip(transposes, gradient[1:], strict=True)], 0)
        if stiffness:
            value += self._add_tight_bends(centres, d_centres, stiffness)

        d_knots = d_centres @ self._to_centres.T
        d_knots[:, : self.n_guides] += transposes[0] @ gradient[0]
        return value, (d_knots[_FIXED_KNOTS:-_FIXED_KNOTS] * self._unit).ravel()

    def _control_points(self, vector: Real) -> tuple[Real, Real]:
        knots = np.tile(self._ends, (self._n_knots, 1))
        knots[_FIXED_KNOTS:-_FIXED_KNOTS] = (
            self._low + vector.reshape(-1, len(self._low)) * self._unit
        )
        return np.ascontiguousarray(knots[:, : self.n_guides]), knots @ self._to_centres

    def _add_tight_bends(self, centres: Real, d_centres: Real, weight: float) -> float:
        """Squared violations of the radius; their gradient is added in place."""
        # A spline bends most at its knots, where the bend is a second difference.
        allowed = self._spacing_um**2 / (_RADIUS_MARGIN * self._bounds.min_radius_um)
        tight = self._second_difference @ centres / allowed
        tight -= tight.clip(-1, 1)
        d_centres += self._second_difference.T @ tight * (2 * weight / allowed)
        return weight * float(np.vdot(tight, tight))

    def _add_violations(self, slices: Slices, gradient: Real, weight: float) -> float:
        """Squared violations of the slope and the normal gap; their gradient is added in place."""
        steep = slices.slopes / MAX_SLOPE
        steep -= steep.clip(-1, 1)
        gradient[2] += (2 * weight / MAX_SLOPE) * steep

        scale = 25 * _GAP_MARGIN_UM  # the shortfall that costs as much as twice the largest slope
        short = np.minimum(slices.gaps_um - (self._bounds.min_gap_um + _GAP_MARGIN_UM), 0) / scale
        tilt = pair_mean(slices.slopes)
        cos, d_gap = 1 / np.sqrt(1 + tilt * tilt), (2 * weight / scale) * short
        d_tilt = -d_gap * np.diff(slices.centres_um) * tilt * cos * cos * cos / 2
        for sign, side in ((-1, np.s_[:, :-1]), (1, np.s_[:, 1:])):
            gradient[0][side] -= d_gap / 2
            gradient[1][side] += sign * d_gap * cos
            gradient[2][side] += d_tilt
        return float(weight * (np.vdot(steep, steep) + np.vdot(short, short)))


def _sampler_and_transposes(
    length_um: float, n_knots: int, step_um: float
) -> tuple[Sampler, list[csr_array]]:
    sampler = Sampler.of(length_um, n_knots, step_um)
    return sampler, [m.T.tocsr() for m in (sampler.values, sampler.slopes, sampler.bends)]


def _s_bend(progress: Real) -> Real:
    """From 0 to 1 along two arcs of equal curvature."""
    return np.where(progress < 0.5, 2 * progress**2, 1 - 2 * (1 - progress) ** 2)


def descend(
    shape: Shape,
    vector: Real,
    terms: Sequence[Term],
    *,
    stiffness: float,
    iterations: int,
    stop: Callable[[Sequence[float]], bool] | None = None,
) -> Real:
    """Bounded L-BFGS on a sum of terms, a thread each; `stop` is given the costs so far.

    The limits are checked on the first term's slices.
    """

    def total(point: Real) -> tuple[float, Real]:
        others = [pool.submit(shape.evaluate, point, term, 0) for term in terms[1:]]
        results = [shape.evaluate(point, terms[0], stiffness), *(job.result() for job in others)]
        values, gradients = zip(*results, strict=True)
        return sum(values), np.sum(gradients, axis=0)

    bounds = Bounds(shape.lower, shape.upper)
    with ThreadPoolExecutor(len(terms)) as pool:
        # The tolerances are so tight that only `iterations` or `stop` ends the descent.
        return minimise(
            total, vector, iterations, ftol=1e-12, gtol=1e-9, memory=25, bounds=bounds, stop=stop
        ).parameters
