"""A die's optical netlist: parts with named ports, which are connected where their ports meet."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Record, read_record, write_document
from photonic_qcn.waveguides.geometry import Walls

Kind = Literal["fibre_coupler", "waveguide", "splitter", "directional_coupler", "array"]
Setting = float | str | tuple[float, ...]

MEET_UM = 0.005  # ports closer than this are at one place
_KIND = "netlist"


@dataclass(frozen=True)
class Part:
    """An optical element of a cell, with its named ports in that cell's frame."""

    kind: Kind
    ports: Mapping[str, complex]
    settings: Mapping[str, Setting] = field(default_factory=dict)
    label: str = ""  # of a fibre coupler, in the port map

    def number(self, setting: str) -> float:
        value = self.settings[setting]
        assert not isinstance(value, str | tuple)
        return float(value)


def moved(parts: Iterable[Part], offset_um: complex, quarter_turns: int = 0) -> list[Part]:
    """Turned about the origin, then shifted, as their cell is."""
    turn = 1j**quarter_turns
    return [
        replace(part, ports={name: at * turn + offset_um for name, at in part.ports.items()})
        for part in parts
    ]


def wall_ports(walls: Walls) -> dict[str, complex]:
    """in0, in1, … and out0, out1, …: the middles of the guides' ends, by rising y."""
    centres = (walls.lower_um + walls.upper_um) / 2
    ends = (("in", 0.0, centres[0]), ("out", walls.length_um, centres[-1]))
    return {f"{end}{k}": complex(x, y) for end, x, ys in ends for k, y in enumerate(ys)}


class Instance(Record):
    """One element of a netlist, with the place of each of its ports on the die."""

    component: Kind
    settings: dict[str, Setting]
    ports_um: dict[str, tuple[float, float]]


class Netlist(Record):
    """One circuit or test structure. A port is written "instance,port".

    Attributes:
        connections: Each waveguide's ports, and the ports that they meet.
        ports: The fibre side of each fibre coupler, by its label in the port map.
    """

    instances: dict[str, Instance]
    connections: dict[str, str]
    ports: dict[str, str]

    @model_validator(mode="after")
    def _joins_its_own_ports(self) -> Self:
        known = {
            f"{name},{port}" for name, each in self.instances.items() for port in each.ports_um
        }
        if unknown := {*self.connections, *self.connections.values(), *self.ports.values()} - known:
            raise ValueError(f"no instance has the port {min(unknown)!r}")
        return self

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Netlist":
        """Waveguides that follow each other become one."""
        parts, counts, names = _joined(parts), Counter[str](), []
        for part in parts:
            names.append(f"{part.kind}{counts[part.kind]}")
            counts[part.kind] += 1
        instances = {
            name: Instance(
                component=part.kind,
                settings=dict(part.settings),
                ports_um={
                    port: (round(at.real, 4), round(at.imag, 4)) for port, at in part.ports.items()
                },
            )
            for name, part in zip(names, parts, strict=True)
        }
        connections = {
            f"{names[index]},{port}": f"{names[other]},{other_port}"
            for (index, port), (other, other_port) in _meetings(parts).items()
            if parts[index].kind == "waveguide"
        }
        ports = {p.label: f"{name},fibre" for name, p in zip(names, parts, strict=True) if p.label}
        return cls(instances=instances, connections=connections, ports=ports)


class _Netlists(Record):
    devices: dict[str, Netlist]


def write_netlists(path: PathLike, netlists: Mapping[str, Netlist]) -> None:
    write_document(path, _KIND, _Netlists(devices=dict(netlists)))


def read_netlists(path: PathLike) -> dict[str, Netlist]:
    """The netlist of each device of a die."""
    return read_record(path, _KIND, _Netlists).devices


def _meetings(parts: Sequence[Part]) -> dict[tuple[int, str], tuple[int, str]]:
    """For each (part, port), the one at the same place."""
    ports = [(index, name) for index, part in enumerate(parts) for name in part.ports]
    places = np.array([parts[index].ports[name] for index, name in ports])
    pairs = np.argwhere(np.abs(places[:, None] - places) < MEET_UM).tolist()
    return {ports[a]: ports[b] for a, b in pairs if ports[a][0] != ports[b][0]}


def _joined(parts: Sequence[Part]) -> list[Part]:
    """Each chain of waveguides as one, from the port at one end to that at the other."""
    guides = [part for part in parts if part.kind == "waveguide"]
    meetings, done = _meetings(guides), set()
    joined = [part for part in parts if part.kind != "waveguide"]
    far_end = {"in0": "out0", "out0": "in0"}
    for first, entry in ((index, port) for index in range(len(guides)) for port in far_end):
        if first in done or (first, entry) in meetings:
            continue
        chain = [(first, far_end[entry])]
        while following := meetings.get(chain[-1]):
            chain.append((following[0], far_end[following[1]]))
        done |= {index for index, _ in chain}
        links = [guides[index] for index, _ in chain]
        settings: dict[str, Setting] = {
            name: round(sum(link.number(name) for link in links), 6)
            for name in ("length_um", "phase_rad", "loss_db")
        }
        settings["heater"] = "".join(str(link.settings["heater"]) for link in links)
        last, exit_port = chain[-1]
        ends = {"in0": guides[first].ports[entry], "out0": guides[last].ports[exit_port]}
        joined.append(Part("waveguide", ends, settings))
    return joined
