"""The optional dependencies, which are imported only when they are used."""

from importlib.util import find_spec
from typing import Literal


def require_extra(name: Literal["gdsfactory", "sax"]) -> None:
    """Say how to install an optional package, if it is missing."""
    if find_spec(name) is None:
        raise ModuleNotFoundError(
            f"this needs {name}, which is optional; install it with "
            f"`pip install '.[{name}]'` in photonic-qcn's folder",
            name=name,
        )
