"""Text as users save it, in any encoding."""

from pathlib import Path

from photonic_qcn.files.atomic import PathLike

MAX_FILE_BYTES = 2**30
# Unicode, and what Excel calls "CSV" on Western Windows.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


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
    from charset_normalizer import from_bytes

    match = from_bytes(checked_path(path).read_bytes(), cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None:
        raise ValueError(f"{path} is not a text file; save it as UTF-8")
    return str(match)
