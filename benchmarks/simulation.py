"""The engines beside a Strawberry Fields program or a `mesolve` per state; photon statistics.

The peers' cost is the same for every state, so a few are timed and scaled to 1,000.
"""

from functools import partial

import numpy as np

import photonic_qcn as pq
from benchmarks.design import trained
from benchmarks.harness import compare, measure, peak_mb, report, run_parts, seconds
from photonic_qcn.simulation.strawberry_import import strawberry_fields
from photonic_qcn.solver.arrays import random_states
from tests.references import qutip_chip, random_network
from tests.simulation.rough_guides import mean_changes

RNG = np.random.default_rng(2027)
MODEL, TRAINING, HELD_OUT = trained("iris", 0)
CHIP = pq.design(MODEL, X=TRAINING.rows)
ROWS = RNG.choice(TRAINING.rows, 1000) + 0.1 * RNG.normal(size=(1000, 4))


def engines():
    fields = strawberry_fields()
    program = pq.strawberry_program(CHIP, ROWS[0])
    per_program = seconds(lambda: fields.Engine("gaussian").run(program), 3)
    compare(
        "Strawberry Fields, 1,000 states",
        partial(pq.simulate, CHIP, ROWS, "strawberryfields"),
        1000 * per_program,
        least=50,
    )
    compare(
        "Lindblad, 1 state, against one program",
        lambda: pq.simulate(CHIP.replace(), ROWS[:1]),
        per_program,
    )
    per_solve = seconds(partial(qutip_chip(CHIP, 1.0), CHIP.launch(ROWS[0])[0]), 3)
    for count, least in ((1000, 20), (1, 2)):
        ours = partial(pq.simulate, CHIP, ROWS[:count], dephasing_per_mm=1)
        compare(
            f"Dephased chip, {count} states, against mesolve", ours, count * per_solve, least=least
        )


def agreement():
    network = random_network((5, 8, 2), RNG, complex_hoppings=True)
    chip, states = pq.design(network), random_states(200, 5, RNG, real=False)

    def both(subject, **settings):
        core, fields = (
            pq.simulate(subject, states, e, **settings) for e in ("lindblad", "strawberryfields")
        )
        return np.abs(core.class_powers - fields.class_powers), fields

    report(
        "Engines on a chip, largest difference", both(chip, loss_db_per_cm=2)[0].max(), most=1e-6
    )
    difference, fields = both(chip, dephasing_per_mm=1)
    report("  dephased, in standard errors", (difference / fields.standard_error).max(), most=4)
    report(
        "  standard error",
        fields.standard_error.max(),
        most=0.003,
        note=f"{fields.realisations} realisations",
    )
    difference, fields = both(network, time=50)
    report(
        "Engines on a network at time 50",
        difference.max(),
        most=1e-3,
        note=f"up to {fields.remaining.max():.1%} still inside",
    )
    exact = qutip_chip(chip, 1.0)(chip.launch(states[0])[0], atol=1e-12, rtol=1e-11, max_step=0.5)
    ours = pq.simulate(chip, states[:1], dephasing_per_mm=1).port_powers[0]
    report("Lindblad against mesolve", np.abs(ours - exact).max(), most=1e-6)


def monte_carlo():
    def sample(draws):
        return partial(pq.tolerance, CHIP, HELD_OUT.rows, HELD_OUT.labels, sweeps={}, draws=draws)

    measure("10,000 Iris chips", sample(10_000), most=4)
    report(
        "  memory at 100,000 draws over that at 10,000",
        peak_mb(sample(100_000)) / peak_mb(sample(10_000)),
        most=1.5,
    )


def rough_guides():
    lattice = pq.LatticeClassifier(random_state=0).fit(TRAINING.rows, TRAINING.labels)
    for name, chip in ("Iris lattice", pq.design(lattice)), ("Iris array", CHIP):
        found, expected = mean_changes(chip, ROWS[:10], 7, 2, 1600, RNG)
        report(
            f"{name}: mean effect of rough guides over that of their dephasing",
            np.vdot(found, expected) / np.vdot(expected, expected),
            least=0.9,
            most=1.1,
            note="1,600 dies with 7 nm over 2 µm",
        )


def other_calls():
    many = np.tile(ROWS, (1000, 1))
    for count in (100_000, 1_000_000):
        measure(f"simulate, {count:,} rows", partial(pq.simulate, CHIP, many[:count]))
        measure(f"Chip.predict, {count:,} rows", partial(CHIP.predict, many[:count]))
    measure("Every sweep of a chip", partial(pq.tolerance, CHIP, ROWS, draws=0))
    measure("Every sweep of a network", partial(pq.tolerance, MODEL, ROWS))


def fock_backend(chip, guides, efficiency):
    """Every pattern's probability from Strawberry Fields' Fock backend."""
    fields = strawberry_fields()
    program = fields.Program(chip.n_guides)
    with program.context as modes:
        for guide in guides:
            fields.ops.Fock(1) | modes[guide]
        fields.ops.Interferometer(chip.transfer_matrix(), tol=1e-9) | modes
        for mode in modes if efficiency < 1 else ():
            fields.ops.LossChannel(efficiency) | mode
    engine = fields.Engine("fock", backend_options={"cutoff_dim": len(guides) + 1})
    return engine.run(program).state.all_fock_probs()


def photons():
    # The Fock backend holds a density matrix of (photons + 1)^guides rows, so its chip is small.
    small = pq.design(random_network((2, 4, 2), np.random.default_rng(2), complex_hoppings=True))
    for guides, efficiency in ((0, 1), 1.0), ((0, 1), 0.8), ((0, 1, 2), 0.8):
        ours = partial(pq.photon_distribution, small, guides, efficiency=efficiency)
        peer = partial(fock_backend, small, guides, efficiency)
        found, expected = ours(), peer()
        title = f"{len(guides)} photons, {small.n_guides} guides, efficiency {efficiency:g}"
        compare(f"{title}, against Fock", ours, seconds(peer))
        error = np.abs(found.probabilities - expected[*found.patterns.T]).max()
        report("  largest difference", error, most=1e-9)
    for count in (2, 4, 6):
        guides, title = tuple(range(count)), f"{count} photons, {CHIP.n_guides} guides"
        measure(
            f"{title}: lossy counts", partial(pq.photon_distribution, CHIP, guides, efficiency=0.8)
        )
        measure(f"{title}: clicks", partial(pq.click_distribution, CHIP, guides))
        measure(f"{title}: coincidences", partial(pq.coincidences, CHIP, guides))
    delays = np.linspace(-3, 3, 1000)
    measure("Hong-Ou-Mandel dip", partial(pq.hong_ou_mandel, CHIP, (2, 3), (2, 3), delays))
    for count in (1000, 100_000):
        rows = np.resize(ROWS, (count, 4))
        measure(f"Photon budget, {count:,} rows", partial(pq.photon_budget, CHIP, rows))


if __name__ == "__main__":
    run_parts(__doc__, engines, agreement, monte_carlo, rough_guides, other_calls, photons)
