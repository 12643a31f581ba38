"""Wavelength sweeps: one rule that finds the axis and the channels in any instrument's file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.files.atomic import PathLike, checked_path
from photonic_qcn.files.table import column_key, listed
from photonic_qcn.lab import units
from photonic_qcn.lab.containers import AXIS_WORDS, read_contents
from photonic_qcn.solver.arrays import Real

_AXIS = re.compile(AXIS_WORDS, re.I)
_POWER = re.compile(r"power|trans|loss|signal|intensity|current|counts", re.I)
_NOT_POWER = re.compile(
    r"time|index|temperature|delay|phase|dispersion|\b(pdl|pmd|temp|idx|step|point|sample|n|no)\b",
    re.I,
)
_REFERENCE = re.compile(r"(?<![a-z])ref(?![a-z])|reference|monitor|laser|dark|return", re.I)
_S_PARAMETER = re.compile(r"s(\d+(?=,)|\d),?(\d+)", re.I)
_FLOOR_TIES = 10  # so many equal lowest readings are not chance
_SAME_AXIS = 1e-4  # relative: a wavelength and its frequency, or one as set and as read
# A photodiode's floor lies near −60 dBm. Beside a lit channel, a higher one can be told too.
_FLOOR_MW, _HIGHEST_FLOOR_MW = 10**-5.5, 10**-4.5


@dataclass(frozen=True)
class Sweep:
    """One sweep of W wavelengths, in rising order, on some detectors.

    Attributes:
        channels: Each channel's (W,) powers in mW, by its name; NaN is missing. A ratio or a loss
            is taken of 1 mW, a photocurrent at 1 A/W, and counts as they are.
        laser_mw: The laser's power, if the file says.
        aligned: False if the file says that the fibres' fine alignment failed.
        power_units: The unit in which each channel was read.
        assumed: The channels whose unit the file does not state, and was told from their numbers.
        unread: The other series along the axis, each with the reason that it is not a channel.
        detectors: The names that are not of references, monitors, reflections or other quantities.
    """

    path: Path
    wavelengths_um: Real
    channels: dict[str, Real]
    laser_mw: float | None = None
    aligned: bool = True
    power_units: dict[str, units.PowerUnit] = field(default_factory=dict)
    assumed: tuple[str, ...] = ()
    unread: dict[str, str] = field(default_factory=dict)
    detectors: tuple[str, ...] = ()

    def channel(self, name: str | int) -> Real:
        """A channel by its name, with or without its unit, or a detector by its number.

        The number is the one in its name. Detectors whose names have none count from 1.
        """
        return self.channels[self.channel_name(name)]

    def channel_name(self, name: str | int) -> str:
        """The key in `channels` that a name or a number means."""
        names = [*self.channels, *self.unread]
        found = _named(names, str(name)) or _numbered(self.detectors, str(name))
        if found is None:
            raise ValueError(f"{self.path} has no channel {name!r}; it has {', '.join(names)}")
        if found in self.unread:
            raise ValueError(self.unread[found])
        return found

    def is_dark(self, name: str | int, centre_um: float, half_width_um: float) -> bool:
        """Whether a channel shows only its detector's floor in a band.

        It does if it is faint and also noisy or clipped, or if its noise is half its level.
        """
        name = self.channel_name(name)
        inside = np.abs(self.wavelengths_um - centre_um) <= half_width_um + 1e-9
        bands = {key: p[inside & np.isfinite(p)] for key, p in self.channels.items()}
        if (powers := bands[name]).size < 3:
            return False
        if (level := powers.mean()) <= 0:
            return True
        # Second differences leave out a smooth spectrum; the factor makes their median a sigma.
        noise = np.median(np.abs(np.diff(powers, 2))) / (0.6745 * np.sqrt(6)) / level
        is_clipped = np.mean(powers == powers.min()) > 0.5
        others = [bands[key].mean() for key in self.detectors if key in bands and bands[key].size]
        share = level / max([level, *others])
        if self.power_units[name].optical:
            is_faint = level < _FLOOR_MW or (level < _HIGHEST_FLOOR_MW and share < 1e-2)
        else:
            is_faint = share < 1e-3
        return bool(noise > 0.5 or (is_faint and (noise > 0.01 or is_clipped)))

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
        first, last = np.searchsorted(at, [centres_um - reach, centres_um + reach])
        return np.where(last > first, (sums[last] - sums[first]) / (last - first).clip(1), np.nan)


def laser_powers(sweeps: Sequence[Sweep]) -> list[float]:
    """What to divide sweeps by to compare them. Unless all state their laser's power, it is 1."""
    known = all(sweep.laser_mw for sweep in sweeps)
    return [sweep.laser_mw if known and sweep.laser_mw else 1.0 for sweep in sweeps]


