"""The die's targets, each beside its measurement.

    python benchmarks/die.py [speed] [models] [heaters] [--gdsfactory PYTHON]

All parts run if none is named. With --gdsfactory, an interpreter that has it draws the Iris die's
guides and imports the written die. Times are CPU seconds. The status is 1 if a target is missed.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

from photonic_qcn import Network, design, load
from photonic_qcn.calibration.heaters import fit_heaters, heater_probes
from photonic_qcn.calibration.heaters_virtual import VirtualDie
from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.die import draw_die
from photonic_qcn.layout.export import RejectedLayout, default_stage, export_chip, export_recipe
from photonic_qcn.layout.polygons import write_cells
from photonic_qcn.layout.recipe import Design, DieOptions
from photonic_qcn.solver.arrays import random_states

ROOT = Path(__file__).parents[1]
IRIS = ROOT / "layouts" / "iris" / "chip.json"
sys.path.insert(0, str(ROOT))
from tests.layout.chips import random_chip  # noqa: E402

# A like die in gdsfactory's own parts: the same count of each, with no metal routes and no checks.
GDSFACTORY = """
import csv, json, sys, time
import gdsfactory as gf
gf.gpdk.PDK.activate()
folder, guides, inputs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
start, die, parts = time.process_time(), gf.Component(), gf.components
fork = parts.mzi2x2_2x2_phase_shifter()
die.add_ref(parts.splitter_tree(coupler=fork, noutputs=4, spacing=(600, 200)))
for lane in range(inputs):
    die.add_ref(parts.straight_heater_metal(length=500)).move((2000, 100 * lane))
die.add_ref(parts.pad_array(columns=2 * inputs + 3, port_orientation=270)).movey(900)
array = parts.straight_array(n=guides, length=400, spacing=3)
die.add_ref(gf.routing.add_fiber_array(array, with_loopback=False)).move((5000, 0))
for k in range(6):
    die.add_ref(gf.routing.add_fiber_array(parts.coupler(length=20 * k + 1))).move((900 * k, -900))
for k, length in enumerate((200, 1000, 2000)):
    spiral = gf.routing.add_fiber_array(parts.spiral(length=length, n_loops=3))
    die.add_ref(spiral).move((0, -2000 - 900 * k))
die.write_gds(folder + "/peer.gds")
seconds = time.process_time() - start

die = gf.import_gds(folder + "/chip.gds")
for row in csv.DictReader(open(folder + "/chip.ports.csv", encoding="utf-8")):
    if row["kind"] != "pad":
        centre = float(row["x_um"]), float(row["y_um"])
        width, angle = float(row["width_um"]), float(row["angle_deg"])
        die.add_port(row["label"], center=centre, width=width, orientation=angle, layer=(203, 0))
