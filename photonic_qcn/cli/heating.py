"""`pqcn settings` and `pqcn heaters`: the input stage."""

import sys
from pathlib import Path
from typing import Annotated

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
from photonic_qcn.cli.lab import StageOption, UnitOption
from photonic_qcn.files.outputs import Outputs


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
    from photonic_qcn.calibration.settings_table import probe_settings, row_settings
    from photonic_qcn.cli.samples import samples_for, warn_if_unlike_model
    from photonic_qcn.files.table import read_table, table_text, write_table
    from photonic_qcn.layout.stage_choice import chip_and_stage, stage_for_settings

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


heaters = typer.Typer(
    help="Calibrate a die's heaters from its output intensities.", no_args_is_help=True
)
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
    from photonic_qcn.calibration.heaters_tables import heater_columns
    from photonic_qcn.calibration.power_columns import blank_powers, output_columns, write_simulated
    from photonic_qcn.calibration.rehearsal import heated_readings
    from photonic_qcn.calibration.virtual import VirtualLab
    from photonic_qcn.files.table import write_table
    from photonic_qcn.layout.stage_choice import chip_and_stage, drawn_stage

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
    from photonic_qcn.calibration.heaters_tables import read_heater_probes
    from photonic_qcn.layout.stage_choice import chip_and_stage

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
