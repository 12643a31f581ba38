"""`simulate`: one call for chips, networks and models, on either engine."""

from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.network import Network
from photonic_qcn.simulation.lindblad_engine import dephased_effects, network_effects
from photonic_qcn.simulation.results import Simulation, require_rate, transmission
from photonic_qcn.simulation.subjects import is_iqc, network_and_states
from photonic_qcn.solver.arrays import Numbers, expectations, single_threaded

Engine = Literal["lindblad", "strawberryfields"]

MAX_DEPHASING_PER_MM = 1e4
MAX_TIME = 1e9  # in drain times
_MOST_PROGRAM_MODES = 2000
_TRIAL_TIMES, _LEFT_INSIDE = (12.5, 25, 50, 100, 200), 1e-3  # in drain times


def simulate(
    subject: Any,
    X: ArrayLike,
    engine: Engine = "lindblad",
    *,
    loss_db_per_cm: float = 0.0,
    dephasing_per_mm: float = 0.0,
    dephasing: float | None = None,
    time: float | None = None,
    standard_error: float = 0.003,
    random_state: int | np.random.Generator | None = 0,
) -> Simulation:
    """Send rows through a chip, a fitted model or a bare network.

    Args:
        subject: A `Chip`, a fitted classifier or a `Network`.
        X: (S, F) rows; for a bare network, states.
        engine: "lindblad" is the solver core. "strawberryfields" runs a program on that library.
        loss_db_per_cm: A chip's propagation loss.
        dephasing_per_mm: A chip's rate Γ of a jump √Γ |i⟩⟨i| on every guide.
        dephasing: A network's rate on its hidden sites, or an IQC's on its qubits, in place of
            its own. It is a different thing from a chip's.
        time: When a network is read out. By default "lindblad" waits for ever, and
            "strawberryfields" until 0.1% of the light is left, or 200 drain times at most.
        standard_error: "strawberryfields" samples random phases until every class power is known
            this well, or for 10,000 realisations at most.
        random_state: Seed of those phases.
    """
    if engine not in ("lindblad", "strawberryfields"):
        raise ValueError(f"engine must be 'lindblad' or 'strawberryfields', got {engine!r}")
    if not standard_error > 0:
        raise ValueError(f"standard_error must be above 0, got {standard_error}")
    _require_fitting_rates(subject, loss_db_per_cm, dephasing_per_mm, dephasing, time)
    rng = np.random.default_rng(random_state)
    if isinstance(subject, Chip):
        return _chip(subject, X, engine, loss_db_per_cm, dephasing_per_mm, standard_error, rng)
    if is_iqc(subject):
        if engine != "lindblad" or time is not None:
            raise ValueError(
                "an IQC's qubits run on the lindblad engine only, for their own fixed time; "
                "design a chip from an IQC-AIL to use Strawberry Fields"
            )
        powers = subject.simulate(X, dephasing).class_powers
        return Simulation(
            engine, subject.classes_, powers, powers, 0 * powers, np.zeros(len(powers))
        )
    network, states, classes = network_and_states(subject, X, dephasing)
    _require_reachable(network, time)
    return _network(network, states, classes, engine, time, standard_error, rng)


