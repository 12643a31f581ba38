"""A layout file as the checks see it: merged layers, placed cells, and what lies at a point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import klayout.db as kdb
import numpy as np

from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.polygons import ARRAY_CELL, IMPORTED_CELL, is_named


@dataclass(frozen=True)
class Violation:
    """A broken rule, and boxes in µm round the places where it is broken.

    Attributes:
        is_local: Whether the middle of a box says where to look.
    """

    rule: str
    message: str
    places: Sequence[kdb.DBox] = ()
    is_local: bool = True

    def __str__(self) -> str:
        if not (self.places and self.is_local):
            return self.message
        count, where = len(self.places), self.places[0].center()
        lead = f"in {count} places, such as" if count > 1 else "at"
        return f"{self.message} {lead} ({where.x:.2f}, {where.y:.2f}) µm"


@dataclass(frozen=True)
class Placed:
    """One placement of a cell, in the top cell's frame."""

    cell: kdb.Cell
    transform: kdb.DCplxTrans

    def at(self, x_um: float, y_um: float) -> complex:
        point = self.transform * kdb.DPoint(x_um, y_um)
        return complex(point.x, point.y)

    @property
    def box(self) -> kdb.DBox:
        return self.cell.dbbox().transformed(self.transform)


class Islands:
    """The separate pieces of a merged layer, by number."""

    def __init__(self, region: kdb.Region, dbu_um: float) -> None:
        self.region, self.dbu_um = region, dbu_um
        self.polygons = [polygon.dup() for polygon in region.each()]
        boxes = [polygon.bbox() for polygon in self.polygons]
        self._boxes = np.array([(b.left, b.bottom, b.right, b.top) for b in boxes]).reshape(-1, 4).T

    def at(self, point_um: complex) -> int | None:
        """The piece that covers a point."""
        x, y = round(point_um.real / self.dbu_um), round(point_um.imag / self.dbu_um)
        left, bottom, right, top = self._boxes
        near = np.flatnonzero((left <= x) & (x <= right) & (bottom <= y) & (y <= top)).tolist()
        return next((index for index in near if self.polygons[index].inside(kdb.Point(x, y))), None)

    def box(self, index: int) -> kdb.DBox:
        return self.polygons[index].bbox().to_dtype(self.dbu_um)


class Drawing:
    """A layout under its top cell. A foundry's imported cells are taken on trust and left out."""

    def __init__(self, layout: kdb.Layout, kit: Kit) -> None:
        self.layout, self.kit, self.dbu_um = layout, kit, layout.dbu
        self.top = max(layout.top_cells(), key=lambda cell: len(cell.called_cells()))
        self._islands: dict[str, Islands] = {}

    @property
    def is_bare_array(self) -> bool:
        return self.top.name == ARRAY_CELL

    @cached_property
    def foreign_cells(self) -> set[int]:
        wrappers = (c for c in self.layout.each_cell() if is_named(c.name, IMPORTED_CELL))
        return {index for cell in wrappers for index in cell.called_cells()}

    def shapes(self, index: int, without: Sequence[str] = ()) -> kdb.RecursiveShapeIterator:
        """The shapes on the layer with this index, except in cells of the kinds `without`."""
        named = [c.cell_index() for c in self.layout.each_cell() if is_named(c.name, *without)]
        shapes = self.top.begin_shapes_rec(index)
        shapes.unselect_cells([*self.foreign_cells, *named])
        return shapes

    def region(self, layer: str, without: Sequence[str] = ()) -> kdb.Region:
        """A platform layer, flat and not merged; empty if the platform lacks it."""
        region = kdb.Region()
        if layer in self.kit.layers:
            region.insert(self.shapes(self.layout.layer(*self.kit.layers[layer]), without))
        return region

    def islands(self, layer: str) -> Islands:
        if layer not in self._islands:
            self._islands[layer] = Islands(self.region(layer).merged(), self.dbu_um)
        return self._islands[layer]

    def placed(self, *kinds: str) -> list[Placed]:
        """Every placement of the cells of these kinds."""
        return [placed for placed in self._placements if is_named(placed.cell.name, *kinds)]

    def copies(self, name: str) -> list[Placed]:
        """Every placement of the cell with this very name."""
        return [placed for placed in self._placements if placed.cell.name == name]

    def boxes(self, shapes: kdb.Region | kdb.EdgePairs) -> list[kdb.DBox]:
        return [shape.bbox().to_dtype(self.dbu_um) for shape in shapes.each()]

    def steps(self, size_um: float) -> int:
        return round(size_um / self.dbu_um)

    @cached_property
    def _placements(self) -> list[Placed]:
        return list(self._below(Placed(self.top, kdb.DCplxTrans())))

    def _below(self, parent: Placed) -> Iterator[Placed]:
        yield parent
        for instance in parent.cell.each_inst():
            if instance.cell_index not in self.foreign_cells:
                for step in instance.dcell_inst.each_cplx_trans():
                    yield from self._below(Placed(instance.cell, parent.transform * step))


def spot(point_um: complex, size_um: float = 2.0) -> kdb.DBox:
    """A marker round a point."""
    return kdb.DBox(size_um).moved(point_um.real, point_um.imag)
