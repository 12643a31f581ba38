"""Checking that a written file is the chip: DRC, LVS, and the light in the extracted circuit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import klayout.db as kdb
import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage, chip_fingerprint, load_stage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.checks.drc import drc_violations
from photonic_qcn.layout.checks.extraction import Extractor
from photonic_qcn.layout.checks.lvs import entry_ports, lvs_violations
from photonic_qcn.layout.checks.netlist_check import netlist_violations
from photonic_qcn.layout.checks.reader import (
    NotAnArray,
    Readback,
    Violation,
    merged_shapes,
    read_walls,
)
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.gds_files import DuplicateCell, read_layout
from photonic_qcn.layout.netlist import Netlist, read_netlists
from photonic_qcn.layout.polygons import ARRAY_CELL, is_named
from photonic_qcn.layout.ports import Port, Sidecars, read_ports
from photonic_qcn.layout.recipe import Design
from photonic_qcn.solver.arrays import Complex, class_effects, random_states, single_threaded
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.geometry import Slices, bound_violations
from photonic_qcn.waveguides.platform import Platform
from photonic_qcn.waveguides.process import ArrayBounds

SHARED_MODEL_NOTE = (
    "The transfer matrix is recomputed from the polygons with the designer's own coupling model, "
    "so this checks the drawing and not that model."
)
_FIGURES = ("power_error", "min_width_um", "min_gap_um", "min_radius_um", "fidelity")
_MAX_POWER_ERROR = 0.002  # about what the coupling model itself differs from 3-D FDTD by
# Splitters that are not quite 50:50 leave a little light in a dark lane, which the stage foresees.
_MAX_UNFORESEEN_LOSS = 0.001  # of fidelity; an arm that is 2 nm too wide loses more
_MIN_FIDELITY = 0.99
_TRIAL_STATES = 64  # random ones, besides the single inputs
_SAME_UM = 1e-9  # rounding error, far below the grid


@dataclass(frozen=True)
class Verification:
    """What was found in a file. The figures are of its first array, and None if that is unusable.

    Attributes:
        findings: The violations, with their places. `violations` has them as text.
        power_error: The most that any state's class power differs from the designed chip's.
        fidelity: The least overlap, over trial states, of the wanted state with what its settings
            deliver through the polygons. None if no input stage was extracted.
        unchecked: What could not be checked, for want of its design or of a file beside the layout.
        min_width_um, min_gap_um, min_radius_um: The least that the array's polygons have.
        optics: The platform and the array's walls, from which `transfer_matrix` is computed.
    """

    findings: tuple[Violation, ...]
    power_error: float | None = None
    min_width_um: float | None = None
    min_gap_um: float | None = None
    min_radius_um: float | None = None
    fidelity: float | None = None
    unchecked: tuple[str, ...] = ()
    top_cell: str = ARRAY_CELL
    optics: tuple[Platform, Slices] | None = field(default=None, repr=False)

    @property
    def violations(self) -> tuple[str, ...]:
        return tuple(map(str, self.findings))

    @property
    def passed(self) -> bool:
        return not self.findings

    @cached_property
    def transfer_matrix(self) -> Complex | None:
        """(N, N) of the array, from the polygons."""
        if self.optics is None:
            return None
        with single_threaded():
            return CouplingModel(self.optics[0]).transfer_matrices(self.optics[1])[0]

    def figures(self) -> dict[str, float | None]:
        """What was measured, as plain values for JSON."""
        return {name: getattr(self, name) for name in _FIGURES}

    def facts(self) -> list[tuple[str, str]]:
        """What was found, in words."""
        facts = [("Violation", text) for text in self.violations] or [("Rules", "no violations")]
        facts += [("Not checked", text) for text in self.unchecked]
        if self.power_error is not None:
            powers = f"within {self.power_error:.1g} of the chip's, for any state"
            if not self.power_error:
                powers = "the same as the chip's, as the walls are"
            facts += [("Measured", self.describe()), ("Class powers", powers)]
        return facts

    def describe(self) -> str:
        if self.min_width_um is None:
            return "no usable array"
        stage = "" if self.fidelity is None else f"; input states at fidelity {self.fidelity:.4f}"
        return (
            f"least width {self.min_width_um:.3f} µm, gap {self.min_gap_um:.3f} µm, "
            f"radius {self.min_radius_um:.0f} µm in the array{stage}"
        )


def verify(chip: Chip, path: PathLike, cell: str = ARRAY_CELL) -> Verification:
    """Reread a layout, run DRC and LVS on it, and simulate the polygons found.

    Connections are checked against the port map and the netlist, and the input stage against its
    settings, if those files lie beside the layout as `export_chip` leaves them.

    Args:
        path: A GDS or OASIS file.
        cell: The cell that holds this chip's array.

    Returns:
        The `violations` as text, whether the file `passed`, the array's least sizes in µm, and the
        (N, N) `transfer_matrix` of its polygons, indexed [output guide, input guide].

    Example:
        >>> written = pq.export_chip(chip, "array.gds", profile="array")
        >>> found = pq.verify(chip, written.path)
        >>> found.violations
        ()
        >>> np.allclose(found.transfer_matrix, chip.transfer_matrix(), atol=0.002)
        True
    """
    return verify_designs(PDK.of(chip.platform), [Design(chip, array=cell)], path)


def verify_designs(pdk: PDK, designs: Sequence[Design], path: PathLike) -> Verification:
    """`verify` for several designs of one die."""
    beside = Sidecars(Path(path))
    ports = read_ports(beside.ports) if beside.ports.is_file() else None
    files = {design.array: beside.stage(design.array) for design in designs}
    stages = {array: load_stage(file) for array, file in files.items() if file.is_file()}
    netlists = read_netlists(beside.netlist) if beside.netlist.is_file() else {}
    return check_file(pdk, designs, path, ports, stages, netlists)


def check_file(
    pdk: PDK,
    designs: Sequence[Design],
    path: PathLike,
    ports: Sequence[Port] | None,
    stages: Mapping[str, InputStage],
    netlists: Mapping[str, Netlist],
) -> Verification:
    """Every check, with the port map, each array's input stage and each device's netlist given."""
    try:
        layout = read_layout(path)
    except DuplicateCell as fault:
        return Verification((Violation("duplicate cell", str(fault)),))
    designs = sorted(designs, key=lambda design: design.array != ARRAY_CELL)
    designs = [_as_placed(layout, design) for design in designs]
    regions = [merged_shapes(layout, design.array, pdk.guide_layer) for design in designs]
    readback = Readback(layout, pdk)
    findings = drc_violations(readback)
    arrays = [_array(readback, *pair) for pair in zip(designs, regions, strict=True)]
    findings += [finding for array in arrays for finding in array.findings]
    unchecked, fidelity = _other_arrays(readback, designs), None
    if not (readback.is_die or readback.is_bare_array):
        unchecked += (
            "the floorplan, where your routes lead, and their phases: routes of unequal length to "
            "the inputs change the labels until the chip is calibrated",
        )
    if readback.is_die:
        if ports is None:
            unchecked += (
                "connections and the input stage: there is no port map beside the layout",
            )
        else:
            findings += lvs_violations(readback, ports, designs)
            findings += netlist_violations(readback, ports, netlists)
            if not netlists:
                unchecked += (
                    "the routes' ends and lengths: there is no netlist beside the layout",
                )
            extracted = _input_stages(readback, designs, ports, stages)
            findings += extracted.findings
            unchecked, fidelity = unchecked + extracted.unchecked, extracted.fidelity
    return replace(
        arrays[0],
        findings=tuple(findings),
        fidelity=fidelity,
        unchecked=unchecked,
        top_cell=readback.top.name,
    )


def _as_placed(layout: kdb.Layout, design: Design) -> Design:
    """gdsfactory keeps all cells in one library, so there an array's name has its fingerprint."""
    if design.array != ARRAY_CELL or layout.has_cell(ARRAY_CELL):
        return design
    arrays = [cell.name for cell in layout.each_cell() if is_named(cell.name, ARRAY_CELL)]
    own = [name for name in arrays if chip_fingerprint(design.chip) in name] or arrays
    return replace(design, array=own[0]) if own else design


