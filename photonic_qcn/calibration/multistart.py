"""Finding the right valley: starts worth trying, and a descent that outliers do not pull."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from photonic_qcn.calibration.forward.readout import Bench, OutsideModel
from photonic_qcn.calibration.posterior import Goodness, Posterior, judge, refine
from photonic_qcn.solver.arrays import Real

_AMPLITUDE_ERROR = 0.02  # what the descent takes as a fair miss in √power
_OUTLIER_SCALE = 3.0  # in fair misses
_DARK = 0.003  # keeps √power smooth at a dark port
_ALONE = 0.95  # of the light in one input: a tree of heaters leaks a little into the others
_MOST_STEPS = 40
_STARTS_PER_ROUND = 6
_WIDENINGS = (1, 2, 4, 1.5, 3, 8)  # of the prior, for the candidates of each round

_CLEAR_CHI_SQUARE, _CLEAR_NOISE = 1.5, 0.025  # a fit this good is not a false valley
_CONFIRMING_STARTS = 6  # tried after any other fit that passes
_RIVAL_COST = 6.0  # in χ²: a valley within this of the best explains the readings as well
_RIVAL_SIGMAS = 4.0
_FULL_EFFORT_SIZE = 600  # outputs² × wavelengths


class Valley(NamedTuple):
    parameters: Real
    cost: float


def starts(bench: Bench, rng: np.random.Generator, candidates: int) -> Iterator[Real]:
    """The device as designed, then random builds whose single-input powers are most alike."""
    spreads = bench.spreads()[bench.own]
    yield np.zeros(len(spreads))
    widest = bench.spreads(**{name: prior.widest for name, prior in bench.priors.items()})[
        bench.own
    ]
    launched = np.abs(bench.amplitudes) ** 2
    alone = np.flatnonzero(launched.max(axis=1) > _ALONE * launched.sum(axis=1))
    inputs, seen = np.abs(bench.amplitudes[alone]).argmax(axis=1), bench.fitted[alone]
    measured = np.sqrt(bench.measured[alone].clip(0))
    while True:
        for widening in _WIDENINGS:
            drawn = rng.standard_normal((candidates, len(spreads)))
            drawn = (drawn * widening * spreads).clip(-0.6 * widest, 0.6 * widest)
            if alone.size:
                powers = bench.device.single_input_powers(drawn)[:, bench.bands[alone], :, inputs]
                sizes = np.sqrt(powers.clip(0)) * seen[:, None]
                likeness = np.einsum("sbn,sn->sb", sizes, measured)
                likeness /= np.linalg.norm(sizes, axis=2).clip(1e-9)
                drawn = drawn[np.argsort(-likeness.sum(axis=0))]
            yield from drawn[:_STARTS_PER_ROUND]


def descend(bench: Bench, own: Real) -> Valley | None:
    """Levenberg–Marquardt on √power under a Cauchy loss; None if the start has no model."""
    measured = np.sqrt(bench.measured.clip(0) + _DARK)

    def evaluate(parameters: Real) -> tuple[float, Real, Real]:
        predicted, slopes, *_ = bench.predict(parameters, fine=False)
        root = np.sqrt((predicted + _DARK).clip(_DARK / 10))
        misses = (root - measured) * bench.counted(predicted) / _AMPLITUDE_ERROR
        excess = 1 + (misses / _OUTLIER_SCALE) ** 2
        weights = bench.counted(predicted) / np.sqrt(excess)
        rows = (slopes * (weights / (2 * _AMPLITUDE_ERROR * root))[..., None]).reshape(
            -1, bench.size
        )
        cost, gradient, curvature = bench.prior_terms(parameters, spreads)
        return (
            cost + _OUTLIER_SCALE**2 * float(np.log(excess).sum()),
            gradient + (misses * weights).ravel() @ rows,
            curvature + rows.T @ rows,
        )

    try:
        parameters = bench.start(own)
        spreads = _loose_spreads(bench, parameters)
        cost, gradient, curvature = evaluate(parameters)
    except OutsideModel:
        return None
    damping = 3.0
    for _ in range(_MOST_STEPS):
        damped = cho_factor(curvature + np.diag(damping / spreads**2), check_finite=False)
        step = -cho_solve(damped, gradient, check_finite=False)
        if -gradient @ step < 0.05 + 0.002 * cost:
            break
        try:
            trial = evaluate(parameters + step)
        except OutsideModel:
            trial = (np.inf, gradient, curvature)
        if trial[0] < cost:
            parameters, (cost, gradient, curvature), damping = parameters + step, trial, damping / 4
        else:
            damping = max(8 * damping, 1)
    return Valley(parameters, cost)


def _loose_spreads(bench: Bench, start: Real) -> Real:
    """Priors wide enough for a poor process and an unsteady lab; the refinement narrows them."""
    loose = {name: min(3 * one.spread, one.widest) for name, one in bench.device.priors.items()}
    rows = float(np.hypot(0.2, 2 * start[bench.where["row level"]].std()))
    ports = {"input ripple": 0.15, "output ripple": 0.15, "shared background": 0.01}
    return bench.spreads(**loose | ports | {"row level": rows})


@dataclass(frozen=True)
class Fit:
    """The best fit, and other device parameters that explain the readings as well."""

    bench: Bench
    posterior: Posterior
    goodness: Goodness
    rivals: tuple[Real, ...]

    @property
    def own(self) -> Real:
        """The device's parameters."""
        return self.posterior.parameters[self.bench.own]

    @property
    def own_covariance(self) -> Real:
        return self.posterior.covariance[self.bench.own, self.bench.own]


