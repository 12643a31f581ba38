"""Reading a table for whichever kind of saved model or chip a command was given."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.files.table import Table, listed_lines
from photonic_qcn.models.datasets import Dataset, load_samples, open_table
from photonic_qcn.models.encoding import Encoding
from photonic_qcn.models.extrapolation import far_rows
from photonic_qcn.models.measurement import measurement_of


def classes_of(subject: Any) -> NDArray[Any]:
    if hasattr(subject, "classes_"):
        return subject.classes_
    return np.asarray(measurement_of(getattr(subject, "target", subject)).classes)


def encoding_of(subject: Any) -> Encoding:
    if hasattr(subject, "encoding_"):
        return subject.encoding_
    return measurement_of(getattr(subject, "target", subject)).encoding


def samples_for(
    subject: Any,
    source: str | Table,
    label: str | None,
    *,
    delimiter: str | None = None,
    header_row: int | None = None,
) -> Dataset:
    """The table's features in the order that `subject` takes them, and its labels if it has any.

    Warns of what was decided in reading it, and of rows far from the training rows.
    """
    if not isinstance(source, Table):
        source = open_table(source, delimiter=delimiter, header_row=header_row)
    encoding = encoding_of(subject)
    samples = load_samples(source, encoding, classes_of(subject).tolist(), label)
    far = far_rows(encoding, samples.rows)
    if far.is_far.any():
        where = "; ".join(filter(None, [listed_lines(source.lines[far.is_far]), far.example]))
        note = (
            f"{far.is_far.sum()} of the {len(source)} rows lie far from the training rows "
            f"({where}), so their labels mean little; check their units"
        )
        samples = replace(samples, notes=(*samples.notes, note))
    warn(samples.name, samples.notes)
    return samples


def warn(table_name: str, notes: Iterable[str]) -> None:
    """Print notes on a table to standard error, where they cannot get into a piped result."""
    for note in filter(None, notes):
        print(f"warning: {table_name}: {note}", file=sys.stderr)


def warn_if_unlike_model(subject: Any, samples: Dataset) -> dict[str, Any]:
    """Warn if a chip labels the rows unlike its model. Returns every warning, for a summary."""
    count, warning = unlike_model(subject, samples.rows)
    warn(samples.name, [warning])
    return {"unlike_model": count, "warnings": [*samples.notes, *filter(None, [warning])]}


def with_ids(columns: dict[str, Any], samples: Dataset) -> dict[str, Any]:
    """Columns of results, followed by those of the table that say which row is which."""
    return columns | {name: cells for name, cells in samples.ids.items() if name not in columns}


def accuracy_of(predicted: NDArray[Any], samples: Dataset) -> float | None:
    return None if samples.labels is None else float(np.mean(predicted == samples.labels))


def class_columns(name: str, classes: NDArray[Any], values: NDArray[Any]) -> dict[str, Any]:
    """A table column for each class, from (S, C) values."""
    return {f"{name}_{label}": column for label, column in zip(classes, values.T, strict=True)}


def unlike_model(subject: Any, rows: Any) -> tuple[int, str]:
    """How many rows an undisturbed chip labels unlike its model, and a warning if over 2%."""
    if not hasattr(subject, "target"):
        return 0, ""
    count = int(np.sum(subject.predict(rows) != subject.target.predict(rows)))
    if count <= 0.02 * len(rows):
        return count, ""
    return count, (
        f"the chip and its model label {count} of the {len(rows)} rows differently; check that "
        "they are in the training table's units, or design without --data to match every row"
    )
