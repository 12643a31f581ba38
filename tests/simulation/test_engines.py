import subprocess
import sys

import numpy as np
import pytest
import qutip

from photonic_qcn import IQCClassifier, Network, blackbird_text, simulate, strawberry_program
from photonic_qcn.simulation.engines import dephased_effects
from photonic_qcn.simulation.strawberry_import import strawberry_fields
from photonic_qcn.solver.arrays import random_states
from photonic_qcn.waveguides.geometry import Geometry
from tests.references import qutip_chip, qutip_system, random_network

STATES = random_states(6, 2, np.random.default_rng(0), real=False)
ENGINES = ["lindblad", "strawberryfields"]


def photon_numbers(program):
    state = strawberry_fields().Engine("gaussian").run(program).state
    return np.square(state.means()).reshape(2, -1).sum(axis=0) / (2 * state.hbar)


def test_the_engines_agree_on_a_chip(small_network_chip, plain_iris_chip, iris_split):
    for chip, rows in ((small_network_chip, STATES), (plain_iris_chip, iris_split[1].rows)):
        core, fields = (simulate(chip, rows, engine, loss_db_per_cm=3) for engine in ENGINES)
        np.testing.assert_allclose(fields.class_powers, core.class_powers, rtol=0, atol=1e-6)
        np.testing.assert_allclose(fields.port_powers, core.port_powers, rtol=0, atol=1e-6)
        np.testing.assert_array_equal(core.labels, chip.predict(rows))


def test_the_engines_agree_on_a_dephased_chip(small_network_chip):
    core, fields = (simulate(small_network_chip, STATES, e, dephasing_per_mm=4) for e in ENGINES)
    assert 0 < fields.standard_error.max() <= 0.003
    assert (np.abs(fields.class_powers - core.class_powers) < 4 * fields.standard_error).all()
    assert np.abs(core.class_powers - small_network_chip.class_powers(STATES)).max() > 0.03


def test_a_chip_equals_mesolve(small_network_chip):
    chip = small_network_chip
    result = simulate(chip, STATES[:2], loss_db_per_cm=20, dephasing_per_mm=4)
    solve = qutip_chip(chip, 4, 20 * np.log(10) / 10 * 1e-4)
    expected = [
        solve(launch, atol=1e-12, rtol=1e-11, max_step=0.5) for launch in chip.launch(STATES[:2])
    ]
    np.testing.assert_allclose(result.port_powers, expected, rtol=0, atol=1e-6)


