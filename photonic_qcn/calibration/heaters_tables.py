"""The tables of a heater calibration, and the settings for a list of states."""

from typing import Any

import numpy as np

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import read_table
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


def read_heater_probes(path: PathLike, stage: InputStage, n_guides: int) -> tuple[Real, Real]:
    """Heater powers from the columns M0_mw, …, and linear outputs from out_0, … or out_0_dbm, …."""
    table = read_table(path)
    powers = table.numbers([f"{name}_mw" for name in stage.heaters])
    if table.find("out_0_dbm"):
        return powers, 10 ** (table.numbers([f"out_{j}_dbm" for j in range(n_guides)]) / 10)
    return powers, table.numbers([f"out_{j}" for j in range(n_guides)])


def read_states(path: PathLike, n_inputs: int) -> Numbers:
    """(S, L) unit states from a probe table's columns amp_i and phase_i."""
    table = read_table(path)
    amplitudes, phases = (
        table.numbers([f"{name}_{i}" for i in range(n_inputs)]) for name in ("amp", "phase")
    )
    if not (norms := np.linalg.norm(amplitudes, axis=1, keepdims=True)).all():
        raise ValueError(f"{path}, row {table.lines[norms.argmin()]} has no light; drop the row")
    return amplitudes / norms * np.exp(1j * phases)
