"""What goes on a die: its options, its designs, and the TOML recipe that names both."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import as_designed, load_chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Record, parse, read_toml
from photonic_qcn.layout.conventions import Size
from photonic_qcn.layout.polygons import ARRAY_CELL, cell_name, safe_name

MAX_DESIGNS = 64  # a mistaken recipe is refused before minutes go into drawing it
MAX_BIAS_NM = 40  # as far as the platforms' tables reach
DEFAULT_NAME = "pqcn"
# Letters kept of each name. With what is put before them, cells keep to GDSII's 32.
_DIE_LETTERS, _DESIGN_LETTERS, _CLASS_LETTERS = 26, 12, 40

Inputs = Literal["tunable", "facet"]
Couplers = Literal["grating", "edge"]
Packaging = Literal["bonded", "probed"]
Profile = Literal["die", "openebl", "array"]


class DieOptions(Record):
    """How a die is drawn: the keywords of `export_chip`, and a recipe's top-level keys."""

    name: str = DEFAULT_NAME
    inputs: Inputs | None = None
    couplers: Couplers | None = None
    packaging: Packaging | None = None
    profile: Profile = "die"
    die_um: tuple[Size, Size] | None = None
    test_structures: bool = True
    coupler_gds: Path | None = None
    coupler_cell: str | None = None
    conventions: dict[str, object] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.coupler_gds is None) != (self.coupler_cell is None):
            raise ValueError("an imported coupler needs both its file and its cell's name")
        fixed = {
            "openebl": ("inputs", "couplers", "packaging", "die_um"),
            "array": ("inputs", "couplers", "packaging", "die_um", "coupler_gds"),
        }
        for option in fixed.get(self.profile, ()):
            if getattr(self, option) is not None:
                raise ValueError(f"{option} does not apply to the {self.profile} profile; drop it")
        return self

    @property
    def drawn_name(self) -> str:
        return safe_name(self.name, DEFAULT_NAME, _DIE_LETTERS)


@dataclass(frozen=True)
class Design:
    """One array on a die.

    Attributes:
        chip: As designed. A calibration belongs to one fabricated chip, so it is dropped.
        name: Starts its labels and ends its cells' names; empty if it is alone on the die.
        width_bias_nm: Added to the width of every guide in the array.
        given_name: What `name` was made from.
    """

    chip: Chip
    name: str = ""
    array: str = ARRAY_CELL
    width_bias_nm: float = 0.0
    given_name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "chip", as_designed(self.chip))

    @cached_property
    def drawn(self) -> Chip:
        """The chip with its bias."""
        if not self.width_bias_nm:
            return self.chip
        geometry = self.chip.geometry
        widths = geometry.widths_um + 1e-3 * self.width_bias_nm
        return self.chip.replace(geometry=geometry.replace(widths_um=widths))

    def label(self, *parts: str) -> str:
        return "_".join(filter(None, (self.name, *parts)))

    def class_of(self, guide: int) -> tuple[str, str]:
        """The class that an output counts towards most, as written and as a safe name."""
        weights = self.chip.readout[:, guide]
        if not weights.any():
            return "", ""
        label = self.chip.target.classes[number := int(weights.argmax())]
        return str(label), safe_name(label, f"class{number}", _CLASS_LETTERS)


def named_designs(variants: Sequence[tuple[str, Chip, float]]) -> list[Design]:
    """Designs from (name, chip, width bias). The first without a bias gets the cell `array`."""
    if not 1 <= len(variants) <= MAX_DESIGNS:
        raise ValueError(f"a die takes 1 to {MAX_DESIGNS} designs, got {len(variants)}")
    if any(chip.platform.process != variants[0][1].platform.process for _, chip, _ in variants):
        raise ValueError("the chips of one die must share a platform; design them on the same one")
    main = min(range(len(variants)), key=lambda index: variants[index][2] != 0)
    designs: list[Design] = []
    for index, (wanted, chip, bias) in enumerate(variants):
        suffix = f"-{'p' if bias > 0 else 'm'}{safe_name(f'{abs(bias):g}')}nm" if bias else ""
        name = stem = safe_name(wanted, "design", _DESIGN_LETTERS) + suffix
        taken, copy = {design.name.lower() for design in designs}, 1
        while name.lower() in taken:
            name = f"{stem}-{(copy := copy + 1)}"
        array = ARRAY_CELL if index == main else cell_name(ARRAY_CELL, name)
        shown, given = (name, wanted) if len(variants) > 1 else ("", "")
        designs.append(Design(chip, shown, array, width_bias_nm=bias, given_name=given))
    return designs


def shortened_names(options: DieOptions, designs: Sequence[Design]) -> list[str]:
    """A sentence for each name that the layout does not hold in full."""
    names = [(options.name, options.drawn_name)]
    for design in designs:
        names += [(design.given_name, safe_name(design.given_name, "design", _DESIGN_LETTERS))]
        names += map(design.class_of, range(design.chip.n_guides))
    return [
        f"the name {given!r} is {drawn} in the layout"
        for given, drawn in dict.fromkeys(names)
        if given and not drawn.replace("-", "").startswith(_letters(given))
    ]


def _letters(name: str) -> str:
    """A name without its accents and punctuation, which a layout drops with no loss."""
    return "".join(c for c in unicodedata.normalize("NFKD", name) if c.isalnum())


class _Entry(Record):
    chip: Path
    name: str | None = None
    width_bias_nm: Annotated[
        tuple[Annotated[float, Field(ge=-MAX_BIAS_NM, le=MAX_BIAS_NM)], ...], Field(min_length=1)
    ] = (0.0,)


class _Recipe(DieOptions):
    design: Annotated[list[_Entry], Field(min_length=1, max_length=MAX_DESIGNS)]


def read_recipe(path: PathLike) -> tuple[list[Design], DieOptions]:
    """A recipe's designs and options. The files that it names are found from its own folder."""
    recipe, folder, variants = read_toml(path, _Recipe), Path(path).parent, []
    for entry in recipe.design:
        source = folder / entry.chip
        chip = load_chip(source)
        name = entry.name or source.name.partition(".")[0]
        variants += [(name, chip, bias) for bias in entry.width_bias_nm]
    options = recipe.model_dump(exclude={"design"})
    if recipe.coupler_gds:
        options["coupler_gds"] = folder / recipe.coupler_gds
    return named_designs(variants), parse(DieOptions, options, path)
