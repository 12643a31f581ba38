"""This tree beside release 0.1.0, on the same inputs and in turns.

Both are copied to a scratch folder and byte-compiled, as an install would be, and both use this
environment's libraries. Each figure is the best of a few runs by the clock, so use a quiet
machine; the processor times stand beside it. A child starts with this script's own peak memory,
so the script imports nothing heavy.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.harness import report, run_parts

RELEASE = "c6d1816"
ROOT = Path(__file__).parents[1]
PQCN = "from photonic_qcn.cli import main; main()"
TABLE = """
import sys, numpy as np, pandas as pd, photonic_qcn as pq
name, count, width = sys.argv[1], *map(int, sys.argv[2:])
rng, iris = np.random.default_rng(0), pq.load_dataset("iris")
if width == 4:
    taken = np.arange(count) % 150
    table = pd.DataFrame(iris.rows[taken], columns=iris.feature_names)
    table, labels = (table + rng.normal(0, 0.05, table.shape)).round(3), iris.labels[taken]
else:
    labels = np.arange(count) % 2
    table = pd.DataFrame(rng.normal(0.3 * labels[:, None], 1, (count, width))).round(4)
    table = table.add_prefix("x")
pd.concat([table, pd.Series(labels, name="label")], axis=1).to_csv(name, index=False)
"""
DESIGN = """
import json, sys, time, numpy as np, photonic_qcn as pq
rng = np.random.default_rng(int(sys.argv[2]))
training, held_out = pq.load_dataset(sys.argv[1]).split(0.25, rng)
model = pq.QCNClassifier(random_state=0).fit(training.rows, training.labels)
start = time.perf_counter()
chip = pq.design(model, X=training.rows)
seconds = time.perf_counter() - start
variation = chip.platform.process.variation
if hasattr(variation, "core_index"):  # the release does not vary it
    variation = variation.replace(core_index=0)
study = pq.tolerance(chip, held_out.rows, held_out.labels, sweeps={}, variation=variation)
same = np.mean(chip.predict(held_out.rows) == model.predict(held_out.rows))
json.dump([seconds, chip.n_guides, chip.length_um, same, study.fabrication.passing.value],
          open("design.json", "w"))
"""
_scratch = tempfile.TemporaryDirectory()


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    mb: float


def python(tree, program, *arguments, **environment):
    """Run a program in a tree's folder, from which it imports the package."""
    line = [sys.executable, "-c", program, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(tree)} | environment
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        with subprocess.Popen(line, cwd=tree, env=environment, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{tree.name}: {arguments} failed:\n{log.read().decode()[-2000:]}")
    mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, mb)


@cache
def trees():
    """The release's folder and this tree's, each with the release's calibration example."""
    old, new = (Path(_scratch.name, name) for name in ("release", "now"))
    archive = Path(_scratch.name, "release.tar")
    folders = ("photonic_qcn", "calibration")
    subprocess.run(["git", "archive", "-o", archive, RELEASE, *folders], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, old)
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "photonic_qcn", new / "photonic_qcn", ignore=caches)
    shutil.copytree(old / "calibration", new / "calibration")
    for tree in (old, new):
        compileall.compile_dir(tree / "photonic_qcn", quiet=1)
    return old, new


@cache
def first_runs():
    """`run iris` with nothing compiled. It leaves the kernels cached, and a chip in out/."""
    return [python(tree, PQCN, "run", "iris", "-o", "out") for tree in trees()]


def table(name, rows, features):
    path = Path(_scratch.name, name)
    python(trees()[1], TABLE, path, rows, features)
    return f"../{name}"


def compare(name, old, new, least):
    note = (
        f"{new.wall_s:.3g} s against {old.wall_s:.3g} s; processor {new.cpu_s:.3g} against "
        f"{old.cpu_s:.3g} s; {new.mb:.0f} against {old.mb:.0f} MB"
    )
    report(f"{name}, times faster", old.wall_s / new.wall_s, least=least, note=note)


def side_by_side(line, least, repeats):
    """Time a command in both trees. In `line`, {} is a name that no earlier run has written."""
    first_runs()
    costs = [
        [python(tree, PQCN, *line.format(name).split()) for tree in trees()]
        for name in (f"t{time.time_ns()}" for _ in range(repeats))
    ]
    old, new = (Cost(*map(min, zip(*runs, strict=True))) for runs in zip(*costs, strict=True))
    compare(line.split(" -o")[0].replace("../", ""), old, new, least)


def small_files():
    rows = table("rows.csv", 150, 4)
    for line in (
        f"predict out/chip.json {rows} -o {{}}.csv",
        f"predict out/model.json {rows} -o {{}}.csv",
        f"settings out/chip.json {rows} -o {{}}.csv",
        "probes calibration/chip.json -o {}.csv",
        "calibrate calibration/chip.json calibration/measured.csv -o {}.json",
    ):
        side_by_side(line, least=2, repeats=3)


def million_rows():
    rows = table("million.csv", 1_000_000, 4)
    for saved in ("chip", "model"):
        side_by_side(f"predict out/{saved}.json {rows} -o {{}}.csv", least=3, repeats=2)


def wide_table():
    """The release refuses it, and took minutes and gigabytes over one column fewer."""
    rows = table("wide.csv", 20, 10_000)
    cost = min(python(trees()[1], PQCN, "train", rows, "-o", "wide.json") for _ in range(2))
    report("train on 20 × 10,000, s", cost.wall_s, most=3, note=f"processor {cost.cpu_s:.3g} s")
    report("  MB", cost.mb, most=500)


def run_iris():
    compare("run iris, cold", *first_runs(), least=1)
    side_by_side("run iris -o {}", least=1, repeats=2)


def designed(tree, name, split):
    python(tree, DESIGN, name, split)
    return json.loads((tree / "design.json").read_text())


def design():
    """Means over some splits. Both chips meet the release's variation."""
    first_runs()
    for name, splits in (("wine", 6), ("digits", 2)):
        found = [[designed(tree, name, split) for tree in trees()] for split in range(splits)]
        means = [map(mean, zip(*of_tree, strict=True)) for of_tree in zip(*found, strict=True)]
        (old_s, new_s), *others = zip(*means, strict=True)
        note = f"{new_s:.3g} s against {old_s:.3g} s"
        report(f"Designing for {name}, times faster", old_s / new_s, least=2, note=note)
        titles = ("guides", "length, µm", "held-out rows with the model's label", "yield as built")
        for title, (old, new) in zip(titles, others, strict=True):
            report(f"  {title}", new, note=f"the release's: {old:.4g}")


if __name__ == "__main__":
    run_parts(__doc__, run_iris, small_files, million_rows, wide_table, design)
