"""The layers that guides are etched from, at one wavelength, and what closed forms say of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# A single-mode guide keeps about this share of its unetched layer's n² above the floor.
_TYPICAL_CONFINEMENT = 0.65


@dataclass(frozen=True)
class Stack:
    """A core layer on a cladding. Widths are measured at the etched wall's mid-height.

    Attributes:
        n_upper: What lies above and between the guides; None is the lower cladding.
        slab_um: What the etch leaves of the core layer.
        sidewall_angle_deg: From the horizontal; below 90 a guide narrows toward its top.
    """

    thickness_um: float
    n_core: float
    n_clad: float
    wavelength_um: float
    n_upper: float | None = None
    slab_um: float = 0.0
    sidewall_angle_deg: float = 90.0

    @property
    def k0_per_um(self) -> float:
        return 2 * np.pi / self.wavelength_um

    @property
    def n_above(self) -> float:
        return self.n_clad if self.n_upper is None else self.n_upper

    @property
    def is_symmetric(self) -> bool:
        """Whether mid-height is a mirror plane, which keeps TE and TM modes from mixing."""
        return self.n_above == self.n_clad and not self.slab_um and self.sidewall_angle_deg == 90

    @property
    def wall_run_um(self) -> float:
        """How much further out a wall's foot lies than its top."""
        lean = np.radians(90 - self.sidewall_angle_deg)
        return float((self.thickness_um - self.slab_um) * np.tan(lean))

    @cached_property
    def layer_index(self) -> float:
        """The index of the unetched layer's TE mode: an upper bound for every guide."""
        index = self._film_index(self.thickness_um)
        if index <= self.floor_index:
            raise ValueError(
                f"a core {self.thickness_um:.3g} µm thick guides no light at "
                f"{self.wavelength_um:.4g} µm between these claddings, at any width; raise "
                "thickness_um"
            )
        return index

    @cached_property
    def floor_index(self) -> float:
        """The index below which a mode leaks, into a cladding or along the slab."""
        return self._film_index(self.slab_um)

    @property
    def typical_index(self) -> float:
        """Roughly, a single-mode guide's."""
        floor = self.floor_index**2
        return float(np.sqrt(floor + _TYPICAL_CONFINEMENT * (self.layer_index**2 - floor)))

    def decay_length_um(self, into_index: float | None = None) -> float:
        """Roughly how far a guide's field reaches sideways, or into a medium of this index."""
        outside = self.floor_index if into_index is None else into_index
        return float(1 / (self.k0_per_um * np.sqrt(self.typical_index**2 - outside**2)))

    def index_bound(self, width_um: float) -> float:
        """A little above a guide's index, by the scalar effective-index method."""
        sides = (self.floor_index, self.floor_index)
        return _three_layer_index(self.layer_index, sides, self.k0_per_um * width_um)

    def _film_index(self, thickness_um: float) -> float:
        sides = (self.n_clad, self.n_above)
        return _three_layer_index(self.n_core, sides, self.k0_per_um * thickness_um)


def _three_layer_index(core: float, sides: tuple[float, float], phase_thickness: float) -> float:
    """A film's TE0 index; the higher side's where the film is cut off."""
    trials = np.linspace(max(sides), core, 2001)
    inside = np.sqrt((core - trials) * (core + trials))
    reflections = sum(
        np.arctan2(np.sqrt((trials - side) * (trials + side)), inside) for side in sides
    )
    return float(np.interp(0, reflections - phase_thickness * inside, trials))
