"""The table of an input stage's settings, with empty columns for what they give."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.calibration.heaters_tables import has_heater_powers, heater_columns
from photonic_qcn.calibration.power_columns import blank_powers, label_column, output_columns
from photonic_qcn.calibration.readings import Probes, probes_in
from photonic_qcn.calibration.screening import SAME_WAVELENGTH_UM
from photonic_qcn.chip.device import Chip
from photonic_qcn.files.table import Table
from photonic_qcn.layout.settings import InputStage
from photonic_qcn.solver.arrays import Complex, Numbers, Real

_UNCALIBRATED = "uncalibrated"


def row_settings(
    chip: Chip, stage: InputStage, rows: ArrayLike, labels: ArrayLike | None
) -> dict[str, Any]:
    """The columns that classify rows of features."""
    states = chip.input_amplitudes(rows)
    outputs = output_columns(blank_powers(len(states), chip.n_guides))
    return _stage_columns(stage, states) | outputs | label_column(labels)


def probe_settings(chip: Chip, stage: InputStage, table: Table) -> dict[str, Any]:
    """The columns that measure a probe table. Filled in, they are a probe table themselves."""
    plan = _states_in(table, stage, chip.platform.process.wavelength_um)
    blank = blank_powers(len(plan), chip.n_guides)
    return _stage_columns(stage, plan.amplitudes) | _delivered(stage, plan).columns(blank)


def launch_columns(fields: Numbers) -> dict[str, Real]:
    """The columns of (S, L) light to launch at the facets."""
    columns = {}
    for number, field in enumerate(fields.T):
        columns[f"in{number}_amplitude"] = np.abs(field).round(6)
        columns[f"in{number}_rad"] = np.angle(field).round(5)
    return columns


def launches_in(table: Table, n_inputs: int) -> Complex:
    """(S, L) from the columns that `launch_columns` gives."""
    sizes, phases = (
        table.numbers([f"in{number}_{part}" for number in range(n_inputs)])
        for part in ("amplitude", "rad")
    )
    return sizes * np.exp(1j * phases)


def require_fitted_heaters(table: Table) -> None:
    """Refuse probes that were set through heaters as drawn: they are not the states listed."""
    if not (has_heater_powers(table) and table.find("status")):
        return
    if _UNCALIBRATED in table.text("status", allow_missing=True):
        raise ValueError(
            f"{table.path} was set through heaters that are not fitted, so its amp_i and phase_i "
            "are not what reached the array; run `pqcn heaters fit`, give its file to "
            "`pqcn settings` as --stage, and measure that table"
        )


def _stage_columns(stage: InputStage, states: Numbers) -> dict[str, Any]:
    """One row per state: each heater's phase and power, or the light to launch at each facet."""
    columns: dict[str, Any] = {
        "row": np.arange(len(states)),
        "status": np.full(len(states), "calibrated" if stage.calibrated else _UNCALIBRATED),
    }
    if not stage.heaters:
        return columns | launch_columns(stage.facet_amplitudes(states))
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


def _states_in(table: Table, stage: InputStage, design_um: float) -> Probes:
    """A probe table's settings as the stage gives them: heaters always share out one laser."""
    probes = probes_in(table, stage.n_inputs)[0]
    if not stage.heaters:
        return probes
    if not (norms := np.linalg.norm(probes.amplitudes, axis=1, keepdims=True)).all():
        raise ValueError(
            f"{table.path}, row {table.lines[norms.argmin()]} has no light; drop the row"
        )
    at = probes.wavelengths_um
    if at is not None and (away := np.abs(at - design_um) > 2 * SAME_WAVELENGTH_UM).any():
        raise ValueError(
            f"{table.path}, row {table.lines[away.argmax()]} is at {1e3 * at[away][0]:g} nm, and "
            f"heater settings hold only at {1e3 * design_um:g} nm; "
            "use the default plan of `pqcn probes`"
        )
    return Probes(probes.amplitudes / norms, at)
