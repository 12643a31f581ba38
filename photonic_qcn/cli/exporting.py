"""`pqcn export` and `pqcn verify`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from photonic_qcn.cli.app import (
    JsonOption,
    LabelOption,
    OverwriteOption,
    aligned,
    app,
    emit,
    require_distinct,
)
from photonic_qcn.cli.options import Delimiter, HeaderRow
from photonic_qcn.files.outputs import Outputs

_SOURCE = typer.Argument(metavar="CHIP|RECIPE", help="A saved chip, or a die's recipe (.toml).")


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
    from photonic_qcn.files.text import checked_path
    from photonic_qcn.layout import export as writing
    from photonic_qcn.layout.companions import Companions
    from photonic_qcn.workflow import load

    out = out or checked_path(source).with_suffix(".gds")
    require_distinct([out], source, coupler_gds)
    if preview and profile != "array":
        Outputs("export", overwrite).require_replaceable(Companions(out).preview)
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
        from photonic_qcn.report.die_preview import save_preview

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
    from photonic_qcn.layout import recipe, verification, viewing
    from photonic_qcn.layout.conventions import Kit
    from photonic_qcn.workflow import load

    source, layout = _source_and_layout(first, second)
    if markers:
        require_distinct([markers], source, layout, data)
    if _is_recipe(source):
        designs, options = recipe.read_recipe(source)
    else:
        designs, options = [recipe.Design(load(source, "chip"))], recipe.DieOptions()
    chip = min(designs, key=lambda design: design.array).chip
    found = verification.verify_designs(Kit.of(chip.platform, options.conventions), designs, layout)
    if markers:  # they are the ones that a rejected export writes
        with Outputs("export", overwrite).file(markers) as scratch:
            viewing.write_markers(scratch, found.findings, found.top_cell)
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
    from photonic_qcn.files.text import checked_path

    given = [checked_path(path) for path in (first, second) if path]
    sources = [path for path in given if path.suffix.lower() in (".json", ".toml")]
    layouts = [path for path in given if path not in sources]
    if len(sources) > 1 or len(layouts) > 1:
        raise ValueError(f"give one chip or recipe and one layout, not {first} and {second}")

    def pick(candidates: list[Path], *endings: str) -> Path:
        beside = [first.with_suffix(ending) for ending in endings]
        return [*candidates, *filter(Path.is_file, beside), *beside][0]

    return pick(sources, ".json", ".toml"), pick(layouts, ".gds", ".oas")
