"""The posterior about a local minimum, with the lab's noise, and the test of its goodness of fit.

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

from photonic_qcn.calibration.forward.readout import ForwardModel, OutsideModel, Prediction
from photonic_qcn.lab.classifying import misfits
from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.solver.arrays import Real

OUTLIER_SIGMAS = 5.0  # Gaussian noise reaches this once in two million readings
_MOST_NOISE = 0.05  # more is taken for a misfit, unless the user states it
# Relative, shot and dark noise: their variances are in proportion to power², power and 1.
_NOISE_START = np.array([0.02, 0.002, 0.0005])
_NOISE_LEAST = np.array([0.001, 1e-5, 1e-5])  # so that no reading gets an endless weight
_NOISE_MOST = np.array([_MOST_NOISE, 0.02, 0.004])  # so that noise cannot hide a wrong model
_USUAL_NOISE = 0.01  # of a fibre-coupled power meter; a few readings fall back on it
_PRIOR_WEIGHT = 2.0  # an assumed sigma counts as this many observations of it
_NOISE_ROUNDS = 8
_MOST_ROUNDS = 30  # only a guard: a fit that is right settles in a few
_HOPELESS_ROUND, _HOPELESS_KEPT = 3, 0.8  # a fit that keeps so few readings by then is given up
_FOLDS = 8  # each costs one linear solve

# What a fit must meet. They are loose, as a wrong file fails them by far.
_MOST_CHI_SQUARE = 3.0
_NOISY_CHI_SQUARE = 1.5  # the limit once the noise is as large as it may be
_LEAST_BACKGROUND, _MOST_BACKGROUND = -0.2, 0.4  # of all the power; a dark level may be overdone
_MOST_OUTLIERS, _MOST_AT_ONE_PORT = 0.1, 0.3  # shares of the readings
_MOST_LEFT_OUT = 2.2  # times the misfit of the rows in the fit; more is learning them by heart
_MOST_LEFT_OUT_OF_RETRIM = 4  # its dozen rows are few by design, and its array is known
_NAMED = 3  # rows and ports in a message


@dataclass(frozen=True)
class Posterior:
    """A finished fit, in the forward model's units. Arrays over readings are (S, N).

    Attributes:
        prior_sigmas: (P,) the prior's standard deviations, as the data left them.
        noise: The lab's noise: as a share of a reading, per √reading, and constant.
        model_error: The size of the model's error that the readings suggest.
        error_weights: (N, K) the likeliest amount of each of the device's `error_shapes`.
        light: The part of the `predicted` readings that is not background.
        sigmas: Each reading's standard deviation, from the noise and the model's stated error.
        counted: The readings that exist and, if clipped, contradict the fit.
        kept: Those of them that are not outliers.
        dof: The number of kept readings, less the parameters that they determine.
        converged: Whether further steps would gain next to nothing.
        left_out: Each row as predicted by a fit without it.
    """

    parameters: Real
    covariance: Real
    prior_sigmas: Real
    noise: Real
    model_error: float
    error_weights: Real
    light: Real
    predicted: Real
    sigmas: Real
    counted: NDArray[np.bool_]
    kept: NDArray[np.bool_]
    dof: float
    converged: bool
    left_out: Real


class _InverseCovariance:
    """The inverse covariance of each output's readings, by Woodbury's identity. Axes are (N, S)."""

    def __init__(self, variances: Real, kept: NDArray[np.bool_], shapes: Real) -> None:
        self.weights = (kept / variances).T[..., None]
        self.scaled = self.weights * shapes
        self.inner = np.linalg.inv(np.eye(shapes.shape[2]) + shapes.swapaxes(1, 2) @ self.scaled)
        self.spanned = self.scaled @ self.inner  # the inverse covariance times the shapes

    def solve(self, values: Real) -> Real:
        return self.weights * values - self.spanned @ (self.scaled.swapaxes(1, 2) @ values)

    def cost(self, residuals: Real) -> float:
        return float(np.vdot(residuals.T[..., None], self.solve(residuals.T[..., None])))


class _Refinement:
    """The state of the fit as it alternates between the parameters and the errors' sizes.

    `move` linearises the model, `reestimate` sizes the errors and proposes a step, and `advance`
    takes it. The `jacobian` (N, S, P) and the model error's `shapes` (N, S, K) go output by output,
    as readings at different outputs share no error.
    """

    def __init__(self, model: ForwardModel, parameters: Real, noise: float | None) -> None:
        self.model, self.stated_noise = model, noise
        self.noise, self.model_error = _NOISE_START.copy(), model.device.model_error
        self.noise[0] = noise or self.noise[0]
        self.group_sigmas = {}
        for name, prior in model.priors.items():
            found = _rms(parameters[model.groups[name]])
            self.group_sigmas[name] = min(max(found, prior.sigma), prior.max_sigma)
        self.move(parameters, model.predict(parameters, fine=True))

    def move(self, parameters: Real, prediction: Prediction) -> None:
        """Linearise the model at new parameters, and choose the outliers again."""
        model = self.model
        self.parameters, self.prediction = parameters, prediction
        self.residuals = model.measured - prediction.readings
        self.jacobian = np.ascontiguousarray(prediction.jacobian.swapaxes(0, 1))
        fields = model.fields(parameters)
        shapes = model.device.error_shapes(parameters[model.device_slice], fields, model.bands)
        self.shapes = (shapes * prediction.gains[..., None]).swapaxes(0, 1).copy()
        light = prediction.light.clip(0)
        self.noise_terms = np.array([np.square(prediction.readings), light, np.ones_like(light)])
        self.counted = model.counted(prediction.readings)
        self.kept = self.counted & (np.abs(self.residuals) < OUTLIER_SIGMAS * self.sigmas())

    def variances(self) -> Real:
        """(S, N) the part of each reading's variance that it shares with no other."""
        # At a dark port the model's error shows only through its square.
        dark = np.square(self.prediction.gains * self.model_error**2)
        return np.tensordot(self.noise**2, self.noise_terms, 1) + dark

    def sigmas(self) -> Real:
        """(S, N) to judge residuals by: with the model's stated error, which no misfit inflates."""
        stated = self.model.device.model_error
        modelled = stated**2 * np.square(self.shapes).sum(axis=2).T
        dark = np.square(self.prediction.gains * 2 * stated**2)
        return np.sqrt(np.tensordot(self.noise**2, self.noise_terms, 1) + modelled + dark)

    def solve(self, kept: NDArray[np.bool_]) -> tuple[Real, tuple[Real, bool]]:
        """The Gauss–Newton step on some of the readings, and the factored curvature."""
        self.errors = _InverseCovariance(self.variances(), kept, self.model_error * self.shapes)
        self.prior_sigmas = self.model.prior_sigmas(**self.group_sigmas)
        self.weighted_jacobian = self.errors.solve(self.jacobian)
        flat = self.weighted_jacobian.reshape(-1, self.model.size)
        _, gradient, curvature = self.model.prior_terms(self.parameters, self.prior_sigmas)
        curvature += flat.T @ self.jacobian.reshape(flat.shape)
        factor = cho_factor(curvature, check_finite=False)
        self.downhill = self.residuals.T.ravel() @ flat - gradient
        return cho_solve(factor, self.downhill, check_finite=False), factor

    def reestimate(self) -> Real:
        """Update the noise, the model's error and the priors' sigmas once, and return the step.

        Each variance becomes the sum of squares that it explains, over the dof that it is left.
        """
        step, factor = self.solve(self.kept)
        self.covariance = cho_solve(factor, np.eye(self.model.size), check_finite=False)
        remaining = self.errors.solve((self.residuals.T - self.jacobian @ step)[..., None])
        explained = self.weighted_jacobian @ self.covariance
        self.noise = self._likeliest_noise(remaining, explained)
        self.model_error = self._likeliest_model_error(remaining, explained)

        self.determined = 1 - self.covariance.diagonal() / self.prior_sigmas**2
        squares = np.square(self.parameters + step)
        for name, prior in self.model.priors.items():
            group = self.model.groups[name]
            sigma = _pooled_sigma(prior.sigma, squares[group].sum(), self.determined[group].sum())
            self.group_sigmas[name] = min(max(sigma, prior.sigma), prior.max_sigma)
        return step

    def _likeliest_noise(self, remaining: Real, explained: Real) -> Real:
        errors = self.errors
        free = errors.weights[..., 0] - (errors.spanned * errors.scaled).sum(axis=2)
        free -= np.einsum("nsp,nsp->ns", explained, self.weighted_jacobian)
        variances, noise = self.variances(), self.noise
        squares, dofs = (remaining[..., 0].T * variances) ** 2, free.T * variances
        # The three kinds of noise are much alike, so their shares take many rounds to settle.
        for _ in range(_NOISE_ROUNDS):
            now = variances + np.tensordot(noise**2 - self.noise**2, self.noise_terms, 1)
            explains = noise**4 * np.tensordot(self.noise_terms, squares / now**2)
            dof = noise**2 * np.tensordot(self.noise_terms, dofs / now)
            explains[0] += _PRIOR_WEIGHT * _USUAL_NOISE**2
            dof[0] += _PRIOR_WEIGHT
            noise = np.sqrt(explains / dof.clip(1e-12)).clip(_NOISE_LEAST, _NOISE_MOST)
            noise[0] = self.stated_noise or noise[0]
        return noise

    def _likeliest_model_error(self, remaining: Real, explained: Real) -> float:
        shapes, stated = self.model_error * self.shapes, self.model.device.model_error
        across = shapes.swapaxes(1, 2)
        absorbed = np.vdot(across @ explained, across @ self.weighted_jacobian)  # by the parameters
        dof = float(np.vdot(self.errors.spanned, shapes) - absorbed)
        squares = self.model_error**2 * np.square(across @ remaining).sum()
        # A lucky fit must not shrink it far, while a poor one may need much more.
        return float(np.clip(_pooled_sigma(stated, squares, dof), stated / 3, 30 * stated))

    def advance(self, step: Real) -> bool:
        """Take as much of a step as lowers the cost."""

        def cost(parameters: Real, prediction: Prediction) -> float:
            prior_cost = self.model.prior_terms(parameters, self.prior_sigmas)[0]
            return prior_cost + self.errors.cost(self.model.measured - prediction.readings)

        before = cost(self.parameters, self.prediction)
        for share in (1, 0.3, 0.1, 0.02):
            trial = self.parameters + share * step
            try:
                prediction = self.model.predict(trial, fine=True)
                if cost(trial, prediction) >= before:
                    # The cost curves: take back what the linear model did not foresee.
                    bend = (prediction.readings - self.prediction.readings).T
                    bend -= self.jacobian @ (share * step)
                    trial -= self.covariance @ np.tensordot(bend, self.weighted_jacobian)
                    prediction = self.model.predict(trial, fine=True)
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
            step[self.model.groups["row level"]] = 0  # shares do not depend on it
            predicted[folds == fold] += self.prediction.jacobian[folds == fold] @ step
        return predicted


