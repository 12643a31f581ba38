"""Filling in a table of settings from the virtual lab, in place of a measurement."""

from collections.abc import Callable
from typing import Any

import numpy as np

from photonic_qcn.calibration.heaters_tables import has_heater_powers, heater_columns, heater_powers
from photonic_qcn.calibration.heaters_virtual import VirtualDie
from photonic_qcn.calibration.power_columns import output_columns
from photonic_qcn.calibration.readings import Probes, probes_in
from photonic_qcn.calibration.settings_table import launch_columns, launches_in
from photonic_qcn.calibration.virtual import VirtualLab
from photonic_qcn.files.table import Table
from photonic_qcn.layout.settings import InputStage
from photonic_qcn.solver.arrays import Real


def filled_in(
    lab: VirtualLab, settings: Table, drawn_stage: Callable[[], InputStage], seed: int
) -> dict[str, Any]:
    """The table's settings and labels, with simulated readings in mW.

    `drawn_stage` is called only for a table of heater powers, as it may have to draw a die.
    """
    n_inputs, noise = len(lab.input_gains), _noise(seed, len(settings))
    launched = settings.find("in0_amplitude") and not settings.find("amp_0")
    if has_heater_powers(settings):
        stage = drawn_stage()
        powers = heater_powers(settings, stage)
        columns, readings = heater_columns(stage, powers), heated_readings(lab, stage, powers, seed)
    elif launched:
        fields = launches_in(settings, n_inputs)
        columns, readings = launch_columns(fields), lab.measure(Probes(fields), noise)
    else:
        columns, readings = {}, lab.measure(probes_in(settings, n_inputs)[0], noise)
    if columns and not settings.find("amp_0"):
        columns |= output_columns(readings, "mW")
    else:
        columns |= probes_in(settings, n_inputs)[0].columns(readings, "mW")
    kept = (name for name in ("status", "label") if settings.find(name))
    return columns | {name: settings.text(name, allow_missing=True) for name in kept}


def heated_readings(lab: VirtualLab, stage: InputStage, powers_mw: Real, seed: int) -> Real:
    """(S, N) readings in mW, through the unknown heaters that go with a drawn stage and a seed."""
    return VirtualDie.in_lab(lab, stage, seed).measure(powers_mw, _noise(seed, len(powers_mw)))


def _noise(seed: int, n_rows: int) -> np.random.Generator:
    return np.random.default_rng([seed, n_rows])
