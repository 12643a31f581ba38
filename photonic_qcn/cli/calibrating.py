"""`pqcn calibrate` and `pqcn structures`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from photonic_qcn.cli import options
from photonic_qcn.cli.app import (
    JsonOption,
    LabelOption,
    OverwriteOption,
    SeedOption,
    aligned,
    app,
    emit,
    require_distinct,
)
from photonic_qcn.cli.lab import SubjectArgument, UnitOption
from photonic_qcn.files.outputs import Outputs

ReportOption = Annotated[Path | None, typer.Option(help="Also write an HTML report.")]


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
    from photonic_qcn.calibration.manifest import files_of
    from photonic_qcn.chip.platform import tables_path
    from photonic_qcn.cli.samples import samples_for
    from photonic_qcn.report.calibration_text import details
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
            from photonic_qcn.report.calibration_sections import write_refusal_report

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
    from photonic_qcn.calibration.manifest import files_of
    from photonic_qcn.calibration.structures import fit_structures

    require_distinct([report], *files_of(manifest, delimiter=delimiter, header_row=header_row))
    found = fit_structures(
        manifest, wavelength_nm, window_nm, unit=unit, delimiter=delimiter, header_row=header_row
    )
    if report:
        from photonic_qcn.report.calibration_sections import write_structures_report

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
            from photonic_qcn.report.calibration_sections import write_calibration_report

            write_calibration_report(stack.enter_context(outputs.file(report)), result)
        (result.chip if hasattr(result, "chip") else result.network).save(
            stack.enter_context(outputs.file(out))
        )
