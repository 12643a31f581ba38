"""L-BFGS with a stopping rule on the cost's recent progress."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from photonic_qcn.solver.arrays import Real

ValueAndGradient = Callable[[Real], tuple[float, Real]]


@dataclass(frozen=True)
class Descent:
    """Where one descent ended, and its cost after each iteration."""

    parameters: Real
    curve: Real


def descend(
    cost: ValueAndGradient,
    start: Real,
    max_iter: int,
    tol: float,
    *,
    patience: int,
    bounds: Bounds | None = None,
) -> Descent:
    """Descend until `patience` iterations gain less than the share `tol` of the cost."""
    curve: list[float] = []

    def watch(intermediate_result: OptimizeResult) -> None:
        curve.append(intermediate_result.fun)
        if len(curve) > patience and curve[-1 - patience] - curve[-1] < tol * curve[-1]:
            raise StopIteration

    options = {"maxiter": max_iter, "maxcor": 2 * patience, "ftol": 0, "gtol": 1e-10}
    result = minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=watch, options=options
    )
    return Descent(result.x, np.array(curve or [result.fun]))
