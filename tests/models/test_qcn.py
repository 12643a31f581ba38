import json

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from photonic_qcn import IQCClassifier, QCNClassifier, fit_effects, load
from photonic_qcn.models import costs
from photonic_qcn.models.qcn_hamiltonian import Objective, make_topology
from photonic_qcn.solver.arrays import random_states
from tests.references import random_network

IRIS = datasets.load_iris(return_X_y=True)


def xor():
    rng = np.random.default_rng(0)
    corners = rng.choice([-1, 1], (300, 2))
    return corners + 0.3 * rng.normal(size=corners.shape), corners.prod(axis=1)


@parametrize_with_checks([QCNClassifier(n_starts=1, max_iter=40)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("table", "least"),
    [
        (IRIS, 0.95),
        (datasets.load_wine(return_X_y=True), 0.97),
        (datasets.load_breast_cancer(return_X_y=True), 0.96),
        (xor(), 0.98),
        (datasets.make_circles(300, noise=0.08, factor=0.5, random_state=0), 0.98),
    ],
    ids=["iris", "wine", "breast cancer", "xor", "circles"],
)
def test_default_five_fold_accuracy(table, least):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(QCNClassifier(random_state=0), *table, cv=folds).mean() >= least


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(RobustScaler(), QCNClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"qcnclassifier__alpha": [1000, 0.05]}, cv=3).fit(*IRIS)
    assert search.best_params_ == {"qcnclassifier__alpha": 0.05}


@pytest.mark.parametrize("n_hidden", ["auto", 6])
def test_inputs_and_exits_couple_only_to_hidden_sites(n_hidden):
    network = QCNClassifier(n_hidden, random_state=0).fit(*IRIS).network_
    outer = np.r_[: network.n_inputs, -network.n_exits : 0]
    block = network.hamiltonian[np.ix_(outer, outer)]
    assert np.count_nonzero(block) == np.count_nonzero(block.diagonal())


def test_the_label_is_the_exit_with_the_most_current(iris_qcn, iris_split):
    rows = iris_split[1].rows
    exits = iris_qcn.network_.currents(iris_qcn.encode(rows)).argmax(axis=1)
    np.testing.assert_array_equal(iris_qcn.predict(rows), iris_qcn.classes_[exits])


