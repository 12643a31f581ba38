"""Labelled tables: the built-in ones, and which columns of a user's file are features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, column_key, read_table
from photonic_qcn.models.encoding import Encoding
from photonic_qcn.solver.arrays import Numbers

BUILT_IN = ("iris", "wine", "breast_cancer", "digits")
_LABEL_NAMES = ("label", "class", "target", "species", "category", "outcome", "diagnosis")
_NOTE_NAMES = {"note", "remark", "comment", "description", "date"}
_ID_NAMES = {"", "#", "id", "index", "idx", "row", "no", "no.", "nr", "sample", "name", "unnamed:0"}


@dataclass(frozen=True)
class Dataset:
    """Rows (S, F), their labels (S,) if known, and the columns that were set aside."""

    name: str
    rows: Numbers
    labels: NDArray[Any] | None
    feature_names: tuple[str, ...]
    label_name: str | None = None
    ignored: tuple[str, ...] = ()

    def frame(self) -> pd.DataFrame:
        """The features with their names."""
        return pd.DataFrame(self.rows, columns=list(self.feature_names), copy=False)

    def describe(self) -> str:
        aside = f"; not used: {', '.join(map(repr, self.ignored))}" if self.ignored else ""
        return f"{self.name}, {len(self.rows)} training rows, classes in {self.label_name!r}{aside}"

    def required_labels(self) -> NDArray[Any]:
        if self.labels is None:
            raise ValueError(f"{self.name} has no label column; name it with --label")
        return self.labels

    def take(self, indices: NDArray[Any]) -> "Dataset":
        labels = None if self.labels is None else self.labels[indices]
        return replace(self, rows=self.rows[indices], labels=labels)

    def split(self, test_share: float, rng: np.random.Generator) -> tuple["Dataset", "Dataset"]:
        """Training and held-out rows, with every class in both and in proportion."""
        if not 0 < test_share < 1:
            raise ValueError(f"the held-out share must lie between 0 and 1, got {test_share}")
        codes, classes = pd.factorize(self.required_labels(), sort=True)
        held_out = np.zeros(len(codes), bool)
        for code, label in enumerate(classes):
            members = rng.permutation(np.flatnonzero(codes == code))
            if len(members) < 2:
                raise ValueError(
                    f"{self.name}: the class {str(label)!r} of {self.label_name!r} has one row; "
                    "correct or drop that row, or name the right column with --label"
                )
            held_out[members[: np.clip(round(test_share * len(members)), 1, len(members) - 1)]] = (
                True
            )
        return self.take(~held_out), self.take(held_out)


def describe_inputs(encoding: Encoding) -> str:
    """How a table's columns become a model's inputs."""
    reduced = f", reduced to {encoding.n_components} components" if encoding.n_components else ""
    return f"{encoding.n_features} features{reduced}, on {encoding.n_inputs} inputs"


def load_dataset(
    source: PathLike,
    label: str | None = None,
    ignore: Sequence[str] = (),
    *,
    allow_complex: bool = False,
) -> Dataset:
    """A table to train on: a file, or one of `BUILT_IN`.

    Without `label`, the labels are the column with a usual name such as "label" or "class", else
    the last column. Row numbers, ids, names and notes are set aside; the rest are features.
    """
    table = open_table(source)
    ignored = [table.require(name) for name in ignore]
    others = [name for name in table.columns if name not in ignored]
    label = table.require(label) if label else _usual_label(others) or _last_label(table, others)
    ignored += [name for name in others if name != label and _is_identifier(table, name)]
    features = [name for name in others if name != label and name not in ignored]
    for name in features:
        if not table.is_numeric(name):
            raise ValueError(
                f"{table.path}: the column {name!r} holds text; write it as numbers, leave it out "
                f"with --ignore {name!r}, or name it with --label if it is the class"
            )
    if not features:
        raise ValueError(f"{table.path} has no numeric column beside the label {label!r}")
    rows = table.numbers(features, allow_complex=allow_complex)
    return Dataset(
        table.path.name, rows, _labels(table, label), tuple(features), label, tuple(ignored)
    )


def load_samples(
    source: PathLike | Table, encoding: Encoding, classes: Sequence[Any], label: str | None = None
) -> Dataset:
    """A table for a trained model or chip: its features by name, and its labels if it has them."""
    table = source if isinstance(source, Table) else open_table(source)
    if encoding.feature_names:
        features = [table.require(name) for name in encoding.feature_names]
    others = [c for c in table.columns if not (encoding.feature_names and c in features)]
    label = _label_among(table, others, classes, label)
    if not encoding.feature_names:
        features = [name for name in others if name != label and not _is_identifier(table, name)]
        if len(features) != encoding.n_features:
            raise ValueError(
                f"{table.path} has {len(features)} feature columns and the model takes "
                f"{encoding.n_features}; remove the others, or name the label with --label"
            )
    rows = table.numbers(features, allow_complex=encoding.is_complex)
    labels = known_labels(table, classes, label) if label else None
    return Dataset(table.path.name, rows, labels, encoding.feature_names or tuple(features), label)


def known_labels(table: Table, classes: Sequence[Any], label: str | None) -> NDArray[Any] | None:
    """The table's labels, spelt as `classes` are; None if it has no such column or it is blank."""
    label = _label_among(table, table.columns, classes, label)
    if label is None or (table.text(label, allow_missing=True) == "").all():
        return None
    return _spelled_as(_labels(table, label), classes, f"{table.path}, column {label!r}")


