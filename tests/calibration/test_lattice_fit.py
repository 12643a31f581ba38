import json

import numpy as np
import pandas as pd
import pytest

import photonic_qcn as pq
from photonic_qcn.lab.probe_table import Probes
from photonic_qcn.waveguides.coupling import CouplingModel
from tests.calibration import oracle_lattice
from tests.calibration.helpers import labels_in_the_lab, readings_of, share_error


@pytest.fixture(scope="module")
def chip():
    return oracle_lattice.load()[0]


@pytest.fixture(scope="module")
def builds():
    return oracle_lattice.load()[1]


@pytest.fixture(scope="module")
def facet_die(chip, tmp_path_factory):
    path = tmp_path_factory.mktemp("die") / "chip.gds"
    return pq.export_chip(chip, path, inputs="facet", test_structures=False)


def hopping_error(lattice, true):
    return np.sqrt(np.mean(np.square(lattice.hamiltonian.diagonal(1) / true.diagonal(1) - 1)))


def virtual_hoppings(lab):
    slices, (start_um, end_um) = lab.chip.slices, lab.chip.lattice.straight_um
    couplings = CouplingModel(lab.chip.platform, lab.builds).bands(slices).couplings[0, :, 0, :-1]
    return -couplings[(slices.z_um > start_um) & (slices.z_um < end_um)].real.mean(axis=0)


@pytest.mark.parametrize("fit", [oracle_lattice.fit_at_facets, oracle_lattice.fit_through_heaters])
def test_the_oracles_readings_give_the_oracles_hamiltonian(chip, builds, fit, rng):
    covered = []
    for build in builds:
        result, true = fit(chip, build, rng), build.hamiltonian(chip)
        assert hopping_error(chip.lattice, true) > 0.02
        assert hopping_error(result.lattice, true) < 0.01
        assert np.abs(result.lattice.hamiltonian - true).max() < 0.15 * chip.lattice.mean_hopping
        bands = oracle_lattice.against_truth(result, true)
        for band, reach in zip(bands, (1, 0, 2), strict=True):
            np.testing.assert_array_equal(band[:, 0], chip.lattice.hamiltonian.diagonal(reach))
            np.testing.assert_array_equal(band[:, 2], result.lattice.hamiltonian.diagonal(reach))
            covered.extend(oracle_lattice.covered(band))
        assert (np.ptp(bands[0][:, 3:], axis=1) < 0.05 * np.abs(bands[0][:, 1])).all()
        assert result.chip.lattice == chip.lattice
    assert np.mean(covered) > 0.85


def test_only_a_facet_die_gives_every_guide_an_input(chip, facet_die, tmp_path):
    inputs = [port for port in facet_die.ports if port.kind == "input"]
    assert [(port.input, port.guide) for port in inputs] == list(enumerate([0, 2, 4, 1, 3, 5]))
    assert facet_die.stage.n_inputs == 3
    assert facet_die.fidelity > 0.999
    assert pq.verify(chip, facet_die.path).passed
    tunable = pq.export_chip(chip, tmp_path / "die.gds", test_structures=False)
    assert len(tunable.stage.heaters) == 5


@pytest.mark.parametrize("swapped", [("in3", "in4"), ("in0", "in5")])
def test_verify_sees_spare_inputs_that_are_numbered_wrongly(chip, facet_die, tmp_path, swapped):
    (tmp_path / "chip.gds").write_bytes(facet_die.path.read_bytes())
    ports = pd.read_csv(facet_die.path.with_suffix(".ports.csv"))
    rows = ports.label.isin(swapped)
    ports.loc[rows, "input"] = ports.input[rows].to_numpy()[::-1]
    ports.to_csv(tmp_path / "chip.ports.csv", index=False)
    assert "not its input's" in " ".join(pq.verify(chip, tmp_path / "chip.gds").violations)


