"""Sweep files, manifests and test structures."""

import numpy as np
import pytest
from scipy.io import savemat

from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.coupler_fit import fit_coupler_sweep
from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.files.table import write_table
from photonic_qcn.lab.spectra import read_sweep
from tests.calibration.helpers import (
    built_coupling,
    readings_of,
    write_measured_manifest,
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


def test_the_measured_coupler_sweep(shared, tmp_path, example_chip, probes, powers):
    manifest = write_measured_manifest(tmp_path / "manifest.csv", shared / "data/lab")
    structures = fit_structures(manifest)
    (fit,) = structures.couplers
    assert fit.coupling_per_um == pytest.approx(0.079, abs=0.003)
    assert fit.power_coupling(10) == pytest.approx(0.73, abs=0.02)
    assert fit.extra_length_um == pytest.approx(2.93, abs=0.12)
    assert fit.group_index == pytest.approx(4.18, abs=0.02)
    assert fit.dispersion_per_um2 > 0
    result = calibrate(example_chip, readings_of(probes, powers), structures=structures)
    assert "not used as a prior: a gap of 0.1 µm is outside" in result.notes[0]


@pytest.mark.parametrize("interferometers", [False, True])
def test_couplers_past_a_half_transfer(rng, interferometers):
    lengths, at = np.array([0, 30, 60, 90, 120, 150.0]), np.linspace(1.54, 1.56, 200)
    crossed = np.sin((0.012 + 0.04 * (at - 1.55)) * (lengths[:, None] + 17)) ** 2
    if interferometers:
        phases = 2 * np.pi * 2.0 * 150 / at + 6 * rng.random((6, 1))
        crossed = 4 * crossed * (1 - crossed) * np.cos(phases / 2) ** 2
    gains = 10 ** rng.normal(-0.1, 0.02, (6, 1))
    measured = gains * crossed / (gains * crossed + 1 - crossed) + rng.normal(
        0, 0.003, crossed.shape
    )
    fit = fit_coupler_sweep(lengths, at, measured, 1.55)
    assert fit.interferometers == interferometers
    assert fit.coupling_per_um == pytest.approx(0.012, abs=min(3 * fit.coupling_error, 3e-4))
    assert fit.dispersion_per_um2 == pytest.approx(0.04, rel=0.1)
    assert fit.extra_length_um == pytest.approx(17, abs=2)
    with pytest.raises(ValueError, match=r"cross and bar|cross and which is bar"):
        fit_coupler_sweep(lengths, at, 1 - measured, 1.55)
    with pytest.raises(ValueError, match="3 different lengths"):
        fit_coupler_sweep(lengths[:2], at, measured[:2], 1.55)


def write_die(folder, lab, channels):
    """Sweeps of a virtual die under a port map; guide j is wired to the channel `channels[j]`."""
    rng, rows, at = np.random.default_rng(0), [], NM / 1e3
    columns = np.array([lab.columns(wavelength) for wavelength in at])
    for lit, guide in enumerate(lab.chip.input_guides):
        wired = np.abs(columns[:, np.argsort(channels), lit].T) ** 2
        stray = np.full((1, len(NM)), 1e-12)
        write_row_sweep(
            folder / f"in{lit}.csv",
            NM,
            np.r_[wired * rng.normal(1, 0.02, wired.shape), stray],
            -lit,
        )
        rows.append({"kind": "input", "input": lit, "guide": guide, "file": f"in{lit}.csv"})
    rows += [
        {"kind": "output", "guide": j, "class": "a", "channel": c + 1}
        for j, c in enumerate(channels)
    ]

    grating = 0.1 * 0.5 ** (((NM - 1555) / 25) ** 2)
    kappa = built_coupling(lab, 1.2, 0.702, at)
    for length in range(0, 180, 30):
        crossed = np.sin(kappa * (length + 20)) ** 2
        write_row_sweep(folder / f"dc{length}.csv", NM, grating * [1 - crossed, crossed])
        shared = {"kind": "coupler", "length_um": length, "gap_um": 0.702, "device": f"dc{length}"}
        rows += [shared | {"port": "in", "file": f"dc{length}.csv"}]
        rows += [shared | {"port": port, "channel": k} for k, port in ((1, "bar"), (2, "cross"))]
    for kind, length in (("loopback", 0), ("spiral", 5000), ("spiral", 20000)):
        write_row_sweep(folder / f"{length}.csv", NM, [grating * 10 ** (-0.07 * length / 1e4)], 3)
        rows.append({"kind": kind, "port": "out", "length_um": length, "file": f"{length}.csv"})
    rows.append({"kind": "pad"})
    names = [
        "kind",
        "guide",
        "class",
        "input",
        "length_um",
        "gap_um",
        "port",
        "device",
        "file",
        "channel",
    ]
    table = {"label": [f"p{k}" for k in range(len(rows))], "x_um": 1.5 * np.arange(len(rows))}
    table |= {name: np.array([row.get(name, "") for row in rows], object) for name in names}
    write_table(folder / "manifest.csv", table)
    return kappa[80]


def test_a_folder_of_sweeps_under_a_cyclic_port_map(example_chip, lab, tmp_path):
    kappa = write_die(tmp_path, lab, [2, 0, 1, *range(3, example_chip.n_guides)])
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    result = calibrate(example_chip, tmp_path)
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert len(result.ports.wavelengths_um) == 7
    true = np.mean(lab.builds.width_nm[0], axis=0)
    assert np.diff(result.chip.as_built.width_nm) == pytest.approx(np.diff(true), abs=0.7)
    assert any("is used as a prior" in note for note in result.notes)

    structures = result.structures
    assert structures.couplers[0].coupling_per_um == pytest.approx(kappa, rel=0.003)
    assert structures.loss.db_per_cm == pytest.approx(0.7, abs=1e-3)
    (loopback,) = structures.loopbacks
    assert (loopback.peak_nm, loopback.bandwidth_nm) == pytest.approx((1555, 50), abs=1)
    assert loopback.loss_db == pytest.approx(10.12, abs=0.02)

    text = (tmp_path / "manifest.csv").read_text()
    (tmp_path / "manifest.csv").write_text(text.replace("0.702", "1.1"))
    with pytest.raises(ValueError, match="no bias explains"):
        calibrate(example_chip, tmp_path)


def test_a_coupler_sweep_narrows_the_fit(example_chip, lab, probes, powers, calibrated, tmp_path):
    write_die(tmp_path, lab, list(range(example_chip.n_guides)))
    result = calibrate(example_chip, readings_of(probes, powers), structures=tmp_path)
    without, helped = (r.estimates["deviations"][1] for r in (calibrated, result))
    assert helped.high - helped.low < without.high - without.low
    # One 95% interval misses one time in twenty, so a single draw is held to three deviations.
    deviation = (helped.high - helped.low) / (2 * 1.96)
    assert helped.fitted == pytest.approx(lab.builds.thickness_nm[0], abs=3 * deviation)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,channel,input,guide\na.csv,1,0,9\n", "row 2 has guide 9.*another chip"),
        ("file,channel,input,guide\na.csv,1,0,0\na.csv,1,0,1\n", "same file and channel as row 2"),
        ("file,input,guide\na.csv,0,0\n", "needs a channel"),
        ("file,channel,input,guide\nb.csv,1,0,0\n", "no file .*b.csv"),
        ("label,kind,x_um,guide\na,output,1.5,0\n", "add the columns file and channel"),
        ("file,channel,input,guide\na.csv,1,0,0\n", "too few probes"),
    ],
)
def test_bad_manifests_get_their_cause(example_chip, tmp_path, text, cause):
    write_rows(tmp_path / "a.csv")
    (tmp_path / "manifest.csv").write_text(text)
    with pytest.raises((ValueError, OSError), match=cause):
        calibrate(example_chip, tmp_path)


