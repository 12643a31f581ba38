"""Test structures for calibration, and openEBL's single-input tests of an array.

Each has its fibre couplers in one column, for a fibre array.
"""

import math
from collections.abc import Mapping
from functools import partial

import gdstk
import numpy as np

from photonic_qcn.layout.cells.circuit import Circuit, loss_budget
from photonic_qcn.layout.cells.component import (
    Component,
    FibreCoupler,
    Pin,
    cell_bounds,
    draw_routes,
    mark_component,
    place,
)
from photonic_qcn.layout.cells.routing import QUARTER, Route
from photonic_qcn.layout.cells.splitter import directional_coupler_walls
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import PAIR_CELL, array_cell, cell_name, snap, taper
from photonic_qcn.layout.ports import Port
from photonic_qcn.layout.recipe import Design
from photonic_qcn.waveguides.coupling import coupling_per_um

_SWEEP_LENGTHS = 6  # twice the three unknowns of a fitted sine: period, offset and depth
_SPIRAL_HALF_TURNS = 6  # even, so that both guides end up heading +x

OPENEBL_UM = (605.0, 410.0)  # the run's design area
_DETECTORS = 3  # of its probe station


def calibration_structures(pdk: PDK, coupler: FibreCoupler) -> list[Component]:
    """A loopback, directional couplers up to a full transfer and beyond, and loss spirals."""
    bounds, gap = pdk.platform.process.array, pdk.directional_coupler_gap_um
    # Whole vertex steps, so that every coupler has the very same bends.
    unit = 2 * bounds.vertex_pitch_um
    kappa = float(coupling_per_um(pdk.platform, width_um=pdk.width_um, gap_um=gap))
    step = unit * math.ceil(QUARTER / kappa / (_SWEEP_LENGTHS - 1) / unit)
    return [
        loopback(pdk, coupler),
        *(
            _directional_coupler(pdk, coupler, gap, round(k * step, 3))
            for k in range(_SWEEP_LENGTHS)
        ),
        *(_spiral(pdk, coupler, length) for length in sorted(set(pdk.spiral_straights_um))),
    ]


def loopback(pdk: PDK, coupler: FibreCoupler, name: str = "loopback") -> Component:
    """Two fibre couplers joined by a U-turn: the reference for every other measurement."""
    pitch, cell = _pitch_um(pdk), gdstk.Cell(cell_name("route", name))
    route = _u_turn(pdk, Route(0, 0).straight(pdk.taper_um), pitch)
    draw_routes(pdk, cell, [route])
    ports = {"in": 0.0, "out": pitch}
    return _structure(pdk, coupler, cell, name, "loopback", ports, route_um=_length(route))


def _directional_coupler(
    pdk: PDK, coupler: FibreCoupler, gap_um: float, length_um: float
) -> Component:
    name, walls = (
        f"dc{length_um:g}um".replace(".", "p"),
        directional_coupler_walls(pdk, gap_um, length_um),
    )
    cell, pitch, lead = gdstk.Cell(cell_name("route", name)), _pitch_um(pdk), pdk.taper_um
    apart = snap(walls.lower_um[0, 1] - walls.lower_um[0, 0])
    pair = array_cell(walls, pdk.guide_layer, cell_name(PAIR_CELL, name))
    place(cell, pair, complex(2 * lead, -apart / 2))
    cell.add(taper([lead, 2 * lead], -apart, [pdk.tip_um, pdk.width_um], pdk.guide_layer))
    end = 2 * lead + walls.length_um
    bar, cross = _u_turn(pdk, Route(end, 0), pitch), _u_turn(pdk, Route(end, -apart), -pitch)
    draw_routes(pdk, cell, [Route(0, 0).straight(2 * lead), bar, cross])
    ports = {"in": 0.0, "bar": pitch, "cross": -pitch}
    return _structure(
        pdk, coupler, cell, name, "coupler", ports, length_um=length_um, gap_um=gap_um
    )


def _spiral(pdk: PDK, coupler: FibreCoupler, straight_um: float) -> Component:
    """Two guides wind inwards side by side and join. Spirals differ only in their straights."""
    radius, apart, pitch = pdk.radius_um, pdk.route_pitch_um, _pitch_um(pdk)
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
    draw_routes(pdk, cell, [outer, inner])
    ports = {"in": 0.0, "out": pitch}
    return _structure(pdk, coupler, cell, name, "spiral", ports, length_um=length)


def _structure(
    pdk: PDK,
    coupler: FibreCoupler,
    cell: gdstk.Cell,
    name: str,
    kind: str,
    ports_y_um: Mapping[str, float],
    *,
    length_um: float | None = None,
    gap_um: float | None = None,
    route_um: float | None = None,
) -> Component:
    component = Component(pdk, gdstk.Cell(cell_name("test", name)))
    pins: list[Pin] = [(1j * y, -1, pdk.width_um) for y in ports_y_um.values()]
    mark_component(pdk, cell, pins)
    place(component.cell, cell, 0j)
    row = partial(Port, device=name, length_um=length_um, gap_um=gap_um, route_um=route_um)
    for port, y in ports_y_um.items():
        component.add_fibre_coupler(coupler, -1, row(f"{name}_{port}", kind, 0, y, port=port))
    if not coupler.at_edge:
        component.mark_laser(0j, name)
    component.write_over(coupler, name, 1j * max(ports_y_um.values()))
    return component


