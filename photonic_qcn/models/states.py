"""Checks on the rows that users pass in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.solver.arrays import Numbers


def is_series(table: Any) -> bool:
    """Whether this is a pandas Series, asked without importing pandas."""
    return hasattr(table, "to_frame") and table.ndim == 1


def in_named_order(table: Any, names: Sequence[str] | None) -> Any:
    """A data frame's columns, or a series' entries, in the order of `names`.

    Anything else is taken by position, and so is a series that is merely numbered from 0.
    """
    if not names:
        return table
    if hasattr(table, "columns"):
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
    if np.count_nonzero(np.isfinite(array)) < array.size:
        row, column = np.argwhere(~np.isfinite(array))[0]
        fault = "NaN" if np.isnan(array[row, column]) else "infinite"
        raise ValueError(
            f"row {row}, column {repr(names[column]) if names else column} is {fault} "
            "(counting from 0); fill it in or drop the row"
        )
    return array


def normalised(states: Numbers) -> Numbers:
    """Each row of float or complex numbers scaled to unit length."""
    if len(states) == 1 and 1e-300 < (squared := float(np.vdot(states, states).real)) < 1e300:
        return states * squared**-0.5
    parts = np.ascontiguousarray(states).view(float)
    norms = np.sqrt(np.einsum("sl,sl->s", parts, parts))
    if np.count_nonzero((norms < 1e-150) | (norms > 1e150)):
        largest = np.abs(states).max(axis=1)
        if not largest.all():
            raise ValueError(
                f"row {largest.argmin()} is a zero vector, which is not a state; "
                "drop it, or use an encoding with a bias amplitude"
            )
        return normalised(states / largest[:, None])
    return (parts * (1 / norms)[:, None]).view(states.dtype)
