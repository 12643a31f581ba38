"""From screened readings to a fit that passes, or to a refusal."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.calibration import screening
from photonic_qcn.calibration.array_device import ArrayDevice
from photonic_qcn.calibration.bench import Bench, Hints
from photonic_qcn.calibration.diagnosis import refusal
from photonic_qcn.calibration.fitting import Fit, fit_readings
from photonic_qcn.calibration.network_device import NetworkDevice
from photonic_qcn.calibration.readings import Readings
from photonic_qcn.calibration.units import is_prefix_apart

_SEARCH_ROWS = 60


def passing_fit(
    device: ArrayDevice | NetworkDevice,
    readings: Readings,
    hints: Hints | None,
    noise: float | None,
    rng: np.random.Generator,
) -> tuple[Fit, NDArray[np.bool_]]:
    """A fit that passes, and which outputs are dead."""

    def fit_without(ports: NDArray[np.bool_]) -> Fit:
        rest = replace(readings, powers=np.where(ports, np.nan, readings.powers))
        screening.require_enough(rest, device)
        # A few rows find the valley, or show a fault, much sooner than many.
        sample = screening.thinned(rest, max(_SEARCH_ROWS, 8 * device.n_inputs))
        if len(rest.powers) > 2 * len(sample.powers) and _spans(sample, rest):
            return passing(rest, effort=0, first=passing(sample).own)
        return passing(rest)

    def passing(some: Readings, **search: Any) -> Fit:
        fit = fit_readings(Bench(device, some, hints), rng, noise=noise, **search)
        if not fit.goodness.passed:
            raise refusal(fit, noise, rng)
        return fit

    screening.require_enough(readings, device)
    dead = screening.weak_ports(readings, device)
    fit, revived = fit_without(dead), False
    for port in np.flatnonzero(dead):
        gain = screening.follows_the_light(readings.powers[:, port], fit.goodness.fitted[:, port])
        if gain and is_prefix_apart(gain):
            raise screening.mixed_units(readings, int(port), gain)
        if gain:
            dead[port], revived = False, True
    return fit_without(dead) if revived else fit, dead


def _spans(sample: Readings, whole: Readings) -> bool:
    """Whether a sample has every wavelength, and ties as many inputs' phases as the whole."""
    loose = (screening.unphased_inputs(one.amplitudes != 0).size for one in (sample, whole))
    return len(set(loose)) == 1 and set(sample.wavelengths_um) == set(whole.wavelengths_um)
