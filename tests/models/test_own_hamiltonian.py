"""A network in the user's own site order and energy unit."""

import json

import numpy as np
import pytest
from scipy import sparse

import photonic_qcn as pq
from photonic_qcn.solver.arrays import random_states

ROWS = np.array([5, 2, 6, 3, 0, 4, 1])  # where each of 2 inputs, 3 hidden sites and 2 exits goes
SITES = {"input_sites": ROWS[:2], "exit_sites": ROWS[-2:]}


@pytest.fixture
def layered(rng):
    matrix = rng.normal(size=(7, 7)) + 1j * rng.normal(size=(7, 7))
    rates = {"drain_rate": [1, 2], "dephasing": 0.3, "loss": np.linspace(0, 0.1, 7)}
    return pq.Network(matrix + matrix.conj().T, 2, 2, source_rate=1.5, **rates)


def shuffled(network, unit=1.0, offset=0.0, **options):
    matrix, loss = np.empty_like(network.hamiltonian), np.empty(7)
    matrix[np.ix_(ROWS, ROWS)], loss[ROWS] = network.hamiltonian, network.loss
    return pq.Network.from_matrix(
        unit * (matrix + offset * np.eye(7)),
        **SITES,
        drain_rate=unit * network.drain_rate,
        dephasing=unit * network.dephasing,
        loss=unit * loss,
        **options,
    )


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (25, 500), (1.6e-22, 0), (6e12, -3)])
def test_order_and_unit_change_no_probability(layered, rng, unit, offset):
    own, states = shuffled(layered, unit, offset), random_states(20, 2, rng, real=False)
    assert np.abs(own.probabilities(states) - layered.probabilities(states)).max() < 1e-10
    np.testing.assert_allclose(own.currents(states) / unit, layered.currents(states), rtol=1e-9)


def test_the_steady_state_is_qutips_in_the_users_order(layered):
    qutip = pytest.importorskip("qutip")
    own, state = shuffled(layered), np.array([0.6, 0.8j])
    source = np.zeros((8, 8), complex)
    source[1 + ROWS[:2], 0] = state
    jumps = [np.sqrt(1.5) * qutip.Qobj(source)]
    for row, decay, dephasing in zip(
        1 + ROWS, layered.site_decay, layered.site_dephasing, strict=True
    ):
        jumps += [np.sqrt(decay) * qutip.projection(8, 0, row)]
        jumps += [np.sqrt(dephasing) * qutip.projection(8, row, row)]
    expected = qutip.steadystate(qutip.Qobj(np.pad(own.hamiltonian, (1, 0))), jumps).full()
    np.testing.assert_allclose(own.steady_state(state), expected, atol=1e-9)


def test_the_gradient_and_the_site_table_keep_the_users_order(layered):
    own, slopes = shuffled(layered), np.array([[[1, 2j], [-2j, 0]], [[0, 1], [1, 3]]])
    np.testing.assert_allclose(own.gradient(slopes)[np.ix_(ROWS, ROWS)], layered.gradient(slopes))
    table = pq.site_table(own)
    assert table.names[5] == "site 5 (input 0)"
    np.testing.assert_allclose(table.drain_per_um[ROWS], pq.site_table(layered).drain_per_um)


@pytest.mark.parametrize("engine", ["lindblad", "strawberryfields"])
def test_both_engines_follow_the_users_order(layered, engine):
    layered, state = layered.replace(dephasing=0), [[0.6, 0.8j]]
    light = pq.simulate(shuffled(layered, classes=["a", "b"]), state, engine, time=1.5)
    expected = pq.simulate(layered, state, time=1.5).class_powers
    np.testing.assert_allclose(light.class_powers, expected, atol=2e-3)
    assert light.classes.tolist() == ["a", "b"]


def test_calibration_models_it_in_the_users_order(layered, rng):
    from photonic_qcn.calibration.forward.network import NetworkDevice

    own, fields = shuffled(layered), random_states(3, 2, rng, real=False)
    device = NetworkDevice(own)
    step = 1e-6 * rng.normal(size=len(device.units))
    change = own.replace(hamiltonian=device.hamiltonian(step)).probabilities(fields)
    change -= own.probabilities(fields)
    jacobian = device.respond(0 * step, fields, np.zeros(3, int), True).jacobian
    np.testing.assert_allclose(jacobian @ step, change, atol=1e-10)


