"""A die as a SAX circuit, from fibre to fibre.

The netlist gives the connections, and each route's length, phase and loss. The array, the splitters
and the directional couplers go through the coupling model, wall by wall, at each wavelength.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from photonic_qcn import lazy
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage, load_stage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.cells.splitter import directional_coupler_walls, draw_splitter
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.netlist import MEET_UM, Instance, Netlist, read_netlists
from photonic_qcn.layout.polygons import ARRAY_CELL
from photonic_qcn.layout.ports import Sidecars
from photonic_qcn.layout.recipe import Design
from photonic_qcn.solver.arrays import Real

if TYPE_CHECKING:
    from photonic_qcn.interop.sax_models import SDict


def sax_circuit(chip: Chip, layout: PathLike, device: str | None = None) -> "Callable[..., SDict]":
    """One device of an exported die, as drawn, as a SAX circuit. It needs the extra `sax`.

    Args:
        layout: The die's file. The netlist and the input stage beside it are read.
        device: A classifier or a test structure of the port map; by default the main classifier.

    Returns:
        The model `die(wl=, powers_mw=, phases_rad=)`. Its ports are the port map's labels, with
        underscores for hyphens. The heaters are set by their (..., H) powers, or by the phases
        that they add, in which JAX can differentiate. Both are in the order of the stage's
        `heaters`, and their leading axes broadcast against `wl`.

    Example:
        >>> written = pq.export_chip(chip, "die.gds")  # doctest: +SKIP
        >>> powers_mw = written.stage.powers_mw(chip.input_amplitudes(X))  # doctest: +SKIP
        >>> s = pq.sax_circuit(chip, "die.gds")(wl=1.55, powers_mw=powers_mw)  # doctest: +SKIP
    """
    circuit_of = lazy.circuit_of  # first, as it says how to install SAX
    pdk, beside = PDK.of(chip.platform), Sidecars(Path(layout))
    netlist = _netlist(beside, device)
    stage = _stage(chip, beside, netlist)
    models = {name: _model(pdk, chip, part) for name, part in netlist.instances.items()}
    ports = {label.replace("-", "_"): port for label, port in netlist.ports.items()}
    circuit = circuit_of(models, netlist.connections, ports)
    heated = {str(part.settings.get("heater", "")): n for n, part in netlist.instances.items()}
    heaters = stage.heaters if stage else sorted(filter(None, heated))

    def added_rad(powers_mw: Real) -> Real:
        if (powers_mw < 0).any():
            raise ValueError("powers_mw must not be negative")
        if stage is None:
            raise ValueError("a test structure's heater is there to be measured; give phases_rad=")
        totals = stage.total_phases_rad(powers_mw.reshape(-1, len(heaters)))
        return (totals - stage.offsets_rad).reshape(powers_mw.shape)

    def die(
        wl: Any = chip.platform.process.wavelength_um, powers_mw: Any = None, phases_rad: Any = None
    ) -> "SDict":
        if powers_mw is not None and phases_rad is not None:
            raise ValueError("set the heaters by powers_mw= or by phases_rad=, not by both")
        if (given := phases_rad if powers_mw is None else powers_mw) is None:
            return circuit(wl=wl)
        if np.shape(given)[-1:] != (len(heaters),):
            raise ValueError(
                f"give one value for each heater ({', '.join(heaters) or 'there are none'}) "
                f"along the last axis, not the shape {np.shape(given)}"
            )
        if powers_mw is not None:
            given = added_rad(np.asarray(powers_mw, float))
        phases = given if hasattr(given, "shape") else np.asarray(given)
        settings = {heated[name]: {"heat_rad": phases[..., k]} for k, name in enumerate(heaters)}
        return circuit(wl=wl, **settings)

    return die


def _netlist(beside: Sidecars, device: str | None) -> Netlist:
    if not beside.netlist.is_file():
        raise FileNotFoundError(
            f"there is no {beside.netlist}; write the whole die again with export_chip()"
        )
    netlists = read_netlists(beside.netlist)
    main = (name for name, netlist in netlists.items() if _array_cell(netlist) == ARRAY_CELL)
    if (name := device or next(main, None)) not in netlists:
        raise ValueError(f"device= must be one of {', '.join(netlists)}, got {device!r}")
    return netlists[name]


def _array_cell(netlist: Netlist) -> str | None:
    arrays = (part for part in netlist.instances.values() if part.component == "array")
    return next((str(array.settings["cell"]) for array in arrays), None)


def _stage(chip: Chip, beside: Sidecars, netlist: Netlist) -> InputStage | None:
    """The heaters' response; None for a test structure. Loading it checks that the chip is its."""
    cell = _array_cell(netlist)
    is_heated = any(part.settings.get("heater") for part in netlist.instances.values())
    if cell is None or not (is_heated or beside.stage(cell).is_file()):
        return None
    stage = load_stage(beside.stage(cell), chip)
    if stage.calibrated:
        raise ValueError(f"{beside.stage(cell)} is calibrated, and the circuit is the die as drawn")
    return stage


def _model(pdk: PDK, chip: Chip, part: Instance) -> "Callable[..., SDict]":
    numbers = {name: v for name, v in part.settings.items() if isinstance(v, int | float)}
    amplitude = 10 ** (-numbers.get("loss_db", 0) / 20)
    match part.component:
        case "fibre_coupler":
            return lazy.fibre_coupler_model(amplitude)
        case "waveguide":
            factor = amplitude * np.exp(1j * numbers["phase_rad"])
            return lazy.route_model(pdk.platform, pdk.width_um, numbers["length_um"], factor)
        case "splitter":
            walls = draw_splitter(pdk).walls
        case "directional_coupler":
            walls = directional_coupler_walls(pdk, numbers["gap_um"], numbers["length_um"])
        case "array":
            walls = Design(chip, width_bias_nm=numbers["width_bias_nm"]).drawn.walls
    drawn_um = abs(complex(*part.ports_um["out0"]) - complex(*part.ports_um["in0"]))
    centres = (walls.lower_um[:, 0] + walls.upper_um[:, 0]) / 2
    if abs(drawn_um - np.hypot(walls.length_um, centres[-1] - centres[0])) > MEET_UM:
        raise ValueError(f"the die's {part.component} is not this chip's; export the die again")
    return lazy.coupled_guides_model(pdk.platform, walls, amplitude)
