"""The IQC's targets, and the two papers' reproductions, which are left in out/."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import expm
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold

from benchmarks.harness import SHARED, report, run_parts
from photonic_qcn.models.iqc import IQCClassifier
from photonic_qcn.models.iqc_delta import balanced_order, positives
from photonic_qcn.models.iqc_qubits import (
    EQUAL_WEIGHTS,
    PAULI_SUM,
    IQCSimulation,
    interaction_of,
    polar,
)
from photonic_qcn.solver.entanglement import negativity, partial_trace
from photonic_qcn.studies.iqc_protocol import MODELS, paper_model
from photonic_qcn.studies.sources import bundled

DEFAULT_TARGETS = {"iris": 0.95, "wine": 0.95, "pima": 0.75} | dict.fromkeys(
    ("blobs", "circles", "linear_sep"), 0.98
)
POLYNOMIAL_TARGETS = dict.fromkeys(("xor", "moons", "stripes"), 0.97)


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


def least_seconds(task, *arguments, repeats=1):
    """Least CPU time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = task(*arguments)
        times.append(time.process_time() - start)
    return min(times), result


def speed():
    iris = bundled("iris")
    train, _ = next(StratifiedKFold(10, shuffle=True, random_state=0).split(iris.rows, iris.labels))
    fold = iris.rows[train], iris.labels[train]
    for name, sigma_q in ("IQC", PAULI_SUM), ("IQC-AIL", EQUAL_WEIGHTS):
        seconds, model = least_seconds(paper_model("iris", name, "row").fit, *fold, repeats=10)
        sigma = interaction_of(sigma_q).matrix
        dense, weights = least_seconds(dense_delta_rule, *fold, sigma, name != "IQC", 1000)
        report(
            f"{name} delta rule, Iris fold: {dense:.0f} s dense / {1e3 * seconds:.1f} ms",
            dense / seconds,
            least=1000,
        )
        report(
            "  largest difference in the weights", np.abs(weights - model.weights_).max(), most=1e-9
        )
    large = make_classification(100_000, 12, n_informative=8, n_classes=3, random_state=0)
    for name, loading in MODELS.items():
        small, _ = least_seconds(IQCClassifier(loading, random_state=0).fit, *fold, repeats=10)
        fit, model = least_seconds(IQCClassifier(loading, random_state=0).fit, *large)
        predict, _ = least_seconds(model.predict, large[0])
        print(
            f"{name} gradient: Iris fold {1e3 * small:.0f} ms; 100,000 rows of 12 features: "
            f"fit {fit:.2f} s, predict {predict:.2f} s"
        )


def reproduce(paper, *flags, most):
    data = ["--data", SHARED / "data/tables"] if SHARED.is_dir() else []
    command = [Path(sys.executable).with_name("pqcn"), "reproduce", paper, "--json", "--offline"]
    start = time.perf_counter()
    output = subprocess.check_output(
        [*command, "-o", f"out/{paper}{''.join(flags)}", *data, *flags]
    )
    report(
        f"pqcn reproduce {paper} {' '.join(flags)}, seconds", time.perf_counter() - start, most=most
    )
    summary = json.loads(output)
    for name, reason in summary["skipped"].items():
        print(f"skipped {name}: {reason}")
    return {name: pd.DataFrame(lines) for name, lines in summary["studies"].items()}


def iqc():
    studies = reproduce("iqc", most=600)
    for metric in "accuracy", "f1":
        for normalisation, part in (
            studies[metric].query("data != 'generated'").groupby("normalisation")
        ):
            gaps = (part.paper_method - part.published).abs()
            report(
                f"delta rule by {normalisation}: worst of {gaps.count()} {metric} gaps",
                gaps.max(),
                most=0.005,
            )
    for line in studies["accuracy"].query("normalisation == 'row'").itertuples():
        for column, targets in ("default", DEFAULT_TARGETS), ("polynomial", POLYNOMIAL_TARGETS):
            if line.dataset in targets:
                name = f"{line.model} {column} accuracy, {line.dataset} ({line.data})"
                report(name, getattr(line, column), least=targets[line.dataset])


def qcn():
    studies = reproduce("qcn", most=600)
    for classes, part in studies["overlap"].groupby("classes"):
        report(
            f"overlap, {classes} classes: least precision or recall", part.default.min(), least=0.99
        )
    ten = studies["localisation"].query("training_states == 10")
    for line in ten.itertuples():
        name = f"localisation {line.metric}, 10 states, {line.amplitudes}, {line.augmentation}"
        if (line.amplitudes, line.augmentation) == ("one sign", "permuted"):
            report(name, line.default, least=0.95)
        else:
            print(f"{name:<68} {line.default:>10.4g}")


def quick():
    for paper in "iqc", "qcn":
        reproduce(paper, "--quick", most=60)


if __name__ == "__main__":
    run_parts(__doc__, forward, speed, iqc, qcn, quick)