def read_sweep(path: PathLike, *, axis: str | None = None, unit: str | None = None) -> Sweep:
    """Read a sweep from a table, or a MAT, HDF5, npz, JSON or Touchstone file.

    The axis is the longest series that is named as a wavelength or a frequency or, without one,
    an evenly stepped series of optical size. The channels are the powers of the same length.

    Args:
        axis: The name of the wavelengths or frequencies, if that rule does not find them.
        unit: Of the powers, if the file does not say: pW to W, dBm, dB, loss (in dB, of either
            sign), counts, pA to A, mV, V or linear.

    Returns:
        `wavelengths_um` (W,) in rising order, and `channels`, each with its (W,) powers in mW.

    Example:
        >>> from photonic_qcn.files.table import write_table
        >>> write_table("sweep.csv", {"wavelength_nm": [1549, 1551], "power_dBm": [-10, -20]})
        >>> pq.read_sweep("sweep.csv").channel("power").round(6).tolist()
        [0.1, 0.01]
    """
    path = checked_path(path)
    given = units.power_unit(unit, f"the reading of {path}") if unit else None
    contents = read_contents(path)
    wavelengths, axes = _axis(contents.series, axis, path)
    order = np.argsort(wavelengths, kind="stable")
    series = {
        name: values[order]
        for name, values in contents.series.items()
        if len(values) == len(order) and name not in axes and not _has_another_unit(name)
    }
    others = {name for name in series if _names_another_quantity(name)}
    if not series.keys() - others or len(order) < 2:
        raise ValueError(f"{path} has no channel with one power per wavelength; export it again")
    powers_named = [name for name in series if name not in others]
    detectors = [name for name in powers_named if not _is_reference(name)] or powers_named
    names = detectors + [n for n in series if n not in detectors and (given or n not in others)]

    titled = units.unit_in_title(contents.title)
    stated = {name: units.unit_in_heading(name) or titled for name in names}
    unlabelled = {name: series[name] for name in names if not (stated[name] or given)}
    stated |= (apparent := units.apparent_units(unlabelled))
    powers = {}
    unread = {
        name: f"{path}: {name!r} does not look like a power; if it is one, give its unit"
        for name in series
        if name not in names
    }
    for name in names:
        source = f"{path}, channel {name!r},"
        try:
            if name in apparent and apparent[name] is None:
                raise units.unclear_unit(series[name], source)
            powers[name] = units.linear_powers(
                series[name], source, stated=stated[name], given=given, heading=name
            )
        except ValueError as error:  # it matters only if the channel is used
            unread[name] = str(error)
    if not powers.keys() & detectors:
        raise ValueError(unread[detectors[0]])

    laser_mw = units.laser_power_mw(contents.title)
    if laser_mw and all(one.unit in (units.DB, units.LOSS) for one in powers.values()):
        laser_mw = 1.0  # a ratio has the laser's power divided out already
    return Sweep(
        path,
        wavelengths[order],
        {name: one.milliwatts for name, one in powers.items()},
        laser_mw,
        aligned=not re.search(r"fine align:\W*fail", contents.title, re.I),
        power_units={name: one.unit for name, one in powers.items()},
        assumed=tuple(name for name in apparent if name in powers),
        unread=unread,
        detectors=tuple(detectors),
    )


