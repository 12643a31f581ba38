"""What an IQC loads for each row: scaled features, a bias, and padding to a power of two."""

from itertools import combinations_with_replacement
from math import comb
from typing import Literal

import numpy as np

from photonic_qcn.models.encoding import (
    MAX_DEGREE,
    Components,
    Encoding,
    fit_encoding,
    inverse_sigma,
    polynomial_features,
)
from photonic_qcn.models.iqc_gradient import fit_logits, sample_rows
from photonic_qcn.solver.arrays import Integers, Real

PlainName = Literal["row", "column", "none"]
PerFeature = Literal["auto", 1, 2]
MAX_TERMS = 3000  # reducing them diagonalises a matrix of terms × terms
MAX_TERM_CELLS = 2**27  # rows × terms: 1 GiB
_SHIFT_RANGE = (1.5, 3.0)  # in standard deviations; a larger shift costs contrast
_TRIAL_ROWS = 5000  # enough to compare two encodings, and quick
_LEAST_GAIN = 0.02  # of cross-entropy; less is not worth doubling a chip
_DIMMEST = 0.05  # intensity of an input, against the brightest


def standardised(rows: Real, labels: Integers, degree: int, n_components: Components) -> Encoding:
    """Features or their monomials, reduced as for a QCN, each of mean 0 and variance 1."""
    centre = rows.mean(axis=0)
    varies = inverse_sigma(centre, rows.std(axis=0)) > 0
    powers = _powers(varies, degree, len(rows))
    terms = rows if powers is None else polynomial_features(rows - centre, powers)
    reduction = fit_encoding("bias", terms, labels, n_components)
    matrix = reduction.matrix[:, :-1]
    sigma = ((terms - reduction.centre) @ matrix).std(axis=0)
    # A constant, or a direction beyond the table's rank, would cost a guide and say nothing.
    if (useful := sigma > 1e-6 * sigma.max()).any():
        matrix = matrix[:, useful] / sigma[useful]
    return Encoding(
        name="standard",
        centre=centre,
        matrix=matrix,
        offset=np.zeros(matrix.shape[1]) if powers is None else -reduction.centre @ matrix,
        n_components=reduction.n_components,
        powers=powers,
    )


def as_couplings(
    standard: Encoding, rows: Real, labels: Integers, per_feature: PerFeature, alpha: float
) -> Encoding:
    """The IQC's inputs: the standardised features and a constant, padded."""
    pairs = _takes_pairs(standard, rows, labels, per_feature, alpha)
    return padded(paired(standard) if pairs else with_ones(standard, 1))


def as_amplitudes(
    standard: Encoding, rows: Real, labels: Integers, per_feature: PerFeature, alpha: float
) -> Encoding:
    """IQC-AIL's inputs, whose squares keep each standardised feature's sign."""
    pairs = _takes_pairs(standard, rows, labels, per_feature, alpha)
    loaded = paired(standard) if pairs else shifted(standard, rows)
    return _lit_by_use(loaded, rows, labels, alpha)


def shifted(standard: Encoding, rows: Real) -> Encoding:
    """One input per feature z, moved to positive values so that its square keeps its sign."""
    shift = (-standard.unnormalised(rows).min(axis=0)).clip(*_SHIFT_RANGE)
    moved = standard.replace(matrix=standard.matrix / shift, offset=standard.offset / shift + 1)
    return with_ones(moved, 1)


def paired(standard: Encoding) -> Encoding:
    """Two inputs per feature, z + 1 and z − 1, whose squares span z and z²."""
    matrix, offset = np.repeat(standard.matrix, 2, axis=1), np.repeat(standard.offset, 2)
    offset = offset + np.tile([1, -1], standard.n_inputs)
    return with_ones(standard.replace(name="paired", matrix=matrix, offset=offset), 1)


