"""What a calibration returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.calibration import hamiltonian, intervals, screening
from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.launch import HeaterTree, PhaseShifters
from photonic_qcn.calibration.forward.network import NetworkDevice
from photonic_qcn.calibration.intervals import Direction, Estimate
from photonic_qcn.calibration.multistart import Fit
from photonic_qcn.calibration.posterior import Goodness
from photonic_qcn.calibration.structures import Structures
from photonic_qcn.chip.as_built import AsBuilt
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import listed
from photonic_qcn.lab.classifying import calibration_name
from photonic_qcn.lab.heater_table import DRIVE_UNITS
from photonic_qcn.lab.probe_table import SAME_WAVELENGTH_UM, with_dark_spares
from photonic_qcn.models.lattice import Lattice
from photonic_qcn.models.network import Network
from photonic_qcn.simulation.correction import Correction, correct
from photonic_qcn.solver.arrays import Complex, Numbers, Real, checked_rows, expectations
from photonic_qcn.waveguides.platform import save_biased_platform
from photonic_qcn.waveguides.process import Bias

_PHASES_HOLD_UM = 2e-4  # routes of unequal length turn the inputs' phases with wavelength
_LEAST_NOISE = 0.01  # that the corrected read-out must stand


@dataclass(frozen=True)
class Ports:
    """The lab around the device, at each of the W measured wavelengths.

    Attributes:
        input_gains: (W, L) complex; the largest is 1 in size and the first is real.
        output_gains: (W, N); the largest is 1, and a dead port's is 0.
        levels: (W,) the reading per unit of power launched, with those gains at 1.
        background: (N,) in the readings' unit.
        nearest: The index of the wavelength nearest the design's.
    """

    wavelengths_um: Real
    input_gains: Complex
    output_gains: Real
    levels: Real
    background: Real
    nearest: int


@dataclass(frozen=True, kw_only=True, repr=False)
class FitResult:
    """What every calibration finds.

    Attributes:
        estimates: Named tables of quantities, each beside its designed value and with its interval.
        directions: The combinations of the device's parameters, the best determined first.
        ambiguities: What these readings cannot tell apart.
        notes: What was set aside or assumed.
        converged: Whether further steps of the fit would gain next to nothing.
        shifters: The fit, if it has the faults of the lab's own phase shifters.
    """

    reference: ClassVar[str] = "designed"  # what the estimates' `designed` values are

    goodness: Goodness
    ports: Ports
    estimates: dict[str, list[Estimate]]
    directions: list[Direction]
    ambiguities: list[str]
    notes: list[str]
    converged: bool
    effects_at: Callable[[int], Complex] = field(repr=False)
    shifters: Fit | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'; '.join(f'{k}: {v}' for k, v in self.facts()[:3])})"

    def predict_powers(
        self,
        amplitudes: ArrayLike,
        wavelength_nm: float | None = None,
        *,
        phases_rad: ArrayLike | None = None,
    ) -> Real:
        """(S, N) what the lab's detectors would read for the input settings (S, L).

        The unit is the measured file's, with dBm as mW. The wavelength must be a measured one; by
        default it is the nearest to the design's. If the lab's phase shifters were fitted,
        `phases_rad` (S, L) gives their settings in full: whole turns and unlit inputs included.
        """
        ports, band = self.ports, self.ports.nearest
        if wavelength_nm is not None:
            offsets = np.abs(ports.wavelengths_um - 1e-3 * wavelength_nm)
            if offsets[band := int(offsets.argmin())] > 2 * SAME_WAVELENGTH_UM:
                raise ValueError(
                    f"the ports are known at {listed(np.round(1e3 * ports.wavelengths_um, 2))} nm, "
                    f"not at {wavelength_nm:g}; give one of those"
                )
        gains = ports.input_gains[band]
        fields = checked_rows(amplitudes, len(gains), "amplitude")
        errors = np.zeros(len(ports.background))
        if self.shifters:
            fields, errors = _through_shifters(self.shifters, fields, phases_rad, gains, band)
        powers = (expectations(self.effects_at(band), fields * gains) + errors).clip(0)
        return ports.levels[band] * ports.output_gains[band] * powers + ports.background

    def facts(self) -> list[tuple[str, str]]:
        """The headline results, in words."""
        fit, at = self.goodness, 1e3 * self.ports.wavelengths_um
        where = f" at {at[0]:g} nm" if at[0] else ""
        if len(at) > 1:
            where = f" at {len(at)} wavelengths"
        n_directions = len(self.directions)
        determined = sum(direction.determined for direction in self.directions)
        facts = {
            "Readings": f"{len(fit.fitted)} probes{where}, {fit.outliers.sum()} outliers set aside",
            "Fit": f"passes: χ² {fit.chi_square:.2f} per degree of freedom, noise {fit.noise:.1%}",
            "Left-out probes": f"port shares to {fit.left_out_rms:.4f} rms (fitted: {fit.rms:.4f})",
            "Determined": f"the readings fix {determined} of the {n_directions} ways in which the "
            "build can be off; the others change them too little",
        }
        if not n_directions:
            del facts["Determined"]
        return list(facts.items())

    def summary(self) -> dict[str, Any]:
        """Everything but the residuals, as plain values for JSON."""
        fit, ports = self.goodness, self.ports
        return {
            "passed": fit.passed,
            "chi_square": fit.chi_square,
            "freedom": fit.dof,
            "noise": fit.noise,
            "rms": fit.rms,
            "left_out_rms": fit.left_out_rms,
            "converged": self.converged,
            "probes": len(fit.fitted),
            "unit": fit.readings.unit,
            "outliers": [
                {"row": str(fit.readings.names[row]), "port": int(port)}
                for row, port in np.argwhere(fit.outliers)
            ],
            "estimates": {name: list(map(asdict, table)) for name, table in self.estimates.items()},
            "ports": {
                "wavelengths_nm": (1e3 * ports.wavelengths_um).tolist(),
                "input_amplitudes": np.abs(ports.input_gains).tolist(),
                "input_phases_rad": np.angle(ports.input_gains).tolist(),
                "output_gains": ports.output_gains.tolist(),
                "levels": ports.levels.tolist(),
                "background": ports.background.tolist(),
            },
            "directions": list(map(asdict, self.directions)),
            "ambiguities": self.ambiguities,
            "notes": self.notes,
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class NetworkCalibration(FitResult):
    """A network refitted to its exits' intensities. Its one table of estimates is "network"."""

    network: Network


