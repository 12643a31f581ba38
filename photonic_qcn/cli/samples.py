"""Reading a table for whichever kind of saved model or chip a command was given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.files.table import Table
from photonic_qcn.models.datasets import Dataset, load_samples
from photonic_qcn.models.measurement import measurement_of


def classes_of(subject: Any) -> NDArray[Any]:
    if hasattr(subject, "classes_"):
        return subject.classes_
    return np.asarray(measurement_of(getattr(subject, "target", subject)).classes)


def samples_for(subject: Any, source: str | Table, label: str | None) -> Dataset:
    """The table's features in the order that `subject` takes them, and its labels if it has any."""
    if hasattr(subject, "encoding_"):
        encoding = subject.encoding_
    else:
        encoding = measurement_of(getattr(subject, "target", subject)).encoding
    return load_samples(source, encoding, classes_of(subject).tolist(), label)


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
