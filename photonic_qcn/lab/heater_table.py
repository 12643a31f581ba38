"""Tables of an input stage's settings, and of the powers read for them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, read_table
from photonic_qcn.lab.probe_table import (
    SAME_WAVELENGTH_UM,
    Probes,
    blank_powers,
    label_column,
    output_columns,
    output_powers,
    probes_in,
    require_in_range,
)
from photonic_qcn.solver.arrays import Complex, Numbers, Real

_UNCALIBRATED = "uncalibrated"


def heater_columns(stage: InputStage, powers_mw: Real) -> dict[str, Real]:
    return {f"{name}_mw": column for name, column in zip(stage.heaters, powers_mw.T, strict=True)}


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
    path: PathLike,
    stage: InputStage,
    n_guides: int,
    unit: str | None = None,
    *,
    delimiter: str | None = None,
    header_row: int | None = None,
) -> tuple[Real, Real]:
    """Heater powers and linear outputs of the rows that have been measured."""
    table = read_table(path, delimiter=delimiter, header_row=header_row)
    powers, read = heater_powers(table, stage), output_powers(table, n_guides, unit)
    require_in_range(table, read.overrange)
    outputs = read.powers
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
            "are not what reached the array; run fit_heaters(), give the result to "
            "probe_settings() as stage=, and measure that table"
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
            "use the default plan of plan_probes()"
        )
    return Probes(probes.amplitudes / norms, at)


def measured_class_powers(chip: Chip, table: Table, unit: str | None = None) -> Real:
    """(S, C) each class's share of the weighted light in the `out_j` columns; the largest wins.

    The powers may be in any unit and at any level. A calibrated chip's background is taken off.
    """
    outputs = output_powers(table, chip.n_guides, unit)
    powers, used = outputs.powers, chip.readout.any(axis=0)
    require_in_range(table, outputs.overrange & used)
    if (missing := np.isnan(powers) & used).any():
        row, port = np.argwhere(missing)[0]
        raise ValueError(
            f"{table.path}, row {table.lines[row]}: out_{port} is empty and the read-out needs it; "
            "fill it in or drop the row"
        )
    powers = np.where(used, powers, 0)
    if chip.as_built and (background := chip.as_built.background) is not None:
        # Each row's total says how much was launched, whatever the unit.
        light = np.square(np.abs(chip.input_columns @ chip.input_matrix)).sum(axis=1)
        light /= np.square(np.abs(chip.input_matrix)).sum()
        launched = powers.sum(axis=1, keepdims=True) / (light + background)[used].sum()
        powers = powers - launched * background
    scores = powers @ chip.readout.T
    if (dark := scores.sum(axis=1) <= 0).any():
        raise ValueError(
            f"{table.path}, row {table.lines[dark.argmax()]} shows no light, so it has no class; "
            "drop the row"
        )
    return scores / scores.sum(axis=1, keepdims=True)
