"""Whether a fit explains the readings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.calibration.bench import Bench
from photonic_qcn.calibration.posterior import Posterior
from photonic_qcn.calibration.readings import Readings
from photonic_qcn.solver.arrays import Real

MOST_CHI_SQUARE = 3.0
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


def judge(bench: Bench, fit: Posterior) -> Goodness:
    residuals = np.where(fit.counted, (bench.measured - fit.predicted) / fit.sigmas, np.nan)
    outliers = fit.counted & ~fit.kept
    chi_square = float(np.square(residuals[fit.kept]).sum() / fit.freedom)
    faults = []
    if chi_square > MOST_CHI_SQUARE:
        faults.append(f"χ² is {chi_square:.1f} per degree of freedom, against {MOST_CHI_SQUARE:g}")
    if outliers.sum() > max(1, _MOST_OUTLIERS * fit.counted.sum()):
        faults.append(f"{outliers.sum()} of {fit.counted.sum()} readings are far from it")
    else:
        # A port that is wrong throughout is no run of bad luck.
        for port in np.flatnonzero(_too_many(outliers, fit.counted)):
            faults.append(f"{outliers[:, port].sum()} readings of out_{port} are far from it")
        rows = outliers.sum(axis=1) > _MOST_AT_ONE_PORT * fit.counted.sum(axis=1)
        lit = bench.amplitudes != 0
        for port in np.flatnonzero(_too_many(rows[:, None] & lit, lit, 0.5)):
            faults.append(f"most rows that light input {port} are far from it")

    def rms(predicted: Real) -> float:
        used = fit.kept & bench.lit[:, None]
        measured, predicted = (
            values * used / (values * used).sum(axis=1, keepdims=True).clip(1e-12)
            for values in (bench.measured, predicted)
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


def _too_many(
    bad: NDArray[np.bool_], among: NDArray[np.bool_], share: float = _MOST_AT_ONE_PORT
) -> NDArray[np.bool_]:
    return bad.sum(axis=0) > np.maximum(1, share * among.sum(axis=0))