@dataclass(frozen=True, kw_only=True, repr=False)
class Retrim(FitResult):
    """A calibrated die's `chip`, after a drift. Its estimates stand beside the earlier values."""

    reference = "earlier"

    chip: Chip

    def facts(self) -> list[tuple[str, str]]:
        powers, offsets = self.estimates["powers for π"], self.estimates["heater offsets"]
        efficiency = max(abs(one.fitted / one.designed - 1) for one in powers)
        phase = max(abs(one.fitted - one.designed) for one in offsets)
        gains = self.ports.output_gains[0]
        gain_db = np.ptp(10 * np.log10(gains[gains > 0]))
        drift = (
            f"offsets by up to {phase:.2f} rad, efficiencies by up to {efficiency:.1%}, and the "
            f"outputs' gains {gain_db:.1f} dB apart"
        )
        return [*super().facts(), ("Drift", drift), ("Calibration", calibration_name(self.chip))]

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"calibration": calibration_name(self.chip)}


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration(FitResult):
    """A chip refitted to its outputs' powers, and corrected.

    Its tables of estimates are "deviations", "couplings", "propagation constants", "detunings";
    "core index" for a deposited core; "powers for π", "heater offsets" and "splitters" for a die
    with heaters; "network" for a direct chip; and "hoppings", "on-site energies" and
    "next-nearest hoppings" for a lattice.

    Attributes:
        phases_known: Whether superpositions at the design wavelength fixed the inputs' phases.
        network: The network that a direct chip holds as built.
        lattice: The lattice that a lattice's chip holds as built; `chip.lattice` stays as trained.
        structures: The test structures that were read with it.
    """

    correction: Correction
    phases_known: bool
    network: Network | None = None
    lattice: Lattice | None = None
    structures: Structures | None = None

    @property
    def chip(self) -> Chip:
        """The corrected chip. It still draws the designed geometry."""
        return self.correction.chip

    @property
    def bias(self) -> Bias:
        """The process's offsets from the drawing, those already in the platform included."""
        known = self.chip.platform.process.bias
        width, thickness = self.estimates["deviations"][:2]
        found = {
            "width_nm": round(known.width_nm + width.fitted, 2),
            "thickness_nm": round(known.thickness_nm + thickness.fitted, 2),
            "core_index": round(known.core_index + float(np.sum(self.chip.builds.core_index)), 4),
        }
        try:
            return known.replace(**found)
        except ValueError:
            raise ValueError(
                f"a bias of {found['width_nm']:+g} nm in width, {found['thickness_nm']:+g} nm in "
                f"thickness and {found['core_index']:+g} in index is more than a platform can "
                "carry; put the built film in a platform of your own, and run build_platform()"
            ) from None

    def predict_powers(
        self,
        amplitudes: ArrayLike,
        wavelength_nm: float | None = None,
        *,
        phases_rad: ArrayLike | None = None,
    ) -> Real:
        """As for any fit. A lattice's spare inputs are dark unless they are given."""
        counts = len(self.chip.input_guides), self.ports.input_gains.shape[1]
        return super().predict_powers(
            with_dark_spares(amplitudes, *counts),
            wavelength_nm,
            phases_rad=None if phases_rad is None else with_dark_spares(phases_rad, *counts),
        )

    def save_platform(self, path: PathLike) -> None:
        """Write the chip's platform with the fitted bias, for the next design."""
        save_biased_platform(self.chip.platform, self.bias, path)

    def facts(self) -> list[tuple[str, str]]:
        correction = self.correction
        offsets = [
            f"{one.name} {one.fitted:+.1f} nm ({one.low:+.1f} to {one.high:+.1f}{_doubt(one)})"
            for one in self.estimates["deviations"][:2]
        ]
        offsets += [
            f"{one.name} {one.fitted:.3f} ({one.low:.3f} to {one.high:.3f}{_doubt(one)})"
            for one in self.estimates.get("core index", ())
        ]
        before, heaters = f"{correction.before:.1%} as built, ", []
        if self.chip.as_built and (stage := self.chip.as_built.stage) and stage.heaters:
            before, heaters = "", [("Heaters", _heaters_in_words(stage))]
        labels = f"{before}{correction.after:.1%} corrected (simulated, {correction.states})"
        if not self.phases_known:
            labels = (
                "unknown, as the inputs' phases were not measured; the correction takes them as set"
            )
        hoppings = self.estimates.get("hoppings")
        return [
            *super().facts(),
            ("As built", ", ".join(offsets)),
            *([("Hoppings", hamiltonian.hoppings_in_words(hoppings))] if hoppings else []),
            *heaters,
            ("Design's label", labels),
            ("Calibration", calibration_name(self.chip)),
        ]

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "calibration": calibration_name(self.chip),
            "phases_known": self.phases_known,
            "agreement_as_built": self.correction.before if self.phases_known else None,
            "agreement_corrected": self.correction.after if self.phases_known else None,
            "hamiltonian": self.lattice.hamiltonian.tolist() if self.lattice else None,
            "structures": self.structures and self.structures.summary(),
        }


