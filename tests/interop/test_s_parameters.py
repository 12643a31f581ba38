import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import skrf

import photonic_qcn as pq
from photonic_qcn.layout.ports import read_ports
from tests.interop.files import REFEREES


def test_scikit_rf_reads_the_transfer_matrix_across_the_band(tmp_path, example_chip, rng):
    count = example_chip.n_guides
    network = skrf.Network(str(example_chip.write_touchstone(tmp_path / "array")))
    wavelengths_um = 299_792_458e6 / network.f
    np.testing.assert_allclose(wavelengths_um[[0, -1]], [1.6, 1.5])
    assert network.port_names[count - 1 : count + 1] == [f"in{count - 1}", "out0"]
    assert network.is_reciprocal() and network.is_lossless(tol=1e-8)
    fields = rng.normal(size=count) + 1j * rng.normal(size=count)
    leaving = network.s @ np.r_[fields.conj(), np.zeros(count)]
    wanted = example_chip.transfer_matrix(wavelengths_um) @ fields
    np.testing.assert_allclose(leaving.conj(), np.c_[0 * wanted, wanted], atol=1e-8, rtol=0)

    # Light arrives after it left, by nitride's group index: the sign is Touchstone's.
    ratios = np.einsum("wij,wij->w", network.s[1:], network.s[:-1].conj())
    delays_s = -np.angle(ratios) / (2 * np.pi * np.diff(network.f))
    np.testing.assert_allclose(delays_s * 299_792_458e6 / example_chip.length_um, 1.93, atol=0.08)


def test_a_solvers_own_file_is_not_replaced(tmp_path, example_chip):
    path = example_chip.write_touchstone(tmp_path / "array", 1.55)
    path.write_text("three days of FDTD")
    with pytest.raises(pq.OverwriteError):
        example_chip.write_touchstone(path, 1.55)
    assert example_chip.write_touchstone(path, 1.55, overwrite=True).read_text().startswith("!")


@pytest.mark.parametrize(
    ("name", "wavelengths", "cause"),
    [("a.s2p", 1.55, "must end in .s18p"), ("a", [], "give from 1"), ("a", 1550, "wavelength")],
)
def test_bad_arguments_write_nothing(tmp_path, example_chip, name, wavelengths, cause):
    with pytest.raises(ValueError, match=cause):
        example_chip.write_touchstone(tmp_path / name, wavelengths)
    assert not list(tmp_path.iterdir())


def test_a_bare_array_comes_with_its_ports_and_s_parameters(pqcn, tmp_path):
    shutil.copy(REFEREES / "fdtd-2-4-2.chip.json", "chip.json")
    assert pqcn("export", "chip.json", "--profile", "array", "--s-parameters").returncode == 0
    ports = read_ports("chip.ports.csv")
    assert [port.label for port in ports] == skrf.Network("chip.s6p").port_names
    assert [port.input for port in ports[:3]] == [0, None, 1]
    assert (ports[0].x_um, ports[0].y_um, ports[0].width_um) == (0, -4.1255, 1.125)
    assert (ports[5].x_um, ports[5].y_um, ports[5].angle_deg) == (170, 4.1265, 0)

    done = pqcn("verify", "chip.gds", "--s-parameters", "chip.s6p", "--modes", "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 0 and found["min_width_um"] > 1
    assert found["s_parameters"]["band_power_error"] < 1e-8
    assert 0 < found["modes"]["coupling_error"] < 0.01


def test_a_recipe_gets_a_file_for_each_array(pqcn, tmp_path):
    shutil.copy(REFEREES / "fdtd-2-4-2.chip.json", "chip.json")
    (tmp_path / "die.toml").write_text('[[design]]\nchip = "chip.json"\nwidth_bias_nm = [0, 30]')
    options = ["--s-parameters", "--no-preview", "--no-test-structures"]
    assert pqcn("export", "die.toml", *options).returncode == 0
    for name, is_same in (("die.s6p", True), ("die.chip_p30nm.s6p", False)):
        assert (pq.verify_s_parameters(pq.load("chip.json"), name).power_error < 1e-6) == is_same


def test_an_export_removes_only_its_own_file_of_another_chip(tmp_path, example_chip):
    other, layout = pq.load(REFEREES / "fdtd-2-4-2.chip.json"), tmp_path / "chip.gds"
    other.write_gds(layout, profile="array")
    written = other.write_touchstone(tmp_path / "chip", 1.55)
    solved = shutil.copy(written, tmp_path / "chip.s5p")
    other.write_gds(layout, profile="array")
    assert written.exists()
    example_chip.write_gds(layout, profile="array")
    assert solved.exists() and not written.exists()


def test_the_extras_are_needed_only_when_used():
    script = f"""
import sys
sys.modules.update(sax=None, gdsfactory=None)
import photonic_qcn as pq
pq.verify_s_parameters, pq.sax_circuit
chip = pq.load({str(REFEREES / "fdtd-2-4-2.chip.json")!r})
for method in (chip.sax_model, chip.to_gdsfactory):
    try:
        method()
    except ModuleNotFoundError as error:
        print(error)
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b"pip install '.[sax]'" in said and b"pip install '.[gdsfactory]'" in said
