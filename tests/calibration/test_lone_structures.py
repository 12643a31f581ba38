"""A lone heater and a lone splitter, on simulated data that does not come from the fits' models."""

import json
from pathlib import Path

import numpy as np
import pytest

from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.files.table import write_table
from photonic_qcn.report.structures import splitter_and_heater_pictures

COLD_OHM, PI_MW, KELVIN_PER_MW, TCR_PER_K, THERMO_OPTIC_RISE_PER_K = 900, 120, 0.5, 5e-4, 1e-3
ORACLE = Path(__file__).parents[1] / "fixtures" / "referees" / "oracle-splitter-sin300.json"


def heater_sweep(rng, drive, top_mw=280, count=50, noise=0.01):
    """A filament whose resistance rises as it warms, between two unequal couplers."""
    asked = np.linspace(0, top_mw, count)
    feedback = TCR_PER_K * KELVIN_PER_MW
    heat = {
        "power": asked,
        "current": asked / (1 - feedback * asked),
        "voltage": (np.sqrt(1 + 4 * feedback * asked) - 1) / (2 * feedback),
    }[drive]
    ohms = COLD_OHM * (1 + feedback * heat)
    phase = np.pi * np.expm1(THERMO_OPTIC_RISE_PER_K * KELVIN_PER_MW * heat)
    phase /= THERMO_OPTIC_RISE_PER_K * KELVIN_PER_MW * PI_MW
    first, second = (
        np.array([[np.cos(a), 1j * np.sin(a)], [1j * np.sin(a), np.cos(a)]]) for a in (0.74, 0.81)
    )
    arms = np.c_[np.ones(count), np.exp(1j * (phase + rng.uniform(0, 2 * np.pi)))] * first[0]
    light = np.abs(arms @ second) ** 2 * [0.01, 0.007] * rng.normal(1, noise, (count, 2))
    electrical = {
        "power": heat,
        "current": np.sqrt(1e3 * heat / ohms),
        "voltage": np.sqrt(1e-3 * heat * ohms),
    }
    return electrical, {"bar_mW": light[:, 0], "cross_mW": light[:, 1]}


def true_curvature(drive):
    sign = {"power": 0, "current": 1, "voltage": -1}[drive]
    return KELVIN_PER_MW * PI_MW * (THERMO_OPTIC_RISE_PER_K / 2 + sign * TCR_PER_K)


def fitted(folder, columns, ports=("bar", "cross")):
    write_table(folder / "heater.csv", columns)
    rows = [f"heater,{port},heater.csv" for port in ports]
    (folder / "manifest.csv").write_text("\n".join(["kind,port,file", *rows]))
    return fit_structures(folder)


@pytest.mark.parametrize("ports", [("bar", "cross"), ("bar",)])
@pytest.mark.parametrize(
    ("drive", "column"), [("power", "T0_mw"), ("current", "T0_ma"), ("voltage", "T0_v")]
)
def test_a_heaters_intervals_hold_the_truth(tmp_path, rng, drive, column, ports):
    misses = []
    for _ in range(12):
        electrical, light = heater_sweep(rng, drive)
        columns = {column: electrical[drive], "T0_ohm": np.full(50, COLD_OHM)} | light
        (fit,) = fitted(tmp_path, columns, ports).heaters
        assert fit.pi_power_error < 0.04 * PI_MW
        misses.append(
            [
                (fit.pi_power_mw - PI_MW) / fit.pi_power_error,
                (fit.curvature - true_curvature(drive)) / fit.curvature_error,
            ]
        )
    assert 0.2 < np.sqrt(np.mean(np.square(misses))) < 1.5


def test_a_source_meters_table_gives_the_cold_resistance(tmp_path, rng):
    electrical, light = heater_sweep(rng, "current")
    columns = {
        "Current (A)": -1e-3 * electrical["current"],
        "Voltage (V)": -electrical["voltage"] + rng.normal(0, 0.002, 50),
        "Cross (dBm)": 10 * np.log10(light["cross_mW"]),
        "Bar (uW)": 1e3 * light["bar_mW"],
    }
    found = fitted(tmp_path, {name: values[::-1] for name, values in columns.items()})
    (fit,) = found.heaters
    assert fit.drive == "current"
    assert fit.resistance_ohm == pytest.approx(COLD_OHM, rel=0.002)
    assert fit.pi_power_mw == pytest.approx(PI_MW, rel=0.02)
    assert json.loads(json.dumps(found.summary()))["heaters"][0]["curvature"] == fit.curvature
    assert "Cold resistance" in dict(found.facts())
    assert len(splitter_and_heater_pictures(found)[0].png) > 1000


