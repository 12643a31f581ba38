"""The table that ties sweep files to a chip's ports and to its test structures.

It is the die's port map with `file` and `channel` columns added, or a few lines written by hand.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from photonic_qcn.calibration.screening import listed
from photonic_qcn.calibration.sweeps import Sweep, read_sweep
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, read_table
from photonic_qcn.layout.ports import KINDS

STRUCTURE_KINDS = ("loopback", "coupler", "spiral")
_NUMBERS = ("guide", "input", "length_um", "gap_um", "width_um", "imbalance_um")
_WORDS = ("label", "kind", "port", "file", "channel", "device")


@dataclass(frozen=True)
class Entry:
    """One row. Numbers that it does not give are None, and words are empty."""

    line: int
    label: str
    kind: str
    port: str
    file: str
    channel: str
    device: str
    guide: float | None
    input: float | None
    length_um: float | None
    gap_um: float | None
    width_um: float | None
    imbalance_um: float | None


def manifest_path(path: PathLike) -> Path:
    """The file itself, or a folder's manifest.csv."""
    path = Path(path)
    if path.is_dir() and not (path / "manifest.csv").is_file():
        raise ValueError(f"{path} has no manifest.csv to tie its files to ports; write one")
    return path / "manifest.csv" if path.is_dir() else path


def files_of(path: PathLike) -> list[Path]:
    """A table or a manifest, and every sweep that it names."""
    table = read_table(manifest_path(path))
    return [table.path, *(Manifest(table).files() if is_manifest(table) else ())]


def is_manifest(table: Table) -> bool:
    return any(table.find(name) for name in ("file", "channel", "kind"))


class Manifest:
    """A manifest's rows, and the sweeps that they name. Each file is read once."""

    def __init__(self, table: Table) -> None:
        if not table.find("file"):
            raise ValueError(
                f"{table.path} ties no sweeps to its rows; add the columns file and channel"
            )
        self.table = table
        self._sweeps: dict[str, Sweep] = {}

    @cached_property
    def entries(self) -> list[Entry]:
        table, size = self.table, len(self.table)
        words = {
            name: table.text(name, allow_missing=True).tolist() if table.find(name) else [""] * size
            for name in _WORDS
        }
        numbers = {
            name: table.numbers([name], allow_missing=True)[:, 0]
            if table.find(name)
            else np.full(size, np.nan)
            for name in _NUMBERS
        }
        entries = []
        for row, line in enumerate(table.lines):
            said = {name: cells[row] for name, cells in words.items()}
            given = {
                name: None if np.isnan(v[row]) else float(v[row]) for name, v in numbers.items()
            }
            said["port"] = said["port"].casefold()
            said["kind"] = said["kind"].casefold() or _implied_kind(said["port"], given)
            if said["kind"] not in KINDS:
                raise self.fault(
                    line, f"needs a guide, bar or cross as its port, or a kind: {', '.join(KINDS)}"
                )
            fields: dict[str, Any] = said | given
            entries.append(Entry(int(line), **fields))
        return entries

    def fault(self, line: int, reason: str) -> ValueError:
        return ValueError(f"{self.table.path}, row {line} {reason}")

    def files(self) -> list[Path]:
        return [self._path(entry.file) for entry in self.entries if entry.file]

    def measured(self, kind: str) -> list[Entry]:
        """The rows of one kind that have a sweep. A structure may name it on its input."""
        entries = [entry for entry in self.entries if entry.kind == kind]
        shared = {
            entry.device: entry.file for entry in entries if entry.port == "in" and entry.device
        }
        filled = (
            replace(entry, file=shared.get(entry.device, ""))
            if entry.channel and not entry.file
            else entry
            for entry in entries
            if entry.port != "in"
        )
        return [entry for entry in filled if entry.file]

    def has_structures(self) -> bool:
        return any(map(self.measured, STRUCTURE_KINDS))

    def trace(self, file: str, entry: Entry) -> tuple[Sweep, str]:
        """A sweep, and the row's channel in it."""
        if file not in self._sweeps:
            self._sweeps[file] = read_sweep(self._path(file))
        sweep = self._sweeps[file]
        if not entry.channel and len(sweep.channels) > 1:
            raise self.fault(
                entry.line, f"needs a channel: {file} has {listed(list(sweep.channels))}"
            )
        return sweep, entry.channel or next(iter(sweep.channels))

    def notes(self) -> list[str]:
        failed = [name for name, sweep in self._sweeps.items() if not sweep.aligned]
        return [f"The fibres' fine alignment failed in {listed(failed)}."] if failed else []

    def _path(self, file: str) -> Path:
        return self.table.path.parent / file.replace("\\", "/")


def _implied_kind(port: str, given: dict[str, float | None]) -> str:
    if port in ("bar", "cross"):
        return "coupler"
    if given["guide"] is not None:
        return "output"
    return "input" if given["input"] is not None else ""
