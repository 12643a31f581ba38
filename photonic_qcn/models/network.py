"""A quantum classification network: sites, a source, drains, dephasing and loss."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, Record, write_document
from photonic_qcn.solver.arrays import (
    Complex,
    Numbers,
    Real,
    checked_rows,
    dagger,
    expectations,
    normalised,
)
from photonic_qcn.solver.lyapunov import Relaxation

MAX_SITES = 2000  # H is dense, and a solve grows as the cube of the sites
MAX_DEPHASING_RATIO = 1e5  # beyond it, transport is slower than rounding can resolve
# Hopping over drain rate. Outside this range, slow modes cannot be told from dark ones.
_RESOLVED_RATIOS = (1e-5, 1e10)
_TRAPPED_SHARE = 1e-12  # less than this is rounding


class NetworkRecord(Record):
    """A `Network` as it is saved."""

    hamiltonian: Array
    n_inputs: int
    n_exits: int
    source_rate: float
    drain_rate: Array
    dephasing: Array
    loss: Array


class Network:
    """A tight-binding network under a Lindblad equation, with one excitation at most.

    Sites are ordered inputs (L), hidden (M), exits (C). States are rows of L amplitudes, real or
    complex, and are normalised for you. Rates are in the units of the Hamiltonian.

    Args:
        hamiltonian: (n, n) Hermitian.
        n_inputs: L.
        n_exits: C.
        source_rate: Rate at which the state is injected into the empty network.
        drain_rate: One rate, or one per exit.
        dephasing: One rate, or one per hidden site.
        loss: One rate, or one per site.

    Attributes:
        n_hidden: M. The arguments are attributes too, read-only, with `drain_rate` (C,),
            `dephasing` (M,) and `loss` (n,).

    Example:
        >>> Network([[0, 1, 2], [1, 0, 0], [2, 0, 0]], 1, 2).probabilities([1]).round(3)
        array([[0.2, 0.8]])
    """

    hamiltonian: Numbers
    n_inputs: int
    n_hidden: int
    n_exits: int
    source_rate: float
    drain_rate: Real
    dephasing: Real
    loss: Real

    def __init__(
        self,
        hamiltonian: ArrayLike,
        n_inputs: int,
        n_exits: int,
        *,
        source_rate: float = 1,
        drain_rate: ArrayLike = 1,
        dephasing: ArrayLike = 0,
        loss: ArrayLike = 0,
    ) -> None:
        matrix = _checked_hamiltonian(hamiltonian)
        size = len(matrix)
        counts_are_whole = all(isinstance(n, int | np.integer) for n in (n_inputs, n_exits))
        if not counts_are_whole or min(n_inputs, n_exits) < 1 or n_inputs + n_exits > size:
            raise ValueError(
                f"n_inputs={n_inputs} and n_exits={n_exits} must be whole numbers from 1 up "
                f"that together fit in the {size} sites"
            )
        n_hidden = size - n_inputs - n_exits
        vars(self).update(
            hamiltonian=matrix,
            n_inputs=int(n_inputs),
            n_hidden=int(n_hidden),
            n_exits=int(n_exits),
            source_rate=float(_checked_rates("source_rate", source_rate, 1)[0]),
            drain_rate=_checked_rates("drain_rate", drain_rate, n_exits),
            dephasing=_checked_rates("dephasing", dephasing, n_hidden),
            loss=_checked_rates("loss", loss, size),
        )
        if np.count_nonzero(self.dephasing) and self.dephasing.max() > MAX_DEPHASING_RATIO * max(
            np.abs(matrix).max(), self.drain_rate.max()
        ):
            raise ValueError(
                f"dephasing={self.dephasing.max():g} is over {MAX_DEPHASING_RATIO:g} times the "
                "network's other rates, which cannot be solved accurately; lower it"
            )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Network is read-only; use network.replace({name}=...)")

    def __repr__(self) -> str:
        return f"Network({self.n_inputs}-{self.n_hidden}-{self.n_exits})"

    def _repr_png_(self) -> bytes:
        from photonic_qcn.report.model import model_png

        return model_png(None, self)

    def replace(self, **changes: Any) -> "Network":
        """A copy with some arguments changed."""
        return Network(**self._arguments() | changes)

    @property
    def mean_hopping(self) -> float:
        """Mean magnitude of the non-zero hoppings."""
        hoppings = np.abs(np.triu(self.hamiltonian, 1))
        return float(hoppings.sum() / max(1, np.count_nonzero(hoppings)))

    @property
    def site_decay(self) -> Real:
        """(n,) rate at which each site loses the excitation, to its drain or to loss."""
        decay = self.loss.copy()
        decay[-self.n_exits :] += self.drain_rate
        return decay

    @property
    def site_dephasing(self) -> Real:
        """(n,) dephasing rate of each site."""
        rates = np.zeros(len(self.hamiltonian))
        rates[self.n_inputs : -self.n_exits] = self.dephasing
        return rates

    def effects(self) -> Complex:
        """(C, L, L) matrices E_r: a state ψ leaves by exit r with probability ψ†E_rψ."""
        return self._input_operators[: self.n_exits].copy()

    def probabilities(self, states: ArrayLike) -> Real:
        """(S, C) probability of leaving by each exit. The rest is lost or trapped."""
        return self._expected(states)[:, : self.n_exits].clip(0, 1)

    def trapped(self, states: ArrayLike) -> Real:
        """(S,) share of each state that lies in dark states and never leaves."""
        projector = self._relaxation.trapped(self.n_inputs)
        return expectations(projector[None], self._states(states))[:, 0].clip(0, 1)

    def currents(self, states: ArrayLike) -> Real:
        """(S, C) steady currents. A state with any trapped share blocks the network: zero."""
        values = self._expected(states)
        waiting = 1 / self.source_rate if self.source_rate else np.inf
        period = waiting + values[:, self.n_exits, None]  # from one injection to the next
        currents = np.maximum(values[:, : self.n_exits], 0.0) / period
        if values.shape[1] > self.n_exits + 1:
            currents[values[:, -1] > _TRAPPED_SHARE] = 0
        return currents

    def steady_state(self, state: ArrayLike) -> Complex:
        """(n + 1, n + 1) density matrix reached from the empty network; index 0 is the vacuum.

        For a state with a trapped share it is the limit of vanishing loss, good to about 1e-6.
        """
        states, relaxation = self._states(state), self._relaxation
        if len(states) != 1:
            raise ValueError(f"steady_state takes one state, got {len(states)}")
        if self.trapped(states)[0] > _TRAPPED_SHARE:
            vanishing = 1e-9 * (np.abs(self.hamiltonian).max() or self.source_rate)
            relaxation = self.replace(loss=self.loss + vanishing)._relaxation
        density = np.zeros((len(self.hamiltonian) + 1,) * 2, complex)
        # Each part is in proportion to its time: the wait for an injection, and the stay.
        density[0, 0] = 1 / self.source_rate if self.source_rate else 1
        if self.source_rate:
            density[1:, 1:] = relaxation.occupations(np.outer(states, states.conj())[None])[0]
        return density / np.trace(density).real

    def gradient(self, slopes: ArrayLike) -> Complex:
        """G (n, n) such that d Σ_r tr(slopes_r E_r) = tr(G dH), for Hermitian slopes (C, L, L)."""
        shape = (self.n_exits, self.n_inputs, self.n_inputs)
        if np.shape(slopes) != shape:
            raise ValueError(f"slopes must have the effects' shape {shape}, got {np.shape(slopes)}")
        observables = self._relaxation.observables(self.observed()[:-1])
        return self._relaxation.gradient(observables, np.asarray(slopes))

    def observed(self) -> Real:
        """(C + 1, n) diagonal observables: each exit's outflow, then the whole population."""
        diagonals = np.zeros((self.n_exits + 1, len(self.hamiltonian)))
        for exit_, rate in enumerate(self.drain_rate.tolist()):
            diagonals[exit_, exit_ - self.n_exits] = rate
        diagonals[-1] = 1
        return diagonals

    def record(self) -> NetworkRecord:
        return NetworkRecord(**self._arguments())

    @classmethod
    def from_record(cls, record: NetworkRecord) -> "Network":
        return cls(**dict(record))

    def save(self, path: PathLike) -> None:
        """Write the network as versioned JSON."""
        write_document(path, "network", self.record())

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in NetworkRecord.model_fields}

    def _states(self, states: ArrayLike) -> Numbers:
        return normalised(checked_rows(states, self.n_inputs, "amplitude"))

    def _expected(self, states: ArrayLike) -> Real:
        """Each state's values of `_input_operators`."""
        return expectations(self._input_operators, self._states(states))

    @cached_property
    def _relaxation(self) -> Relaxation:
        relaxation = Relaxation(self.hamiltonian, self.site_decay, self.site_dephasing)
        if relaxation.traps:
            self._require_resolved_rates(relaxation.n_dark)
        return relaxation

    def _require_resolved_rates(self, n_dark: int) -> None:
        hopping = float(np.abs(np.triu(self.hamiltonian, 1)).max())
        drain, (least, most) = float(self.drain_rate.max()), _RESOLVED_RATIOS
        if not (hopping and drain) or least <= hopping / drain <= most:
            return
        # Dark states do not depend on the ratio, so any more than at a ratio of 1 are slow modes.
        balanced = self.hamiltonian / hopping * drain
        if n_dark > Relaxation(balanced, self.site_decay, self.site_dephasing).n_dark:
            raise ValueError(
                f"hoppings up to {hopping:g} beside drain_rate={drain:g} cannot be solved "
                f"accurately; give both in the same units, at a ratio from {least:g} to {most:g}"
            )

    @cached_property
    def _input_operators(self) -> Complex:
        """The effects, the dwell time and, where there are dark states, their projector."""
        operators = self._relaxation.observables(self.observed(), self.n_inputs)
        if not self._relaxation.traps:
            return operators
        return np.concatenate([operators, self._relaxation.trapped(self.n_inputs)[None]])


