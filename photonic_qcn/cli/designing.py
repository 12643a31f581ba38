"""`pqcn design`."""

from pathlib import Path
from typing import Annotated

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
from photonic_qcn.files.outputs import Outputs


@app.command()
def design(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model or network.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The chip to write.")] = Path(
        "chip.json"
    ),
    data: Annotated[
        str | None, typer.Option(help="The training table. With it the chip is much smaller.")
    ] = None,
    label: LabelOption = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    platform: options.Platform = "sin300",
    method: options.Method = "effects",
    for_yield: options.ForYield = True,
    mismatch_nm: options.Spread = None,
    max_guides: options.MaxGuides = None,
    max_length_um: options.MaxLength = 12_000,
    profile: Annotated[
        Path | None, typer.Option(help="Also write couplings and propagation constants as CSV.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Also plot them (.png, .pdf or .svg).")] = None,
    sites: Annotated[
        Path | None,
        typer.Option(
            help="First write what one guide per site would need, as CSV, for any network."
        ),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Design the waveguide array for a trained model."""
    from photonic_qcn.calibration.lab_work import require_no_lab_work
    from photonic_qcn.chip import designer
    from photonic_qcn.chip.sites import site_table
    from photonic_qcn.cli.samples import samples_for
    from photonic_qcn.workflow import MODEL_KINDS, load

    require_distinct([out, profile, plot, sites], model, data, platform)
    outputs = Outputs("design", overwrite)
    outputs.require_replaceable(out, profile, plot, sites)
    if not overwrite:
        require_no_lab_work(out)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--plot {plot} must end in .png, .pdf or .svg")
    trained = load(model, *MODEL_KINDS)
    if sites:
        with outputs.file(sites) as scratch:
            site_table(trained, platform).write_csv(scratch)
    samples = (
        samples_for(trained, data, label, delimiter=delimiter, header_row=header_row)
        if data
        else None
    )
    chip = designer.design(
        trained,
        platform,
        X=samples.rows if samples else None,
        method=method,
        for_yield=for_yield,
        variation=options.make_variation(platform, mismatch_nm=mismatch_nm),
        max_guides=max_guides,
        max_length_um=max_length_um,
        random_state=seed,
    )
    with outputs.file(out) as scratch:
        chip.save(scratch)
    if profile:
        with outputs.file(profile) as scratch:
            chip.profile().write_csv(scratch)
    if plot:
        from photonic_qcn.report.canvas import save_figure
        from photonic_qcn.report.chip_plots import plot_profile

        with outputs.file(plot) as scratch:
            save_figure(plot_profile(chip), scratch)
    summary = {"guides": chip.n_guides, "length_um": chip.length_um, "chip": out}
    facts = [("Array", chip.describe()), ("Matches", chip.match.describe()), ("Chip", str(out))]
    emit(summary | chip.match.model_dump(exclude={"offset"}), aligned(facts), as_json)
