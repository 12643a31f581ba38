"""A qubit that meets an N-level environment through U = exp(+i σ ⊗ diag(λ)).

The qubit starts in |+⟩ and the environment in Σ a_k|k⟩. The generator is diagonal in k, so the
evolution splits into N two-level blocks, and block k sees only its coupling λ_k.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from photonic_qcn.solver.arrays import Complex, Numbers, Real
from photonic_qcn.solver.propagation import evolve_state
from photonic_qcn.solver.qubit_kernels import (
    Qubit,
    dephased_blochs,
    evolved_blocks,
    mean_excitations,
)

_PLUS = np.array([1, 1]) / np.sqrt(2)
_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_BLOCK_ELEMENTS = 2**18  # bounds the memory that the joint states take
_COMPILED_FROM = 2**21  # couplings; numpy takes fewer in a few hundredths of a second


@dataclass(frozen=True)
class Interaction:
    """σ = identity + vector · (X, Y, Z), acting for unit time.

    Attributes:
        dephasing: Rate Γ of the jumps √Γ|0⟩⟨0| and √Γ|1⟩⟨1|. Left alone, the qubit's coherence
            would fall by e^{−Γ}.
    """

    vector: tuple[float, float, float]
    identity: float = 0.0
    dephasing: float = 0.0

    @property
    def matrix(self) -> Numbers:
        return np.tensordot(self.vector, _PAULI, 1) + self.identity * np.eye(2)

    @cached_property
    def turn_rate(self) -> float:
        """Angle through which a unit coupling turns the Bloch vector."""
        return 2 * float(np.linalg.norm(self.vector))

    @cached_property
    def sinusoid(self) -> tuple[float, float, float]:
        """(m, A, φ): without dephasing, `excitation` is m + A sin(turn_rate · λ + φ)."""
        x, y, z = 2 * np.array(self.vector) / self.turn_rate
        return (1 - x * z) / 2, float(np.hypot(y, x * z)) / 2, float(np.arctan2(x * z, -y))

    def as_numbers(self) -> "Qubit":
        """The form that the compiled functions take."""
        mean, amplitude, phase = self.sinusoid
        wave = (mean, amplitude, self.turn_rate / np.pi, phase / np.pi)
        return wave, self.vector, self.dephasing

    def excitation(self, couplings: Real) -> Real:
        """Probability of |1⟩ in the block of each coupling, of any shape."""
        if self.dephasing:
            return (1 - self._dephased_bloch(couplings)[..., 2]) / 2
        mean, amplitude, phase = self.sinusoid
        return mean + amplitude * np.sin(self.turn_rate * couplings + phase)

    def mean_excitations(self, weights: Real, inputs: Real) -> Real:
        """(S, K) mean over k of `excitation` at w_k x_k, for weights (K, N) and inputs (S, N)."""
        if not self.dephasing and len(inputs) * weights.size < _COMPILED_FROM:
            return self.excitation(weights[:, :, None] * inputs.T).mean(axis=1).T
        arrays = np.array(weights, float, order="C"), np.require(inputs, float, ["C", "W"])
        return mean_excitations(*arrays, self.as_numbers()).T

    def reduced_states(self, couplings: Real, amplitudes: Real) -> Complex:
        """(..., 2, 2) states of the qubit, for couplings and amplitudes (..., N) that broadcast."""
        if self.dephasing:
            bloch = np.einsum("...k,...kp->...p", amplitudes**2, self._dephased_bloch(couplings))
            return (np.eye(2) + np.tensordot(bloch, _PAULI, 1)) / 2
        joint = self._joint_amplitudes(couplings, amplitudes)
        return np.vecdot(joint[..., None, :, :], joint[..., :, None, :])

    def negativities(self, couplings: Real, amplitudes: Real) -> Real:
        """(S, K) negativity of qubit and environment, for arrays that broadcast to (S, K, N)."""
        if not self.dephasing:
            return pure_negativity(self._joint_amplitudes(couplings, amplitudes))
        count, qubits, levels = np.broadcast_shapes(couplings.shape, amplitudes.shape)
        amplitudes = np.broadcast_to(amplitudes, (count, qubits, levels))
        shared = self._coherences(couplings) if len(couplings) == 1 else None
        values, step = np.empty((count, qubits)), max(1, _BLOCK_ELEMENTS // (qubits * levels**2))
        for start in range(0, count, step):
            rows = slice(start, start + step)
            blocks = self._coherences(couplings[rows]) if shared is None else shared
            values[rows] = negativity(_joint_densities(blocks, amplitudes[rows]), 2)
        return values

    def _joint_amplitudes(self, couplings: Real, amplitudes: Real) -> Complex:
        """(..., 2, N) pure states."""
        # Block k is the Hamiltonian −σ acting for a time λ_k.
        blocks = evolve_state(-self.matrix, _PLUS, couplings)
        return np.multiply(blocks.swapaxes(-1, -2), amplitudes[..., None, :], order="C")

    def _dephased_bloch(self, couplings: Real) -> Real:
        flat = np.array(couplings, float).ravel()
        return dephased_blochs(flat, self.vector, self.dephasing).reshape(*np.shape(couplings), 3)

    def _coherences(self, couplings: Real) -> Complex:
        """(..., N, N, 2, 2) blocks ⟨k|ρ|l⟩ per unit amplitude, under the Lindblad equation."""
        levels = couplings.shape[-1]
        upper, lower = np.triu_indices(levels)
        kets, bras = (np.array(couplings[..., side], float).ravel() for side in (upper, lower))
        evolved = evolved_blocks(kets, bras, self.matrix.astype(complex), self.dephasing)
        evolved = evolved.reshape(*couplings.shape[:-1], len(upper), 2, 2)
        blocks = np.empty((*couplings.shape, levels, 2, 2), complex)
        blocks[..., lower, upper, :, :] = evolved.conj().swapaxes(-1, -2)
        blocks[..., upper, lower, :, :] = evolved
        return blocks


def _joint_densities(blocks: Complex, amplitudes: Real) -> Complex:
    """(..., 2N, 2N) from `_coherences` and the environment's amplitudes."""
    joint = np.einsum("...k,...l,...klab->...akbl", amplitudes, amplitudes, blocks)
    return joint.reshape(*joint.shape[:-4], *(2 * joint.shape[-1],) * 2)


