"""The one optimiser: L-BFGS, its stopping rules, and the choice among several starts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from photonic_qcn.solver.arrays import Integers, Real

if TYPE_CHECKING:
    from scipy.optimize import Bounds, OptimizeResult

ValueAndGradient = Callable[[Real], tuple[float, Real]]


@dataclass(frozen=True)
class Descent:
    """The points kept along a descent (K, P), and its cost after each iteration."""

    path: Real
    curve: Real

    @property
    def parameters(self) -> Real:
        return self.path[-1]

    @property
    def cost(self) -> float:
        return float(self.curve[-1])

    def then(self, later: "Descent") -> "Descent":
        return Descent(np.r_[self.path, later.path], np.r_[self.curve, later.curve])


def minimise(
    cost: ValueAndGradient,
    start: Real,
    max_iter: int,
    *,
    ftol: float,
    gtol: float = 1e-5,  # SciPy's default
    memory: int = 20,
    bounds: "Bounds | list[tuple[float | None, ...]] | None" = None,
    stop: Callable[[Sequence[float]], bool] | None = None,
    keep_path: bool = False,
) -> Descent:
    """Minimise a cost from `start` (P,) by L-BFGS-B.

    Args:
        ftol: Stop when one iteration gains less than this share of max(|cost|, 1).
        gtol: Stop when no component of the projected gradient is larger.
        memory: Past steps that approximate the Hessian.
        stop: Asked after each iteration, with the costs so far.
        keep_path: Keep the point after every iteration, and not only the last.
    """
    from scipy.optimize import minimize  # slow to import, and many commands never optimise

    path: list[Real] = []
    curve: list[float] = []

    def watch(intermediate_result: "OptimizeResult") -> None:
        if keep_path:
            path.append(intermediate_result.x.copy())
        curve.append(intermediate_result.fun)
        if stop and stop(curve):
            raise StopIteration

    options = {"maxiter": max_iter, "maxcor": memory, "ftol": ftol, "gtol": gtol}
    result = minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=watch, options=options
    )
    return Descent(np.array(path or [result.x]), np.array(curve or [result.fun]))


def descend(
    cost: ValueAndGradient,
    start: Real,
    max_iter: int,
    tol: float,
    *,
    patience: int,
    memory: int = 20,
    bounds: "Bounds | list[tuple[float | None, ...]] | None" = None,
    keep_path: bool = False,
) -> Descent:
    """`minimise` until `patience` iterations gain less than the share `tol` of the cost."""

    def has_stalled(curve: Sequence[float]) -> bool:
        return len(curve) > patience and curve[-1 - patience] - curve[-1] < tol * curve[-1]

    return minimise(
        cost,
        start,
        max_iter,
        ftol=0,
        gtol=1e-10,  # so small that only an exact minimum stops before `has_stalled` does
        memory=memory,
        bounds=bounds,
        stop=has_stalled,
        keep_path=keep_path,
    )


def finish_best(
    run: Callable[[Real, int], Descent], starts: Iterable[Real], *, trial_iter: int, max_iter: int
) -> Descent:
    """Descend a little from every start, then finish the one that got lowest.

    Args:
        run: Descends from a point for at most so many iterations.
        max_iter: Iterations for the best start in all, its trial included.
    """
    trials = (run(start, min(trial_iter, max_iter)) for start in starts)
    best = min(trials, key=lambda trial: trial.cost)
    left = max_iter - len(best.curve)
    return best.then(run(best.parameters, left)) if left > 0 else best


def tolerance_for(labels: Integers, tol: float) -> float:
    """`tol`, tightened for a class so small that the cost hardly shows whether it is learnt.

    Tightening starts below a quarter of the rows, so up to four balanced classes keep `tol`.
    """
    return tol * min(1.0, 4 * float(np.bincount(labels).min()) / len(labels)) ** 2
