"""Adam, for costs that are sampled afresh at every step, where a line search cannot work."""

from collections.abc import Callable

import numpy as np

from photonic_qcn.solver.arrays import Real

# Shorter memories than Kingma and Ba's 0.9 and 0.999, as a descent here has about a hundred steps.
_MEAN_MEMORY, _SQUARE_MEMORY = 0.85, 0.97
_LAST_RATE_SHARE = 0.1


def adam(
    cost: Callable[[Real, float], tuple[Real, Real]],
    starts: Real,
    steps: int,
    *,
    rate: float,
    bounds: tuple[Real, Real],
) -> tuple[Real, Real]:
    """Descend from many starts (P, B) side by side.

    Args:
        cost: Takes the points and the share of the steps that are done, and returns their costs
            (B,) and gradients (P, B).
        rate: How far a parameter moves in the first steps. It falls to a tenth of that.
        bounds: (P, 1) least and greatest values.

    Returns:
        The last points (P, B), and the costs (steps, B) on the way.
    """
    points, curves = starts, np.empty((steps, starts.shape[1]))
    mean, square = np.zeros_like(starts), np.zeros_like(starts)
    for step in range(steps):
        progress = step / steps
        curves[step], gradient = cost(points, progress)
        mean += (1 - _MEAN_MEMORY) * (gradient - mean)
        square += (1 - _SQUARE_MEMORY) * (gradient**2 - square)
        unbiasing = (1 - _SQUARE_MEMORY ** (step + 1)) ** 0.5 / (1 - _MEAN_MEMORY ** (step + 1))
        size = rate * unbiasing * min(1, 1 - (2 * progress - 1) * (1 - _LAST_RATE_SHARE))
        points = (points - size * mean / (np.sqrt(square) + 1e-12)).clip(*bounds)
    return points, curves
