"""Array types and the small operations that every layer shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Integers = NDArray[np.int64]
Numbers = NDArray[Any]  # real or complex


def dagger(matrices: Numbers) -> Numbers:
    """Conjugate transpose of each matrix in a stack."""
    return matrices.conj().swapaxes(-1, -2)


def expectations(operators: Numbers, states: Numbers) -> Real:
    """ψ†Eψ for Hermitian operators (C, L, L) and states (S, L), as (S, C)."""
    count, size, _ = operators.shape
    if len(states) * operators.size < 512:  # too little work to pay for the layout below
        return np.einsum("sl,clm,sm->sc", states.conj(), operators, states).real
    is_complex = states.dtype.kind == "c"
    stacked = (operators if is_complex else operators.real).reshape(-1, size)
    values = np.empty((count, len(states)))
    block = max(64, 2**16 // (count * size))  # rows that stay in cache
    # Samples run along the fast axis, and real and imaginary parts are taken as plain numbers.
    for start in range(0, len(states), block):
        columns = np.ascontiguousarray(
            states[start : start + block].T, complex if is_complex else float
        )
        images = (stacked @ columns).view(float).reshape(count, size, -1)
        parts = np.einsum("cls,ls->cs", images, columns.view(float))
        values[:, start : start + block] = parts[:, ::2] + parts[:, 1::2] if is_complex else parts
    return values.T


def projectors(states: Numbers) -> Numbers:
    """(S, L²) each state's |ψ⟩⟨ψ|, flattened."""
    return (states[:, :, None] * states[:, None, :].conj()).reshape(len(states), -1)


def batched_expectations(operators: Numbers, flat_projectors: Numbers) -> Real:
    """ψ†Eψ as (..., S), for many operators (..., L, L) and states given by their `projectors`."""
    flat = operators.reshape(-1, flat_projectors.shape[1])
    flat = flat.conj() if np.iscomplexobj(flat_projectors) else flat.real
    return (np.ascontiguousarray(flat) @ flat_projectors.T).real.reshape(*operators.shape[:-2], -1)


def monomials(points: Numbers, exponents: Numbers) -> Numbers:
    """(S, T) products of the coordinates (S, D), each raised to its whole exponent in (T, D)."""
    columns = np.ascontiguousarray(points.T)
    terms = np.ones((len(exponents), len(points)), points.dtype)
    for column, wanted in zip(columns, exponents.T, strict=True):
        for order in range(wanted.max()):
            terms[wanted > order] *= column
    return terms.T


def random_states(count: int, size: int, rng: np.random.Generator, *, real: bool) -> Numbers:
    """Unit vectors (count, size), uniform on the real or the complex sphere."""
    states: Numbers = rng.standard_normal((count, size))
    if not real:
        states = states + 1j * rng.standard_normal((count, size))
    return states / np.linalg.norm(states, axis=1, keepdims=True)


@cache
def _thread_pools(with_scipy: bool) -> ThreadpoolController:
    if with_scipy:
        import_module("scipy.linalg")  # SciPy's own BLAS must be loaded to be found
    return ThreadpoolController()


@contextmanager
def single_threaded(*, with_scipy: bool = True) -> Iterator[None]:
    """Keep BLAS on one thread: on small matrices its threads cost more than they save."""
    with _thread_pools(with_scipy).limit(limits=1):
        yield


@runtime_checkable
class _Frame(Protocol):
    """A data frame of any library. Importing pandas to ask would slow every command's start."""

    columns: Sequence[object]


@runtime_checkable
class _Series(Protocol):
    ndim: int

    def to_frame(self) -> _Frame: ...


def is_series(table: object) -> bool:
    """Whether this is a pandas Series."""
    return isinstance(table, _Series) and table.ndim == 1


def in_named_order(table: Any, names: Sequence[str] | None) -> Any:
    """A data frame's columns, or a series' entries, in the order of `names`.

    Anything else is taken by position, and so is a series that is merely numbered from 0.
    """
    if not names:
        return table
    if isinstance(table, _Frame):
        keys = list(table.columns)
    elif is_series(table) and list(table.index) != list(range(len(table))):
        keys = list(table.index)
    else:
        return table
    by_name = {str(key): key for key in keys}
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"the table lacks the feature {missing[0]!r}; add that column")
    selected = table[[by_name[name] for name in names]]
    return selected.infer_objects() if is_series(selected) else selected


def checked_rows(
    rows: ArrayLike, width: int, what: str, names: Sequence[str] | None = None
) -> Numbers:
    """`rows` as a finite (S, width) array; a single row may be flat. `what` names a column."""
    array = np.asarray(rows)
    try:
        array = np.array(array, complex if array.dtype.kind == "c" else float, copy=None, ndmin=2)
    except (TypeError, ValueError) as error:
        raise ValueError(f"every {what} must be a number ({error})") from None
    if array.ndim != 2 or array.shape[1] != width:
        raise ValueError(
            f"expected one row per sample with {width} {what}s each, got shape {array.shape}"
        )
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        fault = "NaN" if np.isnan(array[row, column]) else "infinite"
        raise ValueError(
            f"row {row}, column {repr(names[column]) if names else column} is {fault} "
            "(counting from 0); fill it in or drop the row"
        )
    return array


def normalised(states: Numbers) -> Numbers:
    """Each row of float or complex numbers scaled to unit length."""
    # Without this shortcut, a lone state on a small network takes 8% longer to solve.
    if len(states) == 1 and 1e-300 < (squared := float(np.vdot(states, states).real)) < 1e300:
        return states * squared**-0.5
    parts = np.ascontiguousarray(states).view(float)
    norms = np.sqrt(np.einsum("sl,sl->s", parts, parts))
    if np.count_nonzero((norms < 1e-150) | (norms > 1e150)):  # the squares left a float's range
        largest = np.abs(states).max(axis=1)
        if not largest.all():
            raise ValueError(
                f"row {largest.argmin()} is a zero vector, which is not a state; "
                "drop it, or use an encoding with a bias amplitude"
            )
        return normalised(states / largest[:, None])
    return (parts * (1 / norms)[:, None]).view(states.dtype)


def class_effects(columns: Complex, readout: Real) -> Complex:
    """(..., C, L, L) effects of transfer columns (..., N, L) under a readout (..., C, N)."""
    return (dagger(columns)[..., None, :, :] * readout[..., None, :]) @ columns[..., None, :, :]


def require_rate(name: str, value: float, most: float = np.inf) -> None:
    """Refuse gain, negative rates, and values past a limit."""
    if not 0 <= value < np.inf:
        gain = " (that would be gain, which a passive chip has not)"
        hint = gain if "loss" in name and value < 0 else ""
        raise ValueError(f"{name} must be finite and not negative, got {value:g}{hint}")
    if value > most:
        raise ValueError(f"{name} is {value:g} and the limit is {most:g}; lower it")
