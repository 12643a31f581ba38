"""Faults that users of other layout tools have reported."""

import gdstk
import klayout.db as kdb
import numpy as np
import pandas as pd
import pytest

from photonic_qcn.layout.cells.routing import Route
from photonic_qcn.layout.checks.reader import merged_shapes, read_layout, read_walls
from photonic_qcn.layout.export import export_chip, export_designs
from photonic_qcn.layout.polygons import MAX_VERTICES, array_cell, snapped, strip, write_cells
from photonic_qcn.layout.recipe import DieOptions, named_designs
from photonic_qcn.waveguides.geometry import Geometry
from tests.layout.chips import random_chip

LAYER = (1, 0)


def read_back(tmp_path, *polygons):
    write_cells(gdstk.Cell("top").add(*polygons), tmp_path / "top.gds")
    return merged_shapes(read_layout(tmp_path / "top.gds"), "top", LAYER)


def foundry_file(path, facing=1):
    """A black-box grating with a sub-cell, very short paths and a 225-vertex outline."""
    layout = kdb.Layout()
    cell, inner = layout.create_cell("GC_TE$1_BB"), layout.create_cell("TEXT")
    inner.shapes(layout.layer(998, 0)).insert(kdb.DBox(-30 * facing, -5, -10 * facing, 5))
    cell.insert(kdb.DCellInstArray(inner.cell_index(), kdb.DTrans()))
    outline = kdb.DPolygon.ellipse(kdb.DBox(-40 * facing, -13, 0, 13), 225)
    cell.shapes(layout.layer(68, 0)).insert(outline)
    for nanometres in (1, 20):
        points = [kdb.Point(-5000 * facing, 0), kdb.Point(-5000 * facing + nanometres, 0)]
        cell.shapes(layout.layer(77, 0)).insert(kdb.Path(points, 500))
    cell.shapes(layout.layer(203, 0)).insert(kdb.DBox(-8 * facing, -0.5, 0, 0.5))
    cell.shapes(layout.layer(203, 0)).insert(kdb.DBox(-30 * facing, -5, -8 * facing, 5))
    layout.write(str(path))
    return {"coupler_gds": path, "coupler_cell": cell.name}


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


def test_two_arrays_with_one_name_both_reach_the_die(tmp_path):
    designs = named_designs([("same", random_chip(n, 2, 100), 0) for n in (2, 3, 4)])
    written = export_designs(designs, DieOptions(test_structures=False), tmp_path / "die.gds")
    layout = read_layout(written.path)
    cells = ("array", "array_same_2", "array_same_3")
    assert [merged_shapes(layout, cell, (203, 0)).count() for cell in cells] == [2, 3, 4]


@pytest.mark.parametrize(("source", "out", "facing"), [("gds", "gds", 1), ("oas", "oas", -1)])
def test_an_imported_cell_is_untouched(tmp_path, cyclic_chip, source, out, facing):
    options = foundry_file(tmp_path / f"pdk.{source}", facing)
    written = export_chip(cyclic_chip, tmp_path / f"chip.{out}", **options)
    before, after = read_layout(options["coupler_gds"]), read_layout(written.path)
    names = [cell.name for cell in after.each_cell()]
    assert [name for name in names if name.startswith("GC_TE")] == ["GC_TE$1_BB"]
    assert "grating" not in names
    for name in ("GC_TE$1_BB", "TEXT"):
        for info in before.layer_infos():
            old, new = (
                sorted(map(str, layout.cell(name).each_shape(layout.layer(info))))
                for layout in (before, after)
            )
            assert old == new
    kept = after.cell("GC_TE$1_BB").each_shape(after.layer(77, 0))
    assert [shape.is_path() for shape in kept] == [True, True]


@pytest.mark.parametrize("inputs", ["tunable", "facet"])
def test_a_cyclic_port_order_reaches_the_polygons(tmp_path, cyclic_chip, inputs):
    """Traced with gdstk alone, which the checks do not use."""
    written = export_chip(cyclic_chip, tmp_path / "chip.gds", inputs=inputs, test_structures=False)
    ports = pd.read_csv(tmp_path / "chip.ports.csv")
    top = gdstk.read_gds(written.path).top_level()[0]
    guides = gdstk.boolean(top.get_polygons(layer=203, datatype=0), [], "or", 1e-4)
    outputs = ports[ports.kind == "output"].sort_values("y_um")
    assert outputs.label.tolist() == ["out0_z", "out1_x", "out2_y"]
    assert outputs["class"].tolist() == ["z", "x", "y"]
    assert np.diff(outputs.y_um) == pytest.approx(127)
    for port in ports[ports.kind == "input"].itertuples():
        (guide,) = (g for g in guides if g.contain((port.x_um, port.y_um)))
        reached = outputs[list(guide.contain(*zip(outputs.x_um, outputs.y_um, strict=True)))]
        assert reached.guide.tolist() == [port.guide] == [[2, 0, 1][int(port.input)]]
    if inputs == "tunable":
        # Input 0 is on the top guide, so both MZIs must send its light up: no heat on either.
        phases = written.stage.phases_rad(np.eye(3))[:, :2]
        assert np.cos(phases[[0, 0, 1, 2, 2], [0, 1, 0, 0, 1]]).round().tolist() == [
            1,
            1,
            -1,
            1,
            -1,
        ]
