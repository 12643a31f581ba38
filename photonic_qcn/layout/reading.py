"""Reading an array back from a file, with klayout: not the library that wrote it."""

import re

import klayout.db as kdb
import numpy as np

from photonic_qcn.chip.geometry import MAX_LENGTH_UM, Walls
from photonic_qcn.chip.process import GRID_UM, Layer
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.text import checked_path
from photonic_qcn.solver.arrays import Real

_OFF_WALL_UM = 3 * GRID_UM  # a vertex further from the sampled wall is a step or a notch


class NotAnArray(ValueError):
    """The shapes are not smooth guides that run side by side."""


class DuplicateCell(ValueError):
    """A file defines one cell twice."""


def read_layout(path: PathLike) -> kdb.Layout:
    """Open a GDS or OASIS file, gzipped or not."""
    layout = kdb.Layout()
    try:
        layout.read(str(checked_path(path)))
    except RuntimeError as error:
        reason = str(error).split(" in Layout.read")[0]
        if twice := re.match(r"A cell with name (.+) already exists", reason):
            raise DuplicateCell(f"the cell {twice[1]!r} is defined twice in {path}") from None
        raise ValueError(f"{path} is not a readable GDS or OASIS file ({reason})") from None
    return layout


def outline_um(polygon: kdb.Polygon, dbu_um: float, hole: int | None = None) -> Real:
    """(V, 2) corners of a polygon or of one of its holes, with the material on their right."""
    # Parsing its text is several times faster than stepping through its points.
    ring = polygon.to_s()[1:].partition(")")[0].split("/")[0 if hole is None else hole + 1]
    return (
        np.fromstring(ring.replace(";", ","), np.int64, sep=",").reshape(-1, 2).astype(float)
        * dbu_um
    )


def merged_shapes(layout: kdb.Layout, cell: str, layer: Layer) -> kdb.Region:
    """Everything on one layer of a cell and its children, merged."""
    if not layout.has_cell(cell):
        raise ValueError(f"the layout has no cell {cell!r}; give a file that `pqcn export` wrote")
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
