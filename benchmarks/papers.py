"""The two papers' reproductions against their targets. The results are left in out/."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import SHARED, report, run_parts

DEFAULT_TARGETS = {"iris": 0.95, "wine": 0.95, "pima": 0.75} | dict.fromkeys(
    ("blobs", "circles", "linear_sep"), 0.98
)
POLYNOMIAL_TARGETS = dict.fromkeys(("xor", "moons", "stripes"), 0.97)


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
    run_parts(__doc__, iqc, qcn, quick)
