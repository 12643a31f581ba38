"""The port map, against the polygons and as a manifest."""

import re

import gdstk
import numpy as np
import pandas as pd
import pytest

from photonic_qcn import verify
from photonic_qcn.calibration.structures import fit_structures
from photonic_qcn.layout.export import export_chip
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.layout.ports import read_ports
from tests.layout.chips import random_chip


def test_any_class_name_gives_valid_labels(tmp_path):
    classes = ("Iris sétosa", "a/b\\c", "=SUM(A1)", "猫", "opt_in")
    chip = random_chip(5, 2, 100, "soi220", classes)
    written = export_chip(chip, tmp_path / "chip.gds", name="Universität / Wien")
    outputs = [port for port in written.ports if port.kind == "output"]
    labels = ["out0_Iris-setosa", "out1_a-b-c", "out2_SUM-A1", "out3_class3", "out4_opt-in"]
    assert [port.label for port in outputs] == labels
    assert tuple(port.class_ for port in outputs) == classes
    assert all(
        re.fullmatch(r"\w{1,32}", c.name, re.A) for c in read_layout(written.path).each_cell()
    )
    assert verify(chip, written.path).passed


def test_the_port_map_serves_as_the_calibrations_manifest(die, tmp_path):
    """Simulated sweeps, with a coupling of 0.013 rad/µm and a loss of 2 dB/cm."""
    ports = pd.read_csv(die.path.with_suffix(".ports.csv"))
    measured = ports[ports.port.isin(["bar", "cross", "out"]) & (ports.kind != "heater")]
    measured = measured[measured.kind != "splitter"]
    sweeps = {"wavelength_nm": np.linspace(1530, 1570, 81)}
    for port in measured.itertuples():
        length = np.nan_to_num(port.length_um)
        cross = np.sin(0.013 * (length + 20)) ** 2
        share = {"cross": cross, "bar": 1 - cross, "out": 10 ** (-2e-5 * length)}[port.port]
        sweeps[f"{port.label} (mW)"] = np.full(81, 0.05 * share)
    pd.DataFrame(sweeps).to_csv(tmp_path / "sweeps.csv", index=False)
    ports.loc[measured.index, "file"], ports["channel"] = "sweeps.csv", measured.label + " (mW)"
    ports.to_csv(tmp_path / "manifest.csv", index=False)
    found = fit_structures(tmp_path)
    assert found.couplers[0].coupling_per_um == pytest.approx(0.013, rel=1e-3)
    assert found.loss.db_per_cm == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("inputs", ["tunable", "facet"])
def test_a_cyclic_port_order_reaches_the_polygons(tmp_path, cyclic_chip, inputs):
    """Traced with gdstk alone, which the checks do not use."""
    written = export_chip(cyclic_chip, tmp_path / "chip.gds", inputs=inputs, test_structures=False)
    ports = pd.read_csv(tmp_path / "chip.ports.csv")
    top = gdstk.read_gds(written.path).top_level()[0]
    guides = gdstk.boolean(top.get_polygons(layer=203, datatype=0), [], "or", 1e-4)
    outputs = ports[ports.kind == "output"]
    assert outputs.label.tolist() == ["out0_z", "out1_x", "out2_y"]
    assert outputs["class"].tolist() == ["z", "x", "y"]
    assert np.abs(np.diff(outputs.x_um + 1j * outputs.y_um)) == pytest.approx(127)
    for port in ports[ports.kind == "input"].itertuples():
        (guide,) = (g for g in guides if g.contain((port.x_um, port.y_um)))
        reached = outputs[list(guide.contain(*zip(outputs.x_um, outputs.y_um, strict=True)))]
        assert reached.guide.tolist() == [port.guide] == [[2, 0, 1][int(port.input)]]
    if inputs == "tunable":
        # Input 0 is on the top guide, so both MZIs must send its light up: no heat on either.
        phases = written.stage.phases_rad(np.eye(3))[:, :2]
        assert np.cos(phases[[0, 0, 1, 2, 2], [0, 1, 0, 0, 1]]).round().tolist() == [
            1,
            1,
            -1,
            1,
            -1,
        ]


def test_a_guide_that_is_not_a_whole_number_is_refused(die, tmp_path):
    ports = pd.read_csv(die.path.with_suffix(".ports.csv"))
    ports.loc[2, "guide"] = 1.5
    ports.to_csv(tmp_path / "ports.csv", index=False)
    with pytest.raises(ValueError, match="row 4: guide must be a whole number"):
        read_ports(tmp_path / "ports.csv")
