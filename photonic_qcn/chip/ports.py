"""Which guides take the inputs, and which class each output belongs to."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from photonic_qcn.chip.matching import Goal, Score
from photonic_qcn.solver.arrays import Complex, Integers, Real, dagger


@dataclass(frozen=True)
class Ports:
    input_guides: Integers  # (L,)
    readout: Real  # (C, N), a single 1 in each column

    @property
    def n_guides(self) -> int:
        return self.readout.shape[1]


def assign_ports(goal: Goal, n_guides: int) -> tuple[Ports, Complex]:
    """Give each class a guide for each strong direction of its effect, spread across the array.

    Also returns columns (N, L) that realise those directions.
    """
    strongest = 1 / (goal.n_classes * -np.linalg.eigvalsh(goal.contrast).min())
    values, vectors = np.linalg.eigh(
        np.eye(goal.n_inputs) / goal.n_classes + strongest * goal.contrast
    )
    values, vectors = values[:, ::-1].clip(1e-9), vectors[:, :, ::-1]
    # Each class's first guide comes before any class's second. Near a tie the weak directions count
    # too, so a match on rows deals all its guides out in such rounds.
    rank = np.arange(goal.n_inputs)
    rounds = rank if goal.kind == "powers" else np.minimum(rank, 1)
    priority = values - 2 * rounds
    chosen = np.argsort(-priority.ravel(), kind="stable")[np.arange(n_guides) % values.size]
    classes, ranks = np.divmod(chosen, goal.n_inputs)
    places = np.empty(n_guides)
    for label in range(goal.n_classes):
        members = classes == label
        places[members] = (np.arange(members.sum()) + 0.5) / members.sum()
    order = np.lexsort((classes, places))
    classes, ranks = classes[order], ranks[order]
    columns = np.sqrt(values[classes, ranks, None]) * vectors[classes, :, ranks].conj()
    inputs = ((np.arange(goal.n_inputs) + 0.5) * n_guides / goal.n_inputs).astype(np.int64)
    return Ports(inputs, np.eye(goal.n_classes)[:, classes].copy()), columns.astype(complex)


def ideal_score(goal: Goal, n_guides: int, rng: np.random.Generator) -> Score:
    """The score of the best lossless N-port, which no array of N guides can beat."""
    ports, start = assign_ports(goal, n_guides)

    def isometry(flat: Real) -> tuple[Complex, Complex, Real, Complex]:
        left, stretch, right = np.linalg.svd(flat.view(complex).reshape(start.shape), False)
        return left @ right, left, stretch, right

    def cost(flat: Real) -> tuple[float, Real]:
        columns, left, stretch, right = isometry(flat)
        value, gradient = goal.distance(columns, ports.readout)
        turned = gradient @ dagger(right)
        inside = dagger(left) @ turned
        rotation = (inside - dagger(inside)) / (stretch[:, None] + stretch)
        pulled = (left @ rotation + (turned - left @ inside) / stretch) @ right
        return np.log(value), pulled.view(float).ravel() / value

    flat = start.view(float).ravel() + 0.1 * rng.standard_normal(2 * start.size)
    options = {"maxiter": 400, "ftol": 1e-5, "maxcor": 20}
    best = minimize(cost, flat, jac=True, method="L-BFGS-B", options=options)
    return goal.score(isometry(best.x)[0], ports.readout)