print(json.dumps({"seconds": seconds, "ports": len(die.ports)}))
"""
missed = []


def report(name, value, target="", met=True):
    print(f"{name:<66} {value:>9.5g}  {target:<9}{'' if met else 'MISSED'}", flush=True)
    missed.extend([name] * (not met))


def seconds(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def speed(folder, options):
    chip, path = load(IRIS), folder / "chip.gds"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [Path(sys.executable).with_name("pqcn"), "export", IRIS, "-o", path]
    subprocess.run(command, check=True, capture_output=True)
    taken = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    report("pqcn export of Iris, with start-up and preview, s", taken, "<= 3", taken <= 3)
    written = export_chip(chip, path)
    taken = seconds(export_chip, chip, path)
    report("export_chip of Iris, written and checked, s", taken, "<= 2", taken <= 2)
    kit = Kit.of(chip.platform)
    drawn = seconds(lambda: write_cells(draw_die(kit, [Design(chip)], DieOptions()).top, path))
    report("  of which drawing and writing, s", drawn)
    if options.gdsfactory:
        sizes = [str(chip.n_guides), str(len(chip.input_guides))]
        run = [options.gdsfactory, "-c", GDSFACTORY, folder, *sizes]
        peer = json.loads(subprocess.check_output(run, text=True).splitlines()[-1])
        ratio, ports = peer["seconds"] / drawn, sum(p.kind != "pad" for p in written.ports)
        report("gdsfactory drawing and writing a like die, s", peer["seconds"])
        report("  times ours", ratio, ">= 2", ratio >= 2)
        report("Ports that gdsfactory imports", peer["ports"], f"= {ports}", peer["ports"] == ports)
    times = {}
    for guides in (8, 16, 32, 64):
        times[guides] = seconds(export_chip, random_chip(guides, guides // 2, 1000), path)
        report(f"{guides} guides, {guides // 2} inputs, 1 mm, s", times[guides])
    power = np.log2(times[64] / times[16]) / 2
    report("Time grows from 16 to 64 guides as this power", power, "<= 1.3", power <= 1.3)


def models(folder, _):
    def outcome(export, source):
        try:
            return 0, export(source, folder / "die.gds").fidelity or 1
        except RejectedLayout as rejected:
            return len(rejected.violations), 0

    def random_design(seed):
        rng = np.random.default_rng(seed)
        inputs, exits = rng.integers(2, 5), rng.integers(2, 4)
        hoppings = rng.normal(0, 0.5, (2 * (inputs + exits),) * 2)
        network = Network(hoppings + hoppings.T, inputs, exits)
        return design(network, for_yield=False, random_state=seed)

    recipes = [outcome(export_recipe, path) for path in ROOT.glob("layouts/*/chip.toml")]
    chips = [outcome(export_chip, random_design(seed)) for seed in range(50)]
    for name, found in ((f"{len(recipes)} recipes", recipes), ("50 random models", chips)):
        count, least = sum(n for n, _ in found), min(fidelity for _, fidelity in found)
        report(f"Violations on {name}", count, "= 0", count == 0)
        report("  least fidelity through the polygons", least, ">= 0.999", least >= 0.999)


def heaters(*_):
    def calibrated(chip, stage, seed):
        die = VirtualDie.random(chip, stage, rng := np.random.default_rng(seed))
        probes = heater_probes(stage, None, rng)
        return die, fit_heaters(chip, stage, probes, die.measure(probes, rng)).stage, rng

    chip, (rows, truth) = load(IRIS), load_iris(return_X_y=True)
    stage, states, scores = default_stage(chip), chip.input_amplitudes(rows), []
    for seed in range(50):
        die, fitted, rng = calibrated(chip, stage, seed)
        before = die.measure(stage.powers_mw(states), rng)
        after = die.measure(fitted.powers_mw(states), rng) / fitted.output_gains
        scores.append([np.mean((p @ chip.readout.T).argmax(1) == truth) for p in (before, after)])
    designed = np.mean(chip.class_powers(rows).argmax(axis=1) == truth)
    before, after = 100 * (designed - np.array(scores).T)
    report("50 virtual Iris dies: mean points lost, uncalibrated", before.mean())
    report("  calibrated", after.mean())
    report("  calibrated, on the worst die", after.max(), "<= 2", after.max() <= 2)
    for guides, inputs in ((16, 13), (40, 32)):
        chip = random_chip(guides, inputs, 1500)
        stage, start = default_stage(chip), time.process_time()
        die, fitted, rng = calibrated(chip, stage, 0)
        wanted = random_states(200, inputs, rng, real=False)
        delivered = die.stage.prepared(fitted.powers_mw(wanted))
        least = np.min(np.abs(np.sum(wanted.conj() * delivered, axis=1)) ** 2)
        report(
            f"{inputs} inputs: least fidelity after calibration", least, ">= 0.99", least >= 0.99
        )
        report("  the fit, s", time.process_time() - start)


def main():
    parts = {part.__name__: part for part in (speed, models, heaters)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--gdsfactory", metavar="PYTHON")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts or parts:
            parts[name](Path(folder), options)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
