"""The hand-over sheet: what the foundry, the packager and the lab must know about a die."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from photonic_qcn.files.atomic import PathLike, write_text
from photonic_qcn.layout.cells.circuit import ALIGNMENT, Circuit
from photonic_qcn.layout.cells.component import FibreCoupler
from photonic_qcn.layout.cells.floorplan import Die
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.ports import GROUND, Port

_SIDES = {0: "right (+x)", 90: "top (+y)", 180: "left (−x)", 270: "bottom (−y)"}
_FIBRE_UM = 125  # across the cladding


@dataclass(frozen=True)
class SheetTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class SheetPart:
    """A heading over paragraphs and tables."""

    title: str
    blocks: Sequence[str | SheetTable]


def handover_sheet(pdk: PDK, die: Die, notes: Sequence[str]) -> tuple[SheetPart, ...]:
    """Places are in the layout's own coordinates, seen from above."""
    assert die.size_um is not None
    process = pdk.platform.process
    about = [
        "{} is a die of {:g} × {:g} µm".format(die.top.name, *die.size_um)
        + f" for TE light at {1000 * process.wavelength_um:g} nm. All places are in µm, in the "
        "layout's coordinates, seen from above.",
        *(f"Note: {note}." for note in notes),
    ]
    parts = [
        SheetPart("The die", about),
        SheetPart("Fibres", list(_fibres(pdk, die))),
        SheetPart("Pads", list(_pads(pdk, die))),
        SheetPart("Heaters", list(_heaters(pdk, die))),
        SheetPart("What to ask of the foundry", list(_requests(pdk, die))),
    ]
    return tuple(part for part in parts if part.blocks)


def write_handover(path: PathLike, sheet: Sequence[SheetPart]) -> None:
    """As Markdown, which also reads as plain text."""
    blocks = ["# Hand-over sheet"]
    for part in sheet:
        blocks.append(f"## {part.title}")
        blocks += [_escaped(b) if isinstance(b, str) else _aligned(b) for b in part.blocks]
    write_text(path, "\n\n".join(blocks) + "\n")


def _escaped(paragraph: str) -> str:
    """Notes quote users' names, which must not turn into links or markup."""
    return paragraph.translate({ord(mark): "\\" + mark for mark in "\\`*<[|"})


