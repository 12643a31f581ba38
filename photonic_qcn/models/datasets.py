"""Labelled tables: the built-in ones and users' files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, column_key, read_table
from photonic_qcn.models.encoding import Encoding, TrainingTable
from photonic_qcn.models.labels import class_spelt, known_labels, read_labels
from photonic_qcn.solver.arrays import Numbers, Real

BUILT_IN = ("iris", "wine", "breast_cancer", "digits")

_LABEL_NAMES = ("label", "class", "target", "species", "category", "outcome", "diagnosis")
_NOTE_NAMES = {"note", "remark", "comment", "description", "date"}
_ID_NAMES = {"", "#", "index", "idx", "row", "no", "no.", "nr", "sample", "name", "unnamed:0"}
_LEAST_COUNTED_ROWS = 10  # fewer rise in order too often by chance


@dataclass(frozen=True)
class Dataset:
    """Rows (S, F), their labels (S,) if known, and how they were read.

    Attributes:
        ignored: The columns that were set aside.
        notes: What was decided in reading, and could change a result.
        lines: (S,) each row's line in its file.
        ids: The columns (S,) that tell rows apart, to be written beside results.

    Example:
        >>> training, held_out = pq.load_dataset("iris").split(0.2, np.random.default_rng(0))
        >>> training.rows.shape, held_out.labels.shape
        ((120, 4), (30,))
    """

    name: str
    rows: Numbers
    labels: NDArray[Any] | None
    feature_names: tuple[str, ...]
    label_name: str | None = None
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    lines: NDArray[np.int64] | None = None
    ids: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def frame(self) -> pd.DataFrame:
        """The features with their names. A model fitted to it remembers the other columns."""
        frame = pd.DataFrame(self.rows, columns=list(self.feature_names), copy=False)
        frame.attrs = {"label_name": self.label_name, "ignored": self.ignored}
        return frame

    def class_counts(self) -> dict[Any, int]:
        """How many rows each class has."""
        codes, classes = pd.factorize(self.required_labels(), sort=True)
        return dict(zip(classes.tolist(), np.bincount(codes).tolist(), strict=True))

    def describe(self) -> str:
        aside = f"; not used: {', '.join(map(repr, self.ignored))}" if self.ignored else ""
        return f"{self.name}, {len(self.rows)} training rows, classes in {self.label_name!r}{aside}"

    def required_labels(self) -> NDArray[Any]:
        if self.labels is None:
            raise ValueError(f"{self.name} has no label column; name it with label=")
        return self.labels

    def take(self, indices: NDArray[Any]) -> "Dataset":
        labels = None if self.labels is None else self.labels[indices]
        lines = None if self.lines is None else self.lines[indices]
        ids = {name: cells[indices] for name, cells in self.ids.items()}
        return replace(self, rows=self.rows[indices], labels=labels, lines=lines, ids=ids)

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
                    "correct or drop that row, or name the right column with label="
                )
            count = np.clip(round(test_share * len(members)), 1, len(members) - 1)
            held_out[members[:count]] = True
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
    keep: Sequence[str] = (),
    allow_complex: bool = False,
    delimiter: str | None = None,
    header_row: int | None = None,
) -> Dataset:
    """A table to train on: a file, or one of `BUILT_IN`.

    Without `label`, the labels are the column with a usual name such as "label" or "class", else
    the last column. Row numbers, ids, names and notes are set aside; the rest are features.

    Args:
        ignore: Further columns to set aside.
        keep: Features that look like ids or row counters.
        delimiter: One character, "tab" or "space". By default it is detected.
        header_row: The line that names the columns, from 1. By default it is detected.

    Returns:
        `.rows` (S, F) and `.labels` (S,), with `.notes` on what was decided in reading them.

    Example:
        >>> pq.load_dataset("iris").rows.shape
        (150, 4)
    """
    table = open_table(source, delimiter=delimiter, header_row=header_row)
    ignored = [table.require(name) for name in ignore]
    kept = [table.require(name) for name in keep]
    others = [name for name in table.columns if name not in ignored]
    candidates = [name for name in others if name not in kept]
    if not (label or candidates):
        raise ValueError(f"{table.path} has no column left for the classes; ignore or keep fewer")
    label = table.require(label) if label else guessed_label(table, candidates)
    ignored += [name for name in candidates if name != label and is_identifier(table, name)]
    features = [name for name in others if name != label and name not in ignored]
    for name in features:
        if not table.is_numeric(name):
            raise ValueError(
                f"{table.path}: the column {name!r} holds text; write it as numbers, leave it out "
                "with ignore=, or name it with label= if it is the class"
            )
    if not features:
        raise ValueError(f"{table.path} has no numeric column beside the label {label!r}")
    rows = table.numbers(features, allow_complex=allow_complex)
    labels = read_labels(table, label)
    clocks = [
        f"{name!r} only rises or falls down the table; if it is a time or a counter, ignore it"
        for name, values in zip(features, rows.T, strict=True)
        if name not in kept and follows_row_order(values)
    ]
    return Dataset(
        name=table.path.name,
        rows=rows,
        labels=labels.values,
        feature_names=tuple(features),
        label_name=label,
        ignored=tuple(ignored),
        notes=(*table.notes, *labels.notes, *clocks),
        lines=table.lines,
    )


def load_samples(
    source: PathLike | Table, encoding: Encoding, classes: Sequence[Any], label: str | None = None
) -> Dataset:
    """A table for a trained model or chip: its features by name, and its labels if it has them."""
    table = source if isinstance(source, Table) else open_table(source)
    features = [table.require(name) for name in encoding.feature_names or ()]
    others = [name for name in table.columns if name not in features]
    label = (
        table.require(label) if label else label_among(table, others, classes, encoding.training)
    )
    if not features:
        features = [name for name in others if name != label and not is_identifier(table, name)]
        if len(features) != encoding.n_features:
            raise ValueError(
                f"{table.path} has {len(features)} feature columns and the model takes "
                f"{encoding.n_features}; remove the others, or name the label with label="
            )
    rows = table.numbers(features, allow_complex=encoding.is_complex)
    samples = labelled_rows(table, rows, features, encoding, classes, label)
    return replace(samples, feature_names=encoding.feature_names or tuple(features))


def labelled_rows(
    table: Table,
    rows: Numbers,
    used: Sequence[str],
    encoding: Encoding,
    classes: Sequence[Any],
    label: str | None,
) -> Dataset:
    """Rows (S, ...) read from the `used` columns, with the table's ids and its column `label`."""
    labels = known_labels(table, label, classes) if label else None
    ignored = set(map(column_key, encoding.training.ignored if encoding.training else ()))
    ids: dict[str, NDArray[Any]] = {
        name or "index": table.spellings(name, allow_missing=True)
        for name in table.columns
        if name not in used
        and name != label
        and (column_key(name) in ignored or is_identifier(table, name))
    }
    if table.skipped_lines:
        ids.setdefault("line", table.lines)
    return Dataset(
        name=table.path.name,
        rows=rows,
        labels=labels.values if labels else None,
        feature_names=(),
        label_name=label,
        notes=(*table.notes, *(labels.notes if labels else ())),
        lines=table.lines,
        ids=ids,
    )


def open_table(
    source: PathLike, *, delimiter: str | None = None, header_row: int | None = None
) -> Table:
    """A file, or one of `BUILT_IN`."""
    name = str(source).lower().replace("-", "_")
    if name not in BUILT_IN or Path(source).is_file():
        if not Path(source).suffix and not Path(source).exists():
            raise ValueError(
                f"there is no table {source}; give a file or one of {', '.join(BUILT_IN)}"
            )
        return read_table(source, delimiter=delimiter, header_row=header_row)
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    frame = pd.DataFrame(bunch.data, columns=[str(column) for column in bunch.feature_names])
    frame["label"] = bunch.target_names[bunch.target]
    frame.index += 2  # as if under a header
    return Table(Path(name), frame, ".", [])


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
            "name one with label="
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
