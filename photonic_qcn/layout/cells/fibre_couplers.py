"""Getting light on and off the die: built-in gratings and tapers, or a foundry's own cell."""

import math
from dataclasses import replace
from pathlib import Path

import gdstk
import klayout.db as kdb
import numpy as np

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.cells.component import FibreCoupler, cell_bounds, mark_component, place
from photonic_qcn.layout.conventions import PDK, Grating, even
from photonic_qcn.layout.gds_files import read_layout, read_raw_cells
from photonic_qcn.layout.gratings import (
    UNMEASURED_LOSS_DB,
    NoGrating,
    design_grating,
    taper_loss_db,
)
from photonic_qcn.layout.polygons import EDGE_CELL, GRATING_CELL, IMPORTED_CELL, box, snap, taper
from photonic_qcn.waveguides.process import GRID_UM
from photonic_qcn.waveguides.stack import Stack

_AIM_WAVELENGTHS = 3.6  # past the first trench: the light leaves within about a fibre's mode radius
_WEAK_CONTRAST = 0.05  # of index
_LENSED_RADIUS = 0.8  # in wavelengths: the usual lensed fibre has a spot 2.5 µm across at 1550 nm
_COMPACT_TAPER_UM = 35.0  # lets the single-input tests fit on an openEBL die
_PORT_WIDTHS = (0.5, 2.0, 4.0)  # in route widths: the least, the most that is usual, and the most
# A wall slope of 1/50 is below the adiabatic limit λ / (2 · width · index) up to 10 µm of silicon.
_TAPER_PER_WIDTH = 25.0


def grating_coupler(pdk: PDK, *, compact: bool = False) -> FibreCoupler:
    """A linear taper and straight teeth; cut on the etch layer if the platform has one."""
    try:
        design = design_grating(pdk)
    except NoGrating as error:
        remedy = "import the foundry's own coupler, or use edge couplers"
        raise NoGrating(f"{error}; {remedy}") from None
    layer, cell = pdk.guide_layer, gdstk.Cell(GRATING_CELL)
    taper_um = _COMPACT_TAPER_UM if compact else pdk.grating.taper_um
    width, start = even(pdk.grating.width_um), -taper_um - snap(design.period_um)
    half, widths = width / 2, [width, width, pdk.width_um]
    near_sides, far_sides = (start - design.trenches_um).T
    # A whole tooth, or more, lies beyond the last trench.
    end = far_sides[-1] - (width if "etch" in pdk.layers else design.period_um)
    if "etch" in pdk.layers:
        cell.add(taper([end, -taper_um, 0], 0, widths, layer))
        for near, far in zip(near_sides, far_sides, strict=True):
            cell.add(box(far, -half - 1, near, half + 1, pdk.layers["etch"]))
    else:
        cell.add(taper([start, -taper_um, 0], 0, widths, layer))
        for near, far in zip(far_sides, [*near_sides[1:], end], strict=True):
            cell.add(box(far, -half, near, half, layer))
    aim_um = _AIM_WAVELENGTHS * pdk.platform.process.wavelength_um
    fibre = snap(max(start - aim_um, (start + far_sides[-1]) / 2))
    if target := pdk.layers.get("fibre_target"):
        cell.add(gdstk.regular_polygon((fibre, 0), half / 6, 32, 0, *target))
    loss_db = design.loss_db
    if pdk.grating.loss_db is None:
        loss_db = round(loss_db + taper_loss_db(pdk, taper_um), 1)
    coupler = _finished(pdk, cell, fibre, loss_db, at_edge=False)
    return replace(coupler, angle_deg=design.angle_deg, loss_basis=design.loss_basis)


def edge_coupler(pdk: PDK) -> FibreCoupler:
    """An inverse taper whose tip runs out to the die's edge, where a narrow tip still guides.

    It would leak into a rib's slab or into the higher of two claddings, and a weak guide's mode is
    a fibre's size already. Those guides run to the edge at their full width.
    """
    edge, cell, stack = pdk.edge, gdstk.Cell(EDGE_CELL), pdk.platform.process.stack()
    is_buried = not stack.slab_um and abs(stack.n_above - stack.n_clad) < _WEAK_CONTRAST
    is_strong = stack.n_core - stack.n_clad > _WEAK_CONTRAST
    tip, loss_db = pdk.tip_um if is_buried and is_strong else pdk.width_um, edge.loss_db
    if is_strong and not is_buried and "loss_db" not in edge.model_fields_set:
        loss_db = max(loss_db, _bare_facet_loss_db(stack, pdk.width_um))
    x = [-edge.taper_um - edge.lead_um, -edge.taper_um, 0]
    cell.add(taper(x, 0, [tip, tip, pdk.width_um], pdk.guide_layer))
    return _finished(pdk, cell, x[0], loss_db, at_edge=True)


def _bare_facet_loss_db(stack: Stack, width_um: float) -> float:
    """Reflection, and the overlap of a lensed fibre with a Gaussian of about the mode's size."""
    radii_um = np.array([width_um, stack.thickness_um]) / 2 + stack.decay_length_um()
    ratios = radii_um / (_LENSED_RADIUS * stack.wavelength_um)
    overlap = np.prod(2 * ratios / (1 + ratios**2))
    passed = 4 * stack.layer_index / (1 + stack.layer_index) ** 2
    return round(-10 * math.log10(overlap * passed), 1)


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
    bounds = (extent.left, extent.bottom, 0.0, extent.top)
    raw = read_raw_cells(Path(path), layout)
    if name not in raw:
        raise ValueError(f"cannot copy {name} from {path}; save it again as GDS")
    foreign = (raw[name], *raw[name].dependencies(True))
    coupler = FibreCoupler(
        cell, bounds, fibre_um=fibre, loss_db=pdk.edge.loss_db, at_edge=at_edge, foreign=foreign
    )
    return coupler if at_edge else _with_known_figures(pdk.grating, name, coupler)


def _with_known_figures(grating: Grating, name: str, coupler: FibreCoupler) -> FibreCoupler:
    """An imported grating's angle and loss: the recipe's, or else what the foundry publishes."""
    coupler = replace(coupler, loss_db=UNMEASURED_LOSS_DB)
    if known := grating.cells.get(name):
        coupler = replace(coupler, **known.model_dump())
    if grating.angle_deg is not None:
        coupler = replace(coupler, angle_deg=grating.angle_deg)
    if grating.loss_db is not None:
        coupler = replace(coupler, loss_db=grating.loss_db, loss_basis="the recipe's")
    return coupler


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
