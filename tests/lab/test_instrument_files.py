"""Sweeps in the containers and layouts that instruments save."""

import json
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from photonic_qcn.lab.spectra import read_sweep

NM = np.linspace(1300, 1320, 11)
HZ = 299_792_458e9 / NM
DBM = -13 - (NM - 1306) ** 2 / 50
MW = 10 ** (DBM / 10)


def text(header, *columns, delimiter=",", decimal="."):
    rows = [delimiter.join(f"{value:.10g}" for value in row) for row in zip(*columns, strict=True)]
    return lambda path: path.write_text(
        header + "\n" + "\n".join(rows).replace(".", decimal), encoding="utf-8"
    )


def as_json(content):
    return lambda path: path.write_text(json.dumps(content, default=np.ndarray.tolist))


def hdf5_with_units(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/x", data=HZ / 1e9).attrs["units"] = "GHz"
        file.create_dataset("run/pd", data=1e6 * MW).attrs["units"] = np.bytes_("nW")
        file["run/stage"] = [1.0, 2.0, 3.0]


def hdf5_table(path):
    with h5py.File(path, "w") as file:
        file["sweep"] = np.rec.fromarrays([NM, DBM], names="wl,det")


def mat_73_with_cells(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["scan/lambda"] = NM[None] / 1e9
        file["#refs#/a"], file["#refs#/b"] = 1e-3 * MW[:, None], 1e-4 * MW[:, None]
        cells = [[file["#refs#/a"].ref], [file["#refs#/b"].ref]]
        file.create_dataset("scan/power", data=cells, dtype=h5py.ref_dtype)
        unit = file.create_dataset("scan/power_unit", data=np.array([[ord("W")]], np.uint16))
        unit.attrs["MATLAB_class"] = np.bytes_("char")


def workbook_with_units_row(path):
    rows = [["nm", "µW"], *zip(NM, 1e3 * MW, strict=True)]
    pd.DataFrame(rows, columns=["Wavelength", "Signal"]).to_excel(path, index=False)


def rows_with_units(path):
    rows = [["Frequency", "THz", *HZ / 1e12], ["PD", "uA", *-1e3 * MW]]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))


