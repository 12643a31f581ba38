import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from photonic_qcn.calibration.heaters import fit_heaters, heater_probes
from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.lab.virtual import VirtualDie
from photonic_qcn.layout.export import default_stage
from photonic_qcn.solver.arrays import random_states
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations


@pytest.fixture(scope="module")
def iris_stage(iris_chip):
    return default_stage(iris_chip)


def fidelities(wanted, delivered):
    return np.abs(np.sum(wanted.conj() * delivered, axis=1)) ** 2


def test_settings_invert_the_tree_with_phases_within_one_turn(iris_stage, rng):
    stage = iris_stage.replace(offsets_rad=rng.uniform(0, 7, 9), lanes=np.array([4, 0, 1, 2, 3]))
    states = np.r_[np.eye(5), random_states(200, 5, rng, real=False)]
    assert fidelities(states, stage.prepared(stage.powers_mw(states))).min() > 0.9999
    assert 0 <= stage.phases_rad(states).min() <= stage.phases_rad(states).max() <= 2 * np.pi


@pytest.mark.parametrize("seed", range(5))
def test_a_virtual_die_classifies_once_its_heaters_are_calibrated(seed, iris_chip, iris_stage):
    rng, (rows, truth) = np.random.default_rng(seed), load_iris(return_X_y=True)
    die, states = VirtualDie.random(iris_chip, iris_stage, rng), iris_chip.input_amplitudes(rows)
    probes = heater_probes(iris_stage, None, rng)
    fitted = fit_heaters(iris_chip, iris_stage, probes, die.measure(probes, rng)).stage

    def accuracy(stage, gains):
        outputs = die.measure(stage.powers_mw(states), rng) / gains
        return np.mean((outputs @ iris_chip.readout.T).argmax(axis=1) == truth)

    designed = np.mean(iris_chip.class_powers(rows).argmax(axis=1) == truth)
    assert accuracy(iris_stage, 1) < 0.8 < designed - 0.02 <= accuracy(fitted, fitted.output_gains)
    assert fidelities(states, die.stage.prepared(fitted.powers_mw(states))).min() > 0.999
    np.testing.assert_allclose(fitted.pi_power_mw, die.stage.pi_power_mw, rtol=0.01)


def test_a_misbuilt_array_does_not_bias_the_efficiencies(iris_chip, iris_stage, rng):
    builds = ProcessDeviations(width_nm=5 + rng.normal(0, 4, iris_chip.n_guides), thickness_nm=5)
    built = CouplingModel(iris_chip.platform, builds).transfer_matrices(iris_chip.slices)[0]
    die = VirtualDie.random(iris_chip, iris_stage, rng, transfer=built)
    probes = heater_probes(iris_stage, None, rng)
    fit = fit_heaters(iris_chip, iris_stage, probes, die.measure(probes, rng))
    assert fit.residual < 0.01
    assert fit.array_overlap < 0.999
    np.testing.assert_allclose(fit.stage.pi_power_mw, die.stage.pi_power_mw, rtol=0.01)


def test_a_cyclic_port_order_survives_calibration(cyclic_chip, die, rng):
    virtual = VirtualDie.random(cyclic_chip, die.stage, rng)
    probes, states = heater_probes(die.stage, None, rng), random_states(50, 3, rng, real=False)
    fitted = fit_heaters(cyclic_chip, die.stage, probes, virtual.measure(probes, rng)).stage
    assert fidelities(states, virtual.stage.prepared(fitted.powers_mw(states))).min() > 0.998


@pytest.mark.parametrize("fault", ["swapped heaters", "dead heater", "reversed outputs", "few"])
def test_bad_measurements_are_refused(fault, iris_chip, iris_stage, rng):
    die, probes = VirtualDie.random(iris_chip, iris_stage, rng), heater_probes(iris_stage, 100, rng)
    applied = {
        "swapped heaters": probes[:, [5, 1, 2, 3, 4, 0, 6, 7, 8]],
        "dead heater": probes * (np.arange(9) != 6),
    }
    outputs = die.measure(applied.get(fault, probes), rng)
    outputs = outputs[:, ::-1] if fault == "reversed outputs" else outputs
    rows = slice(30 if fault == "few" else None)
    reason = {"dead heater": "heater P2", "few": "too few"}.get(fault, "its own column")
    with pytest.raises(ValueError, match=reason):
        fit_heaters(iris_chip, iris_stage, probes[rows], outputs[rows])


def test_from_export_to_calibrated_settings(pqcn, iris_chip):
    iris_chip.save("chip.json")
    assert "default die" in pqcn("settings", "chip.json", "iris").stderr
    exported = json.loads(pqcn("export", "chip.json", "--name", "Bristol", "--json").stdout)
    assert exported["files"][-1] == "chip.png"
    assert (
        json.loads(pqcn("verify", "chip.gds", "--data", "iris", "--json").stdout)["accuracy"] > 0.9
    )
    assert "Uncalibrated" in pqcn("settings", "chip.json", "iris", "-o", "before.csv").stdout
    pqcn("heaters", "probes", "chip.json", "--virtual", "-o", "probes.csv")
    assert pqcn("heaters", "fit", "chip.json", "probes.csv", "-o", "fit.json").returncode == 0
    pqcn("settings", "chip.json", "iris", "--stage", "fit.json", "-o", "after.csv")
    before, after, stage = (
        pd.read_csv("before.csv"),
        pd.read_csv("after.csv"),
        load_stage("fit.json"),
    )
    assert (set(before.status), set(after.status)) == ({"uncalibrated"}, {"calibrated"})
    delivered = stage.prepared(after[[f"{name}_mw" for name in stage.heaters]].to_numpy())
    assert fidelities(iris_chip.input_amplitudes(load_iris().data), delivered).min() > 0.99


def test_settings_for_facets_and_probe_tables(pqcn, cyclic_chip):
    cyclic_chip.save("chip.json")
    pqcn("export", "chip.json", "--inputs", "facet", "--no-preview")
    table = {
        f"{name}_{i}": [3 * (i == 0) + 4 * (i == 2), 1]
        for name in ("amp", "phase")
        for i in range(3)
    }
    pd.DataFrame(table).to_csv("probes.csv", index=False)
    pqcn("settings", "chip.json", "probes.csv", "--probes", "-o", "light.csv")
    assert pd.read_csv("light.csv").filter(like="amplitude").iloc[0].tolist() == [3, 0, 4]
    assert "no heaters" in pqcn("heaters", "probes", "chip.json").stderr


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("export", "chip.json", "-o", "chip.txt"), "must end in .gds or .oas"),
        (("export", "chip.json", "--die-um", "big"), "such as 3000x2500"),
        (("export", "chip.json", "--die-um", "20000x100"), "design area"),
        (("export", "chip.json", "--coupler-cell", "gc"), "both its file"),
        (("export", "."), "there is no file ."),
        (("export", "recipe.toml"), "design.0.bias: unknown key"),
        (("settings", "chip.json", "iris", "--stage", "other.json"), "another chip"),
    ],
)
def test_bad_input_gets_one_line(arguments, reason, pqcn, cyclic_chip, iris_stage, tmp_path):
    cyclic_chip.save("chip.json")
    iris_stage.save("other.json")
    (tmp_path / "recipe.toml").write_text('[[design]]\nchip = "chip.json"\nbias = 3\n')
    result = pqcn(*arguments)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert reason in result.stderr
    assert len(list(tmp_path.iterdir())) == 3
