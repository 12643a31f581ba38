"""One classifier from fibre to fibre, and its loss budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.cells.component import (
    SMALL_TEXT,
    Component,
    FibreCoupler,
    Pin,
    draw_routes,
    mark_component,
    place,
)
from photonic_qcn.layout.cells.routing import QUARTER, Route, fan_radii_um, line_up
from photonic_qcn.layout.cells.splitter_tree import DrawnStage, MachZehnder, draw_input_stage
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.polygons import array_cell, cell_name, snap, snapped
from photonic_qcn.layout.ports import GROUND, Port
from photonic_qcn.layout.recipe import Design

_ESTIMATE, _PLATFORM = "estimate", "the platform's loss per cm"

_CLASSIFIER = "classifier"  # the device's name when its design has none
_LABEL_LETTERS = 14  # drawn beside an output, which sets the distance between columns


@dataclass(frozen=True)
class Loss:
    item: str
    amount: str
    loss_db: float
    basis: str


@dataclass(frozen=True)
class LossBudget:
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
) -> LossBudget:
    """`lengths_um` are before, in and after the array."""
    per_um = pdk.platform.process.loss_db_per_cm * 1e-4
    kinds = ["edge" if coupler.at_edge else "grating" for coupler in couplers]
    into = Loss("Input coupler", kinds[0], couplers[0].loss_db, _ESTIMATE)
    out_of = Loss("Output coupler", kinds[1], couplers[1].loss_db, _ESTIMATE)
    guides = (
        Loss(item, f"{length / 1000:.2f} mm", per_um * length, _PLATFORM)
        for item, length in zip(("Input routes", "Array", "Output routes"), lengths_um, strict=True)
    )
    turns = turning_rad / QUARTER
    splitters = Loss("Splitters", str(n_splitters), n_splitters * pdk.splitter_loss_db, _ESTIMATE)
    bends = Loss("Bends", f"{turns:.1f} quarter turns", turns * pdk.bend_loss_db, _ESTIMATE)
    before = (into, splitters) if n_splitters else (into,)
    return LossBudget((*before, *guides, bends, out_of))


def write_budgets(path: PathLike, budgets: Mapping[str, LossBudget]) -> None:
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
    component: Component
    stage: InputStage | None
    budget: LossBudget


class CircuitDrawer:
    """Draws one design in any arrangement, and keeps the costly parts for the next."""

    def __init__(
        self,
        pdk: PDK,
        design: Design,
        mzi: MachZehnder | None,
        couplers: tuple[FibreCoupler, FibreCoupler],
    ) -> None:
        self.pdk, self.design, self.mzi, self.couplers = pdk, design, mzi, couplers
        self.device = design.name or _CLASSIFIER
        guides = array_cell(design.drawn.walls, pdk.guide_layer, design.array)
        self._array = TaperedArray.of(pdk, design, guides, design.chip.input_guides.tolist())
        self._stages: dict[bool, DrawnStage] = {}

    def draw(self, columns: int, *, folded: bool = False, span_um: float | None = None) -> Circuit:
        """Outputs in interleaved columns. Edge couplers reach across `span_um`, if it is given."""
        pdk, design, (into, out_of) = self.pdk, self.design, self.couplers
        if folded not in self._stages:
            self._stages[folded] = draw_input_stage(
                pdk, design, self._array, self.mzi, folded=folded
            )
        inputs = self._stages[folded]
        component = Component(pdk, gdstk.Cell(cell_name("circuit", design.name)))
        place(component.cell, inputs.cell, 0j)
        place(component.cell, self._array.cell, inputs.array_at)
        self._add_inputs(component, inputs)
        self._add_pads(component, inputs)
        last_x = -np.inf
        if span_um and out_of.at_edge:
            last_x = inputs.entries[0].real - into.length_um + span_um - out_of.length_um
        array_end = inputs.array_at + self._array.span_um
        routes = self._add_outputs(component, array_end, columns, last_x, hanging=folded)
        longest = max(routes, key=lambda route: route.length_um)
        lengths = (inputs.length_um, design.chip.length_um, longest.length_um + pdk.taper_um)
        turning = inputs.turning_rad + longest.turning_rad
        budget = loss_budget(pdk, self.couplers, lengths, turning, inputs.n_splitters)
        return Circuit(design, self.device, component, stage=inputs.stage, budget=budget)

    def _add_inputs(self, component: Component, inputs: DrawnStage) -> None:
        design, coupler = self.design, self.couplers[0]
        port = partial(
            Port, device=self.device, array=design.array, route_um=round(inputs.length_um, 3)
        )
        if self.mzi:
            label, at = design.label("laser"), inputs.entries[0]
            component.add_fibre_coupler(coupler, -1, port(label, "laser", at.real, at.imag))
            component.mark_laser(at, self.device)
            component.write_over(coupler, label, at)
            return
        for number, guide in enumerate(design.chip.input_guides.tolist()):
            label, at = design.label(f"in{number}"), inputs.entries[inputs.stage.lanes[number]]
            facet = port(label, "input", at.real, at.imag, input=number, guide=guide)
            component.add_fibre_coupler(coupler, -1, facet)
            component.write_over(coupler, label, at)

    def _add_pads(self, component: Component, inputs: DrawnStage) -> None:
        pdk, grounds = self.pdk, 0
        for pad in inputs.pads:
            name = f"G{grounds}" if pad.heater == GROUND else pad.heater
            grounds += pad.heater == GROUND
            label, at = self.design.label(name), pad.at
            component.add_port(
                Port(label, "pad", at.real, at.imag, device=self.device, heater=pad.heater)
            )
            beyond = pad.side * (pdk.metal.pad_um / 2 + 0.75 * pdk.text_um) - pdk.text_um / 2
            component.write(name, at + 1j * beyond, align=0.5)

    def _add_outputs(
        self, component: Component, at: complex, columns: int, last_x: float, hanging: bool
    ) -> list[Route]:
        """The outputs stand about the array's axis, or hang from it beside a folded stage."""
        pdk, design, coupler = self.pdk, self.design, self.couplers[1]
        starts, size = self._array.ends_um, pdk.text_um
        row, column = np.divmod(np.arange(len(starts)), columns)
        ends = row * pdk.fibre_pitch_um + snapped(column * pdk.fibre_pitch_um / columns)
        ends += snap(starts[-1] - ends[-1] if hanging else (starts[0] + starts[-1] - ends[-1]) / 2)
        radii = fan_radii_um(ends - starts, pdk.radius_um, pdk.route_pitch_um)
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
            port = Port(
                design.label(f"out{guide}", safe),
                "output",
                end.real,
                end.imag,
                guide=guide,
                class_=label,
                device=self.device,
                array=design.array,
                route_um=round(route.length_um + pdk.taper_um, 3),
            )
            component.add_fibre_coupler(coupler, 1, port)
            text, tip = f"{guide} {safe}"[:_LABEL_LETTERS].strip(), end + coupler.length_um
            if coupler.at_edge:
                above = complex(-pdk.edge.lead_um, coupler.bounds[3] + pdk.route_pitch_um)
                component.write(text, tip + above, align=1, scale=SMALL_TEXT)
            else:
                component.write(text, tip + complex(size, -size / 2))
        cell = gdstk.Cell(cell_name("outputs", design.name))
        draw_routes(pdk, cell, routes)
        mark_component(pdk, cell, pins, component.keep_outs)
        place(component.cell, cell, 0j)
        return routes
