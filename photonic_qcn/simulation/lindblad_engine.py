"""The solver core as an engine. It returns operators, so any number of rows costs one solve."""

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Complex, Real, dagger
from photonic_qcn.solver.lyapunov import Relaxation
from photonic_qcn.solver.series import evolve_densities


def dephased_effects(chip: Chip, dephasing_per_mm: float, weights: Real) -> Complex:
    """(K, L, L) operators on the input amplitudes, for K rows (K, N) of weights on the outputs."""
    slices, guides, (before, after) = chip.slices, chip.input_guides, chip.port_gains
    bands, rate = chip.coupling_model().bands(slices), dephasing_per_mm * 1e-3
    weights, size = weights * after**2, len(guides)
    # H = −K, which the sign of the step carries. Evolve whichever end has fewer matrices.
    if len(weights) <= size**2:
        observables = weights[:, :, None] * np.eye(chip.n_guides)
        evolved = evolve_densities(
            bands.part(0, slice(None, None, -1)), slices.step_um, rate, observables
        )
        effects = evolved[:, guides[:, None], guides]
    else:
        units = np.eye(size**2).reshape(-1, size, size)
        basis = (units * (1 + 1j) + units.swapaxes(1, 2) * (1 - 1j)) / 2  # orthonormal, Hermitian
        densities = np.zeros((size**2, chip.n_guides, chip.n_guides), complex)
        densities[:, guides[:, None], guides] = basis
        evolved = evolve_densities(bands.part(0, slice(None)), -slices.step_um, rate, densities)
        effects = np.tensordot(weights @ np.einsum("bnn->nb", evolved).real, basis, 1)
    return before[guides].conj()[:, None] * effects * before[guides]


def network_effects(network: Network, time: float) -> tuple[Complex, Complex]:
    """(C, L, L) effects of what has left by `time`, and (L, L) of what is still inside."""
    from photonic_qcn.solver.lindblad import evolve_observables  # a chip needs no sparse solver

    rates = network.hamiltonian, network.site_decay, network.site_dephasing
    eventual = Relaxation(*rates).observables(network.observed()[:-1])
    # What leaves after `time` is what the state at `time` would eventually give.
    later = evolve_observables(*rates, np.r_[eventual, [np.eye(len(rates[0]))]], time)
    inputs = np.s_[..., : network.n_inputs, : network.n_inputs]
    return (eventual - later[:-1])[inputs], (later[-1] + dagger(later[-1]))[inputs] / 2
