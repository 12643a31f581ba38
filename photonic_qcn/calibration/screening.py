"""Checks on readings before a fit: what to set aside, and what to refuse."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from photonic_qcn import lazy
from photonic_qcn.calibration.forward.readout import Device
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.table import listed
from photonic_qcn.lab.probe_table import SAME_WAVELENGTH_UM, Readings
from photonic_qcn.lab.units import UNIT_STEP, is_prefix_apart, mixed_units
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.tables import Span

MOST_ROWS = 600  # by then the model's error outweighs the noise
MOST_WAVELENGTHS = 9  # the spectra are smooth, and each wavelength costs a solve
_SPARE_READINGS = 3  # beyond the unknowns, so that a fit can fail
_WEAK = 0.02  # of a typical port's gain
_LIVE_CORRELATION = 0.95  # with the expected light; noise alone hardly ever reaches it
_TIES = 3  # this many equal extremes are a detector's limit


def usable_rows(readings: Readings, span: Span | None, design_um: float) -> Readings:
    """The rows that hold a measurement, at a few wavelengths that the platform covers."""
    empty = np.isfinite(readings.powers).sum(axis=1) == 0
    readings = _without(readings, empty, "hold no measurement")
    if span is None:
        if np.ptp(readings.wavelengths_um) > SAME_WAVELENGTH_UM:
            raise ValueError(
                f"{readings.source} has several wavelengths and a network has none; keep one"
            )
        readings = replace(readings, wavelengths_um=np.full(len(readings.powers), design_um))
    else:
        readings = _at_few_wavelengths(readings, span, design_um)
    readings = _without_dark_rows(readings)
    if (count := len(readings.powers)) > MOST_ROWS:
        note = f"The fit uses {MOST_ROWS} of the {count} rows, at random."
        readings = thinned(readings, MOST_ROWS).noted(note)
    return _with_clipping(readings)


def thinned(readings: Readings, count: int) -> Readings:
    """Some rows at random. One of each different setting comes before any repeat."""
    order = np.random.default_rng(0).permutation(len(readings.powers))
    settings = np.c_[readings.amplitudes, readings.wavelengths_um][order]
    repeat = np.ones(len(order), bool)
    repeat[np.unique(settings, axis=0, return_index=True)[1]] = False
    return readings.rows(np.sort(order[np.argsort(repeat, kind="stable")][:count]))


def weak_ports(readings: Readings, device: Device) -> NDArray[np.bool_]:
    """(N,) the outputs that are empty, stuck, or far darker than the design lets them be."""
    seen = np.isfinite(readings.powers)
    powers, counts = np.where(seen, readings.powers, 0), seen.sum(axis=0)
    n_parameters = sum(prior.size for prior in device.priors.values())
    designed = device.single_input_powers(np.zeros((1, n_parameters)))
    expected = (np.abs(readings.amplitudes) ** 2 @ designed[0].mean(axis=0).T * seen).sum(axis=0)
    bright = expected > 0.1 * expected.mean()
    gains = powers.sum(axis=0) / expected.clip(1e-12)
    if not (gains[bright] > 0).any():
        raise ValueError(
            f"{readings.source} shows no light at any output; check the laser and the unit"
        )
    typical = np.median(gains[bright & (gains > 0)])
    if (high := bright & (gains > UNIT_STEP * typical)).any():
        raise mixed_units(readings.source, int(high.argmax()), gains[high][0] / typical)
    same = np.where(seen, powers, -np.inf).max(axis=0) == np.where(seen, powers, np.inf).min(axis=0)
    return (counts == 0) | (bright & ((gains < _WEAK * typical) | (same & (counts >= _TIES))))


def readings_needed(device: Device, n_wavelengths: int, *, superposed: bool) -> int:
    """The unknowns of the device and the ports, and a few readings more to test the fit."""
    gains = device.n_inputs + device.n_outputs + n_wavelengths - 2
    return device.unknowns + gains + superposed * (device.n_inputs - 1) + _SPARE_READINGS


def least_probes(stage: InputStage, *, retrim: bool = False) -> int:
    """Fewer can be fitted closely by a stage that is wrong."""
    return retrim_probes(stage) // 2 if retrim else max(24, 6 * stage.n_inputs)


def usual_probes(stage: InputStage) -> int:
    return max(70, 10 * stage.n_inputs)


def retrim_probes(stage: InputStage) -> int:
    return max(12, -(-stage.n_inputs * 3 // 4))


def require_enough(readings: Readings, device: Device, n_own: int | None = None) -> None:
    """Refuse readings that leave an input unlit or unphased, or are fewer than the unknowns.

    Inputs after the first `n_own` are spare, and need neither light nor a phase.
    """
    lit, start = readings.amplitudes[:, :n_own] != 0, f"{readings.source} has too few probes"
    remedy = "measure the rows that plan_probes() lists"
    if (unlit := np.flatnonzero(~lit.any(axis=0))).size:
        raise ValueError(f"{start}: no measured row lights input {listed(unlit)}; {remedy}")
    count = int(np.isfinite(readings.powers[readings.amplitudes.any(axis=1)]).sum())
    superposed = bool(readings.superposed.any())
    needed = readings_needed(device, len(np.unique(readings.wavelengths_um)), superposed=superposed)
    if count < needed:
        raise ValueError(f"{start}: {count} readings, and the fit needs {needed}; {remedy}")
    if superposed and (loose := unphased_inputs(lit)).size:
        raise ValueError(
            f"{start}: no superposition ties the phase of input {listed(loose)} to the others; "
            f"{remedy}"
        )


def unphased_inputs(lit: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The inputs that rows (S, L) never light together with the largest group of the others."""
    shared = lit.T.astype(float) @ lit
    groups = lazy.scipy.sparse.csgraph.connected_components(shared, directed=False)[1]
    return np.flatnonzero(groups != np.bincount(groups).argmax())


