"""`pqcn probes` and `pqcn virtual-lab`."""

from pathlib import Path
from typing import Annotated

import typer

from photonic_qcn.cli import options
from photonic_qcn.cli.app import (
    ChipArgument,
    JsonOption,
    LabelOption,
    OverwriteOption,
    aligned,
    app,
    emit,
    require_distinct,
)
from photonic_qcn.cli.lab import SubjectArgument
from photonic_qcn.files.outputs import Outputs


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

    from photonic_qcn.calibration.planning import plan_probes
    from photonic_qcn.calibration.power_columns import blank_powers, label_column
    from photonic_qcn.calibration.readings import Probes
    from photonic_qcn.calibration.subjects import port_counts, subject_of
    from photonic_qcn.cli.samples import samples_for, warn_if_unlike_model
    from photonic_qcn.files.table import write_table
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

    from photonic_qcn.calibration.power_columns import write_simulated
    from photonic_qcn.calibration.rehearsal import filled_in
    from photonic_qcn.calibration.virtual import VirtualLab
    from photonic_qcn.files.table import read_table
    from photonic_qcn.layout.stage_choice import drawn_stage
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
