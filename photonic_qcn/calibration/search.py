"""Finding the right valley: starts worth trying, and a descent that outliers do not pull."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from photonic_qcn.calibration.bench import Bench
from photonic_qcn.calibration.devices import OutsideModel
from photonic_qcn.solver.arrays import Real

_AMPLITUDE_ERROR = 0.02  # what the descent takes as a fair miss in √power
_OUTLIER_SCALE = 3.0  # in fair misses
_DARK = 0.003  # keeps √power smooth at a dark port
_ALONE = 0.95  # of the light in one input: a tree of heaters leaks a little into the others
_MOST_STEPS = 40
_STARTS_PER_ROUND = 6
_WIDENINGS = (1, 2, 4, 1.5, 3, 8)  # of the prior, for the candidates of each round


class Valley(NamedTuple):
    parameters: Real
    cost: float


def starts(bench: Bench, rng: np.random.Generator, candidates: int) -> Iterator[Real]:
    """The device as designed, then random builds whose single-input powers are most alike."""
    spreads = bench.spreads()[bench.own]
    yield np.zeros(len(spreads))
    widest = bench.spreads(**{name: prior.widest for name, prior in bench.priors.items()})[
        bench.own
    ]
    launched = np.abs(bench.amplitudes) ** 2
    alone = np.flatnonzero(launched.max(axis=1) > _ALONE * launched.sum(axis=1))
    inputs, seen = np.abs(bench.amplitudes[alone]).argmax(axis=1), bench.fitted[alone]
    measured = np.sqrt(bench.measured[alone].clip(0))
    while True:
        for widening in _WIDENINGS:
            drawn = rng.standard_normal((candidates, len(spreads)))
            drawn = (drawn * widening * spreads).clip(-0.6 * widest, 0.6 * widest)
            if alone.size:
                powers = bench.device.single_input_powers(drawn)[:, bench.bands[alone], :, inputs]
                sizes = np.sqrt(powers.clip(0)) * seen[:, None]
                likeness = np.einsum("sbn,sn->sb", sizes, measured)
                likeness /= np.linalg.norm(sizes, axis=2).clip(1e-9)
                drawn = drawn[np.argsort(-likeness.sum(axis=0))]
            yield from drawn[:_STARTS_PER_ROUND]


def descend(bench: Bench, own: Real) -> Valley | None:
    """Levenberg–Marquardt on √power under a Cauchy loss; None if the start has no model."""
    measured = np.sqrt(bench.measured.clip(0) + _DARK)

    def evaluate(parameters: Real) -> tuple[float, Real, Real]:
        predicted, slopes, *_ = bench.predict(parameters, fine=False)
        root = np.sqrt((predicted + _DARK).clip(_DARK / 10))
        misses = (root - measured) * bench.counted(predicted) / _AMPLITUDE_ERROR
        excess = 1 + (misses / _OUTLIER_SCALE) ** 2
        weights = bench.counted(predicted) / np.sqrt(excess)
        rows = (slopes * (weights / (2 * _AMPLITUDE_ERROR * root))[..., None]).reshape(
            -1, bench.size
        )
        cost, gradient, curvature = bench.prior_terms(parameters, spreads)
        return (
            cost + _OUTLIER_SCALE**2 * float(np.log(excess).sum()),
            gradient + (misses * weights).ravel() @ rows,
            curvature + rows.T @ rows,
        )

    try:
        parameters = bench.start(own)
        spreads = _loose_spreads(bench, parameters)
        cost, gradient, curvature = evaluate(parameters)
    except OutsideModel:
        return None
    damping = 3.0
    for _ in range(_MOST_STEPS):
        damped = cho_factor(curvature + np.diag(damping / spreads**2), check_finite=False)
        step = -cho_solve(damped, gradient, check_finite=False)
        if -gradient @ step < 0.05 + 0.002 * cost:
            break
        try:
            trial = evaluate(parameters + step)
        except OutsideModel:
            trial = (np.inf, gradient, curvature)
        if trial[0] < cost:
            parameters, (cost, gradient, curvature), damping = parameters + step, trial, damping / 4
        else:
            damping = max(8 * damping, 1)
    return Valley(parameters, cost)


def _loose_spreads(bench: Bench, start: Real) -> Real:
    """Priors wide enough for a poor process and an unsteady lab; the refinement narrows them."""
    loose = {name: min(3 * one.spread, one.widest) for name, one in bench.device.priors.items()}
    rows = float(np.hypot(0.2, 2 * start[bench.where["row level"]].std()))
    ports = {"input ripple": 0.15, "output ripple": 0.15, "shared background": 0.01}
    return bench.spreads(**loose | ports | {"row level": rows})
