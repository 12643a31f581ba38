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
from photonic_qcn.chip.sites import guide_table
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
from photonic_qcn.waveguides.geometry import centres_from_gaps

_MOST_LABELS = 32  # on an axis; more would overlap
_MOST_UPRIGHT = 14  # guides whose widths can be written side by side
_GUIDE_COLOUR = "#35557a"
_MOST_PANELS = 10  # of light, one for each class
_LIGHT_COLUMNS = 300  # along z, which is about a third of the picture's pixels


@styled
def plot_array(chip: Chip) -> Figure:
    """The drawn guides with their inputs and classes; y is stretched.

    Returns:
        A Matplotlib figure, with x in µm.

    Example:
        >>> pq.plot_array(chip).axes[0].get_title()
        '9 guides, 430 µm, on sin300'
    """
    figure = Figure(figsize=(WIDTH_IN, _height_in(chip) + 0.8))
    axes, walls = figure.subplots(), chip.walls
    z = np.r_[walls.z_um, walls.z_um[::-1]]
    outlines = [np.c_[z, y] for y in np.r_[walls.lower_um, walls.upper_um[::-1]].T]
    axes.add_collection(PolyCollection(outlines, facecolor=_GUIDE_COLOUR, linewidth=0))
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


@styled
def plot_sites(chip: Chip) -> Figure:
    """The straight part of a chip whose guides are sites: its cross-section, then κ and β.

    Returns:
        A Matplotlib figure of three panels, against y in µm.

    Example:
        >>> lattice_chip = pq.design(pq.LatticeClassifier(random_state=0).fit(X, y))
        >>> len(pq.plot_sites(lattice_chip).axes[0].patches)
        8
    """
    table, figure = guide_table(chip), Figure(figsize=(WIDTH_IN, 4.8))
    centres = centres_from_gaps(table.widths_um, table.gaps_um)
    between = (centres + table.widths_um / 2)[:-1] + table.gaps_um / 2
    section, couplings, betas = figure.subplots(3, sharex=True)
    style = {"ha": "center", "fontsize": 8, "rotation": 90 if len(centres) > _MOST_UPRIGHT else 0}

    for number, (label, name) in enumerate(
        zip(chip.classes, class_names(chip.classes), strict=True)
    ):
        own = table.classes == label
        section.bar(centres[own], 1, table.widths_um[own], color=f"C{number}", label=f" {name}")
    for y, width_um, input_ in zip(centres, table.widths_um, table.inputs, strict=True):
        section.text(y, 1.08, f"{1e3 * width_um:.0f}", va="bottom", **style)
        if input_ >= 0:
            section.text(y, 0.5, f"in {input_}", va="center", color="white", **style)
    for y, gap_um in zip(between, table.gaps_um, strict=True):
        section.text(y, -0.08, f"{1e3 * gap_um:.0f}", va="top", **style)
    section.set(ylim=(-0.7, 1.7), title="One guide per site")
    section.set_yticks([-0.25, 1.25], ["gap (nm)", "width (nm)"])
    section.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Detector", fontsize=8)

    couplings.bar(between, table.coupling_per_um, 0.3 * table.widths_um.mean(), color=_GUIDE_COLOUR)
    couplings.set_ylabel("κ (rad/µm)")
    betas.plot(centres, table.beta_per_um, "o", color=_GUIDE_COLOUR)
    betas.set(ylabel="β (rad/µm)", xlabel="site, at its guide's place")
    betas.set_xticks(centres, table.sites)
    betas.ticklabel_format(axis="y", useOffset=False)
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
    chip: Chip, held_out: Dataset, predictions: Mapping[str, NDArray[Any]], caption: str
) -> Section:
    picture = plot_confusions(chip.classes, held_out.required_labels(), predictions)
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
                plot_light(chip, launches), "Simulated light, for each class's median scored row."
            ),
        ],
    )


def sites_section(chip: Chip) -> Section:
    """For a lattice's chip or a direct one."""
    table = guide_table(chip)
    columns = {
        "Site": table.sites,
        "Guide": table.guides,
        "Input": ["" if number < 0 else number for number in table.inputs],
        "Class": table.classes,
        "Width (µm)": [f"{width:.4f}" for width in table.widths_um],
        "Gap to next (µm)": [*(f"{gap:.4f}" for gap in table.gaps_um), ""],
        "κ to next (rad/µm)": [*(f"{kappa:.5f}" for kappa in table.coupling_per_um), ""],
        "β (rad/µm)": [f"{beta:.5f}" for beta in table.beta_per_um],
    }
    blocks: list[str | Grid | Picture] = [
        Picture(plot_sites(chip), "Each on-site energy is one width, and each hopping one gap."),
        Grid(list(zip(*columns.values(), strict=True)), header=list(columns)),
    ]
    if lattice := chip.lattice:
        start_um, end_um = lattice.straight_um
        blocks.append(
            f"The guides run straight from {start_um:.0f} to {end_um:.0f} µm, and the fans do the "
            f"rest of the evolution over ℓ = {lattice.length_um:.0f} µm. By the coupling model, "
            f"every port's power is within {lattice.port_error:.4f} of |exp(−iHℓ)|²."
        )
    return Section("Sites", blocks)


def chip_png(chip: Chip) -> bytes:
    return image_bytes(plot_array(chip))