def _through_shifters(
    fit: Fit, asked: Numbers, phases_rad: ArrayLike | None, gains: Complex, band: int
) -> tuple[Complex, Real]:
    """The light (S, L) really launched, and the powers (S, N) that the device's model misses.

    Only the many rows that fit the shifters also fix the model's error, so only they use it.
    """
    model, shifters = fit.model, fit.model.launch
    assert isinstance(shifters, PhaseShifters)
    lowest = shifters.lowest_rad - 1e-9
    phases = lowest + (np.angle(asked) - lowest) % (2 * np.pi)
    if phases_rad is not None:
        phases = checked_rows(phases_rad, len(gains), "phase").real
    parts = model.parts(fit.posterior.parameters)
    fields = shifters.launch_at(parts, np.abs(asked), phases).amplitudes
    bands = np.full(len(fields), band)
    shapes = model.device.error_shapes(fit.device_parameters, fields * gains, bands)
    return fields, np.sum(shapes * fit.posterior.error_weights, axis=2)


def _doubt(estimate: Estimate) -> str:
    return "" if estimate.determined else ", mostly the prior"


def _heaters_in_words(stage: InputStage) -> str:
    powers, crosstalk = stage.pi_power_mw, stage.mixing - np.eye(len(stage.heaters))
    bend = stage.heat(np.array(1.0)) - 1
    return (
        f"driven in {DRIVE_UNITS[stage.drive]}; {powers.min():.1f} to {powers.max():.1f} mW for π, "
        f"where they are {bend:+.1%} from linear; crosstalk up to {np.abs(crosstalk).max():.1%}"
    )


def _fitted_stage(fit: Fit, ports: Ports) -> tuple[InputStage, Ports]:
    """The calibrated stage, whose lanes' offsets take the inputs' phases out of the ports."""
    tree = fit.model.launch
    assert isinstance(tree, HeaterTree)
    stage = tree.stage_at(fit.model.parts(fit.posterior.parameters))
    phases = np.angle(ports.input_gains[0])[np.argsort(stage.lanes)]
    offsets = (stage.offsets_rad + np.r_[np.zeros(len(phases) - 1), phases]) % (2 * np.pi)
    fitted = stage.replace(calibrated=True, offsets_rad=offsets, output_gains=None)
    return fitted, replace(ports, input_gains=np.abs(ports.input_gains) + 0j)


