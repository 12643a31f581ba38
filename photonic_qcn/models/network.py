"""A quantum classification network: sites, a source, drains, dephasing and loss."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, Label, Record, write_document
from photonic_qcn.solver.arrays import (
    Complex,
    Integers,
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
_USUAL_DRAINS = (0.01, 100)  # in mean hoppings; beyond them, a slip of units is likely


class _Sparse(Protocol):
    """A matrix of SciPy's."""

    def toarray(self) -> Numbers: ...


class _Qobj(Protocol):
    """An operator of QuTiP's."""

    def full(self) -> Numbers: ...


MatrixLike = ArrayLike | _Sparse | _Qobj


class NetworkRecord(Record):
    """A `Network` as it is saved."""

    hamiltonian: Array
    n_inputs: int
    n_exits: int
    source_rate: float
    drain_rate: Array
    dephasing: Array
    loss: Array
    site_order: Array | None = None
    classes: tuple[Label, ...] | None = None


class Network:
    """A tight-binding network under a Lindblad equation, with one excitation at most.

    Sites are ordered inputs (L), hidden (M), exits (C); `from_matrix` takes them in any order.
    States are rows of L amplitudes, real or complex, and are normalised for you. Rates are in the
    units of the Hamiltonian, with ħ = 1.

    Args:
        hamiltonian: (n, n) Hermitian.
        n_inputs: L.
        n_exits: C.
        source_rate: Rate at which the state is injected into the empty network.
        drain_rate: One rate, or one per exit.
        dephasing: One rate for the hidden sites, one for each of them, or one for each site.
        loss: One rate, or one per site.
        site_order: (n,) the rows of H that are the inputs, the hidden sites and the exits, if
            not 0, 1, 2 and so on. Whatever is given site by site stays in the order of H.
        classes: (C,) each exit's label, if not its number.

    Attributes:
        input_sites, hidden_sites, exit_sites: (L,), (M,) and (C,) rows of H.
        n_hidden: M. The arguments are attributes too, read-only, with `drain_rate` (C,),
            `dephasing` (M,) or (n,), and `loss` (n,).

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
    site_order: Integers
    classes: tuple[Label, ...]

    def __init__(
        self,
        hamiltonian: MatrixLike,
        n_inputs: int,
        n_exits: int,
        *,
        source_rate: float = 1,
        drain_rate: ArrayLike = 1,
        dephasing: ArrayLike = 0,
        loss: ArrayLike = 0,
        site_order: ArrayLike | None = None,
        classes: Sequence[Label] | None = None,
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
        n_dephased = size if np.shape(dephasing) == (size,) else n_hidden
        vars(self).update(
            hamiltonian=matrix,
            n_inputs=int(n_inputs),
            n_hidden=int(n_hidden),
            n_exits=int(n_exits),
            source_rate=float(_checked_rates("source_rate", source_rate, 1)[0]),
            drain_rate=_checked_rates("drain_rate", drain_rate, n_exits),
            dephasing=_checked_rates("dephasing", dephasing, n_dephased),
            loss=_checked_rates("loss", loss, size),
            site_order=_checked_order(site_order, size),
            classes=_checked_classes(classes, n_exits),
        )
        if np.count_nonzero(self.dephasing) and self.dephasing.max() > MAX_DEPHASING_RATIO * max(
            np.abs(matrix).max(), self.drain_rate.max()
        ):
            raise ValueError(
                f"dephasing={self.dephasing.max():g} is over {MAX_DEPHASING_RATIO:g} times the "
                "network's other rates, which cannot be solved accurately; lower it"
            )

    @classmethod
    def from_matrix(
        cls,
        h: MatrixLike,
        *,
        input_sites: ArrayLike,
        exit_sites: ArrayLike,
        drain_rate: ArrayLike,
        classes: Sequence[Label] | None = None,
        dephasing: ArrayLike = 0,
        loss: ArrayLike = 0,
        source_rate: float | None = None,
    ) -> "Network":
        """A network in your own site order and energy unit.

        Args:
            h: (n, n) Hermitian: an array, a SciPy sparse matrix or a QuTiP operator. It holds the
                sites alone, without a vacuum or sink state.
            input_sites: (L,) rows of `h`, from 0, in the order of a state's amplitudes.
            exit_sites: (C,) rows of `h`, in the order of the classes.
            drain_rate: The rate at which an exit's population leaves, in the unit of `h`; one, or
                one per exit. The Lindblad operator is its square root.
            classes: (C,) each exit's label.
            dephasing: One rate for the hidden sites, which are all the others; or one per row of
                `h`.
            loss: One rate, or one per row of `h`.
            source_rate: The mean drain rate unless given. Only currents depend on it.

        Returns:
            The network. Its `hamiltonian`, `steady_state` and `gradient` keep the order of `h`.

        Example:
            >>> h = [[0, 0, 40], [0, 0, 20], [40, 20, 0]]
            >>> network = Network.from_matrix(h, input_sites=[2], exit_sites=[1, 0], drain_rate=25)
            >>> network.probabilities([1]).round(3)
            array([[0.2, 0.8]])
        """
        matrix = _checked_hamiltonian(h)
        inputs = _checked_sites("input_sites", input_sites, len(matrix))
        exits = _checked_sites("exit_sites", exit_sites, len(matrix))
        if (shared := np.intersect1d(inputs, exits)).size:
            raise ValueError(
                f"site {shared[0]} is in both input_sites= and exit_sites=; give it one role"
            )
        rates = _checked_rates("drain_rate", drain_rate, len(exits))
        if not rates.all():
            raise ValueError("drain_rate must be above 0, or nothing leaves by the exit")
        hidden = np.setdiff1d(np.arange(len(matrix)), np.r_[inputs, exits])
        return cls(
            matrix,
            len(inputs),
            len(exits),
            source_rate=float(rates.mean()) if source_rate is None else source_rate,
            drain_rate=rates,
            dephasing=dephasing,
            loss=loss,
            site_order=np.r_[inputs, hidden, exits],
            classes=classes,
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Network is read-only; use network.replace({name}=...)")

    def __repr__(self) -> str:
        return f"Network({self.n_inputs}-{self.n_hidden}-{self.n_exits})"

    def _repr_png_(self) -> bytes:
        return lazy.model_png(self)

    def replace(self, **changes: Any) -> "Network":
        """A copy with some arguments changed."""
        return Network(**self._arguments() | changes)

    @property
    def input_sites(self) -> Integers:
        return self.site_order[: self.n_inputs]

    @property
    def hidden_sites(self) -> Integers:
        return self.site_order[self.n_inputs : -self.n_exits]

    @property
    def exit_sites(self) -> Integers:
        return self.site_order[-self.n_exits :]

    @property
    def is_in_layers(self) -> bool:
        """Whether the rows of H are the inputs, then the hidden sites, then the exits."""
        return self.site_order.tolist() == list(range(len(self.site_order)))

    def in_layers(self) -> "Network":
        """The same network with its sites in that order, which the solver needs."""
        if self.is_in_layers:
            return self
        order = self.site_order
        return self.replace(
            hamiltonian=self.hamiltonian[np.ix_(order, order)],
            dephasing=self.dephasing[order] if self._dephases_all_sites else self.dephasing,
            loss=self.loss[order],
            site_order=None,
        )

    @property
    def mean_hopping(self) -> float:
        """Mean magnitude of the non-zero hoppings."""
        hoppings = np.abs(np.triu(self.hamiltonian, 1))
        return float(hoppings.sum() / max(1, np.count_nonzero(hoppings)))

    @property
    def site_decay(self) -> Real:
        """(n,) rate at which each site loses the excitation, to its drain or to loss."""
        decay = self.loss.copy()
        decay[self.exit_sites] += self.drain_rate
        return decay

    @property
    def site_dephasing(self) -> Real:
        """(n,) dephasing rate of each site."""
        if self._dephases_all_sites:
            return self.dephasing.copy()
        rates = np.zeros(len(self.hamiltonian))
        rates[self.hidden_sites] = self.dephasing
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
            stay = relaxation.occupations(np.outer(states, states.conj())[None])[0]
            density[1:, 1:] = self._in_own_order(stay)
        return density / np.trace(density).real

    def gradient(self, slopes: ArrayLike) -> Complex:
        """G (n, n) such that d Σ_r tr(slopes_r E_r) = tr(G dH), for Hermitian slopes (C, L, L)."""
        shape = (self.n_exits, self.n_inputs, self.n_inputs)
        if np.shape(slopes) != shape:
            raise ValueError(f"slopes must have the effects' shape {shape}, got {np.shape(slopes)}")
        observables = self._relaxation.observables(self.observed()[:-1, self.site_order])
        return self._in_own_order(self._relaxation.gradient(observables, np.asarray(slopes)))

    def observed(self) -> Real:
        """(C + 1, n) diagonal observables: each exit's outflow, then the whole population."""
        diagonals = np.zeros((self.n_exits + 1, len(self.hamiltonian)))
        diagonals[np.arange(self.n_exits), self.exit_sites] = self.drain_rate
        diagonals[-1] = 1
        return diagonals

    @property
    def drain_in_hoppings(self) -> Real:
        """(C,) the drain rates in mean hoppings."""
        return self.drain_rate / (self.mean_hopping or np.nan)

    @property
    def trapped_shares(self) -> tuple[float, float]:
        """The share that never leaves: its mean over all states, and its largest."""
        shares = np.linalg.eigvalsh(self._relaxation.trapped(self.n_inputs)).clip(0, 1)
        shares[shares < _TRAPPED_SHARE] = 0
        return float(shares.mean()), float(shares.max())

    def facts(self) -> list[tuple[str, str]]:
        """What the network is, in words, so that a wrong site or unit shows."""
        kind = "complex" if self.hamiltonian.imag.any() else "real"
        count = np.count_nonzero(np.triu(self.hamiltonian, 1))
        exits = zip(self.exit_sites, self.classes, strict=True)
        ratios, (least, most) = self.drain_in_hoppings, _USUAL_DRAINS
        drain = f"{_rates_text(self.drain_rate)}, which is {_rates_text(ratios)} mean hoppings"
        if not least <= ratios.min() <= ratios.max() <= most:
            drain += "; check that it is in the matrix's unit"
        mean, worst = self.trapped_shares
        trapped = f"{mean:.1%} of a random state, and up to {worst:.1%}, never leaves"
        others = {"Dephasing": self.dephasing, "Loss": self.loss}
        return [
            ("Sites", f"{len(self.hamiltonian)}, counted from 0; {self.n_hidden} hidden"),
            ("Inputs", f"sites {', '.join(map(str, self.input_sites))}, in a state's order"),
            ("Exits", ", ".join(f"site {site} for class {label}" for site, label in exits)),
            ("Hoppings", f"{count}, {kind}, of mean size {self.mean_hopping:.4g}"),
            ("Drain rate", drain),
            *((name, _rates_text(rates)) for name, rates in others.items() if rates.any()),
            ("Trapped", trapped if worst else "nothing"),
        ]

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

    @property
    def _dephases_all_sites(self) -> bool:
        return len(self.dephasing) > self.n_hidden

    def _in_own_order(self, layered: Complex) -> Complex:
        """An (n, n) result of the solver's, in the order of H."""
        places = np.argsort(self.site_order)
        return layered[np.ix_(places, places)]

    def _states(self, states: ArrayLike) -> Numbers:
        return normalised(checked_rows(states, self.n_inputs, "amplitude"))

    def _expected(self, states: ArrayLike) -> Real:
        """Each state's values of `_input_operators`."""
        return expectations(self._input_operators, self._states(states))

    @cached_property
    def _relaxation(self) -> Relaxation:
        """The solver, with the sites `in_layers`."""
        if not self.is_in_layers:
            return self.in_layers()._relaxation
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
        operators = self._relaxation.observables(self.observed()[:, self.site_order], self.n_inputs)
        if not self._relaxation.traps:
            return operators
        return np.concatenate([operators, self._relaxation.trapped(self.n_inputs)[None]])


