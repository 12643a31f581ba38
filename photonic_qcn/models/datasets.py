"""Labelled tables: the built-in ones and users' files."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.dialect import MISSING
from photonic_qcn.files.table import (
    Table,
    column_key,
    listed,
    listed_lines,
    read_table,
    write_table,
)
from photonic_qcn.models.columns import (
    follow_row_order,
    guessed_label,
    identifiers,
    label_among,
    role_in,
)
from photonic_qcn.models.encoding import Encoding
from photonic_qcn.models.labels import class_spelt, joined_spellings, known_labels, read_labels
from photonic_qcn.models.preparation import OneHot, learn_categories
from photonic_qcn.solver.arrays import Integers, Numbers

BUILT_IN = ("iris", "wine", "breast_cancer", "digits")

_NUMBERED = re.compile(r"column_\d+")
_MOST_SET_ASIDE = 0.1  # of the rows; more lone labels mean that the column holds no classes


@dataclass(frozen=True)
class Dataset:
    """Rows (S, F), their labels (S,) if known, and how they were read.

    Attributes:
        rows: Numbers. A column of words is one-hot, and a gap is NaN until a model fills it.
        ignored: The columns that were set aside.
        notes: What was decided in reading, and could change a result.
        lines: (S,) each row's line in its file.
        ids: The columns (S,) that tell rows apart, to be written beside results.
        one_hot: How the table's columns became the features, if any held words.
        has_gaps: Whether the whole table had an empty cell among its features.
        rare_classes: Those that `split` set aside.
        is_labelled: (S,) which rows have a label, if not all do.

    Example:
        >>> training, held_out = pq.load_dataset("iris").split(0.2, np.random.default_rng(0))
        >>> training.rows.shape, held_out.labels.shape
        ((120, 4), (30,))
    """

    name: str
    rows: Numbers
    labels: NDArray[Any] | None
    feature_names: tuple[str, ...]
    label_name: str | None = None
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    lines: NDArray[np.int64] | None = None
    ids: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    one_hot: OneHot | None = None
    has_gaps: bool = False
    rare_classes: tuple[Any, ...] = ()
    is_labelled: NDArray[np.bool_] | None = None

    def frame(self) -> pd.DataFrame:
        """The columns with their names and words. A model fitted to it remembers the others."""
        if self.one_hot is None:
            frame = pd.DataFrame(self.rows, columns=list(self.feature_names), copy=False)
        else:
            columns: dict[str, Any] = {}
            for name, place in self.one_hot.places().items():
                columns[name] = self.rows[:, place.start]
                if words := self.one_hot.categories.get(name):
                    codes = self.one_hot.codes(name, self.rows[:, place])
                    columns[name] = pd.Categorical.from_codes(codes, pd.Index(words))
            frame = pd.DataFrame(columns)
        remembered = ("label_name", "ignored", "has_gaps", "rare_classes")
        frame.attrs = {name: getattr(self, name) for name in remembered}
        return frame

    def write_csv(self, path: PathLike) -> None:
        """Write the rows, their labels and their ids as a table that the commands read."""
        columns = {str(name): cells.to_numpy() for name, cells in self.frame().items()}
        labels = {} if self.labels is None else {self.label_name or "label": self.labels}
        write_table(path, columns | labels | dict(self.ids))

    def class_counts(self) -> dict[Any, int]:
        """How many rows each class has."""
        codes, classes = pd.factorize(self.required_labels(), sort=True)
        return dict(zip(classes.tolist(), np.bincount(codes).tolist(), strict=True))

    def describe(self) -> str:
        aside = f"; not used: {', '.join(map(repr, self.ignored))}" if self.ignored else ""
        return f"{self.name}, {len(self.rows)} training rows, classes in {self.label_name!r}{aside}"

    def required_labels(self) -> NDArray[Any]:
        if self.labels is None:
            raise ValueError(f"{self.name} has no label column; name it with label=")
        return self.labels

    def take(self, indices: NDArray[Any]) -> "Dataset":
        labels = None if self.labels is None else self.labels[indices]
        lines = None if self.lines is None else self.lines[indices]
        ids = {name: cells[indices] for name, cells in self.ids.items()}
        known = None if self.is_labelled is None else self.is_labelled[indices]
        rows = self.rows[indices]
        return replace(self, rows=rows, labels=labels, lines=lines, ids=ids, is_labelled=known)

    def labelled(self) -> "Dataset":
        """Without any rows whose label is empty, or of a class that training set aside."""
        if self.is_labelled is None:
            return self
        kept = self.take(self.is_labelled)
        return replace(kept, labels=np.array(kept.required_labels().tolist()), is_labelled=None)

    def without_rare_classes(self) -> "Dataset":
        """Without the classes of one row, which cannot be both trained on and tested."""
        codes, classes = pd.factorize(self.required_labels(), sort=True)
        is_rare = np.bincount(codes) < 2
        if not is_rare.any():
            return self
        rare = tuple(classes[is_rare].tolist())
        named = listed([repr(str(label)) for label in rare])
        if len(rare) > max(2, _MOST_SET_ASIDE * len(codes)) or len(classes) - len(rare) < 2:
            which = f"class {named}" if len(rare) == 1 else f"classes {named}"
            raise ValueError(
                f"{self.name}: the {which} of {self.label_name!r} "
                f"{'has one row' if len(rare) == 1 else 'have one row each'}, which leaves too "
                "little to train on; add rows, or name the right column with label="
            )
        where = "" if self.lines is None else f" ({listed_lines(self.lines[is_rare[codes]])})"
        note = (
            f"set aside the {'class' if len(rare) == 1 else 'classes'} {named}{where}: one row "
            "cannot be both trained on and tested, so the model will never give that label"
        )
        return replace(self.take(~is_rare[codes]), rare_classes=rare, notes=(*self.notes, note))

    def split(
        self, test_share: float, rng: np.random.Generator | int
    ) -> tuple["Dataset", "Dataset"]:
        """Training and held-out rows, with every class in both and in proportion.

        A class of one row is in neither, and is named in their notes.
        """
        if not 0 < test_share < 1:
            raise ValueError(f"the held-out share must lie between 0 and 1, got {test_share}")
        kept, rng = self.without_rare_classes(), np.random.default_rng(rng)
        codes, classes = pd.factorize(kept.required_labels(), sort=True)
        held_out = np.zeros(len(codes), bool)
        for code in range(len(classes)):
            members = rng.permutation(np.flatnonzero(codes == code))
            count = np.clip(round(test_share * len(members)), 1, len(members) - 1)
            held_out[members[:count]] = True
        return kept.take(~held_out), kept.take(held_out)


def describe_inputs(encoding: Encoding) -> str:
    """How a table's columns become a model's inputs."""
    reduced = f", reduced to {encoding.n_components} components" if encoding.n_components else ""
    columns = f"{len(encoding.one_hot.columns)} columns as " if encoding.one_hot else ""
    return f"{columns}{encoding.n_features} features{reduced}, on {encoding.n_inputs} inputs"


def load_dataset(
    source: PathLike,
    label: str | None = None,
    ignore: Sequence[str] = (),
    *,
    keep: Sequence[str] = (),
    allow_complex: bool = False,
    delimiter: str | None = None,
    header_row: int | None = None,
) -> Dataset:
    """A table to train on: a file, or one of `BUILT_IN`.

    Without `label`, the labels are the column with a usual name such as "label" or "class", else
    the last column. Row numbers, ids, names, dates and notes are set aside, and so are rows
    without a label. The other columns are the features, one-hot if they hold words.

    Args:
        ignore: Further columns to set aside.
        keep: Features that look like ids or row counters.
        delimiter: One character, "tab" or "space". By default it is detected.
        header_row: The line that names the columns, from 1, or 0 if none does: they are then
            column_1, column_2 and so on. By default it is detected.

    Returns:
        `.rows` (S, F) and `.labels` (S,), with `.notes` on what was decided in reading them.

    Example:
        >>> pq.load_dataset("iris").rows.shape
        (150, 4)
    """
    table = open_table(source, delimiter=delimiter, header_row=header_row)
    ignored = [table.require(name) for name in ignore]
    kept = [table.require(name) for name in keep]
    others = [name for name in table.columns if name not in ignored]
    candidates = [name for name in others if name not in kept]
    if not (label or candidates):
        raise ValueError(f"{table.path} has no column left for the classes; ignore or keep fewer")
    label = table.require(label) if label else guessed_label(table, candidates)
    naming = identifiers(table, [name for name in candidates if name != label])
    ignored += naming
    unused = {label, *ignored}
    roles = {name: role_in(table, name) for name in others if name not in unused}
    for name in kept:
        if roles.get(name) == "free text":
            roles[name] = "categories"
    aside = {name: role for name, role in roles.items() if role in ("dates", "free text")}
    columns = [name for name in roles if name not in aside]
    worded = [name for name in columns if roles[name] == "categories"]
    if not columns:
        raise ValueError(
            f"{table.path} has no column of numbers or categories beside the label {label!r}"
        )
    if worded and allow_complex:
        raise ValueError(
            f"{table.path}: the column {worded[0]!r} holds text, which is no amplitude; leave it "
            "out with ignore=, or name it with label= if it is the class"
        )

    labels = read_labels(table, label)
    notes = [*table.notes, *labels.notes]
    if not labels.is_labelled.all():
        lines = listed_lines(table.lines[~labels.is_labelled])
        notes.append(f"set aside {lines}, where the label {label!r} is empty")
    notes += [f"set aside {name!r}, which holds {role}" for name, role in aside.items()]
    one_hot, codes = _learnt_categories(table, columns, worded, notes)
    # A state with a missing amplitude cannot be filled in.
    rows = _features(table, columns, one_hot, codes, gaps=not allow_complex, complex_=allow_complex)
    features = one_hot.feature_names if one_hot else tuple(columns)
    notes += [
        f"{name!r} only rises or falls down the table; if it is a time or a counter, ignore it"
        for name in np.array(features)[follow_row_order(rows)].tolist()
        if name not in kept
    ]
    gaps = _gaps_note(table, rows, columns, one_hot)
    dataset = Dataset(
        name=table.path.name,
        rows=rows,
        labels=labels.values,
        feature_names=features,
        label_name=label,
        ignored=(*ignored, *aside),
        notes=(*notes, *gaps),
        lines=table.lines,
        ids=_ids_in(table, naming),
        one_hot=one_hot,
        has_gaps=bool(gaps),
    )
    return dataset if labels.is_labelled.all() else dataset.take(labels.is_labelled)


def _learnt_categories(
    table: Table, columns: list[str], worded: list[str], notes: list[str]
) -> tuple[OneHot | None, dict[str, Integers]]:
    """The layout, and each worded column's category numbers (S,). Adds to `notes`."""
    if not worded:
        return None, {}
    categories, codes = {}, {}
    for name in worded:
        numbers, words = table.distinct(name, as_typed=True)
        counts = Counter(dict(zip(words, np.bincount(numbers).tolist(), strict=True)))
        del counts[""]
        meant, spellings = joined_spellings(counts, "category", "categories")
        notes += [f"in {name!r}, {note}" for note in spellings]
        categories[name] = learn_categories(list(meant.values()))
        place = {word: code for code, word in enumerate(categories[name])}
        codes[name] = np.array([place[meant[word]] if word else -1 for word in words])[numbers]
    sizes = listed([f"{name!r} ({len(words)})" for name, words in categories.items()])
    notes.append(f"read as categories, one-hot: {sizes}")
    return OneHot(columns=tuple(columns), categories=categories), codes


