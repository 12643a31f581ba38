"""Layout versus schematic (LVS): the nets that the polygons form, against the port map."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import klayout.db as kdb

from photonic_qcn.layout.checks.reader import Instance, Readback, Violation, marker
from photonic_qcn.layout.polygons import IMPORTED_CELL, safe_name
from photonic_qcn.layout.ports import GROUND, Port
from photonic_qcn.layout.recipe import Design
from photonic_qcn.waveguides.geometry import Walls

PROBE_UM = 0.005  # how far past a joint to look for the guide

Guide = tuple[int, int]  # which placement of an array, and which of its guides


def probe(port: Port, inwards_um: float = PROBE_UM) -> complex:
    """A point on a port's route, or on its fibre coupler if the distance is negative."""
    return port.point - inwards_um * 1j ** ((port.angle_deg or 0) // 90)


def entry_ports(ports: Sequence[Port], design: Design) -> list[Port]:
    """Where light enters a design's circuits."""
    return [p for p in ports if p.array == design.array and p.kind in ("laser", "input")]


def guide_start(array: Instance, walls: Walls, guide: int, x_um: float) -> complex:
    return array.at(x_um, (walls.lower_um[0, guide] + walls.upper_um[0, guide]) / 2)


def lvs_violations(
    readback: Readback, ports: Sequence[Port], designs: Sequence[Design]
) -> Iterator[Violation]:
    """Every open, every short, and every row of the port map that the layout contradicts."""
    yield from _label_violations(readback, ports)
    yield from _optical_violations(readback, ports, designs)
    yield from _electrical_violations(readback, ports)
    yield from _bridged_filaments(readback)


def _optical_violations(
    readback: Readback, ports: Sequence[Port], designs: Sequence[Design]
) -> Iterator[Violation]:
    """Each port lies on a guide that leads where the port map says, and to nothing else."""
    guides, imported = readback.islands("waveguide"), readback.instances(IMPORTED_CELL)
    devices: dict[str, list[tuple[Port, int]]] = defaultdict(list)
    for port in (port for port in ports if port.kind != "pad"):
        net, behind = guides.at(probe(port)), probe(port, -PROBE_UM)
        joined = guides.at(behind) == net or any(
            abs(coupler.at(0, 0) - port.point) < PROBE_UM for coupler in imported
        )
        if net is None or not joined:
            yield _fault("open", port, "is not joined to its fibre coupler")
        else:
            devices[port.device].append((port, net))

    owners: dict[int, Port] = {}
    for port, net in (pair for members in devices.values() for pair in members):
        if (other := owners.setdefault(net, port)).device != port.device:
            yield _fault("short", port, f"is joined to {other.label}")
    for members in devices.values():
        nets = {port.port: net for port, net in members}
        for port, net in members:
            if port.port in ("bar", "out") and net != nets.get("in"):
                yield _fault("open", port, "is not joined to its input")
            if port.port == "cross" and net == nets.get("in"):
                yield _fault("short", port, "is joined to its input")
    for design in designs:
        circuits = [members for members in devices.values() if members[0][0].array == design.array]
        yield from _circuit_violations(readback, design, circuits)


def _circuit_violations(
    readback: Readback, design: Design, circuits: Sequence[Sequence[tuple[Port, int]]]
) -> Iterator[Violation]:
    chip, guides = design.drawn, readback.islands("waveguide")
    arrays = readback.copies(design.array)
    if len(circuits) != len(arrays):
        counts = f"{len(arrays)} on the die and {len(circuits)} in the port map"
        yield Violation("port map", f"copies of the cell {design.array!r}: {counts}")
    inputs = {guide: number for number, guide in enumerate(chip.facet_guides.tolist())}
    reached: dict[int | None, Guide] = {}
    for copy, array in enumerate(arrays):
        for guide in range(chip.n_guides):
            start = guide_start(array, chip.walls, guide, PROBE_UM)
            if (other := reached.setdefault(guides.at(start), (copy, guide))) != (copy, guide):
                yield Violation(
                    "short", f"guide {guide} is joined to guide {other[1]}", [marker(start)]
                )
    for members in circuits:
        copies = set()
        for port, net in (pair for pair in members if pair[0].kind != "laser"):
            if net not in reached:
                yield _fault("open", port, "does not reach the array")
                continue
            copy, guide = reached[net]
            copies.add(copy)
            if guide != port.guide:
                yield _fault("port map", port, f"is listed on guide {port.guide} and is on {guide}")
            elif port.kind == "input" and port.input != inputs.get(guide):
                yield _fault("port map", port, f"is on guide {guide}, which is not its input's")
            elif port.kind == "output" and _differs(port.class_, design.class_of(guide)[0]):
                yield _fault("port map", port, f"is not of the class {port.class_!r}")
        if len(copies) > 1:
            yield _fault("port map", members[0][0], "and its outputs are on different arrays")
        listed = {port.guide for port, _ in members if port.kind == "output"}
        if missing := sorted(set(range(chip.n_guides)) - listed):
            yield Violation("open", f"guide {missing[0]} of {design.array!r} has no output")


def heater_pads(readback: Readback, ports: Sequence[Port]) -> Mapping[int, list[list[Port]]]:
    """For each piece of the heater layer, the pads on each piece of metal that touches it."""
    heaters, metal = readback.islands("heater"), readback.islands("metal")
    pads = defaultdict(list)
    for port in (port for port in ports if port.kind == "pad"):
        pads[metal.at(port.point)].append(port)
    touching: dict[int, set[int | None]] = {index: set() for index in range(len(heaters.polygons))}
    for contact in (heaters.region & metal.region).each():
        corner = next(contact.each_point_hull()).to_dtype(readback.dbu_um)
        point = complex(corner.x, corner.y)
        if (heater := heaters.at(point)) is not None:
            touching[heater].add(metal.at(point))
    return {heater: [pads[net] for net in nets] for heater, nets in touching.items()}


def heaters_over(readback: Readback, ports: Sequence[Port]) -> Mapping[int | None, list[str]]:
    """The heaters that lie over each piece of the routes, by their pads' names."""
    found: dict[int | None, list[str]] = {}
    for heater, nets in heater_pads(readback, ports).items():
        centre = readback.islands("heater").box(heater).center()
        names = [port.heater for pads in nets for port in pads if port.heater != GROUND]
        found.setdefault(readback.routes.at(complex(centre.x, centre.y)), []).extend(names)
    return found


def _electrical_violations(readback: Readback, ports: Sequence[Port]) -> Iterator[Violation]:
    """Each heater runs from a pad of its own to ground."""
    heaters, driven = readback.islands("heater"), defaultdict(list)
    for heater, nets in heater_pads(readback, ports).items():
        place = [heaters.box(heater)]
        live = [port for pads in nets for port in pads if port.heater != GROUND]
        mixed = any(len({port.heater for port in pads}) > 1 for pads in nets)
        if mixed or len(live) > 1 or len(nets) > 2:
            names = " and ".join(port.label for pads in nets for port in pads)
            yield Violation("short", f"a heater is wired to {names}", place)
        elif len(nets) < 2 or not live or not all(nets):
            yield Violation("open", "a heater does not run from a pad to ground", place)
        for port in live:
            driven[port.label].append(heater)
    for port in (port for port in ports if port.kind == "pad" and port.heater != GROUND):
        if (count := len(driven[port.label])) != 1:
            yield _fault("short" if count else "open", port, f"drives {count} heaters")


def _bridged_filaments(readback: Readback) -> Iterator[Violation]:
    """Metal touches a heater only at its square ends. Any more leaves the rest to run too hot."""
    filaments = kdb.Region()
    for heater in readback.islands("heater").polygons:
        box = heater.bbox()
        end = min(box.width(), box.height()) + 1
        ends = (-end, 0) if box.width() > box.height() else (0, -end)
        filaments.insert(box.enlarged(*ends))
    bridges = filaments & readback.islands("heater").region & readback.islands("metal").region
    if places := readback.boxes(bridges):
        yield Violation("short", "metal bridges part of a heater's filament", places)


def _label_violations(readback: Readback, ports: Sequence[Port]) -> Iterator[Violation]:
    """The file carries each port's label, at its place."""
    found, texts = set(), readback.shapes(readback.layout.layer(*readback.pdk.layers["text"]))
    texts.shape_flags = kdb.Shapes.STexts
    for item in texts.each():
        text = item.shape().text.transformed(item.trans())
        found.add((text.string.lower(), text.x, text.y))
    for port in ports:
        if (port.label.lower(), readback.steps(port.x_um), readback.steps(port.y_um)) not in found:
            yield _fault("port map", port, "has no label in the layout")


def _differs(listed: str, label: str) -> bool:
    """Whether two class names differ by more than a trip through a spreadsheet can do."""
    try:
        return float(listed) != float(label) and label.lower() != "nan"
    except ValueError:
        return bool(listed) and safe_name(listed).lower() != safe_name(label).lower()


def _fault(rule: str, port: Port, reason: str) -> Violation:
    return Violation(rule, f"{port.label} {reason}", [marker(port.point)])
