"""`simulate`: one call for chips, networks and models, on either engine."""

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.sites import network_of
from photonic_qcn.models.iqc_qubits import QubitModel
from photonic_qcn.models.lattice import Lattice, LatticeModel
from photonic_qcn.models.measurement import Model, network_in, predictor_of
from photonic_qcn.models.network import Network
from photonic_qcn.simulation import strawberry
from photonic_qcn.simulation.strawberry_import import strawberry_fields
from photonic_qcn.solver.arrays import (
    Complex,
    Numbers,
    Real,
    checked_rows,
    dagger,
    expectations,
    normalised,
    require_rate,
    single_threaded,
)
from photonic_qcn.solver.lyapunov import Relaxation, evolve_observables
from photonic_qcn.solver.propagation import evolve_densities
from photonic_qcn.waveguides.coupling import transmission

if TYPE_CHECKING:
    from strawberryfields import Program

Engine = Literal["lindblad", "strawberryfields"]
Sites = Literal["hidden", "all"]

MAX_DEPHASING_PER_MM = 1e4  # coherence then lasts 0.1 µm, less than a wavelength
MAX_TIME = 1e9  # in drain times
_MOST_PROGRAM_MODES = 2000  # the Gaussian backend holds matrices of modes × modes
_TRIAL_TIMES, _LEFT_INSIDE = (12.5, 25, 50, 100, 200), 1e-3  # in drain times


@dataclass(frozen=True)
class Simulation:
    """Where unit power goes, for S rows.

    Attributes:
        class_powers: (S, C).
        port_powers: (S, N) for a chip's guides; for a network, its exits again.
        standard_error: (S, C) of the class powers; zero unless random phases were sampled.
        remaining: (S,) light still inside a network: trapped, or not yet out at `time`.
        time: When a network was read out, in the inverse units of H; None for a chip.
        realisations: How many sets of random phases were averaged.
    """

    engine: str
    classes: NDArray[Any]
    class_powers: Real
    port_powers: Real
    standard_error: Real
    remaining: Real
    time: float | None = None
    realisations: int = 0

    @property
    def labels(self) -> NDArray[Any]:
        """(S,) the class with the most light."""
        return self.classes[self.class_powers.argmax(axis=1)]


def require_sites(subject: Model | Chip, sites: Sites | None) -> None:
    """Refuse a choice of dephased sites that the subject does not have."""
    if sites not in (None, "hidden", "all"):
        raise ValueError(f"dephased_sites must be 'hidden' or 'all', got {sites!r}")
    network = None if isinstance(subject, Chip) else network_in(subject)
    if sites == "hidden" and not (network and network.n_hidden):
        raise ValueError("this has no hidden sites; give dephased_sites='all', or leave it out")


def dephased_sites_of(network: Network, sites: Sites | None) -> tuple[Sites, Real]:
    """The sites to dephase, and (n,) ones on them.

    By default they are the hidden ones, unless there are none, or the network dephases others.
    """
    hidden = np.isin(np.arange(len(network.hamiltonian)), network.hidden_sites)
    if sites is None:
        sites = "hidden" if hidden.any() and not network.site_dephasing[~hidden].any() else "all"
    return sites, (hidden | (sites == "all")).astype(float)


def network_and_states(
    model: Model, X: ArrayLike, dephasing: float | None = None, sites: Sites | None = None
) -> tuple[Network, Numbers]:
    """The model's network, at another dephasing if given, and the rows as (S, L) states."""
    network = network_of(model)
    if dephasing is not None:
        require_rate("dephasing", dephasing)
        network = network.replace(dephasing=dephasing * dephased_sites_of(network, sites)[1])
    if isinstance(model, Network):
        return network, normalised(checked_rows(X, network.n_inputs, "amplitude"))
    return network, predictor_of(model).encoding.encode(X)


