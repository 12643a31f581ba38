"""The array as a component, with a taper on each end of each guide."""

from collections.abc import Collection
from dataclasses import dataclass

import gdstk

from photonic_qcn.layout.cells.component import Pin, mark_component, place
from photonic_qcn.layout.cells.routing import guide_part
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.netlist import Part, Setting, moved, wall_ports
from photonic_qcn.layout.polygons import cell_name, snap, snapped, taper
from photonic_qcn.layout.recipe import Design
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.coupling import guide_phases


@dataclass(frozen=True)
class TaperedArray:
    """A cell from x = 0 to `span_um` that holds the array between its tapers.

    Attributes:
        starts_um, ends_um: (N,) y at which a route meets each guide.
        entry_phases_rad: (N,) through the tapers that lead in.
    """

    cell: gdstk.Cell
    span_um: float
    starts_um: Real
    ends_um: Real
    entry_phases_rad: Real
    parts: list[Part]

    @classmethod
    def of(
        cls, pdk: PDK, design: Design, array: gdstk.Cell, fed: Collection[int], tag: str = ""
    ) -> "TaperedArray":
        """Guides that are not fed start at a tip, which lets stray light out unreflected."""
        walls, lead, layer = design.drawn.walls, pdk.taper_um, pdk.guide_layer
        cell = gdstk.Cell(cell_name("guides", design.name, tag))
        place(cell, array, lead)
        centres = ((walls.lower_um + walls.upper_um) / 2)[[0, -1]]
        widths, routes = (walls.upper_um - walls.lower_um)[[0, -1]], snapped(centres)
        end = lead + snap(walls.length_um)
        mean_widths = (widths + pdk.width_um) / 2
        phases = guide_phases(pdk.platform, mean_widths.ravel(), lead, 0).reshape(2, -1)
        settings: dict[str, Setting] = {"cell": design.array, "width_bias_nm": design.width_bias_nm}
        parts = moved([Part("array", wall_ports(walls), settings)], lead)
        ports = parts[0].ports
        pins: list[Pin] = []
        for guide in range(design.chip.n_guides):
            (first, last), (y_first, y_last) = widths[:, guide], centres[:, guide]
            y_in, y_out = routes[:, guide]
            entry = pdk.width_um if guide in fed else min(pdk.tip_um, first)
            cell.add(taper([0, lead], [y_in, y_first], [entry, first], layer))
            cell.add(taper([end, end + lead], [y_last, y_out], [last, pdk.width_um], layer))
            if guide in fed:
                pins.append((1j * y_in, -1, pdk.width_um))
                ends = {"in0": 1j * y_in, "out0": ports[f"in{guide}"]}
                parts.append(guide_part(pdk, ends, lead, phases[0, guide]))
            ends = {"in0": ports[f"out{guide}"], "out0": complex(end + lead, y_out)}
            parts.append(guide_part(pdk, ends, lead, phases[1, guide]))
            pins.append((complex(end + lead, y_out), 1, pdk.width_um))
        mark_component(pdk, cell, pins)
        starts_um, ends_um = routes
        return cls(cell, end + lead, starts_um, ends_um, entry_phases_rad=phases[0], parts=parts)
