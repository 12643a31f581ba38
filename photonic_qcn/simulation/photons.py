"""Photon statistics of a chip for Fock inputs, from permanents.

`photons` lists the guide that each photon enters: (2, 3) is a pair, (2, 2) two in one guide.

At an efficiency η, k detectors click together with a chance of order η^k. Taken as a difference of
chances near 1 it would be lost in rounding, so each order in η is computed on its own.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from math import comb, factorial, prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chndtr, ndtr

from photonic_qcn.chip.device import Chip
from photonic_qcn.simulation.engines import simulate
from photonic_qcn.simulation.permanents import permanent_series, permanent_work
from photonic_qcn.simulation.strawberry_import import the_walrus
from photonic_qcn.solver.arrays import Complex, Integers, Real, dagger, require_rate
from photonic_qcn.waveguides.coupling import transmission

MAX_PHOTONS = 16
MAX_COUNTS = 1e15  # of laser photons, or of dark counts, in one decision
_MOST_WORK = 3e9  # multiplications: about half a minute
_MOST_CLICK_GUIDES = 16  # their 65,536 patterns are all returned
_NORMAL_FROM = 2e3  # counts, above which their difference is normal


@dataclass(frozen=True)
class Detector:
    """The detector on each output.

    Attributes:
        efficiency: Chance that an arriving photon is counted.
        dark_counts: Mean number of false counts in one measuring window.

    Example:
        >>> pq.Detector(efficiency=0.8, dark_counts=1e-4)
        Detector(efficiency=0.8, dark_counts=0.0001)
    """

    efficiency: float = 1.0
    dark_counts: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.efficiency <= 1:
            raise ValueError(f"efficiency must be above 0 and at most 1, got {self.efficiency:g}")
        require_rate("dark_counts", self.dark_counts, MAX_COUNTS)


IDEAL_DETECTOR = Detector()


@dataclass(frozen=True)
class Distribution:
    """Outcomes (K, N), as a count or a click for each guide, and their probabilities (K,)."""

    patterns: Integers
    probabilities: Real


def photon_distribution(
    chip: Chip, photons: Sequence[int], *, loss_db_per_cm: float = 0.0, efficiency: float = 1.0
) -> Distribution:
    """How many photons each output counts, including the outcomes in which some are lost.

    Args:
        photons: The guide that each photon enters.
        efficiency: Chance that an arriving photon is counted.

    Returns:
        `.patterns` (K, N) of counts, and their `.probabilities` (K,).

    Example:
        >>> counts = pq.photon_distribution(chip, (2, 4))
        >>> set(counts.patterns.sum(axis=1).tolist())
        {2}
    """
    columns = _columns(chip, photons, loss_db_per_cm, Detector(efficiency))
    count, guides = len(photons), range(chip.n_guides)
    missing = _overlaps(photons) - _gram(columns)
    survivors = range(count + 1) if np.abs(missing).max() > 1e-9 else [count]
    work = sum(
        comb(chip.n_guides + k - 1, k) * (2e3 + 2 ** (count + k) * (count + k)) for k in survivors
    )
    _require_affordable(work, count, chip)

    # Each output's row is scaled to unit length, so that a faint one keeps its digits.
    lengths = np.linalg.norm(columns, axis=1)
    unit_rows, perm = columns / np.where(lengths, lengths, 1)[:, None], the_walrus().perm
    patterns, probabilities = [], []
    for seen in survivors:
        for outputs in combinations_with_replacement(guides, seen):
            rows = unit_rows[list(outputs)]
            if seen == count:
                weight = abs(perm(rows)) ** 2
            else:
                bordered = np.block([[missing, dagger(rows)], [rows, np.zeros((seen, seen))]])
                weight = perm(bordered).real
            weight *= lengths[list(outputs)].prod() ** 2
            patterns.append(np.bincount(np.array(outputs, int), minlength=chip.n_guides))
            probabilities.append(weight / (_orderings(photons) * _orderings(outputs)))
    return Distribution(np.array(patterns), np.clip(probabilities, 0, 1))


def click_distribution(
    chip: Chip,
    photons: Sequence[int],
    detector: Detector = IDEAL_DETECTOR,
    *,
    loss_db_per_cm: float = 0.0,
) -> Distribution:
    """Which detectors click, for detectors that cannot count.

    Args:
        photons: The guide that each photon enters.

    Returns:
        All 2^N `.patterns` (2^N, N) of 0 and 1, and their `.probabilities` (2^N,).

    Example:
        >>> clicks = pq.click_distribution(chip, (2, 4), pq.Detector(efficiency=0.8))
        >>> print(clicks.probabilities[0].round(3))  # both photons are missed
        0.04
    """
    columns, size = _columns(chip, photons, loss_db_per_cm, detector), chip.n_guides
    if size > _MOST_CLICK_GUIDES:
        raise ValueError(
            f"{size} guides have 2^{size} click patterns and the limit is {_MOST_CLICK_GUIDES} "
            "guides; use coincidences"
        )
    count = len(photons)
    patterns = np.indices((2,) * size).reshape(size, -1).T
    clicks = patterns.sum(axis=1)
    (possible,) = np.nonzero(clicks <= count)
    _require_affordable(len(possible) * permanent_work(count), count, chip)

    # [pattern, k]: the chance that k photons are counted, and none outside the pattern's guides.
    chances = np.zeros((2**size, count + 1))
    missing = _overlaps(photons) - _gram(columns)
    counted = (_gram(columns[pattern == 1]) for pattern in patterns[possible])
    chances[possible] = permanent_series(missing, counted) / _orderings(photons)
    # From "none outside these guides" to "some in each of them", one guide at a time.
    chances = chances.reshape((2,) * size + (count + 1,))
    for axis in range(size):
        chances = np.diff(chances, axis=axis, prepend=0)
    enough_photons = np.arange(count + 1) >= clicks[:, None]  # elsewhere it is only rounding
    by_photons = (chances.reshape(2**size, -1) * enough_photons).sum(axis=1).clip(0, 1)

    quiet, dark = np.exp(-detector.dark_counts), -np.expm1(-detector.dark_counts)
    outcomes = by_photons.reshape((2,) * size)
    for _ in range(size):  # each turn adds one guide's dark counts and moves its axis to the end
        outcomes = np.stack([quiet * outcomes[0], outcomes[1] + dark * outcomes[0]], axis=-1)
    return Distribution(patterns, outcomes.ravel().clip(0, 1))


def coincidences(
    chip: Chip,
    photons: Sequence[int],
    detector: Detector = IDEAL_DETECTOR,
    *,
    loss_db_per_cm: float = 0.0,
    indistinguishability: float = 1.0,
) -> Real:
    """The chance that two detectors both click.

    Args:
        photons: The guide that each photon enters.
        indistinguishability: The squared overlap of photons that enter different guides.

    Returns:
        (N, N) chances; the diagonal is each detector's own chance of a click.

    Example:
        >>> print(pq.coincidences(chip, [2], pq.Detector(efficiency=0.8)).trace().round(3))
        0.8
    """
    if not 0 <= indistinguishability <= 1:
        raise ValueError(f"indistinguishability must be from 0 to 1, got {indistinguishability:g}")
    columns, size = _columns(chip, photons, loss_db_per_cm, detector), chip.n_guides
    _require_affordable(comb(size + 1, 2) * permanent_work(len(photons)), len(photons), chip)
    same = _overlaps(photons)
    overlaps = same + (1 - same) * np.sqrt(indistinguishability)
    # [i, j, k]: the term in η^k of the chance that no photon is counted at i or j.
    silent = np.empty((size, size, len(photons) + 1))
    first, second = np.triu_indices(size)
    counted = (-_gram(columns[np.unique(pair)]) * overlaps for pair in np.c_[first, second])
    series = permanent_series(same, counted) / _orderings(photons)
    silent[first, second] = silent[second, first] = series
    alone = silent[range(size), range(size)]
    singles = -alone[:, 1:].sum(axis=1)
    pairs = (silent - alone[:, None] - alone)[..., 2:].sum(axis=2).clip(0, 1)

    quiet, dark = np.exp(-detector.dark_counts), -np.expm1(-detector.dark_counts)
    both = dark**2 + dark * quiet * (singles[:, None] + singles) + quiet**2 * pairs
    np.fill_diagonal(both, dark + quiet * singles)
    return both.clip(0, 1)


def hong_ou_mandel(
    chip: Chip,
    inputs: tuple[int, int],
    outputs: tuple[int, int],
    delays: ArrayLike,
    detector: Detector = IDEAL_DETECTOR,
    *,
    loss_db_per_cm: float = 0.0,
) -> Real:
    """Coincidences between two outputs against a pair's delay.

    Args:
        inputs: The guides that the two photons enter.
        outputs: The guides of the two detectors.
        delays: (D,) in Gaussian coherence times.

    Returns:
        (D,) chances of a coincidence.

    Example:
        >>> pq.hong_ou_mandel(chip, (2, 4), (1, 3), np.linspace(-3, 3, 61)).shape
        (61,)
    """
    if len(inputs) != 2 or len(set(outputs) & set(range(chip.n_guides))) != 2:
        raise ValueError(f"give two inputs and two different outputs from 0 to {chip.n_guides - 1}")
    pair = partial(coincidences, chip, inputs, detector, loss_db_per_cm=loss_db_per_cm)
    apart, together = pair(indistinguishability=0)[*outputs], pair()[*outputs]
    return apart + (together - apart) * np.exp(-np.square(np.asarray(delays, float)))


def _columns(
    chip: Chip, photons: Sequence[int], loss_db_per_cm: float, detector: Detector
) -> Complex:
    """(N, photons) amplitude for each photon to be counted at each output."""
    if not 1 <= len(photons) <= MAX_PHOTONS:
        raise ValueError(f"give from 1 to {MAX_PHOTONS} photons, got {len(photons)}")
    if stray := set(photons) - set(range(chip.n_guides)):
        raise ValueError(f"there is no guide {stray.pop()}; they run from 0 to {chip.n_guides - 1}")
    reaching = transmission(loss_db_per_cm, chip.length_um) * detector.efficiency
    return np.sqrt(reaching) * chip.transfer_matrix()[:, list(photons)]


def _gram(rows: Complex) -> Complex:
    """(photons, photons) overlaps of the parts of the photons that these outputs count."""
    return dagger(rows) @ rows


def _overlaps(photons: Sequence[int]) -> Real:
    return np.equal.outer(photons, photons).astype(float)


def _orderings(modes: Sequence[int]) -> int:
    return prod(map(factorial, Counter(modes).values()))


def _require_affordable(work: float, n_photons: int, chip: Chip) -> None:
    if work > _MOST_WORK:
        raise ValueError(
            f"{n_photons} photons in {chip.n_guides} guides need about {work:.0e} operations and "
            f"the limit is {_MOST_WORK:.0e}; use fewer photons, or coincidences"
        )


def photon_budget(
    chip: Chip,
    X: ArrayLike,
    confidence: float = 0.99,
    detector: Detector = IDEAL_DETECTOR,
    *,
    loss_db_per_cm: float = 0.0,
    dephasing_per_mm: float = 0.0,
) -> Real:
    """How many photons each row of X (S, F) needs to get its label with `confidence`.

    The light is an attenuated laser, and a tied count is an error. The figure is exact for two
    classes and errs on the safe side for more.

    Returns:
        (S,) mean photons to launch; infinite for a row on a class boundary.

    Example:
        >>> bool(np.all(pq.photon_budget(chip, X, 0.999) >= pq.photon_budget(chip, X, 0.9)))
        True
    """
    if not 0.5 < confidence < 1:
        raise ValueError(f"confidence must lie between 0.5 and 1, got {confidence:g}")
    light = simulate(chip, X, loss_db_per_cm=loss_db_per_cm, dephasing_per_mm=dephasing_per_mm)
    winners, counted = light.class_powers.argmax(axis=1), light.port_powers * detector.efficiency
    # Mean and variance of the winner's lead over the others: per photon, and from dark counts.
    moments = np.empty((4, *light.class_powers.shape))
    for winner, weights in enumerate(chip.readout):
        leads, rows = (weights - chip.readout) / np.abs(chip.readout).max(), winners == winner
        for power in (1, 2):
            moments[power - 1, rows] = counted[rows] @ (leads**power).T
            moments[power + 1, rows] = detector.dark_counts * (leads**power).sum(axis=1)
    is_other = np.arange(len(chip.readout)) != winners[:, None]
    mean, variance, dark_mean, dark_variance = moments[:, is_other].reshape(4, len(winners), -1)

    low, high = np.full(len(winners), -2.0), np.full(len(winners), np.log(MAX_COUNTS))
    for _ in range(20):  # bisection in the logarithm, to 4 parts in 100,000
        photons = np.exp(middle := (low + high) / 2)[:, None]
        errors = _chance_of_no_lead(photons * mean + dark_mean, photons * variance + dark_variance)
        enough = errors.sum(axis=1) <= 1 - confidence
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(high < np.log(MAX_COUNTS), np.exp(high), np.inf)


def _chance_of_no_lead(mean: Real, variance: Real) -> Real:
    """P(A − B ≤ 0) for the Poisson A and B whose difference has this mean and variance."""
    chance = ndtr((0.5 - mean) / np.sqrt(variance + 1e-300))
    few = (variance < _NORMAL_FROM) & (chance > 1e-12)
    mean, variance = mean[few], np.maximum(variance[few], np.abs(mean[few]))
    chance[few] = 1 - chndtr(variance + mean, 2, variance - mean)
    return chance
