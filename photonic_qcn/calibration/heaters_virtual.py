"""A simulated die with unknown heaters, on which to rehearse their calibration."""

from dataclasses import dataclass

import numpy as np

from photonic_qcn.calibration.virtual import VirtualLab
from photonic_qcn.chip.device import Chip
from photonic_qcn.layout.settings import InputStage
from photonic_qcn.solver.arrays import Complex, Real


@dataclass(frozen=True)
class VirtualDie:
    """The true stage, the true (N, L) array with its detectors' gains, and their relative noise."""

    stage: InputStage
    array: Complex
    noise: float

    @classmethod
    def random(
        cls,
        chip: Chip,
        stage: InputStage,
        rng: np.random.Generator,
        *,
        transfer: Complex | None = None,
        noise: float = 0.01,
    ) -> "VirtualDie":
        """Any offsets; heaters up to twice as efficient, and 5% apart; outputs 1 dB apart.

        `transfer` is the (N, N) array as built; by default, as designed.
        """
        count = len(stage.heaters)
        efficiencies = rng.uniform(0.8, 2) * rng.lognormal(0, 0.05, count)
        built = stage.replace(
            offsets_rad=rng.uniform(0, 2 * np.pi, count),
            pi_power_mw=stage.pi_power_mw / efficiencies,
            splitter_rad=stage.splitter_rad + rng.normal(0, 0.015),
        )
        gains = 10 ** (rng.normal(0, 1, chip.n_guides) / 20)
        transfer = chip.transfer_matrix() if transfer is None else transfer
        return cls(built, gains[:, None] * transfer[:, chip.input_guides], noise)

    @classmethod
    def in_lab(cls, lab: VirtualLab, stage: InputStage, seed: int) -> "VirtualDie":
        """Random heaters before a virtual lab's mis-built array and ports; it reads in mW."""
        heaters = cls.random(lab.chip, stage, np.random.default_rng([seed, 1])).stage
        return cls(heaters, lab.columns(), lab.noise)

    def measure(self, powers_mw: Real, rng: np.random.Generator) -> Real:
        """(S, N) detector readings at these heater powers, under a laser that drifts by 5%."""
        outputs = np.abs(self.stage.prepared(powers_mw) @ self.array.T) ** 2
        laser = rng.lognormal(0, 0.05, (len(outputs), 1))
        return laser * outputs * rng.normal(1, self.noise, outputs.shape)
