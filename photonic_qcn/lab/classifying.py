"""Classifying on the bench: the settings for rows of features, and labels from what was read."""

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn import lazy
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import Drive, InputStage, chip_fingerprint, load_stage
from photonic_qcn.files.table import Table, listed_lines
from photonic_qcn.lab.heater_table import (
    drives_within_ratings,
    has_heater_drives,
    heater_columns,
    heater_powers,
)
from photonic_qcn.lab.probe_table import (
    blank_powers,
    label_column,
    output_columns,
    output_powers,
    probes_in,
    require_in_range,
)
from photonic_qcn.solver.arrays import Complex, Numbers, Real

UNCALIBRATED = "uncalibrated"
# A row's misfit is about 0.03 from noise, 0.1 after a drift, and 0.6 on another die.
ANOTHER_DIE_MISFIT = 0.3
_USUAL_MISFIT = 0.04  # for a calibration that did not record its own
_DRIFT_RATIO = 1.6  # of the misfit to the calibration's own
_BENCH_COLUMN = re.compile(
    r"(out|output|in|amp|phase)[ _-]*\d|[MP]\d+[ _(]|total_mw$|wavelength_[nu]m$", re.IGNORECASE
)
_UNCHECKED = (
    "these readings come without their settings, so nothing shows whether they are from this die "
    "with its outputs in order; keep the columns of the settings beside them"
)
_MOST_FOREIGN = 0.1  # share of the rows; fewer are slips of the lab


def drawn_stage_near(chip: Chip, chip_file: Path) -> tuple[InputStage, str] | None:
    """The stage that was written beside a chip, under its name or its layout's, and that file."""
    own = chip_file.with_suffix(".stage.json")
    if own.is_file():
        return load_stage(own, chip), str(own)
    found = {}
    for path in sorted(chip_file.parent.glob("*.stage.json")):
        stage = load_stage(path)
        if stage.chip == chip_fingerprint(chip) and not stage.calibrated:
            found[str(path)] = stage
    if len({stage.inputs for stage in found.values()}) > 1:
        raise ValueError(
            f"{' and '.join(found)} are different dies of {chip_file}; copy the one on your bench "
            f"to {own}"
        )
    return next(((stage, name) for name, stage in found.items()), None)


def stage_of(
    chip: Chip, chip_file: Path | None = None, *, drive: Drive | None = None
) -> tuple[InputStage, str]:
    """A chip's own stage, the one beside its file, or the default die's; and which it is.

    A heater's power for π hardly depends on its length, and its resistance does. So the default
    die cannot stand in for a saved chip's under a `drive` by current or voltage.
    """
    chip_file = chip_file or chip.source
    if chip.as_built and chip.as_built.stage:
        return chip.as_built.stage, str(chip_file)
    if chip_file and (near := drawn_stage_near(chip, chip_file)):
        return near
    if chip_file and drive in ("current", "voltage"):
        raise ValueError(
            f"there is no {chip_file.with_suffix('.stage.json').name} beside {chip_file}, and "
            f"another die's {drive}s could burn its heaters out; copy the one that was written "
            "with the layout, or run export_chip() if there is no die yet"
        )
    return lazy.default_stage(chip), "the default die"


def stage_for_settings(
    chip: Chip, chip_file: Path, drive: Drive | None = None
) -> tuple[InputStage, str]:
    """As `stage_of`, so that no phase is corrected twice or never.

    A calibration without heaters runs from the light launched, so it takes in a facet die's routes.
    """
    stage, origin = stage_of(chip, chip_file, drive=drive)
    if (built := chip.as_built) is None or (stage.heaters and stage.calibrated):
        return stage, origin
    if stage.heaters:
        raise ValueError(
            f"{chip_file} was calibrated without heaters, and {origin} has them. If release 0.1.0 "
            f"fitted them, name that stage {chip_file.with_suffix('.stage.json')}. For inputs "
            "that you set yourself, run plan_probes() with X="
        )
    if _knows_phases(chip):
        return stage.replace(
            offsets_rad=0 * stage.offsets_rad, calibrated=built is not None
        ), origin
    return stage, origin


def _knows_phases(chip: Chip) -> bool:
    """Single inputs measure no phases, and leave the gains real."""
    gains = chip.as_built.input_gains if chip.as_built else np.zeros(0)
    return gains.size == 1 or bool(gains.imag.any())