def _takes_pairs(
    standard: Encoding, rows: Real, labels: Integers, per_feature: PerFeature, alpha: float
) -> bool:
    """Whether to load two inputs per feature: for "auto", if they gain more than they cost.

    Each parameter costs ½ ln S, as in the Bayesian information criterion.
    """
    if per_feature != "auto":
        return per_feature == 2
    single, (rows, labels) = shifted(standard, rows), _sample(rows, labels)
    price = standard.n_inputs * labels.max() * np.log(len(rows)) / (2 * len(rows))
    to_beat = _trial(single, rows, labels, alpha)[1] - max(price, _LEAST_GAIN)
    return to_beat > 0 and _trial(paired(standard), rows, labels, alpha)[1] < to_beat


def _lit_by_use(encoding: Encoding, rows: Real, labels: Integers, alpha: float) -> Encoding:
    """Share the light among the inputs by how much each moves the logits.

    Scaling an input's intensity and its coefficients oppositely changes no label. Once every
    input needs the qubit's whole swing, the classes' powers differ most, and a chip tolerates most.
    """
    use = np.ptp(_trial(encoding, *_sample(rows, labels), alpha)[0], axis=0)
    if not use.any():
        return encoding
    scale = np.sqrt((use / use.max()).clip(_DIMMEST))
    return encoding.replace(matrix=encoding.matrix * scale, offset=encoding.offset * scale)


def plain(name: PlainName, rows: Real, degree: int) -> Encoding:
    """The papers' inputs: the features as given, padded with ones.

    "column" then divides each by its norm over these training rows. "row" is left to `encode`.
    """
    width = rows.shape[1]
    powers = _powers(np.ones(width, bool), degree, len(rows))
    size = width if powers is None else len(powers)
    encoding = padded(
        Encoding(
            name=name,
            centre=np.zeros(width),
            matrix=np.eye(size),
            offset=np.zeros(size),
            powers=powers,
        )
    )
    if name != "column":
        return encoding
    norms = np.linalg.norm(encoding.unnormalised(rows).real, axis=0)
    norms[norms == 0] = 1
    return encoding.replace(matrix=encoding.matrix / norms, offset=encoding.offset / norms)


def qubits_for(levels: int) -> int:
    """Qubits in an environment of at least this many levels."""
    return max(1, (levels - 1).bit_length())


def padded(encoding: Encoding) -> Encoding:
    """Constant inputs added until they fill a whole number of qubits."""
    return with_ones(encoding, 2 ** qubits_for(encoding.n_inputs) - encoding.n_inputs)


def with_ones(encoding: Encoding, count: int) -> Encoding:
    return encoding.replace(
        matrix=np.pad(encoding.matrix, ((0, 0), (0, count))),
        offset=np.r_[encoding.offset, np.ones(count)],
    )


def _sample(rows: Real, labels: Integers) -> tuple[Real, Integers]:
    taken = sample_rows(labels, _TRIAL_ROWS)
    return rows[taken], labels[taken]


def _trial(encoding: Encoding, rows: Real, labels: Integers, alpha: float) -> tuple[Real, float]:
    """Coefficients (C, L) and cost of a quick IQC-AIL fit."""
    path, curve = fit_logits(np.square(encoding.encode(rows).real), labels, alpha, 100, 0.01)
    return path[-1], float(curve[-1])


def _powers(used: np.ndarray, degree: int, n_rows: int) -> Integers | None:
    """(T, F) exponents of every monomial of the used features, or None for the features alone."""
    if degree > MAX_DEGREE:
        raise ValueError(f"degree is {degree} and the limit is {MAX_DEGREE}; lower it")
    if degree == 1 or not used.any():
        return None
    count = comb(int(used.sum()) + degree, degree) - 1
    if count > (limit := min(MAX_TERMS, MAX_TERM_CELLS // n_rows)):
        raise ValueError(
            f"degree {degree} makes {count:,} terms of {used.sum()} features, and the limit for "
            f"{n_rows:,} rows is {limit:,}; lower the degree or leave features out"
        )
    return np.array(
        [
            np.bincount(factors, minlength=len(used))
            for order in range(1, degree + 1)
            for factors in combinations_with_replacement(np.flatnonzero(used), order)
        ]
    )
