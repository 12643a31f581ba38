"""The foundry's geometric rules, checked with klayout on a file that has been read back."""

import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree

import klayout.db as kdb
import klayout.rdb as rdb
import numpy as np

from photonic_qcn.files.atomic import PathLike, staged_file, write_text
from photonic_qcn.layout.checks.reader import Drawing, Violation, outline_um, spot
from photonic_qcn.layout.gds_files import FailedWrite
from photonic_qcn.layout.polygons import (
    ARRAY_CELL,
    EDGE_CELL,
    GRATING_CELL,
    IMPORTED_CELL,
    PAIR_CELL,
    SPLITTER_CELL,
)
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.waveguides.process import Layer

_RADIUS_SLACK = 0.97  # what the grid and the chords can take off a measured radius
_CROSSTALK_SLACK = 0.9
_TRENCH_UM = 5.0  # etched letters keep this far from a guide

# In the order of drawing, lowest first.
LAYER_COLOURS = {
    "floorplan": "#8a94a0",
    "black_box": "#7a7a7a",
    "metal": "#d9a93c",
    "cladding_opening": "#8c6a14",
    "waveguide": "#1f5fa8",
    "etch": "#58b7c4",
    "heater": "#d1432f",
    "text": "#303840",
}
_OTHER_COLOUR = "#9b7fc7"
_MOST_MARKERS = 1000  # of one violation


def rule_violations(drawing: Drawing) -> list[Violation]:
    """Every geometric rule that is broken. A bare array has no floorplan to check."""
    checks = [_cells, _layers, _widths_and_spaces, _crosstalk, _bends, _contacts, _lettering]
    checks += [] if drawing.is_bare_array else [_floorplan]
    return [violation for check in checks for violation in check(drawing)]


def _cells(drawing: Drawing) -> Iterator[Violation]:
    for cell in drawing.layout.each_cell():
        if cell.is_ghost_cell():
            yield Violation("dangling cell", f"the cell {cell.name!r} is used but not defined")
        elif cell.is_top() and cell.name != drawing.top.name:
            yield Violation("dangling cell", f"the cell {cell.name!r} is a second top cell")
    template = drawing.pdk.style.top_cell
    pattern = re.escape(template).replace(re.escape("{name}"), ".+")
    prescribed = "top_cell" in drawing.pdk.style.model_fields_set and not drawing.is_bare_array
    if prescribed and not re.fullmatch(pattern, drawing.top.name):
        yield Violation("top cell", f"the top cell is {drawing.top.name!r}, not {template}")


def _layers(drawing: Drawing) -> Iterator[Violation]:
    for index in drawing.layout.layer_indexes():
        info = drawing.layout.get_info(index)
        if (info.layer, info.datatype) not in drawing.pdk.layers.values():
            items = drawing.shapes(index).each()
            if places := [item.shape().dbbox().transformed(item.dtrans()) for item in items]:
                yield Violation("layer", f"layer {info}, which the platform lacks, is used", places)


def _widths_and_spaces(drawing: Drawing) -> Iterator[Violation]:
    """Distances are Euclidean and between any two edges that face, so wedges are caught too."""
    rules, style = drawing.pdk.platform.process.rules, drawing.pdk.style
    limits = {
        "waveguide": (rules.min_width_um, rules.min_space_um),
        "etch": (rules.min_space_um, rules.min_space_um),
        "heater": (style.heater.min_width_um, style.heater.min_space_um),
        "metal": (style.metal.min_width_um, style.metal.min_space_um),
    }
    for layer, (width_um, space_um) in limits.items():
        edges = _edges(drawing.islands(layer).region)
        for name, check, limit in (
            ("width", edges.width_check, width_um),
            ("spacing", edges.space_check, space_um),
        ):
            rule = name if layer == "waveguide" else f"{layer} {name}"
            if places := drawing.boxes(check(drawing.steps(limit))):
                yield Violation(rule, f"{rule} is below the foundry's {limit:g} µm", places)


def _crosstalk(drawing: Drawing) -> Iterator[Violation]:
    """Outside the parts that are meant to couple, guides keep about the array's end gap."""
    if drawing.is_bare_array:
        return
    meant = (ARRAY_CELL, SPLITTER_CELL, PAIR_CELL, GRATING_CELL, EDGE_CELL, IMPORTED_CELL)
    limit = _CROSSTALK_SLACK * drawing.pdk.platform.process.array.end_gap_um
    edges = _edges(drawing.region("waveguide", meant).merged())
    if places := drawing.boxes(edges.space_check(drawing.steps(limit))):
        yield Violation("crosstalk", f"routes are under {limit:g} µm apart and couple", places)


def _edges(merged: kdb.Region) -> kdb.Edges:
    """Checks on edges take linear time; a region's own are quadratic on long parallel guides."""
    edges = merged.edges()
    edges.merged_semantics = False
    return edges