def calibration_name(chip: Chip) -> str:
    """Names a chip's settings and read-out: its design's, or one calibration's."""
    arrays = [chip.input_matrix, chip.readout]
    if chip.as_built and (stage := chip.as_built.stage):
        arrays += [stage.offsets_rad, stage.pi_power_mw]
    numbers = np.concatenate([array.ravel() for array in arrays]).astype("<c16").round(9) + 0
    digest = hashlib.sha256(chip_fingerprint(chip).encode() + numbers.tobytes()).hexdigest()
    return f"{'die' if chip.as_built else 'design'}-{digest[:8]}"


def calibration_column(chip: Chip, n_rows: int) -> dict[str, ArrayLike]:
    return {"calibration": np.full(n_rows, calibration_name(chip))}


def row_settings(
    chip: Chip, stage: InputStage, rows: ArrayLike, labels: ArrayLike | None
) -> dict[str, Any]:
    """The columns that classify rows: each heater's phase and drive, or the light to launch."""
    states = chip.input_amplitudes(rows)
    columns: dict[str, Any] = {
        "row": np.arange(len(states)),
        "status": np.full(len(states), "calibrated" if stage.calibrated else UNCALIBRATED),
    }
    columns |= calibration_column(chip, len(states))
    if stage.heaters:
        phases, powers = stage.phases_rad(states).round(5), stage.powers_mw(states)
        columns |= {f"{name}_rad": c for name, c in zip(stage.heaters, phases.T, strict=True)}
        columns |= heater_columns(stage, drives_within_ratings(stage, powers))
        columns["total_mw"] = powers.sum(axis=1).round(2)
    else:
        columns |= launch_columns(stage.facet_amplitudes(states))
    return columns | output_columns(blank_powers(len(states), chip.n_guides)) | label_column(labels)


def is_bench_column(name: str) -> bool:
    """Whether a column holds a setting or a reading, and so is neither an id nor a label."""
    return bool(_BENCH_COLUMN.match(name))


def launch_columns(fields: Numbers) -> dict[str, Real]:
    """The columns of (S, L) light to launch at the facets."""
    columns = {}
    for number, field in enumerate(fields.T):
        columns[f"in{number}_amplitude"] = np.abs(field).round(6)
        columns[f"in{number}_rad"] = np.angle(field).round(5)
    return columns


def launches_in(table: Table, n_inputs: int) -> Complex | None:
    """(S, L) light that a table sets at the inputs, as `launch_columns` or as probes, if any."""
    if table.find("amp_0"):
        return probes_in(table, n_inputs)[0].amplitudes
    if not table.find("in0_amplitude"):
        return None
    sizes, phases = (
        table.numbers([f"in{number}_{part}" for number in range(n_inputs)])
        for part in ("amplitude", "rad")
    )
    return sizes * np.exp(1j * phases)


def measured_class_powers(chip: Chip, table: Table, unit: str | None = None) -> Real:
    """(S, C) `class_shares` of the `out_j` columns, unless they were set for another chip."""
    _require_own_settings(chip, table)
    outputs = output_powers(table, chip.n_guides, unit)
    powers, used = outputs.powers, chip.readout.any(axis=0)
    require_in_range(table, outputs.overrange & used)
    if (missing := np.isnan(powers) & used).any():
        row, port = np.argwhere(missing)[0]
        raise ValueError(
            f"{table.path}, row {table.lines[row]}: out_{port} is empty and the read-out needs it; "
            "fill it in or drop the row"
        )
    shares = class_shares(chip, powers)
    if (dark := np.isnan(shares).any(axis=1)).any():
        raise ValueError(
            f"{table.path}, row {table.lines[dark.argmax()]} shows no light, so it has no class; "
            "drop the row"
        )
    _table_against_calibration(chip, table, powers)
    return shares


def measurement_notes(chip: Chip, table: Table, unit: str | None = None) -> list[str]:
    """What was assumed in reading measured rows, and whether the die has drifted."""
    outputs = output_powers(table, chip.n_guides, unit)
    notes = list(outputs.notes)
    if table.find("status") and UNCALIBRATED in table.text("status", allow_missing=True):
        notes.append(
            "these settings were not calibrated, so on a fabricated die their labels mean little; "
            "measure the table of heater_probes(), or of plan_probes() for facets, and run "
            "calibrate()"
        )
    return [*notes, *_table_against_calibration(chip, table, outputs.powers)]


