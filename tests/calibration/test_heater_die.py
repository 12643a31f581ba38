"""The joint fit of a die's heaters and array, its refusals, its re-trim and its closed loop."""

import re
import runpy
import socketserver
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import photonic_qcn as pq
from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.files.table import read_table, write_table
from photonic_qcn.lab.classifying import class_shares
from photonic_qcn.lab.heater_table import heater_columns, heater_powers, on_bench
from photonic_qcn.lab.probe_table import Probes, output_columns, readings_in

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests" / "fixtures" / "version1"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def chip():
    return pq.load(SAVED / "chip.json")


@pytest.fixture(scope="module")
def stage():
    return load_stage(SAVED / "chip.stage.json").replace(lanes=np.array([4, 0, 1, 2, 3]))


@pytest.fixture(scope="module")
def drives(stage):
    return pq.heater_probes(stage, None, np.random.default_rng(0))


@pytest.fixture
def die(chip, stage):
    return pq.VirtualDie.random(chip, stage, 1)


@pytest.fixture
def fit(chip, stage):
    def from_readings(drives, outputs, chip=chip, **options):
        write_table("read.csv", heater_columns(stage, drives) | output_columns(outputs))
        return pq.calibrate(chip, "read.csv", stage=stage, **options)

    return from_readings


def kept(design, calibrated, measure, rows):
    powers = calibrated.as_built.stage.powers_mw(calibrated.input_amplitudes(rows))
    labels = design.classes[class_shares(calibrated, measure(powers)).argmax(axis=1)]
    return np.mean(labels == design.predict(rows))


def test_heaters_get_intervals_despite_outliers_and_holes(chip, die, drives, fit, flowers):
    outputs = die.measure(drives)
    outputs[5, outputs[5].argmax()] *= 3
    outputs[9, 2], outputs[11] = np.nan, np.nan
    result = fit(drives, outputs)
    assert result.goodness.outliers[5].any()
    assert kept(chip, result.chip, die.measure, flowers) >= 0.98
    on_other_lanes = np.r_[np.zeros(4), die.stage.crosstalk[4:, 4:].sum(axis=0) / 4]
    truths = {
        "powers for π": die.stage.pi_power_mw / (1 - on_other_lanes),
        "splitters": np.sin(die.stage.splitter_rad.ravel()) ** 2,
    }
    for name, truth in truths.items():
        pairs = zip(result.estimates[name], truth, strict=True)
        assert np.mean([one.low <= true <= one.high for one, true in pairs]) >= 0.75
    assert all(one.determined for one in result.estimates["powers for π"])


def test_a_hot_die_from_the_referee_under_each_drive(shared, chip, fit, drives, flowers):
    """The array is the package's own at a core index of 2.06; the benchmark's are independent."""
    from benchmarks.referee_dies import referee
    from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations

    oracle, drawn = referee("die_oracle"), load_stage(SAVED / "chip.stage.json")
    layout = oracle.Layout(SAVED / "chip.gds", SAVED / "chip.ports.csv", oracle.Stack(), 1)
    model = CouplingModel(chip.platform, ProcessDeviations(core_index=0.064))
    transfer = model.transfer_matrices(chip.slices)[0]
    array = {"transfer": transfer, "partial": np.eye(9)[None], "per_kelvin": np.zeros((9, 9))}
    for seed, drive in enumerate(("power", "current", "voltage")):
        die = oracle.Die(layout, array, oracle.Faults(drive=drive), seed)
        write_table("hot.csv", heater_columns(drawn, drives) | output_columns(die.measure(drives)))
        result = pq.calibrate(chip, "hot.csv", stage=drawn)
        assert kept(chip, result.chip, die.measure, flowers) >= 0.97
        assert result.estimates["core index"][0].fitted == pytest.approx(2.06, abs=0.02)


