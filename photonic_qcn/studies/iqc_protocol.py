"""The IQC paper's protocol: its settings for each table, and repeated 10-fold validation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import StratifiedKFold

from photonic_qcn.models.iqc import IQCClassifier, Loading
from photonic_qcn.models.iqc_inputs import PlainName, plain
from photonic_qcn.models.iqc_qubits import EQUAL_WEIGHTS
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.studies.scores import class_scores
from photonic_qcn.studies.sources import Source
from photonic_qcn.studies.toys import TOYS

DATASETS = ("iris", "wine", "pima", "caesarian", *TOYS)
MODELS: dict[str, Loading] = {"IQC": "hamiltonian", "IQC-AIL": "amplitude"}
NORMALISATIONS: tuple[PlainName, ...] = ("row", "column")
POLYNOMIAL_DEGREE = 3
FOLDS = 10


def paper_repeats(dataset: str) -> int:
    return 10 if dataset == "pima" else 20


def paper_model(dataset: str, model: str, normalisation: Any) -> IQCClassifier:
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
