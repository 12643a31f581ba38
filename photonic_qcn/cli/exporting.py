"""`pqcn export`, `pqcn verify`, `pqcn settings` and `pqcn heaters`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from photonic_qcn.cli.app import (
    ChipArgument,
    DataArgument,
    JsonOption,
    LabelOption,
    SeedOption,
    aligned,
    app,
    emit,
    require_distinct,
)

_FIGURES = ("power_error", "min_width_um", "min_gap_um", "min_radius_um", "fidelity")
_SOURCE = typer.Argument(metavar="CHIP|RECIPE", help="A saved chip, or a die's recipe (.toml).")

UnitOption = Annotated[
    str | None, typer.Option(help="W, mW, uW, nW, dBm, dB or counts, if the table does not say.")
]
StageOption = Annotated[
    Path | None,
    typer.Option(
        help="The input stage, as `export` or `heaters fit` wrote it. "
        "[default: CHIP.stage.json, or else the default die's]"
    ),
]


@app.command()
def export(
    source: Annotated[Path, _SOURCE],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The layout, .gds or .oas. [default: beside the source]"),
    ] = None,
    inputs: Annotated[
        Literal["tunable", "facet"] | None,
        typer.Option(
            help="One laser and heaters, or edge couplers and no metal. [default: tunable]"
        ),
    ] = None,
    couplers: Annotated[
        Literal["grating", "edge"] | None,
        typer.Option(help="The fibre couplers. [default: grating; edge with facet inputs]"),
    ] = None,
    profile: Annotated[
        Literal["die", "openebl", "array"] | None,
        typer.Option(help="A whole die, single-input tests for openEBL, or the guides alone."),
    ] = None,
    die_um: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="[default: the foundry's design area, or what is needed]"),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Names the top cell; CORNERSTONE wants your institution.")
    ] = None,
    coupler_gds: Annotated[
        Path | None, typer.Option(help="A file that holds the foundry's own fibre coupler.")
    ] = None,
    coupler_cell: Annotated[str | None, typer.Option(help="That coupler's cell.")] = None,
    test_structures: Annotated[
        bool | None, typer.Option(help="Loopback, coupler sweep and spirals. [default: with]")
    ] = None,
    preview: Annotated[bool, typer.Option(help="Also draw the die as a PNG.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Write a complete die, once it has been read back and checked.

    Beside it go its port map, loss budget, input stage, layer properties and preview.
    """
    from photonic_qcn.layout import export as writing
    from photonic_qcn.workflow import load

    out = out or source.with_suffix(".gds")
    require_distinct(out, source, coupler_gds)
    given: dict[str, Any] = {
        "inputs": inputs,
        "couplers": couplers,
        "profile": profile,
        "die_um": die_um and _die_size(die_um),
        "name": name,
        "coupler_gds": coupler_gds,
        "coupler_cell": coupler_cell,
        "test_structures": test_structures,
    }
    options = {option: value for option, value in given.items() if value is not None}
    try:
        if _is_recipe(source):
            written = writing.export_recipe(source, out, **options)
        else:
            written = writing.export_chip(load(source, "chip"), out, **options)
    except writing.RejectedLayout as rejected:
        print(*(f"violation: {text}" for text in rejected.violations), sep="\n", file=sys.stderr)
        raise
    files = list(written.files)
    if preview and written.size_um:
        from photonic_qcn.report.die_preview import save_preview

        files.append(save_preview(written))
    facts = [
        *written.facts(),
        ("Read back", f"no violations; {written.describe()}"),
        ("Wrote", ", ".join([str(out), *(file.name for file in files[1:])])),
    ]
    losses = {device: budget.total_db for device, budget in written.budgets.items()}
    summary = {"layout": out, "files": files, "die_um": written.size_um, "loss_db": losses}
    note = f"\n{writing.ESTIMATES_NOTE}" if losses else ""
    emit(summary | {n: getattr(written, n) for n in _FIGURES}, aligned(facts) + note, as_json)


