"""Reading and writing GDS and OASIS files.

gdstk needs two precautions. On Windows it cannot open a path with letters outside ASCII
(heitzmann/gdstk#292). Everywhere, it carries on without a word when the disk is full.
"""

import gzip
import re
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from datetime import datetime
from pathlib import Path

import gdstk
import klayout.db as kdb

from photonic_qcn.files.atomic import PathLike, checked_path

LIBRARY_NAME = "photonic-qcn"
_TIMESTAMP = datetime(2000, 1, 1)  # fixed, so that the same die gives the same bytes
_HEADER_RECORD, _ENDLIB_RECORD = b"\x00\x06\x00\x02", b"\x00\x04\x04\x00"
_GZIP_MARK = b"\x1f\x8b"


class FailedWrite(OSError):
    """A layout file could not be written to its end."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"{self.name} could not be written in full; check the free space and your quota"


class DuplicateCell(ValueError):
    """A file defines one cell twice."""


def read_layout(path: PathLike) -> kdb.Layout:
    """Open a GDS or OASIS file, gzipped or not."""
    layout = kdb.Layout()
    try:
        layout.read(str(checked_path(path)))
    except RuntimeError as error:
        reason = str(error).split(" in Layout.read")[0]
        if twice := re.match(r"A cell with name (.+) already exists", reason):
            raise DuplicateCell(f"the cell {twice[1]!r} is defined twice in {path}") from None
        raise ValueError(f"{path} is not a readable GDS or OASIS file ({reason})") from None
    return layout


def write_library(library: gdstk.Library, path: Path, *, max_vertices: int) -> None:
    """Write a library as GDS, whole or not at all."""
    path = path.absolute()
    with _scratch_gds(path.parent) as scratch:
        library.write_gds(scratch, max_points=max_vertices, timestamp=_TIMESTAMP)
        if not scratch.read_bytes().endswith(_ENDLIB_RECORD):
            raise FailedWrite(path.name)
        scratch.replace(path)


def write_layout(layout: kdb.Layout, path: Path, file_format: str) -> None:
    """Write a layout with KLayout, as "GDS2" or "OASIS", the same bytes every time."""
    options = kdb.SaveLayoutOptions()
    options.format = file_format
    options.write_context_info = options.gds2_write_timestamps = False
    try:
        layout.write(str(path), options)
    except RuntimeError as error:
        raise FailedWrite(path.name) from error


def read_raw_cells(path: Path, layout: kdb.Layout) -> dict[str, gdstk.RawCell]:
    """The cells of a file, gzipped or not, as GDS bytes: parsing them can drop short paths.

    `layout` is the same file as KLayout read it, and stands in for a format other than GDS.
    """
    content = path.read_bytes()
    if content.startswith(_GZIP_MARK):
        content = gzip.decompress(content)
    with _scratch_gds(None) as scratch:
        if content.startswith(_HEADER_RECORD):
            scratch.write_bytes(content)
        else:
            write_layout(layout, scratch, "GDS2")
        return gdstk.read_rawcells(scratch)


@contextmanager
def _scratch_gds(parent: Path | None) -> Iterator[Path]:
    """An ASCII path in a scratch folder: if need be a relative one, from inside that folder."""
    # Raw cells hold their file open, and Windows cannot delete an open file.
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        if folder.isascii():
            yield Path(folder, "cells.gds")
        else:
            with chdir(folder):
                yield Path("cells.gds")
