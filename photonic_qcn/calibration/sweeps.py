"""Wavelength sweeps as probe stations write them: CSV by rows or by columns, and MAT files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.calibration.power_columns import OVERRANGE, meter_readings, unit_in_title
from photonic_qcn.calibration.readings import in_micrometres
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import column_key, read_table
from photonic_qcn.files.text import checked_path, read_text
from photonic_qcn.solver.arrays import Real

_AXIS = re.compile(r"wavelength|lambda|λ|wl")
# A row of wavelengths ends in a number and is followed by a row that starts with a name.
_AXIS_ROW = re.compile(
    r'^[ "]*(?:wavelength|lambda)[^,;\t\n]*([,;\t]).*[,;\t][ "]*[-+.\de]*\d[ ",;\t]*\n'
    r'[\s",;]*[^\W\d]',
    re.I | re.M,
)
_LINEAR_MW = {"w": 1e3, "mw": 1.0, "uw": 1e-3, "μw": 1e-3, "nw": 1e-6}
_UNIT = re.compile(r"[\s_(\[/](d ?bm|d ?b|(?:[munμ] ?)?w) ?[)\]]?$")
_LASER = re.compile(r"laser power\W*?(-?\d+(?:\.\d+)?)\s*dBm", re.I)
_FLOOR_TIES = 10
_DARK_OFFSET = 0.01  # a trace less far below zero is an unlit detector in mW, not 1 mW in dBm


@dataclass(frozen=True)
class Sweep:
    """One sweep of W wavelengths, in rising order, on some detectors.

    Attributes:
        channels: Each detector's (W,) powers in mW, by its name; NaN is missing.
        laser_mw: The laser's power, if the file says.
        aligned: False if the file says that the fibres' fine alignment failed.
    """

    path: Path
    wavelengths_um: Real
    channels: dict[str, Real]
    laser_mw: float | None = None
    aligned: bool = True

    def channel(self, name: str | int) -> Real:
        """A detector by its name, with or without its unit, or by its number (from 1)."""
        wanted = column_key(str(name))
        for matches in (
            [key for key in self.channels if column_key(key) == wanted],
            [key for key in self.channels if column_key(_name_and_unit(key)[0]) == wanted],
            [key for key in self.channels if re.findall(r"\d+", key) == [wanted]],
        ):
            if len(matches) == 1:
                return self.channels[matches[0]]
        raise ValueError(f"{self.path} has no channel {name!r}; it has {', '.join(self.channels)}")

    def at_floor(self, name: str | int) -> NDArray[np.bool_]:
        """(W,) where the detector was clipped at its lowest value."""
        powers = self.channel(name)
        lowest = powers == np.nanmin(powers)
        return lowest & (lowest.sum() >= _FLOOR_TIES)

    def window(self, centre_um: float, half_width_um: float, most: int) -> Real:
        """Evenly spaced wavelengths of the sweep, about a centre that it must cover."""
        at = self.wavelengths_um
        inside = at[np.abs(at - centre_um) <= half_width_um + 1e-9]
        if not at[0] - 1e-9 <= centre_um <= at[-1] + 1e-9 or not inside.size:
            raise ValueError(
                f"{self.path} covers {1e3 * at[0]:g} to {1e3 * at[-1]:g} nm, not "
                f"{1e3 * centre_um:g}; give a wavelength inside that"
            )
        return inside[np.unique(np.linspace(0, len(inside) - 1, most).round().astype(int))]

    def require_readings(self, name: str | int, centre_um: float, half_width_um: float) -> None:
        """Refuse a band that the sweep does not cover, or in which a channel is empty."""
        self.window(centre_um, half_width_um, 1)
        if np.isnan(self.mean_near(name, np.array([centre_um]), half_width_um)).any():
            raise ValueError(
                f"{self.path} has no reading of channel {name!r} near {1e3 * centre_um:g} nm; "
                "check the manifest's channel, or measure it again"
            )

    def mean_near(self, name: str | int, centres_um: Real, half_width_um: float) -> Real:
        """A channel's mean about each centre; NaN where the sweep has no point that near."""
        powers = self.channel(name)
        seen, reach = np.isfinite(powers), half_width_um + 1e-9
        at, sums = self.wavelengths_um[seen], np.r_[0, np.cumsum(powers[seen])]
        first, last = (
            np.searchsorted(at, centres_um - reach),
            np.searchsorted(at, centres_um + reach),
        )
        return np.where(last > first, (sums[last] - sums[first]) / (last - first).clip(1), np.nan)


def laser_powers(sweeps: Sequence[Sweep]) -> list[float]:
    """What to divide sweeps by to compare them. Unless all state their laser's power, it is 1."""
    known = all(sweep.laser_mw for sweep in sweeps)
    return [sweep.laser_mw if known and sweep.laser_mw else 1.0 for sweep in sweeps]