def _bends(drawing: Drawing) -> Iterator[Violation]:
    """A bend's inner wall is hollow, which the ends and corners of a guide are not."""
    process = drawing.pdk.platform.process
    limit = process.rules.min_radius_um
    widest = max(drawing.pdk.width_um, process.array.max_width_um)
    least, reach = _RADIUS_SLACK * (limit - widest / 2), limit / 8
    couplers = drawing.placed(GRATING_CELL, EDGE_CELL, IMPORTED_CELL)
    exempt = [coupler.box.enlarged(reach, reach) for coupler in couplers]
    places = []
    for polygon in drawing.islands("waveguide").polygons:
        if polygon.is_box():
            continue
        for hole in (None, *range(polygon.holes())):
            corners = outline_um(polygon, drawing.dbu_um, hole).view(complex).ravel()
            tight = _hollowness_per_um(corners, reach) * least > 1
            for corner in corners[tight & ~np.r_[False, tight[:-1]]]:
                if not any(box.contains(corner.real, corner.imag) for box in exempt):
                    places.append(spot(corner, 2 * reach))
    if places:
        yield Violation("bend radius", f"bend radius is below the foundry's {limit:g} µm", places)


def _hollowness_per_um(corners: Complex, reach_um: float) -> Real:
    """How fast a clockwise outline turns left at each corner, seen over ± `reach_um`."""
    closed = np.r_[corners, corners[0]]
    along = np.r_[0, np.cumsum(np.abs(np.diff(closed)))]
    before, after = (
        np.interp((along[:-1] + step) % along[-1], along, closed) for step in (-reach_um, reach_um)
    )
    turn = np.angle((after - corners) * (corners - before).conj())
    return turn / reach_um * (along[-1] > 4 * reach_um)


def _contacts(drawing: Drawing) -> Iterator[Violation]:
    metal, least = drawing.islands("metal").region, drawing.pdk.style.metal.min_overlap_um
    contacts = (drawing.islands("heater").region & metal).merged()
    if places := drawing.boxes(contacts.width_check(drawing.steps(least))):
        yield Violation("heater overlap", f"metal overlaps a heater by under {least:g} µm", places)
    if drawing.pdk.style.metal.pad_opening and (
        places := drawing.boxes(drawing.region("cladding_opening") - metal)
    ):
        yield Violation("pad opening", "a pad's opening reaches beyond its metal", places)


def _lettering(drawing: Drawing) -> Iterator[Violation]:
    if drawing.pdk.style.etched_text:
        letters = drawing.region("text").extents(drawing.steps(_TRENCH_UM))
        guides = drawing.islands("waveguide").region
        if places := drawing.boxes(letters.interacting(guides)):
            yield Violation("text", f"etched text is within {_TRENCH_UM:g} µm of a guide", places)


def _floorplan(drawing: Drawing) -> Iterator[Violation]:
    plans, style = drawing.islands("floorplan"), drawing.pdk.style
    if len(plans.polygons) != 1 or not plans.polygons[0].is_box():
        layer = "/".join(map(str, drawing.pdk.layers["floorplan"]))
        yield Violation("floorplan", f"the floorplan on layer {layer} must be one rectangle")
        return
    plan = plans.box(0)
    if style.die_um and (plan.width() > style.die_um[0] or plan.height() > style.die_um[1]):
        yield Violation("floorplan", "the floorplan exceeds the foundry's design area", [plan])
    if style.centred and plan.center().abs() > 2 * drawing.dbu_um:
        yield Violation("floorplan", "the floorplan is not centred on the origin", [plan])
    if not drawing.top.bbox().inside(plans.polygons[0].bbox()):
        shapes = kdb.Region()
        for index in drawing.layout.layer_indexes():
            shapes.insert(drawing.top.begin_shapes_rec(index))
        if places := drawing.boxes(shapes - plans.region):
            yield Violation("floorplan", "shapes lie outside the floorplan", places)


def write_layer_properties(path: PathLike, layers: Mapping[str, Layer]) -> None:
    """Name and colour each layer. The floorplan and the layers that only tools read are hollow."""
    root = ElementTree.Element("layer-properties")
    for name, (number, datatype) in sorted(layers.items(), key=lambda item: item[1]):
        colour = LAYER_COLOURS.get(name, _OTHER_COLOUR)
        filled = name in LAYER_COLOURS and name != "floorplan"
        properties = ElementTree.SubElement(root, "properties")
        for tag, text in (
            ("frame-color", colour),
            ("fill-color", colour),
            ("dither-pattern", "I5" if filled else "I1"),
            ("visible", "true"),
            ("name", f"{name} {number}/{datatype}"),
            ("source", f"{number}/{datatype}@1"),
        ):
            ElementTree.SubElement(properties, tag).text = text
    ElementTree.indent(root)
    write_text(path, ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n")


def write_markers(path: PathLike, violations: Sequence[Violation], top_cell: str) -> None:
    """A marker database with one category per rule, for Tools > Marker Browser."""
    database = rdb.ReportDatabase("photonic-qcn rule checks")
    database.top_cell_name = top_cell
    cell = database.create_cell(top_cell)
    categories = {
        rule: database.create_category(rule) for rule in sorted({v.rule for v in violations})
    }
    for violation in violations:
        for place in [*violation.places[:_MOST_MARKERS]] or (None,):
            item = database.create_item(cell.rdb_id(), categories[violation.rule].rdb_id())
            item.add_value(violation.message)
            if place is not None:
                item.add_value(place)
    with staged_file(path) as scratch:
        try:
            database.save(str(scratch))
        except RuntimeError as error:
            raise FailedWrite(scratch.name) from error
