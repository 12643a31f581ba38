"""The optimiser's stopping rules, and its choice among starts."""

import numpy as np
import pytest
from scipy.optimize import minimize, rosen, rosen_der

from photonic_qcn.solver.optimise import finish_best, minimise


def rosenbrock(point):
    return rosen(point), rosen_der(point)


def tilted_double_well(point):
    return ((point**2 - 1) ** 2 + 0.3 * point).sum(), 4 * point * (point**2 - 1) + 0.3


@pytest.mark.parametrize("max_iter", [7, 400])
def test_it_takes_scipys_own_steps(max_iter):
    options = {"maxiter": max_iter, "ftol": 1e-7, "maxcor": 20}
    expected = minimize(rosenbrock, np.zeros(6), jac=True, method="L-BFGS-B", options=options)
    found = minimise(rosenbrock, np.zeros(6), max_iter, ftol=1e-7)
    np.testing.assert_array_equal(found.parameters, expected.x)
    assert (found.cost, len(found.curve)) == (expected.fun, expected.nit)


def test_it_stops_when_asked():
    found = minimise(rosenbrock, np.zeros(6), 400, ftol=0, stop=lambda curve: curve[-1] < 1)
    assert found.curve[-2] >= 1 > found.cost == rosen(found.parameters)


def test_the_best_start_is_finished_within_the_budget():
    def run(start, max_iter):
        return minimise(tilted_double_well, start, max_iter, ftol=0, gtol=1e-10)

    starts = np.array([[1.9], [-1.9], [1.8]])
    found = finish_best(run, starts, trial_iter=2, max_iter=50)
    assert found.parameters == pytest.approx(np.roots([4, 0, -4, 0.3]).min())
    for budget in (1, 3):
        assert len(finish_best(run, starts, trial_iter=2, max_iter=budget).curve) == budget
