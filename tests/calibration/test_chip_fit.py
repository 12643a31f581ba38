from dataclasses import replace

import numpy as np
import pytest

from photonic_qcn import QCNClassifier, design, load, load_dataset, load_platform, simulate
from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.probe_design import plan_probes
from photonic_qcn.lab.probe_table import Probes
from photonic_qcn.lab.virtual import VirtualLab
from photonic_qcn.solver.arrays import random_states
from photonic_qcn.waveguides.coupling import ProcessDeviations, coupling_per_um
from photonic_qcn.waveguides.geometry import centres_from_gaps
from tests.calibration.helpers import (
    behind_ports,
    built_coupling,
    labels_in_the_lab,
    misbuilt_by_oracle,
    readings_of,
    share_error,
    shares,
    true_couplings,
)


def test_the_fit_predicts_unseen_states_in_the_labs_unit(calibrated, lab, rng):
    assert share_error(calibrated, lab.columns(), rng) < 0.003
    states = 2 * random_states(50, 5, rng, real=False)
    true = lab.powers(states)
    assert np.abs(calibrated.predict_powers(states) - true).max() < 0.02 * true.max()
    assert calibrated.goodness.rms < calibrated.goodness.left_out_rms < 0.003
    assert calibrated.goodness.noise == pytest.approx(lab.noise, rel=0.3)


def test_the_correction_restores_the_labels(calibrated, example_chip, lab, flowers):
    wanted = example_chip.predict(flowers)
    assert np.mean(labels_in_the_lab(example_chip, lab.columns(), flowers) == wanted) < 0.8
    assert np.mean(labels_in_the_lab(calibrated.chip, lab.columns(), flowers) == wanted) > 0.98
    assert calibrated.chip.geometry == example_chip.geometry
    assert calibrated.chip.readout.min() >= 0


def test_the_corrected_chip_works_wherever_a_chip_does(calibrated, flowers, example_chip, tmp_path):
    calibrated.chip.save(tmp_path / "chip.json")
    chip = load(tmp_path / "chip.json")
    assert np.mean(chip.predict(flowers) == example_chip.predict(flowers)) > 0.98
    simulated = simulate(chip, flowers[::10], loss_db_per_cm=0).class_powers
    assert simulated == pytest.approx(chip.class_powers(flowers[::10]), abs=1e-3)
    assert np.linalg.norm(chip.transfer_matrix(), 2) <= 1 + 1e-9
    through = np.abs(chip.launch(flowers) @ chip.transfer_matrix().T) ** 2
    predicted = calibrated.predict_powers(chip.input_amplitudes(flowers))
    assert shares(through) == pytest.approx(shares(predicted - calibrated.ports.background))


def test_calibrating_again_starts_from_the_design(calibrated, example_chip, probes):
    other = readings_of(probes, VirtualLab.random(example_chip, 8).measure(probes))
    assert calibrate(calibrated.chip, other).chip == calibrate(example_chip, other).chip


def test_intervals_hold_the_true_couplings(example_chip, probes):
    misses = []  # in half-widths of the intervals
    for seed in range(15):
        lab = VirtualLab.random(example_chip, seed)
        result = calibrate(example_chip, readings_of(probes, lab.measure(probes, 100 + seed)))
        assert result.converged
        table = result.estimates["couplings"]
        pairs = zip(table, true_couplings(lab), strict=True)
        misses += [2 * abs(e.fitted - true) / (e.high - e.low) for e, true in pairs]
        assert all(e.high - e.low < 0.03 * e.fitted for e in table)
    assert np.mean(np.less(misses, 1)) >= 0.87
    # Exact intervals give 0.51. These also allow for an error of the tables, which this lab lacks.
    assert np.sqrt(np.mean(np.square(misses))) > 0.25


def test_repeats_do_not_average_away_the_models_error(example_chip, lab, probes, calibrated):
    many = Probes(np.tile(probes.amplitudes, (9, 1)))
    again = calibrate(example_chip, readings_of(many, lab.measure(many)))
    few, more = (r.estimates["detunings"][2] for r in (calibrated, again))
    assert 0.6 < (more.high - more.low) / (few.high - few.low) < 1.2


def test_several_wavelengths_narrow_the_width(example_chip, lab, calibrated):
    probes = plan_probes(example_chip, wavelengths_nm=[1515, 1585])
    result = calibrate(example_chip, readings_of(probes, lab.measure(probes)))
    one, three = (r.estimates["deviations"][0] for r in (calibrated, result))
    assert three.high - three.low < one.high - one.low
    true = lab.powers(np.eye(5), np.full(5, 1.585))
    assert np.abs(result.predict_powers(np.eye(5), 1585) - true).max() < 0.03 * true.max()
    with pytest.raises(ValueError, match="known at 1515"):
        result.predict_powers(np.eye(5), 1560)


def test_any_probes_will_do_even_with_rows_scaled_to_shares(example_chip, lab, rng):
    probes = Probes(random_states(30, 5, rng, real=False))
    result = calibrate(example_chip, readings_of(probes, shares(lab.measure(probes))))
    assert share_error(result, lab.columns(), rng) < 0.003


