"""A die's test structures: directional couplers, loopbacks, loss spirals, splitters and heaters."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from photonic_qcn.calibration.coupler_fit import CouplerFit, fit_coupler_sweep, spans_a_fringe
from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.readout import Constraints
from photonic_qcn.calibration.heater_fit import HeaterFit, fit_heater
from photonic_qcn.calibration.splitter_fit import SplitterFit, fit_splitter
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import listed
from photonic_qcn.lab.heater_table import DRIVE_UNITS
from photonic_qcn.lab.manifest import Entry, Manifest, read_lab_table
from photonic_qcn.lab.spectra import Sweep, laser_powers
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.coupling import coupling_per_um

_WINDOW_NM = 20  # over this a directional coupler's κ is linear in the wavelength
_SPLITTER_HALF_BAND_UM = 0.02  # the band that splitters are shaped for
_WINDOW_POINTS = 250  # more would only resample the same smooth spectrum
_SMOOTHING_UM = 1e-3  # evens out the ripple of reflections between fibre couplers
_COUPLING_SCATTER_DB = 0.3  # between the fibre couplers of two structures

_TABLE_ERROR = 0.01  # of κ, between the tables and a coupler elsewhere on the die
_NUDGE_NM, _NUDGE_INDEX = 0.1, 1e-5  # the steps of the finite differences


@dataclass(frozen=True)
class Loopback:
    """Two fibre couplers joined by a short guide.

    Attributes:
        loss_db: Of both together, from the laser's power; from 1 mW if the file gives none.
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
    splitters: list[SplitterFit]
    heaters: list[HeaterFit]
    notes: list[str]

    def facts(self) -> list[tuple[str, str]]:
        """The results, in words."""
        facts = []
        for fit in self.couplers:
            kind = "Mach-Zehnders" if fit.interferometers else "bare couplers"
            gap = f" at a gap of {fit.gap_um:g} µm" if fit.gap_um else ""
            index = f", group index {fit.group_index:.2f}" if fit.group_index else ""
            lengths = np.unique(fit.lengths_um)
            shares = (f"{fit.power_coupling(at):.2f} at {at:g} µm" for at in lengths)
            coupling = f"{fit.coupling_per_um:.4g} ± {fit.coupling_error:.2g} rad/µm"
            dispersion = f"{1e-3 * fit.dispersion_per_um2:.3g} ± {1e-3 * fit.dispersion_error:.2g}"
            extra = f"{fit.extra_length_um:.2f} ± {fit.extra_length_error:.2f} µm"
            sweep = f"{len(fit.lengths_um)} {kind}{gap}, fitted to {fit.rms:.3f} rms{index}"
            facts += [
                ("Coupler sweep", sweep),
                ("Coupling", f"{coupling} at {self.wavelength_nm:g} nm"),
                ("Its dispersion", f"{dispersion} rad/µm per nm"),
                ("Bends' extra length", extra),
                ("Power coupling", ", ".join(shares)),
            ]
        for one in self.loopbacks:
            band = f"peak at {one.peak_nm:.0f} nm, {one.bandwidth_nm:.0f} nm wide"
            facts.append(("Loopback", f"{one.name}: loses {one.loss_db:.1f} dB; {band}"))
        if self.loss:
            sigma = self.loss.error_db_per_cm
            error = "" if sigma is None else f" ± {sigma:.2f}"
            facts.append(("Propagation loss", f"{self.loss.db_per_cm:.2f}{error} dB/cm"))
        for splitter in self.splitters:
            facts += _splitter_facts(splitter)
        for heater in self.heaters:
            facts += _heater_facts(heater)
        return facts

    def summary(self) -> dict[str, Any]:
        """The results as plain values for JSON."""
        couplers = [
            _scalars(fit)
            | {"lengths_um": fit.lengths_um.tolist()}
            | {"power_coupling": fit.power_coupling(fit.lengths_um).tolist()}
            for fit in self.couplers
        ]
        splitters = [
            _scalars(fit)
            | {"wavelengths_um": fit.wavelengths_um.tolist(), "cross_shares": fit.fitted.tolist()}
            for fit in self.splitters
        ]
        heaters = [_scalars(fit) for fit in self.heaters]
        return asdict(self) | {"couplers": couplers, "splitters": splitters, "heaters": heaters}


def _scalars(fit: CouplerFit | SplitterFit | HeaterFit) -> dict[str, Any]:
    return {name: value for name, value in vars(fit).items() if not isinstance(value, np.ndarray)}


