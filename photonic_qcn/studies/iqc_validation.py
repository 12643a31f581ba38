"""The IQC paper's tables 1 to 15: accuracy, F1, and whether the two models differ."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from photonic_qcn.solver.arrays import Real
from photonic_qcn.studies import figures
from photonic_qcn.studies import iqc_protocol as protocol
from photonic_qcn.studies.iqc_protocol import MODELS, NORMALISATIONS
from photonic_qcn.studies.iqc_published import published_score
from photonic_qcn.studies.sources import Source, find_source
from photonic_qcn.studies.study import DEFAULT, PAPER, PUBLISHED, Outcome, Plan, Skipped, Study
from photonic_qcn.studies.toys import TOYS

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


def validation(plan: Plan) -> list[Outcome]:
    found = [find_source(name, plan) for name in protocol.DATASETS]
    sources = [source for source in found if isinstance(source, Source)]
    cases = [
        (source, seed)
        for source in sources
        for seed in range(_QUICK_REPEATS if plan.quick else protocol.paper_repeats(source.name))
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
    (classical,) = protocol.fold_scores(make_pipeline(StandardScaler(), SVC()), source, seed)
    for model in MODELS:
        by_row, by_column = (protocol.paper_model(source.name, model, n) for n in NORMALISATIONS)
        (runs[model, "row"],) = protocol.fold_scores(by_row, source, seed)
        runs[model, "training_norms"], runs[model, "column"] = protocol.fold_scores(
            by_column, source, seed, protocol.predict_with_own_norms
        )
        (runs[model, DEFAULT],) = protocol.fold_scores(protocol.default_model(model), source, seed)
        if source.name in TOYS:
            cubic = protocol.default_model(model, protocol.POLYNOMIAL_DEGREE)
            (runs[model, "polynomial"],) = protocol.fold_scores(cubic, source, seed)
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
    figure, axes = figures.panels(1, 2, (4.4, 5.2), sharex=True, sharey=True)
    for axis, (model, part) in zip(axes.flat, table.groupby("model"), strict=True):
        figures.draw_rows(axis, part, list(part.dataset + ", " + part.normalisation))
        axis.set(title=model, xlabel=_METRICS[metric])
    return figures.with_legend(figure)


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
    figure, ((axis,),) = figures.panels(1, 1, (7, 7))
    places = np.arange(len(table))
    for column, marker in zip(table.columns[4:], "ovs^*", strict=True):
        label = column.removeprefix("p_").replace("_", " ")
        axis.semilogx(table[column].clip(1e-12), places, marker, mfc="none", label=label)
    axis.axvline(0.05, color=figures.GREY)
    axis.set_yticks(places, table.dataset + ": " + table.method)
    axis.set(xlabel="p (cut at 1e-12; the line is 0.05)", ylim=(len(table), -1))
    title = "IQC-AIL against the IQC"
    return Study("significance", title, table, figures.with_legend(figure), _TEST_NOTES)
