"""A die's test structures: coupler sweeps, loopbacks and loss spirals."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from photonic_qcn.calibration.coupler_sweep import CouplerFit, fit_coupler_sweep
from photonic_qcn.calibration.manifest import Entry, Manifest, manifest_path
from photonic_qcn.calibration.sweeps import Sweep, laser_powers
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import read_table
from photonic_qcn.solver.arrays import Real

_WINDOW_POINTS = 250
_SMOOTHING_UM = 1e-3


@dataclass(frozen=True)
class Loopback:
    """Two couplers joined by a short guide.

    Attributes:
        loss_db: Of both couplers, from the laser's power; from 1 mW if the file gives none.
        bandwidth_nm: Of the band within 3 dB of the peak, as far as the sweep reaches.
    """

    name: str
    loss_db: float
    peak_nm: float
    bandwidth_nm: float


@dataclass(frozen=True)
class PropagationLoss:
    """The slope of loss against length. With only two lengths it has no error."""

    db_per_cm: float
    error_db_per_cm: float | None


@dataclass(frozen=True)
class Structures:
    """What the test structures say, at one wavelength."""

    wavelength_nm: float
    couplers: list[CouplerFit]
    loopbacks: list[Loopback]
    loss: PropagationLoss | None
    notes: list[str]

    def facts(self) -> list[tuple[str, str]]:
        """The results, in words."""
        facts = []
        for fit in self.couplers:
            kind = "Mach-Zehnders" if fit.interferometers else "bare couplers"
            gap = f" at a gap of {fit.gap_um:g} µm" if fit.gap_um else ""
            index = f", group index {fit.group_index:.2f}" if fit.group_index else ""
            shares = (
                f"{fit.power_coupling(at):.2f} at {at:g} µm" for at in np.unique(fit.lengths_um)
            )
            facts += [
                (
                    "Coupler sweep",
                    f"{len(fit.lengths_um)} {kind}{gap}, fitted to {fit.rms:.3f} rms{index}",
                ),
                (
                    "Coupling",
                    f"{fit.coupling_per_um:.4g} ± {fit.coupling_error:.2g} rad/µm "
                    f"at {self.wavelength_nm:g} nm",
                ),
                (
                    "Its dispersion",
                    f"{1e-3 * fit.dispersion_per_um2:.3g} "
                    f"± {1e-3 * fit.dispersion_error:.2g} rad/µm per nm",
                ),
                (
                    "Bends' extra length",
                    f"{fit.extra_length_um:.2f} ± {fit.extra_length_error:.2f} µm",
                ),
                ("Power coupling", ", ".join(shares)),
            ]
        for one in self.loopbacks:
            band = f"peak at {one.peak_nm:.0f} nm, {one.bandwidth_nm:.0f} nm wide"
            facts.append(("Loopback", f"{one.name}: loses {one.loss_db:.1f} dB; {band}"))
        if self.loss:
            error = (
                "" if self.loss.error_db_per_cm is None else f" ± {self.loss.error_db_per_cm:.2f}"
            )
            facts.append(("Propagation loss", f"{self.loss.db_per_cm:.2f}{error} dB/cm"))
        return facts

    def summary(self) -> dict[str, Any]:
        """The results as plain values for JSON."""
        couplers = [
            {name: value for name, value in vars(fit).items() if not isinstance(value, np.ndarray)}
            | {"lengths_um": fit.lengths_um.tolist()}
            | {"power_coupling": fit.power_coupling(fit.lengths_um).tolist()}
            for fit in self.couplers
        ]
        return asdict(self) | {"couplers": couplers}


def fit_structures(
    path: PathLike, wavelength_nm: float = 1550, window_nm: float = 20
) -> Structures:
    """Fit the test structures of a manifest, or of a folder's manifest.csv, in a window."""
    if not (100 < wavelength_nm < 20_000 and 0 < window_nm < wavelength_nm):
        raise ValueError(
            f"wavelengths are in nm; got {wavelength_nm:g} and a window of {window_nm:g}"
        )
    manifest = Manifest(read_table(manifest_path(path)))
    if not manifest.has_structures():
        raise ValueError(
            f"{manifest.table.path} gives no file for any coupler, loopback or spiral; add them"
        )
    centre, half = 1e-3 * wavelength_nm, 5e-4 * window_nm
    sweeps: dict[tuple[float | None, float | None], list[Entry]] = defaultdict(list)
    for entry in manifest.measured("coupler"):
        sweeps[entry.gap_um, entry.width_um].append(entry)
    couplers = [_couplers(manifest, entries, centre, half) for entries in sweeps.values()]
    loopbacks = [
        _loopback(manifest, entry, centre, half) for entry in manifest.measured("loopback")
    ]
    loss = _propagation_loss(manifest, centre, half)
    return Structures(wavelength_nm, couplers, loopbacks, loss, manifest.notes())


