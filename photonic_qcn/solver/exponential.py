"""Columns of e^{−iA} for many small real symmetric chains, and the gradient in A.

The exponential is a series in Chebyshev polynomials of the second kind. One recurrence gives its
terms and, run backward, their adjoints. The B chains lie along the last axis of every array, so
that the processor works on several at once.
"""

from functools import cache

import numpy as np
from scipy.special import jv

from photonic_qcn.solver.arrays import Complex, Integers, Real
from photonic_qcn.solver.compiling import kernel

_REACH = 2  # a site couples to this many on each side
_BLANK_TERMS = 2  # stand before the first term, so that the recurrence needs no special start


class Exponential:
    """e^{−iA} for chains given by their bands (3, n, B), in the bands' own precision.

    `bands[r, i]` is A[i, i + r], and is zero past the chain's end.

    Attributes:
        columns: (L, n, B) the columns that were asked for by their numbers (L, B).
    """

    def __init__(self, bands: Real, wanted: Integers) -> None:
        _, n_sites, count = bands.shape
        sizes = np.abs(bands)
        self._radius = int(np.ceil((sizes[0] + 2 * sizes[1:].max(axis=1).sum(axis=0)).max())) or 1
        self._weights = _series(self._radius, bands.dtype)
        self._sites = np.s_[..., _REACH:-_REACH, :]
        self._doubled = np.zeros((_REACH + 1, n_sites + 2 * _REACH, count), bands.dtype)
        self._doubled[self._sites] = bands * (2 / self._radius)

        shape = (self._weights.shape[1], len(wanted), *self._doubled.shape[1:])
        self._terms = np.zeros(shape, bands.dtype)
        self._terms[_BLANK_TERMS][self._sites] = wanted[:, None] == np.arange(n_sites)[:, None]
        _recur(_flat(self._doubled), _flat(self._terms), count)
        parts = self._weights @ self._terms.reshape(len(self._terms), -1)
        real, imaginary = parts.reshape(2, *shape[1:])[self._sites]
        self.columns = real + 1j * imaginary

    def gradient(self, column_gradient: Complex) -> Real:
        """(3, n, B) gradient in the bands, given G with d cost = Re Σ conj(G) · d columns."""
        parts = np.zeros((2, *self._terms.shape[1:]), self._terms.dtype)
        parts[self._sites] = column_gradient.real, column_gradient.imag
        backward = np.hstack(
            [self._weights[:, :_BLANK_TERMS], self._weights[:, : _BLANK_TERMS - 1 : -1]]
        )
        adjoints = (backward.T @ parts.reshape(2, -1)).reshape(self._terms.shape)
        gradient, count = np.zeros_like(self._doubled), parts.shape[-1]
        _recur(_flat(self._doubled), _flat(adjoints), count)
        _add_overlaps(_flat(adjoints), _flat(self._terms), count, _flat(gradient))
        return gradient[self._sites] * (2 / self._radius)


@cache
def _series(radius: int, precision: np.dtype) -> Real:
    """(2, K) the blanks, and then Re and Im of c_k in e^{−i·radius·x} = Σ c_k U_k(x)."""
    orders = np.arange(1, 2 * radius + 30)
    weights = 2 * orders * jv(orders, radius) / radius * (-1j) ** (orders - 1)
    count = 1 + np.flatnonzero(np.abs(weights) > 100 * np.finfo(precision).eps)[-1]
    weights = np.r_[np.zeros(_BLANK_TERMS), weights[:count]]
    return np.array([weights.real, weights.imag], precision)


def _flat(values: Real) -> Real:
    """A view with sites and chains on one axis, along which neighbouring sites lie B apart."""
    return values.reshape(*values.shape[:-2], -1)


@kernel(fastmath=True, nogil=True)
def _recur(bands: Real, terms: Real, count: int) -> None:
    """Add A times the last term, less the one before it, to each term in turn."""
    own, near, far = bands[0], bands[1], bands[2]
    one, two = np.uint64(count), np.uint64(2 * count)  # unsigned indices need no check for sign
    for k in range(_BLANK_TERMS + 1, len(terms)):
        for column in range(terms.shape[1]):
            term, last, before = terms[k, column], terms[k - 1, column], terms[k - 2, column]
            for at in range(two, np.uint64(len(term)) - two):
                term[at] += (
                    own[at] * last[at]
                    + near[at] * last[at + one]
                    + near[at - one] * last[at - one]
                    + far[at] * last[at + two]
                    + far[at - two] * last[at - two]
                    - before[at]
                )


@kernel(fastmath=True, nogil=True)
def _add_overlaps(adjoints: Real, terms: Real, count: int, gradient: Real) -> None:
    """Add each term's product with the next term's adjoint. The adjoints are in reverse order."""
    own, near, far = gradient[0], gradient[1], gradient[2]
    one, two = np.uint64(count), np.uint64(2 * count)
    for k in range(_BLANK_TERMS, len(terms) - 1):
        for column in range(terms.shape[1]):
            term, adjoint = terms[k, column], adjoints[len(terms) - k, column]
            for at in range(two, np.uint64(len(term)) - two):
                own[at] += adjoint[at] * term[at]
                near[at] += adjoint[at] * term[at + one] + adjoint[at + one] * term[at]
                far[at] += adjoint[at] * term[at + two] + adjoint[at + two] * term[at]
