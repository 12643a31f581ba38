"""From a trained model to a die, and from a (simulated) fabricated die to heater settings.

python examples/export.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from photonic_qcn import QCNClassifier, design
from photonic_qcn.calibration.heaters import fit_heaters, heater_probes
from photonic_qcn.lab.virtual import VirtualDie
from photonic_qcn.layout.export import export_chip
from photonic_qcn.report.die import save_preview

folder, rng = Path(sys.argv[1] if len(sys.argv) > 1 else "out"), np.random.default_rng(0)
rows, held_out, labels, truth = train_test_split(*load_iris(return_X_y=True), random_state=0)
chip = design(QCNClassifier(random_state=0).fit(rows, labels), X=rows)

written = export_chip(chip, folder / "iris.gds", name="MyInstitute")
print(*(f"{name}: {text}" for name, text in written.facts()), sep="\n")
print(f"Read back: {written.describe()}; see {save_preview(written)}")

# In the lab, `die.measure` is your own code: apply the powers, and read the detectors.
die = VirtualDie.random(chip, written.stage, rng)
probes = heater_probes(written.stage, None, rng)
fitted = fit_heaters(chip, written.stage, probes, die.measure(probes, rng)).stage

states = chip.input_amplitudes(held_out)
print(f"Held-out accuracy as designed: {np.mean(chip.predict(held_out) == truth):.1%}")
for name, stage, gains in (("before", written.stage, 1), ("after", fitted, fitted.output_gains)):
    outputs = die.measure(stage.powers_mw(states), rng) / gains
    predicted = chip.classes[(outputs @ chip.readout.T).argmax(axis=1)]
    print(f"On a simulated die, {name} calibration: {np.mean(predicted == truth):.1%}")
