"""The library's messages in the command line's terms.

The library names a keyword as `max_guides=`, `overwrite=True` or `inputs='facet'`, and a function
as `build_platform()`. Here they become --max-guides, --overwrite, --inputs facet and the command.
"""

import re
import sys
from functools import cache

from typer.core import TyperGroup
from typer.main import get_command

from photonic_qcn.cli.app import app

# What is not spelt alike in Python and on the command line.
_PHRASES = {
    "build_platform()": "`pqcn platform build`",
    "calibrate()": "`pqcn calibrate`",
    "design()": "`pqcn design`",
    "export_chip()": "`pqcn export`",
    "fit_structures()": "`pqcn structures`",
    "heater_probes()": "`pqcn heaters probes`",
    "plan_probes()": "`pqcn probes`",
    "row_settings()": "`pqcn settings`",
    "site_table()": "`pqcn design --sites`",
    "for_yield=False": "--no-yield",
    "loading='amplitude'": "--model iqc-ail",
    "test_structures=False": "--no-test-structures",
}
_FLAGS = {
    "X": "--data",
    "n_components": "--components",
    "n_hidden": "--hidden",
    "n_jobs": "--jobs",
    "n_sites": "--sites",
    "random_state": "--seed",
    "wavelengths_nm": "--wavelength-nm",
}
_KEYWORD = re.compile(
    r"""(?<![\w'"/.-])(?P<name>\w+)=(?:True\b|'(?P<word>[\w-]+)'|(?P<value>\d+(?:\.\d+)?|(?=')))?
    | ^(?P<checked>[a-z]+(?:_[a-z]+)+)(?=\ must\ )  # as in "max_guides must be from 2"
    """,
    re.VERBOSE,
)


def in_command_terms(message: str) -> str:
    """The message with each function as its command, and each keyword as its flag."""
    for python, shell in _PHRASES.items():
        message = re.sub(rf"(?<![\w.])`?{re.escape(python)}`?", shell, message)
    return _KEYWORD.sub(_as_flag, message)


def _as_flag(keyword: re.Match[str]) -> str:
    name, value = keyword["name"] or keyword["checked"], keyword["word"] or keyword["value"]
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    is_users_text = keyword["name"] and any(keyword[0] in typed for typed in _typed_values())
    if is_users_text or flag not in _flags():
        return keyword[0]
    return flag if value is None else f"{flag} {value}"


def _typed_values() -> list[str]:
    """The files and names on the command line, such as a folder called seed=3."""
    return [word.split("=", 1)[-1] if word.startswith("--") else word for word in sys.argv[1:]]


@cache
def _flags() -> set[str]:
    commands = [get_command(app)]
    for command in commands:
        if isinstance(command, TyperGroup):
            commands.extend(command.commands.values())
    return {flag for command in commands for option in command.params for flag in option.opts}
