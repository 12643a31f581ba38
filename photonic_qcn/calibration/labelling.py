"""Class powers from rows of measured output powers."""

import numpy as np

from photonic_qcn.calibration.power_columns import output_powers, require_in_range
from photonic_qcn.chip.device import Chip
from photonic_qcn.files.table import Table
from photonic_qcn.solver.arrays import Real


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
