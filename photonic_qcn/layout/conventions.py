"""The PDK: a platform, with the conventions by which its foundry wants a die drawn.

Every field but `platform` is a key of a foundry's file and of a recipe's [conventions] table.
The defaults are cautious guesses for a foundry that has no file in foundries/.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, InstanceOf, NonNegativeFloat, PositiveFloat

from photonic_qcn.files.documents import Record, parse
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import GRID_UM, Layer, Process

_FOUNDRIES = Path(__file__).parent / "foundries"
# Neither is printed, so a platform that leaves them out can safely be given the usual numbers.
_UNPRINTED_LAYERS = {"floorplan": (99, 0), "text": (10, 0)}

MAX_DIE_UM = 100_000  # well over any reticle, to catch sizes given in nanometres
Size = Annotated[float, Field(ge=GRID_UM, le=MAX_DIE_UM)]
Fill = Annotated[float, Field(gt=0, lt=1)]
Angle = Annotated[float, Field(ge=-45, le=45)]


class KnownCoupler(Record):
    """What is known of a grating: the fibre's angle in air, its loss, and where that comes from."""

    angle_deg: Angle
    loss_db: NonNegativeFloat
    loss_basis: str = "estimate"


class TunedGrating(KnownCoupler):
    """A grating that is known to couple on one stack.

    Attributes:
        matching_um: A trench and a tooth ahead of the grating, whose reflection cancels its own.
    """

    wavelength_um: Size
    thickness_um: Size
    core_index: float
    cladding_index: float
    period_um: Size
    fill: Fill
    matching_um: tuple[Size, Size] | None = None


class Grating(Record):
    """A straight grating behind a linear taper. What is None is chosen for the stack.

    Attributes:
        fill: The share of a period that is not etched.
        angle_deg: Of the fibre from the chip's normal, in air.
        tuned: Used on its own stack, unless another period, fill or angle is given.
        cells: The foundry's own gratings by their cells' names, for when one is imported.
    """

    period_um: Size | None = None
    fill: Fill | None = None
    angle_deg: Angle | None = None
    periods: Annotated[int, Field(ge=1, le=500)] = 22
    width_um: Size = 11
    taper_um: Size = 200
    loss_db: NonNegativeFloat | None = None
    tuned: TunedGrating | None = None
    cells: dict[str, KnownCoupler] = Field(default_factory=dict)


class Edge(Record):
    """An inverse taper. The tip is never narrower than the platform's least width."""

    tip_um: Size = 0.18
    taper_um: Size = 300
    lead_um: Size = 30  # of tip width, for the dicing saw to cut through
    input_pitch_um: Size = 50
    loss_db: NonNegativeFloat = 3.0


class Heater(Record):
    """A filament, the stack below it, and the DRC limits of its layer.

    Attributes:
        length_um: By default, what keeps to `rise_k`; less if the die has no room for that.
        pi_power_mw: By default, estimated from the stack.
        rise_k: Above ambient at a phase of 2π. Phase stays nearly linear in power up to here.
        max_rise_k: Above ambient at the rated power.
        over_guide_um, under_guide_um: The oxide from the guide's middle up to the filament, and
            down to the substrate.
    """

    width_um: Size = 5
    length_um: Size | None = None
    arm_pitch_um: Size = 60
    pi_power_mw: PositiveFloat | None = None
    rise_k: PositiveFloat = 90
    max_rise_k: PositiveFloat = 300
    sheet_ohm: PositiveFloat = 10
    over_guide_um: Size = 2.15
    under_guide_um: Size = 3.15
    min_width_um: Size = 2
    min_space_um: Size = 5


class Metal(Record):
    """Wires and pads, and the DRC limits of their layer.

    Attributes:
        width_um: Of a wire, unless its current needs more at `max_ma_per_um`.
        pad_inset_um: From the die's outline to the centre of a pad for wire bonding.
    """

    width_um: Size = 10
    sheet_ohm: PositiveFloat = 0.15
    max_ma_per_um: PositiveFloat = 1.0  # 0.5 MA/cm² in a film of 200 nm
    pad_um: Size = 100
    pad_pitch_um: Size = 150
    pad_inset_um: Size = 200
    pad_opening: bool = False
    min_width_um: Size = 5
    min_space_um: Size = 8
    min_overlap_um: Size = 3


