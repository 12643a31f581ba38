"""The die's targets.

Set GDSFACTORY_PYTHON to an interpreter that has gdsfactory, to compare with it. Set
CORNERSTONE_DECK and SIEPIC_DECK to the foundries' KLayout decks, to run them; the second must read
its layout with source($input).
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import klayout.rdb as rdb
import numpy as np

from benchmarks.harness import command, report, run_parts, seconds
from photonic_qcn import Network, QCNClassifier, design, load
from photonic_qcn.layout.cells.floorplan import draw_die
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.export import RejectedLayout, export_chip, export_recipe
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.layout.polygons import write_cells
from photonic_qcn.layout.recipe import Design, DieOptions
from photonic_qcn.models.datasets import load_dataset
from tests.layout.chips import random_chip

ROOT = Path(__file__).parents[1]
IRIS = ROOT / "layouts" / "iris" / "chip.json"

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


def speed(folder):
    chip, path = load(IRIS), folder / "chip.gds"
    taken = command("export", IRIS, "-o", path, folder=folder)[0]
    report("pqcn export of Iris, with start-up and preview, s", taken, most=3)
    written = export_chip(chip, path)
    taken = seconds(partial(export_chip, chip, path))
    report("export_chip of Iris, written and checked, s", taken, most=2)
    pdk = PDK.of(chip.platform)
    drawn = seconds(lambda: write_cells(draw_die(pdk, [Design(chip)], DieOptions()).top, path))
    report("  of which drawing and writing, s", drawn)
    if peer_python := os.environ.get("GDSFACTORY_PYTHON"):
        sizes = [str(chip.n_guides), str(len(chip.input_guides))]
        run = [peer_python, "-c", GDSFACTORY, folder, *sizes]
        peer = json.loads(subprocess.check_output(run, text=True).splitlines()[-1])
        ratio, ports = peer["seconds"] / drawn, sum(p.kind != "pad" for p in written.ports)
        report("gdsfactory drawing and writing a like die, s", peer["seconds"])
        report("  times ours", ratio, least=2)
        report("Ports that gdsfactory imports", peer["ports"], ports, ports)
    times = {}
    for guides in (8, 16, 32, 64):
        times[guides] = seconds(partial(export_chip, random_chip(guides, guides // 2, 1000), path))
        report(f"{guides} guides, {guides // 2} inputs, 1 mm, s", times[guides])
    power = np.log2(times[64] / times[16]) / 2
    report("Time grows from 16 to 64 guides as this power", power, most=1.3)


def models(folder):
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
        report(f"Violations on {name}", count, most=0)
        report("  least fidelity through the polygons", least, least=0.999)


def decks(folder):
    """Markers from the foundries' own rule decks, which are not ours to distribute."""
    # CORNERSTONE's deck names its report $report, and SiEPIC's $output.
    for variable, layer in (("CORNERSTONE_DECK", 203), ("SIEPIC_DECK", 1)):
        if not (deck := os.environ.get(variable)):
            continue
        for path in sorted(ROOT.glob("layouts/*/chip.gds")):
            if read_layout(path).find_layer(layer, 0) is None:
                continue
            markers = folder / f"{path.parent.name}.lyrdb"
            values = (f"input={path}", f"report={markers}", f"output={markers}")
            defines = [word for value in values for word in ("-rd", value)]
            subprocess.run(["klayout", "-b", "-r", deck, *defines], check=True, capture_output=True)
            (database := rdb.ReportDatabase()).load(str(markers))
            report(f"Markers on {path.parent.name}", database.num_items(), most=0)


def heat(folder):
    """The hottest filament by the referee, under current drive. Wine takes minutes to trace."""
    sys.path.insert(0, str(ROOT.parent / "shared" / "tools"))
    import die_oracle

    for table, platform in (("iris", "sin300"), ("iris", "soi220"), ("wine", "sin300")):
        rows = load_dataset(table, None)
        model = QCNClassifier(random_state=0).fit(rows.frame(), rows.required_labels())
        chip = design(model, platform, for_yield=False)
        stage = export_chip(chip, folder / "hot.gds").stage
        stack = die_oracle.STACKS[platform]
        layout = die_oracle.Layout(folder / "hot.gds", folder / "hot.ports.csv", stack, slices=1)
        unit = np.eye(chip.n_guides)  # the array's optics have no part in the heat
        optics = {"transfer": unit, "partial": unit[None], "per_kelvin": 0 * unit}
        die = die_oracle.Die(layout, optics, die_oracle.Faults())
        full_mw = 2 * stage.pi_power_mw[[stage.heaters.index(name) for name in layout.heaters]]
        probes_mw = full_mw * np.random.default_rng(0).random((200, len(full_mw)))
        hottest = die.drive(probes_mw)[2].max()
        report(f"{table} on {platform}: hottest filament under probes, K", hottest, most=130)
        report("  with every heater at 2π, K", die.drive(full_mw[None])[2].max())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_parts(__doc__, speed, models, decks, heat, arguments=[Path(scratch)])
