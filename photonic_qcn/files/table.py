"""The one reader and the one writer of tables."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike, checked_path, read_text, staged_file
from photonic_qcn.files.dialect import (
    COMMENT,
    MISSING,
    Sheet,
    column_key,
    decimal_mark,
    find_sheet,
    is_number,
    is_workbook,
    lines_of,
    split_rows,
)
from photonic_qcn.files.digits import spelt

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series

# Past these a table would fill a laptop's memory, so it is refused before it is parsed.
MAX_ROWS = 5_000_000
MAX_COLUMNS = 25_000
_GROUPING = "'’ \u00a0\u202f"
_FORMULA_STARTS = "=+-@\t\r"
_ESCAPE = re.compile(rf"^'(?= *[{re.escape(_FORMULA_STARTS)}])")
_WHOLE_OR_THOUSANDS = re.compile(r"[-+−]?(\d{1,4}|[1-9]\d{0,2}\.\d{3})")
_NO_SEPARATORS = "save the file with decimal points and no thousands separators"
_PROOF_OF_THOUSANDS = 3  # distinct numbers such as 980 beside 1.019; fewer could be slips
_QUOTED = re.compile(r'[",\r\n]')
_WRITTEN_CELLS = 2**16  # at a time, which bounds the memory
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
    frame: DataFrame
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

    @property
    def has_header(self) -> bool:
        return self.sheet is None or self.sheet.has_header

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each column's NumPy kind: "f", "i" or "u" if every cell was read as a number."""
        return {str(name): dtype.kind for name, dtype in self.frame.dtypes.items()}

    def find(self, name: str) -> str | None:
        """The column that `name` means, if there is one."""
        if name in self.kinds:
            return name
        if name.isdecimal() and not self.has_header:
            name = f"column_{name}"
        matches = [column for column in self.columns if column_key(column) == column_key(name)]
        if len(matches) > 1:
            raise ValueError(f"{self.path}: {name!r} could mean any of {matches}; rename them")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """The column that `name` means."""
        if (column := self.find(name)) is None:
            shown = ", ".join(self.columns[:12]) + (", …" if len(self.columns) > 12 else "")
            its = "its columns" if self.has_header else "it has no header, so its columns"
            raise ValueError(f"{self.path} has no column {name!r}; {its} are {shown}")
        return column

    def is_numeric(self, name: str) -> bool:
        """Whether most of the column's filled cells are numbers."""
        cells = self.frame[self.require(name)]
        if cells.dtype.kind in "iufb":
            return True
        filled = [c for c in _as_text(cells.dropna().head(500)) if c.casefold() not in MISSING]
        numbers = sum(is_number(cell) or cell.casefold() in ("true", "false") for cell in filled)
        return 2 * numbers >= len(filled)

    def text(self, name: str, *, allow_missing: bool = False) -> NDArray[np.str_]:
        """(S,) cells as text, without surrounding spaces. Missing cells are ""."""
        return self._words(name, allow_missing, as_typed=False)

    def spellings(self, name: str, *, allow_missing: bool = False) -> NDArray[np.str_]:
        """As `text`, but numbers stay as they were typed: 1.10 is not 1.1, and 007 is not 7."""
        return self._words(name, allow_missing, as_typed=True)

    def distinct(self, name: str, *, as_typed: bool) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's number (S,) among the column's different texts, and those texts."""
        name = self.require(name)
        is_parsed = as_typed and self.kinds[name] in "iuf"
        column = (self._unparsed([name]) if is_parsed else self.frame)[name]
        codes, cells = column.factorize(use_na_sentinel=False)
        words = _as_text(lazy.pandas.Series(cells))
        escaped = words.str.startswith("'")
        words[escaped] = [_unescaped(word) for word in words[escaped]]
        if words.str.casefold().isin(MISSING - {""}).any():
            words[words.str.casefold().isin(self.missing_marks)] = ""
        joined, words = words.factorize()
        return joined[codes], words.tolist()

    @cached_property
    def missing_marks(self) -> frozenset[str]:
        """The words that are a gap in any column, in lower case.

        "NA" and "-" can be real names, so they count only if a column of numbers has them too.
        """
        marks = {"", "nan", "n/a", "#n/a", "?"}
        for name, kind in self.kinds.items():
            if kind not in "iufb" and any(map(is_number, _as_text(self.frame[name].head(500)))):
                words = set(_as_text(self.frame[name].drop_duplicates()).str.casefold())
                if all(map(is_number, words - MISSING)):
                    marks |= words & {"na", "null"}
        return frozenset(marks)

    def _unparsed(self, names: list[str]) -> DataFrame:
        if self.sheet is None:
            return self.frame[names]
        places = [self.positions[name] for name in names]
        cells = _parsed(self.sheet, self.path, as_text=places)
        return cells.loc[self.frame.index, places].set_axis(names, axis=1)

    def _words(self, name: str, allow_missing: bool, *, as_typed: bool) -> NDArray[np.str_]:
        codes, words = self.distinct(name, as_typed=as_typed)
        values = np.array(words, str)[codes]
        if not allow_missing and (values == "").any():
            raise self.fault(name, (values == "").argmax(), "is empty; fill it in or drop the row")
        return values

    def numbers(
        self, names: Sequence[str], *, allow_missing: bool = False, allow_complex: bool = False
    ) -> np.ndarray:
        """(S, len(names)) finite numbers. Missing cells are NaN if they are allowed."""
        names = [self.require(name) for name in names]
        if all(self.kinds[name] in "iufb" for name in names):
            values = np.array(self.frame[names].to_numpy(float), order="C")
        else:
            values = np.column_stack([self._column(name, allow_complex) for name in names])
        bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            fault = "is infinite" if np.isinf(values[row, column]) else "is empty or NaN"
            raise self.fault(names[column], row, f"{fault}; fill it in or drop the row")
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
        values = lazy.pandas.to_numeric(words, errors="coerce").to_numpy(
            complex if allow_complex else float, copy=True
        )
        for row in np.flatnonzero(np.isnan(values) & ~words.isin(MISSING)):
            try:
                values[row] = values.dtype.type(words.iloc[row].replace("i", "j"))
            except ValueError:
                reason = f"holds {original.iloc[row][:40]!r}, which is not a number; correct it"
                raise self.fault(name, row, reason) from None
        return values if values.imag.any() else values.real

    def _decimal_or_thousands(self, name: str, row: int | np.integer, cell: str) -> ValueError:
        reason = f"holds {cell!r}, which could be a decimal or thousands; {_NO_SEPARATORS}"
        return self.fault(name, row, reason)

    def fault(self, name: str, row: int | np.integer, reason: str) -> ValueError:
        """The error for one cell, which names its line and its column."""
        return ValueError(f"{self.path}, row {self.lines[row]}, column {name!r} {reason}")


def read_table(
    path: PathLike,
    *,
    delimiter: str | None = None,
    header_row: int | None = None,
    known_columns: Collection[str] = (),
    of_samples: bool = False,
) -> Table:
    """Read delimited text or an Excel workbook, skipping titles, comments and empty rows.

    Args:
        delimiter: One character, "tab" or "space". By default it is detected.
        header_row: The line that names the columns, from 1. By default it is detected.
        known_columns: Names that the header may hold, which tell it from a row of words.
        of_samples: It may hold words alone, and may lack a header, which `header_row=0` declares.
            Its columns are then column_1, column_2 and so on.
    """
    path = checked_path(path)
    sheet = find_sheet(
        path,
        delimiter=delimiter,
        header_row=header_row,
        known_columns=known_columns,
        of_samples=of_samples,
    )
    line_count = (sheet.text.count("\n") or sheet.text.count("\r")) - sheet.header_line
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
    if header_row is None and not sheet.has_header:
        notes.append(
            f"found no header, so line {sheet.header_line + 1} is the first row and the columns "
            f"are column_1 to column_{len(sheet.names)}"
        )
    elif header_row is None and not all(row[0].startswith("#") for row in sheet.title):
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


def _parsed(sheet: Sheet, path: Path, *, as_text: list[int] | None = None) -> DataFrame:
    """Every line under the header, by its number; or only the columns `as_text`, unconverted."""
    content = sheet.text.encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = io.BytesIO(content)
    for _ in range(sheet.header_line):
        text.readline()
    try:
        frame = lazy.pandas.read_csv(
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
    except lazy.pandas.errors.ParserError as error:
        reason = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + sheet.header_line), str(error))
        raise ValueError(f"{path}: {reason.split(': ')[-1].strip()}; correct that row") from None
    frame.index += sheet.header_line + 1
    return frame.copy()  # joins the columns into blocks, which a wide table needs to be quick


def _skipped_lines(cells: DataFrame, kept: Index) -> tuple[int, ...]:
    """The lines that gave no row, apart from the empty ones that end the file."""
    if len(kept) == len(cells):
        return ()
    dropped = cells.drop(kept)
    counts = (dropped.index < kept[-1]) | dropped.notna().any(axis=1)
    return tuple(dropped.index[counts].tolist())


def _as_text(cells: Series) -> Series:
    if cells.dtype.kind == "f":
        return cells.map(lambda value: "" if np.isnan(value) else f"{value:.15g}").astype(str)
    return cells.astype(object).fillna("").astype(str).str.strip()


def _without_notes(frame: DataFrame, path: Path) -> DataFrame:
    """Drop empty rows, comment rows, and lone remarks under the table."""
    frame = frame.dropna(how="all")
    if frame.empty or frame[0].dtype.kind in "iufb":
        return frame
    alone = frame.iloc[:, 1:].isna().all(axis=1)
    if not (alone.any() or "#" in "".join(map(str, frame[0].unique().tolist()))):
        return frame
    first = _as_text(frame[0])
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


def _column_positions(frame: DataFrame, names: list[str], path: Path) -> dict[str, int]:
    """Each column's name and place, leaving out those with neither a name nor a value."""
    names = [" ".join(name.split()) for name in names]
    if all(re.fullmatch(r"'.+'", name) for name in names):
        names = [name[1:-1] for name in names]
    names = list(map(_unescaped, names))
    kept = [index for index, name in enumerate(names) if name or frame[index].notna().any()]
    first_places = {name: index for index, name in reversed(list(enumerate(names)))}
    for index in kept[1:]:
        if not names[index]:
            raise ValueError(
                f"{path}, row {frame[index].first_valid_index()}: column {index + 1} has a value "
                "but no name; name the column, or remove the stray cell"
            )
        if first_places[names[index]] < index:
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
        sizes = lazy.pandas.to_numeric(words.str.lstrip("+-−"), errors="coerce")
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


