"""The table of an input stage's settings, with empty columns for what they give."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.calibration.heaters_tables import heater_columns
from photonic_qcn.calibration.power_columns import blank_powers, label_column, output_columns
from photonic_qcn.calibration.readings import Probes, probes_in
from photonic_qcn.calibration.screening import SAME_WAVELENGTH_UM
from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import read_table
from photonic_qcn.layout.settings import InputStage
from photonic_qcn.solver.arrays import Numbers


def row_settings(
    chip: Chip, stage: InputStage, rows: ArrayLike, labels: ArrayLike | None
) -> dict[str, Any]:
    """The columns that classify rows of features."""
    states = chip.input_amplitudes(rows)
    outputs = output_columns(blank_powers(len(states), chip.n_guides))
    return _stage_columns(stage, states) | outputs | label_column(labels)


def probe_settings(chip: Chip, stage: InputStage, path: PathLike) -> dict[str, Any]:
    """The columns that measure a probe table. Filled in, they are a probe table themselves."""
    plan = _read_states(path, stage, chip.platform.process.wavelength_um)
    blank = blank_powers(len(plan), chip.n_guides)
    return _stage_columns(stage, plan.amplitudes) | _delivered(stage, plan).columns(blank)


def _stage_columns(stage: InputStage, states: Numbers) -> dict[str, Any]:
    """One row per state: each heater's phase and power, or the light to launch at each facet."""
    columns: dict[str, Any] = {
        "row": np.arange(len(states)),
        "status": np.full(len(states), "calibrated" if stage.calibrated else "uncalibrated"),
    }
    if not stage.heaters:
        for number, field in enumerate(stage.facet_amplitudes(states).T):
            columns[f"in{number}_amplitude"] = np.abs(field).round(6)
            columns[f"in{number}_rad"] = np.angle(field).round(5)
        return columns
    phases = stage.phases_rad(states)
    columns |= {f"{name}_rad": c for name, c in zip(stage.heaters, phases.round(5).T, strict=True)}
    powers = phases / np.pi * stage.pi_power_mw
    return columns | heater_columns(stage, powers.round(4)) | {"total_mw": powers.sum(1).round(2)}


def _delivered(stage: InputStage, probes: Probes) -> Probes:
    """What the settings for some probes really launch, which is what a calibration must be told.

    A Mach-Zehnder whose splitters are not 50:50 cannot go dark, so it leaks into an unlit input.
    """
    if not stage.heaters:
        return probes
    fields = stage.prepared(stage.powers_mw(probes.amplitudes))
    common = np.angle(np.sum(probes.amplitudes.conj() * fields, axis=1, keepdims=True))
    return Probes((fields * np.exp(-1j * common)).round(6) + 0, probes.wavelengths_um)


def _read_states(path: PathLike, stage: InputStage, design_um: float) -> Probes:
    """A probe table's settings as the stage gives them: heaters always share out one laser."""
    table = read_table(path)
    probes = probes_in(table, stage.n_inputs)[0]
    if not stage.heaters:
        return probes
    if not (norms := np.linalg.norm(probes.amplitudes, axis=1, keepdims=True)).all():
        raise ValueError(f"{path}, row {table.lines[norms.argmin()]} has no light; drop the row")
    at = probes.wavelengths_um
    if at is not None and (away := np.abs(at - design_um) > 2 * SAME_WAVELENGTH_UM).any():
        raise ValueError(
            f"{path}, row {table.lines[away.argmax()]} is at {1e3 * at[away][0]:g} nm, and heater "
            f"settings hold only at {1e3 * design_um:g} nm; use the default plan of `pqcn probes`"
        )
    return Probes(probes.amplitudes / norms, at)
