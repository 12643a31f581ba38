"""Make a cross-section's coupling tables with the mode solver.

The tables are fitted first at the core's own index. The terms in the index are then fitted to what
those leave over, and vanish at its nominal value. So tables can gain them without changing a chip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from scipy.stats import qmc

from photonic_qcn.solver.arrays import Integers, Real, monomials, single_threaded
from photonic_qcn.solver.parallel import run_each
from photonic_qcn.waveguides.modes import solve_modes
from photonic_qcn.waveguides.process import ArrayBounds, CrossSection, PartialBounds
from photonic_qcn.waveguides.tables import N_CONDITIONS, Coverage, Polynomial, Tables

# A monomial is kept when its exponents, weighted by these costs, sum to at most 1. The last four
# are the conditions'. Each degree is where the cross-validated error stopped falling.
_NEVER = 2.0
_COSTS = {
    "beta": (1 / 7, 1 / 5, 1 / 6, 1 / 2.4, 1 / 5.5),
    "log_coupling": (1 / 4.4, 1 / 4.4, 1 / 5.6, 1 / 3.3, 1 / 3.6, 0.51, 1 / 4.4),
    "shift": (1 / 3.2, 1 / 3.2, 1 / 3.2, 1 / 2.2, 1 / 2.2, _NEVER, 1 / 3.2),
    "log_next": (1, 1, 1, 1, 1, 1, 1, _NEVER, 0.5),
    "bend": (0.5, _NEVER, _NEVER, _NEVER, 0.5),
    "bend_coupling": (0.5, _NEVER, _NEVER, _NEVER, 0.5),
}
# By the number of guides: solves at the nominal conditions, and away from them.
_SOLVES = {1: (24, 330), 2: (110, 330), 4: (20, 12)}
_INDEX_SOLVES = {1: (30, 110), 2: (45, 85), 4: (10, 0)}
_NOMINAL_WEIGHT = 4.0  # chips are designed there
_ROUGH_SHARE, _ROUGH_COST = 0.1, 1.65


def build_tables(
    cross_section: CrossSection, bounds: ArrayBounds, *, n_jobs: int = -1, rough: bool = False
) -> Iterator[Tables]:
    """Solve one, two and four guides over the coverage, and fit the coupling model.

    `rough` uses a tenth of the solves and lower degrees: enough to try a stack, not to draw on it.

    Yields:
        Pilot tables from half and then all of the solves at the nominal conditions, where alone
        they hold, so that a caller can stop early; then the whole tables. A rough build has no
        pilots.
    """
    survey = _Survey(cross_section, bounds, n_jobs, rough)
    if not rough:
        for share in (0.5, 1.0):
            yield _fit_tables(replace(survey, pilot_share=share))
    yield _fit_tables(replace(survey, base=_fit_tables(survey)))


@dataclass(frozen=True)
class _Survey:
    """Mode solves and fits at scaled points: widths, gaps, then the conditions."""

    cross_section: CrossSection
    bounds: ArrayBounds
    n_jobs: int
    rough: bool
    pilot_share: float | None = None  # of the nominal solves; a pilot makes no others
    base: Tables | None = None  # the tables to which this survey adds the core's index
    solved: dict[bytes, Real] = field(default_factory=dict)  # the pilots' solves are used again

    @property
    def coverage(self) -> Coverage:
        return Coverage.of(self.cross_section, self.bounds)

    @property
    def nominal(self) -> Real:
        return np.r_[self.coverage.wavelength.scaled(self.cross_section.wavelength_um), 0, 0, 0]

    def samples(self, n_guides: int) -> tuple[Real, Real]:
        """Points that fill the coverage, and their weights."""
        on, off = (_INDEX_SOLVES if self.base else _SOLVES)[n_guides]
        if self.rough:
            on, off = (max(6, int(_ROUGH_SHARE * count)) for count in (on, off))
        if self.pilot_share:
            on, off = int(on * self.pilot_share), 0
        uniform = qmc.Halton(2 * n_guides - 1 + N_CONDITIONS, rng=0).random(on + off)
        if n_guides == 2:
            uniform[:, 2] **= 1.3  # narrow gaps carry the light
        points = -np.cos(np.pi * uniform)  # crowding the edges keeps polynomials tame there
        points[:on, -N_CONDITIONS:-1] = self.nominal[:-1]
        if not self.base:
            points[:, -1] = 0
        return points, np.r_[np.full(on, _NOMINAL_WEIGHT), np.ones(off)]

    def grid(self, geometries: Real) -> Real:
        """These geometries at the nominal conditions, or at a lower and a higher core index."""
        indices = (-0.6, 0.6) if self.base else (0,)
        return np.array([np.r_[g, self.nominal[:-1], n] for g in geometries for n in indices])

    def solve(self, points: Real, curvatures_per_um: Sequence[float] | None = None) -> Real:
        """(S, N, N) K at each point."""
        n_guides, cover = (points.shape[1] - N_CONDITIONS + 1) // 2, self.coverage
        keys = [np.r_[point, curvatures_per_um or []].tobytes() for point in points]
        new = {k: point for k, point in zip(keys, points, strict=True) if k not in self.solved}
        cases = [(self.cross_section, cover, p, n_guides, curvatures_per_um) for p in new.values()]
        matrices = run_each(_solve, cases, f"Solving {n_guides}-guide modes", n_jobs=self.n_jobs)
        self.solved.update(zip(new, matrices, strict=True))
        return np.array([self.solved[key] for key in keys])

    def fit(self, name: str, points: Real, values: Real, weights: Real) -> tuple[Polynomial, Real]:
        """One table's fit to all points, and its ten-fold cross-validated residuals."""
        exponents, base = self._exponents(name), self.base.polynomials[name] if self.base else None
        basis, rest = monomials(points, exponents), values - (base(points) if base else 0)

        def coefficients(kept: Integers) -> Real:
            weighted = basis[kept] * weights[kept, None]
            return np.linalg.lstsq(weighted, (rest * weights)[kept], rcond=1e-9)[0].astype(float)

        rows = np.arange(len(points))
        folds, residuals = rows // 2 % 10, np.empty(len(points))
        for fold in np.unique(folds):
            left_out = folds == fold
            residuals[left_out] = basis[left_out] @ coefficients(rows[~left_out]) - rest[left_out]
        fitted = Polynomial(exponents=exponents, coefficients=coefficients(rows))
        return base + fitted if base else fitted, residuals

    def _exponents(self, name: str) -> Integers:
        costs = np.array(_COSTS[name])
        if self.rough and name in ("beta", "log_coupling", "shift"):
            costs *= _ROUGH_COST
        exponents = np.array(list(product(*(range(int(1 / cost + 1e-9) + 1) for cost in costs))))
        exponents = exponents[exponents @ costs <= 1 + 1e-9]
        if self.pilot_share:
            return exponents[~exponents[:, -N_CONDITIONS:].any(axis=1)]
        return exponents[(exponents[:, -1] > 0) == (self.base is not None)]