def _other_arrays(readback: Readback, designs: Sequence[Design]) -> tuple[str, ...]:
    """A die from a recipe may hold arrays that none of these designs speaks for."""
    drawn = {instance.cell.name for instance in readback.instances(ARRAY_CELL)}
    if not (others := sorted(drawn - {design.array for design in designs})):
        return ()
    return (f"the circuits of {', '.join(others)}: verify the die against its recipe",)


def _array(readback: Readback, design: Design, region: kdb.Region) -> Verification:
    chip, platform = design.drawn, design.chip.platform
    where = [instance.box for instance in readback.copies(design.array)]

    def found(*messages: str) -> tuple[Violation, ...]:
        texts = (f"{design.array}: {message}" for message in messages)
        return tuple(Violation("array", text, where, is_local=False) for text in texts)

    try:
        slices = read_walls(
            region, readback.dbu_um, platform.process.array.vertex_pitch_um
        ).slices()
    except NotAnArray as fault:
        return Verification(found(str(fault)))
    if (count := slices.widths_um.shape[1]) != chip.n_guides:
        return Verification(found(f"the file has {count} guides and the chip {chip.n_guides}"))

    faults = bound_violations(slices, _biased(platform.process.array, design.width_bias_nm))
    measured = Verification(
        (),
        min_width_um=float(slices.widths_um.min()),
        min_gap_um=float(slices.gaps_um.min()),
        min_radius_um=float(1 / max(np.abs(slices.curvatures_per_um).max(), 1e-9)),
    )
    try:
        error = _power_error(chip, slices)
    except ValueError as outside_tables:
        return replace(measured, findings=found(*faults, str(outside_tables)))
    if error > _MAX_POWER_ERROR * np.abs(chip.readout).max():
        faults.append(f"the polygons move class powers by up to {error:.3f} from the chip's")
    return replace(measured, findings=found(*faults), power_error=error, optics=(platform, slices))


