"""Circuit extraction: an optical model of an input stage, from a file's polygons alone.

Splitters go through the coupling model wall by wall. Every other piece of guide gives its length,
mean width and bending from its outline, and belongs to the heater that lies over it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.layout.checks.lvs import PROBE_UM, entry_ports, guide_start, heaters_over, probe
from photonic_qcn.layout.checks.reader import (
    Readback,
    merged_shapes,
    outline_um,
    read_walls,
)
from photonic_qcn.layout.polygons import (
    SPLITTER_CELL,
)
from photonic_qcn.layout.ports import Port
from photonic_qcn.layout.recipe import Design
from photonic_qcn.solver.arrays import Complex, Numbers, Real
from photonic_qcn.waveguides.coupling import CouplingModel, guide_phases

_SHORTEST_EDGE_UM = 0.1
_END_CORNER_RAD = 1.0  # a wall turns by more only where the guide ends


class BrokenStage(ValueError):
    """Light cannot get from the entry to every input of the array."""


@dataclass(frozen=True)
class Segment:
    """A plain piece of guide, and the heaters that lie over it."""

    phase_rad: float
    length_um: float
    heaters: Sequence[str]


@dataclass(frozen=True)
class ExtractedStage:
    """The pieces and splitters between a circuit's entries and its array.

    Attributes:
        entries: The piece that the laser, or each input's facet, feeds.
        exits: The piece that reaches each input's guide.
        sources: For a piece that leaves a splitter, the pieces that enter it, with their gains.
    """

    segments: Mapping[int, Segment]
    entries: Sequence[int]
    exits: Sequence[int]
    sources: Mapping[int, Sequence[tuple[int, complex]]]

    def amplitudes(self, launched: Numbers, heater_phases_rad: Mapping[str, Real]) -> Complex:
        """(S, L) at the array, for (S, entries) amplitudes and each heater's (S,) added phase."""
        fields: dict[int, Complex] = {}

        def leaving(piece: int) -> Complex:
            if piece not in fields:
                segment, entering = self.segments[piece], np.zeros(len(launched), complex)
                if piece in self.entries:
                    entering += launched[:, self.entries.index(piece)]
                for source, gain in self.sources.get(piece, ()):
                    entering += gain * leaving(source)
                heat = sum(heater_phases_rad.get(name, 0.0) for name in segment.heaters)
                fields[piece] = entering * np.exp(1j * (segment.phase_rad + heat))
            return fields[piece]

        return np.column_stack([leaving(piece) for piece in self.exits])

    def fidelities(self, stage: InputStage, states: Numbers) -> Real:
        """(S,) overlap of each wanted state with what the stage's settings for it deliver."""
        if stage.heaters:
            phases = dict(zip(stage.heaters, stage.phases_rad(states).T, strict=True))
            delivered = self.amplitudes(np.ones((len(states), 1)), phases)
        else:
            delivered = self.amplitudes(stage.facet_amplitudes(states), {})
        return np.abs(np.sum(states.conj() * delivered, axis=1)) ** 2


