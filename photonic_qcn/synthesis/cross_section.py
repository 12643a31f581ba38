"""A chain's Hamiltonian as a cross-section: a width for each energy, a gap for each hopping."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.platform import Platform

_BOUND_MARGIN_UM = 0.002  # two grid steps, for rounding both walls


@dataclass(frozen=True)
class Flank:
    """A uniform row of guides of middle width, on each side of a chain."""

    n_guides: int
    gap_um: float

    def terms(self, platform: Platform) -> tuple[float, float]:
        """β less the coupling model's reference, and κ, inside the row. Both are in rad/µm."""
        widths_um = np.full(4, platform.process.array.mid_width_um)
        bands = CouplingModel(platform).bands(Slices.straight(widths_um, [self.gap_um] * 3))
        return float(bands.diagonal[0, 0, 1]), float(bands.couplings[0, 0, 0, 1].real)

    def around(self, widths_um: Real, gaps_um: Real, width_um: float) -> tuple[Real, Real]:
        """All widths and gaps, from the chain's n widths and n + 1 gaps."""
        return (
            np.pad(widths_um, self.n_guides, constant_values=width_um),
            np.pad(gaps_um, self.n_guides - 1, constant_values=self.gap_um),
        )


@dataclass(frozen=True)
class CrossSection:
    """A chain's widths and gaps.

    Attributes:
        error: The most by which it misses a coupling, as a share of it, or a detuning, as a share
            of the platform's strongest coupling. It is zero unless a width or gap is at its limit.
    """

    widths_um: Real
    gaps_um: Real
    error: float


def size_limits_um(platform: Platform, n_widths: int, n_gaps: int) -> tuple[Real, Real]:
    """The least and the greatest value of each width and then each gap."""
    bounds, counts = platform.process.array, [n_widths, n_gaps]
    return (
        np.repeat([bounds.min_width_um, bounds.min_gap_um], counts) + _BOUND_MARGIN_UM,
        np.repeat([bounds.max_width_um, bounds.end_gap_um], counts) - _BOUND_MARGIN_UM,
    )


def fit_cross_section(
    platform: Platform, detunings_per_um: Real, couplings_per_um: Real, flank: Flank | None = None
) -> CrossSection:
    """Solve for all widths and gaps at once, since neighbours shift each other's β and κ.

    Args:
        detunings_per_um: (n,) each guide's β less that of a lone guide of middle width.
        couplings_per_um: (n − 1,) positive κ between neighbours.
        flank: Rows beside the chain. The detunings are then from their β, and the couplings are
            n + 1, with those to the rows first and last.
    """
    scales, model, count = Scales.of(platform), CouplingModel(platform), len(detunings_per_um)
    # Guides this far apart are beyond the tables, and do not feel each other.
    beside = flank or Flank(n_guides=0, gap_um=2 * scales.bounds.end_gap_um)
    origin, first = beside.terms(platform)[0], beside.n_guides

    def residuals(sizes_um: Real) -> Real:
        widths, gaps = sizes_um[:count], sizes_um[count:]
        if flank:
            widths, gaps = flank.around(widths, gaps, scales.end_width_um)
        bands = model.bands(Slices.straight(widths, gaps))
        beta = bands.diagonal[0, 0, first:][:count] - origin
        kappa = bands.couplings[0, 0, 0, max(first - 1, 0) :][: len(couplings_per_um)].real
        return np.r_[
            (beta - detunings_per_um) / scales.coupling_per_um, np.log(kappa / couplings_per_um)
        ]

    counts = count, len(couplings_per_um)
    low, high = size_limits_um(platform, *counts)
    start = np.repeat([scales.end_width_um, scales.bounds.min_gap_um + scales.decay_um], counts)
    fit = least_squares(residuals, start, bounds=(low, high), x_scale=high - low)
    return CrossSection(fit.x[:count], fit.x[count:], float(np.abs(fit.fun).max()))
