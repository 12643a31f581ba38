"""The quantum classification network as a scikit-learn classifier."""

from dataclasses import replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator
from sklearn.utils.validation import check_is_fitted

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, write_document
from photonic_qcn.models import costs, qcn_hamiltonian
from photonic_qcn.models.encoding import Components, Encoding, EncodingName, fit_encoding
from photonic_qcn.models.estimator import Classifier, EstimatorRecord
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.models.network import Network, NetworkRecord, require_few_sites
from photonic_qcn.models.qcn_hamiltonian import Topology, TopologyName, make_topology
from photonic_qcn.models.qcn_povm import KrausObjective, first_guess, least_rank, naimark_network
from photonic_qcn.solver.arrays import Integers, Numbers, Real, expectations, single_threaded
from photonic_qcn.solver.optimise import Descent, tolerance_for

_DWELL_PRICE = 1e-3  # a direct chip is as long as its light dwells
_SEARCH_ROWS = 5000  # a larger table only refines what this many of its rows found
# In drain rates. The paper's cost keeps falling as some hoppings grow, to thousands if unbounded.
_LARGEST_AFTER_SWARM = 10.0
_CHOICES = {
    "encoding": get_args(EncodingName),
    "topology": get_args(TopologyName),
    "training": ("gradient", "swarm"),
}

_Tables = list[tuple[Numbers, Integers]]  # states and class numbers: any sample, then the whole


class QCNRecord(EstimatorRecord):
    """A fitted `QCNClassifier` as it is saved."""

    encoding: Encoding
    network: NetworkRecord
    loss_curve: Array

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        self.require_valid(QCNClassifier(), self.encoding)
        ports = (self.network.n_inputs, self.network.n_exits)
        if ports != (self.encoding.n_inputs, len(self.classes)):
            raise ValueError("the network needs the encoding's inputs, and one exit per class")
        return self


class QCNClassifier(Classifier):
    """A network that sends each row's state to the exit of its class.

    Args:
        n_hidden: Hidden sites. "auto" trains the effects and then builds a network that has them,
            which is much the quickest. Under dephasing, for complex states and with the swarm, H
            itself is trained, and "auto" is the inputs plus the classes.
        encoding: "bias" for ordinary tables, "paper" for features mapped to [−1, 1] without a
            bias, "raw" for rows that are states, real or complex.
        n_components: Reduce the features to this many directions. "auto" takes 12 when there
            are more than 15 features, and None keeps all.
        topology: "layered", or "chain" for a two-class network that maps one guide per site.
        training: "gradient" descends on cross-entropy. "swarm" is the paper's way:
            a particle swarm, then descent, on the squared error of the currents.
        gain: Class probabilities are softmax(gain · exit probabilities).
        alpha: Strength of the ridge penalty in gradient training.
        dephasing: Train under this dephasing rate on the hidden sites, in drain rates.
        n_starts: Random starts, where gradient descent trains H itself.
        max_iter: Most iterations of descent.
        tol: Stop when the last few iterations lower the cost by less than this share. It is
            tightened under dephasing, and when a class has under a quarter of the rows.
        random_state: Seed.

    Attributes:
        network_: The trained `Network`; exit r is `classes_[r]`.
        encoding_: The fitted `Encoding`, with any feature reduction.
        loss_curve_: The cost after each iteration.

    Example:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> QCNClassifier(random_state=0).fit(X, y).network_
        Network(5-13-3)
    """

    def __init__(
        self,
        n_hidden: int | Literal["auto"] = "auto",
        *,
        encoding: EncodingName = "bias",
        n_components: Components = "auto",
        topology: TopologyName = "layered",
        training: Literal["gradient", "swarm"] = "gradient",
        gain: float = 30.0,
        alpha: float = 0.05,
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
            encoding = self._with_training_table(encoding, X, y, rows)
            states = encoding.encode(rows)
            self.network_, self.loss_curve_ = self._train(states, labels)
        self.encoding_ = encoding
        return self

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

    def _logits(self, X: ArrayLike) -> Real:
        states = self.encode(X)
        return expectations(self.gain * self.network_.effects(), states)

    def _takes_complex(self) -> bool:
        return self.encoding == "raw"

    def _check_settings(self) -> None:
        super()._check_settings()
        self._require_choices(_CHOICES)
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
        topology = make_topology(self.topology, n_inputs, n_hidden, n_exits)
        if self.training == "swarm" and topology.largest is None:
            return replace(topology, largest=_LARGEST_AFTER_SWARM)
        return topology

    def _train(self, states: Numbers, labels: Integers) -> tuple[Network, Real]:
        rng = self._generator()
        tables = [(states, labels)]
        if len(states) > 2 * _SEARCH_ROWS:
            sample = rng.choice(len(states), _SEARCH_ROWS, replace=False)
            tables.insert(0, (states[sample], labels[sample]))
        is_unconstrained = (
            (self.n_hidden, self.topology, self.training) == ("auto", "layered", "gradient")
            and not self.dephasing
            and not np.iscomplexobj(states)
        )
        method = self._train_effects if is_unconstrained else self._train_hamiltonian
        network, stages = method(tables, tolerance_for(labels, self.tol), rng)
        return network, np.concatenate([stage.curve for stage in stages])

    def _train_effects(
        self, tables: _Tables, tol: float, rng: np.random.Generator
    ) -> tuple[Network, list[Descent]]:
        n_classes, n_inputs = len(self.classes_), tables[0][0].shape[1]
        require_few_sites(n_classes * (least_rank(n_classes, n_inputs) + 2))
        parameters, stages = first_guess(*tables[0], n_classes, rng), []
        for table in tables:
            objective = KrausObjective(*table, n_classes, self.gain, self.alpha)
            stages.append(objective.descend(parameters, self.max_iter, tol))
            parameters = stages[-1].parameters
        return naimark_network(objective.kraus(parameters), rng), stages

    def _train_hamiltonian(
        self, tables: _Tables, tol: float, rng: np.random.Generator
    ) -> tuple[Network, list[Descent]]:
        topology = self._topology(tables[0][0].shape[1])
        tol = tol / 10 if self.dephasing else tol  # dephasing makes long plateaus
        objective = qcn_hamiltonian.Objective(topology, self._cost(*tables[0]), self.dephasing)
        if self.training == "swarm":
            stages = [qcn_hamiltonian.swarm_search(objective, rng)]
            stages.append(objective.descend(stages[0].parameters, self.max_iter, tol))
        else:
            count = self.n_starts * (6 if self.topology == "chain" else 1)  # many local minima
            starts = qcn_hamiltonian.random_starts(topology, count, rng)
            stages = [qcn_hamiltonian.best_descent(objective, starts, self.max_iter, tol)]
        for table in tables[1:]:
            whole = qcn_hamiltonian.Objective(topology, self._cost(*table), self.dephasing)
            stages.append(whole.descend(stages[-1].parameters, self.max_iter, tol))
        return objective.network(stages[-1].parameters), stages

    def _cost(self, states: Numbers, labels: Integers) -> costs.Cost:
        if self.training == "swarm":
            cost = costs.squared_error(states, labels, len(self.classes_))
        else:
            cost = costs.cross_entropy(states, labels, self.gain, self.alpha)
        return costs.with_dwell_price(cost, _DWELL_PRICE) if self.topology == "chain" else cost
