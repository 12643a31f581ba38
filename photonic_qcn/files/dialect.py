"""Finding the table inside a file: its delimiter, its header row and its decimal mark."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from photonic_qcn import lazy
from photonic_qcn.files.atomic import read_text

COMMENT = r"#(\s|$)"  # "#3" may be a sample's name, and "#N/A" is a missing cell
MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "?", "-", "–", "—"})
_SAMPLE_LINES = 300  # past any instrument's preamble, and quick to split five ways
_SAMPLE_CHARACTERS = 2**24  # bounds the work when the lines are very long
_SAMPLE_NUMBERS = 20_000  # that vote on the decimal mark
_SAMPLE_COLUMNS = 500  # that tell the delimiter, and the header from a sample
_SAMPLE_WIDTH = 2**14  # characters of a line that tell the delimiter
_DELIMITERS = (",", ";", "\t", "|", " ")
_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_NUMBER = re.compile(r"[-+−]?(\d[\d.,'’ \u00a0\u202f]*)?[.,]?\d\.?([eE][-+]?\d+)?")
_COMPLEX = re.compile(r"\(?[-+\d.eE]+[ij]\)?")
# 1,234 and 1.234 may be a thousand or a decimal. Any other spelling settles which mark is which.
_DECIMAL = {
    mark: re.compile(
        rf"[-+−]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)[^{mark}]*[{mark}]\d+([eE][-+]?\d+)?"
    )
    for mark in ".,"
}
_MILLIONS = {
    decimal: re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{grouping}]\d{{3}}){{2,}}")
    for decimal, grouping in ((".", ","), (",", "."))
}

Rows = list[list[str]]
NumberedRows = dict[int, list[str]]  # by line number, from 1


@dataclass(frozen=True)
class Sheet:
    """Where a file's table lies.

    Attributes:
        text: The whole file as delimited text.
        names: The header's cells, padded with "" to the widest row.
        header_line: Its line number, from 1. Without a header, the line above the first row.
        decimal: "." or ",", or None if the numbers seen do not say.
        title: The non-empty rows above the header.
        sample: The first non-empty rows under it.
        has_header: If not, the names are column_1, column_2 and so on.
    """

    text: str
    delimiter: str
    names: list[str]
    header_line: int
    decimal: str | None
    title: Rows
    sample: Rows
    has_header: bool = True


def lines_of(text: str) -> io.TextIOWrapper:
    """The text as a file whose lines end in "\\n". `StringIO` takes four times the memory."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")


