"""Coupling, its dispersion and the bends' extra length, from directional couplers.

One of length L crosses the share K = sin²(κ(λ)(L + L0)) of its light. An unbalanced
Mach-Zehnder of two such couplers crosses x = 4K(1 − K)cos²(φ/2); a bare coupler crosses x = K.
With a ratio g between a device's two detectors, the measured share is gx / (gx + 1 − x). One
length cannot tell K from 1 − K, but all lengths together can.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn import lazy
from photonic_qcn.solver.arrays import Real

_LEAST_LENGTHS = 3  # two fix κ and L0, and a third tests them
_MOST_RMS = 0.05  # of the shares: above the ripple of real fibre couplers
_GAIN_SIGMA = 0.15  # of ln g from one device to the next, where the spectra cannot show it
_MOST_BEND_ANGLE = 0.45 * np.pi  # κ·L0; exchanging cross and bar adds π/2 to it
_FRINGE_SWING = 0.15  # of the share: more than ripple gives a bare coupler
_FAINT_FRINGE_SWING = 0.02  # enough where the devices are known to be Mach-Zehnders
_LEAST_FRINGE_POINTS = 24  # fewer cannot tell a fringe from noise
_LEAST_FRINGES = 0.9  # over less, a fringe's depth cannot be told from its period
_AMPLE_FRINGES = 1.2  # leaves the fitted count clear of that limit
_AMPLE_POINTS_PER_FRINGE = 16  # each point is a mean over its step, which flattens a fringe
_GROUP_INDICES = (1.0, 8.0)  # from vacuum to well above a silicon wire
_MOST_DISPERSION = 40.0  # d ln κ / d ln λ; silicon wires reach about 15 at wide gaps


@dataclass(frozen=True)
class CouplerFit:
    """Couplers of one gap. Each `_error` is one standard deviation, by the jackknife over devices.

    Attributes:
        coupling_per_um: κ at `wavelength_um`, in rad/µm.
        dispersion_per_um2: dκ/dλ, in rad/µm per µm.
        extra_length_um: L0, the coupling that the bends add.
        interferometers: Whether the devices were read as unbalanced Mach-Zehnders.
        group_index: From their fringes, if the arms' imbalance is given.
        lengths_um: (D,).
        wavelengths_um: (W,).
        measured: (D, W) cross shares; `fitted` likewise.
    """

    wavelength_um: float
    gap_um: float | None
    width_um: float | None
    coupling_per_um: float
    coupling_error: float
    dispersion_per_um2: float
    dispersion_error: float
    extra_length_um: float
    extra_length_error: float
    interferometers: bool
    group_index: float | None
    rms: float
    lengths_um: Real
    wavelengths_um: Real
    measured: Real
    fitted: Real

    def power_coupling(self, length_um: ArrayLike) -> Real:
        """The share of the light that a coupler of this length crosses."""
        return np.sin(self.coupling_per_um * (np.asarray(length_um) + self.extra_length_um)) ** 2


class _CouplerModel:
    """Parameters: κ, its slope over the window, L0, the path difference, then each ln g and φ."""

    def __init__(
        self, lengths: Real, wavelengths: Real, shares: Real, centre: float, fringes: bool
    ) -> None:
        self.lengths, self.shares, self.fringes = lengths, shares, fringes
        self.reach = float(np.abs(wavelengths - centre).max()) or 1.0
        self.offsets = (wavelengths - centre) / self.reach
        self.wavenumbers = 2 * np.pi * (1 / wavelengths - 1 / centre)

    def crossed(self, parameters: Real) -> Real:
        kappa, slope, extra, path = parameters[:4]
        gains, phases = parameters[4:].reshape(2, -1, 1)
        angles = (kappa + slope * self.offsets) * (self.lengths[:, None] + extra)
        ideal = np.sin(angles) ** 2
        if self.fringes:
            ideal = np.sin(2 * angles) ** 2 * np.cos((path * self.wavenumbers + phases) / 2) ** 2
        return np.exp(gains) * ideal / (1 + np.expm1(gains) * ideal)

    def fit(self, start: Real, used: NDArray[np.bool_]) -> tuple[Real, float, Real]:
        """The parameters, the cost, and the first three's covariance from the residuals."""
        count = len(self.lengths)
        # Ripple is smooth, so a device counts as a few readings against the priors, not as many.
        weight = 1 / (0.01 * np.sqrt(max(1, self.shares.shape[1] / (20 if self.fringes else 2))))

        def residuals(parameters: Real) -> Real:
            data = np.nan_to_num(self.crossed(parameters) - self.shares)[used]
            gains = parameters[4 : 4 + count]
            gain_sigma = 1.0 if self.fringes else _GAIN_SIGMA
            priors = np.r_[(gains - gains.mean()) / gain_sigma, gains.mean() / 0.5]
            return np.r_[weight * data.ravel(), priors, 1e-3 * (parameters - start)]

        found = lazy.scipy.optimize.least_squares(
            residuals, start, method="lm", x_scale="jac", ftol=1e-6
        )
        return found.x, found.cost, np.linalg.inv(found.jac.T @ found.jac)[:3, :3]


