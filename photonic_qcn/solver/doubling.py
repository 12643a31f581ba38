"""One state's dwell times without an eigendecomposition, by Smith's squared iteration."""

import numpy as np

from photonic_qcn.solver.arrays import Numbers, Real

_MOST_DOUBLINGS = 20  # rounding grows with the 2^k terms summed
_UNACCOUNTED = 3e-12


def dwell_times(hamiltonian: Numbers, decay: Real, state: Numbers) -> Real | None:
    """(n,) time spent on each site by a unit state on the first sites, with no dephasing.

    None if some of it lingers too long for this method.
    """
    size = len(hamiltonian)
    generator = -1j * hamiltonian - np.diag(decay / 2)
    shift = np.linalg.norm(generator) / np.sqrt(size) or 1.0
    resolvent = np.linalg.inv(shift * np.eye(size) - generator)
    # The Cayley transform turns the integral over time into a sum over powers of `step`.
    step = 2 * shift * resolvent - np.eye(size)
    terms = np.sqrt(2 * shift) * resolvent[:, : len(state)] @ state[:, None]
    is_symmetric = not np.iscomplexobj(hamiltonian)  # then squaring takes half the work

    total = None
    for _ in range(_MOST_DOUBLINGS):
        if terms.shape[1] < size:
            terms = np.concatenate([terms, step @ terms], axis=1)
        else:
            total = terms @ terms.conj().T if total is None else total
            total += step @ total @ step.conj().T
            if abs(1 - decay @ total.diagonal().real) < _UNACCOUNTED:
                return total.diagonal().real
        step = step @ (step.T if is_symmetric else step)
    return None
