"""Making a mis-built chip classify again, with other inputs and other read-out weights.

The corrected chip launches Aψ for the state ψ and weighs the output powers by W. Both are chosen
so that each class leads the others as on the designed chip, at the least expected squared error:
the lab's noise counts too, which rules out large weights that nearly cancel.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.chip.as_built import AsBuilt
from photonic_qcn.chip.device import Chip
from photonic_qcn.models.costs import tie_weights
from photonic_qcn.solver.arrays import (
    Complex,
    Integers,
    Numbers,
    Real,
    class_effects,
    dagger,
    expectations,
    normalised,
    projectors,
    random_states,
)
from photonic_qcn.solver.optimise import minimise_each
from photonic_qcn.synthesis.objective import nearby_states

_TEST_STATES = 4000  # give the agreement to under 1%
_FITTING_STATES, _STATES_PER_UNKNOWN = 1000, 6  # at least, so that the correction cannot overfit
_TRIAL_STEPS, _MOST_STEPS = 10, 330  # for each start, and for the best in all
# A step's share of the expected error at which the search ends. Simulated builds stop sooner than
# a real die, which halves their time and errs toward a lower yield.
_LEAST_GAIN, _LEAST_GAIN_FOR_A_DIE = 2e-3, 5e-4
_NEGLIGIBLE = 0.25  # a misfit below this share of the noise's variance needs no correction


@dataclass(frozen=True)
class Correction:
    """A corrected chip, and how often it gives the designed chip's label on simulated states.

    Attributes:
        before: With the designed inputs and read-out, as the fit says the chip was built.
        after: With the corrected ones. The states were left out of the correction.
        states: What those states are like, in words.
    """

    chip: Chip
    before: float
    after: float
    states: str


def correct(
    designed: Chip,
    built: AsBuilt,
    rows: Numbers | None,
    noise: float,
    model_error: float,
    rng: np.random.Generator,
) -> Correction:
    """Refit the input matrix and the read-out of a chip that was built as `built` says."""
    built = built.replace(
        designed_input_matrix=designed.input_matrix, designed_readout=designed.readout
    )
    uncorrected = designed.replace(as_built=built)
    columns = uncorrected.input_columns

    # The search runs on the array alone, where every port has the same weight.
    live = built.output_gains > 0
    array = columns[live] / uncorrected.with_port_gains(np.ones(columns.shape))[live]
    corrector = Corrector(designed, rows, noise, model_error, rng, _LEAST_GAIN_FOR_A_DIE)
    (inputs,), (weights,) = corrector.solve(array[None], live)

    states, kind = _likely_states(designed, rows, _TEST_STATES, rng)
    inputs = inputs / built.input_gains[:, None]
    size = np.sqrt(np.square(np.abs(states @ inputs.T)).sum(axis=1).mean())
    readout = np.zeros(designed.readout.shape)
    readout[:, live] = weights * size**2 / built.output_gains[live]
    chip = uncorrected.replace(input_matrix=inputs / size, readout=readout)

    def labels(one: Chip) -> Integers:
        effects = class_effects(one.input_columns @ one.input_matrix, one.readout)
        return expectations(effects, states).argmax(axis=1)

    before, after = (float(np.mean(labels(one) == labels(designed))) for one in (uncorrected, chip))
    return Correction(chip, before, after, kind)


class Corrector:
    """Corrects any number of builds of one chip.

    Its cost is the expected squared error of the winner's lead over each class, weighted toward
    ties. That is a quadratic form in the effects, so the states are summed over only once.

    Args:
        rows: Rows like those to be classified; without them, any that the encoding makes likely.
        noise: Each reading's standard deviation, as a share of it.
        model_error: How far an element of the true transfer matrix may be from the one given.
    """

    def __init__(
        self,
        designed: Chip,
        rows: Numbers | None,
        noise: float,
        model_error: float,
        rng: np.random.Generator,
        least_gain: float = _LEAST_GAIN,
    ) -> None:
        count = max(_FITTING_STATES, _STATES_PER_UNKNOWN * designed.input_matrix.size)
        states = _likely_states(designed, rows, count, rng)[0]
        columns, self._readout = designed.input_columns @ designed.input_matrix, designed.readout
        scores = expectations(class_effects(columns, self._readout), states)
        weights = tie_weights(scores, of_median=0.5, of_mean=0.01, floor=1e-12)
        self._noise, self._model_error, self._least_gain = noise, model_error, least_gain

        # Whitened states condition the search, and make a port's mean power its row's norm².
        density = (states.T * weights.sum(axis=1)) @ states.conj()
        colouring = np.linalg.cholesky(density + 1e-6 * np.eye(len(density)))
        self._whitening = np.linalg.inv(colouring)
        self._inputs, self._columns = designed.input_matrix @ colouring, columns @ colouring

        # An effect's free numbers are its upper triangle; real states see only their real parts.
        upper, above = np.triu(np.ones(density.shape)), np.triu(np.ones(density.shape), 1)
        counts = np.stack([upper + above, 2 * above * np.iscomplexobj(states)], axis=-1).ravel()
        self._free = np.flatnonzero(counts)
        flat = projectors(states @ self._whitening.T + 0j).view(float)
        features = flat[:, self._free] * counts[self._free]
        self._wanted = self._free_numbers(class_effects(self._columns, self._readout))

        winners, unit = scores.argmax(axis=1), np.eye(len(self._readout))
        pairs = list(combinations(range(len(unit)), 2))
        shares = [(winners == c) * weights[:, d] + (winners == d) * weights[:, c] for c, d in pairs]
        self._differences = np.array([unit[c] - unit[d] for c, d in pairs])
        self._grams = np.array([features[w > 0].T * w[w > 0] @ features[w > 0] for w in shares])
        self._laplacian = self._differences.T * np.sum(shares, axis=1) @ self._differences

    def solve(
        self, arrays: Complex, live: NDArray[np.bool_] | slice = slice(None)
    ) -> tuple[Complex, Real]:
        """Input matrices (B, L, L) and read-outs (B, C, N) for builds' columns (B, N, L).

        The N outputs are those that are `live`.
        """
        readouts = np.tile(self._readout[:, live], (len(arrays), 1, 1))
        designed = np.tile(self._inputs + 0j, (len(arrays), 1, 1))
        found = _packed(designed, readouts)
        misfit, variance, _ = self.errors(arrays, found)
        if (needy := misfit > _NEGLIGIBLE * variance).any():
            aimed = np.linalg.pinv(arrays[needy]) @ self._columns[live]
            starts = np.r_[found[needy], _packed(aimed, readouts[needy])]
            trials, values = self._descend(np.tile(arrays[needy], (2, 1, 1)), starts, _TRIAL_STEPS)
            first, second = np.split(trials, 2)
            best = np.where(np.less(*np.split(values, 2))[:, None], first, second)
            found[needy] = self._descend(arrays[needy], best, _MOST_STEPS - _TRIAL_STEPS)[0]
        inputs, readouts = self._unpacked(found)
        # What all classes share changes no label, so it is taken off and no weight is negative.
        return inputs @ self._whitening, readouts - readouts.min(axis=1, keepdims=True)

    def errors(self, arrays: Complex, points: Real) -> tuple[Real, Real, Real]:
        """The squared misfit (B,), the variance from the lab (B,), and their sum's gradient."""
        inputs, readouts = self._unpacked(points)
        fields = arrays @ inputs
        excess = self._free_numbers(class_effects(fields, readouts)) - self._wanted
        leads = np.tensordot(self._differences, excess, (1, 1))
        d_free = np.tensordot(leads @ self._grams, 2 * self._differences, (0, 0)).swapaxes(1, 2)
        misfit = np.einsum("bcf,bcf->b", d_free, excess) / 2
        halves = np.zeros((*excess.shape[:2], 2 * self._inputs.size))
        halves[..., self._free] = d_free
        d_effects = halves.view(complex).reshape(*excess.shape[:2], *self._inputs.shape)
        images = (fields[:, None] @ (d_effects + dagger(d_effects))).view(float)
        d_fields = np.einsum("bcn,bcnl->bnl", readouts, images).view(complex)
        d_readouts = np.einsum("bnl,bcnl->bcn", fields.view(float), images) / 2

        # A port's error moves a lead by the difference of the two classes' weights on it. The
        # mean square of a port's power is taken as that of speckle: twice its squared mean.
        powers = np.vecdot(fields, fields).real
        launched = np.vecdot(inputs, inputs).real.sum(axis=1, keepdims=True)
        noise, blur = 2 * self._noise**2, 2 * self._model_error**2
        variances = powers * (noise * powers + blur * launched)
        spread = self._laplacian @ readouts
        exposure = np.einsum("bcn,bcn->bn", readouts, spread)
        d_readouts += 2 * spread * variances[:, None]
        d_fields += 2 * (exposure * (2 * noise * powers + blur * launched))[..., None] * fields
        d_launched = blur * np.vecdot(exposure, powers)[:, None, None]
        d_inputs = dagger(arrays) @ d_fields + 2 * d_launched * inputs
        return misfit, np.vecdot(exposure, variances), _packed(d_inputs, d_readouts)

    def _descend(self, arrays: Complex, starts: Real, steps: int) -> tuple[Real, Real]:
        def log_errors(points: Real, builds: Integers) -> tuple[Real, Real]:
            misfit, variance, gradient = self.errors(arrays[builds], points)
            return np.log(misfit + variance), gradient / (misfit + variance)[:, None]

        return minimise_each(log_errors, starts, steps, ftol=self._least_gain)

    def _free_numbers(self, effects: Complex) -> Real:
        return effects.reshape(*effects.shape[:-2], -1).view(float)[..., self._free]

    def _unpacked(self, points: Real) -> tuple[Complex, Real]:
        inputs, readouts = np.split(points, [2 * self._inputs.size], axis=1)
        return (
            inputs.view(complex).reshape(-1, *self._inputs.shape),
            readouts.reshape(len(points), len(self._readout), -1),
        )


def _packed(inputs: Complex, readouts: Real) -> Real:
    flat = inputs.reshape(len(inputs), -1).view(float), readouts.reshape(len(inputs), -1)
    return np.concatenate(flat, axis=1)


def _likely_states(
    chip: Chip, rows: Numbers | None, count: int, rng: np.random.Generator
) -> tuple[Numbers, str]:
    encoding = chip.encoding
    if rows is not None:
        return nearby_states(chip.target, rows, count, rng), "states like the given rows"
    features = encoding.n_inputs - 1
    if encoding.name == "bias" and features:
        # This encoding centres the features and gives them a unit mean square length.
        sigma = np.sqrt(rng.chisquare(4, (count, 1)) / 4 / features) * (encoding.offset == 0)
        states = encoding.offset + sigma * rng.standard_normal((count, encoding.n_inputs))
        return normalised(states), "random standardised rows"
    states = random_states(count, encoding.n_inputs, rng, real=not encoding.is_complex)
    return states, "random states"