def _power_error(chip: Chip, slices: Slices) -> float:
    model, designed = CouplingModel(chip.platform), chip.slices
    model.require_covered(slices)
    if slices.widths_um.shape == designed.widths_um.shape and all(
        np.abs(value - getattr(designed, name)).max() < _SAME_UM
        for name, value in vars(slices).items()
    ):
        return 0.0  # the very same walls: simulating them twice would be most of a large export
    drawn, meant = (
        class_effects(model.transfer_matrices(each, chip.input_guides)[0], chip.readout)
        for each in (slices, designed)
    )
    return float(np.abs(np.linalg.eigvalsh(drawn - meant)).max())


def _biased(bounds: ArrayBounds, bias_nm: float) -> ArrayBounds:
    """The bounds that a width variant keeps to: it leaves the design's on purpose."""
    signs = {"min_width_um": 1, "max_width_um": 1, "min_gap_um": -1, "end_gap_um": -1}
    moved = {name: getattr(bounds, name) + sign * bias_nm * 1e-3 for name, sign in signs.items()}
    return bounds.model_copy(update=moved)


def _input_stages(
    readback: Readback,
    designs: Sequence[Design],
    ports: Sequence[Port],
    stages: Mapping[str, InputStage],
) -> Verification:
    """Put each stage's settings through a model of its polygons."""
    fidelities, unchecked, faults, extractor = [], [], [], None
    for design in designs:
        entries = entry_ports(ports, design)
        if len({port.device for port in entries}) > 1:
            continue  # single-input tests prepare no state
        try:
            extractor = extractor or Extractor(readback, ports)
            extracted = extractor.extract(design)
        except ValueError as fault:
            faults.append(Violation("input stage", str(fault)))
            continue
        stage, count = stages.get(design.array), len(design.chip.input_guides)
        if stage is None or stage.calibrated or stage.n_inputs != count:
            unchecked.append(
                f"the settings of {design.array!r}: its stage, as drawn, is not beside it"
            )
            continue
        if bool(stage.heaters) != (entries[0].kind == "laser"):
            reason = f"the stage beside the layout has {stage.inputs} inputs and the die does not"
            faults.append(Violation("input stage", reason))
            continue
        trials = random_states(_TRIAL_STATES, count, np.random.default_rng(0), real=False)
        states = np.r_[np.eye(count), trials]
        delivered, foreseen = extracted.fidelities(stage, states), np.ones(len(states))
        if stage.heaters:
            prepared = stage.prepared(stage.powers_mw(states))
            foreseen = np.abs(np.sum(states.conj() * prepared, axis=1)) ** 2
        fidelities.append(float(delivered.min()))
        if fidelities[-1] < _MIN_FIDELITY or (foreseen - delivered).max() > _MAX_UNFORESEEN_LOSS:
            reason = f"settings for {design.array!r} give states at fidelity {fidelities[-1]:.4f}"
            faults.append(Violation("input stage", reason))
    return Verification(
        tuple(faults), fidelity=min(fidelities, default=None), unchecked=tuple(unchecked)
    )