def test_evolving_states_and_observables_gives_the_same(small_network_chip, rng):
    weights = rng.random((5, small_network_chip.n_guides))
    together = dephased_effects(small_network_chip, 2, weights)
    np.testing.assert_allclose(
        together[:2], dephased_effects(small_network_chip, 2, weights[:2]), atol=1e-11
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_loss_is_per_centimetre(small_network_chip, engine):
    ends = {
        name: getattr(small_network_chip.geometry, name)[[0] * 4]
        for name in ("widths_um", "centres_um")
    }
    short = small_network_chip.replace(geometry=Geometry(length_um=10, **ends))
    powers = simulate(short, STATES, engine, loss_db_per_cm=1).class_powers
    np.testing.assert_allclose(powers.sum(axis=1), 0.99977, atol=1e-6)


@pytest.mark.parametrize("shape", [(2, 4, 2), (2, 22, 2)])
def test_a_network_equals_mesolve(rng, shape):
    network = random_network(
        shape, rng, complex_hoppings=True, dephasing=0.6, drain_rate=[0.7, 2], loss=0.05
    )
    hamiltonian, jumps = qutip_system(network)
    size, times = hamiltonian.shape[0], np.linspace(0, 6, 3001)
    start = qutip.Qobj(np.r_[0, STATES[0], np.zeros(size - 3)])
    watched = [qutip.projection(size, i, i) for i in (size - 2, size - 1, 0)]
    solved = qutip.mesolve(
        hamiltonian, start, times, jumps, e_ops=watched, options={"atol": 1e-11, "rtol": 1e-10}
    )
    result = simulate(network, STATES[:1], time=6)
    left = network.drain_rate * np.trapezoid(solved.expect[:2], times)
    np.testing.assert_allclose(result.class_powers[0], left, rtol=0, atol=1e-6)
    assert result.remaining[0] == pytest.approx(1 - solved.expect[2][-1], abs=1e-6)


@pytest.mark.parametrize("rates", [{}, {"loss": 0.1, "drain_rate": [0.5, 2]}])
def test_the_engines_agree_on_a_network(small_network, rates):
    core, fields = (simulate(small_network.replace(**rates), STATES, e, time=15) for e in ENGINES)
    assert fields.time == 15 and fields.remaining.max() > 0.005
    np.testing.assert_allclose(fields.class_powers, core.class_powers, rtol=0, atol=1e-3)
    np.testing.assert_allclose(fields.remaining, core.remaining, rtol=0, atol=1e-3)


def test_the_engines_agree_on_a_dephased_network(small_network):
    settings = {"dephasing": 1, "time": 4, "standard_error": 0.006}
    core, fields = (simulate(small_network, STATES, engine, **settings) for engine in ENGINES)
    assert (np.abs(fields.class_powers - core.class_powers) < 4 * fields.standard_error).all()


def test_by_default_a_network_is_read_out_when_it_is_empty(iris_qcn, iris_split):
    rows = iris_split[1].rows
    result = simulate(iris_qcn, rows)
    np.testing.assert_array_equal(result.labels, iris_qcn.predict(rows))
    np.testing.assert_allclose(result.class_powers.sum(axis=1), 1, atol=1e-9)


def test_an_iqc_is_simulated_with_dephased_qubits(iris_split):
    training, held_out = iris_split
    model = IQCClassifier(random_state=0).fit(training.rows, training.labels)
    clean, noisy = (simulate(model, held_out.rows, dephasing=rate) for rate in (0, 2))
    np.testing.assert_array_equal(clean.labels, model.predict(held_out.rows))
    assert np.abs(clean.class_powers - noisy.class_powers).max() > 1e-3


def test_the_users_program_and_its_blackbird_text_give_the_chips_powers(small_network_chip):
    program = strawberry_program(small_network_chip, STATES[0], loss_db_per_cm=5)
    expected = simulate(small_network_chip, STATES[:1], loss_db_per_cm=5).port_powers[0]
    reread = strawberry_fields().io.loads(blackbird_text(program))
    np.testing.assert_allclose(photon_numbers(program), expected, atol=1e-9)
    np.testing.assert_allclose(photon_numbers(reread), expected, atol=1e-6)


def test_a_networks_program_ends_with_the_light_in_its_taps(small_network):
    taps = photon_numbers(strawberry_program(small_network, STATES[0], time=2))[8:]
    expected = simulate(small_network, STATES[:1], time=2).class_powers[0]
    np.testing.assert_allclose(taps.reshape(-1, 2).sum(axis=0), expected, atol=1e-3)


def test_importing_strawberry_fields_leaves_the_process_as_it_was():
    script = """
import sys, warnings, scipy.integrate
from photonic_qcn.simulation.strawberry_import import strawberry_fields
before = warnings.formatwarning
assert "strawberryfields" not in sys.modules
strawberry_fields()
assert warnings.formatwarning is before
assert "pkg_resources" not in sys.modules and not hasattr(scipy.integrate, "simps")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss_db_per_cm": -1}, "gain"),
        ({"dephasing_per_mm": -1}, "not negative"),
        ({"dephasing_per_mm": 1e9}, "limit"),
        ({"dephasing_per_mm": 5000, "engine": "strawberryfields"}, "use the lindblad engine"),
        ({"dephasing": 1}, "a chip takes dephasing_per_mm"),
        ({"engine": "fock"}, "engine must be"),
    ],
)
def test_bad_settings_are_refused(small_network_chip, settings, message):
    with pytest.raises(ValueError, match=message):
        simulate(small_network_chip, STATES, **settings)


def test_a_network_refuses_a_chips_rates_and_endless_programs(small_network):
    with pytest.raises(ValueError, match="need a chip"):
        simulate(small_network, STATES, dephasing_per_mm=1)
    with pytest.raises(ValueError, match="reach"):
        simulate(small_network, STATES, "strawberryfields", time=1e7)
    with pytest.raises(ValueError, match="shorter time"):
        strawberry_program(small_network, STATES[0], time=1e9)
    with pytest.raises(ValueError, match="leave it unset"):
        simulate(small_network, STATES, time=1e300)


def test_a_default_time_that_is_too_early_for_the_label_is_refused():
    # Most of the light goes to exit 0, but so slowly that exit 1 leads for a long time.
    hamiltonian = [[0, 0, 0.005, 0], [0, 0, 0, 0.5], [0.005, 0, 0, 0], [0, 0.5, 0, 0]]
    with pytest.raises(ValueError, match="empties so slowly that 1 rows"):
        simulate(Network(hamiltonian, 2, 2), [[2, 1]], "strawberryfields")
