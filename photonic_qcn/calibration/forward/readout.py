"""The forward model: the readings that a device gives between the lab's ports.

Shapes, here and in the rest of the engine: S probes, L inputs, N outputs, W wavelengths and
P parameters. A "band" is an index into the wavelengths.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.solver.arrays import Complex, Integers, Real

_GAINS_REACH = 0.7  # a row's level further from the rest than this is not the ports' doing
DB = np.log(10) / 10  # gains are natural logarithms of power


class Prior(NamedTuple):
    """A group of parameters that are normal about their start.

    The data may widen `sigma` as far as `max_sigma`, so a poor process does not bias the fit.
    """

    size: int
    sigma: float
    max_sigma: float


class Response(NamedTuple):
    """S probes' powers at N outputs, and how they change.

    Attributes:
        powers: (S, N).
        jacobian: (S, N, P) derivatives in the device's parameters.
        field_derivatives: (S, N, L); scaling input i's field by 1 + x adds 2 Re(x d_i) to a power.
    """

    powers: Real
    jacobian: Real
    field_derivatives: Complex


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
        """The response to fields (S, L) at `bands` (S,). Unless `fine`, it may be approximate."""
        ...

    def error_shapes(self, parameters: Real, fields: Complex, bands: Integers) -> Real:
        """(S, N, K) changes of each output's powers from K unit errors of the model at it."""
        ...

    def mirrored(self, parameters: Real) -> Real:
        """The parameters with their detunings negated."""
        ...


class Launched(NamedTuple):
    """The amplitudes (S, L) launched, and their logarithms' derivatives (S, L, Q) in each group."""

    amplitudes: Complex
    log_derivatives: dict[str, Complex]


class Launch(Protocol):
    """How the lab's settings become light at the inputs, where they are not taken as set.

    Attributes:
        priors: Its own groups of parameters, and any of the forward model's that it knows better.
    """

    priors: dict[str, Prior]

    def launch(self, parts: dict[str, Real], readings: Readings) -> Launched:
        """The light of each row, for the parameters in each group."""
        ...


class OutsideModel(ValueError):
    """Parameters for which the device has no model."""


@dataclass(frozen=True)
class Constraints:
    """Measurements made elsewhere: `rows` (H, P) · device parameters = `values` (H,) ± 1."""

    rows: Real
    values: Real


class Prediction(NamedTuple):
    """Readings (S, N), their derivatives (S, N, P), and the part of them that is the probes' light.

    `gains` (S, N) take the device's powers to that light.
    """

    readings: Real
    jacobian: Real
    light: Real
    gains: Real