def class_shares(chip: Chip, powers: Real) -> Real:
    """(S, C) each class's share of the weighted light; the largest wins, and NaN is no light.

    The powers (S, N) may be in any unit and at any level. A calibration's background is taken off.
    """
    used = chip.readout.any(axis=0)
    powers = np.where(used, powers, 0)
    if chip.as_built and (background := chip.as_built.background) is not None:
        # Each row's total says how much was launched, whatever the unit.
        light = np.square(np.abs(chip.input_columns @ chip.input_matrix)).sum(axis=1)
        light /= np.square(np.abs(chip.input_matrix)).sum()
        launched = powers.sum(axis=1, keepdims=True) / (light + background)[used].sum()
        powers = powers - launched * background
    scores = powers @ chip.readout.T
    totals = scores.sum(axis=1, keepdims=True)
    return scores / np.where(totals > 0, totals, np.nan)


def misfits(expected: Real, measured: Real) -> Real:
    """(S,) the distance between rows of powers (S, N), each as amplitudes of unit norm."""
    seen = np.isfinite(expected + measured)
    first, second = (
        np.sqrt(light / light.sum(axis=1, keepdims=True).clip(1e-300))
        for light in (np.where(seen, powers, 0).clip(0) for powers in (expected, measured))
    )
    return np.linalg.norm(first - second, axis=1)


def against_calibration(
    chip: Chip, launched: Numbers, powers: Real, source: str, lines: np.ndarray
) -> list[str]:
    """Refuse readings (S, N) that are not the calibrated die's for the light launched (S, L).

    Returns:
        Warnings of a drift, or of single rows that miss.
    """
    built = chip.as_built
    assert built is not None
    expected = np.abs(launched @ chip.input_columns.T) ** 2
    if built.background is not None:
        expected += np.outer(np.sum(np.abs(launched) ** 2, axis=1), built.background)
    found = misfits(np.where(built.output_gains > 0, expected, np.nan), powers)
    usual, typical = built.misfit or _USUAL_MISFIT, float(np.median(found))
    foreign = found > max(ANOTHER_DIE_MISFIT, 3 * usual)
    has_heaters = bool(built.stage and built.stage.heaters)
    remedy = "calibrate it again"
    if has_heaters:
        remedy = "re-trim it: heater_probes() and calibrate(), each with retrim=True"
    if foreign.mean() > _MOST_FOREIGN and (foreign.sum() > 1 or len(found) == 1):
        raise ValueError(
            f"{source} does not show the die that was calibrated: {foreign.sum()} of its "
            f"{len(found)} rows ({listed_lines(lines[foreign])}) miss its expected outputs by "
            f"{np.median(found[foreign]):.2f}, against {usual:.2f} at calibration. They are from "
            f"another die, or its outputs are connected otherwise; if neither, {remedy}"
        )
    notes = []
    if foreign.any():
        notes.append(
            f"the outputs on {listed_lines(lines[foreign])} are unlike this die's for those "
            "settings, so their labels mean little; measure them again"
        )
    if typical > _DRIFT_RATIO * usual:
        notes.append(
            f"the die has drifted: its outputs miss the calibration by {typical:.3f}, against "
            f"{usual:.3f} when it was made, so labels near a tie may be wrong; {remedy}"
        )
    return notes


def _table_against_calibration(chip: Chip, table: Table, powers: Real) -> list[str]:
    if chip.as_built is None:
        return []
    launched, stage = None, chip.as_built.stage
    if has_heater_drives(table):
        if stage and stage.heaters:
            launched = stage.prepared(heater_powers(table, stage)[1])
    elif _knows_phases(chip):
        launched = launches_in(table, len(chip.input_guides))
    if launched is None:
        return [_UNCHECKED] if _knows_phases(chip) or (stage and stage.heaters) else []
    return against_calibration(chip, launched, powers, str(table.path), table.lines)


def _require_own_settings(chip: Chip, table: Table) -> None:
    own = calibration_name(chip)
    made_by = (
        set(table.text("calibration", allow_missing=True)) if table.find("calibration") else set()
    )
    if others := sorted(made_by - {own, ""}):
        raise ValueError(
            f"the rows of {table.path} were set for another chip or calibration, {others[0]}, and "
            f"this is {own}; give the file that their settings came from"
        )
    # Tables of release 0.1.0 say only whether they were set through fitted heaters.
    if not made_by and has_heater_drives(table) and table.find("status"):
        other = UNCALIBRATED if chip.as_built else "calibrated"
        if other in table.text("status", allow_missing=True):
            raise ValueError(
                f"the rows of {table.path} were set for another chip: they are marked {other}, "
                "and this chip is not; give the file that their settings came from"
            )
