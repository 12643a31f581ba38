"""`pqcn probes`, `pqcn virtual-lab`, `pqcn calibrate` and `pqcn structures`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photonic_qcn.cli.app import (
    ChipArgument,
    JsonOption,
    LabelOption,
    SeedOption,
    aligned,
    app,
    emit,
    require_distinct,
)
from photonic_qcn.cli.exporting import UnitOption

if TYPE_CHECKING:
    from photonic_qcn.calibration.results import Refit

SubjectArgument = Annotated[
    Path, typer.Argument(metavar="CHIP", help="A saved chip, network or qcn model.")
]
ReportOption = Annotated[Path | None, typer.Option(help="Also write an HTML report.")]
_MOST_PRINTED = 24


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
    as_json: JsonOption = False,
) -> None:
    """List the input settings to measure for a calibration.

    Set each row's amp_i (field amplitude) and phase_i (radians) on the inputs, and fill in the
    power read at each output, out_j.
    """
    import numpy as np

    from photonic_qcn.calibration.planning import plan_probes
    from photonic_qcn.calibration.power_columns import require_no_measurements
    from photonic_qcn.calibration.readings import Probes
    from photonic_qcn.calibration.subjects import port_counts, subject_of
    from photonic_qcn.cli.samples import samples_for
    from photonic_qcn.files.table import write_table
    from photonic_qcn.workflow import load

    require_distinct(out, chip, data)
    require_no_measurements(out)
    labels = {}
    if data is None:
        subject = load(chip)
        plan = plan_probes(
            subject, single_input=single_input, count=count, wavelengths_nm=wavelength_nm
        )
    elif single_input or count or wavelength_nm:
        raise ValueError("--data lists one setting for each of its rows; drop the other options")
    else:
        subject = load(chip, "chip")
        samples = samples_for(subject, data, label)
        plan = Probes(subject.input_amplitudes(samples.rows).astype(complex))
        labels = {} if samples.labels is None else {"label": samples.labels}
    outputs = port_counts(subject_of(subject))[1]
    write_table(out, plan.columns(np.full((len(plan), outputs), np.nan)) | labels)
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
    emit({"probes": len(plan), "outputs": outputs, "table": out}, text, as_json)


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
    spread: Annotated[float, typer.Option(help="Multiple of the platform's variation.")] = 1.0,
    gain_db: Annotated[float, typer.Option(help="Each port's gain lies within ± this.")] = 2.0,
    noise: Annotated[float, typer.Option(help="Each reading's noise, as a share of it.")] = 0.01,
    seed: Annotated[
        int, typer.Option(min=0, help="Which build; the same seed is the same chip.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Fill in a table of settings from a simulated, randomly mis-built chip.

    A table of heater powers is applied to that chip through unknown heaters.
    """
    import numpy as np

    from photonic_qcn.calibration import heaters_tables, power_columns
    from photonic_qcn.calibration.heaters_virtual import VirtualDie
    from photonic_qcn.calibration.readings import probes_in
    from photonic_qcn.calibration.virtual import VirtualLab
    from photonic_qcn.files.table import read_table
    from photonic_qcn.layout.stage_choice import drawn_stage
    from photonic_qcn.workflow import load

    require_distinct(out, chip, table)
    power_columns.require_no_measurements(out)
    lab = VirtualLab.random(load(chip, "chip"), seed, spread=spread, gain_db=gain_db, noise=noise)
    settings = read_table(table)
    rng, heated = (
        np.random.default_rng([seed, len(settings)]),
        heaters_tables.has_heater_powers(settings),
    )
    columns: dict[str, Any] = {}
    if heated:
        stage = drawn_stage(lab.chip, chip)
        powers = heaters_tables.heater_powers(settings, stage)
        columns = heaters_tables.power_columns(stage, powers)
        readings = VirtualDie.in_lab(lab, stage, seed).measure(powers, rng)
    if not heated or settings.find("amp_0"):
        plan = probes_in(settings, len(lab.input_gains))[0]
        columns |= plan.columns(readings if heated else lab.measure(plan, rng), "mW")
    else:
        columns |= power_columns.output_columns(readings, "mW")
    if settings.find("label"):
        columns["label"] = settings.text("label", allow_missing=True)
    power_columns.write_simulated(out, columns)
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
    as_json: JsonOption = False,
) -> None:
    """Fit what was built to measured powers, and correct the chip.

    The corrected chip has other input settings and read-out weights, and works wherever a chip
    does. A fit that does not explain the measurements writes no chip; its --report shows why.
    """
    from photonic_qcn.calibration import calibrator
    from photonic_qcn.calibration.diagnosis import FitError
    from photonic_qcn.calibration.manifest import files_of
    from photonic_qcn.calibration.power_columns import require_no_measurements
    from photonic_qcn.cli.samples import samples_for
    from photonic_qcn.workflow import load

    read = [chip, *files_of(measured), *(files_of(structures) if structures else ()), data]
    written = [out, report, save_platform]
    for number, output in enumerate(written):
        require_distinct(output, *read, *written[:number])
    require_no_measurements(out)
    subject = load(chip, "chip") if data or save_platform else load(chip)
    rows = samples_for(subject, data, label).rows if data else None
    try:
        result = calibrator.calibrate(
            subject,
            measured,
            unit=unit,
            noise=noise,
            model_error=model_error,
            structures=structures,
            X=rows,
            random_state=seed,
        )
    except FitError as error:
        if report:
            from photonic_qcn.report.calibration_sections import write_refusal_report

            write_refusal_report(report, error)
        raise

    if save_platform:
        result.save_platform(save_platform)
    if report:
        from photonic_qcn.report.calibration_sections import write_calibration_report

        write_calibration_report(report, result)
    (result.chip if hasattr(result, "chip") else result.network).save(out)
    files = {"Written": out, "Report": report, "Platform": save_platform}
    facts = result.facts() + [(name, str(path)) for name, path in files.items() if path]
    paths = {name.lower(): path for name, path in files.items()}
    emit(result.summary() | paths, "\n\n".join([aligned(facts), *_details(result)]), as_json)