def _solve(
    cross_section: CrossSection,
    cover: Coverage,
    point: Real,
    n_guides: int,
    curvatures_per_um: Sequence[float] | None,
) -> Real:
    wavelength_um, thickness_um, warming_k, extra_core_index = (
        float(span.unscaled(u))
        for span, u in zip(cover.conditions, point[-N_CONDITIONS:], strict=True)
    )
    stack = cross_section.stack(
        wavelength_um=wavelength_um,
        thickness_um=thickness_um,
        warming_k=warming_k,
        extra_core_index=extra_core_index,
    )
    widths = list(cover.width.unscaled(point[:n_guides]))
    gaps = list(cover.gap.unscaled(point[n_guides:-N_CONDITIONS]))
    return solve_modes(stack, widths, gaps, curvatures_per_um=curvatures_per_um).localised_per_um


def _fit_tables(survey: _Survey) -> Tables:
    with single_threaded():
        points, weights = survey.samples(1)
        beta, beta_errors = survey.fit("beta", points, survey.solve(points)[:, 0, 0], weights)
        log_coupling, shift, pair_errors = _fit_pairs(survey, beta)
        bend, bend_coupling = _fit_bends(survey)
        log_next, third, crowding, next_errors = _fit_fours(survey, log_coupling)
    residuals = {"beta": beta_errors, **pair_errors, "next_coupling": next_errors}
    errors = {name: float(np.abs(values).max()) for name, values in residuals.items()}
    if base := survey.base:
        third, crowding = base.third_um2, base.crowding_um2
        errors = base.errors | {"core_index": errors["coupling"]}
    return Tables(
        cross_section=survey.cross_section,
        array=PartialBounds(**survey.bounds.model_dump()),
        beta=beta,
        bend=bend,
        log_coupling=log_coupling,
        shift=shift,
        log_next=log_next,
        bend_coupling=bend_coupling,
        third_um2=third,
        crowding_um2=crowding,
        errors=errors,
    )


