"""Why a fit failed: undo each usual labelling error in turn, and see which one explains it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from photonic_qcn import lazy
from photonic_qcn.calibration.forward.readout import ForwardModel
from photonic_qcn.calibration.multistart import Fit, fit_readings
from photonic_qcn.calibration.posterior import Goodness
from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.lab.units import LOSS, in_other_units
from photonic_qcn.solver.arrays import Integers

_EFFORT = 0.04  # two starts each: the right labels fit at once, and there are many to try
_GOOD_CHI_SQUARE = 2.0  # stricter than a pass, so as not to blame the wrong thing
_BETTER = 0.6  # of the failed fit's misfit


class FitError(ValueError):
    """A fit that does not explain the readings. The message names the likely cause.

    Attributes:
        goodness: The failed fit: `chi_square` per degree of freedom, and the (S, N) `residuals`
            of S probes at N outputs, in standard deviations.

    Example:
        >>> lab, probes = pq.VirtualLab.random(chip), pq.plan_probes(chip)
        >>> from photonic_qcn.files.table import write_table
        >>> write_table("reversed.csv", probes.columns(lab.measure(probes)[:, ::-1]))
        >>> try:
        ...     pq.calibrate(chip, "reversed.csv")
        ... except pq.FitError as error:
        ...     print(error.goodness.passed)
        False
    """

    def __init__(self, message: str, goodness: Goodness) -> None:
        super().__init__(message)
        self.goodness = goodness

    def __reduce__(self) -> tuple[type, tuple[str, Goodness]]:
        return type(self), (str(self), self.goodness)


def refusal(fit: Fit, noise: float | None, rng: np.random.Generator) -> FitError:
    """The error for a failed fit, with its cause if a labelling error explains the readings."""
    cause = likely_cause(fit, noise, rng) or (
        "No usual slip explains it: check that the file is from this chip and that those ports are "
        "sound; if the lab or the process is rougher than assumed, state its noise or model error"
    )
    goodness = fit.goodness
    return FitError(
        f"the fit does not explain {goodness.readings.source}: {goodness.faults[0]}; "
        f"{goodness.worst()}. {cause}",
        goodness,
    )


def likely_cause(
    fit: Fit, noise: float | None, rng: np.random.Generator, *, outputs_only: bool = False
) -> str | None:
    """The labelling error without which the readings fit, and fit far better."""
    model = fit.model
    for remedy, readings in _labelling_errors(fit, outputs_only):
        relabelled = ForwardModel(model.device, readings, model.constraints)
        other = fit_readings(relabelled, rng, noise=noise, effort=_EFFORT).goodness
        # Turning a symmetric design round changes nothing but the luck of the search.
        is_better = other.misfit < _BETTER * fit.goodness.misfit
        if other.passed and other.chi_square < _GOOD_CHI_SQUARE and is_better:
            return remedy
    return None


def _labelling_errors(fit: Fit, outputs_only: bool) -> Iterator[tuple[str, Readings]]:
    readings = fit.model.readings
    probes, backward = readings.amplitudes, np.arange(readings.powers.shape[1])[::-1]

    def ports(order: Integers) -> Readings:
        powers, clipping = readings.powers[:, order], readings.clipping[:, order]
        return replace(readings, powers=powers, clipping=clipping)

    yield (
        "It fits with the outputs in reversed order: out_0 is the guide with the lowest y, so "
        "renumber the columns",
        ports(backward),
    )
    for order in _likely_orders(fit):
        moved = np.flatnonzero(order != np.arange(len(order)))
        moves = ", ".join(f"out_{order[guide]} is guide {guide}" for guide in moved)
        yield (
            f"It fits with the outputs in another order ({moves}): renumber the columns",
            ports(order),
        )
    if outputs_only:
        return
    for unit, powers in in_other_units(readings.powers):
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


def _likely_orders(fit: Fit) -> Iterator[Integers]:
    """For each guide, the column that rises and falls most as it should."""
    model = fit.model
    rows = model.lit & ~model.readings.superposed
    designed = model.device.single_input_powers(np.zeros((1, model.device_slice.stop)))[0]
    incoherent = np.einsum("sl,snl->sn", np.abs(model.amplitudes) ** 2, designed[model.bands])
    tried = [list(range(incoherent.shape[1]))]
    for expected, measured in (
        (incoherent[rows], model.measured[rows]),
        (fit.posterior.predicted, model.measured),
    ):
        first, second = (np.sqrt(values.clip(0)) for values in (expected, measured))
        sizes = np.outer(*(np.linalg.norm(v, axis=0) + 1e-9 for v in (first, second)))
        likeness = first.T @ second / sizes
        order = lazy.scipy.optimize.linear_sum_assignment(likeness, maximize=True)[1]
        if order.tolist() not in tried:
            tried.append(order.tolist())
            yield order
