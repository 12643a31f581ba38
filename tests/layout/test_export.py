"""The files of an export: their bytes, failed writes and leftovers."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from photonic_qcn import verify
from photonic_qcn.layout.export import RejectedLayout, export_chip
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.report.die import die_section, save_preview
from photonic_qcn.report.page import write_page
from tests.layout.compare import differing_layers
from tests.layout.files import QUICK, grating_file, names_in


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
