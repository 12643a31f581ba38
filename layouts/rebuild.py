"""Rebuild every die in this folder: python layouts/rebuild.py [--keep-chips]

Each folder's chip.toml is its recipe. --keep-chips redraws the saved chips without redesigning.
"""

import argparse
from pathlib import Path

from photonic_qcn import QCNClassifier, design
from photonic_qcn.layout.export import export_recipe
from photonic_qcn.models.datasets import load_dataset
from photonic_qcn.report.die import save_preview
from photonic_qcn.studies.qcn_localisation import localisation_task
from photonic_qcn.studies.qcn_overlap import overlap_task

HERE = Path(__file__).parent


def chip_for_table(table, platform="sin300", **settings):
    data = load_dataset(table, None)
    model = QCNClassifier(random_state=0, **settings).fit(data.frame(), data.required_labels())
    return design(model, platform, X=data.rows)


def chip_for_task(task, n_hidden, platform="sin300", **options):
    model = QCNClassifier(n_hidden, encoding="raw", random_state=0).fit(task.rows, task.labels)
    return design(model, platform, X=task.rows, **options)


CHIPS = {
    "iris": lambda: chip_for_table("iris"),
    "iris-silicon": lambda: chip_for_table("iris", "soi220"),
    "openebl": lambda: chip_for_task(overlap_task(2, 40, 0), 4, "soi220", max_guides=3),
    "paper-2-4-2": lambda: chip_for_task(overlap_task(2, 40, 0), 4),
    "paper-3-5-4": lambda: chip_for_task(overlap_task(4, 40, 0), 5),
    "paper-5-8-2": lambda: chip_for_task(localisation_task(30, 0, signed=False, permuted=True), 8),
    "paper-10-7-3": lambda: chip_for_table("wine", n_hidden=7, n_components=9),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep-chips", action="store_true")
    if not parser.parse_args().keep_chips:
        for name, make in CHIPS.items():
            make().save(HERE / name / "chip.json")
    for recipe in sorted(HERE.glob("*/chip.toml")):
        written = export_recipe(recipe, recipe.with_suffix(".gds"), overwrite=True)
        save_preview(written, overwrite=True)
        print(f"{recipe.parent.name:<14} {written.describe()}")


if __name__ == "__main__":
    main()
