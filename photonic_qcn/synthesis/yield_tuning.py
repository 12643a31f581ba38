"""Design for yield: reshaping a finished array so that mis-built copies still classify.

The cost is the cross-entropy of sampled builds against the model's own softened labels. True
labels play no part: tuning toward them would change the nominal chip's labels.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import softmax

from photonic_qcn.models.costs import weighted_cross_entropy
from photonic_qcn.solver.arrays import (
    Complex,
    Numbers,
    Real,
    class_effects,
    expectations,
)
from photonic_qcn.solver.parallel import tracked
from photonic_qcn.synthesis.objective import Objective, Packing, Score, columns_gradient
from photonic_qcn.synthesis.shape import Term, descend
from photonic_qcn.synthesis.sizing import Candidate, polished, unmet_criteria
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.process import Variation
from photonic_qcn.waveguides.variation import DeviationSampler

_STATES, _ANCHOR_STATES = 1500, 5000  # every build is run on the first, and only one on the second
_GAIN = 25.0  # on class powers: a lead of 4% of the light counts as safe
_ANCHOR_SHARPNESS = 8  # the nominal chip is judged almost on its labels alone
# The anchor's weight, and iterations. A later stage runs only if the nominal chip lost labels.
_STAGES = ((2.4, 180), (10.0, 60), (40.0, 60))
# Those stages also hold the given rows nearest to a tie, with this weight for the whole table.
_ANCHOR_ROWS, _ROWS_WEIGHT = 200, 0.25
# An array with too few guides for an exact match buys yield by bending the class boundaries where
# simulated states are scarce and real rows are not. So its nominal chip is also held to the
# objective, with a weight that left Wine about as close to its model as it was untuned.
_OBJECTIVE_WEIGHT = 30.0
# Of the labels that such an array loses in tuning, firmer stages leave at least this share lost.
# On digits they leave over a third.
_LASTING_SHARE = 0.25
_BUILD_PRECISION = np.float32  # its rounding is far below the noise of sampling a few builds
_BUILD_CELLS = 560  # slices × guides; a larger array's builds are solved on longer slices
_TEST_BUILDS = 200  # fresh ones, which only have to tell the tuned array from the untuned


class _CrossEntropy:
    """Weighted cross-entropy of softmax(gain · class powers) against wanted shares (S, C)."""

    def __init__(
        self,
        packing: Packing,
        states: Numbers,
        wanted: Real,
        weights: Real,
        *,
        gain: float,
        precision: DTypeLike,
    ) -> None:
        self._packing, self._gain = packing, gain
        self._features, self._wanted, self._weights = (
            np.ascontiguousarray(part, precision)
            for part in (packing.features(states), wanted.T, weights)
        )

    def _logits(self, columns: Complex, readout: Real) -> Real:
        """(B, C, S)."""
        effects = self._gain * self._packing.pack(class_effects(columns, readout))
        flat = effects.reshape(-1, self._packing.size).astype(self._features.dtype)
        return (flat @ self._features.T).reshape(len(columns), len(readout), -1)

    def __call__(self, columns: Complex, readout: Real) -> tuple[float, Complex]:
        """The mean over builds (B, N, L), and its gradient."""
        logits, builds = self._logits(columns, readout), len(columns)
        value, d_powers = weighted_cross_entropy(
            logits, self._wanted, self._weights / builds, self._gain
        )
        d_packed = d_powers.reshape(-1, len(self._weights)) @ self._features
        d_effects = self._packing.gradient(d_packed.reshape(builds, len(readout), -1))
        return value, columns_gradient(columns, readout, d_effects)

    def mislabelled(self, columns: Complex, readout: Real) -> float:
        """Mean weight of the states whose label is not the wanted one."""
        wrong = self._logits(columns, readout).argmax(axis=1) != self._wanted.argmax(axis=0)
        return float(wrong.mean(axis=0) @ self._weights)


def tuned_for_yield(
    start: Candidate, objective: Objective, variation: Variation, rng: np.random.Generator
) -> Candidate | None:
    """The array tuned, if that keeps the model's labels and fresh builds then mislabel less."""
    shape, ports, platform = start.shape, start.ports, start.shape.platform
    step_um, cells_um = shape.scales.step_um, shape.length_um * ports.n_guides / _BUILD_CELLS
    rough_um = min(max(step_um, cells_um), shape.scales.rough_step_um)
    sampler = DeviationSampler(platform, variation, start.geometry.slices(rough_um))
    as_built = _cost_of_builds(objective, start.score.scale, rng)
    pairs = int(np.clip(ports.n_guides + 2, 12, 16))
    built = [
        Term(CouplingModel(platform, half), partial(as_built, readout=ports.readout), rough_um)
        for half in sampler.balanced(pairs, rng)
    ]
    fresh = CouplingModel(platform, sampler.draw(_TEST_BUILDS, rng)[0])
    has_few_guides = ports.n_guides < objective.guides_for_exact_match

    def mislabelled(vector: Real) -> float:
        return as_built.mislabelled(shape.columns(vector, fresh, rough_um), ports.readout)

    def anchored(anchor: _CrossEntropy, weight: float, columns: Complex) -> tuple[float, Complex]:
        value, gradient = anchor(columns, ports.readout)
        value, gradient = weight * value, weight * gradient
        if has_few_guides:
            distance, distance_gradient = objective.distance(columns[0], ports.readout)
            value += _OBJECTIVE_WEIGHT * distance
            gradient += _OBJECTIVE_WEIGHT * distance_gradient
        return value, gradient

    vector = start.vector
    for stage, (weight, iterations) in enumerate(tracked(_STAGES, "Tuning for yield")):
        anchor = _anchor(objective, start.score.scale, _ANCHOR_ROWS if stage else 0)
        terms = [Term(CouplingModel(platform), partial(anchored, anchor, weight), step_um), *built]
        vector = descend(shape, vector, terms, stiffness=1.0, iterations=iterations)
        tuned = polished(objective, shape, vector, ports, terms, stiffness=4.0, iterations=10)
        if tuned.meets(objective):
            return tuned if mislabelled(tuned.vector) < mislabelled(start.vector) else None
        if has_few_guides and _is_past_recovery(objective, start.score, tuned.score):
            break
    return None


