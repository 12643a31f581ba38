"""The port map, and the names of the other sidecar files beside a layout."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import chip_fingerprint
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, read_table, write_table
from photonic_qcn.layout.polygons import ARRAY_CELL, is_named
from photonic_qcn.layout.recipe import Design

KINDS = ("laser", "input", "output", "loopback", "coupler", "spiral", "splitter", "heater", "pad")
GROUND = "ground"
_WHOLE_NUMBERS = ("guide", "input", "angle_deg")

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
        port = replace(self, x_um=round(point.real, 3), y_um=round(point.imag, 3))
        if self.angle_deg is None:
            return port
        fibre = complex(self.fibre_x_um or 0, self.fibre_y_um or 0) * turn + offset_um
        return replace(
            port,
            fibre_x_um=round(fibre.real, 3),
            fibre_y_um=round(fibre.imag, 3),
            angle_deg=(self.angle_deg + 90 * quarter_turns) % 360,
        )


def array_ports(design: Design) -> list[Port]:
    """The ends of a bare array's guides, in the order of its S-parameters: starts, then ends."""
    walls, fed, ports = design.drawn.walls, design.chip.input_guides.tolist(), []
    for kind, stem, vertex, angle_deg in (("input", "in", 0, 180), ("output", "out", -1, 0)):
        edges = zip(walls.lower_um[vertex], walls.upper_um[vertex], strict=True)
        ports += [
            Port(
                f"{stem}{guide}",
                kind,
                x_um=round(float(walls.z_um[vertex]), 3),
                y_um=round(float(lower + upper) / 2, 4),
                guide=guide,
                class_=design.class_of(guide)[0] if kind == "output" else "",
                input=fed.index(guide) if kind == "input" and guide in fed else None,
                width_um=round(float(upper - lower), 3),
                array=design.array,
                angle_deg=angle_deg,
            )
            for guide, (lower, upper) in enumerate(edges)
        ]
    return ports


def write_ports(path: PathLike, ports: Sequence[Port]) -> None:
    columns = {
        field.name.rstrip("_"): np.array(
            [getattr(port, field.name) for port in ports], object if field.type is str else float
        )
        for field in fields(Port)
    }
    write_table(path, columns)


def read_ports(path: PathLike) -> list[Port]:
    """Read a port map. Columns that a user has added are ignored."""

    table = read_table(path)
    ports = [Port(**cells | {"kind": cells["kind"].lower()}) for cells in port_cells(table)]
    for line, port in zip(table.lines, ports, strict=True):
        if port.kind not in KINDS:
            raise ValueError(f"{path}, row {line}: kind must be one of {', '.join(KINDS)}")
    return ports


def port_cells(
    table: Table, schema: type[Port] = Port, *, partial: bool = False
) -> list[dict[str, Any]]:
    """Each row of a table as the keywords of `schema`, but for a field named `line`.

    An empty cell is "" or None. With `partial`, any cell may be empty and any column absent.
    """
    columns = {}
    for field in (field for field in fields(schema) if field.name != "line"):
        name, optional = field.name.rstrip("_"), partial or field.default in (None, "")
        if partial and not table.find(name):
            columns[field.name] = ["" if field.type is str else None] * len(table)
        elif field.type is str:
            columns[field.name] = table.text(name, allow_missing=optional).tolist()
        else:
            columns[field.name] = _numbers(table, name, allow_missing=optional)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _numbers(table: Table, name: str, *, allow_missing: bool) -> list[Any]:
    numbers = table.numbers([name], allow_missing=allow_missing)[:, 0]
    convert = int if name in _WHOLE_NUMBERS else float
    if convert is int and len(lines := table.lines[numbers % 1 > 0]):
        raise ValueError(f"{table.path}, row {lines[0]}: {name} must be a whole number")
    return [None if np.isnan(number) else convert(number) for number in numbers]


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
    def netlist(self) -> Path:
        return self.layout.with_suffix(".netlist.json")

    @property
    def handover(self) -> Path:
        return self.layout.with_suffix(".handover.md")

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
    def of_die(self) -> list[Path]:
        """What every die has, apart from its input stages."""
        for_people = [self.preview, self.losses, self.handover, self.layer_properties]
        return [self.ports, self.netlist, *for_people]

    def may_serve_a_die(self) -> bool:
        """Whether these files may belong to a die of the same name in the other format."""
        suffixes = {*GDS_SUFFIXES, *OASIS_SUFFIXES} - {self.layout.suffix}
        return self.losses.exists() and any(self.layout.with_suffix(s).exists() for s in suffixes)

    def stage(self, array: str = ARRAY_CELL) -> Path:
        """The input stage of the design whose array is this cell."""
        return self.of_array(array, ".stage.json")

    def of_array(self, array: str, suffix: str) -> Path:
        """chip<suffix> for the cell `array`, and chip.<design><suffix> for the others."""
        return self.layout.with_suffix(array.removeprefix(ARRAY_CELL).replace("_", ".", 1) + suffix)


def outdated_by_export(layout: Path, *, is_die: bool, chips: Sequence[Chip] = ()) -> list[Path]:
    """The files of an earlier export that no longer hold once `layout` is drawn with `chips`."""
    beside = Sidecars(layout)
    files = [beside.rejected, beside.markers]
    if is_die or not beside.may_serve_a_die():
        files += beside.of_die
        for array in _exported_arrays(layout):
            files += [beside.stage(array), *_touchstone_of_others(beside, array, chips)]
    return files


def _touchstone_of_others(beside: Sidecars, array: str, chips: Sequence[Chip]) -> list[Path]:
    """An array's Touchstone files whose first line names none of these chips."""
    stem, others = beside.of_array(array, ".s"), []
    for path in filter(Path.is_file, stem.parent.glob(glob.escape(stem.name) + "[0-9]*p")):
        with path.open("rb") as file:
            first = file.readline()
        if not any(chip_fingerprint(chip).encode() in first for chip in chips):
            others.append(path)
    return others


def _exported_arrays(layout: Path) -> set[str]:
    """The array cells that the port map beside a layout names; none if it cannot be read."""
    ports = Sidecars(layout).ports
    if not ports.is_file():
        return set()
    if not any(layout.parent.glob(glob.escape(layout.stem) + ".*.s*")):
        return {ARRAY_CELL}  # no other design has a file, so the port map need not be read
    try:
        named = {port.array for port in read_ports(ports)}
    except (OSError, ValueError):
        return set()
    return {array for array in named if is_named(array, ARRAY_CELL) and array.isidentifier()}
