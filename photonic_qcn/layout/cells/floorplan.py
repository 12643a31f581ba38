"""A whole die: its circuits and test structures, arranged to fit inside its floorplan."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import product
from typing import Literal

import gdstk

from photonic_qcn.chip.input_stage import mzi_tree
from photonic_qcn.layout.cells.circuit import Circuit, CircuitDrawer
from photonic_qcn.layout.cells.component import Component, FibreCoupler, cell_bounds, place
from photonic_qcn.layout.cells.fibre_couplers import edge_coupler, grating_coupler, imported_coupler
from photonic_qcn.layout.cells.metal import Wiring
from photonic_qcn.layout.cells.splitter import Splitter, draw_splitter
from photonic_qcn.layout.cells.splitter_tree import Course, DrawnStage, MachZehnder, short_splitter
from photonic_qcn.layout.cells.test_structures import (
    OPENEBL_UM,
    calibration_structures,
    lone_heater,
    lone_splitter,
    loopback,
    single_input_tests,
)
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.gratings import why_no_grating
from photonic_qcn.layout.heaters import Filament, size_filament
from photonic_qcn.layout.netlist import Netlist, moved
from photonic_qcn.layout.polygons import array_cell, box, cell_name, snap
from photonic_qcn.layout.ports import Port
from photonic_qcn.layout.recipe import DEFAULT_NAME, Design, DieOptions, Inputs, Packaging
from photonic_qcn.synthesis.splitter import TOLERANCE

_WARM = 1.2  # heaters may run this much hotter than intended before the bends are tightened
_MOST_TEST_RADIUS_UM = 1000.0  # with wider bends the test structures would fill a wafer
_MOST_COLUMNS = 3  # of outputs; each widens the die by a grating and its label
_MOST_IN_A_COLUMN = 100  # outputs, on a die whose size is free
_FEW_OUTPUTS = 16  # these always stand in one column
_OPENEBL_GAP_UM = 8.0  # between devices, on a die too small for the usual margin

# Tight, the bends are smaller. Cramped, so are the margins and the splitters.
_Room = Literal["ample", "tight", "cramped"]


@dataclass(frozen=True)
class Die:
    """A drawn die.

    Attributes:
        foreign: The imported cells, which `top` holds only by name.
        couplers: The fibre couplers of its circuits' inputs and outputs.
        test_coupler: That of its test structures, if it has any.
        notes: Where it differs from what its options would lead one to expect, and why.
    """

    top: gdstk.Cell
    size_um: tuple[float, float] | None = None  # None for a bare array
    circuits: Sequence[Circuit] = ()
    ports: Sequence[Port] = ()
    netlists: Mapping[str, Netlist] = field(default_factory=dict)
    foreign: Sequence[gdstk.RawCell] = ()
    couplers: Sequence[FibreCoupler] = ()
    test_coupler: FibreCoupler | None = None
    packaging: Packaging = "probed"
    filament: Filament | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Plan:
    """One way to draw the circuits. Edge couplers reach across `span_um`."""

    packaging: Packaging
    filament: Filament | None
    room: _Room = "ample"
    columns: int = 1
    span_um: float | None = None


@dataclass(frozen=True)
class _Packing:
    """Components and the offset of each, on a die whose lower left corner is the origin."""

    components: Sequence[Component]
    offsets_um: Sequence[complex]
    size_um: tuple[float, float]


def draw_die(pdk: PDK, designs: Sequence[Design], options: DieOptions) -> Die:
    """Draw the designs, or raise ValueError with the size that they need."""
    if options.profile == "array":
        if len(designs) > 1:
            raise ValueError("the array profile writes one array; give one design")
        cell = array_cell(designs[0].drawn.walls, pdk.guide_layer)
        if slab := pdk.slab_layer:
            left, bottom, right, top = cell_bounds(cell)
            cell.add(box(left, bottom - pdk.margin_um, right, top + pdk.margin_um, slab))
        return Die(cell)
    if options.profile == "openebl":
        return _openebl_die(pdk, designs, options)
    size, area = options.die_um or pdk.die_um, pdk.die_um
    if size and area and (size[0] > area[0] or size[1] > area[1]):
        raise ValueError(f"the die must lie within the foundry's design area of {_size(area)}")
    planner = _Planner(pdk, designs, options)
    if size is None:
        return planner.assembled(*planner.sized_to_fit())
    if found := next(planner.fitting(size), None):
        return planner.assembled(*found)
    needed = planner.sized_to_fit()[1].size_um
    remedy = "a larger die" if area is None or size != area else "a shorter array, fewer inputs"
    remedy += ", inputs='facet'" if planner.filament else ""
    heat = ", where shorter heaters would overheat" if planner.would_overheat else ""
    raise ValueError(
        f"the layout needs a die of {_size(needed)} and has {_size(size)}{heat}; "
        f"give it {remedy}, fewer designs or no test structures"
    )


class _Planner:
    """Draws a die's contents in one arrangement after another, and keeps what it has drawn."""

    def __init__(self, pdk: PDK, designs: Sequence[Design], options: DieOptions) -> None:
        self.pdk, self.options, self.would_overheat = pdk, options, False
        inputs, at_edge, self.notes = _inputs_and_couplers(pdk, options)
        if options.test_structures and pdk.radius_um > _MOST_TEST_RADIUS_UM:
            self.options = options.replace(test_structures=False)
            self.notes.append(
                f"the test structures would need turns {2e-3 * pdk.radius_um:.0f} mm across"
            )
        out_of = _fibre_coupler(pdk, options, at_edge=at_edge)
        self.couplers = (edge_coupler(pdk) if inputs == "facet" and not at_edge else out_of, out_of)
        self.drawers = [CircuitDrawer(pdk, design, self.couplers, inputs) for design in designs]
        self.filament = size_filament(pdk) if inputs == "tunable" else None
        self.packagings: Sequence[Packaging] = (
            ("bonded", "probed") if self.filament else ("probed",)
        )
        if options.packaging:
            self.packagings = (options.packaging,)
        self._mzi, self._structures = cache(self._draw_mzi), cache(self._draw_structures)
        self._circuit, self._splitter = cache(self._draw_circuit), cache(self._draw_splitter)
        self._stage = cache(self._draw_stage)

    def sized_to_fit(self) -> tuple[_Plan, _Packing]:
        """The preferred arrangement, on a die just large enough."""
        most = max(drawer.design.chip.n_guides for drawer in self.drawers)
        columns = min(math.ceil(most / _MOST_IN_A_COLUMN), _MOST_COLUMNS)
        plan, margin = _Plan(self.packagings[0], self.filament, columns=columns), self.pdk.margin_um
        width = 10 * math.ceil(
            max(_width_needed_um(c, margin) for c in self._components(plan)) / 10
        )
        plan = replace(plan, span_um=width)
        packing = _pack(self._components(plan), (width, None), margin, margin)
        assert packing is not None
        return plan, packing

    def fitting(self, size_um: tuple[float, float]) -> Iterator[tuple[_Plan, _Packing, int]]:
        """The arrangements that fit, with the die's quarter turns, from the best to the worst.

        Heaters give up a little length first, then the bends their radius, then the heaters all
        that they can. Then the die gives up its single rows of fibres and pads, and last of all
        its tolerant splitters.
        """
        sizes = (size_um, size_um[::-1])
        longer_first = (0, 1) if size_um[0] >= size_um[1] else (1, 0)
        rungs: list[tuple[_Room, float]] = [("ample", 1), ("ample", _WARM), ("tight", math.inf)]
        ladder = list(product(self.packagings, rungs))
        if self.filament:
            ladder.append((self.packagings[-1], ("cramped", math.inf)))
        for packaging, (room, warmer) in ladder:
            margin = self._pdk(room).margin_um
            counts = range(1, _MOST_COLUMNS + 1) if packaging == "probed" else [1]
            for turned, columns in product((0, 1) if warmer == 1 else longer_first, counts):
                wanted = _Plan(packaging, self.filament, room, columns, span_um=sizes[turned][0])
                if plan := self._narrowed(wanted, sizes[turned][0], warmer):
                    packing = _pack(self._components(plan), sizes[turned], margin, margin)
                    if packing:
                        yield plan, packing, turned

    def assembled(self, plan: _Plan, packing: _Packing, quarter_turns: int = 0) -> Die:
        notes, circuits = [*self.notes], self._circuits(plan)
        if plan.packaging != self.packagings[0]:
            notes.append(
                "the die has no room for one row of fibres and pads along an edge, so the laser "
                "and the outputs face opposite ways, and the pads are for probes"
            )
        if plan.room == "cramped":
            notes.append(
                "the die has no room for tolerant splitters, so it has plain directional "
                "couplers, whose ratio moves with the wavelength and the process"
            )
        elif plan.filament and (imbalance := self._splitter(short=False).imbalance) > TOLERANCE:
            notes.append(
                f"the most tolerant splitter found for this platform keeps only within "
                f"50 ± {100 * imbalance:.1f}% over its variation, not ± {100 * TOLERANCE:g}%, so "
                "a poor build cannot quite darken an input"
            )
        if plan.filament and plan.filament.rise_k > _WARM * self.pdk.heater.rise_k:
            notes.append(
                f"the heaters are only {plan.filament.length_um:g} µm long, and run about "
                f"{plan.filament.rise_k:.0f} K above ambient at 2π"
            )
        die = _assembled(self.pdk, self.options, circuits, packing, self.couplers, quarter_turns)
        return replace(
            die,
            test_coupler=self._test_coupler if self.options.test_structures else None,
            packaging=plan.packaging,
            filament=plan.filament,
            notes=notes,
        )

    def _narrowed(self, plan: _Plan, width_um: float, warmer: float) -> _Plan | None:
        """The plan with its heaters cut to the die's width; None if they would then be too hot."""
        if plan.filament and not self._may_fit(plan, width_um, warmer):
            return None
        while True:
            circuits, filament = self._circuits(plan), plan.filament
            excesses = [
                _width_needed_um(c.component, c.component.pdk.margin_um) - width_um
                for c in circuits
            ]
            if max(excesses) < 1e-6:
                return plan
            if filament is None or self.filament is None or self.pdk.heater.length_um:
                return None
            cuts = (e / _heaters_in_line(c.design) for e, c in zip(excesses, circuits, strict=True))
            filament = filament.shortened(max(cuts))
            if filament.length_um < self.filament.shortest_um:
                self.would_overheat |= filament.length_um > 0
                return None
            if filament.rise_k > warmer * self.filament.rise_k:
                return None
            plan = replace(plan, filament=filament)

    def _may_fit(self, plan: _Plan, width_um: float, warmer: float) -> bool:
        """False if heaters that are cool enough are too long, which needs no drawing to see."""
        assert plan.filament is not None
        coolest = replace(plan.filament, length_um=plan.filament.length_um / warmer)
        return all(
            self._tree_um(drawer, replace(plan, filament=coolest)) <= width_um
            for drawer in self.drawers
        )

    def _tree_um(self, drawer: CircuitDrawer, plan: _Plan) -> float:
        """Less than an input stage's width: its heaters and splitters alone, end to end."""
        assert plan.filament is not None
        count, splitter = (
            _heaters_in_line(drawer.design),
            self._splitter(short=plan.room == "cramped"),
        )
        return count * plan.filament.length_um + 2 * (count - 1) * splitter.length_um

    def _components(self, plan: _Plan) -> list[Component]:
        circuits = [circuit.component for circuit in self._circuits(plan)]
        mzi = self._mzi(plan.packaging, plan.room, plan.filament)
        if mzi and self.options.test_structures and plan.room != "cramped":
            circuits.append(lone_heater(self._pdk(plan.room), self._test_coupler, mzi))
        return [*circuits, *self._structures(plan.room)]

    def _circuits(self, plan: _Plan) -> list[Circuit]:
        """Each circuit of a probed die is straight if the die is wide enough, or else folded."""
        # Only edge couplers make a drawing depend on the die's width.
        drawn = plan if self.couplers[1].at_edge else replace(plan, span_um=None)

        def course(drawer: CircuitDrawer) -> Course:
            if plan.packaging == "bonded":
                return "returning"
            if not (plan.filament and plan.span_um):
                return "straight"
            if self._tree_um(drawer, plan) + drawer.design.chip.length_um > plan.span_um:
                return "folded"
            straight = self._circuit(drawer, drawn, "straight").component
            fits = _width_needed_um(straight, straight.pdk.margin_um) <= plan.span_um + 1e-6
            return "straight" if fits else "folded"

        return [self._circuit(drawer, drawn, course(drawer)) for drawer in self.drawers]

    def _pdk(self, room: _Room) -> PDK:
        if room == "cramped":
            return self.pdk.tight.model_copy(update={"margin_um": self.pdk.margin_um / 2})
        return self.pdk.tight if room == "tight" else self.pdk

    @cached_property
    def _test_coupler(self) -> FibreCoupler:
        out_of = self.couplers[1]
        keep = not out_of.at_edge or why_no_grating(self.pdk)
        return out_of if keep else grating_coupler(self.pdk)

    def _draw_splitter(self, *, short: bool) -> Splitter:
        return short_splitter(self.pdk) if short else draw_splitter(self.pdk)

    def _draw_mzi(
        self, packaging: Packaging, room: _Room, filament: Filament | None
    ) -> MachZehnder | None:
        if filament is None:
            return None
        wiring = Wiring(self._pdk(room), filament, bonded=packaging == "bonded")
        return MachZehnder.of(wiring, self._splitter(short=room == "cramped"))

    def _draw_stage(self, drawer: CircuitDrawer, plan: _Plan, course: Course) -> DrawnStage:
        mzi = self._mzi(plan.packaging, plan.room, plan.filament)
        return drawer.input_stage(self._pdk(plan.room), mzi, course)

    def _draw_circuit(self, drawer: CircuitDrawer, plan: _Plan, course: Course) -> Circuit:
        pdk, mzi = self._pdk(plan.room), self._mzi(plan.packaging, plan.room, plan.filament)
        inputs = self._stage(drawer, replace(plan, columns=1, span_um=None), course)
        if mzi and course == "returning":
            return drawer.bonded(pdk, mzi, inputs, plan.span_um)
        columns = plan.columns if drawer.design.chip.n_guides > _FEW_OUTPUTS else 1
        return drawer.probed(pdk, mzi, inputs, columns, plan.span_um)

    def _draw_structures(self, room: _Room) -> list[Component]:
        """The title, and the test structures that have no heater."""
        pdk, into, structures = self._pdk(room), self.couplers[0], []
        if self.options.test_structures:
            coupler = self._test_coupler
            if into.at_edge and not coupler.at_edge:
                structures.append(loopback(pdk, into, "edge-loopback"))
            structures += calibration_structures(pdk, coupler)
            if self.filament and room != "cramped":
                structures.append(lone_splitter(pdk, coupler, self._splitter(short=False)))
        title = Component(pdk, gdstk.Cell("title"))
        title.write(self.options.drawn_name, 0j, scale=3)
        return [*structures, title]