def _known_categories(table: Table, column: str, one_hot: OneHot, name: str) -> Integers:
    """(S,) the numbers of a column's words among the categories that a model has for `name`."""
    numbers, words = table.distinct(column, as_typed=True)
    categories, codes = one_hot.categories[name], []
    for number, word in enumerate(words):
        category = class_spelt(word, categories)
        if category is None and word.casefold() not in MISSING:
            raise table.fault(column, np.argmax(numbers == number), one_hot.unseen(name, word))
        codes.append(-1 if category is None else categories.index(category))
    return np.array(codes)[numbers]


def _features(
    table: Table,
    columns: Sequence[str],
    one_hot: OneHot | None,
    codes: Mapping[str, Integers],
    *,
    gaps: bool,
    complex_: bool,
) -> Numbers:
    """(S, F) from the table's `columns`, which stand for those of `one_hot` in their order."""
    if one_hot is None:
        return table.numbers(columns, allow_missing=gaps, allow_complex=complex_)
    return np.hstack(
        [
            one_hot.indicators(name, codes[name])
            if name in codes
            else table.numbers([column], allow_missing=gaps)
            for name, column in zip(one_hot.columns, columns, strict=True)
        ]
    )


def _gaps_note(
    table: Table, rows: Numbers, columns: Sequence[str], one_hot: OneHot | None
) -> tuple[str, ...]:
    is_gap = np.isnan(rows)
    if not is_gap.any():
        return ()
    if one_hot:
        is_gap = is_gap[:, [place.start for place in one_hot.places().values()]]
    named = listed([repr(name) for name in np.array(columns)[is_gap.any(axis=0)].tolist()])
    cells = "1 empty cell" if is_gap.sum() == 1 else f"{is_gap.sum()} empty cells"
    return (
        f"filled {cells} of {named} ({listed_lines(table.lines[is_gap.any(axis=1)])}) with the "
        f"training rows' median{' or commonest category' if one_hot else ''}",
    )