def _splitter_facts(fit: SplitterFit) -> list[tuple[str, str]]:
    share = f"{100 * fit.cross_share:.1f} ± {100 * fit.cross_share_error:.1f}%"
    facts = [("Splitter", f"{fit.name}: crosses {share} at {1e3 * fit.wavelength_um:g} nm")]
    if fit.slope_per_nm is not None and fit.slope_error is not None:
        low, high = 1e3 * fit.wavelengths_um[[0, -1]]
        shares = f"{100 * fit.fitted.min():.1f} to {100 * fit.fitted.max():.1f}%"
        slope = f"{100 * fit.slope_per_nm:.3f} ± {100 * fit.slope_error:.3f} points per nm"
        facts.append(("Over the band", f"{shares} from {low:.0f} to {high:.0f} nm; {slope}"))
    return facts


def _heater_facts(fit: HeaterFit) -> list[tuple[str, str]]:
    sweep = f"{len(fit.drives)} drives over {fit.span_rad / np.pi:.1f}π"
    facts = [("Heater", f"{fit.name}: {sweep}, fitted to {fit.rms:.3f} rms of the fringe")]
    if fit.left_out:
        drives = listed([f"{drive:.4g}" for drive in fit.left_out])
        facts.append(("Left out", f"far off the fringe at {drives} {DRIVE_UNITS[fit.drive]}"))
    if fit.pi_power_mw is not None:
        facts.append(("Power for π", f"{fit.pi_power_mw:.4g} ± {fit.pi_power_error:.2g} mW"))
    if fit.drive != "power":
        drive = f"{fit.pi_drive:.4g} ± {fit.pi_drive_error:.2g} {DRIVE_UNITS[fit.drive]}"
        facts.append((f"{fit.drive.capitalize()} for π", drive))
    curvature = f"{fit.curvature:.3f} ± {fit.curvature_error:.3f}, when driven by {fit.drive}"
    facts.append(("Curvature", curvature))
    if fit.resistance_ohm is not None:
        error = f" ± {fit.resistance_error:.2g}" if fit.resistance_error else ""
        facts.append(("Cold resistance", f"{fit.resistance_ohm:.5g}{error} Ω"))
    return facts


