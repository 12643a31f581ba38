"""Independent calculations and random systems that the tests and benchmarks share."""

import importlib.util
import sys

import numpy as np

from photonic_qcn import Network
from photonic_qcn.models.qcn_hamiltonian import make_topology


def random_network(shape, rng, *, complex_hoppings=False, **rates):
    """A layered network with elements uniform in [−1, 1]."""
    topology = make_topology("layered", *shape)
    matrix = topology.hamiltonian(rng.uniform(-1, 1, len(topology.rows)))
    if complex_hoppings:
        phases = np.triu(rng.uniform(0, 2 * np.pi, matrix.shape), 1)
        matrix = matrix * np.exp(1j * (phases - phases.T))
    return Network(matrix, shape[0], shape[2], **rates)


def qutip_system(network, state=None):
    """H and the jump operators on vacuum + sites; without a state there is no source."""
    import qutip

    size = len(network.hamiltonian) + 1
    first_exit, first_hidden = size - network.n_exits, 1 + network.n_inputs

    def jump(rate, to, start):
        return np.sqrt(rate) * qutip.projection(size, to, start).to("csr")

    jumps = [jump(rate, 0, first_exit + r) for r, rate in enumerate(network.drain_rate)]
    jumps += [jump(rate, 0, 1 + i) for i, rate in enumerate(network.loss) if rate]
    jumps += [
        jump(g, first_hidden + j, first_hidden + j) for j, g in enumerate(network.dephasing) if g
    ]
    if state is not None:
        source = np.zeros((size, size), complex)
        source[1:first_hidden, 0] = np.sqrt(network.source_rate) * state
        jumps.append(qutip.Qobj(source).to("csr"))
    return qutip.Qobj(np.pad(network.hamiltonian, (1, 0))).to("csr"), jumps


def qutip_chip(chip, dephasing_per_mm, loss_per_um=0.0):
    """A function from a launch (N,) to output powers (N,), by `mesolve` along the chip's slices."""
    import qutip

    slices, size = chip.slices, chip.n_guides + 1
    matrices = -np.pad(chip.coupling_model().bands(slices).dense()[0], ((0, 1), (1, 0), (1, 0)))
    edges = np.arange(len(matrices)) * slices.step_um
    terms = [
        [qutip.projection(size, i, j), qutip.coefficient(matrices[:, i, j], tlist=edges, order=0)]
        for i, j in np.argwhere(np.abs(matrices).max(axis=0)).tolist()
    ]
    jumps = [
        np.sqrt(dephasing_per_mm * 1e-3) * qutip.projection(size, i, i) for i in range(1, size)
    ]
    jumps += [
        np.sqrt(loss_per_um) * qutip.projection(size, 0, i) for i in range(1, size) if loss_per_um
    ]

    def powers(launch, **options):
        start = qutip.Qobj(np.r_[0, launch]).proj()
        solved = qutip.mesolve(
            qutip.QobjEvo(terms), start, edges[[0, -1]], jumps, options={"nsteps": 10**7, **options}
        )
        return solved.final_state.diag().real[1:]

    return powers


def oracle_transfer(shared, chip, path, **mesh):
    """T[out, in] of a layout's array, by the full-vector oracle in the shared folder."""
    spec = importlib.util.spec_from_file_location("gds_oracle", shared / "tools" / "gds_oracle.py")
    oracle = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(oracle)
    p = chip.platform.process
    stack = oracle.Stack(p.thickness_um, p.core.index, p.cladding.index, p.wavelength_um, **mesh)
    return oracle.transfer_matrix(path, "array", p.layers["waveguide"], (0, chip.length_um), stack)
