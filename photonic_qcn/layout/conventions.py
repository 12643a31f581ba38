"""A foundry's die conventions, and the PDK of sizes and layers that a die is drawn with."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat

from photonic_qcn.files.documents import Record, parse
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import GRID_UM, Layer, Process

_FOUNDRIES = Path(__file__).parent / "foundries"
# Neither is printed, so a platform that leaves them out can safely be given the usual numbers.
_UNPRINTED_LAYERS = {"floorplan": (99, 0), "text": (10, 0)}

MAX_DIE_UM = 100_000
Size = Annotated[float, Field(ge=GRID_UM, le=MAX_DIE_UM)]


class Grating(Record):
    """A straight grating behind a linear taper. Without a period, the grating equation sets it."""

    period_um: Size | None = None
    fill: Annotated[float, Field(gt=0, lt=1)] = 0.5
    periods: Annotated[int, Field(ge=1, le=500)] = 22
    width_um: Size = 11
    taper_um: Size = 200
    loss_db: NonNegativeFloat = 7.0


class Edge(Record):
    """An inverse taper. The tip is never narrower than the platform's least width."""

    tip_um: Size = 0.18
    taper_um: Size = 300
    lead_um: Size = 30  # of tip width, for the dicing saw to cut through
    input_pitch_um: Size = 50
    loss_db: NonNegativeFloat = 3.0


class Heater(Record):
    width_um: Size = 3
    length_um: Size = 500
    arm_pitch_um: Size = 60
    pi_power_mw: Annotated[float, Field(gt=0)] = 100
    min_width_um: Size = 2
    min_space_um: Size = 5


class Metal(Record):
    width_um: Size = 10
    pad_um: Size = 80
    pad_pitch_um: Size = 100
    pad_opening: bool = False
    min_width_um: Size = 5
    min_space_um: Size = 8
    min_overlap_um: Size = 3


class Conventions(Record):
    """What a die needs beyond the platform. The defaults serve a foundry that has no file here."""

    top_cell: str = "die_{name}"
    die_um: tuple[Size, Size] | None = None
    centred: bool = False
    etched_text: bool = False
    automated_labels: bool = False
    margin_um: Size = 100
    fibre_pitch_um: Size = 127
    lane_pitch_um: Size = 100
    radius_um: Size | None = None
    route_pitch_um: Size | None = None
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


@dataclass(frozen=True)
class PDK:
    """A platform with its foundry's conventions.

    Attributes:
        width_um: Of every route: whole pairs of nanometres, so both walls lie on the grid.
        pitch_um: Between routes that run side by side without coupling.
        tip_um: Where a taper ends.
    """

    platform: Platform
    style: Conventions
    layers: Mapping[str, Layer]
    width_um: float
    radius_um: float
    pitch_um: float
    tip_um: float

    @classmethod
    def of(cls, platform: Platform, changes: Mapping[str, Any] | None = None) -> "PDK":
        process = platform.process
        style = _conventions(process, changes or {})
        layers = style.layers | process.layers
        for name, (number, datatype) in _UNPRINTED_LAYERS.items():
            while name not in layers and (number, datatype) in layers.values():
                number += 1
            layers.setdefault(name, (number, datatype))
        bounds, rules = process.array, process.rules
        # Phases along the routes come from the platform's tables, which cover these widths.
        width = even(min(max(rules.guide_width_um, bounds.min_width_um), bounds.max_width_um))
        radius = style.radius_um or round(4 / 3 * rules.min_radius_um + 0.5)
        if radius < rules.min_radius_um:
            if "radius_um" in (changes or {}):
                raise ValueError(f"radius_um must be at least {rules.min_radius_um:g} µm")
            radius = rules.min_radius_um
        pitch = even(max(style.route_pitch_um or 0, 2 * bounds.end_gap_um + width))
        tip = even(max(style.edge.tip_um, rules.min_width_um) + GRID_UM / 2)
        return cls(platform, style, layers, width, radius, pitch, min(tip, width))

    @property
    def guide_layer(self) -> Layer:
        return self.layers["waveguide"]

    @property
    def coupler_gap_um(self) -> float:
        """The narrowest gap that the array's bounds allow, with both walls on the grid."""
        return even(self.platform.process.array.min_gap_um + GRID_UM / 2)

    @property
    def has_heaters(self) -> bool:
        return {"heater", "metal"} <= self.layers.keys()


def even(size_um: float) -> float:
    """The nearest size that is an even number of grid steps."""
    return round(round(size_um / GRID_UM / 2) * 2 * GRID_UM, 6)


def _conventions(process: Process, changes: Mapping[str, Any]) -> Conventions:
    files = {path.stem: path for path in _FOUNDRIES.glob("*.toml")}
    path = files.get(process.foundry.strip().lower())
    content = tomllib.loads(path.read_text(encoding="utf-8")) if path else {}
    grating = content.get("grating", {})
    if grating.pop("stack_um", None) != [process.wavelength_um, process.thickness_um]:
        grating.pop("period_um", None)  # it would couple at another angle, or not at all
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(content.get(key), dict)
        content[key] = content[key] | value if both_tables else value
    return parse(Conventions, content, "conventions")
