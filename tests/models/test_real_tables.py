"""Words, gaps, dates and rare classes, from a file or a data frame to a saved model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, PolynomialFeatures, StandardScaler

import photonic_qcn as pq
from photonic_qcn.models.datasets import load_samples
from photonic_qcn.models.encoding import _directions, _directions_in_span
from photonic_qcn.models.extrapolation import training_rows_note
from photonic_qcn.models.measurement import measurement_of
from photonic_qcn.models.validation import stratified_folds, validate


@pytest.fixture
def wafers(rng):
    """A wafer passes if its loss is low or its tool is C, so the words matter."""
    table = pd.DataFrame(
        {
            "loss": rng.choice([-1, 1], 120) + rng.normal(0, 0.1, 120),
            "tool": rng.choice(["A", "B", "C"], 120, p=[0.5, 0.2, 0.3]),
            "side": rng.choice(["left", "right"], 120),
            "bow": rng.normal(size=120),
        }
    )
    passed = np.where((table["loss"] < 0) | (table["tool"] == "C"), "pass", "fail")
    table.loc[::10, "bow"] = np.nan
    table.loc[5::20, "side"] = None
    return table, passed


def saved(tmp_path, table, **options):
    table.to_csv(tmp_path / "t.csv", index=False, **options)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("kind", [pq.QCNClassifier, pq.IQCClassifier])
def test_a_frame_with_words_and_gaps_trains_and_is_saved(tmp_path, wafers, kind):
    table, passed = wafers
    model = kind(random_state=0).fit(table, passed)
    model.save(tmp_path / "model.json")
    opened = pq.load(tmp_path / "model.json")
    assert opened.score(table[table.columns[::-1]], passed) > 0.95
    np.testing.assert_allclose(opened.predict_proba(table), model.predict_proba(table))
    assert opened.predict(table.iloc[5]) == opened.predict(table.to_numpy()[5:6])
    assert list(opened.feature_names_in_) == list(table.columns)


def test_the_features_are_scikit_learns(wafers):
    table, passed = wafers
    table = table.fillna(np.nan)
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="if_binary"))
    median = SimpleImputer(strategy="median")
    theirs = make_column_transformer(
        (median, ["loss"]), (words, ["tool", "side"]), (median, ["bow"]), sparse_threshold=0
    )
    encoding = pq.QCNClassifier().fit(table[:80], passed[:80]).encoding_
    np.testing.assert_allclose(encoding.rows(table), theirs.fit(table[:80]).transform(table))


def test_a_file_gives_what_its_frame_gives(tmp_path, wafers):
    table, passed = wafers
    path = saved(tmp_path, table.assign(result=passed), na_rep="NA")
    dataset = pq.load_dataset(path, "result")
    from_file = pq.QCNClassifier(random_state=0).fit(dataset.frame(), dataset.labels)
    from_frame = pq.QCNClassifier(random_state=0).fit(table, passed)
    rows = load_samples(path, from_file.encoding_, ["fail", "pass"]).rows
    np.testing.assert_allclose(rows, from_frame.encoding_.rows(table))
    assert "'tool' (3), 'side' (2)" in dataset.notes[0] and "18 empty cells" in dataset.notes[1]
    assert cross_val_score(from_frame, table, passed, error_score="raise").mean() > 0.95


def test_an_unseen_category_is_named(tmp_path, wafers):
    table, passed = wafers
    model = pq.QCNClassifier().fit(table, passed)
    table.loc[3, "tool"] = "D"
    with pytest.raises(ValueError, match=r"row 3 .*'tool' holds 'D'.*'A', 'B', 'C'"):
        model.predict(table)
    with pytest.raises(ValueError, match=r"row 5, column 'tool' holds 'D', a category"):
        load_samples(saved(tmp_path, table), model.encoding_, ["fail", "pass"])


def test_a_category_of_held_out_rows_alone_is_accepted_and_named(tmp_path, wafers):
    table, passed = wafers
    table.loc[119, "tool"] = "D"
    path = saved(tmp_path, table.assign(label=passed))
    training = pq.load_dataset(path).take(np.arange(100))
    model = pq.QCNClassifier().fit(training.frame(), training.labels)
    notes = load_samples(path, model.encoding_, ["fail", "pass"]).notes
    assert "no training row had tool=D" in notes[-1]


def test_a_model_that_met_no_gaps_refuses_them(wafers):
    table, passed = wafers
    model = pq.QCNClassifier().fit(table[["loss", "bow"]].fillna(0), passed)
    with pytest.raises(ValueError, match="'bow' is NaN"):
        model.predict(table[["loss", "bow"]])


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S"]
)
def test_dates_are_set_aside(tmp_path, wafers, form):
    table, passed = wafers
    days = pd.Series(pd.date_range("2024-01-28", periods=6).repeat(20))
    table["made"] = days.dt.strftime(form)
    dataset = pq.load_dataset(saved(tmp_path, table.assign(label=passed)))
    assert dataset.ignored == ("made",) and "holds dates" in dataset.notes[0]
    with pytest.warns(UserWarning, match="'made' holds dates"):
        model = pq.QCNClassifier().fit(table.assign(made=days), passed)
    assert "made" not in model.encoding_.column_names


def test_grades_are_categories_and_a_slip_is_not(tmp_path, wafers):
    table, passed = wafers
    table = table.assign(label=passed, doors=["2", "3", "4", "5more"] * 30)
    assert "doors=5more" in pq.load_dataset(saved(tmp_path, table)).feature_names
    table["doors"] = ["2", "3", "4"] * 39 + ["2", "3", "four"]
    with pytest.raises(ValueError, match="row 121, column 'doors' holds 'four'"):
        pq.load_dataset(saved(tmp_path, table))
    with pytest.raises(ValueError, match="column 'doors' holds 'four'"):
        pq.QCNClassifier().fit(table.drop(columns="label"), passed)


def test_a_lone_class_and_an_empty_label_are_set_aside(tmp_path, wafers):
    table, passed = wafers
    path = saved(tmp_path, table.assign(label=["", "odd", *passed[2:]]))
    training, held_out = pq.load_dataset(path).split(0.25, np.random.default_rng(0))
    assert len(training.rows) + len(held_out.rows) == 118
    assert "set aside line 2" in training.notes[0] and "'odd' (line 3)" in training.notes[-1]
    model = pq.QCNClassifier().fit(training.frame(), training.labels)
    samples = load_samples(path, model.encoding_, model.classes_.tolist())
    assert len(samples.rows) == 120 and samples.labelled().labels.tolist() == passed[2:].tolist()


@pytest.mark.parametrize("columns", [["loss", "tool", "side", "bow"], ["tool", "side"]])
@pytest.mark.parametrize("delimiter", ",;\t ")
def test_a_file_without_a_header_keeps_its_first_row(tmp_path, wafers, columns, delimiter):
    table, passed = wafers
    table = table[columns].assign(label=passed)[["label", *columns]]
    options = {"sep": delimiter, "na_rep": "?"}
    named = pq.load_dataset(saved(tmp_path, table, **options))
    bare = pq.load_dataset(saved(tmp_path, table, header=False, **options), "1")
    np.testing.assert_array_equal(bare.rows, named.rows)
    assert len(bare.rows) == 120 and "found no header" in bare.notes[0]

    model = pq.QCNClassifier().fit(bare.frame(), bare.labels)
    unlabelled = saved(tmp_path, table[columns], header=False, **options)
    rows = load_samples(unlabelled, model.encoding_, ["fail", "pass"]).rows
    np.testing.assert_array_equal(rows, model.encoding_.rows(bare.rows))


def test_one_row_of_words_can_be_labelled(tmp_path, wafers):
    table, passed = wafers[0][["tool", "side"]], wafers[1]
    encoding = pq.QCNClassifier().fit(table, passed).encoding_
    rows = load_samples(saved(tmp_path, table[:1]), encoding, ["fail", "pass"]).rows
    np.testing.assert_array_equal(rows, encoding.rows(table[:1]))


def test_a_wide_table_gets_the_same_directions_from_its_span(rng):
    rows, labels = rng.normal(size=(20, 150)), np.arange(20) % 3
    quick = _directions_in_span(rows, labels, 12, 1.0)
    plain = _directions(rows, labels, 12, 0.1 + 4 * 150 / 20)
    np.testing.assert_allclose(np.abs(quick.T @ plain), np.eye(12), atol=1e-8)


@pytest.mark.parametrize("count", [100, 50_000])
def test_training_rows_are_recognised_and_not_saved(rng, count):
    rows, labels = rng.normal(size=(2 * count, 3)), np.arange(count) % 2
    encoding = pq.QCNClassifier().fit(rows[:count], labels).encoding_
    assert "about 100%" in training_rows_note(encoding, rows[:count])
    assert training_rows_note(encoding, rows[count:]) == ""
    assert encoding.training.sketch.share_of(rows) == pytest.approx(0.5, abs=0.08)
    assert encoding.training.sketch.checksums.size < 320


def test_validation_equals_scikit_learns_on_the_same_folds():
    wine, model = pq.load_dataset("wine"), pq.QCNClassifier(random_state=0)
    found = validate(model, wine, None, fit_s=0, seed=3)
    folds = PredefinedSplit(stratified_folds(wine.labels, 5, np.random.default_rng(3)))
    peer = make_pipeline(StandardScaler(), LogisticRegression())
    sizes = np.bincount(folds.test_fold)
    for estimate, estimator in ((found.accuracy, model), (found.logistic_regression, peer)):
        scores = cross_val_score(estimator, wine.rows, wine.labels, cv=folds)
        assert estimate.value == pytest.approx(scores @ sizes / 178)
        assert estimate.low < estimate.value < estimate.high


def test_a_slow_model_is_not_fitted_again_unless_asked(rng):
    iris = pq.load_dataset("iris")
    split = iris.split(0.25, rng)
    model = pq.QCNClassifier().fit(split[0].rows, split[0].labels)
    once = validate(model, iris, split, fit_s=60)
    assert (once.n_folds, once.n_rows) == (1, 36) and "300 s" in once.facts()[0][1]
    assert validate(model, iris, split, fit_s=60, folds=3).n_rows == 150


@pytest.mark.parametrize(
    "steps", [[], [StandardScaler(), PCA(3, whiten=True)], [SelectKBest(k=2), MinMaxScaler()]]
)
def test_a_pipelines_linear_steps_are_folded_in(steps):
    iris = pq.load_dataset("iris")
    table = iris.frame() * [1e-6, 1, 1e6, 1] + [0, 1e4, 0, 0]
    pipeline = make_pipeline(*steps, pq.QCNClassifier(random_state=0)).fit(table, iris.labels)
    expected = pipeline[-1].class_powers(pipeline[:-1].transform(table) if steps else table)
    np.testing.assert_allclose(measurement_of(pipeline).class_powers(table), expected, atol=1e-8)


def test_a_chip_takes_its_pipelines_rows_or_says_what_to_do():
    iris = pq.load_dataset("iris").take(np.arange(100))
    pipeline = make_pipeline(StandardScaler(), PCA(1), pq.QCNClassifier(random_state=0))
    chip = pq.design(pipeline.fit(iris.rows, iris.labels), X=iris.rows, for_yield=False)
    assert (chip.predict(iris.rows) == iris.labels).all()
    curved = make_pipeline(PolynomialFeatures(), pq.QCNClassifier()).fit(iris.rows, iris.labels)
    with pytest.raises(ValueError, match=r"PolynomialFeatures is not linear.*pipeline\[-1\]"):
        pq.design(curved)
