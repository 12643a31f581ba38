"""Plots of a lone splitter's and a lone heater's fits."""

from matplotlib.figure import Figure

from photonic_qcn.calibration.heater_fit import HeaterFit
from photonic_qcn.calibration.splitter_fit import SplitterFit
from photonic_qcn.calibration.structures import Structures
from photonic_qcn.lab.heater_table import DRIVE_UNITS
from photonic_qcn.report.page import WIDTH_IN, Picture, styled

_INK, _GREY = "#35557a", "#9aa3ae"


def splitter_and_heater_pictures(structures: Structures) -> list[Picture]:
    splitters = (
        Picture(plot_splitter(fit), f"The splitter {fit.name}; the band is one standard deviation.")
        for fit in structures.splitters
    )
    heaters = (
        Picture(plot_heater(fit), f"The heater {fit.name}: its readings under the fit.")
        for fit in structures.heaters
    )
    return [*splitters, *heaters]


@styled
def plot_splitter(fit: SplitterFit) -> Figure:
    """The crossed share against the wavelength."""
    figure = Figure(figsize=(WIDTH_IN, 2.8))
    axes, nanometres = figure.subplots(), 1e3 * fit.wavelengths_um
    low, high = (100 * (fit.fitted + side * fit.cross_share_error) for side in (-1, 1))
    axes.fill_between(nanometres, low, high, color=_INK, alpha=0.12, linewidth=0)
    axes.plot(nanometres, 100 * fit.measured, ".", color=_GREY, markersize=3)
    axes.plot(nanometres, 100 * fit.fitted, color=_INK)
    axes.set(xlabel="Wavelength (nm)", ylabel="Crossed share (%)")
    return figure


@styled
def plot_heater(fit: HeaterFit) -> Figure:
    """The fringe against the drive, over its residuals."""
    figure = Figure(figsize=(WIDTH_IN, 3.4))
    fringe, residuals = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    fringe.plot(fit.drives, fit.measured, ".", color=_GREY)
    fringe.plot(fit.drives, fit.fitted, color=_INK, linewidth=1)
    fringe.set(ylabel="Light, relative")
    residuals.axhline(0, color=_INK, linewidth=1)
    residuals.plot(fit.drives, fit.measured - fit.fitted, ".", color=_GREY)
    residuals.set(xlabel=f"{fit.drive.capitalize()} ({DRIVE_UNITS[fit.drive]})", ylabel="Residual")
    return figure
