"""The quantum classification network as a scikit-learn classifier."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, write_document
from photonic_qcn.models import costs, training
from photonic_qcn.models.encoding import Components, Encoding, EncodingName, fit_encoding
from photonic_qcn.models.estimator import Classifier, EstimatorRecord
from photonic_qcn.models.measurement import DEFAULT_GAIN, Measurement
from photonic_qcn.models.network import Network, NetworkRecord
from photonic_qcn.models.topology import Topology, TopologyName, make_topology
from photonic_qcn.solver.arrays import Integers, Numbers, Real, single_threaded

_DWELL_PRICE = 1e-3
_SEARCH_ROWS = 5000  # a larger table only refines what this many of its rows found


class QCNRecord(EstimatorRecord):
    """A fitted `QCNClassifier` as it is saved."""

    encoding: Encoding
    network: NetworkRecord
    loss_curve: Array


class QCNClassifier(Classifier):
    """A network that sends each row's state to the exit of its class.

    Args:
        n_hidden: Hidden sites. "auto" is the inputs plus the classes.
        encoding: "bias" for ordinary tables, "paper" for features mapped to [−1, 1] without a
            bias, "raw" for rows that are states, real or complex.
        n_components: Reduce the features to this many directions. "auto" takes 12 when there
            are more than 15 features, and None keeps all.
        topology: "layered", or "chain" for a two-class network that maps one guide per site.
        training: "gradient" descends on cross-entropy from several starts. "swarm" is the paper's
            way: a particle swarm, then descent, on the squared error of the currents.
        gain: Class probabilities are softmax(gain · exit probabilities).
        alpha: Strength of the ridge penalty in gradient training.
        dephasing: Train under this dephasing rate on the hidden sites, in drain rates.
        n_starts: Random starts of gradient training.
        max_iter: Most iterations of descent.
        tol: Stop when ten iterations lower the cost by less than this share; a tenth of it
            under dephasing.
        random_state: Seed.

    Attributes:
        network_: The trained `Network`; exit r is `classes_[r]`.
        encoding_: The fitted `Encoding`, with any feature reduction.
        loss_curve_: The cost after each iteration.

    Example:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> QCNClassifier(random_state=0).fit(X, y).network_
        Network(5-8-3)
    """

    def __init__(
        self,
        n_hidden: int | Literal["auto"] = "auto",
        *,
        encoding: EncodingName = "bias",
        n_components: Components = "auto",
        topology: TopologyName = "layered",
        training: Literal["gradient", "swarm"] = "gradient",
        gain: float = DEFAULT_GAIN,
        alpha: float = 0.1,
        dephasing: float = 0.0,
        n_starts: int = 3,
        max_iter: int = 300,
        tol: float = 0.01,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.encoding = encoding
        self.n_components = n_components
        self.topology = topology
        self.training = training
        self.gain = gain
        self.alpha = alpha
        self.dephasing = dephasing
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on rows X (S, F) and labels y (S,)."""
        self._check_settings()
        rows, labels = self._training_rows(X, y)
        with single_threaded():
            encoding = fit_encoding(self.encoding, rows, labels, self.n_components)
            encoding = encoding.replace(feature_names=self._feature_names)
            states = encoding.encode(rows)
            self.network_, self.loss_curve_ = self._train(states, labels)
        self.encoding_ = encoding
        return self

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    def encode(self, X: ArrayLike) -> Numbers:
        """(S, L) states that the rows are loaded as."""
        rows = self._rows(X)
        return self.encoding_.encode(rows)

    def measurement(self) -> Measurement:
        """The trained network's effects, with the encoding and the class labels."""
        check_is_fitted(self)
        return Measurement(
            effects=self.network_.effects(),
            classes=tuple(self.classes_.tolist()),
            encoding=self.encoding_,
            gain=self.gain,
        )

    def save(self, path: PathLike) -> None:
        """Write the fitted model as versioned JSON."""
        record = QCNRecord(
            **self._shared_fields(),
            encoding=self.encoding_,
            network=self.network_.record(),
            loss_curve=self.loss_curve_,
        )
        write_document(path, "qcn-model", record)

    @classmethod
    def from_record(cls, record: QCNRecord) -> Self:
        model = cls()
        model._restore_shared(record)
        model.encoding_, model.loss_curve_ = record.encoding, record.loss_curve
        model.network_ = Network.from_record(record.network)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoding_")

    def _logits(self, X: ArrayLike) -> Real:
        states = self.encode(X)
        return self.gain * self.network_.probabilities(states)

    def _takes_complex(self) -> bool:
        return self.encoding == "raw"

    def _check_settings(self) -> None:
        if self.training not in ("gradient", "swarm"):
            raise ValueError(f"training must be 'gradient' or 'swarm', got {self.training!r}")
        if self.n_hidden != "auto":
            self._require("n_hidden", 0 if self.topology == "chain" else 1, whole=True)
        self._require("gain", 0, strict=True)
        for name in ("n_starts", "max_iter"):
            self._require(name, 1, whole=True)
        for name in ("alpha", "dephasing", "tol"):
            self._require(name, 0)

    def _topology(self, n_inputs: int) -> Topology:
        n_exits = len(self.classes_)
        auto = 0 if self.topology == "chain" else n_inputs + n_exits
        n_hidden = auto if self.n_hidden == "auto" else self.n_hidden
        return make_topology(self.topology, n_inputs, n_hidden, n_exits)

    def _train(self, states: Numbers, labels: Integers) -> tuple[Network, Real]:
        topology, rng = self._topology(states.shape[1]), self._generator()

        def objective_on(rows: Integers | slice) -> training.Objective:
            if self.training == "swarm":
                cost = costs.squared_error(states[rows], labels[rows], topology.n_exits)
            else:
                cost = costs.cross_entropy(states[rows], labels[rows], self.gain, self.alpha)
            if self.topology == "chain":
                cost = costs.with_dwell_price(cost, _DWELL_PRICE)
            return training.Objective(topology, cost, self.dephasing)

        tol = self.tol / 10 if self.dephasing else self.tol  # dephasing makes long plateaus
        large = len(states) > 2 * _SEARCH_ROWS
        objective = objective_on(
            rng.choice(len(states), _SEARCH_ROWS, replace=False) if large else slice(None)
        )
        if self.training == "swarm":
            stages = [training.swarm_search(objective, rng)]
            stages.append(training.descend(objective, stages[0].parameters, self.max_iter, tol))
        else:
            count = self.n_starts * (6 if self.topology == "chain" else 1)  # many local minima
            starts = training.random_starts(topology, count, rng)
            stages = [training.best_descent(objective, starts, self.max_iter, tol)]
        if large:
            whole = objective_on(slice(None))
            stages.append(training.descend(whole, stages[-1].parameters, self.max_iter, tol))
        curve = np.concatenate([stage.curve for stage in stages])
        return objective.network(stages[-1].parameters), curve
