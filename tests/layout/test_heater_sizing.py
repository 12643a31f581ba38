"""Heaters sized from the stack, and the wires that feed them."""

import importlib.util
import math
from pathlib import Path

import klayout.db as kdb
import numpy as np
import pytest

from photonic_qcn.layout.checks.reader import Readback
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.export import export_chip
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.layout.heaters import phase_per_k_um, size_filament
from photonic_qcn.waveguides.platform import load_platform
from tests.layout.chips import random_chip

ORACLE = Path(__file__).parents[3] / "shared" / "tools" / "die_oracle.py"
OXIDE = 1.38e-3  # mW/µm/K
QUICK = {"test_structures": False}


def filament(**heater):
    """On the nitride stack, with arms so close that the substrate warms both alike."""
    pdk = PDK.of(load_platform("sin300"), {"heater": {"arm_pitch_um": 1} | heater})
    return size_filament(pdk), phase_per_k_um(pdk)


def test_a_thin_filament_warms_its_guide_as_a_line_source_does():
    thin, per_k = filament(width_um=0.05)
    by_images = math.log(1 / math.tan(math.pi * 2.15 / (4 * 5.3))) / (math.pi * OXIDE)
    assert thin.pi_power_mw == pytest.approx(math.pi / (per_k * by_images), rel=2e-3)


def test_a_wide_filament_heats_the_oxide_as_a_slab():
    wide, per_k = filament(width_um=500)
    assert wide.kelvin_um_per_mw == pytest.approx(5.3 / (500 * OXIDE), rel=0.01)
    assert wide.pi_power_mw == pytest.approx(math.pi * 500 * OXIDE / (per_k * 3.15), rel=0.01)


def test_a_heater_that_would_overheat_is_refused_with_a_length_that_would_not():
    with pytest.raises(ValueError, match=r"would overheat.*make it (\d+) or more") as refusal:
        filament(length_um=300)
    least = float(str(refusal.value).split("make it ")[1].split()[0])
    shortest, _ = filament(length_um=least)
    assert 2.4 * shortest.pi_power_mw <= shortest.max_mw < 2.5 * shortest.pi_power_mw


def test_heaters_shorten_to_fit_the_die_and_the_export_says_so(tmp_path):
    chip, path = random_chip(4, 4, 100), tmp_path / "chip.gds"
    roomy = export_chip(chip, path, **QUICK)
    tight = export_chip(chip, path, die_um=(6500, 4000), **QUICK)
    assert roomy.notes == []
    assert "K above ambient" in dict(tight.facts())["Die"]
    assert (tight.stage.ratings.resistance_ohm < 0.7 * roomy.stage.ratings.resistance_ohm).all()
    with pytest.raises(ValueError, match="shorter heaters would overheat"):
        export_chip(chip, path, die_um=(3500, 3500), **QUICK)


def test_wires_and_rails_carry_their_rated_current(tmp_path):
    written = export_chip(random_chip(9, 9, 100, "soi220"), tmp_path / "chip.gds", **QUICK)
    metal = Readback(read_layout(written.path), written.pdk).islands("metal")
    most_ma = written.stage.ratings.max_ma.max()
    assert metal.region.width_check(round(1000 * most_ma)).is_empty()
    # The lanes' rail returns nine currents, and is too wide for one pad.
    grounds = [metal.at(port.point) for port in written.ports if port.heater == "ground"]
    assert grounds[-1] == grounds[-2]
    rail = kdb.Region(metal.polygons[grounds[-1]])
    core = rail.sized(-round(500 * 9 * most_ma))
    assert core.count() == 1
    assert core.bbox().height() > 0.8 * rail.bbox().height()


@pytest.mark.skipif(not ORACLE.is_file(), reason="needs ../shared/tools/die_oracle.py")
def test_the_referee_finds_the_stages_resistances_and_cool_filaments(tmp_path):
    spec = importlib.util.spec_from_file_location("die_oracle", ORACLE)
    spec.loader.exec_module(oracle := importlib.util.module_from_spec(spec))
    written = export_chip(random_chip(2, 2, 60, "soi220"), tmp_path / "chip.gds", **QUICK)
    traced = oracle.Layout(written.path, tmp_path / "chip.ports.csv", oracle.STACKS["soi220"], 2)
    stage = written.stage
    assert traced.heaters == stage.heaters
    ohms = traced.ohms + traced.lead_ohms.diagonal()
    np.testing.assert_allclose(stage.ratings.resistance_ohm, ohms, rtol=0.02)
    rises = 2 * stage.pi_power_mw * traced.ohms / ohms @ traced.filament_k[:3]
    np.testing.assert_allclose(rises, written.pdk.heater.rise_k, rtol=0.1)
