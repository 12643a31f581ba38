"""A platform's coupling tables: polynomial fits to mode solves, and the region they cover.

Each table is a polynomial in coordinates scaled to [−1, 1]: widths, the square root of the gap,
then the conditions (wavelength, thickness, warming, and the core's index less its nominal value).
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.files.documents import Array, Fields, Record, parse, read_record
from photonic_qcn.solver.arrays import Integers, Real, monomials
from photonic_qcn.waveguides.process import ArrayBounds, CrossSection, PartialBounds

BUILT_IN = Path(__file__).parent / "platforms"
TABLES_KIND = "coupling-tables"
N_CONDITIONS = 4

# How far the tables reach past the design bounds, to cover mis-built chips.
LATERAL_MARGIN_UM = 0.045
THICKNESS_MARGIN_UM = 0.02
_WARMING_K = 50.0
# Nitride films run from 1.9 to 2.1. A weaker guide gets the same share of its index contrast.
_INDEX_MARGIN, _INDEX_MARGIN_PER_CONTRAST = 0.1, 0.18
_POLYNOMIALS = ("beta", "bend", "log_coupling", "shift", "log_next", "bend_coupling")
_TABULATED_BOUNDS = {"min_width_um", "max_width_um", "min_gap_um", "end_gap_um"}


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
                found = f"{value:.4g} {self.unit}".strip()
                covered = f"{self.low:.4g} to {self.high:.4g} {self.unit}".strip()
                raise ValueError(
                    f"a {self.name} of {found} is outside the platform's tables ({covered}); "
                    "stay inside them, or make other tables with build_platform()"
                )


@dataclass(frozen=True)
class Coverage:
    """The region that a process's tables cover. Guides beyond the widest gap are uncoupled."""

    width: Span
    gap: Span
    wavelength: Span
    thickness: Span
    warming: Span
    core_index: Span  # less the platform's own

    @classmethod
    def of(cls, section: CrossSection, array: ArrayBounds) -> "Coverage":
        lateral, thickness, vertical = (
            LATERAL_MARGIN_UM,
            section.thickness_um,
            THICKNESS_MARGIN_UM,
        )
        index = core_index_margin(section)
        return cls(
            width=Span("width", "µm", array.min_width_um - lateral, array.max_width_um + lateral),
            gap=Span("gap", "µm", array.min_gap_um - lateral, array.end_gap_um * 1.1, power=0.5),
            wavelength=Span("wavelength", "µm", *section.wavelength_range_um),
            thickness=Span("thickness", "µm", thickness - vertical, thickness + vertical),
            warming=Span("temperature change", "K", -_WARMING_K, _WARMING_K),
            core_index=Span("core index change", "", -index, index),
        )

    @property
    def conditions(self) -> tuple[Span, Span, Span, Span]:
        return self.wavelength, self.thickness, self.warming, self.core_index


def core_index_margin(section: CrossSection) -> float:
    """How far the tables reach on either side of the core's index."""
    highest_cladding = max(
        section.cladding.index, (section.upper_cladding or section.cladding).index
    )
    return min(_INDEX_MARGIN, _INDEX_MARGIN_PER_CONTRAST * (section.core.index - highest_cladding))


class Polynomial(Record):
    """Σ coefficient · Π coordinate**exponent. The last four coordinates are the conditions."""

    exponents: Array
    coefficients: Array

    def __call__(self, points: Real) -> Real:
        return monomials(points, self.exponents) @ self.coefficients

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial(
            exponents=np.r_[self.exponents, other.exponents],
            coefficients=np.r_[self.coefficients, other.coefficients],
        )

    @property
    def core_index_terms(self) -> "Polynomial":
        """The terms that vanish at the core's nominal index."""
        kept = self.exponents[:, -1] > 0
        return Polynomial(exponents=self.exponents[kept], coefficients=self.coefficients[kept])

    def at_conditions(self, conditions: Real) -> Real:
        """Dense coefficients of the geometric coordinates, one array per row of (B, 4)."""
        exponents, dense = self._by_conditions
        flat = monomials(conditions, exponents) @ dense.reshape(len(dense), -1)
        return flat.reshape(-1, *dense.shape[1:])

    @cached_property
    def _by_conditions(self) -> tuple[Integers, Real]:
        """The conditions' distinct exponents, and the dense geometric coefficients of each."""
        geometric, conditions = np.split(self.exponents, [-N_CONDITIONS], axis=1)
        distinct, which = np.unique(conditions, axis=0, return_inverse=True)
        dense = np.zeros((len(distinct), *geometric.max(axis=0) + 1))
        np.add.at(dense, (which.ravel(), *geometric.T), self.coefficients)
        return distinct, dense


def _with_cross_section_and_core_index(fields: Fields) -> Fields:
    """Version 1 had no core index. Tables of a built-in stack gain its terms from there."""
    optics = dict(fields.pop("optics"))
    fields |= {"array": optics.pop("array"), "cross_section": optics}
    for name in _POLYNOMIALS:
        exponents = [[*row, 0] for row in fields[name]["exponents"]]
        fields[name] = fields[name] | {"exponents": exponents}
    old = parse(Tables, fields, "version 1")
    for path in sorted(BUILT_IN.glob("*.tables.json")):
        built_in = read_record(path, TABLES_KIND, Tables)
        if old.made_for(built_in.cross_section, built_in.array):
            gained = {
                name: (own + built_in.polynomials[name].core_index_terms).model_dump()
                for name, own in old.polynomials.items()
            }
            errors = built_in.errors | old.errors
            return fields | gained | {"array": built_in.array.model_dump(), "errors": errors}
    return fields


class Tables(Record):
    """Every term of the coupling model, in rad/µm.

    Attributes:
        cross_section: What the tables were made for.
        array: The bounds that they were made for. A file that leaves some out takes these.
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

    migrations = (_with_cross_section_and_core_index,)

    cross_section: CrossSection
    array: PartialBounds
    beta: Polynomial
    bend: Polynomial
    log_coupling: Polynomial
    shift: Polynomial
    log_next: Polynomial
    bend_coupling: Polynomial
    third_um2: float
    crowding_um2: float
    errors: dict[str, float]

    @property
    def polynomials(self) -> dict[str, Polynomial]:
        return {name: value for name, value in self if name in _POLYNOMIALS}

    @cached_property
    def has_core_index(self) -> bool:
        """Tables that release 0.1.0 made for a user's own stack do not."""
        return bool(self.beta.exponents[:, -1].any())

    def made_for(self, section: CrossSection, array: ArrayBounds | PartialBounds) -> bool:
        """Whether these are the tables of that cross-section, over those widths and gaps."""
        own, wanted = (
            bounds.model_dump(include=_TABULATED_BOUNDS) for bounds in (self.array, array)
        )
        return own == wanted and self.cross_section == section.cross_section
