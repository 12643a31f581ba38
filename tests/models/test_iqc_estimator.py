import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_circles, make_moons
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from photonic_qcn.files.documents import parse, read_document
from photonic_qcn.models.encoding import fit_encoding
from photonic_qcn.models.iqc import IQCClassifier, IQCRecord
from photonic_qcn.models.iqc_qubits import polar

IRIS = load_iris(return_X_y=True)
CIRCLES = make_circles(200, noise=0.05, factor=0.5, random_state=0)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
both_loadings = pytest.mark.parametrize("loading", ["hamiltonian", "amplitude"])
both_trainings = pytest.mark.parametrize("training", ["gradient", "delta"])


def reloaded(path):
    return IQCClassifier.from_record(parse(IQCRecord, read_document(path, "iqc-model")[1], path))


@both_loadings
@pytest.mark.parametrize("settings", [{}, {"training": "delta", "normalisation": "standard"}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_accepts_it(loading, settings):
    check_estimator(IQCClassifier(loading, max_iter=100, **settings))


@both_loadings
@pytest.mark.parametrize(
    ("table", "degree", "least"),
    [
        (IRIS, 1, 0.95),
        (load_wine(return_X_y=True), 1, 0.95),
        (CIRCLES, 1, 0.98),
        ((CIRCLES[0], 1 - CIRCLES[1]), 1, 0.98),
        (make_moons(200, noise=0.05, random_state=0), 3, 0.97),
    ],
)
def test_held_out_accuracy(loading, table, degree, least):
    model = IQCClassifier(loading, degree=degree, random_state=0)
    assert cross_val_score(model, *table, cv=FOLDS).mean() >= least


@both_loadings
@pytest.mark.parametrize("sigma_q", [(0, 1, 0, 0), (3, 1, 7, 2), polar(0.5, 1.0, 4.0)])
def test_gradient_training_works_with_any_sigma_q(loading, sigma_q):
    assert IQCClassifier(loading, sigma_q=sigma_q, random_state=0).fit(*IRIS).score(*IRIS) > 0.95


@both_loadings
@pytest.mark.parametrize("classes", [slice(None), slice(50, None)])
def test_training_under_dephasing_keeps_the_accuracy(loading, classes):
    rows, labels = IRIS[0][classes], IRIS[1][classes]
    model = IQCClassifier(loading, dephasing=3, random_state=0).fit(rows, labels)
    assert model.score(rows, labels) > 0.94
    assert not np.allclose(model.simulate(rows).class_powers, model.simulate(rows, 0).class_powers)


def test_a_second_input_per_feature_is_taken_only_when_needed():
    assert IQCClassifier("amplitude").fit(*IRIS).encoding_.n_inputs == 4 + 1
    assert IQCClassifier("amplitude").fit(*CIRCLES).encoding_.n_inputs == 2 * 2 + 1
    assert IQCClassifier("amplitude", inputs_per_feature=2).fit(*IRIS).encoding_.n_inputs == 9


def test_wide_tables_are_reduced_to_the_directions_a_qcn_takes():
    rows, labels = load_breast_cancer(return_X_y=True)
    ours = IQCClassifier("amplitude").fit(rows, labels).encoding_.matrix[:, :-1]
    theirs = fit_encoding("bias", rows, labels).matrix[:, :-1]
    assert np.allclose(*(matrix / np.linalg.norm(matrix, axis=0) for matrix in (ours, theirs)))


@both_loadings
@pytest.mark.parametrize("degree", [1, 2])
def test_a_constant_feature_is_ignored(loading, degree):
    rows = np.c_[IRIS[0], np.full(150, 0.1)]
    model = IQCClassifier(loading, degree=degree, random_state=0).fit(rows, IRIS[1])
    assert np.allclose(model.predict_proba(rows), model.predict_proba(rows + np.eye(5)[4]))


@both_loadings
@pytest.mark.parametrize("normalisation", ["standard", "row", "column", "none"])
@both_trainings
def test_a_prediction_does_not_depend_on_its_batch(loading, normalisation, training):
    model = IQCClassifier(loading, training=training, normalisation=normalisation, max_iter=30)
    whole = model.fit(*IRIS).predict_proba(IRIS[0])
    assert np.allclose(model.predict_proba(IRIS[0][70:71]), whole[70], rtol=0, atol=1e-9)


def test_the_papers_inputs_are_padded_with_ones_before_they_are_normalised():
    rows, labels = load_wine(return_X_y=True)
    padded = np.c_[rows, np.ones((len(rows), 3))]
    for normalisation, axis in ("row", 1), ("column", 0):
        model = IQCClassifier(training="delta", normalisation=normalisation, max_iter=1)
        expected = padded / np.linalg.norm(padded, axis=axis, keepdims=True)
        assert np.allclose(model.fit(rows, labels).encode(rows), expected)
        assert model.n_qubits_ == 4


@both_trainings
@pytest.mark.parametrize(("table", "degree"), [(IRIS, 1), (CIRCLES, 2)])
@pytest.mark.parametrize("dephasing", [0, 0.7])
def test_the_measurement_is_the_model(training, table, degree, dephasing, rng):
    model = IQCClassifier("amplitude", training=training, degree=degree, dephasing=dephasing)
    measurement = model.set_params(max_iter=50).fit(*table).measurement()
    rows = rng.normal(table[0].mean(axis=0), 2, (300, table[0].shape[1]))
    simulation = model.simulate(rows)
    assert np.array_equal(measurement.predict(rows), model.predict(rows))
    assert np.allclose(measurement.class_powers(rows), simulation.class_powers, rtol=0, atol=1e-13)
    assert np.allclose(simulation.reduced_states[..., 1, 1], simulation.excitations)
    probabilities = softmax(measurement.gain * simulation.class_powers, axis=1)
    assert np.allclose(probabilities, model.predict_proba(rows))
    assert measurement.effects.min() >= 0
    assert measurement.effects.sum(axis=0).max() <= 1 + 1e-12


@both_loadings
def test_the_probabilities_are_those_that_were_trained(loading):
    rows, labels = IRIS[0][:, :2], IRIS[1]
    model = IQCClassifier(loading, alpha=0, random_state=0).fit(rows, labels)
    cross_entropy = -np.log(model.predict_proba(rows)[np.arange(150), labels]).mean()
    assert cross_entropy == pytest.approx(model.loss_curve_[-1], abs=2e-3)


def test_no_chip_runs_an_iqc():
    with pytest.raises(ValueError, match="no passive chip"):
        IQCClassifier().fit(*IRIS).measurement()


@both_loadings
def test_staged_simulations_end_at_the_model(loading):
    model = IQCClassifier(loading, random_state=0).fit(*IRIS)
    stages = list(model.staged_simulate(IRIS[0]))
    assert len(stages) == model.n_iter_
    assert np.array_equal(stages[-1].negativity, model.simulate(IRIS[0]).negativity)
    assert not np.allclose(stages[0].negativity, stages[-1].negativity)


@both_loadings
@both_trainings
def test_a_saved_model_is_the_same_model(loading, training, tmp_path):
    frame = pd.DataFrame(IRIS[0], columns=list("abcd"))
    settings = {"degree": 2, "dephasing": 0.2, "sigma_q": polar(1, 1, 1), "max_iter": 20}
    model = IQCClassifier(loading, training=training, **settings)
    model.fit(frame, np.array(["x", "y", "z"])[IRIS[1]]).save(tmp_path / "model.json")
    copy = reloaded(tmp_path / "model.json")
    assert np.array_equal(copy.predict_proba(frame), model.predict_proba(frame))
    assert np.array_equal(copy.predict(frame), model.predict(frame))
    assert copy.encoding_.feature_names == tuple("abcd")
    with pytest.raises(ValueError, match="final weights"):
        copy.staged_simulate(frame)


def test_a_file_with_the_wrong_weights_is_refused(tmp_path):
    path = tmp_path / "model.json"
    IQCClassifier().fit(*IRIS).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"weights": [[1.0, 2.0]]}))
    with pytest.raises(ValueError, match="weights must be real, of shape"):
        reloaded(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loading": "phase"}, "loading must be one of"),
        ({"degree": 0}, "degree must be"),
        ({"degree": 99}, "limit is 8"),
        ({"dephasing": -1}, "dephasing must be"),
        ({"dephasing": 1e9}, "dephasing must lie"),
        ({"sigma_q": (0, 0, 0, 1)}, "sigma_q must be four"),
        ({"sigma_q": "polar"}, "sigma_q must be four"),
        ({"sigma_q": (1, 0, 0, 0)}, "give sigma_q a Y part"),
        ({"training": "delta", "n_components": 2}, "need normalisation='standard'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        IQCClassifier(**settings).fit(*IRIS)


def test_too_many_polynomial_terms_are_refused():
    with pytest.raises(ValueError, match="lower the degree"):
        IQCClassifier(degree=4).fit(*load_breast_cancer(return_X_y=True))
