"""What a held-out accuracy is worth: the baseline, the weakest class, and what would inflate it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn.models.datasets import Dataset
from photonic_qcn.models.scoring import confusion


@dataclass(frozen=True)
class Assessment:
    """Predictions on held-out rows.

    Attributes:
        majority_accuracy: Of always naming the commonest training class.
        recalls: The share of each class's rows that were recognised.
        repeated: The share of the rows that also occur among the training rows.
        class_counts: Each class's rows in the whole table.
        notes: What was decided in reading the table.
    """

    n_rows: int
    accuracy: float
    majority_accuracy: float
    recalls: dict[Any, float]
    repeated: float
    class_counts: dict[Any, int]
    notes: tuple[str, ...]

    def warnings(self) -> list[str]:
        found = []
        if np.mean(list(self.recalls.values())) < 1 / len(self.recalls) + 0.1:
            found.append("this is hardly better than guessing; do not fabricate it")
        if self.repeated > 0.1:
            found.append(
                f"{self.repeated:.0%} of the held-out rows repeat a training row, so the accuracy "
                "says little about new ones"
            )
        return found

    def facts(self) -> list[tuple[str, str]]:
        weakest = min(self.recalls, key=self.recalls.__getitem__)
        context = (
            f"the commonest class alone gives {self.majority_accuracy:.1%}; the weakest class, "
            f"{weakest}, is recognised in {self.recalls[weakest]:.0%} of its rows"
        )
        return [
            ("For comparison", context),
            *table_facts(self.class_counts, self.notes),
            *(("WARNING", text) for text in self.warnings()),
        ]


def table_facts(class_counts: dict[Any, int], notes: tuple[str, ...]) -> list[tuple[str, str]]:
    """The classes with their counts, and what was decided in reading them."""
    counts = ", ".join(f"{label} ({count})" for label, count in class_counts.items())
    return [("Classes", counts), *(("Note", note) for note in notes)]


def assess(predicted: NDArray[Any], held_out: Dataset, training: Dataset) -> Assessment:
    """Score labels predicted for `held_out`, which has rows of every training class."""
    classes, counts = np.unique(training.required_labels(), return_counts=True)
    table = confusion(classes, held_out.required_labels(), predicted)
    seen, new = (
        pd.util.hash_pandas_object(part.frame(), index=False) for part in (training, held_out)
    )
    return Assessment(
        n_rows=len(predicted),
        accuracy=float(table.trace() / table.sum()),
        majority_accuracy=float(table[counts.argmax()].sum() / table.sum()),
        recalls=dict(zip(classes.tolist(), table.diagonal() / table.sum(axis=1), strict=True)),
        repeated=float(new.isin(seen).mean()),
        class_counts=dict(
            zip(classes.tolist(), (counts + table.sum(axis=1)).tolist(), strict=True)
        ),
        notes=training.notes,
    )
