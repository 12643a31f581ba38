"""One simulated, mis-built die, from its export to labelled readings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from photonic_qcn import load, load_dataset
from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.lab.spectra import read_sweep
from tests.calibration.helpers import built_coupling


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


def calibrate_a_tunable_die(run, seed):
    """The commands of docs/calibrate.md; returns the accuracy on the die's readings."""
    lab = f"virtual-lab out/chip.json --seed {seed} --spread 2"
    run("heaters probes out/chip.json -o heaters.csv")
    run(f"{lab} heaters.csv -o heaters-read.csv")
    run("heaters fit out/chip.json heaters-read.csv -o calibrated.stage.json")
    run("probes out/chip.json -o probes.csv")
    run("settings out/chip.json probes.csv --probes --stage calibrated.stage.json -o states.csv")
    run(f"{lab} states.csv -o states-read.csv")
    run("calibrate out/chip.json states-read.csv -o calibrated.json")
    assert run("settings calibrated.json iris -o rows.csv")["calibrated"]
    run(f"{lab} rows.csv -o rows-read.csv")
    return run("predict calibrated.json rows-read.csv")["accuracy"]


@pytest.mark.parametrize("seed", range(3))
def test_a_tunable_die_classifies_as_designed(run, example_chip, designed_accuracy, seed):
    example_chip.save("out/chip.json")
    run("export out/chip.json --no-preview")
    assert calibrate_a_tunable_die(run, seed) >= designed_accuracy - 0.02
    run("settings out/chip.json iris -o blind.csv")
    run(f"virtual-lab out/chip.json blind.csv --seed {seed} --spread 2")
    assert run("predict out/chip.json simulated.csv")["accuracy"] < 0.8


def test_the_calibrated_chip_in_other_commands(run, pqcn, example_chip, designed_accuracy):
    example_chip.save("out/chip.json")
    run("export out/chip.json --no-preview")
    calibrate_a_tunable_die(run, 3)
    fitted = Path("calibrated.stage.json").read_bytes()
    assert "calibrated.stage.json would be lost" in pqcn("export", "calibrated.json").stderr
    assert Path("calibrated.stage.json").read_bytes() == fitted

    run("export calibrated.json -o again/chip.gds --no-preview")
    for name in ("chip.gds", "chip.ports.csv", "chip.stage.json"):
        assert Path("again", name).read_bytes() == Path("out", name).read_bytes()
    checked = run("verify calibrated.json out/chip.gds --data iris")
    assert checked["accuracy"] == pytest.approx(designed_accuracy)
    assert run("tolerance calibrated.json iris --loss 0,1 --draws 0 --jobs 1")["limits"]
    assert run("predict calibrated.json iris")["accuracy"] >= designed_accuracy - 0.02

    Path("calibrated.stage.json").rename("elsewhere.json")
    assert (
        "heaters of the default die are not" in pqcn("settings", "calibrated.json", "iris").stderr
    )
    run("probes out/chip.json --single-input -o single.csv")
    assert "only at 1550" in pqcn("settings", "out/chip.json", "single.csv", "--probes").stderr


def test_heater_tables_take_any_unit_and_are_not_written_over(run, pqcn, example_chip):
    example_chip.save("chip.json")
    run("heaters probes chip.json --virtual -o mw.csv")
    wanted = run("heaters fit chip.json mw.csv")["pi_power_mw"]
    table = pd.read_csv("mw.csv", comment="#")
    outputs = table.filter(like="out_").columns
    table[outputs] = 10 * np.log10(table[outputs])
    table.loc[190:, outputs] = np.nan
    table.rename(columns=lambda name: name.replace("_mW", " (dBm)")).to_csv("dbm.csv", index=False)
    assert run("heaters fit chip.json dbm.csv")["pi_power_mw"] == pytest.approx(wanted, rel=0.005)
    for command in (
        "heaters probes chip.json",
        "settings chip.json iris",
        "heaters fit chip.json mw.csv",
    ):
        assert "would be lost" in pqcn(*command.split(), "-o", "dbm.csv").stderr


def test_an_overrange_code_is_not_taken_for_light(run, pqcn, example_chip):
    example_chip.save("chip.json")
    run("heaters probes chip.json --virtual -o read.csv")
    table = pd.read_csv("read.csv", comment="#")
    table.loc[3, "out_2_mW"] = 9.9e37
    table.to_csv("read.csv", index=False)
    for command in ("heaters fit", "predict"):
        assert "row 5: out_2 holds" in pqcn(*command.split(), "chip.json", "read.csv").stderr
    Path("sweep.csv").write_text("wavelength,1549,1550,1551\nx,-20,9.9e37,-30\n")
    assert read_sweep("sweep.csv").channel("x") == pytest.approx([0.01, np.nan, 0.001], nan_ok=True)


def test_a_facet_dies_routes_are_corrected_once(run, example_chip, lab, flowers, designed_accuracy):
    example_chip.save("chip.json")
    run("export chip.json --inputs facet --no-preview")
    load_stage("chip.stage.json").replace(offsets_rad=np.arange(5.0)).save("chip.stage.json")
    run("probes chip.json")
    run("virtual-lab chip.json probes.csv --seed 5")
    run("calibrate chip.json simulated.csv")
    assert run("settings calibrated.json iris --stage chip.stage.json -o rows.csv")["calibrated"]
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
    assert not run("settings calibrated.json iris --stage chip.stage.json")["calibrated"]
    assert not run("verify chip.json")["violations"]
    assert "chip.ports.csv would be lost" in pqcn("export", "chip.json").stderr


def test_probes_set_through_unfitted_heaters_are_named(run, pqcn, example_chip):
    example_chip.save("chip.json")
    run("probes chip.json")
    run("settings chip.json probes.csv --probes -o states.csv")
    run("virtual-lab chip.json states.csv")
    assert "heaters that are not fitted" in pqcn("calibrate", "chip.json", "simulated.csv").stderr


def test_virtual_heaters_are_the_same_die_once_they_are_fitted(run, example_chip):
    example_chip.save("chip.json")
    run("heaters probes chip.json --virtual -o first.csv")
    first = run("heaters fit chip.json first.csv -o first.json")["pi_power_mw"]
    run("heaters probes chip.json --stage first.json --virtual -o again.csv")
    again = run("heaters fit chip.json again.csv --stage first.json")["pi_power_mw"]
    assert again == pytest.approx(first, rel=0.01)