def fit_structures(
    path: PathLike,
    wavelength_nm: float = 1550,
    window_nm: float = _WINDOW_NM,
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
        `couplers`, with κ in rad/µm for each gap; `loopbacks`, each with its loss in dB; `loss`,
        the spirals' dB/cm; `splitters`, each with its `cross_share`; and `heaters`, each with its
        `pi_power_mw`, `curvature` and `resistance_ohm`.

    Raises:
        ValueError: If a channel is dark, or a fit is unphysical.

    Example:
        >>> from photonic_qcn.files.table import write_table
        >>> for file, dbm in (("short.csv", -11), ("long.csv", -13)):
        ...     write_table(file, {"wavelength_nm": [1549, 1550, 1551], "power_dBm": [dbm] * 3})
        >>> spirals = {"file": ["short.csv", "long.csv"], "length_um": [10_000, 30_000]}
        >>> write_table("spirals.csv", spirals | {"kind": ["spiral"] * 2})
        >>> round(pq.fit_structures("spirals.csv").loss.db_per_cm, 3)
        1.0
    """
    if not (100 < wavelength_nm < 20_000 and 0 < window_nm < wavelength_nm):
        raise ValueError(
            f"wavelengths are in nm; got {wavelength_nm:g} and a window of {window_nm:g}"
        )
    table = read_lab_table(path, delimiter=delimiter, header_row=header_row)
    return fit_manifest(Manifest(table, unit), wavelength_nm, window_nm)


def fit_manifest(
    manifest: Manifest, wavelength_nm: float, window_nm: float = _WINDOW_NM
) -> Structures:
    """`fit_structures` for a manifest that is already read."""
    if not manifest.has_structures():
        raise ValueError(
            f"{manifest.table.path} gives no file for any coupler, loopback, spiral, splitter or "
            "heater; add them"
        )
    centre_um, half_um = 1e-3 * wavelength_nm, 5e-4 * window_nm
    sweeps: dict[tuple[float | None, float | None], list[Entry]] = defaultdict(list)
    for entry in manifest.measured("coupler"):
        sweeps[entry.gap_um, entry.width_um].append(entry)
    couplers, notes = [], []
    for entries in sweeps.values():
        fit, fitted_half_um = _couplers(manifest, entries, centre_um, half_um)
        couplers.append(fit)
        if fitted_half_um != half_um:
            low, high = 1e3 * fit.wavelengths_um[[0, -1]]
            notes.append(
                f"A window of {window_nm:g} nm does not suit the fringes, so the couplers were "
                f"fitted from {low:.1f} to {high:.1f} nm."
            )
    loopbacks = [
        _loopback(manifest, entry, centre_um, half_um) for entry in manifest.measured("loopback")
    ]
    loss = _propagation_loss(manifest, centre_um, half_um)
    splitters = [
        _splitter(manifest, name, list(ports.values()), centre_um, half_um)
        for name, ports in manifest.devices("splitter").items()
    ]
    if splitters:
        notes.append(
            f"A splitter's error assumes that its outputs' fibre couplers differ by "
            f"{_COUPLING_SCATTER_DB:g} dB rms."
        )
    heaters = []
    for name, ports in manifest.devices("heater").items():
        sweep = manifest.drive_sweep(ports)
        heaters.append(fit_heater(name, sweep))
        notes += sweep.notes
    return Structures(
        wavelength_nm=wavelength_nm,
        couplers=couplers,
        loopbacks=loopbacks,
        loss=loss,
        splitters=splitters,
        heaters=heaters,
        notes=notes + manifest.notes(),
    )


def _splitter(
    manifest: Manifest, name: str, entries: list[Entry], centre_um: float, half_um: float
) -> SplitterFit:
    if len(entries) < 2:
        raise manifest.fault(entries[0].line, "is a splitter, which needs a bar and a cross row")
    traces = [manifest.trace(entry) for entry in entries]
    if len({(sweep.path, sweep.channel_name(channel)) for sweep, channel in traces}) < 2:
        raise manifest.fault(
            entries[1].line, f"uses the same file and channel as row {entries[0].line}; correct one"
        )
    for entry, (sweep, channel) in zip(entries, traces, strict=True):
        sweep.require_readings(channel, centre_um, half_um)
        _require_light(manifest, [entry], centre_um, half_um)
    _, at, (shares,) = _cross_shares(
        manifest, entries, centre_um, max(half_um, _SPLITTER_HALF_BAND_UM)
    )
    return fit_splitter(name, at, shares, centre_um, _COUPLING_SCATTER_DB)


def _couplers(
    manifest: Manifest, entries: list[Entry], centre_um: float, half_um: float
) -> tuple[CouplerFit, float]:
    """The fit, and the half-width of the window that suits the devices' fringes."""
    for entry in entries:
        if entry.length_um is None or entry.length_um < 0 or entry.port not in ("bar", "cross"):
            raise manifest.fault(entry.line, "needs a length_um, and bar or cross as its port")
        sweep, channel = manifest.trace(entry)
        sweep.require_readings(channel, centre_um, half_um)
    # One port of one coupler may be dark because the other has all the light.
    groups = [[e for e in entries if e.port == port] for port in ("bar", "cross")]
    groups += [
        [e for e in entries if e.length_um == length] for length in {e.length_um for e in entries}
    ]
    for group in filter(None, groups):
        _require_light(manifest, group, centre_um, half_um)

    first = entries[0]
    reach = np.abs(manifest.trace(first)[0].wavelengths_um - centre_um).max()
    wider = half_um * 2.0 ** np.arange(1, np.ceil(np.log2(max(reach / half_um, 1))) + 1)
    fit = partial(
        fit_coupler_sweep,
        gap_um=first.gap_um,
        width_um=first.width_um,
        imbalance_um=first.imbalance_um,
    )
    faults = []
    for tried in (half_um, *wider, *half_um / np.array([2, 4, 8, 16])):
        lengths, at, shares = _cross_shares(manifest, entries, centre_um, tried)
        if spans_a_fringe(at, shares, centre_um, expected=bool(first.imbalance_um)):
            try:
                return fit(lengths, at, shares, centre_um), tried
            except ValueError as error:
                faults.append(error)
    # Over a wide band, long bare couplers swing as fringes do.
    try:
        lengths, at, shares = _cross_shares(manifest, entries, centre_um, half_um)
        return fit(lengths, at, shares, centre_um), half_um
    except ValueError as error:
        raise (faults[0] if faults else error) from None


def _cross_shares(
    manifest: Manifest, entries: list[Entry], centre_um: float, half_um: float
) -> tuple[list[float], Real, Real]:
    """D devices' lengths, W wavelengths of a window, and the (D, W) cross / (cross + bar)."""
    traces = [manifest.trace(entry) for entry in entries]
    at = traces[0][0].window(
        centre_um, max(half_um, _least_half_width(traces[0][0])), _WINDOW_POINTS
    )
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


def _require_light(
    manifest: Manifest, entries: list[Entry], centre_um: float, half_um: float
) -> None:
    """Refuse rows whose channels are all at their detectors' floor."""
    traces = [manifest.trace(entry) for entry in entries]
    if not all(sweep.is_dark(channel, centre_um, half_um) for sweep, channel in traces):
        return
    sweep, channel = traces[0]
    detectors = [name for name in sweep.detectors if name in sweep.channels]
    lit = [name for name in detectors if not sweep.is_dark(name, centre_um, half_um)]
    remedy = f"the light is on {listed(lit)}" if lit else "measure it again, or drop the row"
    raise manifest.fault(
        entries[0].line,
        f"names a dark channel: channel {channel} of {sweep.path.name} is at the noise floor near "
        f"{1e3 * centre_um:g} nm; {remedy}",
    )


def _loss_db(sweep: Sweep, channel: str, laser_mw: float, centres_um: Real, half_um: float) -> Real:
    return -10 * np.log10((sweep.mean_near(channel, centres_um, half_um) / laser_mw).clip(1e-20))


def _loopback(manifest: Manifest, entry: Entry, centre_um: float, half_um: float) -> Loopback:
    sweep, channel = manifest.trace(entry)
    sweep.require_readings(channel, centre_um, half_um)
    _require_light(manifest, [entry], centre_um, half_um)
    at = sweep.window(centre_um, np.inf, 1000)
    losses = _loss_db(sweep, channel, sweep.laser_mw or 1, at, _SMOOTHING_UM)
    if sweep.laser_mw and (gain_db := -np.nanmin(losses)) > _COUPLING_SCATTER_DB:
        raise manifest.fault(
            entry.line,
            f"is a loopback with a gain of {gain_db:.1f} dB over the laser's power; check the "
            "channel and its unit",
        )
    return Loopback(
        entry.label or entry.file,
        float(np.interp(centre_um, at, losses)),
        float(1e3 * at[np.nanargmin(losses)]),
        float(1e3 * np.ptp(at[losses <= np.nanmin(losses) + 3])),
    )


def _propagation_loss(
    manifest: Manifest, centre_um: float, half_um: float
) -> PropagationLoss | None:
    if not (entries := manifest.measured("spiral")):
        return None
    if unsized := [entry for entry in entries if entry.length_um is None]:
        raise manifest.fault(unsized[0].line, "needs a length_um")
    if len({entry.length_um for entry in entries}) < 2:
        entries += manifest.measured("loopback")
    lengths_cm = 1e-4 * np.array([entry.length_um or entry.route_um or 0 for entry in entries])
    if not np.ptp(lengths_cm):
        raise ValueError(
            f"{manifest.table.path}: loss needs spirals of two lengths, or one and a loopback"
        )
    traces = [manifest.trace(entry) for entry in entries]
    lasers, losses = laser_powers([sweep for sweep, _ in traces]), np.empty(len(entries))
    for number, ((sweep, channel), laser) in enumerate(zip(traces, lasers, strict=True)):
        sweep.require_readings(channel, centre_um, half_um)
        _require_light(manifest, [entries[number]], centre_um, half_um)
        losses[number] = _loss_db(sweep, channel, laser, np.array([centre_um]), half_um)[0]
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


def coupler_constraints(
    structures: Structures, device: ArrayDevice
) -> tuple[Constraints, list[str]]:
    """What each coupler sweep says of the shared width, thickness and index; a note on each."""
    platform, size = device.chip.platform, device.size
    rows, values, notes = [], [], []
    for fit in structures.couplers:
        if not fit.gap_um:
            notes.append("The coupler sweep is not used as a prior: the manifest gives no gap_um.")
            continue
        name = f"The coupler sweep at a gap of {fit.gap_um:g} µm"
        try:
            platform.coverage.gap.require(fit.gap_um)
            # As drawn, then wider, thicker, and with a higher core index.
            kappas = coupling_per_um(
                platform,
                width_um=fit.width_um or platform.process.rules.guide_width_um,
                gap_um=fit.gap_um,
                extra_width_nm=[0, _NUDGE_NM, 0, 0],
                extra_thickness_nm=[0, 0, _NUDGE_NM, 0],
                extra_core_index=[0, 0, 0, _NUDGE_INDEX * device.fits_index],
                wavelength_um=fit.wavelength_um,
            )
        except ValueError as error:
            notes.append(f"{name} is not used as a prior: {str(error).split(';')[0]}.")
            continue
        gradient = np.log(kappas[1:] / kappas[0]) / [_NUDGE_NM, _NUDGE_NM, _NUDGE_INDEX]
        residual = np.log(fit.coupling_per_um / kappas[0])
        sigma = np.hypot(fit.coupling_error / fit.coupling_per_um, _TABLE_ERROR)
        limits = [device.priors[part].max_sigma for part in ("width", "thickness")]
        reach = np.abs(gradient) @ [*limits, platform.coverage.core_index.high]
        if abs(residual) > reach + 3 * sigma:
            raise ValueError(
                f"the couplers at a gap of {fit.gap_um:g} µm give {fit.coupling_per_um:.3g} rad/µm "
                f"and the platform {kappas[0]:.3g}, which no bias explains; check their "
                "gap_um and width_um, and that they are from this chip's die"
            )
        rows.append(device.shared_row(*gradient) / sigma)
        values.append(residual / sigma)
        change = np.expm1(residual)
        notes.append(f"{name} is used as a prior: its coupling is {change:+.1%} from the design's.")
    return Constraints(np.reshape(rows, (-1, size)), np.array(values)), notes
