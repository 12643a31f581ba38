from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.special import factorial
from scipy.stats import binom

import photonic_qcn as pq
from photonic_qcn.simulation.permanents import permanent_series
from photonic_qcn.simulation.strawberry_import import strawberry_fields, the_walrus
from photonic_qcn.waveguides.coupling import coupling_per_um
from photonic_qcn.waveguides.geometry import Geometry
from tests.layout.chips import random_chip


@pytest.fixture(scope="module")
def splitter(small_network_chip):
    """Two straight guides that share the light equally."""
    length = (
        np.pi / 4 / float(coupling_per_um(small_network_chip.platform, width_um=1.15, gap_um=0.9))
    )
    geometry = Geometry(length_um=length, widths_um=[[1.15] * 2] * 4, centres_um=[[0, 2.05]] * 4)
    return small_network_chip.replace(geometry=geometry, input_guides=[0, 1], readout=np.eye(2))


@pytest.mark.parametrize("photons", [(0, 2), (1, 1)])
@pytest.mark.parametrize("loss_db_per_cm", [0, 60])
def test_two_photons_equal_the_fock_backend(small_network_chip, photons, loss_db_per_cm):
    chip, fields = small_network_chip, strawberry_fields()
    program = fields.Program(chip.n_guides)
    with program.context as modes:
        for guide in set(photons):
            fields.ops.Fock(photons.count(guide)) | modes[guide]
        fields.ops.Interferometer(chip.transfer_matrix(), tol=1e-9) | modes
        for mode in modes:
            fields.ops.LossChannel(0.8 * 10 ** (-loss_db_per_cm * chip.length_um / 1e5)) | mode
    expected = (
        fields.Engine("fock", backend_options={"cutoff_dim": 3}).run(program).state.all_fock_probs()
    )
    found = pq.photon_distribution(chip, photons, loss_db_per_cm=loss_db_per_cm, efficiency=0.8)
    np.testing.assert_allclose(found.probabilities, expected[*found.patterns.T], atol=1e-9)
    assert found.probabilities.sum() == pytest.approx(1)


def test_the_hong_ou_mandel_dip(splitter):
    delays = np.array([0, 1, 9])
    dip = pq.hong_ou_mandel(splitter, (0, 1), (0, 1), delays, pq.Detector(0.5))
    np.testing.assert_allclose(dip, 0.25 * (1 - np.exp(-(delays**2))) / 2, atol=1e-7)
    walk = pq.photon_distribution(splitter, (0, 1))
    assert walk.patterns.tolist() == [[2, 0], [1, 1], [0, 2]]
    np.testing.assert_allclose(walk.probabilities, [0.5, 0, 0.5], atol=1e-7)


def test_clicks_are_the_counts_plus_dark_counts(small_network_chip):
    photons, detector = (0, 1, 1), pq.Detector(0.6, 0.05)
    counts = pq.photon_distribution(small_network_chip, photons, efficiency=0.6)
    firing = np.where(counts.patterns > 0, 1, 1 - np.exp(-0.05))
    clicks = pq.click_distribution(small_network_chip, photons, detector)
    expected = [
        counts.probabilities @ np.where(p, firing, 1 - firing).prod(axis=1) for p in clicks.patterns
    ]
    np.testing.assert_allclose(clicks.probabilities, expected, atol=1e-12)
    both = clicks.patterns.T * clicks.probabilities @ clicks.patterns
    np.testing.assert_allclose(
        pq.coincidences(small_network_chip, photons, detector), both, atol=1e-12
    )


@pytest.mark.parametrize("state", [[1, 0], [1, 1j], [1, -0.8]])
def test_the_photon_budget_gives_its_confidence(small_network_chip, rng, state):
    chip, detector = small_network_chip, pq.Detector(0.4, 2.0)
    photons = pq.photon_budget(chip, [state], 0.95, detector, loss_db_per_cm=50)[0]
    light = pq.simulate(chip, [state], loss_db_per_cm=50)
    counts = (
        rng.poisson(photons * 0.4 * light.port_powers + 2, (200_000, chip.n_guides))
        @ chip.readout.T
    )
    winner = light.class_powers.argmax()
    assert np.mean(counts[:, winner] > counts[:, 1 - winner]) == pytest.approx(0.95, abs=0.003)


