"""Probes and the powers read for them, and the table that holds both."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.files.atomic import PathLike, write_text
from photonic_qcn.files.dialect import is_workbook
from photonic_qcn.files.table import Table, column_key, listed, table_text, write_table
from photonic_qcn.lab import units
from photonic_qcn.solver.arrays import Complex, Integers, Real

SIMULATED_TITLE = "# Simulated by the virtual lab of photonic-qcn; no device was measured"

_WAVELENGTH = re.compile(r"(?:wavelength|lambda|λ)[(\[/]?([pnuμ]?m)?[)\]]?")
_PHASE_UNITS = {"": 1.0, "rad": 1.0, "radians": 1.0, "deg": np.pi / 180, "degrees": np.pi / 180}
_REMARK = re.compile(
    r"|unnamed:?\d*|#|n|no\.?|probe|row|index|id|sample|label|class|units?|notes?|comments?|remarks?"
    r"|date|time|datetime|timestamp|operator"
    r"|status|calibration"
    r"|[mp]\d+(?:rad|mw|ma|v|ohm)|totalmw|in\d+(?:amplitude|rad)"  # in tables of settings
)
SAME_WAVELENGTH_UM = 5e-5  # a laser's setting and a wavemeter's reading agree to this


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
            fault, remedy = f"no {shown} columns", "start from the table that plan_probes() gives"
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


def output_powers(table: Table, n_outputs: int, unit: str | None = None) -> Outputs:
    """The `out_j` columns. Their unit is `unit`, or is in their names, a column or the title."""
    source = str(table.path)
    columns = numbered_columns(table, "out|output", n_outputs, "out", "outputs")
    stated = _stated_unit(table, columns)
    given = units.power_unit(unit, "the option") if unit else None
    readings = units.meter_readings(table, list(columns))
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


@dataclass(frozen=True)
class Probes:
    """S settings of the L inputs. Without wavelengths, all are at the design wavelength."""

    amplitudes: Complex
    wavelengths_um: Real | None = None

    def __len__(self) -> int:
        return len(self.amplitudes)

    def columns(self, powers: ArrayLike, unit: str = "") -> dict[str, ArrayLike]:
        """The columns of a probe table with these powers (S, N); NaN is left for the user."""
        columns: dict[str, ArrayLike] = {}
        if self.wavelengths_um is not None:
            columns["wavelength_nm"] = np.round(1e3 * self.wavelengths_um, 6)
        polar = {"amp": np.abs(self.amplitudes), "phase": np.angle(self.amplitudes)}
        for name, values in polar.items():
            columns |= {f"{name}_{i}": column.round(8) + 0.0 for i, column in enumerate(values.T)}
        return {**columns, **output_columns(powers, unit)}

    def write_csv(self, path: PathLike, n_outputs: int) -> None:
        """Write the table whose `out_j` columns the user fills in."""
        write_table(path, self.columns(blank_powers(len(self), n_outputs)))


@dataclass(frozen=True)
class Readings:
    """S probes and what N detectors read.

    Attributes:
        amplitudes: (S, L) as set in the lab.
        wavelengths_um: (S,).
        powers: (S, N) linear powers; NaN is missing.
        clipping: (S, N) 1 where a detector was at its ceiling, −1 at its floor, else 0.
        names: (S,) how a message names each row.
        unit: Of the powers; "" if the file does not say.
        notes: What was set aside or assumed on the way.
        drives: (S, H) a die's heater powers in mW, or else each input's phase as it was commanded.
    """

    source: str
    amplitudes: Complex
    wavelengths_um: Real
    powers: Real
    clipping: Integers
    names: NDArray[np.str_]
    unit: str = ""
    notes: tuple[str, ...] = ()
    drives: Real | None = None

    @property
    def superposed(self) -> NDArray[np.bool_]:
        """(S,) whether a row lights several inputs."""
        return np.count_nonzero(self.amplitudes, axis=1) > 1

    def rows(self, chosen: Integers | NDArray[np.bool_]) -> "Readings":
        return replace(
            self,
            amplitudes=self.amplitudes[chosen],
            wavelengths_um=self.wavelengths_um[chosen],
            powers=self.powers[chosen],
            clipping=self.clipping[chosen],
            names=self.names[chosen],
            drives=None if self.drives is None else self.drives[chosen],
        )

    def cells(self, chosen: NDArray[np.bool_]) -> list[str]:
        """How a message names the (S, N) chosen readings."""
        return [f"row {self.names[row]} out_{port}" for row, port in np.argwhere(chosen)]

    def noted(self, *notes: str) -> "Readings":
        return replace(self, notes=(*self.notes, *notes))


def inputs_in(table: Table, n_inputs: int, n_facets: int) -> int:
    """How many inputs a probe table sets: a chip's own, or a lattice's spare ones as well."""
    return n_facets if len(_numbered(table, "amp|amplitude")) > n_inputs else n_inputs


def with_dark_spares(settings: ArrayLike, n_inputs: int, n_facets: int) -> ArrayLike:
    """Settings of a chip's own inputs, with a zero for each spare one. Others pass unchanged."""
    if n_facets == n_inputs or np.shape(settings)[1:] != (n_inputs,):
        return settings
    return np.pad(np.asarray(settings), ((0, 0), (0, n_facets - n_inputs)))


