"""The reported yield after calibration, beside the whole procedure on virtual dies.

Each die is probed, fitted and corrected by `calibrate_die`, and then labels held-out rows through
its own heaters and detectors. A die that is refused counts as failed. Everything is simulated.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import photonic_qcn as pq
from benchmarks.design import trained
from benchmarks.harness import report, run_parts
from benchmarks.tables import gaussian_classes
from photonic_qcn.layout.export import default_stage
from photonic_qcn.models.metrics import wilson
from photonic_qcn.simulation.monte_carlo import CalibrationErrors
from photonic_qcn.solver.arrays import normalised


def left_behind(die, fitted, rows):
    """The rms errors of a fit's transfer matrix, output gains and launched amplitudes.

    Phases and gains that no reading can tell apart between stage and array are matched first.
    """
    wanted = fitted.input_amplitudes(rows)
    arrived = die.stage.prepared(fitted.as_built.stage.powers_mw(wanted))
    per_input = np.ones(wanted.shape[1], complex)
    for _ in range(20):
        per_row = np.vecdot(wanted * per_input, arrived)[:, None]
        per_input = np.linalg.vecdot(wanted * per_row, arrived, axis=0)
        per_input /= np.linalg.norm(wanted * per_row, axis=0) ** 2
    # At the array, where the lab's input gains have acted.
    gains = fitted.as_built.input_gains
    asked, got = normalised(wanted * gains), normalised(arrived / per_input * gains)
    amplitude = np.sqrt(np.mean(2 - 2 * np.abs(np.vecdot(asked, got))) / len(gains))

    ours = fitted.input_columns / fitted.with_port_gains(np.ones(fitted.input_columns.shape))
    true = die.array * per_input / gains
    per_output = np.vecdot(ours, true) / np.vecdot(ours, ours)
    transfer = np.sqrt(np.mean(np.abs(true / per_output[:, None] - ours) ** 2))
    gain = np.std(np.log(np.abs(per_output) ** 2 / fitted.as_built.output_gains))
    return transfer, gain, amplitude


def against_dies(name, chip, rows, labels, n_dies):
    """Both against the true labels and, which is harder, against the network's own."""
    stage, predicted, errors = default_stage(chip), [], []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(n_dies):
            die, path = pq.VirtualDie.random(chip, stage, seed), Path(folder) / f"{seed}.csv"
            try:
                live = pq.calibrate_die(chip, die.measure, stage=stage, path=path)
            except pq.FitError as error:
                print(f"die {seed} was refused: {error}")
                continue
            predicted.append(live.predict(rows))
            errors.append(left_behind(die, live.chip, rows))
    report(f"{name}, {chip.describe()}: dies refused, of {n_dies}", n_dies - len(predicted))
    left = np.sqrt(np.mean(np.square(errors), axis=0))
    usual = CalibrationErrors.usual(chip.n_guides)
    for key, error in zip(("transfer", "output_gain", "amplitude"), left, strict=True):
        report(f"  left by the fit: {key}", error, note=f"assumed {getattr(usual, key):.2g}")

    by_network = chip.classes[chip.target.class_powers(rows).argmax(axis=1)]
    for kind, truth in ("true labels", labels), ("network's labels", by_network):
        start = time.process_time()
        study = pq.tolerance(chip, rows, truth, sweeps={})
        report(f"  {kind}: CPU seconds for both yields", time.process_time() - start)
        accuracies, reported = np.mean(np.equal(predicted, truth), axis=1), study.calibrated
        passes = accuracies >= reported.model_accuracy - reported.drop - 1e-12
        found, claimed = wilson(passes.sum() / n_dies, n_dies), reported.passing
        report("    yield as built", study.fabrication.passing.value)
        report("    reported yield", claimed.value, note=str(claimed))
        report("    the dies' yield", found.value, note=str(found))
        overlap = min(found.high, claimed.high) - max(found.low, claimed.low)
        report("    overlap of the two intervals", overlap, least=0)
        note = f"reported {reported.mean_accuracy:.4f}"
        report("    the dies' mean accuracy", accuracies.mean(), note=note)


def iris():
    model, training, held_out = trained("iris", 0)
    against_dies("Iris", pq.design(model, X=training.rows), held_out.rows, held_out.labels, 50)


def crowded():
    """Six classes on three features, so that many rows lie near a boundary."""
    _synthetic("Crowded", 3, 60)


def six_classes():
    _synthetic("Six classes", 12, 6)


def _synthetic(name, n_features, n_dies):
    rows, labels = gaussian_classes(600, n_features, 6)
    model = pq.QCNClassifier(random_state=0).fit(rows[:450], labels[:450])
    against_dies(name, pq.design(model, X=rows[:450]), rows[450:], labels[450:], n_dies)


if __name__ == "__main__":
    run_parts(__doc__, iris, crowded, six_classes)
