"""Directional couplers: their walls, and the one that splits 50:50."""

import math
from dataclasses import dataclass

import numpy as np

from photonic_qcn.layout.conventions import PDK, even
from photonic_qcn.layout.polygons import snapped
from photonic_qcn.solver.arrays import Complex
from photonic_qcn.waveguides.coupling import CouplingModel, coupling_per_um
from photonic_qcn.waveguides.geometry import Walls
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import GRID_UM

_GAP_TRIALS = 8


def coupler_walls(pdk: PDK, gap_um: float, length_um: float) -> Walls:
    """Two guides about y = 0 that close to a gap, run straight for a length, and part again.

    The bends keep to the array's bounds, inside which the coupling model holds.
    """
    bounds = pdk.platform.process.array
    step, shift = bounds.vertex_pitch_um, (even(bounds.end_gap_um) - gap_um) / 2
    count = math.ceil(math.pi * math.sqrt(1.1 * bounds.min_radius_um * shift / 2) / step)
    closing = shift * (1 + np.cos(np.linspace(0, math.pi, count + 1))) / 2
    inner = np.r_[shift, closing, np.zeros(round(length_um / step)), closing[-2::-1], shift]
    inner = snapped(inner + gap_um / 2)
    lower = np.c_[-inner - pdk.width_um, inner]
    return Walls(float(snapped(step * (len(inner) - 1))), lower, lower + pdk.width_um)


def walls_transfer(platform: Platform, walls: Walls) -> Complex:
    return CouplingModel(platform).transfer_matrices(walls.slices())[0]


@dataclass(frozen=True)
class Splitter:
    """A directional coupler with the transfer e^{i·phase} [[cos a, i sin a], [i sin a, cos a]]."""

    walls: Walls
    angle_rad: float
    phase_rad: float

    @classmethod
    def balanced(cls, pdk: PDK) -> "Splitter":
        """The short coupler that comes closest to 50:50."""
        bounds, gap = pdk.platform.process.array, pdk.coupler_gap_um
        while cls._bends_only(pdk, gap) > math.pi / 4:
            gap = even(gap + (bounds.end_gap_um - gap) / 10)
        trials = []
        # Lengths are whole vertex steps, so the gap makes up the rest.
        for trial in gap + 2 * GRID_UM * np.arange(_GAP_TRIALS):
            kappa = float(coupling_per_um(pdk.platform, width_um=pdk.width_um, gap_um=trial))
            length = (math.pi / 4 - cls._bends_only(pdk, trial)) / kappa
            steps = length / bounds.vertex_pitch_um
            trials.append((abs(steps - round(steps)), trial, length))
        return cls._of(pdk, *min(trials)[1:])

    @classmethod
    def _of(cls, pdk: PDK, gap_um: float, length_um: float) -> "Splitter":
        walls = coupler_walls(pdk, gap_um, length_um)
        bar, cross = walls_transfer(pdk.platform, walls)[:, 0]
        return cls(walls, math.atan2(abs(cross), abs(bar)), float(np.angle(bar)))

    @staticmethod
    def _bends_only(pdk: PDK, gap_um: float) -> float:
        slices = coupler_walls(pdk, gap_um, 0).slices()
        couplings = CouplingModel(pdk.platform).bands(slices).couplings[0, :, 0, 0]
        return float(np.abs(couplings).sum() * slices.step_um)
