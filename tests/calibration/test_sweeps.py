"""Chips and test structures fitted from manifests of sweeps."""

import numpy as np
import pytest

from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.coupler_fit import fit_coupler_sweep
from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.files.table import write_table
from tests.calibration.helpers import (
    built_coupling,
    readings_of,
    write_measured_manifest,
    write_row_sweep,
)

NM = np.linspace(1510, 1590, 161)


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
    write_row_sweep(tmp_path / "a.csv", NM, 0.01 * np.array([np.cos(NM), np.sin(NM)]) ** 2)
    (tmp_path / "manifest.csv").write_text(text)
    with pytest.raises((ValueError, OSError), match=cause):
        calibrate(example_chip, tmp_path)


@pytest.mark.parametrize("kind", ["spiral", "loopback", "coupler"])
def test_a_structure_on_an_empty_channel_is_refused(tmp_path, kind):
    write_table(
        tmp_path / "s.csv", {"wavelength": NM, "a": -20 - (NM - 1550) ** 2 / 100, "b": np.nan * NM}
    )
    rows = [f"{kind},s.csv,{cells}" for cells in ("a,bar,100", "b,cross,900")]
    (tmp_path / "manifest.csv").write_text("\n".join(["kind,file,channel,port,length_um", *rows]))
    with pytest.raises(ValueError, match="no reading of channel 'b' near 1550 nm"):
        fit_structures(tmp_path)
