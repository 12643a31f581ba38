"""A table's numbered columns, and its output powers in whatever unit they were written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.files.atomic import PathLike, write_text
from photonic_qcn.files.sheets import is_workbook
from photonic_qcn.files.table import Table, column_key, read_table, table_text
from photonic_qcn.solver.arrays import Real

SIMULATED_TITLE = "# Simulated by the virtual lab of photonic-qcn; no device was measured"
OVERRANGE = 1e30  # meters write 9.9e37 for a reading out of their range
# By `column_key`, which folds the micro sign to the Greek letter.
_UNITS = {
    "w": "W",
    "mw": "mW",
    "uw": "µW",
    "μw": "µW",
    "nw": "nW",
    "dbm": "dBm",
    "db": "dB",
    "counts": "counts",
    "count": "counts",
    "cps": "counts",
}
_LINEAR = {"dBm": "mW", "dB": ""}
_STATED = re.compile(r"\b(?:units?|powers?)\b\W*(?:in\W+)?(dBm|dB|[munµμ]?W|counts)\b", re.I)


@dataclass(frozen=True)
class Outputs:
    """Linear powers (S, N), with NaN where one is missing; dBm becomes mW."""

    powers: Real
    unit: str
    columns: list[str]
    notes: tuple[str, ...]


def numbered_columns(table: Table, stems: str, count: int, shown: str, what: str) -> dict[str, str]:
    """The columns numbered 0 to count − 1, in order, each with the unit in its name or ""."""
    found = _numbered(table, stems)
    if sorted(found) != list(range(count)):
        wanted = f"the chip has {count} {what}, {shown}_0 to {shown}_{count - 1}"
        if not found:
            fault, remedy = f"no {shown} columns", "start from the table that `pqcn probes` writes"
        elif sorted(found) == list(range(1, count + 1)):
            fault, remedy = f"{shown}_1 to {shown}_{count}", "count from 0"
        elif max(found) >= count:
            fault, remedy = f"{shown}_{max(found)}", "is the file from another chip?"
        else:
            fault = f"no {shown}_{min(set(range(count)) - set(found))}"
            remedy = "is the file from another chip? If not, add the column, even if it is empty"
        raise ValueError(f"{table.path} has {fault}, and {wanted}; {remedy}")
    return dict(found[number] for number in range(count))


def has_outputs(table: Table) -> bool:
    """Whether a table holds measured powers, in columns out_0, out_1 and so on."""
    return {0, 1} <= _numbered(table, "out|output").keys()


def holds_measurements(table: Table) -> bool:
    """Whether any `out_j` cell is filled in, other than by the virtual lab."""
    names = [name for name, _ in _numbered(table, "out|output").values()]
    return not is_simulated(table) and bool(table.frame[names].notna().to_numpy().any())


def require_in_range(table: Table, powers: Real) -> None:
    """Refuse a meter's overrange code, where no fit is there to set it aside."""
    if (codes := np.argwhere(np.abs(powers) > OVERRANGE)).size:
        row, port = codes[0]
        raise ValueError(
            f"{table.path}, row {table.lines[row]}: out_{port} holds {powers[row, port]:g}, a "
            "meter's overrange code; measure the row again or drop it"
        )


def require_no_measurements(path: PathLike | None) -> None:
    """Refuse to write over a table that has been filled in from a real chip."""
    if path is None or Path(path).suffix.lower() == ".json":
        return
    try:
        table = read_table(path)
    except (OSError, ValueError):
        return
    if holds_measurements(table):
        raise ValueError(f"{path} holds measurements, which would be lost; write to another file")


def write_simulated(path: PathLike, columns: Mapping[str, ArrayLike]) -> None:
    """Write a table under a title that says it is simulated."""
    if is_workbook(Path(path)):
        raise ValueError(f"simulated readings are written as text; name {path} .csv")
    write_text(path, f"{SIMULATED_TITLE}\n{table_text(columns)}")


def output_columns(powers: ArrayLike, unit: str = "") -> dict[str, Real]:
    """The `out_j` columns of powers (S, N); NaN is left for the user."""
    suffix = f"_{unit}" if unit else ""
    return {f"out_{j}{suffix}": column for j, column in enumerate(np.asarray(powers).T)}


def blank_powers(n_rows: int, n_outputs: int) -> Real:
    """Powers that are still to be measured."""
    return np.full((n_rows, n_outputs), np.nan)


def label_column(labels: ArrayLike | None) -> dict[str, ArrayLike]:
    return {} if labels is None else {"label": labels}


def is_simulated(table: Table) -> bool:
    return any(row[0].startswith(SIMULATED_TITLE.split(";")[0]) for row in table.title)


