"""Written GDS files against the full-vector oracle in ../shared. About half an hour."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import photonic_qcn as pq
from benchmarks.design import trained
from benchmarks.harness import SHARED, report, run_parts
from photonic_qcn.solver.arrays import random_states
from tests.references import oracle_transfer, random_network


def judge(name, chip, row_sets, predict):
    with tempfile.TemporaryDirectory() as folder:
        chip.write_gds(Path(folder) / "chip.gds")
        transfer = oracle_transfer(SHARED, chip, Path(folder) / "chip.gds")
    worst = np.abs(np.linalg.eigvalsh(chip.effects(transfer) - chip.effects())).max()
    most = 0.02 if chip.n_guides > 20 else 0.01
    report(
        f"{name}: class-power error, worst complex state", worst, most=most, note=chip.describe()
    )
    for kind, rows in row_sets.items():
        kept = np.mean(chip.predict(rows, transfer) == predict(rows))
        report(f"  the network's label on {len(rows):,} {kind}", kept, least=0.99)


def judge_table(name, platform):
    model, training, held_out = trained(name, 0)
    whole, rng = pq.load_dataset(name), np.random.default_rng(2027)
    classes = [whole.rows[whole.labels == label] for label in model.classes_]
    drawn = np.concatenate(
        [rng.multivariate_normal(c.mean(axis=0), np.cov(c.T), 5000) for c in classes]
    )
    chip = pq.design(model, platform, X=training.rows)
    judge(name, chip, {"held-out rows": held_out.rows, "simulated rows": drawn}, model.predict)


def judge_network(*shape):
    rng = np.random.default_rng(2027)
    network, states = random_network(shape, rng), random_states(10_000, shape[0], rng, real=False)
    name, chip = "-".join(map(str, shape)), pq.design(network)
    judge(name, chip, {"complex states": states}, lambda s: network.probabilities(s).argmax(axis=1))


def iris():
    judge_table("iris", "sin300")
    judge_table("iris", "soi220")


def small_networks():
    for shape in ((2, 4, 2), (3, 5, 4), (5, 8, 2)):
        judge_network(*shape)


def large_network():
    judge_network(10, 7, 3)


def wine():
    judge_table("wine", "sin300")


if __name__ == "__main__":
    if not SHARED.is_dir():
        print("Skipped: needs the oracle in ../shared")
        sys.exit()
    run_parts(__doc__, iris, small_networks, wine, large_network)
