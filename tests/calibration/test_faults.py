"""Spoilt readings that the fit must survive, and wrong files that it must name."""

import numpy as np
import pytest

from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.diagnosis import FitError
from photonic_qcn.files.table import write_table
from photonic_qcn.lab.probe_table import Probes
from photonic_qcn.lab.virtual import VirtualLab
from tests.calibration.helpers import labels_in_the_lab, readings_of, share_error, true_couplings


@pytest.fixture
def fit(example_chip, tmp_path):
    def run(columns, **options):
        write_table(tmp_path / "measured.csv", columns)
        return calibrate(example_chip, tmp_path / "measured.csv", **options)

    return run


@pytest.mark.parametrize(
    ("name", "convert", "option", "per_mw"),
    [
        ("out_{}_W", lambda mw: mw / 1e3, None, 1e-3),
        ("Out {} (µW)", lambda mw: mw * 1e3, None, 1e3),
        ("out_{} [dBm]", lambda mw: 10 * np.log10(mw), None, 1),
        ("out_{}", lambda mw: 10 * np.log10(mw), None, 1),
        ("out_{}", lambda mw: 10 * np.log10(mw) + 50, "dBm", 1e5),
        ("out_{}", lambda mw: np.round(mw * 2e6), "counts", 2e6),
    ],
)
def test_units(fit, probes, powers, calibrated, name, convert, option, per_mw):
    columns = probes.columns(np.empty((len(probes), 0)))
    columns |= {name.format(j): column for j, column in enumerate(convert(powers).T)}
    found = fit(columns, unit=option).predict_powers(np.eye(5)) / per_mw
    assert found == pytest.approx(calibrated.predict_powers(np.eye(5)), abs=2e-5)


def test_outliers_and_gaps_are_set_aside(fit, probes, powers, lab, rng):
    spoilt = [(2, powers[2].argmax()), (9, powers[9].argmax()), (15, powers[15].argmax())]
    for (row, port), factor in zip(spoilt, (0.3, 2.5, 0), strict=True):
        powers[row, port] *= factor
    powers[[4, 7, 11], [1, 3, 5]] = np.nan
    result = fit(probes.columns(powers))
    assert np.argwhere(result.goodness.outliers).tolist() == [list(cell) for cell in spoilt]
    assert any(f"row 11 out_{spoilt[1][1]}" in note for note in result.notes)
    assert share_error(result, lab.columns(), rng) < 0.003


def test_a_row_with_the_wrong_setting_or_no_light_is_set_aside(fit, probes, powers, lab, rng):
    powers[8], powers[12] = powers[3], 0
    assert share_error(fit(probes.columns(powers)), lab.columns(), rng) < 0.003


def test_clipped_readings_are_only_bounds(fit, probes, powers, lab, rng):
    result = fit(probes.columns(powers.clip(*np.quantile(powers, [0.2, 0.85]))))
    assert share_error(result, lab.columns(), rng) < 0.003
    assert any("detector's limit" in note for note in result.notes)


@pytest.mark.parametrize("reading", ["zero", "empty", "stuck", "noise"])
def test_a_dead_output_gets_no_weight(
    fit, example_chip, probes, powers, lab, flowers, rng, reading
):
    noise = 2e-5 * rng.random(len(powers))
    powers[:, 3] = {"zero": 0, "empty": np.nan, "stuck": 0.01, "noise": noise}[reading]
    result = fit(probes.columns(powers))
    assert "Dead or unmeasured outputs, left out: out_3." in result.notes
    assert not result.chip.readout[:, 3].any()
    labels = labels_in_the_lab(result.chip, lab.columns(), flowers)
    assert np.mean(labels == example_chip.predict(flowers)) > 0.96


def test_a_weak_output_that_still_sees_light_is_used(fit, probes, powers):
    powers[:, 3] *= 0.01
    assert 0.003 < fit(probes.columns(powers)).chip.as_built.output_gains[3] < 0.012


def test_a_drifting_laser_and_a_bright_background(fit, probes, powers, lab, rng):
    drifted = powers * rng.normal(1, 0.1, (len(powers), 1)) + 1e-3
    result = fit(probes.columns(drifted))
    assert result.ports.background == pytest.approx(1e-3, abs=1e-4)
    couplings = [one.fitted for one in result.estimates["couplings"]]
    assert couplings == pytest.approx(true_couplings(lab), rel=0.01)


def test_heavy_noise_must_be_stated(fit, example_chip, probes):
    columns = probes.columns(VirtualLab.random(example_chip, 3, noise=0.25).measure(probes))
    with pytest.raises(FitError, match="state its noise"):
        fit(columns)
    assert fit(columns, noise=0.25).goodness.chi_square < 1.5


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        (None, "outputs in reversed order"),
        ([2, 0, 1], "out_1 is guide 0, out_2 is guide 1, out_0 is guide 2"),
        ([0, 1, 2, 4, 3], "out_4 is guide 3, out_3 is guide 4"),
    ],
)
def test_ports_in_the_wrong_order_are_named(fit, probes, powers, order, cause):
    ports = list(range(powers.shape[1]))
    order = order + ports[len(order) :] if order else ports[::-1]
    with pytest.raises(FitError, match=rf"worst rows \d+.*worst ports out_.*{cause}"):
        fit(probes.columns(powers[:, order]))


