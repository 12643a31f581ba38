"""The IQC paper's tables 1 to 15: its protocol, its scores, and ours.

Their Caesarian "column" run of the IQC was set to row mode, so it has no entry. F1 for Wine, and
for Iris with IQC-AIL by row, is the mean over all their seeds; their notebooks print the last.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from math import nan

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from photonic_qcn.models.iqc import IQCClassifier, Loading
from photonic_qcn.models.iqc_encoding import PlainName, plain
from photonic_qcn.models.iqc_qubits import EQUAL_WEIGHTS
from photonic_qcn.models.metrics import class_scores
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.studies.data import TOYS, Source, find_source
from photonic_qcn.studies.study import (
    DEFAULT,
    GREY,
    PAPER,
    PUBLISHED,
    Outcome,
    Plan,
    Skipped,
    Study,
    draw_rows,
    panels,
    with_legend,
)

_ORDER = (("IQC", "row"), ("IQC", "column"), ("IQC-AIL", "row"), ("IQC-AIL", "column"))
_SCORES = {
    "accuracy": {
        "iris": (0.9457, 0.2690, 0.9360, 0.9287),
        "wine": (0.6283, 0.2092, 0.5746, 0.8582),
        "pima": (0.5081, 0.4010, 0.4148, 0.6227),
        "caesarian": (0.5669, nan, 0.4169, 0.6094),
        "blobs": (0.4930, 0.5535, 0.6290, 0.6420),
        "circles": (0.4779, 0.4914, 0.4675, 0.4946),
        "ellipses": (0.4979, 0.5920, 0.4860, 0.4859),
        "linear_sep": (0.6445, 0.4846, 0.4554, 0.4546),
        "moons": (0.8725, 0.8684, 0.6805, 0.6784),
        "stripes": (0.7943, 0.5059, 0.8051, 0.7965),
        "xor": (0.7306, 0.4274, 0.4826, 0.4861),
    },
    "f1": {
        "iris": (0.9445, 0.2436, 0.9346, 0.9268),
        "wine": (0.5874, 0.1847, 0.4532, 0.8197),
        "pima": (0.5025, 0.2822, 0.3628, 0.6139),
        "caesarian": (0.3602, nan, 0.3187, 0.5974),
        "blobs": (0.4046, 0.5206, 0.6030, 0.6086),
        "circles": (0.3950, 0.4231, 0.4457, 0.4763),
        "ellipses": (0.3577, 0.5477, 0.4171, 0.3797),
        "linear_sep": (0.6289, 0.4290, 0.4343, 0.4317),
        "moons": (0.8719, 0.8674, 0.6708, 0.6713),
        "stripes": (0.7920, 0.4487, 0.8004, 0.7934),
        "xor": (0.7064, 0.3941, 0.4026, 0.3938),
    },
}
IRIS_VARIANCE_IN_TWO_COMPONENTS = 0.9581

DATASETS = ("iris", "wine", "pima", "caesarian", *TOYS)
MODELS: dict[str, Loading] = {"IQC": "hamiltonian", "IQC-AIL": "amplitude"}
NORMALISATIONS: tuple[PlainName, ...] = ("row", "column")
POLYNOMIAL_DEGREE = 3
FOLDS = 10

_METRICS = {"accuracy": "Accuracy", "f1": "Macro F1"}
_QUICK_REPEATS = 2
_Runs = dict[tuple[str, str], Real]  # (model, method): (repeats, folds, metrics)

_SCORE_NOTES = """\
Means over repeated stratified 10-fold validation; `*_min` and `*_max` in the details are over
repeats. In column mode `paper_method` divides each test fold by its own column norms, as the
authors' code does, and `training_norms` is the same model with the training fold's norms.
`polynomial` is the default with cubic features. `classical` is an untuned RBF support-vector
machine on standardised features. Generated toy sets have the authors' shapes but not their points,
so there `paper_method` need not equal `published`."""
_TEST_NOTES = """\
p-values for a difference in accuracy between IQC-AIL and the IQC, by the paper's four tests on the
means of the repeats. The paper prints no values and says that most tests find a difference.
Repeats reuse the same rows, so those four are too small; `corrected_t` is Nadeau and Bengio's
test on the folds, which allows for that."""


def published_score(metric: str, dataset: str, model: str, normalisation: str) -> float:
    return _SCORES[metric][dataset][_ORDER.index((model, normalisation))]


def paper_repeats(dataset: str) -> int:
    """How often the authors' code repeats its cross-validation."""
    return 10 if dataset == "pima" else 20


