import json
from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import photonic_qcn as pq
from photonic_qcn.waveguides.modes import solve_modes


@pytest.fixture(scope="module")
def model(iris_split):
    training = iris_split[0]
    lattice = pq.LatticeClassifier(n_components=None, random_state=1)
    return lattice.fit(training.rows, training.labels)


@pytest.fixture(scope="module")
def chip(model):
    return pq.design(model)


def test_the_written_polygons_evolve_as_the_hamiltonian(model, chip, tmp_path):
    read_back = pq.export_chip(chip, tmp_path / "chip.gds", inputs="facet").transfer_matrix
    wanted = expm(-1j * model.hamiltonian_ * model.length_um_)
    assert np.abs(np.abs(read_back) ** 2 - np.abs(wanted) ** 2).max() < 0.003
    phases = np.add.outer(chip.lattice.exit_phases_rad, chip.lattice.entry_phases_rad)
    np.testing.assert_allclose(chip.transfer_matrix(), wanted * np.exp(1j * phases), atol=0.01)


def test_it_gives_the_models_class_powers(model, chip, iris_split):
    rows = iris_split[1].rows
    np.testing.assert_allclose(chip.class_powers(rows), model.class_powers(rows), atol=0.005)
    assert chip.n_guides == len(model.hamiltonian_)


def test_the_straight_part_is_the_hamiltonian_term_by_term(model, chip):
    profile, (start_um, end_um) = chip.profile(), chip.lattice.straight_um
    inside = (profile.z_um > start_um) & (profile.z_um < end_um)
    assert end_um - start_um > 0.3 * model.length_um_
    hoppings = -profile.coupling_per_um[inside].real
    np.testing.assert_allclose(hoppings / model.hamiltonian_.diagonal(1), 1, atol=0.01)
    offsets = profile.beta_per_um[inside].mean(axis=0) + model.hamiltonian_.diagonal()
    assert np.ptp(offsets) < 0.005 * chip.lattice.mean_hopping


def test_a_mode_solve_of_the_tabled_guides_gives_the_hopping(model, chip):
    table, stack = pq.guide_table(chip), chip.platform.process.stack()
    pair = solve_modes(stack, table.widths_um[:2], table.gaps_um[:1]).localised_per_um
    assert pair[0, 1] == pytest.approx(-model.hamiltonian_[0, 1], rel=0.03)


@pytest.mark.parametrize("dephasing_per_mm", [0, 2])
def test_the_two_engines_agree_on_it(chip, iris_split, dephasing_per_mm):
    rows = iris_split[1].rows[::6]
    exact, circuit = (
        pq.simulate(chip, rows, engine, dephasing_per_mm=dephasing_per_mm, standard_error=0.015)
        for engine in ("lindblad", "strawberryfields")
    )
    assert (
        np.abs(circuit.class_powers - exact.class_powers) <= 1e-6 + 4 * circuit.standard_error
    ).all()


def test_a_saved_chip_keeps_its_lattice(model, chip, tmp_path):
    chip.save(tmp_path / "chip.json")
    opened = pq.load(tmp_path / "chip.json")
    assert opened == chip
    np.testing.assert_array_equal(opened.lattice.hamiltonian, model.hamiltonian_)


def test_caps_are_kept_and_a_shaped_array_has_no_sites(model, plain_iris_chip):
    with pytest.raises(ValueError, match="cap is 6"):
        pq.design(model, max_guides=6)
    with pytest.raises(ValueError, match="max_length_um="):
        pq.design(model, max_length_um=200)
    with pytest.raises(ValueError, match="no guide of a shaped array is a site"):
        pq.guide_table(plain_iris_chip)


def test_the_commands_keep_the_platform_that_it_was_trained_for(pqcn):
    assert not pqcn("train", "iris", "--model", "lattice", "--platform", "soi220").returncode
    assert "on soi220" in pqcn("design", "model.json", "--sites", "sites.csv").stdout
    hoppings = -pq.load("model.json").hamiltonian_.diagonal(1)
    drawn = pd.read_csv("sites.csv")["kappa_to_next_rad_per_um"][:-1]
    np.testing.assert_allclose(drawn, hoppings, rtol=1e-3)


def test_hoppings_beyond_the_platform_are_refused(model):
    stronger = copy(model)
    stronger.lattice_ = model.lattice_.replace(hamiltonian=2 * model.hamiltonian_)
    with pytest.raises(ValueError, match="train it again with that platform="):
        pq.design(stronger)


def test_run_gives_a_small_chip_that_most_builds_keep(pqcn, tmp_path):
    result = json.loads(pqcn("run", "iris", "--model", "lattice", "--json").stdout)
    assert result["guides"] <= 9 and result["length_um"] <= 400
    assert result["yield"]["value"] >= 0.95
    assert "κ to next" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
