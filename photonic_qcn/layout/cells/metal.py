"""Heaters, their wires and their pads, on one metal layer and so without crossings.

Heaters stand in columns. Their left ends run to a pad each, and their right ends share the
column's ground rail. Every wire is as wide as its heaters' rated current needs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import Ratings
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.heaters import Filament
from photonic_qcn.layout.polygons import box, snap
from photonic_qcn.layout.ports import GROUND
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.process import Layer

_MOST_IN_ONE_ROW = 32  # heaters on a probed die; more have a second row of pads, below
_OPENING_INSET_UM = 5.0  # keeps a pad's opening on its metal if the two masks are misaligned
_SPARE_SPACE_UM = 2.0  # between wires, over the foundry's least


@dataclass(frozen=True)
class HeaterColumn:
    """Heaters that start at one x, as (name, y) by rising y."""

    x_um: float
    heaters: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Pad:
    """A pad, the direction that leads away from its wire, and that wire's resistance."""

    heater: str
    at: complex
    outward: complex
    lead_ohm: float  # with the ground rail's, on a heater's own pad


@dataclass(frozen=True)
class _Wire:
    heater: str
    corners: list[complex]
    width_um: float
    column: HeaterColumn

    @property
    def end(self) -> complex:
        return self.corners[-1]

    def to(self, *corners: complex) -> "_Wire":
        return replace(self, corners=[*self.corners, *corners])


