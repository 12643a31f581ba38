"""A lattice's chip: a straight part that is its Hamiltonian, between two shaped fans.

Guides couple while they fan in and out, and bending detunes them, so plain fans would spoil the
lattice. The straight part is therefore shorter than ℓ, and the fans are shaped to do the rest of
the evolution: the whole chip is exp(−iHℓ), apart from one phase on each port.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from photonic_qcn.chip.device import Chip, DrawnLattice
from photonic_qcn.models.lattice import Lattice
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.synthesis.cross_section import CrossSection, fit_cross_section
from photonic_qcn.synthesis.shape import POLISH_FINENESS, Shape, Term, descend
from photonic_qcn.synthesis.site_match import site_match
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.geometry import Geometry, bound_violations
from photonic_qcn.waveguides.platform import Platform

# In any port's power. The first is about the coupling model's own error, and ends the search.
_GOOD_ERROR, _LARGEST_ERROR = 0.002, 0.005
_FEW_SITES = 10  # beyond them the largest error grows in proportion, as fabrication's does
_SECTION_ERROR = 0.01  # well under what fabrication adds
_CARRIED_SHARE = 0.36  # of a fan's length, counted toward ℓ: the part where its gaps are narrow
_FAN_ROOM = 1.2  # over the shortest bend, which leaves no freedom to shape it
_SPARE_KNOTS = 4  # the most by which each fan is lengthened
_SMALL_COST = 1e-6  # as little as rounding the walls to the grid adds
_ITERATIONS_PER_SITE = 25


class _Drawing(NamedTuple):
    geometry: Geometry
    straight_um: tuple[float, float]
    transfer: Complex
    port_error: float


class _PortPhases:
    """The phases a, b that bring e^{ia} U e^{ib} nearest to a transfer matrix."""

    def __init__(self, wanted: Complex) -> None:
        self._wanted, powers, identity = wanted, np.abs(wanted) ** 2, np.eye(len(wanted))
        hessian = np.block([[identity, powers], [powers.T, identity]])
        self._inverse_hessian = np.linalg.pinv(hessian, 1e-9, hermitian=True)

    def __call__(self, transfer: Complex) -> tuple[Real, Real]:
        """(N,) phases at the exits, and at the entries."""
        overlaps = transfer * self._wanted.conj()
        left, _, right = np.linalg.svd(overlaps)
        phases = np.angle([left[:, 0], right[0]])
        for _ in range(4):  # Gauss–Newton steps, from a start that is exact for a perfect match
            residuals = (overlaps * np.exp(-1j * np.add.outer(*phases))).imag
            step = self._inverse_hessian @ np.r_[residuals.sum(axis=1), residuals.sum(axis=0)]
            phases += step.reshape(2, -1)
        return phases[0], phases[1]

    def distance(self, transfers: Complex) -> tuple[float, Complex]:
        """Squared distance per guide of one matrix (1, N, N) from U, and its gradient."""
        residual = transfers - self._wanted * np.exp(1j * np.add.outer(*self(transfers[0])))
        size = len(self._wanted)
        return float(np.vdot(residual, residual).real) / size, 2 * residual / size


def lattice_chip(
    lattice: Lattice,
    target: Measurement,
    platform: Platform,
    max_guides: int,
    max_length_um: float,
    rng: np.random.Generator,
) -> Chip:
    """The shortest chip whose guides are the lattice's sites and whose ports give exp(−iHℓ)."""
    if lattice.n_sites > max_guides:
        raise ValueError(
            f"the lattice's {lattice.n_sites} sites need as many guides, and the cap is "
            f"{max_guides}; raise it, or train with a smaller n_sites="
        )
    hamiltonian = lattice.hamiltonian
    section = fit_cross_section(platform, -hamiltonian.diagonal(), -hamiltonian.diagonal(1))
    if section.error > _SECTION_ERROR:
        raise ValueError(
            f"the widths and gaps of {platform.process.name} miss the lattice's hoppings or "
            f"energies by {section.error:.0%}; train it again with that platform="
        )
    largest_error = _LARGEST_ERROR * max(1, lattice.n_sites / _FEW_SITES)
    drawing = _best(_drawings(lattice, section, platform, max_length_um), largest_error)
    exits, entries = _PortPhases(lattice.transfer_matrix())(drawing.transfer)
    launch = np.diag(np.exp(1j * (lattice.launch_phases_rad - entries[lattice.input_sites])))
    columns = drawing.transfer[:, lattice.input_sites] @ launch
    return Chip(
        match=site_match(columns, lattice.readout, target, rng),
        input_guides=lattice.input_sites,
        input_matrix=launch,
        readout=lattice.readout,
        lattice=DrawnLattice(
            **dict(lattice),
            straight_um=drawing.straight_um,
            entry_phases_rad=entries,
            exit_phases_rad=exits,
            port_error=drawing.port_error,
        ),
        target=target,
        geometry=drawing.geometry,
        platform=platform,
    )


