"""A classifier as seen from its ports: the seam between models and chips."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat, model_validator

from photonic_qcn.files.documents import Array, Label, Record
from photonic_qcn.models.encoding import Encoding, raw_encoding
from photonic_qcn.models.network import Network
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

    def scores(self, table: ArrayLike) -> Real:
        """(S, C) values of ψ†E_rψ."""
        return expectations(self.effects, self.encoding.encode(table))

    def predict(self, table: ArrayLike) -> NDArray[Any]:
        """(S,) labels."""
        return np.asarray(self.classes)[self.scores(table).argmax(axis=1)]


class Measurable(Protocol):
    """A fitted estimator that a chip can be designed from."""

    def measurement(self) -> Measurement: ...


def measurement_of(model: Measurable | Network | Measurement) -> Measurement:
    """What a model measures. A bare network takes complex states, and its exits are classes."""
    if isinstance(model, Measurement):
        return model
    if isinstance(model, Network):
        return Measurement(
            effects=model.effects(),
            classes=tuple(range(model.n_exits)),
            encoding=raw_encoding(model.n_inputs, is_complex=True),
        )
    if not hasattr(model, "measurement"):
        raise ValueError(
            f"expected a fitted QCNClassifier, IQCClassifier or Network, got {type(model).__name__}"
        )
    return model.measurement()