def test_dbm_read_as_mw(fit, probes, powers):
    with pytest.raises(ValueError, match="look like dBm"):
        fit(probes.columns(10 * np.log10(powers), "mW"))
    with pytest.raises(FitError, match="fits if the powers are in dBm"):
        fit(probes.columns(10 * np.log10(powers) + 50, "mW"))


def test_phases_of_the_other_sign_or_in_degrees(fit, probes, powers, calibrated):
    with pytest.raises(FitError, match="every phase negated"):
        fit(Probes(probes.amplitudes.conj()).columns(powers))
    degrees = {k: np.degrees(v) if "phase" in k else v for k, v in probes.columns(powers).items()}
    with pytest.raises(ValueError, match="looks like degrees"):
        fit(degrees)
    named = fit({k + " (deg)" * ("phase" in k): v for k, v in degrees.items()})
    assert named.ports.input_gains == pytest.approx(calibrated.ports.input_gains, abs=1e-4)


def test_a_file_from_another_chip(fit, example_chip, plain_iris_chip, probes, powers):
    with pytest.raises(ValueError, match="another chip"):
        fit(probes.columns(powers[:, :6]))
    with pytest.raises(ValueError, match="another chip"):
        fit(probes.columns(np.c_[powers, powers]))
    geometry = example_chip.geometry
    other = example_chip.replace(geometry=geometry.replace(widths_um=geometry.widths_um[::-1]))
    with pytest.raises(FitError, match="file is from this chip"):
        fit(probes.columns(VirtualLab.random(other, 0).measure(probes)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c | {"out_2": 10 * np.log10(c["out_2"])}, "mixed units: column out_2"),
        (lambda c: c | {"out_2": c["out_2"] / 1e3}, "mixed units: out_2"),
        (lambda c: c | {"out_2": c["out_2"] * 1e3}, "mixed units: out_2"),
        (
            lambda c: {k + {"out_1": "_W", "out_2": "_mW"}.get(k, ""): v for k, v in c.items()},
            r"mixed units \(W and mW",
        ),
        (
            lambda c: {
                k: v * np.where(np.arange(21) > 12, 1e3, 1) ** ("out" in k) for k, v in c.items()
            },
            "units are mixed",
        ),
        (lambda c: c | {"heater_3": c["amp_0"]}, "unknown column 'heater_3'"),
        (lambda c: {k: v for k, v in c.items() if k != "phase_2"}, "no phase_2"),
        (
            lambda c: {k.replace("out_0", f"out_{len(c) - 10}"): v for k, v in c.items()},
            "count from 0",
        ),
        (
            lambda c: {k: v * np.nan if "out" in k else v for k, v in c.items()},
            "no measurements yet",
        ),
        (
            lambda c: {k: v[:3] for k, v in c.items()},
            "too few probes: no measured row lights input 3, 4",
        ),
        (lambda c: {k: v[:7] for k, v in c.items()}, "too few probes: no superposition ties"),
        (lambda c: c | {"wavelength_nm": np.full(21, 1310)}, "tables cover 1500 to 1600"),
        (lambda c: c | {"wavelength_nm": np.full(21, 1552)}, "at the design wavelength"),
    ],
)
def test_bad_tables_get_their_cause(fit, probes, powers, change, cause):
    with pytest.raises(ValueError, match=cause):
        fit(change(probes.columns(powers)))


def test_fewer_readings_than_unknowns(example_chip, lab, rng):
    probes = Probes(rng.standard_normal((3, 10)).view(complex))
    with pytest.raises(ValueError, match=r"too few probes: \d+ readings, and the fit needs"):
        calibrate(example_chip, readings_of(probes, lab.measure(probes)))


def test_a_dead_input_is_named(fit, probes, lab):
    blocked = Probes(probes.amplitudes * [1, 1, 0, 1, 1])
    with pytest.raises(ValueError, match="no light arrives from input 2"):
        fit(probes.columns(lab.measure(blocked)))


def test_a_meters_overrange_code_is_left_out(fit, probes, powers, lab, rng):
    powers[6, 2] = 9.9e37
    result = fit(probes.columns(powers))
    assert result.notes == ["Readings out of all range were left out: row 8 out_2."]
    assert share_error(result, lab.columns(), rng) < 0.003


def test_a_lost_amplitude_is_not_read_as_zero(fit, probes, powers):
    columns = probes.columns(powers)
    columns["amp_0"][6] = np.nan
    with pytest.raises(ValueError, match="row 8, column 'amp_0' is empty"):
        fit(columns)


@pytest.mark.parametrize("name", ["out_{}", "out_{}_dBm"])
def test_an_overrange_code_among_decibels_is_set_aside(fit, probes, powers, lab, rng, name):
    decibels = 10 * np.log10(powers)
    decibels[3, 2] = 9.9e37
    columns = probes.columns(np.empty((len(probes), 0)))
    result = fit(columns | {name.format(j): column for j, column in enumerate(decibels.T)})
    assert "Readings out of all range were left out: row 5 out_2." in result.notes
    assert share_error(result, lab.columns(), rng) < 0.003