def _pitch_um(pdk: PDK) -> float:
    """The fibre pitch, or the least multiple of it that has room for a U-turn."""
    pitch = pdk.fibre_pitch_um
    return pitch * math.ceil((2 * pdk.radius_um + pdk.route_pitch_um) / pitch)


def _u_turn(pdk: PDK, route: Route, y_um: float) -> Route:
    """Turn back at height `y_um`, and return to x = 0."""
    side, radius = float(np.sign(y_um - route.y_um)), pdk.radius_um
    route.arc(radius, side * QUARTER).to_y(y_um - side * radius)
    return route.arc(radius, side * QUARTER).to_x(0)


def _length(route: Route) -> float:
    return round(route.length_um, 3)


def single_input_tests(pdk: PDK, design: Design, coupler: FibreCoupler) -> list[Circuit]:
    """One copy of the array for each of its inputs, for openEBL's probe station.

    The station has one laser, with one detector above it and two below, in a column as tall as the
    die. So the array stands upright beside the gratings, and the light runs down through it.
    """
    chip = design.chip
    if not pdk.automated_labels:
        raise ValueError("the openEBL profile is for SiEPIC's process; design the chip on soi220")
    if chip.n_guides > _DETECTORS:
        raise ValueError(
            f"openEBL gives a device one laser and {_DETECTORS} detectors, and the array has "
            f"{chip.n_guides} guides; design it with max_guides={_DETECTORS}, or drop the profile"
        )
    bends_um = 2 * (pdk.radius_um + pdk.route_pitch_um + pdk.taper_um)
    if (excess := chip.length_um + bends_um - _DETECTORS * pdk.fibre_pitch_um) > 0:
        raise ValueError(
            f"the array needs a die {OPENEBL_UM[1] + excess:.0f} µm high and openEBL's is "
            f"{OPENEBL_UM[1]:g} µm; design it with max_length_um={int(chip.length_um - excess)}"
        )
    array = array_cell(design.drawn.walls, pdk.guide_layer, design.array)
    return [
        _single_input_test(pdk, design, array, number, coupler)
        for number in range(len(chip.input_guides))
    ]


def _single_input_test(
    pdk: PDK, design: Design, guides: gdstk.Cell, number: int, coupler: FibreCoupler
) -> Circuit:
    radius, apart, pitch = pdk.radius_um, pdk.route_pitch_um, pdk.fibre_pitch_um
    fed, tag = int(design.chip.input_guides[number]), f"in{number}"
    device = design.label(tag)
    array = TaperedArray.of(pdk, design, guides, [fed], tag)
    # Turned a quarter to the right, the array's y is the layout's x.
    side = min(array.starts_um[0], array.ends_um[0])
    at = complex(snap(3 * radius + 2 * apart - side), radius + apart + array.span_um)
    entry, exits = at + array.starts_um[fed], at - 1j * array.span_um + array.ends_um

    laser = Route(0, 2 * pitch).straight(apart)
    laser.arc(radius, QUARTER).to_y(3 * pitch - apart - radius)
    laser.arc(radius, -QUARTER).to_x(entry.real - radius).arc(radius, -QUARTER).to_y(entry.imag)
    routes = [Route(point.real, point.imag, -QUARTER) for point in exits]
    routes[0].arc(radius, -QUARTER).to_x(2 * radius + apart).arc(radius, -QUARTER)
    routes[0].to_y(pitch - radius).arc(radius, QUARTER)
    routes[-1].arc(radius, 2 * QUARTER).to_y(3 * pitch - radius).arc(radius, QUARTER)
    for middle in routes[1:-1]:
        middle.to_y(radius).arc(radius, -QUARTER)

    component = Component(pdk, gdstk.Cell(cell_name("circuit", device)))
    row = partial(Port, device=device, array=design.array)
    component.add_fibre_coupler(
        coupler, -1, row(device, "input", 0, 2 * pitch, input=number, guide=fed)
    )
    component.mark_laser(2j * pitch, device)
    component.write(device, complex(-coupler.length_um, 1.5 * pitch), scale=0.5)
    pins: list[Pin] = [(2j * pitch, -1, pdk.width_um), (entry, -1j, pdk.width_um)]
    for guide, route in enumerate(routes):
        end, (label, safe) = 1j * route.to_x(0).y_um, design.class_of(guide)
        name = design.label(tag, f"out{guide}", safe)
        component.add_fibre_coupler(
            coupler, -1, row(name, "output", 0, end.imag, guide=guide, class_=label)
        )
        pins += [(end, -1, pdk.width_um), (exits[guide], 1j, pdk.width_um)]
    cell = gdstk.Cell(cell_name("route", device))
    draw_routes(pdk, cell, [laser, *routes])
    _, low, _, high = cell_bounds(array.cell)
    mark_component(pdk, cell, pins, [(at.real + low, exits[0].imag, at.real + high, at.imag)])
    place(component.cell, cell, 0j)
    place(component.cell, array.cell, at, 3)

    lengths = (laser.length_um, array.span_um, routes[-1].length_um)
    turning = laser.turning_rad + routes[-1].turning_rad
    budget = loss_budget(pdk, (coupler, coupler), lengths, turning)
    return Circuit(design, device, component, stage=None, budget=budget)
