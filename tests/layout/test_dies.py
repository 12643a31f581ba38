import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import klayout.db as kdb
import numpy as np
import pandas as pd
import pytest

from photonic_qcn import verify
from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.layout.checks.extraction import Tracer
from photonic_qcn.layout.checks.reader import Drawing, merged_shapes, read_layout, read_walls
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.export import export_chip, export_recipe
from photonic_qcn.layout.recipe import Design
from photonic_qcn.report.die import die_section, save_preview
from photonic_qcn.report.page import write_page
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.platform import load_platform
from tests.layout.chips import random_chip

RECIPES = sorted(path.parent.name for path in Path(__file__).parents[2].glob("layouts/*/chip.toml"))
# SiEPIC registers technologies process-wide, so it runs in a process of its own.
SIEPIC = """
import sys
sys.modules["requests"] = None  # or importing SiEPIC looks its newest version up online
import pya, siepic_ebeam_pdk
from SiEPIC.utils import get_technology_by_name
from SiEPIC.verification import layout_check
for path, automated in zip(sys.argv[1::2], sys.argv[2::2]):
    layout = pya.Layout(); layout.read(path)
    layout.TECHNOLOGY = get_technology_by_name("EBeam")
    errors = layout_check(layout.top_cell(), file_rdb=path + ".lyrdb", verify_DFT=automated == "1")
    print("ERRORS", errors)
"""


def differing_layers(first, second, tolerance_nm=0):
    one, other = read_layout(first), read_layout(second)
    regions = {
        str(info): [kdb.Region(x.top_cell().begin_shapes_rec(x.layer(info))) for x in (one, other)]
        for info in [*one.layer_infos(), *other.layer_infos()]
    }
    return [name for name, (a, b) in regions.items() if not (a ^ b).sized(-tolerance_nm).is_empty()]


@pytest.mark.parametrize("name", RECIPES)
def test_the_code_redraws_each_committed_die(name, layouts, tmp_path):
    written = export_recipe(layouts / name / "chip.toml", tmp_path / "chip.gds")
    # Another machine's arithmetic may round a vertex to the next grid point.
    assert differing_layers(written.path, layouts / name / "chip.gds", tolerance_nm=1) == []
    now, then = (pd.read_csv(folder / "chip.ports.csv") for folder in (tmp_path, layouts / name))
    pd.testing.assert_frame_equal(now, then, atol=0.005)
    assert (layouts / name / "chip.png").is_file()