def _without(readings: Readings, dropped: NDArray[np.bool_], reason: str) -> Readings:
    if not dropped.any():
        return readings
    note = f"Rows that {reason} were left out: {listed(readings.names[dropped])}."
    return readings.rows(~dropped).noted(note)


def _at_few_wavelengths(readings: Readings, span: Span, design_um: float) -> Readings:
    at = readings.wavelengths_um
    outside = (at < span.low - 1e-9) | (at > span.high + 1e-9)
    if outside.all():
        raise ValueError(
            f"{readings.source} is measured at {1e3 * at.min():g} to {1e3 * at.max():g} nm and the "
            f"platform's tables cover {1e3 * span.low:g} to {1e3 * span.high:g} nm; check the unit"
        )
    readings = _without(readings, outside, "lie outside the platform's wavelengths")
    # A wavemeter reads one setting a little differently each time.
    steps = np.round((readings.wavelengths_um - design_um) / (2 * SAME_WAVELENGTH_UM))
    at = (design_um + steps * 2 * SAME_WAVELENGTH_UM).clip(span.low, span.high)
    readings, distinct = replace(readings, wavelengths_um=at), np.unique(at)
    if len(distinct) <= MOST_WAVELENGTHS:
        return readings
    wanted = np.r_[design_um, np.linspace(distinct[0], distinct[-1], MOST_WAVELENGTHS - 1)]
    chosen = np.unique(distinct[np.abs(distinct[:, None] - wanted).argmin(axis=0)])
    note = f"The fit uses {len(chosen)} of the {len(distinct)} wavelengths, evenly spread."
    return readings.rows(np.isin(at, chosen)).noted(note)


def _without_dark_rows(readings: Readings) -> Readings:
    launched = np.square(np.abs(readings.amplitudes)).sum(axis=1)
    if not launched.any():
        raise ValueError(f"{readings.source} has too few probes: every amp_i is 0 or empty")
    whole = (launched > 0) & (np.isfinite(readings.powers).mean(axis=1) > 0.5)
    totals = np.nansum(readings.powers, axis=1) / np.where(whole, launched, 1)
    dark = np.zeros(len(totals), bool)
    for wavelength in np.unique(readings.wavelengths_um[whole]):
        rows = whole & (readings.wavelengths_um == wavelength)
        dark[rows] = totals[rows] < np.sort(totals[rows])[-2:][0] / UNIT_STEP
    alone = (readings.amplitudes != 0) & ~readings.superposed[:, None]
    dead = alone.any(axis=0) & (alone == dark[:, None]).all(axis=0)
    if dead.any():
        raise ValueError(
            f"{readings.source}: no light arrives from input {dead.argmax()} (row "
            f"{listed(readings.names[dark])}); check that input, and that row's unit"
        )
    if dark.sum() > max(1, 0.1 * whole.sum()):
        raise ValueError(
            f"{readings.source}: rows {listed(readings.names[dark])} are over {UNIT_STEP:g} times "
            "darker than the others, so the units are mixed or no light went in; correct those rows"
        )
    return _without(readings, dark, "show no light")


def _with_clipping(readings: Readings) -> Readings:
    """Mark readings that pile up at a detector's highest or lowest value."""
    clipping = readings.clipping.copy()
    for side in (1, -1):
        values = np.where(np.isfinite(readings.powers), side * readings.powers, -np.inf)
        for limit, axis in ((values.max(axis=0), 0), (values.max(), None)):
            at_limit = (values == limit) & np.isfinite(values)
            clipping[at_limit & (at_limit.sum(axis) >= _TIES)] = side
    return replace(readings, clipping=clipping)


def dead_ports(readings: Readings, weak: NDArray[np.bool_], fitted: Real) -> NDArray[np.bool_]:
    """(N,) the weak ports whose readings do not rise and fall as a fit (S, N) without them does."""
    dead = weak.copy()
    for port in np.flatnonzero(weak):
        seen = np.isfinite(readings.powers[:, port])
        measured, expected = readings.powers[seen, port], fitted[seen, port]
        varies = seen.sum() >= 2 * _TIES and np.ptp(measured) and np.ptp(expected)
        if varies and np.corrcoef(measured, expected)[0, 1] >= _LIVE_CORRELATION:
            gain = float(np.polyfit(expected, measured, 1)[0])
            if is_prefix_apart(gain):
                raise mixed_units(readings.source, int(port), gain)
            dead[port] = False
    return dead