def paper_model(dataset: str, model: str, normalisation: PlainName) -> IQCClassifier:
    """The settings that the authors' code ran with, which are not always those in their text."""
    return IQCClassifier(
        MODELS[model],
        training="delta",
        normalisation=normalisation,
        sigma_q=EQUAL_WEIGHTS if dataset in TOYS else None,
        learning_rate=0.009 if dataset in ("wine", "pima") else 0.01,
        random_state=1,
    )


def default_model(model: str, degree: int = 1) -> IQCClassifier:
    return IQCClassifier(MODELS[model], degree=degree, random_state=0)


def predict_with_own_norms(model: IQCClassifier, rows: Real) -> Integers:
    """Labels when the test rows are divided by their own column norms, as the authors' code does.

    Each label then depends on the other test rows, which is why the estimator does not offer it.
    """
    encoding = plain("column", rows, degree=1)
    simulation = model.simulate(rows)
    inputs = encoding.encode(rows) if simulation.in_amplitudes else encoding.unnormalised(rows)
    return model.classes_[replace(simulation, inputs=inputs.real).class_powers.argmax(axis=1)]


def fold_scores(
    estimator: BaseEstimator,
    source: Source,
    seed: int,
    *others: Callable[[IQCClassifier, Real], Integers],
) -> Real:
    """(ways, folds, 2) accuracy and macro F1, by `predict` and then by each other way."""
    rows, labels, scores = source.rows, source.labels, []
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(rows, labels):
        fitted = clone(estimator).fit(rows[train], labels[train])
        guesses = [fitted.predict(rows[test]), *(way(fitted, rows[test]) for way in others)]
        scores.append([class_scores(labels[test], guess) for guess in guesses])
    return np.array([[(s.accuracy, s.f1) for s in fold] for fold in scores]).swapaxes(0, 1)


def validation(plan: Plan) -> list[Outcome]:
    found = [find_source(name, plan) for name in DATASETS]
    sources = [source for source in found if isinstance(source, Source)]
    cases = [
        (source, seed)
        for source in sources
        for seed in range(_QUICK_REPEATS if plan.quick else paper_repeats(source.name))
    ]
    repeats: dict[str, list[_Runs]] = {source.name: [] for source in sources}
    for (source, _), repeat in zip(cases, plan.each(_repeat, cases, "validation"), strict=True):
        repeats[source.name].append(repeat)
    runs = {
        name: {key: np.array([repeat[key] for repeat in results]) for key in results[0]}
        for name, results in repeats.items()
    }
    return [
        *(_score_study(metric, sources, runs) for metric in _METRICS),
        _significance_study(runs),
        *(source for source in found if isinstance(source, Skipped)),
    ]


