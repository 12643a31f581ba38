import numpy as np
import pandas as pd
import pytest

from photonic_qcn import load
from photonic_qcn.chip.device import AsBuilt


def test_a_data_frames_columns_are_matched_by_name(plain_iris_chip, iris_split):
    frame = iris_split[1].frame()
    np.testing.assert_array_equal(
        plain_iris_chip.launch(frame.iloc[:, ::-1]), plain_iris_chip.launch(frame)
    )


def test_saving_and_loading_changes_nothing(tmp_path, small_network_chip):
    small_network_chip.save(tmp_path / "chip.json")
    loaded = load(tmp_path / "chip.json")
    assert loaded == small_network_chip
    np.testing.assert_array_equal(loaded.transfer_matrix(), small_network_chip.transfer_matrix())


def test_the_profile_is_in_physical_units(tmp_path, small_network_chip):
    small_network_chip.profile().write_csv(tmp_path / "profile.csv")
    table = pd.read_csv(tmp_path / "profile.csv")
    assert 2 * np.pi / 1.55 * 1.58 < table["beta_0_rad_per_um"].iloc[0] < 2 * np.pi / 1.55 * 1.6
    assert table["kappa_0_1_rad_per_um"].iloc[[0, -1]].max() < 3e-5
    assert 0.005 < table["kappa_0_1_rad_per_um"].max() < 0.018
    assert table["gap_0_1_um"].iloc[[0, -1]].min() >= 3


def test_an_array_of_conditions_gives_a_matrix_for_each(small_network_chip):
    chip, wavelengths_um, warmings_k = small_network_chip, [1.54, 1.55, 1.56], np.array([0, 10])
    sweep = chip.transfer_matrix(wavelengths_um)
    np.testing.assert_array_equal(
        sweep, [chip.transfer_matrix(wavelength_um=one) for one in wavelengths_um]
    )
    np.testing.assert_allclose(sweep[1], chip.transfer_matrix(), atol=1e-12)
    assert np.abs(np.abs(sweep[0]) - np.abs(sweep[2])).max() > 0.01
    assert chip.transfer_matrix([1.55]).shape == (1, chip.n_guides, chip.n_guides)
    np.testing.assert_allclose(
        chip.columns_at(wavelengths_um), sweep[..., chip.input_guides], atol=1e-9
    )
    np.testing.assert_array_equal(
        chip.transfer_matrix(warming_k=warmings_k),
        [chip.transfer_matrix(warming_k=one) for one in warmings_k],
    )
    with pytest.raises(ValueError, match="one at a time"):
        chip.predict([[1, 0]], sweep)


def test_port_gains_wrap_the_array(small_network_chip):
    chip, guides = small_network_chip, small_network_chip.n_guides
    built = AsBuilt(
        width_nm=np.zeros(guides),
        pitch_nm=np.zeros(guides - 1),
        thickness_nm=0,
        input_gains=[0.5j, 2],
        output_gains=np.arange(guides) ** 2.0,
    )
    calibrated = chip.replace(as_built=built)
    wanted = np.diag(np.arange(guides)) @ chip.input_columns @ np.diag([0.5j, 2])
    np.testing.assert_allclose(calibrated.with_port_gains(chip.input_columns), wanted)
    np.testing.assert_allclose(calibrated.input_columns, wanted, atol=1e-9)
    np.testing.assert_allclose(
        calibrated.transfer_matrix()[:, chip.input_guides], wanted, atol=1e-9
    )
