"""The input stage: a tree of Mach-Zehnders (MZIs) that divides one laser, or a row of facets."""

from collections.abc import Sequence
from dataclasses import dataclass

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import InputStage, chip_fingerprint, mzi_tree
from photonic_qcn.layout.cells.component import Pin, cell_bounds, draw_routes, mark_component, place
from photonic_qcn.layout.cells.metal import (
    HeaterColumn,
    Pad,
    column_gap_um,
    heater_cell,
    wire_heaters,
)
from photonic_qcn.layout.cells.routing import (
    FanIn,
    LanesTooClose,
    Route,
    line_up,
    phase_per_nm_um,
    route_phases,
    share_distance,
    shift_excess_um,
)
from photonic_qcn.layout.cells.splitter import draw_splitter
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import cell_name, snap, taper
from photonic_qcn.layout.recipe import Design

_WIDENINGS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)  # of the lanes' pitch, tried in turn


@dataclass(frozen=True)
class MachZehnder:
    """A cell that is fed at (0, −port_um) and ends at (span_um, ±port_um).

    Attributes:
        heater_at: Where the heater on the upper arm starts.
        length_um, turning_rad, phase_rad: Of the path through the lower arm.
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
        radius, lead, cell = pdk.radius_um, 2 * pdk.taper_um, gdstk.Cell("mach_zehnder")
        splitter, heater = draw_splitter(pdk), heater_cell(pdk)
        span = splitter.walls.length_um
        port = snap(splitter.walls.lower_um[0, 1] + pdk.width_um / 2)
        spread = snap(max(pdk.heater.arm_pitch_um / 2 - port, pdk.route_pitch_um))
        arms = [
            Route(lead + span, side * port).shift(side * spread, radius, radius) for side in (-1, 1)
        ]
        heater_at = complex(line_up(arms) + pdk.metal.width_um, port + spread)
        line_up(arms, heater_at.real + pdk.heater.length_um + pdk.metal.width_um)
        for side, arm in zip((-1, 1), arms, strict=True):
            arm.shift(-side * spread, radius, radius)
        end = line_up(arms)

        place(cell, splitter.cell, lead)
        place(cell, splitter.cell, end)
        place(cell, heater, heater_at)
        entry = Route(0, -port).straight(lead)
        draw_routes(pdk, cell, [entry, *arms])
        cell.add(taper([lead / 2, lead], port, [pdk.tip_um, pdk.width_um], pdk.guide_layer))
        before, lower, upper = route_phases(pdk, [entry, *arms])
        return cls(
            cell=cell,
            heater=heater,
            splitter_rad=splitter.angle_rad,
            span_um=end + span,
            port_um=port,
            heater_at=heater_at,
            length_um=lead + arms[0].length_um + 2 * span,
            turning_rad=arms[0].turning_rad,
            phase_rad=before + lower + 2 * splitter.phase_rad,
            imbalance_rad=upper - lower,
        )


@dataclass(frozen=True)
class _Tree:
    """A drawn tree.

    Attributes:
        root: Where the laser's guide must arrive.
        paths: For each input, the routes from the root. The last is still open, and not yet drawn.
    """

    root: complex
    paths: list[list[Route]]
    columns: list[HeaterColumn]


def _draw_tree(
    pdk: PDK, cell: gdstk.Cell, mzi: MachZehnder, n_inputs: int, pitch_um: float
) -> _Tree:
    """MZIs from x = 0, then a phase heater on each lane. Every path through is equally long."""
    radius, heater_um, tree = pdk.radius_um, pdk.heater.length_um, mzi_tree(n_inputs)
    # From the leaves back: where each subtree is fed, and what its bends add to its length.
    fed = {(i, i + 1): (snap(i * pitch_um), 0.0) for i in range(n_inputs)}
    for low, middle, high, _ in reversed(tree):
        (y_low, extra_low), (y_high, extra_high) = fed[low, middle], fed[middle, high]
        distance = y_high - y_low - 2 * mzi.port_um
        drop = share_distance(distance, extra_low - extra_high, 2 * radius, 2 * radius)
        extra = extra_low + shift_excess_um(drop, 2 * radius) + mzi.length_um - mzi.span_um
        fed[low, high] = (y_low + drop, extra)

    root = complex(0, fed[0, n_inputs][0])
    paths = [[Route(0, root.imag)]] * n_inputs  # all share the one trunk
    columns: list[HeaterColumn] = []

    def next_start(n_heaters: int, heater_offset_um: float) -> float:
        if not columns:
            return 0.0
        gap = column_gap_um(pdk, len(columns[-1].heaters), n_heaters, 2 * n_inputs - 1)
        least = columns[-1].x_um + heater_um + gap - heater_offset_um
        return line_up([path[-1] for path in paths], least)

    for depth in sorted({node.depth for node in tree}):
        level = [(k, node) for k, node in enumerate(tree) if node.depth == depth]
        x, heaters = next_start(len(level), mzi.heater_at.real), []
        for k, (low, middle, high, _) in level:
            y = fed[low, high][0] + mzi.port_um
            draw_routes(pdk, cell, paths[low][-1:])
            place(cell, mzi.cell, complex(x, y))
            heaters.append((f"M{k}", y + mzi.heater_at.imag))
            for side, (first, last) in ((-1, (low, middle)), (1, (middle, high))):
                branch = Route(x + mzi.span_um, y + side * mzi.port_um)
                branch.shift(fed[first, last][0] - branch.y_um, radius, radius)
                paths[first:last] = [[*paths[first], branch]] * (last - first)
        columns.append(HeaterColumn(x + mzi.heater_at.real, heaters))

    contact = pdk.metal.width_um
    x = next_start(n_inputs, contact) + contact
    lanes = [(f"P{i}", path[-1].y_um) for i, path in enumerate(paths)]
    for _, y in lanes:
        place(cell, mzi.heater, complex(x, y))
    line_up([path[-1] for path in paths], x + heater_um + contact)
    return _Tree(root, paths, [*columns, HeaterColumn(x, lanes)])


@dataclass(frozen=True)
class DrawnStage:
    """A drawn input stage.

    Attributes:
        entries: Where the laser's fibre coupler, or each input's, joins on from the left.
        array_at: Where the tapered array's origin goes.
        length_um, turning_rad, n_splitters: Along the worst path from an entry to the array.
    """

    cell: gdstk.Cell
    entries: Sequence[complex]
    array_at: complex
    pads: Sequence[Pad]
    stage: InputStage
    length_um: float
    turning_rad: float
    n_splitters: int


def draw_input_stage(
    pdk: PDK, design: Design, array: TaperedArray, mzi: MachZehnder | None, *, folded: bool
) -> DrawnStage:
    """A tree of MZIs, or facet lanes without one. Folded, the array lies above the tree."""
    pitch = pdk.lane_pitch_um if mzi else pdk.edge.input_pitch_um
    for widening in _WIDENINGS[:-1]:
        try:
            return _draw_at_pitch(pdk, design, array, mzi, widening * pitch, folded)
        except LanesTooClose:
            continue
    return _draw_at_pitch(pdk, design, array, mzi, _WIDENINGS[-1] * pitch, folded)


def _draw_at_pitch(
    pdk: PDK,
    design: Design,
    array: TaperedArray,
    mzi: MachZehnder | None,
    pitch_um: float,
    folded: bool,
) -> DrawnStage:
    cell, guides = gdstk.Cell(cell_name("inputs", design.name)), np.sort(design.chip.input_guides)
    count, margin = len(guides), pdk.margin_um
    fan_in = FanIn.to(pdk, array.starts_um[guides])
    tree = _draw_tree(pdk, cell, mzi, count, pitch_um) if mzi else None
    paths = tree.paths if tree else [[Route(0, snap(lane * pitch_um))] for lane in range(count)]
    routes = [path[-1] for path in paths]
    fan_in.gather(routes)
    pads = wire_heaters(pdk, cell, tree.columns, routes[0].x_um) if tree else []
    if folded:
        turn_um = pdk.radius_um + np.ptp(fan_in.bundle_um)
        back = max(fan_in.span_um + array.span_um - turn_um - margin, 0)
        overhang = max(fan_in.bundle_um[0] - cell_bounds(array.cell)[1], 0)
        fan_in.fold(routes, cell_bounds(cell)[3] + margin, back, overhang)
    array_at = fan_in.arrive(routes)
    draw_routes(pdk, cell, routes)

    entries, lead_um = [1j * snap(lane * pitch_um) for lane in range(count)], 0.0
    if tree:  # the fibre stands clear of everything, the probes included
        lead_um = snap(pdk.taper_um - min(cell_bounds(cell)[0], 0))
        entries = [tree.root - lead_um]
        draw_routes(pdk, cell, [Route(-lead_um, tree.root.imag).straight(lead_um)])
    pins: list[Pin] = [(entry, -1, pdk.width_um) for entry in entries]
    pins += [(array_at + 1j * y, 1, pdk.width_um) for y in array.starts_um[guides]]
    left, bottom, _, top = cell_bounds(array.cell)
    beyond = (array_at.real + left, array_at.imag + bottom, 1e6, array_at.imag + top)
    mark_component(pdk, cell, pins, [beyond])

    distinct = list(dict.fromkeys(route for path in paths for route in path))
    phase_of = dict(zip(distinct, route_phases(pdk, distinct), strict=True))
    phases, lengths, turnings = np.array(
        [
            np.sum([(phase_of[r], r.length_um, r.turning_rad) for r in path], axis=0)
            for path in paths
        ]
    ).T
    phases += array.entry_phases_rad[guides]
    lengths += pdk.taper_um
    depths = np.zeros(count, int)
    if mzi:
        for node in mzi_tree(count):
            depths[node.low : node.high] += 1
        phases += depths * mzi.phase_rad
        lengths += depths * mzi.length_um
        turnings += depths * mzi.turning_rad
        # The inputs run apart only from the first MZI's second splitter.
        apart = lengths - mzi.length_um if count > 1 else lengths
        heaters, arms = 2 * count - 1, [mzi.imbalance_rad] * (count - 1)
    else:
        apart, heaters, arms = lengths + pdk.edge.taper_um, 0, []
    lanes = np.searchsorted(guides, design.chip.input_guides)
    stage = InputStage(
        inputs="tunable" if mzi else "facet",
        chip=chip_fingerprint(design.chip),
        lanes=lanes,
        offsets_rad=np.r_[arms, (phases - phases[0]) % (2 * np.pi)].round(9),
        pi_power_mw=np.full(heaters, pdk.heater.pi_power_mw),
        splitter_rad=round(mzi.splitter_rad if mzi else np.pi / 4, 9),
        route_um=apart[lanes].round(3),
        phase_per_nm_um=round(phase_per_nm_um(pdk), 9),
    )
    return DrawnStage(
        cell=cell,
        entries=entries,
        array_at=array_at,
        pads=pads,
        stage=stage,
        length_um=lead_um + lengths.max(),
        turning_rad=turnings.max(),
        n_splitters=2 * int(depths.max()),
    )