def meter_readings(table: Table, names: list[str]) -> Real:
    """(S, len(names)) numbers. NaN is missing, and −inf is no light, from a meter in dBm."""
    dark = table.frame[names].eq(-np.inf)
    blanked = replace(table, frame=table.frame[names].mask(dark))
    return np.where(dark, -np.inf, blanked.numbers(names, allow_missing=True))


def unit_in_title(title: str) -> str:
    """The readings' unit as a title spells it, or "". The laser's own unit says nothing of them."""
    match = _STATED.search(re.sub(r"(?i)laser\W+power", "", title))
    return match[1] if match else ""


def output_powers(table: Table, n_outputs: int, unit: str | None = None) -> Outputs:
    """The `out_j` columns. Their unit is `unit`, or is in their names, a column or the title."""
    columns = numbered_columns(table, "out|output", n_outputs, "out", "outputs")
    stated = {_unit(suffix, repr(name), table) for name, suffix in columns.items() if suffix}
    if name := table.find("unit") or table.find("units"):
        cells = set(table.text(name, allow_missing=True)) - {""}
        stated |= {_unit(cell, f"the column {name!r}", table) for cell in cells}
    if not stated and (titled := unit_in_title("\n".join(map(" ".join, table.title)))):
        stated.add(_unit(titled, "the title", table))
    if unit:
        stated.add(_unit(unit, "the option", table))
    if len(stated) > 1:
        raise ValueError(
            f"{table.path} has mixed units ({' and '.join(sorted(stated))}); "
            "give every output in one"
        )

    read = meter_readings(table, list(columns))
    # Codes say nothing of the unit, and must not be converted.
    is_code = np.abs(read) > OVERRANGE
    values = np.where(is_code, np.nan, read)
    if np.isnan(values).all():
        raise ValueError(f"{table.path} has no measurements yet; fill in its out_j columns")
    found = stated.pop() if stated else ""
    notes = ["The readings are simulated: the virtual lab wrote them."] * is_simulated(table)
    if found not in _LINEAR and _looks_logarithmic(values, table, list(columns)):
        if found:
            raise ValueError(
                f"{table.path} is said to be in {found}, but most of its powers are negative, so "
                "they look like dBm read as a linear unit; give the unit as dBm"
            )
        found = "dBm"
        notes.append("The powers are mostly negative, so they were read as dBm.")
    if found in _LINEAR:
        if np.nanmax(values) > 100:
            raise ValueError(
                f"{table.path} has a power of {np.nanmax(values):g} {found}; check the unit"
            )
        values, found = np.where(read == -np.inf, 0, 10 ** (values / 10)), _LINEAR[found]
    values = np.where(is_code & np.isfinite(read), read, values)
    return Outputs(values, found, list(columns), tuple(notes))


def _numbered(table: Table, stems: str) -> dict[int, tuple[str, str]]:
    found: dict[int, tuple[str, str]] = {}
    for name in table.columns:
        if match := re.fullmatch(rf"(?:{stems})(\d+)[(\[/]?([^\W\d]*)[)\]]?", column_key(name)):
            if (number := int(match[1])) in found:
                raise ValueError(
                    f"{table.path} has both {found[number][0]!r} and {name!r}; keep one"
                )
            found[number] = (name, match[2])
    return found


def _unit(text: str, where: str, table: Table) -> str:
    if (key := column_key(text)) not in _UNITS:
        raise ValueError(
            f"{table.path}: {where} gives the unit {text!r}; use W, mW, uW, nW, dBm, dB or counts"
        )
    return _UNITS[key]


def _looks_logarithmic(values: Real, table: Table, names: list[str]) -> bool:
    """Whether the values are mostly negative. Dark subtraction leaves only small negative ones."""
    filled = np.isfinite(values)
    top = max(np.nanmax(values), 0)
    negative = np.nan_to_num(values) < -0.2 * top
    for axis, what, labels in ((0, "column", names), (1, "row", table.lines)):
        counts = filled.sum(axis)
        mostly = negative.sum(axis) > 0.8 * counts
        linear = (counts > 2) & ~(np.nan_to_num(values) < 0).any(axis)
        # Powers in dBm can be above zero too, but not throughout while others are far below.
        if (mostly & (counts > 2)).any() and linear.any():
            raise ValueError(
                f"{table.path} has mixed units: {what} {labels[mostly.argmax()]} looks like dBm "
                f"and {what} {labels[linear.argmax()]} does not; give every output in one unit, "
                "or state it if all are dBm"
            )
    return bool(negative.sum() > 0.3 * filled.sum())
