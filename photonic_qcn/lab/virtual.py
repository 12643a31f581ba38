"""A simulated lab with a mis-built chip on its bench, for rehearsing a calibration."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table
from photonic_qcn.lab.heater_table import (
    has_heater_powers,
    heater_columns,
    heater_powers,
    launch_columns,
    launches_in,
)
from photonic_qcn.lab.probe_table import Probes, output_columns, probes_in, write_simulated
from photonic_qcn.solver.arrays import Complex, Real, checked_rows
from photonic_qcn.waveguides.coupling import COUPLING_MODEL_ERROR, CouplingModel, ProcessDeviations
from photonic_qcn.waveguides.variation import DeviationSampler

_LEVEL_MW = 0.05  # what is left of the laser after the fibre couplers
_BACKGROUND = 5e-4  # of that level, at most
_PITCH_NM = 1.0  # the drawing's grid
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

    Example:
        >>> lab, probes = pq.VirtualLab.random(chip, 1), pq.plan_probes(chip)
        >>> lab.measure(probes).shape == (len(probes), chip.n_guides)
        True
    """

    chip: Chip
    builds: ProcessDeviations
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
            raise ValueError(
                "need spread= from 0 to 20, gain_db= from 0 to 10, noise= from 0 to 0.3"
            )
        rng = np.random.default_rng(random_state)
        guides, inputs = chip.n_guides, len(chip.input_guides)
        usual = chip.platform.process.variation
        variation = usual.replace(
            width_nm=spread * usual.width_nm,
            thickness_nm=spread * usual.thickness_nm,
            mismatch_nm=spread * usual.mismatch_nm,
        )
        pitches = ProcessDeviations(
            pitch_nm=_PITCH_NM * min(spread, 3) * rng.standard_normal(guides - 1)
        )
        builds = DeviationSampler(chip.platform, variation, chip.slices, pitches).draw(1, rng)[0]
        error = rng.standard_normal((guides, 2 * inputs)).view(complex) / np.sqrt(2)
        before, after = (10 ** (rng.uniform(-gain_db, gain_db, n) / 10) for n in (inputs, guides))
        return cls(
            chip=chip,
            builds=builds,
            error=COUPLING_MODEL_ERROR * error,
            input_gains=np.sqrt(before) * np.exp(2j * np.pi * rng.random(inputs)),
            phase_slopes_per_um=_PHASE_PER_UM * rng.standard_normal(inputs),
            output_gains=after,
            background_mw=_LEVEL_MW * _BACKGROUND * rng.random(guides),
            noise=noise,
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


@dataclass(frozen=True)
class VirtualDie:
    """A simulated die whose heaters and outputs differ from the drawn ones.

    Attributes:
        stage: The true input stage.
        array: (N, L) the true array, with its detectors' gains.
        noise: Standard deviation of each reading, as a share of it.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> from photonic_qcn.layout.export import default_stage
        >>> stage = default_stage(chip)
        >>> pq.VirtualDie.random(chip, stage, rng).measure(np.zeros((3, 9)), rng).shape
        (3, 9)
    """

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


def filled_in(
    lab: VirtualLab, settings: Table, drawn_stage: Callable[[], InputStage], seed: int
) -> dict[str, Any]:
    """The table's settings and labels, with simulated readings in mW.

    `drawn_stage` is called only for a table of heater powers, as it may have to draw a die.
    """
    n_inputs, noise = len(lab.input_gains), _noise(seed, len(settings))
    columns: dict[str, Any]
    launched = settings.find("in0_amplitude") and not settings.find("amp_0")
    if has_heater_powers(settings):
        stage = drawn_stage()
        powers = heater_powers(settings, stage)
        columns, readings = heater_columns(stage, powers), heated_readings(lab, stage, powers, seed)
    elif launched:
        fields = launches_in(settings, n_inputs)
        columns, readings = launch_columns(fields), lab.measure(Probes(fields), noise)
    else:
        columns, readings = {}, lab.measure(probes_in(settings, n_inputs)[0], noise)
    if columns and not settings.find("amp_0"):
        columns |= output_columns(readings, "mW")
    else:
        columns |= probes_in(settings, n_inputs)[0].columns(readings, "mW")
    kept = (name for name in ("status", "label") if settings.find(name))
    return columns | {name: settings.text(name, allow_missing=True) for name in kept}


def heated_readings(lab: VirtualLab, stage: InputStage, powers_mw: Real, seed: int) -> Real:
    """(S, N) readings in mW, through the unknown heaters that go with a drawn stage and a seed."""
    return VirtualDie.in_lab(lab, stage, seed).measure(powers_mw, _noise(seed, len(powers_mw)))


def _noise(seed: int, n_rows: int) -> np.random.Generator:
    return np.random.default_rng([seed, n_rows])
