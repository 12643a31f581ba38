"""The one reader and the one writer of tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.files.atomic import PathLike, staged_file
from photonic_qcn.files.sheets import (
    COMMENT,
    decimal_mark,
    find_sheet,
    is_number,
    is_workbook,
    lines_of,
)
from photonic_qcn.files.text import checked_path

MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
_MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "?", "-", "–", "—"})
_GROUPING = "'’ \u00a0\u202f"


def column_key(name: str) -> str:
    """Column names match whatever their letter case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_\-]+", "", name).casefold()


@dataclass(frozen=True)
class Table:
    """A table read from a file.

    Attributes:
        frame: Its cells, indexed by line number in the file. Use `numbers` and `text` to read them.
        decimal: The decimal mark, or None if the file does not say.
        title: The rows above the header.
    """

    path: Path
    frame: pd.DataFrame
    decimal: str | None
    title: list[list[str]]

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def lines(self) -> NDArray[np.int64]:
        """Each row's line number in the file."""
        return self.frame.index.to_numpy()

    def find(self, name: str) -> str | None:
        """The column that `name` means, if there is one."""
        if name in self.frame.columns:
            return name
        matches = [column for column in self.columns if column_key(column) == column_key(name)]
        if len(matches) > 1:
            raise ValueError(f"{self.path}: {name!r} could mean any of {matches}; rename them")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """The column that `name` means."""
        if (column := self.find(name)) is None:
            shown = ", ".join(self.columns[:12]) + (", …" if len(self.columns) > 12 else "")
            raise ValueError(f"{self.path} has no column {name!r}; its columns are {shown}")
        return column

    def is_numeric(self, name: str) -> bool:
        """Whether most of the column's filled cells are numbers."""
        cells = self.frame[self.require(name)]
        if cells.dtype.kind in "iufb":
            return True
        filled = [c for c in _as_text(cells.dropna().head(500)) if c.casefold() not in _MISSING]
        return 2 * sum(is_number(c) or c.casefold() in ("true", "false") for c in filled) >= len(
            filled
        )

    def text(self, name: str, *, allow_missing: bool = False) -> NDArray[np.str_]:
        """(S,) cells as text, without surrounding spaces. Missing cells are ""."""
        codes, cells = self.frame[self.require(name)].factorize(use_na_sentinel=False)
        words = _as_text(pd.Series(cells))
        # "NA" and "-" can be real names, so only what cannot be counts as missing.
        words[words.str.casefold().isin(["nan", "n/a", "#n/a", "?"])] = ""
        values = words.to_numpy(str)[codes]
        if not allow_missing and (values == "").any():
            raise self._fault(name, (values == "").argmax(), "is empty; fill it in or drop the row")
        return values

    def numbers(
        self, names: Sequence[str], *, allow_missing: bool = False, allow_complex: bool = False
    ) -> NDArray[Any]:
        """(S, len(names)) finite numbers. Missing cells are NaN if they are allowed."""
        values = np.column_stack([self._column(name, allow_complex) for name in names])
        bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            fault = "is infinite" if np.isinf(values[row, column]) else "is empty or NaN"
            raise self._fault(names[column], row, f"{fault}; fill it in or drop the row")
        return values

    def _column(self, name: str, allow_complex: bool) -> NDArray[Any]:
        cells = self.frame[self.require(name)]
        if cells.dtype.kind in "iufb":
            return cells.to_numpy(float)
        original = _as_text(cells)
        words = original.str.casefold().str.replace("−", "-").replace({"true": "1", "false": "0"})
        decimal = self.decimal or decimal_mark(words.head(10_000))
        if decimal is None and (commas := words.str.fullmatch(r"[-+]?\d{1,3},\d{3}")).any():
            row = commas.to_numpy().argmax()
            raise self._fault(
                name,
                row,
                f"holds {original.iloc[row]!r}, which could be a decimal or thousands; "
                "save the file with decimal points and no thousands separators",
            )
        marks = _GROUPING + ("." if decimal == "," else ",")
        grouped = words.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([.,]\d*)?")
        words = words.mask(grouped, words.str.replace(f"[{marks}]", "", regex=True))
        if decimal == ",":
            words = words.str.replace(",", ".")
        values = pd.to_numeric(words, errors="coerce").to_numpy(
            complex if allow_complex else float, copy=True
        )
        for row in np.flatnonzero(np.isnan(values) & ~words.isin(_MISSING)):
            try:
                values[row] = values.dtype.type(words.iloc[row].replace("i", "j"))
            except ValueError:
                reason = f"holds {original.iloc[row][:40]!r}, which is not a number; correct it"
                raise self._fault(name, row, reason) from None
        return values if values.imag.any() else values.real

    def _fault(self, name: str, row: int | np.integer, reason: str) -> ValueError:
        return ValueError(f"{self.path}, row {self.lines[row]}, column {name!r} {reason}")


