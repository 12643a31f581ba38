"""Polygons and cells survive being written and read back."""

import string

import gdstk
import klayout.db as kdb
import numpy as np
import pytest

from photonic_qcn.layout.cells.routing import Route
from photonic_qcn.layout.checks.extraction import _measure
from photonic_qcn.layout.checks.reader import merged_shapes, read_walls
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.layout.polygons import (
    MAX_VERTICES,
    array_cell,
    lettering,
    snapped,
    strip,
    write_cells,
)
from photonic_qcn.waveguides.geometry import Geometry

LAYER = (1, 0)


def read_back(tmp_path, *polygons):
    write_cells(gdstk.Cell("top").add(*polygons), tmp_path / "top.gds")
    return merged_shapes(read_layout(tmp_path / "top.gds"), "top", LAYER)


@pytest.mark.parametrize("width_um", [0.425, 0.375])
def test_odd_widths_read_back_exactly(tmp_path, width_um):
    centres = np.tile([0.0, 3.0], (4, 1))
    walls = Geometry(length_um=50, widths_um=np.full((4, 2), width_um), centres_um=centres).walls(1)
    found = read_walls(read_back(tmp_path, *array_cell(walls, LAYER).polygons), 0.001, 1)
    np.testing.assert_allclose(found.upper_um - found.lower_um, width_um, atol=1e-9)
    route = read_back(tmp_path, *Route(0, 0).straight(10).polygons(width_um, LAYER))
    assert route.bbox().height() == round(1000 * width_um)


def test_angled_joints_leave_no_slit(tmp_path):
    route = Route(0, 0).straight(10.0004).arc(40, np.pi / 6).straight(7.7777).arc(40, np.pi / 6)
    region = read_back(tmp_path, *route.straight(3.33333).polygons(1.2, LAYER))
    assert region.count() == 1
    assert region.area() * 1e-6 == pytest.approx(1.2 * route.length_um, rel=2e-4)


def test_a_guide_of_20000_vertices_is_split_without_change(tmp_path):
    x = np.arange(10_000.0)
    lower = snapped(np.c_[x, np.sin(x) / 50])
    upper = lower + np.array([0, 1.2])
    pieces = strip(lower, upper, LAYER)
    assert len(pieces) > 1
    assert max(piece.size for piece in pieces) <= MAX_VERTICES
    whole = [
        kdb.Point(*point)
        for point in np.round(1000 * np.r_[lower, upper[::-1]]).astype(int).tolist()
    ]
    assert (read_back(tmp_path, *pieces) ^ kdb.Region(kdb.Polygon(whole))).is_empty()


def test_a_slab_with_a_hole_of_15000_vertices_survives_writing(tmp_path):
    angles = np.linspace(0, 2 * np.pi, 15_000, endpoint=False)
    hole = snapped(
        (400 + 20 * np.sin(90 * angles))[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    )
    slab = gdstk.rectangle((-500, -500), (500, 500))
    shapes = gdstk.boolean(slab, gdstk.Polygon(hole), "not", 1e-3, *LAYER)
    points = [kdb.Point(*point) for point in np.round(1000 * hole).astype(int).tolist()]
    meant = kdb.Region(kdb.Box(1_000_000)) - kdb.Region(kdb.Polygon(points))
    # A cut across a slanting edge adds a vertex on the grid, so allow slivers of one step.
    assert (read_back(tmp_path, *shapes) ^ meant).sized(-1).is_empty()


def test_cells_that_are_referred_to_are_written_or_refused(tmp_path):
    child = gdstk.Cell("grating").add(gdstk.rectangle((0, 0), (1, 1), *LAYER))
    assert read_back(tmp_path, gdstk.Reference(child)).count() == 1
    with pytest.raises(ValueError, match="'ghost' that does not exist"):
        read_back(tmp_path, gdstk.Reference("ghost"))
    with pytest.raises(ValueError, match="two different cells are named 'grating'"):
        read_back(tmp_path, gdstk.Reference(child), gdstk.Reference(gdstk.Cell("grating")))


def test_a_straight_of_a_few_nanometres_is_not_taken_for_a_bend():
    route = Route(0, 0).straight(50).arc(80, np.pi / 2).straight(0.018).arc(80, np.pi / 2)
    (polygon,) = route.straight(50).polygons(1.2, (203, 0))
    length_um, bending_per_um = _measure(np.ascontiguousarray(polygon.points))
    assert length_um == pytest.approx(route.length_um, abs=0.01)
    assert bending_per_um == pytest.approx(np.pi / 80, rel=0.03)


def test_no_letter_touches_itself_or_its_neighbour_at_a_corner():
    text = string.ascii_letters + string.digits + "-_."
    letters = kdb.Region()
    for polygon in lettering(text, 24, 0j, (100, 0)):
        letters.insert(
            kdb.DPolygon([kdb.DPoint(*point) for point in polygon.points]).to_itype(0.001)
        )
    assert letters.count() >= len(text)
    assert letters.width_check(250).is_empty()
    assert letters.space_check(250).is_empty()
