import numpy as np
import pytest

from photonic_qcn import Network, QCNClassifier, design, load_platform, tolerance, verify
from photonic_qcn.models.measurement import measurement_of
from photonic_qcn.solver.arrays import dagger, expectations, random_states
from photonic_qcn.synthesis.objective import Objective, Score, nearby_states
from photonic_qcn.synthesis.sizing import unmet_criteria
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.geometry import Geometry
from tests.references import oracle_transfer, random_network


def class_powers(chip, transfer, rows):
    return np.abs(chip.launch(rows) @ transfer.T) ** 2 @ chip.readout.T


def test_the_oracle_finds_the_networks_labels_in_the_gds(
    shared, tmp_path, small_network, small_network_chip, rng
):
    chip, states = small_network_chip, random_states(2000, 2, rng, real=False)
    chip.write_gds(tmp_path / "chip.gds")
    powers = class_powers(chip, oracle_transfer(shared, chip, tmp_path / "chip.gds"), states)
    assert np.abs(powers - chip.class_powers(states)).max() < 0.01
    assert (
        np.mean(powers.argmax(axis=1) == small_network.probabilities(states).argmax(axis=1)) >= 0.99
    )


@pytest.mark.parametrize("platform", ["sin300", "soi220"])
@pytest.mark.parametrize("rates", [{}, {"loss": 0.2, "dephasing": 0.5}])
def test_a_bare_network_is_matched_for_complex_states(tmp_path, rng, platform, rates):
    network = random_network((3, 4, 2), rng, **rates)
    chip, states = design(network, platform), random_states(5000, 3, rng, real=False)
    chip.write_gds(tmp_path / "chip.gds")
    transfer = verify(chip, tmp_path / "chip.gds").transfer_matrix
    np.testing.assert_allclose(transfer, chip.transfer_matrix(), atol=1e-7)
    np.testing.assert_allclose(dagger(transfer) @ transfer, np.eye(chip.n_guides), atol=1e-10)
    labels = class_powers(chip, transfer, states).argmax(axis=1)
    assert np.mean(labels == network.probabilities(states).argmax(axis=1)) > 0.995
    np.testing.assert_allclose(
        chip.effects(), chip.match.scale * network.effects() + chip.match.offset, atol=0.005
    )


def test_iris_is_small_and_keeps_its_labels(plain_iris_chip, iris_qcn, iris_split):
    chip, rows = plain_iris_chip, iris_split[1].rows
    assert chip.n_guides <= 9 and chip.length_um <= 500
    np.testing.assert_array_equal(chip.predict(rows), iris_qcn.predict(rows))
    np.testing.assert_allclose(chip.launch(rows)[:, chip.input_guides], iris_qcn.encode(rows))
    np.testing.assert_array_equal(chip.readout.sum(axis=0), 1)
    with pytest.raises(ValueError, match="complex"):
        chip.predict(rows * 1j)


def test_an_outlier_among_the_rows_costs_no_labels(iris_qcn, iris_split):
    rows = np.r_[iris_split[0].rows, [[999] * 4]]
    chip = design(iris_qcn, X=rows, for_yield=False)
    assert chip.match.row_agreement == np.mean(chip.predict(rows) == iris_qcn.predict(rows)) >= 0.99


@pytest.mark.parametrize("count", [0, 1])
def test_rows_of_one_label_are_refused(iris_qcn, iris_split, count):
    with pytest.raises(ValueError, match="one label"):
        design(iris_qcn, X=iris_split[0].rows[:count])


def test_without_rows_the_effects_are_matched(iris_qcn, rng):
    chip, rows = design(iris_qcn), rng.uniform(-5, 15, (3000, 4))
    assert chip.match.matched == "effects" and chip.n_guides <= 9 and chip.length_um <= 500
    assert np.mean(chip.predict(rows) == iris_qcn.predict(rows)) > 0.99


def test_design_for_yield_cuts_failures_to_a_quarter(plain_iris_chip, iris_qcn, iris_split):
    training, held_out = iris_split
    tuned = design(iris_qcn, X=training.rows)
    plain_failures, tuned_failures = (
        1 - tolerance(chip, held_out.rows, held_out.labels, sweeps={}).fabrication.passing.value
        for chip in (plain_iris_chip, tuned)
    )
    assert tuned.platform.process.variation.mismatch_nm == 3
    assert tuned_failures < plain_failures / 4
    assert np.mean(tuned.predict(training.rows) == iris_qcn.predict(training.rows)) >= 0.99


def test_one_seed_gives_one_chip(small_network, small_network_chip):
    assert design(small_network) == small_network_chip


