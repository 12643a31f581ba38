"""Clearing away what an earlier export left and a new one has outdated.

A file is removed only if it is recognisably an export's own and holds no work from the lab.
"""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from photonic_qcn.layout.companions import Companions, exported_arrays
from photonic_qcn.layout.gds_files import LIBRARY_NAME
from photonic_qcn.layout.settings import load_stage
from photonic_qcn.layout.viewing import LAYER_COLOURS

_HEAD_BYTES = 256  # every mark that is looked for lies within these


def outdated_files(layout: Path, rewritten: Collection[Path]) -> list[Path]:
    """The files to remove once an export to `layout` has written `rewritten`.

    Ask before the export's files move in: the old port map names the old input stages.
    """
    beside = Companions(layout)
    recognisers: dict[Path, Callable[[Path], bool]] = {
        beside.rejected: _is_rejected_layout,
        beside.markers: lambda path: _is_rejected_layout(beside.rejected) and _is_markers(path),
    }
    # A bare array has no such files, and those beside it may be a die's in the other format.
    if beside.ports in rewritten or not any(twin.exists() for twin in beside.other_formats):
        recognisers[beside.preview] = _is_preview
    if beside.ports in rewritten:
        recognisers |= {beside.stage(array): _is_drawn_stage for array in exported_arrays(layout)}
    return [
        path
        for path, is_own in recognisers.items()
        if path not in rewritten and path.is_file() and is_own(path)
    ]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _is_rejected_layout(path: Path) -> bool:
    """OASIS has no library name, so there the file's own name has to do."""
    head = _head(path) if path.is_file() else b""
    return LIBRARY_NAME.encode() in head or head.startswith(b"%SEMI-OASIS")


def _is_markers(path: Path) -> bool:
    """A foundry's rule deck names itself as the generator, and an export names none."""
    return b"<generator/>" in _head(path)


def _is_preview(path: Path) -> bool:
    """A Matplotlib picture that shows the guides' colour, which no other plot uses."""
    if b"Matplotlib" not in _head(path):
        return False
    from matplotlib.image import imread  # slow to import

    try:
        pixels = np.rint(255 * imread(path)[..., :3])
    except (OSError, SyntaxError):  # Pillow's two ways to say that a PNG is broken
        return False
    return bool((pixels == list(bytes.fromhex(LAYER_COLOURS["waveguide"][1:]))).all(axis=-1).any())


def _is_drawn_stage(path: Path) -> bool:
    try:
        return not load_stage(path).calibrated
    except ValueError:
        return False