def _inputs_and_couplers(pdk: PDK, options: DieOptions) -> tuple[Inputs, bool, list[str]]:
    """The kind of inputs, whether the fibres meet an edge, and why, if the stack has decided."""
    no_gratings = None if options.coupler_gds else why_no_grating(pdk)
    if options.inputs == "tunable" and pdk.why_no_heaters:
        raise ValueError(
            f"tunable inputs need the layers heater and metal over clad guides, and "
            f"{pdk.why_no_heaters}; change the platform, or choose inputs='facet'"
        )
    if options.couplers == "grating" and no_gratings:
        raise ValueError(f"{no_gratings}; choose couplers='edge'")
    reason = None if options.inputs else pdk.why_no_heaters or no_gratings
    inputs = options.inputs or ("facet" if reason else "tunable")
    if inputs == "facet" and options.packaging == "bonded":
        raise ValueError("a die with facet inputs has no pads to bond; drop packaging=")
    at_edge = options.couplers == "edge" if options.couplers else inputs == "facet" or no_gratings
    return inputs, bool(at_edge), [f"facet inputs, as {reason}"] if reason else []


def _heaters_in_line(design: Design) -> int:
    """The MZIs that light passes on its longest way, and the lane's own heater."""
    return 2 + max((node.depth for node in mzi_tree(len(design.chip.input_guides))), default=-1)