ZERO, FIELD = 0 * NM, np.sqrt(MW / 2)
LAYOUTS = {
    "terahertz.csv": text("Optical frequency [THz],Power [dBm]", HZ / 1e12, DBM),
    "bare_hertz.csv": text("freq,power", HZ, DBM),
    "wavenumber.csv": text("Wavenumber (cm^-1),T (%)", 1e7 / NM, 100 * MW),
    "angstrom.csv": text("λ (Å),P (pW)", 10 * NM, 1e9 * MW),
    "bare_picometres.csv": text("wavelength,power", 1e3 * NM, DBM),
    "unnamed.csv": text("X,Y", NM, DBM),
    "units_alone.csv": text("nm,dBm", NM, DBM),
    "units_row.csv": text(
        "Wavelength;Power\n[µm];[µW]", NM / 1e3, 1e3 * MW, delimiter=";", decimal=","
    ),
    "dashes.csv": text("wavelength_nm,pd_dBm\n-,-", NM, DBM),
    "repeated_units.csv": text("Scan 4\nWL,PD1,PD2\nnm,W,W", NM, MW / 1e3, MW / 1e4),
    "other_quantities.txt": text(
        "Index\tTime (s)\tWavelength (nm)\tPDL (dB)\tPhase (rad)\tIL (dB)",
        *(np.arange(11), np.arange(11) / 9, NM, ZERO + 0.1, ZERO, -DBM),
        delimiter="\t",
    ),
    "units_row.xlsx": workbook_with_units_row,
    "rows.csv": rows_with_units,
    "reference_first.mat": lambda path: savemat(
        path, {"wl_limits": NM[[0, -1]], "ref": ZERO - 3, "wl": NM, "trace": np.c_[DBM, DBM - 9]}
    ),
    "structs.mat": lambda path: savemat(
        path, {"scans": [{"xy": np.c_[NM, DBM]}, {"xy": np.c_[NM, DBM - 9]}]}
    ),
    "cells.mat": mat_73_with_cells,
    "units.h5": hdf5_with_units,
    "table.hdf5": hdf5_table,
    "field.npz": lambda path: np.savez(path, wavelength_um=NM / 1e3, t=FIELD * (1 + 1j)),
    "matrix.npy": lambda path: np.save(path, [NM, DBM]),
    "nested.json": as_json(
        {"wavelength": {"unit": "m", "values": NM / 1e9}, "pd": {"unit": "W", "values": MW / 1e3}}
    ),
    "units.json": as_json({"units": {"p": "uW"}, "data": {"lambda": NM}, "p": 1e3 * MW}),
    "points.json": as_json([{"wavelength": x, "power": y} for x, y in zip(NM, DBM, strict=True)]),
    "one_way.s2p": text(
        "# Hz S RI R 50",
        *(column[::-1] for column in (HZ, ZERO, ZERO, FIELD, FIELD, ZERO + 0.9, ZERO, ZERO, ZERO)),
        delimiter=" ",
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_one_rule_finds_the_axis_and_the_first_detector(tmp_path, name):
    LAYOUTS[name](tmp_path / name)
    sweep = pickle.loads(pickle.dumps(read_sweep(tmp_path / name)))
    assert sweep.wavelengths_um == pytest.approx(NM / 1e3)
    assert sweep.channel(1) == pytest.approx(MW)


def test_references_and_reflections_are_read_by_name(tmp_path):
    for name, channel, mw in (("reference_first.mat", "ref", 0.501), ("one_way.s2p", "S12", 0.81)):
        LAYOUTS[name](tmp_path / name)
        assert read_sweep(tmp_path / name).channel(channel) == pytest.approx(mw, abs=1e-3)


def test_null_and_words_in_a_list_are_missing_readings(tmp_path):
    as_json({"wavelength": NM, "power": [None, "N/A", *DBM[2:]]})(tmp_path / "s.json")
    wanted = np.r_[np.nan, np.nan, MW[2:]]
    assert read_sweep(tmp_path / "s.json").channel(1) == pytest.approx(wanted, nan_ok=True)


def test_two_different_axes_are_a_question(tmp_path):
    path = tmp_path / "two.npz"
    np.savez(path, wavelength_o=NM, wavelength_c=NM + 250, power=DBM)
    with pytest.raises(ValueError, match="different axes wavelength_o, wavelength_c; name"):
        read_sweep(path)
    sweep = read_sweep(path, axis="wavelength_c")
    assert (sweep.wavelengths_um[0], list(sweep.channels)) == (pytest.approx(1.55), ["power"])


def test_an_unclear_channel_matters_only_when_it_is_used(tmp_path):
    text("wavelength,a,b", NM, DBM, ZERO + 2)(tmp_path / "s.csv")
    sweep = read_sweep(tmp_path / "s.csv")
    assert sweep.channel("a") == pytest.approx(MW)
    with pytest.raises(ValueError, match="channel 'b', states no unit"):
        sweep.channel("b")


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.h5", lambda path: path.write_text("text"), "not a readable HDF5 file"),
        ("a.json", lambda path: path.write_text("{"), "not a readable JSON file"),
        ("a.json", as_json({"wavelength": NM, "power": DBM[1:]}), "no channel with one power"),
        ("a.npz", lambda path: np.savez(path, a=np.array([{}])), "not a readable NumPy file"),
        ("a.s2p", lambda path: path.write_text("# GHz S DB\n1 2 x"), "not a readable Touchstone"),
        ("a.csv", text("Wavelength (nm),P", NM / 1e9, DBM), "not light of 0.2 to 20 µm"),
    ],
)
def test_unreadable_files_get_their_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        read_sweep(tmp_path / name)
