"""The one reader and the one writer of tables."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.files.atomic import PathLike, checked_path, read_text, staged_file
from photonic_qcn.files.dialect import (
    COMMENT,
    Sheet,
    column_key,
    decimal_mark,
    find_sheet,
    is_number,
    is_workbook,
    lines_of,
    split_rows,
)

# Past these a table would fill a laptop's memory, so it is refused before it is parsed.
MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
_MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "?", "-", "–", "—"})
_GROUPING = "'’ \u00a0\u202f"
_FORMULA_STARTS = "=+-@\t\r"
_ESCAPE = re.compile(rf"^'(?= *[{re.escape(_FORMULA_STARTS)}])")
_WHOLE_OR_THOUSANDS = re.compile(r"[-+−]?(\d{1,4}|[1-9]\d{0,2}\.\d{3})")
_NO_SEPARATORS = "save the file with decimal points and no thousands separators"
_PROOF_OF_THOUSANDS = 3  # distinct numbers such as 980 beside 1.019; fewer could be slips
_NAMED = 5  # items that a message lists before "and 40 more"


def listed(names: object) -> str:
    """The first few of some names."""
    words = np.ravel(np.asarray(names))
    more = f" and {len(words) - _NAMED} more" if len(words) > _NAMED else ""
    return ", ".join(map(str, words[:_NAMED])) + more


def listed_lines(lines: Sequence[int] | NDArray[np.int64]) -> str:
    """Such as "line 3" or "lines 3, 7, 8, 9, 12 and 40 more"."""
    return f"{'line' if len(lines) == 1 else 'lines'} {listed(lines)}"


@dataclass(frozen=True)
class Table:
    """A table read from a file.

    Attributes:
        frame: Its cells, indexed by line number in the file. Use `numbers` and `text` to read them.
        decimal: The decimal mark, or None if the file does not say.
        title: The rows above the header.
        skipped_lines: The empty rows, comments and remarks among or under its rows.
        notes: What the reader decided that a user should see.
        sheet: The text that it was parsed from.
        positions: Each column's place in that text, from 0.
    """

    path: Path
    frame: pd.DataFrame
    decimal: str | None
    title: list[list[str]]
    skipped_lines: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    sheet: Sheet | None = field(default=None, repr=False)
    positions: Mapping[str, int] = field(default_factory=dict, repr=False)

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
        numbers = sum(is_number(cell) or cell.casefold() in ("true", "false") for cell in filled)
        return 2 * numbers >= len(filled)

    def text(self, name: str, *, allow_missing: bool = False) -> NDArray[np.str_]:
        """(S,) cells as text, without surrounding spaces. Missing cells are ""."""
        return self._words(name, self.frame[self.require(name)], allow_missing)

    def spellings(self, name: str, *, allow_missing: bool = False) -> NDArray[np.str_]:
        """As `text`, but numbers stay as they were typed: 1.10 is not 1.1, and 007 is not 7."""
        name = self.require(name)
        if self.frame[name].dtype.kind not in "iuf":
            return self.text(name, allow_missing=allow_missing)
        return self._words(name, self._unparsed([name])[name], allow_missing)

    def _unparsed(self, names: list[str]) -> pd.DataFrame:
        if self.sheet is None:
            return self.frame[names]
        places = [self.positions[name] for name in names]
        cells = _parsed(self.sheet, self.path, as_text=places)
        return cells.loc[self.frame.index, places].set_axis(names, axis=1)

    def _words(self, name: str, column: pd.Series, allow_missing: bool) -> NDArray[np.str_]:
        codes, cells = column.factorize(use_na_sentinel=False)
        words = _as_text(pd.Series(cells))
        escaped = words.str.startswith("'")
        words[escaped] = [_unescaped(word) for word in words[escaped]]
        # "NA" and "-" can be real names, so only what cannot be counts as missing.
        words[words.str.casefold().isin(["nan", "n/a", "#n/a", "?"])] = ""
        values = words.to_numpy(str)[codes]
        if not allow_missing and (values == "").any():
            raise self._fault(name, (values == "").argmax(), "is empty; fill it in or drop the row")
        return values

    def numbers(
        self, names: Sequence[str], *, allow_missing: bool = False, allow_complex: bool = False
    ) -> np.ndarray:
        """(S, len(names)) finite numbers. Missing cells are NaN if they are allowed."""
        values = np.column_stack([self._column(name, allow_complex) for name in names])
        bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            fault = "is infinite" if np.isinf(values[row, column]) else "is empty or NaN"
            raise self._fault(names[column], row, f"{fault}; fill it in or drop the row")
        return values

    def _column(self, name: str, allow_complex: bool) -> np.ndarray:
        cells = self.frame[self.require(name)]
        if cells.dtype.kind in "iufb":
            return cells.to_numpy(float)
        original = _as_text(cells)
        words = original.str.casefold().str.replace("−", "-").replace({"true": "1", "false": "0"})
        own_decimal = decimal_mark(words.head(10_000))
        decimal = self.decimal or own_decimal
        # 1,234 is unclear if nothing shows the decimal mark, and so is 1.234 if both are in use.
        if decimal is None or (own_decimal and own_decimal != decimal):
            mark = "." if decimal == "," else ","
            if (unclear := words.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")).any():
                row = unclear.to_numpy().argmax()
                raise self._decimal_or_thousands(name, row, original.iloc[row])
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

    def _decimal_or_thousands(self, name: str, row: int | np.integer, cell: str) -> ValueError:
        reason = f"holds {cell!r}, which could be a decimal or thousands; {_NO_SEPARATORS}"
        return self._fault(name, row, reason)

    def _fault(self, name: str, row: int | np.integer, reason: str) -> ValueError:
        return ValueError(f"{self.path}, row {self.lines[row]}, column {name!r} {reason}")


def read_table(
    path: PathLike,
    *,
    delimiter: str | None = None,
    header_row: int | None = None,
    known_columns: Collection[str] = (),
) -> Table:
    """Read delimited text or an Excel workbook, skipping titles, comments and empty rows.

    Args:
        delimiter: One character, "tab" or "space". By default it is detected.
        header_row: The line that names the columns, from 1. By default it is detected.
        known_columns: Names that the header may hold, which tell it from a row of words.
    """
    path = checked_path(path)
    sheet = find_sheet(
        path, delimiter=delimiter, header_row=header_row, known_columns=known_columns
    )
    line_count = max(sheet.text.count("\n"), sheet.text.count("\r")) - sheet.header_line
    if line_count > MAX_ROWS or len(sheet.names) > MAX_COLUMNS:
        raise ValueError(
            f"{path} has {line_count:,} rows and {len(sheet.names):,} columns, and the limits are "
            f"{MAX_ROWS:,} and {MAX_COLUMNS:,}; use a part of it"
        )
    cells = _parsed(sheet, path)
    frame = _without_notes(cells, path)
    positions = _column_positions(frame, sheet.names, path)
    if frame.empty:
        raise ValueError(f"{path} has a header and no rows; add one row per sample")
    frame = frame[list(positions.values())].set_axis(list(positions), axis=1)

    skipped = _skipped_lines(cells, frame.index)
    notes = []
    if header_row is None and not all(row[0].startswith("#") for row in sheet.title):
        notes.append(f"took line {sheet.header_line} as the header, and skipped what is above it")
    if skipped:
        notes.append(f"skipped {listed_lines(skipped)} (empty, or a comment)")
    table = Table(
        path=path,
        frame=frame,
        decimal=sheet.decimal,
        title=sheet.title,
        skipped_lines=skipped,
        notes=tuple(notes),
        sheet=sheet,
        positions=positions,
    )
    if sheet.decimal == "," or sheet.delimiter == " " or is_workbook(path):
        return table
    return _with_dots_settled(table, sheet)


def read_rows(path: PathLike, *, first_line: int, delimiter: str) -> dict[int, list[str]]:
    """The non-empty rows from `first_line` on, by line number, for files of one row per quantity.

    Rows may differ in length, and end at their last filled cell.
    """
    lines = islice(lines_of(read_text(path)), first_line - 1, None)
    rows = split_rows(lines, delimiter, Path(path))
    for row in rows.values():
        while not row[-1]:
            row.pop()
    return {first_line - 1 + line: row for line, row in rows.items()}


def _parsed(sheet: Sheet, path: Path, *, as_text: list[int] | None = None) -> pd.DataFrame:
    """Every line under the header, by its number; or only the columns `as_text`, unconverted."""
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
            usecols=as_text,
            dtype=None if as_text is None else object,
        )
    except pd.errors.ParserError as error:
        reason = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + sheet.header_line), str(error))
        raise ValueError(f"{path}: {reason.split(': ')[-1].strip()}; correct that row") from None
    frame.index += sheet.header_line + 1
    return frame


def _skipped_lines(cells: pd.DataFrame, kept: pd.Index) -> tuple[int, ...]:
    """The lines that gave no row, apart from the empty ones that end the file."""
    if len(kept) == len(cells):
        return ()
    dropped = cells.drop(kept)
    counts = (dropped.index < kept[-1]) | dropped.notna().any(axis=1)
    return tuple(dropped.index[counts].tolist())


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


def _column_positions(frame: pd.DataFrame, names: list[str], path: Path) -> dict[str, int]:
    """Each column's name and place, leaving out those with neither a name nor a value."""
    names = [_unescaped(" ".join(name.split())) for name in names]
    kept = [index for index, name in enumerate(names) if name or frame[index].notna().any()]
    for index in kept[1:]:
        if not names[index]:
            raise ValueError(
                f"{path}, row {frame[index].first_valid_index()}: column {index + 1} has a value "
                "but no name; name the column, or remove the stray cell"
            )
        if names[index] in names[:index]:
            raise ValueError(f"{path} has two columns named {names[index]!r}; rename one")
    return {names[index]: index for index in kept}


