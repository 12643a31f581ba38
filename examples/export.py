"""From a trained model to a die, and from a (simulated) fabricated die to heater settings.

python examples/export.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import photonic_qcn as pq

folder, rng = Path(sys.argv[1] if len(sys.argv) > 1 else "out"), np.random.default_rng(0)
rows, held_out, labels, truth = train_test_split(*load_iris(return_X_y=True), random_state=0)
chip = pq.design(pq.QCNClassifier(random_state=0).fit(rows, labels), X=rows)

written = pq.export_chip(chip, folder / "iris.gds", name="MyInstitute")
print(*(f"{name}: {text}" for name, text in written.facts()), sep="\n")
print(f"Read back: {written.describe()}; see {pq.save_preview(written)}")

# In the lab, `die.measure` is your own code: apply the powers, and read the detectors.
die = pq.VirtualDie.random(chip, written.stage, rng)
probes = pq.heater_probes(written.stage, None, rng)
fitted = pq.fit_heaters(chip, written.stage, probes, die.measure(probes, rng)).stage

states = chip.input_amplitudes(held_out)
print(f"Held-out accuracy as designed: {np.mean(chip.predict(held_out) == truth):.1%}")
for name, stage, gains in (("before", written.stage, 1), ("after", fitted, fitted.output_gains)):
    outputs = die.measure(stage.powers_mw(states), rng) / gains
    predicted = chip.classes[(outputs @ chip.readout.T).argmax(axis=1)]
    print(f"On a simulated die, {name} calibration: {np.mean(predicted == truth):.1%}")
