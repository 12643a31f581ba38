"""Plots of a calibration: measured against fitted, residuals, estimates and coupler sweeps."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from photonic_qcn.calibration.coupler_sweep import CouplerFit
from photonic_qcn.calibration.estimates import Estimate
from photonic_qcn.calibration.goodness import Goodness
from photonic_qcn.report.calibration_text import with_unit
from photonic_qcn.report.canvas import WIDTH_IN, styled

_INK, _GREY, _ALARM = "#35557a", "#9aa3ae", "#c8402f"
_MOST_LABELS = 16
_SIGMAS_SHOWN = 5


@styled
def plot_fit(goodness: Goodness) -> Figure:
    """Each reading against the fit, and the residuals by probe and port."""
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
    right.set_xticks(ticks, names[ticks], rotation=90 * wordy)
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    right.set(xlabel="probe" if wordy else "row of the file", ylabel="output", title="Residuals")
    figure.colorbar(image, ax=right, label="measured − fitted (standard deviations)", extend="both")
    return figure


@styled
def plot_estimates(tables: Mapping[str, Sequence[Estimate]]) -> Figure:
    """Fitted less designed, with 95% intervals; one panel for each table."""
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
        if few:
            axes.set_xticks(places, [estimate.name for estimate in table], rotation=90)
        else:
            axes.set_xlabel("row of the table")
        axes.set(title=title.capitalize(), ylabel=with_unit("fitted − designed", table[0].unit))
    return figure


@styled
def plot_coupler_sweep(fit: CouplerFit) -> Figure:
    """Each device's spectrum under its fit, and the power coupling against length."""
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
