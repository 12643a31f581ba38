"""A saved QCN opened only to label rows, without the wait for scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ConfigDict, PositiveFloat

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Label, Record, SavedFields, parse
from photonic_qcn.models.encoding import Encoding
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.models.network import Network, NetworkRecord
from photonic_qcn.solver.arrays import Real


class _Gain(Record):
    model_config = ConfigDict(extra="ignore")

    gain: PositiveFloat


class _Labelling(Record):
    """The fields of a `QCNRecord` that its labels depend on."""

    model_config = ConfigDict(extra="ignore")

    settings: _Gain
    classes: tuple[Label, ...]
    encoding: Encoding
    network: NetworkRecord


@dataclass(frozen=True)
class SavedQCN:
    """A `Predictor` with the probabilities of the `QCNClassifier` that was saved."""

    target: Measurement

    @classmethod
    def from_fields(cls, fields: SavedFields, path: PathLike) -> "SavedQCN":
        saved = parse(_Labelling, fields, path)
        parts = {"classes": saved.classes, "encoding": saved.encoding, "gain": saved.settings.gain}
        effects = Network.from_record(saved.network).effects()
        return cls(parse(Measurement, parts | {"effects": effects}, path))

    @property
    def classes(self) -> NDArray[Any]:
        return np.asarray(self.target.classes)

    @property
    def encoding(self) -> Encoding:
        return self.target.encoding

    def class_powers(self, X: ArrayLike) -> Real:
        return self.target.class_powers(X)

    def predict_proba(self, X: ArrayLike) -> Real:
        logits = self.target.gain * self.class_powers(X)
        odds: Real = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
