"""The window that test structures are fitted in, and the fits that are refused."""

import pickle

import numpy as np
import pytest

from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.files.table import write_table

KAPPA, GROUP_INDEX = 0.06, 4.0
NM = np.linspace(1530, 1570, 201)


def write_interferometers(folder, rng, nm, imbalance_um, stated_um, dark_port=None):
    rows = ["file,channel,port,length_um,imbalance_um"]
    for length in (0, 3, 6, 9, 12):
        angle = KAPPA * (1 + (nm - 1550) / 400) * (length + 2)
        phase = 2e3 * np.pi * GROUP_INDEX * imbalance_um / nm + 6 * rng.random()
        crossed = np.sin(2 * angle) ** 2 * np.cos(phase / 2) ** 2
        ports = {"cross": crossed, "bar": 1 - crossed} | ({dark_port: 0} if dark_port else {})
        columns = {
            f"{port}_mW": 0.01 * share * rng.normal(1, 0.01, len(nm)) + 1e-6 * rng.random(len(nm))
            for port, share in ports.items()
        }
        write_table(folder / f"{length}.csv", {"wavelength": nm} | columns)
        rows += [f"{length}.csv,{port},{port},{length},{stated_um}" for port in ports]
    (folder / "manifest.csv").write_text("\n".join(rows))


@pytest.mark.parametrize(
    ("nm", "imbalance_um", "stated_um", "window_nm"),
    [
        (np.linspace(1490, 1610, 241), 8, 8, 20),
        (np.linspace(1490, 1610, 241), 12, "", 20),
        (NM, 40, "", 3),
        (np.linspace(1538, 1562, 4001), 3000, 3000, 20),
    ],
)
def test_the_window_follows_the_fringes(tmp_path, rng, nm, imbalance_um, stated_um, window_nm):
    write_interferometers(tmp_path, rng, nm, imbalance_um, stated_um)
    found = pickle.loads(pickle.dumps(fit_structures(tmp_path, window_nm=window_nm)))
    (fit,) = found.couplers
    assert fit.coupling_per_um == pytest.approx(KAPPA, rel=0.03)
    assert fit.group_index == (pytest.approx(GROUP_INDEX, rel=0.01) if stated_um else None)
    assert "does not suit the fringes" in found.notes[0]


@pytest.mark.parametrize(
    ("imbalance_um", "stated_um", "dark_port", "cause"),
    [
        (5, 5, None, "no whole fringe"),
        (5, "", None, "whole fringe|does not fit"),
        (60, -60, None, "group index of -4"),
        (60, 60_000, None, "group index of 0.004"),
        (60, 60, "cross", "channel cross of 0.csv is at the noise floor"),
    ],
)
def test_couplers_that_cannot_be_fitted(tmp_path, rng, imbalance_um, stated_um, dark_port, cause):
    write_interferometers(tmp_path, rng, NM, imbalance_um, stated_um, dark_port)
    with pytest.raises(ValueError, match=cause):
        fit_structures(tmp_path)


def write_spirals(folder, columns_for, **more):
    """Spirals that lose 2 dB/cm; `columns_for` gives a file's channels from its dBm."""
    lengths_cm = np.array([0, 1, 3])
    for length in lengths_cm:
        columns = columns_for(-15 - 2 * length - (NM - 1550) ** 2 / 200)
        write_table(folder / f"{length}.csv", {"wavelength": NM} | columns)
    files = [f"{length}.csv" for length in lengths_cm]
    manifest = {"kind": "spiral", "file": files, "length_um": 1e4 * lengths_cm} | more
    write_table(folder / "manifest.csv", {k: np.broadcast_to(v, 3) for k, v in manifest.items()})


@pytest.mark.parametrize(
    ("columns_for", "more"),
    [
        (lambda dbm: {"Loss [dB]": -dbm}, {}),
        (lambda dbm: {"Loss [dB]": dbm}, {}),
        (lambda dbm: {"a": -dbm}, {"unit": "loss"}),
        (lambda dbm: {"monitor (dBm)": 0 * dbm, "a (dBm)": dbm - 40}, {}),
        (lambda dbm: {"wl_next": NM + 40, "a": dbm}, {"axis": "wavelength"}),
    ],
)
def test_spirals_in_any_unit(tmp_path, columns_for, more):
    write_spirals(tmp_path, columns_for, **more)
    assert fit_structures(tmp_path).loss.db_per_cm == pytest.approx(2)


def test_gain_in_a_spiral_is_refused(tmp_path):
    write_spirals(tmp_path, lambda dbm: {"a": -dbm})
    with pytest.raises(ValueError, match=r"show a gain.*give the unit as loss"):
        fit_structures(tmp_path)
    assert fit_structures(tmp_path, unit="loss").loss.db_per_cm == pytest.approx(2)


@pytest.mark.parametrize(
    "floor",
    [
        lambda rng: {"pd1 (dBm)": rng.normal(-70, 1, len(NM))},
        lambda rng: {"pd1 (dBm)": rng.normal(-50, 0.2, len(NM))},
        lambda rng: {"pd1 (dBm)": np.full(len(NM), -100)},
        lambda rng: {"pd1 (nA)": rng.normal(0, 1, len(NM))},
    ],
)
def test_a_dark_channel_is_refused_and_the_lit_one_named(tmp_path, rng, floor):
    write_spirals(tmp_path, lambda dbm: floor(rng) | {"pd2 (dBm)": dbm}, channel=1)
    with pytest.raises(ValueError, match=r"channel 1 of 0.csv is at the noise floor.*on pd2"):
        fit_structures(tmp_path)
