"""Labelled tables: the built-in ones and users' files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, read_table
from photonic_qcn.models.columns import (
    guessed_label,
    is_identifier,
    known_labels,
    label_among,
    read_labels,
)
from photonic_qcn.models.encoding import Encoding
from photonic_qcn.solver.arrays import Numbers

BUILT_IN = ("iris", "wine", "breast_cancer", "digits")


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
    label = table.require(label) if label else guessed_label(table, others)
    ignored += [name for name in others if name != label and is_identifier(table, name)]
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
        table.path.name, rows, read_labels(table, label), tuple(features), label, tuple(ignored)
    )


def load_samples(
    source: PathLike | Table, encoding: Encoding, classes: Sequence[Any], label: str | None = None
) -> Dataset:
    """A table for a trained model or chip: its features by name, and its labels if it has them."""
    table = source if isinstance(source, Table) else open_table(source)
    if encoding.feature_names:
        features = [table.require(name) for name in encoding.feature_names]
    others = [c for c in table.columns if not (encoding.feature_names and c in features)]
    label = label_among(table, others, classes, label)
    if not encoding.feature_names:
        features = [name for name in others if name != label and not is_identifier(table, name)]
        if len(features) != encoding.n_features:
            raise ValueError(
                f"{table.path} has {len(features)} feature columns and the model takes "
                f"{encoding.n_features}; remove the others, or name the label with --label"
            )
    rows = table.numbers(features, allow_complex=encoding.is_complex)
    labels = known_labels(table, classes, label) if label else None
    return Dataset(table.path.name, rows, labels, encoding.feature_names or tuple(features), label)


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
