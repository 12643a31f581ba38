"""Parsing a lab's units: dBm, dB, watts and photocurrents, overrange codes, and wavelengths.

Every reader of measured powers calls `linear_powers`, once, and nothing converts them again. A unit
that a file states is obeyed, one that the numbers make plain is assumed and noted, and any other is
asked for.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.files.table import Table
from photonic_qcn.solver.arrays import Real

POWER_UNITS = "pW to W, dBm, dB, loss (in dB, of either sign), counts, pA to A, mV, V or linear"
UNIT_STEP = 200.0  # a port or a row this far from the rest is in another unit, or dark

_OVERRANGE = 1e30  # meters write 9.9e37 for a reading out of their range
_MOST_DECIBELS = 100.0  # 10 MW: a larger number is a code, or not in decibels
_PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "µ": 1e-6, "m": 1e-3, "": 1.0}
_OPTICAL_UM = (0.2, 20.0)  # spans under 1,000, so that the size tells nm from µm
_UM_PER = {"nm": 1e-3, "um": 1.0, "m": 1e6, "pm": 1e-6, "mm": 1e3, "cm": 1e4, "å": 1e-4}
_LIGHT_M_PER_S = 299_792_458  # exact; importing SciPy for it would slow `predict` by a quarter
_HZ_PER = {"thz": 1e12, "ghz": 1e9, "hz": 1.0, "mhz": 1e6, "khz": 1e3}
_HZ_PER |= dict.fromkeys(("cm1", "1/cm"), 100 * _LIGHT_M_PER_S)
_OTHER_UNITS = re.compile(r"[fpnum]?s|sec|ps/nm|deg|degrees?|°|rad|radians?|°c|degc|k")
_SPELLINGS = {
    r"microns?$": "um",
    "micro": "u",
    "milli": "m",
    "nano": "n",
    "pico": "p",
    r"met(er|re)s?": "m",
    r"watts?": "w",
    r"amp(ere)?s?$": "a",
    r"volts?": "v",
    r"angstroms?": "å",
}
_LASER = re.compile(r"laser power\W*?(-?\d+(?:\.\d+)?)\s*dBm", re.I)
_LOSS = re.compile(r"loss|attenuation|(?<![a-z])il(?![a-z])", re.I)
_TRANSMISSION = re.compile(r"trans|gain|power|(?<![a-z])[st]\d*(?![a-z])", re.I)
_TITLED = re.compile(
    r"\b(?:units?|powers?|(?:photo)?currents?|(?P<loss>loss(?:es)?))\b\W*(?:in\W+)?"
    r"(?P<unit>dBm|dB|[fpnuµμm]?[WA]|counts|cps|loss)\b(?!/)",
    re.I,
)


class UnclearUnit(ValueError):
    """Readings whose unit must be stated."""


@dataclass(frozen=True)
class PowerUnit:
    """A unit in which a detector is read.

    Attributes:
        name: As messages spell it.
        linear_name: Of the linear powers that it gives; "" for a plain ratio.
        mw_per_linear: Their size in mW. A photocurrent is taken at 1 A/W, and a ratio of 1 mW.
        decibels: Whether readings are 10 log10 of those powers.
        either_sign: Whether instruments differ in its sign, as for a loss or a photocurrent.
        optical: Whether it gives the light's true level, and not only ratios between readings.
    """

    name: str
    linear_name: str
    mw_per_linear: float = 1.0
    decibels: bool = False
    either_sign: bool = False
    optical: bool = False


DBM = PowerUnit("dBm", "mW", decibels=True, optical=True)
DB = PowerUnit("dB", "", decibels=True, optical=True)
LOSS = PowerUnit("loss", "", decibels=True, either_sign=True, optical=True)
LINEAR = PowerUnit("linear", "")
_COUNTS = PowerUnit("counts", "counts")
_POWER_UNITS = {
    f"{prefix.replace('µ', 'u')}{base.lower()}": PowerUnit(
        prefix + base, prefix + base, 1e3 * size, either_sign=base != "W", optical=base == "W"
    )
    for prefix, size in _PREFIXES.items()
    for base in "WAV"
}
_POWER_UNITS |= {"dbm": DBM, "dbmw": DBM, "dbm/nm": DBM, "db": DB}
_POWER_UNITS |= {"dbw": PowerUnit("dBW", "W", 1e3, decibels=True, optical=True)}
_POWER_UNITS |= {"%": PowerUnit("%", "%", 0.01), "kcps": PowerUnit("kcps", "kcps", 1e3)}
_POWER_UNITS |= dict.fromkeys(("counts", "count", "cts", "cps", "counts/s"), _COUNTS)
_POWER_UNITS |= dict.fromkeys(("linear", "lin", "au", "arb", "arbunits"), LINEAR)
_POWER_UNITS |= dict.fromkeys(("loss", "lossdb", "dbloss", "il", "ildb", "insertionlossdb"), LOSS)


@dataclass(frozen=True)
class Powers:
    """Readings as linear powers.

    Attributes:
        values: In `unit.linear_name`, shaped as the readings. NaN is missing or out of range.
        overrange: Where the meter gave a code in place of a reading.
        notes: What was assumed.
    """

    values: Real
    unit: PowerUnit
    overrange: NDArray[np.bool_]
    notes: tuple[str, ...]

    @property
    def milliwatts(self) -> Real:
        return self.values * self.unit.mw_per_linear


def decibels_to_linear(decibels: Real) -> Real:
    """dBm as mW, or dB as a ratio."""
    return 10 ** (decibels / 10)


def laser_power_mw(title: str) -> float | None:
    """The laser's power, if a file's title states it in dBm."""
    match = _LASER.search(title)
    return float(decibels_to_linear(np.array(match[1], float))) if match else None


def meter_readings(table: Table, names: list[str]) -> Real:
    """(S, len(names)) numbers. NaN is missing, and −inf is no light, from a meter in dBm."""
    cells = table.frame[names]
    dark = cells.isin([-np.inf, "-inf", "-Inf", "-INF", "−inf", "-Infinity", "-∞"]).to_numpy()
    blanked = replace(table, frame=cells.mask(dark))
    return np.where(dark, -np.inf, blanked.numbers(names, allow_missing=True))


def power_unit(text: str, where: str) -> PowerUnit:
    """The unit that `text` spells. `where` says who gave it, for the error."""
    if (key := _key(text)) not in _POWER_UNITS:
        raise ValueError(f"{where} gives the unit {text!r}; use {POWER_UNITS}")
    return _POWER_UNITS[key]


def is_unit(text: str) -> bool:
    """Whether `text` spells a unit of any quantity that a sweep holds."""
    return is_power_unit(text) or is_axis_unit(text) or bool(_OTHER_UNITS.fullmatch(_key(text)))


def is_power_unit(text: str) -> bool:
    return _key(text) in _POWER_UNITS


def is_axis_unit(text: str) -> bool:
    return _key(text) in _UM_PER or _key(text) in _HZ_PER


def split_unit(heading: str) -> tuple[str, str]:
    """A heading such as "Power (dBm)" or "out_0_pW", as its name and its unit or ""."""
    for match in reversed(list(re.finditer(r"[(\[]([^()\[\]]+)[)\]]", heading))):
        if is_unit(match[1]):
            return (heading[: match.start()] + heading[match.end() :]).strip(" _"), match[1]
    ending = re.fullmatch(r"(.*?)[\s_/,]*(dBm?)|(.*[^\s_/,])[\s_/,]+([^\s_/,]+)", heading, re.I)
    if not ending:
        is_bare_unit = len(heading) > 1 and is_unit(heading)
        return ("", heading) if is_bare_unit else (heading, "")
    name, unit = ending[1] or ending[3] or "", ending[2] or ending[4]
    # "Port A" and "pol_s" name ports, and "Insertion loss" a quantity.
    is_letter = len(unit) == 1 and unit not in "Wwm%"
    is_electrical = unit in "AV" and re.search(r"(\d|current|voltage)$", name, re.I)
    if not is_unit(unit) or _LOSS.fullmatch(unit) or (is_letter and not is_electrical):
        return heading, ""
    return name, unit


def unit_in_heading(heading: str) -> PowerUnit | None:
    """The power unit that a heading states. A loss is in dB unless it says otherwise."""
    name, text = split_unit(heading)
    unit = _POWER_UNITS.get(_key(text))
    return LOSS if unit in (None, DB) and _LOSS.search(name) else unit


def unit_in_title(title: str) -> PowerUnit | None:
    """The readings' unit as a title states it. The laser's own unit says nothing of them."""
    readings = re.sub(r"(?i)(laser|source|input|drive|bias|heater)\W+(power|current)", "", title)
    if not (match := _TITLED.search(readings)):
        return None
    unit = _POWER_UNITS[_key(match["unit"])]
    return LOSS if match["loss"] and unit == DB else unit


def agreed_unit(stated: set[PowerUnit], source: str) -> PowerUnit | None:
    """The one unit that a file and its user state between them."""
    if LOSS in stated:
        stated = stated - {DB}
    if len(stated) > 1:
        names = " and ".join(sorted(unit.name for unit in stated))
        raise ValueError(f"{source} has mixed units ({names}); give every output in one")
    return next(iter(stated), None)


def _apparent_unit(readings: Real) -> PowerUnit | None:
    """`DBM` or `LINEAR`, whichever the numbers make plain; None if they make neither plain.

    Linear powers are positive, but for a small dark offset. Powers in dBm are mostly negative, and
    so are the currents of a reverse-biased photodiode, which differ by crowding towards zero.
    """
    values = readings[np.abs(readings) <= _OVERRANGE]
    if not values.size or np.mean(_far_below_zero(values)) <= 0.3:
        return LINEAR
    highest, depth = values.max(), -values.min()
    if depth < 1:
        return LINEAR if highest > 0.2 * depth else None
    if np.median(values) < -1.2 * _MOST_DECIBELS:
        return None
    near_zero = np.abs(values) < 0.03 * min(depth, _MOST_DECIBELS)
    crosses_zero = highest > 0.05 * depth
    return DBM if crosses_zero or near_zero.mean() < 0.02 else None


def apparent_units(series: dict[str, Real]) -> dict[str, PowerUnit | None]:
    """The unit of each unlabelled channel, or None. An unlit one is judged beside the others."""
    own = {name: _apparent_unit(values) for name, values in series.items()}
    if DBM in own.values():
        return {
            name: DBM if unit == DBM or not np.isfinite(series[name]).any() else None
            for name, unit in own.items()
        }
    shared = _apparent_unit(np.concatenate([np.empty(0), *series.values()]))
    return {name: shared if np.isfinite(series[name]).any() else LINEAR for name in series}


def linear_powers(
    readings: Real,
    source: str,
    *,
    stated: PowerUnit | None = None,
    given: PowerUnit | None = None,
    heading: str = "",
) -> Powers:
    """Turn readings that share one unit into linear powers.

    Args:
        readings: Any shape. NaN is missing, and −inf is no light from a meter in decibels.
        source: How messages name them.
        stated: The unit that the file states.
        given: The unit that the user gives. It must not contradict the file.
        heading: Their name in the file, which may say that decibels are not a loss.

    Raises:
        UnclearUnit: If the numbers could be read in two ways.
    """
    overrange = (np.abs(readings) > _OVERRANGE) & (readings != -np.inf)
    values = np.where(overrange, np.nan, readings)
    finite, apparent = values[np.isfinite(values)], _apparent_unit(values)
    unit, notes = agreed_unit({one for one in (stated, given) if one}, source), []
    if unit is None:
        if apparent is None:
            raise unclear_unit(finite, source)
        unit = apparent
        if unit == DBM:
            notes.append("The powers are mostly negative, so they were read as dBm.")
    elif apparent == DBM and not (unit.decibels or unit.either_sign):
        raise ValueError(
            f"{source} is said to be in {unit.name}, but most of its powers are negative, so "
            "they look like dBm read as a linear unit; give the unit as dBm"
        )

    mostly_positive = finite.size > 0 and np.median(finite) > 0
    if unit == DB and mostly_positive and not (given or _TRANSMISSION.search(heading)):
        raise UnclearUnit(
            f"{source} is mostly above 0 dB, so it could be a loss or a power; give the unit as "
            "loss if a larger number is less light, or as dB if it is more"
        )
    # A chip gives no gain, and a detector no negative light: that settles either sign.
    if unit == LOSS and finite.sum() > 0:
        values = -np.where(values == -np.inf, np.inf, values)
    elif unit.either_sign and not unit.decibels and finite.sum() < 0:
        values = -values
        notes.append(f"The readings in {unit.name} are negative, so their sign was reversed.")

    if unit.decibels:
        codes = values > _MOST_DECIBELS
        if not _are_few(codes):
            raise ValueError(
                f"{source} has a power of {np.nanmax(values):g} {unit.name}; check the unit"
            )
        overrange |= codes
        values = decibels_to_linear(np.where(codes, np.nan, values))
    else:
        overrange |= np.isinf(values)
    return Powers(np.where(overrange, np.nan, values), unit, overrange, tuple(notes))


def unclear_unit(readings: Real, source: str) -> UnclearUnit:
    """The error that asks for the unit of some readings."""
    values = readings[np.abs(readings) <= _OVERRANGE]
    return UnclearUnit(
        f"{source} states no unit, and readings from {values.min():.3g} to {values.max():.3g} "
        f"could be dBm, a photocurrent or a dark offset; give the unit: {POWER_UNITS}"
    )


def require_one_unit(readings: Real, source: str, rows: list[str], columns: list[str]) -> None:
    """Refuse a table (S, N) of which one row or column looks like dBm and another does not."""
    filled = np.abs(readings) <= _OVERRANGE
    values = np.where(filled, readings, 0)
    negative = _far_below_zero(values) & (values < -1)
    for axis, what, labels in ((0, "column", columns), (1, "row", rows)):
        counts = filled.sum(axis)
        logarithmic = (counts > 2) & (negative.sum(axis) > 0.8 * counts)
        linear = (counts > 2) & ~(values < 0).any(axis)
        # Powers in dBm can be above zero too, but not throughout while others are far below.
        if logarithmic.any() and linear.any():
            raise ValueError(
                f"{source} has mixed units: {what} {labels[logarithmic.argmax()]} looks like dBm "
                f"and {what} {labels[linear.argmax()]} does not; give every output in one unit, "
                "or state it if all are dBm"
            )


def stray_readings(powers: Real) -> NDArray[np.bool_]:
    """(S, N) the odd linear power that is far above any row's total: a meter's code, not light."""
    sizes = np.abs(np.nan_to_num(powers))
    totals = sizes.sum(axis=1)
    if not totals.any():
        return np.zeros(powers.shape, bool)
    stray = sizes > UNIT_STEP * np.quantile(totals[totals > 0], 0.6)
    return stray & _are_few(stray)


def is_prefix_apart(ratio: float) -> bool:
    """Whether a small ratio is about that between two prefixes, such as µW and mW."""
    return bool(np.abs(np.log10(ratio / np.array([1e-3, 1e-6, 1e-9]))).min() < 0.6)


def mixed_units(source: str, port: int, ratio: float) -> ValueError:
    """The error for an output whose gain only another unit explains."""
    return ValueError(
        f"{source} seems to have mixed units: out_{port} reads {ratio:.2g} times what the "
        "other outputs do; give every output in one unit"
    )


def in_other_units(powers: Real) -> Iterator[tuple[PowerUnit, Real]]:
    """What powers that were taken as linear would be, in each other unit that they could be in."""
    if np.nanmax(powers) - np.nanmin(powers) > 3 and np.nanmax(powers) < _MOST_DECIBELS:
        for unit in (DBM, LOSS):
            yield unit, linear_powers(powers, "the table", given=unit).values


def wavelengths_um(values: Real, heading: str, source: str) -> Real:
    """From wavelengths or frequencies, in the heading's unit or the one their size shows."""
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{source} has a wavelength that is missing or not positive; correct it")
    in_each_unit = {unit: values * size for unit, size in _UM_PER.items()}
    frequencies = {unit: 1e6 * _LIGHT_M_PER_S / (values * size) for unit, size in _HZ_PER.items()}
    name, unit = split_unit(heading)
    if is_axis_unit(unit):
        readings = [(in_each_unit | frequencies)[_key(unit)]]
    elif re.search(r"freq|^(f|nu|ν)$", name, re.I):
        readings = [frequencies[unit] for unit in ("thz", "ghz", "mhz", "hz")]
    else:
        readings = [in_each_unit[unit] for unit in ("nm", "um", "m", "pm")] + [frequencies["hz"]]
    for reading in readings:
        if _OPTICAL_UM[0] <= np.median(reading) <= _OPTICAL_UM[1]:
            return reading
    raise ValueError(
        f"{source}: {heading!r} runs from {values.min():g} to {values.max():g}, which is not light "
        f"of {_OPTICAL_UM[0]:g} to {_OPTICAL_UM[1]:g} µm; check the unit in its name"
    )


def _key(text: str) -> str:
    """A unit's spelling without its case, spaces and brackets, and with u for micro."""
    key = re.sub(r"[\s_.^()\[\]−-]", "", normalize("NFKC", text).casefold()).replace("μ", "u")
    for spelling, symbol in _SPELLINGS.items():
        key = re.sub(spelling, symbol, key)
    return key


def _far_below_zero(values: Real) -> NDArray[np.bool_]:
    """Further below than subtracting a dark reading leaves them."""
    return values < -0.2 * max(values.max(), 0)


def _are_few(chosen: NDArray[np.bool_]) -> bool:
    return bool(chosen.sum() <= 1 + 0.02 * chosen.size)
