"""A lattice's Hamiltonian, refitted to the oracle's readings of mis-built GDS files.

The oracle's matrices are a fixture of the tests. The part `other_chips` solves new builds of
other lattices, which needs ../shared.
"""

import tempfile
from pathlib import Path

import gdstk
import numpy as np

from benchmarks.harness import SHARED, report, run_parts
from benchmarks.lattice import lattice_for
from benchmarks.referee_dies import referee
from tests.calibration import oracle_lattice

WAVELENGTHS_UM = 1.53, 1.55, 1.57


def judge(name, builds, fit, repeats, most):
    """Fit each build behind `repeats` sets of ports and noise, and compare with the oracle's H."""
    found = []
    for number, (chip, build) in enumerate(builds):
        for repeat in range(repeats):
            result = fit(chip, build, np.random.default_rng([2027, number, repeat]))
            bands = oracle_lattice.against_truth(result, build.hamiltonian(chip))
            found.append([band / chip.lattice.mean_hopping for band in bands])
    hoppings, energies, further = (np.concatenate(band) for band in zip(*found, strict=True))
    trained, true, fitted, low, high = hoppings.T
    note = f"{len(found)} fits; the trained ones are {100 * rms(trained / true - 1):.1f}% off"
    report(f"{name}: hoppings, % rms", 100 * rms(fitted / true - 1), most=most, note=note)
    report("  their intervals, ± % rms", 100 * rms((high - low) / (2 * true)))
    trained, true, fitted = energies.T[:3]
    note = f"the trained ones are {100 * rms(trained - true):.1f}% off"
    report("  energies, % rms of the mean hopping", 100 * rms(fitted - true), note=note)
    report("  next-nearest hoppings, % rms", 100 * rms(further[:, 2] / further[:, 1] - 1))
    for what, band in (("hoppings", hoppings), ("energies", energies), ("next-nearest", further)):
        inside = oracle_lattice.covered(band)
        note = f"{inside.sum()} of {len(inside)}"
        report(f"  {what} inside their 95% intervals", inside.mean(), least=0.9, note=note)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def kept_builds():
    """The fixture: `misbuilt` with seeds 0 to 2. These set the tables' share of each interval."""
    chip, kept = oracle_lattice.load()
    builds = [(chip, build) for build in kept]
    judge("Every guide lit alone", builds, oracle_lattice.fit_at_facets, 6, most=1)
    judge("Through the heaters", builds, oracle_lattice.fit_through_heaters, 6, most=1)


def other_chips():
    """Lattices and builds that played no part in sizing the intervals. Seed 0 is `pqcn run`'s.

    Heaters light three of their eight sites, which leaves some hoppings to the prior. So only the
    facets have a target.
    """
    if not SHARED.is_dir():
        print("Skipped: needs the oracle in ../shared")
        return
    chips = {seed: lattice_for("iris", seed)[1] for seed in (0, 11, 12)}
    builds = [(chip, oracle_lattice.Build(**misbuilt(chip, seed))) for seed, chip in chips.items()]
    judge("Every guide lit alone", builds, oracle_lattice.fit_at_facets, 10, most=1)
    judge("Through the heaters", builds, oracle_lattice.fit_through_heaters, 10, most=None)


def misbuilt(chip, seed):
    """One build's T at each wavelength, and the K of its straight part, by the oracle alone.

    Widths, thickness and index stray as the platform says. Each guide is also moved sideways by
    about 10 nm, far more than a foundry would, so that every hopping is off on its own.
    """
    process, walls, oracle = chip.platform.process, chip.walls, referee("gds_oracle")
    rng, sigma, z = np.random.default_rng(seed), process.variation, walls.z_um
    shared_nm = rng.normal(0, sigma.width_nm)
    widths_um = 1e-3 * (shared_nm + rng.normal(0, sigma.mismatch_nm, chip.n_guides))
    shifts_um = rng.normal(0, 0.01, chip.n_guides)
    thickness_um = process.thickness_um + 1e-3 * rng.normal(0, sigma.thickness_nm)
    extra_index = rng.normal(0, sigma.core_index)
    lower = walls.lower_um + shifts_um - widths_um / 2
    upper = walls.upper_um + shifts_um + widths_um / 2
    cell = gdstk.Cell("array")
    for low, high in zip(lower.T, upper.T, strict=True):
        cell.add(gdstk.Polygon(np.r_[np.c_[z, low], np.c_[z, high][::-1]]))

    def stack(wavelength_um):
        films = process.stack(wavelength_um=wavelength_um, extra_core_index=extra_index)
        return oracle.Stack(thickness_um, films.n_core, films.n_clad, wavelength_um, cells=4)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "array.gds"
        gdstk.Library(precision=1e-11).add(cell).write_gds(path, max_points=0)
        transfers = [
            oracle.transfer_matrix(path, "array", (0, 0), (0, chip.length_um), stack(at), tol=1e-2)
            for at in WAVELENGTHS_UM
        ]
    middle = np.searchsorted(z, np.mean(chip.lattice.straight_um))
    cut = np.c_[lower[middle], upper[middle]].ravel()
    straight = oracle.local_modes(cut - cut[0], stack(process.wavelength_um), 0 * widths_um)[0]
    return {
        "wavelengths_um": WAVELENGTHS_UM,
        "real": np.real(transfers).round(7).tolist(),
        "imag": np.imag(transfers).round(7).tolist(),
        "straight_per_um": straight.round(9).tolist(),
    }


if __name__ == "__main__":
    run_parts(__doc__, kept_builds, other_chips)
