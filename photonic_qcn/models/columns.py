"""Which of a table's columns is the label, and which only name or count its rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from photonic_qcn.files.table import Table, column_key
from photonic_qcn.models.encoding import TrainingTable
from photonic_qcn.models.labels import class_spelt
from photonic_qcn.solver.arrays import Real

_LABEL_NAMES = ("label", "class", "target", "species", "category", "outcome", "diagnosis")
_NOTE_NAMES = {"note", "remark", "comment", "description", "date"}
_ID_NAMES = {"", "#", "index", "idx", "row", "no", "no.", "nr", "sample", "name", "unnamed:0"}
_LEAST_COUNTED_ROWS = 10


def label_among(
    table: Table, columns: list[str], classes: Sequence[Any], training: TrainingTable | None
) -> str | None:
    """The column to score a trained model against: the one it was trained on, if it remembers.

    Another column stands in only if it has a usual name, holds the classes, and was not set aside
    in training. A column of 0 and 1 could be anything.
    """
    if training is None or training.label_name is None:
        return _usual_label(columns) or _column_of(table, columns, classes)
    if (remembered := table.find(training.label_name)) in columns:
        return remembered
    ignored = set(map(column_key, training.ignored))
    usual = _usual_label([name for name in columns if column_key(name) not in ignored])
    if usual is None or column_key(usual) == "label":  # the name in the tables that we write
        return usual
    has_worded_classes = any(isinstance(label, str) for label in classes)
    return _column_of(table, [usual], classes) if has_worded_classes else None


def _usual_label(columns: list[str]) -> str | None:
    by_key = {column_key(name): name for name in columns}
    return next((by_key[key] for key in _LABEL_NAMES if key in by_key), None)


def guessed_label(table: Table, columns: list[str]) -> str:
    """The column with a usual name, else the one of repeated words, else the last."""
    if usual := _usual_label(columns):
        return usual
    columns = [name for name in columns if not is_identifier(table, name)] or columns
    worded, last = [name for name in columns if not table.is_numeric(name)], columns[-1]
    if len(worded) != 1 or worded == [last]:
        return last
    cells = table.frame[last]
    if _whole_numbers(table, last) is not None and cells.nunique() <= min(20, len(cells) / 2):
        raise ValueError(
            f"{table.path}: either {worded[0]!r} or {last!r} could hold the classes; "
            "name one with --label"
        )
    return worded[0]


def _column_of(table: Table, columns: list[str], classes: Sequence[Any]) -> str | None:
    """The one column that holds nothing but a model's classes."""
    few = [name for name in columns if table.frame[name].nunique() <= 3 * len(classes)]
    found = [
        name
        for name in few
        if all(
            class_spelt(word, classes) is not None
            for word in pd.unique(table.spellings(name, allow_missing=True))
        )
        and not is_identifier(table, name)
    ]
    return found[0] if len(found) == 1 else None


def is_identifier(table: Table, name: str) -> bool:
    """Whether a column names rows. In a table sorted by class, row numbers give the labels away."""
    cells, key = table.frame[name], column_key(name)
    says_id = bool(re.search(r"(?i:(^|[ _-])id$)|[a-z](Id|ID)$", name))
    if not table.is_numeric(name):
        is_note = key.rstrip("s") in _NOTE_NAMES or cells.count() < len(cells) / 2
        is_unique = cells.nunique() > 0.9 * cells.count() > 3
        return bool(says_id or key in _ID_NAMES or is_note or is_unique)
    if says_id or not key or not cells.count():
        return True
    if (numbers := _whole_numbers(table, name)) is None:
        return False
    return bool(
        (key in _ID_NAMES and cells.is_unique) or (len(table.columns) > 2 and _counts(numbers))
    )


def _counts(numbers: Real) -> bool:
    """Whether whole numbers (S,) count the rows: with gaps, in a few runs, or shuffled."""
    if len(numbers) < _LEAST_COUNTED_ROWS:
        return False
    steps = np.diff(numbers)
    if np.mean(steps == 1) >= 0.9 and np.count_nonzero(steps < 0) < 5:
        return True
    repeats = len(numbers) - len(pd.unique(numbers))
    if repeats > 0.1 * len(numbers):
        return False
    if max(np.mean(steps > 0), np.mean(steps < 0)) >= 0.9:
        return True
    # Measurements this crowded would repeat by chance, as birthdays do.
    chance_repeats = len(numbers) ** 2 / (2 * (np.ptp(numbers) + 1))
    return bool(chance_repeats > 10 * (repeats + 1))


def _whole_numbers(table: Table, name: str) -> Real | None:
    """(S,) the column's numbers, if every cell holds a whole one."""
    cells = table.frame[name]
    if cells.dtype.kind == "f" and np.modf(cells.to_numpy()[:100])[0].any():
        return None
    try:
        numbers = table.numbers([name])[:, 0]
    except ValueError:
        return None
    return numbers if (numbers == np.floor(numbers)).all() else None


def follows_row_order(values: Real) -> bool:
    """Whether a feature (S,) only rises or only falls down the table, as a clock does."""
    if len(values) < _LEAST_COUNTED_ROWS or np.iscomplexobj(values):
        return False
    first_steps = np.sign(np.diff(values[:_LEAST_COUNTED_ROWS]))
    if abs(first_steps.sum()) < len(first_steps):
        return False
    return bool((np.sign(np.diff(values)) == first_steps[0]).all())