def retrim_result(chip: Chip, fit: Fit) -> Retrim:
    """The chip with its drifts taken out of the stage and the read-out."""
    built = chip.as_built
    assert built is not None
    assert built.stage is not None
    dead = built.output_gains == 0
    stage, ports = _fitted_stage(fit, _fitted_ports(fit, dead, 0))
    drifts = np.where(dead, 1, ports.output_gains[0])
    drifts = drifts / np.median(drifts[~dead])
    lanes = np.abs(ports.input_gains[0]) / np.median(np.abs(ports.input_gains[0]))
    built_now = built.replace(
        stage=stage,
        input_gains=built.input_gains * lanes,
        output_gains=built.output_gains * drifts,
        misfit=max(built.misfit or 0, fit.goodness.left_out_misfit),
    )
    inputs = chip.input_matrix / lanes[:, None]
    return Retrim(
        goodness=fit.goodness,
        ports=ports,
        notes=_notes(fit, dead),
        converged=fit.posterior.converged,
        estimates=intervals.heater_tables(fit, built.stage, stage),
        directions=[],
        ambiguities=[],
        effects_at=partial(_same_effects, fit.model.device.effects(np.zeros(0))[0]),
        chip=chip.replace(as_built=built_now, input_matrix=inputs, readout=chip.readout / drifts),
    )


def _fitted_ports(fit: Fit, dead: NDArray[np.bool_], design_um: float) -> Ports:
    model, readings = fit.model, fit.model.readings
    before, after, background = model.ports(fit.posterior.parameters)
    after = after * ~dead
    tops = np.abs(before).max(axis=1), after.max(axis=1)
    wavelengths = np.unique(readings.wavelengths_um)
    return Ports(
        wavelengths_um=wavelengths,
        input_gains=before / tops[0][:, None] * np.exp(-1j * np.angle(before[:, :1])),
        output_gains=after / tops[1][:, None],
        levels=tops[0] ** 2 * tops[1] * model.unit / model.launched,
        background=background * ~dead * model.unit,
        nearest=int(np.abs(wavelengths - design_um).argmin()),
    )


def _notes(fit: Fit, dead: NDArray[np.bool_]) -> list[str]:
    """What the fit set aside or assumed."""
    model, goodness, readings = fit.model, fit.goodness, fit.model.readings
    notes = list(readings.notes)
    if dead.any():
        notes.append(f"Dead or unmeasured outputs, left out: {_output_names(dead)}.")
    if (clipped := readings.clipping.astype(bool) & model.present).any():
        notes.append(
            f"{clipped.sum()} readings at a detector's limit count only as bounds: "
            f"{_output_names(clipped.any(axis=0))}."
        )
    if goodness.outliers.any():
        notes.append(f"Outliers, left out: {listed(readings.cells(goodness.outliers))}.")
    if isinstance(model.launch, PhaseShifters):
        parts = model.parts(fit.posterior.parameters)
        efficiency, crosstalk = (
            np.abs(parts[f"shifter {name}"]).max() for name in ("efficiency", "crosstalk")
        )
        notes.append(
            f"The inputs' phases are not quite as set: the shifters' efficiencies are off by up to "
            f"{efficiency:.1%}, with up to {crosstalk:.1%} of crosstalk. The fit and its predicted "
            "powers allow for that, but the settings that it gives do not."
        )
    if not fit.posterior.converged:
        notes.append("The fit explains the readings but had not settled; its intervals are rough.")
    for name, prior in model.device.priors.items():
        if (widened := fit.posterior.prior_sigmas[model.groups[name]][0]) > 2 * prior.sigma:
            notes.append(
                f"The readings widened the prior on {name} from {prior.sigma:.2g} to {widened:.2g}."
            )
    return notes


class _DrawnEffects:
    """A fitted array's effects at each wavelength, solved when first asked for. It pickles."""

    def __init__(self, device: ArrayDevice, parameters: Real) -> None:
        self._device, self._parameters = device, parameters
        self._solved: dict[int, Complex] = {}

    def __call__(self, band: int) -> Complex:
        if band not in self._solved:
            self._solved[band] = self._device.drawn_effects(self._parameters, band)
        return self._solved[band]


def _same_effects(effects: Complex, band: int) -> Complex:
    """For a device that is known at one wavelength, or has none."""
    return effects


