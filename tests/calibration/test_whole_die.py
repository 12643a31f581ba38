"""One simulated, mis-built die, from its export to labelled readings."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from photonic_qcn import calibrate_die, load, load_dataset
from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.lab.classifying import misfits
from photonic_qcn.lab.spectra import read_sweep
from tests.calibration.helpers import built_coupling

SAVED = Path(__file__).parents[1] / "fixtures" / "version1"


@pytest.fixture
def run(pqcn):
    def succeed(command):
        result = pqcn(*command.split(), "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return succeed


@pytest.fixture(scope="module")
def designed_accuracy(example_chip, flowers):
    return np.mean(example_chip.predict(flowers) == load_dataset("iris").labels)


def calibrate_a_tunable_die(run, seed, drive="power"):
    """The commands of docs/calibrate.md; returns the accuracy on the die's readings."""
    lab = f"virtual-lab out/chip.json --seed {seed} --spread 2"
    if drive != "power":
        run("export out/chip.json --no-preview")
    run(f"heaters probes out/chip.json --drive {drive} -o heaters.csv")
    run(f"{lab} heaters.csv -o heaters-read.csv")
    run("calibrate out/chip.json heaters-read.csv -o calibrated.json")
    assert run("settings calibrated.json iris -o rows.csv")["calibrated"]
    run(f"{lab} rows.csv -o rows-read.csv")
    found = run("predict calibrated.json rows-read.csv")
    assert not any("drifted" in warning for warning in found["warnings"])
    return found["accuracy"]


@pytest.mark.parametrize(("seed", "drive"), list(enumerate(["power", "current", "voltage"])))
def test_a_tunable_die_classifies_as_designed(run, example_chip, designed_accuracy, seed, drive):
    example_chip.save("out/chip.json")
    assert calibrate_a_tunable_die(run, seed, drive) >= designed_accuracy - 0.02
    assert f"P4_{('mw', 'ma', 'v')[seed]}" in pd.read_csv("rows.csv")
    run("settings out/chip.json iris -o blind.csv")
    run(f"virtual-lab out/chip.json blind.csv --seed {seed} --spread 2")
    assert run("predict out/chip.json simulated.csv")["accuracy"] < 0.8


def test_the_calibrated_chip_in_other_commands(run, pqcn, example_chip, designed_accuracy):
    example_chip.save("out/chip.json")
    run("export out/chip.json --no-preview")
    calibrate_a_tunable_die(run, 3)
    run("export calibrated.json -o again/chip.gds --no-preview")
    for name in ("chip.gds", "chip.ports.csv", "chip.stage.json"):
        assert Path("again", name).read_bytes() == Path("out", name).read_bytes()
    checked = run("verify calibrated.json out/chip.gds --data iris")
    assert checked["accuracy"] == pytest.approx(designed_accuracy)
    assert run("tolerance calibrated.json iris --loss 0,1 --draws 0 --jobs 1")["limits"]
    assert run("predict calibrated.json iris")["accuracy"] >= designed_accuracy - 0.02
    settings = "settings", "calibrated.json", "iris"
    assert "set --max-total-mw to" in pqcn(*settings, "--max-total-mw", 300).stderr
    assert "does not hold in mA" in pqcn(*settings, "--drive", "current").stderr


def test_two_dies_files_cannot_be_mixed(run, pqcn, example_chip):
    example_chip.save("out/chip.json")
    calibrate_a_tunable_die(run, 0)
    first = Path("calibrated.json").read_bytes()
    run("calibrate out/chip.json heaters-read.csv --report fit.html")
    run("virtual-lab out/chip.json heaters.csv --seed 1 -o second.csv")
    assert "another die's" in pqcn("calibrate", "out/chip.json", "second.csv").stderr
    assert Path("calibrated.json").read_bytes() == first

    run("calibrate out/chip.json second.csv -o second.json")
    for other in ("second.json", "out/chip.json"):
        assert "set for another chip" in pqcn("predict", other, "rows-read.csv").stderr
    run("virtual-lab out/chip.json rows.csv --seed 1")
    assert "from another die" in pqcn("predict", "calibrated.json", "simulated.csv").stderr


