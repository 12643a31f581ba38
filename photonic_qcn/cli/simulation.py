"""`pqcn simulate`, `photons` and `tolerance`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.cli.app import aligned, command, emit, require_distinct
from photonic_qcn.cli.options import (
    ChipArgument,
    DataArgument,
    JsonOption,
    ModelOrChipArgument,
    OverwriteOption,
    SeedOption,
    SigmaOption,
    TableOptions,
    changed_variation,
)
from photonic_qcn.cli.samples import (
    accuracy_of,
    class_columns,
    is_chip,
    read_samples,
    unlike_model,
    with_ids,
)
from photonic_qcn.files.atomic import write_text
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.lazy import np
from photonic_qcn.workflow import given

LossOption = Annotated[float, Option(help="A chip's propagation loss.")]
EfficiencyOption = Annotated[float, Option(help="Detector efficiency.")]
DarkCountsOption = Annotated[float, Option(help="Mean dark counts per detector and decision.")]
ResultOption = Annotated[
    Path | None, Option("--out", "-o", dir_okay=False, help="Write the full result as CSV.")
]
SitesOption = Annotated[
    Literal["hidden", "all"] | None,
    Option(help="The sites of a network that its dephasing acts on. [default: hidden]"),
]
_BUDGET_ROWS = 2000  # enough to place a 90th percentile within a point of rank


@command()
def simulate(
    file: ModelOrChipArgument,
    data: DataArgument,
    *,
    out: ResultOption = None,
    table: TableOptions,
    engine: Annotated[
        Literal["lindblad", "strawberryfields"], Option(help="The simulator.")
    ] = "lindblad",
    loss_db_per_cm: LossOption = 0.0,
    dephasing_per_mm: Annotated[float, Option(help="A chip's dephasing rate.")] = 0.0,
    dephasing: Annotated[
        float | None, Option(help="A model's dephasing rate, in place of its own.")
    ] = None,
    dephased_sites: SitesOption = None,
    time: Annotated[float | None, Option(help="When a network is read out.")] = None,
    standard_error: Annotated[float, Option(help="Goal for sampled random phases.")] = 0.003,
    confidence: Annotated[float, Option(help="For a chip's photon budget.")] = 0.99,
    efficiency: EfficiencyOption = 1.0,
    dark_counts: DarkCountsOption = 0.0,
    blackbird: Annotated[
        Path | None,
        Option(dir_okay=False, help="Write the first row's Strawberry Fields program."),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Simulate a table's rows under loss and dephasing."""

    require_distinct([out, blackbird], file, data)
    outputs = Outputs("simulate", overwrite)
    outputs.require_replaceable(out, blackbird)
    saved, detector = pq.load(file), pq.Detector(efficiency, dark_counts)
    samples = read_samples(saved, data, table)
    rates = given(loss_db_per_cm=loss_db_per_cm, dephasing_per_mm=dephasing_per_mm)
    settings = rates | given(
        dephasing=dephasing, dephased_sites=dephased_sites, time=time, random_state=seed
    )
    program = pq.strawberry_program(saved, samples.rows[0], **settings) if blackbird else None
    result = pq.simulate(saved, samples.rows, engine, standard_error=standard_error, **settings)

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
    summary["unlike_model"], warnings = unlike_model(saved, samples)
    summary["warnings"] = [*samples.notes, *warnings]
    facts += [("Warning", warning) for warning in warnings]
    if is_chip(saved) or lazy.network_in(saved) is not None:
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
    if is_chip(saved):
        some = np.random.default_rng(seed).permutation(len(samples.rows))[:_BUDGET_ROWS]
        needed = pq.photon_budget(saved, samples.rows[some], confidence, detector, **rates)
        median, most = np.quantile(needed, [0.5, 0.9], method="higher")
        summary |= {"photons_median": median, "photons_90th_percentile": most}
        budget = f"{median:,.0f} for the median row and {most:,.0f} for 90% of rows"
        facts.append(("Photon budget", f"{budget}, at {100 * confidence:g}% confidence"))
    with ExitStack() as both:  # neither file is replaced until both are written
        if out:
            lazy.write_table(both.enter_context(outputs.file(out)), with_ids(columns, samples))
        if blackbird and program is not None:
            write_text(both.enter_context(outputs.file(blackbird)), pq.blackbird_text(program))
    emit(summary, aligned(facts), as_json)


