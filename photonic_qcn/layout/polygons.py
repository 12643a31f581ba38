"""Polygons on the 1 nm grid, the names of cells, and the library that holds them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import gdstk
import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn import lazy
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.waveguides.geometry import Walls
from photonic_qcn.waveguides.process import GRID_UM, Layer

# The checks find their way round a file by these cell names, each alone or followed by "_…".
ARRAY_CELL = "array"
SPLITTER_CELL = "splitter"
PAIR_CELL = "pair"
GRATING_CELL = "grating"
EDGE_CELL = "edge"
IMPORTED_CELL = "imported"
PART_CELL = "qcnarray"  # an array with its tapers, for a layout of the user's own

MAX_VERTICES = 4000  # more would need records over 32 kB, which some readers refuse
_HALF = 0.50013  # a little over, so that rounding error cannot tip an exact half down
_GLYPH_PIXELS = 16  # the height of gdstk's font
GLYPH_ADVANCE = 9 / _GLYPH_PIXELS  # in text heights


def snapped(values_um: ArrayLike) -> Real:
    """On the grid. Halves always go up, so a straight guide keeps its width, odd or even."""
    return np.floor(np.asarray(values_um) / GRID_UM + _HALF) * GRID_UM


def snap(value_um: float) -> float:
    return math.floor(value_um / GRID_UM + _HALF) * GRID_UM


def strip(right: Real, left: Real, layer: Layer) -> list[gdstk.Polygon]:
    """A guide between two (V, 2) walls. A long one is cut at shared vertices, leaving no slit."""
    most = MAX_VERTICES // 2 - 1
    parts = (slice(start, start + most + 1) for start in range(0, len(right) - 1, most))
    outlines = (np.vstack((_corners(right[part]), _corners(left[part])[::-1])) for part in parts)
    # gdstk takes a list of complex numbers several times faster than an array's rows.
    return [gdstk.Polygon(outline.view(complex).ravel().tolist(), *layer) for outline in outlines]


def taper(
    x_um: Sequence[float], y_um: ArrayLike, widths_um: ArrayLike, layer: Layer
) -> gdstk.Polygon:
    """A guide along x with the given centre and width at each x."""
    centres, half = np.broadcast_to(y_um, len(x_um)), np.divide(widths_um, 2)
    return strip(np.c_[x_um, centres - half], np.c_[x_um, centres + half], layer)[0]


def box(left: float, bottom: float, right: float, top: float, layer: Layer) -> gdstk.Polygon:
    return gdstk.rectangle((snap(left), snap(bottom)), (snap(right), snap(top)), *layer)


def array_cell(walls: Walls, layer: Layer, name: str = ARRAY_CELL) -> gdstk.Cell:
    """The guides alone, from x = 0."""
    cell, z = gdstk.Cell(name), walls.z_um
    for lower, upper in zip(walls.lower_um.T, walls.upper_um.T, strict=True):
        cell.add(*strip(np.c_[z, lower], np.c_[z, upper], layer))
    return cell


def safe_name(text: object, fallback: str = "x", most: int | None = None) -> str:
    """Letters and digits that any layout tool takes, with a hyphen for each run of the rest."""
    plain = unicodedata.normalize("NFKD", str(text)).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9]+", "-", plain)[:most].strip("-") or fallback


def lettering(text: str, height_um: float, start: complex, layer: Layer) -> list[gdstk.Polygon]:
    """Letters that stand on a point and run along +x."""
    return [
        gdstk.Polygon((start + height_um * (outline + place * GLYPH_ADVANCE)).tolist(), *layer)
        for place, letter in enumerate(text)
        for outline in _glyph(letter)
    ]


@cache
def _glyph(letter: str) -> list[Complex]:
    """A letter of height 1. Its pixels are grown a little, or some would touch only at corners."""
    pixels = gdstk.text(letter, _GLYPH_PIXELS, (0, 0))
    grown = gdstk.offset(pixels, 0.25, "miter", use_union=True)
    return [np.asarray(part.points) @ [1, 1j] / _GLYPH_PIXELS for part in grown]


def cell_name(*parts: str) -> str:
    """A name within GDSII's own alphabet."""
    return "_".join(filter(None, parts)).replace("-", "_")


def is_named(name: str, *kinds: str) -> bool:
    return name.partition("_")[0] in kinds


def write_cells(top: gdstk.Cell, path: Path, foreign: Sequence[gdstk.RawCell] = ()) -> None:
    """Write a cell and all that it refers to as GDS.

    A foreign cell is copied byte for byte, in place of the empty stand-in that has its name.
    """
    raw = {cell.name: cell for cell in foreign}
    cells: dict[str, gdstk.Cell] = {}
    for cell in (top, *top.dependencies(True)):
        assert isinstance(cell, gdstk.Cell)
        for child in (reference.cell for reference in cell.references):
            if isinstance(child, str):
                raise ValueError(f"{cell.name} refers to a cell {child!r} that does not exist")
            if cells.setdefault(child.name, child) is not child or child.name == top.name:
                raise ValueError(f"two different cells are named {child.name!r}; rename one")
    cells[top.name] = top
    if clashes := [name for name in raw if name in cells and cells[name].bounding_box()]:
        raise ValueError(f"the imported cell {clashes[0]!r} has the name of one of the die's own")
    library = gdstk.Library(lazy.LIBRARY_NAME, unit=1e-6, precision=GRID_UM * 1e-6)
    library.add(*(cell for _, cell in sorted((cells | raw).items())))
    lazy.write_library(library, path, max_vertices=MAX_VERTICES)


def _corners(wall: Real) -> Real:
    """A wall on the grid, without the points that lie on a straight run."""
    wall = snapped(wall)
    steps = np.diff(wall, axis=0)
    turns = steps[:-1, 0] * steps[1:, 1] - steps[:-1, 1] * steps[1:, 0]
    return wall[np.concatenate(([True], np.abs(turns) > GRID_UM**2 / 2, [True]))]
