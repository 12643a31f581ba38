"""Rough guides solved by brute force: the reference for the width-noise conversion."""

import numpy as np
from scipy.signal import lfilter

from photonic_qcn import simulate
from photonic_qcn.simulation.roughness import width_noise_dephasing_per_mm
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


def mean_changes(chip, rows, width_noise_nm, correlation_um, count, rng):
    """(S, N) change of the mean port powers: by brute force, and by the converted dephasing."""

    def mean_powers(noise_nm, dies):
        transfers = rough_transfers(chip, noise_nm, correlation_um, dies, rng)
        return np.mean(np.abs(chip.launch(rows) @ transfers.swapaxes(1, 2)) ** 2, axis=0)

    rate = width_noise_dephasing_per_mm(chip, width_noise_nm, correlation_um)
    smooth, dephased = (simulate(chip, rows, dephasing_per_mm=r).port_powers for r in (0, rate))
    return mean_powers(width_noise_nm, count) - mean_powers(0, 2), dephased - smooth
