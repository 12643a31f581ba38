"""From a table's columns to features: words become indicators, and gaps are filled.

scikit-learn learns the categories and the fills. They are kept as plain lists and applied here,
so that a saved chip needs no scikit-learn.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from photonic_qcn import lazy
from photonic_qcn.files.documents import Record
from photonic_qcn.solver.arrays import Integers, Real, in_named_order, is_series

MAX_CATEGORIES = 100
_MOST_GRADES = 12  # as in 1, 2, 3, "4 or more"
_LEAST_GRADE_ROWS = 3  # a rarer word among numbers is a slip
_FILLING_ROWS = 100_000  # more would not move a median
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}([-/.]\d\d?){2}|(19|20)\d\d-\d\d|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    rf"|([a-z]+,? )?(\d\d?\.?[- /]?{_MONTH}|{_MONTH}( \d\d?(st|nd|rd|th)?)?),?[- /]?(\d\d){{1,2}}"
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
_DATE = re.compile(rf"({_DAY})([ t,]+{_TIME})?|{_TIME}", re.IGNORECASE)

Role = Literal["numbers", "categories", "dates", "free text"]


def role_of(counts: Mapping[str, int]) -> Role:
    """What a column of text holds, from how often each of its filled cells occurs."""
    total, is_number = sum(counts.values()), lazy.is_number
    first = list(counts)[:500]
    if 2 * sum(bool(_DATE.fullmatch(cell)) for cell in first) > len(first):
        return "dates"
    words = [c for c in counts if not (is_number(c) or c.casefold() in ("true", "false"))]
    if not words:
        return "numbers"
    is_graded = len(counts) <= _MOST_GRADES and min(map(counts.__getitem__, words)) >= (
        _LEAST_GRADE_ROWS
    )
    mostly_numbers = 2 * sum(map(counts.__getitem__, words)) <= total
    if not is_graded and (mostly_numbers or 2 * len(words) <= len(counts) > _MOST_GRADES):
        return "numbers"  # and reading them names the cell at fault
    return "free text" if len(counts) > min(MAX_CATEGORIES, max(20, total / 2)) else "categories"


class OneHot(Record):
    """Which of a table's columns are used, and the categories of those that hold words.

    Such a column gives one feature per category, 1 in that category's rows and 0 in the others.
    Two categories share one feature, the second's, since each feature may cost a guide.
    """

    columns: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for name, words in self.categories.items():
            if name not in self.columns or not 0 < len(words) == len(set(words)):
                raise ValueError(f"{name!r} must be one of the columns, with distinct categories")
        return self

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Such as ("mass", "island=Biscoe", "island=Dream", "island=Torgersen", "sex=male")."""
        names: list[str] = []
        for name in self.columns:
            words = self.categories.get(name)
            names += [f"{name}={word}" for word in words[len(words) == 2 :]] if words else [name]
        return tuple(names)

    def places(self) -> dict[str, slice]:
        """Where each column lies among the features."""
        places, start = {}, 0
        for name in self.columns:
            count = len(self.categories.get(name, "."))
            places[name] = slice(start, start := start + count - (count == 2))
        return places

    def indicators(self, name: str, codes: Integers) -> Real:
        """A column's features, from its category numbers (S,). A gap is −1, and gives NaN."""
        count = len(self.categories[name])
        return np.vstack([np.eye(count), np.full(count, np.nan)])[codes, int(count == 2) :]

    def codes(self, name: str, indicators: Real) -> Integers:
        """The inverse of `indicators`."""
        is_pair = len(self.categories[name]) == 2
        codes = indicators[:, 0] > 0.5 if is_pair else indicators.argmax(axis=1)
        return np.where(np.isnan(indicators[:, 0]), -1, codes)

    def unseen(self, name: str, word: str) -> str:
        """The end of the message for a category that the model does not know."""
        known = lazy.listed([repr(category) for category in self.categories[name]])
        return (
            f"holds {word[:40]!r}, a category that the training table did not have (it had "
            f"{known}); correct it, empty the cell to have it filled in, or train with such rows"
        )

    def features(self, table: Any) -> ArrayLike:
        """(S, F) with NaN for gaps. Plain numbers are the features already, and pass through."""
        pd = lazy.pandas
        if is_series(table):
            table = pd.DataFrame(
                [in_named_order(table, self.columns).tolist()], columns=self.columns
            )
        elif not isinstance(table, pd.DataFrame):
            if np.asarray(table).dtype.kind not in "OU":
                return np.asarray(table)
            cells = np.array(table, object, ndmin=2)
            if cells.shape[1:] != (len(self.columns),):
                raise ValueError(
                    f"expected the columns {list(self.columns)}, got shape {cells.shape}"
                )
            table = pd.DataFrame(cells, columns=self.columns)
        parts = []
        for name, (_, cells) in zip(
            self.columns, in_named_order(table, self.columns).items(), strict=True
        ):
            if name in self.categories:
                parts.append(self.indicators(name, self._codes_of(name, cells)))
            else:
                parts.append(_numbers_of(name, cells))
        return np.column_stack(parts)

    def _codes_of(self, name: str, cells: lazy.pandas.Series) -> Integers:
        codes, words = _factorised(cells)
        known = {"": -1} | {word: code for code, word in enumerate(self.categories[name])}
        for code, word in enumerate(words):
            if word not in known:
                raise ValueError(
                    f"row {np.argmax(codes == code)} (counting from 0), column {name!r} "
                    f"{self.unseen(name, word)}. Folds keep a rare category if its column is "
                    ".astype('category') before the table is split"
                )
        return np.array([known[word] for word in words], int)[codes]


