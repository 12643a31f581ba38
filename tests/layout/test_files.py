"""The files of an export: imported couplers, failed writes, unusual paths and leftovers."""

import gzip
import os
import shutil
from pathlib import Path

import gdstk
import klayout.db as kdb
import pytest
from matplotlib.figure import Figure

from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.files.outputs import CHECKSUMS
from photonic_qcn.layout.checks.reader import merged_shapes, read_layout
from photonic_qcn.layout.export import RejectedLayout, export_chip, export_designs
from photonic_qcn.layout.recipe import DieOptions, named_designs
from photonic_qcn.report.die import save_preview
from tests.layout.chips import random_chip

GUIDE_LAYER = (203, 0)
QUICK = {"test_structures": False}


def grating_file(path, port_um=1.2, file_format="GDS2"):
    """A fully etched grating with no pin, whose port faces −x."""
    layout, options = kdb.Layout(), kdb.SaveLayoutOptions()
    shapes = layout.create_cell("GC").shapes(layout.layer(*GUIDE_LAYER))
    corners = [(0, -port_um / 2), (0, port_um / 2), (90, 6), (90, -6)]
    shapes.insert(kdb.DPolygon([kdb.DPoint(*corner) for corner in corners]))
    for tooth in range(10):
        shapes.insert(kdb.DBox(90.5 + 1.2 * tooth, -6, 91.2 + 1.2 * tooth, 6))
    options.format = file_format
    plain = path.with_name("plain")
    layout.write(str(plain), options)
    content = plain.read_bytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    plain.unlink()
    return {"coupler_gds": path, "coupler_cell": "GC"}


def names_in(folder):
    return {path.name for path in folder.iterdir()} - {CHECKSUMS}


@pytest.mark.parametrize("port_um", [0.9, 1.25, 1.5, 2.0, 4.0])
def test_a_port_of_any_width_is_tapered_to_the_route(tmp_path, cyclic_chip, port_um):
    options = grating_file(tmp_path / "pdk.gds", port_um)
    written = export_chip(cyclic_chip, tmp_path / "chip.gds", **options, **QUICK)
    guides = merged_shapes(read_layout(written.path), "imported", GUIDE_LAYER)
    assert guides.count() == 11  # the teeth, and the grating's taper joined to ours


def test_a_gratings_far_end_is_not_taken_for_a_port_that_is_too_narrow(tmp_path, cyclic_chip):
    corners = [(0, -0.2), (0, 0.2), (50, 2), (50, -2)]
    library = gdstk.Library()
    library.new_cell("GC").add(gdstk.Polygon(corners, *GUIDE_LAYER))
    library.write_gds(pdk := tmp_path / "pdk.gds")
    with pytest.raises(ValueError, match="cannot tell where the guide enters"):
        export_chip(cyclic_chip, tmp_path / "chip.gds", coupler_gds=pdk, coupler_cell="GC")


@pytest.mark.parametrize(("name", "file_format"), [("a.gds.gz", "GDS2"), ("a.oas.gz", "OASIS")])
def test_a_gzipped_coupler_is_read(tmp_path, cyclic_chip, name, file_format):
    options = grating_file(tmp_path / name, file_format=file_format)
    written = export_chip(cyclic_chip, tmp_path / "chip.gds", **options, **QUICK)
    before, after = read_layout(tmp_path / name), read_layout(written.path)
    change = merged_shapes(before, "GC", GUIDE_LAYER) ^ merged_shapes(after, "GC", GUIDE_LAYER)
    assert change.is_empty()


def test_gdstk_is_given_only_ascii_paths(tmp_path, cyclic_chip, monkeypatch):
    """On Windows it can open no others, and there the user's name is in the temporary folder's."""
    folder, given, start = tmp_path / "Müller 光", [], Path.cwd()
    folder.mkdir()
    options = grating_file(folder / "réseau.gds")
    read_rawcells = gdstk.read_rawcells

    class Library(gdstk.Library):
        def write_gds(self, path, **settings):
            given.append(os.fspath(path))
            super().write_gds(path, **settings)

    def read(path):
        given.append(os.fspath(path))
        return read_rawcells(path)

    monkeypatch.setattr(gdstk, "Library", Library)
    monkeypatch.setattr(gdstk, "read_rawcells", read)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    written = export_chip(cyclic_chip, folder / "täst.gds", **options, **QUICK)
    assert [path.isascii() for path in given] == [True, True]
    assert names_in(folder) == {"réseau.gds", *(file.name for file in written.files)}
    assert Path.cwd() == start


@pytest.mark.parametrize("name", ["chip.gds", "chip.oas"])
def test_a_failed_write_is_named_and_keeps_the_old_layout(tmp_path, cyclic_chip, name):
    resource = pytest.importorskip("resource")
    (tmp_path / name).write_bytes(before := b"the old layout")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"{name} could not be written in full"):
            export_chip(cyclic_chip, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert names_in(tmp_path) == {name}
    assert (tmp_path / name).read_bytes() == before


def test_a_platform_without_heaters_gets_facets_and_says_why(tmp_path, die):
    chip = random_chip(3, 2, 200)
    process = chip.platform.process.replace(layers={"waveguide": GUIDE_LAYER}, foundry="own")
    chip = chip.replace(platform=chip.platform.replace(process=process))
    written = export_chip(chip, tmp_path / "chip.gds", **QUICK)
    assert written.stage.inputs == "facet"
    assert "facet inputs, as the platform lacks a heater" in dict(written.facts())["Die"]
    assert "facet" not in dict(die.facts())["Die"]


@pytest.mark.parametrize("name", ["chip.gds", "chip.oas"])
def test_a_new_export_clears_the_old_preview_and_rejection(tmp_path, cyclic_chip, name):
    path = tmp_path / name
    save_preview(export_chip(cyclic_chip, path, **QUICK))
    good = names_in(tmp_path)
    with pytest.raises(RejectedLayout):
        export_chip(cyclic_chip, path, conventions={"metal": {"min_width_um": 50}}, **QUICK)
    assert names_in(tmp_path) == good | {"chip.lyrdb", f"chip.rejected{path.suffix}"}
    written = export_chip(cyclic_chip, path, inputs="facet", **QUICK)
    assert set(tmp_path.glob("chip*")) == set(written.files)


def test_a_users_files_with_those_names_are_kept(tmp_path, cyclic_chip):
    figure = Figure()
    figure.subplots().plot([0, 1])
    figure.savefig(tmp_path / "chip.png")
    (tmp_path / "chip.lyrdb").write_text("<report-database>the foundry's DRC</report-database>")
    grating_file(tmp_path / "chip.rejected.gds")
    own = names_in(tmp_path)
    for _ in range(2):
        export_chip(cyclic_chip, tmp_path / "chip.gds", **QUICK)
    assert own <= names_in(tmp_path)


def test_the_stage_of_a_dropped_design_goes_unless_it_was_fitted(tmp_path, cyclic_chip):
    designs = named_designs([(name, cyclic_chip, 0) for name in ("a", "b", "c")])
    export_designs(designs, DieOptions(**QUICK), path := tmp_path / "chip.gds")
    drawn, fitted, unrelated = (tmp_path / f"chip.{name}.stage.json" for name in ("b", "c", "v2"))
    load_stage(fitted).replace(calibrated=True).save(fitted)
    shutil.copy(drawn, unrelated)
    export_chip(cyclic_chip, path, **QUICK)
    assert [file.exists() for file in (drawn, fitted, unrelated)] == [False, True, True]
