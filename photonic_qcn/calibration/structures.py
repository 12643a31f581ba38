"""A die's test structures: coupler sweeps, loopbacks and loss spirals."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from photonic_qcn.calibration.coupler_fit import CouplerFit, fit_coupler_sweep, spans_a_fringe
from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.readout import Hints
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import listed, read_table
from photonic_qcn.lab.manifest import Entry, Manifest, manifest_path
from photonic_qcn.lab.spectra import Sweep, laser_powers
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations
from photonic_qcn.waveguides.geometry import Slices, centres_from_gaps

_WINDOW_POINTS = 250
_SMOOTHING_UM = 1e-3
_COUPLING_SCATTER_DB = 0.3  # between the fibre couplers of two structures

_TABLE_ERROR = 0.01  # of κ, between the tables and a coupler elsewhere on the die
_NUDGE_NM = 0.1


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
    path: PathLike,
    wavelength_nm: float = 1550,
    window_nm: float = 20,
    *,
    unit: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
) -> Structures:
    """Fit the test structures of a manifest, or of a folder's manifest.csv.

    Args:
        wavelength_nm: Where to fit.
        window_nm: The width of the band that is fitted. Mach-Zehnders get a wider one if it does
            not span a fringe, and a narrower one if it holds too many.
        unit: Of the sweeps' powers, where neither they nor the manifest say.
        delimiter: Of the manifest, if it is not detected: one character, "tab" or "space".
        header_row: The line that names its columns, from 1, if it is not detected.

    Returns:
        The coupling of each gap's couplers, each loopback's loss, and the spirals' dB/cm.

    Raises:
        ValueError: If a channel is dark, or a fit is unphysical.
    """
    if not (100 < wavelength_nm < 20_000 and 0 < window_nm < wavelength_nm):
        raise ValueError(
            f"wavelengths are in nm; got {wavelength_nm:g} and a window of {window_nm:g}"
        )
    manifest = Manifest(
        read_table(manifest_path(path), delimiter=delimiter, header_row=header_row), unit
    )
    if not manifest.has_structures():
        raise ValueError(
            f"{manifest.table.path} gives no file for any coupler, loopback or spiral; add them"
        )
    centre, half = 1e-3 * wavelength_nm, 5e-4 * window_nm
    sweeps: dict[tuple[float | None, float | None], list[Entry]] = defaultdict(list)
    for entry in manifest.measured("coupler"):
        sweeps[entry.gap_um, entry.width_um].append(entry)
    couplers, notes = [], []
    for entries in sweeps.values():
        fit, fitted_half = _couplers(manifest, entries, centre, half)
        couplers.append(fit)
        if fitted_half != half:
            low, high = 1e3 * fit.wavelengths_um[[0, -1]]
            notes.append(
                f"A window of {window_nm:g} nm does not suit the fringes, so the couplers were "
                f"fitted from {low:.1f} to {high:.1f} nm."
            )
    loopbacks = [
        _loopback(manifest, entry, centre, half) for entry in manifest.measured("loopback")
    ]
    loss = _propagation_loss(manifest, centre, half)
    return Structures(wavelength_nm, couplers, loopbacks, loss, notes + manifest.notes())


def _couplers(
    manifest: Manifest, entries: list[Entry], centre: float, half: float
) -> tuple[CouplerFit, float]:
    """The fit, and the half-width of the window that suits the devices' fringes."""
    for entry in entries:
        if entry.length_um is None or entry.length_um < 0 or entry.port not in ("bar", "cross"):
            raise manifest.fault(entry.line, "needs a length_um, and bar or cross as its port")
        sweep, channel = manifest.trace(entry)
        sweep.require_readings(channel, centre, half)
    # One port of one coupler may be dark because the other has all the light.
    groups = [[e for e in entries if e.port == port] for port in ("bar", "cross")]
    groups += [
        [e for e in entries if e.length_um == length] for length in {e.length_um for e in entries}
    ]
    for group in filter(None, groups):
        _require_light(manifest, group, centre, half)

    first = entries[0]
    reach = np.abs(manifest.trace(first)[0].wavelengths_um - centre).max()
    wider = half * 2.0 ** np.arange(1, np.ceil(np.log2(max(reach / half, 1))) + 1)
    design = {
        "gap_um": first.gap_um,
        "width_um": first.width_um,
        "imbalance_um": first.imbalance_um,
    }
    faults = []
    for tried in (half, *wider, *half / np.array([2, 4, 8, 16])):
        lengths, at, shares = _cross_shares(manifest, entries, centre, tried)
        if spans_a_fringe(at, shares, centre, expected=bool(first.imbalance_um)):
            try:
                return fit_coupler_sweep(lengths, at, shares, centre, **design), tried
            except ValueError as error:
                faults.append(error)
    # Over a wide band, long bare couplers swing as fringes do.
    try:
        lengths, at, shares = _cross_shares(manifest, entries, centre, half)
        return fit_coupler_sweep(lengths, at, shares, centre, **design), half
    except ValueError as error:
        raise (faults[0] if faults else error) from None