@pytest.mark.parametrize("seed", range(8))
def test_random_chips_give_clean_dies_with_matched_routes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    guides, platform = rng.integers(2, 20), ("sin300", "soi220")[seed % 2]
    inputs = rng.permutation(guides)[: rng.integers(2, guides + 1)]
    chip = random_chip(guides, inputs, round(rng.uniform(80, 300), 3), platform, seed=seed)
    options = {
        "inputs": ("tunable", "facet")[seed // 2 % 2],
        "couplers": ("grating", "edge")[seed // 4],
    }
    written = export_chip(chip, tmp_path / "chip.gds", test_structures=False, **options)
    assert written.fidelity >= 0.999
    assert np.ptp(written.stage.route_um) < 0.02
    np.testing.assert_allclose(written.transfer_matrix, chip.transfer_matrix(), atol=2e-3)


def test_the_polygons_routes_are_equally_long(tmp_path):
    chip = random_chip(9, [0, 1, 5, 8], 200)
    written = export_chip(chip, tmp_path / "chip.gds", test_structures=False)
    tracer = Tracer(Drawing(read_layout(written.path), written.pdk), written.ports)
    assert np.ptp(tracer.trace(Design(chip)).route_lengths_um()) < 0.02


def test_cornerstones_conventions(die):
    layout = read_layout(die.path)
    assert layout.top_cell().name == "Cell0_pqcn"
    assert layout.top_cell().dbbox() == kdb.DBox(-5735, -7725, 5735, 7725)
    assert {info.layer for info in layout.layer_infos()} == {203, 204, 39, 41, 99, 100}
    guides = merged_shapes(layout, "array", (203, 0))
    assert (guides.count(), guides.bbox().left, guides.bbox().right) == (3, 0, 200_000)


def test_facet_dies_have_no_metal_and_reach_both_edges(cyclic_chip, tmp_path):
    written = export_chip(cyclic_chip, tmp_path / "chip.gds", inputs="facet")
    assert {info.layer for info in read_layout(written.path).layer_infos()}.isdisjoint({39, 41})
    tips = {(p.kind, p.fibre_x_um) for p in written.ports if p.kind in ("input", "output")}
    assert tips == {("input", -5735), ("output", 5735)}


def test_test_couplers_follow_the_law_that_calibration_fits(die, cyclic_chip):
    layout, model = read_layout(die.path), CouplingModel(cyclic_chip.platform)
    lengths = [port.length_um for port in die.ports if port.port == "cross"]
    crosses = []
    for length in lengths:
        walls = read_walls(merged_shapes(layout, f"pair_dc{length:g}um", (203, 0)), 0.001, 1)
        crosses.append(model.transfer_matrices(walls.slices())[0, :, 0])
    angles = np.unwrap([np.angle((bar + cross) / (bar - cross)) for bar, cross in crosses]) / 2
    np.testing.assert_allclose(
        angles, np.polyval(np.polyfit(lengths, angles, 1), lengths), atol=1e-3
    )
    assert np.ptp(angles) > np.pi / 2


def test_spirals_are_as_long_as_the_port_map_says(die):
    layout = read_layout(die.path)
    spirals = [port for port in die.ports if port.kind == "spiral" and port.port == "in"]
    areas = [merged_shapes(layout, f"route_{p.device}", (203, 0)).area() * 1e-6 for p in spirals]
    assert len(spirals) == 3
    assert np.divide(areas, 1.2) == pytest.approx([port.length_um for port in spirals], rel=1e-4)


@pytest.mark.parametrize("ending", ["gds", "oas"])
def test_the_same_input_gives_the_same_bytes(ending, cyclic_chip, die, tmp_path):
    first, second = (export_chip(cyclic_chip, tmp_path / f"{n}.{ending}") for n in ("a", "b"))
    assert [f.read_bytes() for f in first.files] == [f.read_bytes() for f in second.files]
    assert differing_layers(first.path, die.path) == []
    assert verify(cyclic_chip, first.path).passed


def test_the_array_alone(cyclic_chip, tmp_path):
    cyclic_chip.write_gds(tmp_path / "chip.gds", profile="array")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["chip.gds"]
    assert [cell.name for cell in read_layout(tmp_path / "chip.gds").each_cell()] == ["array"]


def test_a_die_that_is_too_small_is_refused_with_a_size_that_fits(tmp_path):
    chip, path = random_chip(4, 3, 100, "soi220"), tmp_path / "chip.gds"
    with pytest.raises(ValueError, match="needs a die of") as refusal:
        export_chip(chip, path, die_um=(605, 410))
    assert not list(tmp_path.iterdir())
    size = tuple(map(int, re.search(r"(\d+) × (\d+)", str(refusal.value)).groups()))
    assert export_chip(chip, path, die_um=size).size_um == size


@pytest.mark.parametrize(
    ("shape", "die_um"),
    [((6, 5, 1500), (2600, 2600)), ((6, 2, 1500), (900, 2600)), ((40, 3, 200), (2600, 2400))],
    ids=["folded", "turned", "in columns"],
)
def test_tight_dies_are_rearranged(shape, die_um, tmp_path):
    chip, options = random_chip(*shape, "soi220"), {"test_structures": False}
    roomy = export_chip(chip, tmp_path / "roomy.gds", **options).size_um
    assert roomy[0] > die_um[0] or roomy[1] > die_um[1]
    assert export_chip(chip, tmp_path / "tight.gds", die_um=die_um, **options).fidelity > 0.999


def test_any_class_name_gives_valid_labels(tmp_path):
    classes = ("Iris sétosa", "a/b\\c", "=SUM(A1)", "猫", "opt_in")
    chip = random_chip(5, 2, 100, "soi220", classes)
    written = export_chip(chip, tmp_path / "chip.gds", name="Universität / Wien")
    outputs = [port for port in written.ports if port.kind == "output"]
    labels = ["out0_Iris-setosa", "out1_a-b-c", "out2_SUM-A1", "out3_class3", "out4_opt-in"]
    assert [port.label for port in outputs] == labels
    assert tuple(port.class_ for port in outputs) == classes
    assert all(
        re.fullmatch(r"\w{1,32}", c.name, re.A) for c in read_layout(written.path).each_cell()
    )
    assert verify(chip, written.path).passed


def test_width_variants_differ_by_their_bias(layouts):
    layout = read_layout(layouts / "iris-variants" / "chip.gds")
    cells = ("array_iris_m10nm", "array", "array_iris_p10nm")
    walls = [read_walls(merged_shapes(layout, cell, (203, 0)), 0.001, 1) for cell in cells]
    assert np.diff([w.slices().widths_um.mean() for w in walls]) == pytest.approx(0.01, abs=1e-4)


def test_a_foundrys_grating_period_is_kept_only_on_its_own_stack():
    platform = load_platform("sin300")
    thicker = platform.model_copy(update={"process": platform.process.replace(thickness_um=0.4)})
    assert [PDK.of(each).style.grating.period_um for each in (platform, thicker)] == [1.32, None]


def test_the_port_map_serves_as_the_calibrations_manifest(die, tmp_path):
    """Simulated sweeps, with a coupling of 0.013 rad/µm and a loss of 2 dB/cm."""
    ports = pd.read_csv(die.path.with_suffix(".ports.csv"))
    measured = ports[ports.port.isin(["bar", "cross", "out"])]
    sweeps = {"wavelength_nm": np.linspace(1530, 1570, 81)}
    for port in measured.itertuples():
        length = np.nan_to_num(port.length_um)
        cross = np.sin(0.013 * (length + 20)) ** 2
        share = {"cross": cross, "bar": 1 - cross, "out": 10 ** (-2e-5 * length)}[port.port]
        sweeps[f"{port.label} (mW)"] = np.full(81, 0.05 * share)
    pd.DataFrame(sweeps).to_csv(tmp_path / "sweeps.csv", index=False)
    ports.loc[measured.index, "file"], ports["channel"] = "sweeps.csv", measured.label + " (mW)"
    ports.to_csv(tmp_path / "manifest.csv", index=False)
    found = fit_structures(tmp_path)
    assert found.couplers[0].coupling_per_um == pytest.approx(0.013, rel=1e-3)
    assert found.loss.db_per_cm == pytest.approx(2, rel=1e-3)


def test_a_users_own_platform(layouts, tmp_path):
    text = (layouts / "platform-template.toml").read_text(encoding="utf-8")
    (tmp_path / "passive.toml").write_text(
        re.sub(r"(heater|metal|text|floorplan) = .*", "", text), "utf-8"
    )
    chip = random_chip(4, 3, 200, load_platform(layouts / "platform-template.toml"))
    assert export_chip(chip, tmp_path / "a.gds").stage.inputs == "tunable"
    assert PDK.of(chip.platform).radius_um > 50
    chip = random_chip(4, 3, 200, load_platform(tmp_path / "passive.toml"))
    assert export_chip(chip, tmp_path / "b.gds").stage.inputs == "facet"
    with pytest.raises(ValueError, match="need the layers heater and metal"):
        export_chip(chip, tmp_path / "c.gds", inputs="tunable")


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ((4, 2, 100, "soi220"), "3 detectors"),
        ((3, 2, 400, "soi220"), "--max-length-um"),
        ((3, 2, 100, "sin300"), "soi220"),
    ],
)
def test_openebl_refuses_what_its_station_cannot_measure(shape, reason, tmp_path):
    with pytest.raises(ValueError, match=reason):
        export_chip(random_chip(*shape), tmp_path / "chip.gds", profile="openebl")