def test_an_unlit_detectors_offset_is_not_taken_for_dbm(tmp_path):
    (tmp_path / "s.csv").write_text("wavelength,a,b\n1549,0.1,-2e-6\n1550,0.2,-1e-6\n1551,0.1,0\n")
    assert read_sweep(tmp_path / "s.csv").channel("b").tolist() == [-2e-6, -1e-6, 0]


def test_minus_infinite_dbm_is_no_light(tmp_path):
    (tmp_path / "s.csv").write_text("wavelength,a,b\n1549,-1,-20\n1550,-1,-inf\n1551,-1,-30\n")
    assert read_sweep(tmp_path / "s.csv").channel("b") == pytest.approx([0.01, 0, 0.001])


@pytest.mark.parametrize("kind", ["spiral", "loopback", "coupler"])
def test_a_structure_on_an_empty_channel_is_refused(tmp_path, kind):
    write_table(tmp_path / "s.csv", {"wavelength": NM, "a": DBM[0], "b": np.nan * NM})
    rows = [f"{kind},s.csv,{cells}" for cells in ("a,bar,100", "b,cross,900")]
    (tmp_path / "manifest.csv").write_text("\n".join(["kind,file,channel,port,length_um", *rows]))
    with pytest.raises(ValueError, match="no reading of channel 'b' near 1550 nm"):
        fit_structures(tmp_path)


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
