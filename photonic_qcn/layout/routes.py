"""Routes made of straights and circular arcs, which know their own length."""

import cmath
import math
from collections.abc import Sequence
from typing import Self

import gdstk
import numpy as np

from photonic_qcn.chip.process import GRID_UM, Layer
from photonic_qcn.layout.polygons import snapped, strip
from photonic_qcn.solver.arrays import Real

QUARTER = math.pi / 2
_SAGITTA_UM = 2 * GRID_UM  # how far a chord may fall from its arc


class Route:
    """A centre line, drawn step by step. Positive angles and shifts are to the left.

    Attributes:
        bending_per_um: The integral of the squared curvature, which adds to the phase.
        turning_rad: The integral of the unsigned curvature, which adds to the loss.
    """

    def __init__(self, x_um: float, y_um: float, heading_rad: float = 0.0) -> None:
        self._end, self._heading = complex(x_um, y_um), cmath.exp(1j * heading_rad)
        self._points, self._headings = [np.array([self._end])], [np.array([self._heading])]
        self.length_um = self.bending_per_um = self.turning_rad = 0.0

    @property
    def x_um(self) -> float:
        return self._end.real

    @property
    def y_um(self) -> float:
        return self._end.imag

    def straight(self, length_um: float) -> Self:
        if length_um < -GRID_UM:
            raise ValueError("a route has no room for its bends; lower the conventions' radius_um")
        if length_um > 1e-9:
            self._extend([self._end + length_um * self._heading], [self._heading], length_um)
        return self

    def to_x(self, x_um: float) -> Self:
        return self.straight((x_um - self.x_um) / self._heading.real)

    def to_y(self, y_um: float) -> Self:
        return self.straight((y_um - self.y_um) / self._heading.imag)

    def arc(self, radius_um: float, angle_rad: float) -> Self:
        turn = abs(angle_rad)
        count = math.ceil(turn / math.sqrt(8 * _SAGITTA_UM / radius_um))
        if count:
            headings = self._heading * np.exp(1j * angle_rad * np.arange(1, count + 1) / count)
            arm = -1j * math.copysign(radius_um, angle_rad)
            self._extend(self._end + arm * (headings - self._heading), headings, turn * radius_um)
            self.bending_per_um += turn / radius_um
            self.turning_rad += turn
        return self

    def shift(self, offset_um: float, first_um: float, second_um: float) -> Self:
        """Move sideways through two arcs of these radii, and a straight if they fall short."""
        reach = first_um + second_um
        angle = math.copysign(_shift_angle(offset_um, reach), offset_um)
        self.arc(first_um, angle).straight(max(abs(offset_um) - reach, 0))
        return self.arc(second_um, -angle)

    def polygons(self, width_um: float, layer: Layer) -> list[gdstk.Polygon]:
        return strip(*self._walls(width_um), layer) if self.length_um else []

    def as_drawn(self, width_um: float) -> tuple[float, float]:
        """Length and mean width once the arcs are chords on the grid, which shows in the phase."""
        if not self.length_um:
            return 0.0, width_um
        right, left = (wall.view(complex).ravel() for wall in self._walls(width_um))
        length = (np.abs(np.diff(right)).sum() + np.abs(np.diff(left)).sum()) / 2
        area = ((left[1:] - right[:-1]).conj() * (left[:-1] - right[1:])).imag.sum() / 2
        return float(length), float(area / length)

    def _walls(self, width_um: float) -> tuple[Real, Real]:
        centres, sideways = np.concatenate(self._points), 0.5j * np.concatenate(self._headings)
        # Vertices closer than this would fold back on each other once they are snapped.
        apart = np.abs(np.diff(centres)) > 3 * GRID_UM
        kept = np.r_[True, apart[1:], True]
        right, left = ((centres + side * width_um * sideways)[kept] for side in (-1, 1))
        return snapped(np.c_[right.real, right.imag]), snapped(np.c_[left.real, left.imag])

    def _extend(
        self,
        points: Sequence[complex] | np.ndarray,
        headings: Sequence[complex] | np.ndarray,
        length_um: float,
    ) -> None:
        self._points.append(np.asarray(points))
        self._headings.append(np.asarray(headings))
        self._end, self._heading = complex(points[-1]), complex(headings[-1])
        self.length_um += length_um


def shift_span_um(offset_um: float, reach_um: float) -> float:
    """How far a shift advances; `reach_um` is the sum of its two radii."""
    return reach_um * math.sin(_shift_angle(offset_um, reach_um))


def shift_excess_um(offset_um: float, reach_um: float) -> float:
    """How much longer a shift is than the straight beside it."""
    angle = _shift_angle(offset_um, reach_um)
    return reach_um * (angle - math.sin(angle)) + max(abs(offset_um) - reach_um, 0)


def fan_radii_um(offsets_um: Real, radius_um: float, pitch_um: float) -> Real:
    """The radius with which each guide, by rising y, leaves the array for its offset.

    Radii grow inwards, so the routes nest and never cross. All turn at once, and neighbours on
    different radii are out of phase, so they stop exchanging light as soon as they leave.
    """
    up, down = offsets_um > 0, offsets_um < 0
    rank = np.where(up, np.cumsum(up[::-1])[::-1], np.cumsum(down)) - 1
    return radius_um + pitch_um * rank.clip(0)


def _shift_angle(offset_um: float, reach_um: float) -> float:
    return math.acos(max(1 - abs(offset_um) / reach_um, 0)) if abs(offset_um) > 1e-7 else 0.0
