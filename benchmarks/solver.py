"""Steady currents beside QuTiP's sparse solve alone, with its Liouvillian already built.

Our time includes building the network. Use QuTiP 5.4 or later: 5.3 spends 11 ms a call on options.
"""

import time

import numpy as np
import qutip

from benchmarks.harness import compare, measure, report, run_parts, seconds
from photonic_qcn import Network
from photonic_qcn.solver.arrays import random_states
from tests.references import qutip_system, random_network

RNG = np.random.default_rng(2027)


def against_qutip():
    print(f"QuTiP {qutip.__version__}")
    for shape, count, dephasing, least in (
        ((2, 4, 2), 1, 0, 2),
        ((5, 8, 2), 1, 0.5, 2),
        ((5, 8, 2), 1000, 0, 5000),
        ((20, 40, 4), 1, 0, 1000),
        ((20, 40, 4), 1, 0.5, 2),
    ):
        network = random_network(shape, RNG, dephasing=dephasing)
        states = random_states(count, shape[0], RNG, real=False)
        liouvillians = [qutip.liouvillian(*qutip_system(network, state)) for state in states]

        def ours(network=network, states=states, dephasing=dephasing):
            return Network(
                network.hamiltonian, network.n_inputs, network.n_exits, dephasing=dephasing
            ).currents(states)

        start = time.perf_counter()
        solved = [qutip.steadystate(liouvillian) for liouvillian in liouvillians]
        if (peer_s := time.perf_counter() - start) < 1:
            peer_s = seconds(lambda each=liouvillians: [qutip.steadystate(one) for one in each])
        name = f"{count} states on {'-'.join(map(str, shape))}"
        name += ", dephased" if dephasing else ""
        compare(name, ours, peer_s, least=least)
        expected = np.array([density.diag().real[-shape[2] :] for density in solved])
        report("  largest difference in current", np.abs(ours() - expected).max(), most=1e-10)


def large():
    for dephasing, most in ((0, 1), (0.3, 10)):
        network = random_network((64, 426, 10), RNG, dephasing=dephasing)
        measure(
            f"Effects of 500 sites, dephasing {dephasing}",
            lambda n=network: n.replace().effects(),
            most=most,
        )
    for inputs, rows in ((2, 10), (5, 100_000), (5, 1_000_000), (64, 100_000)):
        network = random_network((inputs, inputs + 3, 3), RNG)
        states = random_states(rows, inputs, RNG, real=True)
        measure(
            f"Currents of {rows:,} states, {inputs} inputs",
            lambda n=network, s=states: n.replace().currents(s),
        )


if __name__ == "__main__":
    run_parts(__doc__, against_qutip, large)