def _label_among(
    table: Table, columns: list[str], classes: Sequence[Any], named: str | None
) -> str | None:
    if named:
        return table.require(named)
    return _usual_label(columns) or _column_of(table, columns, classes)


def open_table(source: PathLike) -> Table:
    """A file, or one of `BUILT_IN`."""
    name = str(source).lower().replace("-", "_")
    if name not in BUILT_IN or Path(source).is_file():
        if not Path(source).suffix and not Path(source).exists():
            raise ValueError(
                f"there is no table {source}; give a file or one of {', '.join(BUILT_IN)}"
            )
        return read_table(source)
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    frame = pd.DataFrame(bunch.data, columns=[str(column) for column in bunch.feature_names])
    frame["label"] = bunch.target_names[bunch.target]
    return Table(Path(name), frame, ".", [])


def _usual_label(columns: list[str]) -> str | None:
    by_key = {column_key(name): name for name in columns}
    return next((by_key[key] for key in _LABEL_NAMES if key in by_key), None)


def _last_label(table: Table, columns: list[str]) -> str:
    """The one column of repeated words if there is one, else the last."""
    columns = [name for name in columns if not _is_identifier(table, name)] or columns
    worded = [name for name in columns if not table.is_numeric(name)]
    return worded[0] if len(worded) == 1 else columns[-1]


def _column_of(table: Table, columns: list[str], classes: Sequence[Any]) -> str | None:
    """The one column that holds nothing but a model's worded classes."""
    known = {label.casefold() for label in classes if isinstance(label, str)}
    worded = [name for name in columns if known and not table.is_numeric(name)]
    found = [
        n
        for n in worded
        if {w.casefold() for w in np.unique(table.text(n, allow_missing=True))} <= known
    ]
    return found[0] if len(found) == 1 else None


def _is_identifier(table: Table, name: str) -> bool:
    """Row numbers in a table sorted by class would give the labels away."""
    cells, key = table.frame[name], column_key(name)
    if (
        key in _ID_NAMES
        or name.casefold().endswith(("_id", " id", "-id"))
        or name.endswith(("Id", "ID"))
    ):
        return True
    if not table.is_numeric(name):
        is_note = key.rstrip("s") in _NOTE_NAMES or cells.count() < len(cells) / 2
        return bool(is_note or cells.nunique() > 0.9 * cells.count() > 3)
    counts_up = cells.dtype.kind in "if" and len(cells) > 9 and (np.diff(cells) == 1).all()
    return bool(counts_up and len(table.columns) > 2)


def _labels(table: Table, column: str) -> NDArray[Any]:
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
    for code, _ in Counter(codes.tolist()).most_common():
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
