"""What every experiment takes and returns, and the look of its figure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from photonic_qcn.solver.parallel import run_each

T = TypeVar("T")

# Columns that every comparison has.
PUBLISHED, PAPER, DEFAULT = "published", "paper_method", "default"

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, SKY, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#56B4E9", "#CC79A7", "#777"
CLASS_COLOURS = (BLUE, ORANGE, GREEN)

# Column: its legend entry, colour and marker.
SERIES = {
    PUBLISHED: ("published", "black", "*"),
    PAPER: ("paper's method, run here", ORANGE, "o"),
    DEFAULT: ("this project's default", BLUE, "s"),
    "polynomial": ("default, cubic features", SKY, "D"),
    "searched": ("best σ_Q of the search", PINK, "D"),
    "classifier": ("QCNClassifier on the labels", SKY, "D"),
    "retrained": ("default, trained under that dephasing", SKY, "D"),
    "published_network": ("classical network, published", GREY, "*"),
    "paper_network": ("paper's classical network, run here", PINK, "v"),
    "classical": ("classical baseline", GREEN, "^"),
}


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
        return run_each(task, cases, name, n_jobs=self.jobs)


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


def panels(
    rows: int,
    columns: int,
    size: tuple[float, float] = (3.6, 2.9),
    *,
    sharex: bool = False,
    sharey: bool | Literal["row"] = False,
) -> tuple[Figure, np.ndarray]:
    """A figure and its (rows, columns) axes, each about `size` inches."""
    figure = Figure((size[0] * columns, size[1] * rows + 0.5), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def draw_sweep(axis: Axes, table: pd.DataFrame, x: str) -> None:
    """Each of the table's series against its column x, with error bars where it has them."""
    for column, label, colour, marker in _series_in(table):
        is_quoted = column.startswith(PUBLISHED)
        style: dict[str, Any] = {"ls": "", "ms": 10, "zorder": 3} if is_quoted else {"ms": 4}
        style |= {"color": colour, "marker": marker, "label": label, "elinewidth": 0.6}
        axis.errorbar(table[x], table[column], table.get(f"{column}_std"), **style)
    axis.set_xlabel(x.replace("_", " "))
    axis.grid(alpha=0.25)


def draw_rows(axis: Axes, table: pd.DataFrame, labels: Sequence[str]) -> None:
    """Each of the table's rows as a line of markers, one per series."""
    places = np.arange(len(table))
    for column, label, colour, marker in _series_in(table):
        size, fill = (9, "none") if column == PAPER else (6, colour)
        axis.plot(table[column], places, marker, color=colour, mfc=fill, ms=size, label=label)
    axis.set_yticks(places, labels)
    axis.set_ylim(len(table) - 0.5, -0.5)
    axis.grid(alpha=0.25)


def _series_in(table: pd.DataFrame) -> list[tuple[str, str, str, str]]:
    filled = table.dropna(axis="columns", how="all")
    return [(column, *look) for column, look in SERIES.items() if column in filled]


def with_legend(figure: Figure, columns: int = 3) -> Figure:
    """One legend under the figure for the series of all its axes."""
    entries = {
        label: handle
        for axis in figure.axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
    )
    return figure
