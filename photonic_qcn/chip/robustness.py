"""Design for yield: reshaping a finished array so that mis-built copies still classify.

The cost is the cross-entropy of sampled builds against the model's class probabilities. True
labels play no part: tuning toward them would change the nominal chip's labels.
"""

import numpy as np
from scipy.special import softmax

from photonic_qcn.chip.coupling import CouplingModel
from photonic_qcn.chip.matching import Goal, class_effects, columns_gradient
from photonic_qcn.chip.process import Variation
from photonic_qcn.chip.search import Candidate, polished
from photonic_qcn.chip.shaping import ColumnCost, descend
from photonic_qcn.chip.variation import BuildSampler
from photonic_qcn.files.progress import tracked
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.solver.arrays import Complex, Numbers, Real, expectations, projectors

LEAST_AGREEMENT = 0.994  # of the nominal chip with the model, on states left out of the fit
_LEAST_ROW_AGREEMENT = 0.99
_STATES, _ANCHOR_STATES = 1500, 5000
_ANCHOR_SHARPNESS = 8  # the nominal chip is judged almost on its labels alone
_ANCHOR_WEIGHTS = (1.2, 5.0, 20.0)
_ITERATIONS = 200
_TEST_BUILDS = 200


class _CrossEntropy:
    """Weighted cross-entropy of softmax(gain · class powers) against wanted shares (S, C)."""

    def __init__(
        self, states: Numbers, wanted: Real, weights: Real, gain: float, readout: Real
    ) -> None:
        self._projectors = projectors(states)
        self._wanted, self._weights = np.ascontiguousarray(wanted.T), weights
        self._gain, self._readout = gain, readout

    def logits(self, columns: Complex) -> Real:
        """(B, C, S)."""
        effects = self._gain * class_effects(columns, self._readout)
        flat = (effects if np.iscomplexobj(self._projectors) else effects.real).reshape(
            -1, self._projectors.shape[1]
        )
        return (flat.conj() @ self._projectors.T).real.reshape(*effects.shape[:2], -1)

    def __call__(self, columns: Complex) -> tuple[float, Complex]:
        """The mean over builds (B, N, L), and its gradient."""
        logits, weights = self.logits(columns), self._weights / len(columns)
        logits -= logits.max(axis=1, keepdims=True)
        shares = np.exp(logits)
        totals = shares.sum(axis=1)
        value = (np.log(totals) - np.einsum("cs,bcs->bs", self._wanted, logits)).sum(
            axis=0
        ) @ weights
        shares /= totals[:, None]
        shares -= self._wanted
        shares *= self._gain * weights
        inputs = columns.shape[2]
        slopes = (shares.reshape(-1, len(weights)) @ self._projectors).reshape(
            len(columns), -1, inputs, inputs
        )
        return float(value), columns_gradient(columns, self._readout, slopes)

    def mislabelled(self, columns: Complex) -> float:
        """Mean weight of the states whose label is not the wanted one."""
        wrong = self.logits(columns).argmax(axis=1) != self._wanted.argmax(axis=0)
        return float(wrong.mean(axis=0) @ self._weights)


def tuned_for_yield(
    found: Candidate,
    goal: Goal,
    target: Measurement,
    rows: Numbers,
    variation: Variation,
    rng: np.random.Generator,
) -> Candidate | None:
    """A more tolerant array of the same size that keeps the model's labels, if one is found."""
    shape, ports, step = found.shape, found.ports, found.shape.scales.step_um
    shape.refine(step)
    sampler = BuildSampler(shape.platform, variation, found.geometry.slices(step))
    model = CouplingModel(
        shape.platform, sampler.balanced(int(np.clip(ports.n_guides + 2, 12, 20)), rng)
    )
    spread, anchor = _costs(found, goal, target, rng)

    def cost_with(weight: float) -> ColumnCost:
        def cost(columns: Complex) -> tuple[float, Complex]:
            (held, held_gradient), (value, gradient) = anchor(columns[:1]), spread(columns[1:])
            return value + weight * held, np.concatenate([weight * held_gradient, gradient])

        return cost

    fresh = CouplingModel(shape.platform, sampler.draw(_TEST_BUILDS, rng)[0])

    def mislabelled(vector: Real) -> float:
        return spread.mislabelled(shape.columns(vector, fresh))

    states, labels = target.encoding.encode(rows), target.scores(rows).argmax(axis=1)
    vector, before, iterations = found.vector, mislabelled(found.vector), _ITERATIONS
    for weight in tracked(_ANCHOR_WEIGHTS, "Tuning for yield"):
        cost = cost_with(weight)
        vector, _ = descend(shape, vector, model, cost, stiffness=0.5, iterations=iterations)
        tuned = polished(goal, shape, vector, ports, model, cost, stiffness=2.0, iterations=10)
        powers = expectations(class_effects(tuned.columns, ports.readout), states)
        if (
            not tuned.breaches
            and tuned.score.agreement >= LEAST_AGREEMENT
            and np.mean(powers.argmax(axis=1) == labels) >= _LEAST_ROW_AGREEMENT
        ):
            return tuned if mislabelled(tuned.vector) < before else None
        iterations = _ITERATIONS // 3
    return None


def _costs(
    found: Candidate, goal: Goal, target: Measurement, rng: np.random.Generator
) -> tuple[_CrossEntropy, _CrossEntropy]:
    """The cost of the sampled builds, and the one that anchors the nominal chip."""
    states, readout = goal.fitting_states, found.ports.readout
    logits = target.gain * expectations(target.effects, states)
    ranked = np.sort(logits, axis=1)
    leads, gain = ranked[:, -1] - ranked[:, -2], target.gain / found.score.scale

    # States near a tie decide the yield, so they are sampled more often and weighted less.
    chance = 1 / (1 + (leads / 6) ** 2)
    chance = np.minimum(1, _STATES * chance / chance.sum())
    kept = rng.random(len(states)) < chance
    weights = 1 / chance[kept]
    spread = _CrossEntropy(
        states[kept], softmax(2 * logits[kept], axis=1), weights / weights.sum(), gain, readout
    )

    close = np.argsort(leads)[:_ANCHOR_STATES]
    wanted = softmax(2 * _ANCHOR_SHARPNESS * logits[close], axis=1)
    weights = np.full(len(close), 1 / len(states))
    return spread, _CrossEntropy(states[close], wanted, weights, _ANCHOR_SHARPNESS * gain, readout)
