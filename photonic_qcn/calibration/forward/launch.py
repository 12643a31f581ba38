"""What heaters really launch into the inputs, with its derivatives."""

import numpy as np

from photonic_qcn.calibration.forward.readout import DB, Launched, Prior
from photonic_qcn.chip.input_stage import InputStage, mzi_amplitudes, mzi_branches, tree_amplitudes
from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.solver.arrays import Complex, Real

_TINY = 1e-30  # keeps the logarithm's derivative finite where an MZI is dark


class HeaterTree:
    """A die's input stage, as changes to a stage that is nearly right. It follows `Launch`.

    The lanes' offsets are the forward model's own input phases. A re-trim frees only what drifts.
    """

    def __init__(self, stage: InputStage, *, retrim: bool = False) -> None:
        self.stage = stage
        inputs, mzis, heaters = stage.n_inputs, stage.n_inputs - 1, len(stage.heaters)
        self.priors = {
            "arm phase": Prior(mzis, 0.05 if retrim else 0.3, 1),
            "efficiency": Prior(heaters, 0.04, 0.3),
            "input gain": Prior(inputs, (0.02 if retrim else 0.3) * DB, 10 * DB),
        }
        if not retrim:
            self.priors |= {
                "splitters": Prior(1, 0.05, 0.05),
                "splitter": Prior(2 * mzis, 0.01, 0.1),
                "curvature": Prior(2, 0.05, 0.05),
                "ground": Prior(1, 0.005, 0.005),
                # An MZI's two arms warm nearly alike, so it feels the other heaters far less.
                "arm crosstalk": Prior(mzis * (heaters - 1), 0.001, 0.05),
                "lane crosstalk": Prior(inputs * (heaters - 1), 0.003, 0.1),
            }
        self._others = ~np.eye(heaters, dtype=bool)

    def stage_at(self, parts: dict[str, Real]) -> InputStage:
        """The stage that the parameters stand for, but for the lanes' offsets."""
        stage = self.stage
        changes: dict[str, object] = {
            "offsets_rad": stage.offsets_rad + np.r_[parts["arm phase"], np.zeros(stage.n_inputs)],
            "pi_power_mw": stage.pi_power_mw * np.exp(-parts["efficiency"]),
        }
        if "curvature" in self.priors:
            crosstalk = stage.mixing * self._others
            crosstalk[self._others] += np.r_[parts["arm crosstalk"], parts["lane crosstalk"]]
            angles = parts["splitters"] + parts["splitter"].reshape(-1, 2)
            changes |= {
                "splitter_rad": stage.splitter_angles_rad + angles,
                "curvature": tuple((stage.curvature + parts["curvature"]).tolist()),
                "ground_share": stage.ground_share + float(parts["ground"][0]),
                "crosstalk": crosstalk,
            }
        return stage.replace(**changes)

    def launch(self, parts: dict[str, Real], readings: Readings) -> Launched:
        assert readings.drives is not None
        stage = self.stage_at(parts)
        phases, angles = stage.total_phases_rad(readings.drives), stage.splitter_angles_rad
        mzis = len(angles)
        by_phase, by_splitter = (one[:, stage.lanes] for one in tree_derivatives(phases, angles))

        own = np.sqrt(readings.drives / stage.pi_power_mw)
        others = own.sum(axis=1, keepdims=True) - own
        roots = own - stage.ground_share * others
        (a, b), y = stage.curvature, roots**2
        by_heat = np.pi * by_phase @ stage.mixing
        by_root = by_heat * (2 * roots * (1 + 2 * a * y + 3 * b * y**2))[:, None]
        by_own = by_root - stage.ground_share * (by_root.sum(axis=2, keepdims=True) - by_root)
        derivatives = {"arm phase": by_phase[..., :mzis], "efficiency": by_own * own[:, None] / 2}
        if "curvature" in self.priors:
            warmed, warming = np.nonzero(self._others)
            by_crosstalk = by_phase[..., warmed] * (np.pi * stage.heat(y))[:, None, warming]
            arm_count = self.priors["arm crosstalk"].size
            derivatives |= {
                "splitters": by_splitter.sum(axis=2, keepdims=True),
                "splitter": by_splitter,
                "curvature": by_heat @ np.stack([y**2, y**3], axis=2),
                "ground": -by_root @ others[..., None],
                "arm crosstalk": by_crosstalk[..., :arm_count],
                "lane crosstalk": by_crosstalk[..., arm_count:],
            }
        return Launched(tree_amplitudes(phases, angles)[:, stage.lanes], derivatives)