def test_a_silicon_chip_far_from_its_drawing_is_found(iris_qcn, iris_split, rng):
    chip = design(iris_qcn, "soi220", X=iris_split[0].rows, for_yield=False)
    widths = 8 + 3 * rng.standard_normal(chip.n_guides)
    lab = replace(VirtualLab.random(chip, 0), builds=ProcessDeviations(widths, 0, 4.4))
    probes = plan_probes(chip)
    result = calibrate(chip, readings_of(probes, lab.measure(probes)))
    assert result.chip.as_built.width_nm == pytest.approx(widths, abs=1.5)
    assert any("widened the prior on mismatch" in note for note in result.notes)


def test_complex_states_keep_their_labels(small_network_chip, rng):
    lab, probes = VirtualLab.random(small_network_chip, 2), plan_probes(small_network_chip)
    chip = calibrate(small_network_chip, readings_of(probes, lab.measure(probes))).chip
    states = random_states(2000, 2, rng, real=False)
    labels = labels_in_the_lab(chip, lab.columns(), states)
    assert np.mean(labels == small_network_chip.predict(states)) > 0.97


def test_negated_detunings_are_reported_as_an_ambiguity(example_chip):
    """With equal drawn widths and straight guides, single inputs cannot see the detunings' sign."""
    widths = np.full((8, 7), 1.125)
    geometry = example_chip.geometry.replace(
        length_um=1000.0,
        widths_um=widths,
        centres_um=centres_from_gaps(widths, np.full((8, 6), 1.7)),
    )
    readout = np.eye(3)[:, np.arange(7) % 3]
    chip = example_chip.replace(geometry=geometry, readout=readout, input_guides=[0, 2, 3, 4, 6])
    own = np.array([5.0, -4, 1, 6, -5, 0, -3]) / 2
    lab, mirror = (
        replace(VirtualLab.random(chip, 0), builds=ProcessDeviations(s * own)) for s in (1, -1)
    )
    alone = plan_probes(chip, single_input=True)
    assert shares(lab.powers(np.eye(5))) == pytest.approx(
        shares(mirror.powers(np.eye(5))), abs=0.02
    )

    result = calibrate(chip, readings_of(alone, lab.measure(alone)))
    assert not result.phases_known
    assert any("the fitted detunings negated" in sentence for sentence in result.ambiguities)
    first = result.estimates["detunings"][0]
    assert first.low < -0.0015 and first.high > 0.0015 and not first.determined

    paired = plan_probes(chip)
    settled = calibrate(chip, readings_of(paired, lab.measure(paired)))
    assert settled.estimates["detunings"][0].high < -0.0015


def test_the_bias_makes_a_platform_and_adds_to_an_earlier_one(
    example_chip, lab, probes, powers, calibrated, tmp_path
):
    calibrated.save_platform(tmp_path / "fab.toml")
    platform = load_platform(tmp_path / "fab.toml")
    # Thickness and core index trade against each other, so the bias is judged by what it does.
    drawn, biased = (
        coupling_per_um(one, width_um=1.1, gap_um=0.7) for one in (example_chip.platform, platform)
    )
    built = built_coupling(lab, 1.1, 0.7, None)
    assert abs(biased - built) < 0.2 * abs(drawn - built)
    assert platform.process.rules == example_chip.platform.process.rules
    again = calibrate(example_chip.replace(platform=platform), readings_of(probes, powers))
    assert again.estimates["deviations"][1].fitted == pytest.approx(0, abs=1)
    assert again.bias.thickness_nm == pytest.approx(calibrated.bias.thickness_nm, abs=1)


@pytest.mark.parametrize("seed", range(2))
def test_a_direct_chip_gives_each_hopping(rng, seed):
    iris = load_dataset("iris")
    rows, labels = iris.rows[50:, 3:], iris.labels[50:]
    chip = design(
        QCNClassifier(topology="chain", random_state=0).fit(rows, labels), method="direct"
    )
    pitches = np.zeros(chip.n_guides - 1)
    first = chip.sites.guides[:2].min()
    pitches[first] = 15
    lab = replace(
        VirtualLab.random(chip, seed),
        builds=ProcessDeviations(rng.standard_normal(chip.n_guides), pitches),
    )
    probes = plan_probes(chip)
    result = calibrate(chip, readings_of(probes, lab.measure(probes)))
    ratio = result.network.hamiltonian[0, 1] / chip.sites.network.hamiltonian[0, 1]
    drawn = replace(lab, builds=ProcessDeviations())
    true = true_couplings(lab)[first] / true_couplings(drawn)[first]
    hopping = next(one for one in result.estimates["network"] if one.name == "input 0 – input 1")
    low, high = sorted(np.array([hopping.low, hopping.high]) / hopping.designed)
    assert ratio == pytest.approx((low + high) / 2, abs=1e-3)
    assert true - 0.025 < low < true < high < 0.98
    assert np.mean(labels_in_the_lab(result.chip, lab.columns(), rows) == chip.predict(rows)) > 0.95


def test_powers_from_the_full_vector_oracle(shared, small_network_chip, tmp_path, rng):
    chip = small_network_chip
    columns, _ = misbuilt_by_oracle(chip, shared / "tools", tmp_path / "built.gds", rng)
    columns, probes = behind_ports(columns, rng), plan_probes(chip)
    powers = np.abs(probes.amplitudes @ columns.T) ** 2
    result = calibrate(chip, readings_of(probes, powers * rng.normal(1, 0.01, powers.shape)))
    assert share_error(result, columns, rng) < 0.003
    states = random_states(2000, 2, rng, real=False)
    assert np.mean(labels_in_the_lab(result.chip, columns, states) == chip.predict(states)) > 0.98
