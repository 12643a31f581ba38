"""What another solver may choose freely: its sign, its reference planes and its ports' order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from photonic_qcn.interop.s_parameters import scattering
from photonic_qcn.solver.arrays import Complex, Integers, Real

DARK = 1e-5  # an amplitude of −100 dB stands for a value that was not simulated
_ALIKE = 0.25  # relative misfit beyond which a matrix is another device's
_NOISE = 0.005  # of a converged solver, in relative misfit
_SWEEPS = 50


@dataclass(frozen=True)
class Alignment:
    """A solver's columns, as about diag(e^{i outputs}) · T · diag(e^{i inputs}) times a loss.

    Attributes:
        columns: (N, G) in the chip's own sign convention.
        conjugated: Whether the solver's fields go as e^{−jβz}.
        misfit: The norm of what the phases and one common loss leave, over that of the columns.
    """

    columns: Complex
    conjugated: bool
    input_phases_rad: Real
    output_phases_rad: Real
    misfit: float

    @property
    def is_alike(self) -> bool:
        return self.misfit < _ALIKE


def completed(matrices: Complex) -> Complex:
    """S (..., P, P) with what was not simulated filled in by reciprocity."""
    return np.where(np.abs(matrices) > DARK, matrices, matrices.swapaxes(-1, -2))


def align(columns: Complex, expected: Complex) -> Alignment:
    """The sign convention and the ports' phases that best turn `expected` into `columns`."""
    fits = [_fit_phases(columns, expected, conjugated=sign) for sign in (True, False)]
    least = min(fit.misfit for fit in fits)
    # Some arrays equal their own conjugate but for port phases. Then prefer to need none.
    tied = [fit for fit in fits if fit.misfit <= 1.5 * least + _NOISE]
    return min(tied, key=lambda fit: round(spread_rad(fit.input_phases_rad), 1))


def spread_rad(phases_rad: Real) -> float:
    """The largest difference between two of the phases."""
    turns = np.exp(1j * phases_rad)
    return float(np.abs(np.angle(np.outer(turns, turns.conj()))).max())


def _fit_phases(columns: Complex, expected: Complex, *, conjugated: bool) -> Alignment:
    """Maximise Re Σ a*ᵢ Wᵢⱼ b*ⱼ over unit a and b, with W = columns ∘ expected*.

    For a perfect match W = a |T|² b, whose first singular vector has the very phases of b.
    """
    columns = columns.conj() if conjugated else columns
    overlaps = columns * expected.conj()
    inputs = np.angle(np.linalg.svd(overlaps)[2][0])
    for _ in range(_SWEEPS):
        outputs = np.angle(overlaps @ np.exp(-1j * inputs))
        inputs = np.angle(np.exp(-1j * outputs) @ overlaps)
    fitted = expected * np.exp(1j * np.add.outer(outputs, inputs))
    norms = np.linalg.norm(fitted) * np.linalg.norm(columns)
    cosine = abs(np.vdot(fitted, columns)) / max(float(norms), DARK)
    return Alignment(columns, conjugated, inputs, outputs, float(np.sqrt(max(0, 1 - cosine**2))))


def _align_lit(matrix: Complex, transfer: Complex, fed: Integers) -> Alignment:
    """`align` for a completed S (2N, 2N): the fed guides' columns, then any others that it has."""
    count = len(transfer)
    forward = matrix[count:, :count]
    lit = np.flatnonzero(np.abs(forward).max(axis=0) > DARK)
    guides = np.r_[fed, np.setdiff1d(lit, fed)]
    return align(forward[:, guides], transfer[:, guides])


def port_order(matrix: Complex, transfer: Complex, fed: Integers) -> Integers:
    """(2N,) the port of a completed S that behaves as each port of the array should.

    It is 0, 1, 2, … unless another order matches, and far better. Magnitudes lead the search,
    as neither the sign nor the reference planes change them.
    """
    forward = np.tril(np.abs(matrix), -1)
    found, expected = forward + forward.T, np.abs(scattering(transfer))
    best = np.arange(len(matrix))
    misfit = _align_lit(matrix, transfer, fed).misfit
    for start in _usual_orders(len(transfer)):
        order = _improved_by_swaps(found, expected, start)
        trial = _align_lit(matrix[np.ix_(order, order)], transfer, fed)
        if trial.is_alike and 2 * trial.misfit + _NOISE < misfit:
            best, misfit = order, trial.misfit
    return best


def _usual_orders(count: int) -> Iterator[Integers]:
    """Ours; from the top or round the outline; with the ends first; and guide by guide."""
    guides = np.arange(count)
    for one, other in ((guides, count + guides), (2 * guides, 2 * guides + 1)):
        for starts, ends in ((one, other), (other, one)):
            for up, down in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
                yield np.r_[starts[::up], ends[::down]]


def _improved_by_swaps(found: Real, expected: Real, order: Integers) -> Integers:
    """Swap the two ports that most raise Σ found ∘ expected, for as long as any do."""
    order = order.copy()
    for _ in order:
        current = found[np.ix_(order, order)]
        products = current @ expected
        own = products.diagonal()
        gains = products + products.T - np.add.outer(own, own) + 2 * current * expected
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, second] < DARK:
            break
        order[[first, second]] = order[[second, first]]
    return order
