"""Writing a die and the files that go beside it, but only a die that passes its checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import InputStage, load_chip, load_stage
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import parse
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.layout.cells.circuit import Budget, write_budgets
from photonic_qcn.layout.cells.floorplan import Die, draw_die
from photonic_qcn.layout.checks.drc import write_layer_properties, write_markers
from photonic_qcn.layout.checks.reader import read_layout
from photonic_qcn.layout.checks.verification import Verification, check_file
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.gds_files import write_layout
from photonic_qcn.layout.polygons import ARRAY_CELL, array_cell, write_cells
from photonic_qcn.layout.ports import (
    GDS_SUFFIXES,
    OASIS_SUFFIXES,
    Port,
    Sidecars,
    outdated_by_export,
    write_ports,
)
from photonic_qcn.layout.recipe import Design, DieOptions, read_recipe

ESTIMATES_NOTE = (
    "The built-in fibre couplers, the heaters' efficiency and the losses are estimates that no "
    "fabricated chip has confirmed."
)
_MOST_IN_A_MESSAGE = 5

_DEFAULT = "the default die"


class RejectedLayout(ValueError):
    """A layout broke a rule. It and its markers are left beside the name that was asked for."""

    def __init__(self, message: str, violations: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.violations = violations


@dataclass(frozen=True, kw_only=True)
class Export(Verification):
    """A die that was written, and what its checks measured.

    Attributes:
        files: The layout, then what was written beside it.
        size_um: None for a bare array.
        stages: The input stage of each array cell that has one.
        budgets: The loss budget of each device.
    """

    files: tuple[Path, ...]
    pdk: PDK
    size_um: tuple[float, float] | None
    ports: Sequence[Port]
    stages: Mapping[str, InputStage]
    budgets: Mapping[str, Budget]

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
        tests = {port.device for port in self.ports if port.port}
        heaters = sum(len(stage.heaters) for stage in self.stages.values())
        inputs = f"{kinds.count('input')} fibre or facet inputs"
        if kinds.count("laser"):
            lasers = "one laser" + " per design" * (len(self.stages) > 1)
            inputs = f"{lasers}, {heaters} heaters, {kinds.count('pad')} pads"
        loss_db = max(budget.total_db for budget in self.budgets.values())
        die = "{:g} × {:g} µm".format(*self.size_um) + f", {len(tests)} test structures"
        if self.stages and not self.pdk.has_heaters:
            die += "; facet inputs, as the platform lacks a heater or a metal layer"
        return [
            ("Die", die),
            ("Ports", f"{inputs}; {kinds.count('output')} outputs"),
            ("Loss", f"about {loss_db:.1f} dB from laser to detectors (estimated)"),
        ]


def export_chip(chip: Chip, path: PathLike, *, overwrite: bool = False, **options: Any) -> Export:
    """Write a chip's die as GDS or OASIS, with its port map, loss budget and input stage.

    The options are the fields of `DieOptions`, such as inputs="facet" or profile="array".

    Raises:
        OverwriteError: If a file in the way is not an unedited export, and `overwrite` is not set.
        ValueError: If the die does not fit; it gives the size needed.
        RejectedLayout: If the file that was written breaks a rule. It is not left at `path`.
    """
    return export_designs(
        [Design(chip)], parse(DieOptions, options, "export"), path, overwrite=overwrite
    )


def export_recipe(
    recipe: PathLike, path: PathLike, *, overwrite: bool = False, **changes: Any
) -> Export:
    """Write the die that a recipe file describes; `changes` replace its options."""
    designs, options = read_recipe(recipe)
    return export_designs(designs, options.replace(**changes), path, overwrite=overwrite)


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
    die = _bare(pdk, designs) if options.profile == "array" else draw_die(pdk, designs, options)
    stages = {c.design.array: c.stage for c in die.circuits if c.stage}
    budgets = {circuit.device: circuit.budget for circuit in die.circuits}

    final = Sidecars(path)
    outputs, outdated = (
        Outputs("export", overwrite),
        outdated_by_export(path, is_die=bool(die.circuits)),
    )
    with outputs.folder(path.parent) as folder:
        staged = Sidecars(folder / path.name)
        _write_layout(die, staged.layout)
        found = check_file(pdk, designs, staged.layout, die.ports, stages)
        if not found.passed:
            staged.layout.replace(staged.rejected)
            write_markers(staged.markers, found.findings, die.top.name)
        elif die.circuits:
            write_ports(staged.ports, die.ports)
            write_budgets(staged.losses, budgets)
            write_layer_properties(staged.layer_properties, pdk.layers)
            for array, stage in stages.items():
                stage.save(staged.stage(array))
        beside = sorted(
            path.parent / file.name for file in folder.iterdir() if file != staged.layout
        )
    if not found.passed:
        shown, count = found.violations[:_MOST_IN_A_MESSAGE], len(found.violations)
        more = f"; and {count - len(shown)} more" * (count > len(shown))
        raise RejectedLayout(
            f"{path.name} was not written: {'; '.join(shown)}{more}. "
            f"Open {final.rejected.name} with the markers {final.markers.name} in KLayout",
            found.violations,
        )
    outputs.remove(set(outdated) - set(beside))
    return Export(
        **vars(found),
        files=(path, *beside),
        pdk=pdk,
        size_um=die.size_um if die.circuits else None,
        ports=die.ports,
        stages=stages,
        budgets=budgets,
    )


def default_stage(chip: Chip, **options: Any) -> InputStage:
    """The input stage that `export_chip` draws with these options, without writing anything."""
    chosen = parse(DieOptions, options, "export")
    pdk = PDK.of(chip.platform, chosen.conventions)
    if chosen.profile != "die":
        raise ValueError(f"the {chosen.profile} profile has no input stage")
    stage = draw_die(pdk, [Design(chip)], chosen).circuits[0].stage
    assert stage is not None
    return stage


def _bare(pdk: PDK, designs: Sequence[Design]) -> Die:
    if len(designs) > 1:
        raise ValueError("the array profile writes one array; give one design")
    return Die(array_cell(designs[0].drawn.walls, pdk.guide_layer), (0, 0), (), (), ())


def _write_layout(die: Die, path: Path) -> None:
    write_cells(die.top, path, die.foreign)
    if path.suffix.lower() in OASIS_SUFFIXES:  # gdstk cannot put a foreign cell's bytes into OASIS
        write_layout(read_layout(path), path, "OASIS")


def chip_and_stage(chip_file: Path, stage_file: Path | None) -> tuple[Chip, InputStage, str]:
    """A chip; the stage given, beside it, or of the default die; and where that came from."""
    chip = load_chip(chip_file)
    path = stage_file or Sidecars(chip_file).stage()
    if stage_file or path.is_file():
        return chip, load_stage(path, chip), str(path)
    return chip, _default(chip), _DEFAULT


def drawn_stage(chip: Chip, chip_file: Path) -> InputStage:
    """The stage beside a chip if it is as drawn, or else the default die's."""
    path = Sidecars(chip_file).stage()
    if path.is_file() and not (stage := load_stage(path, chip)).calibrated:
        return stage
    return _default(chip)


def stage_for_settings(chip: Chip, stage: InputStage, origin: str, *, probes: bool) -> InputStage:
    """The stage that sets this chip's inputs, so that no phase is corrected twice or never.

    A chip's calibration runs from the lab's settings. With heaters those are the states that the
    fitted stage prepares. With facets they are the light launched, so it takes in the routes.
    """
    if stage.heaters:
        if chip.as_built and not stage.calibrated:
            raise ValueError(
                f"the chip is calibrated and the heaters of {origin} are not; give as --stage the "
                "file that `pqcn heaters fit` wrote or, for a facet die, the one from `pqcn export`"
            )
        return stage
    # Single inputs measure no phases, and leave the gains real.
    gains = chip.as_built.input_gains if chip.as_built else None
    phased = gains is not None and (gains.size == 1 or bool(gains.imag.any()))
    if probes or phased:
        return stage.replace(offsets_rad=0 * stage.offsets_rad, calibrated=phased)
    return stage


def _default(chip: Chip) -> InputStage:

    return default_stage(chip)