class Extractor:
    """Cuts a die's guides at its splitters, fibre couplers and arrays, once for all circuits."""

    def __init__(self, readback: Readback, ports: Sequence[Port]) -> None:
        self._readback, self._ports = readback, ports
        self._pieces, self._heaters = readback.routes, heaters_over(readback, ports)
        self._sources = self._splitters()

    def extract(self, design: Design) -> ExtractedStage:
        chip, ports = design.drawn, entry_ports(self._ports, design)
        if not (copies := self._readback.copies(design.array)):
            raise BrokenStage(f"the cell {design.array!r} is not placed on the die")
        if not ports:
            raise BrokenStage(f"the port map has no laser or input for {design.array!r}")
        own = (port for port in ports if (port.input or 0) < len(chip.input_guides))  # not spare
        ports = sorted(own, key=lambda port: port.input or 0)
        entries = [self._piece(probe(port)) for port in ports]
        starts = (guide_start(copies[0], chip.walls, g, -PROBE_UM) for g in chip.input_guides)
        exits = [self._piece(start) for start in starts]
        lit: dict[int, bool] = {}

        def is_lit(piece: int) -> bool:
            if piece not in lit:
                lit[piece] = False
                fed = [is_lit(source) for source, _ in self._sources.get(piece, ())]
                lit[piece] = piece in entries or any(fed)
            return lit[piece]

        if dark := [number for number, piece in enumerate(exits) if not is_lit(piece)]:
            raise BrokenStage(f"no light reaches input {dark[0]} of {design.array!r}")
        used = [piece for piece in lit if lit[piece]]
        sources = {p: [s for s in self._sources.get(p, ()) if lit[s[0]]] for p in used}
        return ExtractedStage(self._segments(used), entries, exits, sources)

    def _piece(self, point: complex) -> int:
        if (piece := self._pieces.at(point)) is None:
            raise BrokenStage(
                f"the input stage is broken at ({point.real:.2f}, {point.imag:.2f}) µm"
            )
        return piece

    def _splitters(self) -> dict[int, list[tuple[int, complex]]]:
        readback, platform = self._readback, self._readback.pdk.platform
        models, sources = {}, {}
        for instance in readback.instances(SPLITTER_CELL):
            if (name := instance.cell.name) not in models:
                region = merged_shapes(readback.layout, name, readback.pdk.guide_layer)
                walls = read_walls(region, readback.dbu_um, platform.process.array.vertex_pitch_um)
                models[name] = walls, CouplingModel(platform).transfer_matrices(walls.slices())[0]
            walls, transfer = models[name]
            centres = (walls.lower_um + walls.upper_um) / 2
            entering = [self._piece(instance.at(-PROBE_UM, y)) for y in centres[0]]
            for y, gains in zip(centres[-1], transfer, strict=True):
                leaving = self._piece(instance.at(walls.length_um + PROBE_UM, y))
                sources[leaving] = list(zip(entering, gains, strict=True))
        return sources

    def _segments(self, pieces: Sequence[int]) -> dict[int, Segment]:
        dbu, polygons = self._readback.dbu_um, [self._pieces.polygons[piece] for piece in pieces]
        lengths, bendings = np.array([_measure(outline_um(p, dbu)) for p in polygons]).T
        widths = np.array([polygon.area2() / 2 * dbu**2 for polygon in polygons]) / lengths
        phases = guide_phases(self._readback.pdk.platform, widths, lengths, bendings)
        return {
            piece: Segment(phase, length, self._heaters.get(piece, ()))
            for piece, phase, length in zip(pieces, phases, lengths, strict=True)
        }


def _edges(corners: Complex) -> tuple[Real, Real]:
    """Each edge's length, and the turn at its start."""
    edges = np.roll(corners, -1) - corners
    return np.abs(edges), np.angle(edges / np.roll(edges, 1))


def _measure(outline: Real) -> tuple[float, float]:
    """A guide's length and ∫ curvature² ds, as the means over its two walls."""
    corners = outline.view(complex).ravel()
    sizes, turns = _edges(corners)
    # The grid sets the direction of a very short edge, which would pass for a tight bend.
    short, square = sizes < _SHORTEST_EDGE_UM, np.abs(turns) > _END_CORNER_RAD
    spare = ~square & (np.roll(short, 1) | (short & np.roll(square, -1)))
    outline = outline[~spare]
    sizes, turns = _edges(corners[~spare])
    square = np.abs(turns) > _END_CORNER_RAD
    if square.sum() != 4:
        x, y = outline[square.argmax()]
        raise BrokenStage(f"the route that ends at ({x:.2f}, {y:.2f}) µm is not one plain guide")
    ends = np.flatnonzero(square & np.roll(square, -1))
    length = (sizes.sum() - np.sort(sizes[ends])[:2].sum()) / 2
    # Where an arc meets a straight, its half turn belongs to half a chord of the arc.
    shorter, mean = np.minimum(sizes, np.roll(sizes, 1)), (sizes + np.roll(sizes, 1)) / 2
    spans = np.where(mean > 2 * shorter, shorter / 2, mean)
    return float(length), float((turns**2 / spans)[~square].sum() / 2)