def _fibre_coupler(pdk: PDK, options: DieOptions, *, at_edge: bool) -> FibreCoupler:
    if options.coupler_gds and options.coupler_cell:
        return imported_coupler(pdk, options.coupler_gds, options.coupler_cell, at_edge=at_edge)
    if at_edge:
        return edge_coupler(pdk)
    return grating_coupler(pdk, compact=options.profile == "openebl")


def _openebl_die(pdk: PDK, designs: Sequence[Design], options: DieOptions) -> Die:
    coupler = _fibre_coupler(pdk, options, at_edge=False)
    circuits = [test for design in designs for test in single_input_tests(pdk, design, coupler)]
    components = [circuit.component for circuit in circuits]
    components += [loopback(pdk, coupler)] if options.test_structures else []
    width = (
        sum(_width_needed_um(component, 0) + _OPENEBL_GAP_UM for component in components)
        - _OPENEBL_GAP_UM
    )
    height = max(component.bounds()[3] - component.bounds()[1] for component in components)
    if packing := _pack(components, OPENEBL_UM, 0, _OPENEBL_GAP_UM):
        die = _assembled(pdk, options, circuits, packing, (coupler, coupler))
        unnamed = "openEBL merges everyone's labels, so give your own name as the die's"
        return replace(die, notes=[unnamed] if options.name == DEFAULT_NAME else [])
    raise ValueError(
        f"the layout needs a die of {_size((width, height))} and openEBL gives "
        f"{_size(OPENEBL_UM)}; use fewer designs, or a smaller coupler"
    )


