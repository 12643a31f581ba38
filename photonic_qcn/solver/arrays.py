"""Array types and the small operations that every layer shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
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
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found

    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS on one thread: on small matrices its threads cost more than they save."""
    with _thread_pools().limit(limits=1):
        yield
