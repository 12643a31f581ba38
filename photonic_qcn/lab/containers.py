"""The named series of numbers in an instrument's file, whatever holds them.

Libraries open the containers. Nothing here knows a vendor, or which series is what.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn import lazy
from photonic_qcn.files.atomic import read_text
from photonic_qcn.files.dialect import is_number, is_workbook, lines_of
from photonic_qcn.files.table import Table, read_rows, read_table
from photonic_qcn.lab.units import is_unit, meter_readings, split_unit
from photonic_qcn.solver.arrays import Real

_MAX_VALUES = 50_000_000  # 400 MB; a compressed file can hold far more than memory
AXIS_WORDS = r"wave.?len|lambda|λ|freq|wavenumber|(?<![a-z])(?:wls?|wvl|wav|lam)(?![a-z])"

# A row of wavelengths ends in a number and is followed by a row that starts with a name.
_AXIS_ROW = re.compile(
    rf'^[ "]*(?:{AXIS_WORDS})[^,;\t\n]*([,;\t]).*[,;\t][ "]*[-+.,\de]*\d[ ",;\t]*\n'
    r'[\s",;]*[^\W\d]',
    re.I | re.M,
)
_TOUCHSTONE = re.compile(r"\.(s\d+p|ts)")
_UNIT_KEYS = ("unit", "units", "Unit", "Units")

Place = tuple[str, ...]


@dataclass(frozen=True)
class Contents:
    """What a file holds.

    Attributes:
        series: Vectors by heading, in the file's order. A heading ends in its unit, if it has one.
        title: The text above a table.
    """

    series: dict[str, Real]
    title: str = ""


def is_container(path: Path) -> bool:
    """Whether the name is that of a file of arrays, and not of a table."""
    return _opener(path) is not None


def read_contents(path: Path) -> Contents:
    """Open a table by columns or by rows, or a MAT, HDF5, npz, JSON or Touchstone file."""
    if (opener := _opener(path)) is None:
        text = "" if is_workbook(path) else lines_of(read_text(path)).read()
        row = _AXIS_ROW.search(text)
        return _table_rows(path, text[: row.start()], row[1]) if row else _table_columns(path)
    kind, open_tree = opener
    try:
        vectors = list(_vectors(open_tree(path)))
    except Exception as error:  # a damaged file fails in many ways inside its library
        raise ValueError(
            f"{path} is not a readable {kind} file ({error}); export it again"
        ) from None
    uses = Counter(place[-1] for place, _, _ in vectors)
    series = {}
    for place, unit, values in vectors:
        name = place[-1] if uses[place[-1]] == 1 else "/".join(place)
        series[_heading(name, unit)] = values
    return Contents(series)


def _heading(name: str, unit: str) -> str:
    if not is_unit(unit) or split_unit(name)[1]:
        return name
    return f"{name} ({unit.strip('()[] ')})"


def _table_columns(path: Path) -> Contents:
    table = _with_units_row(read_table(path))
    names = [name for name in table.columns if name and table.is_numeric(name)]
    series = {name: meter_readings(table, [name])[:, 0] for name in names}
    filled = ~np.isnan(list(series.values())).all(axis=0)  # a row of dashes is no point
    series = {name: values[filled] for name, values in series.items()}
    return Contents(series, "\n".join(map(" ".join, table.title)))


def _with_units_row(table: Table) -> Table:
    """Join a row of names to the row of units under it, whichever was taken for the header."""
    first = ["" if pd.isna(cell) else str(cell).strip() for cell in table.frame.iloc[0]]
    above = table.title[-1][: len(first)] if table.title else []
    if any(map(is_unit, first)) and not any(map(is_number, first)):
        names, units, frame = table.columns, first, table.frame.iloc[1:]
    elif (
        len(above) == len(first)
        and all(above)
        and 2 * sum(map(is_unit, table.columns)) > len(first)
    ):
        names, units, frame = above, table.columns, table.frame
    else:
        return table
    headings = [_heading(name, unit) for name, unit in zip(names, units, strict=True)]
    return replace(table, frame=frame.set_axis(headings, axis=1))


def _table_rows(path: Path, title: str, delimiter: str) -> Contents:
    """One row per quantity, each starting with its name. `Table` reads the numbers."""
    series: dict[str, Real] = {}
    for line, row in read_rows(path, first_line=title.count("\n") + 1, delimiter=delimiter).items():
        if len(row) < 2 or row[0].startswith("#"):
            continue
        name, cells = row[0], row[1:]
        if is_unit(cells[0]):
            name, cells = _heading(name, cells[0]), cells[1:]
        if series and len(cells) != len(first := next(iter(series.values()))):
            raise ValueError(
                f"{path}, row {line} has {len(cells)} values for {len(first)} wavelengths, so "
                "the file is cut short; export it again"
            )
        if name in series:
            raise ValueError(f"{path} has two rows named {name!r}; keep one sweep to a file")
        try:
            series[name] = np.array(cells, float)
        except ValueError:
            frame = pd.DataFrame({name: cells}, index=np.full(len(cells), line))
            series[name] = meter_readings(Table(path, frame, None, []), [name])[:, 0]
    return Contents(series, title)


def _opener(path: Path) -> tuple[str, Callable[[Path], object]] | None:
    """The container's name, and what opens it as nested mappings, lists and arrays."""
    suffix = path.suffix.lower()
    if _TOUCHSTONE.fullmatch(suffix):
        return "Touchstone", _open_touchstone
    if suffix in (".h5", ".hdf5", ".hdf", ".he5", ".nc"):
        return "HDF5", _open_hdf5
    return {
        ".mat": ("MAT", _open_mat),
        ".npz": ("NumPy", _open_numpy),
        ".npy": ("NumPy", _open_numpy),
        ".json": ("JSON", lambda file: json.loads(read_text(file))),
    }.get(suffix)