def probes_in(table: Table, n_inputs: int) -> tuple[Probes, list[str]]:
    """The settings in a probe table, and the columns that they came from."""
    sizes = numbered_columns(table, "amp|amplitude", n_inputs, "amp", "inputs")
    if strange := [name for name, suffix in sizes.items() if suffix]:
        raise ValueError(
            f"{table.path}: {strange[0]!r} has a unit, but amp_i is a field amplitude; give √power"
        )
    given = table.numbers(list(sizes), allow_missing=True)
    if (given == 0).any():
        # Where unlit inputs are written as 0, an empty cell is a lost value and not another 0.
        replace(table, frame=table.frame[~np.isnan(given).all(axis=1)]).numbers(list(sizes))
    amplitudes = np.nan_to_num(given).astype(complex)
    used = list(sizes)
    if (np.count_nonzero(amplitudes, axis=1) > 1).any() or _has_phases(table):
        phases = numbered_columns(table, "phase", n_inputs, "phase", "inputs")
        amplitudes *= np.exp(1j * _radians(table, phases, amplitudes != 0))
        used += phases

    wavelengths = None
    for name in table.columns:
        if _WAVELENGTH.fullmatch(column_key(name)):
            if wavelengths is not None:
                raise ValueError(f"{table.path} has two wavelength columns; keep wavelength_nm")
            values = table.numbers([name])[:, 0]
            wavelengths = units.wavelengths_um(values, name, str(table.path))
            used.append(name)
    return Probes(amplitudes, wavelengths), used


def readings_in(
    table: Table, n_inputs: int, n_outputs: int, design_um: float, unit: str | None = None
) -> Readings:
    """A filled-in probe table."""
    probes, used = probes_in(table, n_inputs)
    outputs = output_powers(table, n_outputs, unit)
    known = {*used, *outputs.columns}
    unknown = [c for c in table.columns if c not in known and not _REMARK.fullmatch(column_key(c))]
    if unknown:
        raise ValueError(
            f"{table.path} has the unknown column {unknown[0]!r}; a probe table has amp_i, "
            "phase_i, out_j, wavelength_nm and notes, so rename or remove it"
        )
    wavelengths = probes.wavelengths_um
    at = np.full(len(table), design_um) if wavelengths is None else wavelengths
    readings = readings_of(table, probes.amplitudes, at, outputs)
    if not _has_phases(table):
        return readings
    phases = numbered_columns(table, "phase", n_inputs, "phase", "inputs")
    commanded = _radians(table, phases, probes.amplitudes != 0)
    is_negative = (probes.amplitudes * np.exp(-1j * commanded)).real < 0
    return replace(readings, drives=commanded + np.pi * is_negative)


def readings_of(
    table: Table, amplitudes: Complex, wavelengths_um: Real, outputs: Outputs
) -> Readings:
    """A table's outputs, beside the light that was launched for them."""
    readings = Readings(
        source=str(table.path),
        amplitudes=amplitudes,
        wavelengths_um=wavelengths_um,
        powers=outputs.powers,
        clipping=np.zeros(outputs.powers.shape, int),
        names=table.lines.astype(str),
        unit=outputs.unit,
        notes=(*outputs.notes, *(f"The table's reader {note}." for note in table.notes)),
    )
    if not outputs.overrange.any():
        return readings
    cells = listed(readings.cells(outputs.overrange))
    return readings.noted(f"Readings out of all range were left out: {cells}.")


def _has_phases(table: Table) -> bool:
    return any(column_key(name).startswith("phase") for name in table.columns)


def _radians(table: Table, columns: dict[str, str], lit: NDArray[np.bool_]) -> Real:
    if strange := [name for name, suffix in columns.items() if suffix not in _PHASE_UNITS]:
        raise ValueError(f"{table.path}: the unit of {strange[0]!r} must be rad or deg")
    phases = table.numbers(list(columns), allow_missing=True)
    if (unset := np.isnan(phases) & lit & (lit.sum(axis=1, keepdims=True) > 1)).any():
        row, column = np.argwhere(unset)[0]
        raise ValueError(
            f"{table.path}, row {table.lines[row]}: phase_{column} is empty for a lit input; "
            "fill it in"
        )
    phases = np.nan_to_num(phases)
    if not any(columns.values()) and np.abs(phases).max() >= 30:
        raise ValueError(
            f"{table.path} has a phase of {np.abs(phases).max():g}, which looks like degrees; "
            "give radians, or name the columns phase_0_deg and so on"
        )
    return phases * [_PHASE_UNITS[suffix] for suffix in columns.values()]
