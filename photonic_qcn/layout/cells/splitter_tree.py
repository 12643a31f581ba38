"""Drawing the tree of Mach-Zehnders that divides one laser between the lanes."""

from collections.abc import Sequence
from dataclasses import dataclass

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import InputStage, chip_fingerprint, mzi_tree
from photonic_qcn.layout.cells.component import Pin, cell_bounds, draw, mark_component, place
from photonic_qcn.layout.cells.metal import Column, Pad, column_gap_um, heater_cell, wire_heaters
from photonic_qcn.layout.cells.routing import (
    Approach,
    LanesTooClose,
    Route,
    line_up,
    phase_per_nm_um,
    route_phases,
    share_distance,
    shift_excess_um,
)
from photonic_qcn.layout.cells.splitter import Splitter
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import SPLITTER_CELL, array_cell, cell_name, snap, taper
from photonic_qcn.layout.recipe import Design

_WIDENINGS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)  # of the lanes' pitch, tried in turn


@dataclass(frozen=True)
class MachZehnder:
    """A cell that is fed at (0, −port_um) and ends at (span_um, ±port_um).

    Attributes:
        heater_at: Where the heater on the upper arm starts.
        length_um, turning_rad, phase_rad: Of the way through the lower arm.
        imbalance_rad: What the grid adds to the upper arm's phase.
    """

    cell: gdstk.Cell
    heater: gdstk.Cell
    splitter_rad: float
    span_um: float
    port_um: float
    heater_at: complex
    length_um: float
    turning_rad: float
    phase_rad: float
    imbalance_rad: float

    @classmethod
    def of(cls, pdk: PDK) -> "MachZehnder":
        style, radius, lead = pdk.style.heater, pdk.radius_um, 2 * pdk.style.taper_um
        splitter, cell, heater = (
            Splitter.balanced(pdk),
            gdstk.Cell("mach_zehnder"),
            heater_cell(pdk),
        )
        span = splitter.walls.length_um
        port = snap(splitter.walls.lower_um[0, 1] + pdk.width_um / 2)
        spread = snap(max(style.arm_pitch_um / 2 - port, pdk.pitch_um))
        arms = [
            Route(lead + span, side * port).shift(side * spread, radius, radius) for side in (-1, 1)
        ]
        heater_at = complex(line_up(arms) + pdk.style.metal.width_um, port + spread)
        line_up(arms, heater_at.real + style.length_um + pdk.style.metal.width_um)
        for side, arm in zip((-1, 1), arms, strict=True):
            arm.shift(-side * spread, radius, radius)
        end = line_up(arms)

        coupler = array_cell(splitter.walls, pdk.guide_layer, SPLITTER_CELL)
        place(cell, coupler, lead)
        place(cell, coupler, end)
        place(cell, heater, heater_at)
        entry = Route(0, -port).straight(lead)
        draw(pdk, cell, [entry, *arms])
        cell.add(taper([lead / 2, lead], port, [pdk.tip_um, pdk.width_um], pdk.guide_layer))
        before, lower, upper = route_phases(pdk, [entry, *arms])
        return cls(
            cell,
            heater,
            splitter.angle_rad,
            span_um=end + span,
            port_um=port,
            heater_at=heater_at,
            length_um=lead + arms[0].length_um + 2 * span,
            turning_rad=arms[0].turning_rad,
            phase_rad=before + lower + 2 * splitter.phase_rad,
            imbalance_rad=upper - lower,
        )


@dataclass(frozen=True)
class Tree:
    """A drawn tree.

    Attributes:
        root: Where the laser's guide must arrive.
        ways: For each input, the routes from the root. The last is still open, and not yet drawn.
    """

    root: complex
    ways: list[list[Route]]
    columns: list[Column]


def draw_tree(
    pdk: PDK, cell: gdstk.Cell, unit: MachZehnder, n_inputs: int, pitch_um: float
) -> Tree:
    """Forks from x = 0, then a phase heater on each lane. Every way through is equally long."""
    radius, heater_um, tree = pdk.radius_um, pdk.style.heater.length_um, mzi_tree(n_inputs)
    # From the leaves back: where each subtree is fed, and what its bends add to its length.
    fed = {(i, i + 1): (snap(i * pitch_um), 0.0) for i in range(n_inputs)}
    for low, middle, high, _ in reversed(tree):
        (y_low, extra_low), (y_high, extra_high) = fed[low, middle], fed[middle, high]
        distance = y_high - y_low - 2 * unit.port_um
        drop = share_distance(distance, extra_low - extra_high, 2 * radius, 2 * radius)
        extra = extra_low + shift_excess_um(drop, 2 * radius) + unit.length_um - unit.span_um
        fed[low, high] = (y_low + drop, extra)

    root = complex(0, fed[0, n_inputs][0])
    ways = [[Route(0, root.imag)]] * n_inputs
    columns: list[Column] = []

    def next_start(n_heaters: int, heater_offset_um: float) -> float:
        if not columns:
            return 0.0
        gap = column_gap_um(pdk, len(columns[-1].heaters), n_heaters, 2 * n_inputs - 1)
        least = columns[-1].x_um + heater_um + gap - heater_offset_um
        return line_up([way[-1] for way in ways], least)

    for depth in sorted({fork.depth for fork in tree}):
        level = [(k, fork) for k, fork in enumerate(tree) if fork.depth == depth]
        x, heaters = next_start(len(level), unit.heater_at.real), []
        for k, (low, middle, high, _) in level:
            y = fed[low, high][0] + unit.port_um
            draw(pdk, cell, ways[low][-1:])
            place(cell, unit.cell, complex(x, y))
            heaters.append((f"M{k}", y + unit.heater_at.imag))
            for side, (first, last) in ((-1, (low, middle)), (1, (middle, high))):
                branch = Route(x + unit.span_um, y + side * unit.port_um)
                branch.shift(fed[first, last][0] - branch.y_um, radius, radius)
                ways[first:last] = [[*ways[first], branch]] * (last - first)
        columns.append(Column(x + unit.heater_at.real, heaters))

    contact = pdk.style.metal.width_um
    x = next_start(n_inputs, contact) + contact
    lanes = [(f"P{i}", way[-1].y_um) for i, way in enumerate(ways)]
    for _, y in lanes:
        place(cell, unit.heater, complex(x, y))
    line_up([way[-1] for way in ways], x + heater_um + contact)
    return Tree(root, ways, [*columns, Column(x, lanes)])


