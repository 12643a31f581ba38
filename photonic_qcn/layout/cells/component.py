"""A part of a die under construction: its cell, its ports, and the marks that tools look for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import gdstk
import numpy as np

from photonic_qcn.layout.cells.metal import Pad
from photonic_qcn.layout.cells.routing import QUARTER, Route
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.netlist import Part
from photonic_qcn.layout.polygons import GLYPH_ADVANCE, box, lettering, snap
from photonic_qcn.layout.ports import GROUND, Port

Bounds = tuple[float, float, float, float]  # left, bottom, right, top
Pin = tuple[complex, complex, float]  # place, outward direction, width

_PIN_UM = 0.02  # the length of the path that marks a pin, as in SiEPIC
FAR_UM = 1e6  # beyond any die, for a keep-out that is open on one side
SMALL_TEXT = 0.75  # of the text height, so that a label fits between edge couplers


@dataclass(frozen=True)
class FibreCoupler:
    """A cell whose guide ends at the origin, heading +x, with its body at x < 0."""

    cell: gdstk.Cell
    bounds: Bounds
    fibre_um: complex
    loss_db: float
    at_edge: bool = False
    foreign: tuple[gdstk.RawCell, ...] = ()
    angle_deg: float | None = None  # of the fibre from the normal, in air, if it is known
    loss_basis: str = "estimate"

    @property
    def length_um(self) -> float:
        return -self.bounds[0]


@dataclass
class Component:
    """A circuit or a test structure.

    Attributes:
        at_left_edge, at_right_edge: Whether edge couplers or pads tie it to that side of the die.
        keep_outs: The outline of each fibre coupler, and the room beyond its pads.
        parts: The optical parts of each of its devices.
        lasers: Where a probe station lights each device.
        bond_pad_um: The y of one of its pads for wire bonding.
    """

    pdk: PDK
    cell: gdstk.Cell
    ports: list[Port] = field(default_factory=list)
    at_left_edge: bool = False
    at_right_edge: bool = False
    keep_outs: list[Bounds] = field(default_factory=list)
    parts: defaultdict[str, list[Part]] = field(default_factory=lambda: defaultdict(list))
    lasers: dict[str, complex] = field(default_factory=dict)
    bond_pad_um: float | None = None

    def bounds(self) -> Bounds:
        corners = np.array([cell_bounds(self.cell), *self.keep_outs])
        return (*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist())

    def add_port(self, port: Port) -> None:
        self.ports.append(port)
        self.note(port.label, port.point)

    def add_fibre_coupler(self, coupler: FibreCoupler, side: int, port: Port) -> None:
        """Place a fibre coupler to the left (−1) or to the right (+1) of a route's end."""
        at, turn = complex(snap(port.x_um), snap(port.y_um)), -side
        place(self.cell, coupler.cell, at, 1 + side)
        self.at_left_edge |= coupler.at_edge and side < 0
        self.at_right_edge |= coupler.at_edge and side > 0
        left, bottom, right, top = coupler.bounds
        xs, ys = at.real + turn * np.array([left, right]), at.imag + turn * np.array([bottom, top])
        self.keep_outs.append((xs.min(), ys.min(), xs.max(), ys.max()))
        fibre = at + turn * coupler.fibre_um
        ends = {"guide": at, "fibre": fibre}
        part = Part("fibre_coupler", ends, {"loss_db": coupler.loss_db}, port.label)
        self.parts[port.device].append(part)
        port = replace(port, x_um=at.real, y_um=at.imag, width_um=self.pdk.width_um)
        self.add_port(
            replace(port, angle_deg=90 - 90 * side, fibre_x_um=fibre.real, fibre_y_um=fibre.imag)
        )

    def add_pads(self, pads: Sequence[Pad], device: str, prefix: str, *, at_edge: bool) -> None:
        """List and letter pads that are drawn. Those `at_edge` stand along the die's right side."""
        metal, size, grounds = self.pdk.metal, self.pdk.text_um, count()
        for pad in pads:
            name = f"G{next(grounds)}" if pad.heater == GROUND else pad.heater
            label, at = "_".join(filter(None, (prefix, name))), pad.at
            self.add_port(Port(label, "pad", at.real, at.imag, device=device, heater=pad.heater))
            beyond = at + pad.outward * (metal.pad_um / 2 + 0.75 * size) - 0.5j * size
            self.write(name, beyond, align=0 if at_edge else 0.5)
        if at_edge:
            self.at_right_edge, self.bond_pad_um = True, at.imag
            self.keep_outs.append((at.real, at.imag, at.real + metal.pad_inset_um, at.imag))

    def mark_lasers(self, designer: str) -> None:
        """The labels by which an automated probe station finds a device among everyone's."""
        if self.pdk.automated_labels:
            nanometres = round(1000 * self.pdk.platform.process.wavelength_um)
            for device, at in self.lasers.items():
                self.note(
                    f"opt_in_TE_{nanometres}_device_{designer}-{device.replace('_', '-')}", at
                )

    def note(self, text: str, at: complex) -> None:
        """Text for tools, which is not printed."""
        layer, texttype = self.pdk.layers["text"]
        self.cell.add(gdstk.Label(text, at, layer=layer, texttype=texttype))

    def write(self, text: str, at: complex, align: float = 0.0, scale: float = 1.0) -> None:
        """Drawn letters that stand on a point: from it (0), about it (0.5) or up to it (1)."""
        size = scale * self.pdk.text_um
        start = complex(snap(at.real - align * len(text) * GLYPH_ADVANCE * size), snap(at.imag))
        self.cell.add(*lettering(text, size, start, self.pdk.layers["text"]))

    def write_over(self, coupler: FibreCoupler, text: str, at: complex) -> None:
        """Letters above a fibre coupler that lies to the left of `at`, and clear of the routes."""
        room = coupler.length_um - (self.pdk.edge.lead_um if coupler.at_edge else 0)
        scale, length = SMALL_TEXT, len(text) * GLYPH_ADVANCE * self.pdk.text_um
        if coupler.at_edge:  # there is no die further left
            scale = min(scale, room / length)
        start = complex(-max(room, scale * length), coupler.bounds[3] + self.pdk.route_pitch_um)
        self.write(text, at + start, scale=scale)


