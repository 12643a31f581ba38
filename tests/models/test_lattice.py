import numpy as np
import pytest
from scipy.linalg import expm, expm_frechet
from sklearn.base import clone

import photonic_qcn as pq
from photonic_qcn.models.encoding import fit_encoding
from photonic_qcn.models.lattice_sizing import (
    fewest_components,
    lattice_encoding,
    stretched_at_ties,
)
from photonic_qcn.models.lattice_training import LONG, Limits, Objective, Stage
from photonic_qcn.solver.arrays import random_states
from photonic_qcn.solver.exponential import Exponential


@pytest.fixture(scope="module")
def model(iris_split):
    training = iris_split[0]
    return pq.LatticeClassifier(random_state=1).fit(training.frame(), training.labels)


@pytest.mark.parametrize("size", [0, 0.3, 30])
@pytest.mark.parametrize(("precision", "error"), [(np.float64, 1e-12), (np.float32, 2e-4)])
def test_the_exponential_and_its_gradient_are_scipys(rng, size, precision, error):
    bands, step = rng.normal(size=(2, 3, 5, 2)) * np.tri(5)[::-1][:3, :, None]
    bands, wanted = (size * bands).astype(precision), np.array([[3, 0], [1, 4]])
    weights = random_states(10, 2, rng, real=False).reshape(2, 5, 2)
    exponential = Exponential(bands, wanted)
    gradient = exponential.gradient(weights)

    def dense(bands):
        upper = np.diag(bands[1, :-1], 1) + np.diag(bands[2, :-2], 2)
        return (np.diag(bands[0]) + upper + upper.T).astype(float)

    for chain in range(2):
        exact = expm_frechet(-1j * dense(bands[..., chain]), -1j * dense(step[..., chain]))
        value, change = (part[wanted[:, chain]] for part in exact)
        np.testing.assert_allclose(exponential.columns[..., chain], value, atol=error)
        found = np.vdot(gradient[..., chain], step[..., chain])
        assert found == pytest.approx(np.vdot(weights[..., chain], change).real, abs=10 * error)


@pytest.mark.parametrize("real", [True, False])
def test_the_costs_gradient_matches_finite_differences(rng, real):
    limits, states = Limits.of(pq.load_platform("sin300")), random_states(30, 3, rng, real=real)
    objective = Objective(states, np.arange(30) % 3, 6, limits, LONG, np.float64)
    (points, inputs), readouts = objective.starts(2, rng), rng.random((3, 6, 2))
    stage = Stage(starts=2, steps=1, rate=0, builds=4, rows=20, sharpness=None)
    step = 1e-6 * rng.normal(size=points.shape)

    def evaluate(sign):
        moved = readouts + sign * objective.votes(step)
        return objective.evaluate(
            points + sign * step, inputs, moved, stage, np.random.default_rng(0)
        )

    expected = (evaluate(1)[0] - evaluate(-1)[0]) / 2
    np.testing.assert_allclose((evaluate(0)[1] * step).sum(axis=0), expected, rtol=1e-6)


def test_its_attributes_alone_give_its_labels(model, iris_split):
    rows, labels = iris_split[1].rows, iris_split[1].labels
    launched = model.encode(rows) * np.exp(1j * model.lattice_.launch_phases_rad)
    transfer = expm(-1j * model.hamiltonian_ * model.length_um_)
    powers = np.abs(launched @ transfer[:, model.input_sites_].T) ** 2
    by_class = powers @ (model.site_classes_[:, None] == model.classes_)
    np.testing.assert_allclose(model.class_powers(rows), by_class, atol=1e-12)
    assert (model.predict(rows) == model.classes_[by_class.argmax(axis=1)]).all()
    assert model.score(rows, labels) > 0.9


def test_a_plane_can_hold_it(model):
    assert not np.triu(model.hamiltonian_, 3).any()
    assert (model.hamiltonian_.diagonal(1) < 0).all()
    assert set(model.site_classes_) == set(model.classes_)


def test_it_tells_complex_states_apart_by_their_phase_alone(rng):
    labels = np.arange(200) % 4
    states = np.c_[np.ones(200), 1j**labels * np.exp(0.2j * rng.normal(size=200))]
    model = pq.LatticeClassifier(encoding="raw", random_state=0).fit(states[:120], labels[:120])
    assert model.score(states[120:], labels[120:]) > 0.95


def test_features_are_dropped_only_where_that_costs_nothing(rng):
    rows = rng.normal(size=(400, 3))
    assert (
        fewest_components("bias", rows + 4 * (np.arange(400) % 2)[:, None], np.arange(400) % 2, rng)
        == 1
    )
    inside = np.linalg.norm(rows, axis=1) < 1.5
    assert fewest_components("bias", rows, inside.astype(int), rng) == 3


def test_it_is_saved_whole_and_a_seed_repeats_it(model, iris_split, tmp_path):
    model.save(tmp_path / "model.json")
    opened, training = pq.load(tmp_path / "model.json"), iris_split[0]
    assert opened.get_params() == model.get_params()
    assert opened.measurement() == model.measurement()
    assert clone(opened).fit(training.frame(), training.labels).lattice_ == model.lattice_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_sites": 4, "n_components": None}, "from 5 to 64"),
        ({"n_sites": 10**6}, "to 64"),
        ({"n_sites": 2.5}, "whole number"),
        ({"platform": "glass"}, "no platform"),
        ({"encoding": "angle"}, "encoding must be"),
    ],
)
def test_bad_settings_are_refused(iris_split, settings, message):
    with pytest.raises(ValueError, match=message):
        pq.LatticeClassifier(**settings).fit(iris_split[0].rows, iris_split[0].labels)


def test_the_stretch_widens_the_angle_across_the_closest_boundary(rng):
    labels = np.arange(300) % 3
    rows = np.array([[-30.0], [0], [4]])[labels] + rng.normal(size=(300, 1))
    plain = fit_encoding("bias", rows, labels)

    def angle(encoding):
        return np.arccos(np.vdot(*encoding.encode([[1.0], [3.0]])))

    assert angle(stretched_at_ties(plain, rows, labels, rng)) > 2 * angle(plain)


def test_constant_features_and_one_wild_value_do_not_break_the_stretch(rng):
    labels = np.arange(200) % 2
    rows = np.c_[3 * labels + rng.normal(size=200), np.ones(200)]
    usual = lattice_encoding("bias", rows, labels, None, np.random.default_rng(0))
    wild = lattice_encoding("bias", np.r_[[[-9999, 1]], rows[1:]], labels, None, rng)
    assert np.abs(np.sum(usual.encode(rows) * wild.encode(rows), axis=1)).mean() > 0.9
    blank = lattice_encoding("bias", 0 * rows, labels, None, rng)
    assert np.isfinite(blank.encode(rows)).all()