@app.command()
def verify(
    first: Annotated[Path, _SOURCE],
    second: Annotated[
        Path | None, typer.Argument(metavar="[LAYOUT]", help="Its layout. [default: beside it]")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="Also classify this table with the polygons.")
    ] = None,
    label: LabelOption = None,
    markers: Annotated[
        Path | None, typer.Option(help="Write the violations as KLayout markers (.lyrdb).")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Reread a layout, check its rules and connections, and simulate its polygons.

    Give the chip or recipe, the layout, or both. The exit status is 1 if there is a violation.
    """
    from photonic_qcn.layout import recipe, verification, viewing
    from photonic_qcn.layout.conventions import Kit
    from photonic_qcn.workflow import load

    source, layout = _source_and_layout(first, second)
    require_distinct(markers, source, layout, data)
    if _is_recipe(source):
        designs, options = recipe.read_recipe(source)
    else:
        designs, options = [recipe.Design(load(source, "chip"))], recipe.DieOptions()
    chip = min(designs, key=lambda design: design.array).chip
    found = verification.verify_designs(Kit.of(chip.platform, options.conventions), designs, layout)
    if markers:
        viewing.write_markers(markers, found.findings, found.top_cell)
    summary = {name: getattr(found, name) for name in ("violations", "unchecked", *_FIGURES)}
    facts = [("Violation", text) for text in found.violations] or [("Rules", "no violations")]
    facts += [("Not checked", text) for text in found.unchecked]
    if found.power_error is not None:
        facts.append(("Measured", found.describe()))
        facts.append(
            ("Class powers", f"within {found.power_error:.1g} of the chip's, for any state")
        )
        if data:
            from photonic_qcn.cli.samples import accuracy_of, samples_for

            samples = samples_for(chip, data, label)
            predicted = chip.predict(samples.rows, found.transfer_matrix)
            summary["agreement"] = (predicted == chip.target.predict(samples.rows)).mean()
            summary["accuracy"] = accuracy_of(predicted, samples)
            shares = {name: summary[name] for name in ("agreement", "accuracy")}
            facts += [
                (n.title(), f"{share:.1%}") for n, share in shares.items() if share is not None
            ]
    note = verification.SHARED_MODEL_NOTE
    emit(summary | {"note": note}, f"{aligned(facts)}\n{note}", as_json)
    raise typer.Exit(not found.passed)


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
    as_json: JsonOption = False,
) -> None:
    """Give each heater's phase and power for each sample; for facets, the light to launch.

    Fill in the table's out_j columns, and give it to `calibrate` (--probes) or `predict`.
    """
    import numpy as np

    from photonic_qcn.calibration.heaters_tables import delivered, read_states, settings_columns
    from photonic_qcn.calibration.power_columns import output_columns, require_no_measurements
    from photonic_qcn.files.table import table_text, write_table
    from photonic_qcn.layout.stage_choice import chip_and_stage, stage_for_settings

    require_distinct(out, chip, data, stage)
    require_no_measurements(out)
    loaded, found, origin = chip_and_stage(chip, stage)
    found = stage_for_settings(loaded, found, origin, probes=probes)
    if probes:
        plan = read_states(data, found, loaded.platform.process.wavelength_um)
        states = plan.amplitudes
        rest = delivered(found, plan).columns(np.full((len(states), loaded.n_guides), np.nan))
    else:
        from photonic_qcn.cli.samples import samples_for

        samples = samples_for(loaded, data, label)
        states = loaded.input_amplitudes(samples.rows)
        rest = output_columns(np.full((len(states), loaded.n_guides), np.nan))
        rest |= {} if samples.labels is None else {"label": samples.labels}
    columns = settings_columns(found, states) | rest
    status = f"Calibrated, from {origin}"
    if not found.calibrated:
        remedy = "`pqcn heaters fit`" if found.heaters else "`pqcn calibrate` on superposed inputs"
        status = f"Uncalibrated, from {origin}: a fabricated die needs {remedy} first"
    summary = {"calibrated": found.calibrated, "stage": origin, "rows": len(states)}
    if out:
        write_table(out, columns)
        emit(summary | {"settings": out}, f"Wrote {len(states)} rows to {out}\n{status}", as_json)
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
    as_json: JsonOption = False,
) -> None:
    """Write heater powers to apply, with an empty column for each output to measure."""
    import numpy as np

    from photonic_qcn.calibration.heaters import heater_probes
    from photonic_qcn.calibration.heaters_tables import power_columns
    from photonic_qcn.calibration.heaters_virtual import VirtualDie
    from photonic_qcn.calibration.power_columns import (
        output_columns,
        require_no_measurements,
        write_simulated,
    )
    from photonic_qcn.calibration.virtual import VirtualLab
    from photonic_qcn.files.table import write_table
    from photonic_qcn.layout.stage_choice import chip_and_stage

    require_distinct(out, chip, stage)
    require_no_measurements(out)
    loaded, found, _ = chip_and_stage(chip, stage)
    powers = heater_probes(found, count, rng := np.random.default_rng(seed))
    columns = power_columns(found, powers)
    if virtual:
        die = VirtualDie.in_lab(VirtualLab.random(loaded, seed), found, seed)
        write_simulated(out, columns | output_columns(die.measure(powers, rng), "mW"))
    else:
        write_table(out, columns | output_columns(np.full((len(powers), loaded.n_guides), np.nan)))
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
    as_json: JsonOption = False,
) -> None:
    """Fit each heater's offset and efficiency, and each output's gain."""
    from photonic_qcn.calibration.heaters import fit_heaters
    from photonic_qcn.calibration.heaters_tables import read_heater_probes
    from photonic_qcn.calibration.power_columns import require_no_measurements
    from photonic_qcn.layout.stage_choice import chip_and_stage

    require_distinct(out, chip, measured)
    require_no_measurements(out)
    loaded, found, _ = chip_and_stage(chip, stage)
    fit = fit_heaters(loaded, found, *read_heater_probes(measured, found, loaded.n_guides, unit))
    fit.stage.save(out)
    powers = fit.stage.pi_power_mw
    facts = [
        ("Residual", f"{fit.residual:.3f} rms of the output amplitudes"),
        ("Array", f"overlaps its design by {fit.array_overlap:.3f}"),
        ("Power for π", f"{powers.min():.1f} to {powers.max():.1f} mW"),
        ("Wrote", f"{out}; give it to `pqcn settings` as --stage"),
    ]
    summary = {"residual": fit.residual, "array_overlap": fit.array_overlap, "stage": out}
    emit(summary | {"pi_power_mw": powers}, aligned(facts), as_json)


def _is_recipe(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _die_size(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*[x×]\s*(\d+\.?\d*)\s*", text, re.IGNORECASE)):
        raise ValueError(f"--die-um is a width and a height such as 3000x2500, got {text!r}")
    return float(match[1]), float(match[2])


def _source_and_layout(first: Path, second: Path | None) -> tuple[Path, Path]:
    """The two files in either order; one that is not given is looked for beside the other."""
    given = [path for path in (first, second) if path]

    def pick(candidates: list[Path], *endings: str) -> Path:
        beside = [first.with_suffix(ending) for ending in endings]
        return [*candidates, *filter(Path.is_file, beside), *beside][0]

    source = pick([p for p in given if p.suffix.lower() in (".json", ".toml")], ".json", ".toml")
    return source, pick([path for path in given if path != source], ".gds", ".oas")
