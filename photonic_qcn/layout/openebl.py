"""Single-input tests of a small array, for the openEBL run's automated probe station.

The station has one laser, with one detector above it and two below, in a column as tall as the
die. So the array stands upright beside the gratings, and the light runs down through it.
"""

import gdstk

from photonic_qcn.layout.blocks import (
    Block,
    FibreCoupler,
    Pin,
    cell_bounds,
    draw,
    mark_component,
    place,
)
from photonic_qcn.layout.budget import loss_budget
from photonic_qcn.layout.circuit import Circuit
from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.ends import TaperedArray
from photonic_qcn.layout.polygons import array_cell, cell_name, snap
from photonic_qcn.layout.recipe import Design
from photonic_qcn.layout.routes import QUARTER, Route

OPENEBL_UM = (605.0, 410.0)
_DETECTORS = 3


def single_input_tests(kit: Kit, design: Design, coupler: FibreCoupler) -> list[Circuit]:
    """One copy of the array for each of its inputs."""
    chip = design.chip
    if not kit.style.automated_labels:
        raise ValueError("the openEBL profile is for SiEPIC's process; design the chip on soi220")
    if chip.n_guides > _DETECTORS:
        raise ValueError(
            f"openEBL gives a device one laser and {_DETECTORS} detectors, and the array has "
            f"{chip.n_guides} guides; design it with --max-guides 3, or drop the profile"
        )
    bends_um = 2 * (kit.radius_um + kit.pitch_um + kit.style.taper_um)
    if (excess := chip.length_um + bends_um - _DETECTORS * kit.style.fibre_pitch_um) > 0:
        raise ValueError(
            f"the array needs a die {OPENEBL_UM[1] + excess:.0f} µm high and openEBL's is "
            f"{OPENEBL_UM[1]:g} µm; design it with --max-length-um {int(chip.length_um - excess)}"
        )
    array = array_cell(design.drawn.walls, kit.guide_layer, design.array)
    return [_test(kit, design, array, number, coupler) for number in range(len(chip.input_guides))]


def _test(
    kit: Kit, design: Design, guides: gdstk.Cell, number: int, coupler: FibreCoupler
) -> Circuit:
    radius, apart, pitch = kit.radius_um, kit.pitch_um, kit.style.fibre_pitch_um
    fed, tag = int(design.chip.input_guides[number]), f"in{number}"
    device = design.label(tag)
    array = TaperedArray.of(kit, design, guides, [fed], tag)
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

    block = Block(kit, gdstk.Cell(cell_name("circuit", device)))
    row = {"device": device, "array": design.array}
    block.add_coupler(coupler, 2j * pitch, -1, device, "input", input=number, guide=fed, **row)
    block.mark_laser(2j * pitch, device)
    block.write(device, complex(-coupler.length_um, 1.5 * pitch), scale=0.5)
    pins: list[Pin] = [(2j * pitch, -1, kit.width_um), (entry, -1j, kit.width_um)]
    for guide, route in enumerate(routes):
        end, (label, safe) = 1j * route.to_x(0).y_um, design.class_of(guide)
        name = design.label(tag, f"out{guide}", safe)
        block.add_coupler(coupler, end, -1, name, "output", guide=guide, class_=label, **row)
        pins += [(end, -1, kit.width_um), (exits[guide], 1j, kit.width_um)]
    cell = gdstk.Cell(cell_name("route", device))
    draw(kit, cell, [laser, *routes])
    _, low, _, high = cell_bounds(array.cell)
    mark_component(kit, cell, pins, [(at.real + low, exits[0].imag, at.real + high, at.imag)])
    place(block.cell, cell, 0j)
    place(block.cell, array.cell, at, 3)

    lengths = (laser.length_um, array.span_um, routes[-1].length_um)
    budget = loss_budget(
        kit, (coupler, coupler), lengths, laser.turning_rad + routes[-1].turning_rad
    )
    return Circuit(design, device, block, None, budget)
