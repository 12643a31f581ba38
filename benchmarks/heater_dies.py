"""The whole procedure on dies from the referees in ../shared, with all their faults.

The first run solves five mis-built arrays, in about five minutes; after that it takes about five.
The seeds here chose nothing: the fit was tuned on dies 0 to 99.
"""

import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

import photonic_qcn as pq
from benchmarks.design import trained
from benchmarks.harness import SHARED, report, run_parts
from benchmarks.referee_dies import CACHE, misbuilt_array, referee, traced_layout
from photonic_qcn.chip.input_stage import InputStage, load_stage
from photonic_qcn.files.table import read_table, write_table
from photonic_qcn.lab.classifying import class_shares, measured_class_powers, row_settings
from photonic_qcn.lab.heater_table import heater_columns
from photonic_qcn.lab.probe_table import output_columns, readings_in

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
DRIVES = ("power", "current", "voltage")
FIRST_SEED = 1000
DRIFT = {"stage_k": 10, "ageing": 0.03, "gain_drift_db": 0.5}
SCRATCH = tempfile.TemporaryDirectory()
TABLE = Path(SCRATCH.name) / "table.csv"


@dataclass(frozen=True)
class Wafer:
    """One drawn die, and the arrays that its copies are built with."""

    chip: pq.Chip
    stage: InputStage
    layout: object
    arrays: list
    rows: np.ndarray

    def die(self, seed, **faults):
        oracle, array = referee("die_oracle"), self.arrays[seed % len(self.arrays)]
        chosen = replace(oracle.Faults(drive=DRIVES[seed % 3]), **faults)
        return oracle.Die(self.layout, array, chosen, seed), array

    def probes(self, seed, count=None):
        return pq.heater_probes(self.stage, count, np.random.default_rng(seed))

    def calibrated(self, powers_mw, outputs):
        write_table(TABLE, heater_columns(self.stage, powers_mw) | output_columns(outputs))
        return pq.calibrate(self.chip, TABLE, stage=self.stage)

    def kept(self, chip, die):
        """The share of the rows that the die gives the design's label, under a calibration."""
        outputs = die.measure(chip.as_built.stage.powers_mw(chip.input_amplitudes(self.rows)))
        labels = chip.classes[class_shares(chip, outputs).argmax(axis=1)]
        return np.mean(labels == self.chip.predict(self.rows))


@cache
def wafer(name):
    gds, table, builds = None, "iris", [(1, None), (2, None)]
    chip = pq.load(FIXTURES / "version1" / "chip.json")
    if name == "hot":
        gds = FIXTURES / "version1" / "chip.gds"
    elif name == "index":
        builds = [(3, 2.06)]
    elif name == "silicon":
        chip, builds = pq.load(FIXTURES / "referees" / "oracle-iris-silicon.chip.json"), [(4, None)]
    elif name == "wine":
        if not (saved := CACHE / "wine.json").exists():
            model, training, _ = trained("wine", 0)
            pq.design(model, X=training.rows).save(saved)
        chip, table, builds = pq.load(saved), "wine", [(5, None)]
    if gds is None:
        gds = Path(SCRATCH.name) / f"{name}.gds"
        pq.export_chip(chip, gds, test_structures=False)
    return Wafer(
        chip=chip,
        stage=load_stage(gds.with_suffix(".stage.json")),
        layout=traced_layout(gds, chip.platform.process.name),
        arrays=[misbuilt_array(chip, *build) for build in builds],
        rows=pq.load_dataset(table).rows,
    )


def judge(name, n_dies, most_rows, most_s, turns=(0, 1, 2)):
    """Each die is calibrated under each drive, then drifts, and is re-trimmed."""
    made, found = wafer(name), {key: [] for key in ("kept", "held", "s", "drifted", "retrimmed")}
    refused = 0
    for seed in range(FIRST_SEED, FIRST_SEED + n_dies):
        for drive in (DRIVES[(seed + turn) % 3] for turn in turns):
            die, array = made.die(seed, drive=drive)
            powers, start = made.probes(seed), time.process_time()
            try:
                result = made.calibrated(powers, die.measure(powers))
            except ValueError as error:
                refused += 1
                print(f"  die {seed}, {drive}: {error}")
                continue
            found["s"].append(time.process_time() - start)
            found["kept"].append(made.kept(result.chip, die))
            pairs = zip(result.estimates["couplings"], array["couplings"], strict=True)
            found["held"] += [one.low <= true <= one.high for one, true in pairs]
            later = made.die(seed, drive=drive, **DRIFT)[0]
            found["drifted"].append(made.kept(result.chip, later))
            found["retrimmed"].append(made.kept(retrimmed(result.chip, later, seed), later))
    report(f"{name}: readings", len(powers), most=most_rows)
    report(f"  refused, of {n_dies} dies under {len(turns)} drives each", refused, most=0)
    report("  rows with the design's label, mean", np.mean(found["kept"]), least=0.99)
    report("  on the worst die", min(found["kept"]), least=0.97)
    report("  couplings within their 95% intervals", np.mean(found["held"]), least=0.88)
    report("  reading, fitting and correcting, median CPU s", np.median(found["s"]), most=most_s)
    report("  labels after a drift", np.mean(found["drifted"]))
    report("  after a re-trim from 12 readings", np.mean(found["retrimmed"]), least=0.99)


