"""Builds, and chips on stacks of which only the layers are given. About a quarter of an hour.

The couplings are compared with femwell's where it is installed, and the symmetric stacks' chips
with the oracle in ../shared. PQCN_STACKS names a folder in which to keep the tables and the chips.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np

import photonic_qcn as pq
from benchmarks.design import trained
from benchmarks.harness import SHARED, report, run_parts
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.modes import solve_modes
from photonic_qcn.waveguides.platform import built_in_platforms, tables_path
from photonic_qcn.waveguides.stack import Stack
from photonic_qcn.waveguides.table_error import compare_modes
from tests.references import oracle_transfer, random_network

EXAMPLES = Path(__file__).parents[1] / "layouts" / "stacks"
IRIS_STACKS = ("air-clad-silicon", "silicon-rib", "sloped-nitride", "nitride-810nm")
_SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(os.environ.get("PQCN_STACKS", _SCRATCH.name))


def indices():
    if not SHARED.is_dir():
        return print("Skipped: needs the references in ../shared")
    platforms = json.loads((SHARED / "reference/mode_indices.json").read_text())["platforms"]
    for name, most in (("sin300", 2e-5), ("soi220", 1e-4)):
        found = platforms[name]
        stack = Stack(found["thickness"], found["n_core"], 1.444, 1.55)
        errors = [
            np.abs(solve_modes(stack, case["widths"], case["gaps"]).n_eff - case["n_eff"]).max()
            for group in ("single", "symmetric_pairs", "asymmetric_pairs", "arrays")
            for case in found[group]
        ]
        report(f"{name}: largest index error", max(errors), most=most)
    errors = []
    for case in json.loads((SHARED / "reference/mode_indices_other_stacks.json").read_text())[
        "cases"
    ]:
        layers = (case["n_upper"], case["slab"], case["sidewall_deg"])
        stack = Stack(case["thickness"], case["n_core"], 1.444, 1.55, *layers)
        errors.append(abs(solve_modes(stack, [case["width"]]).n_eff[0] - case["n_eff"]))
    return report("Ribs, air and sloped walls: largest index error", max(errors), most=3e-4)


def build():
    path, start = shutil.copy(built_in_platforms()["sin300"], FOLDER), time.process_time()
    pq.build_platform(path, n_jobs=1)
    report("Building sin300, CPU s", time.process_time() - start, most=100)


@cache
def platform_of(name):
    path = FOLDER / f"{name}.toml"
    if not tables_path(path).is_file():
        pq.build_platform(shutil.copy(EXAMPLES / path.name, path))
    return pq.load_platform(path)


def iris_chip(name):
    if not (FOLDER / name / "chip.json").is_file():
        pq.run("iris", FOLDER / name, platform=platform_of(name))
    return pq.load(FOLDER / name / "chip.json")


def small_chip(name):
    path = FOLDER / f"{name}-2-4-2.json"
    if not path.is_file():
        network = random_network((2, 4, 2), np.random.default_rng(2027))
        pq.design(network, platform_of(name)).save(path)
    return pq.load(path)


def every_chip():
    return {name: iris_chip(name) for name in IRIS_STACKS} | {"glass": small_chip("glass")}


def chips():
    for name, chip in every_chip().items():
        error = compare_modes(chip.platform, chip.slices).coupling_errors.max()
        report(f"{name}: coupling error against our solver", error, most=0.01, note=chip.describe())
    report("glass: the 2-4-2 chip's length, µm", small_chip("glass").length_um, most=6000)


def femwell():
    """Neighbours of each chip where they couple most, and where half and a tenth as much."""
    if not find_spec("femwell"):
        return print("Skipped: needs femwell")
    for name, chip in every_chip().items():
        model, slices, errors = CouplingModel(chip.platform), chip.slices, []
        couplings = np.abs(model.bands(slices).couplings[0, :, 0, :-1])
        for share in (1, 0.5, 0.1):
            nearest = np.abs(couplings - share * couplings.max()).argmin()
            row, pair = np.unravel_index(nearest, couplings.shape)
            # Equal guides' supermodes split by 2κ, whatever the basis.
            width, gap = slices.widths_um[row, pair : pair + 2].mean(), slices.gaps_um[row, pair]
            kappa = model.bands(Slices.straight([width] * 2, gap)).couplings[0, 0, 0, 0].real
            errors.append(kappa / femwell_coupling(chip.platform.process.stack(), width, gap) - 1)
        report(f"{name}: coupling error against femwell", np.abs(errors).max(), most=0.01)
    return None


def femwell_coupling(stack, width, gap):
    """Half the splitting in β of two equal guides, on second-order triangles."""
    from femwell.maxwell.waveguide import compute_modes
    from skfem import Basis, ElementTriP0, MeshTri

    top, slab, reach = stack.thickness_um, stack.slab_um, 10 * stack.decay_length_um()
    walls = np.array([-gap / 2 - width, -gap / 2, gap / 2, gap / 2 + width])

    def lines(edges):
        inner = (1 - np.cos(np.linspace(0, np.pi, 11))) / 2
        outer = reach * np.linspace(0, 1, 11)[1:] ** 2.5
        between = np.outer(np.diff(edges), inner[:-1]) + edges[:-1, None]
        return np.r_[edges[0] - outer[::-1], between.ravel(), edges[-1], edges[-1] + outer]

    upright = MeshTri.init_tensor(lines(walls), lines(np.unique([0, slab, top])))
    y, z = upright.p[:, upright.t].mean(axis=1)
    in_guide = (np.abs(np.abs(y) - (gap + width) / 2) < width / 2) & (z < top)
    above = np.where(in_guide | (z < slab), stack.n_core, stack.n_above)
    y_nodes, z_nodes = upright.p
    lean = ((top + slab) / 2 - z_nodes.clip(slab, top)) / np.tan(
        np.radians(stack.sidewall_angle_deg)
    )
    leaning = y_nodes + lean * np.interp(y_nodes, walls, [-1, 1, -1, 1])
    basis = Basis(MeshTri(np.array([leaning, z_nodes]), upright.t), ElementTriP0())
    permittivity = np.where(z < 0, stack.n_clad, above) ** 2
    modes = compute_modes(
        basis, permittivity, stack.wavelength_um, num_modes=4, order=2, n_guess=stack.layer_index
    )
    even, odd = sorted((m.n_eff.real for m in modes if m.te_fraction > 0.5), reverse=True)[:2]
    return stack.k0_per_um * (even - odd) / 2


def oracle(names=("nitride-810nm", "glass")):
    if not SHARED.is_dir():
        return print("Skipped: needs the oracle in ../shared")
    sys.path.append(str(SHARED / "tools"))
    import gds_oracle

    for name in names:
        chip, path = small_chip(name), FOLDER / f"{name}-2-4-2.gds"
        chip.write_gds(path, profile="array", overwrite=True)
        process = chip.platform.process
        layers = (process.thickness_um, process.core.index, process.cladding.index)
        mesh = {"margin": 9 * process.stack().decay_length_um(), "corner": 0.04 * layers[0]}
        stack = gds_oracle.Stack(*layers, process.wavelength_um, **mesh)
        # The oracle reads a lone 1 nm step in the straight, uncoupled ends as a bend, and in glass
        # it finds no mode there. So it starts past them; the chip's prediction is of the whole.
        end_um = 0.025 * chip.length_um if name == "glass" else 0
        transfer = gds_oracle.transfer_matrix(
            path, "array", process.layers["waveguide"], (end_um, chip.length_um - end_um), stack
        )
        worst = class_power_error(chip, transfer)
        report(f"{name}: 2-4-2 class-power error", worst, most=0.01, note=chip.describe())
    return None


def nitride_iris(seed, radius_um):
    platform, (model, training, held_out) = pq.load_platform("sin300"), trained("iris", seed)
    array = platform.process.array.replace(min_radius_um=radius_um)
    changed = platform.replace(process=platform.process.replace(array=array))
    return pq.design(model, changed, X=training.rows), held_out


def radius_yield():
    """What nitride's least radius does to the yield of Iris."""
    for seed, radius_um in product(range(3), (170.0, 110.0)):
        chip, held_out = nitride_iris(seed, radius_um)
        study = pq.tolerance(
            chip, held_out.rows, held_out.labels, sweeps={}, draws=1000, calibrated_draws=0
        )
        name = f"Seed {seed}, least radius {radius_um:g} µm: yield as built"
        report(name, study.fabrication.passing.value, note=chip.describe())


def radius_error():
    if not SHARED.is_dir():
        return print("Skipped: needs the oracle in ../shared")
    chip, path = nitride_iris(0, 110.0)[0], FOLDER / "iris-110.gds"
    chip.write_gds(path, profile="array", overwrite=True)
    worst = class_power_error(chip, oracle_transfer(SHARED, chip, path))
    return report("Iris at a least radius of 110 µm: class-power error", worst, most=0.005)


def class_power_error(chip, transfer):
    """On the worst complex state."""
    return np.abs(np.linalg.eigvalsh(chip.effects(transfer) - chip.effects())).max()


if __name__ == "__main__":
    run_parts(__doc__, indices, build, chips, femwell, oracle, radius_yield, radius_error)
