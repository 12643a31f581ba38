"""Tables of heater drives: a column for each heater, in mW, mA or V, and the powers read.

Inside the library a drive is always a power in mW. A current or a voltage stands for the power that
it would give at the heater's cold resistance; the fitted curvature takes up the difference.
"""

import re
from dataclasses import replace
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.input_stage import Drive, InputStage, Ratings
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table, column_key, listed, read_table
from photonic_qcn.lab.probe_table import Readings, output_powers, readings_of
from photonic_qcn.solver.arrays import Real

DRIVE_UNITS: dict[Drive, str] = {"power": "mW", "current": "mA", "voltage": "V"}

_HEATER = re.compile(r"([mp]\d+)/?(mw|w|ma|a|v|mv|ohms?|ω|kohms?|kω)")
# What each unit measures, and its size in mW, mA, V or Ω.
_UNITS = {
    "mw": ("power", 1.0),
    "w": ("power", 1e3),
    "ma": ("current", 1.0),
    "a": ("current", 1e3),
    "v": ("voltage", 1.0),
    "mv": ("voltage", 1e-3),
    **dict.fromkeys(("ohm", "ohms", "ω"), ("resistance", 1.0)),
    **dict.fromkeys(("kohm", "kohms", "kω"), ("resistance", 1e3)),
}
_DECIMALS = 4
_MOST_RESISTANCE_RATIO = 20  # to the drawn one; beyond it a heater is open or shorted
_MOST_OVER_RATING = 10  # a drive this far over its rating is in another unit


def ratings_of(stage: InputStage) -> Ratings:
    stage.require_heaters()
    if stage.ratings is None:
        raise ValueError("this input stage has no heater ratings; write it again by export_chip()")
    return stage.ratings


def on_bench(
    stage: InputStage,
    *,
    drive: Drive | None = None,
    resistances_ohm: ArrayLike | None = None,
    max_total_mw: float | None = None,
) -> InputStage:
    """The stage with a lab's kind of source, its measured resistances (H,) and its limit."""
    ratings = ratings_of(stage)
    if drive not in (None, *get_args(Drive)):
        raise ValueError(f"drive= is power, current or voltage, not {drive!r}")
    if stage.calibrated and drive not in (None, stage.drive):
        raise ValueError(
            f"these heaters were calibrated in {DRIVE_UNITS[stage.drive]}, and a filament's "
            f"resistance changes as it warms, so the calibration does not hold in "
            f"{DRIVE_UNITS[drive or stage.drive]}; keep to that unit, or calibrate again"
        )
    # A calibration is in terms of the resistances that it was made with.
    if resistances_ohm is not None and not stage.calibrated:
        measured = np.asarray(resistances_ohm, float)
        _require_sound(stage, measured)
        assumed = tuple(name for name in ratings.assumed if name != "resistance_ohm")
        ratings = ratings.replace(resistance_ohm=measured, assumed=assumed)
    if max_total_mw is not None:
        if not 0 < max_total_mw < np.inf:
            raise ValueError(f"max_total_mw must be above 0, got {max_total_mw:g}")
        ratings = ratings.replace(max_total_mw=max_total_mw)
    return stage.replace(drive=drive or stage.drive, ratings=ratings)


def _require_sound(stage: InputStage, measured_ohm: Real) -> None:
    drawn = ratings_of(stage).resistance_ohm
    if measured_ohm.shape != drawn.shape:
        raise ValueError(f"need a resistance for each of the heaters {', '.join(stage.heaters)}")
    ratios = measured_ohm / drawn
    if (odd := ~((ratios > 1 / _MOST_RESISTANCE_RATIO) & (ratios < _MOST_RESISTANCE_RATIO))).any():
        heater = int(odd.argmax())
        cause = "is open" if ratios[heater] > 1 else "is shorted"
        raise ValueError(
            f"heater {stage.heaters[heater]} measures {measured_ohm[heater]:.3g} Ω and was drawn "
            f"as about {drawn[heater]:.3g} Ω, so "
            + ("the unit is wrong" if odd.all() else f"it {cause}; check its bond and its wire")
        )


