"""One reading of power units, in probe tables, sweeps and rows to label."""

import pickle

import numpy as np
import pytest

from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.diagnosis import FitError
from photonic_qcn.files.table import read_table, write_table
from photonic_qcn.lab.classifying import measured_class_powers
from photonic_qcn.lab.probe_table import output_columns, output_powers
from photonic_qcn.lab.spectra import read_sweep
from tests.calibration.helpers import readings_of

MW = np.array([[0.02, 0.001], [0.004, 0.01], [0.0005, 0.03], [0.008, 0.0002]])
DBM = 10 * np.log10(MW)


@pytest.fixture(params=["probe table", "sweep"])
def read(request, tmp_path):
    """Reads the same file as a probe table or as a sweep."""

    def powers(heading, readings, unit=None, title=""):
        path = tmp_path / "file.csv"
        columns = {heading.format(j): column for j, column in enumerate(readings.T)}
        write_table(path, {"wavelength_nm": 1550 + np.arange(len(readings))} | columns)
        path.write_text(title + path.read_text("utf-8"), "utf-8")
        if request.param == "probe table":
            return output_powers(read_table(path), 2, unit).powers
        sweep = read_sweep(path, unit=unit)
        return np.c_[sweep.channel(0), sweep.channel(1)]

    return powers


@pytest.mark.parametrize(
    ("heading", "readings", "unit"),
    [
        ("out_{}_pW", 1e9 * MW, None),
        ("Out {} (µW)", 1e3 * MW, None),
        ("out_{} [Watts]", 1e-3 * MW, None),
        ("out_{}_dBm", DBM + 30, None),
        ("out_{}_dB", DBM, None),
        ("out_{}_dB", DBM + 50, "dB"),
        ("out_{}_dB", -DBM, "loss"),
        ("out_{}_loss_dB", -DBM, None),
        ("out_{} IL (dB)", DBM, None),
        ("out_{} (counts/s)", 1e6 * MW, None),
        ("out_{} (a.u.)", MW, None),
        ("out_{}_uA", -800 * MW, None),
        ("out_{}_A", 8e-4 * MW, None),
        ("out_{} (mV)", -50 * MW, None),
        ("out_{}", -8e-4 * MW, "A"),
        ("out_{}", DBM, None),
        ("out_{}", MW, None),
    ],
)
def test_every_unit_gives_the_same_light(read, heading, readings, unit):
    found = read(heading, readings, unit)
    assert found.max() > 0
    assert found / found.max() == pytest.approx(MW / MW.max())


@pytest.mark.parametrize(
    ("title", "readings"), [("Insertion loss (dB)", -DBM), ("Photocurrent in mA", -MW)]
)
def test_a_title_gives_a_loss_or_a_current(read, title, readings):
    assert read("out_{}", readings, title=f"# {title}\n") == pytest.approx(MW)


@pytest.mark.parametrize("amperes_per_unit", [1, 1e-3, 1e-6, 1e-9])
def test_unlabelled_negative_photocurrents_are_a_question(read, amperes_per_unit):
    with pytest.raises(ValueError, match=r"states no unit.*give the unit"):
        read("out_{}", -8e-4 * MW / amperes_per_unit)


def test_positive_decibels_are_a_question(read):
    with pytest.raises(ValueError, match="could be a loss or a power"):
        read("out_{}_dB", -DBM)


def test_a_dark_offset_is_never_a_milliwatt(read):
    dark = np.full(4, -0.002)
    assert read("out_{}", np.c_[dark, 0.2 * MW[:, 0]])[:, 0] == pytest.approx(dark)
    assert read("out_{}_mW", np.c_[dark, dark])[:, 0] == pytest.approx(dark)
    with pytest.raises(ValueError, match="dark offset; give the unit"):
        read("out_{}", np.c_[dark, dark])


@pytest.mark.parametrize(("heading", "readings"), [("out_{}", DBM), ("out_{}_mA", -MW)])
@pytest.mark.parametrize("code", [9.9e37, -9.9e37])
def test_an_overrange_code_is_missing_in_any_unit(read, heading, readings, code):
    readings, wanted = readings.copy(), MW.copy()
    readings[1, 0], wanted[1, 0] = code, np.nan
    assert read(heading, readings) == pytest.approx(wanted, nan_ok=True)


def test_a_unit_must_be_known_and_agree_with_the_file(read):
    with pytest.raises(ValueError, match="gives the unit 'lux'; use pW to W"):
        read("out_{}", MW, "lux")
    with pytest.raises(ValueError, match=r"mixed units \(dBm and mW\)"):
        read("out_{}_mW", MW, "dBm")


@pytest.mark.parametrize("size", [1e-5, 30, 3e4])
def test_rows_of_negative_photocurrents_are_labelled_once_told(
    example_chip, flowers, tmp_path, size
):
    powers = np.abs(example_chip.input_amplitudes(flowers) @ example_chip.input_columns.T) ** 2
    write_table(tmp_path / "rows.csv", output_columns(-size * powers))
    table = read_table(tmp_path / "rows.csv")
    with pytest.raises(ValueError, match="give the unit"):
        measured_class_powers(example_chip, table)
    labels = example_chip.classes[measured_class_powers(example_chip, table, "uA").argmax(axis=1)]
    assert labels.tolist() == example_chip.predict(flowers).tolist()


def test_losses_read_as_powers_are_named(example_chip, probes, powers, tmp_path):
    write_table(tmp_path / "losses.csv", probes.columns(-10 * np.log10(powers)))
    with pytest.raises(FitError, match="give the unit as loss") as refusal:
        calibrate(example_chip, tmp_path / "losses.csv")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (str(copy), copy.goodness.rms) == (str(refusal.value), refusal.value.goodness.rms)
    assert calibrate(example_chip, tmp_path / "losses.csv", unit="loss").goodness.passed


def test_a_calibration_can_be_pickled(example_chip, probes, powers):
    result = calibrate(example_chip, readings_of(probes, powers))
    copy = pickle.loads(pickle.dumps(result))
    assert copy.summary() == result.summary()
    assert copy.predict_powers(np.eye(5)) == pytest.approx(result.predict_powers(np.eye(5)))
