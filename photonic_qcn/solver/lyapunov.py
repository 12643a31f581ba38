"""The Lindblad equation of a decaying tight-binding network.

With A = −iH − ½ diag(decay + dephasing), one excitation evolves as

    dρ/dt = Aρ + ρA† + Σ_j dephasing_j ρ_jj |j⟩⟨j|.

`Relaxation` integrates this over all time by Lyapunov equations, on the subspace that decays.
`evolve_observables` follows it for a finite time.
"""

import math

import numpy as np

from photonic_qcn import lazy
from photonic_qcn.solver.arrays import Complex, Numbers, Real, dagger

# Rounding errors grow as the square of the eigenvalues' condition number.
_WORST_CONDITION = 300.0
# A mode that decays more slowly than this, relative to the fastest rate, counts as dark.
_DARK_RATE = 1e-14
# A singular value of the jumps' Markov chain below this is rounding: its sites never drain.
_NO_ESCAPE = 1e-13
_LARGEST_DENSE = 24  # sites; the dense exponential does not mind stiff rates


class _Lyapunov:
    """Solves AY + YA† = −R and its adjoint in A's eigenbasis, or else in its Schur basis."""

    def __init__(self, hamiltonian: Numbers, rates: Real) -> None:
        generator, halves = -1j * hamiltonian, 0.5 * rates
        generator.flat[:: len(rates) + 1] = generator.diagonal() - halves
        values, _, basis, failed = lazy.scipy.linalg.lapack.zgeev(generator, compute_vl=False)
        inverse, singular = lazy.scipy.linalg.lapack.zgetri(
            *lazy.scipy.linalg.lapack.zgetrf(basis)[:2], lwork=32 * len(rates)
        )
        self.triangle = None
        squared_conditions = np.vdot(inverse, inverse).real  # summed over the eigenvalues
        is_well_conditioned = squared_conditions < _WORST_CONDITION**2 * (1 + len(rates) / 8)
        if failed or singular or not is_well_conditioned:  # near an exceptional point
            self.triangle, basis = lazy.scipy.linalg.schur(generator, output="complex")
            values, inverse = self.triangle.diagonal().copy(), dagger(basis)

        # Exact for eigenvectors and Schur vectors, and accurate even where the rate is tiny.
        mode_rates = halves @ (basis * basis.conj()).real
        self.dark = mode_rates <= _DARK_RATE * max(map(abs, values.tolist()))
        self.has_dark = any(self.dark.tolist())
        if self.has_dark:
            mode_rates[self.dark] = 1
        values.real = -mode_rates
        self.basis, self.inverse = basis, inverse
        if self.triangle is None:
            self.weights = -1 / (values[:, None] + values.conj())
        else:
            self.weights = np.ones_like(basis)
            np.fill_diagonal(self.triangle, values)
        if self.has_dark:
            self.weights[self.dark] = self.weights[:, self.dark] = 0

    def _solve(self, right: Complex, *, adjoint: bool) -> Complex:
        right = right * (self.weights.T if adjoint else self.weights)
        if self.triangle is None:
            return right
        sides = ("C", "N") if adjoint else ("N", "C")
        solved = (
            lazy.scipy.linalg.lapack.ztrsyl(self.triangle, self.triangle, -one, *sides)
            for one in right
        )
        return np.array([solution / scale for solution, scale, _ in solved])

    def forward(self, sources: Numbers) -> Complex:
        """Y (K, n, n) for sources (K, m, m) on the first m sites."""
        into = self.inverse[:, : sources.shape[-1]]
        solved = self._solve(into @ sources @ dagger(into), adjoint=False)
        return self.basis @ solved @ dagger(self.basis)

    def adjoint(self, diagonals: Numbers, size: int) -> Complex:
        """The first size × size block of X, for diagonal Q given as (K, n)."""
        right = (dagger(self.basis) * diagonals[:, None, :]) @ self.basis
        back = self.inverse[:, :size]
        return dagger(back) @ self._solve(right, adjoint=True) @ back

    def dwell_times(self, sites: Numbers) -> Real:
        """[j, k]: time spent on sites[k], before any jump, by an excitation put on sites[j]."""
        back, times = self.inverse[:, sites], np.empty((len(sites), len(sites)))
        for k, row in enumerate(self.basis[sites]):
            solved = self._solve(np.outer(row.conj(), row)[None], adjoint=True)[0]
            times[:, k] = np.einsum("aj,aj->j", back.conj(), solved @ back).real
        return times


