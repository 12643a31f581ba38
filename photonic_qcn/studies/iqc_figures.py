"""The IQC paper's other experiments: negativity, decision regions, σ_Q and Iris's components."""

from collections.abc import Mapping
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from photonic_qcn.models.iqc import IQCClassifier
from photonic_qcn.models.iqc_search import Family, sigma_q_search
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.studies.data import TOYS, Source, bundled, find_source
from photonic_qcn.studies.iqc_tables import (
    IRIS_VARIANCE_IN_TWO_COMPONENTS,
    MODELS,
    NORMALISATIONS,
    POLYNOMIAL_DEGREE,
    default_model,
    fold_scores,
    paper_model,
    published_score,
)
from photonic_qcn.studies.study import (
    CLASS_COLOURS,
    DEFAULT,
    GREY,
    PAPER,
    PUBLISHED,
    Outcome,
    Plan,
    Study,
    draw_rows,
    panels,
    with_legend,
)

_METHODS = (*NORMALISATIONS, DEFAULT)

_NEGATIVITY_NOTES = """\
Iris, 70% to train; negativity is the mean over the held-out rows and the three qubits, and can
reach 0.5. `correlation` is Pearson's, over the epochs, between it and held-out accuracy. The
paper gives plots and no values, and finds no relation. Column norms are the training rows'."""
_REGION_NOTES = """\
Each model is trained on 70% of the rows and scored on the other 30%, which the figure shows.
`published` is the paper's 10-fold mean. Column norms are the training rows': under the authors'
scaling a point's class depends on the rest of its batch, so it has no region to draw."""
_SEARCH_NOTES = """\
Randomised search on Iris with the delta rule, by column, with the training folds' norms. The paper
finds nothing better than its own σ_Q. `best_sigma_q` validates best, but that score would flatter
it. So `searched` takes, in each fold, the candidate that fits the training rows best, and scores
it on the held-out ones. `paper_method` (the paper's σ_Q) and `default` have the same folds.
`published` used the test folds' own norms."""


def negativity(plan: Plan) -> list[Outcome]:
    train, test, train_labels, test_labels = _split(*load_iris(return_X_y=True))
    names = [f"negativity_{name}" for name in load_iris().target_names]
    figure, axes = panels(4, 3, (3.2, 2.1), sharey="row")
    curves, summary = [], {}
    for (row, model), (column, method) in product(enumerate(MODELS), enumerate(_METHODS)):
        fitted = _model("iris", model, method).fit(train, train_labels)
        stages = list(fitted.staged_simulate(test))
        curve = pd.DataFrame([stage.negativity.mean(axis=0) for stage in stages], columns=names)
        accuracy = [np.mean(stage.class_powers.argmax(axis=1) == test_labels) for stage in stages]
        curve = curve.assign(model=model, method=method, epoch=curve.index + 1, accuracy=accuracy)
        curves.append(curve[["model", "method", "epoch", "accuracy", *names]])
        mean = curve[names].mean(axis=1)
        summary[model, method] = {
            "accuracy": fitted.score(test, test_labels),
            "negativity": fitted.simulate(test).negativity.mean(),
            "correlation": mean.corr(curve.accuracy) if curve.accuracy.nunique() > 1 else np.nan,
        }
        by_epoch, by_accuracy = axes[2 * row : 2 * row + 2, column]
        for name, colour in zip(names, CLASS_COLOURS, strict=True):
            by_epoch.plot(curve.epoch, curve[name], color=colour, label=name.split("_")[1])
            by_accuracy.plot(curve.accuracy, curve[name], ".", ms=3, color=colour)
        by_accuracy.plot(curve.accuracy, mean, ".", ms=3, color="black", label="mean")
        by_epoch.set(title=f"{model}, {method}", xlabel="epoch", ylabel="negativity")
        by_accuracy.set(xlabel="held-out accuracy", ylabel="negativity")
    table = pd.DataFrame(
        {"model": model, "normalisation": method, "quantity": quantity, PUBLISHED: np.nan}
        | {PAPER: value, DEFAULT: summary[model, DEFAULT][quantity]}
        for model, method in product(MODELS, NORMALISATIONS)
        for quantity, value in summary[model, method].items()
    )
    title, figure = "Negativity during training (figures 9 to 11)", with_legend(figure, 4)
    return [Study("negativity", title, table, figure, _NEGATIVITY_NOTES, pd.concat(curves))]


