"""The tables of a heater calibration, and the settings for a list of states."""

from typing import Any

import numpy as np

from photonic_qcn.calibration.power_columns import output_powers, require_in_range
from photonic_qcn.calibration.readings import Probes, probes_in
from photonic_qcn.calibration.screening import SAME_WAVELENGTH_UM
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, read_table
from photonic_qcn.layout.settings import InputStage
from photonic_qcn.solver.arrays import Numbers, Real


def power_columns(stage: InputStage, powers_mw: Real) -> dict[str, Real]:
    return {f"{name}_mw": column for name, column in zip(stage.heaters, powers_mw.T, strict=True)}


def settings_columns(stage: InputStage, states: Numbers) -> dict[str, Any]:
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
    return columns | power_columns(stage, powers.round(4)) | {"total_mw": powers.sum(1).round(2)}


def delivered(stage: InputStage, probes: Probes) -> Probes:
    """What the settings for some probes really launch, which is what a calibration must be told.

    A Mach-Zehnder whose splitters are not 50:50 cannot go dark, so it leaks into an unlit input.
    """
    if not stage.heaters:
        return probes
    fields = stage.prepared(stage.powers_mw(probes.amplitudes))
    common = np.angle(np.sum(probes.amplitudes.conj() * fields, axis=1, keepdims=True))
    return Probes((fields * np.exp(-1j * common)).round(6) + 0, probes.wavelengths_um)


def has_heater_powers(table: Table) -> bool:
    return table.find("P0_mw") is not None


def heater_powers(table: Table, stage: InputStage) -> Real:
    """(S, 2L − 1) from the columns M0_mw, …."""
    stage.require_heaters()
    powers = table.numbers([f"{name}_mw" for name in stage.heaters])
    if (negative := (powers < 0).any(axis=1)).any():
        raise ValueError(
            f"{table.path}, row {table.lines[negative.argmax()]} has a negative heater power; "
            "give the power in mW"
        )
    return powers


def read_heater_probes(
    path: PathLike, stage: InputStage, n_guides: int, unit: str | None = None
) -> tuple[Real, Real]:
    """Heater powers and linear outputs of the rows that have been measured."""
    table = read_table(path)
    powers, outputs = heater_powers(table, stage), output_powers(table, n_guides, unit).powers
    require_in_range(table, outputs)
    empty = np.isnan(outputs)
    measured = np.count_nonzero(~empty, axis=1) > 0
    if (holes := np.argwhere(empty & measured[:, None])).size:
        raise ValueError(
            f"{path}, row {table.lines[holes[0, 0]]}: out_{holes[0, 1]} is empty, and the heaters' "
            "fit needs every output; fill it in or drop the row"
        )
    if (dark := outputs.sum(axis=1) <= 0).any():
        raise ValueError(f"{path}, row {table.lines[dark.argmax()]} shows no light; drop the row")
    return powers[measured], outputs[measured]


def read_states(path: PathLike, stage: InputStage, design_um: float) -> Probes:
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
