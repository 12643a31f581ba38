"""Maxwell's equations on a cross-section, by finite elements on a tensor mesh.

Nédélec elements carry the transverse field and Lagrange elements the axial one. Both are products
of one-dimensional bases, so an integral over the mesh is two small matrix products. Cells grow and
rise in order away from each wall. A sloped wall shears the mesh, and a stack with a mirror plane is
meshed only above it. Here y is lateral and z is vertical, from the bottom of the core.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.waveguides.stack import Stack

MARGIN = 9.0  # cladding kept round the cores, in decay lengths of the field
# Against a mesh of five times the unknowns, these err by 4e-4 of κ, and 2e-5 of a silicon index.
_CORNER_CELL = 0.02  # in thicknesses: the field is singular at the core's corners
_GROWTH = 5.0
_LARGEST_CELL = 1.5  # in decay lengths, while the field is still strong
_ORDERS = (1, 2, 3, 4, 4, 3)  # of the cells in turn from a wall; those further out keep the last


@dataclass(frozen=True)
class _Axis:
    """One direction's quadrature points (Q,), and the bases there, each (Q, functions)."""

    points: Real
    weights: Real
    continuous: Real  # a hat on each cell edge, and bubbles; the first is the first edge's hat
    derivatives: Real  # of the continuous functions
    broken: Real  # one degree lower, and each within one cell


@dataclass(frozen=True)
class _Part:
    """One term of a field or of its derivative: a product basis, and its first unknown."""

    lateral: Real
    vertical: Real
    start: int

    @property
    def stop(self) -> int:
        return self.start + self.lateral.shape[1] * self.vertical.shape[1]

    def values(self, field: Real) -> Real:
        """On the quadrature points, (Y, Z)."""
        coefficients = field[self.start : self.stop].reshape(self.lateral.shape[1], -1)
        return self.lateral @ coefficients @ self.vertical.T


# ∫ weight · test · trial, with the weight on the quadrature points.
_Integral = tuple[Real, _Part, _Part]


