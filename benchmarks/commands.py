"""Every command as its own process: wall time and peak resident memory, with warm caches."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import command, report, run_parts
from benchmarks.tables import gaussian_classes


def timed(folder, line, most_s=None, most_mb=None):
    taken, memory = command(*line.split(), folder=folder)
    report(f"pqcn {line}, s", taken, most=most_s, note=f"{memory:.0f} MB")
    if most_mb:
        report("  MB", memory, most=most_mb)
    return taken, memory


def usual():
    with tempfile.TemporaryDirectory() as folder:
        command("run", "iris", "-o", ".", folder=folder)  # compiles the kernels, once per install
        timed(folder, "--help", 0.3)
        timed(folder, "run iris -o .", 15, 1000)
        timed(folder, "run wine -o wine", 40)
        for line in (
            "train iris -o other.json",
            "predict chip.json iris",
            "design model.json -o other.json",
            "export chip.json -o other.gds",
            "verify chip.json",
            "settings chip.json iris -o settings.csv",
            "simulate chip.json iris --dephasing-per-mm 1",
            "photons chip.json 2 3",
            "tolerance chip.json iris",
            "probes chip.json -o probes.csv",
            "platform list",
        ):
            timed(folder, line)


def growth():
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for count in (100_000, 1_000_000):
            rows, labels = gaussian_classes(count, 6, 3)
            table = pd.DataFrame(rows).add_prefix("x").assign(label=labels)
            table.to_csv(Path(folder) / f"{count}.csv", index=False, float_format="%.6g")
            lines = (f"run {count}.csv -o .", f"predict chip.json {count}.csv -o labels.csv")
            costs.append([cost for line in lines for cost in timed(folder, line)])
        worst = max(large / small for small, large in zip(*costs, strict=True))
        report("Worst growth in time or memory, for ten times the rows", worst, most=10)


if __name__ == "__main__":
    run_parts(__doc__, usual, growth)
