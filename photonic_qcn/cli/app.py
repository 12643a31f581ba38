"""The `pqcn` application: how a command is declared, and how it prints its result.

Commands reach the library through `pq` and `lazy`, so that `--help` imports none of it.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path

import typer

from photonic_qcn.lazy import np

app = typer.Typer(
    help="Turn a trained quantum-transport classifier into a photonic chip. "
    "Start with: pqcn run iris -o out/",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Command = Callable[..., None]


def command(name: str | None = None, under: typer.Typer = app) -> Callable[[Command], Command]:
    """Declare a command. A parameter whose type is a dataclass stands for that class's options."""

    def declare(function: Command) -> Command:
        parameters: list[Parameter] = []
        groups: dict[str, type] = {}
        for parameter in signature(function, eval_str=True).parameters.values():
            kind = parameter.annotation
            if isinstance(kind, type) and is_dataclass(kind):
                groups[parameter.name] = kind
                parameters += signature(kind, eval_str=True).parameters.values()
            else:
                parameters.append(parameter)

        @wraps(function)
        def regrouped(**values: object) -> None:
            for group, kind in groups.items():
                values[group] = kind(**{one.name: values.pop(one.name) for one in fields(kind)})
            function(**values)

        # Typer reads the options from the signature and the annotations.
        vars(regrouped)["__signature__"] = Signature(parameters)
        regrouped.__annotations__ = {one.name: one.annotation for one in parameters}
        return under.command(name)(regrouped)

    return declare


def emit(summary: Mapping[str, object], text: str, as_json: bool) -> None:
    """Print a command's result, for a program or for a person."""
    print(_json(summary) if as_json else text)


def _json(summary: Mapping[str, object]) -> str:
    # NaN and infinity are not JSON, so they become null.
    plain = json.loads(json.dumps(summary, default=_plain), parse_constant=lambda _: None)
    return json.dumps(plain, indent=1)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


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
