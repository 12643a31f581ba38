"""Training a lattice within what a platform can draw, and under its fabrication error.

Rates here are in units of `Limits.unit_per_um`, and lengths in the inverse of that. B lattices
are trained side by side, and lie along the last axis of every array.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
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
_WEAKEST_COUPLING = 0.3  # too little light crosses a weaker one for a calibration to measure it
_WIDEST_DETUNING = 2.1  # beyond this, neighbours hardly trade light
_SPARE_LENGTH = 0.4  # on top of the length per site
# In a shorter lattice the fans do most of the evolution, and readings say little about H.
_SHORTEST_IN_FANS = 2.4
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
            unit_per_um=float(unit),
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

    def bands(self, couplings: Real, detunings: Real) -> Real:
        """(3, n, B) the diagonals of H = −K, for couplings (n − 1, B) and detunings (n, B)."""
        bands = np.zeros((3, *detunings.shape), detunings.dtype)
        bands[0], bands[1, :-1] = -detunings, -couplings
        bands[2, :-2] = self.next_coupling * couplings[:-1] * couplings[1:]
        return bands


class Search(NamedTuple):
    """Among which lengths to look, and how hard. Light crosses two sites per unit of length."""

    length_per_site: float  # of the longest lattice
    patience: float  # multiplies every stage's steps


# Errors add up along the guides, so a short lattice has the better yield where it will do. A long
# one lets light cross most of the sites, and a longer one gains nothing.
SHORT, LONG = Search(0.2, patience=1), Search(0.3, patience=2.5)


class Parameters(NamedTuple):
    """The parts of B parameter vectors."""

    couplings: Real  # (n − 1, B)
    detunings: Real  # (n, B)
    length: Real  # (1, B)
    phases: Real  # (L, B) at launch
    votes: Real  # (C · n, B) logits of each site's class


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
    Stage(starts=128, steps=40, rate=0.16, builds=1, rows=48, sharpness=(1, 2)),
    Stage(starts=24, steps=50, rate=0.08, builds=4, rows=128, sharpness=(2, _FINAL_SHARPNESS)),
    Stage(starts=4, steps=70, rate=0.04, builds=16, rows=384, sharpness=None),
)


class Objective:
    """Cross-entropy of softmax(gain · class powers), averaged over mis-built lattices."""

    def __init__(
        self,
        states: Numbers,
        labels: Integers,
        n_sites: int,
        limits: Limits,
        search: Search,
        precision: DTypeLike = np.float32,  # its rounding is far below the sampling noise
    ) -> None:
        self.labels, self.n_sites, self.limits, self.search = labels, n_sites, limits, search
        self._precision = precision
        self.n_inputs, self.n_classes = states.shape[1], int(labels.max()) + 1
        self._states = states.astype(
            np.result_type(precision, 1j if np.iscomplexobj(states) else 1)
        )
        sizes = [n_sites - 1, n_sites, 1, self.n_inputs, self.n_classes * n_sites]
        self._parts = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]
        # The guides' errors in β also act while they fan in, and turn the launch phases.
        self._fan_length = float(limits.scales.fan_length_um(n_sites) * limits.unit_per_um)
        shortest = _SHORTEST_IN_FANS * self._fan_length
        longest = max(shortest, search.length_per_site * n_sites + _SPARE_LENGTH)
        self._lengths = shortest, longest
        low = [_WEAKEST_COUPLING, -limits.detuning, shortest, -np.inf, -np.inf]
        high = [1, limits.detuning, longest, np.inf, np.inf]
        self._low, self._high = np.repeat([low, high], sizes, axis=1)[..., None].astype(precision)

    def split(self, points: Real) -> Parameters:
        return Parameters(*(points[part] for part in self._parts))

    def starts(self, count: int, rng: np.random.Generator) -> tuple[Real, Integers]:
        """Random points (P, B), and the input sites (L, B) that each keeps throughout."""
        points = np.empty((len(self._low), count), self._precision)
        parts = self.split(points)
        parts.couplings[:] = rng.uniform(0.4, 1, parts.couplings.shape)
        parts.detunings[:] = rng.normal(0, 0.5, parts.detunings.shape)
        parts.length[:] = rng.uniform(*self._lengths, parts.length.shape)
        parts.phases[:] = rng.uniform(-np.pi, np.pi, parts.phases.shape)
        parts.votes[:] = rng.normal(0, 0.3, parts.votes.shape)
        orders = rng.permuted(np.tile(np.arange(self.n_sites), (count, 1)), axis=1)
        return points.clip(self._low, self._high), orders.T[: self.n_inputs]

    def votes(self, points: Real) -> Real:
        """(C, n, B)."""
        return self.split(points).votes.reshape(self.n_classes, self.n_sites, -1)

    def site_classes(self, points: Real) -> Integers:
        """(B, n) each site's favourite class, except that every class gets a site."""
        votes = np.moveaxis(self.votes(points), -1, 0)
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
    ) -> tuple[Real, Real]:
        """Costs (B,) under readouts (C, n, B), and gradients (P, B), with the readouts' as votes.

        All starts meet the same fresh rows and builds, so their costs can be compared.
        """
        count, limits = points.shape[1], self.limits
        copies = np.arange(stage.builds * count) % count
        drawn, inputs = self.split(points.take(copies, 1)), inputs.take(copies, 1)
        errors = _build_errors(stage.builds, 1 + self.n_sites, rng).astype(self._precision)
        normals = errors.T.repeat(count, axis=1)
        stretch = np.exp(limits.coupling_sigma * normals[0])
        mismatch = limits.detuning_sigma * normals[1:]

        couplings = drawn.couplings * stretch
        bands = limits.bands(couplings, drawn.detunings + mismatch)
        evolution = Exponential(bands * drawn.length, inputs)
        strays = self._fan_length * mismatch[inputs, np.arange(len(copies))]
        phases = (drawn.phases + strays)[:, None]
        launch = np.cos(phases) + 1j * np.sin(phases)
        columns = evolution.columns * launch
        costs, d_columns, d_readouts = self._cross_entropy(
            columns, readouts.take(copies, 2), stage.rows, rng
        )

        d_exponents = evolution.gradient(d_columns * launch.conj())
        d_sites, d_near, d_far = drawn.length * d_exponents
        d_couplings, d_past = -d_near[:-1], limits.next_coupling * d_far[:-2]
        d_couplings[:-1] += d_past * couplings[1:]
        d_couplings[1:] += d_past * couplings[:-1]
        gradients = Parameters(
            couplings=d_couplings * stretch,
            detunings=-d_sites,
            length=np.einsum("rib,rib->b", d_exponents, bands)[None],
            phases=(d_columns * columns.conj()).imag.sum(axis=1),
            votes=d_readouts.reshape(-1, len(copies)),
        )
        both = np.concatenate([costs[None], *gradients]).reshape(-1, stage.builds, count)
        means = np.einsum("pdb->pb", both) / stage.builds
        return means[0], means[1:]

    def _cross_entropy(
        self, columns: Complex, readouts: Real, most_rows: int, rng: np.random.Generator
    ) -> tuple[Real, Complex, Real]:
        """Costs (B,) of columns (L, n, B), with the gradients in them and in the readouts."""
        states, labels = self._states, self.labels
        if len(labels) > most_rows:
            rows = rng.choice(len(labels), most_rows, replace=False)
            states, labels = states[rows], labels[rows]
        flat, by_site = projectors(states), (columns.conj()[:, None] * columns)
        by_site = by_site.reshape(-1, *columns.shape[1:])
        if is_complex := np.iscomplexobj(states):  # as real numbers, whose dot product is ψ†Eψ
            flat, by_site = np.c_[flat.real, flat.imag], np.r_[by_site.real, by_site.imag]
        else:
            by_site = np.ascontiguousarray(by_site.real)
        # Class powers lie between 0 and 1, so their exponentials need no shift.
        shares = (GAIN * flat) @ np.einsum("cib,fib->cfb", readouts, by_site)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=0)
        truth = labels, np.arange(len(labels))
        costs = -np.log(shares[truth]).sum(axis=0) / len(labels)
        shares[truth] -= 1
        d_effects = (GAIN / len(labels) * flat.T) @ shares
        d_by_site = np.einsum("cib,cfb->fib", readouts, d_effects)
        if is_complex:
            d_by_site = d_by_site[: len(by_site) // 2] + 1j * d_by_site[len(by_site) // 2 :]
        d_columns = 2 * (columns[:, None] * d_by_site.reshape(-1, *columns.shape)).sum(axis=0)
        return costs, d_columns, np.einsum("cfb,fib->cib", d_effects, by_site)

    def descend(
        self, points: Real, inputs: Integers, stage: Stage, rng: np.random.Generator
    ) -> tuple[Real, Real]:
        """The points (P, B) after one stage, and their costs (steps, B) on the way."""
        hardened = self.hardened(points)

        def cost(points: Real, progress: float) -> tuple[Real, Real]:
            if stage.sharpness is None:
                costs, gradients = self.evaluate(points, inputs, hardened, stage, rng)
                self.votes(gradients)[:] = 0
                return costs, gradients
            first, last = stage.sharpness
            sharpness = first + progress * (last - first)
            readouts = softmax(sharpness * self.votes(points), axis=0)
            costs, gradients = self.evaluate(points, inputs, readouts, stage, rng)
            d_votes = self.votes(gradients)
            d_votes -= (readouts * d_votes).sum(axis=0)
            d_votes *= sharpness * readouts
            return costs, gradients

        return adam(cost, points, stage.steps, rate=stage.rate, bounds=(self._low, self._high))

    def hardened(self, points: Real) -> Real:
        """(C, n, B) readouts that give each site to one class."""
        return np.eye(self.n_classes, dtype=self._precision)[:, self.site_classes(points).T]

    def lattice(self, point: Real, inputs: Integers) -> Lattice:
        parts, unit = self.split(point[:, None].astype(float)), self.limits.unit_per_um
        own, near, far = unit * self.limits.bands(parts.couplings, parts.detunings)[..., 0]
        upper = np.diag(near[:-1], 1) + np.diag(far[:-2], 2)
        return Lattice(
            hamiltonian=np.diag(own) + upper + upper.T,
            length_um=parts.length.item() / unit,
            input_sites=inputs,
            launch_phases_rad=np.angle(np.exp(1j * parts.phases[:, 0])),
            site_classes=self.site_classes(point[:, None])[0],
        )


def _build_errors(count: int, size: int, rng: np.random.Generator) -> Real:
    """(count, size) unit normals in opposite pairs, which cancels most of the gradient's noise.

    Of eight builds or more, a quarter are left as drawn, so that the nominal lattice counts too.
    """
    normals = rng.standard_normal(((count + 1) // 2, size))
    normals[: count // 8] = 0
    return np.concatenate([normals, -normals])[:count]


class Trained(NamedTuple):
    """The best lattice of one size, and its cost under fabrication error, step by step."""

    lattice: Lattice
    curve: Real
    cost: float


def train(objective: Objective, rng: np.random.Generator) -> Trained:
    """Descend from many starts, and go on with fewer and fewer of the best."""
    points, inputs = objective.starts(_STAGES[0].starts, rng)
    curves = np.empty((0, _STAGES[0].starts))
    patience = objective.search.patience
    stages = [stage._replace(steps=round(patience * stage.steps)) for stage in _STAGES]
    for stage, survivors in zip(stages, [*(later.starts for later in stages[1:]), 1], strict=True):
        points, later = objective.descend(points, inputs, stage, rng)
        costs = later[-stage.steps // 5 :].mean(axis=0)
        best = np.argsort(costs)[:survivors]
        points, inputs, curves = points[:, best], inputs[:, best], np.r_[curves, later][:, best]
    return Trained(objective.lattice(points[:, 0], inputs[:, 0]), curves[:, 0], float(costs.min()))
