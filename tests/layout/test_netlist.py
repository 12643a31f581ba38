"""The netlist: what it joins, the light that it gives, and its check against the polygons."""

import json

import numpy as np
import pytest

from photonic_qcn import verify
from photonic_qcn.layout.netlist import Netlist, Part, read_netlists


def guide(start, end, heater=""):
    settings = {"length_um": abs(end - start), "phase_rad": 1.0, "loss_db": 0.5, "heater": heater}
    return Part("waveguide", {"in0": start, "out0": end}, settings)


def test_guides_that_meet_become_one_whichever_way_they_were_drawn():
    couplers = [
        Part("fibre_coupler", {"guide": at, "fibre": at + 5j}, label=label)
        for label, at in (("a", 0), ("b", 30))
    ]
    netlist = Netlist.of([guide(10, 20, "M0"), guide(30, 20), guide(0, 10), *couplers])
    assert netlist.instances["waveguide0"].settings == {
        "length_um": 30,
        "phase_rad": 3,
        "loss_db": 1.5,
        "heater": "M0",
    }
    assert set(netlist.connections.values()) == {"fibre_coupler0,guide", "fibre_coupler1,guide"}
    assert netlist.ports == {"a": "fibre_coupler0,fibre", "b": "fibre_coupler1,fibre"}


def test_light_sent_through_the_netlist_makes_the_state_that_the_stage_sets(die, cyclic_chip):
    netlist = read_netlists(die.path.with_suffix(".netlist.json"))["classifier"]
    state = np.array([0.6, 0.48j, -0.64])
    heat = dict(zip(die.stage.heaters, die.stage.phases_rad(state[None])[0], strict=True))
    guide_at = {other: own.partition(",")[0] for own, other in netlist.connections.items()}

    def arriving(port):
        if port not in guide_at:
            return 0
        name = guide_at[port]
        (source,) = {netlist.connections[f"{name},{end}"] for end in ("in0", "out0")} - {port}
        settings = netlist.instances[name].settings
        phase = settings["phase_rad"] + heat.get(settings["heater"], 0)
        return np.exp(1j * phase) * leaving(*source.split(","))

    def leaving(name, port):
        if port == "guide":
            return 1
        settings, k = netlist.instances[name].settings, int(port[-1])
        fields = [np.exp(1j * settings["in_rad"][j]) * arriving(f"{name},in{j}") for j in (0, 1)]
        angle = settings["angle_rad"]
        mixed = np.cos(angle) * fields[k] + 1j * np.sin(angle) * fields[1 - k]
        return np.exp(1j * settings["out_rad"][k]) * mixed

    fields = [arriving(f"array0,in{number}") for number in cyclic_chip.input_guides]
    assert abs(np.vdot(state, fields)) ** 2 > 0.9999


def test_every_fibre_of_the_port_map_is_a_port_of_its_device(die):
    listed = {(port.device, port.label) for port in die.ports if port.kind != "pad"}
    assert {(name, label) for name, n in die.netlists.items() for label in n.ports} == listed


def crossed(netlist):
    joins = netlist["connections"]
    a, b = (next(k for k, v in joins.items() if v == f"array0,out{n}") for n in (0, 1))
    joins[a], joins[b] = joins[b], joins[a]


def dropped(netlist):
    joins = netlist["connections"]
    del joins[next(key for key, value in joins.items() if value == "splitter0,out1")]


def changed(**settings):
    return lambda netlist: netlist["instances"]["waveguide1"]["settings"].update(settings)


def displaced(netlist):
    netlist["instances"]["splitter0"]["ports_um"]["in0"][0] += 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (crossed, "does not join just those"),
        (dropped, "should lead nowhere"),
        (changed(length_um=5.0), "µm long, not 5.0"),
        (changed(heater="M7"), "not M7"),
        (displaced, "splitter0,in0 is not in the layout"),
    ],
)
def test_a_netlist_that_the_polygons_contradict_is_caught(change, reason, cyclic_chip, edited):
    layout = edited(lambda _: None)
    path = layout.with_suffix(".netlist.json")
    document = json.loads(path.read_text(encoding="utf-8"))
    change(document["devices"]["classifier"])
    path.write_text(json.dumps(document), encoding="utf-8")
    found = verify(cyclic_chip, layout)
    assert {finding.rule for finding in found.findings} == {"netlist"}
    assert any(reason in text for text in found.violations)
