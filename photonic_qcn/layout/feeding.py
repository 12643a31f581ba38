"""Everything before the array: the tree or the facets' lanes, and the matched routes."""

from collections.abc import Sequence
from dataclasses import dataclass

import gdstk
import numpy as np

from photonic_qcn.layout.blocks import Pin, cell_bounds, draw, mark_component
from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.ends import TaperedArray
from photonic_qcn.layout.gathering import Approach, LanesTooClose
from photonic_qcn.layout.optics import phase_per_nm_um, route_phases
from photonic_qcn.layout.polygons import cell_name, snap
from photonic_qcn.layout.recipe import Design
from photonic_qcn.layout.routes import Route
from photonic_qcn.layout.settings import InputStage, chip_fingerprint, forks
from photonic_qcn.layout.tree import MachZehnder, draw_tree
from photonic_qcn.layout.wiring import Pad, wire_heaters

_WIDENINGS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)  # of the lanes' pitch, tried in turn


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
    kit: Kit, design: Design, array: TaperedArray, unit: MachZehnder | None, *, folded: bool
) -> Feed:
    """A tree of `unit`s, or facet lanes if there is none. Folded, the array lies above the tree."""
    pitch = kit.style.lane_pitch_um if unit else kit.style.edge.input_pitch_um
    for widening in _WIDENINGS[:-1]:
        try:
            return _draw(kit, design, array, unit, widening * pitch, folded)
        except LanesTooClose:
            continue
    return _draw(kit, design, array, unit, _WIDENINGS[-1] * pitch, folded)


def _draw(
    kit: Kit,
    design: Design,
    array: TaperedArray,
    unit: MachZehnder | None,
    pitch_um: float,
    folded: bool,
) -> Feed:
    cell, guides = gdstk.Cell(cell_name("inputs", design.name)), np.sort(design.chip.input_guides)
    count, margin = len(guides), kit.style.margin_um
    approach = Approach.to(kit, array.starts_um[guides])
    tree = draw_tree(kit, cell, unit, count, pitch_um) if unit else None
    ways = tree.ways if tree else [[Route(0, snap(lane * pitch_um))] for lane in range(count)]
    routes = [way[-1] for way in ways]
    approach.gather(routes)
    pads = wire_heaters(kit, cell, tree.columns, routes[0].x_um) if tree else []
    if folded:
        turn_um = kit.radius_um + np.ptp(approach.bundle_um)
        back = max(approach.span_um + array.span_um - turn_um - margin, 0)
        overhang = max(approach.bundle_um[0] - cell_bounds(array.cell)[1], 0)
        approach.fold(routes, cell_bounds(cell)[3] + margin, back, overhang)
    array_at = approach.arrive(routes)
    draw(kit, cell, routes)

    entries, lead_um = [1j * snap(lane * pitch_um) for lane in range(count)], 0.0
    if tree:  # the fibre stands clear of everything, the probes included
        lead_um = snap(kit.style.taper_um - min(cell_bounds(cell)[0], 0))
        entries = [tree.root - lead_um]
        draw(kit, cell, [Route(-lead_um, tree.root.imag).straight(lead_um)])
    pins: list[Pin] = [(entry, -1, kit.width_um) for entry in entries]
    pins += [(array_at + 1j * y, 1, kit.width_um) for y in array.starts_um[guides]]
    left, bottom, _, top = cell_bounds(array.cell)
    beyond = (array_at.real + left, array_at.imag + bottom, 1e6, array_at.imag + top)
    mark_component(kit, cell, pins, [beyond])

    distinct = list(dict.fromkeys(route for way in ways for route in way))
    phase_of = dict(zip(distinct, route_phases(kit, distinct), strict=True))
    phases, lengths, turnings = np.array(
        [np.sum([(phase_of[r], r.length_um, r.turning_rad) for r in way], axis=0) for way in ways]
    ).T
    phases += array.entry_phases_rad[guides]
    lengths += kit.style.taper_um
    depths = np.zeros(count, int)
    if unit:
        for fork in forks(count):
            depths[fork.low : fork.high] += 1
        phases += depths * unit.phase_rad
        lengths += depths * unit.length_um
        turnings += depths * unit.turning_rad
    # The first fork divides the light at its second splitter, and facets take it at their tips.
    apart = lengths + (kit.style.edge.taper_um if not unit else -unit.length_um * (count > 1))
    heaters = 2 * count - 1 if unit else 0
    arms = [unit.imbalance_rad] * (count - 1) if unit else []
    lanes = np.searchsorted(guides, design.chip.input_guides)
    stage = InputStage(
        inputs="tunable" if unit else "facet",
        chip=chip_fingerprint(design.chip),
        lanes=lanes,
        offsets_rad=np.r_[arms, (phases - phases[0]) % (2 * np.pi)].round(9),
        pi_power_mw=np.full(heaters, kit.style.heater.pi_power_mw),
        splitter_rad=round(unit.splitter_rad if unit else np.pi / 4, 9),
        route_um=apart[lanes].round(3),
        phase_per_nm_um=round(phase_per_nm_um(kit), 9),
    )
    worst = (lead_um + lengths.max(), turnings.max(), 2 * int(depths.max()))
    return Feed(cell, entries, array_at, pads, stage, *worst)
