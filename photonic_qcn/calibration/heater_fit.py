"""A lone heater on one arm of a Mach-Zehnder: its power for π, its curvature and its resistance.

With x = P / P_π, the heater adds the phase φ = π(x + a·x² + …), as in the input stage. A current
or a voltage stands for the power that it would give at the cold resistance, so a depends on the
kind of drive. One port reads A + B·cos(φ + φ0). Of two ports the share is fitted, which the laser's
drift leaves alone; unequal detectors divide it by 1 + C·cos(φ + φ0).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from photonic_qcn import lazy
from photonic_qcn.chip.input_stage import Drive
from photonic_qcn.lab.drive_sweep import DriveSweep
from photonic_qcn.solver.arrays import Real

_LEAST_DRIVES = 15  # about twice the unknowns
_MOST_FITTED = 400  # rows; the search for a start takes no more
# Of the terms in x³ and x⁴. A short sweep does not show them, but they must widen its intervals.
_HIGHER_SIGMAS = (0.005, 0.0005)
_DROPOUT, _MOST_DROPOUTS = 0.2, 0.1  # a miss, of the fringe's swing; and a share of the rows
_MOST_MISFIT = 0.1  # rms, of the fringe's swing
_LEAST_VISIBILITY = 0.2  # a Mach-Zehnder of two 5% couplers would still show more at one port
_MOST_STEP_RAD = 2.0  # between neighbouring drives
_MOST_ERROR = 0.1  # of P_π
_MOST_CURVATURE = 0.3  # a filament at 600 K stays below this
_PI_POWERS_MW = (0.1, 3000.0)  # from suspended silicon to well over any glass
_RESISTANCES_OHM = (2.0, 1e5)
_MOST_RESISTANCE_SCATTER = 0.1
_METER_ERROR = 1e-3  # of a resistance: a source meter's own, which no scatter shows


class Measured(NamedTuple):
    """A value and one standard deviation of it."""

    value: float
    error: float


@dataclass(frozen=True)
class HeaterFit:
    """One heater. Each `_error` is one standard deviation.

    Attributes:
        drive: What the source set. `pi_drive` and `drives` are in its unit: mW, mA or V.
        pi_drive: The drive for P_π, the power that would give π if the first slope held.
        pi_power_mw: P_π; None for a current or a voltage without a resistance.
        curvature: a.
        resistance_ohm: When cold, leads included; None if the table does not give it.
        span_rad: The phase that the sweep covers.
        rms: Of the misfit, as a share of the fringe's swing.
        left_out: The drives of a few readings that lie far off the fringe.
        drives: (S,) rising.
        measured: (S,) the cross share, or one port's power over its largest; `fitted` likewise.
    """

    name: str
    drive: Drive
    pi_drive: float
    pi_drive_error: float
    pi_power_mw: float | None
    pi_power_error: float | None
    curvature: float
    curvature_error: float
    resistance_ohm: float | None
    resistance_error: float | None
    span_rad: float
    rms: float
    left_out: list[float]
    drives: Real
    measured: Real
    fitted: Real


def fit_heater(name: str, sweep: DriveSweep) -> HeaterFit:
    """Fit a sweep, or refuse it with the likely cause."""
    drives, signal = _usable_rows(sweep)
    power = 1 if sweep.drive == "power" else 2
    heats = (drives / drives[-1]) ** power
    fringe = _Fringe(heats, signal, has_gain=len(sweep.light) > 1)
    parameters, errors = fringe.fit()
    fitted = fringe.signal(parameters)
    kept = np.abs(fitted - signal) < _DROPOUT * np.ptp(fitted)
    left_out = drives[~kept] if np.mean(~kept) <= _MOST_DROPOUTS else drives[:0]
    top = drives[-1]
    if left_out.size:
        drives, signal = drives[kept], signal[kept]
        fringe = replace(fringe, heats=heats[kept], readings=signal)
        parameters, errors = fringe.fit()
    turns, curvature = parameters[[0, 2]]
    fitted, phases = fringe.signal(parameters), fringe.phases(parameters)
    rms = float(np.sqrt(np.mean((fitted - signal) ** 2)) / max(np.ptp(fitted), 1e-12))
    _require_a_fringe(sweep, fitted, phases, rms)
    share = errors[0] / turns
    is_too_curved = abs(curvature) > _MOST_CURVATURE
    # Over a whole fringe, a wild curvature is the cause of a poor P_π and not its effect.
    if not share < _MOST_ERROR and not (is_too_curved and np.ptp(phases) > 2 * np.pi):
        raise ValueError(
            f"{sweep.path} does not determine the power for π (± {share:.0%}); sweep over a whole "
            "fringe, in more steps"
        )
    if is_too_curved:
        raise ValueError(
            f"{sweep.path} gives a curvature that no filament has; check "
            f"that the drives are the heater's {sweep.drive}, and that the source is not at a limit"
        )

    pi_drive, resistance = top / turns ** (1 / power), _cold_resistance(sweep)
    pi_power = _pi_power(sweep, Measured(pi_drive, pi_drive * share / power), resistance)
    return HeaterFit(
        name=name,
        drive=sweep.drive,
        pi_drive=float(pi_drive),
        pi_drive_error=float(pi_drive * share / power),
        pi_power_mw=pi_power.value if pi_power else None,
        pi_power_error=pi_power.error if pi_power else None,
        curvature=float(curvature),
        curvature_error=float(errors[2]),
        resistance_ohm=resistance.value if resistance else None,
        resistance_error=resistance.error if resistance else None,
        span_rad=float(np.ptp(phases)),
        rms=rms,
        left_out=left_out.tolist(),
        drives=drives,
        measured=signal,
        fitted=fitted,
    )


@dataclass(frozen=True)
class _Fringe:
    """Heats run up to 1. The parameters are x there, φ0, the terms in x² to x⁴, A, B and C."""

    heats: Real
    readings: Real
    has_gain: bool

    def phases(self, parameters: Real) -> Real:
        turns, offset, a, b, c = parameters[:5]
        x = turns * self.heats
        return offset + np.pi * x * (1 + a * x + b * x**2 + c * x**3)

    def signal(self, parameters: Real) -> Real:
        level, swing, gain = parameters[5:]
        cosine = np.cos(self.phases(parameters))
        return (level + swing * cosine) / (1 + self.has_gain * gain * cosine)

    def fit(self) -> tuple[Real, Real]:
        """The parameters and their errors."""
        parameters, count = self._start(), len(self.heats)
        bounds = ([1e-3, *[-np.inf] * 6, -0.99], [*[np.inf] * 7, 0.99])

        def residuals(trial: Real, noise: float) -> Real:
            priors = trial[[3, 4, 7]] / [*_HIGHER_SIGMAS, 1.0]
            return np.r_[(self.signal(trial) - self.readings) / noise, priors]

        for _ in range(2):  # the first pass finds the noise that the second weighs the priors by
            noise = max(np.std(self.signal(parameters) - self.readings), 1e-5)
            found = lazy.scipy.optimize.least_squares(
                residuals, parameters, x_scale="jac", bounds=bounds, args=(noise,)
            )
            parameters = found.x
        # A detector's noise grows with its light, so each row stands for its own variance.
        influence = np.linalg.pinv(found.jac)
        leverage = np.einsum("sp,ps->s", found.jac, influence)[:count]
        sigmas = np.r_[found.fun[:count] / (1 - leverage).clip(0.05), 1, 1, 1]
        return parameters, np.linalg.norm(influence * sigmas, axis=1)

    def _start(self) -> Real:
        """The best plain cosine on a grid of frequencies and chirps."""
        rows = np.unique(np.linspace(0, len(self.heats) - 1, _MOST_FITTED).astype(int))
        heats, readings = self.heats[rows], self.readings[rows]
        most = min(len(np.unique(heats)) / 2, 40)
        turns, chirps = (
            grid.ravel() for grid in np.meshgrid(np.arange(0.3, most, 0.1), np.arange(-3, 4) / 10)
        )
        angles = np.pi * turns[:, None] * heats * (1 + chirps[:, None] * heats)
        basis = np.stack([np.ones_like(angles), np.cos(angles), -np.sin(angles)], axis=2)
        weights = np.linalg.pinv(basis) @ readings
        best = np.square(np.einsum("gsk,gk->gs", basis, weights) - readings).sum(axis=1).argmin()
        level, wave = weights[best, 0], complex(*weights[best, 1:])
        curvature = chirps[best] / turns[best]
        return np.array([turns[best], np.angle(wave), curvature, 0, 0, level, abs(wave), 0])


def _usable_rows(sweep: DriveSweep) -> tuple[Real, Real]:
    """The drives' sizes in rising order, and the signal at each."""
    drives, ports = np.abs(sweep.electrical[sweep.drive]), sweep.light
    if len(ports) > 1:
        total = ports["cross"] + ports["bar"]
        signal = ports["cross"] / np.where(total > 0, total, np.nan)
    else:
        (powers,) = ports.values()
        signal = powers / max(np.nanmax(powers), 1e-300)
    order = np.argsort(drives, kind="stable")
    order = order[np.isfinite(drives + signal)[order]]
    if (count := len(np.unique(drives[order]))) < _LEAST_DRIVES:
        raise ValueError(
            f"{sweep.path} has readings at {count} different drives, and a heater needs "
            f"{_LEAST_DRIVES}; sweep over a whole fringe in 40 steps or so"
        )
    return drives[order], signal[order]


