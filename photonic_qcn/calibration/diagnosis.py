"""Why a fit failed: try the usual slips in a lab's file, and see which one explains it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from photonic_qcn.calibration.forward.readout import Bench
from photonic_qcn.calibration.multistart import Fit, fit_readings
from photonic_qcn.calibration.posterior import Goodness
from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.lab.units import LOSS, other_readings
from photonic_qcn.solver.arrays import Integers

_EFFORT = 0.04
_GOOD_CHI_SQUARE = 2.0


class FitError(ValueError):
    """A fit that does not explain the readings. `goodness` holds its residuals."""

    def __init__(self, message: str, goodness: Goodness) -> None:
        super().__init__(message)
        self.goodness = goodness

    def __reduce__(self) -> tuple[type, tuple[str, Goodness]]:
        return type(self), (str(self), self.goodness)


def refusal(fit: Fit, noise: float | None, rng: np.random.Generator) -> FitError:
    """The error for a failed fit, with its cause if a usual slip explains the readings."""
    bench, goodness = fit.bench, fit.goodness
    cause = (
        "No usual slip explains it: check that the file is from this chip and that those ports are "
        "sound; if the lab or the process is rougher than assumed, state its noise or model error"
    )
    for remedy, readings in _slips(fit):
        other = fit_readings(
            Bench(bench.device, readings, bench.hints), rng, noise=noise, effort=_EFFORT
        )
        if other.goodness.passed and other.goodness.chi_square < _GOOD_CHI_SQUARE:
            cause = remedy
            break
    return FitError(
        f"the fit does not explain {bench.readings.source}: {goodness.faults[0]}; "
        f"{goodness.worst()}. {cause}",
        goodness,
    )


def _slips(fit: Fit) -> Iterator[tuple[str, Readings]]:
    readings = fit.bench.readings
    probes, backward = readings.amplitudes, np.arange(readings.powers.shape[1])[::-1]

    def ports(order: Integers) -> Readings:
        return replace(
            readings, powers=readings.powers[:, order], clipping=readings.clipping[:, order]
        )

    yield (
        "It fits with the outputs in reversed order: out_0 is the guide with the lowest y, so "
        "renumber the columns",
        ports(backward),
    )
    for unit, powers in other_readings(readings.powers):
        meaning = "losses in dB" if unit == LOSS else f"in {unit.name}"
        yield (
            f"It fits if the powers are {meaning}, not in mW or counts: give the unit as "
            f"{unit.name}",
            replace(readings, powers=powers),
        )
    if probes.imag.any():
        yield (
            "It fits with every phase negated: here a longer path is a larger phase; negate them",
            replace(readings, amplitudes=probes.conj()),
        )
    yield (
        "It fits with the inputs in reversed order: renumber the amp_i and phase_i columns",
        replace(readings, amplitudes=probes[:, ::-1]),
    )
    yield (
        "It fits with both inputs and outputs in reversed order: the chip is upside down, so "
        "renumber the columns",
        replace(ports(backward), amplitudes=probes[:, ::-1]),
    )
    for order in _likely_orders(fit):
        moves = ", ".join(
            f"out_{column} is guide {guide}"
            for guide, column in enumerate(order)
            if column != guide
        )
        yield (
            f"It fits with the outputs in another order ({moves}): renumber the columns",
            ports(order),
        )


def _likely_orders(fit: Fit) -> Iterator[Integers]:
    """For each guide, the column that rises and falls most as it should."""
    bench = fit.bench
    rows = bench.lit & ~bench.readings.superposed
    designed = bench.device.single_input_powers(np.zeros((1, bench.own.stop)))[0]
    apart = np.einsum("sl,snl->sn", np.abs(bench.amplitudes) ** 2, designed[bench.bands])
    tried = [list(range(apart.shape[1]))]
    for expected, measured in (
        (apart[rows], bench.measured[rows]),
        (fit.posterior.predicted, bench.measured),
    ):
        first, second = (np.sqrt(values.clip(0)) for values in (expected, measured))
        likeness = (
            first.T
            @ second
            / np.outer(*(np.linalg.norm(v, axis=0) + 1e-9 for v in (first, second)))
        )
        order = linear_sum_assignment(likeness, maximize=True)[1]
        if order.tolist() not in tried:
            tried.append(order.tolist())
            yield order