def _best(drawings: Iterator[_Drawing], largest_error: float) -> _Drawing:
    """The first good drawing, or else the best, if that will do."""
    tried = []
    for drawing in drawings:
        if drawing.port_error <= _GOOD_ERROR:
            return drawing
        tried.append(drawing)
    best = min(tried, key=lambda drawing: drawing.port_error, default=None)
    if best is None or best.port_error > largest_error:
        reached = f" (the best errs by {best.port_error:.2g})" if best else ""
        raise ValueError(
            f"no fans within the cap on length give the lattice's port powers to "
            f"{largest_error:.2g}{reached}; raise max_length_um=, or train with fewer sites"
        )
    return best


def _drawings(
    lattice: Lattice, section: CrossSection, platform: Platform, max_length_um: float
) -> Iterator[_Drawing]:
    """Arrays that keep the platform's limits, with ever longer fans."""
    scales, model, wanted = Scales.of(platform), CouplingModel(platform), lattice.transfer_matrix()
    term = Term(model, _PortPhases(wanted).distance, scales.step_um)
    spacing_um = scales.knot_spacing_um
    # A spline takes one more knot at each end of a bend to run straight.
    fewest = int(np.ceil(_FAN_ROOM * scales.fan_length_um(lattice.n_sites) / spacing_um)) + 2
    iterations = _ITERATIONS_PER_SITE * lattice.n_sites

    def is_matched(costs: Sequence[float]) -> bool:
        return costs[-1] < _SMALL_COST

    for fan_knots in range(fewest, fewest + _SPARE_KNOTS + 1):
        straight_knots = max(
            1, round(lattice.length_um / spacing_um - 2 * _CARRIED_SHARE * fan_knots)
        )
        knots = 2 * fan_knots + straight_knots
        if (length_um := round(knots * spacing_um)) > max_length_um:
            return
        shape = Shape(platform, scales, lattice.n_sites, np.arange(lattice.n_sites), length_um)
        vector = shape.hold_middle(section.widths_um, section.gaps_um, fan_knots)
        vector = descend(
            shape, vector, [term], stiffness=0.01, iterations=iterations, stop=is_matched
        )
        finer = [term.finer(POLISH_FINENESS)]
        for stiffness in (0.1, 3, 100):
            vector = descend(
                shape, vector, finer, stiffness=stiffness, iterations=40, stop=is_matched
            )
            geometry = shape.geometry(vector)
            slices = geometry.walls(scales.bounds.vertex_pitch_um).slices()
            if not bound_violations(slices, scales.bounds):
                transfer, fan_um = model.transfer_matrices(slices)[0], length_um * fan_knots / knots
                error = float(np.abs(np.abs(transfer) ** 2 - np.abs(wanted) ** 2).max())
                yield _Drawing(geometry, (fan_um, length_um - fan_um), transfer, error)
                break
