"""`pqcn simulate`, `photons` and `tolerance`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from photonic_qcn.cli import options
from photonic_qcn.cli.app import (
    ChipArgument,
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

_Loss = Annotated[float, typer.Option(help="A chip's propagation loss.")]
_Table = Annotated[
    Path | None, typer.Option("--out", "-o", dir_okay=False, help="Write the full result as CSV.")
]
_BUDGET_ROWS = 2000


@app.command()
def simulate(
    file: ModelOrChipArgument,
    data: DataArgument,
    out: _Table = None,
    label: LabelOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    engine: Annotated[
        Literal["lindblad", "strawberryfields"], typer.Option(help="The simulator.")
    ] = "lindblad",
    loss_db_per_cm: _Loss = 0.0,
    dephasing_per_mm: Annotated[float, typer.Option(help="A chip's dephasing rate.")] = 0.0,
    dephasing: Annotated[
        float | None, typer.Option(help="A model's dephasing rate, in place of its own.")
    ] = None,
    time: Annotated[float | None, typer.Option(help="When a network is read out.")] = None,
    standard_error: Annotated[float, typer.Option(help="Goal for sampled random phases.")] = 0.003,
    confidence: Annotated[float, typer.Option(help="For a chip's photon budget.")] = 0.99,
    efficiency: options.Efficiency = 1.0,
    dark_counts: options.DarkCounts = 0.0,
    blackbird: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help="Write the first row's Strawberry Fields program."),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Simulate a table's rows in a chip or a model, under loss and dephasing."""
    import numpy as np

    from photonic_qcn.chip.device import Chip
    from photonic_qcn.cli.samples import (
        accuracy_of,
        class_columns,
        samples_for,
        unlike_model,
        with_ids,
    )
    from photonic_qcn.files.atomic import write_text
    from photonic_qcn.files.table import write_table
    from photonic_qcn.simulation import engines
    from photonic_qcn.simulation.engines import is_iqc
    from photonic_qcn.simulation.photons import Detector, photon_budget
    from photonic_qcn.workflow import load

    require_distinct([out, blackbird], file, data)
    outputs = Outputs("simulate", overwrite)
    outputs.require_replaceable(out, blackbird)
    subject, detector = load(file), Detector(efficiency, dark_counts)
    samples = samples_for(subject, data, label, delimiter=delimiter, header_row=header_row)
    rates: dict[str, Any] = {"loss_db_per_cm": loss_db_per_cm, "dephasing_per_mm": dephasing_per_mm}
    settings: dict[str, Any] = rates | {"dephasing": dephasing, "time": time, "random_state": seed}
    program = (
        engines.strawberry_program(subject, samples.rows[0], **settings) if blackbird else None
    )
    result = engines.simulate(
        subject, samples.rows, engine, standard_error=standard_error, **settings
    )

    summary = {
        "engine": engine,
        "rows": len(samples.rows),
        "accuracy": accuracy_of(result.labels, samples),
        "mean_power": result.port_powers.sum(axis=1).mean(),
        "largest_standard_error": result.standard_error.max(),
    }
    facts = [("Simulated", f"{len(samples.rows)} rows on the {engine} engine")]
    if summary["accuracy"] is not None:
        facts.append(("Accuracy", f"{summary['accuracy']:.1%} against {samples.label_name!r}"))
    summary["unlike_model"], warning = unlike_model(subject, samples.rows)
    summary["warnings"] = [*samples.notes, *filter(None, [warning])]
    if warning:
        facts.append(("Warning", warning))
    if not is_iqc(subject):
        facts.append(("Light out", f"{summary['mean_power']:.2%} on average"))
    columns = {"predicted": result.labels} | class_columns(
        "power", result.classes, result.class_powers
    )
    if result.realisations:
        worst = f"at most {result.standard_error.max():.4f}"
        facts.append(("Standard error", f"{worst}, from {result.realisations} realisations"))
        columns |= class_columns("standard_error", result.classes, result.standard_error)
    if result.time is not None:
        finite = result.time if np.isfinite(result.time) else None
        summary |= {"time": finite, "largest_remaining": result.remaining.max()}
        when = f"at time {finite:g}" if finite else "for good"
        facts.append(("Still inside", f"at most {result.remaining.max():.2%} {when}"))
        columns["remaining"] = result.remaining
    if isinstance(subject, Chip):
        some = np.random.default_rng(seed).permutation(len(samples.rows))[:_BUDGET_ROWS]
        needed = photon_budget(subject, samples.rows[some], confidence, detector, **rates)
        median, most = np.quantile(needed, [0.5, 0.9], method="higher")
        summary |= {"photons_median": median, "photons_90th_percentile": most}
        budget = f"{median:,.0f} for the median row and {most:,.0f} for 90% of rows"
        facts.append(("Photon budget", f"{budget}, at {100 * confidence:g}% confidence"))
    with ExitStack() as both:  # neither file is replaced until both are written
        if out:
            write_table(both.enter_context(outputs.file(out)), with_ids(columns, samples))
        if blackbird:
            write_text(both.enter_context(outputs.file(blackbird)), engines.blackbird_text(program))
    emit(summary, aligned(facts), as_json)


