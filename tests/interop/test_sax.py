import numpy as np
import pytest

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
