"""A classifier as seen from its ports: the seam between models and chips."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat, model_validator

from photonic_qcn.files.documents import Array, Label, Record
from photonic_qcn.models.encoding import Encoding, raw_encoding
from photonic_qcn.models.network import Network
from photonic_qcn.models.pipelines import final_step, folded_encoding, is_pipeline
from photonic_qcn.solver.arrays import Real, expectations


class Measurement(Record):
    """A row is encoded as ψ and gets the class r with the largest ψ†E_rψ.

    Attributes:
        effects: (C, L, L) Hermitian matrices E_r.
        gain: Class probabilities are softmax(gain · ψ†E_rψ).
    """

    effects: Array
    classes: tuple[Label, ...]
    encoding: Encoding
    gain: PositiveFloat = 20.0

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        shape = (len(self.classes), self.encoding.n_inputs, self.encoding.n_inputs)
        if self.effects.shape != shape:
            raise ValueError(f"effects must have shape {shape}, got {self.effects.shape}")
        return self

    def class_powers(self, X: ArrayLike) -> Real:
        """(S, C) values of ψ†E_rψ."""
        return expectations(self.effects, self.encoding.encode(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(S,) labels."""
        return np.asarray(self.classes)[self.class_powers(X).argmax(axis=1)]


@runtime_checkable
class Predictor(Protocol):
    """Whatever turns rows into class powers. A `Chip` is one; `predictor_of` gives a model's."""

    @property
    def classes(self) -> NDArray[Any]:
        """(C,) labels."""

    @property
    def encoding(self) -> Encoding:
        """How rows (S, F) are loaded."""

    def class_powers(self, X: ArrayLike, /) -> Real:
        """(S, C) powers; the largest names the class."""


@runtime_checkable
class Measurable(Protocol):
    """A fitted estimator, known by its methods so that a chip opens without scikit-learn.

    It cannot be a `Predictor` itself: its `encoding` is the setting, and `encoding_` the result.
    """

    def predictor(self) -> Predictor: ...

    def measurement(self) -> Measurement: ...


@runtime_checkable
class _HoldsNetwork(Protocol):
    network_: Network


Model = Measurable | Network | Measurement


@dataclass(frozen=True)
class ModelPredictor:
    """A model as a `Predictor`."""

    classes: NDArray[Any]
    encoding: Encoding
    class_powers: Callable[[ArrayLike], Real]


def predictor_of(model: Model | Predictor) -> Predictor:
    """The classes, encoding and class powers of any fitted model, network or chip."""
    if isinstance(model, Measurable):
        return model.predictor()
    if isinstance(model, Network | Measurement) or is_pipeline(model):
        target = measurement_of(cast(Model, model))
        return ModelPredictor(np.asarray(target.classes), target.encoding, target.class_powers)
    if isinstance(model, Predictor):
        return model
    raise ValueError(
        f"expected a fitted classifier, a Network or a Chip, got {type(model).__name__}"
    )


def measurement_of(model: Model) -> Measurement:
    """What a model measures. A bare network takes complex states, and its exits are classes."""
    if isinstance(model, Measurement):
        return model
    if is_pipeline(model):
        last = measurement_of(final_step(model))
        return last.replace(encoding=folded_encoding(model, last.encoding))
    if isinstance(model, Network):
        return Measurement(
            effects=model.effects(),
            classes=model.classes,
            encoding=raw_encoding(model.n_inputs, is_complex=True),
        )
    if not isinstance(model, Measurable):
        raise ValueError(
            f"expected a fitted QCNClassifier, IQCClassifier or Network, got {type(model).__name__}"
        )
    return model.measurement()


def network_in(model: object) -> Network | None:
    """A `Network` itself, the one inside a fitted QCN, or None for anything else."""
    if isinstance(model, _HoldsNetwork):
        return model.network_
    return model if isinstance(model, Network) else None
