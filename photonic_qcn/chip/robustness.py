"""Design for yield: reshaping a finished array so that mis-built copies still classify.

The cost is the cross-entropy of sampled builds against the model's own softened labels. True
labels play no part: tuning toward them would change the nominal chip's labels.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from photonic_qcn.chip.coupling import CouplingModel
from photonic_qcn.chip.matching import Goal, class_effects, columns_gradient
from photonic_qcn.chip.process import Variation
from photonic_qcn.chip.search import Candidate, polished
from photonic_qcn.chip.shaping import descend
from photonic_qcn.chip.variation import BuildSampler
from photonic_qcn.files.progress import tracked
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.solver.arrays import Complex, Numbers, Real, expectations, projectors

LEAST_AGREEMENT = 0.994  # of the nominal chip with the model, on states left out of the fit
_LEAST_ROW_AGREEMENT = 0.99
_STATES, _ANCHOR_STATES = 1500, 5000
_GAIN = 25.0  # on class powers: a lead of 4% of the light counts as safe
_ANCHOR_SHARPNESS = 8  # the nominal chip is judged almost on its labels alone
_STAGES = ((1.2, 180), (5.0, 60), (20.0, 60))  # the anchor's weight, and iterations
_TEST_BUILDS = 200


class _CrossEntropy:
    """Weighted cross-entropy of softmax(gain · class powers) against wanted shares (S, C)."""

    def __init__(self, states: Numbers, wanted: Real, weights: Real, gain: float) -> None:
        self._projectors = projectors(states)
        self._wanted, self._weights = np.ascontiguousarray(wanted.T), weights
        self._gain = gain

    def _logits(self, columns: Complex, readout: Real, gain: float) -> Real:
        """(B, C, S)."""
        effects = gain * class_effects(columns, readout)
        flat = (effects if np.iscomplexobj(self._projectors) else effects.real).reshape(
            -1, self._projectors.shape[1]
        )
        return (flat.conj() @ self._projectors.T).real.reshape(*effects.shape[:2], -1)

    def __call__(self, columns: Complex, readout: Real) -> tuple[float, Complex]:
        """The mean over builds (B, N, L), and its gradient."""
        gain = self._gain
        logits, weights = self._logits(columns, readout, gain), self._weights / len(columns)
        logits -= logits.max(axis=1, keepdims=True)
        shares = np.exp(logits)
        totals = shares.sum(axis=1)
        value = (np.log(totals) - np.einsum("cs,bcs->bs", self._wanted, logits)).sum(
            axis=0
        ) @ weights
        shares /= totals[:, None]
        shares -= self._wanted
        shares *= gain * weights
        inputs = columns.shape[2]
        slopes = (shares.reshape(-1, len(weights)) @ self._projectors).reshape(
            len(columns), -1, inputs, inputs
        )
        return float(value), columns_gradient(columns, readout, slopes)

    def mislabelled(self, columns: Complex, readout: Real) -> float:
        """Mean weight of the states whose label is not the wanted one."""
        wrong = self._logits(columns, readout, 1).argmax(axis=1) != self._wanted.argmax(axis=0)
        return float(wrong.mean(axis=0) @ self._weights)


def tuned_for_yield(
    starts: Sequence[Candidate],
    goal: Goal,
    target: Measurement,
    rows: Numbers,
    variation: Variation,
    rng: np.random.Generator,
) -> Candidate | None:
    """The first start that, once tuned, keeps the model's labels and beats the last start."""
    states, labels = target.encoding.encode(rows), target.scores(rows).argmax(axis=1)
    spread, anchor = _costs(goal, target, starts[-1].score.scale, rng)

    def keeps_labels(tuned: Candidate) -> bool:
        powers = expectations(class_effects(tuned.columns, tuned.ports.readout), states)
        on_rows = np.mean(powers.argmax(axis=1) == labels) >= _LEAST_ROW_AGREEMENT
        return bool(on_rows and not tuned.breaches and tuned.score.agreement >= LEAST_AGREEMENT)

    def mislabelled(array: Candidate) -> float:
        fresh = _sampler(array, variation).draw(_TEST_BUILDS, rng)[0]
        columns = array.shape.columns(array.vector, CouplingModel(array.shape.platform, fresh))
        return spread.mislabelled(columns, array.ports.readout)

    untuned = mislabelled(starts[-1])
    for start in starts:
        tuned = next(
            filter(keeps_labels, _tunings(start, goal, spread, anchor, variation, rng)), None
        )
        if tuned and mislabelled(tuned) < untuned:
            return tuned
    return None


def _sampler(array: Candidate, variation: Variation) -> BuildSampler:
    """Builds on the coarse slices, to which the array's shape is set as well."""
    shape = array.shape
    shape.refine(shape.scales.step_um)
    return BuildSampler(shape.platform, variation, array.geometry.slices(shape.scales.step_um))


def _tunings(
    start: Candidate,
    goal: Goal,
    spread: _CrossEntropy,
    anchor: _CrossEntropy,
    variation: Variation,
    rng: np.random.Generator,
) -> Iterator[Candidate]:
    """The array tuned under an ever heavier anchor."""
    shape, ports, vector = start.shape, start.ports, start.vector
    pairs = int(np.clip(ports.n_guides + 2, 12, 16))
    model = CouplingModel(shape.platform, _sampler(start, variation).balanced(pairs, rng))

    def cost(weight: float, columns: Complex) -> tuple[float, Complex]:
        held, held_gradient = anchor(columns[:1], ports.readout)
        value, gradient = spread(columns[1:], ports.readout)
        return value + weight * held, np.concatenate([weight * held_gradient, gradient])

    for weight, iterations in tracked(_STAGES, "Tuning for yield"):
        weighted = partial(cost, weight)
        vector, _ = descend(shape, vector, model, weighted, stiffness=0.5, iterations=iterations)
        yield polished(goal, shape, vector, ports, model, weighted, stiffness=2.0, iterations=10)


def _costs(
    goal: Goal, target: Measurement, scale: float, rng: np.random.Generator
) -> tuple[_CrossEntropy, _CrossEntropy]:
    """The cost of the sampled builds, and the one that anchors the nominal chip."""
    states = goal.fitting_states
    logits = _GAIN * scale * expectations(target.effects, states)
    ranked = np.sort(logits, axis=1)
    leads = ranked[:, -1] - ranked[:, -2]

    # States near a tie decide the yield, so they are sampled more often and weighted less.
    chance = 1 / (1 + (leads / 6) ** 2)
    chance = np.minimum(1, _STATES * chance / chance.sum())
    kept = rng.random(len(states)) < chance
    weights = 1 / chance[kept]
    spread = _CrossEntropy(
        states[kept], softmax(2 * logits[kept], axis=1), weights / weights.sum(), _GAIN
    )

    close = np.argsort(leads)[:_ANCHOR_STATES]
    wanted = softmax(2 * _ANCHOR_SHARPNESS * logits[close], axis=1)
    weights = np.full(len(close), 1 / len(states))
    return spread, _CrossEntropy(states[close], wanted, weights, _ANCHOR_SHARPNESS * _GAIN)
