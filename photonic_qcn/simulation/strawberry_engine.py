"""Running the circuits on Strawberry Fields' Gaussian engine."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.files.progress import tracked
from photonic_qcn.models.network import Network
from photonic_qcn.simulation.circuits import (
    ChipCircuit,
    NetworkCircuit,
    probe_inputs,
    probed_response,
    program_of,
)
from photonic_qcn.simulation.strawberry_import import strawberry_fields
from photonic_qcn.solver.arrays import Complex, Numbers, Real, dagger, projectors

_QUIET = {"warn_connected": False}  # spare modes and emptied taps stand apart on purpose
_TAPS_PER_RUN = 24
_FEWEST_PAIRS, _MOST_PAIRS = 30, 5000
_MOST_GATES = 500_000  # in one run
_WATCHED_ROWS = 2000


@dataclass(frozen=True)
class Ensemble:
    """Operators (K, L, L) on the inputs, averaged over R pairs of opposite random phases.

    Attributes:
        samples: (R, C, L, L) each pair's class effects, from which the standard error follows.
    """

    operators: Numbers
    samples: Complex

    def standard_error(self, states: Numbers) -> Real:
        """(S, C)."""
        count, classes, size, _ = self.samples.shape
        errors = np.zeros((len(states), classes))
        if count > 1:
            deviations = self.samples - self.samples.mean(axis=0)
            for label, spread in enumerate(deviations.swapaxes(0, 1)):
                for start in range(0, len(states), _WATCHED_ROWS):
                    rows = slice(start, start + _WATCHED_ROWS)
                    values = (
                        projectors(states[rows]) @ spread.reshape(count, size**2).conj().T
                    ).real
                    errors[rows, label] = np.sqrt(
                        np.square(values).sum(axis=1) / (count * (count - 1))
                    )
        return errors


def chip_ensemble(
    chip: Chip,
    loss_db_per_cm: float,
    dephasing_per_mm: float,
    states: Numbers,
    goal: float,
    rng: np.random.Generator,
) -> Ensemble:
    """An operator for each output guide."""
    circuit, inputs = ChipCircuit(chip, loss_db_per_cm, dephasing_per_mm), len(chip.input_guides)

    def run(phases: Real) -> Complex:
        gates = chain(probe_inputs(chip.input_guides, chip.n_guides), circuit.gates(phases))
        program = program_of(chip.n_guides + inputs, gates)
        rows = probed_response(
            strawberry_fields().Engine("gaussian").run(program, compile_options=_QUIET).state,
            inputs,
        )
        return rows.conj()[:, :, None] * rows[:, None, :]

    return _averaged(run, lambda: circuit.phases(rng), chip.readout, states, goal)


def network_ensemble(
    network: Network, time: float, states: Numbers, goal: float, rng: np.random.Generator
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
            opening = emptied if start else probe_inputs(np.arange(inputs), taps.stop)
            steps = circuit.gates(phases, range(start, min(start + stride, circuit.n_steps)))
            state = engine.run(
                program_of(taps.stop + inputs, chain(opening, steps)), compile_options=_QUIET
            ).state
            response = probed_response(state, inputs)
            rows = response[size:].reshape(stride, exits, inputs).swapaxes(0, 1)
            tapped += dagger(rows) @ rows
        return np.r_[tapped, [dagger(response[:size]) @ response[:size]]]

    return _averaged(run, lambda: circuit.phases(rng), np.eye(exits, exits + 1), states, goal)


def _averaged(
    run: Callable[[Real], Complex],
    draw: Callable[[], Real],
    readout: Real,
    states: Numbers,
    goal: float,
) -> Ensemble:
    """Add pairs of opposite phases, which cancel first-order noise, until the error is `goal`."""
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
        ensemble = Ensemble(total / len(samples), np.array(samples))
        excess = ensemble.standard_error(states).max(initial=0) / goal
        wanted = min(int(len(samples) * excess**2 * 1.05) + 1, _MOST_PAIRS) if excess > 1 else 0
    return ensemble
