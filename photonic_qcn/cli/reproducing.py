"""`pqcn reproduce`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from photonic_qcn.cli.app import JsonOption, OverwriteOption, app, emit
from photonic_qcn.files.outputs import Outputs


@app.command()
def reproduce(
    paper: Annotated[
        str,
        typer.Argument(metavar="PAPER", help="qcn (Lorber et al.) or iqc (Brito et al.)."),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Folder to write. Default: reproduction-PAPER."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            help="Folder with pima.csv, caesarian.csv and aldehyde_deuteration.csv. The authors' "
            "toy sets in it (blobs.csv, ...) replace the generated ones."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="Run this experiment alone; may be repeated. qcn: overlap, localisation, "
            "dephasing, aldehydes. iqc: validation, negativity, regions, search, components."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer seeds and points.")] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Do not ask OpenML for missing tables.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=256, help="Processes. Default: one per core.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a paper's experiments: published, its method, and this project's.

    Writes results.md, and a table and a figure for each experiment. One whose data cannot be had
    is skipped and named.
    """
    from photonic_qcn.studies import reproduction

    folder = output or Path(f"reproduction-{paper.lower()}")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"{nearest} is not a folder that can be written to; give -o another")
    Outputs("reproduce", overwrite).require_replaceable(folder / "results.md")
    result = reproduction.reproduce(
        paper.lower(), data=data, only=only or (), quick=quick, offline=offline, jobs=jobs or -1
    )
    result.write(folder, overwrite=overwrite)
    summary = {
        "paper": result.paper,
        "quick": quick,
        "output": folder,
        "studies": {
            name: json.loads(study.table.to_json(orient="records", double_precision=15))
            for name, study in result.studies.items()
        },
        "skipped": {study.name: study.reason for study in result.skipped},
    }
    parts = [
        f"{study.title}\n{reproduction.shown_cells(study.table).to_string(index=False)}\n"
        for study in result.studies.values()
    ]
    parts += [f"Skipped {study.name}: {study.reason}" for study in result.skipped]
    emit(summary, "\n".join([*parts, f"Wrote {folder / 'results.md'}"]), as_json)
