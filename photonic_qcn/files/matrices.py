"""Reading one square matrix, as NumPy, SciPy, MATLAB, pandas and spreadsheets save it."""

import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.io import loadmat, matlab

from photonic_qcn.files.atomic import PathLike, checked_path, read_text
from photonic_qcn.files.dialect import NumberedRows, is_workbook, split_rows, workbook_text

Matrix: TypeAlias = NDArray[Any] | sparse.sparray | sparse.spmatrix

_MOST_VALUES = 10**7  # of one array, so that a huge one is refused before it fills the memory
_COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!
_PLAIN = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
_DAMAGED = (OSError, EOFError, ValueError, IndexError, zipfile.BadZipFile, matlab.MatReadError)


def read_matrix(path: PathLike, variable: str | None = None) -> Matrix:
    """The matrix in a .npy, .npz, .mat or .xlsx file, or in delimited text.

    Args:
        variable: Its name, where a .npz or .mat file holds several.

    Returns:
        The numbers, as a two-dimensional array.

    Example:
        >>> np.save("h.npy", [[0, 1], [1, 0]])
        >>> pq.read_matrix("h.npy").shape
        (2, 2)
    """
    path = checked_path(path)
    readers: dict[str, Callable[[Path], Mapping[str, Matrix]]] = {
        ".npy": _numpy_arrays,
        ".npz": _numpy_arrays,
        ".mat": _matlab_arrays,
    }
    if (reader := readers.get(path.suffix.lower())) is None:
        if variable is not None:
            raise ValueError(f"{path} has no named arrays; leave out variable=")
        return _text_matrix(path)
    try:
        arrays = reader(path)
    except _DAMAGED as error:
        reason = "it holds Python objects" if "pickle" in str(error) else error
        raise ValueError(
            f"{path} cannot be read as a {path.suffix} file ({reason}); save it again as a plain "
            "array of numbers, such as H.full() or H.toarray()"
        ) from None
    return _chosen(path, arrays, variable)


def _chosen(path: Path, arrays: Mapping[str, Matrix], variable: str | None) -> Matrix:
    """The named array, else the only square one, else the only one at all."""
    shapes = {name: array.shape for name, array in arrays.items()}
    squares = [
        name for name, shape in shapes.items() if len(shape) == 2 and shape[0] == shape[1] > 1
    ]
    names = (squares or list(arrays)) if variable is None else [variable]
    if len(names) != 1 or names[0] not in arrays:
        held = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "no numbers"
        raise ValueError(f"{path} holds {held}; name a square matrix with variable=")
    return arrays[names[0]]


def _numpy_arrays(path: Path) -> dict[str, Matrix]:
    content = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(content, np.ndarray):
        return {path.stem: content}
    with content:
        if (
            max((member.file_size for member in content.zip.filelist), default=0)
            > 16 * _MOST_VALUES
        ):
            raise ValueError(f"an array has over {_MOST_VALUES:,} values")
        if {"format", "shape", "data"} <= set(content):
            return {path.stem: sparse.load_npz(path)}
        return dict(content)


def _matlab_arrays(path: Path) -> dict[str, Matrix]:
    if not h5py.is_hdf5(path):
        variables = loadmat(path).items()
        return {k: v for k, v in variables if not k.startswith("__") and v.dtype.kind in "biufc"}

    def values(dataset: h5py.Dataset) -> NDArray[Any]:
        if dataset.size > _MOST_VALUES:
            raise ValueError(f"{dataset.name} has over {_MOST_VALUES:,} values")
        stored = dataset[()]
        return stored["real"] + 1j * stored["imag"] if stored.dtype.names else stored

    # Version 7.3 is HDF5, with the axes reversed, and sparse matrices by their columns.
    arrays: dict[str, Matrix] = {}
    with h5py.File(path, "r") as file:
        for name, node in file.items():
            if isinstance(node, h5py.Dataset):
                arrays[name] = values(node).T
            elif "MATLAB_sparse" in node.attrs and "data" in node:
                parts = tuple(values(node[part]) for part in ("data", "ir", "jc"))
                shape = int(node.attrs["MATLAB_sparse"]), len(parts[2]) - 1
                arrays[name] = sparse.csc_array(parts, shape=shape)
    return arrays


