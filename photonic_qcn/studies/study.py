"""What every experiment takes and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from photonic_qcn.files.progress import tracked

T = TypeVar("T")

# Columns that every comparison has.
PUBLISHED, PAPER, DEFAULT = "published", "paper_method", "default"


@dataclass(frozen=True)
class Plan:
    """How to run the experiments.

    Attributes:
        data: A folder of tables that may not be redistributed.
        quick: Fewer seeds and sweep points.
        offline: Do not ask OpenML for tables that are not in `data`.
        jobs: Processes; -1 is one per core.
    """

    data: Path | None = None
    quick: bool = False
    offline: bool = False
    jobs: int = -1

    def each(self, task: Callable[..., T], cases: Sequence[tuple[Any, ...]], name: str) -> list[T]:
        """`task(*case)` for every case, in parallel and in order."""
        results = Parallel(self.jobs, return_as="generator")(delayed(task)(*c) for c in cases)
        return list(tracked(results, name, len(cases)))


@dataclass(frozen=True)
class Study:
    """One experiment's result. `notes` say how to read it; `details` is too long to print."""

    name: str
    title: str
    table: pd.DataFrame = field(repr=False)
    figure: Figure = field(repr=False)
    notes: str = ""
    details: pd.DataFrame | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Skipped:
    """An experiment that was not run for want of data."""

    name: str
    reason: str


Outcome = Study | Skipped
