"""How rows stand to those that a model was trained on: far from them, or the very same."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.models.encoding import Encoding
from photonic_qcn.solver.arrays import Numbers, Real

_LEAST_ROWS_FOR_A_SHIFT = 8
_SMALLEST_SHARE = 0.01  # of a positive feature's least value; less is a lost prefix such as kilo
_NOTABLE_SHARE = 0.1  # of training rows; fewer hardly move an accuracy


@dataclass(frozen=True)
class FarRows:
    """Which rows are far (S,), and the feature that shows it most often, if one does."""

    is_far: NDArray[np.bool_]
    example: str = ""


def far_rows(encoding: Encoding, rows: Numbers) -> FarRows:
    """The rows (S, F) for which a model and its chip have no evidence.

    A value is far if it lies outside the training range by more than (1/4 + 12/n) of that range,
    since a few rows n span less of what is normal. If most of a column lies outside the range,
    as in other units, all of those values are far. So is a tiny value of a positive feature.
    """
    training = encoding.training
    if training is None:
        return FarRows(_far_by_scaling(encoding, rows.real))
    if training.feature_range is None:
        return FarRows(np.zeros(len(rows), bool))
    least, greatest = training.feature_range
    width = greatest - least
    margin = width * (0.25 + 12 / training.n_rows)
    if min(len(rows), training.n_rows) >= _LEAST_ROWS_FOR_A_SHIFT:
        n_outside = np.count_nonzero((rows.real < least) | (rows.real > greatest), axis=0)
        margin = np.where(n_outside > 0.75 * len(rows), 0, margin)
    is_far = (rows.real < least - margin) | (rows.real > greatest + margin)
    is_far |= (rows.real > 0) & (rows.real < _SMALLEST_SHARE * least)
    is_far &= width > 0  # a constant feature is not used
    if not is_far.any():
        return FarRows(np.zeros(len(rows), bool))
    feature = int(is_far.sum(axis=0).argmax())
    name = repr(encoding.feature_names[feature]) if encoding.feature_names else f"feature {feature}"
    value = rows.real[is_far[:, feature].argmax(), feature]
    example = (
        f"{name} is {value:g}, and was {least[feature]:g} to {greatest[feature]:g} in training"
    )
    return FarRows(is_far.any(axis=1), example)


def training_rows_note(encoding: Encoding, rows: Numbers) -> str:
    """A warning if many of the rows (S, F) are the model's training rows, or else ""."""
    sketch = encoding.training.sketch if encoding.training else None
    if sketch is None or (share := sketch.share_of(rows)) <= _NOTABLE_SHARE:
        return ""
    return (
        f"about {share:.0%} of these rows are training rows, so the accuracy flatters the model; "
        "score rows that it never saw, such as those in held_out.csv"
    )


def _far_by_scaling(encoding: Encoding, rows: Real) -> NDArray[np.bool_]:
    """For a file that holds no range: the encoding's own scaling says what size was usual."""
    if encoding.name not in ("bias", "paper", "standard", "paired"):
        return np.zeros(len(rows), bool)
    values = encoding.unnormalised(rows).real - encoding.offset
    if encoding.name == "bias":  # the training rows' root-mean-square length is 1
        return np.linalg.norm(values, axis=1) > max(2.5, 1 + 3 / np.sqrt(encoding.n_inputs))
    if encoding.name == "paper":  # the training rows lie within ±1
        return np.abs(values).max(axis=1) > 2
    # An IQC's inputs are standard scores, or such scores in units of their offset.
    scores = values / np.where(encoding.offset == 0, 1, encoding.offset)
    is_far = np.abs(scores) > 5
    if encoding.name == "standard" and encoding.powers is None:
        is_far |= (scores < -1.5) & (encoding.offset != 0)  # the offset made training rows positive
    return np.asarray(is_far.any(axis=1))
