"""Each check fires on a layout made to break it."""

import gdstk
import klayout.db as kdb
import klayout.rdb as rdb
import numpy as np
import pytest

from photonic_qcn import verify
from photonic_qcn.layout.cells.routing import Route
from photonic_qcn.layout.export import RejectedLayout, export_chip
from tests.layout.chips import random_chip

GUIDE, ETCH, HEATER, METAL, PLAN, TEXT = ((n, 0) for n in (203, 204, 39, 41, 99, 100))
EMPTY = np.array([0, 5000])  # a place on the die where nothing is drawn


def add(layer, *outlines, cell=None, at=EMPTY):
    def change(layout):
        target = layout.cell(cell) if cell else layout.top_cell()
        for outline in outlines:
            points = [kdb.DPoint(*point) for point in np.add(outline, at).tolist()]
            target.shapes(layout.layer(*layer)).insert(kdb.DPolygon(points))

    return change


def bar(left, bottom, right, top):
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def bend(radius_um):
    route = Route(0, 0).straight(50).arc(radius_um, np.pi / 2).straight(50)
    return route.polygons(1.2, GUIDE)[0].points


def cut(cell, layer, box):
    def change(layout):
        shapes = layout.cell(cell).shapes(layout.layer(*layer))
        left = kdb.Region(shapes) - kdb.Region(box(layout.cell(cell)).to_itype(layout.dbu))
        shapes.clear()
        shapes.insert(left)

    return change


def slit(at_share):
    """A cut 0.5 µm wide, across a cell."""

    def box(cell):
        extent = cell.dbbox()
        x = extent.left + at_share * extent.width()
        return kdb.DBox(x, extent.bottom, x + 0.5, extent.top)

    return box


def rename(old, new):
    return lambda layout: layout.rename_cell(layout.cell(old).cell_index(), new)


def rules_broken(chip, path):
    return {finding.rule for finding in verify(chip, path).findings}


BREAKAGES = {
    "narrow guide": ("width", add(GUIDE, bar(0, 0, 100, 0.3))),
    "narrow gap": ("spacing", add(GUIDE, bar(0, 0, 100, 1.2), bar(0, 1.44, 100, 2.6))),
    "1 nm slit": ("spacing", add(GUIDE, bar(0, 0, 50, 1.2), bar(50.001, 0, 100, 1.2))),
    "3° wedge": (
        "spacing",
        add(GUIDE, bar(0, 0, 20, 1.2), [(0, 1.25), (20, 2.3), (20, 3.5), (0, 2.45)]),
    ),
    "parallel routes": ("crosstalk", add(GUIDE, bar(0, 0, 500, 1.2), bar(0, 2.2, 500, 3.4))),
    "2 µm bend": ("bend radius", add(GUIDE, bend(2))),
    "28 µm bend": ("bend radius", add(GUIDE, bend(28))),
    "square corner": ("bend radius", add(GUIDE, bar(0, 0, 50, 1.2), bar(48.8, 0, 50, 50))),
    "wrong layer": ("layer", add((1, 0), bar(0, 0, 10, 10))),
    "narrow trench": ("etch width", add(ETCH, bar(0, 0, 0.2, 10))),
    "no floorplan": ("floorplan", lambda layout: layout.clear_layer(layout.layer(*PLAN))),
    "outside": ("floorplan", add(GUIDE, bar(5700, 0, 5800, 1.2))),
    "too large": ("floorplan", add(PLAN, bar(-6000, -8000, 6000, 8000), at=0)),
    "top cell": ("top cell", rename("Cell0_pqcn", "top")),
    "second top": ("dangling cell", lambda layout: layout.create_cell("forgotten")),
    "thin heater": ("heater width", add(HEATER, bar(0, 0, 100, 0.5))),
    "close heaters": ("heater spacing", add(HEATER, bar(0, 0, 100, 2), bar(0, 6, 100, 8))),
    "thin wire": ("metal width", add(METAL, bar(0, 0, 100, 1.5))),
    "close wires": ("metal spacing", add(METAL, bar(0, 0, 100, 10), bar(0, 14, 100, 24))),
    "grazed heater": ("heater overlap", add(METAL, bar(200, 1, 220, 8), cell="heater", at=0)),
    "text on a guide": ("text", add(TEXT, bar(0, -2, 20, 20), cell="grating", at=0)),
    "bridged heater": ("short", add(METAL, bar(0, -5, 1650, 5), cell="heater", at=0)),
    "half-bridged heater": ("short", add(METAL, bar(0, -5, 800, 5), cell="heater", at=0)),
    "burnt heater": ("open", cut("heater", HEATER, slit(0.5))),
    "cut output": ("open", cut("outputs", GUIDE, slit(0.01))),
    "cut loopback": ("open", cut("route_loopback", GUIDE, slit(0.1))),
    "joined guides": ("short", add(GUIDE, bar(218, -5, 220, 5), cell="guides", at=0)),
    "cut arm": ("input stage", cut("mach_zehnder", GUIDE, slit(0.5))),
    "notched array": ("array", cut("array", GUIDE, lambda _: kdb.DBox(100, 0.4, 101, 0.7))),
}