def _output_names(chosen: NDArray[np.bool_]) -> str:
    return listed([f"out_{port}" for port in np.flatnonzero(chosen)])


def network_result(device: NetworkDevice, fit: Fit, dead: NDArray[np.bool_]) -> NetworkCalibration:
    elements = intervals.network_elements(fit, device)
    network = device.network.replace(hamiltonian=device.hamiltonian(fit.device_parameters))
    return NetworkCalibration(
        goodness=fit.goodness,
        ports=_fitted_ports(fit, dead, 0),
        notes=_notes(fit, dead),
        converged=fit.posterior.converged,
        estimates={"network": elements},
        directions=intervals.directions(fit, [f"[{element.name}]" for element in elements]),
        ambiguities=intervals.network_ambiguities(fit, device),
        effects_at=partial(_same_effects, network.effects()),
        shifters=fit if fit.model.launch else None,
        network=network,
    )


def chip_result(
    device: ArrayDevice,
    fit: Fit,
    dead: NDArray[np.bool_],
    drawn: InputStage | None,
    rows: Numbers | None,
    structures: Structures | None,
    rng: np.random.Generator,
) -> Calibration:
    chip, readings = device.chip, fit.model.readings
    design_um = chip.platform.process.wavelength_um
    ports, builds = _fitted_ports(fit, dead, design_um), device.builds(fit.device_parameters)
    near = np.abs(readings.wavelengths_um - design_um) < _PHASES_HOLD_UM
    own = slice(len(chip.input_guides))  # a lattice's spare inputs come after these
    phases_known = not screening.unphased_inputs(readings.amplitudes[near, own] != 0).size
    if readings.superposed.any() and not phases_known:
        raise ValueError(
            f"{readings.source} does not fix the inputs' phases at the design wavelength, "
            f"{1e3 * design_um:g} nm, where the chip works; measure the superpositions there"
        )
    stage, heater_tables = drawn, {}
    if drawn and drawn.heaters:
        stage, ports = _fitted_stage(fit, ports)
        heater_tables = intervals.heater_tables(fit, drawn, stage)
    gains = ports.input_gains[ports.nearest, own]
    built = AsBuilt(
        width_nm=np.ravel(builds.width_nm),
        pitch_nm=np.ravel(builds.pitch_nm),
        thickness_nm=float(fit.device_parameters[1]),
        core_index=float(np.sum(builds.core_index)),
        input_gains=gains if phases_known else np.abs(gains) + 0j,
        output_gains=ports.output_gains[ports.nearest],
        background=ports.background / ports.levels[ports.nearest],
        stage=stage,
        misfit=fit.goodness.left_out_misfit,
    )
    noise = max(fit.goodness.noise, _LEAST_NOISE)
    model_error = max(device.model_error, fit.posterior.model_error)
    # Stray light varies a reading just as an error of the transfer matrix does.
    model_error = float(np.hypot(model_error, fit.posterior.noise[1] / np.sqrt(2)))
    correction = correct(chip, built, rows, noise, model_error, rng)

    terms = intervals.ArrayTerms(fit, device, (0, chip.length_um))
    tables = {
        "deviations": intervals.deviations(fit, device),
        "couplings": terms.couplings(),
        "propagation constants": terms.propagation_constants(),
        "detunings": terms.detunings(),
    }
    if device.fits_index:
        tables["core index"] = intervals.core_index(fit, device)
    tables |= heater_tables
    network, lattice = None, None
    ambiguities = intervals.array_ambiguities(fit, phases_known)
    if device.is_film and not device.fits_index:
        ambiguities.append(intervals.UNFITTED_INDEX)
    if chip.lattice:
        straight = intervals.ArrayTerms(fit, device, chip.lattice.straight_um)
        lattice, elements = hamiltonian.lattice_elements(straight, chip.lattice)
        tables, ambiguities = elements | tables, [*ambiguities, hamiltonian.AMBIGUITY]
    if chip.sites:
        straight = intervals.ArrayTerms(fit, device, chip.sites.straight_um)
        network, tables["network"] = intervals.chain_elements(straight, chip.sites)
    return Calibration(
        goodness=fit.goodness,
        ports=ports,
        notes=_notes(fit, dead),
        converged=fit.posterior.converged,
        estimates=tables,
        directions=intervals.directions(fit, intervals.array_parameter_names(device)),
        ambiguities=ambiguities,
        effects_at=_DrawnEffects(device, fit.device_parameters),
        shifters=fit if isinstance(fit.model.launch, PhaseShifters) else None,
        correction=correction,
        phases_known=phases_known,
        network=network,
        lattice=lattice,
        structures=structures,
    )
