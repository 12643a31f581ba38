"""The public calls that no other benchmark times, small and large. Tables are beside pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import photonic_qcn as pq
from benchmarks.harness import measure, report, run_parts, seconds
from benchmarks.tables import gaussian_classes
from photonic_qcn.solver.arrays import random_states
from tests.references import random_network

RNG = np.random.default_rng(2027)


def tables(folder):
    for count, features in ((10, 2), (100_000, 8), (1_000_000, 8), (20_000, 64)):
        rows, labels = gaussian_classes(count, features, 2)
        path = folder / "table.csv"
        frame = pd.DataFrame(rows).add_prefix("x").assign(label=labels)
        frame.to_csv(path, index=False, float_format="%.6g")
        taken = measure(f"load_dataset, {count:,} × {features}", partial(pq.load_dataset, path))
        report(
            "  over pandas.read_csv, which it calls", taken / seconds(partial(pd.read_csv, path))
        )


def networks(folder):
    for shape in ((2, 4, 2), (13, 23, 10), (64, 66, 2)):
        network, name = random_network(shape, RNG), "-".join(map(str, shape))
        effects, path = network.effects().real, folder / "network.json"
        state = random_states(1, shape[0], RNG, real=False)
        for call, action in {
            "fit_effects": partial(pq.fit_effects, effects),
            "steady_state": partial(network.steady_state, state),
            "gradient": partial(network.gradient, effects),
            "site_table": partial(pq.site_table, network),
            "save": partial(network.save, path),
            "load": partial(pq.load, path),
        }.items():
            measure(f"{name}: {call}", action)


def chips(folder):
    measure("load_platform", partial(pq.load_platform, "sin300"))
    for shape in ((2, 4, 2), (32, 40, 2)):
        chip, path = pq.design(random_network(shape, RNG)), folder / "chip.json"
        state, pair = random_states(1, shape[0], RNG, real=False), tuple(chip.input_guides[:2])
        calls = {
            "save": partial(chip.save, path),
            "load": partial(pq.load, path),
            "transfer_matrix": partial(chip.transfer_matrix, 1.551),
            "profile": chip.profile,
            "strawberry_program": partial(pq.strawberry_program, chip, state),
            "blackbird_text": partial(pq.blackbird_text, pq.strawberry_program(chip, state)),
            "hong_ou_mandel": partial(pq.hong_ou_mandel, chip, pair, pair, np.linspace(-3, 3, 101)),
        }
        if chip.n_guides < 10:  # it lists all 2^N outcomes
            calls["click_distribution"] = partial(pq.click_distribution, chip, pair)
        for call, action in calls.items():
            measure(f"{chip.n_guides} guides: {call}", action)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_parts(__doc__, tables, networks, chips, arguments=(Path(scratch),))
