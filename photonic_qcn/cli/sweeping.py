"""`pqcn tolerance`."""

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
    from photonic_qcn.report.tolerance_sections import write_tolerance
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
    from photonic_qcn.layout.companions import Companions
    from photonic_qcn.layout.settings import chip_fingerprint, load_stage

    path = Companions(file).stage()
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