def _assembled(
    pdk: PDK,
    options: DieOptions,
    circuits: Sequence[Circuit],
    packing: _Packing,
    couplers: Sequence[FibreCoupler],
    quarter_turns: int = 0,
) -> Die:
    width, height = packing.size_um[::-1] if quarter_turns else packing.size_um
    corner = -complex(snap(width / 2), snap(height / 2)) if pdk.centred else 0j
    name = pdk.top_cell.replace("{name}", options.drawn_name)
    top, ports, netlists = gdstk.Cell(cell_name(name)), [], {}
    far = corner + complex(width, height)
    for layer in filter(None, (pdk.layers["floorplan"], pdk.slab_layer)):
        top.add(box(corner.real, corner.imag, far.real, far.imag, layer))
    for component, offset in zip(packing.components, packing.offsets_um, strict=True):
        at = corner + offset * 1j**quarter_turns + width * quarter_turns
        component.mark_lasers(options.drawn_name)
        place(top, component.cell, at, quarter_turns)
        ports += [port.moved(at, quarter_turns) for port in component.ports]
        for device, parts in component.parts.items():
            netlists[device] = Netlist.of(moved(parts, at, quarter_turns))
    return Die(
        top,
        (width, height),
        circuits=circuits,
        ports=ports,
        netlists=netlists,
        foreign=couplers[1].foreign,
        couplers=couplers,
    )


