"""What release 0.1.0 saved opens, whole, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import photonic_qcn as pq

SAVED = Path(__file__).parent / "fixtures" / "version1"
EXPECTED = {
    key: np.array(v) for key, v in json.loads((SAVED / "expected.json").read_text()).items()
}
ROWS = EXPECTED["rows"]
STATES = np.c_[ROWS, np.ones(len(ROWS))] / np.hypot(1, np.linalg.norm(ROWS, axis=1))[:, None]
ANSWERS = {
    "model": lambda model: model.predict_proba(ROWS),
    "iqc": lambda model: model.predict_proba(ROWS),
    "iqc-ail": lambda model: model.predict_proba(ROWS),
    "network": lambda network: network.probabilities(STATES),
    "chip": lambda chip: chip.class_powers(ROWS),
    "calibrated": lambda chip: chip.class_powers(ROWS),
    "direct": lambda chip: chip.class_powers(ROWS[:, :2] / 8),
}


@pytest.fixture
def saved(tmp_path):
    """A copy of the files, in the folder where `pqcn` runs."""
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.mark.parametrize("name", ANSWERS)
def test_predictions_are_the_same_before_and_after_saving_again(name, tmp_path):
    opened = pq.load(SAVED / f"{name}.json")
    opened.save(tmp_path / "again.json")
    for loaded in (opened, pq.load(tmp_path / "again.json")):
        np.testing.assert_allclose(ANSWERS[name](loaded), EXPECTED[name], atol=1e-9, rtol=0)


def test_a_platform_opens_with_its_tables():
    platform = pq.load_platform(SAVED / "platform.toml")
    chip = pq.load(SAVED / "chip.json").replace(platform=platform)
    np.testing.assert_allclose(chip.class_powers(ROWS), EXPECTED["chip"], atol=1e-9, rtol=0)


@pytest.mark.parametrize("layout", ["chip.gds", "facet.gds"])
def test_a_die_verifies(layout):
    found = pq.verify(pq.load(SAVED / "chip.json"), SAVED / layout)
    assert not found.violations
    (unchecked,) = found.unchecked
    assert "no netlist" in unchecked  # that release wrote none


def test_a_recipe_exports(tmp_path):
    written = pq.export_recipe(SAVED / "recipe.toml", tmp_path / "die.gds")
    assert len(written.stages) == 2


def test_a_probe_table_calibrates():
    result = pq.calibrate(pq.load(SAVED / "chip.json"), SAVED / "measured.csv")
    expected = EXPECTED["refit"]
    np.testing.assert_allclose(result.predict_powers(STATES), expected, atol=2e-3 * expected.max())


def test_a_fitted_stage_gives_the_same_heater_powers(saved, pqcn):
    assert pqcn("settings", "calibrated.json", "iris", "-o", "now.csv").returncode == 0
    now, then = pd.read_csv("now.csv"), pd.read_csv("rows.csv", comment="#")
    heaters = [name for name in then if name.endswith("_mw")]
    assert len(heaters) == 9
    np.testing.assert_allclose(now[heaters], then[heaters], atol=1e-5)


def test_measured_rows_are_labelled(saved, pqcn):
    result = pqcn("predict", "calibrated.json", "rows.csv", "--json")
    assert json.loads(result.stdout)["accuracy"] >= 0.95