def _dotted_columns(table: Table, sheet: Sheet, *, only_with_hundreds: bool) -> dict[str, Series]:
    """The text of the columns that hold numbers such as 1.019, and otherwise only whole ones."""

    def fits(cell: str) -> bool:
        return bool(_WHOLE_OR_THOUSANDS.fullmatch(cell)) or cell.casefold() in MISSING

    names = []
    # One look at all the numbers spares a wide table from one look per column.
    floats = table.frame.select_dtypes("float")
    sizes = np.abs(floats.to_numpy())
    has_hundreds = ((sizes >= 100) & (sizes == np.floor(sizes))).any(axis=0)
    ruled_out = set(floats.columns[~has_hundreds]) if only_with_hundreds else set()
    for name, place in table.positions.items():
        if name in ruled_out or table.kinds[name] in "iub":
            continue
        if all(fits(row[place]) for row in sheet.sample[:20] if place < len(row) > 1):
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
            with scratch.open("w", encoding="utf-8", newline="") as file:
                file.writelines(_csv_blocks(columns))
        elif scratch.suffix.lower() == ".xlsx":
            _write_workbook(scratch, _inert_frame(columns))
        else:
            raise ValueError(f"{scratch.name} would hold no macros; name it .xlsx or .csv")


def table_text(columns: Mapping[str, ArrayLike]) -> str:
    """The CSV that `write_table` writes. NaN becomes an empty cell."""
    return "".join(_csv_blocks(columns))


