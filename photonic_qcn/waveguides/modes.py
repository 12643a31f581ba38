"""Full-vector modes of guides side by side.

Without a mirror plane at mid-height TE and TM modes mix, so the TE ones are picked by their fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigs, splu

from photonic_qcn.solver.arrays import Complex, Real, single_threaded
from photonic_qcn.waveguides.finite_elements import MARGIN, Discretisation
from photonic_qcn.waveguides.stack import Stack


@dataclass(frozen=True)
class Modes:
    """The fundamental TE supermodes of N guides.

    Attributes:
        n_eff: (N,) effective indices, falling.
        te_fractions: (N,) as in `GuidedMode`.
        localised_per_um: (N, N) matrix K in the basis of one orthogonal mode per guide, guides by
            rising y. Its eigenvalues are the supermodes' propagation constants.
    """

    n_eff: Real
    te_fractions: Real
    localised_per_um: Real


@dataclass(frozen=True)
class GuidedMode:
    """One mode of a single guide.

    Attributes:
        te_fraction: The share of its transverse electric field's square in the chip's plane.
        can_couple: No symmetry keeps it from coupling to a neighbour's fundamental TE mode.
        electric: (2, Y, Z) lateral and vertical field, above the mirror plane if there is one.
        y_um: (Y, Z) where, from the guide's centre.
        z_um: (Z,) how far above the bottom of the core.
    """

    n_eff: float
    te_fraction: float
    can_couple: bool
    electric: Real
    y_um: Real
    z_um: Real

    @property
    def is_te(self) -> bool:
        return self.te_fraction > 0.5


def solve_modes(
    stack: Stack,
    widths_um: Sequence[float],
    gaps_um: Sequence[float] = (),
    *,
    curvatures_per_um: Sequence[float] | None = None,
) -> Modes:
    """Solve the N highest TE modes of N guides, each straight or curving toward +y."""
    with single_threaded():
        mesh = Discretisation(stack, widths_um, gaps_um, curvatures_per_um)
        beta, fields = _highest_te_modes(mesh, stack, widths_um)
        electric = np.array([mesh.electric(field).ravel() for field in fields])
        lateral = mesh.y_um * mesh.areas_um2
        moments = electric @ np.array([(lateral * mesh.magnetic(f)).ravel() for f in fields]).T
    # The localised modes are those that diagonalise the lateral position.
    position = moments * np.sqrt(beta / beta[:, None])
    rotation = eigh(position + position.T)[1]
    localised = rotation.T @ np.diag(beta) @ rotation
    signs = np.r_[1, np.cumprod(np.where(np.diag(localised, 1) < 0, -1, 1))]
    return Modes(
        n_eff=beta / stack.k0_per_um,
        te_fractions=np.array([_te_fraction(mesh, field) for field in fields]),
        localised_per_um=localised * np.outer(signs, signs),
    )


def pair_coupling_per_um(stack: Stack, width_um: float, gap_um: float) -> float:
    """κ of two equal straight guides, from a solve and not from tables."""
    return float(solve_modes(stack, [width_um, width_um], [gap_um]).localised_per_um[0, 1])


def guided_modes(stack: Stack, width_um: float, *, most: int) -> list[GuidedMode]:
    """One guide's bound modes by falling index: up to `most` of each symmetry about mid-height.

    A mode so near its cut-off that it decays no faster than the mesh reaches is left out.
    """
    k0, mesh = stack.k0_per_um, Discretisation(stack, [width_um])
    shift, size = (k0 * stack.index_bound(width_um)) ** 2, mesh.a.shape[0]
    cut_off = (k0 * stack.floor_index) ** 2 + (MARGIN * stack.decay_length_um()) ** -2
    symmetries = [(True, np.arange(size))]
    if stack.is_symmetric:
        symmetries.append((False, mesh.off_mid_height()))

    modes = []
    for can_couple, free in symmetries:
        with single_threaded():
            step = _shift_invert(mesh.a[free][:, free], mesh.b[free][:, free], shift)
            inverses, vectors = _largest(step, most, tolerance=1e-5)
        for beta_squared, vector in zip(shift + (1 / inverses).real, vectors.T, strict=True):
            if beta_squared > cut_off:
                field = np.zeros(size)
                field[free] = (vector / vector[np.abs(vector).argmax()]).real
                modes.append(
                    GuidedMode(
                        n_eff=float(np.sqrt(beta_squared) / k0),
                        te_fraction=_te_fraction(mesh, field),
                        can_couple=can_couple,
                        electric=mesh.electric(field),
                        y_um=mesh.y_um,
                        z_um=mesh.z_um,
                    )
                )
    return sorted(modes, key=lambda mode: -mode.n_eff)


def _highest_te_modes(
    mesh: Discretisation, stack: Stack, widths_um: Sequence[float]
) -> tuple[Real, Real]:
    """Falling β (N,), and the fields (N, unknowns), orthonormal under b."""
    count, k0 = len(widths_um), stack.k0_per_um
    step = _shift_invert(mesh.a, mesh.b, (k0 * stack.index_bound(max(widths_um))) ** 2)
    for wanted in (count, 2 * count):  # each guide's TM mode may lie among the TE ones
        vectors = _largest(step, wanted, tolerance=1e-9)[1]
        span = np.linalg.svd(np.c_[vectors.real, vectors.imag], full_matrices=False)[0][:, :wanted]
        beta_squared, mixture = eigh(span.T @ (mesh.a @ span), span.T @ (mesh.b @ span))
        beta, fields = np.sqrt(beta_squared[::-1]), (span @ mixture).T[::-1]
        is_te = np.array([_te_fraction(mesh, field) > 0.5 for field in fields])
        found = np.flatnonzero(is_te & (beta > k0 * stack.floor_index))[:count]
        if len(found) == count:
            return beta[found], fields[found]
    widths = ", ".join(f"{width:.3g}" for width in widths_um)
    raise ValueError(
        f"guides {widths} µm wide and {stack.thickness_um:.3g} µm thick guide no TE light at "
        f"{stack.wavelength_um:.4g} µm; make them wider, or further apart"
    )


def _te_fraction(mesh: Discretisation, field: Real) -> float:
    in_plane, vertical = (mesh.electric(field) ** 2 * mesh.areas_um2).sum(axis=(1, 2))
    return float(in_plane / (in_plane + vertical))


def _shift_invert(a: sparse.csc_array, b: sparse.csc_array, shift: float) -> LinearOperator:
    """(a − shift·b)⁻¹ b. ARPACK's own shift-invert mode needs a positive b, which this is not."""
    factor = splu(
        (a - shift * b).tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0.0,
        relax=1,  # with the next, a sixth faster than the defaults on these small meshes
        panel_size=4,
        options={"SymmetricMode": True},
    )
    return LinearOperator(b.shape, lambda v: factor.solve(b @ v), dtype=float)


def _largest(step: LinearOperator, count: int, *, tolerance: float) -> tuple[Complex, Complex]:
    start = np.random.default_rng(0).standard_normal(step.shape[0])
    return eigs(step, count, v0=start, ncv=2 * count + 10, tol=tolerance)