def test_the_port_map_is_a_manifest_of_sweeps_from_every_guide(
    chip, builds, facet_die, tmp_path, rng
):
    powers, channels = builds[0].facet_powers(chip, rng), [f"ch{j} (mW)" for j in range(6)]
    for number in range(6):
        sweep = pd.DataFrame(powers[:, number], columns=channels)
        sweep.insert(0, "wavelength (nm)", 1e3 * np.array(builds[0].wavelengths_um))
        sweep.to_csv(tmp_path / f"in{number}.csv", index=False)
    ports = pd.read_csv(facet_die.path.with_suffix(".ports.csv"))
    ports["file"] = (ports.label + ".csv").where(ports.kind == "input")
    ports["channel"] = ports.guide.map(dict(enumerate(channels))).where(ports.kind == "output")
    ports.to_csv(tmp_path / "manifest.csv", index=False)
    result = pq.calibrate(chip, tmp_path)
    assert result.ports.input_gains.shape == (3, 6)
    assert hopping_error(result.lattice, builds[0].hamiltonian(chip)) < 0.01


def test_spare_inputs_may_be_left_unmeasured_but_the_chips_own_may_not(chip):
    lab, probes = pq.VirtualLab.random(chip, 2), pq.plan_probes(chip, single_input=True)
    powers = lab.measure(probes)
    powers[probes.amplitudes[:, 4] != 0] = np.nan
    fitted = pq.calibrate(chip, readings_of(probes, powers)).lattice.hamiltonian.diagonal(1)
    np.testing.assert_allclose(fitted, virtual_hoppings(lab), rtol=0.02)
    powers[probes.amplitudes[:, 1] != 0] = np.nan
    with pytest.raises(ValueError, match="lights input 1;"):
        pq.calibrate(chip, readings_of(probes, powers))


def test_outputs_in_the_wrong_order_give_no_hamiltonian(chip, builds, rng):
    probes = pq.plan_probes(chip, single_input=True, wavelengths_nm=[1530, 1570])
    powers = builds[0].facet_powers(chip, rng).reshape(-1, chip.n_guides)
    with pytest.raises(pq.FitError, match="revers"):
        pq.calibrate(chip, readings_of(probes, powers[:, ::-1]))


def test_spare_inputs_need_no_phase_for_the_chip_to_be_corrected(chip, flowers, rng):
    lab, pairs = pq.VirtualLab.random(chip, 3), pq.plan_probes(chip).amplitudes
    probes = Probes(np.r_[np.pad(pairs, ((0, 0), (0, 3))), np.eye(6)[3:]])
    result = pq.calibrate(chip, readings_of(probes, lab.measure(probes)))
    assert result.phases_known
    assert share_error(result, lab.columns(), rng) < 0.005
    labels = labels_in_the_lab(result.chip, lab.columns(), flowers)
    assert np.mean(labels == chip.predict(flowers)) > 0.97


@pytest.mark.parametrize("plan", [("probes", "--single-input"), ("heaters", "probes")])
def test_the_commands_give_the_hamiltonian(chip, facet_die, pqcn, tmp_path, plan):
    chip.save(tmp_path / "chip.json")
    if "--single-input" in plan:
        facet_die.stage.save(tmp_path / "chip.stage.json")
    assert pqcn(*plan, "chip.json", "-o", "plan.csv").returncode == 0
    assert pqcn("virtual-lab", "chip.json", "plan.csv", "--seed", 4).returncode == 0
    command = "calibrate", "chip.json", "simulated.csv"
    text = pqcn(*command, "--report", "fit.html").stdout
    for shown in (text, (tmp_path / "fit.html").read_text()):
        assert all(f"H[{i}, {j}]" in shown for i in range(6) for j in range(i, min(i + 3, 6)))
    summary = json.loads(pqcn(*command, "--json").stdout)
    fitted = np.diagonal(summary["hamiltonian"], 1)
    assert [one["fitted"] for one in summary["estimates"]["hoppings"]] == fitted.tolist()
    np.testing.assert_allclose(fitted, virtual_hoppings(pq.VirtualLab.random(chip, 4)), rtol=0.02)
    assert pqcn("settings", "calibrated.json", "iris", "-o", "rows.csv").returncode == 0
    assert pqcn("virtual-lab", "chip.json", "rows.csv", "--seed", 4).returncode == 0
    assert pqcn("predict", "calibrated.json", "simulated.csv").returncode == 0
