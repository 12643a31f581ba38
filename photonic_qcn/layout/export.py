"""Writing a die and the files that go beside it, but only a die that passes its checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import parse
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.layout.cells.circuit import ALIGNMENT, LossBudget, write_budgets
from photonic_qcn.layout.cells.floorplan import draw_die
from photonic_qcn.layout.checks.drc import write_markers
from photonic_qcn.layout.checks.verification import Verification, check_file
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.gds_files import read_layout, write_layout
from photonic_qcn.layout.handover import SheetPart, handover_sheet, write_handover
from photonic_qcn.layout.layer_properties import write_layer_properties
from photonic_qcn.layout.netlist import Netlist, write_netlists
from photonic_qcn.layout.polygons import ARRAY_CELL, write_cells
from photonic_qcn.layout.ports import (
    GDS_SUFFIXES,
    OASIS_SUFFIXES,
    Port,
    Sidecars,
    array_ports,
    outdated_by_export,
    write_ports,
)
from photonic_qcn.layout.recipe import (
    DEFAULT_NAME,
    Couplers,
    Design,
    DieOptions,
    Inputs,
    Packaging,
    Profile,
    read_recipe,
    shortened_names,
)

ESTIMATES_NOTE = (
    "The built-in fibre couplers, the heaters' efficiency and the losses are estimates that no "
    "fabricated chip has confirmed."
)
_MOST_IN_A_MESSAGE = 5  # violations; the markers hold them all


class RejectedLayout(ValueError):
    """A layout broke a rule. It and its markers are left beside the name that was asked for.

    Attributes:
        violations: Each broken rule and where, as text.

    Example:
        >>> too_narrow = {"heater": {"width_um": 0.4}}
        >>> try:
        ...     pq.export_chip(chip, "die.gds", conventions=too_narrow)
        ... except pq.RejectedLayout as rejected:
        ...     print(rejected.violations[0])  # doctest: +ELLIPSIS
        heater width is below the foundry's 0.6 µm in ...
    """

    def __init__(self, message: str, violations: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.violations = violations


@dataclass(frozen=True, kw_only=True)
class Export(Verification):
    """A die that was written, and what its checks measured.

    Attributes:
        files: The layout, then what was written beside it.
        pdk: The layers, sizes and rules that it was drawn with.
        size_um: Width and height; None for a bare array.
        ports: The rows of the port map.
        stages: The input stage of each array cell that has one.
        budgets: The loss budget of each device.
        netlists: The optical netlist of each circuit and test structure.
        handover: The hand-over sheet.
        notes: Where the die differs from what was asked for or is usual, and why.
    """

    files: tuple[Path, ...]
    pdk: PDK
    size_um: tuple[float, float] | None
    ports: Sequence[Port]
    stages: Mapping[str, InputStage]
    budgets: Mapping[str, LossBudget]
    netlists: Mapping[str, Netlist]
    handover: Sequence[SheetPart]
    notes: Sequence[str]

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def stage(self) -> InputStage | None:
        """The input stage of the cell `array`."""
        return self.stages.get(ARRAY_CELL)

    def facts(self) -> list[tuple[str, str]]:
        """The die, in words."""
        if self.size_um is None:
            return [("Layout", "the array alone")]
        kinds = [port.kind for port in self.ports]
        tests = {port.device for port in self.ports if port.port and ALIGNMENT not in port.device}
        heaters = sum(len(stage.heaters) for stage in self.stages.values())
        inputs = f"{kinds.count('input')} fibre or facet inputs"
        if kinds.count("laser"):
            lasers = "one laser per design" if len(self.stages) > 1 else "one laser"
            inputs = f"{lasers}, {heaters} heaters, {kinds.count('pad')} pads"
        loss_db = max(budget.total_db for budget in self.budgets.values())
        die = "{:g} × {:g} µm".format(*self.size_um) + f", {len(tests)} test structures"
        return [
            ("Die", "; ".join([die, *self.notes])),
            ("Ports", f"{inputs}; {kinds.count('output')} outputs"),
            ("Loss", f"about {loss_db:.1f} dB from laser to detectors (estimated)"),
        ]


def export_chip(
    chip: Chip,
    path: PathLike,
    *,
    name: str = DEFAULT_NAME,
    inputs: Inputs | None = None,
    couplers: Couplers | None = None,
    packaging: Packaging | None = None,
    profile: Profile = "die",
    die_um: tuple[float, float] | None = None,
    test_structures: bool = True,
    coupler_gds: PathLike | None = None,
    coupler_cell: str | None = None,
    conventions: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Export:
    """Write a chip's die as GDS or OASIS, with its port map, netlist and hand-over sheet.

    Args:
        path: Ends in .gds or .oas. The other files go beside it.
        name: In the top cell's name, where CORNERSTONE wants the institution's, and in the
            labels of an openEBL die, which wants the designer's.
        inputs: By default "tunable", or "facet" on a platform that allows no heaters. With
            facets, a lattice has an input on every guide, in the order of `Chip.facet_guides`.
        couplers: The fibre couplers. By default "grating", or "edge" with facet inputs.
        packaging: "bonded" has one row of fibres, and pads along the opposite edge. "probed" has
            fibres on two sides, and pads beside the heaters. By default the first, if it fits.
        profile: "openebl" draws single-input tests for that run; "array", the guides alone.
        die_um: Width and height. By default the foundry's design area, or else what is needed.
        test_structures: Whether to add a loopback, directional couplers, loss spirals, a
            splitter and a heater.
        coupler_gds, coupler_cell: A foundry's own fibre coupler, in place of the built-in one.
        conventions: Changes to the PDK, as in a recipe's [conventions] table.
        overwrite: Whether to replace files that are not an unedited export.

    Returns:
        The `files`, the die's `size_um`, its `ports`, its input `stage`, its loss `budgets` in dB,
        and all that `verify` measures.

    Raises:
        OverwriteError: If a file in the way is not an unedited export, and `overwrite` is not set.
        ValueError: If the die does not fit, with the size needed; or if its heaters would overheat.
        RejectedLayout: If the file that was written breaks a rule. It is not left at `path`.

    Example:
        >>> written = pq.export_chip(chip, "die.gds", name="MyInstitute")
        >>> written.top_cell, written.size_um
        ('Cell0_MyInstitute', (11470.0, 15450.0))
    """
    options = parse(DieOptions, _die_options(locals()), "export")
    return export_designs([Design(chip)], options, path, overwrite=overwrite)


def export_recipe(
    recipe: PathLike,
    path: PathLike,
    *,
    name: str | None = None,
    inputs: Inputs | None = None,
    couplers: Couplers | None = None,
    packaging: Packaging | None = None,
    profile: Profile | None = None,
    die_um: tuple[float, float] | None = None,
    test_structures: bool | None = None,
    coupler_gds: PathLike | None = None,
    coupler_cell: str | None = None,
    conventions: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Export:
    r"""Write the die that a TOML recipe describes: several chips, or several widths of one.

    The keywords are those of `export_chip`. Each one that is not None replaces the recipe's.

    Returns:
        As `export_chip`, with one of the `stages` for each array's cell.

    Example:
        >>> from pathlib import Path
        >>> text = '[[design]]\nchip = "chip.json"\nwidth_bias_nm = [0, 10]'
        >>> _ = Path("die.toml").write_text(text)
        >>> list(pq.export_recipe("die.toml", "die.gds", test_structures=False).stages)
        ['array', 'array_chip_p10nm']
    """
    changes = _die_options(locals())
    designs, options = read_recipe(recipe)
    return export_designs(designs, options.replace(**changes), path, overwrite=overwrite)


def _die_options(arguments: Mapping[str, object]) -> dict[str, object]:
    """Those of a function's arguments that are given, and say how a die is drawn."""
    options = {name: arguments[name] for name in DieOptions.model_fields}
    return {name: value for name, value in options.items() if value is not None}