FAULTS = {
    "too few readings: 15": lambda measure, mw: (mw[:15], measure(mw[:15])),
    "heater P2 is dead": lambda measure, mw: (mw, measure(mw * (np.arange(9) != 6))),
    "heater M1 is dead": lambda measure, mw: (mw, measure(mw * (np.arange(9) != 1))),
    "out_3 is guide 2": lambda measure, mw: (mw, measure(mw)[:, [0, 1, 3, 2, 4, 5, 6, 7, 8]]),
    "outputs in reversed order": lambda measure, mw: (mw, measure(mw)[:, ::-1]),
    "the readings below them": lambda measure, mw: (mw, np.roll(measure(mw), 1, axis=0)),
    "M1 and M2 swapped": lambda measure, mw: (mw, measure(mw[:, [0, 2, 1, 3, 4, 5, 6, 7, 8]])),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_refused_with_its_cause(cause, die, drives, fit):
    with pytest.raises(ValueError, match=cause):
        fit(*FAULTS[cause](die.measure, drives))


def test_an_mzi_stuck_at_one_end_is_a_dead_heater(die, drives, fit):
    stuck = die.stage.replace(offsets_rad=np.r_[0.05, die.stage.offsets_rad[1:]])
    with pytest.raises(ValueError, match="heater M0 is dead"):
        fit(drives, replace(die, stage=stuck).measure(drives * (np.arange(9) > 0)))


def test_two_dies_in_one_table_are_told_apart(chip, stage, die, drives, fit):
    other = pq.VirtualDie.random(chip, stage, 2)
    with pytest.raises(pq.FitError, match="from another die"):
        fit(drives, np.r_[die.measure(drives[:40]), other.measure(drives[40:])])


def test_a_retrim_undoes_a_drift_and_refuses_another_die(chip, stage, die, drives, fit, flowers):
    first, later = fit(drives, die.measure(drives)).chip, die.drifted(ageing=0.08)
    assert kept(chip, first, later.measure, flowers) < 0.96
    again = fit(drives[:12], later.measure(drives[:12]), first, retrim=True).chip
    assert kept(chip, again, later.measure, flowers) >= 0.98
    other = pq.VirtualDie.random(chip, stage, 2)
    with pytest.raises(pq.FitError, match="from another die"):
        fit(drives[:12], other.measure(drives[:12]), first, retrim=True)


def test_probes_keep_within_the_ratings_and_the_total(stage, rng):
    weak = stage.replace(ratings=stage.ratings.replace(max_ma=np.full(9, 10.0)))
    powers = pq.heater_probes(on_bench(weak, max_total_mw=900), 500, rng)
    assert 240 < powers.max() <= 250
    assert powers.sum(axis=1).max() <= 900
    with pytest.raises(ValueError, match="max_total_mw= to 788"):
        pq.heater_probes(on_bench(stage, max_total_mw=100), None, rng)


def test_read_back_volts_and_amps_give_the_cold_resistances(stage, die, drives):
    milliamps = stage.ratings.drives(drives, "current")
    volts = die.powers_mw(milliamps, "current") / milliamps
    columns = {f"{name} (A)": 1e-3 * milliamps[:, k] for k, name in enumerate(stage.heaters)}
    write_table("t.csv", columns | {f"{n}_V": volts[:, k] for k, n in enumerate(stage.heaters)})
    found, _ = heater_powers(read_table("t.csv"), stage)
    assert found.drive == "current"
    np.testing.assert_allclose(found.ratings.resistance_ohm, die.resistance_ohm, rtol=1e-3)
    np.testing.assert_allclose(
        heater_powers(read_table("t.csv"), stage, "power")[1], volts * milliamps, rtol=1e-6
    )
    pd.read_csv("t.csv").assign(**{"P1 (A)": 1e-9}).to_csv("t.csv", index=False)
    with pytest.raises(ValueError, match=r"heater P1 measures .* is open"):
        heater_powers(read_table("t.csv"), stage)


def test_the_loop_saves_each_reading_switches_off_and_resumes(chip, stage, die, flowers):
    calls = []

    def measure(drives):
        calls.append(drives)
        if len(calls) == 31:
            raise KeyboardInterrupt
        return die.measure(drives)

    with pytest.raises(KeyboardInterrupt):
        pq.calibrate_die(chip, measure, stage=stage, max_total_mw=2200)
    assert not calls[-1].any()
    before = pd.read_csv("readings-1.csv")
    assert len(before) == sum(drives.any() for drives in calls) - 1 > 25

    live = pq.calibrate_die(chip, measure, stage=stage, max_total_mw=2200)
    pd.testing.assert_frame_equal(pd.read_csv(live.path)[: len(before)], before)
    assert sum(drives.any() for drives in calls) <= live.n_readings + 7 <= 77
    assert np.mean(live.predict(flowers) == chip.predict(flowers)) >= 0.98
    assert not calls[-1].any()
    assert np.sum(calls, axis=1).max() <= 2200

    other, first = pq.VirtualDie.random(chip, stage, 2).measure, live.path.read_bytes()
    with pytest.raises(pq.OverwriteError, match="another die"):
        pq.calibrate_die(chip, other, stage=stage, max_total_mw=2200, path=live.path)
    second = pq.calibrate_die(chip, other, stage=stage, max_total_mw=2200)
    assert (second.path.name, live.path.read_bytes()) == ("readings-2.csv", first)

    die = die.drifted()
    with pytest.warns(UserWarning, match="has drifted"):
        live.predict(flowers)
    assert pq.calibrate_die(live.chip, measure, retrim=True).n_readings == 12


def test_the_example_drives_mock_instruments(chip, monkeypatch, capsys):
    pytest.importorskip("pyvisa_py")
    die = pq.VirtualDie.random(chip, load_stage(SAVED / "chip.stage.json"), 3)
    milliamps, is_on, light = np.zeros(9), np.zeros(9, bool), np.zeros(9)

    class Instrument(socketserver.StreamRequestHandler):
        def handle(self):
            for line in map(bytes.decode, self.rfile):
                if match := re.fullmatch(r"SOUR(\d):CURR (.+)\n", line):
                    milliamps[int(match[1]) - 1] = 1e3 * float(match[2])
                elif match := re.fullmatch(r"OUTP(\d) (.+)\n", line):
                    is_on[int(match[1]) - 1] = match[2] == "ON"
                elif line == "*OPC?\n":
                    light[:] = 1e-3 * die.measure(milliamps * is_on, drive="current")
                    self.wfile.write(b"1\n")
                elif match := re.fullmatch(r"READ(\d):POW\?\n", line):
                    self.wfile.write(f"{light[int(match[1]) - 1]:E}\n".encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Instrument) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        arguments = [str(SAVED / "chip.json"), address, address, "--settle-s", "0"]
        monkeypatch.setattr(sys, "argv", ["scpi.py", *arguments])
        try:
            runpy.run_path(str(ROOT / "examples" / "bench" / "scpi.py"))
        finally:
            server.shutdown()
    assert float(re.search(r"die: ([\d.]+)%", capsys.readouterr().out)[1]) > 94
    assert pq.load("readings-1.json").as_built.stage.drive == "current"
    assert not milliamps.any()
    assert not is_on.any()


def test_a_labs_own_shifters_are_fitted_with_their_crosstalk(chip, rng):
    lab, phases = pq.VirtualLab.random(chip, 1), rng.uniform(0, 2 * np.pi, (130, 5))
    asked = np.exp(1j * phases)
    true = lab.powers(np.exp(1j * phases @ (np.eye(5) + 0.03 * np.eye(5, k=1))))
    columns = Probes(asked).columns(true * rng.normal(1, 0.005, true.shape))
    columns |= {f"phase_{i}": phases[:, i] for i in range(5)}
    write_table("t.csv", {name: column[:100] for name, column in columns.items()})
    result = pq.calibrate(chip, "t.csv")
    assert any("crosstalk" in note for note in result.notes)
    assert np.abs(result.predict_powers(asked[100:]) - true[100:]).max() < 0.02 * true.max()


def test_the_measured_4x4_is_predicted_from_its_408_rows(shared):
    folder = shared / "data" / "lab" / "mmi"
    result = pq.calibrate(pq.load(folder / "mmi_chip.json"), folder / "rows408.csv")
    held_out = readings_in(read_table(folder / "held_out.csv"), 4, 4, 1.55)
    both = result.predict_powers(held_out.amplitudes), held_out.powers
    predicted, measured = (powers / powers.sum(axis=1, keepdims=True) for powers in both)
    assert np.sqrt(np.mean((predicted - measured) ** 2)) < 0.01
