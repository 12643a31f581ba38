import json
import runpy

import numpy as np
import pytest

from photonic_qcn import load
from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.probe_design import plan_probes
from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.files.table import read_table, write_table
from photonic_qcn.lab.classifying import measured_class_powers
from photonic_qcn.lab.probe_table import Probes, output_columns
from tests.calibration.helpers import write_measured_manifest


def test_a_rehearsal_from_probes_to_labels(pqcn, example, example_chip, flowers, tmp_path):
    chip = example / "chip.json"
    assert pqcn("probes", chip).returncode == 0
    assert pqcn("virtual-lab", chip, "probes.csv", "--seed", 5).returncode == 0
    options = ("--data", "iris", "--report", "r.html", "--save-platform", "p.toml", "--json")
    summary = json.loads(pqcn("calibrate", chip, "simulated.csv", *options).stdout)
    assert summary["passed"] and summary["agreement_corrected"] > 0.99
    assert "simulated" in summary["notes"][0]
    assert "coupling 0–1" in (tmp_path / "r.html").read_text()

    assert pqcn("probes", "calibrated.json", "--data", "iris", "-o", "rows.csv").returncode == 0
    assert pqcn("virtual-lab", chip, "rows.csv", "--seed", 5, "-o", "read.csv").returncode == 0
    scores = measured_class_powers(load("calibrated.json"), read_table("read.csv"))
    labels = example_chip.classes[scores.argmax(axis=1)]
    assert np.mean(labels == example_chip.predict(flowers)) > 0.97


def test_measured_rows_are_labelled_in_any_unit_over_a_background(
    example_chip, lab, probes, powers, flowers, tmp_path
):
    dark = np.pad([4e-3, 0, 1e-3], (0, example_chip.n_guides - 3))
    write_table(tmp_path / "m.csv", probes.columns(powers + dark))
    chip = calibrate(example_chip, tmp_path / "m.csv").chip
    rows = Probes(chip.input_amplitudes(flowers))
    read = lab.powers(rows.amplitudes) + dark
    wanted = chip.class_powers(flowers) / chip.class_powers(flowers).sum(axis=1, keepdims=True)
    for values in (read * 1e5, 10 * np.log10(read)):
        write_table(tmp_path / "rows.csv", rows.columns(values))
        scores = measured_class_powers(chip, read_table(tmp_path / "rows.csv"))
        assert scores == pytest.approx(wanted, abs=0.025)
    read[4, 2] = np.nan
    write_table(tmp_path / "rows.csv", rows.columns(read))
    with pytest.raises(ValueError, match="row 6: out_2 is empty"):
        measured_class_powers(chip, read_table(tmp_path / "rows.csv"))


def test_a_failed_fit_writes_its_report_and_no_chip(pqcn, example, probes, powers, tmp_path):
    write_table("m.csv", probes.columns(powers[:, ::-1]))
    result = pqcn("calibrate", example / "chip.json", "m.csv", "--report", "r.html")
    assert result.returncode == 1 and "reversed order" in result.stderr
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["m.csv", "r.html"]


def test_measured_files_are_never_written_over(pqcn, example, probes, powers, tmp_path):
    chip = example / "chip.json"
    write_table("probes.csv", probes.columns(powers))
    before = (tmp_path / "probes.csv").read_bytes()
    for command in (
        ("probes", chip),
        ("virtual-lab", chip, example / "probes.csv", "-o", "probes.csv"),
        ("calibrate", chip, "probes.csv", "-o", "probes.csv"),
        ("calibrate", chip, "probes.csv", "--report", "probes.csv"),
        ("calibrate", chip, example / "measured.csv", "--report", "probes.csv"),
        ("verify", chip, example / "measured.csv", "--markers", "probes.csv"),
    ):
        assert "would be lost" in pqcn(*command).stderr
    assert (tmp_path / "probes.csv").read_bytes() == before


def test_a_model_is_refitted_to_a_network(pqcn, iris_qcn):
    iris_qcn.save("model.json")
    plan = plan_probes(iris_qcn)
    write_table("m.csv", plan.columns(iris_qcn.network_.probabilities(plan.amplitudes)))
    result = pqcn("calibrate", "model.json", "m.csv", "--report", "r.html")
    assert (
        "input 0 – hidden 0" in result.stdout and "Rotations of the hidden layer" in result.stdout
    )
    assert load("calibrated.json").hamiltonian == pytest.approx(
        iris_qcn.network_.hamiltonian, abs=0.01
    )


def test_structures(pqcn, shared, tmp_path):
    write_measured_manifest(tmp_path / "manifest.csv", shared / "data/lab")
    summary = json.loads(pqcn("structures", ".", "--report", "r.html", "--json").stdout)
    assert summary["couplers"][0]["power_coupling"][-1] == pytest.approx(0.73, abs=0.02)
    assert "not 1310" in pqcn("structures", ".", "--wavelength-nm", 1310).stderr


def test_plans(example_chip):
    usual, alone = plan_probes(example_chip), plan_probes(example_chip, single_input=True)
    assert len(usual) == 21 and usual.wavelengths_um is None
    assert np.linalg.norm(usual.amplitudes, axis=1) == pytest.approx(1)
    assert (np.count_nonzero(alone.amplitudes, axis=1) == 1).all()
    assert len(np.unique(alone.wavelengths_um)) == 5
    assert len(plan_probes(example_chip, count=13)) == 13
    with pytest.raises(ValueError, match="from 13 to"):
        plan_probes(example_chip, count=6)


def test_the_worked_example_is_what_the_code_gives(example, example_chip):
    saved = load(example / "calibrated.json").as_built
    drawn = load_stage(example / "chip.stage.json")
    found = calibrate(example_chip, example / "heaters.csv", stage=drawn).chip.as_built
    assert found.width_nm == pytest.approx(saved.width_nm, abs=0.05)
    assert found.stage.offsets_rad == pytest.approx(saved.stage.offsets_rad, abs=1e-3)


def test_the_example_script(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(example.parent / "examples" / "calibrate.py"), run_name="__main__")
    accuracy = names["accuracy"]
    assert accuracy["as built"] < 0.8
    assert accuracy["corrected"] >= accuracy["designed"] - 0.03


def test_a_row_with_minus_infinite_dbm_is_labelled(example_chip, flowers, tmp_path):
    powers = np.abs(example_chip.input_amplitudes(flowers) @ example_chip.input_columns.T) ** 2
    decibels = 10 * np.log10(powers) - 20
    powers[4, 2], decibels[4, 2] = 0, -np.inf
    write_table(tmp_path / "rows.csv", output_columns(decibels))
    scores = powers @ example_chip.readout.T
    found = measured_class_powers(example_chip, read_table(tmp_path / "rows.csv"))
    assert found == pytest.approx(scores / scores.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("out", ["folder", "file/chip.json"])
def test_a_chip_that_cannot_be_written_leaves_no_other_output(pqcn, example, tmp_path, out):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    files = (example / "chip.json", example / "measured.csv")
    result = pqcn("calibrate", *files, "-o", out, "--report", "r.html", "--save-platform", "p.toml")
    assert result.returncode == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder"]