@command()
def photons(
    chip: ChipArgument,
    guides: Annotated[list[int], Argument(help="The guide that each photon enters, from 0.")],
    out: ResultOption = None,
    statistic: Annotated[
        Literal["counts", "clicks", "coincidences"],
        Option(help="Photon numbers, click patterns, or pairs of clicks."),
    ] = "coincidences",
    loss_db_per_cm: LossOption = 0.0,
    efficiency: EfficiencyOption = 1.0,
    dark_counts: DarkCountsOption = 0.0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Output statistics of single photons sent into a chip.

    Coincidences are given for identical and for distinguishable photons: the depth of each
    Hong-Ou-Mandel dip.
    """

    require_distinct([out], chip)
    loaded, detector = lazy.load_chip(chip), pq.Detector(efficiency, dark_counts)
    columns: dict[str, Any]
    if statistic == "coincidences":
        pairs = np.triu_indices(loaded.n_guides, 1)
        columns = {"guide_a": pairs[0], "guide_b": pairs[1]} | {
            name: pq.coincidences(
                loaded,
                guides,
                detector,
                loss_db_per_cm=loss_db_per_cm,
                indistinguishability=overlap,
            )[pairs]
            for name, overlap in (("identical", 1), ("distinguishable", 0))
        }
    else:
        if statistic == "clicks":
            found = pq.click_distribution(loaded, guides, detector, loss_db_per_cm=loss_db_per_cm)
        elif dark_counts:
            raise ValueError(
                "dark counts apply to clicks and coincidences; choose one with --statistic"
            )
        else:
            found = pq.photon_distribution(
                loaded, guides, loss_db_per_cm=loss_db_per_cm, efficiency=efficiency
            )
        columns = {f"out_{guide}": counts for guide, counts in enumerate(found.patterns.T)}
        columns["probability"] = found.probabilities
    inputs = loaded.input_guides.tolist()
    if unfed := sorted(set(guides) - set(inputs)):
        print(
            f"warning: no input leads to guide {', '.join(map(str, unfed))}, so the drawn die "
            f"cannot do this; its inputs 0 to {len(inputs) - 1} lead to guides "
            f"{', '.join(map(str, inputs))}",
            file=sys.stderr,
        )
    if out:
        with Outputs("photons", overwrite).file(out) as scratch:
            lazy.write_table(scratch, columns)
    emit(
        {"table": out} if out else columns,
        f"Wrote {out}" if out else lazy.table_text(columns).rstrip(),
        as_json,
    )


def _sweep_option(what: str) -> object:
    return Option(metavar="A,B,...", help=f"Values to sweep: {what}.")


@command()
def tolerance(
    file: ModelOrChipArgument,
    data: DataArgument,
    *,
    out: Annotated[
        Path, Option("--out", "-o", file_okay=False, help="The folder to write to.")
    ] = Path("tolerance"),
    table: TableOptions,
    dephasing: Annotated[
        str | None,
        _sweep_option("per mm for a chip, mean hoppings for a model, per interaction for an IQC"),
    ] = None,
    dephased_sites: SitesOption = None,
    width_noise: Annotated[str | None, _sweep_option("nm rms of each guide's width")] = None,
    noise_correlation_um: Annotated[
        float | None, Option(help="Of that width noise along a guide. [default: 1]")
    ] = None,
    bandwidth: Annotated[str | None, _sweep_option("nm of the source, at half maximum")] = None,
    loss: Annotated[
        str | None, _sweep_option("dB/cm for a chip, mean hoppings for a network")
    ] = None,
    wavelength: Annotated[str | None, _sweep_option("nm")] = None,
    temperature: Annotated[str | None, _sweep_option("K of change")] = None,
    drop: Annotated[float, Option(help="Points of accuracy that set each limit.")] = 2.0,
    draws: Annotated[
        int | None,
        Option(help="Builds to score as built. [default: 1000; 0 for a calibrated chip]"),
    ] = None,
    calibrated_draws: Annotated[
        int | None, Option(help="Builds to calibrate and score. [default: 200, at most --draws]")
    ] = None,
    width_nm: SigmaOption = None,
    thickness_nm: SigmaOption = None,
    mismatch_nm: SigmaOption = None,
    correlation_um: Annotated[float | None, Option(help="Of the mismatch along a guide.")] = None,
    core_index: SigmaOption = None,
    photons: Annotated[float, Option(help="Photons per decision in a chip's loss sweep.")] = 1000,
    efficiency: EfficiencyOption = 1.0,
    dark_counts: DarkCountsOption = 0.0,
    plots: Annotated[
        str, Option(metavar="A,B,...", help="The plots' formats: png, svg or pdf.")
    ] = "png,svg",
    jobs: Annotated[int, Option(help="Local threads; -1 uses every core.")] = -1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this dask cluster.")
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find how much dephasing, drift and error a chip survives.

    Every sweep runs unless values are given for some. Unless its guides are its model's sites, a
    chip's dephasing and its model's are separate studies: run this on each file.
    """

    formats = lazy.checked_formats(plots.replace(",", " ").split())
    saved = pq.load(file)
    samples = read_samples(saved, data, table).labelled()
    typed = given(
        dephasing=dephasing,
        width_noise=width_noise,
        bandwidth=bandwidth,
        loss=loss,
        wavelength=wavelength,
        temperature=temperature,
    )
    sweeps = {name: _numbers(name, text) for name, text in typed.items()}
    figures = given(
        width_nm=width_nm,
        thickness_nm=thickness_nm,
        mismatch_nm=mismatch_nm,
        correlation_um=correlation_um,
        core_index=core_index,
    )
    variation = None
    if is_chip(saved):
        variation = changed_variation(pq.load_platform(saved.platform), **figures)
    elif figures or noise_correlation_um is not None:
        raise ValueError("fabrication error applies to a chip; give chip.json")
    study = pq.tolerance(
        saved,
        samples.rows,
        samples.labels,
        sweeps=sweeps or None,
        drop=drop / 100,
        draws=draws,
        calibrated_draws=calibrated_draws,
        variation=variation,
        dephased_sites=dephased_sites,
        photons=photons,
        detector=pq.Detector(efficiency, dark_counts),
        random_state=seed,
        n_jobs=jobs,
        scheduler=scheduler,
        **given(noise_correlation_um=noise_correlation_um),
    )
    page = pq.write_tolerance(study, out, formats=formats, overwrite=overwrite)
    summary = {
        "training_rows_warning": study.evaluation.warning or None,
        "yield_calibrated": study.calibrated and vars(study.calibrated.passing),
        "yield": study.fabrication and vars(study.fabrication.passing),
        "limits": {
            name: {
                "low": sweep.limits[0],
                "high": sweep.limits[1],
                "unit": sweep.unit,
                "open_ended": sweep.open_ended,
                "low_interval": sweep.lower.interval,
                "high_interval": sweep.upper.interval,
            }
            for name, sweep in study.sweeps.items()
        },
        "report": page,
    }
    emit(summary, aligned([*study.facts(), ("Report", str(page))]), as_json)


def _numbers(name: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"{name}= takes numbers such as 0,0.5,2, got {text!r}") from None
