"""The report's sections on a model and on the chip designed from it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.datasets import Dataset, describe_inputs
from photonic_qcn.report.canvas import class_names
from photonic_qcn.report.chip_plots import plot_array, plot_light, plot_profile
from photonic_qcn.report.model_plots import plot_confusions, plot_model
from photonic_qcn.report.page import Grid, Picture, Section

_MOST_SAMPLES = 10


def model_section(model: Any) -> Section:
    picture = plot_model(model.loss_curve_, getattr(model, "network_", None))
    return Section("Model", [Picture(picture, describe_inputs(model.encoding_) + ".")])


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
    for number, label in enumerate(chip.classes[:_MOST_SAMPLES]):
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