def fit_coupler_sweep(
    lengths_um: ArrayLike,
    wavelengths_um: ArrayLike,
    cross_shares: ArrayLike,
    wavelength_um: float,
    *,
    gap_um: float | None = None,
    width_um: float | None = None,
    imbalance_um: float | None = None,
) -> CouplerFit:
    """Fit shares cross / (cross + bar), (D, W), of D devices. Fringes mark Mach-Zehnders."""
    lengths, at = np.asarray(lengths_um, float), np.asarray(wavelengths_um, float)
    shares = np.asarray(cross_shares, float)
    if len(distinct := np.unique(lengths)) < _LEAST_LENGTHS:
        raise ValueError(
            f"a coupler sweep needs {_LEAST_LENGTHS} different lengths "
            f"and has {len(distinct)}; measure more"
        )
    path, swings, phases = _fringes(at, shares, wavelength_um)
    fringes = bool(swings.max() > _FRINGE_SWING if imbalance_um is None else imbalance_um)
    if fringes and _fringe_count(path, at) < _LEAST_FRINGES:
        raise _too_narrow(at)
    model = _CouplerModel(lengths, at, shares, wavelength_um, fringes)
    near = np.abs(model.offsets) <= np.sort(np.abs(model.offsets))[len(at) // 5]
    seen = swings if fringes else np.nanmean(shares[:, near], axis=1)
    everything, turns = np.ones(len(lengths), bool), 2 if fringes else 1

    fits = [
        model.fit(np.r_[kappa, 0, angle / kappa, path, 0 * lengths, phases], everything)
        for kappa, angle in _likely_couplings(lengths, seen, turns)
    ]
    # Evenly spaced lengths alias a stronger coupling onto a weaker one, which is the one to take.
    least = min(cost for _, cost, _ in fits)
    aliases = [one for one in fits if one[1] <= 1.2 * least + 1]
    best, _, covariance = min(aliases, key=lambda alias: abs(alias[0][0]))
    fitted = model.crossed(best)
    rms = float(np.sqrt(np.nanmean(np.square(fitted - shares))))
    if rms > _MOST_RMS:
        worst = lengths[np.nanmean(np.square(fitted - shares), axis=1).argmax()]
        raise ValueError(
            f"the coupler sweep does not fit: shares miss by {rms:.2f} rms, most at {worst:g} µm; "
            "check the lengths, and which channel is cross and which is bar"
        )
    if fringes and _fringe_count(best[3], at) < _LEAST_FRINGES:
        raise _too_narrow(at)
    if not fringes and best[0] * best[2] > _MOST_BEND_ANGLE:
        raise ValueError(
            "the coupler sweep fits only if the bends alone cross all the light, so cross and "
            "bar look swapped; exchange them"
        )

    errors = np.sqrt(covariance.diagonal())
    if (count := len(lengths)) > _LEAST_LENGTHS:
        others = np.array([model.fit(best, np.arange(count) != k)[0][:3] for k in range(count)])
        errors = np.maximum(errors, np.sqrt(count - 1) * others.std(axis=0))
    fit = CouplerFit(
        wavelength_um=wavelength_um,
        gap_um=gap_um,
        width_um=width_um,
        coupling_per_um=float(best[0]),
        coupling_error=float(errors[0]),
        dispersion_per_um2=float(best[1] / model.reach),
        dispersion_error=float(errors[1] / model.reach),
        extra_length_um=float(best[2]),
        extra_length_error=float(errors[2]),
        interferometers=fringes,
        group_index=float(best[3] / imbalance_um) if imbalance_um else None,
        rms=rms,
        lengths_um=lengths,
        wavelengths_um=at,
        measured=shares,
        fitted=fitted,
    )
    _require_physical(fit)
    return fit


def spans_a_fringe(
    wavelengths_um: Real, cross_shares: Real, wavelength_um: float, *, expected: bool
) -> bool:
    """Whether shares (D, W) resolve a whole fringe. If one is `expected`, a faint one will do."""
    path, swings, _ = _fringes(wavelengths_um, cross_shares, wavelength_um)
    least_swing = _FAINT_FRINGE_SWING if expected else _FRINGE_SWING
    count = _fringe_count(path, wavelengths_um)
    is_resolved = _AMPLE_POINTS_PER_FRINGE * count <= len(wavelengths_um)
    return bool(swings.max() > least_swing and count >= _AMPLE_FRINGES and is_resolved)


def _fringe_count(path_um: float, wavelengths_um: Real) -> float:
    return float(abs(path_um) * np.ptp(1 / wavelengths_um))


def _too_narrow(wavelengths_um: Real) -> ValueError:
    return ValueError(
        f"the Mach-Zehnders show no whole fringe in the {len(wavelengths_um)} points from "
        f"{1e3 * wavelengths_um[0]:g} to {1e3 * wavelengths_um[-1]:g} nm; sweep over more than one "
        f"fringe in {_LEAST_FRINGE_POINTS} points or more, or leave out imbalance_um if they are "
        "bare couplers"
    )


def _require_physical(fit: CouplerFit) -> None:
    """Refuse a fit that follows the readings with values that no coupler has."""
    kappa, index = fit.coupling_per_um, fit.group_index
    if index is not None and not _GROUP_INDICES[0] <= index <= _GROUP_INDICES[1]:
        raise ValueError(
            f"the fringes give a group index of {index:.3g}, which no guide has; check that "
            "imbalance_um is the arms' difference in length, in µm and above 0"
        )
    if kappa < 2 * fit.coupling_error:
        raise ValueError(
            f"the coupler sweep does not determine the coupling ({kappa:.2g} ± "
            f"{fit.coupling_error:.2g} rad/µm); check the lengths and channels, or measure more"
        )
    surely = abs(fit.dispersion_per_um2) - 3 * fit.dispersion_error
    if surely * fit.wavelength_um / kappa > _MOST_DISPERSION:
        raise ValueError(
            f"the coupling would change by {1e-3 * fit.dispersion_per_um2 / kappa:.1%} per nm, "
            "which no coupler's does; if the devices are Mach-Zehnders, sweep over a whole fringe"
        )


def _fringes(wavelengths: Real, shares: Real, centre: float) -> tuple[float, Real, Real]:
    """The optical path difference of the strongest fringe, and each device's swing and phase."""
    if len(wavelengths) < _LEAST_FRINGE_POINTS:
        return 0.0, np.zeros(len(shares)), np.zeros(len(shares))
    wavenumbers = 2 * np.pi * (1 / wavelengths - 1 / centre)
    filled = np.where(np.isnan(shares), np.nanmean(shares, axis=1, keepdims=True), shares).T
    # From just under one period in the window to six points a period.
    paths = np.arange(0.8, len(wavelengths) / 6, 0.05) * 2 * np.pi / np.ptp(wavenumbers)
    angles = paths[:, None] * wavenumbers
    trend = np.broadcast_to(wavenumbers / np.ptp(wavenumbers), angles.shape)
    basis = np.stack([np.cos(angles), -np.sin(angles), np.ones_like(angles), trend], axis=2)
    weights = np.linalg.pinv(basis) @ filled
    best = np.square(basis @ weights - filled).sum(axis=(1, 2)).argmin()
    waves = weights[best, 0] + 1j * weights[best, 1]
    return float(paths[best]), 2 * np.abs(waves), np.angle(waves)


def _likely_couplings(lengths: Real, seen: Real, turns: int) -> list[tuple[float, float]]:
    """The best few (κ, κ·L0) on a grid, for seen ≈ sin²(turns · κ(L + L0))."""
    steps = np.diff(np.unique(lengths))
    fastest = np.pi / 2 / max(steps.min(), steps.mean() / 4)
    rates = np.linspace(0, fastest, 40 * int(np.ptp(lengths) * fastest + 5))[1:]
    offsets = np.linspace(-0.05, 0.95, 60, endpoint=False) * np.pi
    angles = rates[:, None, None] * lengths + offsets[:, None]
    costs = np.square(np.sin(angles) ** 2 - seen).sum(axis=2)
    profile = np.r_[np.inf, costs.min(axis=1), np.inf]
    dips = np.flatnonzero((profile[1:-1] <= profile[:-2]) & (profile[1:-1] < profile[2:]))
    best = dips[np.argsort(profile[dips + 1])[:4]]
    return [(rates[k] / turns, offsets[costs[k].argmin()] / turns) for k in best]
