"""The whole fit: try valleys until one explains the readings, and look for its rivals."""

from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from photonic_qcn.calibration.bench import Bench
from photonic_qcn.calibration.goodness import Goodness, judge
from photonic_qcn.calibration.posterior import Posterior, refine
from photonic_qcn.calibration.search import Valley, descend, starts
from photonic_qcn.solver.arrays import Real

_CLEAR_CHI_SQUARE, _CLEAR_NOISE = 1.5, 0.025  # a fit this good is not a false valley
_CONFIRMING_STARTS = 6  # tried after any other fit that passes
_RIVAL_COST = 6.0  # in χ²: a valley within this of the best explains the readings as well
_RIVAL_SIGMAS = 4.0
_FULL_EFFORT_SIZE = 600  # outputs² × wavelengths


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
