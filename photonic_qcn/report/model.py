"""Plots and the report section of a trained model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from photonic_qcn.models.datasets import describe_inputs
from photonic_qcn.models.metrics import confusion
from photonic_qcn.models.network import Network
from photonic_qcn.report.page import (
    WIDTH_IN,
    Picture,
    Section,
    class_names,
    image_bytes,
    styled,
)
from photonic_qcn.solver.arrays import Real


@styled
def plot_model(loss_curve: Real | None, network: Network | None) -> Figure:
    """The training curve beside the Hamiltonian; either may be absent."""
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
    """One confusion matrix for each named set of predictions."""
    figure = Figure(figsize=(WIDTH_IN, 3.0 + 0.12 * min(len(classes), 12)))
    names, ticks = class_names(classes), range(len(classes))
    upright = sum(map(len, names)) > 30
    panels = figure.subplots(1, len(predictions), squeeze=False)[0]
    for axes, (title, predicted) in zip(panels, predictions.items(), strict=True):
        counts = confusion(classes, truth, predicted)
        axes.imshow(counts, cmap="Blues", vmin=0)
        for row, column in np.argwhere(counts) if len(classes) <= 16 else ():
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
        axes.set_xticks(ticks, names, rotation=90 * upright)
        axes.set_yticks(ticks, names)
        accuracy = counts.trace() / counts.sum()
        axes.set(title=f"{title}: {accuracy:.1%}", xlabel="predicted", ylabel="true")
    return figure


def _draw_hamiltonian(axes: Axes, network: Network) -> None:
    matrix = network.hamiltonian
    is_complex = bool(matrix.imag.any())
    largest = np.abs(matrix).max() or 1
    shown = np.abs(matrix) if is_complex else matrix.real
    image = axes.imshow(shown, cmap="RdBu_r", vmin=-largest, vmax=largest)
    axes.figure.colorbar(image, ax=axes, label="|H|" if is_complex else "H")
    edges = np.cumsum([0, network.n_inputs, network.n_hidden, network.n_exits]) - 0.5
    for edge in edges[1:-1]:
        axes.axhline(edge, color="black", linewidth=0.6)
        axes.axvline(edge, color="black", linewidth=0.6)
    middles, names = (edges[1:] + edges[:-1]) / 2, ["inputs", "hidden", "exits"]
    axes.set_xticks(middles, names)
    axes.set_yticks(middles, names)
    axes.set_title(
        f"Hamiltonian of the {network.n_inputs}-{network.n_hidden}-{network.n_exits} network"
    )


def model_section(model: Any) -> Section:
    picture = plot_model(model.loss_curve_, getattr(model, "network_", None))
    return Section("Model", [Picture(picture, describe_inputs(model.encoding_) + ".")])


def model_png(loss_curve: Real | None, network: Network | None) -> bytes:
    return image_bytes(plot_model(loss_curve, network))