def _cross_shares(
    manifest: Manifest, entries: list[Entry], centre: float, half: float
) -> tuple[list[float], Real, Real]:
    """D devices' lengths, W wavelengths of a window, and the (D, W) cross / (cross + bar)."""
    traces = [manifest.trace(entry) for entry in entries]
    at = traces[0][0].window(centre, max(half, _least_half_width(traces[0][0])), _WINDOW_POINTS)
    step = np.ptp(at) / max(1, len(at) - 1)
    ports: dict[tuple[float, str], list[Real]] = defaultdict(list)
    lasers = laser_powers([sweep for sweep, _ in traces])
    for entry, (sweep, channel), laser in zip(entries, traces, lasers, strict=True):
        powers = sweep.mean_near(channel, at, step / 2) / laser
        ports[entry.length_um or 0.0, entry.port].append(powers)
    lengths, shares = [], []
    for length in sorted({length for length, _ in ports}):
        if len(ports[length, "cross"]) != len(ports[length, "bar"]):
            raise ValueError(
                f"{manifest.table.path}: the coupler of {length:g} µm needs a bar and a cross row"
            )
        for cross, bar in zip(ports[length, "cross"], ports[length, "bar"], strict=True):
            lengths.append(length)
            shares.append(cross / np.where(cross + bar > 0, cross + bar, np.nan))
    return lengths, at, np.array(shares)


def _least_half_width(sweep: Sweep) -> float:
    """Of a window that is sure to hold a point."""
    return float(np.diff(sweep.wavelengths_um).max() / 2)


def _require_light(manifest: Manifest, entries: list[Entry], centre: float, half: float) -> None:
    """Refuse rows whose channels are all at their detectors' floor."""
    traces = [manifest.trace(entry) for entry in entries]
    if not all(sweep.is_dark(channel, centre, half) for sweep, channel in traces):
        return
    sweep, channel = traces[0]
    lit = [
        name
        for name in sweep.detectors
        if name in sweep.channels and not sweep.is_dark(name, centre, half)
    ]
    remedy = f"the light is on {listed(lit)}" if lit else "measure it again, or drop the row"
    raise manifest.fault(
        entries[0].line,
        f"names a dark channel: channel {channel} of {sweep.path.name} is at the noise floor near "
        f"{1e3 * centre:g} nm; {remedy}",
    )


def _loss_db(sweep: Sweep, channel: str, laser_mw: float, centres_um: Real, half: float) -> Real:
    return -10 * np.log10((sweep.mean_near(channel, centres_um, half) / laser_mw).clip(1e-20))