def load_samples(
    source: PathLike | Table, encoding: Encoding, classes: Sequence[Any], label: str | None = None
) -> Dataset:
    """A table for a trained model or chip: its features by name, and its labels if it has them.

    Its words and gaps are treated as the training table's were.
    """
    table = source if isinstance(source, Table) else open_table(source)
    if not table.has_header and encoding.column_names:
        table = _named_as_in_training(table, encoding.column_names, encoding, label)
    columns = [table.require(name) for name in encoding.column_names or ()]
    others = sorted(table.kinds.keys() - columns, key=table.columns.index)
    label = (
        table.require(label) if label else label_among(table, others, classes, encoding.training)
    )
    if not columns:
        unused = {label, *identifiers(table, others)}
        columns = [name for name in others if name not in unused]
        if len(columns) != encoding.n_features:
            raise ValueError(
                f"{table.path} has {len(columns)} feature columns and the model takes "
                f"{encoding.n_features}; remove the others, or name the label with label="
            )
    one_hot, codes = encoding.one_hot, {}
    for name, column in zip(one_hot.columns if one_hot else (), columns, strict=False):
        if one_hot and name in one_hot.categories:
            codes[name] = _known_categories(table, column, one_hot, name)
    fills = encoding.fills is not None
    rows = _features(table, columns, one_hot, codes, gaps=fills, complex_=encoding.is_complex)
    gaps = _gaps_note(table, rows, columns, one_hot) if fills else ()
    rows = np.asfortranarray(encoding.rows(rows) if gaps else rows)  # far quicker if narrow
    samples = labelled_rows(table, rows, columns, encoding, classes, label)
    return replace(
        samples,
        feature_names=encoding.feature_names or tuple(columns),
        one_hot=one_hot,
        notes=(*samples.notes, *gaps, *_untrained_categories(rows, encoding)),
    )