class Discretisation:
    """The eigenproblem a·v = β² b·v of N guides, each straight or curving toward +y.

    Every outer boundary is a magnetic wall. At mid-height it keeps the TE-like modes.

    Attributes:
        y_um: (Y, Z) lateral positions of the quadrature points.
        z_um: (Z,) their heights.
        areas_um2: (Y, Z) their weights.
    """

    def __init__(
        self,
        stack: Stack,
        widths_um: Sequence[float],
        gaps_um: Sequence[float] = (),
        curvatures_per_um: Sequence[float] | None = None,
    ) -> None:
        sizes = np.insert(np.asarray(widths_um, float), np.arange(1, len(widths_um)), gaps_um)
        if sizes.min() <= stack.wall_run_um:
            raise ValueError(
                f"walls at {stack.sidewall_angle_deg:g}° meet across {sizes.min():.3g} µm; make "
                f"every width and gap well over {stack.wall_run_um:.3g} µm"
            )
        walls = np.r_[0, np.cumsum(sizes)] - sizes.sum() / 2
        y, z = _lateral_axis(stack, walls), _vertical_axis(stack)
        self._e_y = _Part(y.broken, z.continuous, 0)
        self._e_z = _Part(y.continuous, z.broken, self._e_y.stop)
        self._axial = _Part(y.continuous, z.continuous, self._e_z.stop)
        self._gradient = (
            _Part(y.derivatives, z.continuous, self._axial.start),
            _Part(y.continuous, z.derivatives, self._axial.start),
        )
        self._weights, self.z_um = np.outer(y.weights, z.weights), z.points
        self.y_um, self._dilation, self._shear = _sheared(stack, walls, y.points, z.points)
        self.areas_um2 = self._weights * self._dilation

        in_guide = (np.searchsorted(walls, y.points) % 2 == 1)[:, None]
        in_core = (z.points < stack.slab_um) | (in_guide & (z.points < stack.thickness_um))
        index = np.where(z.points < 0, stack.n_clad, np.where(in_core, stack.n_core, stack.n_above))
        k2 = (stack.k0_per_um * index) ** 2
        stretch = _bend_stretch(stack, self.y_um, walls, curvatures_per_um)

        field, gradient = (self._e_y, self._e_z), self._gradient
        dz_e_y = _Part(y.broken, z.derivatives, self._e_y.start)
        dy_e_z = _Part(y.derivatives, z.broken, self._e_z.start)
        curl = stretch / self._dilation
        self.a = self._assemble(
            *self._dot(stretch * k2, field, field),
            (-curl, dz_e_y, dz_e_y),
            (-curl, dy_e_z, dy_e_z),
            (curl, dz_e_y, dy_e_z),
            (curl, dy_e_z, dz_e_y),
        )
        self.b = self._assemble(
            *(
                term
                for test in (field, gradient)
                for trial in (field, gradient)
                for term in self._dot(1 / stretch, test, trial)
            ),
            (-k2 * self._dilation / stretch, self._axial, self._axial),
        )

    def off_mid_height(self) -> Integers:
        """The unknowns left by an electric wall at mid-height, which keeps the TM-like modes."""
        n_vertical = self._axial.vertical.shape[1]
        on_wall = [np.arange(p.start, p.stop, n_vertical) for p in (self._e_y, self._axial)]
        return np.setdiff1d(np.arange(self._axial.stop), np.concatenate(on_wall))

    def electric(self, field: Real) -> Real:
        """(2, Y, Z): the lateral and the vertical electric field."""
        return self._unsheared(self._e_y.values(field), self._e_z.values(field))

    def magnetic(self, field: Real) -> Real:
        """(2, Y, Z): H × the axis, over β, so that its product with `electric` is the flux."""
        gradient = self._unsheared(*(part.values(field) for part in self._gradient))
        return self.electric(field) + gradient

    def _unsheared(self, along: Real, up: Real) -> Real:
        lateral = along / self._dilation
        return np.array([lateral, up - self._shear * lateral])

    def _dot(
        self, weight: Real, test: tuple[_Part, _Part], trial: tuple[_Part, _Part]
    ) -> list[_Integral]:
        """∫ weight · test · trial for two transverse vectors, in the sheared mesh's metric."""
        terms = [
            (weight * (1 + self._shear**2) / self._dilation, test[0], trial[0]),
            (weight * self._dilation, test[1], trial[1]),
        ]
        if self._shear.any():
            terms += [(-weight * self._shear, test[k], trial[1 - k]) for k in range(2)]
        return terms

    def _assemble(self, *integrals: _Integral) -> sparse.csc_array:
        values, rows, columns = [], [], []
        for weight, test, trial in integrals:
            i, j, lateral = _overlaps(test.lateral, trial.lateral)
            k, m, vertical = _overlaps(test.vertical, trial.vertical)
            block = lateral.T @ (weight * self._weights @ vertical)
            # Most pairs are orthogonal, and their rounding errors would fill the factorisation.
            across, up = np.nonzero(np.abs(block) > 1e-14 * np.abs(block).max())
            values.append(block[across, up])
            rows.append(test.start + i[across] * test.vertical.shape[1] + k[up])
            columns.append(trial.start + j[across] * trial.vertical.shape[1] + m[up])
        where = (np.concatenate(rows), np.concatenate(columns))
        return sparse.csc_array((np.concatenate(values), where), shape=(self._axial.stop,) * 2)


def _overlaps(test: Real, trial: Real) -> tuple[Integers, Integers, Real]:
    """The pairs of functions that share a cell, and their products (Q, pairs)."""
    first, second = np.nonzero(np.abs(test).T @ np.abs(trial))
    return first, second, test[:, first] * trial[:, second]


def _sheared(stack: Stack, walls: Real, y: Real, z: Real) -> tuple[Real, Real, Real]:
    """Where the mesh's points lie once its walls lean, and that map's derivatives in y and z."""
    outward = np.resize([-1.0, 1.0], len(walls))
    share = np.interp(y, walls, outward)
    share_slope = np.r_[0, np.diff(outward) / np.diff(walls), 0][np.searchsorted(walls, y)]
    foot, top, run = stack.slab_um, stack.thickness_um, stack.wall_run_um
    offset = np.interp(z, [foot, top], [run / 2, -run / 2])
    offset_slope = np.where((foot < z) & (z < top), -run / (top - foot), 0)
    moved = y[:, None] + np.outer(share, offset)
    return moved, 1 + np.outer(share_slope, offset), np.outer(share, offset_slope)


