import re
import shutil

import numpy as np
import pytest

import photonic_qcn as pq
from tests.interop.files import REFEREES

sax = pytest.importorskip("sax", reason="run it with ./dev --extras pytest")
jax = pytest.importorskip("jax")


def block(sdict, sources, targets):
    """(..., targets, sources)."""
    return np.moveaxis([[sdict[s, t] for s in sources] for t in targets], (0, 1), (-2, -1))


def names(end, count):
    return [f"{end}{guide}" for guide in range(count)]


def test_the_model_gives_the_transfer_matrix_across_the_band(example_chip, rng):
    count, wavelengths_um = example_chip.n_guides, np.linspace(1.5, 1.6, 11)
    netlist = {
        "instances": {"a": {"component": "array"}},
        "ports": {name: f"a,{name}" for name in names("in", count) + names("out", count)},
    }
    circuit, _ = sax.circuit(netlist, {"array": example_chip.sax_model()})
    fields = rng.normal(size=count) + 1j * rng.normal(size=count)
    wanted = example_chip.transfer_matrix(wavelengths_um)
    found = circuit(wl=wavelengths_um)
    forward = block(found, names("in", count), names("out", count))
    np.testing.assert_allclose(forward @ fields, wanted @ fields, atol=1e-9, rtol=0)
    np.testing.assert_allclose(block(found, names("out", count), names("in", count)), wanted.mT)


def test_the_model_works_under_jit_and_vmap(example_chip):
    model, wavelengths_um = example_chip.sax_model(), np.array([1.52, 1.57])
    wanted = example_chip.transfer_matrix(wavelengths_um)[:, 3, 0]
    for transform in (jax.jit, jax.vmap):
        found = transform(lambda wl: model(wl=wl)["in0", "out3"])(wavelengths_um)
        np.testing.assert_allclose(found, wanted, atol=1e-9)


def test_its_sign_is_that_of_saxs_own_guide(example_chip):
    wavelengths_um, count = np.array([1.55, 1.5501]), example_chip.n_guides
    ours = block(example_chip.sax_model()(wavelengths_um), names("in", count), names("out", count))
    guide = sax.models.straight(wl=wavelengths_um, length=example_chip.length_um, neff=1.6, ng=1.93)
    theirs = next(iter(guide.values()))
    assert np.angle(np.vdot(*ours)) == pytest.approx(np.angle(np.vdot(*theirs)), rel=0.05)


@pytest.fixture(scope="module")
def iris_die(example_chip, tmp_path_factory):
    return pq.export_chip(example_chip, tmp_path_factory.mktemp("die") / "die.gds")


@pytest.fixture(scope="module")
def iris_circuit(example_chip, iris_die):
    return pq.sax_circuit(example_chip, iris_die.path)


def labels(written, kind):
    """SAX's names of a die's inputs or outputs, by guide."""
    ports = sorted((p for p in written.ports if p.kind == kind), key=lambda port: port.guide)
    return [port.label.replace("-", "_") for port in ports]


def lossless_circuit(chip, written, folder):
    """The chip's own prediction knows no loss, so take it out of a copy of the netlist."""
    shutil.copytree(written.path.parent, folder)
    netlist = folder / "die.netlist.json"
    netlist.write_text(re.sub(r'"loss_db": *[-+.e\d]+', '"loss_db": 0', netlist.read_text()))
    return pq.sax_circuit(chip, folder / "die.gds")


def output_powers(sdict, written):
    return np.abs(block(sdict, ["laser"], labels(written, "output"))[..., 0]) ** 2


def test_the_die_classifies_at_its_heater_settings(example_chip, iris_die, iris_circuit, flowers):
    found = iris_circuit(powers_mw=iris_die.stage.powers_mw(example_chip.input_amplitudes(flowers)))
    powers = output_powers(found, iris_die)
    totals = powers.sum(axis=1, keepdims=True)
    class_powers = powers / totals @ example_chip.readout.T
    np.testing.assert_allclose(class_powers, example_chip.class_powers(flowers), atol=0.01)
    labelled = example_chip.classes[class_powers.argmax(axis=1)]
    assert np.mean(labelled == example_chip.predict(flowers)) > 0.99
    budget_db = iris_die.budgets["classifier"].total_db
    np.testing.assert_allclose(-10 * np.log10(totals), budget_db, atol=1)


def test_without_loss_the_die_follows_any_heater_powers(tmp_path, example_chip, iris_die, rng):
    stage, die = iris_die.stage, lossless_circuit(example_chip, iris_die, tmp_path / "copy")
    powers_mw = rng.uniform(0, 2, (20, len(stage.heaters))) * stage.pi_power_mw
    wanted = np.abs(stage.prepared(powers_mw) @ example_chip.input_columns.T) ** 2
    np.testing.assert_allclose(output_powers(die(powers_mw=powers_mw), iris_die), wanted, atol=1e-5)


def test_jax_differentiates_the_die_in_its_phases(iris_die, iris_circuit, rng):
    def power(phases_rad):
        return 1e3 * abs(iris_circuit(phases_rad=phases_rad)["laser", output]) ** 2

    output = labels(iris_die, "output")[0]
    phases_rad, step = rng.normal(size=(2, len(iris_die.stage.heaters)))
    slope = (power(phases_rad + 1e-5 * step) - power(phases_rad - 1e-5 * step)) / 2e-5
    assert jax.grad(power)(phases_rad) @ step == pytest.approx(float(slope), rel=1e-5)


def test_a_facet_die_follows_the_array_across_the_band(tmp_path):
    chip, wavelengths_um = pq.load(REFEREES / "fdtd-2-4-2.chip.json"), np.linspace(1.5, 1.6, 20)
    written = pq.export_chip(chip, tmp_path / "a/die.gds", inputs="facet", test_structures=False)
    found = lossless_circuit(chip, written, tmp_path / "b")(wl=wavelengths_um)
    powers = np.abs(block(found, labels(written, "input"), labels(written, "output"))) ** 2
    wanted = np.abs(chip.columns_at(wavelengths_um)) ** 2
    np.testing.assert_allclose(powers, wanted, atol=1e-9)


def test_every_test_structure_is_a_circuit(example_chip, iris_die):
    kinds = {
        frozenset(part.component for part in netlist.instances.values()): name
        for name, netlist in iris_die.netlists.items()
        if name != "classifier"
    }
    for name in kinds.values():
        ports = {p.port: p.label.replace("-", "_") for p in iris_die.ports if p.device == name}
        found = pq.sax_circuit(example_chip, iris_die.path, name)()
        ends = [ports[end] for end in ("out", "bar", "cross") if end in ports]
        assert 1e-4 < sum(abs(found[ports["in"], end]) ** 2 for end in ends) < 0.1
    assert len(kinds) >= 3


def test_mistakes_are_named(example_chip, iris_die, iris_circuit):
    with pytest.raises(ValueError, match="another chip"):
        pq.sax_circuit(pq.load(REFEREES / "fdtd-iris.chip.json"), iris_die.path)
    with pytest.raises(ValueError, match="device= must be one of"):
        pq.sax_circuit(example_chip, iris_die.path, "clasifier")
    with pytest.raises(ValueError, match=r"each heater \(M0, "):
        iris_circuit(powers_mw=[1, 2])