def _is_past_recovery(objective: Objective, start: Score, tuned: Score) -> bool:
    """Whether the part of the lost agreement that lasts is already more than can be spared."""
    at_best = start.agreement - _LASTING_SHARE * (start.agreement - tuned.agreement)
    return bool(unmet_criteria(objective, replace(start, agreement=at_best)))


def _cost_of_builds(objective: Objective, scale: float, rng: np.random.Generator) -> _CrossEntropy:
    states = objective.fitting_states
    logits = _GAIN * scale * expectations(objective.contrast, states)
    # States near a tie decide the yield, so they are sampled more often and weighted less.
    chance = 1 / (1 + (_leads(logits) / 6) ** 2)
    chance = np.minimum(1, _STATES * chance / chance.sum())
    kept = rng.random(len(states)) < chance
    weights = 1 / chance[kept]
    return _CrossEntropy(
        objective.packing,
        states[kept],
        softmax(2 * logits[kept], axis=1),
        weights / weights.sum(),
        gain=_GAIN,
        precision=_BUILD_PRECISION,
    )


def _anchor(objective: Objective, scale: float, most_rows: int) -> _CrossEntropy:
    """The cost that holds the nominal chip to the model's labels near a tie."""
    states, rows, gain = objective.fitting_states, objective.row_states, _ANCHOR_SHARPNESS * _GAIN
    assert rows is not None
    powers, row_powers = (scale * expectations(objective.contrast, one) for one in (states, rows))
    close = np.argsort(_leads(powers))[:_ANCHOR_STATES]
    close_rows = np.argsort(_leads(row_powers))[:most_rows]
    labels = np.eye(objective.n_classes)[row_powers[close_rows].argmax(axis=1)]
    return _CrossEntropy(
        objective.packing,
        np.r_[states[close], rows[close_rows]],
        np.r_[softmax(2 * gain * powers[close], axis=1), labels],
        np.repeat([1 / len(states), _ROWS_WEIGHT / len(rows)], [len(close), len(close_rows)]),
        gain=gain,
        precision=np.float64,
    )


def _leads(powers: Real) -> Real:
    """(S,) by how much each state's strongest class leads the next."""
    ranked = np.sort(powers, axis=1)
    return ranked[:, -1] - ranked[:, -2]
