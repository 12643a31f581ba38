"""`pqcn settings`, `heaters`, `probes`, `virtual-lab`, `calibrate` and `structures`."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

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
    with_ids,
)
from photonic_qcn.files.outputs import Outputs, OverwriteError
from photonic_qcn.lazy import np

heaters = Typer(help="Plan the measurement of a die with heaters.", no_args_is_help=True)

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
DriveOption = Annotated[
    Literal["power", "current", "voltage"] | None,
    Option(help="Drive the heaters in mW, mA or V. [default: as calibrated, or else power]"),
]
TotalOption = Annotated[
    float | None, Option(help="The most power that all heaters may take at once.")
]
RetrimOption = Annotated[
    bool, Option("--retrim", help="Only put right the drift of a calibrated die.")
]


@command()
def settings(
    chip: ChipArgument,
    data: DataArgument,
    *,
    out: CsvOption = None,
    drive: DriveOption = None,
    max_total_mw: TotalOption = None,
    table: TableOptions,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Give the settings that load each row of a table.

    They are each heater's phase and drive, or for facets the light to launch. Fill in the table's
    out_j columns, and give it to `predict`.
    """

    require_distinct([out], chip, data)
    loaded = lazy.load_chip(chip)
    stage, origin = lazy.stage_for_settings(loaded, chip, drive)
    if stage.heaters or drive or max_total_mw:
        stage = lazy.on_bench(stage, drive=drive, max_total_mw=max_total_mw)
    samples = read_samples(loaded, data, table)
    columns = with_ids(lazy.row_settings(loaded, stage, samples.rows, samples.labels), samples)
    count, name = len(samples.rows), lazy.calibration_name(loaded)
    status = f"Calibrated, as {name}"
    if not stage.calibrated:
        remedy = "`pqcn heaters probes`" if stage.heaters else "`pqcn probes`"
        status = (
            f"Uncalibrated, from {origin}: a fabricated die needs {remedy} and `pqcn calibrate` "
            "first"
        )
    summary = {"calibrated": stage.calibrated, "calibration": name, "stage": origin, "rows": count}
    summary |= warn_if_unlike_model(loaded, samples)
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
    *,
    out: Annotated[Path, Option("--out", "-o", help="The CSV to write.")] = Path(
        "heater_probes.csv"
    ),
    drive: DriveOption = None,
    resistances: Annotated[
        Path | None,
        Option(help="A table of measured cold resistances: heater and resistance_ohm."),
    ] = None,
    max_total_mw: TotalOption = None,
    retrim: RetrimOption = False,
    count: Annotated[
        int | None,
        Option(help="Probes. [default: 10 per input, and at least 70; 12 for a re-trim]"),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write heater drives to apply, with an empty column for each output to measure."""

    require_distinct([out], chip, resistances)
    loaded = lazy.load_chip(chip)
    stage, origin = lazy.stage_of(loaded, chip, drive=drive)
    if retrim and (resistances or not (loaded.as_built and stage.calibrated)):
        raise ValueError(
            "--retrim takes the file that `pqcn calibrate` wrote, and no --resistances"
        )
    stage = lazy.on_bench(
        stage.replace(calibrated=retrim),
        drive=drive,
        resistances_ohm=lazy.read_resistances(resistances, stage) if resistances else None,
        max_total_mw=max_total_mw,
    )
    powers = pq.heater_probes(stage, count, np.random.default_rng(seed), retrim=retrim)
    drives = lazy.drives_within_ratings(stage, powers)
    columns = lazy.heater_columns(stage, drives) | lazy.resistance_columns(stage, len(drives))
    with Outputs("heaters probes", overwrite).file(out) as scratch:
        blanks = lazy.blank_powers(len(drives), loaded.n_guides)
        lazy.write_table(scratch, columns | lazy.output_columns(blanks))
    unit, total = lazy.DRIVE_UNITS[stage.drive], powers.sum(axis=1).max()
    command_line = f"pqcn calibrate {chip} {out}" + (" --retrim" if retrim else "")
    lines = [
        f"Wrote {len(drives)} probes to {out}, for the heaters of {origin}: up to "
        f"{drives.max():.3g} {unit} each, and {total:.0f} mW in all.",
        f"Fill in the outputs, then run: {command_line}",
    ]
    if stage.drive != "power" and "resistance_ohm" in lazy.ratings_of(stage).assumed and not retrim:
        lines.insert(
            1, "The heaters' resistances are assumed. Measure them, and give them as --resistances."
        )
    summary = {"probes": len(drives), "table": out, "drive": stage.drive, "max_total_mw": total}
    emit(summary, "\n".join(lines), as_json)


@command()
def probes(
    chip: DeviceArgument,
    *,
    out: Annotated[Path, Option("--out", "-o", help="The table to write.")] = Path("probes.csv"),
    single_input: Annotated[
        bool,
        Option(
            "--single-input",
            help="Light one input at a time, at several wavelengths; on a lattice, every guide.",
        ),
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
    warnings, of_rows = {}, {}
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
        warnings = warn_if_unlike_model(saved, samples)
        made_by = lazy.calibration_column(saved, len(plan))
        of_rows = with_ids(made_by | lazy.label_column(samples.labels), samples)
    outputs = lazy.port_counts(lazy.designed(saved))[1]
    with Outputs("probes", overwrite).file(out) as scratch:
        columns = plan.columns(lazy.blank_powers(len(plan), outputs))
        lazy.write_table(scratch, columns | of_rows)
    text = (
        f"{len(plan)} settings in {out}. Fill in out_0 to out_{outputs - 1}, then run: "
        f"pqcn {'predict' if data else 'calibrate'} {chip} {out}"
    )
    if is_chip(saved):
        instead = f"settings {chip} {data}" if data else f"heaters probes {chip}"
        text += f"\nOn a die with heaters, fill in this table instead: pqcn {instead} -o TABLE"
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
    drift: Annotated[
        float,
        Option(min=0, max=3, help="Multiple of 10 K, 3% of ageing and 0.5 dB in a die's outputs."),
    ] = 0,
    seed: Annotated[int, Option(min=0, help="Which build; the same seed is the same chip.")] = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fill in a table of settings from a simulated faulty die.

    A table of heater drives is applied through unknown heaters, with curvature, crosstalk, unequal
    splitters and stray light.
    """

    require_distinct([out], chip, table)
    design = lazy.as_designed(lazy.load_chip(chip))
    settings = lazy.read_table(table, **dialect.keywords)
    faults = {"spread": spread, "gain_db": gain_db, "noise": noise}
    bench: pq.VirtualLab | pq.VirtualDie
    if lazy.has_heater_drives(settings):
        die = pq.VirtualDie.random(design, lazy.stage_of(design, chip)[0], seed, **faults)
        bench = die.drifted(warming_k=10 * drift, ageing=0.03 * drift, gain_db=0.5 * drift)
        lab = die.lab
    elif drift:
        raise ValueError(f"--drift is for a die with heaters, and {table} drives none")
    else:
        bench = lab = pq.VirtualLab.random(design, seed, **faults)
    with Outputs("virtual-lab", overwrite).file(out) as scratch:
        lazy.write_simulated(scratch, lazy.filled_in(bench, settings, seed))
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
            help="A filled-in table of heater drives or of probes, a manifest of sweeps, or a "
            "folder with manifest.csv.",
        ),
    ],
    *,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            help="The corrected chip with its heaters, or the refitted network. "
            "[default: calibrated.json; retrimmed.json for a re-trim]",
        ),
    ] = None,
    retrim: RetrimOption = False,
    drive: Annotated[
        Literal["power", "current", "voltage"] | None,
        Option(help="Which to calibrate in, if the table has several. [default: the first]"),
    ] = None,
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

    out = out or Path("retrimmed.json" if retrim else "calibrated.json")
    if retrim and (save_platform or structures or data or model_error):
        raise ValueError("--retrim keeps the array and its correction; drop the options for those")
    if measured.suffix.lower() == ".json" != chip.suffix.lower():
        raise ValueError(f"the chip comes before its readings: pqcn calibrate {measured} {chip}")
    files_read = lazy.files_of(measured, **table.keywords)
    structures_read = lazy.files_of(structures) if structures else ()
    require_distinct([out, report, save_platform], chip, *files_read, *structures_read, data)
    outputs = _outputs_for_one_die(out, files_read, overwrite)
    outputs.require_replaceable(
        report, save_platform, save_platform and lazy.tables_path(save_platform)
    )
    saved = lazy.load_chip(chip) if data or save_platform else pq.load(chip)
    stage = None
    if is_chip(saved) and not (saved.as_built and saved.as_built.stage):
        stage, _ = lazy.drawn_stage_near(saved, chip) or (None, None)
    rows = None
    if data:  # --delimiter and --header-row are for MEASURED
        rows = read_samples(saved, data, TableOptions(label=table.label)).rows
    try:
        result = pq.calibrate(
            saved,
            measured,
            stage=stage,
            drive=drive,
            retrim=retrim,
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
    """Fit a die's test structures to their measurements.

    They are a coupler sweep, loopbacks, loss spirals, a splitter and a heater. The manifest is the
    die's port map with file and channel columns added, or just the columns file, channel, port
    (bar or cross) and length_um. It needs no platform. A heater's file is a table of its drives
    (T0_mw, T0_ma or T0_v) and the light at each.
    """

    require_distinct([report], *lazy.files_of(manifest, **dialect.keywords))
    found = pq.fit_structures(manifest, wavelength_nm, window_nm, unit=unit, **dialect.keywords)
    if report:
        with Outputs("structures", overwrite).file(report) as scratch:
            lazy.write_structures_report(scratch, found, manifest.name)
    emit(found.summary(), "\n".join([aligned(found.facts()), *found.notes]), as_json)


def _outputs_for_one_die(out: Path, measured: Iterable[Path], overwrite: bool) -> Outputs:
    """A calibration is its readings' own, so only the same readings may write it again."""
    digest = hashlib.sha256()
    for path in filter(Path.is_file, measured):
        digest.update(path.read_bytes())
    outputs = Outputs("calibrate", overwrite, {out.name: f"calibrate {digest.hexdigest()[:16]}"})
    try:
        outputs.require_replaceable(out)
    except OverwriteError:
        raise OverwriteError(
            f"{out} would be lost: it was not made from these readings, so it may be another die's "
            "calibration; choose another name with -o, or set overwrite=True to replace it"
        ) from None
    return outputs


def _write_calibration(
    result: lazy.Calibration | lazy.NetworkCalibration | lazy.Retrim,
    outputs: Outputs,
    out: Path,
    report: Path | None,
    platform: Path | None,
) -> None:
    """No file takes its name until all are written."""
    with ExitStack() as stack:
        if report:
            lazy.write_calibration_report(stack.enter_context(outputs.file(report)), result)
        if platform and isinstance(result, lazy.Calibration):
            result.save_platform(stack.enter_context(outputs.file(platform)))
        fitted = result.network if isinstance(result, lazy.NetworkCalibration) else result.chip
        fitted.save(stack.enter_context(outputs.file(out)))