@app.command()
def structures(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A manifest, or a folder with manifest.csv.")
    ],
    wavelength_nm: Annotated[float, typer.Option(help="Where to fit.")] = 1550,
    window_nm: Annotated[float, typer.Option(help="The width of the band that is fitted.")] = 20,
    report: ReportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit test structures: a coupler length sweep, loopbacks and loss spirals.

    The manifest is the die's port map with file and channel columns added, or just the columns
    file, channel, port (bar or cross) and length_um. It needs no platform.
    """
    from photonic_qcn.calibration.manifest import files_of
    from photonic_qcn.calibration.structures import fit_structures

    require_distinct(report, *files_of(manifest))
    found = fit_structures(manifest, wavelength_nm, window_nm)
    if report:
        from photonic_qcn.report.calibration_sections import structures_section
        from photonic_qcn.report.page import write_page

        write_page(report, f"Test structures in {manifest.name}", [structures_section(found)])
    emit(found.summary(), "\n".join([aligned(found.facts()), *found.notes]), as_json)


def _details(result: "Refit") -> list[str]:
    """The couplings or hoppings beside the designed ones, then the caveats."""
    from textwrap import fill

    from photonic_qcn.calibration.estimates import ESTIMATE_HEADER

    names = ["network"] if "network" in result.estimates else ["couplings", "propagation constants"]
    parts = []
    for name in names:
        table = result.estimates[name]
        shown = sorted(table, key=lambda one: one.name.startswith("energy"))[:_MOST_PRINTED]
        title = name.capitalize() + (f" ({table[0].unit})" if table[0].unit else "")
        rows = [(title, *ESTIMATE_HEADER[1:]), *(one.cells() for one in shown)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if len(table) > len(shown):
            lines.append(f"… and {len(table) - len(shown)} more, in --json and --report")
        parts.append("\n".join(lines))
    for title, sentences in (("Notes", result.notes), ("Ambiguities", result.ambiguities)):
        if sentences:
            items = (
                fill(one, 100, initial_indent="- ", subsequent_indent="  ") for one in sentences
            )
            parts.append("\n".join([title, *items]))
    return parts
