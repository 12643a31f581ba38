"""Make a process's coupling tables with the mode solver."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import qmc

from photonic_qcn.chip.modes import Stack, solve_modes
from photonic_qcn.chip.process import Process
from photonic_qcn.chip.tables import Coverage, Polynomial, Tables, monomials
from photonic_qcn.files.progress import tracked
from photonic_qcn.solver.arrays import Real, single_threaded

WIDTH_DEGREE = 4  # total degree of the pair tables in the two widths

# A monomial is kept when its exponents, weighted by these costs, sum to at most 1.
_SINGLE_COSTS = (1 / 7, 1 / 5, 1 / 6, 1 / 2.4)
_COUPLING_COSTS = (1 / 4.4, 1 / 4.4, 1 / 5.6, 1 / 3.3, 1 / 3.6, 0.51)
_SHIFT_COSTS = (1 / 3.2, 1 / 3.2, 1 / 3.2, 1 / 2.2, 1 / 2.2, 2)
_END_COUPLING_LIMIT = 0.005  # of the strongest coupling


def build_tables(process: Process, *, n_jobs: int = -1, rough: bool = False) -> Tables:
    """Solve single guides, pairs and triples over the process's coverage, and fit them.

    `rough` uses a tenth of the solves and lower degrees: enough to try a stack, not to draw on it.
    """
    cover = Coverage.of(process)
    nominal = np.array(
        [cover.wavelength.scaled(process.wavelength_um), 0.0, 0.0]
    )  # thickness and warming are centred
    share, cost = (0.1, 1.65) if rough else (1.0, 1.0)

    def solve(points: Real, guides: int, curvature_per_um: float = 0.0) -> Real:
        jobs = (delayed(_solve)(process, point, guides, curvature_per_um) for point in points)
        results = Parallel(n_jobs, return_as="generator")(jobs)
        return np.array(list(tracked(results, f"Solving {guides}-guide modes", len(points))))

    def exponents(costs: Sequence[float]) -> Real:
        return _exponents(np.multiply(costs, cost))

    singles, weights = _samples(1, nominal, int(24 * share**0.5), int(330 * share**0.85))
    betas = solve(singles, 1)[:, 0, 0]
    beta, beta_error = _fit(singles, betas, exponents(_SINGLE_COSTS), weights)

    bent = np.c_[np.linspace(-1, 1, 3), np.tile(nominal, (3, 1))]
    curvature = 1 / process.array.min_radius_um
    rise = (solve(bent, 1, curvature) - solve(bent, 1))[:, 0, 0] / curvature**2
    bend = _least_squares(bent, rise, _exponents((0.5, 2, 2, 2)), np.ones(3))

    pairs, weights = _samples(3, nominal, int(110 * share), int(330 * share))
    matrices = solve(pairs, 2)
    # Each pair also gives its mirror image; kept adjacent, the two are held out together.
    pairs = np.stack([pairs, pairs[:, [1, 0, 2, 3, 4, 5]]], axis=1).reshape(-1, 6)
    kappa, own = np.repeat(matrices[:, 0, 1], 2), np.einsum("kii->ki", matrices).ravel()
    weights = np.repeat(weights, 2)
    importance = np.sqrt(kappa / kappa.max()) + 0.01
    log_coupling, coupling_error = _fit(
        pairs, np.log(kappa), exponents(_COUPLING_COSTS), weights * importance, unit=kappa
    )
    shifts = (own - beta(pairs[:, [0, 3, 4, 5]])) / kappa**2
    shift, shift_error = _fit(
        pairs, shifts, exponents(_SHIFT_COSTS), weights * kappa**2, unit=kappa**2
    )
    _require_uncoupled_ends(process, cover, log_coupling, nominal)

    triples, weights = _samples(5, nominal, 8 if rough else 24, 8 if rough else 16)
    triples[:, 3:5] = triples[:, 3:5] * 0.25 - 0.75  # only close guides reach past a neighbour
    matrices = solve(triples, 3)
    triples = np.stack([triples, triples[:, [2, 1, 0, 4, 3, 5, 6, 7]]], axis=1).reshape(-1, 8)
    far = np.repeat(np.abs(matrices[:, 0, 2]), 2)
    alpha = far / np.repeat(matrices[:, 0, 1] * matrices[:, 1, 2], 2)
    log_next, next_error = _fit(
        triples, np.log(alpha), _exponents([1] * 7 + [2]), np.repeat(weights, 2) * far, unit=far
    )
    errors = {"beta": beta_error, "coupling": coupling_error, "shift": shift_error}
    return Tables(
        optics=process.optics(),
        beta=beta,
        bend=bend,
        log_coupling=log_coupling,
        shift=shift,
        log_next=log_next,
        errors=errors | {"next_coupling": next_error},
    )


def stack_at(
    process: Process, wavelength_um: float, thickness_um: float, warming_k: float = 0.0
) -> Stack:
    """The process's cross-section under given conditions."""
    core, cladding = (
        process.index(material, wavelength_um, warming_k)
        for material in (process.core, process.cladding)
    )
    return Stack(thickness_um, core, cladding, wavelength_um)


def _solve(process: Process, point: Real, guides: int, curvature_per_um: float) -> Real:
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
            curvature_per_um=curvature_per_um,
        ).localised_per_um


def _samples(dimensions: int, nominal: Real, on: int, off: int) -> tuple[Real, Real]:
    """Scaled points, `on` at the nominal conditions and `off` away from them, and fit weights."""
    uniform = qmc.Halton(dimensions + 3, rng=0).random(on + off)
    if dimensions == 3:
        uniform[:, 2] **= 1.3  # narrow gaps carry the light
    points = -np.cos(np.pi * uniform)  # crowding the edges keeps polynomials tame there
    points[:on, -3:] = nominal
    return points, np.r_[np.full(on, 4.0), np.ones(off)]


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


def _require_uncoupled_ends(
    process: Process, cover: Coverage, log_coupling: Polynomial, nominal: Real
) -> None:
    gaps = cover.gap.scaled([process.array.min_gap_um, process.array.end_gap_um])
    closest, at_ends = np.exp(log_coupling(np.c_[np.zeros((2, 2)), gaps, np.tile(nominal, (2, 1))]))
    if at_ends > _END_COUPLING_LIMIT * closest:
        raise ValueError(
            f"guides {process.array.end_gap_um} µm apart still have {at_ends / closest:.1%} of "
            "the strongest coupling; raise array.end_gap_um"
        )
