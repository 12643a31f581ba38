"""The modes of a platform's guides."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from photonic_qcn.report.page import WIDTH_IN, styled
from photonic_qcn.waveguides.modes import GuidedMode, guided_modes
from photonic_qcn.waveguides.process import Process
from photonic_qcn.waveguides.stack import Stack

_MOST_DRAWN = 3
_N_WIDTHS = 9
_SHOWN_DECAY_LENGTHS = 3


@styled
def plot_modes(process: Process) -> Figure:
    """The widest guide's highest modes, over every mode's index against the width."""
    stack, bounds = process.stack(), process.array
    modes = _named(guided_modes(stack, bounds.max_width_um, most=_MOST_DRAWN))
    drawn = list(modes)[:_MOST_DRAWN]
    figure = Figure(figsize=(WIDTH_IN, 5.6))
    fields, indices = figure.subfigures(2, 1, squeeze=False)[:, 0]
    for axes, name in zip(fields.subplots(1, len(drawn), squeeze=False)[0], drawn, strict=True):
        _draw_field(axes, stack, bounds.max_width_um, modes[name])
        axes.set_title(f"{name}: index {modes[name].n_eff:.4f}")
    fields.suptitle(
        f"The transverse electric field in the widest guide ({bounds.max_width_um:g} µm)"
    )
    _draw_indices(indices.subplots(), process)
    return figure


def _named(modes: list[GuidedMode]) -> dict[str, GuidedMode]:
    """TE0, TE1, … and TM0, TM1, …, each by falling index."""
    named: dict[str, GuidedMode] = {}
    for mode in modes:
        family = "TE" if mode.is_te else "TM"
        named[f"{family}{sum(name.startswith(family) for name in named)}"] = mode
    return named


def _draw_field(axes: Axes, stack: Stack, width_um: float, mode: GuidedMode) -> None:
    size, y, z = np.hypot(*mode.electric), mode.y_um, mode.z_um
    top, slab, run = stack.thickness_um, stack.slab_um, stack.wall_run_um
    if stack.is_symmetric:
        size, y, z = np.c_[size[:, ::-1], size], np.c_[y[:, ::-1], y], np.r_[top - z[::-1], z]
    # The field is singular at the corners, which must not set the scale.
    most = np.quantile(size, 0.998)
    heights = np.broadcast_to(z, y.shape)
    axes.pcolormesh(y, heights, size, shading="gouraud", cmap="Blues", vmin=0, vmax=most)
    reach = _SHOWN_DECAY_LENGTHS * stack.decay_length_um()
    edge, foot, shoulder = width_um / 2 + reach, (width_um + run) / 2, (width_um - run) / 2
    outline = [-edge, -foot, -shoulder, shoulder, foot, edge], [slab, slab, top, top, slab, slab]
    axes.plot(*outline, [-edge, edge], [0, 0], color="black", linewidth=0.7)
    axes.set(xlim=(-edge, edge), ylim=(-reach, top + reach), aspect="equal", xlabel="µm")


def _draw_indices(axes: Axes, process: Process) -> None:
    stack, bounds = process.stack(), process.array
    curves: dict[str, list[tuple[float, float]]] = {}
    for width_um in np.linspace(0.8 * bounds.min_width_um, 1.4 * bounds.max_width_um, _N_WIDTHS):
        for name, mode in _named(guided_modes(stack, width_um, most=_MOST_DRAWN)).items():
            curves.setdefault(name, []).append((width_um, mode.n_eff))
    for name, points in curves.items():
        style = "o-" if name.startswith("TE") else "o--"
        axes.plot(*np.transpose(points), style, markersize=3, label=name)
    axes.axvspan(bounds.min_width_um, bounds.max_width_um, color="0.9", label="The array's widths")
    axes.axhline(stack.floor_index, color="black", linewidth=0.7, label="Modes leak below this")
    axes.set(xlabel="Width, µm", ylabel="Effective index")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
