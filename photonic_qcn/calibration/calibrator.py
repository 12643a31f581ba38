"""From a chip or a network and a lab's file to a calibration."""

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.calibration import screening
from photonic_qcn.calibration.diagnosis import refusal
from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.devices import designed, device_for, port_counts
from photonic_qcn.calibration.forward.launch import PhaseShifters
from photonic_qcn.calibration.forward.network import NetworkDevice
from photonic_qcn.calibration.forward.readout import Constraints, ForwardModel
from photonic_qcn.calibration.heater_die import fit_die, fit_retrim
from photonic_qcn.calibration.multistart import Fit, fit_readings
from photonic_qcn.calibration.result import (
    Calibration,
    NetworkCalibration,
    Retrim,
    chip_result,
    network_result,
    retrim_result,
)
from photonic_qcn.calibration.structures import (
    Structures,
    coupler_constraints,
    fit_manifest,
    fit_structures,
)
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import Drive, InputStage, chip_fingerprint
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table
from photonic_qcn.lab.classifying import UNCALIBRATED, stage_of
from photonic_qcn.lab.heater_table import has_heater_drives, heater_readings
from photonic_qcn.lab.manifest import Manifest, chip_readings, is_manifest, read_lab_table
from photonic_qcn.lab.probe_table import Readings, inputs_in, readings_in
from photonic_qcn.models.measurement import Model
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Real, single_threaded

_SEARCH_ROWS = 60  # a few rows find the minimum, or show a fault, much sooner than many
# Errors of the lab's phase shifters are fitted only where many rows show a need for them.
_SHIFTER_ROWS_PER_INPUT, _POOR_MISFIT, _SHIFTERS_GAIN = 12, 0.015, 0.8


