"""From the cells of a label column to classes: which spellings are one class, and which two."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn.files.table import Table

_DECIMAL = re.compile(r"[-+]?\d+([.,]\d+)?")
_WHOLE = re.compile(r"([-+]?\d{1,18})([.,]0{1,2})?")  # 1.000 may be a thousand


@dataclass(frozen=True)
class Labels:
    """Each row's class (S,), and what was decided about their spellings."""

    values: NDArray[Any]
    notes: tuple[str, ...]


def read_labels(table: Table, column: str) -> Labels:
    """The classes to train on. Each spelling is its own class, unless it is a slip."""
    codes, typed = pd.factorize(table.spellings(column))
    words = [str(word) for word in typed]
    wholes = [match[1] for word in words if (match := _WHOLE.fullmatch(word))]
    if are_whole := len(wholes) == len(words):
        words = wholes
    elif len(words) > max(20, len(codes) // 2):
        raise ValueError(
            f"{table.path}: the column {column!r} has {len(words)} different values, so it does "
            "not hold classes; name the label column with label="
        )
    elif all(map(_DECIMAL.fullmatch, words)) and table.decimal == ",":
        words = [word.replace(",", ".") for word in words]

    counts: Counter[str] = Counter()
    for word, count in zip(words, np.bincount(codes).tolist(), strict=True):
        counts[word] += count
    class_of, notes = _joined_spellings(counts)
    classes = np.array([class_of[word] for word in words])
    if are_whole and len(set(classes.astype(np.int64))) == len(set(classes)):
        classes = classes.astype(np.int64)
    return Labels(classes[codes], tuple(notes))


def known_labels(table: Table, column: str, classes: Sequence[Any]) -> Labels | None:
    """A column's labels, spelt as a model's `classes` are; None if it is blank."""
    if (table.text(column, allow_missing=True) == "").all():
        return None
    codes, words = pd.factorize(table.spellings(column))
    found, notes = [], []
    for word in map(str, words):
        if (label := class_spelt(word, classes)) is None:
            raise ValueError(
                f"{table.path}, column {column!r} holds {word!r}, which is not one of the model's "
                f"classes {list(classes)}; correct it, or name the right column with label="
            )
        if isinstance(label, str) and word != label:
            notes.append(f"read the label {_told_from(word, label)} as {label!r}")
        found.append(label)
    return Labels(np.array(found)[codes], tuple(notes))


def class_spelt(word: str, classes: Sequence[Any]) -> Any:
    """The one class that `word` spells, or None."""
    for key in (str, _as_seen, _loosely):
        if matches := [label for label in classes if key(str(label)) == key(word)]:
            return matches[0] if len(matches) == 1 else None
    return None


def _joined_spellings(counts: Counter[str]) -> tuple[dict[str, str], list[str]]:
    """The class of each spelling, and a note on each that was joined or could have been."""
    alike = defaultdict(list)
    for word, _ in counts.most_common():
        alike[_loosely(word)].append(word)
    class_of, notes = {}, []
    for commonest, *others in alike.values():
        kept = [commonest]
        class_of[commonest] = commonest
        for word in others:
            same = next((name for name in kept if _as_seen(name) == _as_seen(word)), None)
            if same is None and len(kept) == 1 and _is_slip(word, commonest, counts):
                same = commonest
            if same is None:
                kept.append(word)
            else:
                rows = "1 row" if counts[word] == 1 else f"{counts[word]} rows"
                notes.append(f"read the label {_told_from(word, same)} ({rows}) as {same!r}")
            class_of[word] = same or word
        if len(kept) > 1:
            notes.append(
                f"kept {', '.join(map(repr, kept))} as separate classes; if they are one, "
                "spell them alike"
            )
    return class_of, notes


def _is_slip(word: str, usual: str, counts: Counter[str]) -> bool:
    """Whether a spelling is too rare, beside the usual one, to be a class of its own."""
    if _is_code(word) or _is_code(usual):
        return counts[word] == 1 and counts[usual] > 2
    return counts[word] <= max(2, counts[usual] / 10) and 2 * counts[word] < counts[usual]


def _is_code(word: str) -> bool:
    """Whether small differences are likely to be meant, as in Aa, AaBb and 1.10."""
    has_plain_case = word in (word.lower(), word.upper(), word.title(), word.capitalize())
    is_short = len(word) <= 2 and word.isascii()
    return is_short or not has_plain_case or bool(_DECIMAL.fullmatch(word))


def _as_seen(word: str) -> str:
    """One form for spellings that no reader could tell apart."""
    return " ".join(unicodedata.normalize("NFC", word).split())


def _loosely(word: str) -> str:
    """One form for spellings that differ in case, in width, or in how a number is written."""
    folded = _as_seen(unicodedata.normalize("NFKC", word)).casefold()
    if _DECIMAL.fullmatch(folded):
        return str(Decimal(folded.replace(",", ".")).normalize())
    return folded


def _told_from(word: str, other: str) -> str:
    """`word` in quotes, with escapes if it would otherwise look the same as `other`."""
    return ascii(word) if _as_seen(word) == _as_seen(other) else repr(word)