def test_many_fringes_and_a_few_dropouts_do_not_mislead(tmp_path, rng):
    electrical, light = heater_sweep(rng, "current", top_mw=900, count=200)
    brightest = light["bar_mW"] > 0.5 * light["bar_mW"].max()
    rows = np.flatnonzero(brightest)[[5, 40]]
    light["bar_mW"][rows] = 0
    found = fitted(
        tmp_path, {"T0_ma": electrical["current"], "T0_v": electrical["voltage"]} | light
    )
    (fit,) = found.heaters
    assert fit.left_out == pytest.approx(electrical["current"][rows])
    assert "Left out" in dict(found.facts())
    assert fit.pi_power_mw == pytest.approx(PI_MW, rel=0.025)


def test_without_a_resistance_a_voltage_for_pi_is_given_and_no_power(tmp_path, rng):
    electrical, light = heater_sweep(rng, "voltage")
    found = fitted(tmp_path, {"heater_V": electrical["voltage"]} | light)
    assert found.heaters[0].pi_drive == pytest.approx(np.sqrt(1e-3 * PI_MW * COLD_OHM), rel=0.01)
    assert "Power for π" not in dict(found.facts())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("dead", "follows no fringe"),
        ("short", "less than π|does not determine"),
        ("few", "different drives"),
        ("watts", "no heater needs"),
        ("current as power", "curvature|follows no fringe"),
        ("open", "no heater has"),
        ("no unit", "no column of the heater's drive"),
    ],
)
def test_an_unphysical_heater_is_refused(tmp_path, rng, fault, cause):
    sizes = {"dead": {"top_mw": 1e-3}, "short": {"top_mw": 70}, "few": {"count": 9}}
    electrical, light = heater_sweep(rng, "current", **sizes.get(fault, {}))
    drives = {
        "watts": {"T0_w": electrical["power"]},
        "current as power": {"T0_mw": np.linspace(0, 1, len(electrical["power"])) ** 0.5 * 17},
        "open": {"T0_v": electrical["voltage"], "T0_ma": 1e-6 * electrical["current"]},
        "no unit": {"drive": electrical["power"]},
    }.get(fault, {"T0_ma": electrical["current"]})
    with pytest.raises(ValueError, match=cause):
        fitted(tmp_path, drives | light)


def splitter_in(folder, rng, nm, crossed, channels=("bar", "cross")):
    envelope = 0.01 * 0.5 ** (((nm - 1555) / 30) ** 2)
    light = {
        f"{port}_mW": envelope * share * (1 + 0.03 * np.sin(nm * 5 + 6 * rng.random()))
        for port, share in (("bar", 1 - crossed), ("cross", crossed))
    }
    write_table(folder / "sweep.csv", {"wavelength_nm": nm} | light)
    rows = ["kind,device,port,file,channel", "splitter,splitter,in,sweep.csv,"]
    rows += [
        f"splitter,splitter,{port},,{c}" for port, c in zip(("bar", "cross"), channels, strict=True)
    ]
    (folder / "manifest.csv").write_text("\n".join(rows))
    return fit_structures(folder)


def test_a_splitter_gives_back_the_full_vector_solvers_ratios(tmp_path, rng):
    builds = sorted(json.loads(ORACLE.read_text())["builds"][:3], key=lambda b: b["wavelength_um"])
    truth = [build["real"][1][0] ** 2 + build["imag"][1][0] ** 2 for build in builds]
    nm = np.linspace(1530, 1570, 801)
    found = splitter_in(tmp_path, rng, nm, np.interp(nm, [1530, 1550, 1570], truth))
    (fit,) = found.splitters
    assert fit.fitted[[0, len(fit.fitted) // 2, -1]] == pytest.approx(truth, abs=0.003)
    assert abs(fit.slope_per_nm - (truth[2] - truth[0]) / 40) < 3 * fit.slope_error < 3e-4
    assert len(splitter_and_heater_pictures(found)[0].png) > 1000


@pytest.mark.parametrize(
    ("crossed", "channels", "cause"),
    [
        (lambda nm: 0.5 + 0.4 * np.sin(nm), ("bar", "cross"), "interferometer"),
        (lambda nm: 0.004 + 0 * nm, ("bar", "cross"), "to one port"),
        (lambda nm: 0.4 + 0 * nm, ("bar", "bar"), "same file and channel"),
    ],
)
def test_what_is_no_splitter_is_refused(tmp_path, rng, crossed, channels, cause):
    nm = np.linspace(1520, 1580, 601)
    with pytest.raises(ValueError, match=cause):
        splitter_in(tmp_path, rng, nm, crossed(nm), channels)
