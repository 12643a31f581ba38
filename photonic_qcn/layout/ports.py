"""The port map, and the names of the other sidecar files beside a layout."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.polygons import ARRAY_CELL, is_named

KINDS = ("laser", "input", "output", "loopback", "coupler", "spiral", "pad")
GROUND = "ground"
_WHOLE = ("guide", "input", "angle_deg")
_TEXT = ("label", "kind", "class_", "port", "device", "array", "heater")

GDS_SUFFIXES, OASIS_SUFFIXES = (".gds", ".gds2", ".gdsii"), (".oas", ".oasis")


@dataclass(frozen=True)
class Port:
    """One row of the port map.

    Attributes:
        x_um, y_um: Where the route meets its fibre coupler, or the centre of a pad.
        port: in, bar, cross or out, on a test structure.
        device: The circuit or test structure that the port belongs to.
        array: The cell of that circuit's array.
        heater: The heater that a pad drives, or "ground".
        angle_deg: The direction from the route into the fibre coupler.
        fibre_x_um, fibre_y_um: Where to aim the fibre.
        route_um: Length of guide between the port and the array.
    """

    label: str
    kind: str
    x_um: float
    y_um: float
    guide: int | None = None
    class_: str = ""
    input: int | None = None
    length_um: float | None = None
    gap_um: float | None = None
    port: str = ""
    width_um: float | None = None
    device: str = ""
    array: str = ""
    heater: str = ""
    angle_deg: int | None = None
    fibre_x_um: float | None = None
    fibre_y_um: float | None = None
    route_um: float | None = None

    @property
    def point(self) -> complex:
        return complex(self.x_um, self.y_um)

    def moved(self, offset_um: complex, quarter_turns: int = 0) -> "Port":
        """Turned about the origin, then shifted."""
        turn = 1j**quarter_turns
        point = self.point * turn + offset_um
        changes: dict[str, Any] = {"x_um": round(point.real, 3), "y_um": round(point.imag, 3)}
        if self.angle_deg is not None:
            fibre = complex(self.fibre_x_um or 0, self.fibre_y_um or 0) * turn + offset_um
            changes |= {"fibre_x_um": round(fibre.real, 3), "fibre_y_um": round(fibre.imag, 3)}
            changes["angle_deg"] = (self.angle_deg + 90 * quarter_turns) % 360
        return replace(self, **changes)


def write_ports(path: PathLike, ports: Sequence[Port]) -> None:
    from photonic_qcn.files.table import write_table

    columns = {
        field.name.rstrip("_"): np.array(
            [getattr(port, field.name) for port in ports], object if field.name in _TEXT else float
        )
        for field in fields(Port)
    }
    write_table(path, columns)


def read_ports(path: PathLike) -> list[Port]:
    """Read a port map. Columns that a user has added are ignored."""
    from photonic_qcn.files.table import read_table

    table, columns = read_table(path), {}
    for field in fields(Port):
        name, optional = field.name.rstrip("_"), field.default in (None, "")
        if field.name in _TEXT:
            columns[field.name] = table.text(name, allow_missing=optional).tolist()
        else:
            convert = int if name in _WHOLE else float
            numbers = table.numbers([name], allow_missing=optional)[:, 0]
            columns[field.name] = [None if np.isnan(n) else convert(n) for n in numbers]
    columns["kind"] = [kind.lower() for kind in columns["kind"]]
    ports = [
        Port(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    ]
    for line, port in zip(table.lines, ports, strict=True):
        if port.kind not in KINDS:
            raise ValueError(f"{path}, row {line}: kind must be one of {', '.join(KINDS)}")
    return ports


@dataclass(frozen=True)
class Sidecars:
    """For chip.gds or chip.json: chip.ports.csv, chip.stage.json, and so on."""

    layout: Path

    @property
    def ports(self) -> Path:
        return self.layout.with_suffix(".ports.csv")

    @property
    def losses(self) -> Path:
        return self.layout.with_suffix(".loss.csv")

    @property
    def layer_properties(self) -> Path:
        return self.layout.with_suffix(".lyp")

    @property
    def preview(self) -> Path:
        return self.layout.with_suffix(".png")

    @property
    def markers(self) -> Path:
        return self.layout.with_suffix(".lyrdb")

    @property
    def rejected(self) -> Path:
        return self.layout.with_suffix(".rejected" + self.layout.suffix)

    @property
    def other_formats(self) -> list[Path]:
        """The layouts that would share these files: chip.oas for chip.gds, and so on."""
        others = [each for each in GDS_SUFFIXES + OASIS_SUFFIXES if each != self.layout.suffix]
        return [self.layout.with_suffix(suffix) for suffix in others]

    def stage(self, array: str = ARRAY_CELL) -> Path:
        """The input stage of the design whose array is this cell."""
        design = array.removeprefix(ARRAY_CELL).replace("_", ".", 1)
        return self.layout.with_suffix(f"{design}.stage.json")


def outdated_by_export(layout: Path, *, is_die: bool) -> list[Path]:
    """The files of an earlier export that no longer hold once `layout` is written again."""
    beside = Sidecars(layout)
    files = [beside.rejected, beside.markers]
    # What lies beside a bare array may belong to a die in the other format.
    if is_die or not any(twin.exists() for twin in beside.other_formats):
        files += [beside.preview, beside.ports, beside.losses, beside.layer_properties]
        files += map(beside.stage, _exported_arrays(layout))
    return files


def _exported_arrays(layout: Path) -> set[str]:
    """The array cells that the port map beside a layout names; none if it cannot be read."""
    ports = Sidecars(layout).ports
    try:
        named = {port.array for port in read_ports(ports)} if ports.is_file() else set()
    except (OSError, ValueError):
        return set()
    return {array for array in named if is_named(array, ARRAY_CELL) and array.isidentifier()}