def test_a_drift_is_named_and_retrimmed(run, pqcn, example_chip, designed_accuracy):
    example_chip.save("out/chip.json")
    calibrate_a_tunable_die(run, 1, "current")
    later = "virtual-lab out/chip.json --seed 1 --spread 2 --drift 1"
    run(f"{later} rows.csv")
    assert "--retrim" in pqcn("predict", "calibrated.json", "simulated.csv").stderr
    assert run("heaters probes calibrated.json --retrim -o short.csv")["probes"] == 12
    run(f"{later} short.csv")
    run("calibrate calibrated.json simulated.csv --retrim --report retrim.html")
    run("settings retrimmed.json iris -o rows.csv")
    run(f"{later} rows.csv")
    found = run("predict retrimmed.json simulated.csv")
    assert found["accuracy"] >= designed_accuracy - 0.02
    assert not any("drifted" in warning for warning in found["warnings"])


def test_the_default_die_stands_in_for_powers_only(run, pqcn, example_chip):
    example_chip.save("chip.json")
    assert run("settings chip.json iris")["stage"] == "the default die"
    for command in (("heaters", "probes", "chip.json"), ("settings", "chip.json", "iris")):
        assert "no chip.stage.json beside" in pqcn(*command, "--drive", "current").stderr
    with pytest.raises(ValueError, match="could burn its heaters out"):
        calibrate_die(load("chip.json"), pytest.fail, drive="voltage")


def test_ids_reach_the_labels_and_bare_readings_are_called_unchecked(run, pqcn, example_chip):
    example_chip.save("out/chip.json")
    calibrate_a_tunable_die(run, 0)
    ids = [f"pot-{number:03}" for number in range(150)]
    load_dataset("iris").frame().assign(sample_id=ids).to_csv("pots.csv", index=False)
    run("settings calibrated.json pots.csv -o pots-set.csv")
    run("virtual-lab out/chip.json pots-set.csv --spread 2")
    checked = pqcn("predict", "calibrated.json", "simulated.csv", "-o", "labels.csv")
    assert "without their settings" not in checked.stderr
    assert pd.read_csv("labels.csv")["sample_id"].tolist() == ids

    pd.read_csv("simulated.csv", comment="#").filter(like="out_").to_csv("bare.csv", index=False)
    assert "without their settings" in pqcn("predict", "calibrated.json", "bare.csv").stderr
    assert "chip comes before" in pqcn("calibrate", "heaters-read.csv", "out/chip.json").stderr


def test_heater_tables_take_any_unit_and_are_not_written_over(run, pqcn, example_chip):
    example_chip.save("chip.json")
    ohms = "".join(f"{name},3000\n" for name in load_stage(SAVED / "chip.stage.json").heaters)
    Path("ohms.csv").write_text("heater,resistance_ohm\n" + ohms)
    run("export chip.json --no-preview")
    run("heaters probes chip.json --drive voltage --resistances ohms.csv")
    run("virtual-lab chip.json heater_probes.csv -o mw.csv")
    run("calibrate chip.json mw.csv")
    table = pd.read_csv("mw.csv", comment="#")
    outputs = table.filter(like="out_").columns
    table[outputs] = 10 * np.log10(table[outputs])
    table.loc[66:, outputs], table.loc[3, "out_2_mW"] = np.nan, 9.9e37
    table.rename(columns=lambda name: name.replace("_mW", " (dBm)")).to_csv("dbm.csv", index=False)
    assert "row 5 out_2" in str(run("calibrate chip.json dbm.csv -o dbm.json")["notes"])
    wanted, found = (load(name).as_built.stage for name in ("calibrated.json", "dbm.json"))
    assert found.pi_power_mw == pytest.approx(wanted.pi_power_mw, rel=0.01)
    assert set(found.ratings.resistance_ohm) == {3000}
    assert "row 5: out_2 holds" in pqcn("predict", "chip.json", "dbm.csv").stderr
    for command in ("heaters probes chip.json", "settings chip.json iris"):
        assert "would be lost" in pqcn(*command.split(), "-o", "dbm.csv").stderr


def test_an_overrange_code_in_a_sweep_is_not_taken_for_light(tmp_path):
    (path := tmp_path / "sweep.csv").write_text("wavelength,1549,1550,1551\nx,-20,9.9e37,-30\n")
    assert read_sweep(path).channel("x") == pytest.approx([0.01, np.nan, 0.001], nan_ok=True)


