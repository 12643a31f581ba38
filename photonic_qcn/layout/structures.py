"""Test structures for calibration. Each has its couplers in one column, for a fibre array."""

import math
from collections.abc import Mapping
from typing import Any

import gdstk
import numpy as np

from photonic_qcn.layout.blocks import Block, FibreCoupler, Pin, draw, mark_component, place
from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.optics import coupler_walls, coupling_per_um
from photonic_qcn.layout.polygons import PAIR_CELL, array_cell, cell_name, snap, taper
from photonic_qcn.layout.routes import QUARTER, Route

_SWEEP_LENGTHS = 6
_SPIRAL_HALF_TURNS = 6


def calibration_structures(kit: Kit, coupler: FibreCoupler) -> list[Block]:
    """A loopback, directional couplers up to a full transfer and beyond, and loss spirals."""
    bounds, gap = kit.platform.process.array, kit.coupler_gap_um
    # Whole vertex steps, so that every coupler has the very same bends.
    unit = 2 * bounds.vertex_pitch_um
    step = unit * math.ceil(QUARTER / coupling_per_um(kit, gap) / (_SWEEP_LENGTHS - 1) / unit)
    return [
        loopback(kit, coupler),
        *(_coupler(kit, coupler, gap, round(k * step, 3)) for k in range(_SWEEP_LENGTHS)),
        *(_spiral(kit, coupler, length) for length in sorted(set(kit.style.spiral_straights_um))),
    ]


def loopback(kit: Kit, coupler: FibreCoupler, name: str = "loopback") -> Block:
    """Two fibre couplers joined by a U-turn: the reference for every other measurement."""
    pitch, cell = _pitch_um(kit), gdstk.Cell(cell_name("route", name))
    route = _u_turn(kit, Route(0, 0).straight(kit.style.taper_um), pitch)
    draw(kit, cell, [route])
    ports = {"in": 0.0, "out": pitch}
    return _structure(kit, coupler, cell, name, "loopback", ports, route_um=_length(route))


def _coupler(kit: Kit, coupler: FibreCoupler, gap_um: float, length_um: float) -> Block:
    name, walls = f"dc{length_um:g}um".replace(".", "p"), coupler_walls(kit, gap_um, length_um)
    cell, pitch, lead = gdstk.Cell(cell_name("route", name)), _pitch_um(kit), kit.style.taper_um
    apart = snap(walls.lower_um[0, 1] - walls.lower_um[0, 0])
    place(
        cell,
        array_cell(walls, kit.guide_layer, cell_name(PAIR_CELL, name)),
        complex(2 * lead, -apart / 2),
    )
    cell.add(taper([lead, 2 * lead], -apart, [kit.tip_um, kit.width_um], kit.guide_layer))
    end = 2 * lead + walls.length_um
    bar, cross = _u_turn(kit, Route(end, 0), pitch), _u_turn(kit, Route(end, -apart), -pitch)
    draw(kit, cell, [Route(0, 0).straight(2 * lead), bar, cross])
    ports = {"in": 0.0, "bar": pitch, "cross": -pitch}
    return _structure(
        kit, coupler, cell, name, "coupler", ports, length_um=length_um, gap_um=gap_um
    )


def _spiral(kit: Kit, coupler: FibreCoupler, straight_um: float) -> Block:
    """Two guides wind inwards side by side and join. Spirals differ only in their straights."""
    radius, apart, pitch = kit.radius_um, kit.pitch_um, _pitch_um(kit)
    widest = radius + (_SPIRAL_HALF_TURNS + 1) * apart
    outer, inner = Route(0, 0), Route(0, pitch).straight(1).shift(apart - pitch, radius, radius)
    left = snap(inner.x_um + widest + apart)
    right = left + snap(straight_um + 3 * radius)
    for route, first in ((outer, widest), (inner, widest - apart)):
        for turn in range(_SPIRAL_HALF_TURNS):
            route.to_x(left if turn % 2 else right).arc(first - turn * apart, math.pi)
    # In the middle, the inner guide rises to meet the outer one as that turns back.
    inner.to_x(right - 2 * radius - 1).shift(2 * radius - apart, radius, radius).to_x(right)
    outer.to_x(right).arc(radius, math.pi)
    length = round(_length(outer) + _length(inner), 3)
    name = f"spiral{length:.0f}um"
    cell = gdstk.Cell(cell_name("route", name))
    draw(kit, cell, [outer, inner])
    ports = {"in": 0.0, "out": pitch}
    return _structure(kit, coupler, cell, name, "spiral", ports, length_um=length)


def _structure(
    kit: Kit,
    coupler: FibreCoupler,
    cell: gdstk.Cell,
    name: str,
    kind: str,
    ports_y_um: Mapping[str, float],
    **row: Any,
) -> Block:
    block = Block(kit, gdstk.Cell(cell_name("test", name)))
    pins: list[Pin] = [(1j * y, -1, kit.width_um) for y in ports_y_um.values()]
    mark_component(kit, cell, pins)
    place(block.cell, cell, 0j)
    for port, y in ports_y_um.items():
        block.add_coupler(
            coupler, 1j * y, -1, f"{name}_{port}", kind, port=port, device=name, **row
        )
    if not coupler.at_edge:
        block.mark_laser(0j, name)
    block.write_over(coupler, name, 1j * max(ports_y_um.values()))
    return block


def _pitch_um(kit: Kit) -> float:
    """The fibre pitch, or the least multiple of it that has room for a U-turn."""
    pitch = kit.style.fibre_pitch_um
    return pitch * math.ceil((2 * kit.radius_um + kit.pitch_um) / pitch)


def _u_turn(kit: Kit, route: Route, y_um: float) -> Route:
    """Turn back at height `y_um`, and return to x = 0."""
    side, radius = float(np.sign(y_um - route.y_um)), kit.radius_um
    route.arc(radius, side * QUARTER).to_y(y_um - side * radius)
    return route.arc(radius, side * QUARTER).to_x(0)


def _length(route: Route) -> float:
    return round(route.length_um, 3)
