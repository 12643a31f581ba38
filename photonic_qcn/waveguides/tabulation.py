"""Make a process's coupling tables with the mode solver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from scipy.stats import qmc

from photonic_qcn.solver.arrays import Real, monomials, single_threaded
from photonic_qcn.solver.parallel import run_each
from photonic_qcn.waveguides.modes import Stack, solve_modes
from photonic_qcn.waveguides.process import Process
from photonic_qcn.waveguides.tables import Coverage, Polynomial, Tables

# A monomial is kept when its exponents, weighted by these costs, sum to at most 1.
_SINGLE_COSTS = (1 / 7, 1 / 5, 1 / 6, 1 / 2.4)
_COUPLING_COSTS = (1 / 4.4, 1 / 4.4, 1 / 5.6, 1 / 3.3, 1 / 3.6, 0.51)
_SHIFT_COSTS = (1 / 3.2, 1 / 3.2, 1 / 3.2, 1 / 2.2, 1 / 2.2, 2)


def build_tables(process: Process, *, n_jobs: int = -1, rough: bool = False) -> Iterator[Tables]:
    """Solve one, two and four guides over the process's coverage, and fit the coupling model.

    `rough` uses a tenth of the solves and lower degrees: enough to try a stack, not to draw on it.

    Yields:
        Pilot tables from half and then all of the solves at the nominal conditions, where alone
        they hold, so that a caller can stop early; then the whole tables. A rough build has no
        pilots.
    """
    survey = _Survey(process, n_jobs, rough)
    if not rough:
        for share in (0.5, 1.0):
            yield _fit_tables(replace(survey, pilot_share=share))
    yield _fit_tables(survey)


def _fit_tables(survey: "_Survey") -> Tables:
    beta, beta_error = _fit_singles(survey)
    log_coupling, shift, pair_errors = _fit_pairs(survey, beta)
    bend, bend_coupling = _fit_bends(survey)
    log_next, third, crowding, next_error = _fit_fours(survey, log_coupling)
    return Tables(
        optics=survey.process.optics(),
        beta=beta,
        bend=bend,
        log_coupling=log_coupling,
        shift=shift,
        log_next=log_next,
        bend_coupling=bend_coupling,
        third_um2=third,
        crowding_um2=crowding,
        errors={"beta": beta_error, **pair_errors, "next_coupling": next_error},
    )


@dataclass(frozen=True)
class _Survey:
    """Mode solves at scaled points: widths, gaps, then the three conditions."""

    process: Process
    n_jobs: int
    rough: bool
    pilot_share: float | None = None  # of the nominal solves; a pilot makes no others
    solved: dict[bytes, Real] = field(default_factory=dict)  # the pilots' solves are used again

    def at_nominal(self, geometry: Real) -> Real:
        wavelength = Coverage.of(self.process).wavelength.scaled(self.process.wavelength_um)
        return np.c_[geometry, np.tile([wavelength, 0, 0], (len(geometry), 1))]

    def samples(self, dimensions: int, on: int, off: int) -> tuple[Real, Real]:
        """Points, `on` at the nominal conditions and `off` away from them, and their weights."""
        if self.rough:
            on, off = max(6, on // 10), max(6, off // 9)
        if self.pilot_share:
            on, off = int(on * self.pilot_share), 0
        uniform = qmc.Halton(dimensions + 3, rng=0).random(on + off)
        if dimensions == 3:
            uniform[:, 2] **= 1.3  # narrow gaps carry the light
        points = -np.cos(np.pi * uniform)  # crowding the edges keeps polynomials tame there
        points[:on] = self.at_nominal(points[:on, :-3])
        return points, np.r_[np.full(on, 4.0), np.ones(off)]

    def exponents(self, costs: Sequence[float]) -> Real:
        exponents = _exponents(np.multiply(costs, 1.65 if self.rough else 1))
        return exponents[~exponents[:, -3:].any(axis=1)] if self.pilot_share else exponents

    def solve(self, points: Real, curvatures_per_um: Sequence[float] | None = None) -> Real:
        guides = points.shape[1] // 2 - 1
        keys = [np.r_[point, curvatures_per_um or []].tobytes() for point in points]
        new = {k: point for k, point in zip(keys, points, strict=True) if k not in self.solved}
        cases = [(self.process, point, guides, curvatures_per_um) for point in new.values()]
        matrices = run_each(_solve, cases, f"Solving {guides}-guide modes", n_jobs=self.n_jobs)
        self.solved.update(zip(new, matrices, strict=True))
        return np.array([self.solved[key] for key in keys])


def _fit_singles(survey: _Survey) -> tuple[Polynomial, float]:
    points, weights = survey.samples(1, 24, 330)
    return _fit(points, survey.solve(points)[:, 0, 0], survey.exponents(_SINGLE_COSTS), weights)


def _fit_pairs(
    survey: _Survey, beta: Polynomial
) -> tuple[Polynomial, Polynomial, dict[str, float]]:
    points, weights = survey.samples(3, 110, 330)
    matrices = survey.solve(points)
    points, weights = _with_mirrors(points, [1, 0, 2]), np.repeat(weights, 2)
    kappa, own = np.repeat(matrices[:, 0, 1], 2), np.einsum("kii->ki", matrices).ravel()
    importance = np.sqrt(kappa / kappa.max()) + 0.01
    log_coupling, coupling_error = _fit(
        points, np.log(kappa), survey.exponents(_COUPLING_COSTS), weights * importance, kappa
    )
    shifts = (own - beta(points[:, [0, 3, 4, 5]])) / kappa**2
    shift, shift_error = _fit(
        points, shifts, survey.exponents(_SHIFT_COSTS), weights * kappa**2, kappa**2
    )
    return log_coupling, shift, {"coupling": coupling_error, "shift": shift_error}


def _fit_bends(survey: _Survey) -> tuple[Polynomial, Polynomial]:
    """A bend pushes the mode outward: that raises β, and moves it to or from its neighbour."""
    c, quadratic = 1 / survey.process.array.min_radius_um, _exponents((0.5, 2, 2, 2))
    singles = survey.at_nominal(np.linspace(-1, 1, 3))
    rise = (survey.solve(singles, [c]) - survey.solve(singles))[:, 0, 0] / c**2
    pairs = survey.at_nominal(np.c_[np.zeros((3, 2)), [-1, -0.6, 0]])
    toward, away = (survey.solve(pairs, [-d, d])[:, 0, 1] for d in (c / 4, -c / 4))
    return (
        _least_squares(singles, rise, quadratic, np.ones(3)),
        _least_squares(pairs[:, 2:], np.log(toward / away) / c, quadratic, np.ones(3)),
    )


def _fit_fours(survey: _Survey, log_coupling: Polynomial) -> tuple[Polynomial, float, float, float]:
    """What pairs cannot show: ln α, the coupling across two guides, crowding, and ln α's error."""
    points, weights = survey.samples(7, 20, 12)
    points[:, 4:7] = points[:, 4:7] * 0.2 - 0.8  # only close guides reach past a neighbour
    matrices = survey.solve(points)
    near, far = (np.diagonal(matrices, reach, 1, 2) for reach in (1, 2))

    def part(first: int, guides: int) -> Real:
        return points[:, np.r_[first : first + guides, 4 + first : 3 + first + guides, 7:10]]

    triples = _with_mirrors(np.r_[part(0, 3), part(1, 3)], [2, 1, 0, 4, 3])
    reach, steps = (np.repeat(a.T.ravel(), 2) for a in (np.abs(far), near[:, 1:] * near[:, :-1]))
    importance = np.repeat(np.tile(weights, 2), 2) * reach
    linear = _exponents([1] * 7 + [2])
    log_next, error = _fit(triples, np.log(reach / steps), linear, importance, reach)

    def ratio(values: Real, basis: Real) -> float:
        return float((weights**2 * basis) @ values / ((weights**2 * basis) @ basis))

    alone = np.exp(np.c_[tuple(log_coupling(part(first, 2)) for first in range(3))])
    crowded = alone[:, 1] * (alone[:, 0] ** 2 + alone[:, 2] ** 2)
    third = ratio(matrices[:, 0, 3], near.prod(axis=1))
    return log_next, third, ratio(near[:, 1] - alone[:, 1], crowded), error


