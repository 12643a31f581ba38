"""What a platform's TOML file says: the stack, the design bounds and the foundry's rules."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from photonic_qcn.files.documents import Record
from photonic_qcn.waveguides.stack import Stack

GRID_UM = 0.001
# Films of one material differ by this share: nitride runs from 1.9 to 2.1 about its usual 1.996.
_INDEX_TOLERANCE = 0.06
# An index quoted from its own Sellmeier terms agrees with them to the third decimal.
_INDEX_ROUNDING = 0.001
# A rib's slab varies with the core layer, which the tables thin by 20 nm.
_THINNEST_SLAB_UM = 0.03

Layer = tuple[Annotated[int, Field(ge=0, le=32767)], Annotated[int, Field(ge=0, le=32767)]]


class Material(Record):
    """Index at the design wavelength; the Sellmeier terms (B, λ in µm) give its dispersion."""

    index: Annotated[float, Field(ge=1)]
    sellmeier: tuple[tuple[float, float], ...] = ()
    thermo_optic_per_k: float = 0.0
    source: str = ""

    def dispersion(self, wavelength_um: float) -> float:
        """The Sellmeier index; NaN where the terms give no real one."""
        squared = np.float64(wavelength_um**2)
        with np.errstate(invalid="ignore", divide="ignore"):
            terms = sum(b * squared / (squared - c**2) for b, c in self.sellmeier)
            return float(np.sqrt(1 + terms))


class CrossSection(Record):
    """Everything that the guides' modes depend on, but for their widths and gaps.

    Tables are made from this record alone and saved with it, so it is also their key.

    Attributes:
        slab_um: What the etch leaves of the core layer; more than 0 makes rib guides.
        sidewall_angle_deg: From the horizontal. Widths are at the etched wall's mid-height.
        upper_cladding: What lies above and between the guides; None is the `cladding`.
    """

    wavelength_um: PositiveFloat
    wavelength_range_um: tuple[PositiveFloat, PositiveFloat]
    thickness_um: Annotated[float, Field(ge=0.05, le=5)]
    slab_um: NonNegativeFloat = 0.0
    sidewall_angle_deg: float = 90.0
    core: Material
    cladding: Material
    upper_cladding: Material | None = None

    @model_validator(mode="after")
    def _guides_light(self) -> Self:
        low, high = self.wavelength_range_um
        if not low < self.wavelength_um < high:
            raise ValueError("wavelength_um must lie inside wavelength_range_um")
        if self.wavelength_um > 20:
            raise ValueError("wavelength_um is in µm: write 1.55, not 1550")
        for name, material in self.materials.items():
            if name != "core" and self.core.index <= material.index:
                raise ValueError(f"core.index must exceed {name}.index")
        if self.slab_um and not _THINNEST_SLAB_UM <= self.slab_um < self.thickness_um:
            raise ValueError(
                f"slab_um is what the etch leaves of the core, in µm: 0, or from "
                f"{_THINNEST_SLAB_UM:g} to below thickness_um ({self.thickness_um:g})"
            )
        if not 45 <= self.sidewall_angle_deg <= 90:
            raise ValueError(
                "sidewall_angle_deg is measured from the horizontal and runs from 45 to 90: "
                "write 80 for a wall that leans by 10°"
            )
        return self

    @property
    def materials(self) -> dict[str, Material]:
        """By their keys in the file."""
        return {name: value for name, value in self if isinstance(value, Material)}

    @property
    def is_air_clad(self) -> bool:
        """Whether nothing solid covers the guides; the lowest cladding polymers are near 1.3."""
        return (self.upper_cladding or self.cladding).index < 1.1

    @property
    def cross_section(self) -> "CrossSection":
        """These fields alone, without the materials' sources."""
        fields = {name: value for name, value in self if name in CrossSection.model_fields}
        bare = {name: m.model_copy(update={"source": ""}) for name, m in self.materials.items()}
        return CrossSection(**fields | bare)

    def stack(
        self,
        *,
        wavelength_um: float | None = None,
        thickness_um: float | None = None,
        warming_k: float = 0.0,
        extra_core_index: float = 0.0,
    ) -> Stack:
        """The layers as built and lit; by default, as designed. A rib keeps its etch depth."""
        wavelength, thickness = (
            wavelength_um or self.wavelength_um,
            thickness_um or self.thickness_um,
        )

        def index(material: Material) -> float:
            shift = material.dispersion(wavelength) - material.dispersion(self.wavelength_um)
            return material.index + shift + material.thermo_optic_per_k * warming_k

        return Stack(
            thickness_um=thickness,
            n_core=index(self.core) + extra_core_index,
            n_clad=index(self.cladding),
            wavelength_um=wavelength,
            n_upper=index(self.upper_cladding or self.cladding),
            slab_um=self.slab_um + thickness - self.thickness_um if self.slab_um else 0.0,
            sidewall_angle_deg=self.sidewall_angle_deg,
        )


class PartialBounds(Record):
    """Some of the keys of `ArrayBounds`."""

    min_width_um: PositiveFloat | None = None
    max_width_um: PositiveFloat | None = None
    min_gap_um: PositiveFloat | None = None
    end_gap_um: PositiveFloat | None = None
    min_radius_um: PositiveFloat | None = None
    vertex_pitch_um: PositiveFloat | None = None