def test_what_is_out_of_reach_is_refused(plain_iris_chip):
    with pytest.raises(ValueError, match="operations"):
        pq.photon_distribution(plain_iris_chip, [0] * 14, efficiency=0.5)
    with pytest.raises(ValueError, match="from 1 to 16 photons"):
        pq.coincidences(plain_iris_chip, [0] * 100)
    with pytest.raises(ValueError, match="no guide 40"):
        pq.coincidences(plain_iris_chip, [0, 40])
    with pytest.raises(ValueError, match="at most 1"):
        pq.Detector(efficiency=1.2)


def exact_counts(chip, photons, efficiency):
    """The chance of each pattern of counts, as a sum of positive terms only.

    Creation operators are multiplied out for the lossless chip, and each count is then thinned.
    """
    transfer, size, terms = chip.transfer_matrix(), chip.n_guides, Counter()
    for outputs in product(range(size), repeat=len(photons)):
        terms[tuple(np.bincount(outputs, minlength=size))] += transfer[outputs, photons].prod()
    chances, repeats = Counter(), factorial(np.bincount(photons)).prod()
    for arrived, amplitude in terms.items():
        chance = abs(amplitude) ** 2 * factorial(arrived).prod() / repeats
        for counted in product(*(range(count + 1) for count in arrived)):
            chances[counted] += chance * binom.pmf(counted, arrived, efficiency).prod()
    return np.array(list(chances)), np.array(list(chances.values()))


@pytest.mark.parametrize("photons", [(0, 1, 2, 3), (1, 1, 1, 3)])
@pytest.mark.parametrize(("efficiency", "dark_counts"), [(1e-3, 0), (1e-9, 0), (1e-6, 1e-9)])
def test_rare_coincidences_keep_their_digits(photons, efficiency, dark_counts):
    chip = random_chip(4, 4, 400)
    detector = pq.Detector(efficiency, dark_counts)
    patterns, chances = exact_counts(chip, photons, efficiency)
    firing = np.where(patterns > 0, 1, -np.expm1(-dark_counts))

    clicks = pq.click_distribution(chip, photons, detector)
    expected = [chances @ np.where(p, firing, 1 - firing).prod(axis=1) for p in clicks.patterns]
    np.testing.assert_allclose(clicks.probabilities, expected, rtol=1e-7)

    both = firing.T * chances @ firing
    np.fill_diagonal(both, chances @ firing)
    np.testing.assert_allclose(pq.coincidences(chip, photons, detector), both, rtol=1e-7)

    counts = pq.photon_distribution(chip, photons, efficiency=efficiency)
    by_pattern = dict(zip(map(tuple, patterns), chances, strict=True))
    expected = [by_pattern[tuple(pattern)] for pattern in counts.patterns]
    np.testing.assert_allclose(counts.probabilities, expected, rtol=1e-7)


def test_ten_photons_in_sixteen_guides_are_within_reach():
    """Photons that share a guide scatter independently, which gives each detector's chance."""
    chip = random_chip(16, 4, 400)
    shares = 0.8 * np.abs(chip.transfer_matrix()[:, 7]) ** 2
    clicks = pq.click_distribution(chip, [7] * 10, pq.Detector(0.8))
    expected = 1 - (1 - shares) ** 10
    np.testing.assert_allclose(clicks.probabilities @ clicks.patterns, expected, atol=1e-9)


def test_a_tenfold_coincidence_keeps_its_digits_at_low_efficiency():
    chip = random_chip(10, 4, 400)
    clicks = pq.click_distribution(chip, range(10), pq.Detector(1e-6))
    expected = 1e-60 * abs(the_walrus().perm(chip.transfer_matrix())) ** 2
    np.testing.assert_allclose(clicks.probabilities[-1], expected, rtol=1e-7)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_the_permanent_series_sums_to_the_walruss_permanent(size, rng):
    halves = rng.standard_normal((2, size, size)) + 1j * rng.standard_normal((2, size, size))
    base, step = halves + halves.conj().swapaxes(1, 2)
    (series,) = permanent_series(base, [step])
    for t in (-1.3, 0, 0.4):
        assert np.polyval(series[::-1], t) == pytest.approx(the_walrus().perm(base + t * step).real)
