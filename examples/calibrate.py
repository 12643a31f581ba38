"""Rehearse a calibration: plan probes, measure a simulated chip, fit it and correct it."""

from pathlib import Path

import numpy as np

import photonic_qcn as pq

chip = pq.load(Path(__file__).parents[1] / "calibration" / "chip.json")
_, held_out = pq.load_dataset("iris").split(0.25, np.random.default_rng(0))

# In a real lab: pq.plan_probes(chip).write_csv("probes.csv", chip.n_guides), and fill it in.
lab = pq.VirtualLab.random(chip, random_state=5)
lab.write_csv("out/simulated.csv", pq.plan_probes(chip))

result = pq.calibrate(chip, "out/simulated.csv")
for name, fact in result.facts():
    print(f"{name}: {fact}")
for coupling in result.estimates["couplings"]:
    print(*coupling.cells(), sep="  ")


def labels_on_the_bench(settings):
    """Set the inputs as a chip says, read the detectors, and weigh them by its read-out."""
    powers = lab.powers(settings.input_amplitudes(held_out.rows))
    return settings.classes[(powers @ settings.readout.T).argmax(axis=1)]


accuracy = {
    "designed": np.mean(chip.predict(held_out.rows) == held_out.labels),
    "as built": np.mean(labels_on_the_bench(chip) == held_out.labels),
    "corrected": np.mean(labels_on_the_bench(result.chip) == held_out.labels),
}
for name, share in accuracy.items():
    print(f"Held-out accuracy, {name}: {share:.1%} (simulated)")