def place(parent: gdstk.Cell, child: gdstk.Cell, at: complex, quarter_turns: int = 0) -> None:
    parent.add(gdstk.Reference(child, (snap(at.real), snap(at.imag)), quarter_turns * QUARTER))


def draw_routes(pdk: PDK, cell: gdstk.Cell, routes: Iterable[Route]) -> None:
    for route in routes:
        cell.add(*route.polygons(pdk.width_um, pdk.guide_layer))


def cell_bounds(cell: gdstk.Cell) -> Bounds:
    (left, bottom), (right, top) = cell.bounding_box() or ((0, 0), (0, 0))
    return left, bottom, right, top


def mark_component(
    pdk: PDK, cell: gdstk.Cell, pins: Sequence[Pin], keep_outs: Sequence[Bounds] = ()
) -> None:
    """Give a cell SiEPIC's outline and pins, on platforms that have their layers."""
    if not {"device", "pin"} <= pdk.layers.keys():
        return
    layer, (pin_layer, pin_type) = pdk.layers["device"], pdk.layers["pin"]
    others = [box(*bounds, layer) for bounds in keep_outs]
    outline = gdstk.boolean(box(*cell_bounds(cell), layer), others, "not", 1e-4, *layer)
    cell.add(max(outline, key=gdstk.Polygon.area))
    for number, (at, outward, width_um) in enumerate(pins, 1):
        at, half = complex(snap(at.real), snap(at.imag)), outward * _PIN_UM / 2
        cell.add(
            gdstk.FlexPath(
                [at - half, at + half],
                snap(width_um),
                tolerance=1e-4,
                simple_path=True,
                layer=pin_layer,
                datatype=pin_type,
            ),
            gdstk.Label(f"opt{number}", at, layer=pin_layer, texttype=pin_type),
        )
