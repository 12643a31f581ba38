"""`pqcn settings`, `heaters`, `probes`, `virtual-lab`, `calibrate` and `structures`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from photonic_qcn.cli import options
from photonic_qcn.cli.app import (
    ChipArgument,
    DataArgument,
    JsonOption,
    LabelOption,
    OverwriteOption,
    SeedOption,
    aligned,
    app,
    emit,
    require_distinct,
)
from photonic_qcn.cli.options import StageOption, SubjectArgument, UnitOption
from photonic_qcn.files.outputs import Outputs

heaters = typer.Typer(
    help="Calibrate a die's heaters from its output intensities.", no_args_is_help=True
)

ReportOption = Annotated[Path | None, typer.Option(help="Also write an HTML report.")]


@app.command()
def settings(
    chip: ChipArgument,
    data: DataArgument,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The CSV to write. [default: print it]")
    ] = None,
    stage: StageOption = None,
    probes: Annotated[
        bool, typer.Option("--probes", help="DATA is a probe table, with amp_i and phase_i.")
    ] = False,
    label: LabelOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Give each heater's phase and power for each sample; for facets, the light to launch.

    Fill in the table's out_j columns, and give it to `calibrate` (--probes) or `predict`.
    """
    from photonic_qcn.cli.samples import samples_for, warn_if_unlike_model
    from photonic_qcn.files.table import read_table, table_text, write_table
    from photonic_qcn.lab.heater_table import probe_settings, row_settings
    from photonic_qcn.layout.export import chip_and_stage, stage_for_settings

    require_distinct([out], chip, data, stage)
    loaded, found, origin = chip_and_stage(chip, stage)
    found = stage_for_settings(loaded, found, origin, probes=probes)
    warnings = {}
    if probes:
        columns = probe_settings(
            loaded, found, read_table(data, delimiter=delimiter, header_row=header_row)
        )
    else:
        samples = samples_for(loaded, data, label, delimiter=delimiter, header_row=header_row)
        columns = row_settings(loaded, found, samples.rows, samples.labels)
        warnings = warn_if_unlike_model(loaded, samples)
    count, status = len(columns["row"]), f"Calibrated, from {origin}"
    if not found.calibrated:
        remedy = "`pqcn heaters fit`" if found.heaters else "`pqcn calibrate` on superposed inputs"
        status = f"Uncalibrated, from {origin}: a fabricated die needs {remedy} first"
    summary = {"calibrated": found.calibrated, "stage": origin, "rows": count} | warnings
    if out:
        with Outputs("settings", overwrite).file(out) as scratch:
            write_table(scratch, columns)
        emit(summary | {"settings": out}, f"Wrote {count} rows to {out}\n{status}", as_json)
    else:
        emit(summary | {"settings": columns}, table_text(columns).rstrip(), as_json)
        print(status, file=sys.stderr)


app.add_typer(heaters, name="heaters")


@heaters.command("probes")
def plan_heater_probes(
    chip: ChipArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The CSV to write.")] = Path(
        "heater_probes.csv"
    ),
    stage: StageOption = None,
    count: Annotated[
        int | None, typer.Option(help="Probes. [default: 40 per input, and at least 200]")
    ] = None,
    virtual: Annotated[
        bool, typer.Option("--virtual", help="Fill the outputs in as `virtual-lab` does.")
    ] = False,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write heater powers to apply, with an empty column for each output to measure."""
    import numpy as np

    from photonic_qcn.calibration.heaters import heater_probes
    from photonic_qcn.files.table import write_table
    from photonic_qcn.lab.heater_table import heater_columns
    from photonic_qcn.lab.probe_table import blank_powers, output_columns, write_simulated
    from photonic_qcn.lab.virtual import VirtualLab, heated_readings
    from photonic_qcn.layout.export import chip_and_stage, drawn_stage

    require_distinct([out], chip, stage)
    loaded, found, _ = chip_and_stage(chip, stage)
    powers = heater_probes(found, count, np.random.default_rng(seed))
    columns = heater_columns(found, powers)
    if virtual:
        drawn = drawn_stage(loaded, chip) if found.calibrated else found
        readings = heated_readings(VirtualLab.random(loaded, seed), drawn, powers, seed)
        with Outputs("heaters probes", overwrite).file(out) as scratch:
            write_simulated(scratch, columns | output_columns(readings, "mW"))
    else:
        with Outputs("heaters probes", overwrite).file(out) as scratch:
            write_table(
                scratch, columns | output_columns(blank_powers(len(powers), loaded.n_guides))
            )
    todo = "the outputs are simulated" if virtual else "fill in the outputs"
    text = f"Wrote {len(powers)} probes to {out}; {todo}. Then run `pqcn heaters fit`"
    emit({"probes": len(powers), "table": out, "simulated": virtual}, text, as_json)


@heaters.command("fit")
def fit_heater_probes(
    chip: ChipArgument,
    measured: Annotated[Path, typer.Argument(metavar="TABLE", help="The probes, filled in.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The stage to write.")] = Path(
        "calibrated.stage.json"
    ),
    stage: StageOption = None,
    unit: UnitOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit each heater's offset and efficiency, and each output's gain."""
    from photonic_qcn.calibration.heaters import fit_heaters
    from photonic_qcn.lab.heater_table import read_heater_probes
    from photonic_qcn.layout.export import chip_and_stage

    require_distinct([out], chip, measured)
    loaded, found, _ = chip_and_stage(chip, stage)
    probes = read_heater_probes(
        measured, found, loaded.n_guides, unit, delimiter=delimiter, header_row=header_row
    )
    fit = fit_heaters(loaded, found, *probes)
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