class ArrayBounds(Record):
    """Where the designer may go: the region in which the coupling model holds."""

    min_width_um: PositiveFloat
    max_width_um: PositiveFloat
    min_gap_um: Annotated[float, Field(ge=0.08)]
    end_gap_um: PositiveFloat
    min_radius_um: PositiveFloat
    vertex_pitch_um: Annotated[float, Field(ge=0.1, le=2)]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0.1 <= self.min_width_um < self.max_width_um:
            raise ValueError("need 0.1 <= min_width_um < max_width_um")
        if self.min_gap_um >= self.end_gap_um:
            raise ValueError("min_gap_um must be below end_gap_um")
        return self

    @property
    def mid_width_um(self) -> float:
        """The middle of the range of widths, on the grid."""
        return round((self.min_width_um + self.max_width_um) / 2, 3)


class Rules(Record):
    """The foundry's limits for the waveguide layer, and its standard routing guide."""

    min_width_um: PositiveFloat
    min_space_um: PositiveFloat
    min_radius_um: PositiveFloat
    guide_width_um: PositiveFloat


class Variation(Record):
    """Standard deviations of what is built about what is expected.

    Attributes:
        width_nm: Of the guides' width, shared by the whole chip.
        thickness_nm: Of the core's thickness, shared by the whole chip.
        mismatch_nm: Of each guide's own width.
        correlation_um: The distance along a guide over which its mismatch stays alike.
        core_index: Of the core's refractive index, shared by the whole chip.
        source: Where the figures come from; reports print it.

    Example:
        >>> variation = pq.load_platform("sin300").process.variation
        >>> variation.replace(mismatch_nm=1.0).mismatch_nm
        1.0
    """

    width_nm: NonNegativeFloat
    thickness_nm: NonNegativeFloat
    mismatch_nm: NonNegativeFloat
    correlation_um: PositiveFloat
    core_index: NonNegativeFloat = 0.0
    source: str = ""

    def describe(self) -> str:
        index = f"core index {self.core_index:g}, " if self.core_index else ""
        return (
            f"width {self.width_nm:g} nm, thickness {self.thickness_nm:g} nm, {index}guide "
            f"mismatch {self.mismatch_nm:g} nm over {self.correlation_um:g} µm. {self.source}"
        ).strip()


class Bias(Record):
    """The process's known offset: built = drawn + bias."""

    width_nm: Annotated[float, Field(ge=-25, le=25)] = 0.0
    thickness_nm: Annotated[float, Field(ge=-15, le=15)] = 0.0
    core_index: Annotated[float, Field(ge=-0.085, le=0.085)] = 0.0


class Process(CrossSection):
    """A fabrication process, as written in a platform's TOML file."""

    name: str
    description: str = ""
    foundry: str = ""
    loss_db_per_cm: NonNegativeFloat
    array: ArrayBounds
    rules: Rules
    layers: dict[str, Layer]
    variation: Variation
    bias: Bias = Field(default_factory=Bias)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "waveguide" not in self.layers:
            raise ValueError("layers needs an entry waveguide = [layer, datatype]")
        for bound, rule in (
            ("min_width_um", "min_width_um"),
            ("min_gap_um", "min_space_um"),
            ("min_radius_um", "min_radius_um"),
        ):
            value, least = dict(self.array)[bound], dict(self.rules)[rule]
            if value < least:
                raise ValueError(
                    f"the [array] bounds break the [rules]: array.{bound} ({value:g}) is below "
                    f"rules.{rule} ({least:g}); raise the first, or give the foundry's own rule"
                )
        return self


def require_consistent_materials(process: CrossSection) -> None:
    """Refuse Sellmeier terms that do not describe the material whose index stands beside them.

    This is no part of reading a process, because a saved chip must open whatever it was made on.
    """
    for name, material in process.materials.items():
        if material.sellmeier and (fault := _sellmeier_fault(material, process)):
            raise ValueError(
                f"{name}.sellmeier {fault}; write each term of n² = 1 + Σ B λ² / (λ² − λ₀²) as "
                "[B, λ₀ in µm], and a constant as [B, 0]"
            )


def _sellmeier_fault(material: Material, process: CrossSection) -> str | None:
    wavelength_um, (low_um, high_um) = process.wavelength_um, process.wavelength_range_um
    for _, resonance_um in material.sellmeier:
        if low_um <= abs(resonance_um) <= high_um:
            return f"has a resonance at {resonance_um:g} µm, inside wavelength_range_um"
    if np.isnan([material.dispersion(at) for at in (low_um, wavelength_um, high_um)]).any():
        return f"gives no real index between {low_um:g} and {high_um:g} µm"

    found = material.dispersion(wavelength_um)
    beside = f"at {wavelength_um:g} µm, beside an index of {material.index:g}"
    if abs(found / material.index - 1) > _INDEX_TOLERANCE:
        return f"gives n = {found:.2f} {beside}"
    # Glass catalogues list λ₀². Read as λ₀ it gives nearly the right index, and little dispersion.
    rooted = material.replace(sellmeier=[(b, abs(c) ** 0.5) for b, c in material.sellmeier])
    fits_as_squares = abs(rooted.dispersion(wavelength_um) - material.index) < _INDEX_ROUNDING
    if fits_as_squares and abs(found - material.index) > 2 * _INDEX_ROUNDING:
        return f"gives n = {found:.3f} {beside}, which it matches if its terms hold λ₀² in µm²"
    return None
