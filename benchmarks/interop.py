"""S-parameters out and back in, and the SAX circuit. Run it with ./dev --extras."""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import skrf

import photonic_qcn as pq
from benchmarks.harness import report, run_parts, seconds
from photonic_qcn.interop.s_parameters import port_names, scattering

REFEREES = Path(__file__).parents[1] / "tests" / "fixtures" / "referees"
CHIP, ROWS = pq.load(REFEREES / "fdtd-iris.chip.json"), pq.load_dataset("iris").rows
COUNT = CHIP.n_guides


def touchstone():
    with tempfile.TemporaryDirectory() as folder:
        network = skrf.Network(str(CHIP.write_touchstone(Path(folder, "array"))))
    wanted = CHIP.transfer_matrix(299_792_458e6 / network.f)
    error = np.abs(network.s[:, COUNT:, :COUNT].conj() - wanted).max()
    report("Touchstone against T", error, most=1e-6, note=f"{len(network.f)} wavelengths")


def sign_off():
    solved = json.loads((REFEREES / "fdtd-iris.json").read_text())["transfer"]
    transfer = np.zeros((COUNT, COUNT), complex)
    transfer[:, CHIP.input_guides] = np.array(solved["real"]) - 1j * np.array(solved["imag"])
    frequency = skrf.Frequency.from_f([299_792_458e6 / 1.55], unit="Hz")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"fdtd.s{2 * COUNT}p")
        skrf.Network(frequency=frequency, s=scattering(transfer)[None]).write_touchstone(str(path))
        found = pq.verify_s_parameters(CHIP, path, ROWS)
        report("Sign-off, s", seconds(lambda: pq.verify_s_parameters(CHIP, path, ROWS)))
    report("3-D FDTD of Iris: class-power error", found.power_error, most=0.003)
    report("  labels changed, of 150", len(found.changed_rows), most=0)


def sax():
    if find_spec("sax") is None:
        print("Skipped: needs SAX")
        return
    wavelengths_um, names = np.linspace(1.5, 1.6, 21), port_names(COUNT)
    s = CHIP.sax_model()(wl=wavelengths_um)
    found = np.transpose([[s[start, end] for end in names[COUNT:]] for start in names[:COUNT]])
    error = np.abs(found - CHIP.transfer_matrix(wavelengths_um)).max()
    report("SAX model against T", error, most=1e-6)

    with tempfile.TemporaryDirectory() as folder:
        written = pq.export_chip(CHIP, Path(folder, "die.gds"))
        die = pq.sax_circuit(CHIP, written.path)
    s = die(powers_mw=written.stage.powers_mw(CHIP.input_amplitudes(ROWS)))
    outputs = sorted((port.guide, port.label) for port in written.ports if port.kind == "output")
    powers = np.abs([s["laser", label] for _, label in outputs]) ** 2
    class_powers = (CHIP.readout @ powers / powers.sum(axis=0)).T
    error = np.abs(class_powers - CHIP.class_powers(ROWS)).max()
    report("SAX circuit of the die, with its losses: class-power error", error, most=0.01)
    kept = np.sum(CHIP.classes[class_powers.argmax(axis=1)] == CHIP.predict(ROWS))
    report("  labels kept, of 150", kept, least=149)


if __name__ == "__main__":
    run_parts(__doc__, touchstone, sign_off, sax)
