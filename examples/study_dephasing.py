"""How much dephasing an Iris classifier survives: in its network and, separately, on its chip."""

import numpy as np

import photonic_qcn as pq

training, held_out = pq.load_dataset("iris").split(0.3, np.random.default_rng(0))
model = pq.QCNClassifier(random_state=0).fit(training.rows, training.labels)
chip = pq.design(model, X=training.rows)

for device in (model, chip):
    study = pq.tolerance(device, held_out.rows, held_out.labels, sweeps={"dephasing": None})
    for name, value in study.facts():
        print(f"{name}: {value}")
    print("Report:", pq.write_tolerance(study, "out/study_dephasing"), end="\n\n")

# What a lab knows: 5 nm of width noise that stays alike over 2 µm, and a source 20 nm wide.
known = {"width_noise": [5], "bandwidth": [20]}
study = pq.tolerance(
    chip, held_out.rows, held_out.labels, sweeps=known, noise_correlation_um=2, draws=0
)
for name, value in study.facts():
    print(f"{name}: {value}")

# The same dephased chip on both engines: exactly, and as an average over random phases.
for engine in ("lindblad", "strawberryfields"):
    light = pq.simulate(chip, held_out.rows[:1], engine, dephasing_per_mm=1, standard_error=0.01)
    print(engine, light.class_powers[0].round(3), "±", light.standard_error[0].round(3))

photons = pq.photon_budget(chip, held_out.rows, 0.99, pq.Detector(efficiency=0.8))
print(f"Photons for a 99% sure decision on the median row: {np.median(photons):.0f}")
