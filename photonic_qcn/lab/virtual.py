"""A simulated lab with a mis-built chip on its bench, for rehearsing a calibration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import Drive, InputStage, as_designed
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import Table
from photonic_qcn.lab.classifying import is_bench_column, launch_columns, launches_in, stage_of
from photonic_qcn.lab.heater_table import (
    heater_columns,
    heater_powers,
    ratings_of,
    resistance_columns,
)
from photonic_qcn.lab.probe_table import (
    Probes,
    inputs_in,
    output_columns,
    probes_in,
    with_dark_spares,
    write_simulated,
)
from photonic_qcn.solver.arrays import Complex, Real, checked_rows
from photonic_qcn.waveguides.coupling import COUPLING_MODEL_ERROR, CouplingModel, ProcessDeviations
from photonic_qcn.waveguides.variation import DeviationSampler

_LEVEL_MW = 0.05  # what is left of the laser after the fibre couplers
_BACKGROUND = 5e-4  # of that level, at most
_PITCH_NM = 1.0  # the drawing's grid
_GRATING_WIDTH_UM = 0.03  # half the 3 dB bandwidth of a pair of gratings
_PHASE_PER_UM = 100.0  # spread of the inputs' phase slopes, from routes of unequal length
# A die's faults. Each is assumed, and the spreads are standard deviations.
_EFFICIENCY_RANGE, _EFFICIENCY_SPREAD, _RESISTANCE_SPREAD = (0.95, 1.4), 0.03, 0.03
_MOST_CURVATURE = 0.05  # of the thermo-optic effect, at the power for π
_MOST_RESISTANCE_RISE = 0.08  # of a filament, at that power
_CROSSTALK_RANGE = (0.01, 0.03)  # between neighbouring lanes
_SPLITTER_RAD = 0.015  # shared, and again for each
_STRAY = 1e-4  # coherent light at each output that passed no guide, as a share of all
_LASER_SPREAD = 0.02
_PHASE_PER_K = 0.01  # of each arm and lane, from their unequal lengths


@dataclass(frozen=True)
class VirtualLab:
    """One build of a chip, behind ports that the calibration is not told about.

    Its F inputs are the chip's L and then, on a lattice, the spare ones of a facet die.

    Attributes:
        builds: What was fabricated, with a mismatch that drifts along each guide.
        error: (N, F) what the coupling model misses of this build's transfer matrix.
        input_gains: (F,) complex, at the design wavelength.
        phase_slopes_per_um: (F,) how the inputs' phases turn with wavelength.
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
        guides, inputs = chip.n_guides, len(chip.facet_guides)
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
        return self.facet_columns(wavelength_um)[:, : len(self.chip.input_guides)]

    def facet_columns(self, wavelength_um: float | None = None) -> Complex:
        """(N, F) the same, with the spare inputs."""
        design_um = self.chip.platform.process.wavelength_um
        offset = 0.0 if wavelength_um is None else wavelength_um - design_um
        model = CouplingModel(self.chip.platform, replace(self.builds, wavelength_um=wavelength_um))
        array = model.transfer_matrices(self.chip.slices, self.chip.facet_guides)[0]
        array *= np.exp(-1j * model.reference_per_um * self.chip.length_um)
        level = _LEVEL_MW * 0.5 ** ((offset / _GRATING_WIDTH_UM) ** 2)
        before = self.input_gains * np.exp(1j * self.phase_slopes_per_um * offset)
        return np.sqrt(level * self.output_gains)[:, None] * (array + self.error) * before

    def powers(self, amplitudes: ArrayLike, wavelengths_um: Real | None = None) -> Real:
        """(S, N) readings in mW, without noise."""
        own, facets = len(self.chip.input_guides), len(self.input_gains)
        rows = checked_rows(with_dark_spares(amplitudes, own, facets), facets, "amplitude")
        if wavelengths_um is None:
            return np.abs(rows @ self.facet_columns().T) ** 2 + self.background_mw
        powers = np.empty((len(rows), self.chip.n_guides))
        for wavelength in np.unique(wavelengths_um):
            chosen = wavelengths_um == wavelength
            powers[chosen] = np.abs(rows[chosen] @ self.facet_columns(wavelength).T) ** 2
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
    """A virtual lab's chip behind heaters that the calibration is not told about.

    They have any offsets, unequal efficiencies and resistances, curvature and crosstalk, and each
    splitter has its own ratio. Stray light reaches the outputs, and the laser wavers.

    Attributes:
        lab: The mis-built array and its ports.
        stage: The true input stage, in the power that each heater really takes.
        resistance_ohm: (H,) the true cold resistances.
        resistance_rise: Their relative rise at the power for π.
        array: (N, L) from the lanes to the detectors, in √mW.
        rng: The source of its noise, where `measure` is given none.

    Example:
        >>> die = pq.VirtualDie.random(chip, random_state=3)
        >>> die.measure(np.zeros(9)).shape, die.drifted().measure(np.zeros((4, 9))).shape
        ((9,), (4, 9))
    """

    lab: VirtualLab
    stage: InputStage
    resistance_ohm: Real
    resistance_rise: float
    array: Complex
    rng: np.random.Generator

    @classmethod
    def random(
        cls,
        chip: Chip,
        stage: InputStage | None = None,
        random_state: int | np.random.Generator | None = 0,
        *,
        spread: float = 1.0,
        gain_db: float = 2.0,
        noise: float = 0.01,
    ) -> "VirtualDie":
        """The chip that `VirtualLab.random` builds, behind `stage` or its own die's heaters."""
        chip = as_designed(chip)
        lab = VirtualLab.random(chip, random_state, spread=spread, gain_db=gain_db, noise=noise)
        stage = stage or stage_of(chip)[0]
        rng = np.random.default_rng(random_state).spawn(1)[0]
        count, mzis = len(stage.heaters), stage.n_inputs - 1
        ohms = ratings_of(stage).resistance_ohm * rng.lognormal(0, _RESISTANCE_SPREAD, count)
        efficiencies = rng.uniform(*_EFFICIENCY_RANGE) * rng.lognormal(0, _EFFICIENCY_SPREAD, count)
        # Heat falls off slowly through the substrate, and an MZI's two arms feel it nearly alike.
        apart = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
        crosstalk = rng.uniform(*_CROSSTALK_RANGE) * (apart > 0) / np.sqrt(apart.clip(1))
        crosstalk[:mzis] *= 0.2 * rng.uniform(-1, 1, (mzis, count))
        angles = _SPLITTER_RAD * (rng.normal() + rng.normal(size=(mzis, 2)))
        built = stage.replace(
            offsets_rad=rng.uniform(0, 2 * np.pi, count),
            pi_power_mw=stage.pi_power_mw / efficiencies,
            splitter_rad=stage.splitter_angles_rad + angles,
            curvature=(rng.uniform(0, _MOST_CURVATURE), 0),
            crosstalk=crosstalk,
        )
        return cls(lab, built, ohms, rng.uniform(0, _MOST_RESISTANCE_RISE), lab.columns(), rng)

    def drifted(
        self,
        *,
        warming_k: float = 10,
        ageing: float = 0.03,
        gain_db: float = 0.5,
        random_state: int | np.random.Generator | None = 0,
    ) -> "VirtualDie":
        """The same die later: warmer, and with these spreads in its heaters and its detectors."""
        rng, stage = np.random.default_rng(random_state), self.stage
        turns, wear = rng.standard_normal((2, len(stage.heaters)))
        aged = stage.replace(
            offsets_rad=stage.offsets_rad + _PHASE_PER_K * warming_k * turns,
            pi_power_mw=stage.pi_power_mw * np.exp(ageing * wear),
        )
        builds = replace(self.lab.builds, warming_k=np.add(self.lab.builds.warming_k, warming_k))
        gains = self.lab.output_gains * 10 ** (gain_db * rng.standard_normal(len(self.array)) / 10)
        lab = replace(self.lab, builds=builds, output_gains=gains)
        return replace(self, lab=lab, stage=aged, array=lab.columns())

    def powers_mw(self, drives: Real, drive: Drive = "power") -> Real:
        """(S, H) what the heaters really take at these mW, mA or V, as their resistance rises."""
        if drive == "power":
            return drives
        powers = np.zeros(drives.shape)
        for _ in range(20):
            heat = (powers / self.stage.pi_power_mw).clip(max=5)
            ohms = self.resistance_ohm * (1 + self.resistance_rise * heat)
            powers = 1e-3 * drives**2 * ohms if drive == "current" else 1e3 * drives**2 / ohms
        return powers

    def measure(
        self, drives: ArrayLike, rng: np.random.Generator | None = None, *, drive: Drive = "power"
    ) -> Real:
        """Noisy readings in mW: (N,) for one row of drives (H,), or (S, N) for (S, H)."""
        rng, rows = rng or self.rng, np.atleast_2d(np.asarray(drives, float))
        fields = self.stage.prepared(self.powers_mw(rows, drive)) @ self.array.T
        fields += np.sqrt(_STRAY * _LEVEL_MW) * np.exp(2j * np.pi * rng.random(fields.shape))
        laser = rng.lognormal(0, _LASER_SPREAD, (len(rows), 1))
        powers = laser * np.abs(fields) ** 2 + self.lab.background_mw
        powers *= rng.normal(1, self.lab.noise, powers.shape)
        return powers if np.ndim(drives) > 1 else powers[0]


def filled_in(bench: VirtualLab | VirtualDie, settings: Table, seed: int) -> dict[str, Any]:
    """The table's settings and its other columns, with simulated readings in mW."""
    rng = np.random.default_rng([seed, len(settings)])
    columns: dict[str, Any]
    if isinstance(bench, VirtualDie):
        stage, powers = heater_powers(settings, bench.stage)
        drives = ratings_of(stage).drives(powers, stage.drive)
        columns = heater_columns(stage, drives) | resistance_columns(stage, len(drives))
        columns |= output_columns(bench.measure(drives, rng, drive=stage.drive), "mW")
    else:
        count = inputs_in(settings, len(bench.chip.input_guides), len(bench.input_gains))
        if settings.find("amp_0") or (fields := launches_in(settings, count)) is None:
            probes = probes_in(settings, count)[0]
            columns = probes.columns(bench.measure(probes, rng), "mW")
        else:
            powers = bench.measure(Probes(fields), rng)
            columns = launch_columns(fields) | output_columns(powers, "mW")
    kept = (name for name in settings.columns if name not in columns and not is_bench_column(name))
    return columns | {name: settings.spellings(name, allow_missing=True) for name in kept}
