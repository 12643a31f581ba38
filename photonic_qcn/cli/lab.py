"""`pqcn settings`, `heaters`, `probes`, `virtual-lab`, `calibrate` and `structures`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.cli.app import aligned, app, command, emit, require_distinct
from photonic_qcn.cli.options import (
    ChipArgument,
    CsvOption,
    DataArgument,
    DialectOptions,
    JsonOption,
    OverwriteOption,
    SeedOption,
    TableOptions,
)
from photonic_qcn.cli.samples import (
    is_chip,
    read_samples,
    warn_if_unlike_model,
)
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.lazy import np

heaters = Typer(help="Calibrate a die's heaters from its output intensities.", no_args_is_help=True)

DeviceArgument = Annotated[
    Path, Argument(metavar="CHIP", help="A saved chip, network or qcn model.")
]
ReportOption = Annotated[Path | None, Option(help="Also write an HTML report.")]
UnitOption = Annotated[
    str | None,
    Option(
        help="The powers' unit, if the file does not say: pW to W, dBm, dB, loss (in dB, of "
        "either sign), counts, pA to A, mV, V or linear."
    ),
]
StageOption = Annotated[
    Path | None,
    Option(
        help="The input stage, as `export` or `heaters fit` wrote it. "
        "[default: CHIP.stage.json, or else the default die's]"
    ),
]


@command()
def settings(
    chip: ChipArgument,
    data: DataArgument,
    *,
    out: CsvOption = None,
    stage: StageOption = None,
    probes: Annotated[
        bool, Option("--probes", help="DATA is a probe table, with amp_i and phase_i.")
    ] = False,
    table: TableOptions,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Give each heater's phase and power for each sample; for facets, the light to launch.

    Fill in the table's out_j columns, and give it to `calibrate` (--probes) or `predict`.
    """

    require_distinct([out], chip, data, stage)
    loaded, found, origin = lazy.chip_and_stage(chip, stage)
    found = lazy.stage_for_settings(loaded, found, origin, probes=probes)
    warnings = {}
    if probes:
        columns = lazy.probe_settings(loaded, found, lazy.read_table(data, **table.keywords))
    else:
        samples = read_samples(loaded, data, table)
        columns = lazy.row_settings(loaded, found, samples.rows, samples.labels)
        warnings = warn_if_unlike_model(loaded, samples)
    count, status = len(columns["row"]), f"Calibrated, from {origin}"
    if not found.calibrated:
        remedy = "`pqcn heaters fit`" if found.heaters else "`pqcn calibrate` on superposed inputs"
        status = f"Uncalibrated, from {origin}: a fabricated die needs {remedy} first"
    summary = {"calibrated": found.calibrated, "stage": origin, "rows": count} | warnings
    if out:
        with Outputs("settings", overwrite).file(out) as scratch:
            lazy.write_table(scratch, columns)
        emit(summary | {"settings": out}, f"Wrote {count} rows to {out}\n{status}", as_json)
    else:
        emit(summary | {"settings": columns}, lazy.table_text(columns).rstrip(), as_json)
        print(status, file=sys.stderr)


app.add_typer(heaters, name="heaters")


