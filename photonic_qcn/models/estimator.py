"""What the classifiers share as scikit-learn estimators: input checks and saved settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from photonic_qcn import lazy
from photonic_qcn.files.documents import Label, Record
from photonic_qcn.models.encoding import Encoding, TrainingTable
from photonic_qcn.models.measurement import Measurement, ModelPredictor, Predictor
from photonic_qcn.models.preparation import filled, fit_fills, fit_one_hot
from photonic_qcn.models.row_sketch import RowSketch
from photonic_qcn.solver.arrays import (
    Integers,
    Numbers,
    Real,
    checked_rows,
    in_named_order,
    is_series,
)

MAX_CLASSES = 64  # more are likelier a measurement than labels, and each needs a guide


class EstimatorRecord(Record):
    """The part of a saved classifier that does not depend on its kind."""

    settings: dict[str, Label | list[float] | None]
    classes: tuple[Label, ...]
    n_features: int
    feature_names: tuple[str, ...] | None

    def require_valid(self, estimator: "Classifier", encoding: Encoding) -> None:
        """Refuse settings that `estimator` would not train with, and parts that disagree."""
        if unknown := sorted(self.settings.keys() - estimator.get_params().keys()):
            raise ValueError(f"settings: {unknown[0]!r} is an unknown key; check its spelling")
        estimator.set_params(**self.settings)._check_settings()
        if len(set(self.classes)) < max(2, len(self.classes)):
            raise ValueError(f"classes must be two or more different labels, got {self.classes}")
        columns = (self.n_features, self.feature_names)
        if not encoding.one_hot and columns != (encoding.n_features, encoding.feature_names):
            raise ValueError("n_features and feature_names must be those of the encoding")


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier with class powers.

    A subclass's `fit` sets `loss_curve_` and, last, `encoding_`. It defines `measurement`, and
    `_logits`: the class powers times its gain.
    """

    classes_: NDArray[Any]
    n_features_in_: int
    encoding_: Encoding
    loss_curve_: Real

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    def measurement(self) -> Measurement:
        """The effects that a chip is designed from, with the encoding and the class labels."""
        raise NotImplementedError

    def class_powers(self, X: ArrayLike) -> Real:
        """(S, C) share of the light that each class gets, in the order of `classes_`."""
        return self.measurement().class_powers(self._rows(X))

    def predictor(self) -> Predictor:
        """The fitted model, under the names that it shares with a chip."""
        check_is_fitted(self)
        return ModelPredictor(self.classes_, self.encoding_, self.class_powers)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(S,) labels."""
        winners = self._logits(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> Real:
        """(S, C) class probabilities, in the order of `classes_`."""
        return softmax(self._logits(X), axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not self._takes_complex()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "encoding_" in vars(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """In a notebook a fitted model shows its training, and its Hamiltonian if it has one."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "image/png": lazy.model_png(self)}

    def _logits(self, X: ArrayLike) -> Real:
        raise NotImplementedError

    def _check_settings(self) -> None:
        """Refuse a bad value of a setting that every classifier has."""
        if self.n_components not in ("auto", None):
            self._require("n_components", 1, whole=True)
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            self._require("random_state", 0, whole=True)

    def _takes_complex(self) -> bool:
        return False

    @property
    def _feature_names(self) -> tuple[str, ...] | None:
        return tuple(vars(self).get("feature_names_in_", ())) or None

    def _training_rows(self, X: ArrayLike, y: ArrayLike) -> tuple[Numbers, Integers]:
        """Checked rows (S, F), one-hot and without gaps, and class numbers (S,); sets `classes_`.

        Rows that are states get neither treatment.
        """
        real, imaginary = self._split(X)
        checks = {"dtype": np.float64, "ensure_all_finite": False}
        self._one_hot, self._fills = None if self._takes_complex() else fit_one_hot(X), None
        if self._one_hot:
            validate_data(self, X, skip_check_array=True)
            rows, targets = check_X_y(self._one_hot.features(X), y, estimator=self, **checks)
        else:
            rows, targets = validate_data(self, real, y, **checks)
        has_gaps = isinstance(X, pd.DataFrame) and X.attrs.get("has_gaps")  # in its held-out part
        if not self._takes_complex() and (self._one_hot or has_gaps or np.isnan(rows).any()):
            self._fills = fit_fills(rows, self._one_hot)
            rows = filled(rows, self._fills)
        if targets.dtype.kind not in "biuU":  # these are always classes, and the check is slow
            check_classification_targets(targets)
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"the labels hold one class only ({classes[0]}); give rows of at least two classes"
            )
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"the labels hold {len(classes)} classes and the limit is {MAX_CLASSES}; "
                "check that this is the label column"
            )
        self.classes_ = classes
        if self._one_hot:
            names = self._one_hot.feature_names
            return checked_rows(rows, len(names), "feature", names), labels
        return self._joined(rows, imaginary), labels

    def _with_training_table(
        self, encoding: Encoding, X: ArrayLike, y: ArrayLike, rows: Numbers
    ) -> Encoding:
        """The encoding, remembering the table's columns and the range of its rows (S, F).

        The label column's name is that of a series `y`, or else comes with `Dataset.frame()`.
        """
        described = X.attrs if isinstance(X, pd.DataFrame) else {}
        name = y.name if isinstance(y, pd.Series) else None
        limits = None if encoding.name == "raw" else np.array([rows.min(axis=0), rows.max(axis=0)])
        training = TrainingTable(
            n_rows=len(rows),
            label_name=name if isinstance(name, str) else described.get("label_name"),
            ignored=described.get("ignored", ()),
            feature_range=limits,
            rare_classes=described.get("rare_classes", ()),
            sketch=RowSketch.of(rows),
        )
        return encoding.replace(
            feature_names=self._one_hot.feature_names if self._one_hot else self._feature_names,
            training=training,
            one_hot=self._one_hot,
            fills=self._fills,
        )

    def _rows(self, X: ArrayLike) -> Numbers:
        """Checked rows (S, F) for a fitted model."""
        check_is_fitted(self)
        if self.encoding_.fills is not None:
            return self.encoding_.rows(X)
        if self._feature_names and is_series(X):
            X = np.asarray(in_named_order(X, self._feature_names))[None]
        real, imaginary = self._split(X)
        # scikit-learn's check is half the time of a small prediction. It also warns about a plain
        # array, if the model was trained from a file and knows its column names.
        if type(real) is np.ndarray and real.ndim == 2:
            is_clean = real.dtype == float and len(real) and real.shape[1] == self.n_features_in_
            if is_clean or self._feature_names:
                return self._joined(real, imaginary)
        rows = validate_data(self, real, reset=False, dtype=np.float64, ensure_all_finite=False)
        return self._joined(rows, imaginary)

    def _split(self, X: ArrayLike) -> tuple[ArrayLike, Real | None]:
        """Real and imaginary parts, since scikit-learn's checks refuse complex numbers."""
        if not (self._takes_complex() and np.iscomplexobj(np.asarray(X))):
            return X, None
        return X.map(np.real) if isinstance(X, pd.DataFrame) else np.real(X), np.asarray(X).imag

    def _joined(self, real: Real, imaginary: Real | None) -> Numbers:
        rows = real if imaginary is None else real + 1j * imaginary
        return checked_rows(rows, self.n_features_in_, "feature", self._feature_names)

    def _require_choices(self, choices: Mapping[str, tuple[Any, ...]]) -> None:
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be one of {list(allowed)}, got {value!r}")

    def _require(
        self, name: str, least: float, *, whole: bool = False, strict: bool = False
    ) -> None:
        """Refuse a numeric setting below `least`, or at it if `strict`."""
        value = getattr(self, name)
        kinds = (int, np.integer) if whole else (int, float, np.integer, np.floating)
        is_number = isinstance(value, kinds) and not isinstance(value, bool)
        if not (is_number and least <= value < np.inf) or (strict and value == least):
            kind = "whole number" if whole else "number"
            bound = "above" if strict else "of at least"
            raise ValueError(f"{name} must be a {kind} {bound} {least}, got {value!r}")

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        return np.random.default_rng(seed)

    def _shared_fields(self) -> dict[str, Any]:
        """The fields of `EstimatorRecord`."""
        check_is_fitted(self)
        settings = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        if not isinstance(settings["random_state"], int):
            settings["random_state"] = None  # a generator's state is not a setting
        return {
            "settings": settings,
            "classes": tuple(self.classes_.tolist()),
            "n_features": self.n_features_in_,
            "feature_names": self._feature_names,
        }

    def _restore_shared(self, record: EstimatorRecord) -> None:
        self.set_params(**record.settings)
        self.classes_, self.n_features_in_ = np.asarray(record.classes), record.n_features
        if record.feature_names:
            self.feature_names_in_ = np.asarray(record.feature_names, object)
