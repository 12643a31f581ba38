"""The splitters and the heater's fit against the referees in ../shared. About five minutes.

`python -m benchmarks.components` also rewrites the full-vector results in tests/fixtures/referees,
which the tests need again whenever the splitters are remade.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import SHARED, report, run_parts
from benchmarks.referee_dies import SLICES, referee, traced_layout
from photonic_qcn import fit_structures
from photonic_qcn.files.table import write_table
from photonic_qcn.layout.export import export_chip
from photonic_qcn.layout.polygons import SPLITTER_CELL, array_cell, write_cells
from photonic_qcn.synthesis.splitter import tolerant_splitter
from photonic_qcn.waveguides.geometry import Walls
from photonic_qcn.waveguides.platform import load_platform
from tests.layout.chips import random_chip

REFEREES = Path(__file__).parents[1] / "tests" / "fixtures" / "referees"


def judge(name, builds, tolerance):
    """Each build is a wavelength in µm and changes of thickness and width in nm, and of index."""
    gds_oracle = referee("gds_oracle")
    platform, found = load_platform(name), []
    process = platform.process
    geometry = tolerant_splitter(platform, process.rules.guide_width_um)
    walls = geometry.walls(process.array.vertex_pitch_um)
    for wavelength_um, thickness_nm, width_nm, core_index in builds:
        stack = process.stack(
            wavelength_um=wavelength_um,
            thickness_um=process.thickness_um + 1e-3 * thickness_nm,
            extra_core_index=core_index,
        )
        half = 5e-4 * width_nm
        built = Walls(walls.length_um, walls.lower_um - half, walls.upper_um + half)
        with tempfile.TemporaryDirectory() as folder:
            write_cells(array_cell(built, (1, 0), SPLITTER_CELL), path := Path(folder) / "a.gds")
            transfer = gds_oracle.transfer_matrix(
                path,
                SPLITTER_CELL,
                (1, 0),
                (0, walls.length_um),
                gds_oracle.Stack(stack.thickness_um, stack.n_core, stack.n_clad, wavelength_um),
            )
        crossed = abs(transfer[1, 0]) ** 2
        label = f"{name}, {wavelength_um} µm, {thickness_nm:+} nm thick, {width_nm:+} nm wide"
        report(f"{label}, n {stack.n_core:.3f}", crossed, 0.5 - tolerance, 0.5 + tolerance)
        found.append(
            {
                "wavelength_um": wavelength_um,
                "thickness_nm": thickness_nm,
                "width_nm": width_nm,
                "core_index": core_index,
                "real": transfer.real.round(6).tolist(),
                "imag": transfer.imag.round(6).tolist(),
            }
        )
    checksum = round(float(np.abs(np.diff(walls.upper_um, axis=0)).sum()), 3)
    content = {"wall_travel_um": checksum, "builds": found}
    (REFEREES / f"oracle-splitter-{name}.json").write_text(json.dumps(content) + "\n")


def nitride():
    alone = [(1.55, 0, 0, 0), (1.53, 0, 0, 0), (1.57, 0, 0, 0), (1.55, -15, 0, 0), (1.55, 15, 0, 0)]
    # The corners with the strongest and the weakest coupling come last.
    judge("sin300", [*alone, (1.55, 0, 0, 0.064), (1.57, -15, 0, 0), (1.53, 15, 0, 0.064)], 0.02)


def silicon():
    corners = [(1.53, 9, -16, 0), (1.57, -9, 16, 0), (1.57, -9, -16, 0), (1.53, 9, 16, 0)]
    judge("soi220", [(1.55, 0, 0, 0), *corners], 0.03)


def heater():
    """A die with two inputs has one Mach-Zehnder, whose lanes stand for a lone one's ports."""
    oracle = referee("die_oracle")
    optics = {"transfer": np.eye(2), "partial": np.tile(np.eye(2), (SLICES, 1, 1))}
    for platform in ("sin300", "soi220"):
        with tempfile.TemporaryDirectory() as name:
            folder, chip = Path(name), random_chip(2, 2, 200, platform)
            written = export_chip(chip, folder / "chip.gds", test_structures=False)
            layout = traced_layout(written.path, platform)
            report(f"{platform}: splitters traced in one MZI", len(layout.splitters), 2, 2)
            (folder / "manifest.csv").write_text(
                "kind,port,file\nheater,bar,a.csv\nheater,cross,a.csv"
            )
            own, misses, errors = layout.heaters.index("M0"), [], []
            for seed in range(30):
                drive = ("power", "current", "voltage")[seed % 3]
                die = oracle.Die(
                    layout,
                    optics | {"per_kelvin": np.zeros((2, 2))},
                    oracle.Faults(drive=drive),
                    seed,
                )
                asked = np.outer(np.linspace(1e-3, 1, 50), np.arange(3) == own)
                # The truth is the slope of the arms' difference at a small drive.
                heat = die.drive(asked[-1:])[0]
                phases = (die.scales * layout.phases(heat @ layout.stage_k))[0]
                pi_mw = np.pi * heat.sum() / np.ptp(phases[list(layout.splitters[1])])
                asked *= 2.3 * pi_mw
                heat, milliamps = die.drive(asked)[:2]
                milliwatts, milliamps = heat.sum(axis=1), milliamps[:, own]
                columns = {"power": {"T0_mw": milliwatts}, "current": {"T0_ma": milliamps}}.get(
                    drive, {}
                )
                columns |= {"T0_v": milliwatts / milliamps, "T0_ma": milliamps}
                bar, cross = die.measure(asked).T
                write_table(folder / "a.csv", columns | {"bar_mW": bar, "cross_mW": cross})
                (fit,) = fit_structures(folder).heaters
                errors.append(fit.pi_power_mw / pi_mw - 1)
                misses.append(abs(fit.pi_power_mw - pi_mw) / fit.pi_power_error)
        report(
            f"{platform}: power for π, rms relative error",
            np.sqrt(np.mean(np.square(errors))),
            most=0.02,
        )
        report("  share of 30 dies within two sigmas", np.mean(np.less(misses, 2)), least=0.85)


if __name__ == "__main__":
    if not SHARED.is_dir():
        print("Skipped: needs the oracle in ../shared")
        sys.exit()
    run_parts(__doc__, nitride, silicon, heater)
