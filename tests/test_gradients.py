"""Every hand-written derivative, against central differences.

A case returns pairs of derivatives along the same directions: the analytic one and the numerical
one. Costs that exist only inside a fit are caught on their way into the optimiser, so a new one in
these fits is checked without being listed.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from scipy.optimize import minimize

import photonic_qcn as pq
from photonic_qcn.calibration.forward.array import ArrayDevice, KnownArray
from photonic_qcn.calibration.forward.launch import HeaterTree, PhaseShifters
from photonic_qcn.calibration.forward.network import NetworkDevice
from photonic_qcn.calibration.forward.readout import Constraints, ForwardModel
from photonic_qcn.calibration.heater_search import FreeArray
from photonic_qcn.calibration.multistart import robust_cost
from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.lab.probe_table import Probes
from photonic_qcn.models import costs
from photonic_qcn.models.qcn_hamiltonian import Objective, make_topology
from photonic_qcn.models.qcn_povm import KrausObjective, first_guess
from photonic_qcn.simulation.correction import Corrector
from photonic_qcn.solver.arrays import dagger, random_states
from photonic_qcn.solver.split_step import Bands, banded_gradient, evolve_banded
from tests.calibration.helpers import readings_of
from tests.references import random_network

EXAMPLE_CHIP = Path(__file__).parents[1] / "calibration/chip.json"
DRAWN_STAGE = Path(__file__).parent / "fixtures/version1/chip.stage.json"


def along(directions, function, derivative, point, step):
    """A pair for each direction, given a gradient (P,) or a Jacobian (..., P) at the point."""
    return [
        (
            derivative @ one,
            (function(point + step * one) - function(point - step * one)) / (2 * step),
        )
        for one in directions
    ]


def of_cost(cost, point, rng, step=1e-6, value=None):
    """One pair, over four random directions, so that no chance small derivative decides."""
    directions = rng.normal(size=(4, len(point)))
    value = value or (lambda at: cost(at)[0])
    return [np.transpose(along(directions, value, cost(point)[1], point, step))]


def of_fit(fit, n_costs, rng, step=1e-6, while_checking=nullcontext):
    """Pairs for each cost that `fit` minimises, away from its start, where limits are violated."""
    pairs, names = [], set()

    def checked(cost, start, **options):
        names.add(cost.__qualname__)
        with while_checking():
            pairs.extend(of_cost(cost, start + 0.3 * rng.normal(size=len(start)), rng, step))
        return minimize(cost, start, **options)

    with patch("scipy.optimize.minimize", checked):
        fit()
    assert len(names) == n_costs
    return pairs


def complex_normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def split_step(n_columns, rng):
    shape, weights = (1, 5, 3, 6), complex_normal(rng, 1, 6, n_columns)
    columns = complex_normal(rng, 6, n_columns)

    def cost(flat):
        bands = Bands(flat[:30].reshape(1, 5, 6), flat[30:].view(complex).reshape(shape))
        final = evolve_banded(bands, -0.8, columns)
        gradient = banded_gradient(bands, -0.8, final, weights)
        flat_gradient = np.r_[gradient.diagonal.ravel(), gradient.couplings.ravel().view(float)]
        return np.vdot(weights, final).real, flat_gradient

    return of_cost(cost, 0.05 * rng.normal(size=210), rng)


def network_effects(rng, **rates):
    network = random_network((3, 4, 2), rng, complex_hoppings=True, **rates)
    weights, changes = (
        m + dagger(m) for m in (complex_normal(rng, n, k, k) for n, k in [(2, 3), (6, 9)])
    )

    def cost(sizes):
        moved = network.replace(hamiltonian=network.hamiltonian + np.tensordot(sizes, changes, 1))
        gradient = np.tensordot(changes.conj(), moved.gradient(weights)).real
        return np.vdot(weights, moved.effects()).real, gradient

    return of_cost(cost, np.zeros(len(changes)), rng)


def hamiltonian_training(name, dephasing, rng):
    states, labels = random_states(20, 3, rng, real=False), rng.integers(2, size=20)
    entropy = costs.cross_entropy(states, labels, 10, 0.1)
    cost = {
        "cross-entropy": entropy,
        "squared error": costs.squared_error(states, labels, 2),
        "dwell price": costs.with_dwell_price(entropy, 1e-3),
        "effect distance": costs.effect_distance(random_network((3, 4, 2), rng).effects()),
    }[name]
    objective = Objective(make_topology("layered", 3, 4, 2), cost, dephasing)
    point = 0.5 * rng.normal(size=len(objective.topology.rows))
    return of_cost(objective.value_and_gradient, point, rng, value=objective.value)


def kraus_training(count, n_classes, rng):
    states, labels = random_states(count, 6, rng, real=True), np.arange(count) % n_classes
    objective = KrausObjective(states, labels, n_classes, 10, 0.1)
    point = first_guess(states, labels, n_classes, rng)

    def in_double_precision(parameters):
        kraus = objective.kraus(parameters)
        return costs.cross_entropy(states, labels, 10, 0.1).evaluate(dagger(kraus) @ kraus)[0]

    point += rng.normal(size=point.shape)
    return of_cost(objective.value_and_gradient, point, rng, 1e-5, in_double_precision)


def iqc_training(loading, dephasing, step, rng):
    model = pq.IQCClassifier(loading, dephasing=dephasing, max_iter=3, random_state=0)
    rows, labels = rng.normal(size=(60, 3)), np.arange(60) % 3
    return of_fit(lambda: model.fit(rows, labels), 1 if loading == "amplitude" else 2, rng, step)


def design_on_effects(rng):
    network = random_network((2, 4, 2), np.random.default_rng(2), complex_hoppings=True)
    too_steep = partial(patch, "photonic_qcn.synthesis.shape.MAX_SLOPE", 0.01)
    return of_fit(lambda: pq.design(network), 2, rng, 1e-7, too_steep)


def design_on_rows(is_real, rng):
    states = random_states(50, 2, rng, real=is_real)
    labels = np.abs(states[:, 0] + states[:, 1]) > 1
    model = pq.QCNClassifier(encoding="raw", random_state=0).fit(states, labels)
    # Differences over so small a step need double precision.
    with patch("photonic_qcn.synthesis.yield_tuning._BUILD_PRECISION", np.float64):
        return of_fit(lambda: pq.design(model, X=states, for_yield=True), 2, rng, 1e-7)


def correction(rng):
    chip = pq.load(EXAMPLE_CHIP)
    states = random_states(200, 5, rng, real=False)
    with patch("photonic_qcn.simulation.correction._likely_states", return_value=(states, "")):
        corrector = Corrector(chip, None, noise=0.2, model_error=0.2, rng=rng)
    array = complex_normal(rng, 1, 9, 5)

    def cost(point):
        misfit, variance, gradient = corrector.errors(array, point[None])
        return misfit[0] + variance[0], gradient[0]

    return of_cost(cost, 0.3 * rng.normal(size=2 * 5 * 5 + 3 * 9), rng)


def heater_readings(rng):
    chip = pq.load(EXAMPLE_CHIP)
    die = pq.VirtualDie.random(chip, load_stage(DRAWN_STAGE).replace(lanes=np.roll(range(5), 1)))
    stage, powers = die.stage.replace(ground_share=0.01), 300 * rng.random((12, 9))
    readings = readings_of(Probes(stage.prepared(powers)), die.measure(powers))
    return chip.input_columns, stage, replace(readings, drives=powers)


def heater_search(rng):
    columns, stage, readings = heater_readings(rng)
    problem = FreeArray(stage, columns, readings.drives, readings.powers)
    start = problem.first_guess(np.arange(12))
    return of_cost(problem.cost, start + 0.05 * rng.normal(size=len(start)), rng)


def heater_model(rng):
    columns, stage, readings = heater_readings(rng)
    return ForwardModel(KnownArray(columns), readings, None, HeaterTree(stage))


def shifter_model(rng):
    phases, columns = rng.uniform(0, 6, (12, 5)), complex_normal(rng, 9, 5)
    probes = Probes((rng.random((12, 5)) < 0.7) * np.exp(1j * phases))
    readings = replace(readings_of(probes, rng.random((12, 9))), drives=phases)
    return ForwardModel(KnownArray(columns), readings, None, PhaseShifters(phases))


def array_model(rng):
    chip = pq.load(EXAMPLE_CHIP)
    probes = pq.plan_probes(chip, wavelengths_nm=[1530])
    device = ArrayDevice(chip, np.unique(probes.wavelengths_um))
    return ForwardModel(device, readings_of(probes, pq.VirtualLab.random(chip, 5).measure(probes)))


def network_model(rng):
    network = random_network((2, 4, 2), rng, complex_hoppings=True, dephasing=0.3, loss=0.05)
    probes, device = pq.plan_probes(network), NetworkDevice(network)
    size = sum(prior.size for prior in device.priors.values())
    constraints = Constraints(rng.normal(size=(3, size)), rng.normal(size=3))
    readings = readings_of(probes, network.probabilities(probes.amplitudes), 0)
    return ForwardModel(device, readings, constraints)


def readings_jacobian(make_model, step, rng):
    model = make_model(rng)
    point = 0.3 * rng.normal(size=model.size) * model.prior_sigmas().clip(max=1)
    jacobian = model.predict(point, fine=True).jacobian
    return along(
        np.eye(model.size), lambda at: model.predict(at, fine=True).readings, jacobian, point, step
    )


def robust_calibration(rng):
    model = network_model(rng)
    sigmas = model.prior_sigmas().clip(0.1, 1)

    def cost(parameters):
        value, half_gradient, _ = robust_cost(model, sigmas, parameters)
        return value, 2 * half_gradient

    return of_cost(cost, 0.01 * np.abs(rng.normal(size=model.size)), rng, 1e-7)


def priors(rng):
    model = network_model(rng)

    def cost(parameters):
        chi_squared, half_gradient, _ = model.prior_terms(parameters, np.ones(model.size))
        return chi_squared, 2 * half_gradient

    return of_cost(cost, rng.normal(size=model.size), rng)


# Each case, and the largest error as a share of the derivative.
CASES = {
    "split step": (partial(split_step, 2), 1e-5),
    "split step, in blocks of columns": (partial(split_step, 37), 1e-5),
    "network": (network_effects, 1e-5),
    "network, dephased and lossy": (
        partial(network_effects, dephasing=[0, 0.5, 1, 2], loss=0.1, drain_rate=[0.4, 2]),
        1e-5,
    ),
    **{
        f"{name}, dephasing {rate}": (partial(hamiltonian_training, name, rate), 1e-5)
        for name in ("cross-entropy", "squared error", "dwell price", "effect distance")
        for rate in (0, 0.4)
    },
    "Kraus operators": (partial(kraus_training, 20, 2), 1e-4),
    "Kraus operators, in blocks of rows": (partial(kraus_training, 9000, 5), 1e-4),
    "IQC-AIL": (partial(iqc_training, "amplitude", 0, 1e-6), 1e-5),
    "IQC": (partial(iqc_training, "hamiltonian", 0, 1e-2), 2e-3),  # its sines are single precision
    "IQC, dephased": (partial(iqc_training, "hamiltonian", 0.3, 1e-6), 1e-4),
    "design on effects": (design_on_effects, 1e-4),
    "design and yield tuning on real rows": (partial(design_on_rows, True), 1e-4),
    "design and yield tuning on complex rows": (partial(design_on_rows, False), 1e-4),
    "correction": (correction, 1e-5),
    "heater search": (heater_search, 1e-5),
    "readings through heaters": (partial(readings_jacobian, heater_model, 1e-6), 1e-5),
    "readings through phase shifters": (partial(readings_jacobian, shifter_model, 1e-6), 1e-5),
    "Cauchy loss": (robust_calibration, 1e-5),
    "priors": (priors, 1e-5),
    "readings of a network": (partial(readings_jacobian, network_model, 1e-5), 1e-6),
    # This Jacobian is approximate by design; it only steers the fit and sizes its intervals.
    "readings of an array": (partial(readings_jacobian, array_model, 1e-4), 0.04),
}


@pytest.mark.parametrize("name", CASES)
def test_derivatives_equal_finite_differences(name, rng):
    case, tolerance = CASES[name]
    pairs = case(rng)
    assert max(np.abs(numerical).max() for _, numerical in pairs) > 1e-4
    for analytic, numerical in pairs:
        assert np.abs(analytic - numerical).max() <= tolerance * np.abs(numerical).max() + 1e-9
