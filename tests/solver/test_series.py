import numpy as np

from photonic_qcn.solver import series


def test_the_phasor_is_exact_to_the_rounding_of_its_angle():
    angles = np.r_[np.linspace(-7, 7, 1001), np.pi * np.arange(-3, 4), 1e-9, 250.0, -1e5]
    found = series.phasor(angles)
    assert (np.abs(found - np.exp(1j * angles)) < 1e-15 * (1 + np.abs(angles))).all()
