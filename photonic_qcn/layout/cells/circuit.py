"""One classifier from fibre to fibre, and its loss budget."""

from collections.abc import Mapping
from dataclasses import dataclass

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.cells.component import (
    Block,
    FibreCoupler,
    Pin,
    draw,
    mark_component,
    place,
)
from photonic_qcn.layout.cells.routing import QUARTER, Route, fan_radii_um, line_up
from photonic_qcn.layout.cells.splitter_tree import Feed, MachZehnder, draw_feed
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import array_cell, cell_name, snap, snapped
from photonic_qcn.layout.ports import GROUND, Port
from photonic_qcn.layout.recipe import Design

_ESTIMATE, _PLATFORM = "estimate", "the platform's loss per cm"

_CLASSIFIER = "classifier"  # the device's name when its design has none
_LABEL_LETTERS = 14


@dataclass(frozen=True)
class Loss:
    item: str
    amount: str
    loss_db: float
    basis: str


@dataclass(frozen=True)
class Budget:
    """Along the longest way through one circuit. The detectors share what is left."""

    items: tuple[Loss, ...]

    @property
    def total_db(self) -> float:
        return sum(item.loss_db for item in self.items)


def loss_budget(
    pdk: PDK,
    couplers: tuple[FibreCoupler, FibreCoupler],
    lengths_um: tuple[float, float, float],
    turning_rad: float,
    n_splitters: int = 0,
) -> Budget:
    """`lengths_um` are before, in and after the array."""
    style, per_um = pdk.style, pdk.platform.process.loss_db_per_cm * 1e-4
    into, out_of = (
        Loss(
            f"{side} coupler", "edge" if coupler.at_edge else "grating", coupler.loss_db, _ESTIMATE
        )
        for side, coupler in zip(("Input", "Output"), couplers, strict=True)
    )
    guides = (
        Loss(item, f"{length / 1000:.2f} mm", per_um * length, _PLATFORM)
        for item, length in zip(("Input routes", "Array", "Output routes"), lengths_um, strict=True)
    )
    turns = turning_rad / QUARTER
    splitters = Loss("Splitters", str(n_splitters), n_splitters * style.splitter_loss_db, _ESTIMATE)
    bends = Loss("Bends", f"{turns:.1f} quarter turns", turns * style.bend_loss_db, _ESTIMATE)
    return Budget((into, *[splitters] * (n_splitters > 0), *guides, bends, out_of))


def write_budgets(path: PathLike, budgets: Mapping[str, Budget]) -> None:
    """One row per item, and a total, for each device."""
    from photonic_qcn.files.table import write_table

    rows = [
        (device, loss.item, loss.amount, round(loss.loss_db, 3), loss.basis)
        for device, budget in budgets.items()
        for loss in (*budget.items, Loss("Total", "", budget.total_db, _ESTIMATE))
    ]
    names = ("device", "item", "amount", "loss_db", "basis")
    write_table(path, dict(zip(names, zip(*rows, strict=True), strict=True)))


@dataclass(frozen=True)
class Circuit:
    """A drawn design. An openEBL test has no input stage."""

    design: Design
    device: str
    block: Block
    stage: InputStage | None
    budget: Budget