def _with_mirrors(points: Real, order: list[int]) -> Real:
    """Each point followed by its mirror image; being adjacent, the two are held out together."""
    return np.stack([points, points[:, [*order, -3, -2, -1]]], axis=1).reshape(-1, points.shape[1])


def stack_at(
    process: Process, wavelength_um: float, thickness_um: float, warming_k: float = 0.0
) -> Stack:
    """The process's cross-section under given conditions."""
    core, cladding = (
        process.index(material, wavelength_um, warming_k)
        for material in (process.core, process.cladding)
    )
    return Stack(thickness_um, core, cladding, wavelength_um)


def _solve(
    process: Process, point: Real, guides: int, curvatures_per_um: Sequence[float] | None
) -> Real:
    cover = Coverage.of(process)
    conditions = (
        float(span.unscaled(u)) for span, u in zip(cover.conditions, point[-3:], strict=True)
    )
    widths, gaps = cover.width.unscaled(point[:guides]), cover.gap.unscaled(point[guides:-3])
    with single_threaded():
        return solve_modes(
            stack_at(process, *conditions),
            list(widths),
            list(gaps),
            curvatures_per_um=curvatures_per_um,
        ).localised_per_um


def _exponents(costs: Sequence[float] | Real) -> Real:
    ranges = (range(int(1 / cost + 1e-9) + 1) for cost in costs)
    candidates = np.array(list(product(*ranges)))
    return candidates[candidates @ costs <= 1 + 1e-9]


def _least_squares(points: Real, values: Real, exponents: Real, weights: Real) -> Polynomial:
    design = monomials(points, exponents) * weights[:, None]
    coefficients = np.linalg.lstsq(design, values * weights, rcond=1e-9)[0]
    return Polynomial(exponents=exponents, coefficients=coefficients)


def _fit(
    points: Real, values: Real, exponents: Real, weights: Real, unit: Real | float = 1.0
) -> tuple[Polynomial, float]:
    """The fit to all points, and its largest ten-fold cross-validated error times `unit`."""
    folds, errors = np.arange(len(points)) // 2 % 10, np.empty(len(points))
    for fold in range(10):
        kept = folds != fold
        fitted = _least_squares(points[kept], values[kept], exponents, weights[kept])
        errors[~kept] = fitted(points[~kept]) - values[~kept]
    return _least_squares(points, values, exponents, weights), float(np.abs(errors * unit).max())
