"""Getting light on and off the die: built-in gratings and tapers, or a foundry's own cell."""

import math
from pathlib import Path

import gdstk
import klayout.db as kdb
import numpy as np

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.cells.component import FibreCoupler, cell_bounds, mark_component, place
from photonic_qcn.layout.conventions import PDK, even
from photonic_qcn.layout.gds_files import read_layout, read_raw_cells
from photonic_qcn.layout.polygons import EDGE_CELL, GRATING_CELL, IMPORTED_CELL, box, snap, taper
from photonic_qcn.waveguides.coupling import guide_phases
from photonic_qcn.waveguides.process import GRID_UM

_FIBRE_ANGLE_RAD = math.radians(8)  # in the cladding, as for SiEPIC's gratings
_COMPACT_TAPER_UM = 35.0  # lets the single-input tests fit on an openEBL die
_PORT_WIDTHS = (0.5, 2.0, 4.0)  # in route widths: the least, the most that is usual, and the most
# A wall slope of 1/50 is below the adiabatic limit λ / (2 · width · index) up to 10 µm of silicon.
_TAPER_PER_WIDTH = 25.0


def grating_coupler(pdk: PDK, *, compact: bool = False) -> FibreCoupler:
    """A linear taper and straight teeth; cut on the etch layer if the platform has one."""
    grating, layer, cell = pdk.grating, pdk.guide_layer, gdstk.Cell(GRATING_CELL)
    rules = pdk.platform.process.rules
    period = snap(grating.period_um or _grating_period_um(pdk))
    trench = snap(max(period * (1 - grating.fill), rules.min_space_um))
    if period - trench < rules.min_width_um:
        raise ValueError(
            f"a grating of period {period:g} µm breaks the platform's width and space rules; "
            "import the foundry's own coupler, or use edge couplers and no test structures"
        )
    start, half = -(_COMPACT_TAPER_UM if compact else grating.taper_um), even(grating.width_um) / 2
    end, near_sides = start - grating.periods * period, start - period * np.arange(grating.periods)
    if "etch" in pdk.layers:
        widths = [2 * half, 2 * half, pdk.width_um]
        cell.add(taper([end - 2 * half, start + period, 0], 0, widths, layer))
        cell.add(*(box(x - trench, -half - 1, x, half + 1, pdk.layers["etch"]) for x in near_sides))
    else:
        cell.add(taper([start, start + period, 0], 0, [2 * half, 2 * half, pdk.width_um], layer))
        cell.add(*(box(x - period, -half, x - trench, half, layer) for x in near_sides))
    fibre = snap((start + end) / 2)
    if target := pdk.layers.get("fibre_target"):
        cell.add(gdstk.regular_polygon((fibre, 0), half / 6, 32, 0, *target))
    return _finished(pdk, cell, fibre, grating.loss_db, at_edge=False)


def edge_coupler(pdk: PDK) -> FibreCoupler:
    """An inverse taper whose tip runs out to the die's edge."""
    edge, cell = pdk.edge, gdstk.Cell(EDGE_CELL)
    x = [-edge.taper_um - edge.lead_um, -edge.taper_um, 0]
    cell.add(taper(x, 0, [pdk.tip_um, pdk.tip_um, pdk.width_um], pdk.guide_layer))
    return _finished(pdk, cell, x[0], edge.loss_db, at_edge=True)


def imported_coupler(pdk: PDK, path: PathLike, name: str, *, at_edge: bool) -> FibreCoupler:
    """A cell of the user's file, untouched, inside a cell that turns its port to the origin."""
    layout = read_layout(path)
    if not layout.has_cell(name):
        names = ", ".join(sorted(cell.name for cell in layout.top_cells())[:8])
        raise ValueError(f"{path} has no cell {name!r}; its top cells are {names}")
    if abs(layout.dbu - GRID_UM) > 1e-9:
        raise ValueError(f"{path} has a grid of {layout.dbu * 1e3:g} nm; save it on a 1 nm grid")
    source = layout.cell(name)
    for index in source.called_cells():
        if layout.cell(index).is_ghost_cell():
            missing = layout.cell(index).name
            raise ValueError(f"{path} lacks the cell {missing!r} that {name} uses; export it whole")
    at, quarter_turns, width = _port(pdk, source, f"{name} in {path}", at_edge=at_edge)
    x, widths = _port_taper(pdk, width)
    origin = -at * 1j**quarter_turns + x[0]
    cell = gdstk.Cell(IMPORTED_CELL)
    place(cell, gdstk.Cell(name), origin, quarter_turns)
    if len(x) > 1:
        cell.add(taper(x, 0, widths, pdk.guide_layer))
    moved = kdb.DTrans(quarter_turns, False, origin.real, origin.imag)
    extent = source.dbbox().transformed(moved)
    fibre = complex(extent.left, 0) if at_edge else _fibre_spot(pdk, source, moved)
    loss_db = (pdk.edge if at_edge else pdk.grating).loss_db
    bounds = (extent.left, extent.bottom, 0.0, extent.top)
    raw = read_raw_cells(Path(path), layout)
    if name not in raw:
        raise ValueError(f"cannot copy {name} from {path}; save it again as GDS")
    foreign = (raw[name], *raw[name].dependencies(True))
    return FibreCoupler(
        cell, bounds, fibre_um=fibre, loss_db=loss_db, at_edge=at_edge, foreign=foreign
    )