def _axis(series: dict[str, Real], wanted: str | None, path: Path) -> tuple[Real, set[str]]:
    """The wavelengths in µm, and the names of every series that is an axis and not a channel."""
    names = [name for name in series if _names_an_axis(name)]
    if not names:
        names = [name for name, values in series.items() if _looks_like_an_axis(values)]
    if wanted:
        if (name := _named(list(series), wanted)) is None:
            raise ValueError(f"{path} has no axis {wanted!r}; it has {listed(list(series))}")
        return units.wavelengths_um(series[name], name, str(path)), {name, *names}
    if not names:
        held = f"it holds {listed(list(series))}" if series else "it holds no series of numbers"
        raise ValueError(
            f"{path} is not a wavelength sweep: nothing in it is named or sized as a wavelength "
            f"or a frequency ({held}); name its axis"
        )

    lengths = {len(values) for name, values in series.items() if name not in names}
    length = max((len(series[name]) in lengths, len(series[name])) for name in names)[1]
    axes, faults = {}, []
    # A frequency column is usually worked out from the wavelengths, and rounded.
    for name in sorted(names, key=lambda name: "freq" in name.casefold()):
        if len(series[name]) == length:
            try:
                axes[name] = units.wavelengths_um(series[name], name, str(path))
            except ValueError as error:
                faults.append(error)
    if not axes:
        raise faults[0]
    axes = {name: values for name, values in axes.items() if np.ptp(values)} or axes
    first = next(iter(axes.values()))
    if not all(np.allclose(values, first, rtol=_SAME_AXIS, atol=0) for values in axes.values()):
        raise ValueError(f"{path} has the different axes {listed(list(axes))}; name its axis")
    return first, set(names)


def _names_an_axis(heading: str) -> bool:
    name, unit = units.split_unit(heading)
    name = name.rpartition("/")[2]
    is_optical_unit = units.is_axis_unit(unit) and unit.casefold() not in ("hz", "mm", "cm")
    return bool(_AXIS.search(name) or is_optical_unit) and not _POWER.search(name)


def _looks_like_an_axis(values: Real) -> bool:
    """Whether a series steps evenly over a band of visible or near-infrared light."""
    if len(values) < 3 or not (np.isfinite(values) & (values > 0)).all():
        return False
    steps, size = np.diff(values), np.median(values)
    is_even = np.mean(np.abs(steps - np.median(steps)) < 0.3 * np.abs(np.median(steps))) > 0.9
    is_optical = any(0.4 < size * um_per_unit < 3 for um_per_unit in (1e-6, 1e-3, 1, 1e6))
    return bool(is_even and (is_optical or 1e14 < size < 1e15) and values.max() < 2 * values.min())


def _has_another_unit(heading: str) -> bool:
    name, unit = units.split_unit(heading)
    is_rate = unit.casefold() == "hz"  # of counts
    return bool(unit) and not (units.is_power_unit(unit) or is_rate or _POWER.search(name))


def _names_another_quantity(heading: str) -> bool:
    name = units.split_unit(heading)[0].rpartition("/")[2].replace("_", " ")
    return bool(_NOT_POWER.search(name)) and not _POWER.search(name)


def _is_reference(heading: str) -> bool:
    """Whether a channel is a reference or a monitor, a reflection, or the backward way."""
    if match := _S_PARAMETER.fullmatch(units.split_unit(heading)[0]):
        return int(match[1]) <= int(match[2])
    return bool(_REFERENCE.search(heading))


def _named(headings: Sequence[str], wanted: str) -> str | None:
    """The one heading that `wanted` spells, with or without its unit and its outer groups."""
    key = column_key(wanted)
    for spellings in (headings, [units.split_unit(heading)[0] for heading in headings]):
        for whole in (True, False):
            matches = [
                heading
                for heading, spelling in zip(headings, spellings, strict=True)
                if column_key(spelling if whole else spelling.rpartition("/")[2]) == key
            ]
            if len(matches) == 1:
                return matches[0]
    if "/" in wanted:
        return _named(headings, wanted.partition("/")[2])
    return None


def _numbered(detectors: Sequence[str], wanted: str) -> str | None:
    if not (match := re.fullmatch(r"(?:channel)?(\d+)", column_key(wanted))):
        return None
    number = int(match[1])
    numbers = {
        name: int(digits[0])
        for name in detectors
        if len(digits := re.findall(r"\d+", name)) == 1
        and not _S_PARAMETER.fullmatch(units.split_unit(name)[0])
    }
    if not numbers or (len(detectors) == 1 and number == 1):
        return detectors[number - 1] if 1 <= number <= len(detectors) else None
    matches = [name for name, own in numbers.items() if own == number]
    return matches[0] if len(matches) == 1 else None