def _untrained_categories(rows: Numbers, encoding: Encoding) -> list[str]:
    """A note on the categories that the training table had only among its held-out rows."""
    one_hot, training = encoding.one_hot, encoding.training
    if one_hot is None or training is None or training.feature_range is None:
        return []
    least, greatest = training.feature_range
    is_new, untrained = (rows < least) | (rows > greatest), []
    for name, place in one_hot.places().items():
        if words := one_hot.categories.get(name):
            codes = one_hot.codes(name, rows[is_new[:, place].any(axis=1), place])
            untrained += [f"{name}={words[code]}" for code in np.unique(codes)]
    note = f"no training row had {listed(untrained)}, so the model makes nothing of it"
    return [note] if untrained else []


def _named_as_in_training(
    table: Table, features: Sequence[str], encoding: Encoding, label: str | None
) -> Table:
    """A table without a header, with the model's names for its columns. Their count says which."""
    training, count = encoding.training, len(table.columns)
    layouts = [list(features)]
    if training and training.label_name:
        whole = [*features, *training.ignored, training.label_name]
        if all(_NUMBERED.fullmatch(name) for name in whole):
            whole.sort(key=lambda name: (len(name), name))
            layouts = [whole, [name for name in whole if name != training.label_name], *layouts]
    if label and count == len(features) + 1 and len(layouts) == 1:
        layouts[0].insert(table.columns.index(table.require(label)), table.require(label))
    names = next((names for names in layouts if len(names) == count), None)
    if names is None:
        raise ValueError(
            f"{table.path} has no header, and its {count} columns cannot be matched to the model's "
            f"{len(features)} ({listed(features)}); add a header, or give only those, in order"
        )
    if names == table.columns:
        return table
    return replace(
        table,
        frame=table.frame.set_axis(names, axis=1),
        positions=dict(zip(names, table.positions.values(), strict=True)),
        notes=(*table.notes, f"took the columns to be {listed(names)}, in that order"),
    )


