"""The PDK, from a foundry's file, a platform and a user's changes."""

import re

import klayout.db as kdb
import pytest

from photonic_qcn.layout.checks.reader import merged_shapes
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.export import export_chip
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.waveguides.platform import load_platform
from tests.layout.chips import random_chip

GUIDE_LAYER = (203, 0)
QUICK = {"test_structures": False}


def test_cornerstones_conventions(die):
    layout = read_layout(die.path)
    assert layout.top_cell().name == "Cell0_pqcn"
    assert layout.top_cell().dbbox() == kdb.DBox(-5735, -7725, 5735, 7725)
    assert {info.layer for info in layout.layer_infos()} == {203, 204, 39, 41, 99, 100}
    guides = merged_shapes(layout, "array", (203, 0))
    assert (guides.count(), guides.bbox().left, guides.bbox().right) == (3, 0, 200_000)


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


def test_a_platform_without_heaters_gets_facets_and_says_why(tmp_path, die):
    chip = random_chip(3, 2, 200)
    process = chip.platform.process.replace(layers={"waveguide": GUIDE_LAYER}, foundry="own")
    chip = chip.replace(platform=chip.platform.replace(process=process))
    written = export_chip(chip, tmp_path / "chip.gds", **QUICK)
    assert written.stage.inputs == "facet"
    assert "facet inputs, as the platform lacks a heater" in dict(written.facts())["Die"]
    assert "facet" not in dict(die.facts())["Die"]


def test_a_change_to_one_key_keeps_the_rest_of_the_foundrys_table():
    pdk = PDK.of(load_platform("sin300"), {"heater": {"length_um": 800}, "route_pitch_um": 1})
    assert (pdk.heater.length_um, pdk.heater.min_width_um, pdk.radius_um) == (800, 0.6, 80)
    assert pdk.route_pitch_um > 2 * pdk.platform.process.array.end_gap_um


@pytest.mark.parametrize(
    ("conventions", "reason"),
    [
        ({"radius_um": 10}, "at least 30"),
        ({"radius": 50}, "unknown key"),
        ({"platform": "soi220"}, "platform"),
    ],
)
def test_bad_conventions_are_named(conventions, reason):
    with pytest.raises(ValueError, match=reason):
        PDK.of(load_platform("sin300"), conventions)