def _unescaped(text: str) -> str:
    return _ESCAPE.sub("", text)


def _with_dots_settled(table: Table, sheet: Sheet) -> Table:
    """Decide whether 1.019 is a decimal or a thousand, in columns that show no other decimals.

    Beside several numbers such as 980, in a file without commas for delimiters or decimal points
    elsewhere, it is a thousand. Weaker signs of thousands are a question for the user.
    """
    has_points = decimal_mark(cell for row in sheet.sample for cell in row) == "."
    expects_points = has_points or sheet.delimiter == ","
    dotted = _dotted_columns(table, sheet, only_with_hundreds=expects_points)
    if not dotted:
        return table

    hundreds: set[float] = set()
    has_whole_numbers = False
    for words in dotted.values():
        sizes = pd.to_numeric(words.str.lstrip("+-−"), errors="coerce")
        has_dot = words.str.contains(".", regex=False)
        whole = sizes[~has_dot].dropna()
        hundreds.update(whole[whole >= max(100, 10 * sizes[has_dot].min())])
        has_whole_numbers |= not whole.empty
    name, words = next(iter(dotted.items()))
    row = words.str.contains(".", regex=False).to_numpy().argmax()
    example = words.iloc[row]

    if len(hundreds) >= _PROOF_OF_THOUSANDS and not expects_points:
        frame = table.frame.copy()
        for column, words in dotted.items():
            frame[column] = words.str.replace(".", "", regex=False).mask(words == "")
        note = f"read the dot in numbers such as {example} as a thousands separator"
        return replace(table, frame=frame, decimal=",", notes=(*table.notes, note))
    # Semicolons are what spreadsheets write where the dot groups thousands.
    suggests_thousands = bool(hundreds) or (
        sheet.delimiter == ";" and (has_whole_numbers or _has_column_of_hundreds(table))
    )
    if len(hundreds) >= _PROOF_OF_THOUSANDS or (suggests_thousands and not has_points):
        raise table._decimal_or_thousands(name, row, example)
    if expects_points:
        return table
    return replace(table, notes=(*table.notes, f"read numbers such as {example} as decimals"))


