"""Plots and report sections of a calibration."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from photonic_qcn.calibration import hamiltonian
from photonic_qcn.calibration.coupler_fit import CouplerFit
from photonic_qcn.calibration.diagnosis import FitError
from photonic_qcn.calibration.intervals import Estimate
from photonic_qcn.calibration.posterior import Goodness
from photonic_qcn.calibration.result import Calibration, FitResult
from photonic_qcn.calibration.structures import Structures
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.report.page import WIDTH_IN, Grid, Picture, Section, styled, write_page
from photonic_qcn.report.structures import splitter_and_heater_pictures
from photonic_qcn.report.text import estimate_header, with_unit

_INK, _GREY, _ALARM = "#35557a", "#9aa3ae", "#c8402f"
_MOST_LABELS = 20
_SIGMAS_SHOWN = 5  # where outliers begin
_MOST_DIRECTIONS = 40
_PICTURED = (
    hamiltonian.TABLES,
    ("deviations", "couplings", "detunings"),
    ("powers for π", "heater offsets", "splitters"),
    ("network",),
)


@styled
def plot_fit(goodness: Goodness) -> Figure:
    """Each reading against the fit, and the residuals by probe and port.

    Returns:
        A figure of the (S, N) readings in the file's unit, and the residuals in sigmas.

    Example:
        >>> len(pq.plot_fit(pq.calibrate(chip, "measured.csv").goodness).axes)
        3
    """
    figure = Figure(figsize=(WIDTH_IN, 3.8))
    left, right = figure.subplots(1, 2, width_ratios=(1, 1.35))
    measured, fitted, outliers = goodness.readings.powers, goodness.fitted, goodness.outliers
    left.axline((0, 0), slope=1, color=_GREY, linewidth=0.8)
    left.plot(fitted[~outliers], measured[~outliers], ".", color=_INK, markersize=4)
    if outliers.any():
        left.plot(fitted[outliers], measured[outliers], "x", color=_ALARM, label="set aside")
        left.legend()
    left.set(
        xlabel=with_unit("fitted power", goodness.readings.unit),
        ylabel=with_unit("measured power", goodness.readings.unit),
        title="Measured against fitted",
    )

    image = right.imshow(
        goodness.residuals.T,
        cmap=colormaps["RdBu_r"].with_extremes(bad=_GREY),
        vmin=-_SIGMAS_SHOWN,
        vmax=_SIGMAS_SHOWN,
        aspect="auto",
        origin="lower",
        interpolation="nearest",
    )
    names = goodness.readings.names
    wordy = max(map(len, names)) > 4
    ticks = np.arange(0, len(names), -(-len(names) // 12))
    right.set_xticks(ticks, names[ticks], rotation=90 if wordy else 0)
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    right.set(xlabel="probe" if wordy else "row of the file", ylabel="output", title="Residuals")
    figure.colorbar(image, ax=right, label="measured − fitted (standard deviations)", extend="both")
    return figure


@styled
def plot_estimates(tables: Mapping[str, Sequence[Estimate]], reference: str = "designed") -> Figure:
    """Fitted less designed, with 95% intervals; one panel for each table.

    Args:
        reference: What the axes call the values that the fit started from.

    Returns:
        A figure in each table's own unit. Quantities that are mostly the prior are grey.

    Example:
        >>> couplings = pq.calibrate(chip, "measured.csv").estimates["couplings"]
        >>> pq.plot_estimates({"couplings": couplings}).axes[0].get_title()
        'Couplings'
    """
    figure = Figure(figsize=(WIDTH_IN, 3.4))
    panels = figure.subplots(1, len(tables), squeeze=False)[0]
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        designed, fitted, low, high = np.array(
            [(e.designed, e.fitted, e.low, e.high) for e in table]
        ).T
        colours = [_INK if estimate.determined else _GREY for estimate in table]
        places, few = np.arange(len(table)), len(table) <= _MOST_LABELS
        axes.axhline(0, color=_GREY, linewidth=0.8)
        axes.vlines(places, low - designed, high - designed, colours, linewidth=1.2)
        axes.scatter(places, fitted - designed, 14 if few else 4, colours)
        step = -(-len(table) // _MOST_LABELS)
        named = table[::step]
        axes.set_xticks(places[::step], [estimate.name for estimate in named], rotation=90)
        label = with_unit(f"fitted − {reference}", table[0].unit)
        axes.set(title=title[0].upper() + title[1:], ylabel=label)
    return figure


@styled
def plot_coupler_sweep(fit: CouplerFit) -> Figure:
    """Each device's spectrum under its fit, and the power coupling against length.

    Args:
        fit: One of the `couplers` that `fit_structures` returns.

    Returns:
        A figure of the (D, W) cross shares against nm, and the coupled share against µm.

    Example:
        >>> from photonic_qcn.calibration.coupler_fit import fit_coupler_sweep
        >>> lengths_um = np.array([0, 5, 10, 15])
        >>> shares = np.sin(np.outer(lengths_um + 2, [0.079, 0.08, 0.081])) ** 2
        >>> fit = fit_coupler_sweep(lengths_um, [1.545, 1.55, 1.555], shares, 1.55)
        >>> len(pq.plot_coupler_sweep(fit).axes)
        2
    """
    figure = Figure(figsize=(WIDTH_IN, 3.4))
    left, right = figure.subplots(1, 2, width_ratios=(1.5, 1))
    colours = colormaps["viridis"](0.9 * fit.lengths_um / fit.lengths_um.max())
    for measured, fitted, colour in zip(fit.measured, fit.fitted, colours, strict=True):
        left.plot(1e3 * fit.wavelengths_um, measured, ".", color=colour, markersize=2, alpha=0.6)
        left.plot(1e3 * fit.wavelengths_um, fitted, color=colour, linewidth=1)
    left.set(
        xlabel="wavelength (nm)", ylabel="cross / (cross + bar)", title="Measured (dots) and fitted"
    )
    lengths = np.linspace(0, 1.1 * fit.lengths_um.max(), 200)
    right.plot(lengths, fit.power_coupling(lengths), color=_GREY, zorder=0)
    right.scatter(fit.lengths_um, fit.power_coupling(fit.lengths_um), 25, colours)
    title = f"Fitted at {1e3 * fit.wavelength_um:g} nm"
    right.set(xlabel="coupler length (µm)", ylabel="power coupling", ylim=(0, 1.03), title=title)
    return figure


def calibration_sections(result: FitResult) -> list[Section]:
    sections = [
        Section(
            "Calibration", [Grid(result.facts()), *result.notes, _fit_picture(result.goodness)]
        ),
        _estimates_section(result),
        *([_knowledge_section(result)] if result.directions else []),
        _ports_section(result),
    ]
    if isinstance(result, Calibration) and result.structures:
        sections.append(structures_section(result.structures))
    return sections


def structures_section(structures: Structures) -> Section:
    pictures = [
        Picture(plot_coupler_sweep(fit), "The coupler sweep; each colour is one length.")
        for fit in structures.couplers
    ]
    pictures += splitter_and_heater_pictures(structures)
    return Section("Test structures", [Grid(structures.facts()), *structures.notes, *pictures])


def write_calibration_report(path: PathLike, result: FitResult) -> None:
    source = Path(result.goodness.readings.source).name
    write_page(path, f"Calibration from {source}", calibration_sections(result))


def write_structures_report(path: PathLike, structures: Structures, source: str) -> None:
    write_page(path, f"Test structures in {source}", [structures_section(structures)])


def write_refusal_report(path: PathLike, error: FitError) -> None:
    """The residuals of a fit that failed, which often show the fault at a glance."""
    section = Section("The fit failed", [f"Refused: {error}.", _fit_picture(error.goodness)])
    write_page(path, f"No calibration from {Path(error.goodness.readings.source).name}", [section])


def _fit_picture(goodness: Goodness) -> Picture:
    return Picture(
        plot_fit(goodness),
        "A standard deviation includes the lab's noise and the model's own error. Grey readings "
        "are missing, dead or clipped.",
    )


def _estimates_section(result: FitResult) -> Section:
    tables = result.estimates
    shown = [[name for name in names if name in tables] for names in _PICTURED]
    caption = "95% intervals. Grey ones are mostly the prior."
    blocks: list[str | Grid | Picture] = [
        Picture(plot_estimates({name: tables[name] for name in names}, result.reference), caption)
        for names in shown
        if names
    ]
    for name, table in tables.items():
        blocks.append(Grid([one.cells() for one in table], estimate_header(result, name)))
    return Section("As built", blocks)


def _knowledge_section(result: FitResult) -> Section:
    rows = [
        (one.name, f"{one.spread_left:.1%}", "data" if one.determined else "prior")
        for one in result.directions
    ]
    if len(rows) > _MOST_DIRECTIONS:
        half = _MOST_DIRECTIONS // 2
        rows[half:-half] = [(f"{len(rows) - 2 * half} more", "…", "…")]
    table = Grid(rows, ("Direction, in prior standard deviations", "Spread left", "Known from"))
    return Section("What the readings determine", [*result.ambiguities, table])


def _ports_section(result: FitResult) -> Section:
    ports = result.ports
    inputs = [
        (number, f"{20 * np.log10(abs(gain)):.2f}", f"{np.angle(gain):+.3f}")
        for number, gain in enumerate(ports.input_gains[ports.nearest])
    ]
    outputs = [
        (number, f"{10 * np.log10(gain):.2f}" if gain else "dead", f"{dark:.2g}")
        for number, (gain, dark) in enumerate(
            zip(ports.output_gains[ports.nearest], ports.background, strict=True)
        )
    ]
    background = with_unit("Background", result.goodness.readings.unit)
    return Section(
        "The lab's ports",
        [
            Grid(inputs, ("Input", "Gain (dB)", "Phase (rad)")),
            Grid(outputs, ("Output", "Gain (dB)", background)),
        ],
    )
