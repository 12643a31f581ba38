"""Test structures for calibration, and openEBL's single-input tests of an array.

Each has its fibre couplers in one column, for a fibre array.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import gdstk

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
from photonic_qcn.layout.cells.metal import HeaterColumn
from photonic_qcn.layout.cells.routing import QUARTER, Route, route_parts, u_turn, u_turn_pitch_um
from photonic_qcn.layout.cells.splitter import Splitter, directional_coupler_walls
from photonic_qcn.layout.cells.splitter_tree import MachZehnder, splitter_part
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.netlist import Part, moved, wall_ports
from photonic_qcn.layout.polygons import PAIR_CELL, array_cell, cell_name, snap, taper
from photonic_qcn.layout.ports import Port
from photonic_qcn.layout.recipe import Design
from photonic_qcn.waveguides.coupling import coupling_per_um

_SWEEP_LENGTHS = 6  # twice the three unknowns of a fitted sine: period, offset and depth
_SPIRAL_HALF_TURNS = 6  # even, so that both guides end up heading +x

TEST_HEATER = "T0"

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
    pitch, cell = u_turn_pitch_um(pdk), gdstk.Cell(cell_name("route", name))
    route = u_turn(pdk, Route(0, 0).straight(pdk.taper_um), pitch)
    ports = {"in": 0.0, "out": pitch}
    row = partial(Port, kind="loopback", device=name, route_um=_length(route))
    return _structure(pdk, coupler, cell, [route], ports, row)


def lone_splitter(pdk: PDK, coupler: FibreCoupler, splitter: Splitter) -> Component:
    """The input stage's splitter, fed at its lower port as it is there."""
    row = partial(Port, kind="splitter", device="splitter")
    return _two_guides(pdk, coupler, splitter.cell, splitter_part(pdk, splitter), "0", row)


def lone_heater(pdk: PDK, coupler: FibreCoupler, mzi: MachZehnder) -> Component:
    """One MZI of the input stage, with pads of its own."""
    name, pitch, length_um = "heater", u_turn_pitch_um(pdk), mzi.wiring.filament.length_um
    cell, entry = gdstk.Cell(cell_name("route", name)), Route(0, 0).straight(pdk.taper_um)
    placed = mzi.connect(cell, entry.ports["out0"], TEST_HEATER)
    ports = {"in": 0.0, "bar": -pitch, "cross": pitch}
    returns = [
        u_turn(pdk, Route(placed.ports[end].real, placed.ports[end].imag), ports[port])
        for end, port in (("out0", "bar"), ("out1", "cross"))
    ]
    row = partial(Port, kind="heater", device=name, length_um=length_um)
    component = _structure(pdk, coupler, cell, [entry, *returns], ports, row, placed.parts)
    columns = [HeaterColumn(placed.heater_at.real, [(TEST_HEATER, placed.heater_at.imag)])]
    _, _, right, top = cell_bounds(cell)
    pads = mzi.wiring.to_bond_pads(component.cell, columns, complex(right, top), -pitch)
    component.add_pads(pads, name, name, at_edge=mzi.wiring.bonded)
    return component


def _directional_coupler(
    pdk: PDK, coupler: FibreCoupler, gap_um: float, length_um: float
) -> Component:
    name = f"dc{length_um:g}um".replace(".", "p")
    walls = directional_coupler_walls(pdk, gap_um, length_um)
    pair = array_cell(walls, pdk.guide_layer, cell_name(PAIR_CELL, name))
    sizes = {"length_um": length_um, "gap_um": gap_um}
    row = partial(Port, kind="coupler", device=name, length_um=length_um, gap_um=gap_um)
    part = Part("directional_coupler", wall_ports(walls), sizes)
    return _two_guides(pdk, coupler, pair, part, "1", row)


def _two_guides(
    pdk: PDK, coupler: FibreCoupler, pair: gdstk.Cell, part: Part, fed: str, row: partial[Port]
) -> Component:
    """A cell of two guides, fed at in0 or in1. That guide leads to bar, and the other to cross."""
    cell, lead = gdstk.Cell(cell_name("route", row.keywords["device"])), pdk.taper_um
    at = 2 * lead - part.ports[f"in{fed}"]
    place(cell, pair, at)
    (part,) = moved([part], at)
    spare, side = ("0", 1) if fed == "1" else ("1", -1)
    y = part.ports[f"in{spare}"].imag
    cell.add(taper([lead, 2 * lead], y, [pdk.tip_um, pdk.width_um], pdk.guide_layer))
    ports = {"in": 0.0, "bar": side * u_turn_pitch_um(pdk), "cross": -side * u_turn_pitch_um(pdk)}
    routes = [Route(0, 0).straight(2 * lead)]
    for guide, port in ((fed, "bar"), (spare, "cross")):
        end = part.ports[f"out{guide}"]
        routes.append(u_turn(pdk, Route(end.real, end.imag), ports[port]))
    return _structure(pdk, coupler, cell, routes, ports, row, [part])


def _spiral(pdk: PDK, coupler: FibreCoupler, straight_um: float) -> Component:
    """Two guides wind inwards side by side and join. Spirals differ only in their straights."""
    radius, apart, pitch = pdk.radius_um, pdk.route_pitch_um, u_turn_pitch_um(pdk)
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
    row = partial(Port, kind="spiral", device=name, length_um=length)
    return _structure(pdk, coupler, cell, [outer, inner], {"in": 0.0, "out": pitch}, row)


def _structure(
    pdk: PDK,
    coupler: FibreCoupler,
    cell: gdstk.Cell,
    routes: Sequence[Route],
    ports_y_um: Mapping[str, float],
    row: partial[Port],
    parts: Sequence[Part] = (),
) -> Component:
    """Finish a cell with its routes and fibre couplers. `row` holds what their ports share."""
    name = row.keywords["device"]
    component = Component(pdk, gdstk.Cell(cell_name("test", name)))
    draw_routes(pdk, cell, routes)
    component.parts[name] += [*parts, *route_parts(pdk, routes)]
    pins: list[Pin] = [(1j * y, -1, pdk.width_um) for y in ports_y_um.values()]
    mark_component(pdk, cell, pins)
    place(component.cell, cell, 0j)
    for port, y in ports_y_um.items():
        component.add_fibre_coupler(coupler, -1, row(f"{name}_{port}", x_um=0, y_um=y, port=port))
    if not coupler.at_edge:
        component.lasers[name] = 0j
    component.write_over(coupler, name, 1j * max(ports_y_um.values()))
    return component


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
    component.lasers[device] = 2j * pitch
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
    component.parts[device] += [*route_parts(pdk, [laser, *routes]), *moved(array.parts, at, 3)]

    lengths = (laser.length_um, array.span_um, routes[-1].length_um)
    turning = laser.turning_rad + routes[-1].turning_rad
    budget = loss_budget(pdk, (coupler, coupler), lengths, turning)
    return Circuit(design, device, component, stage=None, budget=budget)