def require_few_sites(count: int) -> None:
    if count > MAX_SITES:
        raise ValueError(f"the network needs {count} sites and the limit is {MAX_SITES}")


def _checked_hamiltonian(hamiltonian: ArrayLike) -> Numbers:
    shape = np.shape(hamiltonian)
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"the hamiltonian must be a square matrix, got shape {shape}")
    require_few_sites(shape[0])
    matrix = checked_rows(hamiltonian, shape[0], "hamiltonian element")
    skew = matrix - dagger(matrix)
    is_exact = not np.count_nonzero(skew)
    if not is_exact and np.abs(skew).max() > 1e-10 * np.abs(matrix).max():
        i, j = divmod(int(np.abs(skew).argmax()), shape[0])
        raise ValueError(
            f"the hamiltonian is not Hermitian: H[{i}, {j}] = {matrix[i, j]:.6g} but H[{j}, {i}] = "
            f"{matrix[j, i]:.6g}; make them conjugates, and give decay as loss or drain_rate"
        )
    matrix = matrix.copy() if is_exact else matrix - 0.5 * skew
    matrix.setflags(write=False)
    return matrix


def _checked_rates(name: str, rates: ArrayLike, count: int) -> Real:
    given = np.asarray(rates, float)
    if given.shape not in ((), (count,)):
        raise ValueError(f"{name} must be one number or {count} numbers, got shape {given.shape}")
    if not all(0 <= rate < np.inf for rate in given.flat):
        raise ValueError(f"{name} must be finite and not negative, got {given}")
    checked = np.full(count, given)
    checked.setflags(write=False)
    return checked
