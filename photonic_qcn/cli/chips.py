"""`pqcn run`, `design`, `export`, `verify` and `platform`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from photonic_qcn.cli import options
from photonic_qcn.cli.app import (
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
from photonic_qcn.cli.options import Delimiter, HeaderRow
from photonic_qcn.files.outputs import Outputs

_SOURCE = typer.Argument(metavar="CHIP|RECIPE", help="A saved chip, or a die's recipe (.toml).")

commands = typer.Typer(help="List, copy and build platforms.", no_args_is_help=True)


@app.command()
def run(
    data: DataArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write to.")] = Path("out"),
    label: LabelOption = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    model: options.Model = "qcn",
    hidden: options.Hidden = None,
    components: options.Components = None,
    encoding: options.Encoding = None,
    training: options.Training = "gradient",
    topology: options.Topology = None,
    dephasing: options.Dephasing = 0.0,
    degree: options.Degree = None,
    test_share: options.TestShare = 0.25,
    platform: options.Platform = "sin300",
    method: options.Method = "effects",
    for_yield: options.ForYield = True,
    mismatch_nm: options.Spread = None,
    max_guides: options.MaxGuides = None,
    max_length_um: options.MaxLength = 12_000,
    inputs: Annotated[
        Literal["tunable", "facet"] | None,
        typer.Option(
            help="One laser and heaters, or edge couplers and no metal. [default: tunable]"
        ),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train, design, draw and verify a chip for a table.

    Writes model.json, chip.json, chip.gds and report.html, and prints the held-out accuracy of
    the network beside that of the polygons read back from the GDS.
    """
    from photonic_qcn import workflow
    from photonic_qcn.models.datasets import load_dataset

    require_distinct([out / name for name in workflow.OWN_FILES], data, platform)
    dataset = load_dataset(
        data,
        label,
        ignore or (),
        keep=keep or (),
        allow_complex=encoding == "raw",
        delimiter=delimiter,
        header_row=header_row,
    )
    estimator = options.make_model(
        model,
        seed,
        components,
        n_hidden=hidden,
        encoding=encoding,
        training=training,
        topology=topology,
        dephasing=dephasing,
        degree=degree,
    )
    result = workflow.run(
        dataset,
        out,
        model=estimator,
        platform=platform,
        test_share=test_share,
        seed=seed,
        variation=options.make_variation(platform, mismatch_nm=mismatch_nm),
        die={"inputs": inputs},
        overwrite=overwrite,
        method=method,
        for_yield=for_yield,
        max_guides=max_guides,
        max_length_um=max_length_um,
    )
    summary = {
        "network_accuracy": result.model_accuracy,
        "chip_accuracy": result.chip_accuracy,
        "agreement": result.agreement,
        "yield": result.study.fabrication and vars(result.study.fabrication.passing),
        "yield_untrimmed": result.study.untrimmed and vars(result.study.untrimmed.passing),
        "warnings": result.assessment.warnings(),
        "notes": dataset.notes,
        "label_column": dataset.label_name,
        "ignored": dataset.ignored,
        "class_counts": dataset.class_counts(),
        "held_out_rows": len(result.held_out.rows),
        "guides": result.chip.n_guides,
        "length_um": result.chip.length_um,
        "folder": out,
    }
    emit(summary, aligned([*result.facts(), ("Report", str(out / "report.html"))]), as_json)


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
    from photonic_qcn.chip.sites import site_table
    from photonic_qcn.cli.samples import samples_for
    from photonic_qcn.lab.lab_work import require_no_lab_work
    from photonic_qcn.synthesis import designer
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
        from photonic_qcn.report.chip import plot_profile
        from photonic_qcn.report.page import save_figure

        with outputs.file(plot) as scratch:
            save_figure(plot_profile(chip), scratch)
    summary = {"guides": chip.n_guides, "length_um": chip.length_um, "chip": out}
    facts = [("Array", chip.describe()), ("Matches", chip.match.describe()), ("Chip", str(out))]
    emit(summary | chip.match.model_dump(exclude={"offset"}), aligned(facts), as_json)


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
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a complete die, once it has been read back and checked.

    Beside it go its port map, loss budget, input stage, layer properties and preview.
    """
    from photonic_qcn.files.atomic import checked_path
    from photonic_qcn.layout import export as writing
    from photonic_qcn.layout.ports import Sidecars
    from photonic_qcn.workflow import load

    out = out or checked_path(source).with_suffix(".gds")
    require_distinct([out], source, coupler_gds)
    if preview and profile != "array":
        Outputs("export", overwrite).require_replaceable(Sidecars(out).preview)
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
            written = writing.export_recipe(source, out, overwrite=overwrite, **options)
        else:
            written = writing.export_chip(load(source, "chip"), out, overwrite=overwrite, **options)
    except writing.RejectedLayout as rejected:
        print(*(f"violation: {text}" for text in rejected.violations), sep="\n", file=sys.stderr)
        raise
    files = list(written.files)
    if preview and written.size_um:
        from photonic_qcn.report.die import save_preview

        files.append(save_preview(written, overwrite=overwrite))
    facts = [
        *written.facts(),
        ("Read back", f"no violations; {written.describe()}"),
        ("Wrote", ", ".join([str(out), *(file.name for file in files[1:])])),
    ]
    losses = {device: budget.total_db for device, budget in written.budgets.items()}
    summary = {"layout": out, "files": files, "die_um": written.size_um, "loss_db": losses}
    note = f"\n{writing.ESTIMATES_NOTE}" if losses else ""
    emit(summary | written.figures(), aligned(facts) + note, as_json)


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
    delimiter: Delimiter = None,
    header_row: HeaderRow = None,
    markers: Annotated[
        Path | None, typer.Option(help="Write the violations as KLayout markers (.lyrdb).")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Reread a layout, check its rules and connections, and simulate its polygons.

    Give the chip or recipe, the layout, or both. The exit status is 1 if there is a violation.
    """
    from photonic_qcn.layout import recipe
    from photonic_qcn.layout.checks import drc, verification
    from photonic_qcn.layout.conventions import PDK
    from photonic_qcn.workflow import load

    source, layout = _source_and_layout(first, second)
    require_distinct([markers], source, layout, data)
    outputs = Outputs("export", overwrite)  # a rejected export writes the same markers
    outputs.require_replaceable(markers)
    if _is_recipe(source):
        designs, options = recipe.read_recipe(source)
    else:
        designs, options = [recipe.Design(load(source, "chip"))], recipe.DieOptions()
    chip = min(designs, key=lambda design: design.array).chip
    found = verification.verify_designs(PDK.of(chip.platform, options.conventions), designs, layout)
    if markers:
        with outputs.file(markers) as scratch:
            drc.write_markers(scratch, found.findings, found.top_cell)
    shares = {}
    if data and found.transfer_matrix is not None:
        from photonic_qcn.cli.samples import samples_for

        samples = samples_for(chip, data, label, delimiter=delimiter, header_row=header_row)
        shares = _label_shares(chip, found.transfer_matrix, samples)
    facts = found.facts()
    facts += [(name.title(), f"{share:.1%}") for name, share in shares.items() if share is not None]
    note = verification.SHARED_MODEL_NOTE
    summary = {"violations": found.violations, "unchecked": found.unchecked, **found.figures()}
    emit(summary | shares | {"note": note}, f"{aligned(facts)}\n{note}", as_json)
    raise typer.Exit(not found.passed)