class ForwardModel:
    """The model of a set of readings, in units of a typical row's total.

    Beside the device's parameters it has the ports' gains, each input's phase and a level at each
    wavelength, a ripple of the gains from one wavelength to the next, each row's own level (the
    laser drifts and fibres are moved) and each detector's background. A `launch` adds the
    parameters of the heaters that prepare the light.

    Attributes:
        unit: The readings' own unit per unit of this model.
        bands: (S,) each row's wavelength, as an index into the device's.
        present: (S, N) which readings exist.
        measured: (S, N) the readings in this model's unit, and 0 where there is none.
        lit: (S,) the rows that launch any light.
        priors: Each group of parameters, in the order of the vector; the device's come first.
        groups: Where each of those groups lies in the vector.
        device_slice: Where all the device's parameters lie.
    """

    def __init__(
        self,
        device: Device,
        readings: Readings,
        constraints: Constraints | None = None,
        launch: Launch | None = None,
    ) -> None:
        self.device, self.readings, self.launch = device, readings, launch
        self.bands: Integers = np.unique(readings.wavelengths_um, return_inverse=True)[1]
        rows, inputs, outputs = len(self.bands), device.n_inputs, device.n_outputs
        self.n_bands = int(self.bands.max()) + 1
        launched = np.square(np.abs(readings.amplitudes)).sum(axis=1)
        self.lit = launched > 0
        self.launched = float(np.median(launched[self.lit]))
        self.amplitudes = readings.amplitudes / np.sqrt(self.launched)
        self.present = np.isfinite(readings.powers)
        self.unit = float(np.median(np.nansum(readings.powers, axis=1)[self.lit]))
        self.measured = np.where(self.present, readings.powers, 0) / self.unit

        # Each starts at what a careful lab achieves, and may widen to what a rough one does.
        rippled = self.n_bands if self.n_bands > 1 else 0
        self.priors = device.priors | {
            "input gain": Prior(inputs, 2 * DB, 10 * DB),
            "output gain": Prior(outputs, 2 * DB, 10 * DB),
            "level": Prior(self.n_bands, 20 * DB, 20 * DB),
            "phase": Prior(self.n_bands * inputs, np.pi, np.pi),
            "input ripple": Prior(rippled * inputs, 0.05 * DB, 3 * DB),
            "output ripple": Prior(rippled * outputs, 0.05 * DB, 3 * DB),
            "row level": Prior(rows, 0.01 * DB, 5 * DB),
            "shared background": Prior(1, 0.002, 0.05),
            "background": Prior(outputs, 0.001, 0.02),
        }
        self.priors |= launch.priors if launch else {}
        ends = np.cumsum([prior.size for prior in self.priors.values()])
        self.groups = {
            name: slice(end - prior.size, end)
            for (name, prior), end in zip(self.priors.items(), ends, strict=True)
        }
        self.size = int(ends[-1])
        self.device_slice = slice(self.groups["input gain"].start)
        unconstrained = Constraints(np.empty((0, self.device_slice.stop)), np.empty(0))
        self.constraints = constraints or unconstrained

    def prior_sigmas(self, **changed: float) -> Real:
        """(P,) each parameter's prior standard deviation."""
        values = [changed.get(name, prior.sigma) for name, prior in self.priors.items()]
        return np.repeat(values, [prior.size for prior in self.priors.values()])

    def prior_terms(self, parameters: Real, prior_sigmas: Real) -> tuple[float, Real, Real]:
        """The χ² of the priors and constraints, half its gradient, and half its curvature."""
        gradient = parameters / prior_sigmas**2
        gradient[self.groups["phase"]] = 0  # any phase is as likely; the spread only steadies steps
        rows, device = self.constraints.rows, self.device_slice
        residuals = rows @ parameters[device] - self.constraints.values
        cost = float(parameters @ gradient + residuals @ residuals)
        gradient[device] += residuals @ rows
        curvature = np.diag(prior_sigmas**-2.0)
        curvature[device, device] += rows.T @ rows
        return cost, gradient, curvature

    def parts(self, parameters: Real) -> dict[str, Real]:
        """The parameters (P,) of each group."""
        return {name: parameters[where] for name, where in self.groups.items()}

    def ports(self, parameters: Real) -> tuple[Complex, Real, Real]:
        """Input gains (W, L), output gains with the level (W, N), and the background (N,)."""
        part = self.parts(parameters)
        input_gains = part["input gain"] + 2j * part["phase"].reshape(self.n_bands, -1)
        output_gains = part["output gain"] + part["level"][:, None]
        if self.n_bands > 1:
            input_gains += part["input ripple"].reshape(input_gains.shape)
            output_gains += part["output ripple"].reshape(output_gains.shape)
        background = part["shared background"] + part["background"]
        return np.exp(input_gains / 2), np.exp(output_gains), background

    def fields(self, parameters: Real) -> Complex:
        """(S, L) what reaches the input guides."""
        return self._launched(parameters).amplitudes * self.ports(parameters)[0][self.bands]

    def _launched(self, parameters: Real) -> Launched:
        if self.launch is None:
            return Launched(self.amplitudes, {})
        amplitudes, derivatives = self.launch.launch(self.parts(parameters), self.readings)
        return Launched(amplitudes / np.sqrt(self.launched), derivatives)

    def predict(self, parameters: Real, *, fine: bool) -> Prediction:
        """The readings at these parameters (P,), and their Jacobian."""
        input_gains, output_gains, background = self.ports(parameters)
        amplitudes, log_derivatives = self._launched(parameters)
        fields, where = amplitudes * input_gains[self.bands], self.groups
        response = self.device.respond(parameters[self.device_slice], fields, self.bands, fine)
        gains = output_gains[self.bands] * np.exp(parameters[where["row level"], None])
        light = gains * response.powers
        field_derivatives = gains[..., None] * response.field_derivatives

        jacobian = np.zeros((*light.shape, self.size))
        jacobian[..., self.device_slice] = gains[..., None] * response.jacobian
        jacobian[..., where["input gain"]] = field_derivatives.real
        jacobian[..., where["shared background"]] = 1
        for name, derivatives in log_derivatives.items():
            jacobian[..., where[name]] = (2 * field_derivatives @ derivatives).real
        row, output = np.arange(len(light))[:, None], np.arange(light.shape[1])[None]
        band = self.bands[:, None]
        jacobian[row, output, where["output gain"].start + output] = light
        jacobian[row, output, where["level"].start + band] = light
        jacobian[row, output, where["row level"].start + row] = light
        jacobian[row, output, where["background"].start + output] = 1
        per_input = band[..., None] * fields.shape[1] + np.arange(fields.shape[1])
        cells = (row[..., None], output[..., None])
        jacobian[*cells, where["phase"].start + per_input] = -2 * field_derivatives.imag
        if self.n_bands > 1:
            jacobian[*cells, where["input ripple"].start + per_input] = field_derivatives.real
            per_output = band * output.size + output
            jacobian[row, output, where["output ripple"].start + per_output] = light
        return Prediction(light + background, jacobian, light, gains)

    def counted(self, predicted: Real) -> NDArray[np.bool_]:
        """(S, N) the readings that bear on a prediction. A clipped one is only a bound."""
        return self.present & (self.readings.clipping * (predicted - self.measured) <= 0)

    def start(self, device_parameters: Real) -> Real:
        """All parameters, with the levels and phases that suit the device's."""
        parameters, effects = np.zeros(self.size), self.device.effects(device_parameters)
        parameters[self.device_slice] = device_parameters
        phases = parameters[self.groups["phase"]].reshape(self.n_bands, -1)
        for band in np.unique(self.bands[self.lit]):
            rows = (self.bands == band) & self.lit
            probes, measured = self.amplitudes[rows], self.measured[rows]
            single_input = effects[band].diagonal(0, 1, 2).real
            incoherent = np.abs(probes) ** 2 @ single_input.T * self.present[rows]
            row_levels = measured.sum(axis=1).clip(1e-9) / incoherent.sum(axis=1).clip(1e-9)
            level = np.median(row_levels)
            parameters[self.groups["level"].start + band] = np.log(level)
            offsets = np.log((row_levels / level).clip(1e-3))
            parameters[self.groups["row level"]][rows] = offsets * (np.abs(offsets) > _GAINS_REACH)
            interference = measured / row_levels[:, None] - incoherent
            phases[band] = _input_phases(probes, interference, effects[band])
        return parameters


def _input_phases(probes: Complex, interference: Real, effects: Complex) -> Real:
    """(L,) the phases that best match each pair's expected fringe to the interference (S, N).

    This is angular synchronisation: the leading eigenvector of the pairs' phase differences.
    """
    pairs = probes.conj()[:, :, None] * probes[:, None, :]
    links = (np.tensordot(interference, effects, 1) * pairs).sum(axis=0)
    np.fill_diagonal(links, 0)
    if not links.any():
        return np.zeros(len(links))
    weights = np.abs(links).sum(axis=1).clip(1e-12) ** -0.5
    vector = np.linalg.eigh(weights[:, None] * links * weights)[1][:, -1]
    return np.angle(vector * vector[0].conj())