def test_a_straight_pair_beats_at_its_coupling():
    geometry = Geometry(length_um=60, widths_um=[[1.15, 1.15]] * 4, centres_um=[[0, 2.05]] * 4)
    transfer = CouplingModel(load_platform("sin300")).transfer_matrices(geometry.walls(1).slices())[
        0
    ]
    even, odd = 2 * np.pi / 1.55 * np.array([1.59448289, 1.59089619])  # from a separate mode solver
    phases = np.exp(60j * np.array([even, odd]))
    np.testing.assert_allclose(
        transfer[:, 0], [phases.sum() / 2, -np.diff(phases)[0] / 2], atol=5e-4
    )


def test_rounding_to_the_grid_does_not_bias_a_width():
    geometry = Geometry(length_um=300, widths_um=[[0.4604, 0.425]] * 4, centres_um=[[-1, 0]] * 4)
    widths = geometry.walls(0.5).slices().widths_um
    assert widths[:, 0].mean() == pytest.approx(0.4604, abs=1e-5)
    np.testing.assert_allclose(widths[:, 1], 0.425, atol=1e-12)


@pytest.mark.parametrize(
    ("caps", "message"),
    [
        ({"max_guides": 4}, "need at least 5 guides"),
        ({"max_guides": 6}, r"6 guides of any length reach a residual of 0\.\d"),
        ({"max_length_um": 220}, r"220 µm reach a residual of 0\.\d"),
        ({"max_length_um": 20}, "residual|cannot fan in"),
        ({"max_guides": 1000}, "from 2 to 96"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_residual(caps, message):
    with pytest.raises(ValueError, match=message):
        design(random_network((5, 8, 2), np.random.default_rng(0)), **caps)


def test_a_sixty_mode_target_is_refused_with_the_residual(rng):
    with pytest.raises(ValueError, match=r"does not fit the caps.*residual"):
        design(random_network((60, 60, 2), rng))


def test_what_cannot_classify_is_refused():
    with pytest.raises(ValueError, match="same power"):
        design(Network([[0, 1, 1], [1, 0, 0], [1, 0, 0]], 1, 2))
    with pytest.raises(ValueError, match="not fitted"):
        design(QCNClassifier())


def test_an_array_with_few_guides_stays_near_its_model_when_tuned(iris_qcn, iris_split):
    match = design(iris_qcn, X=iris_split[0].rows, max_guides=8).match
    assert match.tuned_for_yield
    assert match.residual / match.scale < 0.006  # held by its labels alone, it drifts to 0.016


def few_and_fresh_rows(n_rows, n_features, rng):
    """A model of two Gaussian classes, its few training rows, and 10,000 rows it has not seen."""
    labels = np.arange(n_rows + 10_000) % 2
    rows = rng.normal(size=(len(labels), n_features)) + 3 / np.sqrt(n_features) * labels[:, None]
    model = QCNClassifier(n_components=min(n_features, 4), random_state=0)
    return model.fit(rows[:n_rows], labels[:n_rows]), rows[:n_rows], rows[n_rows:]


@pytest.mark.parametrize("shape", [(24, 8), (30, 30), (40, 200)])
def test_simulated_rows_come_as_near_to_a_tie_as_fresh_ones(rng, shape):
    model, rows, fresh = few_and_fresh_rows(*shape, rng)
    target = model.measurement()
    simulated_leads, fresh_leads = (
        np.ptp(expectations(target.effects, states), axis=1)
        for states in (nearby_states(target, rows, 10_000, rng), model.encode(fresh))
    )
    assert 0.05 < np.mean(simulated_leads < np.quantile(fresh_leads, 0.1)) < 0.2


def test_a_small_wide_table_keeps_its_labels_on_fresh_rows(rng):
    model, rows, fresh = few_and_fresh_rows(30, 30, rng)
    chip = design(model, X=rows)
    agreement = np.mean(chip.predict(fresh) == model.predict(fresh))
    assert agreement >= 0.99
    assert chip.match.agreement == pytest.approx(agreement, abs=0.004)


def test_a_refusal_names_only_the_criteria_that_failed(small_network, rng):
    objective = Objective(measurement_of(small_network), None, rng)
    (inexact,) = unmet_criteria(objective, Score(1.0, 0.0042, 1.0, None))
    assert "residual of 0.0042" in inexact
    (mislabels,) = unmet_criteria(objective, Score(1.0, 0.0001, 0.9979, None))
    assert "99.7% of simulated states (99.8% needed)" in mislabels
    (loses_rows,) = unmet_criteria(objective, Score(1.0, 0.0001, 1.0, 0.95))
    assert "95.0% of the given rows" in loses_rows


def test_an_unsound_platform_is_refused(small_network):
    platform = load_platform("sin300")
    core = platform.process.core.replace(sellmeier=[[3.0249, 135.3406]])
    own_tables = platform.tables.replace(third_um2=1.01 * platform.tables.third_um2)
    process = platform.process.model_copy(update={"core": core})
    unsound = platform.model_copy(update={"process": process, "tables": own_tables})
    with pytest.raises(ValueError, match=r"(?i)sellmeier"):
        design(small_network, unsound)