@dataclass(frozen=True)
class Feed:
    """A drawn input side.

    Attributes:
        entries: Where the laser's coupler, or each input's, joins on from the left.
        array_at: Where the tapered array's origin goes.
        length_um, turning_rad, n_splitters: Along the worst way from an entry to the array.
    """

    cell: gdstk.Cell
    entries: Sequence[complex]
    array_at: complex
    pads: Sequence[Pad]
    stage: InputStage
    length_um: float
    turning_rad: float
    n_splitters: int


def draw_feed(
    pdk: PDK, design: Design, array: TaperedArray, unit: MachZehnder | None, *, folded: bool
) -> Feed:
    """A tree of `unit`s, or facet lanes if there is none. Folded, the array lies above the tree."""
    pitch = pdk.style.lane_pitch_um if unit else pdk.style.edge.input_pitch_um
    for widening in _WIDENINGS[:-1]:
        try:
            return _draw(pdk, design, array, unit, widening * pitch, folded)
        except LanesTooClose:
            continue
    return _draw(pdk, design, array, unit, _WIDENINGS[-1] * pitch, folded)


def _draw(
    pdk: PDK,
    design: Design,
    array: TaperedArray,
    unit: MachZehnder | None,
    pitch_um: float,
    folded: bool,
) -> Feed:
    cell, guides = gdstk.Cell(cell_name("inputs", design.name)), np.sort(design.chip.input_guides)
    count, margin = len(guides), pdk.style.margin_um
    approach = Approach.to(pdk, array.starts_um[guides])
    tree = draw_tree(pdk, cell, unit, count, pitch_um) if unit else None
    ways = tree.ways if tree else [[Route(0, snap(lane * pitch_um))] for lane in range(count)]
    routes = [way[-1] for way in ways]
    approach.gather(routes)
    pads = wire_heaters(pdk, cell, tree.columns, routes[0].x_um) if tree else []
    if folded:
        turn_um = pdk.radius_um + np.ptp(approach.bundle_um)
        back = max(approach.span_um + array.span_um - turn_um - margin, 0)
        overhang = max(approach.bundle_um[0] - cell_bounds(array.cell)[1], 0)
        approach.fold(routes, cell_bounds(cell)[3] + margin, back, overhang)
    array_at = approach.arrive(routes)
    draw(pdk, cell, routes)

    entries, lead_um = [1j * snap(lane * pitch_um) for lane in range(count)], 0.0
    if tree:  # the fibre stands clear of everything, the probes included
        lead_um = snap(pdk.style.taper_um - min(cell_bounds(cell)[0], 0))
        entries = [tree.root - lead_um]
        draw(pdk, cell, [Route(-lead_um, tree.root.imag).straight(lead_um)])
    pins: list[Pin] = [(entry, -1, pdk.width_um) for entry in entries]
    pins += [(array_at + 1j * y, 1, pdk.width_um) for y in array.starts_um[guides]]
    left, bottom, _, top = cell_bounds(array.cell)
    beyond = (array_at.real + left, array_at.imag + bottom, 1e6, array_at.imag + top)
    mark_component(pdk, cell, pins, [beyond])

    distinct = list(dict.fromkeys(route for way in ways for route in way))
    phase_of = dict(zip(distinct, route_phases(pdk, distinct), strict=True))
    phases, lengths, turnings = np.array(
        [np.sum([(phase_of[r], r.length_um, r.turning_rad) for r in way], axis=0) for way in ways]
    ).T
    phases += array.entry_phases_rad[guides]
    lengths += pdk.style.taper_um
    depths = np.zeros(count, int)
    if unit:
        for fork in mzi_tree(count):
            depths[fork.low : fork.high] += 1
        phases += depths * unit.phase_rad
        lengths += depths * unit.length_um
        turnings += depths * unit.turning_rad
    # The first fork divides the light at its second splitter, and facets take it at their tips.
    apart = lengths + (pdk.style.edge.taper_um if not unit else -unit.length_um * (count > 1))
    heaters = 2 * count - 1 if unit else 0
    arms = [unit.imbalance_rad] * (count - 1) if unit else []
    lanes = np.searchsorted(guides, design.chip.input_guides)
    stage = InputStage(
        inputs="tunable" if unit else "facet",
        chip=chip_fingerprint(design.chip),
        lanes=lanes,
        offsets_rad=np.r_[arms, (phases - phases[0]) % (2 * np.pi)].round(9),
        pi_power_mw=np.full(heaters, pdk.style.heater.pi_power_mw),
        splitter_rad=round(unit.splitter_rad if unit else np.pi / 4, 9),
        route_um=apart[lanes].round(3),
        phase_per_nm_um=round(phase_per_nm_um(pdk), 9),
    )
    worst = (lead_um + lengths.max(), turnings.max(), 2 * int(depths.max()))
    return Feed(cell, entries, array_at, pads, stage, *worst)
