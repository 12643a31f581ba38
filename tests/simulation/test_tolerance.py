from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import LocalCluster
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score

import photonic_qcn as pq
from photonic_qcn import (
    Detector,
    IQCClassifier,
    VirtualDie,
    calibrate_die,
    load_platform,
    simulate,
    tolerance,
)
from photonic_qcn.models.metrics import score_intervals, wilson
from photonic_qcn.report.margins import plot_sweep
from photonic_qcn.simulation.disturbances import Quantity
from photonic_qcn.simulation.monte_carlo import CalibrationErrors, MonteCarlo, route_phase_rad
from photonic_qcn.simulation.sweeps import EvaluationSet, evaluation_set, run_sweep
from photonic_qcn.solver.parallel import Workers
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.variation import DeviationSampler

SPREAD = load_platform("sin300").process.variation


@pytest.fixture(scope="module")
def case(plain_iris_chip, iris_split):
    return plain_iris_chip, iris_split[1].rows, iris_split[1].labels


@pytest.fixture(scope="module")
def study(case):
    return tolerance(*case, n_jobs=1)


def test_a_chips_scores_equal_direct_simulation(case, study):
    (chip, rows, labels), sweep = case, study.sweeps["dephasing"]
    index = np.searchsorted(sweep.values, 30)
    predicted = simulate(chip, rows, dephasing_per_mm=sweep.values[index]).labels
    expected = {
        "accuracy": np.mean(predicted == labels),
        "precision": precision_score(labels, predicted, average="macro", zero_division=0),
        "recall": recall_score(labels, predicted, average="macro"),
    }
    assert expected["accuracy"] < 0.9
    for name, value in expected.items():
        point = sweep.scores[name][index]
        assert point.low < value < point.high and point.value == pytest.approx(value)


def test_the_limits_are_where_accuracy_falls(flowers):
    # A fixed chip, whose labels are known to fail on both sides within the tables' band.
    chip = pq.load(Path(__file__).parents[1] / "fixtures" / "version1" / "chip.json")
    rows, labels = flowers, chip.predict(flowers)
    sweeps = {"wavelength": np.linspace(1500, 1600, 21)}
    sweep = pq.tolerance(chip, rows, labels, sweeps=sweeps, draws=0).sweeps["wavelength"]
    assert sweep.limits[0] < 1550 < sweep.limits[1] and not any(sweep.open_ended)
    for nm, outward in zip(sweep.limits, (-0.3, 0.3), strict=True):
        at, past = (
            np.mean(chip.predict(rows, chip.transfer_matrix(x / 1e3)) == labels)
            for x in (nm, nm + outward)
        )
        assert at >= sweep.nominal_accuracy - 0.02 > past


def test_a_plots_ticks_are_not_rounded(study):
    axes = plot_sweep(study.sweeps["dephasing"]).axes[0]
    assert axes.yaxis.get_major_formatter()(0.975, 0) == "97.5%"


def test_precision_and_recall_have_panels_of_their_own(study):
    sweep = study.sweeps["dephasing"]
    panels = plot_sweep(sweep).axes
    assert [axes.get_ylabel() for axes in panels] == ["Accuracy", "Precision", "Recall"]
    for axes, points in zip(panels, sweep.scores.values(), strict=True):
        assert list(axes.lines[0].get_ydata()) == [point.value for point in points]


@pytest.mark.parametrize("n_rows", [36, 400])
def test_a_limits_interval_holds_the_true_limit(n_rows, rng):
    def limit(thresholds, is_right):
        """Each row changes from right to wrong, or back, past its own threshold."""
        quantity = Quantity("x", "", 0.0, grid, lambda x: (is_right == (x > thresholds)) * 1, abs)
        rows = EvaluationSet("model", thresholds, np.zeros(len(is_right), int), 2, 1.0, True)
        return run_sweep("x", quantity, grid, rows, 0.02, 0, Workers(1)).upper

    # The share lost is 0.85 x − 0.15 x, so the true limit is 0.02 / 0.7.
    grid = np.array([0, 0.05, 0.2, 1])
    found = [limit(rng.random(n_rows), rng.random(n_rows) < 0.85) for _ in range(100)]
    low, high = np.transpose([one.interval for one in found])
    assert np.mean((low <= 0.02 / 0.7) & (high >= 0.02 / 0.7)) >= 0.9
    assert np.median(high / low) < (100 if n_rows < 100 else 5)


def test_loss_costs_accuracy_only_when_few_photons_arrive(study):
    accuracies = [point.value for point in study.sweeps["loss"].scores["accuracy"]]
    assert accuracies[0] > 0.9
    assert accuracies[-1] == pytest.approx(1 / 3, abs=0.02)


