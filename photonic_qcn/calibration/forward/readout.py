"""A device between the lab's ports: every unknown in one vector, and the readings it predicts."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.solver.arrays import Complex, Integers, Real

_GAINS_REACH = 0.7  # a row's level further from the rest than this is not the ports' doing
_DB = np.log(10) / 10  # gains are natural logarithms of power


class Prior(NamedTuple):
    """A group of parameters that are normal about their start.

    The data may widen `spread` as far as `widest`, so a poor process does not bias the fit.
    """

    size: int
    spread: float
    widest: float


class Response(NamedTuple):
    """S probes' powers at N outputs, and how they change.

    Attributes:
        powers: (S, N).
        slopes: (S, N, P) derivatives in the device's parameters.
        pulls: (S, N, L); scaling input i's field by 1 + x adds 2 Re(x · pull) to a power.
    """

    powers: Real
    slopes: Real
    pulls: Complex


class Device(Protocol):
    """A model with P parameters, all zero as designed, at W wavelengths.

    Attributes:
        model_error: Root-mean-square error of the model in an element of the transfer matrix.
        unknowns: How many numbers the readings must outnumber, apart from the lab's own.
    """

    n_inputs: int
    n_outputs: int
    priors: dict[str, Prior]
    model_error: float
    unknowns: int

    def effects(self, parameters: Real) -> Complex:
        """(W, N, L, L): the power at output j is ψ†E_jψ."""
        ...

    def single_input_powers(self, candidates: Real) -> Real:
        """(B, W, N, L) powers from each input alone, for B sets of parameters."""
        ...

    def respond(self, parameters: Real, fields: Complex, bands: Integers, fine: bool) -> Response:
        """The response to fields (S, L) at the wavelengths numbered `bands` (S,)."""
        ...

    def error_shapes(self, parameters: Real, fields: Complex, bands: Integers) -> Real:
        """(S, N, K) changes of each output's powers from K unit errors of the model at it."""
        ...

    def mirrored(self, parameters: Real) -> Real:
        """The parameters with their detunings negated."""
        ...


class OutsideModel(ValueError):
    """Parameters for which the device has no model."""


@dataclass(frozen=True)
class Hints:
    """Measurements made elsewhere: `rows` (H, P) · device parameters = `values` (H,) ± 1."""

    rows: Real
    values: Real


class Prediction(NamedTuple):
    """Readings (S, N), their derivatives (S, N, P), and the part of them that is the probes' light.

    `gains` (S, N) take the device's powers to that light.
    """

    readings: Real
    slopes: Real
    light: Real
    gains: Real