def _bend_stretch(
    stack: Stack, y_um: Real, walls: Real, curvatures_per_um: Sequence[float] | None
) -> Real:
    """The length of each point's path per length of guide 0: a bend is a graded medium.

    Each guide's curvature holds to the middle of its gaps.
    """
    if curvatures_per_um is None:
        return np.ones_like(y_um)
    edges = np.r_[y_um.min(), (walls[1:-1:2] + walls[2::2]) / 2, y_um.max()]
    integral = np.r_[0, np.cumsum(np.diff(edges) * curvatures_per_um)]
    shortening = np.interp(y_um, edges, integral) - np.interp(walls[:2].mean(), edges, integral)
    # The far cladding must stay well below the guides' index, or it would guide.
    limit = (stack.typical_index / stack.floor_index - 1) / 4
    return 1 - shortening.clip(-limit, limit)


Cells = list[tuple[float, int]]  # each one's size and order


def _lateral_axis(stack: Stack, walls: Real) -> _Axis:
    decay = stack.decay_length_um()
    outside = _cells_from_wall(stack, decay, MARGIN * decay)
    between = [cell for a, b in pairwise(walls) for cell in _cells_between(stack, decay, b - a)]
    return _axis(walls[0] - MARGIN * decay, [*outside[::-1], *between, *outside])


def _vertical_axis(stack: Stack) -> _Axis:
    top, (under, over) = (
        stack.thickness_um,
        map(stack.decay_length_um, (stack.n_clad, stack.n_above)),
    )
    above = _cells_from_wall(stack, over, MARGIN * over)
    if stack.is_symmetric:
        return _axis(top / 2, [*_cells_from_wall(stack, under, top / 2)[::-1], *above])
    # A slab takes the corners off the substrate's surface.
    below = _cells_from_wall(stack, under, MARGIN * under, at_corner=not stack.slab_um)
    slab = _cells_from_wall(stack, under, stack.slab_um) if stack.slab_um else []
    wall = _cells_between(stack, under, top - stack.slab_um)
    return _axis(-MARGIN * under, [*below[::-1], *slab[::-1], *wall, *above])


def _cells_between(stack: Stack, decay_um: float, span_um: float) -> Cells:
    half = _cells_from_wall(stack, decay_um, span_um / 2)
    return half + half[::-1]


def _cells_from_wall(
    stack: Stack, decay_um: float, span_um: float, *, at_corner: bool = True
) -> Cells:
    """One rule at every wall, so that the error is the same in every geometry."""
    cells: Cells = []
    size, reached = _CORNER_CELL * stack.thickness_um if at_corner else decay_um, 0.0
    orders = _ORDERS if at_corner else _ORDERS[-3:]
    while reached < span_um:
        order = orders[min(len(cells), len(orders) - 1)]
        if reached + 1.6 * size > span_um:  # the last cell takes what would leave a sliver
            return [*cells, (span_um - reached, order)]
        cells.append((size, order))
        reached += size
        # Far from a wall the field is weak, and the cells may grow again.
        size = min(size * _GROWTH, max(_LARGEST_CELL * decay_um, reached))
    return cells


def _axis(start_um: float, cells: Cells) -> _Axis:
    n_points, n_broken = sum(order + 1 for _, order in cells), sum(order for _, order in cells)
    points, weights = np.empty((2, n_points))
    continuous, derivatives = np.zeros((2, n_points, n_broken + 1))
    broken, row, column = np.zeros((n_points, n_broken)), 0, 0
    for size, order in cells:
        cell, rows = _unit_cell(order), slice(row, row + order + 1)
        points[rows], weights[rows] = start_um + size * cell.points, size * cell.weights
        continuous[rows, column : column + order + 1] = cell.continuous
        derivatives[rows, column : column + order + 1] = cell.derivatives / size
        broken[rows, column : column + order] = cell.broken / size
        start_um, row, column = start_um + size, rows.stop, column + order
    return _Axis(points, weights, continuous, derivatives, broken)


@cache
def _unit_cell(order: int) -> _Axis:
    """Legendre polynomials on [0, 1], and their integrals between the two edges' hats."""
    x, weights = legendre.leggauss(order + 1)
    broken = legendre.legvander(x, order - 1).astype(float)
    integrals = legendre.legval(x, legendre.legint(np.eye(order), lbnd=-1)).T / 2
    return _Axis(
        points=(x + 1) / 2,
        weights=weights / 2,
        continuous=np.c_[1 - integrals[:, 0], integrals[:, 1:], integrals[:, 0]],
        derivatives=np.c_[-broken[:, 0], broken[:, 1:], broken[:, 0]],
        broken=broken,
    )