def _label_shares(chip: Any, transfer: Any, samples: Any) -> dict[str, Any]:
    """How often this transfer matrix gives a table's rows the model's label, and their own."""
    from photonic_qcn.cli.samples import accuracy_of

    predicted = chip.predict(samples.rows, transfer)
    return {
        "agreement": (predicted == chip.target.predict(samples.rows)).mean(),
        "accuracy": accuracy_of(predicted, samples),
    }


def _is_recipe(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _die_size(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*[x×]\s*(\d+\.?\d*)\s*", text, re.IGNORECASE)):
        raise ValueError(f"--die-um is a width and a height such as 3000x2500, got {text!r}")
    return float(match[1]), float(match[2])


def _source_and_layout(first: Path, second: Path | None) -> tuple[Path, Path]:
    """The two files in either order; one that is not given is looked for beside the other."""
    from photonic_qcn.files.atomic import checked_path

    given = [checked_path(path) for path in (first, second) if path]
    sources = [path for path in given if path.suffix.lower() in (".json", ".toml")]
    layouts = [path for path in given if path not in sources]
    if len(sources) > 1 or len(layouts) > 1:
        raise ValueError(f"give one chip or recipe and one layout, not {first} and {second}")

    def pick(candidates: list[Path], *endings: str) -> Path:
        beside = [first.with_suffix(ending) for ending in endings]
        return [*candidates, *filter(Path.is_file, beside), *beside][0]

    return pick(sources, ".json", ".toml"), pick(layouts, ".gds", ".oas")


app.add_typer(commands, name="platform")


@commands.command("list")
def list_platforms(as_json: JsonOption = False) -> None:
    """Name the built-in platforms."""
    from photonic_qcn.waveguides.platform import built_in_platforms, load_platform

    found = {name: load_platform(name).process.description for name in built_in_platforms()}
    emit(found, aligned(list(found.items())), as_json)


@commands.command()
def new(
    file: Annotated[Path, typer.Argument(help="The TOML file to create.")],
    like: Annotated[str, typer.Option(help="The built-in platform to start from.")] = "sin300",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Start a platform file of your own from a built-in one."""
    from photonic_qcn.files.atomic import write_text
    from photonic_qcn.waveguides.platform import built_in_platforms

    templates = built_in_platforms()
    if like not in templates:
        raise ValueError(f"there is no platform {like}; give {' or '.join(templates)}")
    text = templates[like].read_text(encoding="utf-8")
    with Outputs("platform new", overwrite).file(file) as scratch:
        write_text(scratch, text.replace(f'name = "{like}"', f'name = "my-{like}"', 1))
    emit({"platform": file}, f"Edit {file}, then run: pqcn platform build {file}", as_json)


@commands.command()
def build(
    file: Annotated[Path, typer.Argument(help="The platform's TOML file.")],
    jobs: Annotated[int, typer.Option(help="Worker processes; -1 uses every core.")] = -1,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make a stack's coupling tables with the mode solver.

    It takes a few minutes, and writes the tables beside the file. A stack that the coupling
    model cannot hold is refused, with the widths or gaps to change.
    """
    from photonic_qcn.files.documents import read_toml
    from photonic_qcn.waveguides.platform import build_platform, tables_path
    from photonic_qcn.waveguides.process import Process, require_consistent_materials
    from photonic_qcn.waveguides.validity import count_te_modes

    process = read_toml(file, Process)
    require_consistent_materials(process)
    n_modes = count_te_modes(process)
    if not as_json:  # said first, so that it also stands above a refusal
        width_um = process.array.max_width_um
        print(f"TE modes in the widest guide ({width_um:g} µm): {n_modes}", flush=True)
    errors = build_platform(file, n_jobs=jobs, overwrite=overwrite).tables.errors
    facts = [(f"Largest {name} error", f"{error:.1e} rad/µm") for name, error in errors.items()]
    written = tables_path(file)
    emit(
        {"tables": written, "te_modes": n_modes, "errors_per_um": errors},
        aligned([*facts, ("Tables", str(written))]),
        as_json,
    )
