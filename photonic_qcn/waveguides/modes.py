"""Full-vector modes of rectangular guides side by side in one cladding.

Nédélec elements carry the transverse field and Lagrange elements the axial one, on a tensor mesh
that follows the walls. Only the upper half is meshed: the natural (magnetic) boundary at
mid-height keeps the TE-like modes and drops the TM-like ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigs, splu
from skfem import Basis, BilinearForm, ElementTriN3, ElementTriP3, MeshTri
from skfem.helpers import curl, dot, grad

from photonic_qcn.solver.arrays import Complex, Real

_CORNER_CELL = 0.01  # in thicknesses: the field is singular at the core's corners
_GROWTH = 4.0
_LARGEST_CELL = 0.9  # in decay lengths of the field
_MARGIN = 9.0  # cladding kept round the cores, in decay lengths


@dataclass(frozen=True)
class Stack:
    """A core layer in one cladding, at one wavelength."""

    thickness_um: float
    n_core: float
    n_clad: float
    wavelength_um: float


@dataclass(frozen=True)
class Modes:
    """The fundamental supermodes of N guides.

    Attributes:
        n_eff: (N,) effective indices, falling.
        localised_per_um: (N, N) matrix K in the basis of one orthogonal mode per guide, guides by
            rising y. Its eigenvalues are the supermodes' propagation constants.
    """

    n_eff: Real
    localised_per_um: Real


@dataclass(frozen=True)
class GuidedMode:
    """One mode of a single guide.

    Attributes:
        is_te: Most of its transverse electric field lies in the chip's plane.
        is_even: It has the fundamental TE mode's symmetry about mid-height, so the two can couple.
    """

    n_eff: float
    is_te: bool
    is_even: bool


@dataclass(frozen=True)
class _Eigenproblem:
    """a·v = β² b·v for one cross-section. A field v holds its `edge` part, then its `node` part."""

    a: sparse.csc_matrix
    b: sparse.csc_matrix
    edge: Basis
    node: Basis
    position: Callable[[], sparse.csr_matrix]  # the flux weighted by y, assembled on demand


def solve_modes(
    stack: Stack,
    widths_um: Sequence[float],
    gaps_um: Sequence[float] = (),
    *,
    curvatures_per_um: Sequence[float] | None = None,
) -> Modes:
    """Solve the N highest TE-like modes of N guides, each straight or curving toward +y."""
    count, k0 = len(widths_um), 2 * np.pi / stack.wavelength_um
    problem = _eigenproblem(stack, widths_um, gaps_um, curvatures_per_um)
    beta, fields = _highest_modes(problem.a, problem.b, (k0 * _slab_index(stack)) ** 2, count)
    n_eff = beta[::-1] / k0
    if n_eff[-1] <= stack.n_clad:
        widths = ", ".join(f"{width:.3g}" for width in widths_um)
        raise ValueError(
            f"guides {widths} µm wide and {stack.thickness_um:.3g} µm thick guide no light at "
            f"{stack.wavelength_um:.4g} µm; make them wider, or further apart"
        )
    if count == 1:
        return Modes(n_eff, beta[None])

    # The localised modes are those that diagonalise the lateral position.
    moments = fields[: problem.edge.N].T @ (problem.position() @ fields)
    position = moments * np.sqrt(beta / beta[:, None])
    rotation = eigh(position + position.T)[1]
    localised = rotation.T @ np.diag(beta) @ rotation
    signs = np.r_[1, np.cumprod(np.sign(np.diag(localised, 1)))]
    return Modes(n_eff, localised * np.outer(signs, signs))


def guided_modes(stack: Stack, width_um: float, *, per_symmetry: int) -> list[GuidedMode]:
    """One guide's bound modes by falling index: at most `per_symmetry` even ones, and as many odd.

    A mode so near its cut-off that it decays no faster than the mesh reaches is left out.
    """
    k0, problem = 2 * np.pi / stack.wavelength_um, _eigenproblem(stack, [width_um], (), None)
    edge, shift = problem.edge, (k0 * _slab_index(stack)) ** 2
    cut_off = (k0 * stack.n_clad) ** 2 + (_MARGIN * decay_length_um(stack)) ** -2
    # An electric wall at mid-height, in place of the magnetic one, gives the odd modes.
    mid_height = edge.mesh.facets_satisfying(lambda x: x[1] == 0)
    on_wall = np.r_[
        edge.get_dofs(mid_height).all(), edge.N + problem.node.get_dofs(mid_height).all()
    ]
    unknowns = np.arange(problem.a.shape[0])

    modes = []
    for is_even, free in ((True, unknowns), (False, np.setdiff1d(unknowns, on_wall))):
        a, b = problem.a[free][:, free], problem.b[free][:, free]
        inverses, vectors = _shift_invert(a, b, shift, per_symmetry, tolerance=1e-6)
        for beta_squared, vector in zip(shift + (1 / inverses).real, vectors.T, strict=True):
            if beta_squared <= cut_off:
                continue
            field = np.zeros(len(unknowns), complex)
            field[free] = vector
            electric = np.asarray(edge.interpolate(field[: edge.N]))
            in_plane, vertical = (np.abs(electric) ** 2 * edge.dx).sum(axis=(1, 2))
            n_eff = float(np.sqrt(beta_squared) / k0)
            modes.append(GuidedMode(n_eff, is_te=bool(in_plane > vertical), is_even=is_even))
    return sorted(modes, key=lambda mode: -mode.n_eff)


def _eigenproblem(
    stack: Stack,
    widths_um: Sequence[float],
    gaps_um: Sequence[float],
    curvatures_per_um: Sequence[float] | None,
) -> _Eigenproblem:
    count = len(widths_um)
    sizes = np.insert(np.asarray(widths_um, float), np.arange(1, count), gaps_um)
    walls = np.r_[0, np.cumsum(sizes)] - sizes.sum() / 2
    k0 = 2 * np.pi / stack.wavelength_um
    mesh = _mesh(walls, stack)
    edge = Basis(mesh, ElementTriN3(), intorder=6)
    node = edge.with_element(ElementTriP3())

    y, z = np.asarray(edge.global_coordinates())
    guide = np.searchsorted(walls, y)
    in_core = (guide % 2 == 1) & (z < stack.thickness_um / 2)
    k2 = (k0 * np.where(in_core, stack.n_core, stack.n_clad)) ** 2
    # A bend is a straight guide in a graded medium. The clip keeps the far cladding from guiding.
    stretch = 1 - _shortening(y, walls, curvatures_per_um or [0.0] * count).clip(-0.02, 0.02)

    def assemble(integrand: Callable[..., Real], trial: Basis, test: Basis) -> sparse.csr_matrix:
        return BilinearForm(lambda u, v, _: integrand(u, v)).assemble(trial, test)

    def flux(weight: Real) -> sparse.csr_matrix:
        """The weighted integral of E × H between a transverse field and a whole field."""
        transverse = assemble(lambda u, v: weight * dot(u, v), edge, edge)
        return sparse.hstack(
            [transverse, assemble(lambda u, v: weight * dot(grad(u), v), node, edge)], "csr"
        )

    stiffness = assemble(lambda u, v: stretch * (k2 * dot(u, v) - curl(u) * curl(v)), edge, edge)
    axial = assemble(lambda u, v: (dot(grad(u), grad(v)) - k2 * u * v) / stretch, node, node)
    power = flux(1 / stretch)
    a = sparse.block_diag([stiffness, 0 * axial], "csc")
    b = sparse.vstack([power, sparse.hstack([power[:, edge.N :].T, axial])], "csc")
    return _Eigenproblem(a, b, edge, node, lambda: flux(y))


def _shortening(y: Real, walls: Real, curvatures_per_um: Sequence[float]) -> Real:
    """The curvature integrated from guide 0; each guide's own holds to the middle of its gaps."""
    edges = np.r_[y.min(), (walls[1:-1:2] + walls[2::2]) / 2, y.max()]
    integral = np.r_[0, np.cumsum(np.diff(edges) * curvatures_per_um)]
    return np.interp(y, edges, integral) - np.interp(walls[:2].mean(), edges, integral)


