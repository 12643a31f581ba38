"""Fitting each heater's offset and efficiency from the intensities at the array's outputs.

The array and the detectors are fitted too, as one free matrix, because neither is known yet.
Intensities cannot tell a lane's phase from the phase of that matrix's column, so the offsets are
those with which the array looks most like its design. Calibrating the chip takes up the rest.
"""

from dataclasses import dataclass

import numpy as np

from photonic_qcn.calibration.forward.input_stage import ProbedStage, StageFit
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.solver.arrays import Real, single_threaded

LARGEST_RESIDUAL = 0.15
_ATTEMPTS = 8
_CLEAN_RESIDUAL = 0.03  # a fit this good needs no second opinion


@dataclass(frozen=True)
class HeaterFit:
    """A calibrated input stage, and how well it explains the measurement.

    Attributes:
        residual: Root-mean-square error of each probe's output amplitudes, which have unit norm.
        array_overlap: Between the fitted array and the chip's; 1 if they are the same.
    """

    stage: InputStage
    residual: float
    array_overlap: float


def least_probes(n_inputs: int) -> int:
    return 20 * n_inputs


def heater_probes(stage: InputStage, count: int | None, rng: np.random.Generator) -> Real:
    """Random heater powers to measure, each up to the power expected to give 2π.

    Returns:
        (S, 2L − 1) powers in mW for a stage of L inputs. S is `count`, or by default 200 or more.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> from photonic_qcn.layout.export import default_stage
        >>> stage = default_stage(chip)
        >>> pq.heater_probes(stage, 120, rng).shape
        (120, 9)
    """
    stage.require_heaters()
    least = least_probes(stage.n_inputs)
    count = max(200, 2 * least) if count is None else count
    if not least <= count <= 100_000:
        raise ValueError(f"this stage needs {least} to 100,000 probes, got {count}")
    return (2 * stage.pi_power_mw * rng.random((count, len(stage.heaters)))).round(3)


def fit_heaters(chip: Chip, stage: InputStage, powers_mw: Real, outputs: Real) -> HeaterFit:
    """Calibrate a stage from heater powers (S, 2L − 1) and the output powers (S, N) they gave.

    Outputs are in any linear unit, and the laser may drift between probes.

    Returns:
        The calibrated `stage`, and the rms `residual` of the normalised output amplitudes.

    Raises:
        ValueError: If the probes are too few, or no stage explains them.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> from photonic_qcn.layout.export import default_stage
        >>> stage = default_stage(chip)
        >>> die = pq.VirtualDie.random(chip, stage, rng)
        >>> powers_mw = pq.heater_probes(stage, 120, rng)
        >>> pq.fit_heaters(chip, stage, powers_mw, die.measure(powers_mw, rng)).stage.calibrated
        True
    """
    _require_usable(chip, stage, powers_mw, outputs)
    expected = np.pi * powers_mw / stage.pi_power_mw
    shares = outputs.clip(0) / outputs.clip(0).sum(axis=1, keepdims=True)
    design = chip.transfer_matrix()[:, chip.input_guides[np.argsort(stage.lanes)]]
    model = ProbedStage(expected - expected.mean(axis=0), np.sqrt(shares), design)
    rng, fits = np.random.default_rng(0), []
    with single_threaded():
        for attempt in range(_ATTEMPTS):
            # Later attempts start from half of the probes, to fall into other local minima.
            rows = rng.random(len(shares)) < (0.5 if attempt else 1)
            fits.append(model.refined(model.first_guess(rows, stage.splitter_rad)))
            residuals = sorted(fit.residual for fit in fits if fit.is_in_order)
            repeated = len(residuals) > 1 and residuals[1] < 1.01 * residuals[0] < LARGEST_RESIDUAL
            if repeated or min(residuals, default=1) < _CLEAN_RESIDUAL:
                break
        if (best := min(fits, key=_rank)).residual > _CLEAN_RESIDUAL:
            best = min(best, model.refined(model.with_one_heater_dead(best)), key=_rank)
    if best.residual > LARGEST_RESIDUAL or not best.is_in_order or best.efficiencies.min() < 0.1:
        raise ValueError(_why_not(best, stage))
    calibrated = stage.replace(
        calibrated=True,
        offsets_rad=(best.phases_rad - best.efficiencies * expected.mean(axis=0)) % (2 * np.pi),
        pi_power_mw=stage.pi_power_mw / best.efficiencies,
        splitter_rad=best.splitter_rad,
        output_gains=best.output_gains,
    )
    return HeaterFit(calibrated, best.residual, best.overlap)


def _rank(fit: StageFit) -> tuple[bool, float]:
    return not fit.is_in_order, fit.residual


def _require_usable(chip: Chip, stage: InputStage, powers_mw: Real, outputs: Real) -> None:
    stage.require_heaters()
    shapes = (len(outputs), len(stage.heaters)), (len(outputs), chip.n_guides)
    if (powers_mw.shape, outputs.shape) != shapes:
        raise ValueError(
            f"need heater powers {shapes[0]} and outputs {shapes[1]}, "
            f"got {powers_mw.shape} and {outputs.shape}"
        )
    if len(outputs) < (least := least_probes(stage.n_inputs)):
        raise ValueError(f"{len(outputs)} probes are too few; measure at least {least}")
    if not (np.isfinite(powers_mw).all() and np.isfinite(outputs).all()):
        raise ValueError("some powers are not finite numbers; drop those probes")
    if (dark := outputs.sum(axis=1) <= 0).any():
        raise ValueError(f"probe {dark.argmax()} has no light; check the unit, or drop the row")
    if (still := np.ptp(powers_mw, axis=0) < stage.pi_power_mw / 4).any():
        raise ValueError(
            f"the power of heater {stage.heaters[still.argmax()]} hardly varies; give it in mW, "
            "from the probes of heater_probes()"
        )


def _why_not(fit: StageFit, stage: InputStage) -> str:
    if fit.residual <= LARGEST_RESIDUAL and fit.is_in_order:
        name = stage.heaters[fit.efficiencies.argmin()]
        return f"heater {name} has next to no effect on the outputs; check its probe and its wire"
    found = f"residual {fit.residual:.2f}, overlap with the designed array {fit.overlap:.2f}"
    return (
        f"no heater offsets explain the measurement ({found}); check that each heater and output "
        "is in its own column, and that this is the chip that was measured"
    )
