"""Plots and report sections of an array."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.datasets import Dataset
from photonic_qcn.report.model import plot_confusions
from photonic_qcn.report.page import (
    WIDTH_IN,
    Grid,
    Picture,
    Section,
    class_names,
    image_bytes,
    styled,
)
from photonic_qcn.solver.arrays import Complex
from photonic_qcn.solver.propagation import propagators, trajectory

_MOST_LABELS = 32  # on an axis; more would overlap
_MOST_PANELS = 10  # of light, one for each class
_LIGHT_COLUMNS = 300  # along z, which is about a third of the picture's pixels


@styled
def plot_array(chip: Chip) -> Figure:
    """The drawn guides with their inputs and classes; y is stretched.

    Returns:
        A Matplotlib figure, with x in µm.

    Example:
        >>> pq.plot_array(chip).axes[0].get_title()
        '9 guides, 460 µm, on sin300'
    """
    figure = Figure(figsize=(WIDTH_IN, _height_in(chip) + 0.8))
    axes, walls = figure.subplots(), chip.walls
    z = np.r_[walls.z_um, walls.z_um[::-1]]
    outlines = [np.c_[z, y] for y in np.r_[walls.lower_um, walls.upper_um[::-1]].T]
    axes.add_collection(PolyCollection(outlines, facecolor="#35557a", linewidth=0))
    axes.autoscale_view()
    axes.set(xlim=(0, chip.length_um), xlabel="x (µm)", title=chip.describe())
    _label_ports(axes, chip)
    return figure


@styled
def plot_profile(chip: Chip) -> Figure:
    """Couplings and propagation constants along z.

    Returns:
        A Matplotlib figure of |κ| over β, in rad/µm against µm, with a line for each guide.

    Example:
        >>> len(pq.plot_profile(chip).axes[1].lines) == chip.n_guides
        True
    """
    profile, figure = chip.profile(), Figure(figsize=(WIDTH_IN, 4.6))
    upper, lower = figure.subplots(2, sharex=True)
    colours = ScalarMappable(Normalize(0, chip.n_guides - 1), colormaps["viridis"])
    for axes, values in ((upper, np.abs(profile.coupling_per_um)), (lower, profile.beta_per_um)):
        axes.set_prop_cycle(color=colours.to_rgba(np.arange(chip.n_guides)))
        axes.plot(profile.z_um, values, linewidth=1)
    upper.set(ylabel="|κ| to the next guide (rad/µm)", xlim=(0, chip.length_um))
    lower.set(ylabel="β (rad/µm)", xlabel="z (µm)")
    figure.colorbar(colours, ax=[upper, lower], label="guide", aspect=35, pad=0.02)
    return figure


@styled
def plot_light(chip: Chip, launches: Mapping[str, Complex]) -> Figure:
    """Power in each guide along z.

    Args:
        launches: For each panel's title, the (N,) amplitudes at the array's start.

    Returns:
        A Matplotlib figure, with z in µm.

    Example:
        >>> pq.plot_light(chip, {"a setosa": chip.launch(X[:1])[0]}).axes[0].get_title()
        'a setosa'
    """
    stride = max(1, int(chip.length_um / _LIGHT_COLUMNS))
    slices = chip.geometry.slices(stride)
    steps = propagators(-chip.coupling_model().bands(slices).dense()[0], slices.step_um)
    fields = np.array(list(launches.values())) * chip.port_gains[0]
    powers = np.abs(trajectory(steps, fields)[1:]) ** 2
    half = slices.widths_um / 2
    edges = np.stack([slices.centres_um - half, slices.centres_um + half], axis=2)
    edges = edges.reshape(len(half), -1)

    figure = Figure(figsize=(WIDTH_IN, 0.5 + _height_in(chip) * len(launches)))
    panels = figure.subplots(len(launches), sharex=True, squeeze=False)[:, 0]
    norm = PowerNorm(0.6, 0, powers.max())
    for axes, title, power in zip(panels, launches, powers.swapaxes(0, 1), strict=True):
        cells = np.full((len(half) - 1, edges.shape[1] - 1), np.nan)
        cells[:, ::2] = power[1:]
        z = np.broadcast_to(slices.z_um[:, None], edges.shape)
        mesh = axes.pcolormesh(z, edges, cells, norm=norm, cmap="inferno", antialiased=False)
        axes.set(facecolor="#262b36", title=title, ylim=(1.15 * edges.min(), 1.15 * edges.max()))
        _label_ports(axes, chip)
    panels[-1].set_xlabel("z (µm)")
    figure.colorbar(
        mesh, ax=panels, label="share of the power", aspect=20 * len(launches), pad=0.02
    )
    return figure


def _height_in(chip: Chip) -> float:
    return 0.6 + 0.13 * min(max(chip.n_guides, 8), _MOST_LABELS)


def _label_ports(axes: Axes, chip: Chip) -> None:
    centres, owners = chip.slices.centres_um, chip.readout.argmax(axis=0)
    inputs = [f"in {index}" for index in range(len(chip.input_guides))]
    every = 1 + (chip.n_guides - 1) // _MOST_LABELS
    axes.set_yticks(centres[0, chip.input_guides][::every], inputs[::every], fontsize=7)
    classes = class_names(chip.classes)
    names = [
        classes[owner] if weights.any() else ""
        for owner, weights in zip(owners, chip.readout.T, strict=True)
    ]
    axes.secondary_yaxis("right").set_yticks(centres[-1, ::every], names[::every], fontsize=7)


def accuracy_section(
    chip: Chip, held_out: Dataset, predictions: Mapping[str, NDArray[Any]]
) -> Section:
    picture = plot_confusions(chip.classes, held_out.required_labels(), predictions)
    caption = f"The {len(held_out.rows)} held-out rows, which neither training nor design saw."
    blocks: list[Grid | Picture] = [Picture(picture, caption)]
    names = zip(class_names(chip.classes), chip.classes, strict=True)
    if key := [(name, label) for name, label in names if name != str(label)]:
        blocks.append(Grid(key, header=("In the plots", "Class")))
    return Section("Accuracy", blocks)


def chip_section(chip: Chip, held_out: Dataset) -> Section:
    facts = [
        ("Platform", chip.platform.process.description or chip.platform.process.name),
        ("Matches", chip.match.describe()),
        ("Class-power residual", f"{chip.match.residual:.4f} rms"),
        ("Contrast", f"{chip.match.scale:.2f} times the model's"),
    ]
    labels, launches = held_out.required_labels(), {}
    powers, names = chip.class_powers(held_out.rows), class_names(chip.classes)
    for number, label in enumerate(chip.classes[:_MOST_PANELS]):
        if (members := np.flatnonzero(labels == label)).size:
            typical = members[np.argsort(powers[members, number])[len(members) // 2]]
            share = powers[typical, number]
            title = f"{names[number]}: {share:.0%} of the light reaches its outputs"
            launches[title] = chip.launch(held_out.rows[typical])[0]
    return Section(
        "Array",
        [
            Grid(facts),
            Picture(plot_array(chip), "The array as drawn, stretched across the guides."),
            Picture(plot_profile(chip), "Couplings and propagation constants along the array."),
            Picture(
                plot_light(chip, launches), "Simulated light, for each class's median held-out row."
            ),
        ],
    )


def chip_png(chip: Chip) -> bytes:
    return image_bytes(plot_array(chip))
