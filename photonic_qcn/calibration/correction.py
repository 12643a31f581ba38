"""Making a mis-built chip classify again, with other inputs and other read-out weights.

The corrected chip launches Aψ for the state ψ and weighs the output powers by W. Both are chosen
so that each class leads the others as on the designed chip, at the least expected squared error:
the lab's noise counts too, which rules out large weights that nearly cancel.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from photonic_qcn.chip.device import AsBuilt, Chip
from photonic_qcn.models.costs import tie_weights
from photonic_qcn.solver.arrays import (
    Complex,
    Numbers,
    Real,
    class_effects,
    expectations,
    normalised,
    random_states,
)
from photonic_qcn.solver.optimise import finish_best, minimise
from photonic_qcn.synthesis.objective import nearby_states

_TEST_STATES = 4000  # give the agreement to under 1%
_FITTING_STATES, _STATES_PER_UNKNOWN = 1000, 6  # at least, so that the correction cannot overfit
_TRIAL_STEPS, _MOST_STEPS = 30, 330  # for each start, and for the best in all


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
    wanted = class_effects(designed.input_columns @ designed.input_matrix, designed.readout)
    count = max(_FITTING_STATES, _STATES_PER_UNKNOWN * designed.input_matrix.size)
    states, kind = _likely_states(designed, rows, count + _TEST_STATES, rng)
    scores = expectations(wanted, states)

    # The search runs on the array alone, where every port has the same weight.
    live = built.output_gains > 0
    array = columns[live] / uncorrected.with_port_gains(np.ones(columns.shape))[live]
    problem = _Leads(array, states[:count], scores[:count], noise, model_error)
    aimed = np.linalg.lstsq(array, designed.input_columns[live] @ designed.input_matrix)[0]
    inputs, weights = problem.solve([designed.input_matrix, aimed], designed.readout[:, live])

    inputs = inputs / built.input_gains[:, None]
    size = np.sqrt(np.square(np.abs(states @ inputs.T)).sum(axis=1).mean())
    readout = np.zeros(designed.readout.shape)
    # What all classes share changes no label, so it is taken off and no weight is negative.
    readout[:, live] = (weights - weights.min(axis=0)) * size**2 / built.output_gains[live]
    chip = uncorrected.replace(input_matrix=inputs / size, readout=readout)

    def agreement(one: Chip) -> float:
        effects = class_effects(columns @ one.input_matrix, one.readout)
        labels = expectations(effects, states[count:]).argmax(axis=1)
        return float(np.mean(labels == scores[count:].argmax(axis=1)))

    return Correction(chip, agreement(uncorrected), agreement(chip), kind)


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


class _Leads:
    """The expected squared error of the winner's lead over each class, weighted toward ties."""

    def __init__(
        self, array: Complex, states: Numbers, scores: Real, noise: float, model_error: float
    ) -> None:
        order = np.argsort(scores.argmax(axis=1), kind="stable")
        states, scores = states[order], scores[order]
        edges = np.searchsorted(scores.argmax(axis=1), np.arange(scores.shape[1] + 1))
        self.groups = [slice(*pair) for pair in pairwise(edges)]  # the states that each class wins
        self.array, self.states = array, states.astype(complex)
        self.noise, self.model_error = noise, model_error
        self.winners = np.eye(scores.shape[1])[scores.argmax(axis=1)]
        self.leads = scores.max(axis=1, keepdims=True) - scores
        self.weights = tie_weights(scores, of_median=0.5, of_mean=0.01, floor=1e-12)
        self.split = 2 * array.shape[1] ** 2

    def solve(self, starts: list[Numbers], readout: Real) -> tuple[Complex, Real]:
        """Descend a little way from each input matrix, then to the end from the best."""
        flats = (np.r_[one.astype(complex).ravel().view(float), readout.ravel()] for one in starts)
        run = partial(minimise, self.cost, ftol=1e-4)
        best = finish_best(run, flats, trial_iter=_TRIAL_STEPS, max_iter=_MOST_STEPS)
        return self.unpack(best.parameters)

    def unpack(self, flat: Real) -> tuple[Complex, Real]:
        outputs, inputs = self.array.shape
        matrix, readout = np.split(flat, [self.split])
        return matrix.view(complex).reshape(inputs, inputs), readout.reshape(-1, outputs)

    def cost(self, flat: Real) -> tuple[float, Real]:
        inputs, readout = self.unpack(flat)
        launched = self.states @ inputs.T
        fields = launched @ self.array.T
        powers = fields.real**2 + fields.imag**2
        scores = powers @ readout.T
        residuals = np.einsum("sc,sc->s", scores, self.winners)[:, None] - scores - self.leads
        weighted = self.weights * residuals
        d_scores = 2 * (self.winners * weighted.sum(axis=1, keepdims=True) - weighted)

        # A port's error moves a lead by the difference of the two classes' weights on it.
        gaps = readout[:, None] - readout
        totals = np.einsum("sl,sl->s", launched.view(float), launched.view(float))[:, None]
        blur = 2 * self.model_error**2
        variances = powers * (self.noise**2 * powers + blur * totals)
        exposure = np.empty_like(powers)
        d_gaps = np.empty_like(gaps)
        for winner, rows in enumerate(self.groups):
            exposure[rows] = self.weights[rows] @ gaps[winner] ** 2
            d_gaps[winner] = 2 * gaps[winner] * (self.weights[rows].T @ variances[rows])

        value = np.vdot(weighted, residuals) + np.vdot(exposure, variances)
        d_powers = d_scores @ readout + exposure * (2 * self.noise**2 * powers + blur * totals)
        d_totals = blur * np.einsum("sn,sn->s", exposure, powers)[:, None]
        d_launched = 2 * ((d_powers * fields) @ self.array.conj() + d_totals * launched)
        d_readout = d_scores.T @ powers + d_gaps.sum(axis=1) - d_gaps.sum(axis=0)
        gradient = np.r_[(d_launched.T @ self.states.conj()).ravel().view(float), d_readout.ravel()]
        return float(np.log(value)), gradient / value