class PDK(Record):
    """The layers, sizes and rules that a die is drawn with. Make one with `PDK.of`.

    Attributes:
        die_um: Width and height of the foundry's design area.
        centred: Whether the die lies about the origin.
        etched_text: Whether letters are etched, and so must keep clear of the guides.
        automated_labels: Whether to mark lasers for SiEPIC's probe station.
        lane_pitch_um: Between the heated lanes of the input stage.
        radius_um: Of the routes' bends. By default a third over the platform's least radius.
        tight_radius_um: Takes its place on a die that has no room for it.
        dicing_border_um: What the foundry leaves round the design area, unless asked not to.
        route_pitch_um: Between routes side by side; never under twice the array's end gap.
        layers: In addition to the platform's own.
    """

    platform: InstanceOf[Platform]
    top_cell: str = "die_{name}"
    die_um: tuple[Size, Size] | None = None
    centred: bool = False
    etched_text: bool = False
    automated_labels: bool = False
    margin_um: Size = 100
    fibre_pitch_um: Size = 127
    lane_pitch_um: Size = 100
    radius_um: Size
    tight_radius_um: Size | None = None
    dicing_border_um: NonNegativeFloat = 0
    route_pitch_um: Size = GRID_UM
    taper_um: Size = 15
    text_um: Size = 32
    spiral_straights_um: tuple[Size, ...] = (200, 1000, 2000)
    bend_loss_db: NonNegativeFloat = 0.02  # per quarter turn
    splitter_loss_db: NonNegativeFloat = 0.05
    layers: dict[str, Layer] = Field(default_factory=dict)
    grating: Grating = Grating()
    edge: Edge = Edge()
    heater: Heater = Heater()
    metal: Metal = Metal()

    @classmethod
    def of(cls, platform: Platform, conventions: Mapping[str, object] | None = None) -> Self:
        """The PDK of a platform's foundry, with a user's changes to its conventions."""
        process, content = platform.process, _foundry_conventions(platform.process)
        for key, value in (conventions or {}).items():
            both_tables = isinstance(value, dict) and isinstance(content.get(key), dict)
            content[key] = content[key] | value if both_tables else value
        if "radius_um" in (given := conventions or {}) and "tight_radius_um" not in given:
            content.pop("tight_radius_um", None)
        pdk = parse(cls, {"platform": platform} | content, "conventions")
        if pdk.radius_um < process.rules.min_radius_um:
            raise ValueError(f"radius_um must be at least {process.rules.min_radius_um:g} µm")
        layers = pdk.layers | process.layers
        for name, (number, datatype) in _UNPRINTED_LAYERS.items():
            while name not in layers and (number, datatype) in layers.values():
                number += 1
            layers.setdefault(name, (number, datatype))
        pitch = even(max(pdk.route_pitch_um, 2 * process.array.end_gap_um + pdk.width_um))
        return pdk.model_copy(update={"layers": layers, "route_pitch_um": pitch})

    @property
    def width_um(self) -> float:
        """Of every route. It is within the array's bounds, which the platform's tables cover."""
        bounds, rules = self.platform.process.array, self.platform.process.rules
        return even(min(max(rules.guide_width_um, bounds.min_width_um), bounds.max_width_um))

    @property
    def tip_um(self) -> float:
        """The width at which a taper ends."""
        least = max(self.edge.tip_um, self.platform.process.rules.min_width_um)
        return min(even(least + GRID_UM / 2), self.width_um)

    @property
    def guide_layer(self) -> Layer:
        return self.layers["waveguide"]

    @property
    def slab_layer(self) -> Layer | None:
        """None for strips, and for a foundry that leaves a rib's slab without a mask for it."""
        return self.layers.get("slab") if self.platform.process.slab_um else None

    @property
    def directional_coupler_gap_um(self) -> float:
        """The narrowest gap that the array's bounds allow, with both walls on the grid."""
        return even(self.platform.process.array.min_gap_um + GRID_UM / 2)

    @property
    def tight(self) -> Self:
        """With the bends of a die that is short of room."""
        least = self.platform.process.rules.min_radius_um
        radius = min(max(self.tight_radius_um or self.radius_um, least), self.radius_um)
        return self.model_copy(update={"radius_um": radius})

    @property
    def why_no_heaters(self) -> str | None:
        if self.platform.process.is_air_clad:
            return "the guides are air-clad, so a heater cannot be placed over them"
        if not {"heater", "metal"} <= self.layers.keys():
            return "the platform lacks a heater or a metal layer"
        return None


def even(size_um: float) -> float:
    """The nearest size that is an even number of grid steps, so both walls lie on the grid."""
    return round(round(size_um / GRID_UM / 2) * 2 * GRID_UM, 6)


def _foundry_conventions(process: Process) -> dict[str, Any]:
    """The foundry's file, fitted to a platform whose stack or rules may not be the foundry's."""
    files = {path.stem: path for path in _FOUNDRIES.glob("*.toml")}
    path = files.get(process.foundry.strip().lower())
    content = tomllib.loads(path.read_text(encoding="utf-8")) if path else {}
    least = process.rules.min_radius_um
    return content | {"radius_um": max(content.get("radius_um", round(4 / 3 * least + 0.5)), least)}
