"""Whether a fit explains the readings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.calibration.bench import Bench
from photonic_qcn.calibration.posterior import MOST_NOISE, Posterior
from photonic_qcn.calibration.readings import Readings
from photonic_qcn.solver.arrays import Real

MOST_CHI_SQUARE = 3.0
_NOISY_CHI_SQUARE = 1.5  # the limit once the noise is as large as it may be
_LEAST_BACKGROUND, _MOST_BACKGROUND = -0.2, 0.4  # of all the power; a dark level may be overdone
_MOST_OUTLIERS = 0.1
_MOST_AT_ONE_PORT = 0.3
_NAMED = 3


@dataclass(frozen=True)
class Goodness:
    """A fit beside its readings. Arrays are (S, N), in the readings' unit.

    Attributes:
        residuals: Measured less fitted, in standard deviations; NaN where a reading is not used.
        outliers: The readings that were set aside.
        chi_square: Per degree of freedom, without the outliers. It is near 1 or below.
        noise: The lab's noise, as a share of each reading.
        rms: Root-mean-square miss of the ports' shares of each row.
        left_out_rms: The same for rows left out of the fit, noise included.
        faults: Why the fit is refused; empty if it passes.
    """

    readings: Readings
    fitted: Real
    residuals: Real
    outliers: NDArray[np.bool_]
    chi_square: float
    freedom: float
    noise: float
    rms: float
    left_out_rms: float
    faults: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not self.faults

    def worst(self) -> str:
        """The rows and ports that fit worst, in words."""
        squares = np.nan_to_num(self.residuals) ** 2
        rows, ports = (np.argsort(-squares.sum(axis))[:_NAMED] for axis in (1, 0))
        return (
            f"worst rows {', '.join(self.readings.names[rows])}; "
            f"worst ports {', '.join(f'out_{port}' for port in ports)}"
        )


def judge(bench: Bench, fit: Posterior, noise: float | None) -> Goodness:
    """Test a fit against its readings. `noise` is the share that the user stated, if any."""
    residuals = np.where(fit.counted, (bench.measured - fit.predicted) / fit.sigmas, np.nan)
    outliers = fit.counted & ~fit.kept
    chi_square = float(np.square(residuals[fit.kept]).sum() / fit.freedom)
    faults = list(_faults(bench, fit, residuals, chi_square, noise))

    def rms(predicted: Real) -> float:
        used = fit.kept & bench.lit[:, None]
        measured, predicted = (
            values * used / (values * used).sum(axis=1, keepdims=True).clip(1e-12)
            for values in (bench.measured.clip(0), predicted.clip(0))
        )
        return float(np.sqrt(np.square(measured - predicted).sum() / max(1, used.sum())))

    return Goodness(
        bench.readings,
        fit.predicted * bench.unit,
        residuals,
        outliers,
        chi_square,
        fit.freedom,
        float(fit.noise[0]),
        rms(fit.predicted),
        rms(fit.left_out),
        tuple(faults),
    )


def _faults(
    bench: Bench, fit: Posterior, residuals: Real, chi_square: float, noise: float | None
) -> Iterator[str]:
    outliers, counted = fit.counted & ~fit.kept, fit.counted
    if outliers.sum() > max(1, _MOST_OUTLIERS * counted.sum()):
        overall = np.nanmean(np.square(residuals))
        yield f"χ² is {overall:.0f} a reading, and {outliers.sum()} of {counted.sum()} miss by far"
    if chi_square > MOST_CHI_SQUARE:
        yield f"χ² is {chi_square:.1f} per degree of freedom, against {MOST_CHI_SQUARE:g}"
    if noise is None and fit.noise[0] >= MOST_NOISE and chi_square > _NOISY_CHI_SQUARE:
        yield f"the readings scatter by more than {MOST_NOISE:.0%}"
    # A port that is wrong throughout is no run of bad luck.
    for port in np.flatnonzero(_too_many(outliers, counted)):
        yield f"{outliers[:, port].sum()} readings of out_{port} miss by far"
    rows = outliers.sum(axis=1) > _MOST_AT_ONE_PORT * counted.sum(axis=1)
    lit = bench.amplitudes != 0
    for port in np.flatnonzero(_too_many(rows[:, None] & lit, lit, 0.5)):
        yield f"most rows that light input {port} miss by far"
    # Enough background, or a wild enough device, would explain any readings.
    dark = 1 - fit.light[counted].sum() / fit.predicted[counted].sum()
    if not _LEAST_BACKGROUND <= dark <= _MOST_BACKGROUND:
        yield f"it needs {dark:.0%} of the power to be background"
    for name, prior in bench.device.priors.items():
        if prior.spread < prior.widest <= fit.spreads[bench.where[name]][0]:
            yield f"it needs a spread of over {prior.widest:.2g} in {name}, far from the design"


def _too_many(
    bad: NDArray[np.bool_], among: NDArray[np.bool_], share: float = _MOST_AT_ONE_PORT
) -> NDArray[np.bool_]:
    return bad.sum(axis=0) > np.maximum(1, share * among.sum(axis=0))
