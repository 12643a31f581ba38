"""The names of the files that go beside a layout."""

from collections.abc import Iterable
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


def files_of_export(layout: Path, arrays: Iterable[str] = (ARRAY_CELL,)) -> list[Path]:
    """Every file that an export to `layout` may write or delete, whether it exists or not.

    Args:
        arrays: The `Design.array` of each design on the new die.
    """
    beside = Companions(layout)
    return [
        layout,
        beside.ports,
        beside.losses,
        beside.layer_properties,
        beside.preview,
        beside.rejected,
        beside.markers,
        *(beside.stage(array) for array in sorted({*arrays, *exported_arrays(layout)})),
    ]


def exported_arrays(layout: Path) -> set[str]:
    """The array cells that the port map beside a layout names; none if it cannot be read."""
    ports = Companions(layout).ports
    try:
        named = {port.array for port in read_ports(ports)} if ports.is_file() else set()
    except (OSError, ValueError):
        return set()
    return {array for array in named if is_named(array, ARRAY_CELL) and array.isidentifier()}
