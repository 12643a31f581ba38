"""The structures for calibration, and the openEBL tests."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from photonic_qcn.layout.checks.reader import merged_shapes, read_walls
from photonic_qcn.layout.export import export_chip, export_recipe
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.waveguides.coupling import CouplingModel
from tests.layout.chips import random_chip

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


def test_test_couplers_follow_the_law_that_calibration_fits(die, cyclic_chip):
    layout, model = read_layout(die.path), CouplingModel(cyclic_chip.platform)
    lengths = [
        port.length_um for port in die.ports if (port.kind, port.port) == ("coupler", "cross")
    ]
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


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ((4, 2, 100, "soi220"), "3 detectors"),
        ((3, 2, 400, "soi220"), "max_length_um="),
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
    assert re.findall(r"ERRORS (\d+)", run.stdout) == ["0", "0", "0", "5"], run.stdout + run.stderr