def _fit_pairs(survey: _Survey, beta: Polynomial) -> tuple[Polynomial, Polynomial, dict[str, Real]]:
    """ln κ, a neighbour's shift of β, and their residuals in rad/µm."""
    points, weights = survey.samples(2)
    matrices = survey.solve(points)
    points, weights = _with_mirrors(points, [1, 0, 2]), np.repeat(weights, 2)
    kappa, own = np.repeat(matrices[:, 0, 1], 2), np.einsum("kii->ki", matrices).ravel()
    importance = np.sqrt(kappa / kappa.max()) + 0.01  # weak couplings still steer the tail
    log_coupling, log_errors = survey.fit(
        "log_coupling", points, np.log(kappa), weights * importance
    )
    shifts = (own - beta(np.delete(points, [1, 2], axis=1))) / kappa**2
    shift, shift_errors = survey.fit("shift", points, shifts, weights * kappa**2)
    return log_coupling, shift, {"coupling": log_errors * kappa, "shift": shift_errors * kappa**2}


def _fit_bends(survey: _Survey) -> tuple[Polynomial, Polynomial]:
    """A bend pushes the mode outward: that raises β, and moves it to or from its neighbour."""
    c = 1 / survey.bounds.min_radius_um
    singles = survey.grid(np.linspace(-1, 1, 3))
    rise = (survey.solve(singles, [c]) - survey.solve(singles))[:, 0, 0] / c**2
    pairs = survey.grid(np.c_[np.zeros((3, 2)), [-1, -0.6, 0]])
    toward, away = (survey.solve(pairs, [-d, d])[:, 0, 1] for d in (c / 4, -c / 4))
    equal = np.ones(len(singles))
    return (
        survey.fit("bend", singles, rise, equal)[0],
        survey.fit("bend_coupling", pairs[:, 2:], np.log(toward / away) / c, equal)[0],
    )


def _fit_fours(survey: _Survey, log_coupling: Polynomial) -> tuple[Polynomial, float, float, Real]:
    """What pairs cannot show: ln α, the coupling across two guides, crowding, and α's residuals."""
    points, weights = survey.samples(4)
    points[:, 4:7] = points[:, 4:7] * 0.2 - 0.8  # only close guides reach past a neighbour
    matrices = survey.solve(points)
    near, far = (np.diagonal(matrices, reach, 1, 2) for reach in (1, 2))

    def part(first: int, n_guides: int) -> Real:
        last = first + n_guides
        return points[:, np.r_[first:last, 4 + first : 3 + last, -N_CONDITIONS:0]]

    triples = _with_mirrors(np.r_[part(0, 3), part(1, 3)], [2, 1, 0, 4, 3])
    reach, steps = (np.repeat(a.T.ravel(), 2) for a in (np.abs(far), near[:, 1:] * near[:, :-1]))
    importance = np.repeat(np.tile(weights, 2), 2) * reach
    log_next, log_errors = survey.fit("log_next", triples, np.log(reach / steps), importance)

    def ratio(values: Real, basis: Real) -> float:
        return float((weights**2 * basis) @ values / ((weights**2 * basis) @ basis))

    alone = np.exp(np.c_[tuple(log_coupling(part(first, 2)) for first in range(3))])
    crowded = alone[:, 1] * (alone[:, 0] ** 2 + alone[:, 2] ** 2)
    third = ratio(matrices[:, 0, 3], near.prod(axis=1))
    return log_next, third, ratio(near[:, 1] - alone[:, 1], crowded), log_errors * reach


def _with_mirrors(points: Real, order: list[int]) -> Real:
    """Each point followed by its mirror image; being adjacent, the two are held out together."""
    mirrors = points[:, np.r_[order, -N_CONDITIONS:0]]
    return np.stack([points, mirrors], axis=1).reshape(-1, points.shape[1])
