"""Plots and report sections of tolerance studies."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.report.page import (
    WIDTH_IN,
    Grid,
    Picture,
    Section,
    image_bytes,
    styled,
    write_page,
)
from photonic_qcn.simulation.margins import Tolerance
from photonic_qcn.simulation.monte_carlo import Yield
from photonic_qcn.simulation.sweeps import Sweep

_FORMATS = ("png", "svg", "pdf")
_LABEL_LETTERS = 34  # as many as fit under a panel
_SEPARATE_STUDIES = (
    "A shaped array reproduces its network's effects and not its Hamiltonian, so dephasing in the "
    "network and on the chip are separate studies: neither is the other's tolerance."
)
_ONE_STUDY = (
    "The chip's guides are the model's sites, so they share one dephasing rate. On the chip it "
    "also acts along the fans, which makes the chip's limit the one to go by."
)
_ROUGH_DIES = (
    "Width noise is scored die by die. Its mean dephasing gives the powers averaged over many "
    "dies, which hides each one's frozen errors, so the width noise sets the tighter limit."
)


@styled
def plot_sweep(sweep: Sweep) -> Figure:
    """Accuracy, precision and recall with their intervals; the tolerated range is shaded.

    Returns:
        A Matplotlib figure with a panel for each, against the swept quantity in its own unit.

    Example:
        >>> study = pq.tolerance(chip, X, y, sweeps={"wavelength": [1540, 1560]}, draws=0)
        >>> pq.plot_sweep(study.sweeps["wavelength"]).axes[0].get_xlabel()
        'Wavelength (nm)'
    """
    figure = Figure(figsize=(WIDTH_IN, 3.3 if sweep.equivalent else 2.9))
    panels, values = figure.subplots(1, len(sweep.scores)), sweep.values
    lowest = min(point.low for points in sweep.scores.values() for point in points)
    gap = "\n" if len(sweep.title + sweep.unit) > _LABEL_LETTERS else " "
    label = f"{sweep.title}{gap}({sweep.unit})"
    for axes, (name, points) in zip(panels, sweep.scores.items(), strict=True):
        score, low, high = np.array([(p.value, p.low, p.high) for p in points]).T
        axes.plot(values, score, "o-", markersize=3, label="score")
        axes.fill_between(values, low, high, alpha=0.2, linewidth=0, label="its 95% interval")
        tolerated = f"accuracy within {100 * sweep.drop:g} points"
        axes.axvspan(*sweep.limits, color="#e0f0e0", zorder=0, label=tolerated)
        axes.set(xlabel=label, ylabel=name.capitalize())
        axes.set_ylim(lowest - 0.1 * (1 - lowest), 1.004)
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
        _scale(axes, sweep)
        _mark_limits(axes, sweep, height=lowest - 0.05 * (1 - lowest))
        if other := sweep.equivalent:
            top = axes.twiny()
            _scale(top, sweep)
            top.xaxis.set_major_formatter(lambda value, _, of=other.of: _two_figures(of(value)))
            top.set_xlabel(f"{other.title} ({other.unit})")
            top.spines.top.set_visible(True)
    handles, labels = panels[0].get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=len(entries))
    return figure


def _two_figures(value: float) -> str:
    return format(float(f"{value:.2g}"), "g")  # 100, and not 1e+02


def _scale(axes: Axes, sweep: Sweep) -> None:
    values = sweep.values
    # Rates that span more than a decade and a half read better on a logarithmic axis.
    if sweep.is_rate and len(values) > 1 and values[-1] > 30 * values[1]:
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(values[1])), linscale=0.7)
        axes.xaxis.set_major_formatter("{x:g}")
    if len(values) > 1:
        axes.set_xlim(values[0], values[-1])


def _mark_limits(axes: Axes, sweep: Sweep, height: float) -> None:
    for limit in (sweep.lower, sweep.upper):
        if np.isfinite(limit.value) and not limit.is_open:
            ends = np.clip(limit.interval, sweep.values[0], sweep.values[-1])
            axes.plot(ends, [height] * 2, "|-", color="C2", label="the limit's 95% interval")


@styled
def plot_yield(result: Yield, *others: Yield) -> Figure:
    """The share of simulated chips that reach each accuracy, for one yield or several.

    Returns:
        A Matplotlib figure, which marks the network's accuracy and the pass mark.

    Example:
        >>> study = pq.tolerance(chip, X, y, sweeps={}, draws=20)
        >>> pq.plot_yield(study.calibrated, study.fabrication).axes[0].get_ylabel()
        'chips that reach it'
    """
    figure = Figure(figsize=(WIDTH_IN, 2.7))
    axes, results = figure.subplots(), (result, *others)
    pass_mark = result.model_accuracy - result.drop
    least = min(pass_mark, *(np.nanmin(one.accuracies) for one in results)) - 0.01
    for one in results:
        levels, counts = np.unique(one.accuracies[np.isfinite(one.accuracies)], return_counts=True)
        reaching = np.cumsum(counts[::-1])[::-1] / len(one.accuracies)
        name, colour = ("calibrated", "C0") if one.calibration else ("as built", "C1")
        axes.step(
            np.r_[least, levels, levels[-1]],
            np.r_[reaching[0], reaching, 0],
            where="pre",
            color=colour,
            label=f"{name}: {one.passing.value:.1%} pass",
        )
    axes.axvline(result.model_accuracy, color="black", linewidth=0.8, label="network")
    axes.axvline(pass_mark, color="C3", linestyle="--", label="pass mark")
    axes.set(xlabel="accuracy", ylabel="chips that reach it", ylim=(0, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    figure.legend(loc="outside right center")
    return figure


def _pictures_of(study: Tolerance) -> dict[str, Picture]:
    """Each plot of a study, by its file's stem."""
    pictures = {}
    if yields := [one for one in (study.calibrated, study.fabrication) if one]:
        caption = (
            "Simulated chips under fabrication error. Calibration corrects each one's inputs and "
            "read-out; as built, it has only the right input phases."
        )
        pictures["yield"] = Picture(plot_yield(*yields), caption)
    for sweep in study.sweeps.values():
        caption = f"{sweep.title}: {sweep.describe()}."
        pictures[sweep.file_stem] = Picture(plot_sweep(sweep), caption)
    return pictures


