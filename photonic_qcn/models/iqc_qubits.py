"""The trained qubits of an IQC: the forms of σ_Q, and what the qubits do with loaded inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.qubit import Interaction

SigmaWeights = tuple[float, float, float, float]
PAULI_SUM: SigmaWeights = (1.0, 1.0, 1.0, 0.0)
EQUAL_WEIGHTS: SigmaWeights = (1.0, 1.0, 1.0, 1.0)
MAX_DEPHASING = 1e4
_BLOCK_CELLS = 2**16  # couplings handled at once


def polar(r: float, theta: float, phi: float) -> SigmaWeights:
    """The weights for σ_Q = (1 + r n·σ) / 2, with n at polar angle `theta` and azimuth `phi`.

    Returns:
        The weights of X, Y, Z and 1, for `IQCClassifier(sigma_q=...)`. Angles are in radians.

    Example:
        >>> polar(0.5, 0, 0)
        (0.0, 0.0, 0.5, 1.0)
    """
    across = r * np.sin(theta)
    return float(across * np.cos(phi)), float(across * np.sin(phi)), float(r * np.cos(theta)), 1.0


def interaction_of(sigma_q: Sequence[float], dephasing: float = 0.0) -> Interaction:
    """σ_Q = aX + bY + cZ + d for weights (a, b, c, d), divided by its trace 2d if d > 0."""
    try:
        weights = np.array(sigma_q, float)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (4,) or not np.isfinite(weights).all() or not weights[:3].any():
        raise ValueError(
            "sigma_q must be four weights of X, Y, Z and 1, the first three not all zero, "
            f"such as (1, 1, 1, 0) or polar(r, theta, phi); got {sigma_q!r}"
        )
    if not 0 <= dephasing <= MAX_DEPHASING:
        raise ValueError(f"dephasing must lie between 0 and {MAX_DEPHASING:g}, got {dephasing!r}")
    x, y, z, identity = (weights / (2 * weights[3] if weights[3] > 0 else 1)).tolist()
    return Interaction((x, y, z), identity, float(dephasing))


def class_powers(excitations: Real) -> Real:
    """(..., C) from each qubit's p₁ (..., K): p₀ and p₁ of a lone qubit, else p₁ / C."""
    if excitations.shape[-1] == 1:
        return np.concatenate([1 - excitations, excitations], axis=-1)
    return excitations / excitations.shape[-1]


@dataclass(frozen=True, eq=False)
class IQCSimulation:
    """K qubits after meeting S rows. Each result is computed when it is first read.

    Attributes:
        weights: (K, N).
        inputs: (S, N), of unit length if they are amplitudes.
        in_amplitudes: Whether the inputs are the environment's amplitudes (IQC-AIL), or multiply
            the weights in the Hamiltonian (IQC).
    """

    interaction: Interaction
    weights: Real = field(repr=False)
    inputs: Real = field(repr=False)
    in_amplitudes: bool

    @cached_property
    def excitations(self) -> Real:
        """(S, K) probability p₁ of finding each qubit in |1⟩."""
        if self.in_amplitudes:
            return np.square(self.inputs) @ self.interaction.excitation(self.weights).T
        return self.interaction.mean_excitations(self.weights, self.inputs)

    @property
    def class_powers(self) -> Real:
        """(S, C) scores; the largest names the class."""
        return class_powers(self.excitations)

    @cached_property
    def reduced_states(self) -> Complex:
        """(S, K, 2, 2) density matrix of each qubit."""
        return np.concatenate([self.interaction.reduced_states(*b) for b in self._blocks()])

    @cached_property
    def negativity(self) -> Real:
        """(S, K) entanglement of each qubit with its environment, from 0 to 1/2."""
        return np.concatenate([self.interaction.negativities(*b) for b in self._blocks()])

    def _blocks(self) -> Iterator[tuple[Real, Real]]:
        """Couplings and amplitudes that broadcast to (rows, K, N), some rows at a time."""
        levels, step = self.weights.shape[1], max(1, _BLOCK_CELLS // self.weights.size)
        for start in range(0, max(1, len(self.inputs)), step):
            rows = self.inputs[start : start + step, None, :]
            if self.in_amplitudes:
                yield self.weights[None], rows
            else:
                yield self.weights * rows, np.full(levels, levels**-0.5)


@runtime_checkable
class QubitModel(Protocol):
    """An `IQCClassifier`, for code that must not import scikit-learn."""

    dephasing: float

    def simulate(self, X: ArrayLike, dephasing: float | None = None) -> IQCSimulation: ...
