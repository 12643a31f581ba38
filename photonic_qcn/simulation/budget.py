"""How much light a decision takes, when the classes' photon counts are Poisson."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chndtr, ndtr

from photonic_qcn.chip.device import Chip
from photonic_qcn.simulation.engines import simulate
from photonic_qcn.simulation.photons import IDEAL_DETECTOR, MAX_COUNTS, Detector
from photonic_qcn.solver.arrays import Real

_NORMAL_FROM = 2e3  # counts, above which their difference is normal


def photon_budget(
    chip: Chip,
    X: ArrayLike,
    confidence: float = 0.99,
    detector: Detector = IDEAL_DETECTOR,
    *,
    loss_db_per_cm: float = 0.0,
    dephasing_per_mm: float = 0.0,
) -> Real:
    """(S,) mean photons to launch for each row's counts to give its label with `confidence`.

    The light is an attenuated laser, and a tied count is an error. The figure is exact for two
    classes and errs on the safe side for more. It is infinite for a row on a class boundary.
    """
    if not 0.5 < confidence < 1:
        raise ValueError(f"confidence must lie between 0.5 and 1, got {confidence:g}")
    light = simulate(chip, X, loss_db_per_cm=loss_db_per_cm, dephasing_per_mm=dephasing_per_mm)
    winners, counted = light.class_powers.argmax(axis=1), light.port_powers * detector.efficiency
    # Mean and variance of the winner's lead over each rival: per photon, and from dark counts.
    moments = np.empty((4, *light.class_powers.shape))
    for winner, weights in enumerate(chip.readout):
        leads, rows = (weights - chip.readout) / np.abs(chip.readout).max(), winners == winner
        for power in (1, 2):
            moments[power - 1, rows] = counted[rows] @ (leads**power).T
            moments[power + 1, rows] = detector.dark_counts * (leads**power).sum(axis=1)
    is_rival = np.arange(len(chip.readout)) != winners[:, None]
    mean, variance, dark_mean, dark_variance = moments[:, is_rival].reshape(4, len(winners), -1)

    low, high = np.full(len(winners), -2.0), np.full(len(winners), np.log(MAX_COUNTS))
    for _ in range(20):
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