def read_table(path: PathLike) -> Table:
    """Read delimited text or an Excel workbook, skipping titles, comments and empty rows."""
    path = checked_path(path)
    sheet = find_sheet(path)
    line_count = max(sheet.text.count("\n"), sheet.text.count("\r")) - sheet.header_line
    if line_count > MAX_ROWS or len(sheet.names) > MAX_COLUMNS:
        raise ValueError(
            f"{path} has {line_count:,} rows and {len(sheet.names):,} columns, and the limits are "
            f"{MAX_ROWS:,} and {MAX_COLUMNS:,}; use a part of it"
        )
    text = lines_of(sheet.text)
    for _ in range(sheet.header_line):
        text.readline()
    try:
        frame = pd.read_csv(
            text,
            sep=sheet.delimiter,
            names=range(len(sheet.names)),
            decimal=sheet.decimal or ".",
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        reason = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + sheet.header_line), str(error))
        raise ValueError(f"{path}: {reason.split(': ')[-1].strip()}; correct that row") from None
    frame.index += sheet.header_line + 1
    frame = _named(_without_notes(frame, path), sheet.names, path)
    if frame.empty:
        raise ValueError(f"{path} has a header and no rows; add one row per sample")
    return Table(path, frame, sheet.decimal, sheet.title)


def write_table(path: PathLike, columns: Mapping[str, ArrayLike]) -> None:
    """Write CSV, or a workbook if it is named .xlsx, atomically.

    Text that a spreadsheet would run as a formula gets a leading '.
    """
    with staged_file(path) as scratch:
        if not is_workbook(scratch):
            scratch.write_text(table_text(columns), encoding="utf-8", newline="")
        elif scratch.suffix.lower() == ".xlsx":
            _write_workbook(scratch, _inert_frame(columns))
        else:
            raise ValueError(f"{scratch.name} would hold no macros; name it .xlsx or .csv")


def table_text(columns: Mapping[str, ArrayLike]) -> str:
    """The CSV that `write_table` writes. NaN becomes an empty cell."""
    return str(_inert_frame(columns).to_csv(index=False, lineterminator="\n", float_format="%.10g"))


def _write_workbook(path: Path, frame: pd.DataFrame) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    try:
        with path.open("wb") as file:
            frame.to_excel(file, index=False, engine="openpyxl")
    except IllegalCharacterError:
        raise ValueError(f"{path.name} cannot hold control characters; name it .csv") from None


def _inert_frame(columns: Mapping[str, ArrayLike]) -> pd.DataFrame:
    return pd.DataFrame({_inert(name): _inert_column(cells) for name, cells in columns.items()})


def _inert(text: str) -> str:
    return "'" + text if text.lstrip(" ")[:1] in tuple("=+-@\t\r") and not is_number(text) else text


def _inert_column(cells: ArrayLike) -> NDArray[Any]:
    array = np.asarray(cells)
    if array.dtype.kind not in "OU":
        return array
    codes, distinct = pd.factorize(array, use_na_sentinel=False)
    return np.array([_inert(c) if isinstance(c, str) else c for c in distinct], object)[codes]


def _as_text(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind == "f":
        return cells.map(lambda value: "" if np.isnan(value) else f"{value:.15g}").astype(str)
    return cells.astype(object).fillna("").astype(str).str.strip()


def _without_notes(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Drop empty rows, comment rows, and lone remarks under the table."""
    frame = frame.dropna(how="all")
    if frame.empty or frame[0].dtype.kind in "iufb":
        return frame
    first = _as_text(frame[0])
    alone = frame.iloc[:, 1:].isna().all(axis=1)
    remark = alone & first.isin([cell for cell in first[alone] if not is_number(cell)])
    footer = remark[::-1].cummin()[::-1]
    comment = first.str.match(COMMENT) | (remark & first.str.startswith("#"))
    whole = comment & frame.notna().eq(frame[~comment].notna().any()).all(axis=1)
    if whole.any() and not all(map(is_number, first[~(comment | remark)].head(20))):
        raise ValueError(
            f"{path}, row {whole.idxmax()} starts with '#' and fills every column, so it could be "
            "a comment or a sample; delete the row, or drop the '#'"
        )
    return frame[~(footer | comment | (alone & (first == "")))]


def _named(frame: pd.DataFrame, names: list[str], path: Path) -> pd.DataFrame:
    names = [" ".join(name.split()) for name in names]
    kept = [index for index, name in enumerate(names) if name or frame[index].notna().any()]
    for index in kept[1:]:
        if not names[index]:
            raise ValueError(
                f"{path}, row {frame[index].first_valid_index()}: column {index + 1} has a value "
                "but no name; name the column, or remove the stray cell"
            )
        if names[index] in names[:index]:
            raise ValueError(f"{path} has two columns named {names[index]!r}; rename one")
    return frame[kept].set_axis([names[index] for index in kept], axis=1)