def _open_mat(path: Path) -> object:

    if lazy.h5py.is_hdf5(path):
        return _open_hdf5(path)
    return lazy.scipy.io.loadmat(path, simplify_cells=True)


def _open_numpy(path: Path) -> object:
    with path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        return content if isinstance(content, np.ndarray) else dict(content)


def _open_touchstone(path: Path) -> dict[str, Real]:

    # `Network(path)` would try to unpickle the file.
    touchstone = lazy.skrf.io.touchstone.Touchstone(str(path))
    frequencies_hz, scattering = touchstone.get_sparameter_arrays()
    ports = range(scattering.shape[1])
    comma = "," if len(ports) > 9 else ""
    return {"frequency (Hz)": frequencies_hz} | {
        f"S{out + 1}{comma}{lit + 1}": scattering[:, out, lit] for lit in ports for out in ports
    }


def _open_hdf5(path: Path) -> object:

    def contents(node: object) -> object:
        if isinstance(node, lazy.h5py.Group):
            # MATLAB keeps the cells of its arrays under "#refs#", and points to them.
            names = [name for name in node if not name.startswith("#")]
            own = [
                n
                for n in names
                if not isinstance(node.get(n, getlink=True), lazy.h5py.ExternalLink)
            ]
            return dict(node.attrs) | {name: contents(node[name]) for name in own}
        if not isinstance(node, lazy.h5py.Dataset) or node.shape is None:
            return None
        if node.size > _MAX_VALUES:
            raise ValueError(f"{node.name} has over {_MAX_VALUES:,} values")
        if lazy.h5py.check_ref_dtype(node.dtype):
            return [contents(node.file[reference]) for reference in np.ravel(node[()])]
        if _text(node.attrs.get("MATLAB_class")) == "char":
            return "".join(map(chr, np.ravel(node[()])))
        units = {key: node.attrs[key] for key in _UNIT_KEYS if key in node.attrs}
        return units | {"values": node[()]}

    with lazy.h5py.File(path, "r") as file:
        return contents(file)


