"""Calibrate a die through a SCPI current source and power meter, and classify Iris on it.

    python examples/bench/scpi.py CHIP SOURCE METER

SOURCE and METER are your instruments' VISA addresses. It needs `pip install pyvisa pyvisa-py`.
Instruments differ in their commands, so compare the five below with your manuals first.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pyvisa

import photonic_qcn as pq
from photonic_qcn.lab.classifying import stage_of

# Channel k + 1 of the source drives heater k, in the order M0, …, P0, …; likewise for the meter.
SET_VOLTAGE_LIMIT = "SOUR{channel}:VOLT:LIM {volts:.3f}"
SET_CURRENT = "SOUR{channel}:CURR {amps:.7f}"
SET_OUTPUT = "OUTP{channel} {state}"
SET_WATTS = "SENS{channel}:POW:UNIT W"
READ_POWER = "READ{channel}:POW?"

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("chip", type=Path, help="chip.json, with its chip.stage.json beside it")
parser.add_argument("source", help="the current source's VISA address")
parser.add_argument("meter", help="the power meter's VISA address")
parser.add_argument("--settle-s", type=float, default=0.5, help="the wait before each reading")
parser.add_argument("--max-total-mw", type=float, help="the most that all heaters may take")
given = parser.parse_args()

chip = pq.load(given.chip)
stage, _ = stage_of(chip, given.chip)
heaters, outputs = range(1, len(stage.heaters) + 1), range(1, chip.n_guides + 1)
visa, endings = pyvisa.ResourceManager("@py"), {"read_termination": "\n", "write_termination": "\n"}

with (
    visa.open_resource(given.source, **endings) as source,
    visa.open_resource(given.meter, **endings) as meter,
):

    def measure(milliamps):
        for channel, current in zip(heaters, milliamps, strict=True):
            source.write(SET_CURRENT.format(channel=channel, amps=1e-3 * current))
        source.query("*OPC?")  # returns once the currents are set
        time.sleep(given.settle_s)
        return [float(meter.query(READ_POWER.format(channel=channel))) for channel in outputs]

    try:
        for channel, volts in zip(heaters, stage.ratings.max_v, strict=True):
            source.write(SET_VOLTAGE_LIMIT.format(channel=channel, volts=volts))
            source.write(SET_CURRENT.format(channel=channel, amps=0))
            source.write(SET_OUTPUT.format(channel=channel, state="ON"))
        for channel in outputs:
            meter.write(SET_WATTS.format(channel=channel))

        die = pq.calibrate_die(
            chip, measure, stage=stage, drive="current", unit="W", max_total_mw=given.max_total_mw
        )
        saved = die.path.with_suffix(".json")  # each die has readings of its own
        die.chip.save(saved)
        print(f"Calibrated from the {die.n_readings} readings in {die.path}, and saved as {saved}")
        iris = pq.load_dataset("iris")
        print(f"Accuracy on the die: {np.mean(die.predict(iris.rows) == iris.labels):.1%}")
    finally:
        for channel in heaters:
            source.write(SET_OUTPUT.format(channel=channel, state="OFF"))
        source.query("*OPC?")
