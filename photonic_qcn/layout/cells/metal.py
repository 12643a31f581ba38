"""Heaters, their wires and their probe pads, on one metal layer and so without crossings.

Heaters stand in columns. Their left ends run to a pad each, and their right ends share the
column's ground rail.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import gdstk
import numpy as np

from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import box, snap
from photonic_qcn.layout.ports import GROUND
from photonic_qcn.waveguides.process import Layer

_MOST_IN_ONE_ROW = 32  # heaters; more have a second row of pads, below
_RAIL_UM_PER_HEATER = 4.0  # a rail widens with the current that it returns
_OPENING_INSET_UM = 5.0  # keeps a pad's opening on its metal if the two masks are misaligned


@dataclass(frozen=True)
class HeaterColumn:
    """Heaters that start at one x, as (name, y) by rising y."""

    x_um: float
    heaters: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Pad:
    heater: str
    at: complex
    side: int  # +1 in the upper row, −1 in the lower


@dataclass(frozen=True)
class _Wire:
    heater: str
    start: list[complex]  # its corners up to the vertical run towards the pads
    width_um: float

    @property
    def x_um(self) -> float:
        return self.start[-1].real


def heater_cell(pdk: PDK) -> gdstk.Cell:
    """A filament from the origin along +x, with a contact at each end."""
    heater, half, layer = pdk.heater, pdk.metal.width_um / 2, pdk.layers["heater"]
    cell = gdstk.Cell("heater")
    cell.add(box(0, -heater.width_um / 2, heater.length_um, heater.width_um / 2, layer))
    return cell.add(*(box(x - half, -half, x + half, half, layer) for x in (0, heater.length_um)))


def column_gap_um(pdk: PDK, n_before: int, n_after: int, n_heaters: int) -> float:
    """The room that wires need between the end of one column's heaters and the next's start."""
    rows = len(_sides(n_heaters))
    return _rail_um(pdk, n_before, rows) + (math.ceil(n_after / rows) + 1) * _track_um(pdk)


def wire_heaters(
    pdk: PDK, cell: gdstk.Cell, columns: Sequence[HeaterColumn], right_um: float
) -> list[Pad]:
    """Draw the wires, and rows of pads that stay to the left of `right_um`."""
    metal, layer, pads = pdk.metal, pdk.layers["metal"], []
    sides = _sides(sum(len(column.heaters) for column in columns))
    heights = [y for column in columns for _, y in column.heaters]
    for side in sides:
        wires = [wire for column in columns for wire in _wires(pdk, column, side, len(sides))]
        span = (len(wires) - 1) * metal.pad_pitch_um
        first = min((wires[0].x_um + wires[-1].x_um - span) / 2, right_um - metal.pad_um - span)
        pads_x = round(first) + metal.pad_pitch_um * np.arange(len(wires))
        levels = _jog_levels(pdk, wires, pads_x)
        base = side * (max(side * y for y in heights) + pdk.lane_pitch_um)
        pad_y = snap(base + side * (levels.max() + 1.25 * metal.pad_um))
        for wire, x, level in zip(wires, pads_x.tolist(), base + side * levels, strict=True):
            corners = [*wire.start, complex(wire.x_um, level), complex(x, level), complex(x, pad_y)]
            cell.add(*(_bar(a, b, wire.width_um, layer) for a, b in pairwise(corners)))
            cell.add(_bar(corners[-1], corners[-1], metal.pad_um, layer))
            if metal.pad_opening and (opening := pdk.layers.get("cladding_opening")):
                size = metal.pad_um - 2 * _OPENING_INSET_UM
                cell.add(_bar(corners[-1], corners[-1], size, opening))
            pads.append(Pad(wire.heater, corners[-1], side))
    return pads


def _sides(n_heaters: int) -> tuple[int, ...]:
    return (1,) if n_heaters <= _MOST_IN_ONE_ROW else (1, -1)


def _track_um(pdk: PDK) -> float:
    return pdk.metal.width_um + pdk.metal.min_space_um + 2


def _rail_um(pdk: PDK, n_heaters: int, rows: int) -> float:
    metal = pdk.metal
    return min(metal.width_um + _RAIL_UM_PER_HEATER * (n_heaters // rows), metal.pad_um)


def _wires(pdk: PDK, column: HeaterColumn, side: int, rows: int) -> list[_Wire]:
    """A column's wires towards one row of pads, by rising x."""
    width, track = pdk.metal.width_um, _track_um(pdk)
    below = len(column.heaters) // 2 if rows == 2 else 0
    nearest_first = column.heaters[below:][::-1] if side > 0 else column.heaters[:below]
    wires = []
    for rank, (name, y) in enumerate(nearest_first):
        # The lead steps aside at once, so that it does not lie along the guide.
        contact, aside = complex(column.x_um, y), 1j * side * track
        wires.append(_Wire(name, [contact, contact + aside, contact + aside - rank * track], width))
    rail = _rail_um(pdk, len(column.heaters), rows)
    x = column.x_um + pdk.heater.length_um + (rail - width) / 2
    return [
        *wires[::-1],
        _Wire(GROUND, [complex(x, column.heaters[0 if side > 0 else -1][1])], rail),
    ]


def _jog_levels(pdk: PDK, wires: Sequence[_Wire], pads_x: np.ndarray) -> np.ndarray:
    """How far out each wire runs sideways: beyond every wire that it has to pass."""
    space = _track_um(pdk) - pdk.metal.width_um
    levels = np.array([wire.width_um / 2 for wire in wires])
    for step in (1, -1):  # wires that go right, then those that go left
        order = range(len(wires))[::-step]
        for ahead, this in pairwise(order):
            clear = (wires[this].width_um + wires[ahead].width_um) / 2 + space
            if step * (wires[ahead].x_um - pads_x[this]) < clear:
                levels[this] = levels[ahead] + clear
    return levels


def _bar(start: complex, end: complex, width_um: float, layer: Layer) -> gdstk.Polygon:
    (left, right), (bottom, top) = sorted((start.real, end.real)), sorted((start.imag, end.imag))
    half = width_um / 2
    return box(left - half, bottom - half, right + half, top + half, layer)
