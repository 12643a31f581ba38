"""A short run through every direct dependency, to check the lower bounds in pyproject.toml."""

import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path

import h5py
import numpy as np
import tomli_w
from distributed import LocalCluster

import photonic_qcn as pq
from photonic_qcn.files.table import read_table, write_table
from photonic_qcn.waveguides.modes import solve_modes
from photonic_qcn.waveguides.stack import Stack


def pqcn(arguments: str) -> None:
    """Run a command as installed, and stop if it fails."""
    print("== pqcn", arguments, flush=True)
    command = [Path(sys.executable).with_name("pqcn"), *arguments.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def commands() -> None:
    """Most dependencies, among them typer, lazy-loader, numba, gdstk, klayout and psutil."""
    pqcn("export --help")
    pqcn("run iris -o out")
    Path("out/.writing-abandoned").mkdir()  # psutil is needed only to clear such a folder
    pqcn("export out/chip.json -o out/facet.oas --inputs facet --no-preview")
    pqcn("verify out/chip.gds")
    solved = pq.load("out/chip.json").write_touchstone("array", [1.54, 1.55])
    pqcn(f"verify out/chip.json --s-parameters {solved}")
    pqcn("predict out/chip.json iris -o labels.csv")


def tables() -> None:
    """pandas, charset-normalizer and openpyxl."""
    names = ["größe", "länge"]
    Path("old.csv").write_text("größe;länge;gerät\n1,5;3;Müller\n2,5;4;Köhler\n", encoding="cp1252")
    write_table("book.xlsx", dict(zip(names, read_table("old.csv").numbers(names).T, strict=True)))
    np.testing.assert_array_equal(read_table("book.xlsx").numbers(names), [[1.5, 3], [2.5, 4]])


def sweeps() -> None:
    """h5py and scikit-rf."""
    wavelengths_nm = np.linspace(1560, 1540, 21)
    with h5py.File("sweep.h5", "w") as file:
        file["wavelength_nm"], file["power_mW"] = wavelengths_nm, np.full(21, 0.01)
    rows = [f"{299_792_458 / nm} 0 0 0.1 0 0.1 0 0 0\n" for nm in wavelengths_nm]
    Path("sweep.s2p").write_text("# GHz S MA R 50\n" + "".join(rows))
    for name in ("sweep.h5", "sweep.s2p"):
        np.testing.assert_allclose(pq.read_sweep(name).wavelengths_um[[0, -1]], [1.54, 1.56])


def platforms() -> None:
    """tomli-w."""
    process = pq.load_platform("sin300").process.model_dump(mode="json", exclude_none=True)
    assert tomllib.loads(tomli_w.dumps(process)) == process


def mode_solver() -> None:
    """SciPy: a nitride guide's index lies between its cladding's and its slab's."""
    assert 1.5 < solve_modes(Stack(0.3, 1.996, 1.444, 1.55), [1.2]).n_eff[0] < 1.65


def simulations() -> None:
    """Strawberry Fields, The Walrus, joblib, distributed and rich."""
    chip, iris = pq.load("out/chip.json"), pq.load_dataset("iris")
    own, fields = (pq.simulate(chip, iris.rows[:2], e) for e in ("lindblad", "strawberryfields"))
    np.testing.assert_allclose(fields.class_powers, own.class_powers, atol=1e-6)
    pairs = pq.photon_distribution(chip, chip.input_guides[:2].tolist())
    np.testing.assert_allclose(pairs.probabilities.sum(), 1)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        pq.tolerance(chip, iris.rows, iris.labels, sweeps={}, draws=100, scheduler=address)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in (commands, tables, sweeps, platforms, mode_solver, simulations):
            print("==", part.__name__, flush=True)
            part()
