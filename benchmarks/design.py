"""Sizes, design times, labels kept and yield. No peer designs such arrays."""

import time

import numpy as np
from sklearn.datasets import make_circles

import photonic_qcn as pq
from benchmarks.harness import report, run_parts
from benchmarks.tables import gaussian_classes
from tests.references import random_network


def trained(name, seed):
    training, held_out = pq.load_dataset(name).split(0.25, np.random.default_rng(seed))
    return (
        pq.QCNClassifier(random_state=seed).fit(training.rows, training.labels),
        training,
        held_out,
    )


def timed_design(name, model, *, most=None, **settings):
    start = time.perf_counter()
    chip = pq.design(model, **settings)
    report(f"{name}: design, s", time.perf_counter() - start, most=most, note=chip.describe())
    return chip


def sizes_and_yield():
    for name, seeds, guides, length_um in (("iris", 10, 9, 500), ("wine", 24, 16, 1000)):
        chips, kept, failures = [], [], []
        for seed in range(seeds):
            model, training, held_out = trained(name, seed)
            pair = [
                pq.design(model, X=training.rows, for_yield=tuned, random_state=seed)
                for tuned in (False, True)
            ]
            studies = [
                pq.tolerance(chip, held_out.rows, held_out.labels, sweeps={}) for chip in pair
            ]
            failures.append([1 - study.fabrication.passing.value for study in studies])
            kept.append(pair[1].predict(held_out.rows) == model.predict(held_out.rows))
            chips.append(pair[1])
        report(f"{name}, {seeds} splits: most guides", max(c.n_guides for c in chips), most=guides)
        report("  longest array, µm", max(chip.length_um for chip in chips), most=length_um)
        report(
            "  held-out rows with the network's label",
            np.mean(kept),
            least=0.995,
            note=f"of {np.size(kept)}",
        )
        claimed = np.mean([chip.match.agreement for chip in chips])
        report("  points that chip.match overstates", 100 * (claimed - np.mean(kept)), most=0.5)
        plain, tuned = np.mean(failures, axis=0)
        each = " ".join(f"{a:.0%}→{b:.0%}" for a, b in failures)
        report(
            "  failing chips at 3 nm, tuned over untuned",
            tuned / plain,
            most=0.25 if name == "iris" else None,
            note=f"{plain:.1%}→{tuned:.1%}: {each}",
        )


def digits():
    model, training, held_out = trained("digits", 0)
    chip = timed_design("Digits", model, most=120, X=training.rows)
    report("  guides", chip.n_guides, most=24)
    accuracy = model.score(held_out.rows, held_out.labels)
    lost = accuracy - np.mean(chip.predict(held_out.rows) == held_out.labels)
    report("  points below the network", 100 * lost, most=1, note=f"which has {accuracy:.3f}")


def unseen_tables():
    for features, classes in ((2, 2), (3, 6), (8, 4), (40, 3)):
        rows, labels = gaussian_classes(20_600, features, classes, seed=features)
        model = pq.QCNClassifier(random_state=0).fit(rows[:600], labels[:600])
        chip = timed_design(f"{features} features, {classes} classes", model, X=rows[:600])
        kept = np.mean(chip.predict(rows[600:]) == model.predict(rows[600:]))
        report("  new rows with the network's label", kept, least=0.99)


def small_tables():
    for n_rows, features, classes in ((24, 8, 2), (30, 30, 2), (30, 30, 3), (40, 200, 2)):
        rows, labels = gaussian_classes(n_rows + 20_000, features, classes, seed=n_rows + features)
        training, fresh = rows[:n_rows], rows[n_rows:]
        model = pq.QCNClassifier(random_state=0).fit(training, labels[:n_rows])
        chip = timed_design(f"{n_rows} × {features}, {classes} classes", model, X=training)
        kept = np.mean(chip.predict(fresh) == model.predict(fresh))
        report("  fresh rows with the network's label", kept, least=0.99)
        report("  points that chip.match overstates", 100 * (chip.match.agreement - kept), most=0.5)


def networks():
    rng = np.random.default_rng(2027)
    for shape in ((2, 4, 2), (4, 8, 4), (16, 20, 2), (32, 40, 2)):
        timed_design(f"Every state of {'-'.join(map(str, shape))}", random_network(shape, rng))
    rows, labels = make_circles(400, noise=0.08, factor=0.5, random_state=0)
    model = pq.QCNClassifier(topology="chain", random_state=0).fit(rows, labels)
    chip = timed_design("Direct chain", model, method="direct")
    error = np.abs(chip.class_powers(rows) - model.network_.probabilities(model.encode(rows))).max()
    report("  class powers against exit probabilities", error, most=0.02)


if __name__ == "__main__":
    run_parts(__doc__, sizes_and_yield, digits, unseen_tables, small_tables, networks)
