"""A chip's readings, from the wavelength sweeps that a manifest ties to its ports."""

import numpy as np

from photonic_qcn.calibration.manifest import Entry, Manifest
from photonic_qcn.calibration.readings import Readings
from photonic_qcn.calibration.sweeps import Sweep, laser_powers
from photonic_qcn.chip.device import Chip

_BAND_SHARES = np.linspace(-0.9, 0.9, 7)  # of the way to the ends of the platform's range
_HALF_BAND_UM = 5e-4  # averaging over this evens out noise and reflections' ripple
_FADED = 0.03  # of the brightest band: beyond this the gratings pass too little


def chip_readings(manifest: Manifest, chip: Chip) -> Readings:
    """Single-input readings at a few wavelengths, from the sweeps of the chip's outputs."""
    inputs, span = len(chip.input_guides), chip.platform.coverage.wavelength
    design_um = chip.platform.process.wavelength_um
    traces = _port_traces(manifest, chip)
    low = max(span.low, *(sweep.wavelengths_um[0] for sweep, _ in traces.values()))
    high = min(span.high, *(sweep.wavelengths_um[-1] for sweep, _ in traces.values()))
    if low > high:
        raise ValueError(
            f"the sweeps in {manifest.table.path} share no wavelength with the platform's "
            f"{1e3 * span.low:g} to {1e3 * span.high:g} nm; are they from this chip?"
        )
    middle = np.clip(design_um, low, high)
    centres = middle + _BAND_SHARES * np.where(_BAND_SHARES < 0, middle - low, high - middle)
    grid = next(iter(traces.values()))[0].wavelengths_um
    grid = grid[(grid >= low - 1e-9) & (grid <= high + 1e-9)]
    if grid.size:
        centres = np.unique(grid[np.abs(grid[:, None] - centres).argmin(axis=0)])

    powers = np.full((len(centres), inputs, chip.n_guides), np.nan)
    clipping = np.zeros(powers.shape, int)
    lasers = laser_powers([sweep for sweep, _ in traces.values()])
    for ((lit, guide), (sweep, channel)), laser in zip(traces.items(), lasers, strict=True):
        powers[:, lit, guide] = sweep.mean_near(channel, centres, _HALF_BAND_UM) / laser
        nearest = np.searchsorted(sweep.wavelengths_um, centres).clip(
            max=len(sweep.wavelengths_um) - 1
        )
        clipping[sweep.at_floor(channel)[nearest], lit, guide] = -1
    totals = np.nansum(powers, axis=(1, 2))
    bright = totals >= _FADED * totals.max()
    centres, powers = centres[bright], powers[bright].reshape(-1, chip.n_guides)
    names = [f"input {lit} at {1e3 * at:.0f} nm" for at in centres for lit in range(inputs)]
    return Readings(
        str(manifest.table.path),
        np.tile(np.eye(inputs, dtype=complex), (len(centres), 1)),
        np.repeat(centres, inputs),
        powers,
        clipping[bright].reshape(powers.shape),
        np.array(names),
        "mW",
        tuple(manifest.notes()),
    )


def _port_traces(manifest: Manifest, chip: Chip) -> dict[tuple[int, int], tuple[Sweep, str]]:
    """By (input, guide). An output names its file and input, or takes the inputs' files."""
    traces: dict[tuple[int, int], tuple[Sweep, str]] = {}
    used: dict[tuple[str, str], int] = {}
    lit_by = manifest.measured("input")
    for entry in manifest.entries:
        if entry.kind != "output" or not (entry.file or entry.channel):
            continue
        guide = _index(manifest, entry, "guide", chip.n_guides)
        for source in [entry] if entry.file else [s for s in lit_by if s.device == entry.device]:
            lit = _index(manifest, source, "input", len(chip.input_guides))
            if source is not entry and source.guide not in (None, chip.input_guides[lit]):
                raise manifest.fault(
                    source.line,
                    f"puts input {lit} on guide {source.guide:g} and the chip puts it on guide "
                    f"{chip.input_guides[lit]}; is the manifest from another chip?",
                )
            if (lit, guide) in traces:
                raise manifest.fault(
                    entry.line,
                    f"gives input {lit} to guide {guide} again; keep one device's sweeps",
                )
            sweep, channel = traces[lit, guide] = manifest.trace(entry.with_file_of(source))
            if (
                other := used.setdefault((source.file, sweep.channel_name(channel)), entry.line)
            ) != entry.line:
                raise manifest.fault(
                    entry.line, f"uses the same file and channel as row {other}; correct one"
                )
    if not traces:
        raise ValueError(
            f"{manifest.table.path} ties no sweep to the chip's outputs; give each output's row a "
            "channel, and a file on it or on each input's row"
        )
    return traces


def _index(manifest: Manifest, entry: Entry, name: str, count: int) -> int:
    if (value := getattr(entry, name)) is None:
        raise manifest.fault(entry.line, f"needs its {name}, from 0 to {count - 1}")
    if value not in range(count):
        raise manifest.fault(
            entry.line,
            f"has {name} {value:g} and the chip's are 0 to {count - 1}; is it from another chip?",
        )
    return int(value)