def refine(model: ForwardModel, parameters: Real, noise: float | None = None) -> Posterior:
    """The posterior near a local minimum (P,). `noise` is a stated share of each reading."""
    try:
        fit, converged = _Refinement(model, parameters, noise), False
    except OutsideModel:
        # The minimum lies at the tables' edge, and the grid puts the drawn walls just beyond it.
        if np.abs(parameters[model.device_slice]).max() < 1:
            raise
        inside = parameters.copy()
        inside[model.device_slice] *= 0.9
        return refine(model, inside, noise)
    for number in range(_MOST_ROUNDS):
        kept = fit.kept
        if number >= _HOPELESS_ROUND and kept.sum() < _HOPELESS_KEPT * fit.counted.sum():
            break
        fit.reestimate()  # twice, as it costs less than a new Jacobian
        step = fit.reestimate()
        gain = float(fit.downhill @ step)
        moved = fit.advance(step)
        # The derivatives are good to a percent or so, which stops a fit just short of the bottom.
        converged = gain < (1 if moved else np.sqrt(model.size).item())
        if not moved or (converged and (kept == fit.kept).all()):
            break
    pulls = fit.shapes.swapaxes(1, 2) @ fit.errors.solve(fit.residuals.T[..., None])
    return Posterior(
        parameters=fit.parameters,
        covariance=fit.covariance,
        prior_sigmas=fit.prior_sigmas,
        noise=fit.noise,
        model_error=fit.model_error,
        error_weights=fit.model_error**2 * pulls[..., 0],
        light=fit.prediction.light,
        predicted=fit.prediction.readings,
        sigmas=fit.sigmas(),
        counted=fit.counted,
        kept=fit.kept,
        dof=max(float(fit.kept.sum() - fit.determined.sum()), 1.0),
        converged=converged,
        left_out=fit.left_out(),
    )


