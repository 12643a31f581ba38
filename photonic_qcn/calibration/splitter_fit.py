"""A lone splitter: the share of its light that crosses, as a parabola in the wavelength."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from photonic_qcn.solver.arrays import Real

_BLOCKS = 8  # left out in turn; each is wider than a period of the fibre couplers' ripple
_MOST_RMS = 0.05  # above that ripple
_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class SplitterFit:
    """One splitter. Each `_error` is one standard deviation.

    Attributes:
        cross_share: cross / (cross + bar) at `wavelength_um`.
        cross_share_error: Includes how far the two outputs' fibre couplers may differ, which no
            sweep of one splitter can tell from its ratio.
        slope_per_nm: Of the share; None from a single wavelength.
        wavelengths_um: (W,).
        measured: (W,) shares; `fitted` likewise.
    """

    name: str
    wavelength_um: float
    cross_share: float
    cross_share_error: float
    slope_per_nm: float | None
    slope_error: float | None
    rms: float
    wavelengths_um: Real
    measured: Real
    fitted: Real


def fit_splitter(
    name: str, wavelengths_um: Real, shares: Real, wavelength_um: float, scatter_db: float
) -> SplitterFit:
    """Fit (W,) cross shares. `scatter_db` is the sigma between two outputs' losses."""
    seen = np.isfinite(shares)
    wavelengths_um, shares = wavelengths_um[seen], shares[seen]
    offsets_nm, count = 1e3 * (wavelengths_um - wavelength_um), len(shares)
    if not count:
        raise ValueError(f"the splitter {name!r} has no wavelength at which both ports were read")
    degree = int(np.clip(count - 2, 0, 2))
    terms = polynomial.polyfit(offsets_nm, shares, degree)
    fitted, errors = polynomial.polyval(offsets_nm, terms), np.zeros(degree + 1)
    rms = float(np.sqrt(np.mean((fitted - shares) ** 2)))
    if rms > _MOST_RMS:
        raise ValueError(
            f"the share of the splitter {name!r} swings by {rms:.2f} rms about a smooth curve, as "
            "an interferometer's does; check that the sweeps are the lone splitter's"
        )
    if not _LEAST_SHARE < (share := float(terms[0])) < 1 - _LEAST_SHARE:
        raise ValueError(
            f"the splitter {name!r} sends {max(share, 1 - share):.1%} of its light to one port; "
            "check the other's channel, its unit and its fibre"
        )
    if count > 1:
        blocks = np.array_split(np.arange(count), min(count, _BLOCKS))
        others = [
            polynomial.polyfit(np.delete(offsets_nm, block), np.delete(shares, block), degree)
            for block in blocks
        ]
        errors = np.sqrt(len(blocks) - 1) * np.std(others, axis=0)
    unequal_couplers = share * (1 - share) * scatter_db * np.log(10) / 10
    return SplitterFit(
        name=name,
        wavelength_um=wavelength_um,
        cross_share=share,
        cross_share_error=float(np.hypot(errors[0], unequal_couplers)),
        slope_per_nm=float(terms[1]) if degree else None,
        slope_error=float(errors[1]) if degree else None,
        rms=rms,
        wavelengths_um=wavelengths_um,
        measured=shares,
        fitted=fitted.astype(float),
    )