def calibrate(
    subject: Model | Chip,
    path: PathLike | Readings,
    *,
    stage: InputStage | None = None,
    drive: Drive | None = None,
    retrim: bool = False,
    unit: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    noise: float | None = None,
    model_error: float | None = None,
    structures: Structures | PathLike | None = None,
    X: ArrayLike | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> Calibration | NetworkCalibration | Retrim:
    """Fit what was built to measured output powers and, for a chip, correct it.

    From a table of heater drives, the die's input stage and its array are fitted together.

    Args:
        subject: A `Chip`, calibrated before or not; a `Network`; or a fitted QCN.
        path: A filled-in table of heater drives or of probes, a manifest of sweep files, or a
            folder with manifest.csv.
        stage: The die's input stage, from `export_chip`. By default it is the one beside the
            chip's file, or else the default die's.
        drive: "power", "current" or "voltage": what the settings shall be in, if the table gives
            its heaters in several ways. By default it is that of its first heater column.
        retrim: Refit only a calibrated die's offsets, efficiencies and gains, after a drift.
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

    Returns:
        For a chip, a `Calibration`: the corrected `chip`, `estimates` with 95% intervals (nm and
        rad/µm), and `predict_powers`, which takes (S, L) amplitudes to (S, N) powers. A
        lattice's also has `lattice`, whose `hamiltonian` is the one that was built. For a
        network, a `NetworkCalibration`, which has the refitted `network` in place of `chip`. For a
        re-trim, a `Retrim`.

    Raises:
        FitError: A ValueError, if the fit does not explain the readings. It names the worst rows
            and ports, and the cause if it is a usual labelling error.

    Example:
        >>> pq.VirtualLab.random(chip).write_csv("rehearsal.csv", pq.plan_probes(chip))
        >>> result = pq.calibrate(chip, "rehearsal.csv")
        >>> result.goodness.passed, result.estimates["couplings"][0].unit
        (True, 'rad/µm')
    """
    for name, value, most in (("noise", noise, 0.3), ("model_error", model_error, 0.05)):
        if value is not None and not 0 < value <= most:
            raise ValueError(f"{name} is a share, above 0 and up to {most:g}; got {value:g}")
    design, rng = designed(subject), np.random.default_rng(random_state)
    chip = design if isinstance(design, Chip) else None
    if chip is None and (structures is not None or X is not None):
        raise ValueError(
            "test structures and rows apply to a chip, not to a network; leave them out"
        )
    rows = None if X is None or chip is None else chip.encoding.rows(X)
    design_um = chip.platform.process.wavelength_um if chip else 0.0  # a network has none

    if stage and chip and stage.chip != chip_fingerprint(chip):
        raise ValueError("the stage belongs to another chip; give the one written with this one")

    with single_threaded():
        table = None
        if not isinstance(path, Readings):
            table = read_lab_table(path, delimiter=delimiter, header_row=header_row)
        if retrim:
            return _retrimmed(subject, table, unit, drive, noise, rng)
        manifest, heaters = None, None
        if table is None:
            assert isinstance(path, Readings)
            readings = path
        elif isinstance(subject, Chip) and _is_heater_table(table):
            heaters = (stage or stage_of(subject)[0]).replace(calibrated=False)
            heaters, readings = heater_readings(
                table, heaters, subject.n_guides, design_um, unit=unit, drive=drive
            )
        else:
            readings, manifest = _readings_of(table, design, design_um, unit)
        span = chip.platform.coverage.wavelength if chip else None
        readings = screening.usable_rows(readings, span, design_um)
        every_facet = readings.amplitudes.shape[1] > port_counts(design)[0]
        device = device_for(design, readings.wavelengths_um, model_error, every_facet=every_facet)
        if isinstance(device, NetworkDevice):
            return network_result(device, *_passing_fit(device, readings, None, noise, rng))

        if structures is None and manifest and manifest.has_structures():
            structures = fit_manifest(Manifest(manifest.table, unit), 1e3 * design_um)
        if structures is not None and not isinstance(structures, Structures):
            structures = fit_structures(structures, 1e3 * design_um)
        constraints = None
        if structures:
            constraints, notes = coupler_constraints(structures, device)
            readings = readings.noted(*notes)
        if heaters:
            fit, dead = fit_die(device, heaters, readings, constraints, noise, rng)
            return chip_result(device, fit, dead, heaters, rows, structures, rng)
        fit, dead = _passing_fit(device, readings, constraints, noise, rng)
        stage = stage or (
            subject.as_built.stage if isinstance(subject, Chip) and subject.as_built else None
        )
        facets = stage if stage and not stage.heaters else None
        return chip_result(device, fit, dead, facets, rows, structures, rng)


def _is_heater_table(table: Table) -> bool:
    """Release 0.1.0 also listed the states that its fitted heaters prepared: those are probes."""
    if not has_heater_drives(table):
        return False
    status = table.text("status", allow_missing=True) if table.find("status") else ()
    return not table.find("amp_0") or UNCALIBRATED in status


def _retrimmed(
    chip: Model | Chip,
    table: Table | None,
    unit: str | None,
    drive: Drive | None,
    noise: float | None,
    rng: np.random.Generator,
) -> Retrim:
    built = chip.as_built if isinstance(chip, Chip) else None
    if not (isinstance(chip, Chip) and built and built.stage and built.stage.heaters):
        raise ValueError("retrim=True needs the chip that an earlier calibration of the die gave")
    if table is None:
        raise ValueError("retrim=True needs a table of heater drives")
    design_um = chip.platform.process.wavelength_um
    stage, readings = heater_readings(
        table, built.stage, chip.n_guides, design_um, unit=unit, drive=drive
    )
    readings = screening.usable_rows(readings, chip.platform.coverage.wavelength, design_um)
    return retrim_result(chip, fit_retrim(chip, stage, readings, noise, rng))


def _readings_of(
    table: Table, design: Chip | Network, design_um: float, unit: str | None
) -> tuple[Readings, Manifest | None]:
    if not is_manifest(table):
        n_inputs, n_outputs = port_counts(design)
        if isinstance(design, Chip):
            n_inputs = inputs_in(table, n_inputs, len(design.facet_guides))
        return readings_in(table, n_inputs, n_outputs, design_um, unit), None
    if not isinstance(design, Chip):
        raise ValueError(
            f"{table.path} lists wavelength sweeps, and a network has no wavelength; give a table"
        )
    manifest = Manifest(table, unit)
    return chip_readings(manifest, design), manifest


def _passing_fit(
    device: ArrayDevice | NetworkDevice,
    readings: Readings,
    constraints: Constraints | None,
    noise: float | None,
    rng: np.random.Generator,
) -> tuple[Fit, NDArray[np.bool_]]:
    """A fit that passes, and which outputs are dead."""
    n_own = len(device.chip.input_guides) if isinstance(device, ArrayDevice) else None

    def fit_without(ports: NDArray[np.bool_]) -> Fit:
        rest = replace(readings, powers=np.where(ports, np.nan, readings.powers))
        screening.require_enough(rest, device, n_own)
        sample = screening.thinned(rest, max(_SEARCH_ROWS, 8 * device.n_inputs))
        if len(rest.powers) > 2 * len(sample.powers) and _spans(sample, rest):
            return passing(rest, first=passing(sample).device_parameters)
        return passing(rest)

    def passing(some: Readings, first: Real | None = None) -> Fit:
        effort = 1 if first is None else 0
        fit = fit_readings(
            ForwardModel(device, some, constraints), rng, noise=noise, effort=effort, first=first
        )
        if not fit.goodness.passed:
            raise refusal(fit, noise, rng)
        return fit

    screening.require_enough(readings, device, n_own)
    weak = screening.weak_ports(readings, device)
    fit = fit_without(weak)
    dead = screening.dead_ports(readings, weak, fit.goodness.fitted)
    return _with_shifters(fit if (dead == weak).all() else fit_without(dead), noise, rng), dead


def _with_shifters(plain: Fit, noise: float | None, rng: np.random.Generator) -> Fit:
    """The fit with the faults of the lab's phase shifters, if left-out rows then fit better."""
    model, misfit = plain.model, plain.goodness.left_out_misfit
    readings, least = model.readings, _SHIFTER_ROWS_PER_INPUT * model.device.n_inputs
    if readings.drives is None or not readings.superposed.any() or misfit < _POOR_MISFIT:
        return plain
    if len(np.unique(readings.drives, axis=0)) < least // 2 or len(readings.drives) < least:
        return plain
    # The plain fit has passed, so the error that it found in the model can be taken as stated.
    device = copy(model.device)
    device.model_error = max(device.model_error, plain.posterior.model_error)
    model = ForwardModel(device, readings, model.constraints, PhaseShifters(readings.drives))
    fit = fit_readings(model, rng, noise=noise, effort=0, first=plain.device_parameters)
    is_better = fit.goodness.passed and fit.goodness.left_out_misfit < _SHIFTERS_GAIN * misfit
    return fit if is_better else plain


def _spans(sample: Readings, whole: Readings) -> bool:
    """Whether a sample has every wavelength, and ties as many inputs' phases as the whole."""
    loose = (screening.unphased_inputs(one.amplitudes != 0).size for one in (sample, whole))
    return len(set(loose)) == 1 and set(sample.wavelengths_um) == set(whole.wavelengths_um)
