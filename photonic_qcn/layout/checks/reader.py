"""A written layout as the checks see it: through KLayout, which is not the library that drew it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import klayout.db as kdb
import numpy as np

from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import (
    ARRAY_CELL,
    EDGE_CELL,
    GRATING_CELL,
    IMPORTED_CELL,
    PAIR_CELL,
    PART_CELL,
    SPLITTER_CELL,
    is_named,
)
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.geometry import MAX_LENGTH_UM, Walls
from photonic_qcn.waveguides.process import GRID_UM, Layer

_OFF_WALL_UM = 3 * GRID_UM  # a vertex further from the sampled wall is a step or a notch


class NotAnArray(ValueError):
    """The shapes are not smooth guides that run side by side."""


def outline_um(polygon: kdb.Polygon, dbu_um: float, hole: int | None = None) -> Real:
    """(V, 2) corners of a polygon or of one of its holes, with the material on their right."""
    # Parsing its text is several times faster than stepping through its points.
    ring = polygon.to_s()[1:].partition(")")[0].split("/")[0 if hole is None else hole + 1]
    steps = np.fromstring(ring.replace(";", ","), np.int64, sep=",")
    return steps.reshape(-1, 2).astype(float) * dbu_um


def merged_shapes(layout: kdb.Layout, cell: str, layer: Layer) -> kdb.Region:
    """Everything on one layer of a cell and its children, merged."""
    if not layout.has_cell(cell):
        raise ValueError(f"the layout has no cell {cell!r}; give a file that export_chip() wrote")
    region = kdb.Region()  # filled by copying, so that it outlives the layout in every release
    region.insert(layout.cell(cell).begin_shapes_rec(layout.layer(*layer)))
    return region.merged()


def read_walls(region: kdb.Region, dbu_um: float, pitch_um: float) -> Walls:
    """The walls of the guides in a region, sampled about every `pitch_um` from its left end."""
    if region.count() < 2:
        raise NotAnArray(f"the waveguide layer holds {region.count()} separate shapes")
    box = region.bbox()
    length_um = box.width() * dbu_um
    if length_um > 1.01 * MAX_LENGTH_UM:
        raise NotAnArray(f"the shapes are {length_um:g} µm long")
    x = np.linspace(0, length_um, max(1, round(length_um / pitch_um)) + 1)
    sampled = []
    for polygon in region.each():
        extent = polygon.bbox().to_dtype(dbu_um)
        if polygon.holes() or polygon.bbox().width() != box.width():
            raise NotAnArray(f"the shape in the box {extent} µm is not one whole, solid guide")
        hull = outline_um(polygon, dbu_um) - (box.left * dbu_um, 0)
        sampled.append([_sampled(wall, x) for wall in _two_walls(hull)])
    lower, upper = np.array(sorted(sampled, key=lambda pair: pair[0][0])).transpose(1, 2, 0)
    return Walls(length_um, lower, upper)


def _two_walls(hull: Real) -> tuple[Real, Real]:
    """The lower and the upper side of a clockwise outline, each by rising x."""
    hull = np.roll(hull, -np.lexsort((-hull[:, 1], hull[:, 0]))[0], axis=0)  # from the top left
    turn = int(hull[:, 0].argmax()) + 1
    return hull[turn:][::-1], hull[:turn]


def _sampled(wall: Real, x: Real) -> Real:
    if len(wall) < 2 or wall[0, 0] > GRID_UM or wall[-1, 0] < x[-1] - GRID_UM:
        raise NotAnArray("a guide does not end in a cut across x")
    y = np.interp(x, *wall.T)
    strays = np.abs(np.interp(wall[:, 0], x, y) - wall[:, 1]) > _OFF_WALL_UM
    strays[1:] |= np.diff(wall[:, 0]) < 0
    if strays.any():
        at_x, at_y = wall[strays.argmax()]
        raise NotAnArray(f"a wall has a step or a notch at ({at_x:.3f}, {at_y:.3f}) µm")
    return y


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
class Instance:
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


class Readback:
    """A layout under its top cell. A foundry's imported cells are taken on trust and left out."""

    def __init__(self, layout: kdb.Layout, pdk: PDK) -> None:
        self.layout, self.pdk, self.dbu_um = layout, pdk, layout.dbu
        self.top = max(layout.top_cells(), key=lambda cell: len(cell.called_cells()))
        self._islands: dict[str, Islands] = {}

    @property
    def is_bare_array(self) -> bool:
        return self.top.name == ARRAY_CELL

    @property
    def is_die(self) -> bool:
        """Whether it is a whole die, and neither an array alone nor one in a user's own layout."""
        return not (self.is_bare_array or self.instances(PART_CELL))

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
        if layer in self.pdk.layers:
            region.insert(self.shapes(self.layout.layer(*self.pdk.layers[layer]), without))
        return region

    def islands(self, layer: str) -> Islands:
        if layer not in self._islands:
            self._islands[layer] = Islands(self.region(layer).merged(), self.dbu_um)
        return self._islands[layer]

    @cached_property
    def routes(self) -> Islands:
        """The pieces of guide between the arrays, splitters, pairs and fibre couplers."""
        others = (ARRAY_CELL, SPLITTER_CELL, PAIR_CELL, GRATING_CELL, EDGE_CELL, IMPORTED_CELL)
        return Islands(self.region("waveguide", others).merged(), self.dbu_um)

    def instances(self, *kinds: str) -> list[Instance]:
        """Every placement of the cells of these kinds."""
        return [instance for instance in self._instances if is_named(instance.cell.name, *kinds)]

    def copies(self, name: str) -> list[Instance]:
        """Every placement of the cell with this very name."""
        return [instance for instance in self._instances if instance.cell.name == name]

    def boxes(self, shapes: kdb.Region | kdb.EdgePairs) -> list[kdb.DBox]:
        return [shape.bbox().to_dtype(self.dbu_um) for shape in shapes.each()]

    def steps(self, size_um: float) -> int:
        return round(size_um / self.dbu_um)

    @cached_property
    def _instances(self) -> list[Instance]:
        return list(self._below(Instance(self.top, kdb.DCplxTrans())))

    def _below(self, parent: Instance) -> Iterator[Instance]:
        yield parent
        for child in parent.cell.each_inst():
            if child.cell_index not in self.foreign_cells:
                for step in child.dcell_inst.each_cplx_trans():
                    yield from self._below(Instance(child.cell, parent.transform * step))


def marker(point_um: complex, size_um: float = 2.0) -> kdb.DBox:
    """A marker round a point."""
    return kdb.DBox(size_um).moved(point_um.real, point_um.imag)
