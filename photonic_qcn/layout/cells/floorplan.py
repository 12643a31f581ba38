"""A whole die: its circuits and test structures, arranged to fit inside its floorplan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import gdstk

from photonic_qcn.layout.cells.circuit import Circuit, CircuitDrawer
from photonic_qcn.layout.cells.component import Component, FibreCoupler, place
from photonic_qcn.layout.cells.fibre_couplers import edge_coupler, grating_coupler, imported_coupler
from photonic_qcn.layout.cells.splitter_tree import MachZehnder
from photonic_qcn.layout.cells.test_structures import (
    OPENEBL_UM,
    calibration_structures,
    loopback,
    single_input_tests,
)
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import array_cell, box, cell_name, safe_name, snap
from photonic_qcn.layout.ports import Port
from photonic_qcn.layout.recipe import DEFAULT_NAME, Design, DieOptions

_MOST_COLUMNS = 3  # of outputs; each widens the die by a grating and its label
_MOST_IN_A_COLUMN = 100  # outputs, on a die whose size is free
_FEW_OUTPUTS = 16  # these always stand in one column
_OPENEBL_GAP_UM = 8.0  # between devices, on a die too small for the usual margin


@dataclass(frozen=True)
class Die:
    """A drawn die. `foreign` are the imported cells, which `top` holds only by name."""

    top: gdstk.Cell
    size_um: tuple[float, float] | None = None  # None for a bare array
    circuits: Sequence[Circuit] = ()
    ports: Sequence[Port] = ()
    foreign: Sequence[gdstk.RawCell] = ()


@dataclass(frozen=True)
class _Packing:
    """Components and the offset of each, on a die whose lower left corner is the origin."""

    components: Sequence[Component]
    offsets_um: Sequence[complex]
    size_um: tuple[float, float]


def draw_die(pdk: PDK, designs: Sequence[Design], options: DieOptions) -> Die:
    """Draw the designs, or raise ValueError with the size that they need."""
    if options.profile == "array":
        if len(designs) > 1:
            raise ValueError("the array profile writes one array; give one design")
        return Die(array_cell(designs[0].drawn.walls, pdk.guide_layer))
    if options.profile == "openebl":
        return _openebl_die(pdk, designs, options)
    inputs = options.inputs or ("tunable" if pdk.has_heaters else "facet")
    if inputs == "tunable" and not pdk.has_heaters:
        raise ValueError(
            "tunable inputs need the layers heater and metal; add them to the platform's "
            "[layers], or choose facet inputs"
        )
    at_edge = (options.couplers or ("edge" if inputs == "facet" else "grating")) == "edge"
    out_of = _fibre_coupler(pdk, options, at_edge=at_edge)
    into = edge_coupler(pdk) if inputs == "facet" and not at_edge else out_of
    mzi = MachZehnder.of(pdk) if inputs == "tunable" else None
    drawers = [CircuitDrawer(pdk, design, mzi, (into, out_of)) for design in designs]
    extras = []
    if options.test_structures:
        extras += [loopback(pdk, into, "edge-loopback")] if into.at_edge else []
        extras += calibration_structures(pdk, grating_coupler(pdk) if at_edge else out_of)
    title = Component(pdk, gdstk.Cell("title"))
    title.write(safe_name(options.name, DEFAULT_NAME), 0j, scale=3)
    extras.append(title)

    size, area = options.die_um or pdk.die_um, pdk.die_um
    if size and area and (size[0] > area[0] or size[1] > area[1]):
        raise ValueError(f"the die must lie within the foundry's design area of {_size(area)}")
    if size is None:
        return _assembled(pdk, options, *_sized_to_fit(pdk, drawers, extras), out_of)
    for turned, (width, height) in enumerate((size, size[::-1])):
        for columns in range(1, _MOST_COLUMNS + 1):
            circuits = [_within(pdk, drawer, columns, width) for drawer in drawers]
            components = [*(circuit.component for circuit in circuits), *extras]
            if packing := _pack(components, (width, height), pdk.margin_um, pdk.margin_um):
                return _assembled(pdk, options, circuits, packing, out_of, turned)
    needed = _sized_to_fit(pdk, drawers, extras)[1].size_um
    remedy = "a larger die" if area is None or size != area else "a shorter array"
    raise ValueError(
        f"the layout needs a die of {_size(needed)} and has {_size(size)}; "
        f"give it {remedy}, fewer designs or no test structures"
    )


def _fibre_coupler(pdk: PDK, options: DieOptions, *, at_edge: bool) -> FibreCoupler:
    if options.coupler_gds and options.coupler_cell:
        return imported_coupler(pdk, options.coupler_gds, options.coupler_cell, at_edge=at_edge)
    if at_edge:
        return edge_coupler(pdk)
    return grating_coupler(pdk, compact=options.profile == "openebl")


def _within(pdk: PDK, drawer: CircuitDrawer, columns: int, width_um: float | None) -> Circuit:
    """The circuit in a straight line if the die is wide enough, and folded if it is not."""
    columns = columns if drawer.design.chip.n_guides > _FEW_OUTPUTS else 1
    circuit = drawer.draw(columns, span_um=width_um)
    needed = _width_needed_um(circuit.component, pdk.margin_um)
    if drawer.mzi and width_um and needed > width_um + 1e-6:
        return drawer.draw(columns, folded=True, span_um=width_um)
    return circuit


def _sized_to_fit(
    pdk: PDK, drawers: Sequence[CircuitDrawer], extras: Sequence[Component]
) -> tuple[list[Circuit], _Packing]:
    """Every circuit in a straight line, on a die just large enough."""
    counts = (math.ceil(drawer.design.chip.n_guides / _MOST_IN_A_COLUMN) for drawer in drawers)
    columns = min(max(counts), _MOST_COLUMNS)
    circuits = [_within(pdk, drawer, columns, None) for drawer in drawers]
    components = [*(circuit.component for circuit in circuits), *extras]
    width = 10 * math.ceil(max(_width_needed_um(each, pdk.margin_um) for each in components) / 10)
    if any(component.at_right_edge for component in components):
        circuits = [_within(pdk, drawer, columns, width) for drawer in drawers]
        components = [*(circuit.component for circuit in circuits), *extras]
    packing = _pack(components, (width, None), pdk.margin_um, pdk.margin_um)
    assert packing is not None
    return circuits, packing


def _openebl_die(pdk: PDK, designs: Sequence[Design], options: DieOptions) -> Die:
    coupler = _fibre_coupler(pdk, options, at_edge=False)
    circuits = [test for design in designs for test in single_input_tests(pdk, design, coupler)]
    components = [circuit.component for circuit in circuits]
    components += [loopback(pdk, coupler)] if options.test_structures else []
    width = (
        sum(_width_needed_um(component, 0) + _OPENEBL_GAP_UM for component in components)
        - _OPENEBL_GAP_UM
    )
    height = max(component.bounds()[3] - component.bounds()[1] for component in components)
    if packing := _pack(components, OPENEBL_UM, 0, _OPENEBL_GAP_UM):
        return _assembled(pdk, options, circuits, packing, coupler)
    raise ValueError(
        f"the layout needs a die of {_size((width, height))} and openEBL gives "
        f"{_size(OPENEBL_UM)}; use fewer designs, or a smaller coupler"
    )


def _assembled(
    pdk: PDK,
    options: DieOptions,
    circuits: Sequence[Circuit],
    packing: _Packing,
    coupler: FibreCoupler,
    quarter_turns: int = 0,
) -> Die:
    width, height = packing.size_um[::-1] if quarter_turns else packing.size_um
    corner = -complex(snap(width / 2), snap(height / 2)) if pdk.centred else 0j
    name = pdk.top_cell.replace("{name}", safe_name(options.name, DEFAULT_NAME))
    top, ports = gdstk.Cell(cell_name(name)), []
    far = corner + complex(width, height)
    top.add(box(corner.real, corner.imag, far.real, far.imag, pdk.layers["floorplan"]))
    for component, offset in zip(packing.components, packing.offsets_um, strict=True):
        at = corner + offset * 1j**quarter_turns + width * quarter_turns
        place(top, component.cell, at, quarter_turns)
        ports += [port.moved(at, quarter_turns) for port in component.ports]
    return Die(top, (width, height), circuits=circuits, ports=ports, foreign=coupler.foreign)


def _width_needed_um(component: Component, margin_um: float) -> float:
    left, _, right, _ = component.bounds()
    at_edges = component.at_left_edge + component.at_right_edge
    return right - left + (2 - at_edges) * margin_um


def _pack(
    components: Sequence[Component],
    size_um: tuple[float, float | None],
    margin_um: float,
    gap_um: float,
) -> _Packing | None:
    """Centred on the die, or None if they do not fit. Without a height, it is what they need."""
    width, height = size_um
    widest = max(_width_needed_um(component, margin_um) for component in components)
    if widest > width + 1e-6:
        return None
    # Rows as wide as the widest component look tidiest; failing that, use the whole die.
    for row_um in (widest, width):
        offsets, used = _rows(components, row_um, margin_um, gap_um)
        die_height = height or 10 * math.ceil((used.imag + 2 * margin_um) / 10)
        if used.imag + 2 * margin_um <= die_height + 1e-6:
            x = (
                0
                if any(component.at_left_edge for component in components)
                else (width - used.real) / 2
            )
            corner = complex(snap(x), snap((die_height + used.imag) / 2))
            return _Packing(
                components, [offset + corner for offset in offsets], (width, die_height)
            )
    return None


def _rows(
    components: Sequence[Component], width_um: float, margin_um: float, gap_um: float
) -> tuple[list[complex], complex]:
    """Offsets below y = 0, and the width and height that are used."""
    offsets, x, row_top, lowest, widest = [], math.inf, 0.0, gap_um, 0.0
    for component in components:
        left, bottom, right, top = component.bounds()
        if component.at_left_edge or x + right - left + margin_um > width_um + 1e-6:
            x, row_top = 0 if component.at_left_edge else margin_um, lowest - gap_um
        offsets.append(complex(snap(x - left), snap(row_top - top)))
        lowest, widest = min(lowest, row_top - top + bottom), max(widest, x + right - left)
        x = math.inf if component.at_right_edge else x + right - left + gap_um
    return offsets, complex(widest + margin_um, -lowest)


def _size(size_um: Sequence[float]) -> str:
    return f"{math.ceil(size_um[0])} × {math.ceil(size_um[1])} µm"
