"""From a table's rows to states: an affine map, then normalisation."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveInt, model_validator

from photonic_qcn.files.documents import Array, Label, Record
from photonic_qcn.models.preparation import OneHot, filled
from photonic_qcn.models.row_sketch import RowSketch
from photonic_qcn.solver.arrays import (
    Integers,
    Numbers,
    Real,
    checked_rows,
    in_named_order,
    monomials,
    normalised,
)

EncodingName = Literal["bias", "paper", "raw"]
Components = int | Literal["auto"] | None

# A chip needs a guide for each input, and its length grows with them.
WIDEST_UNREDUCED = 15
AUTO_COMPONENTS = 12
_WILD_REACH = 2.0  # beyond the middle 90% of a column, in units of that range
MAX_DEGREE = 8
_CACHED_CELLS = 2**15  # terms that stay in cache


class TrainingTable(Record):
    """What a model remembers of the table that it was trained on.

    Attributes:
        label_name: The column that held the classes, if known.
        ignored: The columns that were neither label nor feature.
        feature_range: (2, F) each feature's least and greatest value; None if rows are states.
        rare_classes: Those that had too few rows to split, and were set aside.
        sketch: Tells whether a table holds the training rows. The rows themselves are not kept.
    """

    n_rows: PositiveInt
    label_name: str | None = None
    ignored: tuple[str, ...] = ()
    feature_range: Array | None = None
    rare_classes: tuple[Label, ...] = ()
    sketch: RowSketch | None = None


class Encoding(Record):
    """state = normalise((row − centre) @ matrix + offset).

    With `powers`, the T monomials of (row − centre) take its place, and the matrix is (T, L).

    Attributes:
        name: The recipe that made it.
        centre: (F,).
        matrix: (F, L). It holds the scaling and any feature reduction.
        offset: (L,).
        n_components: How many directions the features were reduced to, if they were.
        is_complex: Whether rows may be complex.
        feature_names: The table's columns, if known; with `one_hot`, the features made of them.
        powers: (T, F) whole exponents, for polynomial features.
        training: What is remembered of the training table, if anything.
        one_hot: How columns of words become features, if the table had any.
        fills: (F,) what stands for a missing value. A model whose table had neither gaps nor
            words has none, and refuses gaps.
    """

    name: str
    centre: Array
    matrix: Array
    offset: Array
    n_components: int | None = None
    is_complex: bool = False
    feature_names: tuple[str, ...] | None = None
    powers: Array | None = None
    training: TrainingTable | None = None
    one_hot: OneHot | None = None
    fills: Array | None = None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        if self.centre.ndim != 1 or self.offset.ndim != 1:
            raise ValueError("centre and offset must be lists of numbers")
        powers = self.powers
        if powers is not None and not (
            powers.shape[1:] == self.centre.shape
            and powers.dtype.kind == "i"
            and 0 <= powers.min() <= powers.max() <= MAX_DEGREE
        ):
            raise ValueError(f"powers needs one whole exponent from 0 to {MAX_DEGREE} per feature")
        shape = (self.n_features if powers is None else len(powers), self.n_inputs)
        if self.matrix.shape != shape:
            raise ValueError(f"matrix must have shape {shape}, got {self.matrix.shape}")
        if self.feature_names and len(self.feature_names) != self.n_features:
            raise ValueError(f"feature_names must name {self.n_features} features")
        limits = self.training.feature_range if self.training else None
        if limits is not None and limits.shape != (2, self.n_features):
            raise ValueError(f"feature_range must have shape {(2, self.n_features)}")
        if self.one_hot and self.one_hot.feature_names != self.feature_names:
            raise ValueError("feature_names must be those that one_hot makes")
        if self.fills is not None and self.fills.shape != self.centre.shape:
            raise ValueError(f"fills must hold {self.n_features} numbers")
        return self

    @property
    def n_features(self) -> int:
        return len(self.centre)

    @property
    def column_names(self) -> tuple[str, ...] | None:
        """The columns that a table must have, if they are known."""
        return self.one_hot.columns if self.one_hot else self.feature_names

    @property
    def n_inputs(self) -> int:
        return len(self.offset)

    def rows(self, table: ArrayLike) -> Numbers:
        """The checked (S, F) features. A data frame or a series is matched by name."""
        if self.one_hot:
            table = self.one_hot.features(table)
        table = in_named_order(table, self.feature_names)
        if self.fills is not None:
            table = filled(table, self.fills)
        rows = checked_rows(table, self.n_features, "feature", self.feature_names)
        if np.iscomplexobj(rows) and not self.is_complex:
            if rows.imag.any():
                raise ValueError(
                    "the states are complex, but this was made for real ones; fit on complex "
                    "states with encoding='raw', or design the chip from the bare Network"
                )
            return rows.real
        return rows

    def encode(self, table: ArrayLike) -> Numbers:
        """(S, L) unit states."""
        return normalised(self.unnormalised(table))

    def unnormalised(self, table: ArrayLike) -> Numbers:
        """(S, L) values before they are scaled to unit length."""
        rows = self.rows(table)
        values = np.empty((len(rows), self.n_inputs), np.result_type(rows, self.matrix))
        step = max(512, _CACHED_CELLS // len(self.matrix))
        for start in range(0, len(rows), step):
            terms = rows[start : start + step] - self.centre
            if self.powers is not None:
                terms = polynomial_features(terms, self.powers)
            values[start : start + step] = terms @ self.matrix + self.offset
        return values


def polynomial_features(rows: Numbers, powers: Integers) -> Numbers:
    """The rows' `monomials`, refused if they overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        terms = monomials(rows, powers)
    if not (np.abs(terms) < 1e150).all():  # they are squared later
        raise ValueError("a feature is too large for polynomial features; rescale it")
    return terms


