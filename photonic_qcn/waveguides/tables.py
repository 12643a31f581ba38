"""A platform's coupling tables: polynomial fits to mode solves, and the region they cover.

Each table is a polynomial in coordinates scaled to [−1, 1]: widths, the square root of the gap,
then the conditions (wavelength, thickness, warming).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.files.documents import Array, Fields, Record
from photonic_qcn.solver.arrays import Real, monomials
from photonic_qcn.waveguides.process import Process

# How far the tables reach past the design bounds, to cover mis-built chips.
_LATERAL_MARGIN_UM = 0.045
_THICKNESS_MARGIN_UM = 0.02
_WARMING_K = 50.0


@dataclass(frozen=True)
class Span:
    """The range of one coordinate of the tables."""

    name: str
    unit: str
    low: float
    high: float
    power: float = 1.0  # the tables are polynomial in value**power

    def scaled(self, value: ArrayLike) -> Real:
        """Map the range to [−1, 1]."""
        low, high = self.low**self.power, self.high**self.power
        return (2 * np.asarray(value, float) ** self.power - low - high) / (high - low)

    def unscaled(self, coordinate: ArrayLike) -> Real:
        """The inverse of `scaled`."""
        low, high = self.low**self.power, self.high**self.power
        return ((np.asarray(coordinate) * (high - low) + low + high) / 2) ** (1 / self.power)

    def require(self, values: ArrayLike) -> None:
        """Refuse values outside the range: the tables are never extrapolated."""
        array = np.asarray(values, float)
        for value in (array.min(), array.max()):
            if not self.low - 1e-9 <= value <= self.high + 1e-9:
                raise ValueError(
                    f"a {self.name} of {value:.4g} {self.unit} is outside the platform's tables "
                    f"({self.low:.4g} to {self.high:.4g} {self.unit}); stay inside them, or make "
                    "other tables with build_platform()"
                )


@dataclass(frozen=True)
class Coverage:
    """The region that a process's tables cover. Guides beyond the widest gap are uncoupled."""

    width: Span
    gap: Span
    wavelength: Span
    thickness: Span
    warming: Span

    @classmethod
    def of(cls, process: Process) -> "Coverage":
        array, margin, thickness = process.array, _LATERAL_MARGIN_UM, process.thickness_um
        return cls(
            Span("width", "µm", array.min_width_um - margin, array.max_width_um + margin),
            Span("gap", "µm", array.min_gap_um - margin, array.end_gap_um * 1.1, power=0.5),
            Span("wavelength", "µm", *process.wavelength_range_um),
            Span(
                "thickness",
                "µm",
                thickness - _THICKNESS_MARGIN_UM,
                thickness + _THICKNESS_MARGIN_UM,
            ),
            Span("temperature change", "K", -_WARMING_K, _WARMING_K),
        )

    @property
    def conditions(self) -> tuple[Span, Span, Span]:
        return self.wavelength, self.thickness, self.warming


class Polynomial(Record):
    """Σ coefficient · Π coordinate**exponent. The last three coordinates are the conditions."""

    exponents: Array
    coefficients: Array

    def __call__(self, points: Real) -> Real:
        return monomials(points, self.exponents) @ self.coefficients

    @cached_property
    def _dense(self) -> Real:
        dense = np.zeros(self.exponents.max(axis=0) + 1)
        dense[tuple(self.exponents.T)] = self.coefficients
        return dense

    def at_conditions(self, conditions: Real) -> Real:
        """Dense coefficients of the geometric coordinates, one array per row of (B, 3)."""
        *geometric, _, _, _ = self._dense.shape
        exponents = np.indices(self._dense.shape[-3:]).reshape(3, -1).T
        flat = monomials(conditions, exponents) @ self._dense.reshape(-1, len(exponents)).T
        return flat.reshape(-1, *geometric)


class Tables(Record):
    """Every term of the coupling model, in rad/µm.

    Attributes:
        optics: The process settings that the tables were made for.
        beta: β(width).
        bend: Rise of β per squared curvature, of (width).
        log_coupling: ln κ(width, width, gap).
        shift: What a neighbour adds to β, divided by κ², of (own width, its width, gap).
        log_next: ln α(three widths, two gaps), where next-nearest coupling is −α κ12 κ23.
        bend_coupling: Rise of ln κ per curvature of the upper guide less the lower's, of (gap).
        third_um2: a, where the coupling across two guides is a κ12 κ23 κ34.
        crowding_um2: Rise of ln κ23 per κ12² + κ34².
        errors: Each fit's largest error on solves left out of it.
    """

    optics: Fields
    beta: Polynomial
    bend: Polynomial
    log_coupling: Polynomial
    shift: Polynomial
    log_next: Polynomial
    bend_coupling: Polynomial
    third_um2: float
    crowding_um2: float
    errors: dict[str, float]