def _require_a_fringe(sweep: DriveSweep, fitted: Real, phases: Real, rms: float) -> None:
    # Of a share, either port may be the one that goes dark.
    level = min(fitted.max(), 1 - fitted.min()) if len(sweep.light) > 1 else fitted.max()
    if np.ptp(fitted) < _LEAST_VISIBILITY * level or rms > _MOST_MISFIT:
        raise ValueError(
            f"the light in {sweep.path} follows no fringe of the heater's {sweep.drive}; check "
            "the channels, the heater's bonds and the fibres, or sweep further in finer steps"
        )
    if np.ptp(phases) < np.pi:
        raise ValueError(
            f"{sweep.path} covers less than π of phase; sweep on until the light has passed "
            "through both a maximum and a minimum"
        )
    if np.abs(np.diff(phases)).max() > _MOST_STEP_RAD:
        raise ValueError(f"{sweep.path} steps too far to follow the fringes; take finer steps")


def _cold_resistance(sweep: DriveSweep) -> Measured | None:
    """A resistance that is given once, or else a straight line taken back to no power."""
    columns = sweep.electrical
    if "resistance" in columns:
        ohms = columns["resistance"]
    elif {"current", "voltage"} <= columns.keys():
        milliamps = np.abs(columns["current"])
        # A meter's offset spoils the ratio of small readings.
        milliamps = np.where(milliamps > 0.3 * np.nanmax(milliamps), milliamps, np.nan)
        ohms = 1e3 * np.abs(columns["voltage"]) / milliamps
    else:
        return None
    heats = np.abs(columns[sweep.drive]) ** (1 if sweep.drive == "power" else 2)
    if {"current", "voltage"} <= columns.keys():
        heats = np.abs(columns["current"] * columns["voltage"])
    seen = np.isfinite(ohms + heats)
    cold, error, scatter = np.median(ohms[np.isfinite(ohms)]) if seen.any() else 0.0, 0.0, 0.0
    if len(np.unique(heats[seen])) > 4 and np.ptp(ohms[seen]):
        line, covariance = np.polyfit(heats[seen], ohms[seen], 1, cov=True)
        cold, error = line[1], np.hypot(np.sqrt(covariance[1, 1]), _METER_ERROR * line[1])
        scatter = np.std(ohms[seen] - np.polyval(line, heats[seen]))
    if not _RESISTANCES_OHM[0] <= cold <= _RESISTANCES_OHM[1]:
        raise ValueError(
            f"{sweep.path} gives a resistance of {cold:.3g} Ω, which no heater has; check the "
            "units of its columns, and that the heater is neither open nor shorted"
        )
    if scatter > _MOST_RESISTANCE_SCATTER * cold:
        raise ValueError(
            f"the resistance in {sweep.path} jumps by {scatter / cold:.0%} from row to row; "
            "check the probes' contact"
        )
    return Measured(float(cold), float(error))


def _pi_power(sweep: DriveSweep, drive: Measured, ohms: Measured | None) -> Measured | None:
    if sweep.drive == "power":
        value, error = drive
    elif ohms is None:
        return None
    else:
        per_square = 1e-3 * ohms.value if sweep.drive == "current" else 1e3 / ohms.value
        value = per_square * drive.value**2
        error = value * np.hypot(2 * drive.error / drive.value, ohms.error / ohms.value)
    if not _PI_POWERS_MW[0] <= value <= _PI_POWERS_MW[1]:
        raise ValueError(
            f"{sweep.path} gives {value:.3g} mW for π, which no heater needs; check the unit of "
            "its drives"
        )
    return Measured(float(value), float(error))
