"""The design rule check (DRC) of a written file, and its markers for KLayout."""

import re
from collections.abc import Iterator, Sequence

import klayout.db as kdb
import klayout.rdb as rdb
import numpy as np

from photonic_qcn.files.atomic import PathLike, staged_file
from photonic_qcn.layout.checks.reader import Readback, Violation, marker, outline_um
from photonic_qcn.layout.gds_files import FailedWrite
from photonic_qcn.layout.polygons import (
    EDGE_CELL,
    GRATING_CELL,
    IMPORTED_CELL,
)
from photonic_qcn.solver.arrays import Complex, Real

_RADIUS_SLACK = 0.97  # what the grid and the chords can take off a measured radius
_CROSSTALK_SLACK = 0.9  # routes leave the array at its end gap, less what tapers and bias take
_TRENCH_UM = 5.0  # etched letters keep this far from a guide
_MOST_MARKERS = 1000  # of one violation; nobody browses more


def drc_violations(readback: Readback) -> list[Violation]:
    """Every geometric rule that is broken. A bare array has no routes and no floorplan."""
    checks = [_cells, _layers, _widths_and_spaces, _bends, _contacts, _lettering]
    if not readback.is_bare_array:
        checks.append(_crosstalk)
    if readback.is_die:
        checks.append(_floorplan)
    if readback.is_die or readback.is_bare_array:
        checks.append(_slab)
    return [violation for check in checks for violation in check(readback)]


def _cells(readback: Readback) -> Iterator[Violation]:
    for cell in readback.layout.each_cell():
        if cell.is_ghost_cell():
            yield Violation("dangling cell", f"the cell {cell.name!r} is used but not defined")
        elif cell.is_top() and cell.name != readback.top.name:
            yield Violation("dangling cell", f"the cell {cell.name!r} is a second top cell")
    template = readback.pdk.top_cell
    pattern = re.escape(template).replace(re.escape("{name}"), ".+")
    prescribed = "top_cell" in readback.pdk.model_fields_set and readback.is_die
    if prescribed and not re.fullmatch(pattern, readback.top.name):
        yield Violation("top cell", f"the top cell is {readback.top.name!r}, not {template}")


def _layers(readback: Readback) -> Iterator[Violation]:
    for index in readback.layout.layer_indexes():
        info = readback.layout.get_info(index)
        if (info.layer, info.datatype) not in readback.pdk.layers.values():
            items = readback.shapes(index).each()
            if places := [item.shape().dbbox().transformed(item.dtrans()) for item in items]:
                yield Violation("layer", f"layer {info}, which the platform lacks, is used", places)


def _widths_and_spaces(readback: Readback) -> Iterator[Violation]:
    """Distances are Euclidean and between any two edges that face, so wedges are caught too."""
    pdk, rules = readback.pdk, readback.pdk.platform.process.rules
    limits = {
        "waveguide": (rules.min_width_um, rules.min_space_um),
        "etch": (rules.min_space_um, rules.min_space_um),
        "heater": (pdk.heater.min_width_um, pdk.heater.min_space_um),
        "metal": (pdk.metal.min_width_um, pdk.metal.min_space_um),
    }
    for layer, (width_um, space_um) in limits.items():
        edges = _edges(readback.islands(layer).region)
        for name, check, limit in (
            ("width", edges.width_check, width_um),
            ("spacing", edges.space_check, space_um),
        ):
            rule = name if layer == "waveguide" else f"{layer} {name}"
            if places := readback.boxes(check(readback.steps(limit))):
                yield Violation(rule, f"{rule} is below the foundry's {limit:g} µm", places)


def _crosstalk(readback: Readback) -> Iterator[Violation]:
    """Outside the parts that are meant to couple, guides keep about the array's end gap."""
    limit = _CROSSTALK_SLACK * readback.pdk.platform.process.array.end_gap_um
    edges = _edges(readback.routes.region)
    if places := readback.boxes(edges.space_check(readback.steps(limit))):
        yield Violation("crosstalk", f"routes are under {limit:g} µm apart and couple", places)


def _edges(merged: kdb.Region) -> kdb.Edges:
    """Checks on edges take linear time; a region's own are quadratic on long parallel guides."""
    edges = merged.edges()
    edges.merged_semantics = False
    return edges


