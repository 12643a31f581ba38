import json

import numpy as np
import pytest
import qutip

from photonic_qcn import Network, simulate
from photonic_qcn.solver.arrays import dagger, random_states
from photonic_qcn.solver.lyapunov import Relaxation
from tests.references import qutip_system, random_network


def disordered(seed):
    rng = np.random.default_rng(seed)
    inputs, exits = rng.integers(1, 5), rng.integers(1, 4)
    hidden = inputs + rng.integers(0, 4)
    network = random_network(
        (inputs, hidden, exits),
        rng,
        complex_hoppings=seed % 2,
        source_rate=rng.uniform(0.2, 3),
        drain_rate=rng.uniform(0.2, 3, exits),
        dephasing=rng.uniform(0, 2, hidden) * (seed % 3 > 0),
        loss=rng.uniform(0, 0.2) * (seed % 4 > 1),
    )
    return network, random_states(1, inputs, rng, real=False)[0]


@pytest.mark.parametrize("seed", range(24))
def test_steady_state_and_currents_equal_qutip(seed):
    network, state = disordered(seed)
    expected = qutip.steadystate(*qutip_system(network, state)).full()
    currents = network.drain_rate * expected.diagonal().real[-network.n_exits :]
    np.testing.assert_allclose(network.currents(state)[0], currents, rtol=0, atol=1e-10)
    np.testing.assert_allclose(network.steady_state(state), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("complex_hoppings", [False, True])
def test_a_lone_state_on_a_larger_network_equals_qutip(rng, complex_hoppings):
    network = random_network(
        (8, 15, 3), rng, complex_hoppings=complex_hoppings, drain_rate=[1, 2, 0.5]
    )
    state = random_states(1, 8, rng, real=False)[0]
    populations = qutip.steadystate(*qutip_system(network, state)).diag().real
    np.testing.assert_allclose(
        network.currents(state)[0], network.drain_rate * populations[-3:], rtol=0, atol=1e-10
    )


def test_a_lone_state_that_is_partly_dark_is_still_solved(rng):
    hamiltonian = random_network((16, 7, 3), rng).hamiltonian * (1 - np.eye(26))
    network, state = Network(hamiltonian, 16, 3), np.ones(16)
    assert network.probabilities(state).sum() == pytest.approx(1 - network.trapped(state)[0])


def test_currents_equal_the_authors_code(shared):
    for case in json.loads((shared / "reference/qcn_currents.json").read_text())["cases"]:
        network = Network(
            case["hamiltonian"], case["n_inputs"], case["n_exits"], dephasing=case["dephasing"]
        )
        np.testing.assert_allclose(
            network.currents(case["states"]), case["currents"], rtol=0, atol=1e-12
        )


@pytest.mark.parametrize("seed", range(40))
def test_effects_are_positive_and_sum_to_at_most_one(seed):
    network, _ = disordered(seed)
    effects = network.effects()
    np.testing.assert_allclose(effects, dagger(effects), atol=1e-11)
    assert np.linalg.eigvalsh(effects).min() > -1e-11
    total = np.linalg.eigvalsh(effects.sum(axis=0))
    assert total.max() < 1 + 1e-10
    assert (total.min() > 1 - 1e-10) == (not network.loss.any())


@pytest.mark.parametrize("detuning", [0, 1e-14, 1e-10, 1e-7, 1e-4])
def test_at_and_near_an_exceptional_point(detuning):
    network = Network([[0, 0.25 + detuning], [0.25 + detuning, 0]], 1, 1)
    assert network.probabilities([1])[0, 0] == pytest.approx(1, abs=1e-10)
    expected = qutip.steadystate(*qutip_system(network, np.ones(1))).full()
    np.testing.assert_allclose(network.steady_state([1]), expected, atol=1e-10)


def test_an_exceptional_point_beside_dephasing_and_a_dark_state():
    hamiltonian = np.zeros((4, 4))
    hamiltonian[0, 3] = hamiltonian[3, 0] = 0.25
    network = Network(hamiltonian, 2, 1, dephasing=0.3)
    assert network.probabilities([0.6, 0.8])[0, 0] == pytest.approx(0.36)
    assert network.trapped([0.6, 0.8])[0] == pytest.approx(0.64)


@pytest.mark.parametrize("dephasing", [0, 0.7])
def test_more_inputs_than_hidden_sites_leaves_dark_states(rng, dephasing):
    hamiltonian = random_network((10, 7, 3), rng).hamiltonian.copy()
    np.fill_diagonal(hamiltonian, 0)
    network = Network(hamiltonian, 10, 3, dephasing=dephasing)
    directions = np.linalg.svd(hamiltonian[10:17, :10])[2]
    states = random_states(5, 10, rng, real=False)
    dark_share = np.square(np.abs(states @ directions[7:].T)).sum(axis=1)

    np.testing.assert_allclose(network.trapped(states), dark_share, atol=1e-10)
    np.testing.assert_allclose(network.probabilities(states).sum(axis=1), 1 - dark_share, atol=1e-9)
    assert not network.currents(states).any()
    assert network.currents(directions[0]).sum() > 1e-3
    settled = directions[7:].T @ directions[7:] @ states[0] / np.sqrt(dark_share[0])
    density = network.steady_state(states[0])[1:11, 1:11]
    np.testing.assert_allclose(density, np.outer(settled, settled.conj()), atol=1e-4)


def test_a_dephased_island_traps():
    hamiltonian = np.zeros((5, 5))
    hamiltonian[[0, 1, 3], [2, 3, 4]] = 1
    network = Network(hamiltonian + hamiltonian.T, 2, 1, dephasing=1)
    assert network.probabilities([0.6, 0.8])[0, 0] == pytest.approx(0.64)
    assert network.trapped([0.6, 0.8])[0] == pytest.approx(0.36)


@pytest.mark.parametrize("isolated_sites", [0, 1])
def test_two_sinks_share_the_population_by_the_initial_state(isolated_sites):
    """Several steady states, and a singular Liouvillian: general solvers miss 0.6 and 0.4."""
    size = 2 + isolated_sites
    hamiltonian, sinks = np.zeros((size, size)), np.eye(size)[:2]
    hamiltonian[0, 1] = hamiltonian[1, 0] = 1
    relaxation = Relaxation(hamiltonian, sinks.sum(axis=0), np.zeros(size))
    np.testing.assert_allclose(relaxation.observables(sinks)[:, 0, 0], [0.6, 0.4], atol=1e-13)
    np.testing.assert_allclose(relaxation.trapped(size).diagonal(), [0, 0, 1][:size], atol=1e-13)


@pytest.mark.parametrize("factor", [-1, 2j, 1e-200, 1e200])
def test_a_state_is_a_ray(small_network, factor):
    state = np.array([0.6, 0.8j])
    np.testing.assert_allclose(
        small_network.currents(factor * state), small_network.currents(state)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Network([[0, 1], [2, 0]], 1, 1), r"not Hermitian: H\[0, 1\]"),
        (lambda: Network([[0, np.nan], [1, 0]], 1, 1), "row 0, column 1 is NaN"),
        (lambda: Network(np.eye(3)[:2], 1, 1), "square"),
        (lambda: Network(np.eye(3), 2, 2), "fit in the 3 sites"),
        (lambda: Network(np.eye(3), 1, 1, loss=-1), "loss must be finite and not negative"),
        (lambda: Network(np.eye(3), 1, 1, drain_rate=[1, 2]), "drain_rate must be one number or 1"),
        (lambda: Network(np.eye(3), 1, 1, dephasing=1e9), "cannot be solved accurately"),
        (lambda: Network(np.broadcast_to(0, (10**5, 10**5)), 1, 1), "limit is 2000"),
        (lambda: Network(np.eye(3), 2, 1).currents([[1, 0], [0, 0]]), "row 1 is a zero vector"),
        (lambda: Network(np.eye(3), 2, 1).currents([1, 0, 0]), "2 amplitudes each"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_network_cannot_be_changed_under_its_cached_solution(small_network):
    with pytest.raises(AttributeError, match="replace"):
        small_network.loss = 1
    with pytest.raises(ValueError, match="read-only"):
        small_network.hamiltonian[0, 0] = 1


def rescaled(network, scale):
    """The same network in another unit of time."""
    rates = ("hamiltonian", "source_rate", "drain_rate", "dephasing", "loss")
    return network.replace(**{name: scale * getattr(network, name) for name in rates})


@pytest.mark.parametrize("scale", [1e-280, 1e-200, 1e-150, 1e150, 1e200, 1e280])
@pytest.mark.parametrize("seed", [0, 1, 2, 3])
def test_the_unit_of_time_changes_nothing(seed, scale):
    network, state = disordered(seed)
    scaled, slopes = rescaled(network, scale), network.effects()
    for found, expected in (
        (scaled.effects(), network.effects()),
        (scaled.probabilities(state), network.probabilities(state)),
        (scaled.currents(state) / scale, network.currents(state)),
        (scaled.steady_state(state), network.steady_state(state)),
        (scaled.gradient(slopes) * scale, network.gradient(slopes)),
        (
            simulate(scaled, [state], time=2 / scale).class_powers,
            simulate(network, [state], time=2).class_powers,
        ),
    ):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10, equal_nan=False)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_dark_states_and_exceptional_points_at_extreme_scales(scale):
    hamiltonian = np.zeros((4, 4))
    hamiltonian[0, 3] = hamiltonian[3, 0] = 0.25
    network = rescaled(Network(hamiltonian, 2, 1, dephasing=0.3), scale)
    assert network.probabilities([0.6, 0.8])[0, 0] == pytest.approx(0.36)
    assert network.trapped([0.6, 0.8])[0] == pytest.approx(0.64)
    assert network.steady_state([0.6, 0.8])[2, 2] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("scale", [1e-200, 1e-8, 1e14, 1e200])
def test_hoppings_in_other_units_than_the_drains_are_refused(small_network, scale):
    network = small_network.replace(hamiltonian=scale * small_network.hamiltonian)
    with pytest.raises(ValueError, match="give both in the same units"):
        network.probabilities([1, 0])


@pytest.mark.parametrize("hopping", [1e-7, 1e-6, 2e10])
def test_a_truly_dark_state_is_not_taken_for_a_clash_of_units(hopping):
    """Two inputs meet at one hidden site, so half of either is dark; the exits share the rest."""
    hamiltonian = np.zeros((5, 5))
    hamiltonian[2, [0, 1, 3, 4]] = hamiltonian[[0, 1, 3, 4], 2] = hopping
    np.testing.assert_allclose(Network(hamiltonian, 2, 2).probabilities([1, 0]), 0.25, atol=1e-5)
