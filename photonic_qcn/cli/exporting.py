"""`pqcn export` and `pqcn verify`."""

from pathlib import Path
from typing import Annotated

import typer

from photonic_qcn.cli.app import (
    ChipArgument,
    JsonOption,
    LabelOption,
    aligned,
    app,
    emit,
    require_distinct,
)


@app.command()
def export(
    chip: ChipArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The layout to write.")] = Path(
        "chip.gds"
    ),
    as_json: JsonOption = False,
) -> None:
    """Write a chip's layout, once it has been read back and checked."""
    from photonic_qcn.layout.export import export_chip
    from photonic_qcn.workflow import load

    require_distinct(out, chip)
    export_chip(load(chip, "chip"), out)
    emit({"layout": out}, f"Wrote {out}; no violations", as_json)


@app.command()
def verify(
    first: Annotated[Path, typer.Argument(metavar="CHIP", help="A saved chip.")],
    second: Annotated[
        Path | None, typer.Argument(metavar="[LAYOUT]", help="Its layout. [default: beside it]")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="Also classify this table with the polygons.")
    ] = None,
    label: LabelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Reread a layout, check its rules, and simulate its polygons.

    Give the chip, the layout, or both. The exit status is 1 if there is a violation.
    """
    from photonic_qcn.layout import verification
    from photonic_qcn.workflow import load

    given = [path for path in (first, second) if path]
    chip_path = next((p for p in given if p.suffix.lower() == ".json"), first.with_suffix(".json"))
    layout = next((path for path in given if path != chip_path), first.with_suffix(".gds"))
    chip = load(chip_path, "chip")
    found = verification.verify(chip, layout)
    summary = {name: value for name, value in vars(found).items() if name != "transfer_matrix"}
    facts = [("Violation", violation) for violation in found.violations] or [
        ("Rules", "no violations")
    ]
    if found.transfer_matrix is not None:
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
