"""The one rule on replacing files: a command replaces only its own unedited output.

Each folder that a command writes to gets a hidden list of checksums, which is how the next command
tells such an output from anything else, in any format.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from photonic_qcn.files.atomic import PathLike, require_file_name, staged_folder

CHECKSUMS = ".pqcn-outputs"


class OverwriteError(FileExistsError, ValueError):
    """Writing would lose a file of the user's own. Nothing was written.

    Choose another name, or pass `overwrite=True`.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("notes.txt").write_text("my own")
        >>> try:
        ...     Outputs("export").require_replaceable(Path("notes.txt"))
        ... except OverwriteError as error:
        ...     print(str(error).split(":")[0])
        notes.txt would be lost
    """


@dataclass(frozen=True)
class Outputs:
    """The files that one command may replace.

    Attributes:
        command: Its name, such as "probes".
        overwrite: Whether it may replace any file.
        on_behalf_of: For a file's name, the command whose work this one does in writing it.
    """

    command: str
    overwrite: bool = False
    on_behalf_of: Mapping[str, str] = field(default_factory=dict)

    def require_replaceable(self, *paths: Path | None) -> None:
        """Refuse now what writing would refuse after the work."""
        for path in filter(None, paths):
            require_file_name(path)
            holds_something = path.exists() and path.stat().st_size > 0
            if holds_something and not (self.overwrite or self._is_own(path)):
                raise OverwriteError(
                    f"{path} would be lost: it has been edited, or `{self._author(path)}` did not "
                    "write it; choose another name, or set overwrite=True to replace it"
                )

    @contextmanager
    def folder(self, folder: PathLike) -> Iterator[Path]:
        """Like `staged_folder`, under the rule."""
        folder = Path(folder)
        with staged_folder(folder) as scratch:
            yield scratch
            (scratch / CHECKSUMS).unlink(missing_ok=True)  # a step that ran inside this one made it
            written = {folder / file.name: _checksum(file) for file in scratch.iterdir()}
            for path, checksum in written.items():
                if not (path.is_file() and _checksum(path) == checksum):
                    self.require_replaceable(path)
            # Listed before the files move, so that an interruption leaves none of them unknown.
            entries = {self._entry(path, checksum) for path, checksum in written.items()}
            with (folder / CHECKSUMS).open("ab") as checksums:
                checksums.writelines(sorted(entries - _entries(folder)))

    @contextmanager
    def file(self, path: PathLike) -> Iterator[Path]:
        """Like `staged_file`, under the rule."""
        path = Path(path)
        require_file_name(path)
        with self.folder(path.parent) as scratch:
            yield scratch / path.name

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those that are the command's own unedited output, and leave the others."""
        for path in paths:
            if path.is_file() and self._is_own(path):
                path.unlink()

    def _is_own(self, path: Path) -> bool:
        return self._entry(path, _checksum(path)) in _entries(path.parent)

    def _author(self, path: Path) -> str:
        return self.on_behalf_of.get(path.name, self.command)

    def _entry(self, path: Path, checksum: str) -> bytes:
        return f"{json.dumps([path.name, self._author(path), checksum])}\n".encode()


def _entries(folder: Path) -> set[bytes]:
    checksums = folder / CHECKSUMS
    return set(checksums.read_bytes().splitlines(keepends=True)) if checksums.is_file() else set()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
