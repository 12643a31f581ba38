import numpy as np
import pytest
from sklearn.datasets import load_iris

from photonic_qcn.models.iqc import IQCClassifier
from photonic_qcn.models.iqc_qubits import interaction_of
from photonic_qcn.models.iqc_search import SigmaDistribution, sigma_q_search


def draws(family):
    return np.array([SigmaDistribution(family).rvs(seed) for seed in range(200)])


def test_the_families_have_the_papers_ranges():
    assert set(draws("integer").ravel()) == set(range(16))
    assert 0 < draws("real").min() < 0.01 < 0.99 < draws("real").max() < 1
    for weights in draws("polar"):  # (1 + r·σ) / 2 is a density matrix
        energies = np.linalg.eigvalsh(interaction_of(weights).matrix)
        assert energies.min() >= 0
        assert energies.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="family must be"):
        SigmaDistribution("complex")


def test_the_search_refits_the_best_sigma_q():
    model = IQCClassifier("amplitude", training="delta", max_iter=100, random_state=1)
    search = sigma_q_search(model, "polar", 6, cv=3).fit(*load_iris(return_X_y=True))
    scores = search.cv_results_["mean_test_score"]
    assert np.ptp(scores) > 0.05
    assert (
        search.best_estimator_.sigma_q == search.cv_results_["params"][scores.argmax()]["sigma_q"]
    )
