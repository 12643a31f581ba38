"""Rough guides: width noise as random phases along each guide, and the dephasing it amounts to.

Each guide's width has its own noise of standard deviation σ, with the correlation exp(−|Δz| / L_c).
It acts through β alone: its effect on κ is about twenty times smaller, and scattering out of the
guides is left to the propagation loss.
"""

from dataclasses import replace

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.solver.arrays import Complex, Real, class_effects, require_rate
from photonic_qcn.solver.split_step import Bands, evolve_banded
from photonic_qcn.waveguides.coupling import Scales
from photonic_qcn.waveguides.geometry import Slices

MAX_WIDTH_NOISE_NM = 50.0  # β is linear in the width to about 10% that far
_CELLS, _FEWEST_DIES, _MOST_DIES = 400_000, 20, 200  # cells are dies × slices × guides


def width_noise_dephasing_per_mm(
    chip: Chip, width_noise_nm: float, noise_correlation_um: float
) -> float:
    """Γ = 2 (dβ/dw)² σ² L_c: the dephasing that gives the mean powers of many rough dies.

    One die's roughness is frozen, and costs more accuracy than this average does. The
    "width_noise" sweep of `tolerance` scores dies one by one.

    Args:
        width_noise_nm: σ of the whole width. Two independent walls give √2 times that of one.
        noise_correlation_um: L_c. It must be short beside the distance over which light couples.

    Returns:
        The rate per mm, as `simulate` takes it.

    Example:
        >>> round(pq.width_noise_dephasing_per_mm(chip, 5, 1.0), 2)
        0.01
    """
    require_rate("width_noise_nm", width_noise_nm, MAX_WIDTH_NOISE_NM)
    require_correlation(noise_correlation_um)
    if not acts_as_dephasing(chip, noise_correlation_um):
        raise ValueError(
            f"noise that stays alike over more than {Scales.of(chip.platform).step_um:.2g} µm is "
            "not dephasing on this platform; use the width_noise sweep of tolerance()"
        )
    mean_square = np.square(_beta_per_nm(chip, chip.slices)).mean()
    return float(2e3 * mean_square * width_noise_nm**2 * noise_correlation_um)


def acts_as_dephasing(chip: Chip, noise_correlation_um: float) -> bool:
    """Whether the noise forgets itself before coupling or detuning turns the light far."""
    return noise_correlation_um <= Scales.of(chip.platform).step_um


def require_correlation(noise_correlation_um: float) -> None:
    if not 1e-3 <= noise_correlation_um <= 1e5:
        raise ValueError(
            f"noise_correlation_um must be from 0.001 to 100,000, got {noise_correlation_um:g}"
        )


class RoughDies:
    """Copies of a chip, each with its own frozen pattern of width noise, of any strength."""

    def __init__(self, chip: Chip, noise_correlation_um: float, rng: np.random.Generator) -> None:
        slices = chip.geometry.slices(Scales.of(chip.platform).step_um)
        count = int(np.clip(_CELLS // slices.widths_um.size, _FEWEST_DIES, _MOST_DIES))
        self._chip, self._step_um = chip, slices.step_um
        self._bands = chip.coupling_model().bands(slices)
        noise = _slice_means(count, slices, noise_correlation_um, rng)
        self._detunings_per_nm = _beta_per_nm(chip, slices) * noise
        self._solver_error = chip.effects() - self._effects(self._bands)

    def effects(self, width_noise_nm: float) -> Complex:
        """(dies, C, L, L)."""
        diagonal = self._bands.diagonal + width_noise_nm * self._detunings_per_nm
        couplings = np.repeat(self._bands.couplings, len(diagonal), axis=0)
        return self._effects(Bands(diagonal, couplings)) + self._solver_error

    def _effects(self, bands: Bands) -> Complex:
        chip = self._chip
        columns = evolve_banded(bands, -self._step_um, np.eye(chip.n_guides)[:, chip.input_guides])
        return class_effects(chip.with_port_gains(columns), chip.readout)


def _beta_per_nm(chip: Chip, slices: Slices) -> Real:
    """(Z, N) dβ/dw in rad/µm per nm, at each guide's own width."""
    model, wider = chip.coupling_model(), replace(slices, widths_um=slices.widths_um + 1e-3)
    return model.bands(wider, checked=False).diagonal[0] - model.bands(slices).diagonal[0]


def _slice_means(
    count: int, slices: Slices, correlation_um: float, rng: np.random.Generator
) -> Real:
    """(count, Z, N) means over each slice of noise with unit variance, by circulant embedding."""
    (n_slices, n_guides), x = slices.widths_um.shape, slices.step_um / correlation_um
    between = np.expm1(-x) ** 2 * np.exp(-x * np.arange(n_slices))
    covariance = np.r_[2 * (x + np.expm1(-x)), between] / x**2
    spectrum = np.fft.rfft(np.r_[covariance, covariance[-2:0:-1]]).real.clip(0)
    white = np.fft.rfft(rng.standard_normal((count, 2 * n_slices, n_guides)), axis=1)
    return np.fft.irfft(np.sqrt(spectrum)[:, None] * white, axis=1)[:, :n_slices]