def _text_matrix(path: Path) -> NDArray[Any]:
    """Rows of numbers, under any title and header, and beside any row names."""
    text = workbook_text(path) if is_workbook(path) else read_text(path)
    lines = ["" if _COMMENT.match(line) else line.strip("\r\n") for line in text.splitlines()]
    # Where a comma is not the delimiter, it is the decimal mark.
    splits = [split_rows(lines, delimiter, path) for delimiter in ";\t,|"]
    splits.append({number: line.split() for number, line in enumerate(lines, 1) if line.strip()})
    rows = _without_names(max(splits, key=_numeric_characters))
    if not rows:
        raise ValueError(f"{path} holds no rows of numbers; give one row of the matrix per line")
    width = len(next(iter(rows.values())))
    for line, row in rows.items():
        if len(row) != width:
            raise ValueError(
                f"{path}, line {line} has {len(row)} values and the first row has {width}; give "
                "every element, with 0 where sites are not coupled"
            )
    numbers = [[_number(cell) for cell in row] for row in rows.values()]
    for (line, row), values in zip(rows.items(), numbers, strict=True):
        if None in values:
            raise ValueError(
                f"{path}, line {line} holds {row[values.index(None)][:40]!r}, which is not a "
                "number; write such as 0, -1.5 or 0.3+0.2j"
            )
    matrix = np.array(numbers)
    return matrix if matrix.imag.any() else matrix.real


def _number(cell: str) -> complex | None:
    """As Python, NumPy, MATLAB or a spreadsheet writes it."""
    if _PLAIN.fullmatch(cell):  # nearly every cell, and a tenth of the work
        return float(cell)
    if not re.search(r"\d", cell):  # to Python, a lone J is the imaginary unit
        return None
    if re.fullmatch(r"\([^ij]*\)", cell):  # to a spreadsheet (2) is −2, and to Python it is 2
        return None
    spelt = re.sub(r"\s*([-+])\s*", r"\1", cell.replace("−", "-")).replace("+-", "-")
    try:
        return complex(re.sub(r"(?<=\d)\*?(i|I|im)(?=\)?$)", "j", spelt.replace(",", ".")))
    except ValueError:
        return None


def _numeric_characters(rows: NumberedRows) -> int:
    """The right delimiter leaves the most characters in cells that read as numbers."""
    sample = [row for row in list(rows.values())[:50] if len(row) > 1]
    return sum(len(cell) for row in sample for cell in row if _number(cell) is not None)


def _without_names(rows: NumberedRows) -> NumberedRows:
    """The rows without a title, a header, row names, empty margins or a closing remark."""
    lines = [line for line, row in rows.items() if any(_number(c) is not None for c in row[1:])]
    if not lines:
        return {}
    rows = {line: row for line, row in rows.items() if lines[0] <= line <= lines[-1]}
    filled = sorted({place for row in rows.values() for place, cell in enumerate(row) if cell})
    rows = {line: row[filled[0] : filled[-1] + 1] for line, row in rows.items()}
    first, *others = rows.values()
    # Sites that are merely numbered, as by pandas or R, show as one row or column too many.
    is_cornered = not first[0] or _number(first[0]) is None
    if _counts(first[1:] if is_cornered else first) and len(others) == len(first) - is_cornered:
        del rows[lines[0]]
    names = [row[0] for row in rows.values()]
    is_one_too_wide = len(rows[lines[-1]]) == len(rows) + 1
    if is_one_too_wide and (_counts(names) or all(_number(name) is None for name in names)):
        return {line: row[1:] for line, row in rows.items()}
    return rows


def _counts(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 and so on, or start from 1."""
    return any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))
