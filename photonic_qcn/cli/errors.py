"""The library's errors in the command line's terms.

The library names a keyword as `max_guides=`, `overwrite=True` or `inputs='facet'`, and a function
as `build_platform()`. Here they become --max-guides, --overwrite, --inputs facet and the command.
"""

import re
from collections.abc import Iterator

import typer

_FLAGS = {"X": "--data", "n_components": "--components", "n_hidden": "--hidden", "n_jobs": "--jobs"}
_COMMANDS = {"build_platform": "platform build", "site_table": "design --sites"}
_KEYWORD = re.compile(r"(?<![\w'\"/.-])(\w+)=(True\b|'[\w-]+'|\d+(?:\.\d+)?)?")


def in_command_terms(message: str, app: typer.Typer) -> str:
    """One line, with each keyword that a command has written as its flag."""
    flags = set(_flags_of(typer.main.get_command(app)))

    def as_flag(keyword: re.Match[str]) -> str:
        name, value = keyword.groups()
        flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
        if flag not in flags:
            return keyword[0]
        return flag if value in (None, "True") else " ".join([flag, value.strip("'")])

    for function, command in _COMMANDS.items():
        message = message.replace(f"{function}()", f"`pqcn {command}`")
    return _KEYWORD.sub(as_flag, " ".join(message.split()))


def _flags_of(command: object) -> Iterator[str]:
    for parameter in getattr(command, "params", ()):
        yield from parameter.opts
    for subcommand in getattr(command, "commands", {}).values():
        yield from _flags_of(subcommand)
