"""Finding the smallest array that meets an objective: first its guides, then its length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from photonic_qcn.chip.device import percent_rounded_down
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.parallel import tracked
from photonic_qcn.synthesis.objective import Objective, Ports, Score, assign_ports, ideal_score
from photonic_qcn.synthesis.shape import POLISH_FINENESS, Shape, Term, descend
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.geometry import Geometry, bound_violations
from photonic_qcn.waveguides.platform import Platform

# On states left out of the fit. What is left of 1% is for the coupling model's own error.
_LEAST_AGREEMENT = {"powers": 0.995, "effects": 0.998}
_LEAST_ROW_AGREEMENT = 0.99
_LARGEST_EFFECTS_RESIDUAL = 0.001  # a tenth of the 0.01 in class power that a chip is held to
# One more guide, or one more step in length, must win this share of the labels to be worth it.
_PRICE = 0.001
_LENGTH_STEP, _LENGTH_STEPS = 1.18, 6  # up to 2.3 times the shortest; then guides are added
# A descent has stalled when two windows of iterations in a row each keep this share of its cost.
_STALL_WINDOW, _STALL_SHARE = 50, 0.97


@dataclass(frozen=True)
class Candidate:
    """An optimised array, scored exactly on its drawn walls."""

    shape: Shape
    vector: Real
    ports: Ports
    geometry: Geometry
    columns: Complex  # (N, L)
    score: Score
    violations: list[str]

    def meets(self, objective: Objective) -> bool:
        return not self.violations and not unmet_criteria(objective, self.score)


def unmet_criteria(objective: Objective, score: Score) -> list[str]:
    """In words, each thing that an array with this score reaches too little of."""
    unmet = []
    if objective.kind == "effects" and score.residual > _LARGEST_EFFECTS_RESIDUAL:
        unmet.append(
            f"a residual of {score.residual:.3g} in class power "
            f"(at most {_LARGEST_EFFECTS_RESIDUAL:g} allowed)"
        )
    for share, least, cases in (
        (score.agreement, _LEAST_AGREEMENT[objective.kind], "simulated states"),
        (score.row_agreement, _LEAST_ROW_AGREEMENT, "the given rows"),
    ):
        if share is not None and share < least:
            unmet.append(
                f"the model's label on {percent_rounded_down(share)} of {cases} "
                f"({least:.1%} needed)"
            )
    return unmet


def _is_acceptable(objective: Objective, score: Score) -> bool:
    return not unmet_criteria(objective, score)


def smallest_array(
    objective: Objective,
    platform: Platform,
    max_guides: int,
    max_length_um: float,
    rng: np.random.Generator,
    *,
    spare_guides: bool = False,
) -> Candidate:
    """The first good array on a ladder of sizes; if none is, an error that says what fell short.

    With `spare_guides` it starts a little higher, to leave freedom that tuning for yield can spend.
    """
    scales = Scales.of(platform)
    fewest, first, ideal = _guide_counts(objective, max_guides, rng)
    if spare_guides:
        useful = objective.guides_for_exact_match
        first = max(first, min(useful if useful <= first + 3 else fewest + 2, max_guides))
    sizes = _ladder(scales, first, max_guides, max_length_um, 1.1 if spare_guides else 1.0)

    tried: list[Candidate] = []
    best: Candidate | None = None
    for n_guides, length_um in tracked(sizes, "Designing the array"):
        if best and n_guides > best.ports.n_guides:
            break
        candidate = _optimise(objective, platform, scales, n_guides, length_um, rng)
        if not candidate.violations:
            tried.append(candidate)
        is_good = candidate.meets(objective)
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
    raise _no_fit(
        objective, nearest.score, size, _remedy_for_drawn_arrays(platform, reached_length_cap)
    )


def _ladder(
    scales: Scales, first: int, max_guides: int, max_length_um: float, stretch: float
) -> list[tuple[int, float]]:
    """Guide counts and lengths to try, in order."""
    counts = {min(first + extra, max_guides) for extra in (0, 1 + first // 12, 2 + first // 5)}
    factors = stretch * _LENGTH_STEP ** np.arange(_LENGTH_STEPS)
    sizes = set()
    for n_guides in counts:
        lengths_um = 10 * np.round(scales.shortest_um(n_guides) * factors / 10)
        sizes |= {(n_guides, float(um)) for um in lengths_um.clip(max=np.floor(max_length_um))}
    return sorted(sizes)


def _guide_counts(
    objective: Objective, max_guides: int, rng: np.random.Generator
) -> tuple[int, int, Score]:
    """On ideal N-ports: the fewest guides that do, where one more stops paying, and its score."""
    fewest, enough = (
        max(objective.n_inputs, objective.n_classes),
        objective.n_inputs * objective.n_classes,
    )
    scores: dict[int, Score] = {}
    best, best_cost = None, np.inf
    for n_guides in range(fewest, min(max_guides, enough) + 1):
        if _PRICE * n_guides >= best_cost:
            break
        score = scores[n_guides] = ideal_score(objective, n_guides, rng)
        cost = 1 - score.agreement + _PRICE * n_guides
        # A real array falls a little short of the ideal, so leave room if the cap allows.
        has_room = (
            score.agreement >= _LEAST_AGREEMENT[objective.kind] + _PRICE or n_guides == max_guides
        )
        if _is_acceptable(objective, score) and has_room and cost < best_cost:
            best, best_cost = n_guides, cost
    if best is None:
        best = max(
            scores, key=lambda n: (_is_acceptable(objective, scores[n]), scores[n].agreement)
        )
        if not _is_acceptable(objective, scores[best]):
            raise _no_fit(
                objective, scores[best], f"{best} guides of any length", "allow more guides"
            )
    return min(n for n in scores if _is_acceptable(objective, scores[n])), best, scores[best]


def _optimise(
    objective: Objective,
    platform: Platform,
    scales: Scales,
    n_guides: int,
    length_um: float,
    rng: np.random.Generator,
) -> Candidate:
    ports, _ = assign_ports(objective, n_guides)
    shape = Shape(platform, scales, n_guides, ports.input_guides, length_um)

    def cost(columns: Complex) -> tuple[float, Complex]:
        value, gradient = objective.distance(columns[0], ports.readout)
        return value, gradient[None]

    term, start = Term(CouplingModel(platform), cost, scales.step_um), shape.start(rng)
    # The limits are soft at first, so that the array can pass through them on its way.
    vector = descend(
        shape, start, [term], stiffness=0.01, iterations=60 * n_guides + 300, stop=_has_stalled
    )
    return polished(objective, shape, vector, ports, [term.finer(POLISH_FINENESS)])


def _has_stalled(costs: Sequence[float]) -> bool:
    if len(costs) % _STALL_WINDOW or len(costs) < 3 * _STALL_WINDOW:
        return False
    marks = costs[-1 - 2 * _STALL_WINDOW :: _STALL_WINDOW]
    return all(later > _STALL_SHARE * earlier for earlier, later in pairwise(marks))


def polished(
    objective: Objective,
    shape: Shape,
    vector: Real,
    ports: Ports,
    terms: Sequence[Term],
    *,
    stiffness: float = 0.1,
    iterations: int = 40,
) -> Candidate:
    """Descend a little further, holding the limits more firmly until the drawn walls keep them."""
    bounds, model = shape.platform.process.array, CouplingModel(shape.platform)
    for firmer in (1, 30, 1000):
        vector = descend(shape, vector, terms, stiffness=firmer * stiffness, iterations=iterations)
        geometry = shape.geometry(vector)
        slices = geometry.walls(bounds.vertex_pitch_um).slices()
        if not (violations := bound_violations(slices, bounds)):
            columns = model.transfer_matrices(slices, ports.input_guides)[0]
            break
    else:
        # The tables may not cover the drawn walls.
        columns = shape.columns(vector, model, terms[0].step_um)[0]
    return Candidate(
        shape=shape,
        vector=vector,
        ports=ports,
        geometry=geometry,
        columns=columns,
        score=objective.score(columns, ports.readout),
        violations=violations,
    )


def _no_fit(objective: Objective, score: Score, size: str, remedy: str) -> ValueError:
    easier_goal = (
        "give the training rows, which needs fewer guides"
        if objective.kind == "effects"
        else "train with fewer components"
    )
    return ValueError(
        f"the model does not fit the caps: {size} reach "
        f"{' and '.join(unmet_criteria(objective, score))}; {remedy}, or {easier_goal}"
    )


def _remedy_for_drawn_arrays(platform: Platform, reached_length_cap: bool) -> str:
    """An ideal N-port would do, so what is lacking is length or strength of coupling."""
    bounds = platform.process.array
    stronger = (
        f"couple the guides more strongly with a smaller min_gap_um (now {bounds.min_gap_um:g}) "
        f"or narrower guides (now {bounds.min_width_um:g} to {bounds.max_width_um:g} µm)"
    )
    return f"allow a longer array, {stronger}" if reached_length_cap else stronger