def retrimmed(chip, die, seed):
    stage = chip.as_built.stage
    powers = pq.heater_probes(stage, 12, np.random.default_rng(seed), retrim=True)
    write_table(TABLE, heater_columns(stage, powers) | output_columns(die.measure(powers)))
    return pq.calibrate(chip, TABLE, retrim=True).chip


def iris():
    judge("iris", 40, 70, 2)


def hot():
    judge("hot", 40, 70, 2)


def index():
    judge("index", 40, 70, 2)


def silicon():
    judge("silicon", 40, 70, 2)


def wine():
    judge("wine", 10, 140, 10)


def refusals():
    made, n_dies = wafer("iris"), 9
    named = dict.fromkeys(("15 readings", "a dead heater", "swapped outputs", "another die"), 0)

    def is_refused(cause, call, *arguments):
        try:
            call(*arguments)
        except ValueError as error:
            if cause not in str(error):
                print(f"  wanted {cause!r}: {error}")
            return cause in str(error)
        return False

    for seed in range(FIRST_SEED, FIRST_SEED + n_dies):
        die, powers, k = made.die(seed)[0], made.probes(seed), seed % 9
        outputs, fit = die.measure(powers), made.calibrated
        named["15 readings"] += is_refused("too few", fit, powers[:15], outputs[:15])
        dead = die.measure(powers * (np.arange(9) != k))
        named["a dead heater"] += is_refused(f"{made.stage.heaters[k]} is dead", fit, powers, dead)
        order, pair = np.arange(9), [k, (k + 1 + seed % 2) % 9]
        order[pair] = pair[::-1]
        cause = f"out_{pair[0]} is guide {pair[1]}"
        named["swapped outputs"] += is_refused(cause, fit, powers, outputs[:, order])

        chip = fit(powers, outputs).chip
        columns = row_settings(chip, chip.as_built.stage, made.rows, None)
        asked = np.array([columns[f"{name}_mw"] for name in made.stage.heaters]).T
        write_table(TABLE, columns | output_columns(made.die(seed + 100)[0].measure(asked)))
        table = read_table(TABLE)
        named["another die"] += is_refused("another die", measured_class_powers, chip, table)
    for fault, count in named.items():
        report(f"{fault}: refused with the true cause, of {n_dies} dies", count, least=n_dies)


def few_rows():
    """A fit that is accepted must classify, however few its rows."""
    made = wafer("hot")
    for count in (30, 40):
        kept = []
        for seed in range(FIRST_SEED, FIRST_SEED + 9):
            die, powers = made.die(seed)[0], made.probes(seed, count)
            with suppress(ValueError):
                kept.append(made.kept(made.calibrated(powers, die.measure(powers)).chip, die))
        note = f"{len(kept)} of 9 dies accepted"
        report(f"{count} readings: worst accepted die", min(kept, default=1), least=0.97, note=note)


def closed_loop():
    made, counts, kept = wafer("iris"), [], []
    for seed in range(FIRST_SEED, FIRST_SEED + 12):
        die, path = made.die(seed)[0], Path(SCRATCH.name) / f"loop-{seed}.csv"
        live = pq.calibrate_die(
            made.chip, lambda mw, die=die: die.measure(mw[None])[0], stage=made.stage, path=path
        )
        counts.append(live.n_readings)
        kept.append(np.mean(live.predict(made.rows) == made.chip.predict(made.rows)))
    report("closed loop, 12 dies: readings, most", max(counts), most=70)
    report("  rows with the design's label, mean", np.mean(kept), least=0.99)


def measured_4x4():
    folder = SHARED / "data" / "lab" / "mmi"
    held_out = readings_in(read_table(folder / "held_out.csv"), 4, 4, 1.55)
    for device in ("chip", "net"):
        result = pq.calibrate(pq.load(folder / f"mmi_{device}.json"), folder / "rows408.csv")
        for given, phases in (("amplitudes", None), ("shifters' settings", held_out.drives)):
            both = result.predict_powers(held_out.amplitudes, phases_rad=phases), held_out.powers
            predicted, measured = (powers / powers.sum(axis=1, keepdims=True) for powers in both)
            error = np.sqrt(np.mean((predicted - measured) ** 2))
            report(
                f"real 4×4 as a {device}: held-out shares from the {given}, rms", error, most=0.014
            )


if __name__ == "__main__":
    if not SHARED.is_dir():
        print("Skipped: needs the referees in ../shared")
        sys.exit()
    run_parts(
        __doc__, iris, hot, index, silicon, wine, refusals, few_rows, closed_loop, measured_4x4
    )
