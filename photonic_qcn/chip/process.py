"""What a platform's TOML file says: the stack, the design bounds and the foundry's rules."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from photonic_qcn.files.documents import Record

GRID_UM = 0.001

Layer = tuple[Annotated[int, Field(ge=0, le=32767)], Annotated[int, Field(ge=0, le=32767)]]


class Material(Record):
    """Index at the design wavelength; the Sellmeier terms (B, λ in µm) give its dispersion."""

    index: Annotated[float, Field(ge=1)]
    sellmeier: tuple[tuple[float, float], ...] = ()
    thermo_optic_per_k: float = 0.0
    source: str = ""

    def dispersion(self, wavelength_um: float) -> float:
        """The Sellmeier index."""
        squared = wavelength_um**2
        return float(np.sqrt(1 + sum(b * squared / (squared - c**2) for b, c in self.sellmeier)))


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


class Rules(Record):
    """The foundry's limits for the waveguide layer, and its standard routing guide."""

    min_width_um: PositiveFloat
    min_space_um: PositiveFloat
    min_radius_um: PositiveFloat
    guide_width_um: PositiveFloat


class Variation(Record):
    """Standard deviations of what is built about what is expected."""

    width_nm: NonNegativeFloat  # shared by the whole chip
    thickness_nm: NonNegativeFloat  # shared by the whole chip
    mismatch_nm: NonNegativeFloat  # each guide's own width
    correlation_um: PositiveFloat  # distance along a guide over which its mismatch stays alike
    source: str = ""

    def describe(self) -> str:
        return (
            f"width {self.width_nm:g} nm, thickness {self.thickness_nm:g} nm, guide mismatch "
            f"{self.mismatch_nm:g} nm over {self.correlation_um:g} µm. {self.source}"
        ).strip()


class Bias(Record):
    """The process's known offset: built = drawn + bias."""

    width_nm: Annotated[float, Field(ge=-25, le=25)] = 0.0
    thickness_nm: Annotated[float, Field(ge=-15, le=15)] = 0.0


class Process(Record):
    """A fabrication process, as written in a platform's TOML file."""

    name: str
    description: str = ""
    foundry: str = ""
    wavelength_um: PositiveFloat
    wavelength_range_um: tuple[PositiveFloat, PositiveFloat]
    thickness_um: Annotated[float, Field(ge=0.05, le=5)]
    loss_db_per_cm: NonNegativeFloat
    core: Material
    cladding: Material
    array: ArrayBounds
    rules: Rules
    layers: dict[str, Layer]
    variation: Variation
    bias: Bias = Bias()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = self.wavelength_range_um
        if not low < self.wavelength_um < high:
            raise ValueError("wavelength_um must lie inside wavelength_range_um")
        if self.wavelength_um > 20:
            raise ValueError("wavelength_um is in µm: write 1.55, not 1550")
        if self.core.index <= self.cladding.index:
            raise ValueError("core.index must exceed cladding.index")
        if "waveguide" not in self.layers:
            raise ValueError("layers needs an entry waveguide = [layer, datatype]")
        if (
            self.array.min_width_um < self.rules.min_width_um
            or self.array.min_gap_um < self.rules.min_space_um
            or self.array.min_radius_um < self.rules.min_radius_um
        ):
            raise ValueError("the [array] bounds break the [rules]; raise the array's minima")
        return self

    def index(self, material: Material, wavelength_um: float, warming_k: float = 0.0) -> float:
        """A material's refractive index away from the design wavelength and temperature."""
        shift = material.dispersion(wavelength_um) - material.dispersion(self.wavelength_um)
        return material.index + shift + material.thermo_optic_per_k * warming_k

    def optics(self) -> dict[str, Any]:
        """The settings that the coupling tables depend on."""
        material = {"index", "sellmeier", "thermo_optic_per_k"}
        wanted: dict[str, Any] = {
            "wavelength_um": True,
            "wavelength_range_um": True,
            "thickness_um": True,
            "core": material,
            "cladding": material,
            "array": {"min_width_um", "max_width_um", "min_gap_um", "end_gap_um"},
        }
        return self.model_dump(mode="json", include=wanted)
