"""An array's guides as gdstk polygons, and a library that writes the same bytes every time."""

from datetime import datetime
from pathlib import Path

import gdstk
import numpy as np

from photonic_qcn.chip.geometry import Walls
from photonic_qcn.chip.process import GRID_UM, Layer
from photonic_qcn.solver.arrays import Real

ARRAY_CELL = "array"
MAX_VERTICES = 8000
_TIMESTAMP = datetime(2000, 1, 1)


def array_cell(walls: Walls, layer: Layer, name: str = ARRAY_CELL) -> gdstk.Cell:
    """The guides alone, from x = 0. A long guide is cut at shared vertices, leaving no slit."""
    cell, z, most = gdstk.Cell(name), walls.z_um, MAX_VERTICES // 2 - 1
    for lower, upper in zip(walls.lower_um.T, walls.upper_um.T, strict=True):
        for start in range(0, len(z) - 1, most):
            part = slice(start, start + most + 1)
            outline = np.r_[_corners(z[part], lower[part]), _corners(z[part], upper[part])[::-1]]
            cell.add(gdstk.Polygon(outline, *layer))
    return cell


def write_cells(top: gdstk.Cell, path: Path) -> None:
    """Write a cell and all that it refers to as GDS, on the 1 nm grid."""
    library = gdstk.Library("photonic-qcn", unit=1e-6, precision=GRID_UM * 1e-6)
    library.add(top, *top.dependencies(True))
    library.write_gds(path, max_points=MAX_VERTICES, timestamp=_TIMESTAMP)


def _corners(x: Real, y: Real) -> Real:
    """(V, 2) points of a wall, without those that lie on a straight run."""
    turns = np.r_[True, np.abs(np.diff(y, 2)) > GRID_UM / 2, True]
    return np.c_[x, y][turns]
