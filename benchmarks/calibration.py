"""The calibration's targets, on the worked example's chip. The first two parts need ../shared."""

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from benchmarks.harness import SHARED, command, report, run_parts, seconds
from photonic_qcn import QCNClassifier, design, load, load_dataset
from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.diagnosis import FitError
from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.readout import ForwardModel
from photonic_qcn.calibration.multistart import fit_readings
from photonic_qcn.calibration.probe_design import plan_probes
from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.lab.spectra import read_sweep
from photonic_qcn.lab.virtual import VirtualLab
from photonic_qcn.solver.arrays import single_threaded
from photonic_qcn.waveguides.coupling import CouplingModel
from tests.calibration import helpers

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "calibration"


def accuracy_in_the_lab(chip, columns, rows):
    return np.mean(helpers.labels_in_the_lab(chip, columns, rows.rows) == rows.labels)


def measured(chip, scratch):
    folder = SHARED / "data" / "lab"
    files = [file for file in folder.iterdir() if file.suffix in (".csv", ".mat")]
    report("measured files that read", len([read_sweep(file) for file in files]), 12)
    manifest = helpers.write_measured_manifest(scratch / "manifest.csv", folder)
    (fit,) = fit_structures(manifest).couplers
    report("measured coupling at 1550 nm (rad/µm)", fit.coupling_per_um, 0.076, 0.082)
    report("  its jackknife error", fit.coupling_error)
    report("measured power coupling at 10 µm", fit.power_coupling(10), 0.70, 0.76)
    report("  seconds to read and fit seven sweeps", seconds(lambda: fit_structures(manifest)))


def oracle(chip, scratch):
    rng = np.random.default_rng(0)
    held_out = load_dataset("iris").split(0.25, np.random.default_rng(0))[1]
    built, _ = helpers.misbuilt_by_oracle(chip, SHARED / "tools", scratch / "built.gds", rng)
    probes, designed = plan_probes(chip), np.mean(chip.predict(held_out.rows) == held_out.labels)
    figures = []
    for _ in range(20):
        columns = helpers.behind_ports(built, rng)
        powers = np.abs(probes.amplitudes @ columns.T) ** 2
        result = calibrate(
            chip, helpers.readings_of(probes, powers * rng.normal(1, 0.01, powers.shape))
        )
        accuracies = [accuracy_in_the_lab(one, columns, held_out) for one in (chip, result.chip)]
        figures.append(
            [result.goodness.chi_square, helpers.share_error(result, columns, rng), *accuracies]
        )
    chi_square, error, before, after = np.array(figures).T
    report("oracle, worst of 20 labs: χ² per degree of freedom", chi_square.max(), most=3)
    report("  rms error of unseen states' port shares", error.max(), most=0.003)
    report("  held-out accuracy as designed", designed)
    report("  as built (mean)", before.mean())
    report("  corrected", after.min(), designed - 0.02)


def virtual(chip, scratch):
    probes, held, converged, agreements = plan_probes(chip), [], 0, []
    rows = load_dataset("iris").rows
    for seed in range(200):
        lab = VirtualLab.random(chip, seed)
        try:
            result = calibrate(chip, helpers.readings_of(probes, lab.measure(probes, 1000 + seed)))
        except FitError:
            continue
        converged += result.converged
        pairs = zip(result.estimates["couplings"], helpers.true_couplings(lab), strict=True)
        held += [estimate.low <= true <= estimate.high for estimate, true in pairs]
        labels = helpers.labels_in_the_lab(result.chip, lab.columns(), rows)
        agreements.append(np.mean(labels == chip.predict(rows)))
    report("200 virtual chips: share of fits that converge and pass", converged / 200, 0.95)
    report("  share of 95% intervals that hold the true coupling", np.mean(held), 0.90, 0.99)
    report("  share of rows with the design's label, mean", np.mean(agreements))
    report("  and on the worst chip", np.min(agreements))


