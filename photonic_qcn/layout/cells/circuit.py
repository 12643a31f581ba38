"""One classifier from fibre to fibre, and its loss budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import write_table
from photonic_qcn.layout.cells.component import (
    FAR_UM,
    SMALL_TEXT,
    Component,
    FibreCoupler,
    Pin,
    cell_bounds,
    draw_routes,
    mark_component,
    place,
)
from photonic_qcn.layout.cells.metal import Pad
from photonic_qcn.layout.cells.routing import (
    QUARTER,
    Route,
    fan_radii_um,
    line_up,
    route_parts,
    u_turn,
    u_turn_pitch_um,
)
from photonic_qcn.layout.cells.splitter_tree import (
    Course,
    DrawnStage,
    MachZehnder,
    draw_input_stage,
)
from photonic_qcn.layout.cells.tapers import TaperedArray
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.netlist import moved
from photonic_qcn.layout.polygons import GLYPH_ADVANCE, array_cell, cell_name, snap, snapped
from photonic_qcn.layout.ports import Port
from photonic_qcn.layout.recipe import Design, Inputs
from photonic_qcn.solver.arrays import Real

_ESTIMATE, _PLATFORM = "estimate", "the platform's loss per cm"

_CLASSIFIER = "classifier"  # the device's name when its design has none
_LABEL_LETTERS = 14  # drawn beside an output, which sets the distance between columns
ALIGNMENT = "alignment"  # the loopback on a fibre row's outermost channels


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
    into = Loss("Input coupler", kinds[0], couplers[0].loss_db, couplers[0].loss_basis)
    out_of = Loss("Output coupler", kinds[1], couplers[1].loss_db, couplers[1].loss_basis)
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
    """Draws one design in any arrangement, and keeps the array for the next."""

    def __init__(
        self,
        pdk: PDK,
        design: Design,
        couplers: tuple[FibreCoupler, FibreCoupler],
        inputs: Inputs,
    ) -> None:
        self.design, self.couplers = design, couplers
        self.device = design.name or _CLASSIFIER
        guides = array_cell(design.drawn.walls, pdk.guide_layer, design.array)
        fed = design.chip.facet_guides if inputs == "facet" else design.chip.input_guides
        self._array = TaperedArray.of(pdk, design, guides, fed.tolist())

    def input_stage(self, pdk: PDK, mzi: MachZehnder | None, course: Course) -> DrawnStage:
        """Drawn apart from the rest, as one serves every arrangement of the outputs."""
        return draw_input_stage(pdk, self.design, self._array, mzi, course)

    def bonded(
        self, pdk: PDK, mzi: MachZehnder, inputs: DrawnStage, span_um: float | None = None
    ) -> Circuit:
        """One row of fibres on the left, and one of pads along the die's right side.

        The array turns back below the input stage. Edge couplers reach across `span_um`.
        """
        design, coupler, pitch = self.design, self.couplers[1], pdk.fibre_pitch_um
        component = self._start(pdk, inputs)
        array_end, root = inputs.array_at - self._array.span_um, inputs.entries[0]
        starts = self._array.ends_um
        routes = self._fan_out(pdk, array_end, starts[0] + pitch * np.arange(len(starts)), -1)
        top, bottom = snap(routes[0].y_um), snap(routes[-1].y_um)

        _, _, right, highest = cell_bounds(inputs.cell)
        corner = complex(right, max(highest, top + 2 * pitch + 2 * pdk.radius_um))
        pads = mzi.wiring.to_bond_pads(component.cell, inputs.columns, corner, bottom)
        component.add_pads(pads, self.device, design.name, at_edge=True)

        # Before the laser's guide rises, it passes the loopback's turn and the letters.
        clear = max(pdk.radius_um + 2 * pdk.route_pitch_um, _letters_um(pdk))
        x = snap(min(root.real - 2 * pdk.radius_um - 1, *(r.x_um for r in routes)) - clear)
        if span_um and coupler.at_edge:
            x = min(x, snap(component.bounds()[2] - span_um + coupler.length_um))
        laser = Route(x, top + pitch).straight(clear)
        laser.shift(root.imag - laser.y_um, pdk.radius_um, pdk.radius_um).to_x(root.real)
        self._add_laser(component, laser.ports["in0"], inputs.length_um + laser.length_um)
        _write_along(component, coupler, "laser", laser.ports["in0"])
        for guide, route in enumerate(routes):
            text = self._add_output(component, guide, route.to_x(x), -1)
            _write_along(component, coupler, text, route.ports["out0"])
        loops = self._add_alignment(component, x, top + 2 * pitch, bottom - pitch)

        cell = gdstk.Cell(cell_name("outputs", design.name))
        draw_routes(pdk, cell, [laser, *routes, *loops])
        pins: list[Pin] = [(root, 1, pdk.width_um)]
        pins += [(route.ports["in0"], 1, pdk.width_um) for route in routes]
        pins += [(p.point, -1, pdk.width_um) for p in component.ports if p.kind != "pad"]
        array_top = inputs.array_at.imag - cell_bounds(self._array.cell)[1]
        taken = [
            (root.real, array_top, FAR_UM, FAR_UM),
            (array_end.real, -FAR_UM, FAR_UM, array_top),
        ]
        mark_component(pdk, cell, pins, [*component.keep_outs, *taken])
        place(component.cell, cell, 0j)
        component.parts[self.device] += route_parts(pdk, [laser, *routes])
        return self._finished(component, inputs, mzi, routes, pads, laser)

    def probed(
        self,
        pdk: PDK,
        mzi: MachZehnder | None,
        inputs: DrawnStage,
        columns: int,
        span_um: float | None = None,
    ) -> Circuit:
        """Light in on the left and out on the right, and pads beside the heaters.

        The outputs stand in interleaved columns. Edge couplers reach across `span_um`.
        """
        into, out_of = self.couplers
        component = self._start(pdk, inputs)
        self._add_inputs(component, inputs)
        component.add_pads(inputs.pads, self.device, self.design.name, at_edge=False)
        last_x = -np.inf
        if span_um and out_of.at_edge:
            last_x = inputs.entries[0].real - into.length_um + span_um - out_of.length_um
        array_end = inputs.array_at + self._array.span_um
        routes = self._add_columns(component, array_end, columns, last_x, inputs.course == "folded")
        return self._finished(component, inputs, mzi, routes, inputs.pads, Route(0, 0))

    def _start(self, pdk: PDK, inputs: DrawnStage) -> Component:
        """The input stage and the array."""
        component = Component(pdk, gdstk.Cell(cell_name("circuit", self.design.name)))
        turns = 2 if inputs.course == "returning" else 0
        place(component.cell, inputs.cell, 0j)
        place(component.cell, self._array.cell, inputs.array_at, turns)
        array_parts = moved(self._array.parts, inputs.array_at, turns)
        component.parts[self.device] += [*inputs.parts, *array_parts]
        return component

    def _finished(
        self,
        component: Component,
        inputs: DrawnStage,
        mzi: MachZehnder | None,
        outputs: Sequence[Route],
        pads: Sequence[Pad],
        laser: Route,
    ) -> Circuit:
        pdk, stage = component.pdk, inputs.stage
        if mzi:
            pi_power_mw, ratings = mzi.wiring.ratings(pads, stage.heaters)
            stage = stage.replace(pi_power_mw=pi_power_mw, ratings=ratings)
        longest = max(outputs, key=lambda route: route.length_um)
        before, after = laser.length_um + inputs.length_um, longest.length_um + pdk.taper_um
        turning = laser.turning_rad + inputs.turning_rad + longest.turning_rad
        lengths = (before, self.design.chip.length_um, after)
        budget = loss_budget(pdk, self.couplers, lengths, turning, inputs.n_splitters)
        return Circuit(self.design, self.device, component, stage=stage, budget=budget)

    def _port(self, label: str, kind: str, at: complex, route_um: float) -> Port:
        array, route_um = self.design.array, round(route_um, 3)
        return Port(
            label, kind, at.real, at.imag, device=self.device, array=array, route_um=route_um
        )

    def _add_laser(self, component: Component, at: complex, route_um: float) -> None:
        port = self._port(self.design.label("laser"), "laser", at, route_um)
        component.add_fibre_coupler(self.couplers[0], -1, port)
        component.lasers[self.device] = at

    def _add_inputs(self, component: Component, inputs: DrawnStage) -> None:
        design, coupler = self.design, self.couplers[0]
        if inputs.stage.heaters:
            self._add_laser(component, inputs.entries[0], inputs.length_um)
            component.write_over(coupler, design.label("laser"), inputs.entries[0])
            return
        fed = design.chip.facet_guides.tolist()
        for number, guide in enumerate(fed):
            label, at = design.label(f"in{number}"), inputs.entries[sorted(fed).index(guide)]
            facet = replace(
                self._port(label, "input", at, inputs.length_um), input=number, guide=guide
            )
            component.add_fibre_coupler(coupler, -1, facet)
            component.write_over(coupler, label, at)

    def _fan_out(self, pdk: PDK, at: complex, ends_um: Real, heading: int) -> list[Route]:
        """Routes from the end of an array that heads ±x, to heights in the array's frame."""
        starts = self._array.ends_um
        radii = fan_radii_um(ends_um - starts, pdk.radius_um, pdk.route_pitch_um)
        return [
            Route(at.real, at.imag + heading * start, np.angle(heading)).shift(
                end - start, first, pdk.radius_um
            )
            for start, end, first in zip(starts, ends_um, radii, strict=True)
        ]

    def _add_output(self, component: Component, guide: int, route: Route, side: int) -> str:
        """Place an output's fibre coupler; returns the letters to draw by it."""
        label, safe = self.design.class_of(guide)
        name, route_um = self.design.label(f"out{guide}", safe), route.length_um
        port = self._port(name, "output", route.ports["out0"], route_um + component.pdk.taper_um)
        component.add_fibre_coupler(
            self.couplers[1], side, replace(port, guide=guide, class_=label)
        )
        text = f"{guide} {safe}".strip()
        return text if len(text) <= _LABEL_LETTERS else text[: _LABEL_LETTERS - 2] + ".."

    def _add_alignment(
        self, component: Component, x_um: float, top_um: float, bottom_um: float
    ) -> list[Route]:
        """A loopback between a row's outermost channels, which passes behind the gratings.

        Nothing can pass behind edge couplers, so each end of their row has a loopback of its own.
        """
        pdk, coupler = component.pdk, self.couplers[1]
        radius, device = pdk.radius_um, self.design.label(ALIGNMENT)
        if coupler.at_edge:
            pitch = u_turn_pitch_um(pdk)
            routes = {
                f"{device}{k}": u_turn(pdk, Route(x_um, y).straight(1), y + side * pitch, x_um)
                for k, (y, side) in enumerate(((top_um, 1), (bottom_um, -1)))
            }
        else:
            aside = max(2 * radius, pdk.fibre_pitch_um / 2)
            behind = x_um - coupler.length_um - max(pdk.margin_um / 2, pdk.route_pitch_um)
            route = u_turn(pdk, Route(x_um, top_um).straight(1), top_um + aside, x_um)
            route.to_x(min(behind + radius, x_um)).arc(radius, QUARTER)
            route.to_y(bottom_um - aside + radius).arc(radius, QUARTER).to_x(x_um + 1)
            routes = {device: u_turn(pdk, route, bottom_um, x_um)}
        for name, route in routes.items():
            component.parts[name] += route_parts(pdk, [route])
            row = partial(Port, kind="loopback", device=name, route_um=round(route.length_um, 3))
            for port, at in zip(("in", "out"), route.ports.values(), strict=True):
                end = row(f"{name}_{port}", x_um=at.real, y_um=at.imag, port=port)
                component.add_fibre_coupler(coupler, -1, end)
        return list(routes.values())

    def _add_columns(
        self, component: Component, at: complex, columns: int, last_x: float, hanging: bool
    ) -> list[Route]:
        """The outputs stand about the array's axis, or hang from it beside a folded stage."""
        pdk, coupler = component.pdk, self.couplers[1]
        starts, size = self._array.ends_um, pdk.text_um
        row, column = np.divmod(np.arange(len(starts)), columns)
        ends = row * pdk.fibre_pitch_um + snapped(column * pdk.fibre_pitch_um / columns)
        ends += snap(starts[-1] - ends[-1] if hanging else (starts[0] + starts[-1] - ends[-1]) / 2)
        routes = self._fan_out(pdk, at, ends, 1)
        first_x = line_up(routes, last_x)
        step = 0 if coupler.at_edge else round(coupler.length_um + 0.6 * _LABEL_LETTERS * size + 50)
        pins: list[Pin] = []
        for guide, route in enumerate(routes):
            start, end = route.to_x(first_x + step * column[guide]).ports.values()
            pins += [(start, -1, pdk.width_um), (end, 1, pdk.width_um)]
            text, tip = self._add_output(component, guide, route, 1), end + coupler.length_um
            if coupler.at_edge:
                above = complex(-pdk.edge.lead_um, coupler.bounds[3] + pdk.route_pitch_um)
                component.write(text, tip + above, align=1, scale=SMALL_TEXT)
            else:
                component.write(text, tip + complex(size, -size / 2))
        cell = gdstk.Cell(cell_name("outputs", self.design.name))
        draw_routes(pdk, cell, routes)
        mark_component(pdk, cell, pins, component.keep_outs)
        place(component.cell, cell, 0j)
        component.parts[self.device] += route_parts(pdk, routes)
        return routes


def _letters_um(pdk: PDK) -> float:
    return _LABEL_LETTERS * GLYPH_ADVANCE * SMALL_TEXT * pdk.text_um


def _write_along(component: Component, coupler: FibreCoupler, text: str, at: complex) -> None:
    """Letters above a channel of the fibre row."""
    pdk = component.pdk
    start = complex(-coupler.length_um / 2, coupler.bounds[3] + pdk.route_pitch_um)
    component.write(text, at + start, scale=SMALL_TEXT)