def _dotted_columns(
    table: Table, sheet: Sheet, *, only_with_hundreds: bool
) -> dict[str, pd.Series]:
    """The text of the columns that hold numbers such as 1.019, and otherwise only whole ones."""

    def fits(cell: str) -> bool:
        return bool(_WHOLE_OR_THOUSANDS.fullmatch(cell)) or cell.casefold() in _MISSING

    names = []
    for name, place in table.positions.items():
        if not all(fits(row[place]) for row in sheet.sample[:20] if place < len(row) > 1):
            continue
        cells = table.frame[name]
        if cells.dtype.kind in "iub":
            continue
        if only_with_hundreds and cells.dtype.kind == "f":
            sizes = np.abs(cells.to_numpy())
            if not ((sizes >= 100) & (sizes == np.floor(sizes))).any():
                continue
        names.append(name)
    if not names:
        return {}
    columns = {name: _as_text(cells) for name, cells in table._unparsed(names).items()}
    return {
        name: words
        for name, words in columns.items()
        if all(map(fits, words.unique())) and words.str.contains(".", regex=False).any()
    }


def _has_column_of_hundreds(table: Table) -> bool:
    """Whether a column other than a counter holds whole numbers that stop short of 1,000."""
    return any(
        100 <= cells.max() < 1000 and not (cells.is_monotonic_increasing and cells.is_unique)
        for _, cells in table.frame.select_dtypes("integer").items()
    )


def write_table(path: PathLike, columns: Mapping[str, ArrayLike]) -> None:
    """Write CSV, or a workbook if it is named .xlsx, atomically.

    Text that a spreadsheet would run as a formula gets a leading ', which `read_table` drops.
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
    is_formula = text.lstrip(" ")[:1] in tuple(_FORMULA_STARTS) and not is_number(text)
    return "'" + text if is_formula else text


def _inert_column(cells: ArrayLike) -> np.ndarray:
    array = np.asarray(cells)
    if array.dtype.kind not in "OU":
        return array
    codes, distinct = pd.factorize(array, use_na_sentinel=False)
    return np.array([_inert(c) if isinstance(c, str) else c for c in distinct], object)[codes]
