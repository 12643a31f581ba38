"""The direct mapping: one guide per site of a chain, and a row of guides for each drain.

A uniform row of coupling κ_c, joined by κ_s, drains at the rate 2κ_s²/κ_c until its light comes
back from the far end. The drains fan in first, while the light waits in uncoupled guides; then
the chain closes, and runs straight until it has emptied.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm
from scipy.optimize import least_squares

from photonic_qcn.chip.device import Chip, SiteMap
from photonic_qcn.chip.sites import chain_order
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import (
    Complex,
    Integers,
    Real,
    class_effects,
)
from photonic_qcn.synthesis.cross_section import Flank, fit_cross_section, size_limits_um
from photonic_qcn.synthesis.shape import MAX_SLOPE
from photonic_qcn.synthesis.site_match import site_match
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.geometry import Geometry, bound_violations, centres_from_gaps
from photonic_qcn.waveguides.platform import Platform

_LARGEST_ERROR = 0.02  # in any state's class power
_LEFT_INSIDE = 0.005  # of the slowest state, at the end of the straight part
_BAND_SHARES = (0.5, 0.35, 0.25)  # of the drain's band that the chain's spectrum may fill
_SPARE_DRAIN_GUIDES = 6  # the front of the light spreads ahead of its group velocity
_DRAIN_COUPLING = 0.9  # of the strongest: the drains' gap is a tenth of a decay length wider
_TRIM_PENALTY = 0.03  # keeps each hopping near its own gap, where many trims would do as well


@dataclass(frozen=True)
class _Plan:
    """The sizes of a direct chip. Its chain is rows `n_drain` onward, between the two drains."""

    scales: Scales
    unit_per_um: float
    n_sites: int
    n_drain: int
    straight_knots: int

    @property
    def n_guides(self) -> int:
        return self.n_sites + 2 * self.n_drain

    @property
    def drain_gap_um(self) -> float:
        return round(self.scales.bounds.min_gap_um + 0.1 * self.scales.decay_um, 3)

    @property
    def spacing_um(self) -> float:
        return float(round(self.scales.knot_spacing_um))

    @property
    def ramp_knots(self) -> tuple[int, int]:
        """Knots over which the drains fan in, and then the chain."""
        bounds = self.scales.bounds
        shifts = np.array([self.n_drain - 1, (self.n_sites + 1) / 2]) * (
            self.open_gap_um - bounds.min_gap_um
        )
        # A half cosine over the length l has the slope π·shift/2l and the bend π²·shift/2l²;
        # 0.55 in place of ½ keeps a tenth of the radius in hand.
        lengths = np.maximum(
            np.pi * np.sqrt(0.55 * shifts * bounds.min_radius_um), np.pi / 2 * shifts / MAX_SLOPE
        )
        drains, chain = np.ceil(lengths / self.spacing_um).astype(int) + 1
        return int(drains), int(chain)

    @property
    def open_gap_um(self) -> float:
        return round(1.15 * self.scales.bounds.end_gap_um, 3)  # beyond the tables: no coupling

    @property
    def length_um(self) -> float:
        return (2 * sum(self.ramp_knots) + self.straight_knots + 2) * self.spacing_um

    @property
    def drains(self) -> Flank:
        return Flank(self.n_drain, self.drain_gap_um)

    def geometry(self, chain: Real) -> Geometry:
        """The array whose chain has these n widths and then n + 1 gaps."""
        widths, gaps = self.drains.around(
            chain[: self.n_sites], chain[self.n_sites :], self.scales.end_width_um
        )
        drain_knots, chain_knots = self.ramp_knots
        knots = np.arange(round(self.length_um / self.spacing_um) + 3)
        from_end = np.minimum(knots, knots[::-1])[:, None] - 2
        drains_closed, chain_closed = (
            (1 - np.cos(np.pi * progress.clip(0, 1))) / 2
            for progress in (from_end / drain_knots, (from_end - drain_knots) / chain_knots)
        )
        in_chain = np.pad(np.ones(self.n_sites + 1, bool), self.n_drain - 1)
        opened = np.where(in_chain, self.open_gap_um, self.scales.bounds.end_gap_um + 0.001)
        gaps = opened + (gaps - opened) * np.where(in_chain, chain_closed, drains_closed)
        # Detunings come in with the couplings, which rise exponentially as the gaps close.
        still_open_um = (1 - chain_closed) * (self.open_gap_um - self.drain_gap_um)
        strength = np.where(chain_closed > 0, np.exp(-still_open_um / self.scales.decay_um), 0)
        widths = self.scales.end_width_um + (widths - self.scales.end_width_um) * strength
        # Tilted guides are closer than their spacing along y; 1.2 leaves a margin.
        tilts = np.gradient(centres_from_gaps(widths, gaps), self.spacing_um, axis=0)[:, 1:]
        stretch = np.where(from_end > 0, np.hypot(1, tilts) - 1, 0)
        gaps = gaps + (gaps + self.scales.end_width_um) * stretch * 1.2
        centres = centres_from_gaps(widths, gaps)
        return Geometry(length_um=self.length_um, widths_um=widths, centres_um=centres)


def direct_chip(
    network: Network,
    target: Measurement,
    platform: Platform,
    max_guides: int,
    max_length_um: float,
    rng: np.random.Generator,
) -> Chip:
    """The chip whose guides are the chain's sites, with its class powers the exit probabilities."""
    order, scales = chain_order(network), Scales.of(platform)
    if network.dephasing.any() or network.loss.any():
        raise ValueError(
            "guides cannot be given dephasing or loss site by site; use the default method"
        )
    levels = np.linalg.eigvalsh(network.hamiltonian[np.ix_(order, order)])
    middle = (levels[0] + levels[-1]) / 2
    half_width = max(np.ptp(levels) / 2, network.drain_rate.max())
    time, error = _emptying_time(network), np.inf
    for share in _BAND_SHARES:
        unit = share * 2 * _DRAIN_COUPLING * scales.coupling_per_um / half_width
        n_drain = int(_DRAIN_COUPLING * scales.coupling_per_um * time / unit) + _SPARE_DRAIN_GUIDES
        knots = int(time / unit / scales.knot_spacing_um) + 1
        plan = _Plan(scales, unit, n_sites=len(order), n_drain=n_drain, straight_knots=knots)
        if plan.n_guides > max_guides or plan.length_um > max_length_um:
            reached = f"; the largest that fits errs by {error:.2g}" if np.isfinite(error) else ""
            raise ValueError(
                f"the chain takes {time:.0f} time units to empty, which needs {plan.n_guides} "
                f"guides and {plan.length_um:.0f} µm against caps of {max_guides} and "
                f"{max_length_um:g}{reached}; raise the caps, or use the default method"
            )
        chip = _realise(network, target, platform, plan, order, middle, rng)
        error = float(np.abs(np.linalg.eigvalsh(_encoded_effects(chip) - target.effects)).max())
        if error <= _LARGEST_ERROR:
            return chip
    raise ValueError(
        f"the direct chip's class powers stay {error:.2g} from the network's; use the default "
        "method"
    )


