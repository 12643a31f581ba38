"""Every command as its own process: wall time and peak resident memory, with warm caches.

Where a command starts workers, the memory is that of its largest process. A child starts with
this script's own peak, so the script imports nothing heavy.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import command, report, run_parts
from benchmarks.tables import gaussian_classes

EXAMPLE_CHIP = Path(__file__).parents[1] / "calibration" / "chip.json"


def timed(folder, line, most_s=None, most_mb=None):
    taken, memory = command(*line.split(), folder=folder)
    report(f"pqcn {line}, s", taken, most=most_s, note=f"{memory:.0f} MB")
    if most_mb:
        report("  MB", memory, most=most_mb)
    return taken, memory


def write_csv(path, values, *names):
    np.savetxt(path, values, "%.6g", ",", header=",".join(names), comments="")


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
        ):
            timed(folder, line)


def lab():
    """The steps of docs/calibrate.md, on its worked example's chip in the virtual lab."""
    lines = (
        "heaters probes chip.json -o heaters.csv",
        "virtual-lab chip.json heaters.csv -o heaters-read.csv",
        "calibrate chip.json heaters-read.csv",
        "calibrate chip.json heaters-read.csv --report calibration.html",
        "settings calibrated.json iris -o rows.csv",
        "virtual-lab chip.json rows.csv -o rows-read.csv",
        "predict calibrated.json rows-read.csv",
        "structures manifest.csv",
    )
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(EXAMPLE_CHIP, folder)
        write_coupler_sweep(Path(folder))
        command("export", "chip.json", folder=folder)
        for line in lines:
            command(*line.split(), folder=folder)  # the first run may compile kernels
            timed(folder, line)


def write_coupler_sweep(folder):
    """Six simulated couplers of 10,001 wavelengths each, and their manifest."""
    nm, rng = np.linspace(1500, 1600, 10_001), np.random.default_rng(0)
    rows = ["file,channel,port,length_um"]
    for length in range(0, 120, 20):
        crossed = np.sin((0.015 + 4e-5 * (nm - 1550)) * (length + 15)) ** 2
        powers = 0.05 * np.array([crossed, 1 - crossed]) * rng.normal(1, 0.01, (2, len(nm)))
        write_csv(
            folder / f"{length}.csv", np.c_[nm, 10 * np.log10(powers.T)], "wavelength", "c1", "c2"
        )
        rows += [f"{length}.csv,1,cross,{length}", f"{length}.csv,2,bar,{length}"]
    (folder / "manifest.csv").write_text("\n".join(rows))


def platforms():
    with tempfile.TemporaryDirectory() as folder:
        for line in ("platform list", "platform new own.toml", "platform build own.toml"):
            timed(folder, line)


def papers():
    """Offline, so the experiments that need other people's tables are skipped."""
    with tempfile.TemporaryDirectory() as folder:
        for paper in ("iqc", "qcn"):
            timed(folder, f"reproduce {paper} --quick --offline")


def growth():
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for count in (100_000, 1_000_000):
            rows, labels = gaussian_classes(count, 6, 3)
            names = [*(f"x{number}" for number in range(6)), "label"]
            write_csv(Path(folder) / f"{count}.csv", np.c_[rows, labels], *names)
            lines = (f"run {count}.csv -o .", f"predict chip.json {count}.csv -o labels.csv")
            costs.append([cost for line in lines for cost in timed(folder, line)])
        worst = max(large / small for small, large in zip(*costs, strict=True))
        report("Worst growth in time or memory, for ten times the rows", worst, most=10)


if __name__ == "__main__":
    run_parts(__doc__, usual, lab, platforms, papers, growth)
