"""What each column of a table is: the label, a feature, or something that only names its row."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn.files.dialect import MISSING
from photonic_qcn.files.table import Table, column_key
from photonic_qcn.models.encoding import TrainingTable
from photonic_qcn.models.labels import class_spelt
from photonic_qcn.models.preparation import Role, role_of
from photonic_qcn.solver.arrays import Numbers, Real

_LABEL_NAMES = ("label", "class", "target", "species", "category", "outcome", "diagnosis")
_NOTE_NAMES = {"note", "remark", "comment", "description", "date"}
_ID_NAMES = {"", "#", "index", "idx", "row", "no", "no.", "nr", "sample", "name", "unnamed:0"}
_SAYS_ID = re.compile(r"(?i:(^|[ _-])id$)|[a-z](Id|ID)$")
_SAYS_DATE = re.compile(r"(?i:(^|[ _-])(date|datetime|timestamp)($|[ _-]))")
_LEAST_DATE = 1e7  # 20240131, or seconds since 1970; a "days to date" is a measurement
_LEAST_COUNTED_ROWS = 10  # fewer rise in order too often by chance


def role_in(table: Table, name: str) -> Role:
    """Whether a column holds numbers, categories, dates or free text."""
    if table.kinds[name] in "iufb":
        is_date = _SAYS_DATE.search(name) and table.frame[name].min() > _LEAST_DATE
        return "dates" if is_date else "numbers"
    counts: Counter[str] = Counter()
    for cell, count in table.frame[name].value_counts(sort=False).items():
        counts[str(cell).strip()] += count
    filled = {word: count for word, count in counts.items() if word.casefold() not in MISSING}
    if not filled and {"+", "-"} & counts.keys():
        return "categories"
    return role_of(filled)


def identifiers(table: Table, names: Sequence[str]) -> list[str]:
    """The columns that name rows. In a table sorted by class, row numbers give the labels away."""
    plain = [name for name in names if table.kinds[name] in "iufb"]
    numbers = dict(zip(plain, table.frame[plain].to_numpy(float).T, strict=True))
    return [name for name in names if _is_identifier(table, name, numbers.get(name))]


def _is_identifier(table: Table, name: str, numbers: Real | None) -> bool:
    key = column_key(name)
    if _SAYS_ID.search(name) or not key:
        return True
    if numbers is None and role_in(table, name) != "numbers":
        cells = table.frame[name]
        is_note = key.rstrip("s") in _NOTE_NAMES or cells.count() < len(cells) / 2
        is_unique = cells.nunique() > 0.9 * cells.count() > 3
        return bool(key in _ID_NAMES or is_note or is_unique)
    if numbers is None:
        try:
            numbers = table.numbers([name], allow_missing=True)[:, 0]
        except ValueError:
            return False
    if not _are_whole(numbers):
        return bool(np.isnan(numbers[0]) and np.isnan(numbers).all())
    is_named_so = key in _ID_NAMES and len(pd.unique(numbers)) == len(numbers)
    return is_named_so or (len(table.kinds) > 2 and _counts(numbers))


def _are_whole(numbers: Real) -> bool:
    return float(numbers[0]).is_integer() and bool((numbers == np.floor(numbers)).all())


def _counts(numbers: Real) -> bool:
    """Whether whole numbers (S,) count the rows: with gaps, in a few runs, or shuffled."""
    if len(numbers) < _LEAST_COUNTED_ROWS:
        return False
    steps = np.diff(numbers)
    if np.count_nonzero(steps == 1) >= 0.9 * len(steps) and np.count_nonzero(steps < 0) < 5:
        return True
    repeats = len(numbers) - len(pd.unique(numbers))
    if repeats > 0.1 * len(numbers):
        return False
    if max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) >= 0.9 * len(steps):
        return True
    # Measurements this crowded would repeat by chance, as birthdays do.
    chance_repeats = len(numbers) ** 2 / (2 * (np.ptp(numbers) + 1))
    return bool(chance_repeats > 10 * (repeats + 1))


def follow_row_order(rows: Numbers) -> NDArray[np.bool_]:
    """(F,) whether each feature only rises or only falls down the table, as a clock does."""
    if len(rows) < _LEAST_COUNTED_ROWS or np.iscomplexobj(rows):
        return np.zeros(rows.shape[1], bool)
    first_steps = np.sign(np.diff(rows[:_LEAST_COUNTED_ROWS], axis=0))
    follows: NDArray[np.bool_] = np.abs(first_steps.sum(axis=0)) == len(first_steps)
    steps = np.sign(np.diff(rows[:, follows], axis=0))
    follows[follows] = (steps == steps[0]).all(axis=0)
    return follows


def guessed_label(table: Table, columns: list[str]) -> str:
    """The column with a usual name, else the one of repeated words, else the last."""
    if usual := _usual_label(columns):
        return usual
    aside = set(identifiers(table, columns))
    roles = {name: role_in(table, name) for name in columns if name not in aside}
    columns = [name for name, role in roles.items() if role != "dates"] or columns
    worded = [name for name in columns if roles.get(name, "numbers") != "numbers"]
    last = columns[-1]
    if not worded or worded[-1] == last:
        return last
    cells = table.frame[last]
    is_few = cells.dtype.kind in "iufb" and cells.nunique() <= min(20, len(cells) / 2)
    could = [*worded, last] if is_few and _are_whole(cells.dropna().to_numpy(float)) else worded
    if len(could) > 1:
        raise ValueError(
            f"{table.path}: either {could[0]!r} or {could[-1]!r} could hold the classes; "
            "name one with label="
        )
    return worded[0]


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


def _column_of(table: Table, columns: list[str], classes: Sequence[Any]) -> str | None:
    """The one column that holds nothing but a model's classes."""
    few = [name for name in columns if table.frame[name].nunique() <= 3 * len(classes)]
    found = [
        name
        for name in few
        if all(
            class_spelt(word, classes) is not None
            for word in table.distinct(name, as_typed=True)[1]
        )
        and not identifiers(table, [name])
    ]
    return found[0] if len(found) == 1 else None
