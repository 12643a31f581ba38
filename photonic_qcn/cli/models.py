"""`pqcn train`, `network`, `predict` and `reproduce`."""

from __future__ import annotations

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.cli.app import aligned, command, emit, require_distinct
from photonic_qcn.cli.options import (
    CsvOption,
    DataArgument,
    JsonOption,
    ModelOrChipArgument,
    OverwriteOption,
    SeedOption,
    TableOptions,
    TrainingOptions,
)
from photonic_qcn.cli.samples import (
    accuracy_of,
    class_columns,
    is_chip,
    samples_in,
    warn,
    warn_if_unlike_model,
    with_ids,
)
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.loading import Labeller, load_to_label
from photonic_qcn.workflow import fit_and_validate

_SITE_RANGE = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?")
_FIRST_OUTPUT = re.compile(r"out(put)?[ _-]*0", re.IGNORECASE)


@command()
def train(
    data: DataArgument,
    *,
    out: Annotated[Path, Option("--out", "-o", help="The model to write.")] = Path("model.json"),
    training: TrainingOptions,
    platform: Annotated[
        str | None,
        Option(
            help="What a lattice is trained for: sin300, soi220 or a TOML file. [default: sin300]"
        ),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a classifier on a table.

    Prints its cross-validated accuracy beside logistic regression, and the saved model's accuracy
    on held-out rows. --test-share 0 trains it on every row.
    """

    require_distinct([out], data, platform)
    outputs = Outputs("train", overwrite)
    outputs.require_replaceable(out)
    table, estimator = training.dataset(data), training.estimator(seed, platform)
    class_counts = table.class_counts()
    rows, held_out, validation = fit_and_validate(
        estimator, table, training.test_share, training.folds, seed
    )
    with outputs.file(out) as scratch:
        estimator.save(scratch)

    result = held_out and lazy.assess(estimator.predict(held_out.rows), held_out, rows)
    facts = [("Table", rows.describe()), ("Inputs", lazy.describe_inputs(estimator.encoding_))]
    facts += validation.facts() if validation else []
    if result:
        facts += [
            ("Held-out accuracy", f"{result.accuracy:.1%} of {result.n_rows} rows"),
            *result.facts(),
        ]
    else:
        facts += lazy.table_facts(class_counts, rows.notes)
    summary = {
        "validation": validation and validation.summary(),
        "held_out_accuracy": result and result.accuracy,
        "warnings": result.warnings() if result else [],
        "notes": rows.notes,
        "label_column": rows.label_name,
        "ignored": rows.ignored,
        "class_counts": class_counts,
        "training_rows": len(rows.rows),
        "features": rows.feature_names,
        "classes": estimator.classes_,
        "inputs": estimator.encoding_.n_inputs,
        "model": out,
    }
    emit(summary, aligned([*facts, ("Model", str(out))]), as_json)


@command()
def network(
    matrix: Annotated[
        Path,
        Argument(metavar="MATRIX", help="The Hamiltonian: .npy, .npz, .mat, .xlsx or CSV."),
    ],
    *,
    input_sites: Annotated[
        str, Option(help="Rows of the matrix, from 0, in a state's order: 2-6 or 4,2,3.")
    ],
    exit_sites: Annotated[str, Option(help="Rows of the matrix, in the order of the classes.")],
    drain_rate: Annotated[
        list[float], Option(help="In the matrix's unit. Give it once, or once for each exit.")
    ],
    classes: Annotated[
        str | None, Option(help="Each exit's label, such as a,b. [default: 0,1,...]")
    ] = None,
    dephasing: Annotated[float, Option(help="Rate on the hidden sites, in the same unit.")] = 0,
    loss: Annotated[float, Option(help="Rate on every site, in the same unit.")] = 0,
    variable: Annotated[
        str | None, Option(help="The matrix's name, in a file that holds several.")
    ] = None,
    out: Annotated[Path, Option("--out", "-o", help="The network to write.")] = Path(
        "network.json"
    ),
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make a network from your own Hamiltonian.

    The matrix keeps its site order and its energy unit. Prints what was understood, with the
    drain rate in mean hoppings and any share of the light that is trapped.
    """

    require_distinct([out], matrix)
    outputs = Outputs("network", overwrite)
    outputs.require_replaceable(out)
    made = pq.Network.from_matrix(
        pq.read_matrix(matrix, variable),
        input_sites=_site_numbers("--input-sites", input_sites),
        exit_sites=_site_numbers("--exit-sites", exit_sites),
        drain_rate=drain_rate if len(drain_rate) > 1 else drain_rate[0],
        classes=None if classes is None else _class_labels(classes),
        dephasing=dephasing,
        loss=loss,
    )
    facts = made.facts()  # this solves it, so one that cannot be solved is not saved
    with outputs.file(out) as scratch:
        made.save(scratch)
    summary = {
        "sites": len(made.hamiltonian),
        "input_sites": made.input_sites,
        "exit_sites": made.exit_sites,
        "classes": made.classes,
        "mean_hopping": made.mean_hopping,
        "drain_rate": made.drain_rate,
        "drain_in_mean_hoppings": made.drain_in_hoppings,
        "trapped_share": dict(zip(("mean", "largest"), made.trapped_shares, strict=True)),
        "network": out,
    }
    emit(summary, aligned([*facts, ("Network", str(out))]), as_json)


def _site_numbers(flag: str, text: str) -> list[int]:
    """Such as "2-4,7". A range includes both ends, and may fall."""
    sites: list[int] = []
    for part in re.split(r"[,\s]+", re.sub(r"\s*[-–]\s*", "-", text.strip("[], "))):
        if not (match := _SITE_RANGE.fullmatch(part)):
            raise ValueError(f"{flag} takes site numbers from 0, such as 2-6 or 0,1; got {text!r}")
        first, last = int(match[1]), int(match[2] or match[1])
        step = 1 if first <= last else -1
        sites += range(first, last + step, step)
    return sites


def _class_labels(text: str) -> list[int] | list[str]:
    """Whole numbers stay numbers, as they do in a table's label column."""
    names = [name.strip() for name in text.split(",")]
    are_numbers = all(re.fullmatch(r"0|-?[1-9]\d{0,8}", name) for name in names)
    return [int(name) for name in names] if are_numbers else names


@command()
def predict(
    file: ModelOrChipArgument,
    data: DataArgument,
    *,
    out: CsvOption = None,
    table: TableOptions,
    unit: Annotated[
        str | None, Option(help="Of measured powers, if the file does not say: mW, dBm, ...")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Label a table's rows with a saved model or chip.

    Gives each row's label and class scores: a model's probabilities, or a chip's class powers.
    A chip also labels measured output powers, in columns out_0, out_1 and so on.
    The table's id columns follow. If it has the model's label column, the accuracy is printed too.
    """

    require_distinct([out], file, data)
    saved, source = load_to_label(file), lazy.open_table(data, **table.keywords)
    if is_chip(saved) and _holds_measured_powers(saved, source):
        samples = _measured_samples(saved, source, table.label, unit)
        name, scores = "share", samples.rows.real
        warnings = {"unlike_model": 0, "warnings": samples.notes}
    else:
        samples = samples_in(saved, source, table.label)
        name, scores = _scores(saved, samples)
        warnings = warn_if_unlike_model(saved, samples, scores)
    classes = lazy.predictor_of(saved).classes
    winners = scores.argmax(axis=1)
    predicted = classes.astype(object)[winners]  # quicker to write than text of a fixed width
    columns = with_ids({"predicted": predicted} | class_columns(name, classes, scores), samples)
    accuracy = accuracy_of(classes[winners], samples)
    note = f"{len(predicted)} rows"
    if accuracy is not None:
        note += f", accuracy {accuracy:.1%} against {samples.label_name!r}"
    summary = {
        "rows": len(predicted),
        "accuracy": accuracy,
        "label_column": samples.label_name,
        **warnings,
    }
    if out:
        with Outputs("predict", overwrite).file(out) as scratch:
            lazy.write_table(scratch, columns)
        emit(summary | {"table": out}, f"{note}: {out}", as_json)
    elif as_json:
        emit(columns | summary, "", as_json)
    else:
        print(lazy.table_text(columns), end="")
        print(note, file=sys.stderr)


def _scores(saved: Labeller, samples: pq.Dataset) -> tuple[str, lazy.Real]:
    """What the (S, C) class scores are called, and the scores."""
    if is_chip(saved):
        return "power", saved.class_powers(samples.rows)
    if isinstance(saved, pq.Network):
        return "probability", saved.probabilities(samples.rows)
    return "probability", saved.predict_proba(samples.rows)


def _holds_measured_powers(chip: pq.Chip, table: lazy.Table) -> bool:
    """Whether it has columns out_0, out_1 and so on, which are not the model's features."""
    features = chip.encoding.column_names or ()
    return lazy.has_outputs(table) and not any(map(_FIRST_OUTPUT.match, features))


def _measured_samples(
    chip: pq.Chip, table: lazy.Table, label: str | None, unit: str | None
) -> pq.Dataset:
    """Each class's share (S, C) of the measured light as rows, with their labels and ids."""
    shares = lazy.measured_class_powers(chip, table, unit)
    notes = lazy.measurement_notes(chip, table, unit)
    encoding, classes = chip.encoding, chip.classes.tolist()
    ports = list(filter(lazy.is_bench_column, table.columns))
    others = [name for name in table.columns if name not in ports]
    if label:
        label = table.require(label)
    else:  # `probes` and `settings` write the classes under "label"
        label = table.find("label") or lazy.label_among(table, others, classes, encoding.training)
    samples = lazy.labelled_rows(table, shares, ports, encoding, classes, label)
    samples = replace(samples, notes=(*notes, *samples.notes))
    warn(samples.name, samples.notes)
    return samples


@command()
def reproduce(
    paper: Annotated[
        str,
        Argument(metavar="PAPER", help="qcn (Lorber et al.) or iqc (Brito et al.)."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Folder to write. Default: reproduction-PAPER."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(
            help="Folder with pima.csv, caesarian.csv and aldehyde_deuteration.csv. The authors' "
            "toy sets in it (blobs.csv, ...) replace the generated ones."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(
            help="Run this experiment alone; may be repeated. qcn: overlap, localisation, "
            "dephasing, aldehydes. iqc: validation, negativity, regions, search, components."
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer seeds and points.")] = False,
    offline: Annotated[
        bool, Option("--offline", help="Do not ask OpenML for missing tables.")
    ] = False,
    jobs: Annotated[
        int | None, Option(min=1, max=256, help="Processes. Default: one per core.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Repeat the experiments of one of the two papers.

    Sets the published results beside those of the paper's method and of this project's. Writes
    results.md, and a table and a figure for each experiment. One whose data cannot be had is
    skipped and named.
    """

    folder = output or Path(f"reproduction-{paper.lower()}")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"{nearest} is not a folder that can be written to; give -o another")
    Outputs("reproduce", overwrite).require_replaceable(folder / "results.md")
    result = lazy.reproduce(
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
        f"{study.title}\n{lazy.shown_cells(study.table).to_string(index=False)}\n"
        for study in result.studies.values()
    ]
    parts += [f"Skipped {study.name}: {study.reason}" for study in result.skipped]
    emit(summary, "\n".join([*parts, f"Wrote {folder / 'results.md'}"]), as_json)