def require_few_sites(count: int) -> None:
    if count > MAX_SITES:
        raise ValueError(f"the network needs {count} sites and the limit is {MAX_SITES}")


def _checked_hamiltonian(hamiltonian: MatrixLike) -> Numbers:
    try:
        shape = np.shape(hamiltonian)  # type: ignore[arg-type]  # all of them have a shape
    except ValueError:
        raise ValueError("the hamiltonian must be a square matrix, but its rows differ") from None
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"the hamiltonian must be a square matrix, got shape {shape}")
    require_few_sites(shape[0])
    if hasattr(hamiltonian, "toarray"):
        hamiltonian = hamiltonian.toarray()
    elif hasattr(hamiltonian, "full"):  # QuTiP holds even a real matrix as complex
        elements = hamiltonian.full()
        hamiltonian = elements if elements.imag.any() else elements.real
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


def _checked_sites(name: str, sites: ArrayLike, size: int) -> Integers:
    given = np.atleast_1d(sites)
    if given.ndim != 1 or not given.size or given.dtype.kind not in "iu":
        raise ValueError(f"{name} must be a list of one or more site numbers, got {sites!r}")
    if (outside := given[(given < 0) | (given >= size)]).size:
        raise ValueError(
            f"{name}= has site {outside[0]}, but the matrix has sites 0 to {size - 1}; count from 0"
        )
    numbers, counts = np.unique(given, return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"{name}= has site {numbers[counts.argmax()]} twice; give each site once")
    return given.astype(np.int64)


def _checked_order(order: ArrayLike | None, size: int) -> Integers:
    checked = np.arange(size) if order is None else _checked_sites("site_order", order, size)
    if len(checked) != size:
        raise ValueError(f"site_order must list all {size} sites, got {len(checked)}")
    checked.setflags(write=False)
    return checked


def _checked_classes(classes: Sequence[Label] | None, count: int) -> tuple[Label, ...]:
    if classes is None:
        return tuple(range(count))
    labels = np.atleast_1d(classes).tolist()
    if np.shape(labels) != (count,) or len(set(labels) - {""}) != count:
        raise ValueError(f"classes= needs {count} different labels, one per exit, got {labels}")
    return tuple(labels)


def _rates_text(rates: Real) -> str:
    """One number if they are all alike, and else their range."""
    return " to ".join(dict.fromkeys(f"{rate:.3g}" for rate in (rates.min(), rates.max())))
