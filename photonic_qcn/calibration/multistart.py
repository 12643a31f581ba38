"""Multistart search for the deepest local minimum, and for solutions degenerate with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from photonic_qcn.calibration.forward.readout import ForwardModel, OutsideModel
from photonic_qcn.calibration.posterior import OUTLIER_SIGMAS, Goodness, Posterior, assess, refine
from photonic_qcn.solver.arrays import Real

_AMPLITUDE_SIGMA = 0.02  # of √power, while the lab's noise is still unknown
_CAUCHY_SCALE = 3.0  # in those sigmas: a residual beyond it hardly pulls on the fit
_DARK = 0.003  # keeps √power smooth at a dark port
_ALONE = 0.95  # of the light in one input: a tree of heaters leaks a little into the others
_MOST_STEPS = 40  # a start that needs more is cheaper to replace
_MOST_STARTS, _CANDIDATES = 48, 300  # at full effort; a candidate costs far less than a descent
_STARTS_PER_ROUND = 6  # the best of each round's candidates
_WIDENINGS = (1, 2, 4, 1.5, 3, 8)  # of the prior, for the candidates of each round
_FULL_EFFORT_SIZE = 600  # outputs² × wavelengths

_CLEAR_CHI_SQUARE, _CLEAR_NOISE = 1.5, 0.025  # a fit this good is not a false minimum
_CONFIRMING_STARTS = 6  # tried after any other fit that passes
_DEGENERATE_COST = 6.0  # in χ²: a minimum within this of the best explains the readings as well
_DISTINCT_SIGMAS = 4.0  # beyond the posterior's own radius, a minimum is another solution


class LocalMinimum(NamedTuple):
    """The device's and the lab's parameters (P,), and their cost in `robust_fit`."""

    parameters: Real
    cost: float


@dataclass(frozen=True)
class Fit:
    """The best fit, and other device parameters that explain the readings as well."""

    model: ForwardModel
    posterior: Posterior
    goodness: Goodness
    degenerate_solutions: tuple[Real, ...] = ()

    @property
    def device_parameters(self) -> Real:
        return self.posterior.parameters[self.model.device_slice]

    @property
    def device_prior_sigmas(self) -> Real:
        return self.posterior.prior_sigmas[self.model.device_slice]

    @property
    def device_covariance(self) -> Real:
        return self.posterior.covariance[self.model.device_slice, self.model.device_slice]


def fit_readings(
    model: ForwardModel,
    rng: np.random.Generator,
    *,
    noise: float | None = None,
    effort: float = 1,
    first: Real | None = None,
) -> Fit:
    """Descend from one start after another, and refine each new best, until a fit passes.

    Args:
        noise: Each reading's sigma as a share of it, if the user states it.
        effort: Scales the number of starts.
        first: The device's parameters to try first. If they lead to a pass, that is the fit.

    Returns:
        The best fit. It may have failed: see `goodness.passed`.
    """
    # Large devices get fewer tries, so that a hopeless file is refused in a fair time.
    effort *= min(1, _FULL_EFFORT_SIZE / (model.device.n_outputs**2 * model.n_bands))
    n_starts = max(2, round(_MOST_STARTS * effort))
    candidates = max(_STARTS_PER_ROUND, round(_CANDIDATES * min(effort, 1)))
    # Without superpositions the readings cannot tell some builds apart, so look for them all.
    may_be_degenerate = not model.readings.superposed.any()
    minima: list[LocalMinimum] = []
    best, best_cost, confirmations = None, np.inf, 0
    given = [] if first is None else [first]
    for start in islice(chain(given, starts(model, rng, candidates)), n_starts):
        if (minimum := robust_fit(model, start)) is None:
            continue
        minima.append(minimum)
        if best is None or minimum.cost < best_cost - 1:
            posterior = refine(model, minimum.parameters, noise)
            best = Fit(model, posterior, assess(model, posterior, noise))
            best_cost = minimum.cost
        if best.goodness.passed:
            confirmations += 1
            is_settled = _is_clear(best.goodness, noise) and not may_be_degenerate
            if is_settled or start is first or confirmations > _CONFIRMING_STARTS:
                break
    if best is None:
        raise ValueError("the chip lies outside its platform's tables; check the platform's bias")
    if not (may_be_degenerate and best.goodness.passed):
        return best
    if mirror := robust_fit(model, model.device.mirrored(best.device_parameters)):
        minima.append(mirror)
    return _with_degenerate_solutions(model, best.posterior, minima, noise)


def _is_clear(goodness: Goodness, noise: float | None) -> bool:
    is_quiet = goodness.noise <= (noise or _CLEAR_NOISE)
    return is_quiet and goodness.chi_square < _CLEAR_CHI_SQUARE and not goodness.outliers.any()


def starts(model: ForwardModel, rng: np.random.Generator, candidates: int) -> Iterator[Real]:
    """The device as designed, then random builds whose single-input powers are most alike."""
    prior_sigmas = model.prior_sigmas()[model.device_slice]
    yield np.zeros(len(prior_sigmas))
    widest = {name: prior.max_sigma for name, prior in model.priors.items()}
    bounds = 0.6 * model.prior_sigmas(**widest)[model.device_slice]  # inside the tables
    launched = np.abs(model.amplitudes) ** 2
    alone = np.flatnonzero(launched.max(axis=1) > _ALONE * launched.sum(axis=1))
    inputs, seen = np.abs(model.amplitudes[alone]).argmax(axis=1), model.present[alone]
    measured = np.sqrt(model.measured[alone].clip(0))
    while True:
        for widening in _WIDENINGS:
            drawn = rng.standard_normal((candidates, len(prior_sigmas)))
            drawn = (drawn * widening * prior_sigmas).clip(-bounds, bounds)
            if alone.size:
                powers = model.device.single_input_powers(drawn)[:, model.bands[alone], :, inputs]
                sizes = np.sqrt(powers.clip(0)) * seen[:, None]
                likeness = np.einsum("sbn,sn->sb", sizes, measured)
                likeness /= np.linalg.norm(sizes, axis=2).clip(1e-9)
                drawn = drawn[np.argsort(-likeness.sum(axis=0))]
            yield from drawn[:_STARTS_PER_ROUND]


def robust_cost(
    model: ForwardModel, prior_sigmas: Real, parameters: Real
) -> tuple[float, Real, Real]:
    """Σ c² ln(1 + r²/c²) + the prior's χ², with r = (√P_model − √P_measured) / σ.

    This Cauchy loss lets no outlier pull the fit.

    Returns:
        The cost, half its gradient (P,), and half its Gauss–Newton curvature (P, P).
    """
    predicted, jacobian, *_ = model.predict(parameters, fine=False)
    root, counted = np.sqrt((predicted + _DARK).clip(_DARK / 10)), model.counted(predicted)
    residuals = (root - np.sqrt(model.measured.clip(0) + _DARK)) * counted / _AMPLITUDE_SIGMA
    excess = 1 + (residuals / _CAUCHY_SCALE) ** 2
    weights = counted / np.sqrt(excess)
    rows = (jacobian * (weights / (2 * _AMPLITUDE_SIGMA * root))[..., None]).reshape(-1, model.size)
    cost, gradient, curvature = model.prior_terms(parameters, prior_sigmas)
    cost += _CAUCHY_SCALE**2 * float(np.log(excess).sum())
    return cost, gradient + (residuals * weights).ravel() @ rows, curvature + rows.T @ rows


def robust_fit(model: ForwardModel, start: Real) -> LocalMinimum | None:
    """Minimise `robust_cost` by Levenberg–Marquardt.

    Args:
        start: The device's parameters; in nm for an array.

    Returns:
        None if the device has no model at the start.
    """
    try:
        parameters = model.start(start)
        prior_sigmas = _loose_prior_sigmas(model, parameters)
        cost, gradient, curvature = robust_cost(model, prior_sigmas, parameters)
    except OutsideModel:
        return None
    damping = 3.0
    for _ in range(_MOST_STEPS):
        damped = cho_factor(curvature + np.diag(damping / prior_sigmas**2), check_finite=False)
        step = -cho_solve(damped, gradient, check_finite=False)
        # `refine` finishes the descent, so stop once a step promises little.
        if -gradient @ step < 0.05 + 0.002 * cost:
            break
        try:
            trial = robust_cost(model, prior_sigmas, parameters + step)
        except OutsideModel:
            trial = (np.inf, gradient, curvature)
        if trial[0] < cost:
            cost, gradient, curvature = trial
            parameters, damping = parameters + step, damping / 4
        else:
            damping = max(8 * damping, 1)
    return LocalMinimum(parameters, cost)


def _loose_prior_sigmas(model: ForwardModel, start: Real) -> Real:
    """Priors wide enough for a poor process and an unsteady lab; the refinement narrows them."""
    loose = {name: min(3 * one.sigma, one.max_sigma) for name, one in model.device.priors.items()}
    rows = float(np.hypot(0.2, 2 * start[model.groups["row level"]].std()))
    ports = {"input ripple": 0.15, "output ripple": 0.15, "shared background": 0.01}
    return model.prior_sigmas(**loose | ports | {"row level": rows})


def _with_degenerate_solutions(
    model: ForwardModel, first: Posterior, minima: list[LocalMinimum], noise: float | None
) -> Fit:
    """Refine each distinct minimum that is nearly as deep as the deepest, and keep the best."""
    found, deepest = [first], min(minimum.cost for minimum in minima)

    def is_new(parameters: Real) -> bool:
        part = model.device_slice
        far = _DISTINCT_SIGMAS + np.sqrt(part.stop)
        return all(_mahalanobis_distance(part, parameters, known) > far for known in found)

    for minimum in sorted(minima, key=lambda minimum: minimum.cost):
        if minimum.cost < deepest + _DEGENERATE_COST and is_new(minimum.parameters):
            posterior = refine(model, minimum.parameters, noise)
            if is_new(posterior.parameters):
                found.append(posterior)

    def misfit(posterior: Posterior) -> float:
        residuals = (model.measured - posterior.predicted) / first.sigmas
        capped = np.minimum(residuals[first.counted] ** 2, OUTLIER_SIGMAS**2).sum()
        return float(capped + model.prior_terms(posterior.parameters, first.prior_sigmas)[0])

    best, *others = sorted(found, key=misfit)
    # The model's own error can favour either of two mirror images by a good deal.
    margin = _DEGENERATE_COST + 0.5 * first.dof
    tied = [other for other in others if misfit(other) < misfit(best) + margin]
    solutions = tuple(other.parameters[model.device_slice] for other in tied)
    return Fit(model, best, assess(model, best, noise), solutions)


def _mahalanobis_distance(part: slice, parameters: Real, known: Posterior) -> float:
    """How many standard deviations a part of the parameters is from a fit's."""
    offset = (parameters - known.parameters)[part]
    return float(np.sqrt(offset @ np.linalg.solve(known.covariance[part, part], offset)))
