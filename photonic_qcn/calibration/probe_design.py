"""Which probes to measure: a greedy D-optimal design of inputs, or random heater powers."""

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.calibration.forward.devices import designed, device_for
from photonic_qcn.calibration.forward.readout import Device, ForwardModel
from photonic_qcn.calibration.screening import (
    MOST_ROWS,
    MOST_WAVELENGTHS,
    least_probes,
    readings_needed,
    retrim_probes,
    usual_probes,
)
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.lab.heater_table import ratings_of
from photonic_qcn.lab.probe_table import Probes, Readings
from photonic_qcn.models.measurement import Model
from photonic_qcn.solver.arrays import Complex, Real, single_threaded

_PAIRS_PER_INPUT = 1.5  # one ties the phases together, and the rest test them
_FARTHEST_PAIR = 6  # in inputs; light from further apart hardly meets
_SWEEP_SHARES = (-0.6, -0.3, 0, 0.3, 0.6)  # of the way to the ends of the platform's range
_NOISE, _DARK = 0.01, 1e-3  # of the lab that the plan assumes
_MOST_HEATER_PROBES = 100_000
_LEAST_MEAN_TURNS = 0.25  # heaters that share less than this each show too little of their phase


def heater_probes(
    stage: InputStage, count: int | None, rng: np.random.Generator, *, retrim: bool = False
) -> Real:
    """Random heater powers to measure, up to a full turn of phase and within the ratings.

    Args:
        count: By default 10 for each input and at least 70; for a re-trim, about a dozen.

    Returns:
        (S, 2L − 1) powers in mW for a stage of L inputs.

    Example:
        >>> stage = pq.export_chip(chip, "die.gds").stage
        >>> pq.heater_probes(stage, None, np.random.default_rng(0)).shape
        (70, 9)
    """
    ratings, least = ratings_of(stage), least_probes(stage, retrim=retrim)
    if count is None:
        count = retrim_probes(stage) if retrim else usual_probes(stage)
    if not least <= count <= _MOST_HEATER_PROBES:
        raise ValueError(f"this die needs {least} to {_MOST_HEATER_PROBES:,} probes, got {count}")
    tops = np.minimum(stage.pi_power_mw * stage.linear_drive(np.array(2.0)), ratings.limit_mw)
    shares = rng.random((count, len(tops)))
    if most := ratings.max_total_mw:
        if most < (needed := _LEAST_MEAN_TURNS * tops.sum()):
            raise ValueError(
                f"{most:g} mW in all cannot turn this die's phases far enough to calibrate it; "
                f"set max_total_mw= to {np.ceil(needed):.0f} or more"
            )
        # A higher power of the shares cools a row and still lets single heaters go far.
        while (hot := shares @ tops > most).any():
            shares[hot] **= 1.05
    return np.floor(1e3 * shares * tops) / 1e3