def _couplers(manifest: Manifest, entries: list[Entry], centre: float, half: float) -> CouplerFit:
    at = manifest.trace(entries[0].file, entries[0])[0].window(centre, half, _WINDOW_POINTS)
    step = np.ptp(at) / max(1, len(at) - 1)
    ports: dict[tuple[float, str], list[Real]] = defaultdict(list)
    traces = [manifest.trace(entry.file, entry) for entry in entries]
    lasers = laser_powers([sweep for sweep, _ in traces])
    for entry, (sweep, channel), laser in zip(entries, traces, lasers, strict=True):
        if entry.length_um is None or entry.length_um < 0 or entry.port not in ("bar", "cross"):
            raise manifest.fault(entry.line, "needs a length_um, and bar or cross as its port")
        sweep.require_readings(channel, centre, half)
        ports[entry.length_um, entry.port].append(sweep.mean_near(channel, at, step / 2) / laser)
    lengths, shares = [], []
    for length in sorted({length for length, _ in ports}):
        if len(ports[length, "cross"]) != len(ports[length, "bar"]):
            raise ValueError(
                f"{manifest.table.path}: the coupler of {length:g} µm needs a bar and a cross row"
            )
        for cross, bar in zip(ports[length, "cross"], ports[length, "bar"], strict=True):
            lengths.append(length)
            shares.append(cross / np.where(cross + bar > 0, cross + bar, np.nan))
    first = entries[0]
    return fit_coupler_sweep(
        lengths,
        at,
        shares,
        centre,
        gap_um=first.gap_um,
        width_um=first.width_um,
        imbalance_um=first.imbalance_um,
    )


def _loss_db(sweep: Sweep, channel: str, laser_mw: float, centres_um: Real, half: float) -> Real:
    return -10 * np.log10((sweep.mean_near(channel, centres_um, half) / laser_mw).clip(1e-20))


def _loopback(manifest: Manifest, entry: Entry, centre: float, half: float) -> Loopback:
    sweep, channel = manifest.trace(entry.file, entry)
    sweep.require_readings(channel, centre, half)
    at = sweep.window(centre, np.inf, 1000)
    losses = _loss_db(sweep, channel, sweep.laser_mw or 1, at, _SMOOTHING_UM)
    return Loopback(
        entry.label or entry.file,
        float(np.interp(centre, at, losses)),
        float(1e3 * at[np.nanargmin(losses)]),
        float(1e3 * np.ptp(at[losses <= np.nanmin(losses) + 3])),
    )


def _propagation_loss(manifest: Manifest, centre: float, half: float) -> PropagationLoss | None:
    if not (entries := manifest.measured("spiral")):
        return None
    if unsized := [entry for entry in entries if entry.length_um is None]:
        raise manifest.fault(unsized[0].line, "needs a length_um")
    if len({entry.length_um for entry in entries}) < 2:
        entries += manifest.measured("loopback")
    lengths_cm = 1e-4 * np.array([entry.length_um or 0 for entry in entries])
    if not np.ptp(lengths_cm):
        raise ValueError(
            f"{manifest.table.path}: loss needs spirals of two lengths, or one and a loopback"
        )
    traces = [manifest.trace(entry.file, entry) for entry in entries]
    lasers, losses = laser_powers([sweep for sweep, _ in traces]), np.empty(len(entries))
    for number, ((sweep, channel), laser) in enumerate(zip(traces, lasers, strict=True)):
        sweep.require_readings(channel, centre, half)
        losses[number] = _loss_db(sweep, channel, laser, np.array([centre]), half)[0]
    offsets = lengths_cm - lengths_cm.mean()
    slope = offsets @ losses / (offsets @ offsets)
    if len(entries) == 2:
        return PropagationLoss(float(slope), None)
    scatter = np.std(losses - slope * offsets, ddof=2)
    return PropagationLoss(float(slope), float(scatter / np.linalg.norm(offsets)))
