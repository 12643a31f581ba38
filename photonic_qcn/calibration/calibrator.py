"""From a chip or a network and a lab's file to a calibration."""

from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.calibration import screening
from photonic_qcn.calibration.diagnosis import refusal
from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.network import NetworkDevice
from photonic_qcn.calibration.forward.readout import Bench, Hints
from photonic_qcn.calibration.multistart import Fit, fit_readings
from photonic_qcn.calibration.result import (
    Calibration,
    NetworkCalibration,
    chip_result,
    network_result,
)
from photonic_qcn.calibration.structures import Structures, coupler_hints, fit_structures
from photonic_qcn.calibration.subjects import (
    design_wavelength_um,
    device_for,
    port_counts,
    subject_of,
)
from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import read_table
from photonic_qcn.lab.heater_table import require_fitted_heaters
from photonic_qcn.lab.manifest import Manifest, chip_readings, is_manifest, manifest_path
from photonic_qcn.lab.probe_table import Readings, readings_in
from photonic_qcn.lab.units import is_prefix_apart
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import single_threaded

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


@overload
def calibrate(subject: Chip, path: PathLike | Readings, **options: Any) -> Calibration: ...


@overload
def calibrate(
    subject: Network, path: PathLike | Readings, **options: Any
) -> NetworkCalibration: ...


@overload
def calibrate(subject: Any, path: PathLike | Readings, **options: Any) -> Any: ...


def calibrate(  # type: ignore[misc]
    subject: Any,
    path: PathLike | Readings,
    *,
    unit: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    noise: float | None = None,
    model_error: float | None = None,
    structures: Structures | PathLike | None = None,
    X: ArrayLike | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> Calibration | NetworkCalibration:
    """Fit what was built to measured output powers and, for a chip, correct it.

    Args:
        subject: A `Chip`, calibrated before or not; a `Network`; or a fitted QCN.
        path: A filled-in probe table, a manifest of sweep files, or a folder with manifest.csv.
        unit: Of the powers, if the files do not say: pW to W, dBm, dB, loss (in dB, of either
            sign), counts, pA to A, mV, V or linear.
        delimiter: Of the table or manifest, if it is not detected: one character, "tab" or "space".
        header_row: The line that names its columns, from 1, if it is not detected.
        noise: Each reading's standard deviation as a share of it. By default it is estimated, up
            to 5%.
        model_error: How far the model may be from the device in an element of its transfer matrix.
            By default it is 0.003, and more for a long chip.
        structures: Test structures, or their manifest. Their couplers inform the fit.
        X: Rows like those that the chip will classify. The correction then favours them.
        random_state: Seed.

    Raises:
        FitError: A ValueError, if the fit does not explain the readings. It names the worst rows
            and ports, and the cause if it is a usual slip.
    """
    for name, value, most in (("noise", noise, 0.3), ("model_error", model_error, 0.05)):
        if value is not None and not 0 < value <= most:
            raise ValueError(f"{name} is a share, above 0 and up to {most:g}; got {value:g}")
    subject, rng = subject_of(subject), np.random.default_rng(random_state)
    chip = subject if isinstance(subject, Chip) else None
    if chip is None and (structures is not None or X is not None):
        raise ValueError(
            "test structures and rows apply to a chip, not to a network; leave them out"
        )
    rows = None if X is None or chip is None else chip.target.encoding.rows(X)

    with single_threaded():
        readings, manifest = (
            (path, None)
            if isinstance(path, Readings)
            else _read(subject, path, unit, delimiter=delimiter, header_row=header_row)
        )
        span = chip.platform.coverage.wavelength if chip else None
        readings = screening.usable_rows(readings, span, design_wavelength_um(subject))
        device = device_for(subject, readings.wavelengths_um, model_error)
        if isinstance(device, NetworkDevice):
            return network_result(device, *passing_fit(device, readings, None, noise, rng))

        if structures is None and manifest and manifest.has_structures():
            design_nm = 1e3 * design_wavelength_um(subject)
            structures = fit_structures(
                manifest.table.path,
                design_nm,
                unit=unit,
                delimiter=delimiter,
                header_row=header_row,
            )
        if structures is not None and not isinstance(structures, Structures):
            structures = fit_structures(structures, 1e3 * design_wavelength_um(subject))
        hints = None
        if structures:
            hints, notes = coupler_hints(structures, device)
            readings = replace(readings, notes=(*readings.notes, *notes))
        fit, dead = passing_fit(device, readings, hints, noise, rng)
        return chip_result(device, fit, dead, rows, structures, rng)


def _read(
    subject: Chip | Network,
    path: PathLike,
    unit: str | None,
    *,
    delimiter: str | None,
    header_row: int | None,
) -> tuple[Readings, Manifest | None]:
    table = read_table(manifest_path(path), delimiter=delimiter, header_row=header_row)
    if not is_manifest(table):
        require_fitted_heaters(table)
        return readings_in(table, *port_counts(subject), design_wavelength_um(subject), unit), None
    if not isinstance(subject, Chip):
        raise ValueError(
            f"{path} lists wavelength sweeps, and a network has no wavelength; give a table"
        )
    manifest = Manifest(table, unit)
    return chip_readings(manifest, subject), manifest