def labelled_rows(
    table: Table,
    rows: Numbers,
    used: Sequence[str],
    encoding: Encoding,
    classes: Sequence[Any],
    label: str | None,
) -> Dataset:
    """Rows (S, ...) read from the `used` columns, with the table's ids and its column `label`."""
    training, taken = encoding.training, {label, *used}
    rare_classes = training.rare_classes if training else ()
    labels = known_labels(table, label, classes, rare_classes) if label else None
    others = [name for name in table.columns if name not in taken]
    ignored = set(map(column_key, training.ignored if training else ()))
    naming = set(identifiers(table, others))
    ids = _ids_in(table, [name for name in others if column_key(name) in ignored or name in naming])
    if table.skipped_lines:
        ids.setdefault("line", table.lines)
    return Dataset(
        name=table.path.name,
        rows=rows,
        labels=labels.values if labels else None,
        feature_names=(),
        label_name=label,
        notes=(*table.notes, *(labels.notes if labels else ())),
        lines=table.lines,
        ids=ids,
        is_labelled=None if labels is None or labels.is_labelled.all() else labels.is_labelled,
    )


def _ids_in(table: Table, names: Sequence[str]) -> dict[str, NDArray[Any]]:
    return {name or "index": table.spellings(name, allow_missing=True) for name in names}


def open_table(
    source: PathLike, *, delimiter: str | None = None, header_row: int | None = None
) -> Table:
    """A file, or one of `BUILT_IN`."""
    name = str(source).lower().replace("-", "_")
    if name not in BUILT_IN or Path(source).is_file():
        if not Path(source).suffix and not Path(source).exists():
            raise ValueError(
                f"there is no table {source}; give a file or one of {', '.join(BUILT_IN)}"
            )
        return read_table(source, delimiter=delimiter, header_row=header_row, of_samples=True)
    bunch = getattr(lazy.sklearn.datasets, f"load_{name}")()
    frame = pd.DataFrame(bunch.data, columns=[str(column) for column in bunch.feature_names])
    frame["label"] = bunch.target_names[bunch.target]
    frame.index += 2  # as if under a header
    return Table(Path(name), frame, ".", [])