def fit_one_hot(table: object) -> OneHot | None:
    """The layout of a data frame that holds words or dates; None for any other table.

    A pandas `Categorical` keeps all its declared categories, whichever rows are here.
    """
    pd = lazy.pandas
    if not isinstance(table, pd.DataFrame) or all(t.kind in "iufbc" for t in table.dtypes):
        return None
    columns, categories = [], {}
    for key, cells in table.items():
        name, role = str(key), _role_in_frame(cells)
        if role in ("dates", "free text"):
            warnings.warn(f"the column {name!r} holds {role}, and is not used", stacklevel=4)
            continue
        columns.append(name)
        if role == "categories":
            is_declared = isinstance(cells.dtype, pd.CategoricalDtype)
            words = _factorised(pd.Series(cells.cat.categories) if is_declared else cells)[1]
            categories[name] = learn_categories(words)
    if not columns:
        raise ValueError("the table has no column of numbers or of categories")
    return OneHot(columns=tuple(columns), categories=categories)


def learn_categories(words: list[str]) -> tuple[str, ...]:
    """The distinct words, in order; "" is a gap."""
    column = np.array([word for word in words if word], object)[:, None]
    return tuple(lazy.sklearn.preprocessing.OneHotEncoder().fit(column).categories_[0])


def fit_fills(rows: Real, one_hot: OneHot | None) -> Real:
    """(F,) what fills a gap in rows (S, F): a number's median, or the commonest category."""
    rows = rows[:: 1 + len(rows) // _FILLING_ROWS]
    imputer = lazy.sklearn.impute.SimpleImputer(strategy="median", keep_empty_features=True)
    fills: Real = imputer.fit(np.where(np.isinf(rows), np.nan, rows)).statistics_
    if one_hot:
        for name, place in one_hot.places().items():
            if name in one_hot.categories:
                codes = one_hot.codes(name, rows[:, place])
                commonest = np.bincount(codes[codes >= 0], minlength=1).argmax()
                fills[place] = one_hot.indicators(name, np.array([commonest]))[0]
    return fills


def filled(table: Any, fills: Real) -> ArrayLike:
    """Rows with their gaps filled. Anything else is left for `checked_rows` to refuse."""
    try:
        is_pandas = hasattr(table, "to_numpy") and hasattr(table, "isna")
        rows = table.to_numpy(float, na_value=np.nan) if is_pandas else np.asarray(table)
        rows = rows.astype(float) if rows.dtype == object else rows
        return np.where(np.isnan(rows), fills, rows) if rows.shape[-1:] == fills.shape else rows
    except (TypeError, ValueError):
        return np.asarray(table)


def _role_in_frame(cells: lazy.pandas.Series) -> Role:
    if cells.dtype.kind in "iufb":
        return "numbers"
    if cells.dtype.kind in "Mm":
        return "dates"
    if isinstance(cells.dtype, lazy.pandas.CategoricalDtype):
        declared = _factorised(lazy.pandas.Series(cells.cat.categories))[1]
        return "numbers" if all(map(lazy.is_number, declared)) else "categories"
    codes, words = _factorised(cells)
    counts = zip(words, np.bincount(codes).tolist(), strict=True)
    return role_of({word: count for word, count in counts if word.casefold() not in lazy.MISSING})


def _factorised(cells: lazy.pandas.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's number (S,) among the distinct cells, and those as text; a gap is ""."""
    codes, distinct = cells.factorize(use_na_sentinel=False)
    words = ["" if lazy.pandas.isna(cell) else str(cell).strip() for cell in distinct]
    return codes, ["" if word == "?" else word for word in words]


def _numbers_of(name: str, cells: lazy.pandas.Series) -> Real:
    if cells.dtype.kind in "iufb":
        return cells.to_numpy(float, na_value=np.nan)
    codes, words = _factorised(cells)
    numbers = np.full(len(words), np.nan)
    for code, word in enumerate(map(str.casefold, words)):
        try:
            if word not in lazy.MISSING:
                numbers[code] = float({"true": "1", "false": "0"}.get(word, word))
        except ValueError:
            raise ValueError(
                f"row {np.argmax(codes == code)} (counting from 0), column {name!r} holds "
                f"{words[code][:40]!r}, which is not a number; correct it"
            ) from None
    return numbers[codes]
