"""The routes and directional couplers of a die, in the platform's coupling model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.coupling import CouplingModel
from photonic_qcn.chip.geometry import Slices, Walls, centres_from_gaps
from photonic_qcn.chip.platform import Platform
from photonic_qcn.chip.process import GRID_UM
from photonic_qcn.chip.scales import pair_terms
from photonic_qcn.layout.conventions import Kit, even
from photonic_qcn.layout.polygons import snapped
from photonic_qcn.layout.routes import Route
from photonic_qcn.solver.arrays import Complex, Real

_GENTLE_CURVATURE_PER_UM = 1e-3
_GAP_TRIALS = 8


def guide_phases(
    platform: Platform, widths_um: ArrayLike, lengths_um: ArrayLike, bendings_per_um: ArrayLike
) -> Real:
    """The phase along lone guides: β·length, and what their bends add."""
    widths = np.tile(np.atleast_1d(widths_um).astype(float)[:, None], (2, 2))
    bends = np.zeros_like(widths)
    bends[len(bends) // 2 :] = _GENTLE_CURVATURE_PER_UM
    centres = centres_from_gaps(widths, np.full((1, 1), 3 * platform.process.array.end_gap_um))
    model = CouplingModel(platform)
    slices = Slices(1.0, widths, centres, np.zeros_like(widths), bends)
    straight, bent = model.bands(slices).diagonal[0, :, 0].reshape(2, -1)
    per_bending = (bent - straight) / _GENTLE_CURVATURE_PER_UM**2
    along = (straight + model.reference_per_um) * np.asarray(lengths_um)
    return along + per_bending * np.asarray(bendings_per_um)


def route_phases(kit: Kit, routes: Sequence[Route]) -> Real:
    """The phase along each route, as it is drawn."""
    lengths, widths = np.array([route.as_drawn(kit.width_um) for route in routes]).T
    return guide_phases(kit.platform, widths, lengths, [route.bending_per_um for route in routes])


def phase_per_nm_um(kit: Kit) -> float:
    """What 1 nm of width adds to the phase of 1 µm of route."""
    narrow, wide = guide_phases(kit.platform, kit.width_um + np.array([-GRID_UM, 0]), 1, 0)
    return float(wide - narrow)


def coupler_walls(kit: Kit, gap_um: float, length_um: float) -> Walls:
    """Two guides about y = 0 that close to a gap, run straight for a length, and part again.

    The bends keep to the array's bounds, inside which the coupling model holds.
    """
    bounds = kit.platform.process.array
    step, shift = bounds.vertex_pitch_um, (even(bounds.end_gap_um) - gap_um) / 2
    count = math.ceil(math.pi * math.sqrt(1.1 * bounds.min_radius_um * shift / 2) / step)
    closing = shift * (1 + np.cos(np.linspace(0, math.pi, count + 1))) / 2
    inner = np.r_[shift, closing, np.zeros(round(length_um / step)), closing[-2::-1], shift]
    inner = snapped(inner + gap_um / 2)
    lower = np.c_[-inner - kit.width_um, inner]
    return Walls(float(snapped(step * (len(inner) - 1))), lower, lower + kit.width_um)


def coupling_per_um(kit: Kit, gap_um: float) -> float:
    return float(pair_terms(kit.platform, kit.width_um, kit.width_um, gap_um)[1][0])


def walls_transfer(platform: Platform, walls: Walls) -> Complex:
    return CouplingModel(platform).transfer_matrices(walls.slices())[0]


@dataclass(frozen=True)
class Splitter:
    """A directional coupler with the transfer e^{i·phase} [[cos a, i sin a], [i sin a, cos a]]."""

    walls: Walls
    angle_rad: float
    phase_rad: float

    @classmethod
    def balanced(cls, kit: Kit) -> "Splitter":
        """The short coupler that comes closest to 50:50."""
        bounds, gap = kit.platform.process.array, kit.coupler_gap_um
        while cls._bends_only(kit, gap) > math.pi / 4:
            gap = even(gap + (bounds.end_gap_um - gap) / 10)
        trials = []
        # Lengths are whole vertex steps, so the gap makes up the rest.
        for trial in gap + 2 * GRID_UM * np.arange(_GAP_TRIALS):
            length = (math.pi / 4 - cls._bends_only(kit, trial)) / coupling_per_um(kit, trial)
            steps = length / bounds.vertex_pitch_um
            trials.append((abs(steps - round(steps)), trial, length))
        return cls._of(kit, *min(trials)[1:])

    @classmethod
    def _of(cls, kit: Kit, gap_um: float, length_um: float) -> "Splitter":
        walls = coupler_walls(kit, gap_um, length_um)
        bar, cross = walls_transfer(kit.platform, walls)[:, 0]
        return cls(walls, math.atan2(abs(cross), abs(bar)), float(np.angle(bar)))

    @staticmethod
    def _bends_only(kit: Kit, gap_um: float) -> float:
        slices = coupler_walls(kit, gap_um, 0).slices()
        couplings = CouplingModel(kit.platform).bands(slices).couplings[0, :, 0, 0]
        return float(np.abs(couplings).sum() * slices.step_um)
