"""The table that ties sweep files to a chip's ports and to its test structures.

It is the die's port map with `file` and `channel` columns added, or a few lines written by hand.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, listed, read_table
from photonic_qcn.lab.containers import is_container
from photonic_qcn.lab.drive_sweep import DriveSweep, read_drive_sweep
from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.lab.spectra import Sweep, laser_powers, read_sweep
from photonic_qcn.lab.units import DBM
from photonic_qcn.layout.ports import KINDS, Port, port_cells

_MARKS = ("file", "channel", "kind")  # the columns that make a table a manifest
_STRUCTURE_KINDS = ("loopback", "coupler", "spiral", "splitter", "heater")

_BAND_SHARES = np.linspace(-0.9, 0.9, 7)  # of the way to the ends of the platform's range
_HALF_BAND_UM = 5e-4  # averaging over this evens out noise and reflections' ripple
_FADED = 0.03  # of the brightest band: beyond this the gratings pass too little


@dataclass(frozen=True, kw_only=True)
class Entry(Port):
    """A row of the port map, and its sweep. Numbers that it does not give are None.

    Attributes:
        line: In the manifest.
        axis: The name of the sweep's wavelengths or frequencies, if the reader needs it.
        unit: Of the channel's powers, if the sweep does not say.
        imbalance_um: Between the arms of a Mach-Zehnder.
    """

    line: int
    file: str = ""
    channel: str = ""
    axis: str = ""
    unit: str = ""
    imbalance_um: float | None = None

    def with_file_of(self, source: "Entry") -> "Entry":
        """This row with the sweep that another row names."""
        return replace(
            self, file=source.file, axis=self.axis or source.axis, unit=self.unit or source.unit
        )


def read_lab_table(
    path: PathLike, *, delimiter: str | None = None, header_row: int | None = None
) -> Table:
    """A probe table or a manifest; of a folder, its manifest.csv."""
    path = Path(path)
    if is_container(path) and not path.is_dir():
        raise ValueError(
            f"{path} is not a table; tie sweeps to their ports in a manifest, and give that"
        )
    if path.is_dir() and not (path / "manifest.csv").is_file():
        raise ValueError(f"{path} has no manifest.csv to tie its files to ports; write one")
    file = path / "manifest.csv" if path.is_dir() else path
    return read_table(file, delimiter=delimiter, header_row=header_row, known_columns=_MARKS)


def files_of(
    path: PathLike, *, delimiter: str | None = None, header_row: int | None = None
) -> list[Path]:
    """A table or a manifest, and every sweep that it names."""
    table = read_lab_table(path, delimiter=delimiter, header_row=header_row)
    return [table.path, *(Manifest(table).files() if is_manifest(table) else ())]


def is_manifest(table: Table) -> bool:
    return any(table.find(name) for name in _MARKS)


class Manifest:
    """A manifest's rows, and the sweeps that they name. Each file is read once."""

    def __init__(self, table: Table, unit: str | None = None) -> None:
        if not table.find("file"):
            raise ValueError(
                f"{table.path} ties no sweeps to its rows; add the columns file and channel"
            )
        self.table, self.unit = table, unit
        self._sweeps: dict[tuple[str, str, str], Sweep] = {}
        self._assumed: dict[str, set[str]] = defaultdict(set)

    @cached_property
    def entries(self) -> list[Entry]:
        entries = []
        rows = port_cells(self.table, Entry, partial=True)
        for line, cells in zip(self.table.lines, rows, strict=True):
            entry = Entry(line=int(line), **cells)
            entry = replace(entry, port=entry.port.casefold())
            entry = replace(entry, kind=entry.kind.casefold() or _implied_kind(entry))
            if entry.kind not in KINDS:
                raise self.fault(
                    line, f"needs a guide, bar or cross as its port, or a kind: {', '.join(KINDS)}"
                )
            entries.append(entry)
        return entries

    def fault(self, line: int, reason: str) -> ValueError:
        return ValueError(f"{self.table.path}, row {line} {reason}")

    def files(self) -> list[Path]:
        return [self._path(entry.file) for entry in self.entries if entry.file]

    def measured(self, kind: str) -> list[Entry]:
        """The rows of one kind that have a sweep. A structure may name it on its input."""
        entries = [entry for entry in self.entries if entry.kind == kind]
        shared = {entry.device: entry for entry in entries if entry.port == "in" and entry.device}
        filled = (
            entry.with_file_of(shared[entry.device])
            if entry.channel and not entry.file and entry.device in shared
            else entry
            for entry in entries
            if entry.port != "in"
        )
        return [entry for entry in filled if entry.file]

    def devices(self, kind: str) -> dict[str, dict[str, Entry]]:
        """The measured bar and cross rows of each structure of one kind, by its name."""
        found: dict[str, dict[str, Entry]] = defaultdict(dict)
        for entry in self.measured(kind):
            if entry.port not in ("bar", "cross"):
                raise self.fault(entry.line, "needs bar or cross as its port")
            if found[entry.device or kind].setdefault(entry.port, entry) is not entry:
                raise self.fault(
                    entry.line, f"gives a {kind}'s {entry.port} again; name each in a device column"
                )
        return found

    def has_structures(self) -> bool:
        return any(map(self.measured, _STRUCTURE_KINDS))

    def trace(self, entry: Entry) -> tuple[Sweep, str]:
        """A row's sweep, and its channel in it."""
        file = entry.file
        key = (file, entry.axis, entry.unit)
        if key not in self._sweeps:
            self._sweeps[key] = read_sweep(
                self._path(file), axis=entry.axis or None, unit=entry.unit or self.unit
            )
        sweep = self._sweeps[key]
        if not entry.channel and len(sweep.detectors) > 1:
            raise self.fault(entry.line, f"needs a channel: {file} has {listed(sweep.detectors)}")
        channel = entry.channel or sweep.detectors[0]
        if (name := sweep.channel_name(channel)) in sweep.assumed:
            self._assumed["dBm" if sweep.power_units[name] == DBM else "mW"].add(sweep.path.name)
        return sweep, channel

    def drive_sweep(self, ports: Mapping[str, Entry]) -> DriveSweep:
        """A heater's table. A row without a channel means the column that is named as its port."""
        entries = list(ports.values())
        first, last = entries[0], entries[-1]
        if first.file != last.file:
            raise self.fault(
                last.line, "names a second table for one heater; put both ports in one, or give one"
            )
        channels = {port: entry.channel or port for port, entry in ports.items()}
        return read_drive_sweep(
            self._path(first.file), channels, first.unit or last.unit or self.unit
        )

    def notes(self) -> list[str]:
        """What was assumed of the sweeps read so far, and what they say went wrong."""
        notes = [
            f"Powers without a unit were read as {unit} in {listed(sorted(files))}."
            for unit, files in self._assumed.items()
        ]
        if failed := [file for (file, _, _), sweep in self._sweeps.items() if not sweep.aligned]:
            notes.append(f"The fibres' fine alignment failed in {listed(failed)}.")
        return notes

    def _path(self, file: str) -> Path:
        return self.table.path.parent / file.replace("\\", "/")