def _vectors(node: object, place: Place = (), unit: str = "") -> Iterator[tuple[Place, str, Real]]:
    """Each vector under a node, with its place and any unit that is written beside it."""
    if isinstance(node, np.ndarray) and node.dtype.names:
        node = {name: node[name] for name in node.dtype.names}
    if isinstance(node, Mapping):
        if node.keys() == {"real", "imag"}:
            parts = [next(_vectors(node[key]), None) for key in ("real", "imag")]
            if parts[0] and parts[1]:
                yield from _vectors(parts[0][2] + 1j * parts[1][2], place)
            return
        for key, child in node.items():
            # "power": {"unit": "W", "values": [...]} is the vector named power.
            inner = (
                place if place and key.casefold() in ("value", "values", "data") else (*place, key)
            )
            yield from _vectors(child, inner, _unit_beside(node, key) or unit)
    elif isinstance(node, list | np.ndarray) and (array := _as_array(node)).size:
        if array.dtype.kind in "fiuc":
            yield from _columns(array.squeeze(), place or ("data",), unit)
        elif array.dtype.kind == "O" and all(map(_is_record, array.flat)):
            yield from _vectors(pd.DataFrame(list(array.flat)).to_dict("list"), place, unit)
        elif array.dtype.kind == "O":
            *outer, name = place or ("data",)
            for number, child in enumerate(array.flat, 1):
                yield from _vectors(child, (*outer, f"{name}_{number}"), unit)


def _as_array(node: list[Any] | NDArray[Any]) -> NDArray[Any]:
    """A list as numbers if it can be, with NaN for null or "N/A", and else as objects."""
    if isinstance(node, np.ndarray):
        return node
    cells: list[Any] = [
        None if isinstance(cell, str) and not is_number(cell) else cell for cell in node
    ]
    try:
        numbers = np.array(cells, complex if np.iscomplexobj(cells[:1]) else float)
    except (TypeError, ValueError):
        return np.fromiter(node, object)
    return numbers if np.isfinite(numbers).any() else np.empty(0)


def _is_record(node: object) -> bool:
    """Whether a node is one point of a sweep, such as {"wavelength": 1550, "power": -20}."""
    return isinstance(node, Mapping) and all(v is None or np.isscalar(v) for v in node.values())


def _columns(array: NDArray[Any], place: Place, unit: str) -> Iterator[tuple[Place, str, Real]]:
    """A vector, or a matrix's vectors along its longer side, numbered from 1."""
    if np.iscomplexobj(array):
        with np.errstate(divide="ignore"):
            array, unit = 20 * np.log10(np.abs(array)), "dB"  # a field's transmission
    if array.ndim == 1:
        yield place, unit, array.astype(float)
    elif array.ndim == 2:
        name, own_unit = split_unit(place[-1])
        for number, vector in enumerate(array.T if len(array) > array.shape[1] else array, 1):
            yield (*place[:-1], f"{name}_{number}"), own_unit or unit, vector.astype(float)


def _unit_beside(node: Mapping[str, object], key: str) -> str:
    """A unit under "power_unit", under "units": {"power": ...}, or under "unit" for all."""
    for word in _UNIT_KEYS:
        shared = node.get(word)
        own = shared.get(key) if isinstance(shared, Mapping) else None
        for said in (node.get(f"{key}_{word}"), node.get(key + word), own, shared):
            if is_unit(text := _text(said)):
                return text
    return ""


def _text(node: object) -> str:
    """A string as any of the containers holds one, or ""."""
    if isinstance(node, Mapping):
        node = node.get("values")
    if isinstance(node, np.ndarray) and node.size == 1:
        node = node.item()
    if isinstance(node, bytes):
        return node.decode(errors="replace")
    return node if isinstance(node, str) else ""