@app.command()
def probes(
    chip: SubjectArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The table to write.")] = Path(
        "probes.csv"
    ),
    single_input: Annotated[
        bool,
        typer.Option("--single-input", help="Light one input at a time, at several wavelengths."),
    ] = False,
    count: Annotated[
        int | None, typer.Option(help="The most probes. [default: about 4 an input]")
    ] = None,
    wavelength_nm: Annotated[
        list[float] | None,
        typer.Option(help="Also light each input at this wavelength; repeatable."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="List the settings that classify this table's rows instead.")
    ] = None,
    label: LabelOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the input settings to measure for a calibration.

    Set each row's amp_i (field amplitude) and phase_i (radians) on the inputs, and fill in the
    power read at each output, out_j.
    """

    from photonic_qcn.calibration.probe_design import plan_probes
    from photonic_qcn.calibration.subjects import port_counts, subject_of
    from photonic_qcn.cli.samples import samples_for, warn_if_unlike_model
    from photonic_qcn.files.table import write_table
    from photonic_qcn.lab.probe_table import Probes, blank_powers, label_column
    from photonic_qcn.workflow import load

    require_distinct([out], chip, data)
    labels, warnings = None, {}
    if data is None:
        subject = load(chip)
        plan = plan_probes(
            subject, single_input=single_input, count=count, wavelengths_nm=wavelength_nm
        )
    elif single_input or count or wavelength_nm:
        raise ValueError("--data lists one setting for each of its rows; drop the other options")
    else:
        subject = load(chip, "chip")
        samples = samples_for(subject, data, label, delimiter=delimiter, header_row=header_row)
        plan = Probes(subject.input_amplitudes(samples.rows).astype(complex))
        labels, warnings = samples.labels, warn_if_unlike_model(subject, samples)
    outputs = port_counts(subject_of(subject))[1]
    with Outputs("probes", overwrite).file(out) as scratch:
        write_table(scratch, plan.columns(blank_powers(len(plan), outputs)) | label_column(labels))
    text = (
        f"{len(plan)} settings in {out}. Fill in out_0 to out_{outputs - 1}, then run: "
        f"pqcn {'predict' if data else 'calibrate'} {chip} {out}"
    )
    if hasattr(subject, "readout"):
        table = data or f"{out} --probes"
        text += (
            f"\nOn a die with heaters, fill in this table instead: pqcn settings {chip} {table} "
            "--stage FITTED -o TABLE"
        )
    emit({"probes": len(plan), "outputs": outputs, "table": out} | warnings, text, as_json)


@app.command("virtual-lab")
def virtual_lab(
    chip: ChipArgument,
    table: Annotated[
        Path,
        typer.Argument(metavar="PROBES", help="From `probes`, `heaters probes` or `settings`."),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The table to write.")] = Path(
        "simulated.csv"
    ),
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    spread: Annotated[float, typer.Option(help="Multiple of the platform's variation.")] = 1.0,
    gain_db: Annotated[float, typer.Option(help="Each port's gain lies within ± this.")] = 2.0,
    noise: Annotated[float, typer.Option(help="Each reading's noise, as a share of it.")] = 0.01,
    seed: Annotated[
        int, typer.Option(min=0, help="Which build; the same seed is the same chip.")
    ] = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fill in a table of settings from a simulated, randomly mis-built chip.

    A table of heater powers is applied to that chip through unknown heaters.
    """
    import numpy as np

    from photonic_qcn.files.table import read_table
    from photonic_qcn.lab.probe_table import write_simulated
    from photonic_qcn.lab.virtual import VirtualLab, filled_in
    from photonic_qcn.layout.export import drawn_stage
    from photonic_qcn.workflow import load

    require_distinct([out], chip, table)
    lab = VirtualLab.random(load(chip, "chip"), seed, spread=spread, gain_db=gain_db, noise=noise)
    settings = read_table(table, delimiter=delimiter, header_row=header_row)
    with Outputs("virtual-lab", overwrite).file(out) as scratch:
        write_simulated(
            scratch, filled_in(lab, settings, lambda: drawn_stage(lab.chip, chip), seed)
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


@app.command()
def calibrate(
    chip: SubjectArgument,
    measured: Annotated[
        Path,
        typer.Argument(
            metavar="MEASURED",
            help="A filled-in probe table, a manifest of sweeps, or a folder with manifest.csv.",
        ),
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The corrected chip, or the refitted network.")
    ] = Path("calibrated.json"),
    unit: UnitOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    noise: Annotated[
        float | None,
        typer.Option(help="Each reading's noise, as a share. [default: fitted, to 0.05]"),
    ] = None,
    model_error: Annotated[
        float | None,
        typer.Option(help="The model's error in a field amplitude. [default: about 0.003]"),
    ] = None,
    structures: Annotated[
        Path | None,
        typer.Option(help="A manifest of test structures; its couplers inform the fit."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="The training table. The correction then favours such rows.")
    ] = None,
    label: LabelOption = None,
    report: ReportOption = None,
    save_platform: Annotated[
        Path | None, typer.Option(help="Also write the platform with the fitted bias (.toml).")
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit what was built to measured powers, and correct the chip.

    The corrected chip has other input settings and read-out weights, and works wherever a chip
    does. A fit that does not explain the measurements writes no chip; its --report shows why.
    """
    from photonic_qcn.calibration import calibrator
    from photonic_qcn.calibration.diagnosis import FitError
    from photonic_qcn.cli.samples import samples_for
    from photonic_qcn.lab.manifest import files_of
    from photonic_qcn.report.text import details
    from photonic_qcn.waveguides.platform import tables_path
    from photonic_qcn.workflow import load

    read = [
        chip,
        *files_of(measured, delimiter=delimiter, header_row=header_row),
        *(files_of(structures) if structures else ()),
        data,
    ]
    require_distinct([out, report, save_platform], *read)
    outputs = Outputs("calibrate", overwrite)
    outputs.require_replaceable(
        out, report, save_platform, save_platform and tables_path(save_platform)
    )
    subject = load(chip, "chip") if data or save_platform else load(chip)
    rows = samples_for(subject, data, label).rows if data else None
    try:
        result = calibrator.calibrate(
            subject,
            measured,
            unit=unit,
            delimiter=delimiter,
            header_row=header_row,
            noise=noise,
            model_error=model_error,
            structures=structures,
            X=rows,
            random_state=seed,
        )
    except FitError as error:
        if report:
            from photonic_qcn.report.calibration import write_refusal_report

            with outputs.file(report) as scratch:
                write_refusal_report(scratch, error)
        raise

    _write(result, outputs, out, report, save_platform)
    files = {"Written": out, "Report": report, "Platform": save_platform}
    facts = result.facts() + [(name, str(path)) for name, path in files.items() if path]
    paths = {name.lower(): path for name, path in files.items()}
    emit(result.summary() | paths, "\n\n".join([aligned(facts), *details(result)]), as_json)


@app.command()
def structures(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A manifest, or a folder with manifest.csv.")
    ],
    wavelength_nm: Annotated[float, typer.Option(help="Where to fit.")] = 1550,
    window_nm: Annotated[
        float,
        typer.Option(help="The width of the band that is fitted, unless fringes need another."),
    ] = 20,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    unit: UnitOption = None,
    report: ReportOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fit test structures: a coupler length sweep, loopbacks and loss spirals.

    The manifest is the die's port map with file and channel columns added, or just the columns
    file, channel, port (bar or cross) and length_um. It needs no platform.
    """
    from photonic_qcn.calibration.structures import fit_structures
    from photonic_qcn.lab.manifest import files_of

    require_distinct([report], *files_of(manifest, delimiter=delimiter, header_row=header_row))
    found = fit_structures(
        manifest, wavelength_nm, window_nm, unit=unit, delimiter=delimiter, header_row=header_row
    )
    if report:
        from photonic_qcn.report.calibration import write_structures_report

        with Outputs("structures", overwrite).file(report) as scratch:
            write_structures_report(scratch, found, manifest.name)
    emit(found.summary(), "\n".join([aligned(found.facts()), *found.notes]), as_json)


def _write(
    result: Any, outputs: Outputs, out: Path, report: Path | None, platform: Path | None
) -> None:
    """No file takes its name until all are written."""
    with ExitStack() as stack:
        if platform:
            result.save_platform(stack.enter_context(outputs.file(platform)))
        if report:
            from photonic_qcn.report.calibration import write_calibration_report

            write_calibration_report(stack.enter_context(outputs.file(report)), result)
        (result.chip if hasattr(result, "chip") else result.network).save(
            stack.enter_context(outputs.file(out))
        )