def _pooled_sigma(assumed: float, squares: float, dof: float) -> float:
    return float(np.sqrt((_PRIOR_WEIGHT * assumed**2 + squares) / (_PRIOR_WEIGHT + max(dof, 0))))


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
        rms: Root-mean-square error of the ports' shares of each row.
        left_out_rms: The same for rows left out of the fit, noise included.
        misfit: The rms distance of a row's amplitudes from the fit's, both of unit norm.
        left_out_misfit: The same for rows left out of the fit, by their median.
        left_out_growth: That over the same for the rows in the fit. Plenty of rows bring it to 1.
        needs_more_rows: Whether it fails only on the rows left out of it.
        faults: Why the fit is refused; empty if it passes.
    """

    readings: Readings
    fitted: Real
    residuals: Real
    outliers: NDArray[np.bool_]
    chi_square: float
    dof: float
    noise: float
    rms: float
    left_out_rms: float
    misfit: float
    left_out_misfit: float
    left_out_growth: float
    needs_more_rows: bool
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


def assess(model: ForwardModel, fit: Posterior, noise: float | None) -> Goodness:
    """Test a fit against its readings. `noise` is the share that the user stated, if any."""
    residuals = np.where(fit.counted, (model.measured - fit.predicted) / fit.sigmas, np.nan)
    outliers = fit.counted & ~fit.kept
    chi_square = float(np.square(residuals[fit.kept]).sum() / fit.dof)
    faults = list(_faults(model, fit, residuals, chi_square, noise))

    measured = np.where(fit.counted, model.measured, np.nan)[model.lit]
    fitted, left_out = (misfits(one[model.lit], measured) for one in (fit.predicted, fit.left_out))
    # Set amplitudes are planned to be just enough, and random heater drives are not.
    growth = np.median(left_out) / max(np.median(fitted), model.device.model_error)
    most = _MOST_LEFT_OUT if model.device.priors else _MOST_LEFT_OUT_OF_RETRIM
    needs_more_rows = bool(model.launch and not faults and growth > most)
    if needs_more_rows:
        faults.append(f"rows left out of it miss {growth:.1f} times as far as those in it")

    def rms(predicted: Real) -> float:
        used = fit.kept & model.lit[:, None]
        measured, predicted = (
            values * used / (values * used).sum(axis=1, keepdims=True).clip(1e-12)
            for values in (model.measured.clip(0), predicted.clip(0))
        )
        return float(np.sqrt(np.square(measured - predicted).sum() / max(1, used.sum())))

    return Goodness(
        readings=model.readings,
        fitted=fit.predicted * model.unit,
        residuals=residuals,
        outliers=outliers,
        chi_square=chi_square,
        dof=fit.dof,
        noise=float(fit.noise[0]),
        rms=rms(fit.predicted),
        left_out_rms=rms(fit.left_out),
        misfit=_rms(fitted),
        left_out_misfit=float(np.median(left_out)),
        left_out_growth=float(growth),
        needs_more_rows=needs_more_rows,
        faults=tuple(faults),
    )


def _faults(
    model: ForwardModel, fit: Posterior, residuals: Real, chi_square: float, noise: float | None
) -> Iterator[str]:
    outliers, counted = fit.counted & ~fit.kept, fit.counted
    if outliers.sum() > max(1, _MOST_OUTLIERS * counted.sum()):
        overall = np.nanmean(np.square(residuals))
        yield f"χ² is {overall:.0f} a reading, and {outliers.sum()} of {counted.sum()} miss by far"
    if chi_square > _MOST_CHI_SQUARE:
        yield f"χ² is {chi_square:.1f} per degree of freedom, against {_MOST_CHI_SQUARE:g}"
    if noise is None and fit.noise[0] >= _MOST_NOISE and chi_square > _NOISY_CHI_SQUARE:
        yield f"the readings scatter by more than {_MOST_NOISE:.0%}"
    # A port that is wrong throughout is no run of bad luck.
    for port in np.flatnonzero(_too_many(outliers, counted)):
        yield f"{outliers[:, port].sum()} readings of out_{port} miss by far"
    rows = outliers.sum(axis=1) > _MOST_AT_ONE_PORT * counted.sum(axis=1)
    lit = model.amplitudes != 0
    for port in np.flatnonzero(_too_many(rows[:, None] & lit, lit, 0.5)):
        yield f"most rows that light input {port} miss by far"
    # Enough background, or a wild enough device, would explain any readings.
    dark = 1 - fit.light[counted].sum() / fit.predicted[counted].sum()
    if not _LEAST_BACKGROUND <= dark <= _MOST_BACKGROUND:
        yield f"it needs {dark:.0%} of the power to be background"
    for name, prior in model.device.priors.items():
        if prior.sigma < prior.max_sigma <= fit.prior_sigmas[model.groups[name]][0]:
            yield f"it needs a spread of over {prior.max_sigma:.2g} in {name}, far from the design"


def _too_many(
    bad: NDArray[np.bool_], among: NDArray[np.bool_], share: float = _MOST_AT_ONE_PORT
) -> NDArray[np.bool_]:
    return bad.sum(axis=0) > np.maximum(1, share * among.sum(axis=0))
