"""The table that ties sweep files to a chip's ports and to its test structures.

It is the die's port map with `file` and `channel` columns added, or a few lines written by hand.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from photonic_qcn.calibration.readings import Readings
from photonic_qcn.calibration.screening import listed
from photonic_qcn.calibration.sweeps import Sweep, laser_powers, read_sweep
from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, read_table

STRUCTURE_KINDS = ("loopback", "coupler", "spiral")
_KINDS = ("laser", "input", "output", "pad", *STRUCTURE_KINDS)
_NUMBERS = ("guide", "input", "length_um", "gap_um", "width_um", "imbalance_um")
_WORDS = ("label", "kind", "port", "file", "channel", "device")
_BAND_SHARES = np.linspace(-0.9, 0.9, 7)  # of the way to the ends of the platform's range
_HALF_BAND_UM = 5e-4  # averaging over this evens out noise and reflections' ripple
_FADED = 0.03  # of the brightest band: beyond this the gratings pass too little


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
            if said["kind"] not in _KINDS:
                raise self.fault(
                    line, f"needs a guide, bar or cross as its port, or a kind: {', '.join(_KINDS)}"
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

    def readings(self, chip: Chip) -> Readings:
        """Single-input readings at a few wavelengths, from the sweeps of the chip's outputs."""
        inputs, span = len(chip.input_guides), chip.platform.coverage.wavelength
        design_um = chip.platform.process.wavelength_um
        traces = self._port_traces(chip)
        low = max(span.low, *(sweep.wavelengths_um[0] for sweep, _ in traces.values()))
        high = min(span.high, *(sweep.wavelengths_um[-1] for sweep, _ in traces.values()))
        if low > high:
            raise ValueError(
                f"the sweeps in {self.table.path} share no wavelength with the platform's "
                f"{1e3 * span.low:g} to {1e3 * span.high:g} nm; are they from this chip?"
            )
        middle = np.clip(design_um, low, high)
        centres = middle + _BAND_SHARES * np.where(_BAND_SHARES < 0, middle - low, high - middle)
        grid = next(iter(traces.values()))[0].wavelengths_um
        grid = grid[(grid >= low - 1e-9) & (grid <= high + 1e-9)]
        if grid.size:
            centres = np.unique(grid[np.abs(grid[:, None] - centres).argmin(axis=0)])

        powers = np.full((len(centres), inputs, chip.n_guides), np.nan)
        clipping = np.zeros(powers.shape, int)
        lasers = laser_powers([sweep for sweep, _ in traces.values()])
        for ((lit, guide), (sweep, channel)), laser in zip(traces.items(), lasers, strict=True):
            powers[:, lit, guide] = sweep.mean_near(channel, centres, _HALF_BAND_UM) / laser
            nearest = np.searchsorted(sweep.wavelengths_um, centres).clip(
                max=len(sweep.wavelengths_um) - 1
            )
            clipping[sweep.at_floor(channel)[nearest], lit, guide] = -1
        totals = np.nansum(powers, axis=(1, 2))
        bright = totals >= _FADED * totals.max()
        centres, powers = centres[bright], powers[bright].reshape(-1, chip.n_guides)
        names = [f"input {lit} at {1e3 * at:.0f} nm" for at in centres for lit in range(inputs)]
        return Readings(
            str(self.table.path),
            np.tile(np.eye(inputs, dtype=complex), (len(centres), 1)),
            np.repeat(centres, inputs),
            powers,
            clipping[bright].reshape(powers.shape),
            np.array(names),
            "mW",
            tuple(self.notes()),
        )

    def _port_traces(self, chip: Chip) -> dict[tuple[int, int], tuple[Sweep, str]]:
        """By (input, guide). An output names its file and input, or takes the inputs' files."""
        traces: dict[tuple[int, int], tuple[Sweep, str]] = {}
        used: dict[tuple[str, int], int] = {}
        lit_by = self.measured("input")
        for entry in self.entries:
            if entry.kind != "output" or not (entry.file or entry.channel):
                continue
            guide = self._index(entry, "guide", chip.n_guides)
            for source in (
                [entry] if entry.file else [s for s in lit_by if s.device == entry.device]
            ):
                lit = self._index(source, "input", len(chip.input_guides))
                if source is not entry and source.guide not in (None, chip.input_guides[lit]):
                    raise self.fault(
                        source.line,
                        f"puts input {lit} on guide {source.guide:g} and the chip puts it on guide "
                        f"{chip.input_guides[lit]}; is the manifest from another chip?",
                    )
                if (lit, guide) in traces:
                    raise self.fault(
                        entry.line,
                        f"gives input {lit} to guide {guide} again; keep one device's sweeps",
                    )
                sweep, channel = traces[lit, guide] = self.trace(source.file, entry)
                if (
                    other := used.setdefault((source.file, id(sweep.channel(channel))), entry.line)
                ) != entry.line:
                    raise self.fault(
                        entry.line, f"uses the same file and channel as row {other}; correct one"
                    )
        if not traces:
            raise ValueError(
                f"{self.table.path} ties no sweep to the chip's outputs; give each output's row a "
                "channel, and a file on it or on each input's row"
            )
        return traces

    def _index(self, entry: Entry, name: str, count: int) -> int:
        if (value := getattr(entry, name)) is None:
            raise self.fault(entry.line, f"needs its {name}, from 0 to {count - 1}")
        if value not in range(count):
            raise self.fault(
                entry.line,
                f"has {name} {value:g} and the chip's are 0 to {count - 1}; "
                "is it from another chip?",
            )
        return int(value)

    def _path(self, file: str) -> Path:
        return self.table.path.parent / file.replace("\\", "/")


def _implied_kind(port: str, given: dict[str, float | None]) -> str:
    if port in ("bar", "cross"):
        return "coupler"
    if given["guide"] is not None:
        return "output"
    return "input" if given["input"] is not None else ""
