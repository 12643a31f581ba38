"""Where the fit of a heater die starts, as its heaters' offsets are not known at all.

The search takes the array and the detectors as one free matrix, so it needs neither the right build
nor the outputs in the right order. It only has to come near: the engine does the fitting.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from photonic_qcn.calibration.forward.launch import tree_derivatives
from photonic_qcn.chip.input_stage import InputStage, leaf_products, mzi_tree, tree_amplitudes
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.optimise import minimise

_EFFICIENCIES = np.geomspace(0.4, 5, 60)  # tried, as multiples of the stage's own
_CLEAN_MISFIT = 0.06  # a guess this good needs no second opinion
_DEAD = 0.25  # of the typical heater's efficiency
_STEPS = 300


@dataclass(frozen=True)
class Guess:
    """A stage, and a matrix (N, L) from its inputs to the detectors, that come near some readings.

    Attributes:
        misfits: (S,) the length of each row's error in the outputs' amplitudes, of unit norm.
        dead: The heaters that have next to no effect.
    """

    stage: InputStage
    matrix: Complex
    misfits: Real
    dead: list[str]

    @property
    def misfit(self) -> float:
        return float(np.sqrt(np.mean(self.misfits**2)))


def guess_stage(
    stage: InputStage,
    design: Complex,
    powers_mw: Real,
    outputs: Real,
    rng: np.random.Generator,
    attempts: int = 16,
) -> Guess:
    """The best of a few descents, for heater powers (S, H) and outputs (S, N) with NaN for none.

    `design` (N, L) is the drawn array's transfer matrix.
    """
    problem, found = FreeArray(stage, design, powers_mw, outputs), []
    for attempt in range(attempts):
        # Later attempts start from some of the rows, to fall into other local minima.
        rows = rng.random(len(outputs)) < (0.7 if attempt else 1)
        start = problem.first_guess(rows)
        # An array far from its design can make an MZI look half a turn out.
        if attempt > 1:
            start[rng.integers(stage.n_inputs - 1)] += np.pi
        found.append(problem.descend(start, heaters_first=attempt == 0 or attempt % 4 == 3))
        found.sort(key=problem.misfit)
        best, *others = map(problem.misfit, found[:2])
        if best < _CLEAN_MISFIT or (others and others[0] < 1.01 * best < 3 * _CLEAN_MISFIT):
            break
    if best > _CLEAN_MISFIT:
        found.append(problem.descend(problem.with_one_heater_dead(found[0])))
    return problem.guess(min(found, key=problem.misfit))


class FreeArray:
    """The search's problem. The lanes' offsets are the phases of the matrix's columns.

    Its parameters are each heater's phase at its mean power, where that does not depend on the
    efficiency; the efficiencies; one angle for all splitters; one curvature; and the matrix, with
    its columns by lane.
    """

    def __init__(self, stage: InputStage, design: Complex, powers_mw: Real, outputs: Real) -> None:
        self.stage, self.design = stage, design[:, np.argsort(stage.lanes)]
        self.expected = np.pi * powers_mw / stage.pi_power_mw
        self.drives = self.expected - self.expected.mean(axis=0)
        # The square, less the straight line that is nearest to it.
        self.line = np.polyfit(self.expected.ravel(), self.expected.ravel() ** 2, 1)
        self.bends = (self.expected**2 - np.polyval(self.line, self.expected)) / (2 * np.pi)
        self.seen, light = np.isfinite(outputs), np.nan_to_num(outputs).clip(0)
        self.amplitudes = np.sqrt(light / light.sum(axis=1, keepdims=True).clip(1e-300))
        self.n_heaters, self.tree = len(stage.heaters), mzi_tree(stage.n_inputs)

    def first_guess(self, rows: np.ndarray) -> Real:
        """Random lane phases wash interference out, so the MZIs can be read one by one."""
        drives, shares = self.drives[rows], self.amplitudes[rows] ** 2
        splitter_rad = np.mean(self.stage.splitter_rad, keepdims=True).ravel()
        efficiency = _common_efficiency(drives[:, : min(len(self.tree), 3)], shares)
        turns, typical = efficiency * drives, np.abs(self.design) ** 2
        lanes = leaf_products(*np.full((2, 1, len(self.tree)), 0.5))
        scale = np.sqrt((shares.mean(axis=0) + 1e-6) / (lanes @ typical.T + 1e-6)[0])
        array = scale[:, None] * self.design
        patterns, phases = np.abs(array.T) ** 2, np.zeros(self.n_heaters)

        lanes = np.repeat(lanes, len(drives), axis=0)
        excess = shares - lanes @ patterns
        for k, (low, middle, high, _) in enumerate(self.tree):
            signed = lanes[:, low:high] * np.where(np.arange(low, high) < middle, -1, 1)
            swing = signed @ patterns[low:high]  # what cos(arm phase) multiplies
            phases[k] = np.angle(np.sum(swing * excess, axis=1) @ np.exp(-1j * turns[:, k]))
            cosine = np.cos(phases[k] + turns[:, k])[:, None]
            lanes[:, low:high] += signed * cosine
            excess -= swing * cosine

        # What is left is interference: a rank-one matrix of the lanes' phase differences.
        fields = tree_amplitudes(phases + turns, splitter_rad)
        beats = sum(
            np.outer(row.conj(), row) * ((fields.conj().T * left) @ fields)
            for row, left in zip(array, excess.T, strict=True)
        )
        beats = beats - np.diag(np.diag(beats))
        phases[len(self.tree) :] = np.angle(np.linalg.eigh(beats)[1][:, -1])
        flat = np.ascontiguousarray(array).view(float).ravel()
        return np.r_[phases, np.full(len(phases), efficiency), splitter_rad, 0, flat]

    def descend(self, start: Real, *, heaters_first: bool = True) -> Real:
        """Moving the heaters alone at first keeps the array from making up for a wrong one."""
        count = 2 * self.n_heaters + 2

        def heaters_only(part: Real) -> tuple[float, Real]:
            value, gradient = self.cost(np.r_[part, start[count:]])
            return value, gradient[:count]

        if heaters_first:
            part = minimise(heaters_only, start[:count], _STEPS, ftol=1e-4).parameters
            start = np.r_[part, start[count:]]
        return minimise(self.cost, start, _STEPS, ftol=1e-5).parameters

    def with_one_heater_dead(self, flat: Real) -> Real:
        """A start near a poor fit, without the heater whose loss improves it most."""
        trials = []
        for heater, phase in product(range(self.n_heaters), np.arange(4) * np.pi / 2):
            trials.append(trial := flat.copy())
            trial[[heater, self.n_heaters + heater]] = phase, 0
        return min(trials, key=self.misfit)

    def misfit(self, flat: Real) -> float:
        return float(np.sqrt(np.sum(self._solved(flat)[-1] ** 2) / len(self.drives)))

    def cost(self, flat: Real) -> tuple[float, Real]:
        """The logarithm of the sum of squared errors, and its gradient."""
        _, efficiencies, angles, curvature, array = self._unpacked(flat)
        phases, fields, outputs, errors = self._solved(flat)
        value, sizes = np.sum(errors**2) + 1e-12, np.abs(outputs) + 1e-12
        norms = np.linalg.norm(sizes, axis=1, keepdims=True)
        along = np.sum(errors * sizes, axis=1, keepdims=True) / norms**2
        by_output = 2 * (errors / sizes - along) / norms * outputs / value
        by_log_field = ((by_output.conj() @ array) * fields)[:, None]
        by_phase, by_splitter = (
            (by_log_field @ one)[:, 0].real for one in tree_derivatives(phases, angles)
        )
        gradient = np.r_[
            by_phase.sum(axis=0),
            np.sum(by_phase * (self.drives + curvature * self.bends), axis=0),
            by_splitter.sum(),
            np.sum(by_phase * efficiencies * self.bends),
            (by_output.T @ fields.conj()).view(float).ravel(),
        ]
        return float(np.log(value)), gradient

    def guess(self, flat: Real) -> Guess:
        """The parameters as a stage, whose curvature is about zero power."""
        phases, efficiencies, angles, curvature, array = self._unpacked(flat)
        typical, (slope, level) = np.median(efficiencies), curvature * self.line / (2 * np.pi)
        is_dead = efficiencies < _DEAD * typical
        slopes = (efficiencies * (1 - slope)).clip(1e-3)
        stage = self.stage.replace(
            offsets_rad=phases - efficiencies * (self.expected.mean(axis=0) + level),
            pi_power_mw=self.stage.pi_power_mw / slopes,
            splitter_rad=angles,
            curvature=(float(curvature * typical / (2 * np.median(slopes) ** 2)), 0),
            crosstalk=None,
            ground_share=0,
        )
        misfits = np.linalg.norm(self._solved(flat)[-1], axis=1)
        dead = np.array(stage.heaters)[is_dead].tolist()
        return Guess(stage, array[:, stage.lanes], misfits, dead)

    def _unpacked(self, flat: Real) -> tuple[Real, Real, Real, float, Complex]:
        phases, efficiencies, shared, array = np.split(
            flat, np.cumsum([self.n_heaters, self.n_heaters, 2])
        )
        angles = np.full((len(self.tree), 2), shared[0])
        matrix = array.copy().view(complex).reshape(self.design.shape)
        return phases, efficiencies, angles, float(shared[1]), matrix

    def _solved(self, flat: Real) -> tuple[Real, Complex, Complex, Real]:
        """Each row's phases, lane fields, output fields, and errors in the outputs' amplitudes."""
        phases, efficiencies, angles, curvature, array = self._unpacked(flat)
        phases = phases + efficiencies * (self.drives + curvature * self.bends)
        fields = tree_amplitudes(phases, angles)
        outputs = fields @ array.T * self.seen
        sizes = np.abs(outputs) + 1e-12
        errors = sizes / np.linalg.norm(sizes, axis=1, keepdims=True) - self.amplitudes
        return phases, fields, outputs, errors


def _common_efficiency(drives: Real, shares: Real) -> float:
    """The frequency at which the outputs follow the first MZIs' heaters."""

    def unexplained(efficiency: float) -> float:
        turns = efficiency * drives
        basis = np.c_[np.ones(len(drives)), np.cos(turns), np.sin(turns)]
        return float(np.sum((basis @ np.linalg.lstsq(basis, shares)[0] - shares) ** 2))

    return float(min(_EFFICIENCIES, key=unexplained))
