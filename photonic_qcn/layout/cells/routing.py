"""Routes of straights and circular arcs, and the fan-in that matches their lengths."""

import cmath
import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import gdstk
import numpy as np

from photonic_qcn.chip.input_stage import mzi_tree
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.netlist import Part, Setting
from photonic_qcn.layout.polygons import snap, snapped, strip
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.waveguides.coupling import guide_phases
from photonic_qcn.waveguides.process import GRID_UM, Layer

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
    def ports(self) -> dict[str, complex]:
        return {"in0": complex(self._points[0][0]), "out0": self._end}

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
            heading = np.array([self._heading])
            self._extend(self._end + length_um * heading, heading, length_um)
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
        kept = np.concatenate(([True], apart[1:], [True]))
        right, left = (
            snapped((centres + side * width_um * sideways)[kept].view(float).reshape(-1, 2))
            for side in (-1, 1)
        )
        return right, left

    def _extend(self, points: Complex, headings: Complex, length_um: float) -> None:
        self._points.append(points)
        self._headings.append(headings)
        self._end, self._heading = complex(points[-1]), complex(headings[-1])
        self.length_um += length_um


def _shift_span_um(offset_um: float, reach_um: float) -> float:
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
class FanIn:
    """Lanes gather into a bundle of uncoupled routes, which closes up to the array's pitch.

    Lanes join in pairs, then pairs of pairs, as in a zero-skew clock tree. A bundle that moves
    sideways on concentric arcs adds the same length to all its guides, and the two halves of each
    join share the distance between them so that the shorter catches up. No meander is needed.

    Attributes:
        bundle_um: (L,) y of each route in the bundle, in the array's frame.
        shifts_um, radii_um: (L,) each route's last shift, and the radius that it ends on.
    """

    pdk: PDK
    bundle_um: Real
    shifts_um: Real
    radii_um: Real

    @classmethod
    def to(cls, pdk: PDK, guides_um: Real) -> "FanIn":
        bundle = np.r_[0, np.cumsum(np.maximum(np.diff(guides_um), pdk.route_pitch_um))]
        bundle = snapped(bundle + (guides_um[0] + guides_um[-1] - bundle[-1]) / 2)
        radii = fan_radii_um(bundle - guides_um, pdk.radius_um, pdk.route_pitch_um)
        return cls(pdk, bundle, guides_um - bundle, radii)

    @property
    def span_um(self) -> float:
        return snap(self._each(_shift_span_um).max() + 1)

    def gather(self, routes: Sequence[Route], *, turning_back: bool = False) -> None:
        """Join routes that end at one x, heading +x, into the bundle.

        If it is to turn back, the outer routes are made shorter by what the turn will add.
        """
        radius, bundle, tree = self.pdk.radius_um, self.bundle_um, mzi_tree(len(routes))
        lengths = self._each(shift_excess_um)  # all routes are equally long so far
        if turning_back:
            lengths += math.pi * bundle
        for depth in sorted({node.depth for node in tree}, reverse=True):
            for low, middle, high, _ in (node for node in tree if node.depth == depth):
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
        radius, heights = self.pdk.radius_um, self.bundle_um - self.bundle_um[0]
        climb = snap(max(above_um - routes[-1].y_um - 2 * radius, 0))
        for route, height in zip(routes, heights, strict=True):
            first, second = radius + heights[-1] - height, radius + height
            route.arc(first, QUARTER).straight(climb).arc(first, QUARTER).straight(snap(back_um))
            route.arc(second, -QUARTER).straight(snap(rise_um)).arc(second, -QUARTER)

    def turn_back(self, routes: Sequence[Route], below_um: float) -> None:
        """Turn the bundle down and round to head −x, with all of it under `below_um`."""
        radius = self.pdk.radius_um
        drop = snap(max(routes[0].y_um - 2 * radius - below_um, 0))
        for route, height in zip(routes, self.bundle_um - self.bundle_um[0], strict=True):
            route.arc(radius + height, -QUARTER).straight(drop).arc(radius + height, -QUARTER)

    def arrive(self, routes: Sequence[Route], heading: int = 1) -> complex:
        """Close up a bundle that heads ±x; returns where y = 0 of the array's frame is reached."""
        end = routes[0].ports["out0"] + heading * complex(self.span_um, -self.bundle_um[0])
        spans = self._each(_shift_span_um)
        for route, shift, last, span in zip(
            routes, self.shifts_um, self.radii_um, spans, strict=True
        ):
            route.to_x(end.real - heading * span).shift(shift, self.pdk.radius_um, last)
        return complex(snap(end.real), snap(end.imag))

    def _each(self, measure: Callable[[float, float], float]) -> Real:
        return np.vectorize(measure)(self.shifts_um, self.radii_um + self.pdk.radius_um)


def line_up(routes: Sequence[Route], least_x_um: float = -np.inf) -> float:
    """Run routes that head +x on to one x on the grid."""
    x = snap(max(least_x_um, *(route.x_um + 1 for route in routes)))
    for route in routes:
        route.to_x(x)
    return x


def u_turn(pdk: PDK, route: Route, y_um: float, x_um: float = 0.0) -> Route:
    """Turn a route that heads +x back at height `y_um`, and return to `x_um`."""
    side, radius = float(np.sign(y_um - route.y_um)), pdk.radius_um
    route.arc(radius, side * QUARTER).to_y(y_um - side * radius)
    return route.arc(radius, side * QUARTER).to_x(x_um)


def u_turn_pitch_um(pdk: PDK) -> float:
    """The fibre pitch, or the least multiple of it that has room for a U-turn."""
    pitch = pdk.fibre_pitch_um
    return pitch * math.ceil((2 * pdk.radius_um + pdk.route_pitch_um) / pitch)


def route_parts(
    pdk: PDK, routes: Sequence[Route], heaters: Mapping[Route, str] | None = None
) -> list[Part]:
    """Each route as it is drawn, with the heater that lies over it."""
    lengths, widths = np.array([route.as_drawn(pdk.width_um) for route in routes]).T
    phases = guide_phases(pdk.platform, widths, lengths, [route.bending_per_um for route in routes])
    return [
        guide_part(
            pdk, route.ports, length, phase, route.turning_rad, (heaters or {}).get(route, "")
        )
        for route, length, phase in zip(routes, lengths, phases, strict=True)
    ]


def guide_part(
    pdk: PDK,
    ports: Mapping[str, complex],
    length_um: float,
    phase_rad: float,
    turning_rad: float = 0.0,
    heater: str = "",
) -> Part:
    loss_db = 1e-4 * pdk.platform.process.loss_db_per_cm * length_um
    loss_db += pdk.bend_loss_db * turning_rad / QUARTER
    settings: dict[str, Setting] = {"length_um": length_um, "phase_rad": phase_rad}
    return Part("waveguide", ports, settings | {"loss_db": loss_db, "heater": heater})


def phase_per_nm_um(pdk: PDK) -> float:
    """What 1 nm of width adds to the phase of 1 µm of route."""
    narrow, wide = guide_phases(pdk.platform, pdk.width_um + np.array([-GRID_UM, 0]), 1, 0)
    return float(wide - narrow)
