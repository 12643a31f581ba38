"""Monte Carlo yield: how many fabricated copies of a chip classify well enough."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.metrics import Estimate, wilson
from photonic_qcn.simulation.sweeps import EvaluationSet
from photonic_qcn.solver.arrays import (
    Complex,
    Real,
    batched_expectations,
    class_effects,
    projectors,
)
from photonic_qcn.solver.parallel import LOCAL, Workers
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.process import Variation
from photonic_qcn.waveguides.variation import DeviationSampler

MAX_DRAWS = 10_000_000
PLAN_TO_CALIBRATE = 0.8  # below this yield, more than one die in five would be wasted
YIELD_DROP = 0.03  # about one row of a small held-out set
_BATCH_CELLS = 100_000  # builds × slices × guides held at once
_BATCH_POWERS = 2_000_000  # builds × rows × classes held at once
_MOST_OUTSIDE = 0.05  # such builds count as failed, so more would distort the yield


@dataclass(frozen=True)
class Yield:
    """Simulated copies of one chip, with no correction for what was built.

    Attributes:
        accuracies: (draws,); NaN for a build beyond the platform's tables, which counts as failed.
        model_accuracy: The network's, on the same rows.
        drop: A copy passes if it is no more than this below the network.
    """

    accuracies: Real
    model_accuracy: float
    drop: float
    variation: Variation

    @property
    def passing(self) -> Estimate:
        passes = self.accuracies >= self.model_accuracy - self.drop - 1e-12
        return wilson(float(passes.mean()), len(passes))

    @property
    def mean_accuracy(self) -> float:
        return float(np.nanmean(self.accuracies))

    def describe(self) -> str:
        advice = "; plan to calibrate the array" if self.passing.value < PLAN_TO_CALIBRATE else ""
        return (
            f"{self.passing} of {len(self.accuracies):,} simulated chips stay within "
            f"{100 * self.drop:g} points of the network; mean accuracy "
            f"{self.mean_accuracy:.1%}{advice}"
        )


class Routes(Protocol):
    """The (L,) guides that lead to an array, such as a die's `InputStage`."""

    @property
    def route_um(self) -> Real: ...

    @property
    def phase_per_nm(self) -> Real: ...


def route_phase_rad(routes: Routes, variation: Variation) -> Real:
    """(L,) rms phase error of each route, whose own mismatch partly averages out along it."""
    x = np.maximum(routes.route_um / variation.correlation_um, 1e-3)
    kept = (np.sqrt(np.pi) * x * erf(x) + np.expm1(-(x**2))) / x**2
    return routes.phase_per_nm * variation.mismatch_nm * np.sqrt(kept)


def estimate_yield(
    chip: Chip,
    evaluation: EvaluationSet,
    draws: int = 1000,
    *,
    variation: Variation | None = None,
    input_phase_rad: ArrayLike = 0.0,
    drop: float = YIELD_DROP,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> Yield:
    """Sample builds and score each. `input_phase_rad` is each input's rms phase error."""
    if not 1 <= draws <= MAX_DRAWS:
        raise ValueError(f"draws must be from 1 to {MAX_DRAWS:,}, got {draws:,}")
    variation = variation or chip.platform.process.variation
    samples = _MonteCarloSamples(chip, evaluation, variation, np.asarray(input_phase_rad, float))
    cells, powers = samples.slices.widths_um.size, len(evaluation.truth) * evaluation.n_classes
    size = max(1, min(_BATCH_CELLS // cells, _BATCH_POWERS // powers))
    batches = [(start, min(size, draws - start)) for start in range(0, draws, size)]
    score = partial(samples.accuracies, seed)
    accuracies = np.concatenate(workers.map(score, batches, "Sampling chips"))
    if (outside := np.isnan(accuracies).mean()) > _MOST_OUTSIDE:
        raise ValueError(
            f"{outside:.0%} of the sampled chips lie outside the platform's tables, which are "
            "never extrapolated; lower the variation"
        )
    return Yield(accuracies, evaluation.model_accuracy, drop, variation)


class _MonteCarloSamples:
    """Scores random builds by the split-step solver, less its error on the nominal chip."""

    def __init__(
        self, chip: Chip, evaluation: EvaluationSet, variation: Variation, phase_rad: Real
    ) -> None:
        self.slices = chip.geometry.slices(Scales.of(chip.platform).step_um)
        self._sampler = DeviationSampler(chip.platform, variation, self.slices, chip.builds)
        self._chip, self._phase_rad, self._truth = chip, phase_rad, evaluation.truth
        self._projectors = projectors(chip.input_amplitudes(evaluation.rows))
        self._correction = chip.effects() - self._effects(chip.coupling_model())

    def accuracies(self, seed: int, batch: tuple[int, int]) -> Real:
        start, count = batch
        # The extra key keeps these draws apart from those that the designer tuned on.
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1, start)))
        builds, outside = self._sampler.draw(count, rng)
        effects = self._effects(CouplingModel(self._chip.platform, builds)) + self._correction
        noise = rng.standard_normal((count, 1, 1, effects.shape[-1]))
        phases = np.exp(1j * self._phase_rad * noise)
        effects = phases.conj().swapaxes(2, 3) * effects * phases
        powers = batched_expectations(effects, self._projectors)
        of_true_class = np.take_along_axis(powers, self._truth[None, None], axis=1)[:, 0]
        return np.where(outside, np.nan, np.mean(of_true_class >= powers.max(axis=1), axis=1))

    def _effects(self, model: CouplingModel) -> Complex:
        columns = model.quick_transfer(self.slices, self._chip.input_guides)
        return class_effects(self._chip.with_port_gains(columns), self._chip.readout)
