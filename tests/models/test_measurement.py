import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.datasets import load_iris

import photonic_qcn as pq
from photonic_qcn.models.costs import tie_weights, weighted_cross_entropy
from photonic_qcn.models.measurement import network_in, predictor_of
from tests.layout.chips import random_chip


@pytest.mark.parametrize(
    "model", [pq.QCNClassifier(), pq.IQCClassifier(), pq.IQCClassifier("amplitude")], ids=repr
)
def test_a_classifiers_predictor_gives_its_labels(model):
    rows, numbers = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="not fitted"):
        predictor_of(model)
    predictor = predictor_of(model.fit(rows, np.array(["c", "a", "b"])[numbers]))
    powers = predictor.class_powers(rows)
    assert predictor.encoding is model.encoding_
    assert (predictor.classes[powers.argmax(axis=1)] == model.predict(rows)).all()
    np.testing.assert_allclose(pq.simulate(model, rows).class_powers, powers, atol=1e-12)
    assert (network_in(model) is not None) == isinstance(model, pq.QCNClassifier)


def test_networks_and_chips_are_predictors_and_a_path_is_not():
    network, chip = pq.Network([[0, 1, 2], [1, 0, 0], [2, 0, 0]], 1, 2), random_chip(4, 4, 400)
    np.testing.assert_allclose(predictor_of(network).class_powers([1]), [[0.2, 0.8]])
    assert predictor_of(chip) is chip
    with pytest.raises(ValueError, match="got str"):
        predictor_of("chip.json")


def test_weighted_cross_entropy_is_its_definition(rng):
    logits, wanted, weights = rng.normal(size=(2, 3, 5)), rng.dirichlet([1] * 3, 5).T, rng.random(5)
    expected = -(wanted * log_softmax(logits, axis=1) * weights).sum()
    assert weighted_cross_entropy(logits, wanted, weights)[0] == pytest.approx(expected)


def test_tie_weights_fall_as_the_lead_squared():
    weights = tie_weights(np.array([[0.55, 0.45], [0.4, 0.6]]), of_median=1e-6, of_mean=0)
    np.testing.assert_allclose(weights, [[0, 0.8], [0.2, 0]])
