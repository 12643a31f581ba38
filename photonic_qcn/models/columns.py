"""Which of a table's columns is the label, which only name rows, and what the labels are."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn.files.table import Table, column_key

_LABEL_NAMES = ("label", "class", "target", "species", "category", "outcome", "diagnosis")
_NOTE_NAMES = {"note", "remark", "comment", "description", "date"}
_ID_NAMES = {"", "#", "index", "idx", "row", "no", "no.", "nr", "sample", "name", "unnamed:0"}


def known_labels(table: Table, classes: Sequence[Any], label: str | None) -> NDArray[Any] | None:
    """The table's labels, spelt as `classes` are; None if it has no such column or it is blank."""
    label = label_among(table, table.columns, classes, label)
    if label is None or (table.text(label, allow_missing=True) == "").all():
        return None
    return _spelled_as(read_labels(table, label), classes, f"{table.path}, column {label!r}")


def label_among(
    table: Table, columns: list[str], classes: Sequence[Any], named: str | None
) -> str | None:
    if named:
        return table.require(named)
    return _usual_label(columns) or _column_of(table, columns, classes)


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
    if _is_whole(cells) and cells.nunique() <= min(20, len(cells) / 2):
        raise ValueError(
            f"{table.path}: either {worded[0]!r} or {last!r} could hold the classes; "
            "name one with --label"
        )
    return worded[0]


def _column_of(table: Table, columns: list[str], classes: Sequence[Any]) -> str | None:
    """The one column that holds nothing but a model's classes."""
    known = {str(label).casefold() for label in classes} | {
        f"{c:g}" for c in classes if isinstance(c, float)
    }
    few = [name for name in columns if table.frame[name].nunique() <= 3 * len(classes)]
    found = [
        name
        for name in few
        if {word.casefold() for word in np.unique(table.text(name, allow_missing=True))} <= known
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
    if says_id or not key:
        return True
    if not _is_whole(cells):
        return False
    counts_up = (
        len(cells) > 9 and len(table.columns) > 2 and (np.diff(cells.to_numpy(float)) == 1).all()
    )
    return bool(counts_up or (key in _ID_NAMES and cells.is_unique))


def _is_whole(cells: pd.Series) -> bool:
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    return bool((np.isfinite(numbers) & (numbers == np.floor(numbers))).all())


def read_labels(table: Table, column: str) -> NDArray[Any]:
    codes, words = pd.factorize(table.text(column))
    if table.is_numeric(column) and table.frame[column].dtype.kind != "b":
        numbers = pd.to_numeric(pd.Series(words).str.replace(",", "."), errors="coerce").to_numpy()
        if np.isfinite(numbers).all() and (numbers == np.round(numbers)).all():
            return numbers.astype(np.int64)[codes]
    if len(words) > max(20, len(codes) // 2):
        raise ValueError(
            f"{table.path}: the column {column!r} has {len(words)} different values, so it does "
            "not hold classes; name the label column with --label"
        )
    # "Setosa" is a slip for "setosa", but short codes such as "Aa" and "aa" may differ on purpose.
    keys = [word.casefold() if len(word) > 2 else word for word in words]
    usual: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(keys[code], words[code])
    return np.array([usual[key] for key in keys])[codes]


def _spelled_as(labels: NDArray[Any], classes: Sequence[Any], where: str) -> NDArray[Any]:
    codes, distinct = pd.factorize(labels)
    spellings = {str(label).casefold(): label for label in classes} | {str(c): c for c in classes}
    spellings |= {f"{label:g}": label for label in classes if isinstance(label, float)}
    spelled = [spellings.get(str(word), spellings.get(str(word).casefold())) for word in distinct]
    if None in spelled:
        raise ValueError(
            f"{where} holds {str(distinct[spelled.index(None)])!r}, which is not one of the "
            f"model's classes {list(classes)}; correct it, or name the right column with --label"
        )
    return np.array(spelled)[codes]
