"""Which elements of a network's Hamiltonian training may change."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from photonic_qcn.models.network import require_few_sites
from photonic_qcn.solver.arrays import Integers, Numbers, Real

TopologyName = Literal["layered", "chain"]

# In drain rates. A direct chip's length grows with its chain's largest element.
_LARGEST_IN_CHAIN = 0.8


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
