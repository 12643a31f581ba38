"""Numbers as "%.10g" writes them, a whole array at a time.

Formatting class scores one by one was a third of `predict` on a long table. They lie between 0 and
1, so those numbers are spelt from tables of digits, and only the others go through Python.
"""

import numpy as np
from numpy.typing import NDArray

_SMALLEST_POWER = 99
_FIRST_WITH_EXPONENT = 5  # 0.0001, but 1e-05
_POWERS = range(_SMALLEST_POWER + 1)
_SCALES = np.array([10.0 ** (9 + power) for power in _POWERS])
_BEFORE = np.array(
    [b"0." + b"0" * (p - 1) if 0 < p < _FIRST_WITH_EXPONENT else b"" for p in _POWERS]
)
_AFTER = np.array([b"e-%02d" % p if p >= _FIRST_WITH_EXPONENT else b"" for p in _POWERS])
# The second half of each table is for a first digit with a point, or for a number's last digits.
_FIRST = np.array([b"%d" % n for n in range(10)] + [b"%d." % n for n in range(10)])
_TRIPLES = np.array([b"%03d" % n for n in range(1000)] * 2)
_TRIPLES[1000:] = np.char.rstrip(_TRIPLES[1000:], b"0")


def spelt(numbers: NDArray[np.floating]) -> list[NDArray[np.bytes_]]:
    """Pieces (S,) that, joined in order, are each number's text. NaN has none."""
    is_fraction = (numbers > 10.0**-_SMALLEST_POWER) & (numbers < 1)
    fractions = np.where(is_fraction, numbers.astype(float), 0.5)
    power = np.minimum(-np.floor(np.log10(fractions)).astype(int), _SMALLEST_POWER)
    digits = np.rint(fractions * _SCALES[power]).astype(np.int64)
    is_fraction &= (digits >= 10**9) & (digits < 10**10)  # rounding may carry into another power

    first, rest = np.divmod(np.where(is_fraction, digits, 0), 10**9)
    has_point = (power >= _FIRST_WITH_EXPONENT) & (rest > 0)
    pieces = [_BEFORE[power], _FIRST[first + 10 * has_point]]
    for size in (10**6, 10**3, 1):
        triple, rest = np.divmod(rest, size)
        pieces.append(_TRIPLES[triple + 1000 * (rest == 0)])
    pieces.append(_AFTER[power])
    if is_fraction.all():
        return pieces

    for piece in pieces:
        piece[~is_fraction] = b""
    is_other = ~is_fraction & ~np.isnan(numbers)
    texts = np.array([b"%.10g" % number for number in numbers[is_other].tolist()], bytes)
    others = np.zeros(len(numbers), texts.dtype)
    others[is_other] = texts
    return [*pieces, others]