def tolerance_section(study: Tolerance, pictures: dict[str, Picture] | None = None) -> Section:
    notes = ["All figures are simulated."]
    if dephasing := study.sweeps.get("dephasing"):
        notes.append(_ONE_STUDY if dephasing.equivalent else _SEPARATE_STUDIES)
    if (noise := study.sweeps.get("width_noise")) and noise.equivalent:
        notes.append(_ROUGH_DIES)
    shown = (pictures or _pictures_of(study)).values()
    return Section("Tolerance", [Grid(study.facts()), " ".join(notes), *shown])


def checked_formats(formats: Sequence[str]) -> list[str]:
    """The endings of plots' files, in lower case."""
    endings = [name.lower() for name in ([formats] if isinstance(formats, str) else formats)]
    if unknown := [name for name in endings if name not in _FORMATS]:
        raise ValueError(f"plots cannot be {unknown[0]!r}; choose from {', '.join(_FORMATS)}")
    return endings


def write_tolerance(
    study: Tolerance,
    folder: PathLike,
    *,
    formats: Sequence[str] = ("png", "svg"),
    overwrite: bool = False,
) -> Path:
    """Write a study's CSV files, plots and page together.

    Args:
        formats: Each plot is written in all of these: "png", "svg" or "pdf".

    Returns:
        The page's path.

    Example:
        >>> study = pq.tolerance(chip, X, y, sweeps={}, draws=20)
        >>> pq.write_tolerance(study, "margins", formats=["pdf"]).name
        'chip_tolerance.html'
    """
    endings, pictures = checked_formats(formats), _pictures_of(study)
    with Outputs("tolerance", overwrite).folder(folder) as scratch:
        study.write_tables(scratch)
        for stem, picture in pictures.items():
            for ending in endings:
                image = picture.png
                if ending != "png" and isinstance(picture.figure, Figure):
                    image = image_bytes(picture.figure, ending)
                (scratch / f"{stem}.{ending}").write_bytes(image)
        page = f"{study.evaluation.kind}_tolerance.html"
        write_page(
            scratch / page,
            f"Tolerance of the {study.evaluation.kind}",
            [tolerance_section(study, pictures)],
        )
    return Path(folder) / page
