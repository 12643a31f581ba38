"""Drawing the tree of Mach-Zehnders that divides one laser between the lanes."""

from dataclasses import dataclass

import gdstk

from photonic_qcn.layout.blocks import draw, place
from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.gathering import line_up, share_distance
from photonic_qcn.layout.optics import Splitter, route_phases
from photonic_qcn.layout.polygons import SPLITTER_CELL, array_cell, snap, taper
from photonic_qcn.layout.routes import Route, shift_excess_um
from photonic_qcn.layout.settings import forks
from photonic_qcn.layout.wiring import Column, column_gap_um, heater_cell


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
    def of(cls, kit: Kit) -> "MachZehnder":
        style, radius, lead = kit.style.heater, kit.radius_um, 2 * kit.style.taper_um
        splitter, cell, heater = (
            Splitter.balanced(kit),
            gdstk.Cell("mach_zehnder"),
            heater_cell(kit),
        )
        span = splitter.walls.length_um
        port = snap(splitter.walls.lower_um[0, 1] + kit.width_um / 2)
        spread = snap(max(style.arm_pitch_um / 2 - port, kit.pitch_um))
        arms = [
            Route(lead + span, side * port).shift(side * spread, radius, radius) for side in (-1, 1)
        ]
        heater_at = complex(line_up(arms) + kit.style.metal.width_um, port + spread)
        line_up(arms, heater_at.real + style.length_um + kit.style.metal.width_um)
        for side, arm in zip((-1, 1), arms, strict=True):
            arm.shift(-side * spread, radius, radius)
        end = line_up(arms)

        coupler = array_cell(splitter.walls, kit.guide_layer, SPLITTER_CELL)
        place(cell, coupler, lead)
        place(cell, coupler, end)
        place(cell, heater, heater_at)
        entry = Route(0, -port).straight(lead)
        draw(kit, cell, [entry, *arms])
        cell.add(taper([lead / 2, lead], port, [kit.tip_um, kit.width_um], kit.guide_layer))
        before, lower, upper = route_phases(kit, [entry, *arms])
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
    kit: Kit, cell: gdstk.Cell, unit: MachZehnder, n_inputs: int, pitch_um: float
) -> Tree:
    """Forks from x = 0, then a phase heater on each lane. Every way through is equally long."""
    radius, heater_um, tree = kit.radius_um, kit.style.heater.length_um, forks(n_inputs)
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
        gap = column_gap_um(kit, len(columns[-1].heaters), n_heaters, 2 * n_inputs - 1)
        least = columns[-1].x_um + heater_um + gap - heater_offset_um
        return line_up([way[-1] for way in ways], least)

    for depth in sorted({fork.depth for fork in tree}):
        level = [(k, fork) for k, fork in enumerate(tree) if fork.depth == depth]
        x, heaters = next_start(len(level), unit.heater_at.real), []
        for k, (low, middle, high, _) in level:
            y = fed[low, high][0] + unit.port_um
            draw(kit, cell, ways[low][-1:])
            place(cell, unit.cell, complex(x, y))
            heaters.append((f"M{k}", y + unit.heater_at.imag))
            for side, (first, last) in ((-1, (low, middle)), (1, (middle, high))):
                branch = Route(x + unit.span_um, y + side * unit.port_um)
                branch.shift(fed[first, last][0] - branch.y_um, radius, radius)
                ways[first:last] = [[*ways[first], branch]] * (last - first)
        columns.append(Column(x + unit.heater_at.real, heaters))

    contact = kit.style.metal.width_um
    x = next_start(n_inputs, contact) + contact
    lanes = [(f"P{i}", way[-1].y_um) for i, way in enumerate(ways)]
    for _, y in lanes:
        place(cell, unit.heater, complex(x, y))
    line_up([way[-1] for way in ways], x + heater_um + contact)
    return Tree(root, ways, [*columns, Column(x, lanes)])
