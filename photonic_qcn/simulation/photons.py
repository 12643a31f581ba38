"""Photon statistics of a chip for Fock inputs, by The Walrus's permanents.

`photons` lists the guide that each photon enters: (2, 3) is a pair, (2, 2) two in one guide.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb, factorial, prod

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.simulation.results import require_rate, transmission
from photonic_qcn.solver.arrays import Complex, Integers, Real, dagger

MAX_PHOTONS = 16
MAX_COUNTS = 1e15  # of laser photons, or of dark counts, in one decision
_MOST_WORK = 3e9  # multiplications: about half a minute
_MOST_CLICK_GUIDES = 16


@dataclass(frozen=True)
class Detector:
    """The detector on each output.

    Attributes:
        efficiency: Chance that an arriving photon is counted.
        dark_counts: Mean number of false counts in one measuring window.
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
    """How many photons each output counts, including the outcomes in which some are lost."""
    from thewalrus import perm

    columns = _columns(chip, photons, loss_db_per_cm, Detector(efficiency))
    count, guides = len(photons), range(chip.n_guides)
    missing = _overlaps(photons) - dagger(columns) @ columns
    survivors = range(count + 1) if np.abs(missing).max() > 1e-9 else [count]
    work = sum(
        comb(chip.n_guides + k - 1, k) * (2e3 + 2 ** (count + k) * (count + k)) for k in survivors
    )
    _require_affordable(work, count, chip)

    patterns, probabilities = [], []
    for seen in survivors:
        for outputs in combinations_with_replacement(guides, seen):
            rows = columns[list(outputs)]
            if seen == count:
                weight = abs(perm(rows)) ** 2
            else:
                weight = perm(
                    np.block([[missing, dagger(rows)], [rows, np.zeros((seen, seen))]])
                ).real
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
    """Which detectors click, for detectors that cannot count; all 2^N outcomes."""
    columns, size = _columns(chip, photons, loss_db_per_cm, detector), chip.n_guides
    if size > _MOST_CLICK_GUIDES:
        raise ValueError(
            f"{size} guides have 2^{size} click patterns and the limit is {_MOST_CLICK_GUIDES} "
            "guides; use coincidences"
        )
    _require_affordable(2**size * (2e3 + 2 ** len(photons) * len(photons)), len(photons), chip)
    patterns = np.indices((2,) * size).reshape(size, -1).T
    # From "nothing clicks outside this set" to "exactly this set clicks", one guide at a time.
    chances = np.array(
        [_silence(columns, photons, np.flatnonzero(p == 0), detector, 1) for p in patterns]
    )
    chances = chances.reshape((2,) * size)
    for axis in range(size):
        chances = np.diff(chances, axis=axis, prepend=0)
    return Distribution(patterns, chances.ravel().clip(0, 1))


def coincidences(
    chip: Chip,
    photons: Sequence[int],
    detector: Detector = IDEAL_DETECTOR,
    *,
    loss_db_per_cm: float = 0.0,
    indistinguishability: float = 1.0,
) -> Real:
    """(N, N) chance that two detectors both click; the diagonal is each one's own chance.

    `indistinguishability` is the squared overlap of photons that enter different guides.
    """
    if not 0 <= indistinguishability <= 1:
        raise ValueError(f"indistinguishability must be from 0 to 1, got {indistinguishability:g}")
    columns, size = _columns(chip, photons, loss_db_per_cm, detector), chip.n_guides
    _require_affordable(size**2 * 2 ** len(photons) * len(photons), len(photons), chip)
    silent = np.empty((size, size))
    for i, j in combinations_with_replacement(range(size), 2):
        guides = np.unique([i, j])
        silent[i, j] = silent[j, i] = _silence(
            columns, photons, guides, detector, indistinguishability
        )
    return (1 - silent.diagonal()[:, None] - silent.diagonal() + silent).clip(0, 1)


def hong_ou_mandel(
    chip: Chip,
    inputs: tuple[int, int],
    outputs: tuple[int, int],
    delays: ArrayLike,
    detector: Detector = IDEAL_DETECTOR,
    *,
    loss_db_per_cm: float = 0.0,
) -> Real:
    """Coincidences between two outputs against a pair's delay, in Gaussian coherence times."""
    if len(inputs) != 2 or len(set(outputs) & set(range(chip.n_guides))) != 2:
        raise ValueError(f"give two inputs and two different outputs from 0 to {chip.n_guides - 1}")
    apart, together = (
        coincidences(chip, inputs, detector, loss_db_per_cm=loss_db_per_cm, indistinguishability=v)[
            *outputs
        ]
        for v in (0, 1)
    )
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


def _silence(
    columns: Complex,
    photons: Sequence[int],
    guides: Integers,
    detector: Detector,
    indistinguishability: float,
) -> float:
    """The chance that none of these guides' detectors clicks."""
    from thewalrus import perm

    same = _overlaps(photons)
    elsewhere = same - dagger(columns[guides]) @ columns[guides]
    elsewhere *= same + (1 - same) * np.sqrt(indistinguishability)
    return float(
        perm(elsewhere).real / _orderings(photons) * np.exp(-detector.dark_counts * len(guides))
    )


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
