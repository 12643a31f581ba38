"""A simulated lab with a mis-built chip on its bench, for rehearsing a calibration."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.calibration.array_device import COUPLING_MODEL_ERROR
from photonic_qcn.calibration.power_columns import write_simulated
from photonic_qcn.calibration.readings import Probes
from photonic_qcn.chip.coupling import Builds, CouplingModel
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.variation import BuildSampler
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.models.states import checked_rows
from photonic_qcn.solver.arrays import Complex, Real

_LEVEL_MW = 0.05  # what is left of the laser after the couplers
_BACKGROUND = 5e-4  # of that level, at most
_PITCH_NM = 1.0
_GRATING_WIDTH_UM = 0.03  # half the 3 dB bandwidth of a pair of gratings
_PHASE_PER_UM = 100.0  # spread of the inputs' phase slopes, from routes of unequal length


@dataclass(frozen=True)
class VirtualLab:
    """One build of a chip, behind ports that the calibration is not told about.

    Attributes:
        builds: What was fabricated, with a mismatch that drifts along each guide.
        error: (N, L) what the coupling model misses of this build's transfer matrix.
        input_gains: (L,) complex, at the design wavelength.
        phase_slopes_per_um: (L,) how the inputs' phases turn with wavelength.
        output_gains: (N,).
        background_mw: (N,).
        noise: Standard deviation of each reading, as a share of it.
    """

    chip: Chip
    builds: Builds
    error: Complex
    input_gains: Complex
    phase_slopes_per_um: Real
    output_gains: Real
    background_mw: Real
    noise: float

    @classmethod
    def random(
        cls,
        chip: Chip,
        random_state: int | np.random.Generator | None = 0,
        *,
        spread: float = 1.0,
        gain_db: float = 2.0,
        noise: float = 0.01,
    ) -> "VirtualLab":
        """A build from `spread` times the platform's variation, with ports within ±gain_db."""
        if not (0 <= spread <= 20 and 0 <= gain_db <= 10 and 0 <= noise <= 0.3):
            raise ValueError("need spread from 0 to 20, gain_db from 0 to 10, noise from 0 to 0.3")
        rng = np.random.default_rng(random_state)
        guides, inputs, usual = (
            chip.n_guides,
            len(chip.input_guides),
            chip.platform.process.variation,
        )
        names = ("width_nm", "thickness_nm", "mismatch_nm")
        variation = usual.replace(**{name: spread * getattr(usual, name) for name in names})
        pitches = Builds(pitch_nm=_PITCH_NM * min(spread, 3) * rng.standard_normal(guides - 1))
        builds = BuildSampler(chip.platform, variation, chip.slices, pitches).draw(1, rng)[0]
        error = rng.standard_normal((guides, 2 * inputs)).view(complex) / np.sqrt(2)
        before, after = (10 ** (rng.uniform(-gain_db, gain_db, n) / 10) for n in (inputs, guides))
        return cls(
            chip,
            builds,
            COUPLING_MODEL_ERROR * error,
            np.sqrt(before) * np.exp(2j * np.pi * rng.random(inputs)),
            _PHASE_PER_UM * rng.standard_normal(inputs),
            after,
            _LEVEL_MW * _BACKGROUND * rng.random(guides),
            noise,
        )

    def columns(self, wavelength_um: float | None = None) -> Complex:
        """(N, L) from the lab's inputs to its detectors, in √mW."""
        design_um = self.chip.platform.process.wavelength_um
        offset = 0.0 if wavelength_um is None else wavelength_um - design_um
        model = CouplingModel(self.chip.platform, replace(self.builds, wavelength_um=wavelength_um))
        array = model.transfer_matrices(self.chip.slices, self.chip.input_guides)[0]
        array *= np.exp(-1j * model.reference_per_um * self.chip.length_um)
        level = _LEVEL_MW * 0.5 ** ((offset / _GRATING_WIDTH_UM) ** 2)
        before = self.input_gains * np.exp(1j * self.phase_slopes_per_um * offset)
        return np.sqrt(level * self.output_gains)[:, None] * (array + self.error) * before

    def powers(self, amplitudes: ArrayLike, wavelengths_um: Real | None = None) -> Real:
        """(S, N) readings in mW, without noise."""
        rows = checked_rows(amplitudes, len(self.input_gains), "amplitude")
        if wavelengths_um is None:
            return np.abs(rows @ self.columns().T) ** 2 + self.background_mw
        powers = np.empty((len(rows), self.chip.n_guides))
        for wavelength in np.unique(wavelengths_um):
            chosen = wavelengths_um == wavelength
            powers[chosen] = np.abs(rows[chosen] @ self.columns(wavelength).T) ** 2
        return powers + self.background_mw

    def measure(self, probes: Probes, random_state: int | np.random.Generator | None = 0) -> Real:
        """(S, N) noisy readings in mW."""
        powers = self.powers(probes.amplitudes, probes.wavelengths_um)
        return powers * (
            1 + self.noise * np.random.default_rng(random_state).normal(size=powers.shape)
        )

    def write_csv(
        self, path: PathLike, probes: Probes, random_state: int | np.random.Generator | None = 0
    ) -> None:
        """Write the filled-in probe table, under a title that says it is simulated."""
        write_simulated(path, probes.columns(self.measure(probes, random_state), "mW"))