def _highest_modes(
    a: sparse.csc_matrix, b: sparse.csc_matrix, shift: float, count: int
) -> tuple[Real, Real]:
    """Rising β and b-orthonormal fields of a·v = β² b·v, nearest to β² = shift."""
    vectors = _shift_invert(a, b, shift, count, tolerance=1e-11)[1]
    span = np.linalg.svd(np.c_[vectors.real, vectors.imag], full_matrices=False)[0][:, :count]
    beta_squared, mixture = eigh(span.T @ (a @ span), span.T @ (b @ span))
    return np.sqrt(beta_squared), span @ mixture


def _shift_invert(
    a: sparse.csc_matrix, b: sparse.csc_matrix, shift: float, count: int, *, tolerance: float
) -> tuple[Complex, Complex]:
    """The largest eigenvalues of (a − shift·b)⁻¹ b, and their vectors."""
    # ARPACK's own shift-invert mode assumes that b is positive, which it is not.
    factor = splu(
        (a - shift * b).tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0.0,
        options={"SymmetricMode": True},
    )
    step = LinearOperator(b.shape, lambda v: factor.solve(b @ v), dtype=float)
    start = np.random.default_rng(0).standard_normal(b.shape[0])
    return eigs(step, count, v0=start, tol=tolerance)


def _slab_index(stack: Stack) -> float:
    """Index of the unetched layer's TE mode: an upper bound for every guide."""
    half = np.pi * stack.thickness_um / stack.wavelength_um
    trials = np.linspace(stack.n_clad, stack.n_core, 2001)[1:-1]
    inside, outside = np.sqrt(stack.n_core**2 - trials**2), np.sqrt(trials**2 - stack.n_clad**2)
    return float(np.interp(0, np.arctan2(outside, inside) - half * inside, trials))


def decay_length_um(stack: Stack) -> float:
    """Roughly how far a guide's field reaches into the cladding."""
    typical = (_slab_index(stack) ** 2 - stack.n_clad**2) * 0.65
    return float(stack.wavelength_um / (2 * np.pi * np.sqrt(typical)))


def _mesh(walls: Real, stack: Stack) -> MeshTri:
    """Cells grow away from every wall by one rule, so the error is the same in every geometry."""
    decay, first = decay_length_um(stack), _CORNER_CELL * stack.thickness_um
    ramp = np.minimum(first * _GROWTH ** np.arange(40), _LARGEST_CELL * decay)
    # Far from a wall the field is weak, and the cells may grow again.
    ramp *= np.maximum(1, np.cumsum(ramp) / (2 * decay))
    steps = np.cumsum(ramp)

    def away(span: float) -> Real:
        inner = steps[steps + np.r_[ramp[1:], np.inf] * 0.3 < span]
        return np.r_[0, inner, span]

    outside = away(_MARGIN * decay)
    lines = [walls[0] - outside, walls[-1] + outside]
    for low, high in pairwise(walls):
        half = away((high - low) / 2)
        lines += [low + half, high - half[:-1]]
    top = stack.thickness_um / 2
    heights = np.r_[top - away(top), top + outside]
    return MeshTri.init_tensor(np.unique(np.concatenate(lines)), np.unique(heights))