def regions(plan: Plan) -> list[Outcome]:
    methods = (*_METHODS, "polynomial")
    figure, axes = panels(len(TOYS), len(MODELS) * len(methods), (1.4, 1.35))
    lines = []
    for name, row_of_axes in zip(TOYS, axes, strict=True):
        source = find_source(name, plan)
        assert isinstance(source, Source)  # toys have generators
        train, test, train_labels, test_labels = _split(source.rows, source.labels)
        scores = {}
        for (model, method), axis in zip(product(MODELS, methods), row_of_axes, strict=True):
            fitted = _model(name, model, method).fit(train, train_labels)
            scores[model, method] = fitted.score(test, test_labels)
            _draw_regions(axis, fitted, test, test_labels)
            if name == TOYS[0]:
                axis.set_title(f"{model}\n{method}", size=10)
        row_of_axes[0].set_ylabel(name)
        lines += [
            {"dataset": name, "data": source.origin, "model": model, "normalisation": method}
            | {PUBLISHED: published_score("accuracy", name, model, method)}
            | {PAPER: scores[model, method], DEFAULT: scores[model, DEFAULT]}
            | {"polynomial": scores[model, "polynomial"]}
            for model, method in product(MODELS, NORMALISATIONS)
        ]
    title = "Toy sets and decision regions (figures 2 to 8 and 12)"
    return [Study("regions", title, pd.DataFrame(lines), figure, _REGION_NOTES)]


def search(plan: Plan) -> list[Outcome]:
    cases = [(model, family, plan.quick) for model, family in product(MODELS, get_args(Family))]
    lines, tried = zip(*plan.each(_search, cases, "search"), strict=True)
    table = pd.DataFrame(lines)
    figure, ((axis,),) = panels(1, 1, (7.5, 3))
    for place, scores in enumerate(tried):
        axis.plot(scores, np.full(len(scores), place), "|", color=GREY, label="candidates")
    draw_rows(axis, table, list(table.model + ", " + table.family))
    axis.set_xlabel("accuracy")
    title = "Search over σ_Q (section 5.1.1)"
    return [Study("search", title, table, with_legend(figure, 2), _SEARCH_NOTES)]


def components(plan: Plan) -> list[Outcome]:
    iris, analysis = load_iris(), PCA(2)
    points = analysis.fit_transform(scale(iris.data))
    figure, ((axis,),) = panels(1, 1, (4.5, 3.2))
    for label, (name, colour) in enumerate(zip(iris.target_names, CLASS_COLOURS, strict=True)):
        axis.plot(*points[iris.target == label].T, ".", color=colour, label=name)
    axis.set(xlabel="first component", ylabel="second component")
    line = {"quantity": "share of variance", PUBLISHED: IRIS_VARIANCE_IN_TWO_COMPONENTS}
    table = pd.DataFrame([line | {PAPER: analysis.explained_variance_ratio_.sum()}])
    title = "Two principal components of standardised Iris (figure 13)"
    return [Study("components", title, table, with_legend(figure))]


def score_of_searching(results: Mapping[str, Real], n_folds: int) -> float:
    """Held-out accuracy when each fold's candidate is chosen on that fold's training rows alone."""
    fits, tests = (
        np.array([results[f"split{fold}_{part}_score"] for fold in range(n_folds)])
        for part in ("train", "test")
    )
    return float(tests[np.arange(n_folds), fits.argmax(axis=1)].mean())


def _split(rows: Real, labels: Integers) -> tuple[Real, Real, Integers, Integers]:
    return train_test_split(rows, labels, test_size=0.3, stratify=labels, random_state=0)


def _model(dataset: str, model: str, method: str) -> IQCClassifier:
    if method in NORMALISATIONS:
        return paper_model(dataset, model, method)
    return default_model(model, 1 if method == DEFAULT else POLYNOMIAL_DEGREE)


def _draw_regions(axis: Axes, model: IQCClassifier, rows: Real, labels: Integers) -> None:
    margin = 0.1 * np.ptp(rows, axis=0)
    x, y = np.meshgrid(*np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, 120).T)
    classes = model.predict(np.c_[x.ravel(), y.ravel()]).reshape(x.shape)
    colours = {"cmap": ListedColormap(CLASS_COLOURS[:2]), "vmin": 0, "vmax": 1}
    axis.pcolormesh(x, y, classes, alpha=0.25, **colours)  # type: ignore[arg-type]
    axis.scatter(rows[:, 0], rows[:, 1], s=2, c=labels, **colours)  # type: ignore[arg-type]
    axis.set(xticks=[], yticks=[])


def _search(model: str, family: Family, quick: bool) -> tuple[dict[str, object], Real]:
    iris = bundled("iris")
    paper = paper_model("iris", model, "column")
    found = sigma_q_search(
        paper, family, 4 if quick else 100, random_state=0, refit=False, return_train_score=True
    ).fit(iris.rows, iris.labels)

    def validated(estimator: IQCClassifier) -> float:
        return float(fold_scores(estimator, iris, seed=0)[0, :, 0].mean())

    line = {
        "model": model,
        "family": family,
        PUBLISHED: published_score("accuracy", "iris", model, "column"),
        PAPER: validated(paper),
        "searched": score_of_searching(found.cv_results_, found.n_splits_),
        DEFAULT: validated(default_model(model)),
        "best_sigma_q": " ".join(f"{weight:.3g}" for weight in found.best_params_["sigma_q"]),
    }
    return line, found.cv_results_["mean_test_score"]
