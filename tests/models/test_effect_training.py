import numpy as np
import pytest
import qutip
from sklearn import datasets

from photonic_qcn import IQCClassifier, QCNClassifier, fit_effects
from photonic_qcn.models import costs
from photonic_qcn.models.qcn_povm import (
    KrausObjective,
    first_guess,
    least_rank,
    naimark_network,
)
from photonic_qcn.solver.arrays import dagger, random_states
from tests.references import qutip_system


def random_kraus(n_classes, n_inputs, rng, unevenness=0.0):
    shape = (n_classes, least_rank(n_classes, n_inputs), n_inputs)
    free = rng.normal(size=shape) * np.exp(unevenness * rng.normal(size=(*shape[:2], 1)))
    return np.linalg.qr(free.reshape(-1, n_inputs))[0].reshape(shape)


@pytest.mark.parametrize("unevenness", [0, 1, 4])
@pytest.mark.parametrize(
    ("n_classes", "n_inputs"),
    [(2, 1), (2, 2), (2, 16), (3, 9), (4, 13), (10, 2), (10, 13), (40, 9)],
)
def test_the_built_network_is_layered_and_has_the_effects(rng, n_classes, n_inputs, unevenness):
    kraus = random_kraus(n_classes, n_inputs, rng, unevenness)
    network = naimark_network(kraus, rng)
    np.testing.assert_allclose(network.effects(), dagger(kraus) @ kraus, atol=1e-5)
    outer = np.r_[:n_inputs, -n_classes:0]
    assert not network.hamiltonian[np.ix_(outer, outer)].any()


@pytest.mark.parametrize("ranks", [(1, 1), (7, 1), (2, 2, 2), (5, 0, 1)])
def test_projectors_leave_no_dark_state(rng, ranks):
    basis = np.linalg.qr(rng.normal(size=(sum(ranks),) * 2))[0]
    effects = np.array([part.T @ part for part in np.split(basis, np.cumsum(ranks)[:-1])])
    np.testing.assert_allclose(fit_effects(effects).effects(), effects, atol=1e-6)


def test_qutip_finds_the_built_networks_currents_in_the_wanted_ratio(rng):
    kraus, state = random_kraus(3, 3, rng), random_states(1, 3, rng, real=False)[0]
    system = qutip_system(naimark_network(kraus, rng), state)
    currents = qutip.steadystate(*system).diag().real[-3:]
    wanted = np.square(np.abs(kraus @ state)).sum(axis=1)
    np.testing.assert_allclose(currents / currents.sum(), wanted, atol=1e-7)


@pytest.mark.parametrize(("count", "n_classes"), [(20, 2), (9000, 5)])
def test_the_kraus_cost_is_the_effects_cost_with_its_gradient(rng, count, n_classes):
    states, labels = random_states(count, 6, rng, real=True), np.arange(count) % n_classes
    objective = KrausObjective(states, labels, n_classes, 10, 0.1)
    point = first_guess(states, labels, n_classes, rng)
    point += rng.normal(size=point.shape)
    value, gradient = objective.value_and_gradient(point)

    def exact(parameters):
        kraus = objective.kraus(parameters)
        return costs.cross_entropy(states, labels, 10, 0.1).evaluate(dagger(kraus) @ kraus)[0]

    assert value == pytest.approx(exact(point), rel=1e-6)  # it works in single precision
    change = 1e-5 * rng.normal(size=point.shape)
    expected = (exact(point + change) - exact(point - change)) / 2
    assert gradient @ change == pytest.approx(expected, rel=1e-4)


def test_the_default_reaches_the_cost_that_a_long_search_of_hamiltonians_does():
    rows, labels = datasets.load_iris(return_X_y=True)
    default = QCNClassifier(random_state=0).fit(rows, labels)
    searched = QCNClassifier(13, tol=1e-5, max_iter=1000, random_state=0).fit(rows, labels)
    cost = costs.cross_entropy(default.encode(rows), labels, default.gain, default.alpha)
    reached = cost.evaluate(default.network_.effects())[0]
    assert reached == pytest.approx(searched.loss_curve_[-1], rel=0.01)


def test_too_large_a_network_is_refused_before_training(rng):
    with pytest.raises(ValueError, match="sites and the limit is 2000"):
        QCNClassifier(n_components=None).fit(rng.normal(size=(30, 1500)), np.arange(30) % 2)


@pytest.mark.parametrize(("kind", "common"), [(QCNClassifier, 2000), (IQCClassifier, 60_000)])
def test_a_rare_class_that_stands_apart_is_learnt(rng, kind, common):
    def table(sizes):
        labels = np.repeat([0, 1, 2], sizes)
        return rng.normal(size=(len(labels), 4)) + np.diag([0, 1, 5, 0])[labels], labels

    model = kind(random_state=0).fit(*table([common, common, 30]))
    assert model.score(*table([0, 0, 500])) > 0.7


@pytest.mark.parametrize("seed", range(5))
def test_the_built_network_empties_quickly(seed):
    rows, labels = datasets.load_breast_cancer(return_X_y=True)
    model = QCNClassifier(random_state=seed).fit(rows, labels)
    dwell_times = 1 / model.network_.currents(model.encode(rows)).sum(axis=1) - 1
    assert dwell_times.max() < 3 * len(model.network_.hamiltonian)


def test_effects_of_low_rank_get_a_small_network(rng):
    vectors = np.linalg.qr(rng.normal(size=(30, 12)))[0]
    assert fit_effects(vectors[:, :, None] * vectors[:, None]).n_hidden < 300  # 30 × 2 × 12 at full
