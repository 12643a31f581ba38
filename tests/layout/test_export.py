"""The files of an export: their bytes, failed writes and leftovers."""

import gzip

import klayout.db as kdb
import pandas as pd
import pytest
from matplotlib.figure import Figure

from photonic_qcn import verify
from photonic_qcn.files.outputs import CHECKSUMS
from photonic_qcn.layout.export import RejectedLayout, export_chip
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.report.die import die_section, save_preview
from photonic_qcn.report.page import write_page
from tests.layout.compare import differing_layers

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


@pytest.mark.parametrize("ending", ["gds", "oas"])
def test_the_same_input_gives_the_same_bytes(ending, cyclic_chip, die, tmp_path):
    first, second = (export_chip(cyclic_chip, tmp_path / f"{n}.{ending}") for n in ("a", "b"))
    assert [f.read_bytes() for f in first.files] == [f.read_bytes() for f in second.files]
    assert differing_layers(first.path, die.path) == []
    assert verify(cyclic_chip, first.path).passed


def test_the_array_alone(cyclic_chip, tmp_path):
    cyclic_chip.write_gds(tmp_path / "chip.gds", profile="array")
    assert names_in(tmp_path) == {"chip.gds", "chip.ports.csv"}
    assert [cell.name for cell in read_layout(tmp_path / "chip.gds").each_cell()] == ["array"]


def test_the_loss_budget_and_the_report(die, tmp_path):
    losses = pd.read_csv(die.path.with_suffix(".loss.csv")).set_index("item").loss_db
    assert losses["Array"] == pytest.approx(0.6 * 200e-4)
    assert losses["Total"] == pytest.approx(losses.drop("Total").sum(), abs=0.005)
    write_page(tmp_path / "report.html", "", [die_section(die, save_preview(die).read_bytes())])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "data:image/png" in page
    assert "no fabricated chip has confirmed" in page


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
