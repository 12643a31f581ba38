"""Heater dies from the referees in ../shared, which share no model with the calibration.

Arrays and traced layouts are costly and dies are cheap, so the first two are kept in the folder
that PQCN_REFEREE_CACHE names, or else in the system's temporary folder.
"""

import hashlib
import importlib.util
import os
import pickle
import sys
import tempfile
from functools import cache
from pathlib import Path

import gdstk
import numpy as np
from scipy.linalg import expm, logm

from benchmarks.harness import SHARED
from photonic_qcn.chip.input_stage import chip_fingerprint

CACHE = Path(os.environ.get("PQCN_REFEREE_CACHE", Path(tempfile.gettempdir()) / "pqcn-referees"))
SLICES = 40
# These meshes give a straight array's couplings within 0.06% of the referee's default mesh.
_MESHES = {"sin300": {"cells": 3, "corner": 0.04}, "soi220": {"cells": 4, "corner": 0.025}}


@cache
def referee(name):
    spec = importlib.util.spec_from_file_location(name, SHARED / "tools" / f"{name}.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def cached(name, make):
    path = CACHE / f"{name}.pickle"
    if not path.exists():
        made = pickle.dumps(make())
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(made)
    return pickle.loads(path.read_bytes())


def misbuilt_array(chip, seed, core_index=None):
    """One build's optics, by the full-vector solver, in the form that the die's referee takes.

    It also holds "couplings": the mean along z of each |K[i, i + 1]| that the solver used.
    """
    name = f"array-{chip_fingerprint(chip)}-{seed}-{core_index}"
    return cached(name, lambda: _solved_array(chip, np.random.default_rng(seed), core_index))


def _solved_array(chip, rng, core_index):
    process, walls, oracle = chip.platform.process, chip.walls, referee("gds_oracle")
    sigma, z = process.variation, walls.z_um
    # Each guide's own width tilts along z as a Gaussian correlation makes it, to first order.
    along = np.sqrt(2) * (z[:, None] - z.mean()) / sigma.correlation_um
    own, tilt = sigma.mismatch_nm * rng.normal(size=(2, chip.n_guides))
    widths_nm = sigma.width_nm * rng.normal() + own + tilt * along
    thickness_nm = sigma.thickness_nm * rng.normal()
    cell = gdstk.Cell("array")
    lower, upper = walls.lower_um - 5e-4 * widths_nm, walls.upper_um + 5e-4 * widths_nm
    for low, high in zip(lower.T, upper.T, strict=True):
        cell.add(gdstk.Polygon(np.r_[np.c_[z, low], np.c_[z, high][::-1]]))
    stack = oracle.Stack(
        process.thickness_um + 1e-3 * thickness_nm,
        core_index or process.core.index,
        process.cladding.index,
        process.wavelength_um,
        **_MESHES[process.name],
    )

    exponents = []  # i·K·dz of each of the solver's steps
    oracle.expm = lambda some: exponents.extend(some) or expm(some)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "array.gds"
        gdstk.Library(precision=1e-11).add(cell).write_gds(path, max_points=0)
        transfer = oracle.transfer_matrix(path, "array", (0, 0), (0, chip.length_um), stack)
    oracle.expm = expm
    so_far = [np.eye(chip.n_guides)]
    for step in expm(np.array(exponents)):
        so_far.append(step @ so_far[-1])
    middles = ((np.arange(SLICES) + 0.5) / SLICES * len(exponents)).astype(int)
    warmed = np.linalg.solve(chip.transfer_matrix(), chip.transfer_matrix(warming_k=1))
    return {
        "transfer": transfer,
        "partial": np.array(so_far)[middles],
        "per_kelvin": logm(warmed) / 1j,
        "couplings": np.abs(np.diagonal(exponents, 1, 1, 2)).sum(axis=0) / chip.length_um,
        "widths_nm": widths_nm.mean(axis=0),
        "thickness_nm": thickness_nm,
    }


def traced_layout(gds, platform):
    """The currents and heat of a written die, from its polygons and its port map."""
    oracle, ports = referee("die_oracle"), gds.with_suffix(".ports.csv")
    name = "layout-" + hashlib.sha256(gds.read_bytes()).hexdigest()[:16]
    return cached(name, lambda: oracle.Layout(gds, ports, oracle.STACKS[platform], SLICES))