def lattice_effects(lattice: Lattice, dephasing_per_um: float) -> Complex:
    """(C, L, L) effects under a jump √Γ |i⟩⟨i| on every site, for the lattice's length."""
    require_rate("dephasing", dephasing_per_um, 1e-3 * MAX_DEPHASING_PER_MM)
    sites, phases = lattice.input_sites, np.exp(1j * lattice.launch_phases_rad)
    evolved = evolve_observables(
        lattice.hamiltonian,
        np.zeros(lattice.n_sites),
        np.full(lattice.n_sites, dephasing_per_um),
        lattice.readout[:, :, None] * np.eye(lattice.n_sites),
        lattice.length_um,
    )
    return phases.conj()[:, None] * evolved[:, sites[:, None], sites] * phases


def dephased_effects(chip: Chip, dephasing_per_mm: float, weights: Real) -> Complex:
    """(K, L, L) operators on the input amplitudes, for K rows (K, N) of weights on the outputs."""
    slices, guides, (before, after) = chip.slices, chip.input_guides, chip.port_gains
    bands, rate = chip.coupling_model().bands(slices), dephasing_per_mm * 1e-3
    weights, size = weights * after**2, len(guides)
    # H = −K, which the sign of the step carries. Evolve whichever end has fewer matrices.
    if len(weights) <= size**2:
        observables = weights[:, :, None] * np.eye(chip.n_guides)
        evolved = evolve_densities(
            bands.part(0, slice(None, None, -1)), slices.step_um, rate, observables
        )
        effects = evolved[:, guides[:, None], guides]
    else:
        units = np.eye(size**2).reshape(-1, size, size)
        basis = (units * (1 + 1j) + units.swapaxes(1, 2) * (1 - 1j)) / 2  # orthonormal, Hermitian
        densities = np.zeros((size**2, chip.n_guides, chip.n_guides), complex)
        densities[:, guides[:, None], guides] = basis
        evolved = evolve_densities(bands.part(0, slice(None)), -slices.step_um, rate, densities)
        effects = np.tensordot(weights @ np.einsum("bnn->nb", evolved).real, basis, 1)
    return before[guides].conj()[:, None] * effects * before[guides]


def network_effects(network: Network, time: float) -> tuple[Complex, Complex]:
    """(C, L, L) effects of what has left by `time`, and (L, L) of what is still inside."""
    network = network.in_layers()
    rates = network.hamiltonian, network.site_decay, network.site_dephasing
    eventual = Relaxation(*rates).observables(network.observed()[:-1])
    # What leaves after `time` is what the state at `time` would eventually give.
    later = evolve_observables(*rates, np.r_[eventual, [np.eye(len(rates[0]))]], time)
    inputs = np.s_[..., : network.n_inputs, : network.n_inputs]
    return (eventual - later[:-1])[inputs], (later[-1] + dagger(later[-1]))[inputs] / 2