def export_designs(
    designs: Sequence[Design], options: DieOptions, path: PathLike, *, overwrite: bool = False
) -> Export:
    """Draw, write, read back and check; the files appear together or not at all."""
    path = Path(path)
    if path.suffix.lower() not in GDS_SUFFIXES + OASIS_SUFFIXES:
        raise ValueError(f"{path} must end in .gds or .oas")
    if options.coupler_gds and options.coupler_gds.resolve() == path.resolve():
        raise ValueError(f"{path} holds the imported coupler, and would be lost; give another name")
    pdk = PDK.of(designs[0].chip.platform, options.conventions)
    die = draw_die(pdk, designs, options)
    stages = {c.design.array: c.stage for c in die.circuits if c.stage}
    budgets = {circuit.device: circuit.budget for circuit in die.circuits}
    notes = [*die.notes, *shortened_names(options, designs)] if die.circuits else []
    sheet = handover_sheet(pdk, die, notes) if die.circuits else ()

    outputs = Outputs("export", overwrite)
    drawn = [design.drawn for design in designs]
    outdated = outdated_by_export(path, is_die=bool(die.circuits), chips=drawn)
    with outputs.folder(path.parent) as folder:
        staged = Sidecars(folder / path.name)
        write_cells(die.top, staged.layout, die.foreign)
        if path.suffix.lower() in OASIS_SUFFIXES:  # gdstk cannot put a foreign cell into OASIS
            write_layout(read_layout(staged.layout), staged.layout, "OASIS")
        found = check_file(pdk, designs, staged.layout, die.ports, stages, die.netlists)
        if not found.passed:
            staged.layout.replace(staged.rejected)
            write_markers(staged.markers, found.findings, die.top.name)
        elif die.circuits:
            write_ports(staged.ports, die.ports)
            write_budgets(staged.losses, budgets)
            write_netlists(staged.netlist, die.netlists)
            write_handover(staged.handover, sheet)
            write_layer_properties(staged.layer_properties, pdk.layers)
            for array, stage in stages.items():
                stage.save(staged.stage(array))
        elif not Sidecars(path).may_serve_a_die():
            write_ports(staged.ports, array_ports(designs[0]))
        beside = sorted(
            path.parent / file.name for file in folder.iterdir() if file != staged.layout
        )
    if not found.passed:
        final, shown = Sidecars(path), list(found.violations[:_MOST_IN_A_MESSAGE])
        if more := len(found.violations) - len(shown):
            shown.append(f"and {more} more")
        raise RejectedLayout(
            f"{path.name} was not written: {'; '.join(shown)}. "
            f"Open {final.rejected.name} with the markers {final.markers.name} in KLayout",
            found.violations,
        )
    outputs.remove(set(outdated) - set(beside))
    return Export(
        **vars(found),
        files=(path, *beside),
        pdk=pdk,
        size_um=die.size_um,
        ports=die.ports or array_ports(designs[0]),
        stages=stages,
        budgets=budgets,
        netlists=die.netlists,
        handover=sheet,
        notes=notes,
    )


def default_stage(chip: Chip) -> InputStage:
    """The input stage that `export_chip` draws by default, without writing anything."""
    stage = draw_die(PDK.of(chip.platform), [Design(chip)], DieOptions()).circuits[0].stage
    assert stage is not None
    return stage
