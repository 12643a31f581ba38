"""The classifiers that the QCN paper's experiments compare. All get the same training rows."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from photonic_qcn.models.encoding import EncodingName
from photonic_qcn.models.metrics import Scores, class_scores
from photonic_qcn.models.qcn import QCNClassifier
from photonic_qcn.solver.arrays import Integers, Real, random_states
from photonic_qcn.studies.study import PAPER, Plan

# The paper gives no schedule for its classical network, so these are our own.
_BATCH, _UPDATES, _STEP = 32, 1000, 0.01

Key = TypeVar("Key")

BASELINE_NOTES = f"""\
`paper_network` is the paper's classical network: ReLU, Adam and cross-entropy. The paper gives no
size or schedule; here it has the QCN's hidden size and takes {_UPDATES} steps of {_STEP}.
`classical` is a linear or RBF support-vector machine, on the amplitudes, their magnitudes or their
products (for a table: on its features, or logistic regression), whichever does best in
cross-validation on the training rows."""


@dataclass(frozen=True)
class Task:
    """Training and validation rows. The training rows are `copies` stacked variants of one set."""

    rows: Real
    labels: Integers
    test_rows: Real
    test_labels: Integers
    copies: int = 1

    def scores(self, guess: Integers) -> Scores:
        return class_scores(self.test_labels, guess)


# One run of an experiment: its settings, its "seed", and `Scores` under each method's name.
Trial = Mapping[str, object]


def seeds_of(plan: Plan) -> range:
    return range(1 if plan.quick else 10)


def real_states(count: int, size: int, rng: np.random.Generator, *, signed: bool) -> Real:
    """Uniform on the real sphere, or on its part where all amplitudes have one sign."""
    states = random_states(count, size, rng, real=True).real
    return states if signed else np.abs(states)


def paper_qcn(n_hidden: int, seed: int, encoding: EncodingName = "raw") -> QCNClassifier:
    """A swarm, then descent, on the squared error of the currents.

    Most of that cost cannot be removed, so descent needs a fine tolerance to converge.
    """
    return QCNClassifier(
        n_hidden,
        encoding=encoding,
        n_components=None,
        training="swarm",
        tol=1e-4,
        random_state=seed,
    )


def paper_network(n_hidden: int, n_rows: int, seed: int) -> MLPClassifier:
    epochs = _UPDATES // math.ceil(n_rows / _BATCH)
    return MLPClassifier(
        (n_hidden,),
        alpha=0,
        batch_size=min(_BATCH, n_rows),
        learning_rate_init=_STEP,
        max_iter=max(1, epochs),
        n_iter_no_change=_UPDATES,
        random_state=seed,
    )


def tuned_classical(task: Task, *, states: bool) -> Pipeline:
    """The unfitted candidate that validates best on the training rows; the earliest, in a tie.

    For `states` the candidates may also see magnitudes or products of amplitudes, which, like a
    QCN, cannot tell ψ from −ψ. A row's copies stay in its fold, so they cannot flatter a candidate.
    """
    views: list[Callable[..., Real]] = [_products, np.abs, np.asarray] if states else [np.asarray]
    gamma = 1 / task.rows.shape[1]
    learners = [
        *(SVC(C=c, kernel="linear") for c in (1, 0.03)),
        *(SVC(C=c, gamma=g * gamma) for c, g in ((1, 1), (30, 0.1), (30, 1))),
    ]
    if not states:
        learners += [LogisticRegression(), SVC(C=1, gamma=0.2 * gamma)]

    def candidate(view: Callable[[Real], Real], learner: BaseEstimator) -> Pipeline:
        return make_pipeline(FunctionTransformer(view), StandardScaler(), clone(learner))

    originals = task.labels[: len(task.labels) // task.copies]
    if (n_folds := min(5, int(np.bincount(originals).min()))) < 2:
        return candidate(views[0], learners[0])
    starts = len(originals) * np.arange(task.copies)[:, None]
    hits = np.zeros((len(views), len(learners)))
    for fold in StratifiedKFold(n_folds).split(originals, originals):
        train, test = ((starts + part).ravel() for part in fold)
        for view, counts in zip(views, hits, strict=True):  # scaled once for all the learners
            rows = view(task.rows)
            rows = StandardScaler().fit(rows[train]).transform(rows)
            for index, learner in enumerate(learners):
                guess = learner.fit(rows[train], task.labels[train]).predict(rows[test])
                counts[index] += np.sum(guess == task.labels[test])
    best_view, best_learner = np.unravel_index(hits.argmax(), hits.shape)
    return candidate(views[best_view], learners[best_learner])


def _products(states: Real) -> Real:
    first, second = np.triu_indices(states.shape[1])
    return states[:, first] * states[:, second]


def score_baselines(task: Task, n_hidden: int, seed: int) -> dict[str, Scores]:
    models = {
        "paper_network": paper_network(n_hidden, len(task.rows), seed),
        "classical": tuned_classical(task, states=True),
    }
    return score_models(models, task)


def score_models(models: Mapping[str, BaseEstimator], task: Task) -> dict[str, Scores]:
    """Fit each model, in place, and score it."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {
            name: task.scores(model.fit(task.rows, task.labels).predict(task.test_rows))
            for name, model in models.items()
        }


def summarised(
    trials: Sequence[Trial], keys: Sequence[str], metrics: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Means over the seeds, and every trial, with a row per metric and a column per method."""
    details = pd.DataFrame(
        {name: trial[name] for name in keys}
        | {"metric": metric, "seed": trial["seed"]}
        | {name: s._asdict()[metric] for name, s in trial.items() if isinstance(s, Scores)}
        for trial, metric in product(trials, metrics)
    )
    means = details.drop(columns="seed").groupby([*keys, "metric"], sort=False).mean()
    return means.reset_index(), details


def with_published(
    table: pd.DataFrame, keys: Sequence[str], published: Mapping[str, Mapping[Key, float]]
) -> pd.DataFrame:
    """The table with published columns, looked up by `keys`, before the methods run here."""
    table, rows = table.copy(), list(table[list(keys)].itertuples(index=False, name=None))
    for name, values in published.items():
        before = "paper_network" if name == "published_network" else PAPER
        table.insert(list(table).index(before), name, [values.get(row, np.nan) for row in rows])
    return table
