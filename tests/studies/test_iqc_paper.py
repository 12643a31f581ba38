import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from photonic_qcn.models.metrics import class_scores
from photonic_qcn.studies import iqc_tables as protocol
from photonic_qcn.studies.data import bundled, find_source
from photonic_qcn.studies.iqc_figures import score_of_searching
from photonic_qcn.studies.iqc_tables import published_score, significance
from photonic_qcn.studies.study import Plan


def mean_scores(source, model, normalisation):
    estimator = protocol.paper_model(source.name, model, normalisation)
    ways = [protocol.predict_with_own_norms] if normalisation == "column" else []
    repeats = [protocol.fold_scores(estimator, source, seed, *ways)[-1] for seed in range(20)]
    return np.mean(repeats, axis=(0, 1))


@pytest.mark.parametrize(
    ("normalisation", "published"), [("row", (0.9360, 0.9346)), ("column", (0.9287, 0.9268))]
)
def test_the_delta_rule_gives_the_authors_iris_scores(normalisation, published):
    scores = mean_scores(bundled("iris"), "IQC-AIL", normalisation)
    assert scores == pytest.approx(published, abs=0.005)


@pytest.mark.parametrize(("name", "published"), [("caesarian", 0.5669), ("xor", 0.7306)])
def test_the_delta_rule_gives_the_authors_scores_on_their_tables(name, published, shared):
    source = find_source(name, Plan(shared / "data/tables", offline=True))
    assert mean_scores(source, "IQC", "row")[0] == pytest.approx(published, abs=0.005)


def test_the_quoted_scores_are_the_published_ones(shared):
    table = pd.read_csv(shared / "reference/iqc_published.csv").query("primary == 1")
    for line in table.itertuples():
        case = (line.dataset, line.model, line.normalisation)
        quoted = [published_score(metric, *case) for metric in ("accuracy", "f1")]
        if case == ("caesarian", "IQC", "column"):
            assert np.isnan(quoted).all()
        else:
            assert quoted == [line.acc_mean, line.f1_mean]


def test_scores_equal_scikit_learns(rng):
    truth, guess = rng.integers(0, 4, 200), rng.integers(0, 3, 200)
    macro = precision_recall_fscore_support(truth, guess, average="macro", zero_division=0)[:3]
    assert class_scores(truth, guess) == pytest.approx((accuracy_score(truth, guess), *macro))


def test_significance_tells_a_difference_from_none(rng):
    scores, others = 0.8 + 0.02 * rng.standard_normal((2, 20, 10))
    assert set(significance(scores, scores).values()) == {1}
    assert min(significance(scores, others).values()) > 0.05
    assert max(significance(scores, others + 0.1).values()) < 1e-3


def test_searching_among_guessers_scores_no_better_than_guessing(rng):
    results = {
        f"split{fold}_{part}_score": rng.binomial(size, 0.5, 1000) / size
        for fold in range(10)
        for part, size in (("train", 135), ("test", 15))
    }
    assert score_of_searching(results, 10) == pytest.approx(0.5, abs=0.09)
    for fold in range(10):
        results[f"split{fold}_train_score"][fold], results[f"split{fold}_test_score"][fold] = 1, 0.9
    assert score_of_searching(results, 10) == pytest.approx(0.9)
