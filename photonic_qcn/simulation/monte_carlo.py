"""Monte Carlo yield: how many fabricated copies of a chip classify, as built and calibrated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import erf

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.metrics import Estimate, wilson
from photonic_qcn.simulation.correction import Corrector
from photonic_qcn.simulation.sweeps import EvaluationSet
from photonic_qcn.solver.arrays import (
    Complex,
    Real,
    batched_expectations,
    class_effects,
    normalised,
    projectors,
)
from photonic_qcn.solver.parallel import LOCAL, Workers
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.process import Variation
from photonic_qcn.waveguides.variation import DeviationSampler

MAX_DRAWS = 10_000_000
USUAL_DRAWS = 1000
FEW_DRAWS = 200  # if all of them pass, the yield is over 98%
YIELD_DROP = 0.03  # about one row of a small held-out set
_WASTEFUL_YIELD = 0.8  # below it, more than one die in five is lost
_LARGE_CELLS = 20_000  # slices × guides, from which a build takes milliseconds
_BATCH_CELLS = 100_000  # builds × slices × guides held at once
_BATCH_POWERS = 2_000_000  # builds × rows × classes held at once
_BATCH_FIELDS = 100_000  # builds × classes × guides × inputs corrected at once
_MOST_OUTSIDE = 0.05  # such builds count as failed, so more would distort the yield

_Batch = tuple[int, int]  # the first draw's number, and how many


@dataclass(frozen=True)
class CalibrationErrors:
    """What a calibration leaves behind, as standard deviations.

    The defaults are those of `calibrate_die` on virtual dies of about ten guides, which
    `benchmarks.yields` measures.

    Attributes:
        noise: Of each reading, as a share of it.
        stray: Of the field that stray light adds at each output, for a unit state.
        transfer: Of each complex element of the fitted transfer matrix.
        output_gain: Of each output's fitted gain, as a share of it.
        amplitude: Of each complex amplitude that the heaters launch, for a unit state.
    """

    noise: float = 0.01
    stray: float = 0.01
    transfer: float = 0.006
    output_gain: float = 0.01
    amplitude: float = 0.005

    @classmethod
    def usual(cls, n_guides: int) -> Self:
        """A larger array is fitted less well: by a third, from 10 guides to 31."""
        growth = max(1, n_guides / 10) ** 0.25
        return cls(transfer=growth * cls.transfer, amplitude=growth * cls.amplitude)

    def describe(self) -> str:
        return (
            f"readings with {self.noise:.1%} of noise and {self.stray**2:.2%} of stray light; the "
            f"fit leaves {self.transfer:.2g} in each element of the transfer matrix, "
            f"{self.output_gain:.1%} in each output's gain and {self.amplitude:.2g} in each input"
        )


@dataclass(frozen=True)
class Yield:
    """Simulated copies of one chip.

    Attributes:
        accuracies: (draws,); NaN for a build beyond the platform's tables, which counts as failed.
        model_accuracy: The network's, on the same rows.
        drop: A copy passes if it is no more than this below the network.
        calibration: What calibration left in each copy; None if they are scored as built.
    """

    accuracies: Real
    model_accuracy: float
    drop: float
    variation: Variation
    calibration: CalibrationErrors | None = None

    @property
    def passing(self) -> Estimate:
        passes = self.accuracies >= self.model_accuracy - self.drop - 1e-12
        return wilson(float(passes.mean()), len(passes))

    @property
    def mean_accuracy(self) -> float:
        return float(np.nanmean(self.accuracies))

    def describe(self) -> str:
        text = (
            f"{self.passing} of {len(self.accuracies):,} simulated chips stay within "
            f"{100 * self.drop:g} points of the network; mean accuracy {self.mean_accuracy:.1%}"
        )
        if self.calibration and self.passing.value < _WASTEFUL_YIELD:
            return f"{text}; order spare dies, or design with fewer inputs or classes"
        return text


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


class MonteCarlo:
    """Random builds of a chip, scored on one set of rows.

    They are solved by split steps, less that method's error on the nominal chip.
    """

    def __init__(
        self,
        chip: Chip,
        evaluation: EvaluationSet,
        variation: Variation | None = None,
        *,
        seed: int = 0,
        workers: Workers = LOCAL,
    ) -> None:
        self.variation = variation or chip.platform.process.variation
        self._chip, self._evaluation, self._seed, self._workers = chip, evaluation, seed, workers
        self._slices = chip.geometry.slices(Scales.of(chip.platform).step_um)
        self._sampler = DeviationSampler(chip.platform, self.variation, self._slices, chip.builds)
        self._solved_at_once = max(1, _BATCH_CELLS // self._slices.widths_um.size)

    @property
    def usual_draws(self) -> int:
        """As many builds as can be scored in seconds."""
        return USUAL_DRAWS if self._slices.widths_um.size < _LARGE_CELLS else FEW_DRAWS

    def as_built(self, draws: int, input_phase_rad: ArrayLike = 0.0) -> Yield:
        """With no correction. `input_phase_rad` is each input's rms phase error."""
        chip, evaluation = self._chip, self._evaluation
        nominal = chip.coupling_model().quick_transfer(self._slices, chip.input_guides)
        score = partial(
            self._score_as_built,
            chip.effects() - class_effects(chip.with_port_gains(nominal), chip.readout),
            projectors(chip.input_amplitudes(evaluation.rows)),
            np.asarray(input_phase_rad, float),
        )
        scored_at_once = _BATCH_POWERS // (len(evaluation.truth) * evaluation.n_classes)
        size = min(self._solved_at_once, scored_at_once)
        return self._sampled(score, draws, size, "Sampling chips", None)

    def calibrated(self, draws: int, errors: CalibrationErrors | None = None) -> Yield:
        """Each build corrected as `calibrate` would, from an imperfect fit, and read with noise.

        The correction is not told of the rows that it is scored on.
        """
        chip = self._chip
        errors = errors or CalibrationErrors.usual(chip.n_guides)
        blur = float(np.hypot(errors.transfer, errors.stray))
        corrector = Corrector(chip, None, errors.noise, blur, self._generator(3))
        score = partial(self._score_calibrated, corrector, errors)
        size = _BATCH_FIELDS // (chip.readout.size * len(chip.input_guides))
        return self._sampled(score, draws, size, "Calibrating chips", errors)

    def _sampled(
        self,
        score: Callable[[_Batch], Real],
        draws: int,
        size: int,
        description: str,
        errors: CalibrationErrors | None,
    ) -> Yield:
        if not 1 <= draws <= MAX_DRAWS:
            raise ValueError(f"draws must be from 1 to {MAX_DRAWS:,}, got {draws:,}")
        accuracies = np.concatenate(self._workers.map(score, _batches(draws, size), description))
        if (outside := np.isnan(accuracies).mean()) > _MOST_OUTSIDE:
            raise ValueError(
                f"{outside:.0%} of the sampled chips lie outside the platform's tables, which are "
                "never extrapolated; lower the variation"
            )
        model_accuracy = self._evaluation.model_accuracy
        return Yield(accuracies, model_accuracy, YIELD_DROP, self.variation, errors)

    def _generator(self, *key: int) -> np.random.Generator:
        """The key keeps these draws apart from each other, and from those the designer tuned on."""
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Complex, NDArray[np.bool_]]:
        """(B, N, L) columns of random builds, and which of them left the platform's tables."""
        columns, outside = [], []
        for _, size in _batches(count, self._solved_at_once):
            builds, cut = self._sampler.draw(size, rng)
            model = CouplingModel(self._chip.platform, builds)
            columns.append(model.quick_transfer(self._slices, self._chip.input_guides))
            outside.append(cut)
        return np.concatenate(columns), np.concatenate(outside)

    def _score_as_built(
        self, solver_error: Complex, states: Complex, phase_rad: Real, batch: _Batch
    ) -> Real:
        (start, count), chip, truth = batch, self._chip, self._evaluation.truth
        rng = self._generator(1, start)
        columns, outside = self._draw(count, rng)
        effects = class_effects(chip.with_port_gains(columns), chip.readout) + solver_error
        phases = np.exp(1j * phase_rad * rng.standard_normal((count, 1, 1, effects.shape[-1])))
        powers = batched_expectations(phases.conj().swapaxes(2, 3) * effects * phases, states)
        of_true_class = np.take_along_axis(powers, truth[None, None], axis=1)[:, 0]
        return np.where(outside, np.nan, np.mean(of_true_class >= powers.max(axis=1), axis=1))

    def _score_calibrated(
        self, corrector: Corrector, errors: CalibrationErrors, batch: _Batch
    ) -> Real:
        (start, count), truth = batch, self._evaluation.truth
        rng, states = self._generator(2, start), self._chip.encoding.encode(self._evaluation.rows)

        def complex_noise(shape: tuple[int, ...]) -> Complex:
            return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)

        fitted, outside = self._draw(count, rng)
        built = fitted + errors.transfer * complex_noise(fitted.shape)
        accuracies = []
        for columns, inputs, readout in zip(built, *corrector.solve(fitted), strict=True):
            launched = normalised(states @ inputs.T)
            launched += errors.amplitude * complex_noise(states.shape)
            fields = launched @ columns.T
            powers = np.abs(fields + errors.stray * complex_noise(fields.shape)) ** 2
            powers *= rng.normal(1, errors.output_gain, len(columns))
            powers *= rng.normal(1, errors.noise, powers.shape)
            accuracies.append(np.mean((powers @ readout.T).argmax(axis=1) == truth))
        return np.where(outside, np.nan, accuracies)


def _batches(count: int, size: int) -> list[_Batch]:
    size = max(1, size)
    return [(start, min(size, count - start)) for start in range(0, count, size)]