def column_key(name: str) -> str:
    """Column names match whatever their letter case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_\-]+", "", name).casefold()


def is_number(cell: str) -> bool:
    """Whether a cell reads as a number in some locale."""
    return bool(_NUMBER.fullmatch(cell) or _COMPLEX.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of the cells prove, if any does."""
    numbers = list(islice(filter(_NUMBER.fullmatch, cells), _SAMPLE_NUMBERS))
    votes = {
        mark: sum(
            bool(_DECIMAL[mark].fullmatch(n) or _MILLIONS[mark].fullmatch(n)) for n in numbers
        )
        for mark in ".,"
    }
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def is_workbook(path: Path) -> bool:
    """Whether the name is an Excel workbook's. Other spreadsheet formats are refused."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(
            f"{path.suffix} workbooks are not supported; save {path.name} as .xlsx or .csv"
        )
    return path.suffix.lower() in (".xlsx", ".xlsm")


def find_sheet(
    path: Path,
    *,
    delimiter: str | None = None,
    header_row: int | None = None,
    known_columns: Collection[str] = (),
    of_samples: bool = False,
) -> Sheet:
    """Locate the table in a delimited text file or an Excel workbook. What is None is detected.

    A table `of_samples` may hold words alone, and may lack a header, which `header_row=0` declares.
    """
    if header_row is not None and header_row < (0 if of_samples else 1):
        raise ValueError(f"the header row counts from 1, got {header_row}")
    candidates = _DELIMITERS if delimiter is None else (_delimiter_named(delimiter),)
    if is_workbook(path):
        text, candidates = workbook_text(path), (",",)
    else:
        text = read_text(path)
    lines = list(islice(lines_of(text[:_SAMPLE_CHARACTERS]), _SAMPLE_LINES + (header_row or 0)))
    starts = [line[:_SAMPLE_WIDTH] for line in lines]
    splits = {candidate: split_rows(starts, candidate, path) for candidate in candidates}
    chosen = _best_delimiter(splits, header_row)
    between_words = _delimiter_between_words(splits, chosen) if of_samples else None
    if not _holds_numbers(splits[chosen].values()):
        between_words = between_words or _delimiter_naming(known_columns, splits)
    chosen = between_words or chosen
    rows = splits[chosen] if starts == lines else split_rows(lines, chosen, path)
    if header_row and header_row not in rows:
        raise ValueError(f"{path} has nothing on line {header_row}; give the header's line, from 1")
    first_columns = {line: row[:_SAMPLE_COLUMNS] for line, row in rows.items()}
    if not (header_row or between_words or _holds_numbers(rows.values())):
        split = f" when it is split at {chosen!r}" if delimiter else ""
        raise ValueError(
            f"{path} holds no rows of numbers{split}; give a header and one row per sample, "
            "or name the delimiter and the header row"
        )

    delimiter, header_line = chosen, header_row
    if delimiter == " ":
        text = text.replace("\t", " ")
    if header_line is None:
        header_line = _line_naming(known_columns, rows) or _header_line(first_columns)
    if not header_line and of_samples:
        return _without_header(text, delimiter, rows, path, is_declared=header_row == 0)
    if not header_line:
        raise ValueError(
            f"{path} has no header above line {_first_sample(rows)[0]} when it is split at "
            f"{delimiter!r}; add a row that names the columns, or name the delimiter and the "
            "header row"
        )
    header, body = rows[header_line], [row for line, row in rows.items() if line > header_line]
    if header[0].startswith("#") and header[0] != "#":
        header = [header[0].lstrip("# "), *header[1:]]  # as numpy.savetxt writes it
    elif header[0] == "#" and delimiter == " ":
        header = header[1:]
    width = max(map(len, [header, *body]))
    if len(header) == width - 1 and all(len(row) == width and row[-1] for row in body):
        header = ["", *header]  # R leaves its row names without a heading
    title = [row for line, row in rows.items() if line < header_line]
    names = header + [""] * (width - len(header))
    return Sheet(text, delimiter, names, header_line, _decimal_of(body, delimiter), title, body)


def _decimal_of(body: Rows, delimiter: str) -> str | None:
    decimal = decimal_mark(cell for row in body for cell in row)
    if decimal is None and delimiter == "," and not any("," in c for row in body for c in row):
        return "."
    return decimal


def _without_header(
    text: str, delimiter: str, rows: NumberedRows, path: Path, *, is_declared: bool
) -> Sheet:
    """The sheet that starts at the first row which is as wide as the table."""
    usual = Counter(map(len, rows.values())).most_common(1)[0][0]
    first = next(
        line
        for line, row in rows.items()
        if len(row) >= usual and (any(row[1:]) or any(map(is_number, row)) or line == max(rows))
    )
    body = [row for line, row in rows.items() if line >= first]
    signs = _sample_signs(body[0], _profiles(body[1:]))
    of_words = [sign for cell, sign in zip(body[0], signs, strict=False) if _is_name(cell)]
    if not is_declared and sum(of_words) < 0:
        raise ValueError(
            f"{path}, line {first} could be the header or a sample; set header_row={first} if it "
            "is the header, or header_row=0 if there is none"
        )
    first -= sum(cell.count("\n") for cell in body[0])  # rows are known by their last line
    columns = enumerate(zip_longest(*body), start=1)
    names = [f"column_{number}" if any(cells) else "" for number, cells in columns]
    title = [row for line, row in rows.items() if line < first]
    decimal = _decimal_of(body, delimiter)
    return Sheet(text, delimiter, names, first - 1, decimal, title, body, has_header=False)


def split_rows(lines: Iterable[str], delimiter: str, path: Path) -> NumberedRows:
    """The non-empty rows of the lines of a file, by the line on which each ends."""
    if delimiter == " ":  # aligned text mixes them with tabs
        lines = (line.replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    try:
        return {line: row for line, row in rows if any(row)}
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}); save it as CSV") from None


def _delimiter_named(name: str) -> str:
    delimiter = _DELIMITER_NAMES.get(name.lower(), name)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise ValueError(f"the delimiter must be one character, 'tab' or 'space', got {name!r}")
    return delimiter


def _best_delimiter(splits: dict[str, NumberedRows], header_row: int | None) -> str:
    """The one that leaves the most numbers. Spaces also occur inside cells, so they come last."""
    shares = {
        delimiter: _numeric_share([row for line, row in rows.items() if line > (header_row or 0)])
        for delimiter, rows in splits.items()
    }
    best, *others = sorted(shares, key=shares.__getitem__, reverse=True)  # spaces lose a tie
    if best == " " and others and shares[others[0]]:
        rows = splits[others[0]]
        # Decimal commas between spaces also split evenly, but leave one comma in a cell.
        commas = max(cell.count(",") for row in splits[best].values() for cell in row)
        is_even = len(set(map(len, rows.values()))) == 1 and (others[0] != "," or commas > 1)
        return others[0] if is_even or _splits_header(rows, header_row) else best
    return best


def _delimiter_between_words(splits: dict[str, NumberedRows], by_numbers: str) -> str | None:
    """Where no cell is a number, the delimiter that splits the rows to one width."""
    if by_numbers != " " and _holds_numbers(splits[by_numbers].values()):
        return None
    for delimiter, rows in splits.items():
        widths = Counter(map(len, rows.values())).most_common(1)
        is_even = any(width > 1 and count >= max(2, 0.8 * len(rows)) for width, count in widths)
        if is_even and not _holds_numbers(list(rows.values())[1:]):
            return delimiter
    return None


def _delimiter_naming(
    known_columns: Collection[str], splits: dict[str, NumberedRows]
) -> str | None:
    """The delimiter that splits some row into two or more known columns."""
    known = set(map(column_key, known_columns))
    for delimiter, rows in splits.items():
        if any(len(known & set(map(column_key, row))) > 1 for row in rows.values()):
            return delimiter
    return None


def _splits_header(rows: NumberedRows, header_row: int | None) -> bool:
    """Whether there is a header, and the delimiter splits every row from it to the first sample."""
    if header_row:
        return len(rows.get(header_row, ())) > 1
    if (header_line := _header_line(rows)) is None:
        return False
    first = _first_sample(rows)[0]
    if len(rows[header_line]) > 2 * max(len(row) for line, row in rows.items() if line >= first):
        return False
    between = [row for line, row in rows.items() if header_line <= line < first]
    return all(len(row) > 1 or re.match(COMMENT, row[0]) for row in between)


def workbook_text(path: Path) -> str:
    """The workbook's one sheet of numbers, as CSV."""
    try:
        sheets = lazy.pandas.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False
        )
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


