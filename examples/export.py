"""From a trained model to a die, and from a (simulated) fabricated die to labels.

python examples/export.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import photonic_qcn as pq

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
rows, held_out, labels, truth = train_test_split(*load_iris(return_X_y=True), random_state=0)
chip = pq.design(pq.QCNClassifier(random_state=0).fit(rows, labels), X=rows)

written = pq.export_chip(chip, folder / "iris.gds", name="MyInstitute")
print(*(f"{name}: {text}" for name, text in written.facts()), sep="\n")
print(f"Read back: {written.describe()}; see {pq.save_preview(written)}")

# In the lab, `measure` is your own code: it sets the heaters, and reads the detectors.
measure = pq.VirtualDie.random(chip, written.stage).measure
die = pq.calibrate_die(chip, measure, stage=written.stage, path=folder / "readings.csv")
die.chip.save(folder / "calibrated.json")

print(f"Held-out accuracy as designed: {np.mean(chip.predict(held_out) == truth):.1%}")
accuracy = np.mean(die.predict(held_out) == truth)
print(f"On a simulated die, calibrated from {die.n_readings} readings: {accuracy:.1%}")
