import json

import numpy as np
import pandas as pd
import pytest

import photonic_qcn as pq
from photonic_qcn.models.extrapolation import far_rows


@pytest.fixture(scope="module", params=["qcn", "iqc-ail"])
def model(request, iris_split):
    estimator = pq.QCNClassifier() if request.param == "qcn" else pq.IQCClassifier("amplitude")
    labels = pd.Series(iris_split[0].labels, name="flower")
    return estimator.set_params(random_state=0).fit(iris_split[0].frame(), labels)


def test_the_label_column_survives_saving(model, tmp_path):
    model.save(tmp_path / "model.json")
    assert pq.load(tmp_path / "model.json").measurement().encoding.training.label_name == "flower"


@pytest.mark.parametrize("value", [None, -1, "many", [1.0, 2.0]])
def test_every_saved_setting_is_checked(model, tmp_path, value):
    model.save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    optional = {"n_components", "random_state", "sigma_q"} if value is None else set()
    for name in saved["settings"].keys() - optional:
        edited = saved | {"settings": saved["settings"] | {name: value}}
        (tmp_path / "edited.json").write_text(json.dumps(edited))
        with pytest.raises(ValueError, match=rf"edited\.json: .*{name}"):
            pq.load(tmp_path / "edited.json")


def test_saved_parts_must_agree(model, tmp_path):
    model.save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    for change in ({"classes": ["a", "b"]}, {"classes": ["a", "a", "b"]}, {"n_features": 3}):
        (tmp_path / "edited.json").write_text(json.dumps(saved | change))
        with pytest.raises(ValueError, match=r"edited\.json"):
            pq.load(tmp_path / "edited.json")


def test_a_series_is_matched_by_name(model, iris_split):
    frame, measurement = iris_split[1].frame(), model.measurement()
    shuffled = frame.assign(note="dry").iloc[0, ::-1]
    np.testing.assert_allclose(
        measurement.class_powers(shuffled), measurement.class_powers(frame[:1])
    )
    np.testing.assert_allclose(model.predict_proba(shuffled), model.predict_proba(frame[:1]))
    unnamed = pd.Series(iris_split[1].rows[0])
    np.testing.assert_allclose(
        measurement.class_powers(unnamed), measurement.class_powers(frame[:1])
    )
    with pytest.raises(ValueError, match="lacks the feature 'sepal length"):
        measurement.class_powers(shuffled.iloc[:-1])


@pytest.mark.parametrize("remembers_range", [True, False])
def test_rows_in_other_units_are_far(model, iris_split, remembers_range):
    encoding = model.encoding_ if remembers_range else model.encoding_.replace(training=None)
    rows = iris_split[1].rows
    assert not far_rows(encoding, rows).is_far.any()
    for factors in (10, 0.01, [1, 10, 1, 1]):
        assert far_rows(encoding, rows * factors).is_far.mean() > 0.9


def test_one_value_that_lost_its_prefix_is_far(rng):
    rows = rng.uniform(200, 2000, (200, 3))
    model = pq.QCNClassifier(random_state=0).fit(rows, rows[:, 0] > 1000)
    rows[3, 1] /= 1000
    assert np.flatnonzero(far_rows(model.encoding_, rows).is_far).tolist() == [3]


def test_fresh_rows_are_not_far_from_a_small_wide_table(rng):
    model = pq.QCNClassifier(random_state=0).fit(rng.normal(size=(20, 30)), [0, 1] * 10)
    assert far_rows(model.encoding_, rng.normal(size=(1000, 30))).is_far.mean() < 0.01