@command("probes", under=heaters)
def plan_heater_probes(
    chip: ChipArgument,
    out: Annotated[Path, Option("--out", "-o", help="The CSV to write.")] = Path(
        "heater_probes.csv"
    ),
    stage: StageOption = None,
    count: Annotated[
        int | None, Option(help="Probes. [default: 40 per input, and at least 200]")
    ] = None,
    virtual: Annotated[
        bool, Option("--virtual", help="Fill the outputs in as `virtual-lab` does.")
    ] = False,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write heater powers to apply, with an empty column for each output to measure."""

    require_distinct([out], chip, stage)
    loaded, found, _ = lazy.chip_and_stage(chip, stage)
    powers = pq.heater_probes(found, count, np.random.default_rng(seed))
    columns = lazy.heater_columns(found, powers)
    with Outputs("heaters probes", overwrite).file(out) as scratch:
        if virtual:
            drawn = lazy.drawn_stage(loaded, chip) if found.calibrated else found
            readings = lazy.heated_readings(pq.VirtualLab.random(loaded, seed), drawn, powers, seed)
            lazy.write_simulated(scratch, columns | lazy.output_columns(readings, "mW"))
        else:
            blanks = lazy.blank_powers(len(powers), loaded.n_guides)
            lazy.write_table(scratch, columns | lazy.output_columns(blanks))
    todo = "the outputs are simulated" if virtual else "fill in the outputs"
    text = f"Wrote {len(powers)} probes to {out}; {todo}. Then run `pqcn heaters fit`"
    emit({"probes": len(powers), "table": out, "simulated": virtual}, text, as_json)


@command("fit", under=heaters)
def fit_heater_probes(
    chip: ChipArgument,
    measured: Annotated[Path, Argument(metavar="TABLE", help="The probes, filled in.")],
    *,
    out: Annotated[Path, Option("--out", "-o", help="The stage to write.")] = Path(
        "calibrated.stage.json"
    ),
    stage: StageOption = None,
    unit: UnitOption = None,
    dialect: DialectOptions,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit each heater's offset and efficiency, and each output's gain."""

    require_distinct([out], chip, measured)
    loaded, found, _ = lazy.chip_and_stage(chip, stage)
    probes = lazy.read_heater_probes(measured, found, loaded.n_guides, unit, **dialect.keywords)
    fit = pq.fit_heaters(loaded, found, *probes)
    with Outputs("heaters fit", overwrite).file(out) as scratch:
        fit.stage.save(scratch)
    powers = fit.stage.pi_power_mw
    facts = [
        ("Residual", f"{fit.residual:.3f} rms of the output amplitudes"),
        ("Array", f"overlaps its design by {fit.array_overlap:.3f}"),
        ("Power for π", f"{powers.min():.1f} to {powers.max():.1f} mW"),
        ("Wrote", f"{out}; give it to `pqcn settings` as --stage"),
    ]
    summary = {"residual": fit.residual, "array_overlap": fit.array_overlap, "stage": out}
    emit(summary | {"pi_power_mw": powers}, aligned(facts), as_json)


@command()
def probes(
    chip: DeviceArgument,
    *,
    out: Annotated[Path, Option("--out", "-o", help="The table to write.")] = Path("probes.csv"),
    single_input: Annotated[
        bool,
        Option("--single-input", help="Light one input at a time, at several wavelengths."),
    ] = False,
    count: Annotated[
        int | None, Option(help="The most probes. [default: about 4 an input]")
    ] = None,
    wavelength_nm: Annotated[
        list[float] | None,
        Option(help="Also light each input at this wavelength; repeatable."),
    ] = None,
    data: Annotated[
        str | None, Option(help="List the settings that classify this table's rows instead.")
    ] = None,
    table: TableOptions,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the input settings to measure for a calibration.

    Set each row's amp_i (field amplitude) and phase_i (radians) on the inputs, and fill in the
    power read at each output, out_j.
    """

    require_distinct([out], chip, data)
    labels, warnings = None, {}
    if data is None:
        saved = pq.load(chip)
        plan = pq.plan_probes(
            saved, single_input=single_input, count=count, wavelengths_nm=wavelength_nm
        )
    elif single_input or count or wavelength_nm:
        raise ValueError("--data lists one setting for each of its rows; drop the other options")
    else:
        saved = lazy.load_chip(chip)
        samples = read_samples(saved, data, table)
        plan = lazy.Probes(saved.input_amplitudes(samples.rows).astype(complex))
        labels, warnings = samples.labels, warn_if_unlike_model(saved, samples)
    outputs = lazy.port_counts(lazy.designed(saved))[1]
    with Outputs("probes", overwrite).file(out) as scratch:
        lazy.write_table(
            scratch, plan.columns(lazy.blank_powers(len(plan), outputs)) | lazy.label_column(labels)
        )
    text = (
        f"{len(plan)} settings in {out}. Fill in out_0 to out_{outputs - 1}, then run: "
        f"pqcn {'predict' if data else 'calibrate'} {chip} {out}"
    )
    if is_chip(saved):
        source = data or f"{out} --probes"
        text += (
            f"\nOn a die with heaters, fill in this table instead: pqcn settings {chip} {source} "
            "--stage FITTED -o TABLE"
        )
    emit({"probes": len(plan), "outputs": outputs, "table": out} | warnings, text, as_json)


@command("virtual-lab")
def virtual_lab(
    chip: ChipArgument,
    table: Annotated[
        Path,
        Argument(metavar="PROBES", help="From `probes`, `heaters probes` or `settings`."),
    ],
    *,
    out: Annotated[Path, Option("--out", "-o", help="The table to write.")] = Path("simulated.csv"),
    dialect: DialectOptions,
    spread: Annotated[float, Option(help="Multiple of the platform's variation.")] = 1.0,
    gain_db: Annotated[float, Option(help="Each port's gain lies within ± this.")] = 2.0,
    noise: Annotated[float, Option(help="Each reading's noise, as a share of it.")] = 0.01,
    seed: Annotated[int, Option(min=0, help="Which build; the same seed is the same chip.")] = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fill in a table of settings from a simulated, randomly mis-built chip.

    A table of heater powers is applied to that chip through unknown heaters.
    """

    require_distinct([out], chip, table)
    lab = pq.VirtualLab.random(
        lazy.load_chip(chip), seed, spread=spread, gain_db=gain_db, noise=noise
    )
    settings = lazy.read_table(table, **dialect.keywords)
    with Outputs("virtual-lab", overwrite).file(out) as scratch:
        lazy.write_simulated(
            scratch, lazy.filled_in(lab, settings, lambda: lazy.drawn_stage(lab.chip, chip), seed)
        )
    width, thickness = (
        np.asarray(nm).mean() for nm in (lab.builds.width_nm, lab.builds.thickness_nm)
    )
    facts = [
        ("Simulated build", f"mean width {width:+.1f} nm, thickness {thickness:+.1f} nm"),
        ("Table", f"{out}, {len(settings)} rows"),
    ]
    summary = {"simulated": True, "width_nm": width, "thickness_nm": thickness, "table": out}
    emit(summary, aligned(facts), as_json)


@command()
def calibrate(
    chip: DeviceArgument,
    measured: Annotated[
        Path,
        Argument(
            metavar="MEASURED",
            help="A filled-in probe table, a manifest of sweeps, or a folder with manifest.csv.",
        ),
    ],
    *,
    out: Annotated[
        Path, Option("--out", "-o", help="The corrected chip, or the refitted network.")
    ] = Path("calibrated.json"),
    unit: UnitOption = None,
    table: TableOptions,
    noise: Annotated[
        float | None,
        Option(help="Each reading's noise, as a share. [default: fitted, to 0.05]"),
    ] = None,
    model_error: Annotated[
        float | None,
        Option(help="The model's error in a field amplitude. [default: about 0.003]"),
    ] = None,
    structures: Annotated[
        Path | None,
        Option(help="A manifest of test structures; its couplers inform the fit."),
    ] = None,
    data: Annotated[
        str | None, Option(help="The training table. The correction then favours such rows.")
    ] = None,
    report: ReportOption = None,
    save_platform: Annotated[
        Path | None, Option(help="Also write the platform with the fitted bias (.toml).")
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit what was built to measured powers, and correct the chip.

    The corrected chip has other input settings and read-out weights, and works wherever a chip
    does. A fit that does not explain the measurements writes no chip; its --report shows why.
    """

    read = [
        chip,
        *lazy.files_of(measured, **table.keywords),
        *(lazy.files_of(structures) if structures else ()),
        data,
    ]
    require_distinct([out, report, save_platform], *read)
    outputs = Outputs("calibrate", overwrite)
    outputs.require_replaceable(
        out, report, save_platform, save_platform and lazy.tables_path(save_platform)
    )
    saved = lazy.load_chip(chip) if data or save_platform else pq.load(chip)
    rows = None
    if data:  # --delimiter and --header-row are for MEASURED
        rows = read_samples(saved, data, TableOptions(label=table.label)).rows
    try:
        result = pq.calibrate(
            saved,
            measured,
            unit=unit,
            noise=noise,
            model_error=model_error,
            structures=structures,
            X=rows,
            random_state=seed,
            **table.keywords,
        )
    except pq.FitError as error:
        if report:
            with outputs.file(report) as scratch:
                lazy.write_refusal_report(scratch, error)
        raise

    _write_calibration(result, outputs, out, report, save_platform)
    files = {"Written": out, "Report": report, "Platform": save_platform}
    facts = result.facts() + [(name, str(path)) for name, path in files.items() if path]
    paths = {name.lower(): path for name, path in files.items()}
    emit(result.summary() | paths, "\n\n".join([aligned(facts), *lazy.details(result)]), as_json)


@command()
def structures(
    manifest: Annotated[
        Path, Argument(metavar="MANIFEST", help="A manifest, or a folder with manifest.csv.")
    ],
    *,
    wavelength_nm: Annotated[float, Option(help="Where to fit.")] = 1550,
    window_nm: Annotated[
        float,
        Option(help="The width of the band that is fitted, unless fringes need another."),
    ] = 20,
    dialect: DialectOptions,
    unit: UnitOption = None,
    report: ReportOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit test structures: a coupler length sweep, loopbacks and loss spirals.

    The manifest is the die's port map with file and channel columns added, or just the columns
    file, channel, port (bar or cross) and length_um. It needs no platform.
    """

    require_distinct([report], *lazy.files_of(manifest, **dialect.keywords))
    found = pq.fit_structures(manifest, wavelength_nm, window_nm, unit=unit, **dialect.keywords)
    if report:
        with Outputs("structures", overwrite).file(report) as scratch:
            lazy.write_structures_report(scratch, found, manifest.name)
    emit(found.summary(), "\n".join([aligned(found.facts()), *found.notes]), as_json)


def _write_calibration(
    result: lazy.Calibration | lazy.NetworkCalibration,
    outputs: Outputs,
    out: Path,
    report: Path | None,
    platform: Path | None,
) -> None:
    """No file takes its name until all are written."""
    with ExitStack() as stack:
        if report:
            lazy.write_calibration_report(stack.enter_context(outputs.file(report)), result)
        if isinstance(result, lazy.Calibration):
            if platform:
                result.save_platform(stack.enter_context(outputs.file(platform)))
            result.chip.save(stack.enter_context(outputs.file(out)))
        else:
            result.network.save(stack.enter_context(outputs.file(out)))
