"""The joint fit of a heater die's stage and array, its re-trim, and why either may fail."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from photonic_qcn.calibration import screening
from photonic_qcn.calibration.diagnosis import FitError, likely_cause
from photonic_qcn.calibration.forward.array import ArrayDevice, KnownArray
from photonic_qcn.calibration.forward.launch import HeaterTree
from photonic_qcn.calibration.forward.readout import Constraints, ForwardModel
from photonic_qcn.calibration.heater_search import Guess, guess_stage
from photonic_qcn.calibration.multistart import Fit, fit_readings
from photonic_qcn.calibration.screening import least_probes, retrim_probes, usual_probes
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage, mzi_branches
from photonic_qcn.files.table import listed
from photonic_qcn.lab.classifying import ANOTHER_DIE_MISFIT, misfits
from photonic_qcn.lab.heater_table import DRIVE_UNITS
from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.lab.units import in_other_units
from photonic_qcn.solver.arrays import Complex, Real

_GUESS_ERROR = 0.02  # of an element of the search's matrix
_GOOD_GUESS = 0.1  # a misfit that the search reaches only on the right track
_DARK_LANE = 0.03  # of the brightest one
_MOST_SWAPS = 40  # pairs of heater columns that are tried, the nearest first


def fit_die(
    device: ArrayDevice,
    stage: InputStage,
    readings: Readings,
    constraints: Constraints | None,
    noise: float | None,
    rng: np.random.Generator,
) -> tuple[Fit, np.ndarray]:
    """A joint fit that passes, and which outputs are dead. `stage` is any stage of this die."""
    _require_telling(stage, readings, least_probes(stage), usual_probes(stage))
    design = device.chip.input_columns
    weak = screening.weak_ports(readings, device)

    def fit_without(ports: np.ndarray) -> Fit:
        rest = replace(readings, powers=np.where(ports, np.nan, readings.powers))
        guess = _guess(stage, design, rest, rng)
        if guess.dead and guess.misfit < 2 * _GOOD_GUESS:
            raise ValueError(
                f"heater {listed(guess.dead)} is dead: it has next to no effect on the outputs in "
                f"{readings.source}; check its bond, its wire and its source, and that it is "
                f"driven in {DRIVE_UNITS[stage.drive]}"
            )
        if guess.misfit < _GOOD_GUESS:
            _require_lit_lanes(stage, np.linalg.norm(guess.matrix, axis=0), readings.source)
        array = _array_of(guess, device.chip, rest, rng)
        assert rest.drives is not None
        rest = replace(rest, amplitudes=guess.stage.prepared(rest.drives))
        model = ForwardModel(device, rest, constraints, HeaterTree(guess.stage))
        fit = fit_readings(model, rng, noise=noise, effort=0, first=array.device_parameters)
        if not fit.goodness.passed:
            raise _refusal(fit, _cause(fit, stage, design, guess, array, rng))
        _require_lit_lanes(stage, model.ports(fit.posterior.parameters)[0][0], readings.source)
        return fit

    fit = fit_without(weak)
    dead = screening.dead_ports(readings, weak, fit.goodness.fitted)
    return fit if (dead == weak).all() else fit_without(dead), dead


def fit_retrim(
    chip: Chip, stage: InputStage, readings: Readings, noise: float | None, rng: np.random.Generator
) -> Fit:
    """Refit only the offsets, the efficiencies and the gains of a calibrated die."""
    assert chip.as_built is not None
    _require_telling(stage, readings, least_probes(stage, retrim=True), retrim_probes(stage))
    live = chip.as_built.output_gains > 0
    readings = replace(readings, powers=np.where(live, readings.powers, np.nan))
    device = KnownArray(chip.input_columns)
    model = ForwardModel(device, readings, None, HeaterTree(stage, retrim=True))
    fit = fit_readings(model, rng, noise=noise, effort=0, first=np.zeros(0))
    efficiencies = model.parts(fit.posterior.parameters)["efficiency"]
    if fit.goodness.passed and np.abs(efficiencies).max() < np.log(1.5):
        return fit
    if fit.goodness.needs_more_rows:
        raise _refusal(fit, f"There are too few readings; measure {2 * len(readings.powers)}")
    expected = np.abs(readings.amplitudes @ chip.input_columns.T) ** 2
    cause = "More has changed than a drift explains, such as a heater or a fibre"
    if np.median(misfits(expected, readings.powers)) > ANOTHER_DIE_MISFIT:
        cause = "These rows are from another die, or its outputs are connected otherwise"
    raise _refusal(fit, f"{cause}; check that, or calibrate it in full")


def _require_telling(stage: InputStage, readings: Readings, least: int, usual: int) -> None:
    assert readings.drives is not None
    if stage.n_inputs == 1:
        raise ValueError("one input needs no heater; calibrate it by the table of plan_probes()")
    if (count := len(np.unique(readings.drives, axis=0))) < least:
        other = (
            ", or set retrim=True if these are for that" if count == retrim_probes(stage) else ""
        )
        raise ValueError(
            f"{readings.source} has too few readings: {count} different rows, and this die needs "
            f"at least {least}; measure the {usual} that heater_probes() lists{other}"
        )
    if (still := np.ptp(readings.drives, axis=0) < stage.pi_power_mw / 4).any():
        raise ValueError(
            f"the drive of heater {stage.heaters[still.argmax()]} hardly varies in "
            f"{readings.source}; check its unit, and measure the table of heater_probes()"
        )


def _require_lit_lanes(stage: InputStage, input_gains: Complex | Real, source: str) -> None:
    """An MZI that is stuck near one end looks like a live one with a dark branch."""
    powers = np.abs(input_gains[np.argsort(stage.lanes)]) ** 2
    if (dark := powers < _DARK_LANE * powers.max()).any():
        branches = mzi_branches(stage.n_inputs) > 0
        feeder = np.sum(branches != dark, axis=2).min(axis=0).argmin()
        raise ValueError(
            f"next to no light reaches lane {listed(np.flatnonzero(dark))} in {source}: heater "
            f"{stage.heaters[feeder]} is dead, or a guide after it is broken; check its bond, its "
            "wire and its source"
        )


def _guess(
    stage: InputStage, design: Complex, readings: Readings, rng: np.random.Generator
) -> Guess:
    """The search's answer, from the rows that it does not find to be far out."""
    assert readings.drives is not None
    guess = guess_stage(stage, design, readings.drives, readings.powers, rng)
    if (far := guess.misfits > 3 * np.median(guess.misfits)).any():
        return guess_stage(stage, design, readings.drives[~far], readings.powers[~far], rng)
    return guess