def significance(first: Real, second: Real) -> dict[str, float]:
    """Two-sided p-values for scores (repeats, folds) taken on the same folds."""
    a, b, differences = first.mean(axis=1).round(12), second.mean(axis=1).round(12), first - second
    names = ("student_t", "mann_whitney", "wilcoxon", "kruskal_wallis", "corrected_t")
    if (a == b).all():
        return dict.fromkeys(names, 1.0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # constant scores
        tests = (stats.ttest_ind, stats.mannwhitneyu, stats.wilcoxon, stats.kruskal)
        values = [test(a, b).pvalue for test in tests]
        variance = differences.var(ddof=1) * (1 / differences.size + 1 / (first.shape[1] - 1))
        values.append(2 * stats.t.sf(abs(differences.mean()) / variance**0.5, differences.size - 1))
    return dict(zip(names, map(float, values), strict=True))


def _repeat(source: Source, seed: int) -> _Runs:
    """Every method on one shuffle of the folds."""
    runs = {}
    (classical,) = fold_scores(make_pipeline(StandardScaler(), SVC()), source, seed)
    for model in MODELS:
        by_row, by_column = (paper_model(source.name, model, n) for n in NORMALISATIONS)
        (runs[model, "row"],) = fold_scores(by_row, source, seed)
        runs[model, "training_norms"], runs[model, "column"] = fold_scores(
            by_column, source, seed, predict_with_own_norms
        )
        (runs[model, DEFAULT],) = fold_scores(default_model(model), source, seed)
        if source.name in TOYS:
            cubic = default_model(model, POLYNOMIAL_DEGREE)
            (runs[model, "polynomial"],) = fold_scores(cubic, source, seed)
        runs[model, "classical"] = classical
    return runs


def _score_study(metric: str, sources: list[Source], runs: dict[str, _Runs]) -> Study:
    index, lines = list(_METRICS).index(metric), []
    for source, model, normalisation in product(sources, MODELS, NORMALISATIONS):
        line = {"dataset": source.name, "data": source.origin, "model": model}
        line |= {"normalisation": normalisation}
        numbers = {PUBLISHED: published_score(metric, source.name, model, normalisation)}
        methods = {PAPER: normalisation} | {m: m for m in (DEFAULT, "polynomial", "classical")}
        if normalisation == "column":
            methods["training_norms"] = "training_norms"
        for column, method in methods.items():
            if (scores := runs[source.name].get((model, method))) is not None:
                means = scores[..., index].mean(axis=1)
                numbers[column] = means.mean()
                numbers |= {f"{column}_min": means.min(), f"{column}_max": means.max()}
        lines.append(line | numbers)
    details = pd.DataFrame(lines)
    shown = [*details.columns[:5], PAPER, "training_norms", DEFAULT, "polynomial", "classical"]
    table = details[shown]
    title = f"{_METRICS[metric]} (tables 1 to 15)"
    return Study(metric, title, table, _score_figure(table, metric), _SCORE_NOTES, details)


def _score_figure(table: pd.DataFrame, metric: str) -> Figure:
    figure, axes = panels(1, 2, (4.4, 5.2), sharex=True, sharey=True)
    for axis, (model, part) in zip(axes.flat, table.groupby("model"), strict=True):
        draw_rows(axis, part, list(part.dataset + ", " + part.normalisation))
        axis.set(title=model, xlabel=_METRICS[metric])
    return with_legend(figure)


def _significance_study(runs: dict[str, _Runs]) -> Study:
    lines = []
    for (dataset, scores), method in product(runs.items(), (*NORMALISATIONS, DEFAULT)):
        ail, iqc = scores["IQC-AIL", method][..., 0], scores["IQC", method][..., 0]
        published = np.nan
        if method != DEFAULT:
            before, after = (published_score("accuracy", dataset, m, method) for m in MODELS)
            published = after - before
        lines.append(
            {
                "dataset": dataset,
                "method": method if method == DEFAULT else f"paper, {method}",
                "published_difference": published,
                "difference": ail.mean() - iqc.mean(),
            }
            | {f"p_{name}": value for name, value in significance(ail, iqc).items()}
        )
    table = pd.DataFrame(lines)
    figure, ((axis,),) = panels(1, 1, (7, 7))
    places = np.arange(len(table))
    for column, marker in zip(table.columns[4:], "ovs^*", strict=True):
        label = column.removeprefix("p_").replace("_", " ")
        axis.semilogx(table[column].clip(1e-12), places, marker, mfc="none", label=label)
    axis.axvline(0.05, color=GREY)
    axis.set_yticks(places, table.dataset + ": " + table.method)
    axis.set(xlabel="p (cut at 1e-12; the line is 0.05)", ylim=(len(table), -1))
    title = "IQC-AIL against the IQC"
    return Study("significance", title, table, with_legend(figure), _TEST_NOTES)
