import numpy as np
import pytest

from photonic_qcn.waveguides import coupling
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations


@pytest.mark.parametrize("is_as_drawn", [True, False])
def test_numpy_gives_the_kernels_transfer_matrix(plain_iris_chip, rng, monkeypatch, is_as_drawn):
    chip, count = plain_iris_chip, plain_iris_chip.n_guides
    built = ProcessDeviations(
        width_nm=rng.normal(0, 3, (1, 1, count)),
        pitch_nm=rng.normal(0, 3, (1, count - 1)),
        thickness_nm=4.0,
        wavelength_um=1.56,
    )
    model = CouplingModel(chip.platform, ProcessDeviations() if is_as_drawn else built)
    compiled = model.transfer_matrices(chip.slices, chip.input_guides)[0]
    monkeypatch.setattr(coupling, "is_numba_started", lambda: False)
    monkeypatch.setattr(CouplingModel, "transfer_matrices", None)
    uncompiled = model.lone_transfer(chip.slices, chip.input_guides)
    np.testing.assert_allclose(uncompiled, compiled, atol=1e-10, rtol=0)
