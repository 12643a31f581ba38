"""Importing The Walrus, and Strawberry Fields 0.23 on current SciPy and setuptools.

The second asks for two names that no longer exist. They are lent for the import and taken back.
"""

import sys
import warnings
from functools import cache
from importlib.resources import files
from types import ModuleType
from typing import Any

from photonic_qcn import lazy
from photonic_qcn.solver.compiling import cache_folder_for


def _resource_filename(package: str, name: str) -> str:
    return str(files(package) / name)


@cache
def the_walrus() -> Any:
    """The `thewalrus` module, whose import fails unless numba has a folder to write to."""
    with cache_folder_for("thewalrus"):
        import thewalrus
    return thewalrus


@cache
def strawberry_fields() -> Any:
    """The `strawberryfields` module."""
    the_walrus()
    resources = ModuleType("pkg_resources")
    vars(resources)["resource_filename"] = _resource_filename
    lent = [
        (space, name, value)
        for space, name, value in (
            (sys.modules, "pkg_resources", resources),
            (vars(lazy.scipy.integrate), "simps", lazy.scipy.integrate.simpson),
        )
        if name not in space
    ]
    format_warning = warnings.formatwarning
    try:
        for space, name, value in lent:
            space[name] = value
        with warnings.catch_warnings(action="ignore"):
            import strawberryfields
    finally:
        for space, name, _ in lent:
            del space[name]
        warnings.formatwarning = format_warning
    return strawberryfields
