"""From the cells of a label column to classes: which spellings are one class, and which two."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.files.table import Table, listed_lines

_DECIMAL = re.compile(r"[-+]?\d+([.,]\d+)?")
_WHOLE = re.compile(r"([-+]?\d{1,18})([.,]0{1,2})?")  # 1.000 may be a thousand


@dataclass(frozen=True)
class Labels:
    """Each row's class (S,), whether it has one (S,), and what was decided about spellings."""

    values: NDArray[Any]
    is_labelled: NDArray[np.bool_]
    notes: tuple[str, ...]


def read_labels(table: Table, column: str) -> Labels:
    """The classes to train on. Each spelling is its own class, unless it is a slip."""
    codes, typed = table.distinct(column, as_typed=True)
    words, is_word = [word for word in typed if word], np.array(typed) != ""
    if not words:
        raise ValueError(f"{table.path}: the column {column!r} is empty; name another with label=")
    is_labelled, codes = is_word[codes], (np.cumsum(is_word) - 1)[codes]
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
    for word, count in zip(words, np.bincount(codes[is_labelled]).tolist(), strict=True):
        counts[word] += count
    class_of, notes = joined_spellings(counts)
    classes = np.array([class_of[word] for word in words])
    if are_whole and len(set(classes.astype(np.int64))) == len(set(classes)):
        classes = classes.astype(np.int64)
    return Labels(classes[codes], is_labelled, tuple(notes))


def known_labels(
    table: Table, column: str, classes: Sequence[Any], rare_classes: Sequence[Any] = ()
) -> Labels | None:
    """A column's labels, spelt as a model's `classes` are; None if no row has one.

    An empty cell is no label, and neither is one of the `rare_classes` that training set aside.
    """
    codes, words = table.distinct(column, as_typed=True)
    found, notes = [], []
    for word in words:
        label = class_spelt(word, classes)
        if label is None and word and class_spelt(word, rare_classes) is None:
            raise ValueError(
                f"{table.path}, column {column!r} holds {word!r}, which is not one of the model's "
                f"classes {list(classes)}; correct it, or name the right column with label="
            )
        if isinstance(label, str) and word != label:
            notes.append(f"read the label {_told_from(word, label)} as {label!r}")
        found.append(label)
    is_class = np.array([label is not None for label in found])
    if not is_class.any():
        return None
    if is_class.all():
        return Labels(np.array(found)[codes], is_class[codes], tuple(notes))
    unscored = listed_lines(table.lines[~is_class[codes]])
    notes.append(f"no accuracy counts {unscored}, where {column!r} holds none of the classes")
    values = np.array(["" if label is None else label for label in found], object)
    return Labels(values[codes], is_class[codes], tuple(notes))


def class_spelt(word: str, classes: Sequence[Any]) -> Any:
    """The one class that `word` spells, or None."""
    for key in (str, _as_seen, _loosely):
        if matches := [label for label in classes if key(str(label)) == key(word)]:
            return matches[0] if len(matches) == 1 else None
    return None


def joined_spellings(
    counts: Counter[str], one: str = "label", several: str = "classes"
) -> tuple[dict[str, str], list[str]]:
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
                notes.append(f"read the {one} {_told_from(word, same)} ({rows}) as {same!r}")
            class_of[word] = same or word
        if len(kept) > 1:
            notes.append(
                f"kept {', '.join(map(repr, kept))} as separate {several}; if they are one, "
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