def simulate(
    subject: Model | Chip,
    X: ArrayLike,
    engine: Engine = "lindblad",
    *,
    loss_db_per_cm: float = 0.0,
    dephasing_per_mm: float = 0.0,
    dephasing: float | None = None,
    dephased_sites: Sites | None = None,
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
        dephasing: A model's rate in place of its own, in the unit of its H: on a network's sites,
            an IQC's qubits, or every site of a lattice (per µm).
        dephased_sites: Whether that rate acts on a network's "hidden" sites, as by default, or on
            "all".
        time: When a network is read out. By default "lindblad" waits for ever, and
            "strawberryfields" until 0.1% of the light is left, or 200 drain times at most.
        standard_error: "strawberryfields" samples random phases until every class power is known
            this well, or for 10,000 realisations at most.
        random_state: Seed of those phases.

    Returns:
        `.class_powers` (S, C) and `.port_powers` (S, N) as shares of the light launched, with
        `.labels`, `.standard_error` and `.remaining`.

    Example:
        >>> light = pq.simulate(chip, X, loss_db_per_cm=1.0)
        >>> light.class_powers.shape == (len(X), 3)
        True
    """
    if engine not in ("lindblad", "strawberryfields"):
        raise ValueError(f"engine must be 'lindblad' or 'strawberryfields', got {engine!r}")
    if not standard_error > 0:
        raise ValueError(f"standard_error must be above 0, got {standard_error}")
    _require_fitting_rates(subject, loss_db_per_cm, dephasing_per_mm, dephasing, time)
    require_sites(subject, dephased_sites)
    rng = np.random.default_rng(random_state)
    if isinstance(subject, Chip):
        return _chip(subject, X, engine, loss_db_per_cm, dephasing_per_mm, standard_error, rng)
    if isinstance(subject, Network):  # its predictor would solve it at the wrong dephasing
        classes = np.asarray(subject.classes)
    else:
        classes = predictor_of(subject).classes
    if network_in(subject):
        network, states = network_and_states(subject, X, dephasing, dephased_sites)
        _require_reachable(network, time)
        return _network(network, states, classes, engine, time, standard_error, rng)
    if engine != "lindblad" or time is not None:
        raise ValueError(
            "a lattice or an IQC runs on the lindblad engine only, for its own fixed time; design "
            "a chip from a lattice or an IQC-AIL to use Strawberry Fields"
        )
    if isinstance(subject, QubitModel):
        powers = subject.simulate(X, dephasing).class_powers
    elif isinstance(subject, LatticeModel) and dephasing:
        states = predictor_of(subject).encoding.encode(X)
        powers = expectations(lattice_effects(subject.lattice_, dephasing), states)
    elif dephasing:
        raise ValueError("this model has no dephasing of its own; design a chip, and dephase that")
    else:
        powers = predictor_of(subject).class_powers(X)
    return Simulation(engine, classes, powers, powers, 0 * powers, remaining=np.zeros(len(powers)))


def strawberry_program(
    subject: Model | Chip,
    row: ArrayLike,
    *,
    loss_db_per_cm: float = 0.0,
    dephasing_per_mm: float = 0.0,
    dephasing: float | None = None,
    dephased_sites: Sites | None = None,
    time: float | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> "Program":
    """The `strawberryfields.Program` that sends one row, as coherent light, through `subject`.

    The row is (F,), and the options are those of `simulate`. Dephasing appears as one realisation
    of random phases.

    Returns:
        A program for the "gaussian" engine. A chip's modes are its guides. A network's are its
        sites, then a tap for each step and exit.

    Example:
        >>> pq.strawberry_program(chip, X[0]).num_subsystems == chip.n_guides
        True
    """
    _require_fitting_rates(subject, loss_db_per_cm, dephasing_per_mm, dephasing, time)
    require_sites(subject, dephased_sites)
    rng = np.random.default_rng(random_state)
    if isinstance(subject, Chip):
        states, inputs, size = subject.input_amplitudes(row), subject.input_guides, subject.n_guides
        array = strawberry.ChipCircuit(subject, loss_db_per_cm, dephasing_per_mm)
        gates = array.gates(array.phases(rng))
    else:
        network, states = network_and_states(subject, row, dephasing, dephased_sites)
        _require_reachable(network, time)
        tapped = strawberry.NetworkCircuit(network, _finite_time(network, time))
        size = len(network.hamiltonian) + tapped.n_steps * network.n_exits
        if size > _MOST_PROGRAM_MODES:
            raise ValueError(
                f"the program would have {size:,} modes and the limit is {_MOST_PROGRAM_MODES:,}; "
                "give a shorter time"
            )
        inputs = network.input_sites
        gates = tapped.gates(tapped.phases(rng), range(tapped.n_steps))
    if len(states) != 1:
        raise ValueError(f"a program holds one row, got {len(states)}; pass one")
    return strawberry.program_of(size, chain(strawberry.coherent_inputs(states[0], inputs), gates))


def blackbird_text(program: "Program") -> str:
    """A program in the Blackbird language.

    Returns:
        The text of an .xbb file.

    Example:
        >>> pq.blackbird_text(pq.strawberry_program(chip, X[0])).splitlines()[0]
        'name photonic_qcn'
    """
    return str(strawberry_fields().io.to_blackbird(program).serialize())


def _require_fitting_rates(
    subject: Model | Chip,
    loss_db_per_cm: float,
    dephasing_per_mm: float,
    dephasing: float | None,
    time: float | None,
) -> None:
    require_rate("loss_db_per_cm", loss_db_per_cm)
    require_rate("dephasing_per_mm", dephasing_per_mm, MAX_DEPHASING_PER_MM)
    if isinstance(subject, Chip) and (dephasing is not None or time is not None):
        raise ValueError("dephasing= and time= belong to a network; a chip takes dephasing_per_mm=")
    if not isinstance(subject, Chip) and (loss_db_per_cm or dephasing_per_mm):
        raise ValueError(
            "a model has no length, so rates per cm or mm need a chip; design one, or give "
            "dephasing="
        )
    if time is not None and not time > 0:
        raise ValueError(f"time must be above 0, got {time}")


def _chip(
    chip: Chip,
    X: ArrayLike,
    engine: Engine,
    loss_db_per_cm: float,
    dephasing_per_mm: float,
    wanted_error: float,
    rng: np.random.Generator,
) -> Simulation:
    states, realisations = chip.input_amplitudes(X), 0
    errors = np.zeros((len(states), len(chip.classes)))
    left = transmission(loss_db_per_cm, chip.length_um)
    if engine == "strawberryfields":
        with single_threaded():
            ensemble = strawberry.chip_ensemble(
                chip, loss_db_per_cm, dephasing_per_mm, states, wanted_error, rng
            )
        ports, errors = expectations(ensemble.operators, states), ensemble.standard_error(states)
        realisations = ensemble.realisations
    elif dephasing_per_mm:
        ports = expectations(
            left * dephased_effects(chip, dephasing_per_mm, np.eye(chip.n_guides)), states
        )
    else:
        fields = states @ chip.input_columns.T
        ports = left * (fields.real**2 + fields.imag**2)
    return Simulation(
        engine=engine,
        classes=chip.classes,
        class_powers=ports @ chip.readout.T,
        port_powers=ports,
        standard_error=errors,
        remaining=np.zeros(len(states)),
        realisations=realisations,
    )


def _network(
    network: Network,
    states: Numbers,
    classes: NDArray[Any],
    engine: Engine,
    time: float | None,
    wanted_error: float,
    rng: np.random.Generator,
) -> Simulation:
    errors, realisations = np.zeros((len(states), network.n_exits)), 0
    if engine == "strawberryfields":
        is_chosen, time = time is None, _finite_time(network, time)
        if is_chosen:
            _require_settled(network, states, time)
        with single_threaded():
            ensemble = strawberry.network_ensemble(network, time, states, wanted_error, rng)
        values, errors = expectations(ensemble.operators, states), ensemble.standard_error(states)
        realisations = ensemble.realisations
    elif time is None or time == np.inf:
        time, values = np.inf, np.c_[network.probabilities(states), network.trapped(states)]
    else:
        effects, inside = network_effects(network, time)
        values = expectations(np.r_[effects, [inside]], states)
    return Simulation(
        engine=engine,
        classes=classes,
        class_powers=values[:, :-1],
        port_powers=values[:, :-1],
        standard_error=errors,
        remaining=values[:, -1],
        time=time,
        realisations=realisations,
    )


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
    times = np.divide(_TRIAL_TIMES, network.drain_rate.max() or 1.0).tolist()
    for trial in times:
        if np.linalg.eigvalsh(network_effects(network, trial)[1]).max() < _LEFT_INSIDE:
            break
    return float(trial)
