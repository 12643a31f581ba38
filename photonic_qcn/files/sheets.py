"""Finding the table inside a file: its delimiter, its header row and its decimal mark."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from photonic_qcn.files.text import read_text

COMMENT = r"#(\s|$)"  # "#3" may be a sample's name, and "#N/A" is a missing cell
_SAMPLE_LINES = 300
_DELIMITERS = (",", ";", "\t", "|", " ")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,'’ \u00a0\u202f]*)?[.,]?\d\.?([eE][-+]?\d+)?")
_COMPLEX = re.compile(r"\(?[-+\d.eE]+[ij]\)?")
# 1,234 and 1.234 may be a thousand or a decimal. Any other spelling settles which mark is which.
_DECIMAL = {
    mark: re.compile(
        rf"[-+−]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)[^{mark}]*[{mark}]\d+([eE][-+]?\d+)?"
    )
    for mark in ".,"
}

Rows = list[list[str]]


@dataclass(frozen=True)
class Sheet:
    """Where a file's table lies.

    Attributes:
        text: The whole file as delimited text.
        names: The header's cells, padded with "" to the widest row.
        header_line: Its line number, from 1.
        decimal: "." or ",", or None if the numbers seen do not say.
        title: The non-empty rows above the header.
    """

    text: str
    delimiter: str
    names: list[str]
    header_line: int
    decimal: str | None
    title: Rows


def lines_of(text: str) -> io.TextIOWrapper:
    """The text as a file whose lines end in "\\n". `StringIO` takes four times the memory."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")


def is_number(cell: str) -> bool:
    """Whether a cell reads as a number in some locale."""
    return bool(_NUMBER.fullmatch(cell) or _COMPLEX.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of the cells prove, if any does."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    votes = {mark: sum(bool(form.fullmatch(n)) for n in numbers) for mark, form in _DECIMAL.items()}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def is_workbook(path: Path) -> bool:
    """Whether the name is an Excel workbook's. Other spreadsheet formats are refused."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(
            f"{path.suffix} workbooks are not supported; save {path.name} as .xlsx or .csv"
        )
    return path.suffix.lower() in (".xlsx", ".xlsm")


def find_sheet(path: Path) -> Sheet:
    """Locate the table in a delimited text file or an Excel workbook."""
    text = _workbook_text(path) if is_workbook(path) else read_text(path)
    lines = list(islice(lines_of(text[: 2**24]), _SAMPLE_LINES))
    try:
        splits = {delimiter: _split(lines, delimiter) for delimiter in _DELIMITERS}
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}); save it as CSV") from None
    delimiter = max(splits, key=lambda delimiter: _numeric_share(splits[delimiter].values()))
    rows = splits[delimiter]
    if not _numeric_share(rows.values()):
        raise ValueError(f"{path} holds no rows of numbers; give a header and one row per sample")

    header_line = _header_line(rows, path)
    header, body = rows[header_line], [row for line, row in rows.items() if line > header_line]
    if header[0].startswith("#") and header[0] != "#":
        header = [header[0].lstrip("# "), *header[1:]]  # as numpy.savetxt writes it
    elif header[0] == "#" and delimiter == " ":
        header = header[1:]
    width = max(map(len, [header, *body]))
    if len(header) == width - 1 and all(len(row) == width and row[-1] for row in body):
        header = ["", *header]  # R leaves its row names without a heading
    decimal = decimal_mark(cell for row in body for cell in row)
    if decimal is None and delimiter == "," and not any("," in c for row in body for c in row):
        decimal = "."
    title = [row for line, row in rows.items() if line < header_line]
    return Sheet(
        text, delimiter, header + [""] * (width - len(header)), header_line, decimal, title
    )


def _workbook_text(path: Path) -> str:
    """The workbook's one sheet of numbers, as CSV."""
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise ValueError(f"{path} is not an Excel workbook; save it as .xlsx or .csv") from None
    tables = {
        name: sheet
        for name, sheet in sheets.items()
        if sum(any(is_number(str(cell)) for cell in row) for row in sheet.head(50).to_numpy()) > 1
    }
    if len(tables) > 1:
        raise ValueError(f"{path} has tables on the sheets {list(tables)}; save one by itself")
    return str(next(iter((tables or sheets).values())).to_csv(header=False, index=False))


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """The non-empty rows, by the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row)}


def _numeric_share(rows: Collection[list[str]]) -> float:
    """The right delimiter leaves the most characters in cells that read as numbers."""
    numeric = sum(len(cell) for row in rows if len(row) > 1 for cell in row if is_number(cell))
    return numeric / max(1, sum(len(cell) for row in rows for cell in row))


def _header_line(rows: dict[int, list[str]], path: Path) -> int:
    numeric = {line: {i for i, c in enumerate(row) if is_number(c)} for line, row in rows.items()}
    widest = max(map(len, numeric.values()))
    data = [line for line, columns in numeric.items() if len(columns) > widest / 2]
    # A title may hold a number or two, but it is narrower than the table.
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    usual = sorted(filled[line] for line in data)[len(data) // 2]
    wide = [line for line in data if filled[line] > usual / 2]
    samples = (n for n in wide if filled[n] == usual or not re.match(COMMENT, rows[n][0]))
    first = next(samples, wide[0])
    above = [line for line in rows if line < first and filled[line] >= max(2, usual - 1)]
    if above:
        words = {line: {c for c in rows[line] if _is_name(c)} for line in above}
        return max(reversed(above), key=lambda line: len(words[line]))
    if _names_columns_by_number(rows[first], [row for line, row in rows.items() if line > first]):
        return first
    raise ValueError(f"{path} has no header above line {first}; add a row that names the columns")


def _is_name(cell: str) -> bool:
    is_value = cell.casefold().lstrip("+-") in ("inf", "nan", "true", "false") or is_number(cell)
    return bool(cell) and not is_value


def _names_columns_by_number(row: list[str], body: Rows) -> bool:
    """Whether a row such as 0,1,2,label or 1500,1510,1520,label is the header."""
    numbers = pd.to_numeric(pd.Series([c for c in row if is_number(c)]), errors="coerce")
    words = {cell for cell in row if cell and not is_number(cell)}
    counts_up = numbers.tolist() == list(range(len(numbers)))
    is_axis = numbers.is_unique and (
        numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    )
    return bool(is_axis and (words or counts_up) and not any(words & set(later) for later in body))
