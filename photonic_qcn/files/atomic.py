"""Writes that either finish or leave what was there before."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` together, if the block succeeds."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as scratch:
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())
        for path in written:
            if (folder / path.name).is_dir():
                raise IsADirectoryError(f"{folder / path.name} is a folder; give a file name")
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path in written:
            path.replace(folder / path.name)


@contextmanager
def staged_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path`, if the block succeeds."""
    path = Path(path)
    with staged_folder(path.parent) as scratch:
        yield scratch / path.name


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with staged_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
