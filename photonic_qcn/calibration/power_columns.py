"""A table's numbered columns, and its output powers in whatever unit they were written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.calibration import units
from photonic_qcn.files.atomic import PathLike, write_text
from photonic_qcn.files.sheets import is_workbook
from photonic_qcn.files.table import Table, column_key, table_text
from photonic_qcn.solver.arrays import Real

SIMULATED_TITLE = "# Simulated by the virtual lab of photonic-qcn; no device was measured"


@dataclass(frozen=True)
class Outputs:
    """Linear powers (S, N), with NaN where one is missing or `overrange`; dBm becomes mW."""

    powers: Real
    overrange: NDArray[np.bool_]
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


def require_in_range(table: Table, overrange: NDArray[np.bool_]) -> None:
    """Refuse a meter's overrange code, where no fit is there to set it aside."""
    if overrange.any():
        row, port = np.argwhere(overrange)[0]
        raise ValueError(
            f"{table.path}, row {table.lines[row]}: out_{port} holds a meter's overrange code, or "
            "a power out of all range; measure the row again or drop it"
        )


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
    cells = table.frame[names]
    dark = cells.isin([-np.inf, "-inf", "-Inf", "-INF", "−inf", "-Infinity", "-∞"]).to_numpy()
    blanked = replace(table, frame=cells.mask(dark))
    return np.where(dark, -np.inf, blanked.numbers(names, allow_missing=True))


def output_powers(table: Table, n_outputs: int, unit: str | None = None) -> Outputs:
    """The `out_j` columns. Their unit is `unit`, or is in their names, a column or the title."""
    source = str(table.path)
    columns = numbered_columns(table, "out|output", n_outputs, "out", "outputs")
    stated = _stated_unit(table, columns)
    given = units.power_unit(unit, "the option") if unit else None
    readings = meter_readings(table, list(columns))
    if not np.isfinite(readings).any():
        raise ValueError(f"{source} has no measurements yet; fill in its out_j columns")
    if not any(one and one.decibels for one in (stated, given)):
        units.require_one_unit(readings, source, list(map(str, table.lines)), list(columns))
    powers = units.linear_powers(readings, source, stated=stated, given=given)
    overrange = powers.overrange | units.stray_readings(powers.values)
    notes = powers.notes
    if is_simulated(table):
        notes = ("The readings are simulated: the virtual lab wrote them.", *notes)
    values = np.where(overrange, np.nan, powers.values)
    return Outputs(values, overrange, powers.unit.linear_name, list(columns), notes)


def _stated_unit(table: Table, columns: dict[str, str]) -> units.PowerUnit | None:
    stated = {
        units.unit_in_heading(name) or units.power_unit(suffix, f"{table.path}: {name!r}")
        for name, suffix in columns.items()
        if suffix
    }
    if name := table.find("unit") or table.find("units"):
        cells = set(table.text(name, allow_missing=True)) - {""}
        stated |= {units.power_unit(cell, f"{table.path}: the column {name!r}") for cell in cells}
    titled = units.unit_in_title("\n".join(map(" ".join, table.title)))
    if titled and (not stated or (stated == {units.DB} and titled == units.LOSS)):
        stated.add(titled)
    return units.agreed_unit(stated, str(table.path))


def _numbered(table: Table, stems: str) -> dict[int, tuple[str, str]]:
    found: dict[int, tuple[str, str]] = {}
    for name in table.columns:
        key = re.sub(r"[()\[\]]", "", column_key(name))
        if match := re.fullmatch(rf"(?:{stems})(\d+)/?((?:[^\W\d]|[/%])(?:[^\W\d]|[/.])*)?", key):
            if (number := int(match[1])) in found:
                raise ValueError(
                    f"{table.path} has both {found[number][0]!r} and {name!r}; keep one"
                )
            found[number] = (name, match[2] or "")
    return found