def _width_needed_um(component: Component, margin_um: float) -> float:
    left, _, right, _ = component.bounds()
    at_edges = component.at_left_edge + component.at_right_edge
    return right - left + (2 - at_edges) * margin_um


def _pack(
    components: Sequence[Component],
    size_um: tuple[float, float | None],
    margin_um: float,
    gap_um: float,
) -> _Packing | None:
    """Centred on the die, or None if they do not fit. Without a height, it is what they need."""
    width, height = size_um
    widest = max(_width_needed_um(component, margin_um) for component in components)
    if widest > width + 1e-6:
        return None
    is_tied = any(each.at_left_edge or each.at_right_edge for each in components)
    # Rows as wide as the widest component look tidiest; failing that, use the whole die.
    for row_um in (widest, width):
        offsets, used = _rows(components, row_um, width, margin_um, gap_um)
        die_height = height or 10 * math.ceil((used.imag + 2 * margin_um) / 10)
        if used.imag + 2 * margin_um <= die_height + 1e-6:
            x = 0 if is_tied else (width - used.real) / 2
            corner = complex(snap(x), snap((die_height + used.imag) / 2))
            return _Packing(components, [at + corner for at in offsets], (width, die_height))
    return None


def _rows(
    components: Sequence[Component], row_um: float, die_um: float, margin_um: float, gap_um: float
) -> tuple[list[complex], complex]:
    """Offsets below y = 0, and the width and height that are used.

    A row is filled from the left, up to whatever in it is tied to the right edge.
    """
    offsets, x, end, row_top, lowest, widest = [], math.inf, 0.0, 0.0, gap_um, 0.0
    for component in components:
        left, bottom, right, top = component.bounds()
        is_tied = component.at_left_edge or component.at_right_edge
        if is_tied or x + right - left > end + 1e-6:
            x, end, row_top = margin_um, row_um - margin_um, lowest - gap_um
        start = 0 if component.at_left_edge else x
        if component.at_right_edge:
            start = die_um - (right - left)
            end = min(end, start - gap_um)
        else:
            x = start + right - left + gap_um
        y = row_top - top
        if component.bond_pad_um is not None:  # all the die's pads are on one grid
            y -= (y + component.bond_pad_um + 1e-6) % component.pdk.metal.pad_pitch_um
        offsets.append(complex(snap(start - left), snap(y)))
        lowest, widest = min(lowest, y + bottom), max(widest, start + right - left)
        if component.at_right_edge and start < die_um / 2:  # it would stand in the fibres' way
            x = math.inf
    return offsets, complex(widest + margin_um, -lowest)


def _size(size_um: Sequence[float]) -> str:
    return f"{math.ceil(size_um[0])} × {math.ceil(size_um[1])} µm"
