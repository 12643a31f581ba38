"""A whole die: its circuits and test structures, arranged to fit inside its floorplan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import gdstk

from photonic_qcn.layout.cells.circuit import Circuit, CircuitDrawer
from photonic_qcn.layout.cells.component import Block, FibreCoupler, place
from photonic_qcn.layout.cells.fibre_couplers import edge_coupler, grating_coupler, imported_coupler
from photonic_qcn.layout.cells.splitter_tree import MachZehnder
from photonic_qcn.layout.cells.test_structures import (
    OPENEBL_UM,
    calibration_structures,
    loopback,
    single_input_tests,
)
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import box, cell_name, safe_name, snap
from photonic_qcn.layout.ports import Port
from photonic_qcn.layout.recipe import Design, DieOptions

_MOST_COLUMNS = 3
_MOST_IN_A_COLUMN = 100  # outputs, on a die whose size is free
_FEW_OUTPUTS = 16  # these always stand in one column
_OPENEBL_GAP_UM = 8.0


@dataclass(frozen=True)
class Packing:
    """Blocks and the offset of each, on a die whose lower left corner is the origin."""

    blocks: Sequence[Block]
    offsets_um: Sequence[complex]
    size_um: tuple[float, float]


def width_needed_um(block: Block, margin_um: float) -> float:
    left, _, right, _ = block.bounds()
    at_edges = block.at_left_edge + block.at_right_edge
    return right - left + (2 - at_edges) * margin_um


def pack(
    blocks: Sequence[Block], size_um: tuple[float, float | None], margin_um: float, gap_um: float
) -> Packing | None:
    """Centred on the die, or None if they do not fit. Without a height, it is what they need."""
    width, height = size_um
    widest = max(width_needed_um(block, margin_um) for block in blocks)
    if widest > width + 1e-6:
        return None
    # Rows as wide as the widest block look tidiest; failing that, use the whole die.
    for row_um in (widest, width):
        offsets, used = _rows(blocks, row_um, margin_um, gap_um)
        die_height = height or 10 * math.ceil((used.imag + 2 * margin_um) / 10)
        if used.imag + 2 * margin_um <= die_height + 1e-6:
            x = 0 if any(block.at_left_edge for block in blocks) else (width - used.real) / 2
            corner = complex(snap(x), snap((die_height + used.imag) / 2))
            return Packing(blocks, [offset + corner for offset in offsets], (width, die_height))
    return None


def _rows(
    blocks: Sequence[Block], width_um: float, margin_um: float, gap_um: float
) -> tuple[list[complex], complex]:
    """Offsets below y = 0, and the width and height that are used."""
    offsets, x, row_top, lowest, widest = [], math.inf, 0.0, gap_um, 0.0
    for block in blocks:
        left, bottom, right, top = block.bounds()
        if block.at_left_edge or x + right - left + margin_um > width_um + 1e-6:
            x, row_top = 0 if block.at_left_edge else margin_um, lowest - gap_um
        offsets.append(complex(snap(x - left), snap(row_top - top)))
        lowest, widest = min(lowest, row_top - top + bottom), max(widest, x + right - left)
        x = math.inf if block.at_right_edge else x + right - left + gap_um
    return offsets, complex(widest + margin_um, -lowest)


@dataclass(frozen=True)
class Die:
    """A drawn die. `foreign` are the imported cells, which `top` holds only by name."""

    top: gdstk.Cell
    size_um: tuple[float, float]
    circuits: Sequence[Circuit]
    ports: Sequence[Port]
    foreign: Sequence[gdstk.RawCell]


def draw_die(pdk: PDK, designs: Sequence[Design], options: DieOptions) -> Die:
    """Draw the designs, or raise ValueError with the size that they need."""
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
    unit = MachZehnder.of(pdk) if inputs == "tunable" else None
    drawers = [CircuitDrawer(pdk, design, unit, (into, out_of)) for design in designs]
    extras = []
    if options.test_structures:
        extras += [loopback(pdk, into, "edge-loopback")] if into.at_edge else []
        extras += calibration_structures(pdk, grating_coupler(pdk) if at_edge else out_of)
    title = Block(pdk, gdstk.Cell("title"))
    title.write(safe_name(options.name, "pqcn"), 0j, scale=3)
    extras.append(title)

    size, area = options.die_um or pdk.style.die_um, pdk.style.die_um
    if size and area and (size[0] > area[0] or size[1] > area[1]):
        raise ValueError(f"the die must lie within the foundry's design area of {_size(area)}")
    if size is None:
        return _assembled(pdk, options, *_roomy(pdk, drawers, extras), out_of)
    for turned, (width, height) in enumerate((size, size[::-1])):
        for columns in range(1, _MOST_COLUMNS + 1):
            circuits = [_within(pdk, drawer, columns, width) for drawer in drawers]
            if packing := _packed(pdk, circuits, extras, (width, height)):
                return _assembled(pdk, options, circuits, packing, out_of, turned)
    needed = _roomy(pdk, drawers, extras)[1].size_um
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
    needed = width_needed_um(circuit.block, pdk.style.margin_um)
    if drawer.unit and width_um and needed > width_um + 1e-6:
        return drawer.draw(columns, folded=True, span_um=width_um)
    return circuit


def _roomy(
    pdk: PDK, drawers: Sequence[CircuitDrawer], extras: Sequence[Block]
) -> tuple[list[Circuit], Packing]:
    """Every circuit in a straight line, on a die just large enough."""
    counts = (math.ceil(drawer.design.chip.n_guides / _MOST_IN_A_COLUMN) for drawer in drawers)
    columns = min(max(counts), _MOST_COLUMNS)
    circuits = [_within(pdk, drawer, columns, None) for drawer in drawers]
    blocks = [*(circuit.block for circuit in circuits), *extras]
    width = 10 * math.ceil(max(width_needed_um(b, pdk.style.margin_um) for b in blocks) / 10)
    if any(block.at_right_edge for block in blocks):
        circuits = [_within(pdk, drawer, columns, width) for drawer in drawers]
    packing = _packed(pdk, circuits, extras, (width, None))
    assert packing is not None
    return circuits, packing


def _packed(
    pdk: PDK,
    circuits: Sequence[Circuit],
    extras: Sequence[Block],
    size_um: tuple[float, float | None],
) -> Packing | None:
    blocks = [*(circuit.block for circuit in circuits), *extras]
    return pack(blocks, size_um, pdk.style.margin_um, pdk.style.margin_um)


def _openebl_die(pdk: PDK, designs: Sequence[Design], options: DieOptions) -> Die:
    coupler = _fibre_coupler(pdk, options, at_edge=False)
    circuits = [test for design in designs for test in single_input_tests(pdk, design, coupler)]
    blocks = [circuit.block for circuit in circuits]
    blocks += [loopback(pdk, coupler)] if options.test_structures else []
    width = sum(width_needed_um(block, 0) + _OPENEBL_GAP_UM for block in blocks) - _OPENEBL_GAP_UM
    height = max(block.bounds()[3] - block.bounds()[1] for block in blocks)
    if packing := pack(blocks, OPENEBL_UM, 0, _OPENEBL_GAP_UM):
        return _assembled(pdk, options, circuits, packing, coupler)
    raise ValueError(
        f"the layout needs a die of {_size((width, height))} and openEBL gives "
        f"{_size(OPENEBL_UM)}; use fewer designs, or a smaller coupler"
    )


def _assembled(
    pdk: PDK,
    options: DieOptions,
    circuits: Sequence[Circuit],
    packing: Packing,
    coupler: FibreCoupler,
    quarter_turns: int = 0,
) -> Die:
    width, height = packing.size_um[::-1] if quarter_turns else packing.size_um
    corner = -complex(snap(width / 2), snap(height / 2)) if pdk.style.centred else 0j
    name = pdk.style.top_cell.replace("{name}", safe_name(options.name, "pqcn"))
    top, ports = gdstk.Cell(cell_name(name)), []
    far = corner + complex(width, height)
    top.add(box(corner.real, corner.imag, far.real, far.imag, pdk.layers["floorplan"]))
    for block, offset in zip(packing.blocks, packing.offsets_um, strict=True):
        at = corner + offset * 1j**quarter_turns + width * quarter_turns
        place(top, block.cell, at, quarter_turns)
        ports += [port.moved(at, quarter_turns) for port in block.ports]
    return Die(top, (width, height), circuits, ports, coupler.foreign)


def _size(size_um: Sequence[float]) -> str:
    return f"{math.ceil(size_um[0])} × {math.ceil(size_um[1])} µm"
