"""The one optimiser: L-BFGS, its stopping rules, and the choice among several starts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from photonic_qcn import lazy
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

    path: list[Real] = []
    curve: list[float] = []

    def watch(intermediate_result: "OptimizeResult") -> None:
        if keep_path:
            path.append(intermediate_result.x.copy())
        curve.append(intermediate_result.fun)
        if stop and stop(curve):
            raise StopIteration

    options = {"maxiter": max_iter, "maxcor": memory, "ftol": ftol, "gtol": gtol}
    result = lazy.scipy.optimize.minimize(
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


def minimise_each(
    costs: Callable[[Real, Integers], tuple[Real, Real]],
    starts: Real,
    max_evaluations: int,
    *,
    ftol: float,
    memory: int = 10,
) -> tuple[Real, Real]:
    """L-BFGS on B independent problems at once, where each is too small to pay for a call.

    Args:
        costs: Takes points (K, P) and their problems' numbers (K,) to values and gradients.
        starts: (B, P).
        ftol: A problem is finished when `memory` steps gain less than this each.

    Returns:
        The points (B, P) and their values (B,).
    """
    found, active = starts.copy(), np.arange(len(starts))
    lowest, gradients = costs(found, active)
    earlier, sizes = lowest.copy(), np.ones(len(starts))
    scales = 0.1 / np.linalg.norm(gradients, axis=1).clip(1e-300)
    history: list[tuple[Real, Real, Real]] = []  # steps, changes of gradient, 1 / their product
    for count in range(1, max_evaluations + 1):
        steps = -sizes[:, None] * _inverse_hessian_times(gradients, history, scales)
        values, reached = costs(found[active] + steps, active)
        # A step that fails Armijo's test is tried again shorter, while the others go on.
        taken = values <= lowest[active] + 1e-4 * np.vecdot(steps, gradients)
        changes = np.where(taken[:, None], reached - gradients, 0)
        curvatures = np.vecdot(steps, changes)
        convex = curvatures > 1e-300
        inverses = np.divide(1, curvatures, out=np.zeros(len(active)), where=convex)
        np.divide(curvatures, np.vecdot(changes, changes), out=scales, where=convex)
        history = [*history, (steps, changes, inverses)][-memory:]
        found[active[taken]] += steps[taken]
        lowest[active[taken]], gradients = values[taken], gradients + changes
        sizes = np.where(taken, np.where(convex, 1, 2 * sizes), sizes / 4)
        if count % memory == 0:
            going = earlier - lowest[active] > memory * ftol
            if not going.any():
                break
            active, gradients = active[going], gradients[going]
            earlier, sizes, scales = lowest[active], sizes[going], scales[going]
            history = [(s[going], y[going], inverse[going]) for s, y, inverse in history]
    return found, lowest


def _inverse_hessian_times(
    gradients: Real, history: Sequence[tuple[Real, Real, Real]], scales: Real
) -> Real:
    """L-BFGS's two loops, for each row of (K, P)."""
    result, weights = gradients.copy(), []
    for steps, changes, inverses in reversed(history):
        weights.append(inverses * np.vecdot(steps, result))
        result -= weights[-1][:, None] * changes
    result *= scales[:, None]
    for (steps, changes, inverses), weight in zip(history, reversed(weights), strict=True):
        result += (weight - inverses * np.vecdot(changes, result))[:, None] * steps
    return result