def _bends(readback: Readback) -> Iterator[Violation]:
    """A bend's inner wall is concave, which the ends and corners of a guide are not."""
    process = readback.pdk.platform.process
    limit = process.rules.min_radius_um
    widest = max(readback.pdk.width_um, process.array.max_width_um)
    least, reach = _RADIUS_SLACK * (limit - widest / 2), limit / 8  # several chords
    couplers = readback.instances(GRATING_CELL, EDGE_CELL, IMPORTED_CELL)
    exempt = [coupler.box.enlarged(reach, reach) for coupler in couplers]
    places = []
    for polygon in readback.islands("waveguide").polygons:
        if polygon.is_box():
            continue
        for hole in (None, *range(polygon.holes())):
            corners = outline_um(polygon, readback.dbu_um, hole).view(complex).ravel()
            tight = _concavity_per_um(corners, reach) * least > 1
            for corner in corners[tight & ~np.r_[False, tight[:-1]]]:
                if not any(box.contains(corner.real, corner.imag) for box in exempt):
                    places.append(marker(corner, 2 * reach))
    if places:
        yield Violation("bend radius", f"bend radius is below the foundry's {limit:g} µm", places)


def _concavity_per_um(corners: Complex, reach_um: float) -> Real:
    """How fast a clockwise outline turns left at each corner, seen over ± `reach_um`."""
    closed = np.r_[corners, corners[0]]
    along = np.r_[0, np.cumsum(np.abs(np.diff(closed)))]
    before, after = (
        np.interp((along[:-1] + step) % along[-1], along, closed) for step in (-reach_um, reach_um)
    )
    turn = np.angle((after - corners) * (corners - before).conj())
    return turn / reach_um * (along[-1] > 4 * reach_um)


def _contacts(readback: Readback) -> Iterator[Violation]:
    metal, least = readback.islands("metal").region, readback.pdk.metal.min_overlap_um
    contacts = (readback.islands("heater").region & metal).merged()
    if places := readback.boxes(contacts.width_check(readback.steps(least))):
        yield Violation("heater overlap", f"metal overlaps a heater by under {least:g} µm", places)
    if readback.pdk.metal.pad_opening and (
        places := readback.boxes(readback.region("cladding_opening") - metal)
    ):
        yield Violation("pad opening", "a pad's opening reaches beyond its metal", places)


def _lettering(readback: Readback) -> Iterator[Violation]:
    if readback.pdk.etched_text:
        letters = readback.region("text").extents(readback.steps(_TRENCH_UM))
        walls = _edges(readback.islands("waveguide").region)
        if places := readback.boxes(letters.interacting(walls)):
            yield Violation("text", f"etched text is within {_TRENCH_UM:g} µm of a guide", places)


def _slab(readback: Readback) -> Iterator[Violation]:
    """Off its slab a rib is a strip, which couples quite differently."""
    if readback.pdk.slab_layer and (
        places := readback.boxes(readback.region("waveguide") - readback.region("slab"))
    ):
        yield Violation("slab", "a rib has no slab under it", places)


def _floorplan(readback: Readback) -> Iterator[Violation]:
    plans, pdk = readback.islands("floorplan"), readback.pdk
    if len(plans.polygons) != 1 or not plans.polygons[0].is_box():
        layer = "/".join(map(str, pdk.layers["floorplan"]))
        yield Violation("floorplan", f"the floorplan on layer {layer} must be one rectangle")
        return
    plan = plans.box(0)
    if pdk.die_um and (plan.width() > pdk.die_um[0] or plan.height() > pdk.die_um[1]):
        yield Violation("floorplan", "the floorplan exceeds the foundry's design area", [plan])
    if pdk.centred and plan.center().abs() > 2 * readback.dbu_um:
        yield Violation("floorplan", "the floorplan is not centred on the origin", [plan])
    if not readback.top.bbox().inside(plans.polygons[0].bbox()):
        shapes = kdb.Region()
        for index in readback.layout.layer_indexes():
            shapes.insert(readback.top.begin_shapes_rec(index))
        if places := readback.boxes(shapes - plans.region):
            yield Violation("floorplan", "shapes lie outside the floorplan", places)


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