def test_the_papers_training_separates_its_first_example(rng):
    angle = 0.3
    training = [[np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    model = QCNClassifier(4, encoding="raw", training="swarm", random_state=0).fit(training, [0, 1])
    states = np.abs(random_states(500, 2, rng, real=True))
    assert model.score(states, np.square(states @ np.transpose(training)).argmax(axis=1)) > 0.9
    assert (np.diff(model.loss_curve_) <= 1e-12).all()


def test_complex_states_are_classified_by_their_phase(rng):
    states = random_states(400, 2, rng, real=False)
    labels = (states[:, 0].conj() * states[:, 1]).imag > 0
    model = QCNClassifier(encoding="raw", random_state=0).fit(states[:200], labels[:200])
    assert model.score(states[200:], labels[200:]) > 0.95


def test_training_under_dephasing_beats_meeting_it_unprepared(iris_qcn, iris_split):
    training, held_out = iris_split
    prepared = QCNClassifier(dephasing=3, random_state=0).fit(training.rows, training.labels)
    exits = iris_qcn.network_.replace(dephasing=3).probabilities(iris_qcn.encode(held_out.rows))
    unprepared = np.mean(iris_qcn.classes_[exits.argmax(axis=1)] == held_out.labels)
    assert prepared.score(held_out.rows, held_out.labels) > max(unprepared, 0.9)


def test_a_wide_table_is_reduced_without_losing_its_one_telling_feature(rng):
    rows = rng.normal(size=(800, 15)) @ rng.normal(size=(15, 60))
    rows[:, 17] = rng.normal(size=800)
    model = QCNClassifier(random_state=0).fit(rows[:600], rows[:600, 17] > 0)
    assert (model.encoding_.n_components, model.network_.n_inputs) == (12, 13)
    assert model.score(rows[600:], rows[600:, 17] > 0) > 0.85  # principal components give 0.5
    assert QCNClassifier(n_components=3).fit(rows, rows[:, 17] > 0).network_.n_inputs == 4


@pytest.mark.parametrize("model", [QCNClassifier(random_state=0), IQCClassifier("amplitude")])
def test_a_sentinel_row_does_not_set_the_scale(model):
    rows = IRIS[0].copy()
    rows[0] = -9999
    assert model.fit(rows[::2], IRIS[1][::2]).score(rows[1::2], IRIS[1][1::2]) > 0.9


def test_a_constant_feature_is_harmless():
    rows = np.c_[IRIS[0], np.full(150, 0.1)]
    model = QCNClassifier(random_state=0).fit(rows, IRIS[1])
    rows[:, -1] = 0.2
    assert model.score(rows, IRIS[1]) > 0.95


@pytest.mark.parametrize("dephasing", [0, 0.4])
@pytest.mark.parametrize("name", ["cross entropy", "squared error", "dwell"])
def test_cost_gradients_equal_finite_differences(rng, name, dephasing):
    states, labels = random_states(20, 3, rng, real=False), rng.integers(2, size=20)
    entropy = costs.cross_entropy(states, labels, 10, 0.1)
    cost = {
        "cross entropy": entropy,
        "squared error": costs.squared_error(states, labels, 2),
        "dwell": costs.with_dwell_price(entropy, 1e-3),
    }[name]
    objective = Objective(make_topology("layered", 3, 4, 2), cost, dephasing)
    point, change = rng.normal(size=(2, len(objective.topology.rows))) * [[0.5], [1e-6]]
    expected = (objective.value(point + change) - objective.value(point - change)) / 2
    assert objective.value_and_gradient(point)[1] @ change == pytest.approx(expected, rel=1e-5)


def test_a_network_is_fitted_to_given_effects(rng):
    effects = random_network((3, 5, 4), rng).effects()
    np.testing.assert_allclose(fit_effects(effects).effects(), effects, atol=1e-3)
    with pytest.raises(ValueError, match="only to 0"):
        fit_effects(effects, n_hidden=1)
    with pytest.raises(ValueError, match="sum to the identity"):
        fit_effects(effects / 2)


@pytest.mark.parametrize(
    "labels", [IRIS[1], IRIS[1] > 0, IRIS[1] * 1.0, np.array(["1", "é", "=c"])[IRIS[1]]]
)
def test_saving_and_loading_changes_nothing(tmp_path, labels):
    table = pd.DataFrame(IRIS[0], columns=list("abcd"))
    model = QCNClassifier(n_components=3, random_state=0).fit(table, labels)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    assert loaded.classes_.dtype == model.classes_.dtype
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))


def test_a_newer_format_is_refused(tmp_path, small_network):
    path = tmp_path / "network.json"
    small_network.save(path)
    np.testing.assert_array_equal(load(path).effects(), small_network.effects())
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        load(path)


def test_bad_input_is_named(iris_qcn):
    rows = IRIS[0].copy()
    with pytest.raises(ValueError, match="one class only"):
        QCNClassifier().fit(rows, np.zeros(150))
    with pytest.raises(ValueError, match="n_hidden must be a whole number"):
        QCNClassifier(0).fit(*IRIS)
    with pytest.raises(ValueError, match="4 features each"):
        iris_qcn.predict(rows[:, :3])
    with pytest.raises(ValueError, match="row 0 is a zero vector"):
        QCNClassifier(encoding="raw").fit([[0, 0], [1, 0]], [0, 1])
    rows[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 7, column 'petal length \(cm\)' is NaN"):
        iris_qcn.predict(rows)
    with pytest.raises(ValueError, match="row 7, column 2 is NaN"):
        QCNClassifier(encoding="raw").fit(rows, IRIS[1])