def strawberry_program(
    subject: Any,
    row: ArrayLike,
    *,
    loss_db_per_cm: float = 0.0,
    dephasing_per_mm: float = 0.0,
    dephasing: float | None = None,
    time: float | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> Any:
    """The `strawberryfields.Program` that sends one row, as coherent light, through `subject`.

    Run it on the "gaussian" engine. A chip's modes are its guides. A network's are its sites,
    then a tap for each step and exit. Dephasing appears as one realisation of random phases.
    """
    from photonic_qcn.simulation import circuits

    _require_fitting_rates(subject, loss_db_per_cm, dephasing_per_mm, dephasing, time)
    rng = np.random.default_rng(random_state)
    if isinstance(subject, Chip):
        states, inputs, size = subject.input_amplitudes(row), subject.input_guides, subject.n_guides
        array = circuits.ChipCircuit(subject, loss_db_per_cm, dephasing_per_mm)
        gates = array.gates(array.phases(rng))
    else:
        network, states, _ = network_and_states(subject, row, dephasing)
        _require_reachable(network, time)
        tapped = circuits.NetworkCircuit(network, _finite_time(network, time))
        size = len(network.hamiltonian) + tapped.n_steps * network.n_exits
        if size > _MOST_PROGRAM_MODES:
            raise ValueError(
                f"the program would have {size:,} modes and the limit is {_MOST_PROGRAM_MODES:,}; "
                "give a shorter time"
            )
        inputs = np.arange(network.n_inputs)
        gates = tapped.gates(tapped.phases(rng), range(tapped.n_steps))
    if len(states) != 1:
        raise ValueError(f"a program holds one row, got {len(states)}; pass one")
    return circuits.program_of(size, chain(circuits.coherent_inputs(states[0], inputs), gates))


def blackbird_text(program: Any) -> str:
    """A program in the Blackbird language."""
    from photonic_qcn.simulation.strawberry_import import strawberry_fields

    return str(strawberry_fields().io.to_blackbird(program).serialize())


def _require_fitting_rates(
    subject: Any,
    loss_db_per_cm: float,
    dephasing_per_mm: float,
    dephasing: float | None,
    time: float | None,
) -> None:
    require_rate("loss_db_per_cm", loss_db_per_cm)
    require_rate("dephasing_per_mm", dephasing_per_mm, MAX_DEPHASING_PER_MM)
    if isinstance(subject, Chip) and (dephasing is not None or time is not None):
        raise ValueError("dephasing and time belong to a network; a chip takes dephasing_per_mm")
    if not isinstance(subject, Chip) and (loss_db_per_cm or dephasing_per_mm):
        raise ValueError(
            "a model has no length, so rates per cm or mm need a chip; design one, or give "
            "dephasing"
        )
    if time is not None and not time > 0:
        raise ValueError(f"time must be above 0, got {time}")


def _chip(
    chip: Chip,
    X: ArrayLike,
    engine: Engine,
    loss_db_per_cm: float,
    dephasing_per_mm: float,
    goal: float,
    rng: np.random.Generator,
) -> Simulation:
    states, realisations = chip.input_amplitudes(X), 0
    errors = np.zeros((len(states), len(chip.classes)))
    left = transmission(loss_db_per_cm, chip.length_um)
    if engine == "strawberryfields":
        from photonic_qcn.simulation.strawberry_engine import chip_ensemble

        with single_threaded():
            ensemble = chip_ensemble(chip, loss_db_per_cm, dephasing_per_mm, states, goal, rng)
        ports, errors = expectations(ensemble.operators, states), ensemble.standard_error(states)
        realisations = 2 * len(ensemble.samples) * bool(dephasing_per_mm)
    elif dephasing_per_mm:
        ports = expectations(
            left * dephased_effects(chip, dephasing_per_mm, np.eye(chip.n_guides)), states
        )
    else:
        fields = states @ chip.input_columns.T
        ports = left * (fields.real**2 + fields.imag**2)
    powers = ports @ chip.readout.T
    return Simulation(
        engine, chip.classes, powers, ports, errors, np.zeros(len(states)), None, realisations
    )


def _network(
    network: Network,
    states: Numbers,
    classes: Any,
    engine: Engine,
    time: float | None,
    goal: float,
    rng: np.random.Generator,
) -> Simulation:
    errors, realisations = np.zeros((len(states), network.n_exits)), 0
    if engine == "strawberryfields":
        from photonic_qcn.simulation.strawberry_engine import network_ensemble

        is_chosen, time = time is None, _finite_time(network, time)
        if is_chosen:
            _require_settled(network, states, time)
        with single_threaded():
            ensemble = network_ensemble(network, time, states, goal, rng)
        values, errors = expectations(ensemble.operators, states), ensemble.standard_error(states)
        realisations = 2 * len(ensemble.samples) * bool(network.dephasing.any())
    elif time is None or time == np.inf:
        time, values = np.inf, np.c_[network.probabilities(states), network.trapped(states)]
    else:
        effects, inside = network_effects(network, time)
        values = expectations(np.r_[effects, [inside]], states)
    powers = values[:, :-1]
    return Simulation(engine, classes, powers, powers, errors, values[:, -1], time, realisations)


def _require_reachable(network: Network, time: float | None) -> None:
    longest = MAX_TIME / (float(network.drain_rate.max()) or 1.0)
    if time is not None and longest < time < np.inf:
        raise ValueError(f"time is {time:g} and the limit is {longest:g}; leave it unset")


def _require_settled(network: Network, states: Numbers, time: float) -> None:
    """Refuse a default time at which the light still inside would change a clear label."""
    early = expectations(network_effects(network, time)[0], states).argmax(axis=1)
    final = network.probabilities(states)
    shortfall = final.max(axis=1) - final[np.arange(len(states)), early]
    if count := np.count_nonzero(shortfall > _LEFT_INSIDE):
        raise ValueError(
            f"the network empties so slowly that {count} rows still have another label at time "
            f"{time:g}; give the time yourself, or use engine='lindblad'"
        )


def _finite_time(network: Network, time: float | None) -> float:
    """The given time, or the first of the trial times at which the network is nearly empty."""
    if time == np.inf:
        raise ValueError("Strawberry Fields needs a finite time; give one, or leave it unset")
    if time:
        return time
    trials = np.divide(_TRIAL_TIMES, network.drain_rate.max() or 1.0).tolist()
    inside = (np.linalg.eigvalsh(network_effects(network, trial)[1]).max() for trial in trials)
    return next(
        (t for t, left in zip(trials, inside, strict=True) if left < _LEFT_INSIDE), trials[-1]
    )
