"""Rough guides solved by brute force: the reference for the width-noise conversion."""

import numpy as np
from scipy.signal import lfilter

from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations


def rough_transfers(chip, width_noise_nm, correlation_um, count, rng):
    """(count, N, N) for real widths, which change κ too, on slices far under the correlation."""
    slices = chip.geometry.slices(min(correlation_um / 4, 2))
    kept = np.exp(-slices.step_um / correlation_um)
    transfers = []
    for _ in range(count // 2):
        kicks = rng.standard_normal(slices.widths_um.shape)
        kicks[1:] *= np.sqrt(1 - kept**2)
        widths_nm = width_noise_nm * lfilter([1], [1, -kept], kicks, axis=0)
        # Opposite pairs cancel the first-order part of the sampling error.
        model = CouplingModel(chip.platform, ProcessDeviations(np.array([widths_nm, -widths_nm])))
        transfers.extend(model.quick_transfer(slices, np.arange(chip.n_guides)))
    return np.array(transfers)
