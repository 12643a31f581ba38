"""Training a lattice within what a platform can draw, and under its fabrication error.

Rates here are in units of `Limits.unit_per_um`, and lengths in the inverse of that.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from photonic_qcn.models.lattice import Lattice
from photonic_qcn.solver.adam import adam
from photonic_qcn.solver.arrays import Complex, Integers, Numbers, Real, projectors
from photonic_qcn.solver.exponential import Exponential
from photonic_qcn.waveguides.coupling import CouplingModel, Scales, coupling_per_um
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.platform import Platform

GAIN = 20.0  # on class powers: a lead of 5% of the light counts as one unit of evidence
# Of the platform's strongest coupling and widest detuning. The rest is left for unequal neighbours.
_COUPLING_SHARE, _DETUNING_SHARE = 0.85, 0.8
_WEAKEST_COUPLING = 0.05
_WIDEST_DETUNING = 2.1  # beyond this, neighbours hardly trade light
# Light crosses two sites per unit of length, so the longest lattice lets it cross most of them.
# Longer ones gain nothing, as the guides' errors add up along them.
_LENGTH_PER_SITE, _SPARE_LENGTH, _SHORTEST_SHARE = 0.3, 0.4, 0.75
_FINAL_SHARPNESS = 6.0  # of the softmax that gives each site its class, when it is hardened


@dataclass(frozen=True)
class Limits:
    """What a row of guides on one platform can hold, and how far its builds stray.

    Attributes:
        unit_per_um: The strongest coupling that a lattice may have.
        detuning: The largest detuning, of either sign.
        next_coupling: α, where guides i and i + 2 couple by −α κ κ'.
        coupling_sigma: Relative error that all couplings share.
        detuning_sigma: Each guide's own error in β.
    """

    scales: Scales
    unit_per_um: float
    detuning: float
    next_coupling: float
    coupling_sigma: float
    detuning_sigma: float

    @classmethod
    def of(cls, platform: Platform) -> Self:
        scales, variation = Scales.of(platform), platform.process.variation
        bounds, unit = scales.bounds, _COUPLING_SHARE * scales.coupling_per_um
        width_um, gap_um = bounds.mid_width_um, bounds.min_gap_um + scales.decay_um / 2
        reach = scales.detuning_per_um2 * (bounds.max_width_um - bounds.min_width_um) / 2
        triple = CouplingModel(platform).bands(Slices.straight([width_um] * 3, [gap_um] * 2))
        near, far = triple.couplings[0, 0, :2, 0].real
        drawn, *nudged = coupling_per_um(
            platform,
            width_um=width_um,
            gap_um=gap_um,
            extra_width_nm=[0, variation.width_nm, 0, 0],
            extra_thickness_nm=[0, 0, variation.thickness_nm, 0],
            extra_core_index=[0, 0, 0, variation.core_index],
        )
        return cls(
            scales=scales,
            unit_per_um=unit,
            detuning=min(_DETUNING_SHARE * reach / unit, _WIDEST_DETUNING),
            next_coupling=float(-far / near**2 * unit),
            coupling_sigma=float(np.linalg.norm(np.log(np.divide(nudged, drawn)))),
            detuning_sigma=1e-3 * variation.mismatch_nm * scales.detuning_per_um2 / unit,
        )

    def with_errors(self, factor: float) -> Self:
        """The same limits, with builds that stray `factor` times as far."""
        return replace(
            self,
            coupling_sigma=factor * self.coupling_sigma,
            detuning_sigma=factor * self.detuning_sigma,
        )

    def hamiltonians(self, couplings: Real, detunings: Real) -> Real:
        """(B, n, n) H = −K for couplings (B, n − 1) and detunings (B, n)."""
        sites = np.arange(detunings.shape[1])
        matrices = np.zeros((*detunings.shape, len(sites)))
        matrices[:, sites, sites] = -detunings
        past = self.next_coupling * couplings[:, :-1] * couplings[:, 1:]
        for reach, band in ((1, -couplings), (2, past)):
            matrices[:, sites[:-reach], sites[reach:]] = band
            matrices[:, sites[reach:], sites[:-reach]] = band
        return matrices


class Parameters(NamedTuple):
    """The parts of B parameter vectors."""

    couplings: Real  # (B, n − 1)
    detunings: Real  # (B, n)
    length: Real  # (B, 1)
    phases: Real  # (B, L) at launch
    votes: Real  # (B, C · n) logits of each site's class


class Stage(NamedTuple):
    """One round of the search."""

    starts: int
    steps: int
    rate: float
    builds: int  # of each start, at each step
    rows: int  # drawn at each step, if the table has more
    sharpness: tuple[float, float] | None  # at its first and last step; None once hardened


# Most starts end in poor minima, and the good ones show early.
_STAGES = (
    Stage(starts=128, steps=80, rate=0.12, builds=1, rows=96, sharpness=(1, 2)),
    Stage(starts=24, steps=120, rate=0.06, builds=4, rows=192, sharpness=(2, _FINAL_SHARPNESS)),
    Stage(starts=4, steps=200, rate=0.025, builds=16, rows=384, sharpness=None),
)


class Objective:
    """Cross-entropy of softmax(gain · class powers), averaged over mis-built lattices."""

    def __init__(self, states: Numbers, labels: Integers, n_sites: int, limits: Limits) -> None:
        self.states, self.labels, self.n_sites, self.limits = states, labels, n_sites, limits
        self.n_inputs, self.n_classes = states.shape[1], int(labels.max()) + 1
        self._sizes = [n_sites - 1, n_sites, 1, self.n_inputs, self.n_classes * n_sites]
        longest = _LENGTH_PER_SITE * n_sites + _SPARE_LENGTH
        self._lengths = shortest, _ = _SHORTEST_SHARE * longest, longest
        low = [_WEAKEST_COUPLING, -limits.detuning, shortest, -np.inf, -np.inf]
        high = [1, limits.detuning, longest, np.inf, np.inf]
        self.bounds = np.repeat(low, self._sizes), np.repeat(high, self._sizes)
        # The guides' errors in β also act while they fan in, and turn the launch phases.
        self._fan_length = limits.scales.fan_length_um(n_sites) * limits.unit_per_um

    def split(self, points: Real) -> Parameters:
        return Parameters(*np.split(points, np.cumsum(self._sizes)[:-1], axis=1))

    def starts(self, count: int, rng: np.random.Generator) -> tuple[Real, Integers]:
        """Random points (B, P), and the input sites (B, L) that each keeps throughout."""
        points = np.empty((count, sum(self._sizes)))
        parts = self.split(points)
        parts.couplings[:] = rng.uniform(0.4, 1, parts.couplings.shape)
        parts.detunings[:] = rng.normal(0, 0.5, parts.detunings.shape)
        parts.length[:] = rng.uniform(*self._lengths, parts.length.shape)
        parts.phases[:] = rng.uniform(-np.pi, np.pi, parts.phases.shape)
        parts.votes[:] = rng.normal(0, 0.3, parts.votes.shape)
        orders = rng.permuted(np.tile(np.arange(self.n_sites), (count, 1)), axis=1)
        return points.clip(*self.bounds), orders[:, : self.n_inputs]

    def site_classes(self, points: Real) -> Integers:
        """(B, n) each site's favourite class, except that every class gets a site."""
        votes = self.split(points).votes.reshape(len(points), self.n_classes, -1)
        classes = votes.argmax(axis=1)
        for chosen, regrets in zip(classes, votes.max(axis=1, keepdims=True) - votes, strict=True):
            numbers, sites = linear_sum_assignment(regrets)
            chosen[sites] = numbers
        return classes

    def evaluate(
        self,
        points: Real,
        inputs: Integers,
        readouts: Real,
        stage: Stage,
        rng: np.random.Generator,
    ) -> tuple[Real, Parameters]:
        """Costs (B,) under readouts (B, C, n), and gradients, with the readouts' as `votes`.

        All starts meet the same fresh rows and builds, so their costs can be compared.
        """
        count, limits = len(points), self.limits
        drawn = self.split(np.repeat(points, stage.builds, axis=0))
        inputs = inputs.repeat(stage.builds, axis=0)
        readouts = readouts.repeat(stage.builds, axis=0)
        normals = np.tile(_build_errors(stage.builds, 1 + self.n_sites, rng), (count, 1))
        stretch = np.exp(limits.coupling_sigma * normals[:, :1])
        mismatch = limits.detuning_sigma * normals[:, 1:]

        couplings = drawn.couplings * stretch
        hamiltonians = limits.hamiltonians(couplings, drawn.detunings + mismatch)
        evolution = Exponential(hamiltonians * drawn.length[:, :, None], inputs)
        strays = self._fan_length * np.take_along_axis(mismatch, inputs, axis=1)
        launch = np.exp(1j * (drawn.phases + strays))[:, None, :]
        columns = evolution.columns * launch
        costs, d_columns, d_readouts = self._cross_entropy(columns, readouts, stage.rows, rng)

        d_exponents = evolution.gradient(d_columns * launch.conj())
        d_sites, d_near, d_far = (drawn.length * d_exponents.diagonal(k, 1, 2) for k in range(3))
        d_couplings = -2 * d_near
        d_couplings[:, :-1] += 2 * limits.next_coupling * d_far * couplings[:, 1:]
        d_couplings[:, 1:] += 2 * limits.next_coupling * d_far * couplings[:, :-1]
        gradients = Parameters(
            couplings=d_couplings * stretch,
            detunings=-d_sites,
            length=np.einsum("bij,bij->b", d_exponents, hamiltonians)[:, None],
            phases=np.einsum("bil,bil->bl", d_columns, columns.conj()).imag,
            votes=d_readouts,
        )
        means = [part.reshape(count, stage.builds, -1).mean(axis=1) for part in gradients]
        return costs.reshape(count, -1).mean(axis=1), Parameters(*means)

    def _cross_entropy(
        self, columns: Complex, readouts: Real, most_rows: int, rng: np.random.Generator
    ) -> tuple[Real, Complex, Real]:
        """Costs (B,) of columns (B, n, L), with the gradients in them and in the readouts."""
        states, labels = self.states, self.labels
        if len(labels) > most_rows:
            rows = rng.choice(len(labels), most_rows, replace=False)
            states, labels = states[rows], labels[rows]
        flat, count = projectors(states), len(columns)
        by_site: Numbers = (columns.conj()[..., None] * columns[:, :, None, :]).reshape(
            count, self.n_sites, -1
        )
        if np.iscomplexobj(states):  # as pairs of real numbers, whose dot product is ψ†Eψ
            flat, by_site = flat.view(float), by_site.view(float)
        else:
            by_site = np.ascontiguousarray(by_site.real)
        effects = (readouts @ by_site).reshape(-1, flat.shape[1])
        # Class powers lie between 0 and 1, so their exponentials need no shift.
        shares = np.exp(effects @ (GAIN * flat.T)).reshape(count, self.n_classes, -1)
        shares /= shares.sum(axis=1, keepdims=True)
        truth = np.s_[:, labels, np.arange(len(labels))]
        costs = -np.log(shares[truth]).mean(axis=1)
        shares[truth] -= 1
        d_effects = shares.reshape(len(effects), -1) @ (GAIN / len(labels) * flat)
        d_effects = d_effects.reshape(count, self.n_classes, -1)
        d_by_site = (readouts.swapaxes(1, 2) @ d_effects).view(states.dtype)
        d_by_site = d_by_site.reshape(*columns.shape, -1)
        d_columns = 2 * np.einsum("bil,bilm->bim", columns, d_by_site)
        return costs, d_columns, d_effects @ by_site.swapaxes(1, 2)

    def descend(
        self, points: Real, inputs: Integers, stage: Stage, rng: np.random.Generator
    ) -> tuple[Real, Real]:
        """The points (B, P) after one stage, and their costs (steps, B) on the way."""
        hardened = self.hardened(points)

        def cost(points: Real, progress: float) -> tuple[Real, Real]:
            if stage.sharpness is None:
                costs, gradients = self.evaluate(points, inputs, hardened, stage, rng)
                return costs, np.hstack(gradients._replace(votes=0 * gradients.votes))
            sharpness = np.interp(progress, [0, 1], stage.sharpness)
            readouts = softmax(sharpness * self.split(points).votes.reshape(hardened.shape), axis=1)
            costs, gradients = self.evaluate(points, inputs, readouts, stage, rng)
            d_votes = readouts * gradients.votes.reshape(readouts.shape)
            d_votes -= readouts * d_votes.sum(axis=1, keepdims=True)
            votes = sharpness * d_votes.reshape(len(points), -1)
            return costs, np.hstack(gradients._replace(votes=votes))

        return adam(cost, points, stage.steps, rate=stage.rate, bounds=self.bounds)

    def hardened(self, points: Real) -> Real:
        """(B, C, n) readouts that give each site to one class."""
        return np.eye(self.n_classes)[self.site_classes(points)].swapaxes(1, 2)

    def lattice(self, point: Real, inputs: Integers) -> Lattice:
        parts, unit = self.split(point[None]), self.limits.unit_per_um
        return Lattice(
            hamiltonian=unit * self.limits.hamiltonians(parts.couplings, parts.detunings)[0],
            length_um=parts.length.item() / unit,
            input_sites=inputs,
            launch_phases_rad=np.angle(np.exp(1j * parts.phases[0])),
            site_classes=self.site_classes(point[None])[0],
        )


