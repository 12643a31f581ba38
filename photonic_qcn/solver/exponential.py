"""Columns of e^{−iA} for a stack of real symmetric matrices, and the gradient in A."""

import numpy as np

from photonic_qcn.solver.arrays import Complex, Integers, Real


class Exponential:
    """e^{−iA} for B real symmetric matrices (B, n, n), diagonalised once for value and gradient.

    Attributes:
        columns: (B, n, L) the columns that were asked for by their numbers (B, L).
    """

    def __init__(self, exponents: Real, wanted: Integers) -> None:
        self._angles, self._vectors = np.linalg.eigh(exponents)
        self._halves = np.exp(-0.5j * self._angles)
        self._rows = self._vectors[np.arange(len(wanted))[:, None], wanted]
        self.columns = _product(
            self._vectors, self._halves[:, :, None] ** 2 * self._rows.swapaxes(1, 2)
        )

    def gradient(self, column_gradient: Complex) -> Real:
        """Symmetric (B, n, n) gradient in A, given G with d cost = Re Σ conj(G) · d columns.

        In the eigenbasis, the derivative of the exponential multiplies each element by the divided
        difference of its two eigenvalues. Written as a sinc, that holds for equal ones too.
        """
        vectors, halves = self._vectors, self._halves
        left = _product(vectors.swapaxes(1, 2), column_gradient.conj()) * halves[:, :, None]
        inner = (left.real @ self._rows) * halves.imag[:, None, :]
        inner += (left.imag @ self._rows) * halves.real[:, None, :]
        inner *= np.sinc((self._angles[:, :, None] - self._angles[:, None, :]) / (2 * np.pi))
        gradient = vectors @ inner @ vectors.swapaxes(1, 2)
        return (gradient + gradient.swapaxes(1, 2)) / 2


def _product(real: Real, values: Complex) -> Complex:
    """A real matrix times a complex one, at half the cost of making both complex."""
    return (real @ np.ascontiguousarray(values).view(float)).view(complex)
