import numpy as np
import pytest

import photonic_qcn as pq
from photonic_qcn.chip.geometry import Geometry
from photonic_qcn.chip.scales import pair_terms
from photonic_qcn.simulation.strawberry_import import strawberry_fields


@pytest.fixture(scope="module")
def splitter(small_network_chip):
    """Two straight guides that share the light equally."""
    length = np.pi / 4 / pair_terms(small_network_chip.platform, 1.15, 1.15, 0.9)[1][0]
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