class PhaseShifters:
    """A lab's own shifters, one on each input, that miss the phases set. It follows `Launch`.

    They have a die's faults: unequal efficiencies, one curvature, and crosstalk. An input that is
    switched off may also leak. All are zero at the mean of the phases that `commanded` (S, L) sets.
    """

    def __init__(self, commanded_rad: Real) -> None:
        inputs = commanded_rad.shape[1]
        self.lowest_rad, self.middles_rad = commanded_rad.min(), commanded_rad.mean(axis=0)
        self._others = ~np.eye(inputs, dtype=bool)
        self.priors = {
            "shifter efficiency": Prior(inputs, 0.02, 0.2),
            "shifter curvature": Prior(1, 0.01, 0.01),
            "shifter crosstalk": Prior(inputs * (inputs - 1), 0.01, 0.1),
            "leak": Prior(2 * inputs, 0.01, 0.1),
        }

    def launch(self, parts: dict[str, Real], readings: Readings) -> Launched:
        assert readings.drives is not None
        return self.launch_at(parts, np.abs(readings.amplitudes), readings.drives)

    def launch_at(self, parts: dict[str, Real], sizes: Real, commanded_rad: Real) -> Launched:
        """The light for the sizes and the phases (S, L) that were set."""
        swings, each = commanded_rad - self.middles_rad, np.eye(sizes.shape[1])
        warmed, warming = np.nonzero(self._others)
        by_phase = {
            "shifter efficiency": each * swings[:, None],
            "shifter curvature": swings[..., None] ** 2,
            "shifter crosstalk": each[:, warmed] * swings[:, None, warming],
        }
        phases = commanded_rad + sum(by_phase[name] @ parts[name] for name in by_phase)
        leaking = (sizes == 0) * sizes.max(axis=1, keepdims=True)
        light = sizes + leaking * parts["leak"].copy().view(complex) + _TINY
        by_leak = np.kron(each, [1, 1j]) * (leaking / light)[..., None]
        derivatives = {name: 1j * one for name, one in by_phase.items()} | {"leak": by_leak}
        return Launched(light * np.exp(1j * phases), derivatives)


def tree_derivatives(phases_rad: Real, splitter_rad: Real) -> tuple[Complex, Complex]:
    """How the logarithm of each lane's amplitude follows the phases (S, H) and the splitters.

    Returns:
        (S, L, H) for the phases, and (S, L, 2(L − 1)) for the splitters' angles (L − 1, 2).
    """
    rows, mzis = len(phases_rad), len(splitter_rad)
    arms, branches = phases_rad[:, :mzis], mzi_branches(mzis + 1)
    outputs = np.array(mzi_amplitudes(arms, splitter_rad))

    def in_lanes(changes: Complex) -> Complex:
        down, up = changes / (outputs + _TINY)
        return down[:, None] * branches[0].T + up[:, None] * branches[1].T

    # Each output is a sinusoid of each angle, whose derivative is its value a quarter turn on.
    by_arm = in_lanes(0.5j * (outputs - mzi_amplitudes(arms + np.pi, splitter_rad)))
    turned = (mzi_amplitudes(arms, splitter_rad + turn) for turn in np.pi / 2 * np.eye(2))
    by_splitter = np.stack([in_lanes(np.array(each)) for each in turned], axis=3)
    by_lane = np.broadcast_to(1j * np.eye(mzis + 1), (rows, mzis + 1, mzis + 1))
    return np.concatenate([by_arm, by_lane], axis=2), by_splitter.reshape(rows, mzis + 1, -1)
