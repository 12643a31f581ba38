"""Touchstone written without scikit-rf or the package, and the FDTD results as S-matrices."""

import json
from pathlib import Path

import numpy as np

import photonic_qcn as pq

REFEREES = Path(__file__).parents[1] / "fixtures" / "referees"
HERTZ = {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9, "THz": 1e12}


def referee(name):
    """A chip, and S in Touchstone's convention with only its fed starts lit."""
    chip = pq.load(REFEREES / f"{name}.chip.json")
    found = json.loads((REFEREES / f"{name}.json").read_text())
    matrix = np.zeros((2 * chip.n_guides,) * 2, complex)
    columns = np.array(found["transfer"]["real"]) - 1j * np.array(found["transfer"]["imag"])
    matrix[chip.n_guides :, found.get("input_guides", slice(chip.n_guides))] = columns
    return chip, matrix


def touchstone(
    folder, matrices, wavelengths_um=(1.55,), form="RI", unit="Hz", version=1, lower=False
):
    matrices = np.reshape(matrices, (len(wavelengths_um), *np.shape(matrices)[-2:]))
    count = matrices.shape[1]
    lines = ["! solved elsewhere", f"# {unit} S {form} R 50"]
    if version == 2:
        lines.insert(1, "[Version] 2.0")
        lines += [f"[Number of Ports] {count}", f"[Number of Frequencies] {len(matrices)}"]
        lines += [f"[Matrix Format] {'Lower' if lower else 'Full'}"]
        lines += ["[Begin Information]", "mesh 25 nm", "[End Information]", "[Network Data]"]
    for wavelength_um, matrix in zip(wavelengths_um, matrices, strict=True):
        size, angle = np.abs(matrix), np.angle(matrix, deg=True)
        first, second = {
            "RI": (matrix.real, matrix.imag),
            "MA": (size, angle),
            "DB": (20 * np.log10(size.clip(1e-15)), angle),
        }[form]
        lead = f"{299_792_458e6 / wavelength_um / HERTZ[unit]:.9g}"
        for row in range(count):
            pairs = [f"{a:.7e} {b:.7e}" for a, b in zip(first[row], second[row], strict=True)]
            pairs = pairs[: row + 1] if lower else pairs
            for start in range(0, len(pairs), 4):
                lines.append(f"{lead} {' '.join(pairs[start : start + 4])}")
                lead = " "
    path = folder / ("solved.ts" if version == 2 else f"solved.s{count}p")
    path.write_text("\n".join([*lines, "[End]" if version == 2 else ""]))
    return path


def renumbered(matrix, order):
    return matrix[np.ix_(order, order)]


def swapped(matrix, first, second):
    order = np.arange(len(matrix))
    order[[first, second]] = second, first
    return renumbered(matrix, order)


def with_planes(matrix, phases_rad):
    return matrix * np.exp(1j * np.add.outer(phases_rad, phases_rad))