@dataclass(frozen=True)
class Wiring:
    """The metal for heaters of one size, whose pads are `bonded` or else for probes."""

    pdk: PDK
    filament: Filament
    bonded: bool

    @property
    def lead_um(self) -> float:
        """The width of one heater's wire, and of its contacts."""
        return self._width_um(1)

    @property
    def span_um(self) -> float:
        """Between the middles of a heater's contacts. The filament is bare between them."""
        return self.filament.length_um + self.lead_um

    @property
    def track_um(self) -> float:
        return self.lead_um + self._space_um

    def rail_um(self, n_heaters: int, rows: int) -> float:
        """The width of a column's ground rail, which leads to each row of pads.

        The voltage along a shared rail moves all its heaters, so a long one is as wide as a pad.
        """
        needed = self._width_um(math.ceil(n_heaters / rows))
        return max(needed, self.pdk.metal.pad_um) if self.bonded and n_heaters > 1 else needed

    def heater_cell(self) -> gdstk.Cell:
        """A filament from the origin along +x, with a contact at each end."""
        length, half, contact = self.span_um, self.filament.width_um / 2, self.lead_um
        cell, layer = gdstk.Cell("heater"), self.pdk.layers["heater"]
        cell.add(box(0, -half, length, half, layer))
        return cell.add(*(_bar(x, x, contact, layer) for x in (0, length)))

    def column_gap_um(self, n_before: int, n_after: int, rows: int) -> float:
        """The room that wires need between the end of one column's heaters and the next's start."""
        return self.rail_um(n_before, rows) + (math.ceil(n_after / rows) + 1) * self.track_um

    def to_probe_pads(
        self, cell: gdstk.Cell, columns: Sequence[HeaterColumn], right_um: float
    ) -> list[Pad]:
        """Draw one or two rows of pads beside the heaters, and to the left of `right_um`."""
        metal, pads = self.pdk.metal, []
        rows = probe_rows(sum(len(column.heaters) for column in columns))
        heights = [y for column in columns for _, y in column.heaters]
        for side in (1, -1)[:rows]:
            wires = [wire for column in columns for wire in self._wires(column, side, rows)]
            slots = self._slots_um(wires)
            span = slots[-1][-1]
            centred = (wires[0].end.real + wires[-1].end.real - span) / 2
            first = round(min(centred, right_um - metal.pad_um - span))
            beyond = max(side * y for y in heights) + self.pdk.lane_pitch_um
            slots = [first + each for each in slots]
            pads += self._fan_out(cell, wires, slots, beyond, along=1, outward=1j * side)
        return pads

    def to_bond_pads(
        self, cell: gdstk.Cell, columns: Sequence[HeaterColumn], corner: complex, lowest_um: float
    ) -> list[Pad]:
        """Draw one column of pads, from `lowest_um` upwards.

        The wires pass above and to the right of `corner`, the upper right of the optics.
        """
        wires = [wire for column in columns for wire in self._wires(column, 1, 1)][::-1]
        slots = self._slots_um(wires)
        steps = [(a.width_um + b.width_um) / 2 + self._space_um for a, b in pairwise(wires)]
        first = corner.imag + self.pdk.heater.arm_pitch_um + wires[0].width_um / 2
        bus = list(accumulate(steps, initial=first))
        # A short column stands level with the wires, which then need few turns.
        lowest = round(max(lowest_um, bus[-1] - slots[-1][-1]))
        slots = [lowest + each for each in slots]
        wires = [
            wire.to(complex(wire.end.real, max(snap(level), own.mean())))
            for wire, level, own in zip(wires, bus, slots, strict=True)
        ]
        rail = wires[0].end.real + wires[0].width_um / 2
        beyond = max(corner.real, rail) + self.pdk.route_pitch_um
        return self._fan_out(cell, wires, slots, beyond, along=1j, outward=1)[::-1]

    def ratings(self, pads: Sequence[Pad], heaters: Sequence[str]) -> tuple[Real, Ratings]:
        """Each heater's power for π and its ratings, as seen from its pad."""
        filament, leads = self.filament, {pad.heater: pad.lead_ohm for pad in pads}
        own = filament.resistance_ohm
        ohms = own + np.array([leads[heater] for heater in heaters])
        max_mw = filament.max_mw * ohms / own
        ratings = Ratings(
            resistance_ohm=ohms.round(1),
            max_mw=max_mw.round(1),
            max_v=np.sqrt(1e-3 * max_mw * ohms).round(2),
            max_ma=np.sqrt(1e3 * max_mw / ohms).round(2),
            assumed=("resistance_ohm", "max_mw", "max_v", "max_ma"),
        )
        return (filament.pi_power_mw * ohms / own).round(2), ratings

    @property
    def _space_um(self) -> float:
        return self.pdk.metal.min_space_um + _SPARE_SPACE_UM

    def _width_um(self, n_heaters: int) -> float:
        metal = self.pdk.metal
        needed = n_heaters * self.filament.max_ma / metal.max_ma_per_um
        return max(metal.width_um, 2 * math.ceil(needed / 2))

    def _wires(self, column: HeaterColumn, side: int, rows: int) -> list[_Wire]:
        """A column's wires towards one side, by rising x, as far as their runs along y."""
        width, track = self.lead_um, self.track_um
        below = len(column.heaters) // 2 if rows == 2 else 0
        nearest_first = column.heaters[below:][::-1] if side > 0 else column.heaters[:below]
        wires = []
        for rank, (name, y) in enumerate(nearest_first):
            # The lead steps aside at once, so that it does not lie along the guide.
            contact = complex(column.x_um, y)
            aside = contact + 1j * side * track
            wires.append(_Wire(name, [contact, aside, aside - rank * track], width, column))
        rail = self.rail_um(len(column.heaters), rows)
        x = column.x_um + self.span_um + (rail - width) / 2
        farthest = column.heaters[0 if side > 0 else -1][1] + side * (rail - width) / 2
        return [*wires[::-1], _Wire(GROUND, [complex(x, farthest)], rail, column)]

    def _slots_um(self, wires: Sequence[_Wire]) -> list[Real]:
        """Each wire's pads along their row, from 0. A rail too wide for one pad has several."""
        pitch = self.pdk.metal.pad_pitch_um
        counts = [math.ceil((wire.width_um + self._space_um) / pitch) for wire in wires]
        return np.split(pitch * np.arange(sum(counts)), np.cumsum(counts)[:-1])

    def _fan_out(
        self,
        cell: gdstk.Cell,
        wires: Sequence[_Wire],
        slots_um: Sequence[Real],
        beyond_um: float,
        *,
        along: complex,
        outward: complex,
    ) -> list[Pad]:
        """Run wires outward, sideways once they are past `beyond_um`, and on to their pads."""
        metal, layer, pads = self.pdk.metal, self.pdk.layers["metal"], []

        def place(sideways: float, out: float) -> complex:
            return complex(sideways * along + out * outward)

        starts = np.array([(wire.end / along).real for wire in wires])
        widths = np.array([wire.width_um for wire in wires])
        targets = np.array([own.mean() for own in slots_um])
        levels = beyond_um + _jog_levels(starts, targets, widths, self._space_um)
        neck = math.ceil(max(levels + widths / 2) + metal.pad_um)  # where wires end and stubs start
        lengths = [
            np.abs(np.diff(wire.corners)).sum() + neck - (wire.end / outward).real for wire in wires
        ]
        ohms = metal.sheet_ohm * (lengths + np.abs(targets - starts)) / widths
        rails = {
            w.column.x_um: ohm for w, ohm in zip(wires, ohms, strict=True) if w.heater == GROUND
        }
        for k, wire in enumerate(wires):
            start, target, level, own = starts[k], targets[k], levels[k], slots_um[k]
            lead_ohm = ohms[k] + (0 if wire.heater == GROUND else rails[wire.column.x_um])
            end = place(target, neck - wire.width_um / 2)
            corners = wire.to(place(start, level), place(target, level), end).corners
            stub = min(wire.width_um, metal.pad_um)
            header = [place(slot, neck - stub / 2) for slot in own]
            cell.add(*(_bar(a, b, wire.width_um, layer) for a, b in pairwise(corners)))
            cell.add(_bar(header[0], header[-1], stub, layer))
            for slot, foot in zip(own, header, strict=True):
                at = place(slot, neck + metal.pad_um)
                cell.add(_bar(foot, at, stub, layer), _bar(at, at, metal.pad_um, layer))
                if metal.pad_opening and (opening := self.pdk.layers.get("cladding_opening")):
                    cell.add(_bar(at, at, metal.pad_um - 2 * _OPENING_INSET_UM, opening))
                pads.append(Pad(wire.heater, at, outward, float(lead_ohm)))
        return pads


def probe_rows(n_heaters: int) -> int:
    return 1 if n_heaters <= _MOST_IN_ONE_ROW else 2


def _jog_levels(starts: Real, targets: Real, widths: Real, space_um: float) -> Real:
    """How far out each wire runs sideways: beyond every wire that it has to pass."""
    levels = widths / 2
    for step in (1, -1):  # wires that go one way, then those that go the other
        for ahead, this in pairwise(range(len(starts))[::-step]):
            clear = (widths[this] + widths[ahead]) / 2 + space_um
            if step * (starts[ahead] - targets[this]) < clear - 1e-6:
                levels[this] = levels[ahead] + clear
    return levels


def _bar(start: complex, end: complex, width_um: float, layer: Layer) -> gdstk.Polygon:
    (left, right), (bottom, top) = sorted((start.real, end.real)), sorted((start.imag, end.imag))
    half = width_um / 2
    return box(left - half, bottom - half, right + half, top + half, layer)