def test_a_limit_does_not_depend_on_the_grid(case, study):
    coarse = tolerance(*case, sweeps={"dephasing": [5000]}, draws=0).sweeps["dephasing"]
    assert coarse.limits[1] == pytest.approx(study.sweeps["dephasing"].limits[1], rel=0.02)


def test_too_few_photons_tolerate_no_loss(case):
    sweep = tolerance(*case, sweeps={"loss": [1]}, draws=0, photons=3).sweeps["loss"]
    assert sweep.describe().startswith("not within 2 points")


def test_a_networks_dephasing_is_in_mean_hoppings(iris_qcn, case):
    _, rows, labels = case
    found = tolerance(iris_qcn, rows, labels, sweeps={"dephasing": [5]})
    predicted = simulate(iris_qcn, rows, dephasing=5 * iris_qcn.network_.mean_hopping).labels
    sweep = found.sweeps["dephasing"]
    assert sweep.scores["accuracy"][1].value == pytest.approx(np.mean(predicted == labels))
    assert (sweep.title, found.fabrication) == ("Network dephasing, hidden sites", None)


@pytest.mark.parametrize("loading", ["hamiltonian", "amplitude"])
def test_a_model_trained_under_dephasing_is_swept_from_its_own_rate(loading, iris_split):
    rows, labels = iris_split[0].rows, iris_split[0].labels
    model = IQCClassifier(loading, dephasing=5, random_state=0).fit(rows, labels)
    sweep = tolerance(model, rows, labels).sweeps["dephasing"]
    assert sweep.nominal_accuracy == pytest.approx(model.score(rows, labels))
    assert sweep.limits[0] < 5 < sweep.limits[1]
    if loading == "amplitude":  # it needs its dephasing
        assert sweep.limits[0] > 0 and "points from" in sweep.describe()


def test_a_networks_own_rates_are_the_undisturbed_ones(small_network, rng):
    network = small_network.replace(dephasing=[3, 0, 0, 1], loss=rng.random(8))
    for name, sweep in tolerance(network, rng.normal(size=(500, 2))).sweeps.items():
        own = getattr(network, name).mean() / network.mean_hopping
        assert sweep.nominal_accuracy == pytest.approx(1)
        assert sweep.limits[0] <= own <= sweep.limits[1]


def test_a_model_has_no_detector(iris_qcn, case):
    with pytest.raises(ValueError, match="counts a chip's photons"):
        tolerance(iris_qcn, *case[1:], detector=Detector(0.5))


def test_a_model_has_no_builds_to_draw(iris_qcn, case):
    with pytest.raises(ValueError, match="give a chip"):
        tolerance(iris_qcn, *case[1:], draws=500)


def test_the_yield_equals_exact_solves_of_other_draws(case, study, rng):
    chip, rows, labels = case
    builds, _ = DeviationSampler(chip.platform, SPREAD, chip.slices).draw(300, rng)
    transfers = CouplingModel(chip.platform, builds).transfer_matrices(chip.slices)
    accuracies = np.array([np.mean(chip.predict(rows, t) == labels) for t in transfers])
    assert study.fabrication.mean_accuracy == pytest.approx(
        accuracies.mean(), abs=4 * accuracies.std() / 15
    )
    assert study.fabrication.passing.value < 0.95


def test_calibration_raises_the_yield_unless_it_leaves_large_errors(case, study):
    assert study.calibrated.passing.low > study.fabrication.passing.high
    builds = MonteCarlo(case[0], study.evaluation)
    for name, size in (
        ("noise", 0.3),
        ("stray", 0.1),
        ("transfer", 0.1),
        ("output_gain", 0.5),
        ("amplitude", 0.2),
    ):
        poor = builds.calibrated(40, CalibrationErrors(**{name: size}))
        assert poor.passing.high < study.calibrated.passing.low, name


def test_calibrated_builds_err_as_often_as_dies_that_go_through_the_procedure(case, rng, tmp_path):
    chip = case[0]
    rows = rng.normal([6.2, 2.9, 4.9, 1.65], 0.1, (600, 4))  # where two classes meet
    labels = chip.classes[chip.target.class_powers(rows).argmax(axis=1)]
    wrong = []
    for seed in range(5):
        die = calibrate_die(
            chip, VirtualDie.random(chip, None, seed).measure, path=tmp_path / f"{seed}.csv"
        )
        wrong.append(np.mean(die.predict(rows) != labels))
    reported = tolerance(chip, rows, labels, sweeps={}, draws=50).calibrated
    assert np.mean(wrong) > 0.02
    assert 1 - reported.mean_accuracy == pytest.approx(np.mean(wrong), rel=0.4)


def test_a_calibrated_chip_is_not_calibrated_again(calibrated, flowers):
    study = tolerance(calibrated.chip, flowers, sweeps={}, draws=10)
    assert study.calibrated is None and len(study.fabrication.accuracies) == 10
    with pytest.raises(ValueError, match="calibrated already"):
        tolerance(calibrated.chip, flowers, calibrated_draws=10)


