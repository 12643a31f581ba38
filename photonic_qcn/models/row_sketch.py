"""Recognising training rows without keeping them."""

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from photonic_qcn.files.documents import Array, Record
from photonic_qcn.solver.arrays import Numbers

_SKETCH_ROWS = 256  # so another row has one of their checksums 0.4% of the time
_CHECKSUM_BITS = np.uint64(16)
_ROUNDED_BITS = np.uint64(16)  # leaves 11 digits, which survive a trip through a CSV file


def row_hashes(rows: Numbers) -> NDArray[np.uint64]:
    """(S,) numbers that are equal for equal rows (S, F), on every platform."""
    numbers = np.ascontiguousarray(rows, complex if np.iscomplexobj(rows) else float).view(float)
    bits = (numbers + 0.0).view(np.uint64)  # −0 becomes 0
    bits += np.uint64(1) << (_ROUNDED_BITS - np.uint64(1))
    bits >>= _ROUNDED_BITS
    bits ^= bits >> np.uint64(24)
    weights = _mixed(np.arange(1, bits.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return _mixed(bits @ weights)


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64: each bit of a number reaches every bit of the result."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


class RowSketch(Record):
    """16-bit checksums of a few hundred rows, which are too short to give a row back.

    Attributes:
        one_in: A row's own hash decides whether it is among the one in this many that are kept.
    """

    one_in: PositiveInt
    checksums: Array

    @classmethod
    def of(cls, rows: Numbers) -> "RowSketch":
        hashes = row_hashes(rows)
        one_in = 1 + len(np.unique(hashes[: 64 * _SKETCH_ROWS])) // _SKETCH_ROWS
        if one_in > 32:  # few rows repeat
            one_in = 1 + len(rows) // _SKETCH_ROWS
        return cls(one_in=one_in, checksums=np.unique(_checksums(hashes, one_in)))

    def share_of(self, rows: Numbers) -> float:
        """An estimate of the share of these rows that were sketched; 0 if too few can be told."""
        checksums = _checksums(row_hashes(rows), self.one_in)
        known = np.isin(checksums, self.checksums)
        return float(known.mean()) if known.sum() > 1 else 0.0


def _checksums(hashes: NDArray[np.uint64], one_in: int) -> NDArray[np.uint16]:
    return hashes[(hashes >> _CHECKSUM_BITS) % np.uint64(one_in) == 0].astype(np.uint16)
