"""Small tools that the calibration's tests and its benchmark share."""

import sys
from importlib import import_module

import numpy as np

from photonic_qcn.lab.probe_table import Readings
from photonic_qcn.layout.polygons import array_cell, write_cells
from photonic_qcn.waveguides.coupling import CouplingModel, coupling_per_um
from photonic_qcn.waveguides.geometry import Walls


def readings_of(probes, powers, design_um=1.55):
    at = np.full(len(probes), design_um) if probes.wavelengths_um is None else probes.wavelengths_um
    names = np.arange(len(probes)).astype(str)
    return Readings("bench", probes.amplitudes, at, powers, np.zeros(powers.shape, int), names)


def shares(powers):
    return powers / powers.sum(axis=1, keepdims=True)


def share_error(result, columns, rng):
    """Rms miss of the ports' shares on unseen complex states, against true columns (N, L)."""
    states = rng.standard_normal((300, 2 * columns.shape[1])).view(complex)
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    true = np.abs(states @ columns.T) ** 2
    return np.sqrt(np.mean(np.square(shares(result.predict_powers(states)) - shares(true))))


def labels_in_the_lab(chip, columns, rows):
    """What a user gets by following a chip's settings and read-out on the true columns (N, L)."""
    powers = np.abs(chip.launch(rows)[:, chip.input_guides] @ columns.T) ** 2
    return chip.classes[(powers @ chip.readout.T).argmax(axis=1)]


def true_couplings(lab):
    bands = CouplingModel(lab.chip.platform, lab.builds).bands(lab.chip.slices)
    return np.abs(bands.couplings[0, :, 0, :-1]).mean(axis=0)


def behind_ports(columns, rng):
    """Columns (N, L) with ±2 dB on every port and any phase on every input."""
    after, before = (10 ** (rng.uniform(-2, 2, size) / 20) for size in columns.shape)
    return after[:, None] * columns * before * np.exp(2j * np.pi * rng.random(len(before)))


def misbuilt_by_oracle(chip, tools, gds, rng):
    """The oracle's columns for a GDS with 8 ± 3 nm more width and 2% more thickness."""
    sys.path.insert(0, str(tools))
    try:
        oracle = import_module("gds_oracle")
    finally:
        sys.path.remove(str(tools))
    process, walls = chip.platform.process, chip.walls
    extra_nm = np.round(8 + 3 * rng.standard_normal(chip.n_guides))
    below = np.floor(extra_nm / 2)
    wider = Walls(
        walls.length_um, walls.lower_um - below / 1e3, walls.upper_um + (extra_nm - below) / 1e3
    )
    layer = process.layers["waveguide"]
    write_cells(array_cell(wider, layer), gds)
    stack = oracle.Stack(
        1.02 * process.thickness_um,
        process.core.index,
        process.cladding.index,
        process.wavelength_um,
    )
    transfer = oracle.transfer_matrix(gds, "array", layer, (0, chip.length_um), stack)
    return transfer[:, chip.input_guides], extra_nm


def write_row_sweep(path, wavelengths_nm, channels_mw, laser_dbm=0.0):
    """A sweep as a probe station writes it: one row for each quantity, under # lines."""
    rows = {"wavelength": wavelengths_nm} | {
        f"channel_{number}": 10 * np.log10(np.clip(powers, 1e-10, None)) + laser_dbm
        for number, powers in enumerate(channels_mw, 1)
    }
    lines = [",".join([name, *(f"{value:.8g}" for value in row)]) for name, row in rows.items()]
    header = ["# Test:\tsimulated sweep", f"#\tLaser power:\t{laser_dbm} dBm"]
    path.write_text("\n".join([*header, *lines]) + "\n")


def write_measured_manifest(path, lab_folder):
    """A manifest of the measured Mach-Zehnders, whose lengths are in their files' names."""
    rows = [
        f"{file},{channel},{port},{int(file.stem[-4:-2])},0.1,53.793"
        for file in sorted(lab_folder.glob("dc_mzi_*"))
        for channel, port in ((1, "cross"), (2, "bar"))
    ]
    path.write_text("\n".join(["file,channel,port,length_um,gap_um,imbalance_um", *rows]))
    return path


def built_coupling(lab, width_um, gap_um, wavelengths_um):
    """κ of a directional coupler on the lab's die."""
    return coupling_per_um(
        lab.chip.platform,
        width_um=width_um,
        gap_um=gap_um,
        extra_width_nm=np.mean(lab.builds.width_nm),
        extra_thickness_nm=lab.builds.thickness_nm,
        extra_core_index=lab.builds.core_index,
        wavelength_um=wavelengths_um,
    )
