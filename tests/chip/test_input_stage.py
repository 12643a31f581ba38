"""The input stage as optics, against explicit matrices and its own inverse."""

from pathlib import Path

import numpy as np
import pytest

from photonic_qcn.chip.input_stage import load_stage, mzi_amplitudes
from photonic_qcn.solver.arrays import random_states

SAVED = Path(__file__).parents[1] / "fixtures" / "version1"


@pytest.fixture
def stage(rng):
    drawn = load_stage(SAVED / "chip.stage.json")
    return drawn.replace(offsets_rad=rng.uniform(0, 7, 9), lanes=np.array([4, 0, 1, 2, 3]))


def fidelities(stage, states):
    return np.abs(np.sum(states.conj() * stage.prepared(stage.powers_mw(states)), axis=1)) ** 2


def test_an_mzi_is_the_product_of_its_splitters_and_its_arm():
    def splitter(angle):
        return np.array([[np.cos(angle), 1j * np.sin(angle)], [1j * np.sin(angle), np.cos(angle)]])

    wanted = splitter(0.9) @ np.diag([1, np.exp(1.3j)]) @ splitter(0.6) @ [1, 0]
    found = mzi_amplitudes(np.array([[1.3]]), np.array([[0.6, 0.9]]))
    np.testing.assert_allclose(np.ravel(found), wanted)


def test_settings_invert_the_tree_with_phases_within_one_turn(stage, rng):
    states = np.r_[np.eye(5), random_states(200, 5, rng, real=False)]
    assert fidelities(stage, states).min() > 0.9999
    assert 0 <= stage.phases_rad(states).min() <= stage.phases_rad(states).max() <= 2 * np.pi


def test_settings_undo_curvature_crosstalk_and_unequal_splitters(stage, rng):
    built = stage.replace(
        curvature=(0.14, 0.03),
        crosstalk=0.06 * rng.random((9, 9)) * (1 - np.eye(9)),
        ground_share=0.002,
        splitter_rad=np.pi / 4 + 0.01 * rng.normal(size=(4, 2)),
    )
    states = random_states(300, 5, rng, real=False)
    assert built.powers_mw(states).min() >= 0
    assert fidelities(built, states).min() > 0.999
    blind = built.prepared(stage.powers_mw(states))
    assert np.mean(np.abs(np.sum(states.conj() * blind, axis=1)) ** 2) < 0.8


def test_a_released_stage_gains_assumed_ratings_that_allow_a_full_turn(stage, tmp_path):
    assert len(stage.ratings.assumed) == 4
    assert (stage.ratings.limit_mw > 2 * stage.pi_power_mw).all()
    assert load_stage(SAVED / "facet.stage.json").ratings is None
    stage.save(tmp_path / "again.json")
    assert load_stage(tmp_path / "again.json") == stage


def test_currents_and_voltages_follow_ohms_law(stage):
    powers = np.full((1, 9), 250.0)  # into 2.5 kΩ
    for drive, wanted in (("current", 10), ("voltage", 25)):
        np.testing.assert_allclose(stage.ratings.drives(powers, drive), wanted)
        np.testing.assert_allclose(stage.ratings.powers_mw(np.full((1, 9), wanted), drive), 250)
