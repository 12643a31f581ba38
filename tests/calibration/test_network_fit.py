import pickle

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import ortho_group

from photonic_qcn import Network
from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.diagnosis import FitError
from photonic_qcn.calibration.probe_design import plan_probes
from photonic_qcn.solver.arrays import random_states
from tests.calibration.helpers import readings_of, shares
from tests.references import random_network


@pytest.fixture(scope="module")
def network():
    return random_network((5, 8, 3), np.random.default_rng(0))


def misbuilt(network, rng, spread=0.08):
    errors = np.triu(rng.standard_normal(network.hamiltonian.shape)) * (network.hamiltonian != 0)
    errors = spread * network.mean_hopping * (errors + np.triu(errors, 1).T)
    return network.replace(hamiltonian=network.hamiltonian + errors)


def refit(network, intensities, rng, **options):
    probes = plan_probes(network, **options)
    powers = intensities(probes.amplitudes)
    return calibrate(network, readings_of(probes, powers * rng.normal(1, 0.003, powers.shape), 0))


@pytest.mark.parametrize("measure", ["probabilities", "currents"])
def test_a_layered_network_is_refitted_up_to_its_hidden_rotations(network, rng, measure):
    built = misbuilt(network, rng)
    result = refit(network, getattr(built, measure), rng)
    states = random_states(300, 5, rng, real=False)
    true = built.probabilities(states)
    before = np.abs(network.probabilities(states) - true).mean()
    assert np.abs(shares(result.predict_powers(states)) - true).mean() < min(0.004, before / 5)

    hidden = network.n_hidden
    assert f"hidden layer ({hidden * (hidden - 1) // 2} angles)" in " ".join(result.ambiguities)
    turn = block_diag(np.eye(5), ortho_group.rvs(hidden, random_state=0), np.eye(3))
    turned = built.replace(hamiltonian=turn @ built.hamiltonian @ turn.T)
    assert turned.probabilities(states) == pytest.approx(true, abs=1e-8)
    assert sum(direction.determined for direction in result.directions) <= 2 * 25


def test_a_chains_intervals_hold_its_hoppings(rng):
    matrix = np.zeros((6, 6))
    line = [4, 0, 1, 2, 3, 5]
    matrix[line[:-1], line[1:]] = [0.6, -0.5, 0.8, 0.4, -0.7]
    network = Network(matrix + matrix.T + np.diag([0.3, -0.2, 0.1, 0.4, 0.1, -0.1]), 4, 2)
    held = []
    for _ in range(6):
        built = misbuilt(network, rng, 0.05)
        result = refit(network, built.probabilities, rng)
        true = built.hamiltonian[np.nonzero(np.triu(network.hamiltonian, 1))]
        table = result.estimates["network"][6:]
        held += [e.low <= value <= e.high for e, value in zip(table, true, strict=True)]
    assert np.mean(held) > 0.85
    assert "hidden layer" not in " ".join(result.ambiguities)
    assert any(direction.determined for direction in result.directions)


def test_swapped_exits_are_refused(network, rng):
    with pytest.raises(FitError, match="reversed order"):
        refit(network, lambda states: network.probabilities(states)[:, ::-1], rng)


def test_a_refitted_network_can_be_pickled(network, rng):
    result = refit(network, network.probabilities, rng)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.predict_powers(np.eye(5)) == pytest.approx(result.predict_powers(np.eye(5)))
