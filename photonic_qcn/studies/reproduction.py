"""Running a paper's experiments and writing their tables and figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from photonic_qcn.files.atomic import PathLike, write_text
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.files.table import write_table
from photonic_qcn.studies import iqc_figures
from photonic_qcn.studies.iqc_tables import validation
from photonic_qcn.studies.qcn_aldehydes import aldehydes
from photonic_qcn.studies.qcn_localisation import dephasing, localisation
from photonic_qcn.studies.qcn_overlap import overlap
from photonic_qcn.studies.study import Outcome, Plan, Skipped, Study

# Those that read the user's tables come first, so that a bad table is refused at once.
EXPERIMENTS: dict[str, dict[str, Callable[[Plan], list[Outcome]]]] = {
    "qcn": {
        "aldehydes": aldehydes,
        "overlap": overlap,
        "localisation": localisation,
        "dephasing": dephasing,
    },
    "iqc": {
        "validation": validation,
        "regions": iqc_figures.regions,
        "negativity": iqc_figures.negativity,
        "search": iqc_figures.search,
        "components": iqc_figures.components,
    },
}
_TITLES = {
    "qcn": "Lorber et al., Quantum transport on networks for supervised classification",
    "iqc": "Brito et al., Quantum classifier based on open quantum systems with amplitude "
    "information loading",
}
_DOTS_PER_INCH = 100


@dataclass(frozen=True)
class Reproduction:
    """A paper's experiments as they were run here."""

    paper: str
    quick: bool
    studies: dict[str, Study]
    skipped: tuple[Skipped, ...]

    def markdown(self) -> str:
        """Every table, with its notes and a link to its figure."""
        parts = [
            f"# {_TITLES[self.paper]}",
            "`published` is the paper's value, `paper_method` its method run here, and `default` "
            "this project's. An empty cell has no value. All quantum results are simulated.",
        ]
        if self.quick:
            parts.append("**A quick run**, with fewer seeds and points than the paper's protocol.")
        parts += [f"**Skipped: {study.name}.** Cause: {study.reason}." for study in self.skipped]
        for study in self.studies.values():
            picture = f"![{study.title}]({study.name}.png)"
            parts += [f"## {study.title}", study.notes, markdown_table(study.table), picture]
        return "\n\n".join(filter(None, parts)) + "\n"

    def write(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write results.md and, for each study, NAME.csv, .png, .svg and any -details.csv."""
        with Outputs("reproduce", overwrite).folder(folder) as scratch:
            write_text(scratch / "results.md", self.markdown())
            for name, study in self.studies.items():
                for ending in ("png", "svg"):
                    study.figure.savefig(scratch / f"{name}.{ending}", dpi=_DOTS_PER_INCH)
                write_table(scratch / f"{name}.csv", dict(study.table.items()))
                if study.details is not None:
                    write_table(scratch / f"{name}-details.csv", dict(study.details.items()))


def reproduce(
    paper: str,
    *,
    data: PathLike | None = None,
    only: Sequence[str] = (),
    quick: bool = False,
    offline: bool = False,
    jobs: int = -1,
) -> Reproduction:
    """Run the experiments of the paper "qcn" or "iqc", or `only` those named. See `Plan`."""
    if paper not in EXPERIMENTS:
        raise ValueError(f"there is no paper {paper!r}; choose {' or '.join(EXPERIMENTS)}")
    experiments = EXPERIMENTS[paper]
    if unknown := [name for name in only if name not in experiments]:
        raise ValueError(
            f"the {paper} paper has no experiment {unknown[0]!r}; "
            f"choose from {', '.join(experiments)}"
        )
    if data is not None and not Path(data).is_dir():
        raise ValueError(f"there is no folder {data}; give data= the folder that holds the tables")
    plan = Plan(None if data is None else Path(data), quick, offline, jobs)
    outcomes = [
        outcome
        for name, experiment in experiments.items()
        if name in only or not only
        for outcome in experiment(plan)
    ]
    studies = {outcome.name: outcome for outcome in outcomes if isinstance(outcome, Study)}
    return Reproduction(paper, quick, studies, tuple(o for o in outcomes if isinstance(o, Skipped)))


def shown_cells(table: pd.DataFrame) -> pd.DataFrame:
    """The table as text: scores to four places, p-values to two figures, no value as nothing."""

    def shown(column: pd.Series) -> pd.Series:
        if column.dtype.kind != "f":
            return column.astype(str)
        form = ".2g" if column.name.startswith("p_") else ".4f"
        form = "g" if column.name.endswith("_rate") else form
        return column.map(lambda value: "" if pd.isna(value) else format(value, form))

    return table.apply(shown)


def markdown_table(table: pd.DataFrame) -> str:
    lines = [list(table.columns), ["---"] * table.shape[1], *shown_cells(table).to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
