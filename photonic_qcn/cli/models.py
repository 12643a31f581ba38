"""`pqcn train`, `predict` and `reproduce`."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from photonic_qcn.cli import options
from photonic_qcn.cli.app import (
    DataArgument,
    JsonOption,
    LabelOption,
    ModelOrChipArgument,
    OverwriteOption,
    SeedOption,
    aligned,
    app,
    emit,
    require_distinct,
)
from photonic_qcn.files.outputs import Outputs

_PORT_COLUMN = re.compile(r"(out|output|in|amp|phase)[ _-]*\d", re.IGNORECASE)


@app.command()
def train(
    data: DataArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The model to write.")] = Path(
        "model.json"
    ),
    label: LabelOption = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    model: options.Model = "qcn",
    hidden: options.Hidden = None,
    components: options.Components = None,
    encoding: options.Encoding = None,
    training: options.Training = "gradient",
    topology: options.Topology = None,
    dephasing: options.Dephasing = 0.0,
    degree: options.Degree = None,
    test_share: options.TestShare = 0.25,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a classifier on a table.

    Prints its accuracy on held-out rows. --test-share 0 trains on every row, and reports none.
    """
    import numpy as np

    from photonic_qcn.models.datasets import describe_inputs, load_dataset
    from photonic_qcn.models.metrics import assess, table_facts

    require_distinct([out], data)
    outputs = Outputs("train", overwrite)
    outputs.require_replaceable(out)
    rows = load_dataset(
        data,
        label,
        ignore or (),
        keep=keep or (),
        allow_complex=encoding == "raw",
        delimiter=delimiter,
        header_row=header_row,
    )
    estimator = options.make_model(
        model,
        seed,
        components,
        n_hidden=hidden,
        encoding=encoding,
        training=training,
        topology=topology,
        dephasing=dephasing,
        degree=degree,
    )
    held_out, class_counts = None, rows.class_counts()
    if test_share:
        rows, held_out = rows.split(test_share, np.random.default_rng(seed))
    estimator.fit(rows.frame(), rows.required_labels())
    with outputs.file(out) as scratch:
        estimator.save(scratch)

    result = held_out and assess(estimator.predict(held_out.rows), held_out, rows)
    facts = [("Table", rows.describe()), ("Inputs", describe_inputs(estimator.encoding_))]
    if result:
        facts += [
            ("Held-out accuracy", f"{result.accuracy:.1%} of {result.n_rows} rows"),
            *result.facts(),
        ]
    else:
        facts += table_facts(class_counts, rows.notes)
    summary = {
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


@app.command()
def predict(
    file: ModelOrChipArgument,
    data: DataArgument,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The CSV to write. [default: print it]")
    ] = None,
    label: LabelOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    unit: Annotated[
        str | None, typer.Option(help="Of measured powers, if the file does not say: mW, dBm, ...")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Label a table's rows with a saved model or chip.

    Gives each row's label and class scores: a model's probabilities, or a chip's class powers.
    A chip also labels measured output powers, in columns out_0, out_1 and so on.
    The table's id columns follow. If it has the model's label column, the accuracy is printed too.
    """
    from photonic_qcn.cli.samples import (
        accuracy_of,
        class_columns,
        classes_of,
        warn_if_unlike_model,
        with_ids,
    )
    from photonic_qcn.files.table import table_text, write_table
    from photonic_qcn.models.datasets import open_table
    from photonic_qcn.workflow import load

    require_distinct([out], file, data)
    subject = load(file)
    table = open_table(data, delimiter=delimiter, header_row=header_row)
    samples, name, scores = _scored(subject, table, label, unit)
    classes = classes_of(subject)
    predicted = classes[scores.argmax(axis=1)]
    columns = with_ids({"predicted": predicted} | class_columns(name, classes, scores), samples)
    accuracy = accuracy_of(predicted, samples)
    note = f"{len(predicted)} rows"
    if accuracy is not None:
        note += f", accuracy {accuracy:.1%} against {samples.label_name!r}"
    summary = {"rows": len(predicted), "accuracy": accuracy, "label_column": samples.label_name}
    if name == "share":
        summary |= {"unlike_model": 0, "warnings": samples.notes}
    else:
        summary |= warn_if_unlike_model(subject, samples)
    if out:
        with Outputs("predict", overwrite).file(out) as scratch:
            write_table(scratch, columns)
        emit(summary | {"table": out}, f"{note}: {out}", as_json)
    elif as_json:
        emit(columns | summary, "", as_json)
    else:
        print(table_text(columns), end="")
        print(note, file=sys.stderr)


def _scored(subject: Any, table: Any, label: str | None, unit: str | None) -> tuple[Any, str, Any]:
    """The table's samples, what their (S, C) scores are called, and the scores."""
    from photonic_qcn.cli.samples import samples_for, warn

    is_chip = hasattr(subject, "readout")
    if is_chip:
        from photonic_qcn.lab.heater_table import measured_class_powers
        from photonic_qcn.lab.probe_table import has_outputs, output_powers

        if has_outputs(table) and not _has_numbered_outputs_as_features(subject):
            shares = measured_class_powers(subject, table, unit)
            warn(table.path.name, output_powers(table, subject.n_guides, unit).notes)
            return _measured_samples(subject, table, shares, label), "share", shares
    samples = samples_for(subject, table, label)
    if is_chip:
        return samples, "power", subject.class_powers(samples.rows)
    probabilities = getattr(subject, "predict_proba", None) or subject.probabilities
    return samples, "probability", probabilities(samples.rows)


def _measured_samples(chip: Any, table: Any, shares: Any, label: str | None) -> Any:
    """The labels and ids beside a table's measured powers."""
    from photonic_qcn.cli.samples import warn
    from photonic_qcn.models.datasets import label_among, labelled_rows

    encoding, classes = chip.target.encoding, chip.classes.tolist()
    ports = [name for name in table.columns if _PORT_COLUMN.match(name)]
    others = [name for name in table.columns if name not in ports]
    if label:
        label = table.require(label)
    else:  # `probes` and `settings` write the classes under "label"
        label = table.find("label") or label_among(table, others, classes, encoding.training)
    samples = labelled_rows(table, shares, ports, encoding, classes, label)
    warn(samples.name, samples.notes)
    return samples


def _has_numbered_outputs_as_features(chip: Any) -> bool:
    names = chip.target.encoding.feature_names or ()
    return any(re.match(r"out(put)?[ _-]*0", name, re.IGNORECASE) for name in names)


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
