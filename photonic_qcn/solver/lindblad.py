"""Finite-time evolution of a decaying, dephased network, in the Heisenberg picture."""

import numpy as np
from scipy import sparse
from scipy.linalg import expm
from scipy.sparse.linalg import expm_multiply

from photonic_qcn.solver.arrays import Complex, Numbers, Real, dagger

_LARGEST_DENSE = 24  # sites; the dense exponential does not mind stiff rates


def evolve_observables(
    hamiltonian: Numbers, decay: Real, dephasing: Real, observables: Numbers, time: float
) -> Complex:
    """O(t) (K, n, n) with tr(O(t) ρ(0)) = tr(O ρ(t)), under the equation in `lyapunov`."""
    size = len(hamiltonian)
    generator = -1j * hamiltonian - np.diag(decay + dephasing) / 2
    if not dephasing.any():
        propagator = expm(generator * time)
        return dagger(propagator) @ observables @ propagator
    identity = sparse.eye_array(size)
    liouvillian = sparse.kron(dagger(generator), identity) + sparse.kron(identity, generator.T)
    liouvillian = time * (liouvillian + sparse.diags_array(np.diag(dephasing).ravel()))
    flat = observables.reshape(len(observables), -1).T.astype(complex)
    if size <= _LARGEST_DENSE:
        evolved = expm(liouvillian.toarray()) @ flat
    else:
        evolved = expm_multiply(liouvillian.tocsr(), flat)
    return evolved.T.reshape(observables.shape)