def test_uncalibrated_routes_give_a_third_yield_only_when_asked(case, study):
    routes = SimpleNamespace(route_um=np.full(5, 9000.0), phase_per_nm=np.full(5, 3.6))
    found = tolerance(*case, sweeps={}, draws=100, calibrated_draws=0, routes=routes)
    assert study.untrimmed is None
    assert found.untrimmed.passing.high < found.fabrication.passing.low


def test_without_variation_every_chip_passes_until_its_input_phases_stray(case):
    exact = SPREAD.replace(width_nm=0, thickness_nm=0, mismatch_nm=0, core_index=0)
    evaluation = evaluation_set(*case, seed=0)
    steady, stray = (
        MonteCarlo(case[0], evaluation, exact).as_built(100, phase) for phase in (0, 1)
    )
    np.testing.assert_allclose(steady.accuracies, np.mean(case[0].predict(case[1]) == case[2]))
    assert stray.passing.value < 0.3


def test_sampled_builds_have_the_stated_statistics(plain_iris_chip, rng):
    spread = SPREAD.replace(width_nm=4, mismatch_nm=3, correlation_um=80)
    slices = plain_iris_chip.geometry.slices(10)
    builds, _ = DeviationSampler(plain_iris_chip.platform, spread, slices).draw(20_000, rng)
    covariance = np.cov(
        [builds.width_nm[:, 5, 0], builds.width_nm[:, 13, 0], builds.width_nm[:, 5, 1]]
    )
    along = 16 + 9 * np.exp(-((8 * slices.step_um / 80) ** 2))
    np.testing.assert_allclose(covariance[0], [25, along, 16], rtol=0.04)


def test_a_routes_phase_error_is_its_mismatch_integrated_along_it():
    z = np.linspace(0, 9000, 1001)
    variance = np.exp(-np.square((z[:, None] - z) / SPREAD.correlation_um)).mean()
    routes = SimpleNamespace(route_um=np.array([9000.0, 1.0]), phase_per_nm=np.array([3.6, 4e-4]))
    expected = SPREAD.mismatch_nm * routes.phase_per_nm * np.sqrt([variance, 1])
    np.testing.assert_allclose(route_phase_rad(routes, SPREAD), expected, rtol=1e-3)


def test_one_seed_gives_one_result_on_threads_and_on_a_cluster(case, study):
    settings = {"sweeps": {"loss": None, "width_noise": [20]}, "draws": 1000}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = tolerance(*case, **settings, scheduler=cluster.scheduler_address)
        tasks = cluster.scheduler.n_tasks
    assert tasks > 10
    for other in (remote, tolerance(*case, **settings, n_jobs=3)):
        np.testing.assert_array_equal(other.fabrication.accuracies, study.fabrication.accuracies)
        np.testing.assert_array_equal(other.calibrated.accuracies, study.calibrated.accuracies)
        assert other.sweeps["loss"].scores == study.sweeps["loss"].scores


def test_a_few_rows_that_are_all_right_do_not_prove_perfection(rng):
    for estimate in score_intervals(np.eye(3) / 3, 36, rng).values():
        assert estimate.value == 1 and estimate.low < 0.92


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_intervals_are_wilsons(hits):
    found, expected = wilson(hits / 40, 40), binomtest(hits, 40).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sweeps": {"dephasing": []}}, "has 0 values"),
        ({"sweeps": {"loss": [-1]}}, "gain"),
        ({"sweeps": {"wavelength": [1310]}}, "outside the platform's tables"),
        ({"sweeps": {"wavelength": [1.55]}}, "1.55 nm .* from 1500 to 1600 nm"),
        ({"variation": SPREAD, "draws": 0}, "ask for some draws"),
        ({"sweeps": {"pressure": None}}, "no pressure sweep"),
        ({"sweeps": {}, "draws": 0}, "nothing to study"),
        ({"sweeps": {"bandwidth": [60]}}, "bandwidth in nm is 60 and the limit is 40"),
        ({"sweeps": {"width_noise": [-1]}}, "width noise must be finite and not negative"),
        ({"noise_correlation_um": 0}, "noise_correlation_um must be"),
        ({"dephased_sites": "hidden"}, "no hidden sites"),
        ({"dephased_sites": "some"}, "must be 'hidden' or 'all'"),
        ({"sweeps": {}, "draws": 1, "calibrated_draws": -1}, "draws must be"),
        ({"draws": 10**9}, "draws must be"),
        ({"variation": SPREAD.replace(width_nm=60)}, "outside the platform's tables"),
    ],
)
def test_bad_settings_are_refused(case, settings, message):
    with pytest.raises(ValueError, match=message):
        tolerance(*case, **settings)
