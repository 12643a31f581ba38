"""Probes and the powers read for them, and the table that holds both."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.calibration.power_columns import (
    blank_powers,
    numbered_columns,
    output_columns,
    output_powers,
)
from photonic_qcn.calibration.units import wavelengths_um
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, column_key, write_table
from photonic_qcn.solver.arrays import Complex, Real

_WAVELENGTH = re.compile(r"(?:wavelength|lambda|λ)[(\[/]?([pnuμ]?m)?[)\]]?")
_NAMED = 5
_PHASE_UNITS = {"": 1.0, "rad": 1.0, "radians": 1.0, "deg": np.pi / 180, "degrees": np.pi / 180}
_REMARK = re.compile(
    r"|unnamed:?\d*|#|n|no\.?|probe|row|index|id|sample|label|class|units?|notes?|comments?|remarks?"
    r"|date|time|datetime|timestamp|operator"
    r"|status|[mp]\d+(?:rad|mw)|totalmw|in\d+(?:amplitude|rad)"  # from `pqcn settings`
)


@dataclass(frozen=True)
class Probes:
    """S settings of the L inputs. Without wavelengths, all are at the design wavelength."""

    amplitudes: Complex
    wavelengths_um: Real | None = None

    def __len__(self) -> int:
        return len(self.amplitudes)

    def columns(self, powers: ArrayLike, unit: str = "") -> dict[str, Any]:
        """The columns of a probe table with these powers (S, N); NaN is left for the user."""
        columns: dict[str, Any] = {}
        if self.wavelengths_um is not None:
            columns["wavelength_nm"] = np.round(1e3 * self.wavelengths_um, 6)
        for name, values in (
            ("amp", np.abs(self.amplitudes)),
            ("phase", np.angle(self.amplitudes)),
        ):
            columns |= {f"{name}_{i}": column.round(8) + 0.0 for i, column in enumerate(values.T)}
        return columns | output_columns(powers, unit)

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
    """

    source: str
    amplitudes: Complex
    wavelengths_um: Real
    powers: Real
    clipping: NDArray[Any]
    names: NDArray[np.str_]
    unit: str = ""
    notes: tuple[str, ...] = ()

    @property
    def superposed(self) -> NDArray[np.bool_]:
        """(S,) whether a row lights several inputs."""
        return np.count_nonzero(self.amplitudes, axis=1) > 1

    def rows(self, chosen: NDArray[Any]) -> "Readings":
        names = ("amplitudes", "wavelengths_um", "powers", "clipping", "names")
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def cells(self, chosen: NDArray[np.bool_]) -> list[str]:
        """How a message names the (S, N) chosen readings."""
        return [f"row {self.names[row]} out_{port}" for row, port in np.argwhere(chosen)]

    def noted(self, note: str) -> "Readings":
        return replace(self, notes=(*self.notes, note))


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
            wavelengths = wavelengths_um(values, name, str(table.path))
            used.append(name)
    return Probes(amplitudes, wavelengths), used


def readings_in(
    table: Table, n_inputs: int, n_outputs: int, design_um: float, unit: str | None = None
) -> Readings:
    """A filled-in probe table."""
    probes, used = probes_in(table, n_inputs)
    outputs = output_powers(table, n_outputs, unit)
    known = {*used, *outputs.columns}
    if unknown := [
        c for c in table.columns if c not in known and not _REMARK.fullmatch(column_key(c))
    ]:
        raise ValueError(
            f"{table.path} has the unknown column {unknown[0]!r}; a probe table has amp_i, "
            "phase_i, out_j, wavelength_nm and notes, so rename or remove it"
        )
    wavelengths = probes.wavelengths_um
    readings = Readings(
        str(table.path),
        probes.amplitudes,
        np.full(len(table), design_um) if wavelengths is None else wavelengths,
        outputs.powers,
        np.zeros(outputs.powers.shape, int),
        table.lines.astype(str),
        outputs.unit,
        (*outputs.notes, *(f"The table's reader {note}." for note in table.notes)),
    )
    if not outputs.overrange.any():
        return readings
    cells = listed(readings.cells(outputs.overrange))
    return readings.noted(f"Readings out of all range were left out: {cells}.")


def listed(names: object) -> str:
    """The first few of some names."""
    words = [str(name) for name in np.ravel(np.asarray(names))]
    more = f" and {len(words) - _NAMED} more" if len(words) > _NAMED else ""
    return ", ".join(words[:_NAMED]) + more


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