@app.command()
def photons(
    chip: ChipArgument,
    guides: Annotated[list[int], typer.Argument(help="The guide that each photon enters, from 0.")],
    out: _Table = None,
    statistic: Annotated[
        Literal["counts", "clicks", "coincidences"],
        typer.Option(help="Photon numbers, click patterns, or pairs of clicks."),
    ] = "coincidences",
    loss_db_per_cm: _Loss = 0.0,
    efficiency: options.Efficiency = 1.0,
    dark_counts: options.DarkCounts = 0.0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Output statistics of single photons sent into a chip.

    Coincidences are given for identical and for distinguishable photons: the depth of each
    Hong-Ou-Mandel dip.
    """
    import numpy as np

    from photonic_qcn.files.table import table_text, write_table
    from photonic_qcn.simulation import photons as statistics
    from photonic_qcn.workflow import load

    require_distinct([out], chip)
    device, detector = load(chip, "chip"), statistics.Detector(efficiency, dark_counts)
    columns: dict[str, Any]
    if statistic == "coincidences":
        pairs = np.triu_indices(device.n_guides, 1)
        columns = {"guide_a": pairs[0], "guide_b": pairs[1]} | {
            name: statistics.coincidences(
                device,
                guides,
                detector,
                loss_db_per_cm=loss_db_per_cm,
                indistinguishability=overlap,
            )[pairs]
            for name, overlap in (("identical", 1), ("distinguishable", 0))
        }
    else:
        if statistic == "clicks":
            found = statistics.click_distribution(
                device, guides, detector, loss_db_per_cm=loss_db_per_cm
            )
        elif dark_counts:
            raise ValueError(
                "dark counts apply to clicks and coincidences; choose one with --statistic"
            )
        else:
            found = statistics.photon_distribution(
                device, guides, loss_db_per_cm=loss_db_per_cm, efficiency=efficiency
            )
        columns = {f"out_{guide}": counts for guide, counts in enumerate(found.patterns.T)}
        columns["probability"] = found.probabilities
    inputs = device.input_guides.tolist()
    if unfed := sorted(set(guides) - set(inputs)):
        print(
            f"warning: no input leads to guide {', '.join(map(str, unfed))}, so the drawn die "
            f"cannot do this; its inputs 0 to {len(inputs) - 1} lead to guides "
            f"{', '.join(map(str, inputs))}",
            file=sys.stderr,
        )
    if out:
        with Outputs("photons", overwrite).file(out) as scratch:
            write_table(scratch, columns)
    emit(
        {"table": out} if out else columns,
        f"Wrote {out}" if out else table_text(columns).rstrip(),
        as_json,
    )


def _values(what: str) -> Any:
    return typer.Option(metavar="A,B,...", help=f"Values to sweep: {what}.")


@app.command()
def tolerance(
    file: ModelOrChipArgument,
    data: DataArgument,
    out: Annotated[
        Path, typer.Option("--out", "-o", file_okay=False, help="The folder to write to.")
    ] = Path("tolerance"),
    label: LabelOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    dephasing: Annotated[
        str | None,
        _values("per mm for a chip, mean hoppings for a network, per interaction for an IQC"),
    ] = None,
    loss: Annotated[str | None, _values("dB/cm for a chip, mean hoppings for a network")] = None,
    wavelength: Annotated[str | None, _values("nm")] = None,
    temperature: Annotated[str | None, _values("K of change")] = None,
    drop: Annotated[float, typer.Option(help="Points of accuracy that set each limit.")] = 2.0,
    draws: Annotated[
        int | None,
        typer.Option(help="Builds to simulate for yield. [default: 1000; calibrated: 0]"),
    ] = None,
    width_nm: options.Spread = None,
    thickness_nm: options.Spread = None,
    mismatch_nm: options.Spread = None,
    correlation_um: Annotated[
        float | None, typer.Option(help="Of the mismatch along a guide.")
    ] = None,
    photons: Annotated[
        float, typer.Option(help="Photons per decision in a chip's loss sweep.")
    ] = 1000,
    efficiency: options.Efficiency = 1.0,
    dark_counts: options.DarkCounts = 0.0,
    jobs: Annotated[int, typer.Option(help="Local threads; -1 uses every core.")] = -1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this dask cluster.")
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find how much dephasing, loss, drift and fabrication error is survived.

    Every sweep runs unless values are given for some. A model's dephasing and its chip's are
    separate studies: run this on model.json and on chip.json.
    """
    from photonic_qcn.cli.samples import samples_for
    from photonic_qcn.report.margins import write_tolerance
    from photonic_qcn.simulation import margins
    from photonic_qcn.simulation.photons import Detector
    from photonic_qcn.workflow import load

    subject = load(file)
    samples = samples_for(subject, data, label, delimiter=delimiter, header_row=header_row)
    given = {
        "dephasing": dephasing,
        "loss": loss,
        "wavelength": wavelength,
        "temperature": temperature,
    }
    sweeps = {name: _numbers(name, text) for name, text in given.items() if text is not None}
    spread = {
        "width_nm": width_nm,
        "thickness_nm": thickness_nm,
        "mismatch_nm": mismatch_nm,
        "correlation_um": correlation_um,
    }
    study = margins.tolerance(
        subject,
        samples.rows,
        samples.labels,
        sweeps=sweeps or None,
        drop=drop / 100,
        draws=draws,
        variation=options.make_variation(getattr(subject, "platform", None), **spread),
        routes=_routes(subject, file),
        photons=photons,
        detector=Detector(efficiency, dark_counts),
        random_state=seed,
        n_jobs=jobs,
        scheduler=scheduler,
    )
    page = write_tolerance(study, out, overwrite=overwrite)
    summary = {
        "limits": {
            name: {
                "low": sweep.limits[0],
                "high": sweep.limits[1],
                "unit": sweep.unit,
                "open_ended": sweep.open_ended,
            }
            for name, sweep in study.sweeps.items()
        },
        "yield": study.fabrication and vars(study.fabrication.passing),
        "yield_untrimmed": study.untrimmed and vars(study.untrimmed.passing),
        "report": page,
    }
    emit(summary, aligned([*study.facts(), ("Report", str(page))]), as_json)


def _routes(subject: Any, file: Path) -> Any:
    """The input stage that `export` left beside this chip, unless calibration has taken it in."""
    from photonic_qcn.chip.device import Chip
    from photonic_qcn.chip.input_stage import chip_fingerprint, load_stage
    from photonic_qcn.layout.ports import Sidecars

    path = Sidecars(file).stage()
    if not (isinstance(subject, Chip) and not subject.as_built and path.is_file()):
        return None
    stage = load_stage(path)
    # A chip that was designed again has no die yet, and the earlier one's stage is still there.
    return stage if stage.chip == chip_fingerprint(subject) else None


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"--{name} takes numbers such as 0,0.5,2, got {text!r}") from None