@pytest.mark.parametrize("name", BREAKAGES)
def test_a_broken_die_is_caught(name, cyclic_chip, edited):
    rule, change = BREAKAGES[name]
    assert rule in rules_broken(cyclic_chip, edited(change))


def test_what_keeps_the_rules_passes(cyclic_chip, edited):
    at_the_limits = add(GUIDE, bend(30), bar(0, -100, 100, -99.65))
    found = verify(cyclic_chip, edited(at_the_limits))
    assert found.violations == found.unchecked == ()


@pytest.mark.parametrize("options", [{"profile": "array"}, {"test_structures": False}])
def test_a_rib_needs_its_slab(air_clad_rib, tmp_path, options):
    path = export_chip(air_clad_rib, tmp_path / "chip.gds", **options).path
    library = gdstk.read_gds(path)
    library.top_level()[0].filter([(2, 0)])
    library.write_gds(path)
    assert rules_broken(air_clad_rib, path) == {"slab"}


def test_an_arm_2_nm_wider_spoils_the_states(cyclic_chip, edited):
    wider = [(750, 30), (750, 30.6), (760, 30.602), (1140, 30.602), (1150, 30.6), (1150, 30)]
    widen = add(GUIDE, wider, cell="mach_zehnder", at=0)
    found = verify(cyclic_chip, edited(widen))
    assert [finding.rule for finding in found.findings] == ["input stage"]
    assert 0.9 < found.fidelity < 0.999


def test_another_chips_array_is_caught(die):
    other = random_chip(3, [2, 0, 1], 200, classes=("x", "y", "z"), seed=1)
    assert any("move class powers" in text for text in verify(other, die.path).violations)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (",0,z,", ",1,z,"),
        (",0,z,", ",0,y,"),
        ("out0_z,", "out9_z,"),
        (",M0,", ",M1,"),
        (",laser,", ",spiral,"),
    ],
)
def test_a_wrong_port_map_is_caught(old, new, cyclic_chip, edited):
    path = edited(lambda _: None)
    text = (ports := path.with_suffix(".ports.csv")).read_text()
    assert old in text
    ports.write_text(text.replace(old, new))
    assert not verify(cyclic_chip, path).passed


def test_without_a_port_map_it_says_what_was_not_checked(cyclic_chip, edited):
    path = edited(lambda _: None)
    path.with_suffix(".ports.csv").unlink()
    assert "no port map" in verify(cyclic_chip, path).unchecked[0]


def test_missing_and_repeated_cells_are_caught(cyclic_chip, die, tmp_path):
    library = gdstk.read_gds(die.path)
    library.remove(library["grating"]).write_gds(tmp_path / "missing.gds", max_points=4000)
    library.add(gdstk.Cell("heater")).write_gds(tmp_path / "twice.gds", max_points=4000)
    assert rules_broken(cyclic_chip, tmp_path / "missing.gds") == {"dangling cell"}
    assert rules_broken(cyclic_chip, tmp_path / "twice.gds") == {"duplicate cell"}


def test_a_pad_opening_must_lie_on_metal(tmp_path):
    chip, path = random_chip(2, 2, 60, "soi220"), tmp_path / "chip.gds"
    export_chip(chip, path, test_structures=False)
    layout = kdb.Layout()
    layout.read(str(path))
    add((13, 0), bar(10, 10, 30, 30), at=0)(layout)
    layout.write(str(path))
    assert rules_broken(chip, path) == {"pad opening"}


def test_a_rejected_die_leaves_markers_and_not_the_requested_file(cyclic_chip, tmp_path):
    with pytest.raises(RejectedLayout, match=r"heater width is below .* chip\.lyrdb"):
        export_chip(cyclic_chip, tmp_path / "chip.gds", conventions={"heater": {"width_um": 0.4}})
    assert sorted(p.name for p in tmp_path.glob("[!.]*")) == ["chip.lyrdb", "chip.rejected.gds"]
    markers = rdb.ReportDatabase()
    markers.load(str(tmp_path / "chip.lyrdb"))
    assert [category.name() for category in markers.each_category()] == ["heater width"]
    assert markers.num_items() == 6


def test_arrays_that_were_not_checked_are_named(layouts, iris_chip):
    found = verify(iris_chip, layouts / "iris-variants" / "chip.gds")
    assert "array_iris_m10nm, array_iris_p10nm" in found.unchecked[0]


def test_a_stage_of_the_other_kind_is_a_violation(die, cyclic_chip, tmp_path):
    facets = export_chip(cyclic_chip, tmp_path / "chip.gds", inputs="facet", test_structures=False)
    die.stage.save(tmp_path / "chip.stage.json")
    assert (
        "has tunable inputs and the die does not" in verify(cyclic_chip, facets.path).violations[0]
    )


def test_a_second_layout_is_not_passed_over(pqcn, layouts):
    result = pqcn("verify", layouts / "iris" / "chip.gds", layouts / "openebl" / "chip.gds")
    assert (result.returncode, "one layout" in result.stderr) == (1, True)
