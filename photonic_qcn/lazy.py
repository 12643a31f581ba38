"""The one way to put off an import: the package's internal names, and slow libraries.

Importing the whole package takes seconds, and a command needs a small part of it. So code says
`pq.design` for a public name, `lazy.open_table` for any other and `lazy.scipy.linalg` for a
library, and pays only for what it reaches. To add a name, add its import to lazy.pyi, which the
type checker also reads.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_LIBRARIES = (
    "charset_normalizer",
    "distributed",
    "h5py",
    "numba",
    "openpyxl",
    "pandas",
    "psutil",
    "scipy",
    "sklearn",
    "skrf",
)
_own_name, _, _ = lazy_loader.attach_stub("photonic_qcn", __file__)
np = lazy_loader.load("numpy")


def __getattr__(name: str) -> Any:
    if name not in _LIBRARIES:
        return _own_name(name)
    globals()[name] = import_module(name)
    return globals()[name]
