"""The IQC and IQC-AIL beside scikit-learn's MLP, and beside one dense exponential per row."""

import json
import time
from functools import partial

import numpy as np
from scipy.linalg import expm
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import StratifiedKFold, train_test_split

from benchmarks.harness import SHARED, compare, measure, report, run_parts, seconds
from benchmarks.tables import gaussian_classes
from benchmarks.training import mlp
from photonic_qcn.models.iqc import IQCClassifier
from photonic_qcn.models.iqc_delta import balanced_order, positives
from photonic_qcn.models.iqc_qubits import (
    EQUAL_WEIGHTS,
    PAULI_SUM,
    IQCSimulation,
    interaction_of,
    polar,
)
from photonic_qcn.solver.arrays import single_threaded
from photonic_qcn.solver.qubit import negativity, partial_trace
from photonic_qcn.studies.iqc_tables import MODELS, paper_model


def dense_state(sigma, weights, row, in_amplitudes):
    """The joint density matrix from one dense exponential, as the authors' code finds it."""
    environment = row if in_amplitudes else np.ones(len(row))
    start = np.kron([1, 1], environment / np.linalg.norm(environment)) / np.sqrt(2)
    unitary = expm(1j * np.kron(sigma, np.diag(weights if in_amplitudes else weights * row)))
    return unitary @ np.outer(start, start) @ unitary.conj().T


def forward():
    def ours(sigma_q, weights, row, in_amplitudes):
        inputs = row / np.linalg.norm(row) if in_amplitudes else row
        result = IQCSimulation(interaction_of(sigma_q), weights[None], inputs[None], in_amplitudes)
        return np.array([result.excitations.item(), result.negativity.item()])

    rng, errors = np.random.default_rng(0), []
    for index in range(200):
        sigma_q = [PAULI_SUM, rng.random(4), polar(*rng.uniform(0, [1, 3, 3]))][index % 3]
        case = (*rng.uniform(-3, 3, (2, 2 ** rng.integers(1, 5))), bool(index % 2))
        joint = dense_state(interaction_of(sigma_q).matrix, *case)
        errors.append(
            ours(sigma_q, *case) - [partial_trace(joint, 2)[1, 1].real, negativity(joint, 2)]
        )
    report("p1 and negativity against dense expm, 200 cases", np.abs(errors).max(), most=1e-12)
    if not (path := SHARED / "reference/iqc_forward.json").exists():
        print(f"skipped: there is no {path}")
        return
    errors = []
    for case in json.loads(path.read_text())["cases"]:
        values = tuple(case["sigma_q"]["params"].values())
        sigma_q = polar(*values) if case["sigma_q"]["form"] == "polar" else values or PAULI_SUM
        found = ours(
            sigma_q, np.array(case["weights"]), np.array(case["x"]), case["model"] != "IQC"
        )
        errors.append(found - [case["p1"], case["negativity"]])
    report("p1 and negativity against the reference cases", np.abs(errors).max(), most=1e-12)


def dense_delta_rule(rows, labels, sigma, in_amplitudes, epochs):
    """Kept weights (K, N): per epoch, one exponential per row to train and one to score."""

    def p1(row):
        return partial_trace(dense_state(sigma, weights, row, in_amplitudes), 2)[1, 1].real

    rows, kept = rows / np.linalg.norm(rows, axis=1, keepdims=True), []
    for positive in positives(labels):
        order, weights = balanced_order(positive, 1), np.random.RandomState(1).uniform(-1, 1, 4)
        history = []
        for _ in range(epochs):
            for row, wanted in zip(rows[order], positive[order], strict=True):
                output = p1(row)
                weights = weights + 0.01 * (int(wanted) - (output > 0.5)) * (1 - output) * row
            history.append((sum((p1(rows[i]) > 0.5) == positive[i] for i in order), weights))
        kept.append(max(history, key=lambda entry: entry[0])[1])
    return np.array(kept)


def delta_rule():
    rows, labels = load_iris(return_X_y=True)
    train, _ = next(StratifiedKFold(10, shuffle=True, random_state=0).split(rows, labels))
    fold = rows[train], labels[train]
    for name, sigma_q in ("IQC", PAULI_SUM), ("IQC-AIL", EQUAL_WEIGHTS):
        model, start = paper_model("iris", name, "row"), time.perf_counter()
        weights = dense_delta_rule(*fold, interaction_of(sigma_q).matrix, name != "IQC", 1000)
        dense_s = time.perf_counter() - start
        compare(f"{name} delta rule, Iris fold", partial(model.fit, *fold), dense_s, least=1000)
        report(
            "  largest difference in the weights", np.abs(weights - model.weights_).max(), most=1e-9
        )


def against_the_mlp(title, rows, held_out, labels, held_out_labels):
    peer = mlp(early_stopping=len(rows) > 1000)
    fit_s, predict_s = (
        seconds(partial(peer.fit, rows, labels)),
        seconds(partial(peer.predict, rows)),
    )
    note = f"the MLP's {peer.score(held_out, held_out_labels):.3f}"
    # The default solver is the quicker on large tables.
    lbfgs_s = seconds(partial(mlp(solver="lbfgs").fit, rows, labels)) if len(rows) < 1000 else None
    for name, loading in MODELS.items():
        model = IQCClassifier(loading, random_state=0)
        compare(f"{name}, {title}: fit", partial(model.fit, rows, labels), fit_s)
        if lbfgs_s:
            compare("  fit, against L-BFGS", partial(model.fit, rows, labels), lbfgs_s)
        compare("  predict", partial(model.predict, rows), predict_s)
        report("  held-out accuracy", model.score(held_out, held_out_labels), note=note)


def synthetic(count, features, classes):
    rows, labels = gaussian_classes(count + 5000, features, classes)
    title = f"{count:,} × {features}, {classes} classes"
    against_the_mlp(title, rows[:count], rows[count:], labels[:count], labels[count:])


def small():
    with single_threaded():  # BLAS's threads slow the MLP down on tables this small
        for title, load in ("Iris", load_iris), ("Wine", load_wine):
            rows, labels = load(return_X_y=True)
            against_the_mlp(title, *train_test_split(rows, labels, stratify=labels, random_state=0))
        synthetic(10, 2, 2)


def large():
    synthetic(100_000, 8, 3)
    synthetic(20_000, 64, 10)


def million():
    synthetic(1_000_000, 8, 3)


def states():
    rows, labels = gaussian_classes(100_000, 7, 3)

    def read(model, result, count, dephasing):
        return getattr(model.simulate(rows[:count], dephasing), result)

    for name, loading in MODELS.items():
        model = IQCClassifier(loading, random_state=0).fit(rows[:1000], labels[:1000])
        for case in (
            ("reduced_states", 100_000, 0),
            ("negativity", 100_000, 0),
            ("class_powers", 100_000, 1),
            ("negativity", 1000, 1),
        ):
            title = "{} of {:,} rows, dephasing {}".format(*case)
            measure(f"{name}: {title}", partial(read, model, *case))


if __name__ == "__main__":
    run_parts(__doc__, forward, small, large, million, states, delta_rule)
