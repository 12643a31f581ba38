"""The `pqcn` application, its shared options and its output.

Command modules import the rest of the package inside their functions, so that `--help` is quick.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    help="Turn a trained quantum-transport classifier into a photonic chip. "
    "Start with: pqcn run iris -o out/",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

DataArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A CSV or Excel table, or iris, wine, breast_cancer or digits."
    ),
]
ChipArgument = Annotated[Path, typer.Argument(metavar="CHIP", help="A saved chip.")]
ModelOrChipArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A saved model or chip.")]
LabelOption = Annotated[str | None, typer.Option(help="The column that holds the classes.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Seed of every random choice.")]
OverwriteOption = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace files that are not this command's unedited output."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def emit(summary: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print a command's result, for a program or for a person."""
    print(_json(summary) if as_json else text)


def _json(summary: Mapping[str, Any]) -> str:
    # NaN and infinity are not JSON, so they become null.
    plain = json.loads(json.dumps(summary, default=_plain), parse_constant=lambda _: None)
    return json.dumps(plain, indent=1)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def aligned(facts: Sequence[tuple[str, str]]) -> str:
    """Named facts as two columns of text."""
    width = max(len(name) for name, _ in facts)
    return "\n".join(f"{name:<{width}}  {value}" for name, value in facts)


def require_distinct(outputs: Sequence[Path | None], *inputs: Path | str | None) -> None:
    """Refuse to write over a file that the command reads, or also writes."""
    taken = {Path(source).resolve() for source in inputs if source}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise ValueError(f"{output} is named twice, and would be lost; write to another file")
        taken.add(output.resolve())