def partial_trace(densities: Numbers, system_size: int) -> Numbers:
    """The system's states (..., n, n) from joint density matrices (..., n·N, n·N)."""
    return np.einsum("...akbk->...ab", _by_factor(densities, system_size))


def negativity(densities: Numbers, system_size: int) -> Real:
    """(‖ρ^Γ‖₁ − 1) / 2 of joint density matrices (..., n·N, n·N), Γ transposing the system."""
    transposed = _by_factor(densities, system_size).swapaxes(-4, -2).reshape(densities.shape)
    return np.abs(np.linalg.eigvalsh(transposed).clip(max=0).sum(axis=-1))


def pure_negativity(amplitudes: Numbers) -> Real:
    """Negativity of pure states (..., 2, N) of a qubit: the product of their Schmidt coefficients.

    It equals √det of the reduced state, but that root loses half the digits near a product state.
    """
    upper, lower = amplitudes[..., 0, :], amplitudes[..., 1, :]
    weight = np.vecdot(upper, upper).real
    along = np.vecdot(upper, lower) / np.where(weight > 0, weight, 1)
    across = lower - along[..., None] * upper
    return np.sqrt(weight * np.vecdot(across, across).real)


def _by_factor(densities: Numbers, system_size: int) -> Numbers:
    sizes = (system_size, densities.shape[-1] // system_size)
    return densities.reshape(*densities.shape[:-2], *sizes, *sizes)
