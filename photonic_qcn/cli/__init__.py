"""Thin commands over the package."""

import atexit
import gc
import io
import sys
from importlib import import_module

from photonic_qcn.cli.app import app
from photonic_qcn.cli.errors import in_command_terms

# In the order that --help lists their commands.
for _topic in ("chips", "platforms", "models", "simulation", "lab"):
    import_module(f"{__name__}.{_topic}")


def main() -> None:
    """Run `pqcn`. Bad input ends in one line on standard error and exit status 1."""
    # Imports make many objects and no garbage. Searching them, also at exit, took a fifth of a
    # short command. Compiling makes more still.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has a µ
    try:
        app(prog_name="pqcn")
    except (ValueError, OSError, MemoryError) as error:
        reason = in_command_terms(" ".join(str(error).split()))
        sys.exit(f"error: {reason or 'out of memory; use fewer rows or a smaller model'}")
