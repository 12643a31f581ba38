import json

import numpy as np
import pytest
from scipy.linalg import expm

from photonic_qcn.models.iqc_delta import balanced_order, run_delta_rule
from photonic_qcn.models.iqc_qubits import PAULI_SUM, IQCSimulation, interaction_of, polar
from photonic_qcn.solver import qubit
from photonic_qcn.solver.qubit import _joint_densities, negativity, partial_trace

X, Y, Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
both_loadings = pytest.mark.parametrize("in_amplitudes", [False, True])


def simulation(interaction, weights, row, in_amplitudes):
    inputs = row / np.linalg.norm(row) if in_amplitudes else row
    return IQCSimulation(interaction, weights[None], inputs[None], in_amplitudes)


def generator_and_start(sigma, weights, row, in_amplitudes):
    environment = row if in_amplitudes else np.ones(len(row))
    start = np.kron([1, 1], environment)
    couplings = weights if in_amplitudes else weights * row
    return np.kron(sigma, np.diag(couplings)), start / np.linalg.norm(start)


def dense_state(*case):
    generator, start = generator_and_start(*case)
    state = expm(1j * generator) @ start
    return np.outer(state, state.conj())


def test_the_reference_cases(shared):
    cases = json.loads((shared / "reference/iqc_forward.json").read_text())["cases"]
    assert {case["sigma_q"]["form"] for case in cases} == {"pauli_sum", "weighted", "polar"}
    for case in cases:
        sigma = case["sigma_q"]
        values = tuple(sigma["params"].values())
        interaction = interaction_of(
            polar(*values) if sigma["form"] == "polar" else values or PAULI_SUM
        )
        result = simulation(
            interaction, np.array(case["weights"]), np.array(case["x"]), case["model"] != "IQC"
        )
        bloch = [np.trace(result.reduced_states[0, 0] @ pauli).real for pauli in (X, Y, Z)]
        assert np.allclose(interaction.matrix, sigma["real"] + 1j * np.array(sigma["imag"]))
        assert result.class_powers[0] == pytest.approx([case["p0"], case["p1"]], abs=1e-12)
        assert result.negativity.item() == pytest.approx(case["negativity"], abs=1e-12)
        assert bloch == pytest.approx(case["bloch"], abs=1e-12)


@both_loadings
@pytest.mark.parametrize("levels", [2, 5, 16])
def test_blocks_equal_a_dense_exponential(in_amplitudes, levels, rng):
    a, b, c, d = rng.uniform(0.1, 2, 4)
    axis = np.sin(b) * (np.cos(c) * X + np.sin(c) * Y) + np.cos(b) * Z
    for sigma_q, sigma in [
        (PAULI_SUM, X + Y + Z),
        ((a, -b, c, d), (a * X - b * Y + c * Z + d * np.eye(2)) / (2 * d)),
        (polar(a, b, c), (np.eye(2) + a * axis) / 2),
    ]:
        case = (*rng.uniform(-3, 3, (2, levels)), in_amplitudes)
        result, joint = simulation(interaction_of(sigma_q), *case), dense_state(sigma, *case)
        reduced = partial_trace(joint, 2)
        assert np.abs(result.reduced_states[0, 0] - reduced).max() < 1e-12
        assert result.excitations.item() == pytest.approx(reduced[1, 1].real, abs=1e-12)
        assert result.negativity.item() == pytest.approx(negativity(joint, 2), abs=1e-12)


@pytest.mark.parametrize("dephasing", [0, 0.5])
def test_large_tables_get_the_excitations_of_small_ones(dephasing, rng, monkeypatch):
    weights, inputs = rng.normal(0, 5, (3, 8)), rng.normal(0, 5, (700, 8))
    interaction = interaction_of((0.3, -1, 0.6, 0), dephasing)
    expected = interaction.excitation(weights * inputs[:, None]).mean(axis=-1)
    monkeypatch.setattr(qubit, "_COMPILED_FROM", 0)
    assert np.abs(interaction.mean_excitations(weights, inputs) - expected).max() < 1e-13


