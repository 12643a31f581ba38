"""A die's picture, drawn from its file, and its section of the report."""

from pathlib import Path

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.layout.checks.reader import Readback, outline_um
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.export import ESTIMATES_NOTE, Export
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.layout.layer_properties import LAYER_COLOURS
from photonic_qcn.layout.ports import Sidecars
from photonic_qcn.report.page import Grid, Picture, Section, save_figure, styled

PREVIEW_WIDTH_IN = 14.0  # wide enough to tell the routes of a 10 mm die apart
_TALL = 1.2  # height over width
_HAIRLINES = {"waveguide": 0.45, "heater": 0.9, "etch": 0.2}  # in points: these are under a pixel


@styled
def plot_die(pdk: PDK, path: PathLike, width_in: float = PREVIEW_WIDTH_IN) -> Figure:
    """The part of the die that is used, to scale."""
    readback = Readback(read_layout(path), pdk)
    readback.foreign_cells = set()  # the checks leave imported cells out, and the picture must not
    outlines = {
        layer: [outline_um(shape, readback.dbu_um) for shape in readback.region(layer).each()]
        for layer in LAYER_COLOURS
    }
    plans = outlines.pop("floorplan")
    del outlines["slab"]  # it covers the whole die
    corners = np.concatenate([shape for shapes in outlines.values() for shape in shapes])
    border = 0.02 * np.ptp(corners, axis=0).max()
    low, high = corners.min(axis=0) - border, corners.max(axis=0) + border
    # A tall die is shown turned to the right, with y across the page and x down it.
    order = [1, 0] if (high - low)[1] > _TALL * (high - low)[0] else [0, 1]
    low, high = low[order], high[order]
    aspect = (high - low)[1] / (high - low)[0]
    width_in /= max(aspect, 1)

    figure = Figure((width_in, (width_in - 0.8) * aspect + 1.2))
    axes = figure.subplots()
    keys = []
    for layer, shapes in outlines.items():
        if shapes:
            colour, line = LAYER_COLOURS[layer], _HAIRLINES.get(layer, 0)
            drawn = PolyCollection(
                [shape[:, order] for shape in shapes], color=colour, linewidth=line, snap=False
            )
            axes.add_collection(drawn, autolim=False)
            keys.append(Patch(color=colour, label=layer.replace("_", " ")))
    title = readback.top.name
    for plan in plans:
        size = np.ptp(plan, axis=0)
        axes.add_patch(
            Rectangle(
                tuple(plan.min(axis=0)[order]),
                *size[order],
                fill=False,
                ec=LAYER_COLOURS["floorplan"],
            )
        )
        title += f", {size[0]:g} × {size[1]:g} µm"
    across, up = ("xy"[axis] + " (µm)" for axis in order)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=across, ylabel=up)
    axes.yaxis.set_inverted(order[0] == 1)
    axes.set_aspect("equal")
    axes.set_title(title, loc="left")
    figure.legend(handles=keys, ncols=len(keys), loc="outside lower center")
    return figure


def save_preview(export: Export, *, overwrite: bool = False) -> Path:
    """Write a picture of an exported die, to scale, as a PNG beside its layout.

    Returns:
        The picture's path.

    Example:
        >>> pq.save_preview(pq.export_chip(chip, "die.gds", test_structures=False)).name
        'die.png'
    """
    path = Sidecars(export.path).preview
    with Outputs("export", overwrite).file(path) as scratch:
        save_figure(plot_die(export.pdk, export.path), scratch)
    return path


def die_section(export: Export, preview_png: bytes) -> Section:
    """The die's picture, loss budget and hand-over sheet."""
    facts = [*export.facts(), ("Files", ", ".join(file.name for file in export.files))]
    blocks: list[str | Grid | Picture] = [
        Grid(facts),
        Picture(preview_png, "The part of the die that is used, to scale."),
    ]
    if stage := export.stage:
        phases = "heaters" if stage.heaters else "input phases"
        blocks.append(
            f"The inputs run for {stage.route_um.max() / 1000:.1f} mm on their own; 1 nm of "
            f"width along one route shifts its phase by {stage.phase_per_nm.max():.2f} rad. "
            f"Expect a fabricated die to classify only once the {phases} are calibrated."
        )
    if export.budgets:
        budget = max(export.budgets.values(), key=lambda budget: budget.total_db)
        rows = [
            (loss.item, loss.amount, f"{loss.loss_db:.2f}", loss.basis) for loss in budget.items
        ]
        rows.append(("Total", "", f"{budget.total_db:.1f}", ""))
        blocks += [Grid(rows, ("Laser to detectors", "", "Loss (dB)", "Basis")), ESTIMATES_NOTE]
    for part in export.handover[1:]:  # the first says what the facts above do
        heading = f"Hand-over: {part.title.lower()}."
        for block in part.blocks:
            if isinstance(block, str):
                blocks.append(f"{heading} {block}".strip())
                heading = ""
            else:
                blocks.append(Grid(block.rows, block.header))
    return Section("Die", blocks)
