"""The names of the files that go beside a layout."""

from dataclasses import dataclass
from pathlib import Path

from photonic_qcn.layout.polygons import ARRAY_CELL, is_named
from photonic_qcn.layout.ports import read_ports

GDS_SUFFIXES, OASIS_SUFFIXES = (".gds", ".gds2", ".gdsii"), (".oas", ".oasis")


@dataclass(frozen=True)
class Companions:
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
    beside = Companions(layout)
    files = [beside.rejected, beside.markers]
    # What lies beside a bare array may belong to a die in the other format.
    if is_die or not any(twin.exists() for twin in beside.other_formats):
        files += [beside.preview, beside.ports, beside.losses, beside.layer_properties]
        files += map(beside.stage, _exported_arrays(layout))
    return files


def _exported_arrays(layout: Path) -> set[str]:
    """The array cells that the port map beside a layout names; none if it cannot be read."""
    ports = Companions(layout).ports
    try:
        named = {port.array for port in read_ports(ports)} if ports.is_file() else set()
    except (OSError, ValueError):
        return set()
    return {array for array in named if is_named(array, ARRAY_CELL) and array.isidentifier()}
