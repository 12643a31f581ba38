"""The netlist that a die was drawn with, against the one traced from its polygons."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import klayout.db as kdb
import numpy as np

from photonic_qcn.layout.checks.lvs import heaters_over
from photonic_qcn.layout.checks.reader import Readback, Violation, marker, merged_shapes
from photonic_qcn.layout.netlist import MEET_UM, Kind, Netlist
from photonic_qcn.layout.polygons import (
    ARRAY_CELL,
    EDGE_CELL,
    GRATING_CELL,
    IMPORTED_CELL,
    PAIR_CELL,
    SPLITTER_CELL,
)
from photonic_qcn.layout.ports import Port

_CELLS: dict[Kind, tuple[str, ...]] = {
    "fibre_coupler": (GRATING_CELL, EDGE_CELL, IMPORTED_CELL),
    "splitter": (SPLITTER_CELL,),
    "directional_coupler": (PAIR_CELL,),
    "array": (ARRAY_CELL,),
}
_LENGTH_SLACK_UM = 0.2  # a length comes from a perimeter, which the grid roughens


@dataclass(frozen=True)
class _Terminal:
    """A port of a placed cell, and the piece of guide that ends there."""

    component: Kind
    port: str
    at: complex
    piece: int | None


def netlist_violations(
    readback: Readback, ports: Sequence[Port], netlists: Mapping[str, Netlist]
) -> Iterator[Violation]:
    """Each waveguide joins the two ports that it should, and has its length and its heater."""
    terminals, heaters = list(_terminals(readback)), heaters_over(readback, ports)
    places = np.array([terminal.at for terminal in terminals])
    # The perimeter includes the two ends, which tapers make as wide as the array's guides.
    bounds = readback.pdk.platform.process.array
    slack_um = _LENGTH_SLACK_UM + (bounds.max_width_um - bounds.min_width_um) / 2
    ends = defaultdict(set)
    for terminal in terminals:
        ends[terminal.piece].add(terminal)
    for device, netlist in netlists.items():
        traced, wanted = {}, defaultdict(list)
        for name, instance in netlist.instances.items():
            for port, (x, y) in instance.ports_um.items():
                if instance.component == "waveguide" or port == "fibre":
                    continue
                near = (terminals[k] for k in np.flatnonzero(abs(places - complex(x, y)) < MEET_UM))
                same = (t for t in near if (t.component, t.port) == (instance.component, port))
                if found := next(same, None):
                    traced[f"{name},{port}"] = found
                else:
                    yield _fault(device, f"{name},{port} is not in the layout", complex(x, y))
        for own, other in netlist.connections.items():
            wanted[own.partition(",")[0]].append(other)
        for name, terminal in traced.items():
            is_spare = name not in netlist.connections.values()
            if is_spare and terminal.piece is not None and len(ends[terminal.piece]) > 1:
                yield _fault(device, f"{name} should lead nowhere", terminal.at)
        for name, pair in wanted.items():
            if not set(pair) <= traced.keys():
                continue
            first, settings = traced[pair[0]], netlist.instances[name].settings
            link = f"the guide between {' and '.join(pair)}"
            if (
                first.piece is None
                or len(pair) != 2
                or ends[first.piece] != {traced[p] for p in pair}
            ):
                yield _fault(device, f"{link} does not join just those", first.at)
                continue
            perimeter_um = readback.routes.polygons[first.piece].perimeter() * readback.dbu_um
            length_um, drawn_um = (
                perimeter_um / 2 - readback.pdk.width_um,
                settings.get("length_um"),
            )
            if not isinstance(drawn_um, float) or abs(length_um - drawn_um) > slack_um:
                yield _fault(device, f"{link} is {length_um:.1f} µm long, not {drawn_um}", first.at)
            if (over := " ".join(heaters.get(first.piece, ()))) != settings.get("heater"):
                reason = f"lies under {over or 'no heater'}, not {settings.get('heater') or 'none'}"
                yield _fault(device, f"{link} {reason}", first.at)


def _terminals(readback: Readback) -> Iterator[_Terminal]:
    """The ports of every cell that is not a route, named from the polygons alone."""
    ports_of: dict[str, dict[str, complex]] = {}
    for component, cells in _CELLS.items():
        for instance in readback.instances(*cells):
            if (name := instance.cell.name) not in ports_of:
                is_coupler = component == "fibre_coupler"
                ports_of[name] = {"guide": 0j} if is_coupler else _guide_ends(readback, name)
            for port, local in ports_of[name].items():
                at = instance.at(local.real, local.imag)
                yield _Terminal(component, port, at, readback.routes.at(at))


def _guide_ends(readback: Readback, cell: str) -> dict[str, complex]:
    guides = merged_shapes(readback.layout, cell, readback.pdk.guide_layer)
    box, ends = guides.bbox(), {}
    for side, x in (("in", box.left), ("out", box.right)):
        cuts = guides.edges() & kdb.Edges(kdb.Edge(x, box.bottom, x, box.top))
        for k, y in enumerate(sorted((cut.y1 + cut.y2) / 2 for cut in cuts.each())):
            ends[f"{side}{k}"] = complex(x, y) * readback.dbu_um
    return ends


def _fault(device: str, reason: str, at: complex) -> Violation:
    return Violation("netlist", f"{device}: {reason}", [marker(at)])
