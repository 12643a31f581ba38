"""Finding the smallest array that meets a goal: first its guides, then its length."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from photonic_qcn.chip.coupling import CouplingModel
from photonic_qcn.chip.geometry import Geometry
from photonic_qcn.chip.limits import breaches
from photonic_qcn.chip.matching import Goal, Score
from photonic_qcn.chip.platform import Platform
from photonic_qcn.chip.ports import Ports, assign_ports, ideal_score
from photonic_qcn.chip.scales import Scales
from photonic_qcn.chip.shaping import ColumnCost, Shape, descend
from photonic_qcn.files.progress import tracked
from photonic_qcn.solver.arrays import Complex, Real

# On states left out of the fit. What is left of 1% is for the coupling model's own error.
LEAST_AGREEMENT = {"powers": 0.995, "effects": 0.998}
_LARGEST_EFFECTS_RESIDUAL = 0.001
# One more guide, or one more step in length, must win this share of the labels to be worth it.
_PRICE = 0.001
_LENGTH_STEP, _LENGTH_STEPS = 1.18, 6


@dataclass(frozen=True)
class Candidate:
    """An optimised array, scored exactly on its drawn walls."""

    shape: Shape
    vector: Real
    ports: Ports
    geometry: Geometry
    columns: Complex  # (N, L)
    score: Score
    breaches: list[str]


def is_acceptable(goal: Goal, score: Score) -> bool:
    exact_enough = goal.kind == "powers" or score.residual <= _LARGEST_EFFECTS_RESIDUAL
    return exact_enough and score.agreement >= LEAST_AGREEMENT[goal.kind]


def smallest_array(
    goal: Goal, platform: Platform, max_guides: int, max_length_um: float, rng: np.random.Generator
) -> Candidate:
    """The first acceptable array on a ladder of sizes; an error with the residual if none is."""
    scales = Scales.of(platform)
    tried: list[Candidate] = []
    sizes = list(_sizes(goal, scales, max_guides, max_length_um, rng))
    for n_guides, length_um, ideal in tracked(sizes, "Designing the array"):
        best = max(tried, key=lambda c: c.score.agreement, default=None)
        if best and is_acceptable(goal, best.score) and n_guides > best.ports.n_guides:
            break
        candidate = _optimise(goal, platform, scales, n_guides, length_um, rng)
        if candidate.breaches:
            continue
        tried.append(candidate)
        if _is_near_ideal(goal, candidate.score, ideal):
            return candidate
        # A longer array that gained little: the shorter one is the better chip.
        if (
            best
            and is_acceptable(goal, best.score)
            and candidate.score.agreement < best.score.agreement + _PRICE / 2
        ):
            break
    if acceptable := [c for c in tried if is_acceptable(goal, c.score)]:
        most = max(c.score.agreement for c in acceptable)
        return next(c for c in acceptable if c.score.agreement >= most - _PRICE / 2)
    if not tried:
        raise ValueError(
            f"{sizes[0][0]} guides cannot fan in and out within {max_length_um:g} µm at the "
            "platform's least radius; allow a longer array"
        )
    best = max(tried, key=lambda c: c.score.agreement)
    size = f"{best.ports.n_guides} guides and {best.geometry.length_um:g} µm"
    raise _no_fit(goal, best.score, size)


def roomier_array(
    goal: Goal, found: Candidate, max_guides: int, max_length_um: float, rng: np.random.Generator
) -> Candidate:
    """A slightly larger array than `found`, whose spare freedom tuning for yield can spend."""
    # A guide carries two real dimensions of an effect, and guides beyond those add nothing.
    useful = goal.n_classes * (goal.n_inputs if goal.is_complex else (goal.n_inputs + 1) // 2)
    fewest = found.ports.n_guides
    n_guides = max(fewest, min(useful if useful <= fewest + 3 else fewest + 2, max_guides))
    shape = found.shape
    length_um = max(shape.length_um, 10 * round(0.11 * shape.scales.shortest_um(n_guides)))
    length_um = float(min(length_um, np.floor(max_length_um)))
    return _optimise(goal, shape.platform, shape.scales, n_guides, length_um, rng)


def drawn(goal: Goal, shape: Shape, vector: Real, ports: Ports) -> Candidate:
    """Snap an array to the grid, check its limits, and score it with the exact solver."""
    geometry, bounds = shape.geometry(vector), shape.platform.process.array
    slices = geometry.walls(bounds.vertex_pitch_um).slices()
    model = CouplingModel(shape.platform)
    if faults := breaches(slices, bounds):
        columns = shape.columns(vector, model)[0]  # the tables may not cover these walls
    else:
        columns = model.transfer_matrices(slices, ports.input_guides)[0]
    return Candidate(
        shape, vector, ports, geometry, columns, goal.score(columns, ports.readout), faults
    )


def _sizes(
    goal: Goal, scales: Scales, max_guides: int, max_length_um: float, rng: np.random.Generator
) -> Iterator[tuple[int, float, Score]]:
    """Guide counts and lengths to try, in order, with the best score that each count allows."""
    first, ideal = _fewest_guides(goal, max_guides, rng)
    more = {min(first + extra, max_guides) for extra in (0, 1 + first // 12, 2 + first // 5)}
    for n_guides in sorted(more):
        if n_guides > first:
            ideal = max(ideal, ideal_score(goal, n_guides, rng), key=lambda s: s.agreement)
        lengths = 10 * np.ceil(
            scales.shortest_um(n_guides) * _LENGTH_STEP ** np.arange(_LENGTH_STEPS) / 10
        )
        for length_um in np.unique(np.minimum(lengths, np.floor(max_length_um))):
            yield n_guides, float(length_um), ideal


def _fewest_guides(goal: Goal, max_guides: int, rng: np.random.Generator) -> tuple[int, Score]:
    """The guide count at which another guide stops paying, judged on ideal lossless N-ports."""
    fewest, enough = max(goal.n_inputs, goal.n_classes), goal.n_inputs * goal.n_classes
    scores: dict[int, Score] = {}
    best, best_cost = None, np.inf
    for n_guides in range(fewest, min(max_guides, enough) + 1):
        if _PRICE * n_guides >= best_cost:
            break
        score = scores[n_guides] = ideal_score(goal, n_guides, rng)
        cost = 1 - score.agreement + _PRICE * n_guides
        # A real array falls a little short of the ideal, so leave room if the cap allows.
        has_room = score.agreement >= LEAST_AGREEMENT[goal.kind] + _PRICE or n_guides == max_guides
        if is_acceptable(goal, score) and has_room and cost < best_cost:
            best, best_cost = n_guides, cost
    if best is None:
        best = max(scores, key=lambda n: scores[n].agreement)
        if not is_acceptable(goal, scores[best]):
            raise _no_fit(goal, scores[best], f"{best} guides of any length")
    return best, scores[best]


def _is_near_ideal(goal: Goal, score: Score, ideal: Score) -> bool:
    return is_acceptable(goal, score) and score.agreement >= ideal.agreement - _PRICE


def _optimise(
    goal: Goal,
    platform: Platform,
    scales: Scales,
    n_guides: int,
    length_um: float,
    rng: np.random.Generator,
) -> Candidate:
    ports, _ = assign_ports(goal, n_guides)
    shape = Shape(platform, scales, n_guides, ports.input_guides, length_um)
    model, values = CouplingModel(platform), [np.inf]

    def cost(columns: Complex) -> tuple[float, Complex]:
        value, gradient = goal.distance(columns[0], ports.readout)
        return value, gradient[None]

    def stalled(_: Real, value: float) -> bool:
        values.append(value)
        return all(later > 0.97 * earlier for earlier, later in pairwise(values[-3:]))

    vector, _ = descend(
        shape,
        shape.start(rng),
        model,
        cost,
        stiffness=0.01,
        iterations=60 * n_guides + 300,
        finished=stalled,
    )
    shape.refine(scales.step_um / 2.5)
    return polished(goal, shape, vector, ports, model, cost)


def polished(
    goal: Goal,
    shape: Shape,
    vector: Real,
    ports: Ports,
    model: CouplingModel,
    cost: ColumnCost,
    *,
    stiffness: float = 0.1,
    iterations: int = 40,
) -> Candidate:
    """Descend a little further, holding the limits more firmly until the drawn walls keep them."""
    for firmer in (1, 30, 1000):
        vector, _ = descend(
            shape, vector, model, cost, stiffness=firmer * stiffness, iterations=iterations
        )
        if not (candidate := drawn(goal, shape, vector, ports)).breaches:
            break
    return candidate


def _no_fit(goal: Goal, score: Score, size: str) -> ValueError:
    remedy = (
        "give the training rows, which needs fewer guides"
        if goal.kind == "effects"
        else "train with fewer components"
    )
    return ValueError(
        f"the model does not fit the caps: {size} reach a residual of {score.residual:.2g} in "
        f"class power and the model's label on {score.agreement:.1%} of states "
        f"({LEAST_AGREEMENT[goal.kind]:.1%} needed); allow more guides or length, or {remedy}"
    )
