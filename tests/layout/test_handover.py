"""The hand-over sheet says what the other files say."""

import pandas as pd
import pytest

from photonic_qcn.layout.export import export_chip
from photonic_qcn.synthesis.splitter import tolerant_splitter
from tests.layout.chips import random_chip


def sheet(written):
    text = written.path.with_suffix(".handover.md").read_text(encoding="utf-8")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    return text, [row for row in rows if row]


def test_channels_pads_and_ratings(die):
    text, rows = sheet(die)
    ports = pd.read_csv(die.path.with_suffix(".ports.csv")).set_index("label")
    assert "20.0° from the normal in air" in text
    assert "6 fibres at a pitch of 127 µm" in text
    channels = ["alignment_in", "laser", "out0_z", "out1_x", "out2_y", "alignment_out"]
    assert [row[:2] for row in rows[2:8]] == [[str(k), n] for k, n in enumerate(channels, 1)]
    places = {row[1]: (float(row[3]), float(row[4])) for row in rows if row[1] in ports.index}
    for label, pad in ports[ports.kind == "pad"].iterrows():
        assert places[label] == pytest.approx((pad.x_um, pad.y_um), abs=0.051)
    heaters = [row for row in rows if row[0] in die.stage.heaters]
    assert len(heaters) == 5
    for _, ohms, _, milliwatts, volts, milliamps in heaters:
        assert float(volts) * float(milliamps) == pytest.approx(float(milliwatts), rel=0.01)
        assert 1000 * float(volts) / float(milliamps) == pytest.approx(float(ohms), rel=0.01)
    assert f"{2e-3 * die.stage.pi_power_mw.sum():.2f} W with all at 2π" in text
    assert "facets" not in text


def test_edge_couplers_ask_for_dicing(cyclic_chip, tmp_path):
    written = export_chip(cyclic_chip, tmp_path / "a.gds", inputs="facet", test_structures=False)
    text, _ = sheet(written)
    assert "optical facets at the outline, on the right (+x) and the left (−x) side" in text
    assert "## Heaters" not in text


def test_no_name_is_shortened_silently(tmp_path):
    chip = random_chip(3, 2, 60, "soi220", classes=("<b>" + "long" * 15, "Iris sétosa", "猫"))
    name = "The Institute of Very Long Names"
    written = export_chip(chip, tmp_path / "a.gds", name=name, test_structures=False)
    assert written.top_cell == "die_The_Institute_of_Very_Long"
    shortened = [note.split("'")[1] for note in written.notes]
    assert shortened == [name, chip.target.classes[0], "猫"]
    assert name in dict(written.facts())["Die"]
    assert r"'\<b>long" in sheet(written)[0]


def test_a_facet_die_gives_the_angle_of_its_test_gratings(cyclic_chip, tmp_path):
    text, _ = sheet(export_chip(cyclic_chip, tmp_path / "a.gds", inputs="facet"))
    assert "20.0° from the normal in air" in text
    assert "pitch of 50 µm. Fibres cannot stand so close" in text


def test_the_foundry_is_told_the_stack(die, air_clad_rib, tmp_path):
    assert "300 nm thick, of index 1.996, and etched through" in sheet(die)[0]
    written = export_chip(air_clad_rib, tmp_path / "a.gds", test_structures=False)
    text, _ = sheet(written)
    assert "leave a slab of 100 nm over the whole die (layer 2/0)" in text
    assert "ask for no top cladding" in text
    assert "facet inputs, as the guides are air-clad" in text
    assert written.budgets["classifier"].items[0].loss_db > 6  # a bare silicon facet


def test_a_splitter_that_misses_its_tolerance_is_named(die, cyclic_chip, tmp_path, monkeypatch):
    assert not die.notes
    process = cyclic_chip.platform.process
    rough = process.replace(variation=process.variation.replace(mismatch_nm=15))
    chip = cyclic_chip.replace(platform=cyclic_chip.platform.replace(process=rough))
    usual = tolerant_splitter(cyclic_chip.platform, die.pdk.width_um)
    monkeypatch.setattr("photonic_qcn.synthesis.splitter._shaped_once", lambda *_: usual)
    written = export_chip(chip, tmp_path / "a.gds", test_structures=False)
    assert "the most tolerant splitter found for this platform keeps only" in sheet(written)[0]