def fit_readings(
    bench: Bench,
    rng: np.random.Generator,
    *,
    noise: float | None = None,
    effort: float = 1,
    first: Real | None = None,
) -> Fit:
    """Fit a bench's readings. The result may have failed: see `goodness.passed`.

    `effort` scales the number of starts, and `first` is the device's parameters to try first.
    """
    # Large devices get fewer tries, so that a hopeless file is refused in a fair time.
    effort *= min(1, _FULL_EFFORT_SIZE / (bench.device.n_outputs**2 * bench.n_bands))
    tries, candidates = max(2, round(48 * effort)), max(6, round(300 * min(effort, 1)))
    # Without superpositions the readings cannot tell some builds apart, so look for them all.
    thorough = not bench.readings.superposed.any()
    valleys: list[Valley] = []
    best: tuple[Valley, Posterior, Goodness] | None = None
    spare = _CONFIRMING_STARTS
    given = [] if first is None else [first]
    for start in islice(chain(given, starts(bench, rng, candidates)), tries):
        if (valley := descend(bench, start)) is None:
            continue
        valleys.append(valley)
        if best is None or valley.cost < best[0].cost - 1:
            posterior = refine(bench, valley.parameters, noise)
            best = valley, posterior, judge(bench, posterior, noise)
        goodness = best[2]
        if goodness.passed:
            clear = goodness.chi_square < _CLEAR_CHI_SQUARE and not goodness.outliers.any()
            spare -= 1
            if spare < 0 or (clear and goodness.noise <= (noise or _CLEAR_NOISE) and not thorough):
                break
    if best is None:
        raise ValueError("the chip lies outside its platform's tables; check the platform's bias")
    if not (thorough and best[2].passed):
        return Fit(bench, *best[1:], ())

    if mirror := descend(bench, bench.device.mirrored(best[1].parameters[bench.own])):
        valleys.append(mirror)
    return _with_rivals(bench, best[1], valleys, noise)


def _with_rivals(bench: Bench, first: Posterior, valleys: list[Valley], noise: float | None) -> Fit:
    """Refine each distinct valley that is nearly as deep as the deepest, and keep the best."""
    found, deepest = [first], min(valley.cost for valley in valleys)

    def is_new(parameters: Real) -> bool:
        far = _RIVAL_SIGMAS + np.sqrt(bench.own.stop)
        return all(_distance(bench, parameters, known) > far for known in found)

    for valley in sorted(valleys, key=lambda valley: valley.cost):
        if valley.cost < deepest + _RIVAL_COST and is_new(valley.parameters):
            posterior = refine(bench, valley.parameters, noise)
            if is_new(posterior.parameters):
                found.append(posterior)

    def misfit(posterior: Posterior) -> float:
        misses = (bench.measured - posterior.predicted) / first.sigmas
        capped = np.minimum(misses[first.counted] ** 2, 25).sum()
        return float(capped + bench.prior_terms(posterior.parameters, first.spreads)[0])

    best, *others = sorted(found, key=misfit)
    # The model's own error can favour either of two mirror images by a good deal.
    margin = _RIVAL_COST + 0.5 * first.freedom
    rivals = [
        other.parameters[bench.own] for other in others if misfit(other) < misfit(best) + margin
    ]
    return Fit(bench, best, judge(bench, best, noise), tuple(rivals))


def _distance(bench: Bench, parameters: Real, known: Posterior) -> float:
    """How many standard deviations the device's parameters are from a fit's."""
    offset = (parameters - known.parameters)[bench.own]
    return float(np.sqrt(offset @ np.linalg.solve(known.covariance[bench.own, bench.own], offset)))