@pytest.mark.skipif(not find_spec("siepic_ebeam_pdk"), reason="needs siepic-ebeam-pdk")
def test_siepics_own_check_passes(layouts, tmp_path):
    pdk = Path(find_spec("siepic_ebeam_pdk").origin).parent / "gds" / "EBeam" / "GCs_BB.gds"
    black_box = {"coupler_gds": pdk, "coupler_cell": "GC_TE_1550_8degOxide_BB"}
    chip = random_chip(3, [2, 0, 1], 320, "soi220")
    small = export_chip(chip, tmp_path / "small.gds", profile="openebl", **black_box)
    built_in = export_recipe(layouts / "openebl" / "chip.toml", tmp_path / "built_in.gds")
    whole = export_chip(random_chip(6, 3, 100, "soi220"), tmp_path / "whole.gds", **black_box)
    assert small.size_um == (605, 410)
    # The last shows that the check can fail: the automated station cannot reach these outputs.
    cases = [small.path, "1", built_in.path, "1", whole.path, "0", whole.path, "1"]
    run = subprocess.run([sys.executable, "-c", SIEPIC, *cases], capture_output=True, text=True)
    assert re.findall(r"ERRORS (\d+)", run.stdout) == ["0", "0", "0", "12"], run.stdout + run.stderr


def test_the_loss_budget_and_the_report(die, tmp_path):
    losses = pd.read_csv(die.path.with_suffix(".loss.csv")).set_index("item").loss_db
    assert losses["Array"] == pytest.approx(0.6 * 200e-4)
    assert losses["Total"] == pytest.approx(losses.drop("Total").sum(), abs=0.005)
    write_page(tmp_path / "report.html", "", [die_section(die, save_preview(die).read_bytes())])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "data:image/png" in page
    assert "no fabricated chip has confirmed" in page