def _port_taper(pdk: PDK, port_um: float) -> tuple[list[float], list[float]]:
    """The x and the width of each station from a port to the route, which starts at x = 0."""
    if abs(port_um - pdk.width_um) < GRID_UM / 2:
        return [0.0], [pdk.width_um]
    length = max(pdk.taper_um, snap(_TAPER_PER_WIDTH * abs(port_um - pdk.width_um)))
    if port_um < pdk.width_um:
        return [-length, 0.0], [port_um, pdk.width_um]
    # The DRC leaves the imported cell out, so a taper's wide end would stand as two sharp corners.
    straight = snap(2 * pdk.platform.process.rules.min_width_um)
    return [-length - straight, -length, 0.0], [port_um, port_um, pdk.width_um]


def _finished(
    pdk: PDK, cell: gdstk.Cell, fibre_um: float, loss_db: float, *, at_edge: bool
) -> FibreCoupler:
    bounds = cell_bounds(cell)
    mark_component(pdk, cell, [(0j, 1, pdk.width_um)])
    return FibreCoupler(cell, bounds, fibre_um=complex(fibre_um), loss_db=loss_db, at_edge=at_edge)


def _grating_period_um(pdk: PDK) -> float:
    """The grating equation, with the teeth at the route's index and the trenches at the oxide's."""
    process, fill = pdk.platform.process, pdk.grating.fill
    tooth = guide_phases(pdk.platform, pdk.width_um, process.wavelength_um, 0)[0] / (2 * math.pi)
    cladding = process.cladding.index
    mean = fill * tooth + (1 - fill) * cladding
    return float(process.wavelength_um / (mean - cladding * math.sin(_FIBRE_ANGLE_RAD)))


def _port(pdk: PDK, cell: kdb.Cell, what: str, *, at_edge: bool) -> tuple[complex, int, float]:
    """A cell's port: its place, the quarter turns that make it face +x, and its width.

    It is the cell's one pin, or else the guide on its outline that is most like a route.
    """
    layout, found = cell.layout(), []
    if "pin" in pdk.layers:
        for item in cell.begin_shapes_rec(layout.layer(*pdk.layers["pin"])).each():
            if item.shape().is_path() and item.shape().path.num_points() == 2:
                pin = item.shape().dpath.transformed(item.dtrans())
                inner, outer = (complex(point.x, point.y) for point in pin.each_point())
                found.append(((inner + outer) / 2, outer - inner, pin.width))
    if len(found) != 1:
        ends = _guide_ends(pdk, cell)
        least, usual, most = (share * pdk.width_um for share in _PORT_WIDTHS)
        # Beside a narrower guide, a very wide one is a grating's far end. An edge coupler has none.
        if not at_edge and any(width < least for _, _, width in ends):
            most = usual
        found = [end for end in ends if least <= end[2] <= most]
    found.sort(key=lambda port: abs(port[2] - pdk.width_um))
    if not found or (len(found) > 1 and abs(found[0][2] - found[1][2]) < GRID_UM):
        raise ValueError(
            f"cannot tell where the guide enters {what}: it needs one pin, or one guide "
            f"{_PORT_WIDTHS[0] * pdk.width_um:g} to {_PORT_WIDTHS[-1] * pdk.width_um:g} µm wide "
            f"that ends on its outline, on layer {pdk.guide_layer}"
        )
    at, outward, width = found[0]
    return at, round(-np.angle(outward) / (math.pi / 2)) % 4, width


def _guide_ends(pdk: PDK, cell: kdb.Cell) -> list[tuple[complex, complex, float]]:
    """The middle, outward direction and width of each place where a guide meets the outline."""
    guides = kdb.Region(cell.begin_shapes_rec(cell.layout().layer(*pdk.guide_layer))).merged()
    outline, ends = kdb.Edges(guides.bbox()), []
    for polygon in guides.each():
        edges = list((kdb.Edges(polygon) & outline).each())
        lengths = [edge.length() for edge in edges]
        if polygon.is_box() and len(set(lengths)) < len(lengths):
            continue  # a bar from side to side is a grating's tooth
        for edge in edges:
            start, end = (complex(p.x, p.y) * GRID_UM for p in (edge.p1, edge.p2))
            ends.append(((start + end) / 2, (end - start) * 1j, abs(end - start)))
    return ends


def _fibre_spot(pdk: PDK, cell: kdb.Cell, moved: kdb.DTrans) -> complex:
    """The middle of the fibre target, of the etched trenches, or else of the cell."""
    named = (pdk.layers[name] for name in ("fibre_target", "etch") if name in pdk.layers)
    boxes = [*(cell.dbbox(cell.layout().layer(*layer)) for layer in named), cell.dbbox()]
    centre = moved * next(extent for extent in boxes if not extent.empty()).center()
    return complex(centre.x, centre.y)
