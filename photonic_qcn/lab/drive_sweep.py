"""One heater's sweep: a table of its drives, in mW, mA or V, and the light read at each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photonic_qcn.chip.input_stage import Drive
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, column_key, read_table
from photonic_qcn.lab import units
from photonic_qcn.solver.arrays import Real

# A heater's own name or a word for its drive, then a unit: T0_mA, "Voltage (V)", heater_power_mW.
_ELECTRICAL = re.compile(
    r"(?:[tmp]\d+|heater|drive|set|measured|current|voltage|power|resistance|[iuvpr])+?"
    r"[(\[/,]?(?P<prefix>[muµμk]?)(?P<unit>w|a|v|ohms?|ω)[)\]]?"
)
_PREFIXES = {"": 1.0, "m": 1e-3, "k": 1e3} | dict.fromkeys("uµμ", 1e-6)
# What each unit measures, and its size in mW, mA, V or Ω.
_QUANTITIES = {"w": ("power", 1e3), "a": ("current", 1e3), "v": ("voltage", 1.0)}
_RESISTANCE = ("resistance", 1.0)
_DRIVES: tuple[Drive, ...] = ("power", "current", "voltage")


@dataclass(frozen=True)
class DriveSweep:
    """S drives of one heater.

    Attributes:
        drive: What the source set, which is the table's first such column.
        electrical: Each (S,) column that there is: power in mW, current in mA, voltage in V and
            resistance in Ω. NaN is missing.
        light: Each port's (S,) linear powers. NaN is missing.
    """

    path: Path
    drive: Drive
    electrical: dict[str, Real]
    light: dict[str, Real]
    notes: tuple[str, ...]


def read_drive_sweep(
    path: PathLike, channels: Mapping[str, str], unit: str | None = None
) -> DriveSweep:
    """Read the columns that `channels` gives for each port. `unit` is the light's."""
    table = read_table(path, known_columns=tuple(channels.values()))
    columns = {port: _light_column(table, channel) for port, channel in channels.items()}
    if len(set(columns.values())) < len(columns):
        raise ValueError(f"{table.path}: bar and cross both name one column; correct the manifest")
    electrical = _electrical_columns(table, [n for n in table.columns if n not in columns.values()])
    drive = next((one for kind in electrical for one in _DRIVES if one == kind), None)
    if drive is None:
        raise ValueError(
            f"{table.path} has no column of the heater's drive; name one with its unit, such as "
            "T0_mw, T0_ma or T0_v"
        )
    if (negative := electrical.get("power", np.zeros(1)) < 0).any() and drive == "power":
        line = table.lines[negative.argmax()]
        raise ValueError(f"{table.path}, row {line} has a negative heater power; give it in mW")

    given = units.power_unit(unit, f"the reading of {table.path}") if unit else None
    titled = units.unit_in_title("\n".join(map(" ".join, table.title)))
    names = list(columns.values())
    light: dict[str, Real] = {}
    notes: list[str] = []
    stated = {name: units.unit_in_heading(name) or titled for name in names}
    # Columns with one unit, or with none, are judged together.
    for one in dict.fromkeys(stated.values()):
        alike = [name for name in names if stated[name] == one]
        readings = units.meter_readings(table, alike)
        if (is_empty := ~np.isfinite(readings).any(axis=0)).any():
            raise ValueError(f"{table.path} has no readings in {alike[is_empty.argmax()]!r} yet")
        powers = units.linear_powers(readings, str(table.path), stated=one, given=given)
        light |= dict(zip(alike, powers.milliwatts.T, strict=True))
        notes += powers.notes
    if len(electrical.keys() - {"resistance"}) > 1:
        notes.append(
            f"The source is taken to have set the {drive}, whose column comes first in "
            f"{table.path.name}."
        )
    by_port = {port: light[name] for port, name in columns.items()}
    return DriveSweep(table.path, drive, electrical, by_port, tuple(notes))


def _light_column(table: Table, channel: str) -> str:
    """The column that a channel names, with or without its unit."""
    key = column_key(channel)
    bare = [name for name in table.columns if column_key(units.split_unit(name)[0]) == key]
    return table.find(channel) or (bare[0] if len(bare) == 1 else table.require(channel))


def _electrical_columns(table: Table, names: list[str]) -> dict[str, Real]:
    found: dict[str, Real] = {}
    for name in names:
        if match := _ELECTRICAL.fullmatch(column_key(name)):
            kind, size = _QUANTITIES.get(match["unit"], _RESISTANCE)
            values = table.numbers([name], allow_missing=True)[:, 0]
            if np.isfinite(values).any():  # of a set value and its read-back, the first is kept
                found.setdefault(kind, values * size * _PREFIXES[match["prefix"]])
    return found
