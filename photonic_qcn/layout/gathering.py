"""Bringing widely spaced lanes to the array so that every route has the same length.

Lanes join in pairs, then pairs of pairs, as in a zero-skew clock tree. A bundle that moves
sideways on concentric arcs adds the same length to all its guides, and the two halves of each
join share the distance between them so that the shorter catches up. No meander is needed.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from photonic_qcn.chip.process import GRID_UM
from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.polygons import snap, snapped
from photonic_qcn.layout.routes import QUARTER, Route, fan_radii_um, shift_excess_um, shift_span_um
from photonic_qcn.layout.settings import forks
from photonic_qcn.solver.arrays import Real


class LanesTooClose(ValueError):
    """The lanes are too close for their lengths to be matched."""


def share_distance(
    distance_um: float, lead_um: float, reach_low_um: float, reach_high_um: float
) -> float:
    """How far the lower of two routes shifts, when it is `lead_um` longer than the upper."""

    def mismatch(low: float) -> float:
        high = shift_excess_um(distance_um - low, reach_high_um)
        return lead_um + shift_excess_um(low, reach_low_um) - high

    if distance_um <= 0 or mismatch(0) > 0 or mismatch(distance_um) < 0:
        raise LanesTooClose("the input routes cannot be matched; raise lane_pitch_um")
    steps = range(round(distance_um / GRID_UM))
    return GRID_UM * bisect_left(steps, True, key=lambda k: mismatch((k + 0.4) * GRID_UM) > 0)


@dataclass(frozen=True)
class Approach:
    """The last stretch, in which a bundle of uncoupled routes closes up to the array's pitch.

    Attributes:
        bundle_um: (L,) y of each route in the bundle, in the array's frame.
        shifts_um, radii_um: (L,) each route's last shift, and the radius that it ends on.
    """

    kit: Kit
    bundle_um: Real
    shifts_um: Real
    radii_um: Real

    @classmethod
    def to(cls, kit: Kit, guides_um: Real) -> "Approach":
        bundle = np.r_[0, np.cumsum(np.maximum(np.diff(guides_um), kit.pitch_um))]
        bundle = snapped(bundle + (guides_um[0] + guides_um[-1] - bundle[-1]) / 2)
        radii = fan_radii_um(bundle - guides_um, kit.radius_um, kit.pitch_um)
        return cls(kit, bundle, guides_um - bundle, radii)

    @property
    def span_um(self) -> float:
        return snap(self._each(shift_span_um).max() + 1)

    def gather(self, routes: Sequence[Route]) -> None:
        """Join routes that end at one x, heading +x, into the bundle."""
        radius, bundle = self.kit.radius_um, self.bundle_um
        lengths = self._each(shift_excess_um)  # all routes are equally long so far
        for depth in sorted({fork.depth for fork in forks(len(routes))}, reverse=True):
            for low, middle, high, _ in (f for f in forks(len(routes)) if f.depth == depth):
                apart = routes[middle].y_um - routes[middle - 1].y_um
                distance = apart - (bundle[middle] - bundle[middle - 1])
                halves = (slice(low, middle), slice(middle, high))
                reaches = [2 * radius + float(np.ptp(bundle[half])) for half in halves]
                rise = share_distance(distance, lengths[low] - lengths[middle], *reaches)
                for half, reach, shift in zip(
                    halves, reaches, (rise, rise - distance), strict=True
                ):
                    lengths[half] += shift_excess_um(shift, reach)
                    for route, y in zip(routes[half], bundle[half], strict=True):
                        from_inside = bundle[half][-1] - y if shift > 0 else y - bundle[half][0]
                        route.shift(shift, radius + from_inside, reach - radius - from_inside)
            line_up(routes)

    def fold(
        self, routes: Sequence[Route], above_um: float, back_um: float, rise_um: float
    ) -> None:
        """Double the bundle back over what lies below `above_um`, and turn it forward again."""
        radius, heights = self.kit.radius_um, self.bundle_um - self.bundle_um[0]
        climb = snap(max(above_um - routes[-1].y_um - 2 * radius, 0))
        for route, height in zip(routes, heights, strict=True):
            first, second = radius + heights[-1] - height, radius + height
            route.arc(first, QUARTER).straight(climb).arc(first, QUARTER).straight(snap(back_um))
            route.arc(second, -QUARTER).straight(snap(rise_um)).arc(second, -QUARTER)

    def arrive(self, routes: Sequence[Route]) -> complex:
        """Close the bundle up; returns the point where y = 0 of the array's frame is reached."""
        end = complex(routes[0].x_um + self.span_um, routes[0].y_um - self.bundle_um[0])
        spans = self._each(shift_span_um)
        for route, shift, last, span in zip(
            routes, self.shifts_um, self.radii_um, spans, strict=True
        ):
            route.to_x(end.real - span).shift(shift, self.kit.radius_um, last)
        return complex(snap(end.real), snap(end.imag))

    def _each(self, measure: Callable[[float, float], float]) -> Real:
        return np.vectorize(measure)(self.shifts_um, self.radii_um + self.kit.radius_um)


def line_up(routes: Sequence[Route], least_x_um: float = -np.inf) -> float:
    """Run routes that head +x on to one x on the grid."""
    x = snap(max(least_x_um, *(route.x_um + 1 for route in routes)))
    for route in routes:
        route.to_x(x)
    return x