def read_sweep(path: PathLike) -> Sweep:
    """Read a sweep. Wavelengths may be in nm, µm or metres, and powers in dBm unless named."""
    path, header = checked_path(path), ""
    if path.suffix.lower() == ".mat":
        series = _mat_series(path)
    elif path.suffix.lower() in (".xlsx", ".xlsm") or not (
        row := _AXIS_ROW.search(text := "\n".join(read_text(path).splitlines()))
    ):
        table = read_table(path)
        names = [name for name in table.columns if name and table.is_numeric(name)]
        series = dict(zip(names, meter_readings(table, names).T, strict=True))
        header = "\n".join(map(" ".join, table.title))
    else:
        header, series = text[: row.start()], _row_series(path, text, row.start(), row[1])

    axis = next((name for name in series if _AXIS.match(column_key(name))), None)
    if axis is None:
        raise ValueError(f"{path} is not a wavelength sweep: nothing in it is named wavelength")
    wavelengths = series.pop(axis)
    channels = {
        name: values for name, values in series.items() if values.shape == wavelengths.shape
    }
    if not channels or len(wavelengths) < 2:
        raise ValueError(f"{path} has no channel with one power per wavelength; export it again")
    if not (np.isfinite(wavelengths) & (wavelengths > 0)).all():
        raise ValueError(f"{path} has a wavelength that is missing or not positive; correct it")
    order, laser = np.argsort(wavelengths), _LASER.search(header)
    stated = normalize("NFKC", unit_in_title(header)).casefold()
    return Sweep(
        path,
        in_micrometres(wavelengths[order]),
        {
            name: _milliwatts(values[order], _name_and_unit(name)[1] or stated)
            for name, values in channels.items()
        },
        10 ** (float(laser[1]) / 10) if laser else None,
        not re.search(r"fine align:\W*fail", header, re.I),
    )


def _name_and_unit(text: str) -> tuple[str, str]:
    """A channel's name without its unit, and that unit in lower case or ""."""
    text = normalize("NFKC", text).casefold()
    match = _UNIT.search(text)
    return (text[: match.start()], match[1].replace(" ", "")) if match else (text, "")


def _milliwatts(values: Real, unit: str) -> Real:
    values = np.where((np.abs(values) > OVERRANGE) & (values != -np.inf), np.nan, values)
    if unit in _LINEAR_MW:
        return values * _LINEAR_MW[unit]
    # Light that has crossed a chip is below 1 mW, so a trace in dBm is mostly far below zero.
    finite = values[np.isfinite(values)]
    in_decibels = unit in ("dbm", "db") or (
        finite.size and np.median(finite) < -max(0.2 * finite.max(), _DARK_OFFSET)
    )
    return 10 ** (values.clip(max=100) / 10) if in_decibels else values


def _row_series(path: Path, text: str, start: int, delimiter: str) -> dict[str, Real]:
    """One row per quantity, each starting with its name."""
    series: dict[str, Real] = {}
    for number, line in enumerate(text[start:].splitlines(), len(text[:start].splitlines()) + 1):
        line = line.replace('"', "").replace("−", "-").strip().rstrip(delimiter + " ")
        name, _, cells = line.partition(delimiter)
        if not cells or name.startswith("#"):
            continue
        if delimiter != ",":
            cells = cells.replace(",", ".")
        try:
            values = np.array([cell.strip() or "nan" for cell in cells.split(delimiter)], float)
        except ValueError as error:
            raise ValueError(f"{path}, row {number}: {str(error)[:70]}; correct it") from None
        if series and len(values) != len(first := next(iter(series.values()))):
            raise ValueError(
                f"{path}, row {number} has {len(values)} values for {len(first)} wavelengths, so "
                "the file is cut short; export it again"
            )
        if name.strip() in series:
            raise ValueError(f"{path} has two rows named {name!r}; keep one sweep to a file")
        series[name.strip()] = values
    return series


def _mat_series(path: Path) -> dict[str, Real]:
    from scipy.io import loadmat

    try:
        content = loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise ValueError(f"{path} is a MAT 7.3 file; save it with MATLAB's -v7 option") from None
    except Exception as error:  # a damaged file fails in many ways inside the parser
        raise ValueError(f"{path} is not a readable MAT file ({error}); export it again") from None
    series = {}
    for name, values in _arrays(content):
        if values.ndim == 1:
            series["channel_1" if name == "power" else name] = values
        else:
            columns = values.T if values.shape[0] > values.shape[1] else values
            series |= {f"channel_{number}": column for number, column in enumerate(columns, 1)}
    return series


def _arrays(struct: Mapping[str, Any]) -> Iterator[tuple[str, Real]]:
    for name, value in struct.items():
        if isinstance(value, Mapping):
            yield from _arrays(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fiu" and value.ndim in (1, 2):
            yield name, value.astype(float)
