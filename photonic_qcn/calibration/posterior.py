"""From a valley to the best parameters, their covariance, the lab's noise and the goodness of fit.

A reading's error has two parts. The lab's noise is new for every reading. The model's own error
is the same each time, so repeating probes does not average it away; it is carried as a low-rank
covariance of each output's readings. The sizes of both, and the width of each prior, are those
that make the readings most likely (restricted maximum likelihood, by MacKay's fixed point).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from photonic_qcn.calibration.forward.readout import Bench, OutsideModel, Prediction
from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.solver.arrays import Real

OUTLIER_SIGMAS = 5.0
MOST_NOISE = 0.05  # more is taken for a misfit, unless the user states it
# The noise's three terms have variances in proportion to power², power and 1.
_NOISE_START = np.array([0.02, 0.002, 0.0005])
_NOISE_LEAST = np.array([0.001, 1e-5, 1e-5])
_NOISE_MOST = np.array([MOST_NOISE, 0.01, 0.004])
_USUAL_NOISE = 0.01
_PRIOR_WEIGHT = 2.0  # an assumed spread counts as this many observations of it
_MOST_ROUNDS = 30
_HOPELESS_ROUND, _HOPELESS_KEPT = 3, 0.8  # a fit that keeps so few readings by then is given up
_FOLDS = 8

MOST_CHI_SQUARE = 3.0
_NOISY_CHI_SQUARE = 1.5  # the limit once the noise is as large as it may be
_LEAST_BACKGROUND, _MOST_BACKGROUND = -0.2, 0.4  # of all the power; a dark level may be overdone
_MOST_OUTLIERS = 0.1
_MOST_AT_ONE_PORT = 0.3
_NAMED = 3


@dataclass(frozen=True)
class Posterior:
    """A finished fit, in the bench's units. Arrays over readings are (S, N).

    Attributes:
        spreads: (P,) the prior's standard deviations, as the data left them.
        noise: The lab's noise: as a share of a reading, per √reading, and constant.
        model_error: The size of the model's error that the readings suggest.
        sigmas: Each reading's expected miss, from the noise and the model's stated error.
        counted: The readings that exist and, if clipped, contradict the fit.
        kept: Those of them that are not outliers.
        freedom: The number of kept readings, less the parameters that they determine.
        left_out: Each row as predicted by a fit without it.
    """

    parameters: Real
    covariance: Real
    spreads: Real
    noise: Real
    model_error: float
    light: Real
    predicted: Real
    sigmas: Real
    counted: NDArray[np.bool_]
    kept: NDArray[np.bool_]
    freedom: float
    settled: bool
    left_out: Real


class _Errors:
    """The inverse covariance of each output's readings, by Woodbury's identity. Axes are (N, S)."""

    def __init__(self, variances: Real, kept: NDArray[np.bool_], shapes: Real) -> None:
        self.weights = (kept / variances).T[..., None]
        self.scaled = self.weights * shapes
        self.inner = np.linalg.inv(np.eye(shapes.shape[2]) + shapes.swapaxes(1, 2) @ self.scaled)
        self.spanned = self.scaled @ self.inner  # the inverse covariance times the shapes

    def solve(self, values: Real) -> Real:
        return self.weights * values - self.spanned @ (self.scaled.swapaxes(1, 2) @ values)

    def cost(self, misses: Real) -> float:
        return float(np.vdot(misses.T[..., None], self.solve(misses.T[..., None])))


class _Fit:
    """The state of the fit as it alternates between the parameters and the errors' sizes."""

    def __init__(self, bench: Bench, parameters: Real, noise: float | None) -> None:
        self.bench, self.stated = bench, noise
        self.noise, self.error = _NOISE_START.copy(), bench.device.model_error
        self.noise[0] = noise or self.noise[0]
        self.widths = {
            name: float(np.clip(_rms(parameters[bench.where[name]]), prior.spread, prior.widest))
            for name, prior in bench.priors.items()
        }
        self.move(parameters, bench.predict(parameters, fine=True))

    def move(self, parameters: Real, prediction: Prediction) -> None:
        bench = self.bench
        self.parameters, self.prediction = parameters, prediction
        self.misses = bench.measured - prediction.readings
        self.slopes = np.ascontiguousarray(prediction.slopes.swapaxes(0, 1))
        shapes = bench.device.error_shapes(
            parameters[bench.own], bench.fields(parameters), bench.bands
        )
        self.shapes = (shapes * prediction.gains[..., None]).swapaxes(0, 1).copy()
        light = prediction.light.clip(0)
        self.terms = np.array([np.square(prediction.readings), light, np.ones_like(light)])
        self.counted = bench.counted(prediction.readings)
        self.kept = self.counted & (np.abs(self.misses) < OUTLIER_SIGMAS * self.sigmas())

    def variances(self) -> Real:
        # At a dark port the model's error shows only through its square.
        dark = np.square(self.prediction.gains * self.error**2)
        return np.tensordot(self.noise**2, self.terms, 1) + dark

    def sigmas(self) -> Real:
        stated = self.bench.device.model_error
        modelled = stated**2 * np.square(self.shapes).sum(axis=2).T
        dark = np.square(self.prediction.gains * 2 * stated**2)
        return np.sqrt(np.tensordot(self.noise**2, self.terms, 1) + modelled + dark)

    def solve(self, kept: NDArray[np.bool_]) -> tuple[Real, tuple[Real, bool]]:
        """The Gauss–Newton step on some of the readings, and the factored curvature."""
        self.errors = _Errors(self.variances(), kept, self.error * self.shapes)
        self.spreads = self.bench.spreads(**self.widths)
        self.weighted = self.errors.solve(self.slopes)
        flat = self.weighted.reshape(-1, self.bench.size)
        _, gradient, curvature = self.bench.prior_terms(self.parameters, self.spreads)
        curvature += flat.T @ self.slopes.reshape(flat.shape)
        factor = cho_factor(curvature, check_finite=False)
        self.pull = self.misses.T.ravel() @ flat - gradient
        return cho_solve(factor, self.pull, check_finite=False), factor

    def resize(self) -> Real:
        """Update the errors' sizes and the priors' widths once, and return the step."""
        bench, (step, factor) = self.bench, self.solve(self.kept)
        self.covariance = cho_solve(factor, np.eye(bench.size), check_finite=False)
        errors, shapes = self.errors, self.error * self.shapes
        left = errors.solve((self.misses.T - self.slopes @ step)[..., None])
        explained = self.weighted @ self.covariance
        free = errors.weights[..., 0] - (errors.spanned * errors.scaled).sum(axis=2)
        free -= np.einsum("nsp,nsp->ns", explained, self.weighted)

        squares = self.noise**4 * np.tensordot(self.terms, left[..., 0].T ** 2)
        counts = self.noise**2 * np.tensordot(self.terms, free.T)
        squares[0] += _PRIOR_WEIGHT * _USUAL_NOISE**2
        counts[0] += _PRIOR_WEIGHT
        self.noise = np.sqrt(squares / counts.clip(1e-12)).clip(_NOISE_LEAST, _NOISE_MOST)
        self.noise[0] = self.stated or self.noise[0]

        across, stated = shapes.swapaxes(1, 2), bench.device.model_error
        count = np.vdot(errors.spanned, shapes) - np.vdot(
            across @ explained, across @ self.weighted
        )
        error = _spread(stated, self.error**2 * np.square(across @ left).sum(), count)
        self.error = float(np.clip(error, stated / 3, 30 * stated))

        self.determined = 1 - self.covariance.diagonal() / self.spreads**2
        moved = self.parameters + step
        for name, prior in bench.priors.items():
            where = bench.where[name]
            width = _spread(
                prior.spread, np.square(moved[where]).sum(), self.determined[where].sum()
            )
            self.widths[name] = min(max(width, prior.spread), prior.widest)
        return step

    def advance(self, step: Real) -> bool:
        """Take as much of a step as lowers the cost."""

        def cost(parameters: Real, prediction: Prediction) -> float:
            misses = self.bench.measured - prediction.readings
            return self.errors.cost(misses) + self.bench.prior_terms(parameters, self.spreads)[0]

        before = cost(self.parameters, self.prediction)
        for share in (1, 0.3, 0.1, 0.02):
            trial = self.parameters + share * step
            try:
                prediction = self.bench.predict(trial, fine=True)
                if cost(trial, prediction) >= before:
                    # The valley curves: take back what the linear model did not foresee.
                    bend = (prediction.readings - self.prediction.readings).T
                    bend -= self.slopes @ (share * step)
                    trial -= self.covariance @ np.tensordot(bend, self.weighted)
                    prediction = self.bench.predict(trial, fine=True)
            except OutsideModel:
                continue
            if cost(trial, prediction) < before:
                self.move(trial, prediction)
                return True
        return False

    def left_out(self) -> Real:
        """Cross-validation on the linearised model, which is exact to first order."""
        folds = np.random.default_rng(0).permutation(len(self.kept)) % _FOLDS
        predicted = self.prediction.readings.copy()
        for fold in np.unique(folds):
            step = self.solve(self.kept & (folds != fold)[:, None])[0]
            step[self.bench.where["row level"]] = 0  # shares do not depend on it
            predicted[folds == fold] += self.prediction.slopes[folds == fold] @ step
        return predicted