def _numeric_cells(rows: Collection[list[str]]) -> Iterator[str]:
    cells = (cell for row in rows if len(row) > 1 for cell in row[:_SAMPLE_COLUMNS])
    return filter(is_number, cells)


def _holds_numbers(rows: Collection[list[str]]) -> bool:
    return any(_numeric_cells(rows))


def _numeric_share(rows: Collection[list[str]]) -> float:
    """The right delimiter leaves the most characters in cells that read as numbers."""
    characters = sum(len(cell) for row in rows for cell in row[:_SAMPLE_COLUMNS])
    numeric = sum(len(cell) for cell in _numeric_cells(rows) if "  " not in cell)  # not aligned
    return numeric / max(1, characters)


def _first_sample(rows: NumberedRows) -> tuple[int, int]:
    """The line of the first row of data, and how many cells such a row usually fills."""
    numeric = {line: {i for i, c in enumerate(row) if is_number(c)} for line, row in rows.items()}
    widest = max(map(len, numeric.values()))
    data = [line for line, columns in numeric.items() if len(columns) > widest / 2]
    if len(data) < len(rows) / 10 > 1 and widest < 3:  # words, with a stray number or a title's
        data = []
    if not data:
        usual = sorted(sum(map(bool, row)) for row in rows.values())[len(rows) // 2]
        wide = [line for line, row in rows.items() if sum(map(bool, row)) >= usual]
        return wide[min(1, len(wide) - 1)], usual
    # A title may hold a number or two, but it is narrower than the table.
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    usual = sorted(filled[line] for line in data)[len(data) // 2]
    wide = [line for line in data if filled[line] > usual / 2]
    samples = (n for n in wide if filled[n] == usual or not re.match(COMMENT, rows[n][0]))
    return next(samples, wide[0]), usual


def _header_line(rows: NumberedRows) -> int | None:
    first, usual = _first_sample(rows)
    above = [n for n, row in rows.items() if n < first and sum(map(bool, row)) >= max(2, usual - 1)]
    below = [row for line, row in rows.items() if line > first]
    if not above:
        return first if _names_columns_by_number(rows[first], below) else None
    profiles = _profiles([rows[first], *below])
    # A word that recurs in its column is a value, whatever else its row holds.
    names = {
        line: {
            cell
            for cell, profile in zip_longest(rows[line], profiles)
            if cell and _is_name(cell) and not (profile and cell in profile.cells)
        }
        for line in above
    }
    # Split at spaces, a title can have more words than the table has columns.
    if len(names[above[-1]]) == len(rows[first]):
        above = [line for line in above if len(names[line]) <= len(rows[first])]
    best = max(reversed(above), key=lambda line: len(names[line]))
    return None if sum(_sample_signs(rows[best], profiles)) > 0 else best


@dataclass(frozen=True)
class _Profile:
    """What a column's first cells are like."""

    cells: frozenset[str]
    is_numeric: bool
    repeats: bool


def _profiles(body: Rows) -> list[_Profile]:
    profiles = []
    for column in islice(zip_longest(*body, fillvalue=""), _SAMPLE_COLUMNS):
        filled = [cell for cell in column if cell.casefold() not in MISSING]
        is_numeric = 2 * sum(map(is_number, filled)) > len(filled)
        repeats = 0 < len(set(filled)) <= len(filled) / 2
        profiles.append(_Profile(frozenset(filled), is_numeric, repeats))
    return profiles


def _sample_signs(row: list[str], profiles: list[_Profile]) -> list[int]:
    """For each cell, 1 if it is like those below it, −1 if it is unlike them, or else 0."""
    signs = []
    for cell, profile in zip(row, profiles, strict=False):
        if not cell:
            signs.append(0)
        elif cell in profile.cells or cell.casefold() in MISSING - {"na"}:  # Na is sodium
            signs.append(1)
        elif profile.is_numeric:
            signs.append(-1 if _is_name(cell) else 1)
        else:
            signs.append(-1 if profile.repeats else 0)
    return signs


def _line_naming(known_columns: Collection[str], rows: NumberedRows) -> int | None:
    """The row that names the most known columns, if it names more than the detected header."""
    known = set(map(column_key, known_columns))
    if not known:
        return None
    named = {line: len(known & set(map(column_key, row))) for line, row in rows.items() if row[1:]}
    best = max(named, key=named.__getitem__)
    return best if named[best] > named.get(_header_line(rows) or 0, 0) else None


def _is_name(cell: str) -> bool:
    is_value = cell.casefold().lstrip("+-") in ("inf", "nan", "true", "false") or is_number(cell)
    return cell not in ("", "?", "NA", "N/A", "n/a", "#N/A") and not is_value


def _names_columns_by_number(row: list[str], body: Rows) -> bool:
    """Whether a row such as 0,1,2,label or 1500,1510,1520,label is the header."""
    numbers = lazy.pandas.to_numeric(lazy.pandas.Series([*filter(is_number, row)]), errors="coerce")
    words = set(filter(_is_name, row))
    counts_up = numbers.tolist() == list(range(len(numbers)))
    is_axis = numbers.is_unique and (
        numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    )
    return bool(is_axis and (words or counts_up) and not any(words & set(later) for later in body))
