"""A foundry's own fibre coupler."""

import os
from pathlib import Path

import gdstk
import klayout.db as kdb
import pytest

from photonic_qcn.layout.checks.reader import merged_shapes
from photonic_qcn.layout.export import export_chip
from photonic_qcn.layout.gds_files import read_layout
from tests.layout.files import GUIDE_LAYER, QUICK, grating_file, names_in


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