def _loopback(manifest: Manifest, entry: Entry, centre: float, half: float) -> Loopback:
    sweep, channel = manifest.trace(entry)
    sweep.require_readings(channel, centre, half)
    _require_light(manifest, [entry], centre, half)
    at = sweep.window(centre, np.inf, 1000)
    losses = _loss_db(sweep, channel, sweep.laser_mw or 1, at, _SMOOTHING_UM)
    if sweep.laser_mw and (gain_db := -np.nanmin(losses)) > _COUPLING_SCATTER_DB:
        raise manifest.fault(
            entry.line,
            f"is a loopback with a gain of {gain_db:.1f} dB over the laser's power; check the "
            "channel and its unit",
        )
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
    traces = [manifest.trace(entry) for entry in entries]
    lasers, losses = laser_powers([sweep for sweep, _ in traces]), np.empty(len(entries))
    for number, ((sweep, channel), laser) in enumerate(zip(traces, lasers, strict=True)):
        sweep.require_readings(channel, centre, half)
        _require_light(manifest, [entries[number]], centre, half)
        losses[number] = _loss_db(sweep, channel, laser, np.array([centre]), half)[0]
    offsets = lengths_cm - lengths_cm.mean()
    slope = offsets @ losses / (offsets @ offsets)
    error = None
    if len(entries) > 2:
        error = float(np.std(losses - slope * offsets, ddof=2) / np.linalg.norm(offsets))
    # A loss too small to measure may come out a little below zero.
    gain_db = -slope * np.ptp(lengths_cm)
    is_significant = error is not None and -slope > 3 * error and gain_db > 0.01
    if gain_db > _COUPLING_SCATTER_DB or is_significant:
        raise ValueError(
            f"{manifest.table.path}: the spirals show a gain of {-slope:.2f} dB/cm, as longer ones "
            "pass more light; check each length_um, and if the files hold losses, give the unit "
            "as loss"
        )
    return PropagationLoss(float(slope), error)


def coupler_hints(structures: Structures, device: ArrayDevice) -> tuple[Hints, list[str]]:
    """What each coupler sweep says of the shared width and thickness, and a note on each."""
    platform, size = device.chip.platform, 2 * device.n_outputs + 1
    rows, values, notes = [], [], []
    for fit in structures.couplers:
        if not fit.gap_um:
            notes.append("The coupler sweep is not used as a prior: the manifest gives no gap_um.")
            continue
        name = f"The coupler sweep at a gap of {fit.gap_um:g} µm"
        widths = np.full((1, 2), fit.width_um or platform.process.rules.guide_width_um)
        pair = Slices(
            1.0, widths, centres_from_gaps(widths, np.array([[fit.gap_um]])), 0 * widths, 0 * widths
        )
        # As drawn, then wider, then thicker.
        builds = ProcessDeviations(
            _NUDGE_NM * np.array([0, 1, 0])[:, None, None],
            0.0,
            _NUDGE_NM * np.array([0, 0, 1]),
            fit.wavelength_um,
        )
        try:
            platform.coverage.gap.require(fit.gap_um)
            logs = np.log(CouplingModel(platform, builds).bands(pair).couplings[:, 0, 0, 0].real)
        except ValueError as error:
            notes.append(f"{name} is not used as a prior: {str(error).split(';')[0]}.")
            continue
        slopes, miss = (logs[1:] - logs[0]) / _NUDGE_NM, np.log(fit.coupling_per_um) - logs[0]
        spread = np.hypot(fit.coupling_error / fit.coupling_per_um, _TABLE_ERROR)
        reach = np.abs(slopes) @ [device.priors[part].widest for part in ("width", "thickness")]
        if abs(miss) > reach + 3 * spread:
            raise ValueError(
                f"the couplers at a gap of {fit.gap_um:g} µm give {fit.coupling_per_um:.3g} rad/µm "
                f"and the platform {np.exp(logs[0]):.3g}, which no bias explains; check their "
                "gap_um and width_um, and that they are from this chip's die"
            )
        rows.append(np.r_[slopes, np.zeros(size - 2)] / spread)
        values.append(miss / spread)
        notes.append(
            f"{name} is used as a prior: its coupling is {np.expm1(miss):+.1%} from the design's."
        )
    return Hints(np.reshape(rows, (-1, size)), np.array(values)), notes
