import subprocess
import sys

import numpy as np
import pytest

import photonic_qcn as pq
from tests.interop.files import REFEREES

gf = pytest.importorskip("gdsfactory", reason="run it with ./dev --extras pytest")


@pytest.fixture(autouse=True, scope="module")
def generic_pdk():
    gf.gpdk.PDK.activate()


def routed(chip, **changes):
    """Every output fanned out to a straight at a 127 µm pitch, and a bend on the lowest input."""
    part, top = chip.to_gdsfactory(), gf.Component()
    array, section = top << part, part.cross_section.copy(**changes)
    ends = []
    for guide in range(chip.n_guides):
        stub = top << gf.components.straight(length=20, cross_section=section)
        stub.move((array.xmax + 600, 300 + 127 * guide))
        ends.append(stub.ports["o1"])
    outputs = [array.ports[f"out{guide}"] for guide in range(chip.n_guides)]
    gf.routing.route_bundle(top, outputs, ends, cross_section=section, separation=5)
    bend = top << gf.components.bend_euler(cross_section=section)
    bend.connect("o1", array.ports["in0"])
    return top


@pytest.mark.parametrize("name", ["fdtd-iris", "oracle-iris-silicon"])
def test_routes_connect_and_the_result_passes_verify(tmp_path, name):
    chip = pq.load(REFEREES / f"{name}.chip.json")
    top = routed(chip)
    guides = top.get_region(chip.platform.process.layers["waveguide"], merge=True)
    assert guides.count() == chip.n_guides  # each is one piece from its start to its straight
    found = pq.verify(chip, top.write_gds(tmp_path / "own.gds"))
    assert found.violations == ()
    assert "routes of unequal length" in found.unchecked[0]
    np.testing.assert_allclose(found.transfer_matrix, chip.transfer_matrix(), atol=1e-6, rtol=0)


def test_verify_still_finds_the_users_faults(tmp_path, example_chip):
    tight = routed(example_chip, radius=15, radius_min=5).write_gds(tmp_path / "tight.gds")
    assert "bend radius" in pq.verify(example_chip, tight).violations[0]
    other = routed(pq.load(REFEREES / "fdtd-iris.chip.json")).write_gds(tmp_path / "other.gds")
    assert "move class powers" in pq.verify(example_chip, other).violations[0]


def test_ports_are_named_by_rising_y_and_keep_the_two_nanometre_rule(example_chip):
    ports, count = example_chip.to_gdsfactory().ports, example_chip.n_guides
    for end, orientation in (("in", 180), ("out", 0)):
        side = [ports[f"{end}{guide}"] for guide in range(count)]
        assert {(port.orientation, port.width) for port in side} == {(orientation, 1.2)}
        assert np.diff([port.y for port in side]).min() > 4
    assert len(ports) == 2 * count


def test_several_chips_and_copies_share_one_layout(tmp_path, example_chip):
    small, top = pq.load(REFEREES / "fdtd-2-4-2.chip.json"), gf.Component()
    for row, chip in enumerate((example_chip, small, example_chip)):
        (top << chip.to_gdsfactory()).movey(100 * row)
    path = top.write_gds(tmp_path / "three.gds")
    assert pq.verify(small, path).passed and pq.verify(example_chip, path).passed


def test_the_layer_stack_has_the_slab_the_walls_and_both_claddings(example_chip):
    from photonic_qcn.interop.gdsfactory_cell import layer_stack

    process = example_chip.platform.process
    assert list(example_chip.to_gdsfactory().layer_stack.layers) == ["box", "clad", "core"]
    assert example_chip.to_gdsfactory().indices["upper_cladding"] == pytest.approx(1.444)
    rib = process.replace(slab_um=0.1, sidewall_angle_deg=80, upper_cladding={"index": 1})
    levels = layer_stack(rib).layers
    assert levels["slab"].bounds == (0, 0.1) and levels["core"].bounds == pytest.approx((0.1, 0.3))
    assert (levels["core"].sidewall_angle, levels["core"].width_to_z) == (10, 0.5)
    assert levels["box"].bounds[0] < -2 and levels["box"].bounds[1] == levels["clad"].zmin == 0
    assert levels["core"].mesh_order < levels["slab"].mesh_order < levels["clad"].mesh_order


def test_a_port_finds_its_level_by_name_as_in_the_plugins(example_chip):
    part = example_chip.to_gdsfactory()
    name = gf.pdk.get_layer_name(part.ports["in0"].layer)
    assert [k for k, level in part.layer_stack.layers.items() if name in str(level.layer)] == [
        "core"
    ]


def test_it_needs_no_active_pdk():
    chip = f"pq.load({str(REFEREES / 'fdtd-2-4-2.chip.json')!r})"
    script = f"import photonic_qcn as pq; assert len({chip}.to_gdsfactory().ports) == 6"
    subprocess.run([sys.executable, "-c", script], check=True)
