"""The 50:50 splitter, and the plain directional coupler of the test structures."""

import math
from dataclasses import dataclass

import gdstk
import numpy as np

from photonic_qcn.layout.conventions import PDK, even
from photonic_qcn.layout.polygons import SPLITTER_CELL, array_cell, snap, snapped
from photonic_qcn.solver.arrays import Real
from photonic_qcn.synthesis.splitter import imbalance, tolerant_splitter
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.geometry import Walls


@dataclass(frozen=True)
class Splitter:
    """Two guides about y = 0, along +x from x = 0. It is not symmetric, so never mirror it.

    With the lower guide first, its transfer is

        diag(e^{i·out_rad}) · [[cos a, i sin a], [i sin a, cos a]] · diag(e^{i·in_rad})

    Attributes:
        angle_rad: a, which is π/4 for 50:50.
        imbalance: How far the crossed share strays from a half over the platform's variation.
            One that was not shaped against it promises nothing.
    """

    cell: gdstk.Cell
    walls: Walls
    angle_rad: float
    in_rad: Real
    out_rad: Real
    imbalance: float = 0.5

    @property
    def length_um(self) -> float:
        return self.walls.length_um

    @property
    def port_um(self) -> float:
        """All four ports lie this far from y = 0."""
        return snap((self.walls.lower_um[0, 1] + self.walls.upper_um[0, 1]) / 2)


def draw_splitter(pdk: PDK) -> Splitter:
    """The platform's tolerant splitter, with the transfer of its walls as they are drawn."""
    geometry = tolerant_splitter(pdk.platform, pdk.width_um)
    walls = geometry.walls(pdk.platform.process.array.vertex_pitch_um)
    transfer = CouplingModel(pdk.platform).transfer_matrices(walls.slices())[0]
    phases = np.angle(transfer / np.array([[1, 1j], [1j, 1]]))
    return Splitter(
        cell=array_cell(walls, pdk.guide_layer, SPLITTER_CELL),
        walls=walls,
        angle_rad=math.atan2(abs(transfer[1, 0]), abs(transfer[0, 0])),
        in_rad=phases[0] - phases[0, 0],
        out_rad=phases[:, 0],
        imbalance=imbalance(pdk.platform, geometry),
    )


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
