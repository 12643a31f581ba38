"""Plots and the report section of a trained model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from photonic_qcn.models.datasets import describe_inputs
from photonic_qcn.models.lattice import Lattice, LatticeModel
from photonic_qcn.models.measurement import network_in
from photonic_qcn.models.metrics import confusion
from photonic_qcn.models.network import Network
from photonic_qcn.report.page import (
    WIDTH_IN,
    Grid,
    Picture,
    Section,
    class_names,
    image_bytes,
    styled,
)
from photonic_qcn.solver.arrays import Real

if TYPE_CHECKING:  # a chip is plotted without scikit-learn
    from photonic_qcn.models.estimator import Classifier

_MOST_CHARACTERS = 30  # of class names that fit side by side under a matrix
_MOST_NUMBERED = 16  # classes; with more, a cell is too small for its count


@styled
def plot_model(loss_curve: Real | None, network: Network | Lattice | None) -> Figure:
    """The training curve beside the Hamiltonian; either may be None.

    Args:
        loss_curve: (iterations,) the cost.
        network: A model's `network_` or `lattice_`.

    Returns:
        A Matplotlib figure.

    Example:
        >>> pq.plot_model(model.loss_curve_, model.network_).axes[0].get_title()
        'Training'
    """
    count = (loss_curve is not None) + (network is not None)
    figure = Figure(figsize=(WIDTH_IN * count / 2, 3.5))
    axes = figure.subplots(1, count, squeeze=False)[0]
    if loss_curve is not None:
        axes[0].plot(np.arange(1, len(loss_curve) + 1), loss_curve)
        axes[0].set(title="Training", xlabel="iteration", ylabel="cost", ylim=(0, None))
    if network is not None:
        _draw_hamiltonian(axes[-1], network)
    return figure


@styled
def plot_confusions(
    classes: NDArray[Any], truth: NDArray[Any], predictions: Mapping[str, NDArray[Any]]
) -> Figure:
    """One confusion matrix for each named set of predictions.

    Args:
        classes: (C,) labels, in the order of the axes.
        truth: (S,) labels.
        predictions: For each panel's title, (S,) labels.

    Returns:
        A Matplotlib figure.

    Example:
        >>> pq.plot_confusions(chip.classes, y, {"Truth": y}).axes[0].get_title()
        'Truth: 100.0%'
    """
    figure = Figure(figsize=(WIDTH_IN, 3.0 + 0.12 * min(len(classes), 12)))
    names, ticks = class_names(classes), range(len(classes))
    is_crowded = sum(map(len, names)) > _MOST_CHARACTERS
    panels = figure.subplots(1, len(predictions), squeeze=False)[0]
    for axes, (title, predicted) in zip(panels, predictions.items(), strict=True):
        counts = confusion(classes, truth, predicted)
        axes.imshow(counts, cmap="Blues", vmin=0)
        for row, column in np.argwhere(counts) if len(classes) <= _MOST_NUMBERED else ():
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
        axes.set_xticks(ticks, names, rotation=90 if is_crowded else 0)
        axes.set_yticks(ticks, names)
        accuracy = counts.trace() / counts.sum()
        axes.set(title=f"{title}: {accuracy:.1%}", xlabel="predicted", ylabel="true")
    return figure


def _draw_hamiltonian(axes: Axes, network: Network | Lattice) -> None:
    matrix = network.hamiltonian
    is_complex = bool(matrix.imag.any())
    largest = np.abs(matrix).max() or 1
    shown = np.abs(matrix) if is_complex else matrix.real
    image = axes.imshow(shown, cmap="RdBu_r", vmin=-largest, vmax=largest)
    axes.figure.colorbar(image, ax=axes, label="|H|" if is_complex else "H")
    if isinstance(network, Lattice):
        axes.set_title(f"Hamiltonian in rad/µm, over {network.length_um:.0f} µm")
        _label_sites(axes)
        return
    axes.set_title(
        f"Hamiltonian of the {network.n_inputs}-{network.n_hidden}-{network.n_exits} network"
    )
    if not network.is_in_layers:
        _label_sites(axes)
        return
    edges = np.cumsum([0, network.n_inputs, network.n_hidden, network.n_exits]) - 0.5
    for edge in edges[1:-1]:
        axes.axhline(edge, color="black", linewidth=0.6)
        axes.axvline(edge, color="black", linewidth=0.6)
    middles, names = (edges[1:] + edges[:-1]) / 2, ["inputs", "hidden", "exits"]
    axes.set_xticks(middles, names)
    axes.set_yticks(middles, names)


def _label_sites(axes: Axes) -> None:
    axes.set(xlabel="site", ylabel="site")
    axes.locator_params(integer=True)


def network_section(network: Network) -> Section:
    picture = Picture(plot_model(None, network), "The Hamiltonian, in its own order and unit.")
    return Section("Network", [Grid(network.facts()), picture])


def _plot_fitted(model: "Classifier") -> Figure:
    sites = model.lattice_ if isinstance(model, LatticeModel) else network_in(model)
    return plot_model(model.loss_curve_, sites)


def model_section(model: "Classifier") -> Section:
    return Section("Model", [Picture(_plot_fitted(model), describe_inputs(model.encoding_) + ".")])


def model_png(model: "Classifier | Network") -> bytes:
    return image_bytes(
        plot_model(None, model) if isinstance(model, Network) else _plot_fitted(model)
    )
