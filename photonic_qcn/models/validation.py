"""An accuracy worth quoting: cross-validated, with its interval, beside logistic regression."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from photonic_qcn.models.datasets import Dataset
from photonic_qcn.models.estimator import Classifier
from photonic_qcn.models.metrics import Estimate, wilson
from photonic_qcn.solver.arrays import Integers, Numbers, Real, single_threaded

FOLDS = 5
# Past either of these, the one held-out split stands in for the folds.
_ENOUGH_HELD_OUT_ROWS = 5000  # they fix an accuracy to within 1.4 points
_SLOWEST_FIT_S = 3.0
_MOST_PEER_CELLS = 2_000_000  # logistic regression has long stopped gaining from more rows


@dataclass(frozen=True)
class Validation:
    """Accuracy on rows that were each labelled by a model that had not seen them.

    The intervals are Wilson's at 95%, for `n_rows` rows. They leave out how much a model varies
    with its training rows, so they are a little narrow for a very small table.

    Attributes:
        logistic_regression: Its accuracy on the same features, trained and tested on the same rows.
        n_folds: 1 if the held-out rows stood in for the folds.
        why_one_split: The reason, if they did.
    """

    accuracy: Estimate
    logistic_regression: Estimate
    n_rows: int
    n_folds: int
    why_one_split: str = ""

    def facts(self) -> list[tuple[str, str]]:
        if self.n_folds > 1:
            name, same = "Cross-validated", "folds"
            how = f"over {self.n_folds} folds of all {self.n_rows} rows; quote this figure"
        else:
            name, same = "Validated", "split"
            how = f"on one split of {self.n_rows} rows, as {self.why_one_split}"
        return [
            (name, f"{self.accuracy} {how}"),
            ("Logistic regression", f"{self.logistic_regression} on the same {same}"),
        ]

    def summary(self) -> dict[str, object]:
        """For JSON."""
        estimates = ("accuracy", "logistic_regression")
        return vars(self) | {name: vars(getattr(self, name)) for name in estimates}


def validate(
    model: Classifier,
    table: Dataset,
    split: tuple[Dataset, Dataset] | None,
    *,
    fit_s: float,
    folds: int | None = None,
    seed: int = 0,
) -> Validation | None:
    """Cross-validate a model's settings on a whole table.

    Args:
        model: Fitted to the first part of `split`, or to the whole table if there is no split.
        fit_s: The processor time that fitting it took.
        folds: How many, or 0 for no validation. By default there are five, unless the table is
            large or the model slow: then `split` serves alone.
    """
    if folds is not None and (folds < 0 or folds == 1):
        raise ValueError(f"folds= must be 2 or more, or 0 for none; got {folds}")
    if folds == 0:
        return None
    reason = ""
    if folds is None and (len(split[1].rows) if split else len(table.rows) / FOLDS) >= (
        _ENOUGH_HELD_OUT_ROWS
    ):
        reason = "so many rows need no folds"
    elif folds is None and fit_s > _SLOWEST_FIT_S:
        reason = f"folds would take {FOLDS * fit_s:.0f} s more (folds={FOLDS} runs them)"
    if reason:
        return _pooled([_hits(model, *split)], reason) if split else None
    try:
        table = table.without_rare_classes()
    except ValueError:  # only a table that was not split can be too small
        return None
    count = min(folds or FOLDS, len(table.rows))
    fold_of = stratified_folds(table.required_labels(), count, np.random.default_rng(seed))
    hits = []
    for fold in range(count):
        training, tested = table.take(fold_of != fold), table.take(fold_of == fold)
        is_plain = table.one_hot is None and not table.has_gaps  # names are slow on a wide table
        rows = training.rows if is_plain else training.frame()
        hits.append(_hits(clone(model).fit(rows, training.required_labels()), training, tested))
    return _pooled(hits)


def stratified_folds(labels: NDArray[Any], count: int, rng: np.random.Generator) -> Integers:
    """(S,) each row's fold. Unlike scikit-learn's, it takes classes with fewer rows than folds."""
    shuffled = rng.permutation(len(labels))
    folds = np.empty(len(labels), int)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % count
    return folds


def _hits(model: Classifier, training: Dataset, tested: Dataset) -> NDArray[np.bool_]:
    """(2, S) which tested rows the fitted model, and logistic regression, label rightly."""
    labels, most = training.required_labels(), max(1000, _MOST_PEER_CELLS // training.rows.shape[1])
    taken = stratified_folds(labels, 1 + len(labels) // most, np.random.default_rng(0)) == 0
    known, new = (_real(model.encoding_.rows(rows)) for rows in (training.rows[taken], tested.rows))
    scaler = StandardScaler().fit(known)
    known, new = scaler.transform(known), scaler.transform(new)
    with warnings.catch_warnings(), single_threaded():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        if known.shape[1] > 2 * len(known):  # the same fit, as its weights lie in the rows' span
            span = np.linalg.qr(known.T)[0]
            known, new = known @ span, new @ span
        # A class too rare to be in the sample may leave a single one.
        is_trivial = len(np.unique(labels[taken])) < 2
        peer = None if is_trivial else LogisticRegression(max_iter=500).fit(known, labels[taken])
    by_peer = peer.predict(new) if peer else np.repeat(labels[taken][:1], len(new))
    truth = tested.required_labels()
    return np.array([model.predict(tested.rows) == truth, by_peer == truth])


def _real(rows: Numbers) -> Real:
    return np.c_[rows.real, rows.imag] if np.iscomplexobj(rows) else rows


def _pooled(hits: list[NDArray[np.bool_]], why_one_split: str = "") -> Validation:
    ours, peer = np.hstack(hits)
    accuracies = (wilson(float(right.mean()), len(right)) for right in (ours, peer))
    return Validation(next(accuracies), next(accuracies), len(ours), len(hits), why_one_split)