def _emptying_time(network: Network) -> float:
    """When the slowest state has all but left, to a quarter of a drain time."""
    step = 0.25 / network.drain_rate.max() if network.drain_rate.all() else 0
    advance = expm(step * (-1j * network.hamiltonian - np.diag(network.site_decay) / 2))
    inside = np.eye(len(advance))[:, network.input_sites]
    for count in range(1, 20_000):
        inside = advance @ inside
        if np.linalg.norm(inside, 2) ** 2 < _LEFT_INSIDE:
            return count * step
    raise ValueError(
        "the chain traps light, so no length of chip empties it; use the default method"
    )


def _realise(
    network: Network,
    target: Measurement,
    platform: Platform,
    plan: _Plan,
    order: Integers,
    middle: float,
    rng: np.random.Generator,
) -> Chip:
    """The chip of these sizes, with the drains' β at the energy `middle`."""
    guides = plan.n_drain + np.argsort(order)
    inputs, model = guides[network.input_sites], CouplingModel(platform)
    readout = np.zeros((2, plan.n_guides))
    half = plan.n_drain + plan.n_sites // 2
    readout[0, :half], readout[1, half:] = 1, 1

    hamiltonian = network.hamiltonian[np.ix_(order, order)] - middle * np.eye(len(order))
    links = np.sqrt(network.drain_rate * plan.unit_per_um * plan.drains.terms(platform)[1] / 2)
    section = fit_cross_section(
        platform,
        -plan.unit_per_um * hamiltonian.diagonal().real,
        np.r_[links[0], plan.unit_per_um * np.abs(hamiltonian.diagonal(1)), links[1]],
        plan.drains,
    )
    chain = np.r_[section.widths_um, section.gaps_um]
    low, high = size_limits_um(platform, plan.n_sites, plan.n_sites + 1)
    # Every coupling must be positive, so each hopping's phase moves onto the sites after it.
    gauge = np.r_[0, np.cumsum(np.angle(-np.diag(hamiltonian, 1)))][inputs - plan.n_drain]

    # Closing the chain tilts its guides, which adds a phase to each; the launch takes that back.
    closing = plan.geometry(chain).slices(plan.scales.step_um)
    count = int((sum(plan.ramp_knots) + 1) * plan.spacing_um / closing.step_um)
    gauge -= (model.bands(closing).diagonal[0, :count, inputs].sum(axis=1)) * closing.step_um

    # Trim what the mapping leaves out: the drains' finite band, and coupling past a neighbour.
    width_unit_um = plan.unit_per_um / plan.scales.detuning_per_um2
    scale = np.repeat([width_unit_um, plan.scales.decay_um], [plan.n_sites, plan.n_sites + 1])

    def trimmed(trim: Real) -> tuple[Geometry, Complex]:
        """The array and its launch phases."""
        shifts, phases = np.split(trim, [len(chain)])
        return plan.geometry(chain + scale * shifts), np.exp(1j * (gauge + phases))

    def residuals(trim: Real) -> Real:
        geometry, launch = trimmed(trim)
        columns = model.quick_transfer(geometry.slices(plan.scales.step_um), inputs)[0]
        error = class_effects(columns * launch, readout)[0] - target.effects[0]
        return np.r_[error.ravel().view(float), _TRIM_PENALTY * trim[: len(chain)]]

    free = np.full(len(inputs), np.inf)
    bounds = (np.r_[(low - chain) / scale, -free], np.r_[(high - chain) / scale, free])
    # Each Jacobian propagates the whole chip once per parameter, so the fit is kept short.
    fit = least_squares(
        residuals, np.zeros(len(bounds[0])), bounds=bounds, ftol=0.05, max_nfev=12, x_scale=0.2
    )
    geometry, launch = trimmed(fit.x)
    geometry = geometry.replace(
        widths_um=geometry.widths_um.round(6), centres_um=geometry.centres_um.round(6)
    )
    slices = geometry.walls(plan.scales.bounds.vertex_pitch_um).slices()
    if faults := bound_violations(slices, plan.scales.bounds):
        raise ValueError(f"the direct chip cannot be drawn: {faults[0]}; use the default method")
    columns = model.transfer_matrices(slices, inputs)[0] * launch
    start_um = (sum(plan.ramp_knots) + 2) * plan.spacing_um
    return Chip(
        match=site_match(columns, readout, target, rng),
        input_guides=inputs,
        input_matrix=np.diag(launch),
        readout=readout,
        sites=SiteMap(
            network=network.record(),
            guides=guides,
            unit_per_um=plan.unit_per_um,
            straight_um=(start_um, plan.length_um - start_um),
        ),
        target=target,
        geometry=geometry,
        platform=platform,
    )


def _encoded_effects(chip: Chip) -> Complex:
    return chip.input_matrix.conj().T @ chip.effects() @ chip.input_matrix
