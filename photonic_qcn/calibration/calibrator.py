"""From a chip or a network and a lab's file to a calibration."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.calibration import estimates, screening
from photonic_qcn.calibration.ambiguities import array_ambiguities, network_ambiguities
from photonic_qcn.calibration.array_device import ArrayDevice
from photonic_qcn.calibration.bench import Bench, Hints
from photonic_qcn.calibration.correction import correct
from photonic_qcn.calibration.diagnosis import refusal
from photonic_qcn.calibration.fitting import Fit, fit_readings
from photonic_qcn.calibration.manifest import Manifest, is_manifest, manifest_path
from photonic_qcn.calibration.network_device import NetworkDevice
from photonic_qcn.calibration.readings import Readings, readings_in
from photonic_qcn.calibration.results import Calibration, NetworkCalibration, Ports
from photonic_qcn.calibration.structures import Structures, coupler_hints, fit_structures
from photonic_qcn.calibration.subjects import (
    design_wavelength_um,
    device_for,
    port_counts,
    subject_of,
)
from photonic_qcn.chip.as_built import AsBuilt
from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import read_table
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Numbers, single_threaded

_PHASES_HOLD_UM = 2e-4  # routes of unequal length turn the inputs' phases with wavelength
_UNIT_RATIOS = np.array([1e-3, 1e-6, 1e-9])
_LEAST_NOISE = 0.01  # that the corrected read-out must stand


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
        unit: Of the table's powers, if it does not say: W, mW, uW, nW, dBm, dB or counts.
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
            (path, None) if isinstance(path, Readings) else _read(subject, path, unit)
        )
        span = chip.platform.coverage.wavelength if chip else None
        readings = screening.usable_rows(readings, span, design_wavelength_um(subject))
        device = device_for(subject, readings.wavelengths_um, model_error)
        if isinstance(device, NetworkDevice):
            return _network_result(device, *_fit(device, readings, None, noise, rng))

        if structures is None and manifest and manifest.has_structures():
            structures = manifest.table.path
        if structures is not None and not isinstance(structures, Structures):
            structures = fit_structures(structures, 1e3 * design_wavelength_um(subject))
        hints = None
        if structures:
            hints, notes = coupler_hints(structures, device)
            readings = replace(readings, notes=(*readings.notes, *notes))
        fit, dead = _fit(device, readings, hints, noise, rng)
        return _chip_result(device, fit, dead, rows, structures, rng)


def _read(
    subject: Chip | Network, path: PathLike, unit: str | None
) -> tuple[Readings, Manifest | None]:
    if Path(path).suffix.lower() == ".mat":
        raise ValueError(
            f"{path} is one sweep; tie the sweeps to ports in a manifest, and give that"
        )
    table = read_table(manifest_path(path))
    if not is_manifest(table):
        return readings_in(table, *port_counts(subject), design_wavelength_um(subject), unit), None
    if not isinstance(subject, Chip):
        raise ValueError(
            f"{path} lists wavelength sweeps, and a network has no wavelength; give a table"
        )
    manifest = Manifest(table)
    return manifest.readings(subject), manifest


def _fit(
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
        fit = fit_readings(Bench(device, rest, hints), rng, noise=noise)
        if not fit.goodness.passed:
            raise refusal(fit, noise, rng)
        return fit

    screening.require_enough(readings, device)
    dead = screening.weak_ports(readings, device)
    fit, revived = fit_without(dead), False
    for port in np.flatnonzero(dead):
        gain = screening.follows_the_light(readings.powers[:, port], fit.goodness.fitted[:, port])
        if gain and np.abs(np.log10(gain / _UNIT_RATIOS)).min() < 0.6:
            raise screening.mixed_units(readings, int(port), gain)
        if gain:
            dead[port], revived = False, True
    return fit_without(dead) if revived else fit, dead


def _common(fit: Fit, dead: NDArray[np.bool_], design_um: float) -> dict[str, Any]:
    """The fields that every result has, apart from its estimates."""
    bench, goodness, readings = fit.bench, fit.goodness, fit.bench.readings
    before, after, background = bench.ports(fit.posterior.parameters)
    after = after * ~dead
    tops = np.abs(before).max(axis=1), after.max(axis=1)
    wavelengths = np.unique(readings.wavelengths_um)
    ports = Ports(
        wavelengths,
        before / tops[0][:, None] * np.exp(-1j * np.angle(before[:, :1])),
        after / tops[1][:, None],
        tops[0] ** 2 * tops[1] * bench.unit / bench.launched,
        background * ~dead * bench.unit,
        int(np.abs(wavelengths - design_um).argmin()),
    )
    notes = list(readings.notes)
    if dead.any():
        notes.append(f"Dead or unmeasured outputs, left out: {_ports(dead)}.")
    if (clipped := readings.clipping.astype(bool) & bench.fitted).any():
        notes.append(
            f"{clipped.sum()} readings at a detector's limit count only as bounds: "
            f"{_ports(clipped.any(axis=0))}."
        )
    if goodness.outliers.any():
        cells = [
            f"row {readings.names[row]} out_{port}" for row, port in np.argwhere(goodness.outliers)
        ]
        notes.append(f"Outliers, left out: {screening.listed(cells)}.")
    for name, prior in bench.device.priors.items():
        if (widened := fit.posterior.spreads[bench.where[name]][0]) > 2 * prior.spread:
            notes.append(
                f"The readings widened the prior on {name} "
                f"from {prior.spread:.2g} to {widened:.2g}."
            )
    return {
        "goodness": goodness,
        "ports": ports,
        "notes": notes,
        "converged": fit.posterior.settled,
    }


def _ports(chosen: NDArray[np.bool_]) -> str:
    return screening.listed([f"out_{port}" for port in np.flatnonzero(chosen)])


def _network_result(device: NetworkDevice, fit: Fit, dead: NDArray[np.bool_]) -> NetworkCalibration:
    elements = estimates.network_elements(fit, device)
    network = device.network.replace(hamiltonian=device.hamiltonian(fit.own))
    return NetworkCalibration(
        **_common(fit, dead, 0),
        estimates={"network": elements},
        directions=estimates.directions(fit, [f"[{element.name}]" for element in elements]),
        ambiguities=network_ambiguities(fit, device),
        effects_at=lambda _: network.effects(),
        network=network,
    )


def _chip_result(
    device: ArrayDevice,
    fit: Fit,
    dead: NDArray[np.bool_],
    rows: Numbers | None,
    structures: Structures | None,
    rng: np.random.Generator,
) -> Calibration:
    chip, readings = device.chip, fit.bench.readings
    design_um = design_wavelength_um(chip)
    common = _common(fit, dead, design_um)
    ports, builds = common["ports"], device.builds(fit.own)
    near = np.abs(readings.wavelengths_um - design_um) < _PHASES_HOLD_UM
    phases_known = not screening.unphased_inputs(readings.amplitudes[near] != 0).size
    if readings.superposed.any() and not phases_known:
        raise ValueError(
            f"{readings.source} does not fix the inputs' phases at the design wavelength, "
            f"{1e3 * design_um:g} nm, where the chip works; measure the superpositions there"
        )
    built = AsBuilt(
        width_nm=np.ravel(builds.width_nm),
        pitch_nm=np.ravel(builds.pitch_nm),
        thickness_nm=float(fit.own[1]),
        input_gains=ports.input_gains[ports.nearest],
        output_gains=ports.output_gains[ports.nearest],
        background=ports.background / ports.levels[ports.nearest],
    )
    noise = max(fit.goodness.noise, _LEAST_NOISE)
    correction = correct(
        chip, built, rows, noise, max(device.model_error, fit.posterior.model_error), rng
    )

    terms = estimates.ArrayTerms(fit, device, (0, chip.length_um))
    tables = {
        "deviations": estimates.deviations(fit, device),
        "couplings": terms.couplings(),
        "propagation constants": terms.propagation_constants(),
        "detunings": terms.detunings(),
    }
    network = None
    if chip.sites:
        straight = estimates.ArrayTerms(fit, device, chip.sites.straight_um)
        network, tables["network"] = estimates.chain_elements(straight, chip.sites)
    return Calibration(
        **common,
        estimates=tables,
        directions=estimates.directions(fit, estimates.array_parameter_names(chip.n_guides)),
        ambiguities=array_ambiguities(fit, phases_known),
        effects_at=cache(lambda band: device.drawn_effects(fit.own, band)),
        correction=correction,
        phases_known=phases_known,
        network=network,
        structures=structures,
    )
