"""Tables, lattices, sign-off and heater dies, by command and in Python, small and large.

The inputs are synthetic, and nothing was tuned on them. A command's time includes its start-up.
"""

import tempfile
from contextlib import chdir

import numpy as np
import pandas as pd

import photonic_qcn as pq
from benchmarks.harness import command, report, run_parts, seconds
from benchmarks.tables import gaussian_classes
from photonic_qcn.waveguides.table_error import compare_modes
from tests.references import random_network

RNG = np.random.default_rng(2028)


def both_ways(size, line, call):
    """The better of two runs each way, as the first may compile kernels."""
    words = [*line.split(), "--overwrite"]
    command_s = min(command(*words, folder=".")[0] for _ in range(2))
    python_s = min(seconds(call, 0.3) for _ in range(2))
    report(f"{size}: {line.split(' -o')[0]}, s", command_s, note=f"in Python {python_s:.3g} s")


def write_table(name, count, features, classes, *, untidy=False):
    rows, labels = gaussian_classes(count, features, classes, seed=count)
    table = pd.DataFrame(rows).add_prefix("x")
    if untidy:
        table = table.mask(RNG.random(table.shape) < 0.02)
        table["tool"] = RNG.choice(["east", "west", "north"], count)
        table["day"] = np.datetime64("2026-01-01") + RNG.integers(300, size=count)
    table.assign(label=labels).to_csv(name, index=False, float_format="%.5g")
    return rows, labels


def tables():
    def train():
        table = pq.load_dataset("untidy.csv")
        pq.QCNClassifier(random_state=0).fit(table.frame(), table.labels)

    for count in (200, 200_000):
        write_table("untidy.csv", count, 6, 3, untidy=True)
        both_ways(f"{count:,} rows", "train untidy.csv --folds 0 --test-share 0", train)


def hamiltonians():
    for shape in ((2, 4, 2), (40, 450, 10)):
        np.savetxt("h.csv", random_network(shape, RNG).hamiltonian, delimiter=",")
        size = sum(shape)
        inputs, exits = range(shape[0]), range(size - shape[2], size)
        sites = f"--input-sites 0-{inputs[-1]} --exit-sites {exits[0]}-{exits[-1]}"

        def imported(inputs=inputs, exits=exits):
            matrix = pq.read_matrix("h.csv")
            pq.Network.from_matrix(
                matrix, input_sites=inputs, exit_sites=exits, drain_rate=1
            ).facts()

        both_ways(f"{size} sites", f"network h.csv -o n.json {sites} --drain-rate 1", imported)


def lattices():
    for shape in ((120, 2, 2), (20_000, 8, 4)):
        rows, labels = write_table("table.csv", *shape)
        model = pq.LatticeClassifier(random_state=0)
        both_ways(
            f"{shape[0]:,} × {shape[1]}",
            "train table.csv --model lattice -o lattice.json --folds 0 --test-share 0",
            lambda model=model, rows=rows, labels=labels: model.fit(rows, labels),
        )
        size = f"{model.lattice_.n_sites} sites"
        both_ways(size, "design lattice.json -o sites.json", lambda model=model: pq.design(model))


def dies():
    for features, classes in ((2, 2), (8, 4)):
        rows, labels = write_table("table.csv", 600, features, classes)
        model = pq.QCNClassifier(random_state=0).fit(rows, labels)
        after_the_design(pq.design(model, X=rows), rows, labels)


def after_the_design(chip, rows, labels):
    def run(line):
        command(*line.split(), "--overwrite", folder=".")

    def exported():
        pq.save_preview(pq.export_chip(chip, "own.gds", overwrite=True), overwrite=True)
        chip.write_touchstone("own", overwrite=True)

    size, touchstone = f"{chip.n_guides} guides", f"chip.s{2 * chip.n_guides}p"
    chip.save("chip.json")
    both_ways(size, "export chip.json --s-parameters", exported)
    both_ways(
        size,
        f"verify chip.json --s-parameters {touchstone}",
        lambda: pq.verify_s_parameters(chip, touchstone),
    )
    both_ways(size, "verify chip.json --modes", lambda: compare_modes(chip.platform, chip.slices))
    both_ways(
        size,
        "tolerance chip.json table.csv --width-noise 3,10",
        lambda: pq.tolerance(chip, rows, labels, sweeps={"width_noise": [3, 10]}),
    )
    stage = pq.export_chip(chip, "own.gds", overwrite=True).stage
    run("heaters probes chip.json -o heaters.csv")
    run("virtual-lab chip.json heaters.csv -o read.csv")
    both_ways(
        size, "calibrate chip.json read.csv", lambda: pq.calibrate(chip, "read.csv", stage=stage)
    )
    calibrated = pq.load("calibrated.json")
    run("heaters probes calibrated.json --retrim -o short.csv")
    run("virtual-lab chip.json short.csv --drift 1 -o drifted.csv")
    both_ways(
        size,
        "calibrate calibrated.json drifted.csv --retrim",
        lambda: pq.calibrate(calibrated, "drifted.csv", retrim=True),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        run_parts(__doc__, tables, hamiltonians, lattices, dies)