def test_negativity_of_known_states():
    bell = np.outer([1, 0, 0, 1], [1, 0, 0, 1]) / 2
    for purity in (0.2, 1 / 3, 0.6, 1):
        werner = purity * bell + (1 - purity) * np.eye(4) / 4
        assert negativity(werner, 2) == pytest.approx(max(0, (3 * purity - 1) / 4), abs=1e-15)
    product = simulation(interaction_of(PAULI_SUM), np.full(4, 0.7), np.arange(1.0, 5), True)
    assert product.negativity.item() < 1e-15


@both_loadings
@pytest.mark.parametrize("rate", [1e-3, 0.8, 40])
def test_dephasing_equals_qutip(in_amplitudes, rate, rng):
    qutip = pytest.importorskip("qutip")
    case = (*rng.uniform(-2, 2, (2, 3)), in_amplitudes)
    generator, start = generator_and_start(0.3 * X - Y + 0.6 * Z, *case)
    jumps = [np.sqrt(rate) * qutip.fock_dm(2, level) & qutip.qeye(3) for level in (0, 1)]
    flow = qutip.liouvillian(qutip.Qobj(-generator, dims=[[2, 3]] * 2), jumps).expm()
    joint = flow(qutip.Qobj(np.outer(start, start), dims=[[2, 3]] * 2))
    result = simulation(interaction_of((0.3, -1, 0.6, 0), rate), *case)
    (couplings, amplitudes), interaction = next(result._blocks()), result.interaction
    density = _joint_densities(interaction._coherences(couplings), amplitudes)
    assert np.abs(density - joint.full()).max() < 1e-12
    assert np.abs(result.reduced_states[0, 0] - joint.ptrace(0).full()).max() < 1e-12
    assert result.excitations.item() == pytest.approx(joint.ptrace(0)[1, 1].real, abs=1e-12)
    assert result.negativity.item() == pytest.approx(qutip.negativity(joint, 0), abs=1e-7)


def test_critical_damping():
    # About Y at ω = Γ/2 the Bloch equations are defective, and z(t) = ωt e^{−ωt}.
    excitation = interaction_of((0, 1, 0, 0), 3.0).excitation(np.array([0.75]))
    assert excitation.item() == pytest.approx((1 - 1.5 * np.exp(-1.5)) / 2, abs=1e-15)


@both_loadings
@pytest.mark.parametrize("dephasing", [0, 0.5])
def test_the_compiled_delta_rule_follows_the_equation(in_amplitudes, dephasing, rng):
    rows, positive = rng.normal(size=(12, 4)), rng.random(12) < 0.5
    interaction = interaction_of((1, 1, 1, 0), dephasing)
    rule = {"learning_rate": 0.1, "epochs": 4, "seed": 1}
    run = run_delta_rule(rows, positive, interaction, in_amplitudes=in_amplitudes, **rule)

    def p1(row):
        return simulation(interaction, weights, row, in_amplitudes).reduced_states[0, 0, 1, 1].real

    weights = np.random.RandomState(1).uniform(-1, 1, 4)
    for epoch in range(4):
        for row, wanted in zip(rows, positive, strict=True):
            weights = weights + 0.1 * (int(wanted) - (p1(row) > 0.5)) * (1 - p1(row)) * row
        assert run.weights[epoch] == pytest.approx(weights, abs=1e-12)
        assert run.errors[epoch] == np.mean([p1(row) > 0.5 for row in rows] != positive)


@pytest.mark.parametrize("rare", [1, 3, 4, 5, 6, 9])
def test_balancing_makes_the_classes_equal(rare):
    positive = np.arange(12) < rare
    order = balanced_order(positive, 1)
    assert np.array_equal(order[:12], np.arange(12))
    assert 2 * positive[order].sum() == len(order) == 2 * max(rare, 12 - rare)