def _csv_blocks(columns: Mapping[str, ArrayLike]) -> Iterator[str]:
    """The header, then the rows, a block at a time. It is ten times as quick as pandas."""
    yield ",".join(_csv_cell(name) for name in columns) + "\n"
    arrays = np.broadcast_arrays(*map(np.asarray, columns.values()))
    step = max(256, _WRITTEN_CELLS // max(1, len(arrays)))
    for start in range(0, len(arrays[0]) if arrays else 0, step):
        pieces = []
        for array in arrays:
            cells = array[start : start + step]
            pieces += [*_csv_pieces(cells), np.full(len(cells), b",")]
        pieces[-1][:] = b"\n"
        padded = np.empty(len(pieces[0]), [("", piece.dtype) for piece in pieces])
        for place, piece in enumerate(pieces):
            padded[f"f{place}"] = piece
        yield padded.tobytes().translate(None, b"\0").decode()


def _csv_pieces(cells: np.ndarray) -> list[NDArray[np.bytes_]]:
    """Pieces (S,) that, joined in order, are the cells' text."""
    if cells.dtype.kind == "f":
        return spelt(cells)
    values = cells.tolist()
    texts = {value: _csv_cell(value).encode() for value in set(values)}
    return [np.array([texts[value] for value in values], bytes)]


def _csv_cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)  # NaN is not itself
    text = _inert(value)
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


def _write_workbook(path: Path, frame: DataFrame) -> None:
    try:
        with path.open("wb") as file:
            frame.to_excel(file, index=False, engine="openpyxl")
    except lazy.openpyxl.utils.exceptions.IllegalCharacterError:
        raise ValueError(f"{path.name} cannot hold control characters; name it .csv") from None


def _inert_frame(columns: Mapping[str, ArrayLike]) -> DataFrame:
    return lazy.pandas.DataFrame(
        {_inert(name): _inert_column(cells) for name, cells in columns.items()}
    )


def _inert(text: str) -> str:
    is_formula = text.lstrip(" ")[:1] in tuple(_FORMULA_STARTS) and not is_number(text)
    return "'" + text if is_formula else text


def _inert_column(cells: ArrayLike) -> np.ndarray:
    array = np.asarray(cells)
    if array.dtype.kind not in "OU":
        return array
    codes, distinct = lazy.pandas.factorize(array, use_na_sentinel=False)
    return np.array([_inert(c) if isinstance(c, str) else c for c in distinct], object)[codes]
