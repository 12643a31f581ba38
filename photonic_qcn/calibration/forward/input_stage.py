"""The least-squares problem of heater calibration: a first guess, its gradient, and its gauge."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from photonic_qcn.chip.input_stage import leaf_products, mzi_amplitudes, mzi_tree, tree_amplitudes
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.optimise import minimise

_EFFICIENCIES = np.geomspace(0.4, 5, 60)  # tried, as multiples of the stage's own


@dataclass(frozen=True)
class StageFit:
    """`phases_rad` are at the probes' mean powers, where they do not depend on the efficiencies."""

    phases_rad: Real
    efficiencies: Real
    splitter_rad: float
    output_gains: Real
    residual: float
    overlap: float
    parameters: Real
    is_in_order: bool  # whether each lane's light looks most like its own input's


@dataclass(frozen=True)
class ProbedStage:
    """Heater drives (S, 2L − 1) in expected radians, amplitudes (S, N), and the design (N, L)."""

    drives: Real
    amplitudes: Real
    design: Complex

    def first_guess(self, rows: np.ndarray, splitter_rad: float) -> Real:
        """Random lane phases wash interference out, so the MZIs can be read one by one."""
        drives, shares = self.drives[rows], self.amplitudes[rows] ** 2
        tree = mzi_tree(self.design.shape[1])
        efficiency = _common_efficiency(drives[:, : min(len(tree), 3)], shares)
        turns, typical = efficiency * drives, np.abs(self.design) ** 2
        lanes = leaf_products(*np.full((2, 1, len(tree)), 0.5))
        scale = np.sqrt((shares.mean(axis=0) + 1e-6) / (lanes @ typical.T + 1e-6)[0])
        array = scale[:, None] * self.design
        patterns, phases = np.abs(array.T) ** 2, np.zeros(drives.shape[1])

        lanes = np.repeat(lanes, len(drives), axis=0)
        excess = shares - lanes @ patterns
        for k, (low, middle, high, _) in enumerate(tree):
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
        phases[len(tree) :] = np.angle(np.linalg.eigh(beats)[1][:, -1])
        flat = np.ascontiguousarray(array).view(float).ravel()
        return np.r_[phases, np.full(len(phases), efficiency), splitter_rad, flat]

    def refined(self, start: Real) -> StageFit:
        """First the heaters alone, so that the array cannot make up for a wrong one; then both."""
        count = 2 * self.drives.shape[1] + 1

        def heaters_only(part: Real) -> tuple[float, Real]:
            value, gradient = self._cost(np.r_[part, start[count:]])
            return value, gradient[:count]

        part = minimise(heaters_only, start[:count], 400, ftol=1e-7).parameters
        start = np.r_[part, start[count:]]
        best = minimise(self._cost, start, 400, ftol=1e-7)
        phases, efficiencies, splitter, array = self._unpacked(best.parameters)

        gains = self._output_gains(array)
        array = array / np.sqrt(gains)[:, None]
        left, _, right = np.linalg.svd(self.design.conj() * array, full_matrices=False)
        turn_rows, turn_lanes = np.angle(left[:, 0]), np.angle(right[0])
        overlaps = np.abs(self.design.conj().T @ (array * np.exp(-1j * turn_rows)[:, None]))
        return StageFit(
            phases + np.r_[np.zeros(len(turn_lanes) - 1), turn_lanes],
            efficiencies,
            splitter,
            gains / gains.mean(),
            residual=float(np.sqrt(np.exp(best.cost))),
            overlap=float(overlaps.trace() / np.linalg.norm(array) / np.linalg.norm(self.design)),
            parameters=best.parameters,
            is_in_order=bool((overlaps.argmax(axis=0) == np.arange(len(overlaps))).all()),
        )

    def with_one_heater_dead(self, fit: StageFit) -> Real:
        """A start near a poor fit, without the heater whose loss improves it most."""
        count, trials = self.drives.shape[1], []
        for heater, phase in product(range(count), np.arange(4) * np.pi / 2):
            trials.append(trial := fit.parameters.copy())
            trial[[heater, count + heater]] = phase, 0
        return min(trials, key=lambda trial: self._cost(trial)[0])

    def _unpacked(self, flat: Real) -> tuple[Real, Real, float, Complex]:
        count = self.drives.shape[1]
        array = flat[2 * count + 1 :].copy().view(complex).reshape(self.design.shape)
        return flat[:count], flat[count : 2 * count], float(flat[2 * count]), array

    def _cost(self, flat: Real) -> tuple[float, Real]:
        """The logarithm of the mean squared residual, and its gradient."""
        phases, efficiencies, splitter, array = self._unpacked(flat)
        totals = phases + efficiencies * self.drives
        fields = tree_amplitudes(totals, splitter)
        outputs = fields @ array.T
        sizes = np.abs(outputs) + 1e-12
        norms = np.linalg.norm(sizes, axis=1, keepdims=True)
        errors = sizes / norms - self.amplitudes
        value = np.sum(errors**2) + 1e-12

        along = np.sum(errors * sizes, axis=1, keepdims=True) / norms**2
        by_output = 2 * (errors / sizes - along) / norms * outputs / value
        by_log_field = (by_output.conj() @ array) * fields
        low, middle, high, _ = np.array(mzi_tree(fields.shape[1])).T
        sums = np.pad(np.cumsum(by_log_field, axis=1), ((0, 0), (1, 0)))
        down, up = mzi_amplitudes(totals[:, : len(low)], splitter)
        by_down = (sums[:, middle] - sums[:, low]) / (down + 1e-30)
        by_up = (sums[:, high] - sums[:, middle]) / (up + 1e-30)
        arm, sine, cosine = np.exp(1j * totals[:, : len(low)]), np.sin(splitter), np.cos(splitter)
        by_arm = -arm * sine * (1j * sine * by_down + cosine * by_up)
        by_phase = np.c_[by_arm.real, -by_log_field.imag]
        by_splitter = (1 + arm) * (1j * np.cos(2 * splitter) * by_up - 2 * sine * cosine * by_down)
        gradient = np.r_[
            by_phase.sum(axis=0),
            np.sum(by_phase * self.drives, axis=0),
            by_splitter.real.sum(),
            (by_output.T @ fields.conj()).view(float).ravel(),
        ]
        return float(np.log(value / len(errors))), gradient

    def _output_gains(self, array: Complex) -> Real:
        """The gains that leave the array as lossless as its design, or else each row as bright."""
        brightness = [np.sum(np.abs(each) ** 2, axis=1) + 1e-6 for each in (array, self.design)]
        guess = brightness[0] / brightness[1]
        rows = array / np.sqrt(guess)[:, None]
        normal = np.abs(rows @ rows.conj().T) ** 2
        wanted = np.sum(np.abs(rows @ self.design.conj().T) ** 2, axis=1)
        ridge = 1e-3 * normal.diagonal().max()
        factors = np.linalg.solve(normal + ridge * np.eye(len(rows)), wanted + ridge)
        return guess / factors.clip(0.1)


def _common_efficiency(drives: Real, shares: Real) -> float:
    """The frequency at which the outputs follow the first MZIs' heaters."""

    def unexplained(efficiency: float) -> float:
        basis = np.c_[
            np.ones(len(drives)), np.cos(efficiency * drives), np.sin(efficiency * drives)
        ]
        return float(np.sum((basis @ np.linalg.lstsq(basis, shares)[0] - shares) ** 2))

    return float(min(_EFFICIENCIES, key=unexplained))
