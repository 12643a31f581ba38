from types import SimpleNamespace

import numpy as np
import pytest

import photonic_qcn as pq
from photonic_qcn.solver.arrays import class_effects, expectations, random_states
from photonic_qcn.synthesis import yield_tuning
from photonic_qcn.synthesis.objective import Objective, Packing, Score, assign_ports


@pytest.mark.parametrize("is_complex", [False, True])
def test_packed_effects_give_the_class_powers(rng, is_complex):
    effects = class_effects(random_states(6, 4, rng, real=False), np.tile(np.eye(3), 2))
    states, packing = (
        random_states(9, 4, rng, real=not is_complex),
        Packing(4, is_complex=is_complex),
    )
    powers = packing.features(states) @ packing.pack(effects).T
    np.testing.assert_allclose(powers, expectations(effects, states), atol=1e-14)


def test_single_precision_leaves_the_cost_of_builds_as_it_is(rng, monkeypatch):
    table = pq.load_dataset("iris")
    model = pq.QCNClassifier(random_state=0).fit(table.rows, table.labels)
    objective = Objective(model.measurement(), table.rows, rng)
    ports, columns = assign_ports(objective, 9)
    builds = columns + 0.05 * rng.normal(size=(12, *columns.shape))

    def cost():
        as_built = yield_tuning._cost_of_builds(objective, 1.5, np.random.default_rng(0))
        return as_built(builds, ports.readout)

    value, gradient = cost()
    monkeypatch.setattr(yield_tuning, "_BUILD_PRECISION", np.float64)
    exact_value, exact_gradient = cost()
    assert value == pytest.approx(exact_value, rel=1e-5)
    assert 0 < np.abs(gradient - exact_gradient).max() < 1e-4 * np.abs(exact_gradient).max()


@pytest.mark.parametrize(
    ("before", "after", "is_lost"),
    [(0.9956, 0.9923, True), (0.9956, 0.9945, False), (0.998, 0.99, False)],
)
def test_tuning_is_given_up_only_far_below_a_slim_start(before, after, is_lost):
    start, tuned = (Score(1.0, 0.01, agreement, 1.0) for agreement in (before, after))
    assert yield_tuning._is_past_recovery(SimpleNamespace(kind="powers"), start, tuned) == is_lost


def test_a_later_stages_anchor_counts_the_rows_that_changed_label(iris_qcn, iris_split, rng):
    objective = Objective(iris_qcn.measurement(), iris_split[0].rows, rng)
    ports, columns = assign_ports(objective, 9)
    plain, with_rows = (yield_tuning._anchor(objective, 1.0, most) for most in (0, 200))
    swapped = ports.readout[[0, 2, 1]]
    added = with_rows.mislabelled(columns[None], swapped) - plain.mislabelled(
        columns[None], swapped
    )
    wrong = expectations(class_effects(columns, swapped), objective.row_states).argmax(axis=1)
    share = np.mean(iris_qcn.classes_[wrong] != iris_qcn.predict(iris_split[0].rows))
    assert share > 0.3
    assert added == pytest.approx(yield_tuning._ROWS_WEIGHT * share)
