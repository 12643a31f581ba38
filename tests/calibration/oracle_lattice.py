"""Readings of mis-built Iris lattices, from the matrices that the full-vector oracle gave."""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import photonic_qcn as pq
from photonic_qcn.calibration.hamiltonian import TABLES
from photonic_qcn.files.table import write_table
from photonic_qcn.lab.classifying import stage_of
from photonic_qcn.lab.heater_table import heater_columns
from photonic_qcn.lab.probe_table import output_columns
from tests.calibration.helpers import behind_ports, readings_of

FIXTURE = Path(__file__).parents[1] / "fixtures/referees/oracle-lattice.json"
CHIP = FIXTURE.with_suffix(".chip.json")


@dataclass(frozen=True)
class Build:
    """T (W, N, N) at each wavelength, in two parts, and K (N, N) of the straight part."""

    wavelengths_um: list
    real: list
    imag: list
    straight_per_um: list

    @property
    def transfers(self):
        return np.array(self.real) + 1j * np.array(self.imag)

    def hamiltonian(self, chip):
        """−K, with the trained mean energy."""
        true, trained = -np.array(self.straight_per_um), chip.lattice.hamiltonian
        return true + np.eye(len(true)) * np.mean((trained - true).diagonal())

    def facet_powers(self, chip, rng):
        """(W, F, N) from each facet alone, with ±2 dB on every port and 1% noise."""
        gains = behind_ports(np.ones((chip.n_guides, chip.n_guides)), rng)
        powers = np.abs(gains * self.transfers[:, :, chip.facet_guides]).swapaxes(1, 2) ** 2
        levels = 10 ** (rng.uniform(-2, 2, (len(powers), 1, 1)) / 10)
        return levels * powers * rng.normal(1, 0.01, powers.shape)


def load():
    return pq.load(CHIP), [Build(**build) for build in json.loads(FIXTURE.read_text())]


def fit_at_facets(chip, build, rng):
    wavelengths_nm = 1e3 * np.array(build.wavelengths_um)
    probes = pq.plan_probes(chip, single_input=True, wavelengths_nm=wavelengths_nm)
    powers = build.facet_powers(chip, rng).reshape(-1, chip.n_guides)
    return pq.calibrate(chip, readings_of(probes, powers))


def fit_through_heaters(chip, build, rng):
    """The oracle's array, behind the virtual lab's unknown heaters and its stray light."""
    stage = stage_of(chip)[0]
    die = pq.VirtualDie.random(chip, stage, int(rng.integers(2**31)))
    columns = behind_ports(build.transfers[1][:, chip.input_guides], rng)
    die = replace(die, array=np.linalg.norm(die.array, axis=0).mean() * columns)
    drives = pq.heater_probes(stage, None, rng)
    with tempfile.TemporaryDirectory() as folder:
        table = heater_columns(stage, drives) | output_columns(die.measure(drives), "mW")
        write_table(path := Path(folder) / "heaters.csv", table)
        return pq.calibrate(chip, path, stage=stage)


def against_truth(result, true):
    """For the hoppings, energies and next-nearest: rows of trained, true, fitted, low and high."""
    return [
        np.array(
            [
                (one.designed, value, one.fitted, one.low, one.high)
                for one, value in zip(result.estimates[name], true.diagonal(reach), strict=True)
            ]
        )
        for name, reach in zip(TABLES, (1, 0, 2), strict=True)
    ]


def covered(band):
    return (band[:, 3] <= band[:, 1]) & (band[:, 1] <= band[:, 4])
