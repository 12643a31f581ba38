"""A platform's natural lengths, from which the designer takes its sizes and steps."""

from dataclasses import dataclass

import numpy as np

from photonic_qcn.chip.coupling import CouplingModel
from photonic_qcn.chip.geometry import Slices, centres_from_gaps
from photonic_qcn.chip.platform import Platform
from photonic_qcn.chip.process import ArrayBounds
from photonic_qcn.solver.arrays import Real


@dataclass(frozen=True)
class Scales:
    bounds: ArrayBounds
    end_width_um: float  # the width of every guide at both ends
    coupling_per_um: float  # at the narrowest gap
    decay_um: float  # the extra gap that lowers the coupling by e
    detuning_per_um2: float  # dβ/dwidth

    @classmethod
    def of(cls, platform: Platform) -> "Scales":
        bounds = platform.process.array
        width, nudge = bounds.mid_width_um, 0.01
        gaps = bounds.min_gap_um + np.array([0, nudge, bounds.end_gap_um])
        beta, kappa = pair_terms(platform, width + np.array([0, 0, nudge]), width, gaps)
        alone = pair_terms(platform, width, width, gaps[2])[0][0]
        decay = nudge / np.log(kappa[0] / kappa[1])
        return cls(bounds, width, float(kappa[0]), float(decay), float((beta[2] - alone) / nudge))

    @property
    def knot_spacing_um(self) -> float:
        return 0.26 / self.coupling_per_um

    @property
    def step_um(self) -> float:
        """A slice over which neither coupling nor detuning turns the light far."""
        widest = self.detuning_per_um2 * (self.bounds.max_width_um - self.bounds.min_width_um)
        return min(self.knot_spacing_um / 4, 0.7 / widest)

    @property
    def width_unit_um(self) -> float:
        return 1 / (self.detuning_per_um2 * self.knot_spacing_um)

    @property
    def gap_unit_um(self) -> float:
        return 2 * self.decay_um

    def shortest_um(self, n_guides: int) -> float:
        """Both fans, and a middle in which light can cross most of the array."""
        return 2 * self.fan_length_um(n_guides) + 0.4 * n_guides / self.coupling_per_um

    def fan_length_um(self, n_guides: int) -> float:
        """The shortest S-bend that brings the outer guides from the end gap to the narrowest."""
        shift = (n_guides - 1) / 2 * (self.bounds.end_gap_um - self.bounds.min_gap_um)
        return max(2.1 * np.sqrt(shift * self.bounds.min_radius_um), shift / 0.15)


def pair_terms(
    platform: Platform, first_um: Real | float, second_um: Real | float, gaps_um: Real | float
) -> tuple[Real, Real]:
    """The first guide's β and the coupling κ of straight pairs, in rad/µm."""
    first, second, gaps = np.broadcast_arrays(np.atleast_1d(first_um), second_um, gaps_um)
    widths = np.c_[first, second].astype(float)
    flat = np.zeros_like(widths)
    model = CouplingModel(platform)
    bands = model.bands(Slices(1.0, widths, centres_from_gaps(widths, gaps[:, None]), flat, flat))
    return bands.diagonal[0, :, 0] + model.reference_per_um, bands.couplings[0, :, 0, 0].real
