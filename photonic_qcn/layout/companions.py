"""The names of the files that go beside a layout."""

from dataclasses import dataclass
from pathlib import Path

from photonic_qcn.layout.polygons import ARRAY_CELL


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

    def stage(self, array: str = ARRAY_CELL) -> Path:
        """The input stage of the design whose array is this cell."""
        design = array.removeprefix(ARRAY_CELL).replace("_", ".", 1)
        return self.layout.with_suffix(f"{design}.stage.json")