def raw_encoding(size: int, *, is_complex: bool) -> Encoding:
    """Rows are the states' amplitudes."""
    zeros = np.zeros(size)
    return Encoding(
        name="raw", centre=zeros, matrix=np.eye(size), offset=zeros, is_complex=is_complex
    )


def fit_encoding(
    name: EncodingName,
    rows: Numbers,
    labels: Integers,
    n_components: Components = "auto",
    *,
    shrinkage: float = 1.0,
) -> Encoding:
    """Learn an encoding from training rows (S, F) and their class numbers (S,).

    - "bias": standardise, divide by √features and append 1. The constant amplitude lets a state
      carry the row's sign and length.
    - "paper": map each feature to [−1, 1].
    - "raw": rows are states already.

    `shrinkage` is a multiple of the usual ridge on the directions that features are reduced to.
    """
    width = rows.shape[1]
    if name == "raw":
        if n_components not in ("auto", None):
            raise ValueError("raw states cannot be reduced; leave n_components= unset")
        return raw_encoding(width, is_complex=np.iscomplexobj(rows))
    if name == "bias":
        rows = without_wild_values(rows)
        centre, sigma = rows.mean(axis=0), rows.std(axis=0)
    elif name == "paper":
        centre, sigma = (rows.max(axis=0) + rows.min(axis=0)) / 2, np.ptp(rows, axis=0) / 2
    else:
        raise ValueError(f"encoding must be 'bias', 'paper' or 'raw', got {name!r}")
    scale = inverse_sigma(centre, sigma)

    count, scaled = _component_count(n_components, width), (rows - centre) * scale
    if count is None:
        matrix = np.diag(scale)
    else:
        directions = _directions_in_span(scaled, labels, count, shrinkage)
        matrix, scaled = scale[:, None] * directions, scaled @ directions
    offset = np.zeros(matrix.shape[1])
    if name == "bias":
        typical_length = np.linalg.norm(scaled) / np.sqrt(len(rows)) or 1.0
        matrix = np.hstack([matrix / typical_length, np.zeros((width, 1))])
        offset = np.append(offset, 1)
    return Encoding(name=name, centre=centre, matrix=matrix, offset=offset, n_components=count)


def without_wild_values(rows: Numbers) -> Numbers:
    """Rows with any value far outside its column's bulk pulled in; ordinary tables are unchanged.

    One −9999 that stands for "missing" would otherwise set its column's scale.
    """
    if np.iscomplexobj(rows):
        return rows
    sample = np.sort(rows[:: 1 + len(rows) // 10_000], axis=0)
    tail = len(sample) // 20  # none in a table too small to have a bulk
    low, high = sample[tail], sample[-1 - tail]
    reach = np.where(high > low, _WILD_REACH * (high - low), np.inf)  # a rare flag is not wild
    return rows.clip(low - reach, high + reach)


def inverse_sigma(centre: Real, sigma: Real) -> Real:
    """1 / sigma, and 0 for a feature that is constant up to rounding."""
    varies = sigma > 1e-12 * np.abs(centre)
    return np.divide(1, sigma, out=np.zeros_like(sigma), where=varies)


def _component_count(n_components: Components, width: int) -> int | None:
    if n_components == "auto":
        return AUTO_COMPONENTS if width > WIDEST_UNREDUCED else None
    if n_components is None:
        return None
    if not isinstance(n_components, int | np.integer) or not 1 <= n_components <= width:
        raise ValueError(
            f"n_components= must be from 1 to the {width} features, or left unset; "
            f"got {n_components!r}"
        )
    return int(n_components) if n_components < width else None


def _directions_in_span(scaled: Real, labels: Integers, count: int, shrinkage: float = 1) -> Real:
    """`_directions`, sought only where the rows reach if they are far fewer than the features."""
    n_rows, width = scaled.shape
    ridge = shrinkage * (0.1 + 4 * width / n_rows)  # more, the fewer rows there are per feature
    if width <= 2 * (n_rows + count):
        return _directions(scaled, labels, count, ridge)
    span = np.linalg.qr(np.c_[scaled.T, np.eye(width, count)])[0]
    return span @ _directions(scaled @ span, labels, count, ridge)


def _directions(scaled: Real, labels: Integers, count: int, ridge: float) -> Real:
    """(F, count) orthonormal directions: those that separate the classes, then the widest left.

    Principal components alone would drop a telling feature that is uncorrelated with the others.
    """
    sizes = np.bincount(labels)
    means = np.array([scaled[labels == label].mean(axis=0) for label in range(len(sizes))])
    centre, identity = sizes @ means / len(scaled), np.eye(scaled.shape[1])
    total, means = scaled.T @ scaled / len(scaled) - np.outer(centre, centre), means - centre
    within = total - means.T * sizes @ means / len(scaled)
    fisher = np.linalg.solve(within + ridge * identity, means.T)  # Fisher's discriminants
    separating = np.linalg.svd(fisher, full_matrices=False)[0][:, : min(len(means) - 1, count)]
    rest = identity - separating @ separating.T
    widest = np.linalg.eigh(rest @ total @ rest)[1][:, ::-1]
    return np.linalg.qr(np.c_[separating, widest[:, : count - separating.shape[1]]])[0]