def read_resistances(path: PathLike, stage: InputStage) -> Real:
    """(H,) Ω from a table with the columns heater and resistance_ohm."""
    table = read_table(path, known_columns=("heater", "resistance_ohm"))
    names = [name.upper() for name in table.text("heater")]
    if sorted(names) != sorted(stage.heaters):
        raise ValueError(f"{path} must list each of the heaters {', '.join(stage.heaters)} once")
    column = table.find("resistance (ohm)") or table.find("resistance (Ω)") or "resistance_ohm"
    return table.numbers([column])[[names.index(name) for name in stage.heaters], 0]


def drives_within_ratings(stage: InputStage, powers_mw: Real) -> Real:
    """(S, H) in the stage's own unit, to four decimals. Powers beyond a rating are refused."""
    ratings = ratings_of(stage)
    if (over := powers_mw > ratings.limit_mw * (1 + 1e-9)).any():
        heater = int((powers_mw / ratings.limit_mw).max(axis=0).argmax())
        kind = "assumed rating" if "max_mw" in ratings.assumed else "rating"
        raise ValueError(
            f"{over.any(axis=1).sum()} of the {len(over)} rows need more than a heater's {kind}: "
            f"{stage.heaters[heater]} needs {powers_mw[:, heater].max():.0f} mW and may take "
            f"{ratings.limit_mw[heater]:.0f} mW; it is too weak for a full turn of phase"
        )
    totals = powers_mw.sum(axis=1)
    if ratings.max_total_mw and (over := totals > ratings.max_total_mw * (1 + 1e-9)).any():
        raise ValueError(
            f"{over.sum()} of the {len(over)} rows need more than the {ratings.max_total_mw:g} mW "
            f"allowed in all (rows {listed(np.flatnonzero(over))}); set max_total_mw= to "
            f"{np.ceil(totals.max()):.0f} or more, or leave those rows out"
        )
    drives = ratings.drives(powers_mw, stage.drive)
    rounded = drives.round(_DECIMALS)
    taken = ratings.powers_mw(rounded, stage.drive)
    is_over = (taken > ratings.limit_mw).any(axis=1)
    is_over |= taken.sum(axis=1) > (ratings.max_total_mw or np.inf)
    return np.where(is_over[:, None], np.floor(drives * 10**_DECIMALS) / 10**_DECIMALS, rounded)


def heater_columns(stage: InputStage, drives: Real) -> dict[str, Real]:
    """The columns M0_mw, … of drives (S, H); or M0_ma or M0_v, as the stage is driven."""
    unit = DRIVE_UNITS[stage.drive].lower()
    return {f"{name}_{unit}": column for name, column in zip(stage.heaters, drives.T, strict=True)}


def resistance_columns(stage: InputStage, n_rows: int) -> dict[str, Real]:
    """Measured resistances, as columns that carry them from the probes to the calibration."""
    if "resistance_ohm" in (ratings := ratings_of(stage)).assumed:
        return {}
    pairs = zip(stage.heaters, ratings.resistance_ohm, strict=True)
    return {f"{name}_ohm": np.full(n_rows, ohm) for name, ohm in pairs}


def has_heater_drives(table: Table) -> bool:
    return any("P0" in columns for kind, columns in _by_kind(table).items() if kind in DRIVE_UNITS)


def heater_powers(
    table: Table, stage: InputStage, drive: Drive | None = None
) -> tuple[InputStage, Real]:
    """The stage as the table drives it, and each row's powers (S, H) in mW.

    The drive is `drive`, a calibrated stage's own, or else the kind of the first heater column.
    Columns of resistance, or of both voltage and current, give the cold resistances.
    """
    ratings_of(stage)
    kinds = _by_kind(table)
    if not (offered := [kind for kind in kinds if kind != "resistance"]):
        raise ValueError(
            f"{table.path} has no heater columns such as M0_mw, M0_ma or M0_v; start from the "
            "table that heater_probes() gives"
        )

    def values(kind: str) -> Real:
        return _values(table, stage, kinds.get(kind, {}), kind)

    is_read_back = {"current", "voltage"} <= kinds.keys()
    if stage.calibrated and (stage.drive in kinds or is_read_back):
        drive = drive or stage.drive
    drive = drive or next(one for kind in offered for one in DRIVE_UNITS if one == kind)
    resistances = None
    if "resistance" in kinds:
        resistances = _one_each(values("resistance"))
    elif is_read_back:
        resistances = _cold_resistances(values("voltage"), values("current"))
    stage = on_bench(stage, drive=drive, resistances_ohm=resistances)

    if drive == "power" and drive not in kinds and is_read_back:
        drives = np.abs(values("voltage") * values("current"))
    else:
        drives = values(drive)
    if drive == "power" and (negative := (drives < 0).any(axis=1)).any():
        raise ValueError(
            f"{table.path}, row {table.lines[negative.argmax()]} has a negative heater power; "
            "give the power in mW"
        )
    ratings = ratings_of(stage)
    powers = ratings.powers_mw(drives, drive)
    if (wild := powers > _MOST_OVER_RATING * ratings.limit_mw).any():
        row, heater = np.argwhere(wild)[0]
        raise ValueError(
            f"{table.path}, row {table.lines[row]} drives {stage.heaters[heater]} with "
            f"{drives[row, heater]:g} {DRIVE_UNITS[drive]}, far over its rating; check the unit"
        )
    return stage, powers


