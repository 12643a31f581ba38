"""Finding the smallest array that meets a goal: first its guides, then its length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from photonic_qcn.chip.device import percent_rounded_down
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.parallel import tracked
from photonic_qcn.synthesis.objective import Goal, Ports, Score, assign_ports, ideal_score
from photonic_qcn.synthesis.shape import Shape, Term, descend
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.geometry import Geometry, bound_violations
from photonic_qcn.waveguides.platform import Platform

# On states left out of the fit. What is left of 1% is for the coupling model's own error.
LEAST_AGREEMENT = {"powers": 0.995, "effects": 0.998}
LEAST_ROW_AGREEMENT = 0.99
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


def unmet_criteria(goal: Goal, score: Score) -> list[str]:
    """In words, each thing that an array with this score reaches too little of."""
    unmet = []
    if goal.kind == "effects" and score.residual > _LARGEST_EFFECTS_RESIDUAL:
        unmet.append(
            f"a residual of {score.residual:.3g} in class power "
            f"(at most {_LARGEST_EFFECTS_RESIDUAL:g} allowed)"
        )
    for share, least, cases in (
        (score.agreement, LEAST_AGREEMENT[goal.kind], "simulated states"),
        (score.row_agreement, LEAST_ROW_AGREEMENT, "the given rows"),
    ):
        if share is not None and share < least:
            unmet.append(
                f"the model's label on {percent_rounded_down(share)} of {cases} "
                f"({least:.1%} needed)"
            )
    return unmet


def is_acceptable(goal: Goal, score: Score) -> bool:
    return not unmet_criteria(goal, score)


def smallest_array(
    goal: Goal,
    platform: Platform,
    max_guides: int,
    max_length_um: float,
    rng: np.random.Generator,
    *,
    roomy: bool = False,
) -> Candidate:
    """The first good array on a ladder of sizes; if none is, an error that says what fell short.

    A `roomy` ladder starts a little higher, to leave freedom that tuning for yield can spend.
    """
    scales = Scales.of(platform)
    fewest, first, ideal = _guide_counts(goal, max_guides, rng)
    if roomy:
        # A guide carries two real dimensions of an effect, and guides beyond those add nothing.
        useful = goal.n_classes * (goal.n_inputs if goal.is_complex else (goal.n_inputs + 1) // 2)
        first = max(first, min(useful if useful <= first + 3 else fewest + 2, max_guides))
    sizes = _ladder(scales, first, max_guides, max_length_um, 1.1 if roomy else 1.0)

    tried: list[Candidate] = []
    best: Candidate | None = None
    for n_guides, length_um in tracked(sizes, "Designing the array"):
        if best and n_guides > best.ports.n_guides:
            break
        candidate = _optimise(goal, platform, scales, n_guides, length_um, rng)
        if not candidate.breaches:
            tried.append(candidate)
        is_good = not candidate.breaches and is_acceptable(goal, candidate.score)
        if best and not (is_good and candidate.score.agreement > best.score.agreement + _PRICE / 2):
            break  # the longer array gained little, so the shorter is the better chip
        best = candidate if is_good else None
        if best and best.score.agreement >= ideal.agreement - _PRICE:
            break
    if best:
        return best
    if not tried:
        raise ValueError(
            f"{sizes[0][0]} guides cannot fan in and out within {max_length_um:g} µm at the "
            "platform's least radius; allow a longer array"
        )
    nearest = max(tried, key=lambda c: c.score.agreement)
    size = f"{nearest.ports.n_guides} guides and {nearest.geometry.length_um:g} µm"
    reached_length_cap = sizes[-1][1] >= np.floor(max_length_um)
    raise _no_fit(goal, nearest.score, size, _remedy_for_drawn_arrays(platform, reached_length_cap))


def drawn(goal: Goal, shape: Shape, vector: Real, ports: Ports) -> Candidate:
    """Snap an array to the grid, check its limits, and score it with the exact solver."""
    geometry, bounds = shape.geometry(vector), shape.platform.process.array
    slices = geometry.walls(bounds.vertex_pitch_um).slices()
    model = CouplingModel(shape.platform)
    if faults := bound_violations(slices, bounds):
        columns = shape.columns(vector, model)[0]  # the tables may not cover these walls
    else:
        columns = model.transfer_matrices(slices, ports.input_guides)[0]
    return Candidate(
        shape, vector, ports, geometry, columns, goal.score(columns, ports.readout), faults
    )


def _ladder(
    scales: Scales, first: int, max_guides: int, max_length_um: float, stretch: float
) -> list[tuple[int, float]]:
    """Guide counts and lengths to try, in order."""
    counts = {min(first + extra, max_guides) for extra in (0, 1 + first // 12, 2 + first // 5)}
    factors = stretch * _LENGTH_STEP ** np.arange(_LENGTH_STEPS)
    return [
        (n_guides, float(length_um))
        for n_guides in sorted(counts)
        for length_um in np.unique(
            np.minimum(
                10 * np.round(scales.shortest_um(n_guides) * factors / 10), np.floor(max_length_um)
            )
        )
    ]


def _guide_counts(goal: Goal, max_guides: int, rng: np.random.Generator) -> tuple[int, int, Score]:
    """On ideal N-ports: the fewest guides that do, where one more stops paying, and its score."""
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
        best = max(scores, key=lambda n: (is_acceptable(goal, scores[n]), scores[n].agreement))
        if not is_acceptable(goal, scores[best]):
            raise _no_fit(goal, scores[best], f"{best} guides of any length", "allow more guides")
    return min(n for n in scores if is_acceptable(goal, scores[n])), best, scores[best]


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
    values = [np.inf]

    def cost(columns: Complex) -> tuple[float, Complex]:
        value, gradient = goal.distance(columns[0], ports.readout)
        return value, gradient[None]

    def stalled(value: float) -> bool:
        values.append(value)
        return all(later > 0.97 * earlier for earlier, later in pairwise(values[-3:]))

    terms = [(CouplingModel(platform), cost)]
    vector = descend(
        shape,
        shape.start(rng),
        terms,
        stiffness=0.01,
        iterations=60 * n_guides + 300,
        finished=stalled,
    )
    shape.refine(scales.step_um / 2.5)
    return polished(goal, shape, vector, ports, terms)


def polished(
    goal: Goal,
    shape: Shape,
    vector: Real,
    ports: Ports,
    terms: Sequence[Term],
    *,
    stiffness: float = 0.1,
    iterations: int = 40,
) -> Candidate:
    """Descend a little further, holding the limits more firmly until the drawn walls keep them."""
    for firmer in (1, 30, 1000):
        vector = descend(shape, vector, terms, stiffness=firmer * stiffness, iterations=iterations)
        if not (candidate := drawn(goal, shape, vector, ports)).breaches:
            break
    return candidate


def _no_fit(goal: Goal, score: Score, size: str, remedy: str) -> ValueError:
    easier_goal = (
        "give the training rows, which needs fewer guides"
        if goal.kind == "effects"
        else "train with fewer components"
    )
    return ValueError(
        f"the model does not fit the caps: {size} reach "
        f"{' and '.join(unmet_criteria(goal, score))}; {remedy}, or {easier_goal}"
    )


def _remedy_for_drawn_arrays(platform: Platform, reached_length_cap: bool) -> str:
    """An ideal N-port would do, so what is lacking is length or strength of coupling."""
    bounds = platform.process.array
    stronger = (
        f"couple the guides more strongly with a smaller min_gap_um (now {bounds.min_gap_um:g}) "
        f"or narrower guides (now {bounds.min_width_um:g} to {bounds.max_width_um:g} µm)"
    )
    return f"allow a longer array, {stronger}" if reached_length_cap else stronger
