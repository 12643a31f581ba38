"""The interactive quantum classifiers, IQC and IQC-AIL, as one scikit-learn classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, model_validator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, write_document
from photonic_qcn.models import iqc_encoding, iqc_gradient
from photonic_qcn.models.encoding import Components, Encoding, without_wild_values
from photonic_qcn.models.estimator import Classifier, EstimatorRecord
from photonic_qcn.models.iqc_delta import one_against_rest
from photonic_qcn.models.iqc_gradient import Training, fit_gain
from photonic_qcn.models.iqc_qubits import (
    EQUAL_WEIGHTS,
    PAULI_SUM,
    IQCSimulation,
    class_powers,
    interaction_of,
)
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.solver.arrays import Integers, Real, single_threaded
from photonic_qcn.solver.optimise import tolerance_for
from photonic_qcn.solver.qubit import Interaction

Loading = Literal["hamiltonian", "amplitude"]
_CHOICES = {
    "loading": ("hamiltonian", "amplitude"),
    "training": ("gradient", "delta"),
    "normalisation": ("auto", "standard", "row", "column", "none"),
    "inputs_per_feature": ("auto", 1, 2),
}
MAX_ITER = 100_000


class IQCRecord(EstimatorRecord):
    """A fitted `IQCClassifier` as it is saved."""

    encoding: Encoding
    weights: Array
    gain: PositiveFloat
    loss_curve: Array

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        self.require_valid(IQCClassifier(), self.encoding)
        shape = (len(self.classes), self.encoding.n_inputs)
        allowed = [shape, (1, shape[1])] if shape[0] == 2 else [shape]
        if self.weights.shape not in allowed or np.iscomplexobj(self.weights):
            raise ValueError(f"weights must be real, of shape {shape}, got {self.weights.shape}")
        return self


class IQCClassifier(Classifier):
    """Qubits that start in |+⟩, meet an environment through exp(i σ_Q ⊗ σ_E), and are measured.

    There is a qubit per class, and the one most likely to be in |1⟩ wins. Two classes share one
    qubit, except in gradient training of the IQC, where that would favour one of them.

    Args:
        loading: "hamiltonian" is the IQC: σ_E = diag(w·x), and the environment starts uniform.
            "amplitude" is IQC-AIL: σ_E = diag(w), and x is the environment's state.
        training: "gradient" descends on cross-entropy and learns the temperature. "delta" is the
            papers' rule, one class against the rest.
        normalisation: "standard" standardises and adds a bias. "row" and "column" divide by
            Euclidean norms and "none" by nothing, after padding with ones to a power of two.
            Columns' scales always come from the training rows. "auto" is "standard" for gradient
            training and "row" for the delta rule.
        degree: Load every monomial of the features up to this degree.
        n_components: With "standard", reduce the features to this many directions, as a QCN does.
        inputs_per_feature: With "standard", 2 loads z + 1 and z − 1, which lets a class lie
            between two others along z. "auto" takes 2 only if the training rows call for it.
        sigma_q: Weights of X, Y, Z and 1 in σ_Q, or `polar(r, theta, phi)`. None is the paper's:
            (1, 1, 1, 0) for the IQC and (1, 1, 1, 1) for IQC-AIL.
        dephasing: Rate at which the qubit loses coherence, per interaction time.
        alpha: Strength of the ridge penalty in gradient training.
        learning_rate: Step of the delta rule.
        max_iter: Epochs of the delta rule, or most iterations of descent.
        tol: Descent stops when five iterations lower the cost by less than this share. It is
            tightened when a class has under a quarter of the rows.
        random_state: Seed. With 1, the delta rule makes the authors' random choices.

    Attributes:
        weights_: (K, N), a row per qubit.
        gain_: Class probabilities are softmax(gain_ · class powers).
        encoding_: The fitted `Encoding`.
        loss_curve_: The cost, or the delta rule's share of errors, after each epoch.

    Example:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> IQCClassifier("amplitude").fit(X, y).measurement().effects.shape
        (3, 5, 5)
    """

    def __init__(
        self,
        loading: Loading = "hamiltonian",
        *,
        training: Literal["gradient", "delta"] = "gradient",
        normalisation: Literal["auto", "standard", "row", "column", "none"] = "auto",
        degree: int = 1,
        n_components: Components = "auto",
        inputs_per_feature: iqc_encoding.PerFeature = "auto",
        sigma_q: Sequence[float] | None = None,
        dephasing: float = 0.0,
        alpha: float = 0.1,
        learning_rate: float = 0.01,
        max_iter: int = 1000,
        tol: float = 0.003,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.loading = loading
        self.training = training
        self.normalisation = normalisation
        self.degree = degree
        self.n_components = n_components
        self.inputs_per_feature = inputs_per_feature
        self.sigma_q = sigma_q
        self.dephasing = dephasing
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on rows X (S, F) and labels y (S,)."""
        self._check_settings()
        given, labels = self._training_rows(X, y)
        rows = without_wild_values(given) if self._normalisation == "standard" else given
        with single_threaded():
            encoding = self._fit_encoding(rows.real, labels)
            train = self._delta if self.training == "delta" else self._gradient
            result = train(encoding, rows.real, labels)
        self.weights_, self.gain_, self.loss_curve_ = result.weights, result.gain, result.curve
        self._path: Real | None = result.path
        self.encoding_ = self._with_training_table(encoding, X, y, given.real)
        return self

    @property
    def n_qubits_(self) -> int:
        """Qubits in the environment. Levels beyond the inputs stay empty."""
        return iqc_encoding.qubits_for(self.encoding_.n_inputs)

    def encode(self, X: ArrayLike) -> Real:
        """(S, N) inputs x: unit states for IQC-AIL, the factors on the weights for the IQC."""
        rows = self._rows(X)  # first, since it refuses an unfitted model
        return self._inputs(self.encoding_, rows.real)

    def simulate(self, X: ArrayLike, dephasing: float | None = None) -> IQCSimulation:
        """Class powers, reduced states and negativity, at the model's dephasing or another."""
        inputs = self.encode(X)
        return IQCSimulation(
            self._interaction(dephasing), self.weights_, inputs, self._in_amplitudes
        )

    def class_powers(self, X: ArrayLike) -> Real:
        """(S, C) class powers. IQC-AIL's come from the very sums that a chip is designed from."""
        return super().class_powers(X) if self._in_amplitudes else self.simulate(X).class_powers

    def staged_simulate(self, X: ArrayLike) -> Iterator[IQCSimulation]:
        """What `simulate` would have given after each epoch of training."""
        final = self.simulate(X)
        if self._path is None:
            raise ValueError("a saved model keeps only its final weights; fit it again")
        return (replace(final, weights=weights) for weights in self._path)

    def measurement(self) -> Measurement:
        """IQC-AIL's diagonal effects, with the encoding and the class labels."""
        check_is_fitted(self)
        if not self._in_amplitudes:
            raise ValueError(
                "an IQC puts each row into the Hamiltonian, so every row would need its own chip "
                "and no passive chip runs it; simulate it, or train IQC-AIL "
                "(loading='amplitude')"
            )
        diagonals = class_powers(self._interaction().excitation(self.weights_).T).T
        return Measurement(
            effects=diagonals[:, :, None] * np.eye(self.encoding_.n_inputs),
            classes=tuple(self.classes_.tolist()),
            encoding=self.encoding_,
            gain=self.gain_,
        )

    def save(self, path: PathLike) -> None:
        """Write the fitted model as versioned JSON."""
        record = IQCRecord(
            **self._shared_fields(),
            encoding=self.encoding_,
            weights=self.weights_,
            gain=self.gain_,
            loss_curve=self.loss_curve_,
        )
        write_document(path, "iqc-model", record)

    @classmethod
    def from_record(cls, record: IQCRecord) -> Self:
        model = cls()
        model._restore_shared(record)
        model.weights_, model.gain_, model._path = record.weights, record.gain, None
        model.encoding_, model.loss_curve_ = record.encoding, record.loss_curve
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = self.training == "delta"
        return tags

    @property
    def _in_amplitudes(self) -> bool:
        return self.loading == "amplitude"

    @property
    def _normalisation(self) -> Literal["standard", "row", "column", "none"]:
        if self.normalisation == "auto":
            return "row" if self.training == "delta" else "standard"
        return self.normalisation

    def _interaction(self, dephasing: float | None = None) -> Interaction:
        usual = EQUAL_WEIGHTS if self._in_amplitudes else PAULI_SUM
        return interaction_of(
            usual if self.sigma_q is None else self.sigma_q,
            self.dephasing if dephasing is None else dephasing,
        )

    def _inputs(self, encoding: Encoding, rows: Real) -> Real:
        unit = self._in_amplitudes or encoding.name == "row"
        return (encoding.encode(rows) if unit else encoding.unnormalised(rows)).real

    def _logits(self, X: ArrayLike) -> Real:
        return self.class_powers(X) * self.gain_

    def _check_settings(self) -> None:
        super()._check_settings()
        self._require_choices(_CHOICES)
        for name in ("degree", "max_iter"):
            self._require(name, 1, whole=True)
        for name in ("dephasing", "alpha", "tol"):
            self._require(name, 0)
        self._require("learning_rate", 0, strict=True)
        self._interaction()
        if self.max_iter > MAX_ITER:
            raise ValueError(f"max_iter is {self.max_iter} and the limit is {MAX_ITER}; lower it")
        if self._normalisation != "standard" and (
            self.n_components not in ("auto", None) or self.inputs_per_feature == 2
        ):
            raise ValueError(
                "n_components= and inputs_per_feature need normalisation='standard'; "
                "set that, or leave them unset"
            )

    def _fit_encoding(self, rows: Real, labels: Integers) -> Encoding:
        if self._normalisation != "standard":
            return iqc_encoding.plain(self._normalisation, rows, self.degree)
        standard = iqc_encoding.standardised(rows, labels, self.degree, self.n_components)
        load = iqc_encoding.as_amplitudes if self._in_amplitudes else iqc_encoding.as_couplings
        return load(standard, rows, labels, self.inputs_per_feature, self.alpha)

    def _gradient(self, encoding: Encoding, rows: Real, labels: Integers) -> Training:
        inputs = self._inputs(encoding, rows)
        settings = self.alpha, self.max_iter, tolerance_for(labels, self.tol)
        if self._in_amplitudes:
            logits = iqc_gradient.fit_logits(np.square(inputs), labels, *settings)
            return iqc_gradient.realise_logits(*logits, self._interaction())
        return iqc_gradient.fit_couplings(
            inputs,
            labels,
            self._interaction(),
            *settings,
            curved_starts=1 if encoding.name == "standard" else 6,
            rng=self._generator(),
        )

    def _delta(self, encoding: Encoding, rows: Real, labels: Integers) -> Training:
        given = self.random_state
        seed = given if isinstance(given, int | np.integer) else self._generator().integers(2**31)
        inputs = self._inputs(encoding, rows)
        # The rule steps along the inputs as they are before IQC-AIL scales them to a state.
        weights, path, curve = one_against_rest(
            inputs if encoding.name == "row" else encoding.unnormalised(rows).real,
            labels,
            self._interaction(),
            in_amplitudes=self._in_amplitudes,
            learning_rate=self.learning_rate,
            epochs=self.max_iter,
            seed=int(seed),
        )
        qubits = IQCSimulation(self._interaction(), weights, inputs, self._in_amplitudes)
        return Training(weights, fit_gain(qubits.class_powers, labels), path, curve)
