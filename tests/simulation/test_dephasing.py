"""Dephasing in a lab's terms: on a lattice, on all sites, from rough guides and broad sources."""

import numpy as np
import pytest
import qutip

import photonic_qcn as pq
from photonic_qcn.simulation.roughness import RoughDies, width_noise_dephasing_per_mm
from photonic_qcn.solver.arrays import expectations, random_states
from tests.simulation.rough_guides import mean_changes, rough_transfers


@pytest.fixture(scope="module")
def lattice(iris_split):
    return pq.LatticeClassifier(random_state=0).fit(iris_split[0].rows, iris_split[0].labels)


@pytest.fixture(scope="module")
def chip(lattice):
    return pq.design(lattice)


def test_a_dephased_lattice_equals_mesolve(lattice, flowers):
    sites, rate = lattice.lattice_, 0.004
    launched = np.zeros(sites.n_sites, complex)
    state = lattice.encoding_.encode(flowers[70])[0]
    launched[sites.input_sites] = state * np.exp(1j * sites.launch_phases_rad)
    jumps = [np.sqrt(rate) * qutip.fock_dm(sites.n_sites, i) for i in range(sites.n_sites)]
    final = qutip.mesolve(
        qutip.Qobj(sites.hamiltonian), qutip.Qobj(launched), [0, sites.length_um], jumps
    ).final_state
    powers = pq.simulate(lattice, flowers[70], dephasing=rate).class_powers[0]
    np.testing.assert_allclose(powers, sites.readout @ final.diag().real, atol=1e-5)


def test_a_lattice_and_its_chip_share_one_rate_in_both_units(lattice, chip, flowers):
    per_mm = 1e3 * np.abs(lattice.hamiltonian_.diagonal(1)).mean()
    of_model, of_chip = (
        pq.tolerance(one, flowers, sweeps={"dephasing": None}, draws=0).sweeps["dephasing"]
        for one in (lattice, chip)
    )
    assert (of_model.unit, of_model.equivalent.unit) == ("mean hoppings", "per mm")
    assert of_model.equivalent.of(1) == pytest.approx(per_mm)
    assert of_chip.equivalent.of(per_mm) == pytest.approx(1)
    assert "per mm" in of_chip.describe() and "mean hoppings" in of_chip.describe()
    # The fans are longer than their share of the evolution.
    ratio = of_chip.limits[1] / (of_model.limits[1] * per_mm)
    assert 0.8 * lattice.length_um_ / chip.length_um < ratio < 1


def test_both_engines_agree_on_a_dephased_lattice_chip(chip, flowers):
    exact, sampled = (
        pq.simulate(chip, flowers[::30], engine, dephasing_per_mm=2, standard_error=0.015)
        for engine in ("lindblad", "strawberryfields")
    )
    assert (np.abs(exact.class_powers - sampled.class_powers) < 4 * sampled.standard_error).all()
    assert np.abs(exact.class_powers - chip.class_powers(flowers[::30])).max() > 0.05


def test_rough_guides_average_to_the_converted_dephasing(chip, flowers, rng):
    found, expected = mean_changes(chip, flowers[::15], 7, 2, 1600, rng)
    assert np.linalg.norm(found - expected) < 0.15 * np.linalg.norm(expected)  # 3 sampling errors


@pytest.mark.parametrize("correlation_um", [2, 60])
def test_rough_dies_scatter_as_those_solved_by_brute_force(chip, correlation_um, flowers, rng):
    smooth, states = chip.class_powers(flowers), chip.input_amplitudes(flowers)
    transfers = rough_transfers(chip, 4, correlation_um, 600, rng)
    expected = np.std([chip.class_powers(flowers, one) - smooth for one in transfers])
    effects = RoughDies(chip, correlation_um, rng).effects(4)
    found = np.std([expectations(one, states) - smooth for one in effects])
    assert found == pytest.approx(expected, rel=0.15)


def test_slow_width_noise_is_not_called_dephasing(chip, flowers):
    with pytest.raises(ValueError, match="not dephasing"):
        width_noise_dephasing_per_mm(chip, 2, 100)
    study = pq.tolerance(
        chip, flowers, sweeps={"width_noise": [2]}, noise_correlation_um=100, draws=0
    )
    assert study.sweeps["width_noise"].equivalent is None


def test_a_broad_source_adds_the_powers_of_its_wavelengths(plain_iris_chip, rng):
    chip, rows = plain_iris_chip, rng.normal([6, 3, 4.9, 1.6], 0.3, (3000, 4))
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    transfers = chip.transfer_matrix(1.55 + nodes * 0.030 / np.sqrt(8 * np.log(2)))
    powers = np.tensordot(weights, [chip.class_powers(rows, one) for one in transfers], 1)
    labels = chip.predict(rows)
    changed = np.mean(chip.classes[powers.argmax(axis=1)] != labels)
    sweep = pq.tolerance(chip, rows, labels, sweeps={"bandwidth": [30]}, draws=0).sweeps[
        "bandwidth"
    ]
    assert changed > 0.003 and sweep.costs[1].value == pytest.approx(changed, abs=0.0007)


def test_all_sites_are_dephased_on_both_engines_in_any_site_order(small_network, rng):
    order, states = rng.permutation(8), random_states(3, 2, rng, real=False)
    places = np.argsort(order)
    shuffled = pq.Network.from_matrix(
        small_network.hamiltonian[np.ix_(order, order)],
        input_sites=places[:2],
        exit_sites=places[6:],
        drain_rate=1,
    )
    settings = {"dephasing": 1.0, "time": 3}
    hidden = pq.simulate(small_network, states, **settings).class_powers
    exact = pq.simulate(small_network, states, dephased_sites="all", **settings).class_powers
    sampled = pq.simulate(
        shuffled, states, "strawberryfields", dephased_sites="all", standard_error=0.008, **settings
    )
    assert (np.abs(sampled.class_powers - exact) < 4 * sampled.standard_error + 0.002).all()
    assert np.abs(exact - hidden).max() > 0.03


@pytest.mark.parametrize("own", [0, 0.5])
def test_a_sweep_of_all_sites_adds_to_the_hidden_sites_own_rate(own, small_network, rng):
    network, states = small_network.replace(dephasing=own), rng.normal(size=(500, 2))
    study = pq.tolerance(network, states, sweeps={"dephasing": [2]}, dephased_sites="all")
    rates = network.site_dephasing + 2 * network.mean_hopping
    before, after = (
        n.probabilities(states).argmax(axis=1) for n in (network, network.replace(dephasing=rates))
    )
    assert study.sweeps["dephasing"].costs[1].value == pytest.approx(np.mean(before != after))
    assert (before != after).any()


def test_a_network_without_hidden_sites_is_dephased_on_all():
    network = pq.Network([[0, 1, 2], [1, 0, 0], [2, 0, 0]], 1, 2)
    assert "all sites" in pq.tolerance(network, [[1.0]]).sweeps["dephasing"].title
    with pytest.raises(ValueError, match="no hidden sites"):
        pq.simulate(network, [1], dephasing=1, dephased_sites="hidden")
