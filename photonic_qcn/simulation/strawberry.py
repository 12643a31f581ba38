"""Chips and networks as Strawberry Fields circuits.

Slices are exponentiated here, from H, so that this is a second calculation beside the core's.
They enter as `PassiveChannel`s, which the Gaussian backend applies as α → Tα with no
decomposition and no compiler in between.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy.linalg import expm

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.network import Network
from photonic_qcn.simulation.strawberry_import import strawberry_fields
from photonic_qcn.solver.arrays import Complex, Integers, Numbers, Real, dagger, projectors
from photonic_qcn.solver.parallel import tracked
from photonic_qcn.waveguides.coupling import Scales, transmission

Gate = tuple[Any, Sequence[int]]  # an operation and its modes

# Of one random kick, in rad². Kicks of variance v overstate incoherent hopping by a share v²/12.
_WANTED_PHASE_VARIANCE, _LARGEST_PHASE_VARIANCE = 0.1, 0.4
_SQUEEZING = 1.0  # any would do: the Gaussian backend is exact
_MOST_ELEMENTS = 2**17  # in a chip's channels; one per slice of 63 guides is a minute of Blackbird

_QUIET = {"warn_connected": False}  # spare modes and emptied taps stand apart on purpose
_TAPS_PER_RUN = 24  # more taps slow every gate, and fewer mean more programs
_FEWEST_PAIRS, _MOST_PAIRS = 30, 5000  # 30 pairs know their own sigma to 13%
_MOST_GATES = 500_000  # in one run
_BLOCK_ROWS = 2000  # whose errors are held at once


def program_of(n_modes: int, gates: Iterable[Gate]) -> Any:
    program = strawberry_fields().Program(n_modes, "photonic_qcn")
    with program.context as modes:
        for operation, targets in gates:
            operation | tuple(modes[int(target)] for target in targets)
    return program


def coherent_inputs(amplitudes: Numbers, modes: Integers) -> Iterator[Gate]:
    """Coherent light with the given amplitudes."""
    for amplitude, mode in zip(amplitudes, modes, strict=True):
        size, phase = float(abs(amplitude)), float(np.angle(amplitude))
        yield strawberry_fields().ops.Dgate(size, phase), [mode]


def probe_inputs(modes: Integers, first_spare: int) -> Iterator[Gate]:
    """Each input entangled with a spare mode, so that one run gives the response to every input."""
    for index, mode in enumerate(modes):
        yield strawberry_fields().ops.S2gate(_SQUEEZING), [mode, first_spare + index]


def probed_response(state: Any, n_inputs: int) -> Complex:
    """(modes, L) T[out, in], from the correlations ⟨a b⟩ with the last L modes, the spare ones."""
    covariance, count = state.cov() / (2 * state.hbar), state.num_modes
    (xx, xp), (px, pp) = (np.hsplit(half, 2) for half in np.vsplit(covariance, 2))
    pairs = (xx - pp + 1j * (xp + px))[: count - n_inputs, count - n_inputs :]
    return pairs / (np.sinh(_SQUEEZING) * np.cosh(_SQUEEZING))


class ChipCircuit:
    """A chip slice by slice. Slices are joined between random phases, and in a large array."""

    def __init__(self, chip: Chip, loss_db_per_cm: float, dephasing_per_mm: float) -> None:
        self._ops, self._guides = strawberry_fields().ops, range(chip.n_guides)
        self._gains = chip.port_gains if chip.as_built else None
        self._transmission = transmission(loss_db_per_cm, chip.length_um)
        step_um, bands = chip.slices.step_um, chip.coupling_model().bands(chip.slices)
        count = len(chip.slices.widths_um)
        stride = 1 + count * chip.n_guides**2 // _MOST_ELEMENTS
        edges, self.phase_deviation, self.n_kicks = np.r_[0:count:stride, count], 0.0, 0
        if dephasing_per_mm:
            spacing_um = min(
                2 * Scales.of(chip.platform).step_um,
                1e3 * _WANTED_PHASE_VARIANCE / dephasing_per_mm,
            )
            self.n_kicks = int(min(np.ceil(chip.length_um / spacing_um), max(1, count // 2)))
            self.phase_deviation = np.sqrt(dephasing_per_mm * 1e-3 * chip.length_um / self.n_kicks)
            if (excess := self.phase_deviation**2 / _LARGEST_PHASE_VARIANCE) > 1:
                raise ValueError(
                    f"random phases between this chip's slices follow dephasing only up to "
                    f"{dephasing_per_mm / excess:.3g} per mm; lower it, or use the lindblad engine"
                )
            middles = np.round((np.arange(self.n_kicks) + 0.5) * count / self.n_kicks)
            edges = np.r_[0, middles, count].astype(int)
        self._sections = []
        for start, stop in pairwise(edges):
            steps = expm(1j * step_um * bands.part(0, slice(start, stop)).dense())
            transfer = reduce(lambda total, step: step @ total, steps)
            self._sections.append(self._ops.PassiveChannel(transfer))

    def phases(self, rng: np.random.Generator) -> Real:
        """One realisation of the dephasing: (kicks, N)."""
        return self.phase_deviation * rng.standard_normal((self.n_kicks, len(self._guides)))

    def gates(self, phases: Real) -> Iterator[Gate]:
        if self._gains:
            yield self._ops.PassiveChannel(np.diag(self._gains[0])), self._guides
        for index, section in enumerate(self._sections):
            yield section, self._guides
            for guide, phase in enumerate(phases[index] if index < len(phases) else ()):
                yield self._ops.Rgate(float(phase)), [guide]
        # Uniform loss commutes with the rest, so one channel per guide holds all of it.
        for guide in self._guides if self._transmission < 1 else ():
            yield self._ops.LossChannel(self._transmission), [guide]
        if self._gains:
            yield self._ops.PassiveChannel(np.diag(self._gains[1] + 0j)), self._guides


class NetworkCircuit:
    """A network in short steps of time. In each, a beam splitter taps every exit into a fresh mode.

    Modes are the n sites, then the taps by step and exit.
    """

    def __init__(self, network: Network, time: float) -> None:
        self._ops, self._network = strawberry_fields().ops, network
        levels = np.linalg.eigvalsh(network.hamiltonian)
        fastest = max(np.ptp(levels) / 2, network.site_decay.max(), network.site_dephasing.max())
        # The splitting error only has to stay below the sampling error, where there is one.
        phase_per_step = 0.4 if network.dephasing.any() else 0.08
        self.n_steps = max(1, int(np.ceil(time * fastest / phase_per_step)))
        self._step = time / self.n_steps
        self._half, self._whole = (
            self._ops.PassiveChannel(expm(-1j * network.hamiltonian * self._step * share))
            for share in (0.5, 1)
        )

    def phases(self, rng: np.random.Generator) -> Real:
        """One realisation of the dephasing: (steps, n)."""
        deviation = np.sqrt(self._network.site_dephasing * self._step)
        return deviation * rng.standard_normal((self.n_steps, len(deviation)))

    def gates(self, phases: Real, steps: range) -> Iterator[Gate]:
        """Some of the steps; their taps are numbered from the first of them."""
        network, ops = self._network, self._ops
        size, exits = len(network.hamiltonian), network.n_exits
        taps = [
            ops.BSgate(float(np.arccos(np.exp(-rate * self._step / 2))), 0.0)
            for rate in network.drain_rate
        ]
        # Half of each step's loss falls on either side of the tap.
        losses = [
            (ops.LossChannel(float(np.exp(-network.loss[site] * self._step / 2))), [site])
            for site in np.flatnonzero(network.loss).tolist()
        ]
        for count, step in enumerate(steps):
            yield self._whole if step else self._half, range(size)
            for site in np.flatnonzero(phases[step]).tolist():
                yield ops.Rgate(float(phases[step, site])), [site]
            yield from losses
            for index, tap in enumerate(taps):
                yield tap, [int(network.exit_sites[index]), size + count * exits + index]
            yield from losses
        if steps.stop == self.n_steps:
            yield self._half, range(size)


@dataclass(frozen=True)
class Ensemble:
    """Operators (K, L, L) on the inputs, averaged over R pairs of opposite random phases.

    Attributes:
        samples: (R, C, L, L) each pair's class effects, from which the standard error follows.
    """

    operators: Numbers
    samples: Complex
    realisations: int = 0

    def standard_error(self, states: Numbers) -> Real:
        """(S, C)."""
        count, classes, size, _ = self.samples.shape
        errors = np.zeros((len(states), classes))
        if count > 1:
            deviations = self.samples - self.samples.mean(axis=0)
            flat = deviations.reshape(count, classes, size**2).transpose(1, 2, 0).conj()
            for start in range(0, len(states), _BLOCK_ROWS):
                rows = slice(start, start + _BLOCK_ROWS)
                for label in range(classes):
                    values = (projectors(states[rows]) @ flat[label]).real
                    errors[rows, label] = np.linalg.norm(values, axis=1)
            errors /= np.sqrt(count * (count - 1))
        return errors


def chip_ensemble(
    chip: Chip,
    loss_db_per_cm: float,
    dephasing_per_mm: float,
    states: Numbers,
    wanted_error: float,
    rng: np.random.Generator,
) -> Ensemble:
    """An operator for each output guide."""
    circuit, inputs = ChipCircuit(chip, loss_db_per_cm, dephasing_per_mm), len(chip.input_guides)

    def run(phases: Real) -> Complex:
        gates = chain(probe_inputs(chip.input_guides, chip.n_guides), circuit.gates(phases))
        program = program_of(chip.n_guides + inputs, gates)
        result = strawberry_fields().Engine("gaussian").run(program, compile_options=_QUIET)
        rows = probed_response(result.state, inputs)
        return rows.conj()[:, :, None] * rows[:, None, :]

    return _averaged(run, lambda: circuit.phases(rng), chip.readout, states, wanted_error)


def network_ensemble(
    network: Network, time: float, states: Numbers, wanted_error: float, rng: np.random.Generator
) -> Ensemble:
    """An operator for each exit's taps, then one for the light still inside."""
    fields, circuit = strawberry_fields(), NetworkCircuit(network, time)
    size, exits, inputs = len(network.hamiltonian), network.n_exits, network.n_inputs
    if circuit.n_steps * size > _MOST_GATES:
        raise ValueError(
            f"time={time:g} needs {circuit.n_steps:,} steps of {size} sites, which is out of this "
            "engine's reach; shorten the time, or use engine='lindblad'"
        )
    stride = max(1, _TAPS_PER_RUN // exits)
    taps = range(size, size + stride * exits)

    def run(phases: Real) -> Complex:
        # The engine keeps its state between programs, so a few taps are read and emptied in turn.
        engine, tapped = fields.Engine("gaussian"), np.zeros((exits, inputs, inputs), complex)
        for start in range(0, circuit.n_steps, stride):
            emptied = [(fields.ops.Vacuum(), [tap]) for tap in taps]
            opening = emptied if start else probe_inputs(network.input_sites, taps.stop)
            steps = circuit.gates(phases, range(start, min(start + stride, circuit.n_steps)))
            program = program_of(taps.stop + inputs, chain(opening, steps))
            response = probed_response(engine.run(program, compile_options=_QUIET).state, inputs)
            rows = response[size:].reshape(stride, exits, inputs).swapaxes(0, 1)
            tapped += dagger(rows) @ rows
        return np.r_[tapped, [dagger(response[:size]) @ response[:size]]]

    return _averaged(
        run, lambda: circuit.phases(rng), np.eye(exits, exits + 1), states, wanted_error
    )


def _averaged(
    run: Callable[[Real], Complex],
    draw: Callable[[], Real],
    readout: Real,
    states: Numbers,
    wanted_error: float,
) -> Ensemble:
    """Add pairs of opposite phases, which cancel first-order noise, down to `wanted_error`."""
    if not (phases := draw()).any():
        operators = run(phases)
        return Ensemble(operators, np.tensordot(readout, operators, 1)[None])
    total: Numbers = np.zeros(1)
    samples: list[Complex] = []
    wanted = _FEWEST_PAIRS
    while wanted > len(samples):
        for _ in tracked(range(wanted - len(samples)), "Averaging random phases"):
            pair = (run(phases := draw()) + run(-phases)) / 2
            total = total + pair
            samples.append(np.tensordot(readout, pair, 1))
        ensemble = Ensemble(total / len(samples), np.array(samples), 2 * len(samples))
        excess = ensemble.standard_error(states).max(initial=0) / wanted_error
        wanted = min(int(len(samples) * excess**2 * 1.05) + 1, _MOST_PAIRS) if excess > 1 else 0
    return ensemble
