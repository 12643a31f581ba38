"""Reading a table for whichever kind of saved model or chip a command was given."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.cli.errors import in_command_terms
from photonic_qcn.cli.options import TableOptions
from photonic_qcn.lazy import np
from photonic_qcn.loading import Labeller

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import TypeIs

# Twice the share of labels that the designer lets a chip change.
_MOST_UNLIKE_MODEL = 0.02


def is_chip(saved: Labeller) -> TypeIs[pq.Chip]:
    """No model is a `Record`. Asking for `Chip` would make a model import the waveguide code."""
    return isinstance(saved, lazy.Record)


def read_samples(saved: Labeller, source: str, options: TableOptions) -> pq.Dataset:
    """Open a table, and take `samples_in` it."""
    return samples_in(saved, lazy.open_table(source, **options.keywords), options.label)


def samples_in(saved: Labeller, table: lazy.Table, label: str | None) -> pq.Dataset:
    """The table's features in the order that `saved` takes them, and its labels if it has any.

    Warns of what was decided in reading it, and of rows far from the training rows.
    """
    predictor = lazy.predictor_of(saved)
    samples = lazy.load_samples(table, predictor.encoding, predictor.classes.tolist(), label)
    far = lazy.far_rows(predictor.encoding, samples.rows)
    if far.is_far.any():
        where = "; ".join(filter(None, [lazy.listed_lines(table.lines[far.is_far]), far.example]))
        note = (
            f"{far.is_far.sum()} of the {len(table)} rows lie far from the training rows "
            f"({where}), so their labels mean little; check their units"
        )
        samples = replace(samples, notes=(*samples.notes, note))
    warn(samples.name, samples.notes)
    return samples


def warn(table_name: str, notes: Iterable[str]) -> None:
    """Print notes on a table to standard error, where they cannot get into a piped result."""
    for note in filter(None, notes):
        print(f"warning: {table_name}: {in_command_terms(note)}", file=sys.stderr)


def unlike_model(
    saved: Labeller, samples: pq.Dataset, powers: lazy.Real | None = None
) -> tuple[int, list[str]]:
    """How many rows an undisturbed chip labels unlike its model, and a warning if too many.

    `powers` (S, C) are the chip's class powers, if they are known already.
    """
    if not is_chip(saved):
        return 0, []
    rows = samples.rows
    powers = saved.class_powers(rows) if powers is None else powers
    count = int(np.sum(powers.argmax(axis=1) != saved.target.class_powers(rows).argmax(axis=1)))
    if count <= _MOST_UNLIKE_MODEL * len(rows):
        return count, []
    return count, [
        f"the chip and its model label {count} of the {len(rows)} rows differently; check that "
        "they are in the training table's units, or design without --data to match every row"
    ]


def warn_if_unlike_model(
    saved: Labeller, samples: pq.Dataset, powers: lazy.Real | None = None
) -> dict[str, object]:
    """Warn if a chip labels the rows unlike its model. Returns every warning, for a summary."""
    count, warnings = unlike_model(saved, samples, powers)
    warn(samples.name, warnings)
    return {"unlike_model": count, "warnings": [*samples.notes, *warnings]}


def accuracy_of(predicted: NDArray[Any], samples: pq.Dataset) -> float | None:
    """Over the rows that have a label."""
    if samples.labels is None:
        return None
    is_right, scored = predicted == samples.labels, samples.is_labelled
    return float(np.mean(is_right if scored is None else is_right[scored]))


def class_columns(name: str, classes: NDArray[Any], values: lazy.Real) -> dict[str, NDArray[Any]]:
    """A table column for each class, from (S, C) values."""
    return {f"{name}_{label}": column for label, column in zip(classes, values.T, strict=True)}


def with_ids(columns: dict[str, Any], samples: pq.Dataset) -> dict[str, Any]:
    """Columns of results, followed by those of the table that say which row is which."""
    return columns | {name: cells for name, cells in samples.ids.items() if name not in columns}
