"""The 50:50 splitter, and the directional coupler that it is made of."""

import math
from dataclasses import dataclass

import gdstk
import numpy as np

from photonic_qcn.layout.conventions import PDK, even
from photonic_qcn.layout.polygons import SPLITTER_CELL, array_cell, snapped
from photonic_qcn.waveguides.coupling import CouplingModel, coupling_per_um
from photonic_qcn.waveguides.geometry import Walls
from photonic_qcn.waveguides.process import GRID_UM

_GAP_TRIALS = 8  # each 2 nm wider than the last; among them a length falls near a whole step


@dataclass(frozen=True)
class Splitter:
    """A directional coupler with the transfer e^{i·phase} [[cos a, i sin a], [i sin a, cos a]]."""

    cell: gdstk.Cell
    walls: Walls
    angle_rad: float
    phase_rad: float


def draw_splitter(pdk: PDK) -> Splitter:
    """The short directional coupler that comes closest to 50:50."""
    bounds, gap = pdk.platform.process.array, pdk.directional_coupler_gap_um
    while _angle_of_bends_rad(pdk, gap) > math.pi / 4:
        gap = even(gap + (bounds.end_gap_um - gap) / 10)
    trials = []
    # Lengths are whole vertex steps, so the gap makes up the rest.
    for trial in gap + 2 * GRID_UM * np.arange(_GAP_TRIALS):
        kappa = float(coupling_per_um(pdk.platform, width_um=pdk.width_um, gap_um=trial))
        length = (math.pi / 4 - _angle_of_bends_rad(pdk, trial)) / kappa
        steps = length / bounds.vertex_pitch_um
        trials.append((abs(steps - round(steps)), trial, length))
    _, gap, length = min(trials)
    walls = directional_coupler_walls(pdk, gap, length)
    bar, cross = CouplingModel(pdk.platform).transfer_matrices(walls.slices())[0, :, 0]
    cell = array_cell(walls, pdk.guide_layer, SPLITTER_CELL)
    return Splitter(cell, walls, math.atan2(abs(cross), abs(bar)), float(np.angle(bar)))


def directional_coupler_walls(pdk: PDK, gap_um: float, length_um: float) -> Walls:
    """Two guides about y = 0 that close to a gap, run straight for a length, and part again.

    The bends keep to the array's bounds, inside which the coupling model holds.
    """
    bounds = pdk.platform.process.array
    step, shift = bounds.vertex_pitch_um, (even(bounds.end_gap_um) - gap_um) / 2
    # A raised cosine, long enough for its tightest bend to be a tenth over the least radius.
    count = math.ceil(math.pi * math.sqrt(1.1 * bounds.min_radius_um * shift / 2) / step)
    closing = shift * (1 + np.cos(np.linspace(0, math.pi, count + 1))) / 2
    inner = np.r_[shift, closing, np.zeros(round(length_um / step)), closing[-2::-1], shift]
    inner = snapped(inner + gap_um / 2)
    lower = np.c_[-inner - pdk.width_um, inner]
    return Walls(float(snapped(step * (len(inner) - 1))), lower, lower + pdk.width_um)


def _angle_of_bends_rad(pdk: PDK, gap_um: float) -> float:
    """∫ κ dz of a directional coupler with no straight part."""
    slices = directional_coupler_walls(pdk, gap_um, 0).slices()
    couplings = CouplingModel(pdk.platform).bands(slices).couplings[0, :, 0, 0]
    return float(np.abs(couplings).sum() * slices.step_um)