def _build_errors(count: int, size: int, rng: np.random.Generator) -> Real:
    """(count, size) unit normals in opposite pairs, which cancels most of the gradient's noise.

    Of eight builds or more, a quarter are left as drawn, so that the nominal lattice counts too.
    """
    normals = rng.standard_normal(((count + 1) // 2, size))
    normals[: count // 8] = 0
    return np.r_[normals, -normals][:count]


class Trained(NamedTuple):
    """The best lattice of one size, and its cost under fabrication error, step by step."""

    lattice: Lattice
    curve: Real
    cost: float


def train(objective: Objective, rng: np.random.Generator) -> Trained:
    """Descend from many starts, and go on with fewer and fewer of the best."""
    points, inputs = objective.starts(_STAGES[0].starts, rng)
    curves = np.empty((0, len(points)))
    for stage, survivors in zip(
        _STAGES, [*(later.starts for later in _STAGES[1:]), 1], strict=True
    ):
        points, later = objective.descend(points, inputs, stage, rng)
        costs = later[-stage.steps // 5 :].mean(axis=0)
        best = np.argsort(costs)[:survivors]
        points, inputs, curves = points[best], inputs[best], np.r_[curves, later][:, best]
    return Trained(objective.lattice(points[0], inputs[0]), curves[:, 0], float(costs.min()))