def speed(chip, scratch):
    table = EXAMPLE / "measured.csv"
    result = calibrate(chip, table)
    report(
        "Iris: seconds to read, fit and correct", seconds(lambda: calibrate(chip, table)), most=1
    )
    whole = command("calibrate", EXAMPLE / "chip.json", table, folder=scratch)[0]
    report("  the command, with Python's start and imports", whole)

    def new_forward_model():
        return ForwardModel(ArrayDevice(chip, np.array([1.55])), result.goodness.readings)

    def our_fit():
        return fit_readings(new_forward_model(), np.random.default_rng(0))

    def their_fit():
        return by_finite_differences(new_forward_model(), fit.posterior)

    with single_threaded():
        fit = our_fit()
        found = their_fit()
        ours, theirs = seconds(our_fit), seconds(their_fit)
    apart = np.abs(found[fit.model.device_slice] - fit.device_parameters) / np.sqrt(
        fit.device_covariance.diagonal()
    )
    report("  the fit alone", ours)
    report("  least_squares with finite differences", theirs)
    report("  times faster", theirs / ours, 10)
    report("  the two fits' largest difference, in standard deviations", apart.max(), most=1)


def by_finite_differences(forward, answer):
    """The same model, priors and start. It is given the noise levels that our fit has to find."""
    device, where = forward.device, forward.groups
    shape = (device.n_outputs, device.n_inputs)
    light, (relative, shot, floor) = answer.light, answer.noise
    sigmas = np.sqrt((relative * answer.predicted) ** 2 + shot**2 * light + floor**2)

    def residuals(unknowns):
        parameters, errors = np.split(unknowns, [forward.size])
        model = CouplingModel(device.chip.platform, device.builds(parameters[forward.device_slice]))
        columns = model.quick_transfer(device.chip.slices, device.chip.input_guides)[0]
        columns += answer.model_error / np.sqrt(2) * errors.copy().view(complex).reshape(shape)
        _, after, background = forward.ports(parameters)
        powers = np.abs(forward.fields(parameters) @ columns.T) ** 2 * after
        powers = powers * np.exp(parameters[where["row level"], None]) + background
        priors = (parameters - start * is_phase) / answer.prior_sigmas
        return np.r_[((powers - forward.measured) / sigmas).ravel(), priors, errors]

    start = forward.start(np.zeros(forward.device_slice.stop))
    is_phase = np.isin(np.arange(forward.size), np.arange(forward.size)[where["phase"]])
    unknowns = np.r_[start, np.zeros(2 * np.prod(shape))]
    return least_squares(residuals, unknowns, x_scale="jac", ftol=1e-3).x[: forward.size]


def sizes(chip, scratch):
    for name, method in (("wine", None), ("digits", None), ("iris", "direct")):
        training, held_out = load_dataset(name).split(0.25, np.random.default_rng(0))
        if method:
            # A chain separates two classes; the petals tell the last two species apart.
            chosen = training.labels != "setosa"
            rows = held_out.rows[held_out.labels != "setosa", 2:]
            model = QCNClassifier(topology="chain", random_state=0)
            chip = design(
                model.fit(training.rows[chosen, 2:], training.labels[chosen]), method=method
            )
        else:
            model = QCNClassifier(random_state=0).fit(training.frame(), training.labels)
            chip, rows = design(model, X=training.rows, for_yield=False), held_out.rows
        probes, lab = plan_probes(chip), VirtualLab.random(chip, 0)
        readings, start = helpers.readings_of(probes, lab.measure(probes)), time.perf_counter()
        result = calibrate(chip, readings)
        title = f"{name}{', direct' * bool(method)}, {chip.n_guides} guides, {len(probes)} probes"
        report(f"{title}: seconds", time.perf_counter() - start)
        labels = helpers.labels_in_the_lab(result.chip, lab.columns(), rows)
        report(
            "  share of held-out rows with the design's label",
            np.mean(labels == chip.predict(rows)),
        )


if __name__ == "__main__":
    parts = (measured, oracle) * SHARED.is_dir() + (virtual, speed, sizes)
    with tempfile.TemporaryDirectory() as folder:
        run_parts(__doc__, *parts, arguments=[load(EXAMPLE / "chip.json"), Path(folder)])