def _array_of(guess: Guess, chip: Chip, readings: Readings, rng: np.random.Generator) -> Fit:
    """The build that is most like the search's matrix, by the probes that it would give."""
    alone = np.eye(guess.stage.n_inputs, dtype=complex)[np.argsort(guess.stage.lanes)]
    probes = np.r_[alone, (alone[1:] + alone[:-1]) / 2**0.5, (alone[1:] + 1j * alone[:-1]) / 2**0.5]
    powers = np.abs(probes @ guess.matrix.T) ** 2
    powers[:, np.isnan(readings.powers).all(axis=0)] = np.nan
    implied = Readings(
        source=readings.source,
        amplitudes=probes,
        wavelengths_um=np.full(len(probes), readings.wavelengths_um[0]),
        powers=powers,
        clipping=np.zeros(powers.shape, int),
        names=np.arange(len(probes)).astype(str),
    )
    device = ArrayDevice(chip, readings.wavelengths_um[:1], _GUESS_ERROR)
    return fit_readings(ForwardModel(device, implied), rng, effort=0.25)


def _refusal(fit: Fit, cause: str) -> FitError:
    goodness = fit.goodness
    fault = next(iter(goodness.faults), "a heater's efficiency has changed by over a third")
    source = goodness.readings.source
    return FitError(f"the fit does not explain {source}: {fault}. {cause}", goodness)


def _cause(
    fit: Fit, stage: InputStage, design: Complex, guess: Guess, array: Fit, rng: np.random.Generator
) -> str:
    """Why a joint fit failed. The search's free matrix fits the outputs in any order."""
    readings = fit.model.readings
    if fit.goodness.needs_more_rows:
        wanted = max(usual_probes(stage), 3 * len(readings.powers) // 2)
        return f"There are too few readings; measure at least {wanted}"
    if guess.misfit < _GOOD_GUESS:
        cause = likely_cause(array, None, rng, outputs_only=True)
    else:
        cause = next(_slips(stage, design, readings, rng), None)
    return cause or (
        f"The {fit.goodness.worst()}. No usual slip explains it: check that the file is from this "
        "chip, that each heater and output is in its own column, and that the die's temperature "
        "was steady; if the lab is rougher than assumed, state its noise"
    )


def _slips(
    stage: InputStage, design: Complex, readings: Readings, rng: np.random.Generator
) -> Iterator[str]:
    """The mistakes that the search comes near the readings without."""
    drives, powers = readings.drives, readings.powers
    assert drives is not None

    def search(drives: Real, powers: Real, design: Complex = design) -> Guess | None:
        guess = guess_stage(stage, design, drives, powers, rng, attempts=2)
        return guess if guess.misfit < _GOOD_GUESS and not guess.dead else None

    if search(drives, powers[:, ::-1]):
        yield (
            "It fits with the outputs in reversed order: out_0 is the guide with the lowest y, so "
            "renumber the columns"
        )
    for unit, converted in in_other_units(powers):
        if search(drives, converted):
            yield f"It fits if the powers are not linear: give the unit as {unit.name}"
    shifts = {"above": (drives[1:], powers[:-1]), "below": (drives[:-1], powers[1:])}
    for side, shifted in shifts.items():
        if search(*shifted):
            yield (
                f"It fits if each row's drives go with the readings {side} them: check how the "
                "columns were pasted, and that the heaters settle before each reading"
            )
    for rows in np.array_split(np.arange(len(powers)), 2):
        if part := search(drives[rows], powers[rows]):
            expected = np.abs(part.stage.prepared(drives) @ part.matrix.T) ** 2
            foreign = misfits(expected, powers) > ANOTHER_DIE_MISFIT
            if foreign.any() and foreign[rows].mean() < 0.1 and _is_one_run(foreign):
                first, last = readings.names[foreign][[0, -1]]
                yield (
                    f"Rows {first} to {last} are from another die than the rest, or the bench was "
                    "changed between them; keep one die's rows in a table"
                )
    nearest_first = sorted(combinations(range(len(stage.heaters)), 2), key=lambda p: p[1] - p[0])
    for pair in nearest_first[:_MOST_SWAPS]:
        order = np.arange(len(stage.heaters))
        order[list(pair)] = pair[::-1]
        if search(drives[:, order], powers):
            one, other = (stage.heaters[heater] for heater in pair)
            yield f"It fits with the heaters {one} and {other} swapped: check their wires"


def _is_one_run(chosen: np.ndarray) -> bool:
    """Whether the chosen rows are most of a stretch of the table."""
    first, last = np.flatnonzero(chosen)[[0, -1]]
    return bool(chosen[first : last + 1].mean() > 0.7)
