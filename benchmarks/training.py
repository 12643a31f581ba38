"""Default QCN training beside scikit-learn's MLP, by five-fold validation over five shuffles."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import SHARED, compare, measure, report, run_parts, seconds
from benchmarks.tables import gaussian_classes
from photonic_qcn import QCNClassifier, load_dataset
from photonic_qcn.solver.arrays import single_threaded

warnings.simplefilter("ignore", ConvergenceWarning)

FOLDS = RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=2028)
# The defaults keep the chip small and lose to the MLP. These were chosen on other folds.
AS_ACCURATE_ON_DIGITS = {
    "adam": {"n_components": 32, "gain": 80, "alpha": 0.3},
    "lbfgs": {"gain": 40},
}


class Validation(NamedTuple):
    accuracy: float
    fit_s: float
    scored_s: float  # with the first prediction, which solves a QCN's network


def validated(model, table):
    with single_threaded():  # BLAS's threads slow the MLP down on tables this small
        folds = cross_validate(model, *table, cv=FOLDS)
    times = folds["fit_time"], folds["fit_time"] + folds["score_time"]
    return Validation(folds["test_score"].mean(), *np.median(times, axis=1))


def beside(name, ours, peer):
    note = (
        f"{ours.fit_s:.3g} s at {ours.accuracy:.3f} against {peer.fit_s:.3g} s at "
        f"{peer.accuracy:.3f}; {peer.scored_s / ours.scored_s:.3g} with scoring"
    )
    report(f"  {name}, times faster", peer.fit_s / ours.fit_s, least=2, note=note)


def mlp(**settings):
    return make_pipeline(StandardScaler(), MLPClassifier(random_state=0, **settings))


def accuracy_and_speed():
    tables = {
        "Iris": (datasets.load_iris(return_X_y=True), 0.95),
        "Wine": (datasets.load_wine(return_X_y=True), 0.97),
        "Breast cancer": (datasets.load_breast_cancer(return_X_y=True), 0.96),
        "Digits": (datasets.load_digits(return_X_y=True), None),
        "Synthetic 2,000 × 6": (gaussian_classes(2000, 6, 4), None),
    }
    for name in ("xor", "circles") if SHARED.is_dir() else ():
        table = load_dataset(SHARED / f"data/tables/{name}.csv")
        tables[name] = ((table.rows, table.labels), 0.98)
    for name, (table, least) in tables.items():
        ours = validated(QCNClassifier(random_state=0), table)
        report(f"{name}: accuracy", ours.accuracy, least=least)
        for solver in ("adam", "lbfgs"):
            peer = validated(mlp(solver=solver), table)
            beside(f"the MLP with {solver}", ours, peer)
            if name == "Digits":
                settings = AS_ACCURATE_ON_DIGITS[solver]
                beside(
                    str(settings), validated(QCNClassifier(random_state=0, **settings), table), peer
                )


def large():
    for rows, features, classes in (
        (10, 2, 2),
        (100_000, 8, 3),
        (1_000_000, 8, 3),
        (20_000, 64, 10),
    ):
        table, labels = gaussian_classes(rows + 5000, features, classes)
        ours, peer = QCNClassifier(random_state=0), mlp(early_stopping=rows > 1000)
        name = f"{rows:,} × {features}, {classes} classes"
        fits = [partial(model.fit, table[:rows], labels[:rows]) for model in (ours, peer)]
        compare(f"Fit {name}, against the MLP", fits[0], seconds(fits[1]))
        scores = [model.score(table[rows:], labels[rows:]) for model in (ours, peer)]
        report("  held-out accuracy", scores[0], note=f"the MLP's {scores[1]:.3f}")
        compare(
            "  predict",
            partial(ours.predict, table[:rows]),
            seconds(partial(peer.predict, table[:rows])),
        )
    unreduced = QCNClassifier(n_components=None, random_state=0)
    measure("Fit 2,000 × 63 on 64 inputs", partial(unreduced.fit, *gaussian_classes(2000, 63, 2)))


if __name__ == "__main__":
    run_parts(__doc__, accuracy_and_speed, large)