def heater_readings(
    table: Table,
    stage: InputStage,
    n_outputs: int,
    design_um: float,
    *,
    unit: str | None = None,
    drive: Drive | None = None,
) -> tuple[InputStage, Readings]:
    """A filled-in heater table, and the stage as it was driven.

    The readings' amplitudes are what that stage would launch, which only a fit can put right.
    """
    outputs = output_powers(table, n_outputs, unit)
    # Rows that are still to be measured have no read-back either.
    measured = np.isfinite(outputs.powers).any(axis=1)
    stage, powers = heater_powers(replace(table, frame=table.frame[measured]), stage, drive)
    drives = np.zeros((len(table), len(stage.heaters)))
    drives[measured] = powers
    readings = readings_of(table, stage.prepared(drives), np.full(len(table), design_um), outputs)
    if len(_by_kind(table).keys() - {"resistance"}) > 1:
        readings = readings.noted(
            f"The drives are taken in {DRIVE_UNITS[stage.drive]}, and so will the settings be."
        )
    return stage, replace(readings, drives=drives)


def _by_kind(table: Table) -> dict[str, dict[str, tuple[str, float]]]:
    """For each quantity, in the table's order, each heater's column and its unit's size."""
    kinds: dict[str, dict[str, tuple[str, float]]] = {}
    for name in table.columns:
        if match := _HEATER.fullmatch(re.sub(r"[()\[\]]", "", column_key(name))):
            (kind, size), heater = _UNITS[match[2]], match[1].upper()
            if heater in (columns := kinds.setdefault(kind, {})):
                raise ValueError(
                    f"{table.path} has both {columns[heater][0]!r} and {name!r}; keep one"
                )
            columns[heater] = name, size
    return kinds


def _values(
    table: Table, stage: InputStage, columns: dict[str, tuple[str, float]], kind: str
) -> Real:
    """(S, H) one quantity of every heater."""
    if extra := [name for heater, (name, _) in columns.items() if heater not in stage.heaters]:
        raise ValueError(
            f"{table.path} has the column {extra[0]!r}, and the die's heaters are "
            f"{', '.join(stage.heaters)}; is the file from another chip?"
        )
    if missing := [heater for heater in stage.heaters if heater not in columns]:
        raise ValueError(
            f"{table.path} has no column for the {kind} of heater {listed(missing)}; give every "
            "heater in the same way, or check that the file is from this chip"
        )
    names, sizes = zip(*(columns[heater] for heater in stage.heaters), strict=True)
    return table.numbers(names, allow_missing=kind == "resistance") * sizes


def _one_each(resistances: Real) -> Real:
    """(H,) from columns (S, H) that may be filled in on one row only."""
    return np.ma.median(np.ma.masked_invalid(resistances), axis=0).filled(np.nan)


def _cold_resistances(volts: Real, milliamps: Real) -> Real:
    """(H,) each V/I, taken back along a straight line to no power."""
    found = []
    for v, i in zip(np.abs(volts.T), np.abs(milliamps.T).clip(1e-9), strict=True):
        driven = v >= 0.3 * v.max()  # a meter's offset spoils the ratio of small readings
        basis = np.c_[np.ones(len(v)), v * i][driven, : 1 + (driven.sum() > 4)]
        ohms = 1e3 * (v / i)[driven]
        cold, warm = np.linalg.lstsq(basis, ohms)[0][0], np.median(ohms)
        # An open heater takes no power, so it has no such line.
        found.append(cold if 0.5 * warm < cold < 1.5 * warm else warm)
    return np.array(found)
