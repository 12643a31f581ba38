"""The one optimiser: L-BFGS, with a stopping rule on the cost's recent progress."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from photonic_qcn.solver.arrays import Integers, Real

ValueAndGradient = Callable[[Real], tuple[float, Real]]


@dataclass(frozen=True)
class Descent:
    """The points kept along a descent (K, P), and its cost after each iteration."""

    path: Real
    curve: Real

    @property
    def parameters(self) -> Real:
        return self.path[-1]

    def then(self, later: "Descent") -> "Descent":
        return Descent(np.r_[self.path, later.path], np.r_[self.curve, later.curve])


def tolerance_for(labels: Integers, tol: float) -> float:
    """`tol`, tightened for a class so small that the cost hardly shows whether it is learnt."""
    return tol * min(1.0, 4 * float(np.bincount(labels).min()) / len(labels)) ** 2


def descend(
    cost: ValueAndGradient,
    start: Real,
    max_iter: int,
    tol: float,
    *,
    patience: int,
    memory: int = 20,
    bounds: Bounds | list[tuple[float | None, ...]] | None = None,
    keep_path: bool = False,
) -> Descent:
    """Descend until `patience` iterations gain less than the share `tol` of the cost."""
    path: list[Real] = []
    curve: list[float] = []

    def watch(intermediate_result: OptimizeResult) -> None:
        if keep_path:
            path.append(intermediate_result.x.copy())
        curve.append(intermediate_result.fun)
        if len(curve) > patience and curve[-1 - patience] - curve[-1] < tol * curve[-1]:
            raise StopIteration

    options = {"maxiter": max_iter, "maxcor": memory, "ftol": 0, "gtol": 1e-10}
    result = minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=watch, options=options
    )
    return Descent(np.array(path or [result.x]), np.array(curve or [result.fun]))
