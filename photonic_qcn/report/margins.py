"""Plots and report sections of tolerance studies."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.report.page import WIDTH_IN, Grid, Picture, Section, styled, write_page
from photonic_qcn.simulation.margins import Tolerance
from photonic_qcn.simulation.monte_carlo import Yield
from photonic_qcn.simulation.sweeps import Sweep

_SEPARATE_STUDIES = (
    "All figures are simulated. A chip reproduces its network's effects and not its Hamiltonian, "
    "so dephasing in the network and on the chip are separate studies: neither is the other's "
    "tolerance."
)


@styled
def plot_sweep(sweep: Sweep) -> Figure:
    """Accuracy with its interval, precision and recall; the tolerated range is shaded.

    Returns:
        A Matplotlib figure, against the swept quantity in its own unit.

    Example:
        >>> study = pq.tolerance(chip, X, y, sweeps={"wavelength": [1540, 1560]}, draws=0)
        >>> pq.plot_sweep(study.sweeps["wavelength"]).axes[0].get_xlabel()
        'Wavelength (nm)'
    """
    figure = Figure(figsize=(WIDTH_IN, 2.7))
    axes, values = figure.subplots(), sweep.values
    axes.axvspan(*sweep.limits, color="#e8f3e8", label=f"within {100 * sweep.drop:g} points")
    for (name, points), style in zip(sweep.scores.items(), ("o-", "--", ":"), strict=True):
        axes.plot(values, [point.value for point in points], style, markersize=3, label=name)
    bounds = np.array([(point.low, point.high) for point in sweep.scores["accuracy"]])
    axes.fill_between(values, *bounds.T, alpha=0.15, linewidth=0, label="95% interval")
    # Rates that span more than a decade and a half read better on a logarithmic axis.
    if sweep.is_rate and len(values) > 1 and values[-1] > 30 * values[1]:
        axes.set_xscale("symlog", linthresh=values[1], linscale=0.3)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=f"{sweep.title} ({sweep.unit})", ylim=(None, 1.004), xmargin=0)
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    figure.legend(loc="outside right center")
    return figure


@styled
def plot_yield(result: Yield) -> Figure:
    """The share of simulated chips that reach each accuracy.

    Returns:
        A Matplotlib figure, which marks the network's accuracy and the pass mark.

    Example:
        >>> study = pq.tolerance(chip, X, y, sweeps={}, draws=20)
        >>> pq.plot_yield(study.fabrication).axes[0].get_ylabel()
        'chips that reach it'
    """
    figure = Figure(figsize=(WIDTH_IN, 2.7))
    axes = figure.subplots()
    levels, counts = np.unique(
        result.accuracies[np.isfinite(result.accuracies)], return_counts=True
    )
    reaching = np.cumsum(counts[::-1])[::-1] / len(result.accuracies)
    axes.step(
        np.r_[levels[0] - 0.01, levels, levels[-1]], np.r_[reaching[0], reaching, 0], where="pre"
    )
    axes.axvline(result.model_accuracy, color="black", linewidth=0.8, label="network")
    axes.axvline(result.model_accuracy - result.drop, color="C3", linestyle="--", label="pass mark")
    axes.set(xlabel="accuracy", ylabel="chips that reach it", ylim=(0, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    figure.legend(loc="outside right center")
    return figure


def _pictures_of(study: Tolerance) -> dict[str, Picture]:
    """Each plot of a study, by its file's stem."""
    pictures = {
        sweep.file_stem: Picture(plot_sweep(sweep), f"{sweep.title}: {sweep.describe()}.")
        for sweep in study.sweeps.values()
    }
    if study.fabrication:
        caption = "Simulated chips under fabrication error, given the right input phases."
        pictures["yield"] = Picture(plot_yield(study.fabrication), caption)
    return pictures


def tolerance_section(study: Tolerance, pictures: dict[str, Picture] | None = None) -> Section:
    note = [_SEPARATE_STUDIES] if "dephasing" in study.sweeps else []
    shown = (pictures or _pictures_of(study)).values()
    return Section("Tolerance", [Grid(study.facts()), *note, *shown])


def write_tolerance(study: Tolerance, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Write a study's CSV files, plots and page together.

    Returns:
        The page's path.

    Example:
        >>> study = pq.tolerance(chip, X, y, sweeps={}, draws=20)
        >>> pq.write_tolerance(study, "margins").name
        'chip_tolerance.html'
    """
    pictures = _pictures_of(study)
    with Outputs("tolerance", overwrite).folder(folder) as scratch:
        study.write_tables(scratch)
        for stem, picture in pictures.items():
            (scratch / f"{stem}.png").write_bytes(picture.png)
        page = f"{study.evaluation.kind}_tolerance.html"
        write_page(
            scratch / page,
            f"Tolerance of the {study.evaluation.kind}",
            [tolerance_section(study, pictures)],
        )
    return Path(folder) / page
