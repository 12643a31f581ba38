import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles

from photonic_qcn import Network, QCNClassifier, design, load, site_table, verify
from photonic_qcn.solver.arrays import random_states


@pytest.fixture(scope="module")
def chain():
    """exit 0 – input 0 – input 1 – hidden – exit 1, with hoppings of every sign and phase."""
    upper = np.diag([0.1, -0.15, 0.05, 0, 0.1]).astype(complex) / 2
    upper[[0, 0, 1, 2], [3, 1, 2, 4]] = -0.45, 0.3j, -0.5, 0.4
    return Network(upper + upper.conj().T, 2, 2, drain_rate=[1, 0.8])


@pytest.fixture(scope="module")
def chain_chip(chain):
    return design(chain, method="direct")


def test_class_powers_are_the_exit_probabilities(tmp_path, chain, chain_chip, rng):
    states = random_states(500, 2, rng, real=False)
    chain_chip.write_gds(tmp_path / "chip.gds")
    powers = chain_chip.class_powers(
        states, verify(chain_chip, tmp_path / "chip.gds").transfer_matrix
    )
    np.testing.assert_allclose(powers, chain.probabilities(states), atol=0.02)


def test_each_hopping_is_one_gap(tmp_path, chain, chain_chip):
    chain_chip.save(tmp_path / "chip.json")
    sites, profile = load(tmp_path / "chip.json").sites, chain_chip.profile()
    assert (sites.guides - sites.guides.min()).tolist() == [1, 2, 3, 0, 4]
    couplings = np.abs(profile.coupling_per_um[len(profile.z_um) // 2, sites.guides.min() :][:4])
    np.testing.assert_allclose(couplings / sites.unit_per_um, [0.45, 0.3, 0.5, 0.4], rtol=0.15)


def test_a_chain_is_trained_and_drawn():
    rows, labels = make_circles(400, noise=0.08, factor=0.5, random_state=0)
    model = QCNClassifier(topology="chain", random_state=0).fit(rows[:200], labels[:200])
    chip = design(model, method="direct")
    exits = model.network_.probabilities(model.encode(rows))
    np.testing.assert_allclose(chip.class_powers(rows), exits, atol=0.02)
    assert np.mean(chip.predict(rows[200:]) == labels[200:]) > 0.95


def test_any_other_network_gets_a_table_and_a_refusal(tmp_path, iris_qcn):
    with pytest.raises(
        ValueError, match=r"cannot hold the couplings \w+ \d–\w+ \d.*default method"
    ):
        design(iris_qcn, method="direct")
    table, hamiltonian = site_table(iris_qcn), iris_qcn.network_.hamiltonian
    table.write_csv(tmp_path / "sites.csv")
    row = (
        pd.read_csv(tmp_path / "sites.csv")
        .set_index(["site", "to_site"])
        .loc["input 1", "hidden 2"]
    )
    coupling = row["kappa_rad_per_um"] * np.cos(row["kappa_phase_rad"])
    assert coupling == pytest.approx(-table.unit_per_um * hamiltonian[1, 7])


def test_a_chain_beyond_the_caps_is_refused(chain):
    with pytest.raises(ValueError, match=r"needs \d+ guides"):
        design(chain, method="direct", max_guides=20)
