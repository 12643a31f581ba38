"""What the classifiers share as scikit-learn estimators: input checks and saved settings."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from photonic_qcn.files.documents import Label, Record
from photonic_qcn.models.states import checked_rows
from photonic_qcn.solver.arrays import Integers, Numbers, Real

MAX_CLASSES = 64


class EstimatorRecord(Record):
    """The part of a saved classifier that does not depend on its kind."""

    settings: dict[str, Label | list[float] | None]
    classes: tuple[Label, ...]
    n_features: int
    feature_names: tuple[str, ...] | None


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier whose `_logits` name the class."""

    classes_: NDArray[Any]
    n_features_in_: int

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(S,) labels."""
        winners = self._logits(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> Real:
        """(S, C) class probabilities, in the order of `classes_`."""
        from scipy.special import softmax

        return softmax(self._logits(X), axis=1)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """In a notebook a fitted model shows its training, and its network if it has one."""
        if not hasattr(self, "loss_curve_"):
            return super()._repr_mimebundle_(**options)
        from photonic_qcn.report.pictures import model_png

        picture = model_png(self.loss_curve_, getattr(self, "network_", None))
        return {"text/plain": repr(self), "image/png": picture}

    def _logits(self, X: ArrayLike) -> Real:
        raise NotImplementedError

    def _takes_complex(self) -> bool:
        return False

    @property
    def _feature_names(self) -> tuple[str, ...] | None:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _training_rows(self, X: ArrayLike, y: ArrayLike) -> tuple[Numbers, Integers]:
        """Checked rows (S, F) and class numbers (S,); sets `classes_`."""
        real, imaginary = self._split(X)
        rows, targets = validate_data(self, real, y, dtype=np.float64, ensure_all_finite=False)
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
        return self._joined(rows, imaginary), labels

    def _rows(self, X: ArrayLike) -> Numbers:
        """Checked rows (S, F) for a fitted model."""
        check_is_fitted(self)
        real, imaginary = self._split(X)
        # scikit-learn's check is half the time of a small prediction. It also warns about a plain
        # array, if the model was trained from a file and knows its column names.
        if type(real) is np.ndarray and real.ndim == 2:
            is_clean = real.dtype == float and len(real) and real.shape[1] == self.n_features_in_
            if is_clean or self._feature_names:
                return self._joined(real, imaginary)
        rows = validate_data(self, real, reset=False, dtype=np.float64, ensure_all_finite=False)
        return self._joined(rows, imaginary)

    def _split(self, X: Any) -> tuple[Any, Real | None]:
        """Real and imaginary parts, since scikit-learn's checks refuse complex numbers."""
        if not (self._takes_complex() and np.iscomplexobj(np.asarray(X))):
            return X, None
        return X.map(np.real) if hasattr(X, "columns") else np.real(X), np.asarray(X).imag

    def _joined(self, real: Real, imaginary: Real | None) -> Numbers:
        rows = real if imaginary is None else real + 1j * imaginary
        return checked_rows(rows, self.n_features_in_, "feature", self._feature_names)

    def _require(
        self, name: str, least: float, *, whole: bool = False, strict: bool = False
    ) -> None:
        """Refuse a numeric setting below `least`, or at it if `strict`."""
        value = getattr(self, name)
        kinds = (int, np.integer) if whole else (int, float, np.integer, np.floating)
        if not (isinstance(value, kinds) and least <= value < np.inf) or (
            strict and value == least
        ):
            kind, bound = (
                "whole number" if whole else "number",
                "above" if strict else "of at least",
            )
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