def test_a_direct_chip_has_each_site_on_its_own_guide():
    chain = np.diag([0.5, 0.6, 0.4], 1) + np.diag([0.5, 0.6, 0.4], -1)
    network = pq.Network.from_matrix(
        40 * chain, input_sites=[2, 1], exit_sites=[3, 0], drain_rate=40
    )
    chip = pq.design(network, method="direct")
    states = [[1, 0], [0, 1], [1, 1j]]
    np.testing.assert_allclose(chip.class_powers(states), network.probabilities(states), atol=0.02)
    table = pq.guide_table(chip)
    assert table.sites.tolist() == [3, 2, 1, 0]
    hoppings = table.coupling_per_um / chip.sites.unit_per_um
    np.testing.assert_allclose(hoppings, [16, 24, 20], rtol=0.1)


def test_sparse_and_qutip_matrices(layered):
    qutip, matrix = pytest.importorskip("qutip"), layered.hamiltonian
    for given in (sparse.coo_array(matrix), sparse.csr_matrix(matrix), qutip.Qobj(matrix)):
        network = pq.Network.from_matrix(given, **SITES, drain_rate=1)
        np.testing.assert_array_equal(network.hamiltonian, matrix)


def test_it_is_saved_with_its_order_and_classes(layered, tmp_path):
    own = shuffled(layered, classes=["left", "right"])
    own.save(tmp_path / "network.json")
    again = pq.load(tmp_path / "network.json")
    assert again.classes == ("left", "right")
    np.testing.assert_array_equal(again.hamiltonian, own.hamiltonian)
    np.testing.assert_array_equal(again.effects(), own.effects())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"h": np.ones((3, 4))}, "square"),
        ({"h": [[0, 1], [1]]}, "square"),
        ({"h": np.triu(np.ones((3, 3)))}, "not Hermitian"),
        ({"h": sparse.eye_array(10**6)}, "limit is 2000"),
        ({"exit_sites": [0, 2]}, "site 0 is in both"),
        ({"exit_sites": [2, 3]}, "site 3, but the matrix has sites 0 to 2"),
        ({"input_sites": [-1]}, "site -1, but"),
        ({"exit_sites": [1, 1]}, "site 1 twice"),
        ({"input_sites": [0.5]}, "site numbers"),
        ({"input_sites": []}, "one or more"),
        ({"drain_rate": 0}, "above 0"),
        ({"classes": ["a", "a"]}, "2 different labels"),
        ({"classes": "ab"}, "2 different labels"),
    ],
)
def test_refusals_take_one_line(change, message):
    sound = {"h": np.ones((3, 3)), "input_sites": [0], "exit_sites": [1, 2], "drain_rate": 1}
    with pytest.raises(ValueError, match=message) as refusal:
        pq.Network.from_matrix(**sound | change)
    assert "\n" not in str(refusal.value)


def test_the_command_says_what_it_understood(pqcn):
    # Sites 1 and 2 meet the rest only through site 3, so their difference is dark.
    matrix = np.zeros((5, 5))
    matrix[3, [0, 1, 2, 4]] = 10
    np.save("h.npy", matrix + matrix.T)
    command = ["network", "h.npy", "--input-sites", "2-1", "--exit-sites", "4,0"]
    assert "--drain-rate" in pqcn(*command).stderr
    printed = pqcn(*command, "--drain-rate", 25, "--classes", "a,b").stdout
    for fact in (
        "sites 2, 1",
        "site 4 for class a",
        "2.5 mean hoppings",
        "50.0% of a random state",
    ):
        assert fact in printed
    assert "matrix's unit" in pqcn(*command, "--drain-rate", 0.01).stdout
    refused = pqcn(*command[:-1], "4,2", "--drain-rate", 25)
    assert refused.returncode and "both --input-sites and --exit-sites" in refused.stderr


def test_a_network_runs_to_a_die_and_scores_states(pqcn, tmp_path):
    matrix = np.zeros((4, 4))
    matrix[[1, 3, 1], [2, 0, 3]] = 30, 30, 4  # site 1 leaves by site 2, and site 3 by site 0
    np.savetxt("h.csv", matrix + matrix.T, delimiter=",")
    sites = ["--input-sites", "1,3", "--exit-sites", "2,0", "--classes", "up,down"]
    assert not pqcn("network", "h.csv", *sites, "--drain-rate", 25).returncode
    (tmp_path / "states.csv").write_text("a,b,label\n1,0.1j,up\n0.2,1,down\n1,0.3,up\n1,0,down\n")
    command = ["run", "network.json", "--inputs", "facet", "--json", "-o", "out"]
    scored = json.loads(pqcn(*command, "--data", "states.csv").stdout)
    assert scored["network_accuracy"] == scored["chip_accuracy"] == 0.75
    assert pq.load("out/chip.json").classes.tolist() == ["up", "down"]
    assert "site 2 for class up" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    unscored = json.loads(pqcn(*command).stdout)
    assert unscored["chip_accuracy"] is None and unscored["agreement"] > 0.99
    assert "trained already" in pqcn(*command, "--hidden", 3).stderr