def _implied_kind(entry: Entry) -> str:
    if entry.port in ("bar", "cross"):
        return "coupler"
    if entry.guide is not None:
        return "output"
    return "input" if entry.input is not None else ""


def chip_readings(manifest: Manifest, chip: Chip) -> Readings:
    """Single-input readings at a few wavelengths, from the sweeps of the chip's outputs."""
    inputs, span = len(chip.input_guides), chip.platform.coverage.wavelength
    design_um = chip.platform.process.wavelength_um
    traces = _port_traces(manifest, chip)
    if any(lit >= inputs for lit, _ in traces):
        inputs = len(chip.facet_guides)
    low = max(span.low, *(sweep.wavelengths_um[0] for sweep, _ in traces.values()))
    high = min(span.high, *(sweep.wavelengths_um[-1] for sweep, _ in traces.values()))
    if low > high:
        raise ValueError(
            f"the sweeps in {manifest.table.path} share no wavelength with the platform's "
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
        nearest = np.searchsorted(sweep.wavelengths_um[:-1], centres)
        clipping[sweep.at_floor(channel)[nearest], lit, guide] = -1
    totals = np.nansum(powers, axis=(1, 2))
    bright = totals >= _FADED * totals.max()
    centres, powers = centres[bright], powers[bright].reshape(-1, chip.n_guides)
    names = [f"input {lit} at {1e3 * at:.0f} nm" for at in centres for lit in range(inputs)]
    return Readings(
        source=str(manifest.table.path),
        amplitudes=np.tile(np.eye(inputs, dtype=complex), (len(centres), 1)),
        wavelengths_um=np.repeat(centres, inputs),
        powers=powers,
        clipping=clipping[bright].reshape(powers.shape),
        names=np.array(names),
        unit="mW",
        notes=tuple(manifest.notes()),
    )


def _port_traces(manifest: Manifest, chip: Chip) -> dict[tuple[int, int], tuple[Sweep, str]]:
    """By (input, guide). An output names its file and input, or takes the inputs' files."""
    traces: dict[tuple[int, int], tuple[Sweep, str]] = {}
    used: dict[tuple[str, str], int] = {}
    lit_by = manifest.measured("input")
    for entry in manifest.entries:
        if entry.kind != "output" or not (entry.file or entry.channel):
            continue
        guide = _index(manifest, entry.line, "guide", entry.guide, chip.n_guides)
        for source in [entry] if entry.file else [s for s in lit_by if s.device == entry.device]:
            lit = _index(manifest, source.line, "input", source.input, len(chip.facet_guides))
            if source is not entry and source.guide not in (None, chip.facet_guides[lit]):
                raise manifest.fault(
                    source.line,
                    f"puts input {lit} on guide {source.guide:g} and the chip puts it on guide "
                    f"{chip.facet_guides[lit]}; is the manifest from another chip?",
                )
            if (lit, guide) in traces:
                raise manifest.fault(
                    entry.line,
                    f"gives input {lit} to guide {guide} again; keep one device's sweeps",
                )
            sweep, channel = traces[lit, guide] = manifest.trace(entry.with_file_of(source))
            other = used.setdefault((source.file, sweep.channel_name(channel)), entry.line)
            if other != entry.line:
                raise manifest.fault(
                    entry.line, f"uses the same file and channel as row {other}; correct one"
                )
    if not traces:
        raise ValueError(
            f"{manifest.table.path} ties no sweep to the chip's outputs; give each output's row a "
            "channel, and a file on it or on each input's row"
        )
    return traces


def _index(manifest: Manifest, line: int, name: str, value: int | None, count: int) -> int:
    if value is None:
        raise manifest.fault(line, f"needs its {name}, from 0 to {count - 1}")
    if value not in range(count):
        raise manifest.fault(
            line,
            f"has {name} {value:g} and the chip's are 0 to {count - 1}; is it from another chip?",
        )
    return value