def _aligned(table: SheetTable) -> str:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    lines = (table.header, ["-" * width for width in widths], *table.rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _fibres(pdk: PDK, die: Die) -> Iterator[str | SheetTable]:
    into, out_of = die.couplers
    if into is out_of:
        yield _aiming("Light enters and leaves", out_of)
    else:
        yield _aiming("Light enters", into)
        yield _aiming("It leaves", out_of)
    for circuit in die.circuits:
        alignment = circuit.design.label(ALIGNMENT)
        devices = (circuit.device, alignment, f"{alignment}0", f"{alignment}1")
        own = [port for port in die.ports if port.device in devices and port.kind != "pad"]
        for angle in dict.fromkeys(port.angle_deg for port in own):
            yield from _fibre_row(pdk, circuit, [port for port in own if port.angle_deg == angle])
    if tests := [p.device for p in die.ports if p.port == "in" and ALIGNMENT not in p.device]:
        yield (
            f"The test structures ({', '.join(tests)}) have their fibres on multiples of "
            f"{pdk.fibre_pitch_um:g} µm. The port map gives their places."
        )
    if die.test_coupler and die.test_coupler is not out_of:
        yield _aiming("Except for edge-loopback, they are lit and read", die.test_coupler)


def _aiming(subject: str, coupler: FibreCoupler) -> str:
    loss = f"{coupler.loss_db:g} dB each ({coupler.loss_basis})"
    if coupler.at_edge:
        return f"{subject} by edge couplers, square to the facet, at {loss}."
    if coupler.angle_deg is None:
        return f"{subject} by imported gratings. Take the fibre angle from their data sheet."
    in_glass = math.degrees(math.asin(math.sin(math.radians(coupler.angle_deg)) / 1.444))
    return (
        f"{subject} by gratings, at {loss}. The fibre angle is {coupler.angle_deg:.1f}° from the "
        f"normal in air, which is {in_glass:.1f}° inside a polished fibre array. The fibres lean "
        "away from the guides, and the electric field lies along the gratings' teeth."
    )


def _fibre_row(pdk: PDK, circuit: Circuit, ports: Sequence[Port]) -> Iterator[str | SheetTable]:
    """The channels that face one way, counted anticlockwise round the die."""
    angle = ports[0].angle_deg or 0
    spots = np.array([complex(port.fibre_x_um or 0, port.fibre_y_um or 0) for port in ports])
    turned = spots / 1j ** (angle // 90)
    across, columns = turned.imag - turned.imag.min(), turned.real.round(1)
    name, side = f"the device “{circuit.device}”", _SIDES[angle]
    steps = np.diff(np.sort(across)).round(2)
    pitch = steps.min() if steps.size else pdk.fibre_pitch_um
    channels = 1 + np.round(across / pitch).astype(int)
    if len(ports) == 1:
        yield f"The {ports[0].kind} of {name} takes one fibre, from the {side} side."
    elif np.ptp(columns) == 0 and pitch < _FIBRE_UM:
        yield (
            f"{len(ports)} channels of {name} face the {side} side at a pitch of {pitch:g} µm. "
            "Fibres cannot stand so close: use a pitch-reducing array, or free-space beams."
        )
    elif np.ptp(columns) == 0:
        yield (
            f"One array of {channels.max()} fibres at a pitch of {pitch:g} µm serves {name}, "
            f"from the {side} side."
        )
    else:
        yield f"The outputs of {name} face the {side} side, in {len(set(columns))} staggered rows."
    uses = {"laser": "laser in", "loopback": "alignment loopback"}
    rows = [
        (
            str(channels[k]),
            ports[k].label,
            uses.get(ports[k].kind, "light in" if ports[k].kind == "input" else "detector"),
            f"{spots[k].real:.1f}",
            f"{spots[k].imag:.1f}",
        )
        for k in np.argsort(across)
    ]
    yield SheetTable(("Channel", "Label", "Use", "x", "y"), rows)


def _pads(pdk: PDK, die: Die) -> Iterator[str | SheetTable]:
    metal, pads = pdk.metal, [port for port in die.ports if port.kind == "pad"]
    if not pads:
        return
    size = f"{len(pads)} pads of {metal.pad_um:g} × {metal.pad_um:g} µm"
    if die.packaging == "bonded":
        fibres = next(port.angle_deg or 0 for port in die.ports if port.kind == "laser")
        pads.sort(key=lambda pad: (pad.x_um, -pad.y_um))
        yield (
            f"The {size} stand in one row along the {_SIDES[(fibres + 180) % 360]} edge, on a "
            f"grid of {metal.pad_pitch_um:g} µm, with their centres {metal.pad_inset_um:g} µm "
            "from the outline."
        )
    else:
        yield (
            f"The {size} stand beside the heaters, at a pitch of {metal.pad_pitch_um:g} µm. They "
            "are for probes: most are too far from an edge to bond."
        )
    yield "Connect every ground pad: each returns the current of its own heaters."
    rows = [
        (
            str(number),
            pad.label,
            "ground" if pad.heater == GROUND else f"heater {pad.heater}",
            f"{pad.x_um:.1f}",
            f"{pad.y_um:.1f}",
        )
        for number, pad in enumerate(pads, 1)
    ]
    yield SheetTable(("Pad", "Label", "Goes to", "x", "y"), rows)


def _heaters(pdk: PDK, die: Die) -> Iterator[str | SheetTable]:
    if (filament := die.filament) is None:
        return
    heater, rated_k = pdk.heater, filament.rise_k * filament.max_mw / (2 * filament.pi_power_mw)
    source = "given in the conventions" if heater.pi_power_mw else "estimated from the stack"
    yield (
        f"Each filament is {filament.width_um:g} × {filament.length_um:g} µm. Alone on a die at "
        f"ambient temperature, it rises by about {filament.rise_k:.0f} K at a phase of 2π, and by "
        f"{rated_k:.0f} K at its rating. The power for π is {source}."
    )
    yield (
        f"Resistances and ratings are assumed. They rest on {heater.sheet_ohm:g} Ω per square in "
        f"the filament, {pdk.metal.sheet_ohm:g} in the wires, {pdk.metal.max_ma_per_um:g} mA per "
        f"µm of a wire's width and a rise of at most {heater.max_rise_k:g} K. Measure each "
        "resistance before driving it. The table's figures are cold, from pad to ground; keep to "
        "all three limits."
    )
    header = ("Heater", "Ω (assumed)", "mW for π", "Most mW", "Most V", "Most mA")
    for circuit in die.circuits:
        if (stage := circuit.stage) and (ratings := stage.ratings):
            columns = (
                ratings.resistance_ohm,
                stage.pi_power_mw,
                ratings.max_mw,
                ratings.max_v,
                ratings.max_ma,
            )
            rows = [
                (circuit.design.label(name), f"{ohms:.0f}", *(f"{value:.1f}" for value in others))
                for name, ohms, *others in zip(stage.heaters, *columns, strict=True)
            ]
            yield SheetTable(header, rows)
            watts, rated = stage.pi_power_mw.sum() / 1000, ratings.max_mw.sum() / 1000
            yield (
                f"In total, the device “{circuit.device}” takes about {watts:.2f} W with its "
                f"heaters at π on average, {2 * watts:.2f} W with all at 2π, and {rated:.2f} W "
                "with all at their ratings. Mount the die on a temperature-controlled stage that "
                "can remove this."
            )
    if any(port.kind == "heater" for port in die.ports):
        yield f"The test heater T0 has the same filament: give it at most {filament.max_ma:.1f} mA."


def _requests(pdk: PDK, die: Die) -> Iterator[str]:
    border, has_pads = pdk.dicing_border_um, die.filament is not None
    yield _cross_section(pdk)
    if any(coupler.at_edge for coupler in die.couplers):
        angles = {port.angle_deg or 0 for port in die.ports if port.array and _is_facet(port, die)}
        sides = " and the ".join(_SIDES[angle] for angle in sorted(angles))
        buried = f" The usual border of {border:g} µm would bury them." if border else ""
        yield (
            f"Ask for dicing and optical facets at the outline, on the {sides} side. The edge "
            f"couplers' tips end there, and the cut may fall up to {pdk.edge.lead_um:g} µm inside "
            f"it.{buried}"
        )
    if has_pads and die.packaging == "bonded" and border:
        yield (
            f"Ask for dicing at the outline on the pads' side. The usual border of {border:g} µm "
            f"would leave the pads {border + pdk.metal.pad_inset_um:g} µm from the edge."
        )
    if has_pads:
        yield (
            f"Order the run with heaters. They are sized for {pdk.heater.over_guide_um:g} µm of "
            f"oxide from the guides' middle up to them, and {pdk.heater.under_guide_um:g} µm down "
            "to the substrate: confirm both. Ask for the sheet resistance and current limit of "
            "both metal layers, and whether the pads' metal takes wire bonds."
        )
    if die.foreign:
        yield f"Tell it that the cell {die.foreign[0].name} is a library cell, placed unchanged."
    yield "Ask for the wafer's measured core thickness and index, and run its own rule deck."


def _cross_section(pdk: PDK) -> str:
    """What the polygons do not say, and the chip works on nothing else."""
    process, stack = pdk.platform.process, pdk.platform.process.stack()
    etch = "etched through"
    if process.slab_um:
        etch = f"etched to leave a slab of {1e3 * process.slab_um:g} nm over the whole die"
        etch += " (layer {}/{})".format(*pdk.slab_layer) if pdk.slab_layer else ""
    walls = "upright walls"
    if process.sidewall_angle_deg != 90:
        walls = f"walls at {process.sidewall_angle_deg:g}°, and their drawn width halfway up them"
    above = f"a cladding of index {stack.n_above:.3f}"
    return (
        "Confirm the stack, as the die works on no other. The core is "
        f"{1e3 * process.thickness_um:g} nm thick, of index {stack.n_core:.3f}, and {etch}. "
        + "The guides (layer {}/{}) are what the etch leaves, ".format(*pdk.guide_layer)
        + f"with {walls}. They lie on an index of {stack.n_clad:.3f}, under "
        f"{'air: ask for no top cladding' if process.is_air_clad else above}."
    )


def _is_facet(port: Port, die: Die) -> bool:
    return die.couplers[port.kind == "output"].at_edge
