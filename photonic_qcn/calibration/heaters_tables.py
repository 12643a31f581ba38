"""The heaters' columns of a table, and the probes that calibrate them."""

import numpy as np

from photonic_qcn.calibration.power_columns import output_powers, require_in_range
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, read_table
from photonic_qcn.layout.settings import InputStage
from photonic_qcn.solver.arrays import Real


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
