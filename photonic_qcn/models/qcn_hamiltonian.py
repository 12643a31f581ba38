"""Training a QCN's Hamiltonian: its free elements, gradient descent, and the particle swarm."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds

from photonic_qcn.models.costs import Cost, effect_distance
from photonic_qcn.models.network import Network, require_few_sites
from photonic_qcn.models.qcn_povm import kraus_operators, naimark_network
from photonic_qcn.solver.arrays import Integers, Numbers, Real, dagger, single_threaded
from photonic_qcn.solver.lyapunov import Relaxation
from photonic_qcn.solver.optimise import Descent, descend, finish_best

TopologyName = Literal["layered", "chain"]

# In drain rates. A direct chip's length grows with its chain's largest element.
_LARGEST_IN_CHAIN = 0.8

_SWARM_SIZE, _SWARM_STEPS = 30, 40  # it only has to find a basin: descent finishes
_INERTIA, _ATTRACTION = 0.7298, 1.4962  # Clerc and Kennedy's constriction


@dataclass(frozen=True)
class Topology:
    """Free elements (rows[k], columns[k]) of a real symmetric H, with rows <= columns."""

    n_inputs: int
    n_hidden: int
    n_exits: int
    rows: Integers
    columns: Integers
    largest: float | None = None  # bound on each element's size

    @property
    def size(self) -> int:
        return self.n_inputs + self.n_hidden + self.n_exits

    def hamiltonian(self, parameters: Real) -> Real:
        matrix = np.zeros((self.size, self.size))
        matrix[self.rows, self.columns] = matrix[self.columns, self.rows] = parameters
        return matrix

    def parameter_gradient(self, gradient: Numbers) -> Real:
        """From G with d cost = tr(G dH) to the gradient in the free elements."""
        return gradient.real[self.rows, self.columns] * (2 - (self.rows == self.columns))


def make_topology(name: TopologyName, n_inputs: int, n_hidden: int, n_exits: int) -> Topology:
    """On-site energies and the hoppings of a named topology.

    - "layered": inputs and exits couple only to hidden sites, and hidden sites to each other.
    - "chain": one line, exit 0, hidden sites, the inputs, hidden sites, exit 1.
    """
    size = n_inputs + n_hidden + n_exits
    require_few_sites(size)
    hidden = np.arange(n_inputs, n_inputs + n_hidden)
    free = np.eye(size, dtype=bool)
    if name == "layered":
        free[hidden] = True
    elif name == "chain":
        if n_exits != 2:
            raise ValueError(
                f"a chain has two ends, so it separates two classes, not {n_exits}; "
                "use topology='layered'"
            )
        half = n_hidden // 2
        line = np.r_[size - 2, hidden[:half], np.arange(n_inputs), hidden[half:], size - 1]
        free[line[:-1], line[1:]] = True
    else:
        raise ValueError(f"topology must be 'layered' or 'chain', got {name!r}")
    rows, columns = np.nonzero(np.triu(free | free.T))
    largest = _LARGEST_IN_CHAIN if name == "chain" else None
    return Topology(n_inputs, n_hidden, n_exits, rows, columns, largest)


class Objective:
    """A cost as a function of the free elements of H, at unit source and drain rates."""

    def __init__(self, topology: Topology, cost: Cost, dephasing: float = 0.0) -> None:
        self.topology, self._cost = topology, cost
        blank = np.zeros((topology.size, topology.size))
        self._blank = Network(blank, topology.n_inputs, topology.n_exits, dephasing=dephasing)
        self._rates = self._blank.site_decay, self._blank.site_dephasing
        self._observed = self._blank.observed()[: topology.n_exits + cost.needs_dwell]

    def value(self, parameters: Real) -> float:
        relaxation = Relaxation(self.topology.hamiltonian(parameters), *self._rates)
        operators = relaxation.observables(self._observed, self.topology.n_inputs)
        return self._cost.evaluate(operators)[0]

    def value_and_gradient(self, parameters: Real) -> tuple[float, Real]:
        relaxation = Relaxation(self.topology.hamiltonian(parameters), *self._rates)
        whole, inputs = relaxation.observables(self._observed), self.topology.n_inputs
        value, by_operator = self._cost.evaluate(whole[:, :inputs, :inputs])
        return value, self.topology.parameter_gradient(relaxation.gradient(whole, by_operator))

    def descend(self, start: Real, max_iter: int, tol: float) -> Descent:
        largest = self.topology.largest
        bounds = Bounds(-largest, largest) if largest else None
        return descend(self.value_and_gradient, start, max_iter, tol, patience=10, bounds=bounds)

    def network(self, parameters: Real) -> Network:
        return self._blank.replace(hamiltonian=self.topology.hamiltonian(parameters))


def random_starts(topology: Topology, count: int, rng: np.random.Generator) -> Real:
    """(count, P) parameters whose spectrum is about as wide as the drains."""
    neighbours = 2 * len(topology.rows) / topology.size
    return rng.standard_normal((count, len(topology.rows))) / np.sqrt(neighbours)


def best_descent(
    objective: Objective, starts: Iterable[Real], max_iter: int, tol: float
) -> Descent:
    """Descend a little from every start, then finish the most promising one."""
    run = partial(objective.descend, tol=tol)
    return finish_best(run, starts, trial_iter=max(5, max_iter // 50), max_iter=max_iter)


def swarm_search(objective: Objective, rng: np.random.Generator) -> Descent:
    """Particle-swarm search with hoppings in [−1, 1]: the paper's first stage."""
    shape = (_SWARM_SIZE, len(objective.topology.rows))
    positions, velocities = rng.uniform(-1, 1, shape), rng.uniform(-0.5, 0.5, shape)
    bests, best_values, curve = positions.copy(), np.full(_SWARM_SIZE, np.inf), []
    for _ in range(_SWARM_STEPS):
        values = np.array([objective.value(position) for position in positions])
        better = values < best_values
        bests[better], best_values[better] = positions[better], values[better]
        curve.append(best_values.min())
        cognitive, social = _ATTRACTION * rng.random((2, *shape))
        velocities *= _INERTIA
        velocities += cognitive * (bests - positions) + social * (
            bests[best_values.argmin()] - positions
        )
        positions = (positions + velocities).clip(-1, 1)
    return Descent(bests[[best_values.argmin()]], np.array(curve))