def plan_probes(
    subject: Model | Chip,
    *,
    single_input: bool = False,
    count: int | None = None,
    wavelengths_nm: ArrayLike | None = None,
) -> Probes:
    """The input settings that determine the most about a chip or a network.

    Each input is lit alone, and then in the most telling pairs at phases 0 and π/2.

    Args:
        subject: A `Chip`, a `Network` or a fitted QCN.
        single_input: Never light two inputs at once; use several wavelengths instead. A lattice's
            spare inputs are lit too, so there is a column for each of its `facet_guides`.
        count: The most probes to list.
        wavelengths_nm: Where to light each input alone, besides the design wavelength.

    Returns:
        S settings of the L inputs: complex `amplitudes` (S, L) of unit power and, if there are
        several, `wavelengths_um` (S,). `write_csv` writes the table to fill in.

    Example:
        >>> probes = pq.plan_probes(chip)
        >>> probes.amplitudes.shape[1] == len(chip.input_guides)
        True
        >>> probes.write_csv("to_measure.csv", chip.n_guides)
    """
    design = designed(subject)
    chip = design if isinstance(design, Chip) else None
    design_um = chip.platform.process.wavelength_um if chip else 0.0  # a network has none
    device = device_for(design, np.array([design_um]), every_facet=single_input, planning=True)
    inputs, single_input = device.n_inputs, single_input or device.n_inputs == 1
    wavelengths = _wavelengths(chip, wavelengths_nm, single_input)
    probes = np.tile(np.eye(inputs, dtype=complex), (len(wavelengths), 1))
    at = np.repeat(wavelengths, inputs)

    needed = readings_needed(device, len(wavelengths), superposed=not single_input)
    least = max(
        len(probes) + (0 if single_input else 2 * (inputs - 1)), -(-needed // device.n_outputs)
    )
    if count is not None and not least <= count <= MOST_ROWS:
        raise ValueError(f"this plan takes from {least} to {MOST_ROWS} probes, not {count}")
    if not single_input:
        # A network is information only through its effects, so it takes every pair, at four phases.
        usual = np.ceil(_PAIRS_PER_INPUT * inputs) if chip else inputs * (inputs - 1)
        wanted = max(usual, np.ceil((least - len(probes)) / 2))
        if count is not None:
            wanted = (count - len(probes)) // 2
        with single_threaded(with_scipy=False):
            pairs = _best_pairs(device, design_um, int(min(wanted, (MOST_ROWS - len(probes)) // 2)))
        probes, at = np.r_[probes, pairs], np.r_[at, np.full(len(pairs), design_um)]
    # Where the plan has too few different probes, repeats at least show the noise.
    rows = np.arange(max(len(probes), least, count or 0 if single_input else 0)) % len(probes)
    rows = rows[np.argsort(at[rows], kind="stable")]
    return Probes(probes[rows], at[rows] if len(wavelengths) > 1 else None)


def _wavelengths(chip: Chip | None, given_nm: ArrayLike | None, single_input: bool) -> Real:
    if chip is None:
        if given_nm is not None:
            raise ValueError("a network has no wavelength; leave the wavelengths out")
        return np.zeros(1)
    design_um, span = chip.platform.process.wavelength_um, chip.platform.coverage.wavelength
    if given_nm is None:
        reach = min(design_um - span.low, span.high - design_um) if single_input else 0
        given_nm = [1e3 * (design_um + reach * share) for share in _SWEEP_SHARES]
    wavelengths: Real = np.unique(np.r_[design_um, np.ravel(given_nm) * 1e-3].round(6))
    span.require(wavelengths)
    if len(wavelengths) > MOST_WAVELENGTHS:
        raise ValueError(f"a fit uses at most {MOST_WAVELENGTHS} wavelengths; give fewer")
    return wavelengths


def _best_pairs(device: Device, design_um: float, count: int) -> Complex:
    """Add, one by one, the pair that most shrinks the parameters' joint uncertainty."""
    inputs = device.n_inputs
    first, second = np.triu_indices(inputs, 1)
    if count < len(first):
        near = second - first <= max(_FARTHEST_PAIR, count // inputs + 2)
        first, second = first[near], second[near]
    alone = np.eye(inputs, dtype=complex)
    pairs = (alone[first, None] + np.array([[1], [1j]]) * alone[second, None]) / np.sqrt(2)
    if count >= len(pairs):
        # Every pair is in: go round again at the opposite phases.
        opposite = (alone[first, None] - np.array([[1], [1j]]) * alone[second, None]) / np.sqrt(2)
        return np.resize(np.r_[pairs, opposite], (2 * count, inputs))

    probes = np.r_[alone, pairs.reshape(-1, inputs)]
    blocks = np.array_split(probes, 1 + len(probes) // 64)  # each row adds a parameter, its level
    jacobian = np.concatenate([_whitened_jacobian(device, design_um, block) for block in blocks])
    singles = jacobian[:inputs].reshape(-1, jacobian.shape[2])
    candidates = jacobian[inputs:].reshape(len(pairs), -1, jacobian.shape[2])
    information = np.eye(jacobian.shape[2]) + singles.T @ singles
    chosen: list[int] = []
    group = np.arange(inputs)  # inputs whose phases the chosen pairs tie together
    for _ in range(count):
        whitened = candidates @ np.linalg.cholesky(np.linalg.inv(information))
        gains = np.linalg.slogdet(np.eye(whitened.shape[1]) + whitened @ whitened.swapaxes(1, 2))[1]
        gains[chosen] = -np.inf
        if (joins := group[first] != group[second]).any():
            gains[~joins] = -np.inf
        chosen.append(best := int(gains.argmax()))
        group[group == group[second[best]]] = group[first[best]]
        information += candidates[best].T @ candidates[best]
    return pairs[sorted(chosen)].reshape(-1, inputs)


def _whitened_jacobian(device: Device, design_um: float, probes: Complex) -> Real:
    """(S, N, P) each reading's change per prior standard deviation, in units of its error."""
    blank = np.zeros((len(probes), device.n_outputs), int)
    at = np.full(len(probes), design_um)
    model = ForwardModel(
        device, Readings("", probes, at, powers=blank + 1.0, clipping=blank, names=at.astype(str))
    )
    powers, jacobian, *_ = model.predict(np.zeros(model.size), fine=False)
    errors = np.sqrt((_NOISE * powers) ** 2 + 2 * powers.clip(0) * device.model_error**2 + _DARK**2)
    shared = slice(model.groups["phase"].stop)
    return (jacobian * model.prior_sigmas())[..., shared] / errors[..., None]