class Bench:
    """The model of a set of readings, in units of a typical row's total.

    Beside the device's parameters it has the ports' gains, each input's phase and a level at each
    wavelength, a ripple of the gains from one wavelength to the next, each row's own level (the
    laser drifts and fibres are moved) and each detector's background.

    Attributes:
        unit: The readings' own unit per unit of this model.
        bands: (S,) each row's wavelength, as an index into the device's.
        fitted: (S, N) which readings exist.
    """

    def __init__(self, device: Device, readings: Readings, hints: Hints | None = None) -> None:
        self.device, self.readings = device, readings
        self.bands: Integers = np.unique(readings.wavelengths_um, return_inverse=True)[1]
        rows, inputs, outputs = len(self.bands), device.n_inputs, device.n_outputs
        self.n_bands = int(self.bands.max()) + 1
        launched = np.square(np.abs(readings.amplitudes)).sum(axis=1)
        self.lit = launched > 0
        self.launched = float(np.median(launched[self.lit]))
        self.amplitudes = readings.amplitudes / np.sqrt(self.launched)
        self.fitted = np.isfinite(readings.powers)
        self.unit = float(np.median(np.nansum(readings.powers, axis=1)[self.lit]))
        self.measured = np.where(self.fitted, readings.powers, 0) / self.unit

        rippled = self.n_bands if self.n_bands > 1 else 0
        self.priors = device.priors | {
            "input gain": Prior(inputs, 2 * _DB, 10 * _DB),
            "output gain": Prior(outputs, 2 * _DB, 10 * _DB),
            "level": Prior(self.n_bands, 20 * _DB, 20 * _DB),
            "phase": Prior(self.n_bands * inputs, np.pi, np.pi),
            "input ripple": Prior(rippled * inputs, 0.05 * _DB, 3 * _DB),
            "output ripple": Prior(rippled * outputs, 0.05 * _DB, 3 * _DB),
            "row level": Prior(rows, 0.01 * _DB, 5 * _DB),
            "shared background": Prior(1, 0.002, 0.05),
            "background": Prior(outputs, 0.001, 0.02),
        }
        ends = np.cumsum([prior.size for prior in self.priors.values()])
        self.where = {
            name: slice(end - prior.size, end)
            for (name, prior), end in zip(self.priors.items(), ends, strict=True)
        }
        self.size, self.own = int(ends[-1]), slice(self.where["input gain"].start)
        self.hints = hints or Hints(np.empty((0, self.own.stop)), np.empty(0))

    def spreads(self, **changed: float) -> Real:
        """(P,) each parameter's prior standard deviation."""
        values = [changed.get(name, prior.spread) for name, prior in self.priors.items()]
        return np.repeat(values, [prior.size for prior in self.priors.values()])

    def prior_terms(self, parameters: Real, spreads: Real) -> tuple[float, Real, Real]:
        """The χ² of the priors and hints, half its gradient, and half its curvature."""
        pulled = parameters / spreads**2
        pulled[self.where["phase"]] = 0  # any phase is as likely; the spread only steadies steps
        misses = self.hints.rows @ parameters[self.own] - self.hints.values
        cost, curvature = float(parameters @ pulled + misses @ misses), np.diag(spreads**-2.0)
        pulled[self.own] += misses @ self.hints.rows
        curvature[self.own, self.own] += self.hints.rows.T @ self.hints.rows
        return cost, pulled, curvature

    def ports(self, parameters: Real) -> tuple[Complex, Real, Real]:
        """Input gains (W, L), output gains with the level (W, N), and the background (N,)."""
        part = {name: parameters[where] for name, where in self.where.items()}
        before = part["input gain"] + 2j * part["phase"].reshape(self.n_bands, -1)
        after = part["output gain"] + part["level"][:, None]
        if self.n_bands > 1:
            before += part["input ripple"].reshape(before.shape)
            after += part["output ripple"].reshape(after.shape)
        return np.exp(before / 2), np.exp(after), part["shared background"] + part["background"]

    def fields(self, parameters: Real) -> Complex:
        """(S, L) what reaches the input guides."""
        return self.amplitudes * self.ports(parameters)[0][self.bands]

    def predict(self, parameters: Real, *, fine: bool) -> Prediction:
        before, after, background = self.ports(parameters)
        fields, where = self.amplitudes * before[self.bands], self.where
        response = self.device.respond(parameters[self.own], fields, self.bands, fine)
        gains = after[self.bands] * np.exp(parameters[where["row level"], None])
        light, pulls = gains * response.powers, gains[..., None] * response.pulls

        slopes = np.zeros((*light.shape, self.size))
        slopes[..., self.own] = gains[..., None] * response.slopes
        slopes[..., where["input gain"]] = pulls.real
        slopes[..., where["shared background"]] = 1
        row, output = np.arange(len(light))[:, None], np.arange(light.shape[1])[None]
        band = self.bands[:, None]
        slopes[row, output, where["output gain"].start + output] = light
        slopes[row, output, where["level"].start + band] = light
        slopes[row, output, where["row level"].start + row] = light
        slopes[row, output, where["background"].start + output] = 1
        per_input = band[..., None] * fields.shape[1] + np.arange(fields.shape[1])
        cells = (row[..., None], output[..., None])
        slopes[*cells, where["phase"].start + per_input] = -2 * pulls.imag
        if self.n_bands > 1:
            slopes[*cells, where["input ripple"].start + per_input] = pulls.real
            slopes[row, output, where["output ripple"].start + band * output.size + output] = light
        return Prediction(light + background, slopes, light, gains)

    def counted(self, predicted: Real) -> NDArray[np.bool_]:
        """(S, N) the readings that bear on a prediction. A clipped one is only a bound."""
        return self.fitted & (self.readings.clipping * (predicted - self.measured) <= 0)

    def start(self, own: Real) -> Real:
        """All parameters, with the levels and phases that suit the device's own."""
        parameters, effects = np.zeros(self.size), self.device.effects(own)
        parameters[self.own] = own
        phases = parameters[self.where["phase"]].reshape(self.n_bands, -1)
        for band in range(self.n_bands):
            rows = (self.bands == band) & self.lit
            probes, seen, measured = self.amplitudes[rows], self.fitted[rows], self.measured[rows]
            apart = np.abs(probes) ** 2 @ effects[band].diagonal(0, 1, 2).real.T * seen
            totals = measured.sum(axis=1).clip(1e-9) / apart.sum(axis=1).clip(1e-9)
            level = np.median(totals) if rows.any() else 1.0
            parameters[self.where["level"].start + band] = np.log(level)
            apart_by = np.log((totals / level).clip(1e-3))
            far = np.abs(apart_by) > _GAINS_REACH
            parameters[self.where["row level"]][rows] = apart_by * far
            # What interference adds to the powers, matched against each pair's expected fringe.
            fringes = (measured / totals[:, None] - apart) @ effects[band].reshape(
                len(effects[0]), -1
            )
            pairs = probes.conj()[:, :, None] * probes[:, None, :]
            links = (fringes.reshape(pairs.shape) * pairs).sum(axis=0)
            np.fill_diagonal(links, 0)
            if links.any():
                weights = np.abs(links).sum(axis=1).clip(1e-12) ** -0.5
                vector = np.linalg.eigh(weights[:, None] * links * weights)[1][:, -1]
                phases[band] = np.angle(vector * vector[0].conj())
        return parameters
