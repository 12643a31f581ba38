"""Reading a file's text, and writes that either finish or leave what was there before."""

import os
import platform
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from photonic_qcn import lazy

PathLike = str | os.PathLike[str]

# A scratch folder's name says which computer and process it serves.
_SCRATCH = ".writing-"
_COMPUTER = f"{zlib.crc32(platform.node().encode()):08x}"
# Another computer's process cannot be asked after, but none writes for this long.
_ABANDONED_AFTER_S = 24 * 3600

MAX_FILE_BYTES = 2**30  # files are read whole, and parsing takes several times their size
# Unicode, and what Excel calls "CSV" on Western Windows.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` together, if the block succeeds."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob(f"{_SCRATCH}*"):
        with suppress(FileNotFoundError):  # its own process may finish meanwhile
            if _is_abandoned(earlier):
                shutil.rmtree(earlier, ignore_errors=True)
    prefix = f"{_SCRATCH}{_COMPUTER}-{os.getpid()}-"
    with tempfile.TemporaryDirectory(dir=folder, prefix=prefix) as scratch:
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())
        for path in written:
            require_file_name(folder / path.name)
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path in written:
            path.replace(folder / path.name)


@contextmanager
def staged_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path`, if the block succeeds."""
    path = Path(path)
    require_file_name(path)
    with staged_folder(path.parent) as scratch:
        yield scratch / path.name


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with staged_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def require_file_name(path: Path) -> None:
    """Refuse to put a file in the place of a folder or a device."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give a file name")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a device or a pipe; give a file name")


def _is_abandoned(scratch: Path) -> bool:
    """Whether the process that made this scratch folder is gone."""
    match scratch.name.split("-"):
        case [_, computer, process, _] if computer == _COMPUTER and process.isdecimal():
            return not lazy.psutil.pid_exists(int(process))
        case [_, _, _, _]:
            return time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER_S
    return True


def checked_path(path: PathLike) -> Path:
    """The path of an existing file of a size that can be read."""
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}; check the name and the folder")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"{path} holds {size / 2**30:.1f} GiB and the limit is 1 GiB; split it")
    return path


def read_text(path: PathLike) -> str:
    """The file's text, without a byte-order mark."""
    content = checked_path(path).read_bytes()
    match = lazy.charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None:
        raise ValueError(f"{path} is not a text file; save it as UTF-8")
    return str(match)
