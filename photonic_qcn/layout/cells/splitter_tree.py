"""The input stage: a tree of Mach-Zehnders (MZIs) that divides one laser, or a row of facets."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import InputStage, chip_fingerprint, mzi_tree
from photonic_qcn.layout.cells.component import (
    FAR_UM,
    Pin,
    cell_bounds,
    draw_routes,
    mark_component,
    place,
)
from photonic_qcn.layout.cells.metal import HeaterColumn, Pad, Wiring, probe_rows
from photonic_qcn.layout.cells.routing import (
    FanIn,
    LanesTooClose,
    Route,
    line_up,
    phase_per_nm_um,
    route_parts,
    share_distance,
    shift_excess_um,
)
from photonic_qcn.layout.cells.splitter import Splitter, directional_coupler_walls
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.netlist import Part, Setting, moved, wall_ports
from photonic_qcn.layout.polygons import SPLITTER_CELL, array_cell, cell_name, snap, taper
from photonic_qcn.layout.recipe import Design
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.process import GRID_UM

# Where the array lies: after the stage, folded above it, or turned back below it.
Course = Literal["straight", "folded", "returning"]

_WIDENINGS = (1, 1.25, 1.5, 2, 3, 4, 6, 8, 12, 16, 32, 64)  # of the lanes' pitch, tried in turn
_MOST_STEPS = 2000  # of vertices, along a short splitter


def short_splitter(pdk: PDK) -> Splitter:
    """A plain directional coupler: 50:50 only as drawn, for a die with no room for a better one."""
    model, bounds = CouplingModel(pdk.platform), pdk.platform.process.array

    def excess_rad(gap_um: float, steps: int) -> float:
        slices = directional_coupler_walls(pdk, gap_um, steps * bounds.vertex_pitch_um).slices()
        couplings = model.bands(slices).couplings[0, :, 0, 0]
        return float(np.abs(couplings).sum() * slices.step_um - np.pi / 4)

    # The least gap that the bends alone do not overshoot, then the nearest of a few lengths.
    gaps = np.arange(pdk.directional_coupler_gap_um, bounds.end_gap_um, 2 * GRID_UM).tolist()
    gaps = gaps[bisect_left(gaps[:-1], True, key=lambda gap: excess_rad(gap, 0) < 0) :][:6]
    least = bisect_left(range(_MOST_STEPS), True, key=lambda n: excess_rad(gaps[0], n) > 0)
    trials = product(gaps, range(least, least + 6))
    gap, steps = min(trials, key=lambda trial: abs(excess_rad(*trial)))
    walls = directional_coupler_walls(pdk, gap, steps * bounds.vertex_pitch_um)
    bar, cross = model.transfer_matrices(walls.slices())[0, :, 0]
    return Splitter(
        cell=array_cell(walls, pdk.guide_layer, SPLITTER_CELL),
        walls=walls,
        angle_rad=float(np.arctan2(abs(cross), abs(bar))),
        in_rad=np.zeros(2),
        out_rad=np.angle([bar, bar]),
    )


def splitter_part(pdk: PDK, splitter: Splitter) -> Part:
    settings: dict[str, Setting] = {
        "angle_rad": splitter.angle_rad,
        "in_rad": tuple(splitter.in_rad),
        "out_rad": tuple(splitter.out_rad),
        "loss_db": pdk.splitter_loss_db,
    }
    return Part("splitter", wall_ports(splitter.walls), settings)


@dataclass(frozen=True)
class MachZehnder:
    """A cell with the ports in0, which is level with out0, and out1 above it.

    Attributes:
        heater_at: Where the heater on the upper arm starts.
        length_um, turning_rad, phase_rad: Of the path through the lower arm.
        imbalance_rad: What the splitters and the grid add to the upper arm's phase.
        upper_exit_rad: What leaving by out1 adds.
    """

    cell: gdstk.Cell
    ports: dict[str, complex]
    parts: list[Part]
    wiring: Wiring
    heater: gdstk.Cell
    heater_at: complex
    splitter_rad: float
    length_um: float
    turning_rad: float
    phase_rad: float
    imbalance_rad: float
    upper_exit_rad: float

    @classmethod
    def of(cls, wiring: Wiring, splitter: Splitter) -> "MachZehnder":
        pdk, heater, contact = wiring.pdk, wiring.heater_cell(), wiring.lead_um
        radius, lead, cell = pdk.radius_um, 2 * pdk.taper_um, gdstk.Cell("mach_zehnder")
        span, port = splitter.length_um, splitter.port_um
        spread = snap(max(pdk.heater.arm_pitch_um / 2 - port, pdk.route_pitch_um))
        arms = [
            Route(lead + span, side * port).shift(side * spread, radius, radius) for side in (-1, 1)
        ]
        heater_at = complex(line_up(arms) + contact, port + spread)
        line_up(arms, heater_at.real + wiring.span_um + contact)
        for side, arm in zip((-1, 1), arms, strict=True):
            arm.shift(-side * spread, radius, radius)
        end = line_up(arms)

        place(cell, splitter.cell, lead)
        place(cell, splitter.cell, end)
        place(cell, heater, heater_at)
        entry = Route(0, -port).straight(lead)
        draw_routes(pdk, cell, [entry, *arms])
        cell.add(taper([lead / 2, lead], port, [pdk.tip_um, pdk.width_um], pdk.guide_layer))
        guides = route_parts(pdk, [entry, *arms], {arms[1]: "heated"})
        before, lower, upper = (guide.number("phase_rad") for guide in guides)
        first, second = (moved([splitter_part(pdk, splitter)], x)[0] for x in (lead, end))
        between = splitter.out_rad + splitter.in_rad
        return cls(
            cell=cell,
            ports={"in0": -1j * port} | {name: second.ports[name] for name in ("out0", "out1")},
            parts=[first, second, *guides],
            wiring=wiring,
            heater=heater,
            heater_at=heater_at,
            splitter_rad=splitter.angle_rad,
            length_um=lead + arms[0].length_um + 2 * span,
            turning_rad=arms[0].turning_rad,
            phase_rad=before + lower + splitter.in_rad[0] + between[0] + splitter.out_rad[0],
            imbalance_rad=upper - lower + between[1] - between[0],
            upper_exit_rad=splitter.out_rad[1] - splitter.out_rad[0],
        )

    def connect(self, cell: gdstk.Cell, to: complex, heater: str) -> "MachZehnder":
        """Place a copy with in0 at a point. Its ports, parts and heater are in `cell`'s frame."""
        at = to - self.ports["in0"]
        place(cell, self.cell, at)
        *others, arm = moved(self.parts, at)
        return replace(
            self,
            ports={name: at + port for name, port in self.ports.items()},
            parts=[*others, replace(arm, settings={**arm.settings, "heater": heater})],
            heater_at=at + self.heater_at,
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
    parts: list[Part]  # of its MZIs


def _draw_tree(
    pdk: PDK, cell: gdstk.Cell, mzi: MachZehnder, n_inputs: int, pitch_um: float, pad_rows: int
) -> _Tree:
    """MZIs from x = 0, then a phase heater on each lane. Every path through is equally long."""
    radius, heater_um, tree = pdk.radius_um, mzi.wiring.span_um, mzi_tree(n_inputs)
    across = mzi.ports["out1"] - mzi.ports["in0"]
    # From the leaves back: where each subtree is fed, and what its bends add to its length.
    fed = {(i, i + 1): (snap(i * pitch_um), 0.0) for i in range(n_inputs)}
    for low, middle, high, _ in reversed(tree):
        (y_low, extra_low), (y_high, extra_high) = fed[low, middle], fed[middle, high]
        distance = y_high - y_low - across.imag
        drop = share_distance(distance, extra_low - extra_high, 2 * radius, 2 * radius)
        extra = extra_low + shift_excess_um(drop, 2 * radius) + mzi.length_um - across.real
        fed[low, high] = (y_low + drop, extra)

    root = complex(0, fed[0, n_inputs][0])
    paths = [[Route(0, root.imag)]] * n_inputs  # all share the one trunk
    columns: list[HeaterColumn] = []
    parts: list[Part] = []

    def next_start(n_heaters: int, heater_offset_um: float) -> float:
        if not columns:
            return 0.0
        gap = mzi.wiring.column_gap_um(len(columns[-1].heaters), n_heaters, pad_rows)
        least = columns[-1].x_um + heater_um + gap - heater_offset_um
        return line_up([path[-1] for path in paths], least)

    for depth in sorted({node.depth for node in tree}):
        level = [(k, node) for k, node in enumerate(tree) if node.depth == depth]
        x, heaters = next_start(len(level), mzi.heater_at.real), []
        for k, (low, middle, high, _) in level:
            draw_routes(pdk, cell, paths[low][-1:])
            placed = mzi.connect(cell, complex(x, fed[low, high][0]), f"M{k}")
            parts += placed.parts
            heaters.append((f"M{k}", placed.heater_at.imag))
            for port, (first, last) in (("out0", (low, middle)), ("out1", (middle, high))):
                branch = Route(placed.ports[port].real, placed.ports[port].imag)
                branch.shift(fed[first, last][0] - branch.y_um, radius, radius)
                paths[first:last] = [[*paths[first], branch]] * (last - first)
        columns.append(HeaterColumn(x + mzi.heater_at.real, heaters))

    contact = mzi.wiring.lead_um
    x = next_start(n_inputs, contact) + contact
    lanes = [(f"P{i}", path[-1].y_um) for i, path in enumerate(paths)]
    for _, y in lanes:
        place(cell, mzi.heater, complex(x, y))
    # Given room, every lane passes straight under the rail, which takes as much light from each.
    beyond = mzi.wiring.rail_um(n_inputs, pad_rows) if mzi.wiring.bonded else contact
    line_up([path[-1] for path in paths], x + heater_um + beyond)
    return _Tree(root, paths, [*columns, HeaterColumn(x, lanes)], parts)


@dataclass(frozen=True)
class DrawnStage:
    """A drawn input stage.

    Attributes:
        entries: Where the laser's fibre coupler, or each input's, joins on from the left.
        array_at: Where the tapered array's origin goes.
        columns: Its heaters. They are wired to `pads`, unless the array is returning.
        length_um, turning_rad, n_splitters: Along the worst path from an entry to the array.
    """

    cell: gdstk.Cell
    course: Course
    entries: Sequence[complex]
    array_at: complex
    columns: Sequence[HeaterColumn]
    pads: Sequence[Pad]
    parts: Sequence[Part]
    stage: InputStage
    length_um: float
    turning_rad: float
    n_splitters: int


def draw_input_stage(
    pdk: PDK, design: Design, array: TaperedArray, mzi: MachZehnder | None, course: Course
) -> DrawnStage:
    """A tree of MZIs, or facet lanes without one. The stage's heaters have no ratings yet."""
    if mzi:  # each lane's wire passes between it and the next
        pitches = [each * max(pdk.lane_pitch_um, 2 * mzi.wiring.track_um) for each in _WIDENINGS]
    else:  # facets stay on the grid of their pitch
        pitches = [each * pdk.edge.input_pitch_um for each in _WIDENINGS if each % 1 == 0]
    for pitch in pitches[:-1]:
        try:
            return _draw_at_pitch(pdk, design, array, mzi, pitch, course)
        except LanesTooClose:
            continue
    return _draw_at_pitch(pdk, design, array, mzi, pitches[-1], course)


def _draw_at_pitch(
    pdk: PDK,
    design: Design,
    array: TaperedArray,
    mzi: MachZehnder | None,
    pitch_um: float,
    course: Course,
) -> DrawnStage:
    cell, own = gdstk.Cell(cell_name("inputs", design.name)), design.chip.input_guides
    guides = np.sort(own if mzi else design.chip.facet_guides)
    count, margin = len(guides), pdk.margin_um
    fan_in = FanIn.to(pdk, array.starts_um[guides])
    returning = course == "returning"
    pad_rows = 1 if returning else probe_rows(2 * count - 1)
    tree = _draw_tree(pdk, cell, mzi, count, pitch_um, pad_rows) if mzi else None
    paths = tree.paths if tree else [[Route(0, snap(lane * pitch_um))] for lane in range(count)]
    routes = [path[-1] for path in paths]
    fan_in.gather(routes, turning_back=returning)
    columns, pads = tree.columns if tree else [], []
    left, bottom, _, top = cell_bounds(array.cell)
    if returning:
        overhang = max(fan_in.bundle_um[0] - bottom, 0)
        fan_in.turn_back(routes, cell_bounds(cell)[1] - margin - overhang)
    elif mzi:
        pads = mzi.wiring.to_probe_pads(cell, columns, routes[0].x_um)
    if course == "folded":
        turn_um = pdk.radius_um + np.ptp(fan_in.bundle_um)
        back = max(fan_in.span_um + array.span_um - turn_um - margin, 0)
        overhang = max(fan_in.bundle_um[0] - bottom, 0)
        fan_in.fold(routes, cell_bounds(cell)[3] + margin, back, overhang)
    heading = -1 if returning else 1
    array_at = fan_in.arrive(routes, heading)
    draw_routes(pdk, cell, routes)

    distinct = list(dict.fromkeys(route for path in paths for route in path))
    entries, lead_um = [1j * snap(lane * pitch_um) for lane in range(count)], 0.0
    if tree:  # the fibre stands clear of everything, the probes included
        lead_um = snap(pdk.taper_um - min(cell_bounds(cell)[0], 0))
        entries = [tree.root - lead_um]
        distinct.append(Route(-lead_um, tree.root.imag).straight(lead_um))
        draw_routes(pdk, cell, distinct[-1:])
    pins: list[Pin] = [(entry, -1, pdk.width_um) for entry in entries]
    pins += [(array_at + 1j * heading * y, heading, pdk.width_um) for y in array.starts_um[guides]]
    beyond = (array_at.real + left, array_at.imag + bottom, FAR_UM, array_at.imag + top)
    if returning:
        beyond = (-FAR_UM, -FAR_UM, array_at.real, array_at.imag - bottom)
    mark_component(pdk, cell, pins, [beyond])

    lane_heaters = {route: f"P{lane}" for lane, route in enumerate(routes)} if tree else {}
    parts = route_parts(pdk, distinct, lane_heaters)
    phase_of = {r: part.number("phase_rad") for r, part in zip(distinct, parts, strict=True)}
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
            phases[node.middle : node.high] += mzi.upper_exit_rad
        phases += depths * mzi.phase_rad
        lengths += depths * mzi.length_um
        turnings += depths * mzi.turning_rad
        # The inputs run apart only from the first MZI's second splitter.
        apart = lengths - mzi.length_um if count > 1 else lengths
        heaters, arms = 2 * count - 1, [mzi.imbalance_rad] * (count - 1)
    else:
        apart, heaters, arms = lengths + pdk.edge.taper_um, 0, []
    is_own = np.isin(guides, own)  # a lattice's spare inputs take no settings
    phases, apart, lanes = phases[is_own], apart[is_own], np.searchsorted(guides[is_own], own)
    stage = InputStage(
        inputs="tunable" if mzi else "facet",
        chip=chip_fingerprint(design.chip),
        lanes=lanes,
        offsets_rad=(np.r_[arms, phases - phases[0]] % (2 * np.pi)).round(9),
        pi_power_mw=np.full(heaters, mzi.wiring.filament.pi_power_mw if mzi else 0.0),
        splitter_rad=round(mzi.splitter_rad if mzi else np.pi / 4, 9),
        route_um=apart[lanes].round(3),
        phase_per_nm_um=round(phase_per_nm_um(pdk), 9),
    )
    return DrawnStage(
        cell=cell,
        course=course,
        entries=entries,
        array_at=array_at,
        columns=columns,
        pads=pads,
        parts=[*(tree.parts if tree else ()), *(p for p in parts if p.number("length_um"))],
        stage=stage,
        length_um=lead_um + lengths.max(),
        turning_rad=turnings.max(),
        n_splitters=2 * int(depths.max()),
    )
