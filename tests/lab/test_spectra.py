"""Reading one sweep."""

import numpy as np
import pytest
from scipy.io import savemat

from photonic_qcn.files.table import write_table
from photonic_qcn.lab.spectra import read_sweep
from tests.calibration.helpers import (
    write_row_sweep,
)

NM = np.linspace(1510, 1590, 161)
DBM = np.array([-20 - (NM - 1550) ** 2 / 100, -30 + np.sin(NM)])


def write_rows(path):
    write_row_sweep(path, NM, 10 ** (DBM / 10))


def write_european_rows(path):
    write_rows(path)
    path.write_text(path.read_text().replace(",", ";").replace(".", ","), encoding="utf-16")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.csv", write_rows),
        ("european.csv", write_european_rows),
        (
            "columns.csv",
            lambda p: write_table(
                p, {"Wavelength (nm)": NM[::-1], "ch 1": DBM[0, ::-1], "ch 2": DBM[1, ::-1]}
            ),
        ),
        (
            "watts.csv",
            lambda p: write_table(
                p,
                {"wavelength": NM / 1e3}
                | {f"P{k + 1} (W)": 10 ** (DBM[k] / 10 - 3) for k in (0, 1)},
            ),
        ),
        (
            "rows.mat",
            lambda p: savemat(
                p,
                {
                    "testResult": {
                        "header": {"wavelength": NM},
                        "rows": {"channel_1": DBM[0], "channel_2": DBM[1]},
                    }
                },
            ),
        ),
        (
            "scan.mat",
            lambda p: savemat(
                p,
                {"scandata": {"wavelength": NM / 1e9, "power": DBM.T}, "metadata": {"device": "x"}},
            ),
        ),
    ],
)
def test_every_layout_gives_the_same_sweep(tmp_path, name, write):
    write(tmp_path / name)
    sweep = read_sweep(tmp_path / name)
    assert sweep.wavelengths_um == pytest.approx(NM / 1e3)
    assert 10 * np.log10([sweep.channel(1), sweep.channel("2")]) == pytest.approx(DBM, abs=1e-4)
    with pytest.raises(ValueError, match="no channel 3"):
        sweep.channel(3)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "wavelength,1,2,3\nchannel_1,-3,-4\n", "row 2 has 2 values for 3"),
        ("a.csv", "# x\nwavelength,1,2,3\nchannel_1,-3,oops,-4\n", "row 3.*oops"),
        ("a.csv", "x,y\n1,2\n3,4\n", "not a wavelength sweep"),
        ("a.mat", "not MATLAB's", "not a readable MAT file"),
    ],
)
def test_damaged_sweeps_get_their_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_sweep(tmp_path / name)


def test_every_measured_file_reads(shared):
    files = [f for f in (shared / "data/lab").iterdir() if f.suffix in (".csv", ".mat")]
    sweeps = {file.stem: read_sweep(file) for file in files}
    assert len(sweeps) == 12
    for sweep in sweeps.values():
        assert 1.25 < sweep.wavelengths_um[0] < sweep.wavelengths_um[-1] < 1.61
        assert 1e-4 < sweep.channel(2).max() < 1
    assert sweeps["ring_R10_gap200nm"].at_floor(1).any()
    assert not sweeps["ring_R10_gap200nm"].at_floor(2).any()


def test_an_unlit_detectors_offset_is_not_taken_for_dbm(tmp_path):
    (tmp_path / "s.csv").write_text("wavelength,a,b\n1549,0.1,-2e-6\n1550,0.2,-1e-6\n1551,0.1,0\n")
    assert read_sweep(tmp_path / "s.csv").channel("b").tolist() == [-2e-6, -1e-6, 0]


def test_minus_infinite_dbm_is_no_light(tmp_path):
    (tmp_path / "s.csv").write_text("wavelength,a,b\n1549,-1,-20\n1550,-1,-inf\n1551,-1,-30\n")
    assert read_sweep(tmp_path / "s.csv").channel("b") == pytest.approx([0.01, 0, 0.001])


@pytest.mark.parametrize(
    ("title", "milliwatts"),
    [("Units: dBm", 10**0.2), ("Power in µW", 0.002), ("Laser power (dBm): 6", 2)],
)
def test_a_sweeps_title_may_give_its_unit(tmp_path, title, milliwatts):
    path = tmp_path / "sweep.csv"
    path.write_text(f"# {title}\nwavelength,a,b\n1540,2,2\n1550,2,2\n1560,2,2\n", encoding="utf-8")
    np.testing.assert_allclose(read_sweep(path).channel("a"), milliwatts)


def test_a_heading_that_ends_in_a_digit_is_not_a_row_of_wavelengths(tmp_path):
    path = tmp_path / "sweep.csv"
    path.write_text("wavelength,ch1,ch2\nabout 1540,-20,-30\n1550,-21,-31\n1560,-22,-32\n")
    with pytest.raises(ValueError, match="row 2, column 'wavelength' holds 'about 1540'"):
        read_sweep(path)