def fit_effects(
    effects: ArrayLike,
    n_hidden: int | None = None,
    *,
    tolerance: float | None = 1e-3,
    random_state: int | np.random.Generator | None = 0,
) -> Network:
    """A layered network with the given effects (C, L, L), which must sum to the identity.

    A real array fixes only the effects' real parts, which is all that real states see. Without
    `n_hidden` such a network is built exactly; otherwise it is fitted. If an element stays further
    than `tolerance` from its target, that is an error; None accepts any fit.

    Returns:
        A `Network` at unit source and drain rates, whose exit r has the effect `effects[r]`.

    Example:
        >>> network = pq.fit_effects([np.diag([0.9, 0.2]), np.diag([0.1, 0.8])])
        >>> network.probabilities([1, 0]).round(3)
        array([[0.9, 0.1]])
    """
    target = np.asarray(effects)
    target = target.astype(complex if np.iscomplexobj(target) else float)
    if target.ndim != 3 or target.shape[1] != target.shape[2]:
        raise ValueError(f"effects must have shape (classes, inputs, inputs), got {target.shape}")
    n_exits, n_inputs, _ = target.shape
    if not np.allclose(target, dagger(target)) or np.linalg.eigvalsh(target).min() < -1e-8:
        raise ValueError("each effect must be Hermitian, with no negative eigenvalue")
    if not np.allclose(target.sum(axis=0), np.eye(n_inputs), atol=1e-6):
        raise ValueError("effects must sum to the identity; add (1 − their sum) / classes to each")

    rng = np.random.default_rng(random_state)
    if n_hidden is None and not np.iscomplexobj(target):
        network = naimark_network(kraus_operators(target), rng)
    else:
        n_hidden = 2 * n_inputs + n_exits if n_hidden is None else n_hidden
        topology = make_topology("layered", n_inputs, n_hidden, n_exits)
        objective = Objective(topology, effect_distance(target))
        with single_threaded():
            best = best_descent(objective, random_starts(topology, 8, rng), 3000, 1e-4)
        network = objective.network(best.parameters)
    reached = network.effects() if np.iscomplexobj(target) else network.effects().real
    if tolerance is not None and (residual := np.abs(reached - target).max()) > tolerance:
        raise ValueError(
            f"{network.n_hidden} hidden sites reach these effects only to {residual:.2g}; "
            "give a larger n_hidden or tolerance"
        )
    return network