class Relaxation:
    """A network's evolution, factorised once and then integrated for any state or observable.

    Args:
        hamiltonian: (n, n) Hermitian.
        decay: (n,) rate at which each site loses the excitation.
        dephasing: (n,) rate at which each site is measured.
    """

    def __init__(self, hamiltonian: Numbers, decay: Real, dephasing: Real) -> None:
        self.size = len(hamiltonian)
        # Work in units of the largest rate, as LAPACK's eigenvalues are wrong at extreme scales.
        # A power of two changes no digit.
        largest = max(np.abs(hamiltonian).max(), *decay.tolist())
        self._time_unit = 2.0 ** -max(math.frexp(largest)[1], -1022)
        hamiltonian = hamiltonian * self._time_unit
        decay, dephasing = decay * self._time_unit, dephasing * self._time_unit
        while True:
            self._lyapunov = _Lyapunov(hamiltonian, decay + dephasing)
            (self._sites,) = dephasing.nonzero()
            self._rates = dephasing[self._sites]
            if not self._sites.size:
                return
            # Each dephasing jump restarts the excitation on a site: a Markov chain over the sites.
            escape = (
                np.eye(self._sites.size) - self._lyapunov.dwell_times(self._sites) * self._rates
            )
            left, singular_values, right = np.linalg.svd(escape)
            sealed = np.abs(right[singular_values < _NO_ESCAPE]).sum(axis=0) > 1e-6
            if not sealed.any():
                self._visits = (right.T / singular_values) @ left.T
                return
            # Sites that never reach a drain only trap; without their dephasing they are dark modes.
            dephasing[self._sites[sealed]] = 0

    def observables(self, diagonals: Real, size: int | None = None) -> Complex:
        """X (K, size, size) such that ψ†Xψ = ∫ tr(Qρ) dt, for diagonal Q given as (K, n)."""
        diagonals = diagonals * self._time_unit
        if self._sites.size:
            first = self._lyapunov.adjoint(diagonals, self.size)[:, self._sites, self._sites].real
            diagonals[:, self._sites] += first @ self._visits.T * self._rates
        return self._lyapunov.adjoint(diagonals, size or self.size)

    def occupations(self, sources: Numbers) -> Complex:
        """∫ ρ dt (K, n, n), for initial ρ given as (K, m, m) on the first m sites."""
        total = self._lyapunov.forward(sources * self._time_unit)
        if self._sites.size:
            restarts = np.zeros_like(total)
            jumps = total[:, self._sites, self._sites].real * self._rates
            restarts[:, self._sites, self._sites] = jumps @ self._visits
            total += self._lyapunov.forward(restarts)
        return total

    @property
    def traps(self) -> bool:
        """Whether there are states that never decay."""
        return self._lyapunov.has_dark

    @property
    def n_dark(self) -> int:
        """How many independent states never decay."""
        return int(self._lyapunov.dark.sum())

    def trapped(self, size: int) -> Complex:
        """The first size × size block of the projector on states that never decay."""
        dark = self._lyapunov.dark
        return self._lyapunov.basis[:size, dark] @ self._lyapunov.inverse[dark, :size]

    def gradient(self, observables: Complex, d_observables: Numbers) -> Complex:
        """G (n, n) with d cost = tr(G dH), by the adjoint method.

        Args:
            observables: (K, n, n) whole X.
            d_observables: (K, m, m) Hermitian D on the first m sites, with d cost = Σ tr(D dX).
        """
        product = (observables @ self.occupations(d_observables)).sum(axis=0)
        return 1j * (product - dagger(product))


def evolve_observables(
    hamiltonian: Numbers, decay: Real, dephasing: Real, observables: Numbers, time: float
) -> Complex:
    """O(t) (K, n, n) with tr(O(t) ρ(0)) = tr(O ρ(t)), for observables O (K, n, n)."""
    size = len(hamiltonian)
    generator = -1j * hamiltonian - np.diag(decay + dephasing) / 2
    if not dephasing.any():
        propagator = lazy.scipy.linalg.expm(generator * time)
        return dagger(propagator) @ observables @ propagator
    sparse = lazy.scipy.sparse
    identity = sparse.eye_array(size)
    liouvillian = sparse.kron(dagger(generator), identity) + sparse.kron(identity, generator.T)
    liouvillian = time * (liouvillian + sparse.diags_array(np.diag(dephasing).ravel()))
    flat = observables.reshape(len(observables), -1).T.astype(complex)
    if size <= _LARGEST_DENSE:
        evolved = lazy.scipy.linalg.expm(liouvillian.toarray()) @ flat
    else:
        evolved = sparse.linalg.expm_multiply(liouvillian.tocsr(), flat)
    return evolved.T.reshape(observables.shape)