def refine(bench: Bench, parameters: Real, noise: float | None = None) -> Posterior:
    """Polish a valley on the drawn walls. `noise` is a stated share of each reading."""
    try:
        fit, settled = _Fit(bench, parameters, noise), False
    except OutsideModel:
        # The valley lies at the tables' edge, and the grid puts the drawn walls just beyond it.
        if np.abs(parameters[bench.own]).max() < 1:
            raise
        inside = parameters.copy()
        inside[bench.own] *= 0.9
        return refine(bench, inside, noise)
    for number in range(_MOST_ROUNDS):
        kept = fit.kept
        if number >= _HOPELESS_ROUND and kept.sum() < _HOPELESS_KEPT * fit.counted.sum():
            break
        fit.resize()
        step = fit.resize()
        gain = float(fit.pull @ step)
        moved = fit.advance(step)
        # The derivatives are good to a percent or so, which stops a fit just short of the bottom.
        settled = gain < (1 if moved else np.sqrt(bench.size).item())
        if not moved or (settled and (kept == fit.kept).all()):
            break
    return Posterior(
        fit.parameters,
        fit.covariance,
        fit.spreads,
        fit.noise,
        fit.error,
        fit.prediction.light,
        fit.prediction.readings,
        fit.sigmas(),
        fit.counted,
        fit.kept,
        max(float(fit.kept.sum() - fit.determined.sum()), 1.0),
        settled,
        fit.left_out(),
    )


def _spread(assumed: float, squares: float, count: float) -> float:
    return float(np.sqrt((_PRIOR_WEIGHT * assumed**2 + squares) / (_PRIOR_WEIGHT + max(count, 0))))


def _rms(values: Real) -> float:
    return float(np.sqrt(values @ values / max(1, len(values))))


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
