"""The lattice: five-fold accuracy, the Iris chip, and its GDS against the oracle in ../shared."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.linalg import expm
from sklearn import datasets
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score, cross_validate

import photonic_qcn as pq
from benchmarks.harness import SHARED, command, report, run_parts
from photonic_qcn.studies.data import make_toy
from photonic_qcn.studies.qcn_localisation import localisation_task
from tests.references import oracle_transfer

# The defaults were chosen on other folds, other splits, and other draws of the generated tables.
SEED = 6100


def validated(rows, labels, encoding="bias", shuffles=1):
    """The lattice's accuracy, the QCN's on the same folds, and a note on both."""
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=shuffles, random_state=SEED)
    settings = {"encoding": encoding, "random_state": 0}
    ours = cross_validate(
        pq.LatticeClassifier(**settings), rows, labels, cv=folds, return_estimator=True
    )
    free = cross_val_score(pq.QCNClassifier(**settings), rows, labels, cv=folds).mean()
    sites = sorted({model.lattice_.n_sites for model in ours["estimator"]})
    accuracy = ours["test_score"].mean()
    return accuracy, free, f"{accuracy:.3f} on {sites} sites; the QCN's {free:.3f}"


def accuracy():
    states = localisation_task(400, SEED, signed=False, permuted=False)
    for name, table, least in (
        # One row of Iris is 0.7 points, so it is shuffled five times.
        ("Iris", (*datasets.load_iris(return_X_y=True), "bias", 5), 0.95),
        ("Wine", datasets.load_wine(return_X_y=True), 0.95),
        ("XOR", make_toy("xor", SEED), 0.98),
        ("Circles", make_toy("circles", SEED), 0.98),
        ("One-sign localisation", (states.rows, states.labels, "raw"), 0.95),
    ):
        ours, _, note = validated(*table)
        report(f"{name}: five-fold accuracy", ours, least=least, note=note)


def untuned():
    """Tables that played no part in choosing the defaults."""
    tables = {"Breast cancer": datasets.load_breast_cancer(return_X_y=True)}
    if SHARED.is_dir():
        pima = pq.load_dataset(SHARED / "data/tables/pima.csv")
        tables["Pima"] = pima.rows, pima.labels
    for name, table in tables.items():
        ours, free, note = validated(*table)
        report(f"{name}: points below the QCN", 100 * (free - ours), most=3, note=note)


def many_classes():
    training, held_out = pq.load_dataset("digits").split(0.25, np.random.default_rng(SEED))
    model = pq.LatticeClassifier(random_state=0).fit(training.rows, training.labels)
    free = pq.QCNClassifier(random_state=0).fit(training.rows, training.labels)
    note = f"the QCN's {free.score(held_out.rows, held_out.labels):.3f}"
    report("Digits: held-out accuracy", model.score(held_out.rows, held_out.labels), note=note)
    chip = pq.design(model)
    report("  yield as built", yield_as_built(chip, held_out), note=chip.describe())


def yield_as_built(chip, held_out):
    return pq.tolerance(chip, held_out.rows, held_out.labels, sweeps={}).fabrication.passing.value


def lattice_for(table, seed, **settings):
    training, held_out = pq.load_dataset(table).split(0.25, np.random.default_rng(seed))
    model = pq.LatticeClassifier(random_state=seed, **settings).fit(training.rows, training.labels)
    return model, pq.design(model), held_out


def iris_chip():
    """What `pqcn run iris --model lattice` makes, and the same on twenty fresh splits."""
    _, chip, held_out = lattice_for("iris", 0)
    report("Iris: guides", chip.n_guides, most=9)
    report("  length, µm", chip.length_um, most=400)
    report("  yield as built", yield_as_built(chip, held_out), least=0.95)
    chips = [lattice_for("iris", SEED + seed)[1:] for seed in range(20)]
    yields = [yield_as_built(*pair) for pair in chips]
    report("Twenty more splits: most guides", max(chip.n_guides for chip, _ in chips), most=9)
    report("  greatest length, µm", max(chip.length_um for chip, _ in chips), most=400)
    report("  mean yield as built", np.mean(yields), least=0.95, note=f"least {min(yields):.3f}")


def speed():
    def seconds(model):
        with tempfile.TemporaryDirectory() as folder:
            return command("run", "iris", "--model", model, folder=folder)[0]

    ours, default = np.min([[seconds("lattice"), seconds("qcn")] for _ in range(3)], axis=0)
    note = f"{ours:.1f} s against {default:.1f} s"
    report(
        "pqcn run iris --model lattice, of the default's time", ours / default, most=1, note=note
    )


def against_oracle(n_sites, most):
    if not SHARED.is_dir():
        print("Skipped: needs the oracle in ../shared")
        return
    model, chip, _ = lattice_for("wine", 0, n_sites=n_sites, n_components=n_sites - 4)
    with tempfile.TemporaryDirectory() as folder:
        chip.write_gds(Path(folder) / "chip.gds")
        transfer = oracle_transfer(SHARED, chip, Path(folder) / "chip.gds")
    wanted = expm(-1j * model.hamiltonian_ * model.length_um_)
    error = np.abs(np.abs(transfer) ** 2 - np.abs(wanted) ** 2).max()
    report(
        "Wine: the oracle's largest error in a port's power", error, most=most, note=chip.describe()
    )
    launched = chip.effects(transfer) - chip.effects()
    report("  and in class power, worst state", np.abs(np.linalg.eigvalsh(launched)).max())


def oracle_10():
    against_oracle(10, 0.01)


def oracle_16():
    against_oracle(16, 0.025)


if __name__ == "__main__":
    run_parts(__doc__, accuracy, untuned, many_classes, iris_chip, speed, oracle_10, oracle_16)