def test_tables_measured_for_the_first_release_calibrate(run, pqcn, flowers):
    shutil.copytree(SAVED, ".", dirs_exist_ok=True)
    then = load("calibrated.json")
    run("calibrate chip.json heaters.csv -o joint.json")
    now, powers = load("joint.json"), pd.read_csv("rows.csv", comment="#")
    drives = powers[[f"{name}_mw" for name in now.as_built.stage.heaters]].to_numpy()
    expected = np.abs(now.as_built.stage.prepared(drives) @ now.input_columns.T) ** 2
    assert np.median(misfits(expected, powers.filter(like="out_").to_numpy())) < 0.03
    assert "set for another chip" in pqcn("predict", "chip.json", "rows.csv").stderr

    run("calibrate chip.json states.csv -o again.json")
    assert "again.stage.json" in pqcn("settings", "again.json", "iris").stderr
    shutil.copy("calibrated.stage.json", "again.stage.json")
    assert run("settings again.json iris")["calibrated"]
    assert np.mean(load("again.json").predict(flowers) == then.predict(flowers)) > 0.98


def test_a_facet_dies_routes_are_corrected_once(run, example_chip, lab, flowers, designed_accuracy):
    example_chip.save("chip.json")
    run("export chip.json --inputs facet --no-preview")
    load_stage("chip.stage.json").replace(offsets_rad=np.arange(5.0)).save("chip.stage.json")
    run("probes chip.json")
    run("virtual-lab chip.json probes.csv --seed 5")
    run("calibrate chip.json simulated.csv")
    assert run("settings calibrated.json iris -o rows.csv")["calibrated"]
    rows, chip = pd.read_csv("rows.csv"), load("calibrated.json")
    sizes, phases = (rows.filter(like=part).to_numpy() for part in ("_amplitude", "_rad"))
    scores = lab.powers(sizes * np.exp(1j * phases)) @ chip.readout.T
    assert np.mean(chip.classes[scores.argmax(axis=1)] == example_chip.predict(flowers)) >= 0.98
    run("virtual-lab chip.json rows.csv --seed 5 -o read.csv")
    assert run("predict calibrated.json read.csv")["accuracy"] >= designed_accuracy - 0.02


def test_the_exported_port_map_is_a_manifest(run, pqcn, example_chip, lab):
    example_chip.save("chip.json")
    run("export chip.json --inputs facet --no-preview")
    ports, at = pd.read_csv("chip.ports.csv"), np.linspace(1.51, 1.59, 81)
    ports["file"] = ports["channel"] = ""

    def sweep(row, powers_mw):
        columns = {f"{name} (mW)": values for name, values in powers_mw.items()}
        ports.loc[row.Index, "file"] = file = f"{row.label}.csv"
        pd.DataFrame({"wavelength (nm)": 1e3 * at} | columns).to_csv(file, index=False)

    read = ports.kind.eq("output") | ports.port.isin(["bar", "cross", "out"])
    ports.loc[read, "channel"] = ports.label[read]
    outputs = ports[ports.kind == "output"].sort_values("guide").label
    powers = np.abs([lab.columns(wavelength) for wavelength in at]) ** 2
    for row in ports[ports.kind == "input"].itertuples():
        sweep(row, dict(zip(outputs, powers[:, :, int(row.input)].T, strict=True)))
    for row in ports[ports.port == "in"].itertuples():
        if row.kind == "coupler":
            kappa = built_coupling(lab, row.width_um, row.gap_um, at)
            crossed = np.sin(kappa * (row.length_um + 15)) ** 2
            sweep(row, {f"{row.device}_bar": 1 - crossed, f"{row.device}_cross": crossed})
        else:
            left = 0.1 * 10 ** (-0.07e-4 * np.nan_to_num(row.length_um))
            sweep(row, {f"{row.device}_out": np.full(len(at), left)})
    ports.to_csv("chip.ports.csv", index=False)

    found = run("calibrate chip.json chip.ports.csv")
    true = np.mean(lab.builds.width_nm[0], axis=0)
    assert np.diff(load("calibrated.json").as_built.width_nm) == pytest.approx(
        np.diff(true), abs=0.7
    )
    assert any("is used as a prior" in note for note in found["notes"])
    assert found["structures"]["couplers"][0]["coupling_per_um"] == pytest.approx(
        kappa[40], rel=0.01
    )
    assert found["structures"]["loss"]["db_per_cm"] == pytest.approx(0.7, abs=0.01)
    assert read_sweep("loopback_in.csv").channel("loopback_out (mW)")[0] == 0.1
    assert not run("settings calibrated.json iris")["calibrated"]
    assert not run("verify chip.json")["violations"]
    assert "chip.ports.csv would be lost" in pqcn("export", "chip.json").stderr