class CircuitDrawer:
    """Draws one design in any arrangement, and keeps the costly parts for the next."""

    def __init__(
        self,
        pdk: PDK,
        design: Design,
        unit: MachZehnder | None,
        couplers: tuple[FibreCoupler, FibreCoupler],
    ) -> None:
        self.pdk, self.design, self.unit, self.couplers = pdk, design, unit, couplers
        self.device = design.name or _CLASSIFIER
        guides = array_cell(design.drawn.walls, pdk.guide_layer, design.array)
        self._array = TaperedArray.of(pdk, design, guides, design.chip.input_guides.tolist())
        self._feeds: dict[bool, Feed] = {}

    def draw(self, columns: int, *, folded: bool = False, span_um: float | None = None) -> Circuit:
        """Outputs in interleaved columns. Edge couplers reach across `span_um`, if it is given."""
        pdk, design, (into, out_of) = self.pdk, self.design, self.couplers
        if folded not in self._feeds:
            self._feeds[folded] = draw_feed(pdk, design, self._array, self.unit, folded=folded)
        feed = self._feeds[folded]
        block = Block(pdk, gdstk.Cell(cell_name("circuit", design.name)))
        place(block.cell, feed.cell, 0j)
        place(block.cell, self._array.cell, feed.array_at)
        self._add_inputs(block, feed)
        self._add_pads(block, feed)
        last_x = -np.inf
        if span_um and out_of.at_edge:
            last_x = feed.entries[0].real - into.length_um + span_um - out_of.length_um
        routes = self._add_outputs(
            block, feed.array_at + self._array.span_um, columns, last_x, folded
        )
        longest = max(routes, key=lambda route: route.length_um)
        lengths = (feed.length_um, design.chip.length_um, longest.length_um + pdk.style.taper_um)
        turning = feed.turning_rad + longest.turning_rad
        budget = loss_budget(pdk, self.couplers, lengths, turning, feed.n_splitters)
        return Circuit(design, self.device, block, feed.stage, budget)

    def _add_inputs(self, block: Block, feed: Feed) -> None:
        design, coupler = self.design, self.couplers[0]
        row = {"device": self.device, "array": design.array, "route_um": round(feed.length_um, 3)}
        if self.unit:
            block.add_coupler(coupler, feed.entries[0], -1, design.label("laser"), "laser", **row)
            block.mark_laser(feed.entries[0], self.device)
            block.write_over(coupler, design.label("laser"), feed.entries[0])
            return
        for number, (lane, guide) in enumerate(
            zip(feed.stage.lanes.tolist(), design.chip.input_guides.tolist(), strict=True)
        ):
            label, at = design.label(f"in{number}"), feed.entries[lane]
            block.add_coupler(coupler, at, -1, label, "input", input=number, guide=guide, **row)
            block.write_over(coupler, label, at)

    def _add_pads(self, block: Block, feed: Feed) -> None:
        style, grounds = self.pdk.style, 0
        for pad in feed.pads:
            name = f"G{grounds}" if pad.heater == GROUND else pad.heater
            grounds += pad.heater == GROUND
            label, at = self.design.label(name), pad.at
            block.add_port(
                Port(label, "pad", at.real, at.imag, device=self.device, heater=pad.heater)
            )
            beyond = pad.side * (style.metal.pad_um / 2 + 0.75 * style.text_um) - style.text_um / 2
            block.write(name, at + 1j * beyond, align=0.5)

    def _add_outputs(
        self, block: Block, at: complex, columns: int, last_x: float, hanging: bool
    ) -> list[Route]:
        """The outputs stand about the array's axis, or hang from it beside a folded stage."""
        pdk, design, coupler = self.pdk, self.design, self.couplers[1]
        starts, size = self._array.ends_um, pdk.style.text_um
        row, column = np.divmod(np.arange(len(starts)), columns)
        ends = row * pdk.style.fibre_pitch_um + snapped(column * pdk.style.fibre_pitch_um / columns)
        ends += snap(starts[-1] - ends[-1] if hanging else (starts[0] + starts[-1] - ends[-1]) / 2)
        radii = fan_radii_um(ends - starts, pdk.radius_um, pdk.pitch_um)
        routes = [
            Route(at.real, at.imag + start).shift(end - start, first, pdk.radius_um)
            for start, end, first in zip(starts, ends, radii, strict=True)
        ]
        first_x = line_up(routes, last_x)
        step = 0 if coupler.at_edge else round(coupler.length_um + 0.6 * _LABEL_LETTERS * size + 50)
        pins: list[Pin] = []
        for guide, route in enumerate(routes):
            end = complex(route.to_x(first_x + step * column[guide]).x_um, route.y_um)
            pins += [(at + 1j * starts[guide], -1, pdk.width_um), (end, 1, pdk.width_um)]
            label, safe = design.class_of(guide)
            block.add_coupler(
                coupler,
                end,
                1,
                design.label(f"out{guide}", safe),
                "output",
                guide=guide,
                class_=label,
                device=self.device,
                array=design.array,
                route_um=round(route.length_um + pdk.style.taper_um, 3),
            )
            text, tip = f"{guide} {safe}"[:_LABEL_LETTERS].strip(), end + coupler.length_um
            if coupler.at_edge:
                above = complex(-pdk.style.edge.lead_um, coupler.bounds[3] + pdk.pitch_um)
                block.write(text, tip + above, align=1, scale=0.75)
            else:
                block.write(text, tip + complex(size, -size / 2))
        cell = gdstk.Cell(cell_name("outputs", design.name))
        draw(pdk, cell, routes)
        mark_component(pdk, cell, pins, block.keep_outs)
        place(block.cell, cell, 0j)
        return routes
