"""A platform's TOML file, which may hold only a stack, and the defaults for what it leaves out."""

from pathlib import Path

from pydantic import Field, NonNegativeFloat, PositiveFloat

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Fields, Record, parse
from photonic_qcn.waveguides.process import (
    ArrayBounds,
    Bias,
    CrossSection,
    Layer,
    PartialBounds,
    Process,
    Rules,
    Variation,
)
from photonic_qcn.waveguides.tables import Tables, core_index_margin

_BAND = 1 / 31  # on either side of the wavelength: 1.50 to 1.60 µm at 1.55
_LOSS_DB_PER_CM = 3.0  # the worst of thirteen runs of SiEPIC's silicon
_LEAST_FEATURE_UM = 0.25  # CORNERSTONE's deep-UV lithography; an electron beam does better


class PartialRules(Record):
    """Some of the keys of `Rules`."""

    min_width_um: PositiveFloat = _LEAST_FEATURE_UM
    min_space_um: PositiveFloat = _LEAST_FEATURE_UM
    min_radius_um: PositiveFloat | None = None
    guide_width_um: PositiveFloat | None = None


def _default_band(fields: Fields) -> tuple[float, float]:
    wavelength_um = fields.get("wavelength_um", 1.0)  # without one, the file is refused anyway
    return round(wavelength_um * (1 - _BAND), 3), round(wavelength_um * (1 + _BAND), 3)


class PlatformFile(CrossSection):
    """What a user wrote. The keys are those of `Process`."""

    wavelength_range_um: tuple[PositiveFloat, PositiveFloat] = Field(default_factory=_default_band)
    name: str = ""
    description: str = ""
    foundry: str = ""
    loss_db_per_cm: NonNegativeFloat = _LOSS_DB_PER_CM
    array: PartialBounds = PartialBounds()
    rules: PartialRules = PartialRules()
    layers: dict[str, Layer] | None = None
    variation: Variation | None = None
    bias: Bias = Bias()

    def process(self, array: ArrayBounds, path: PathLike) -> Process:
        """The whole process, with these bounds and the defaults."""
        rules = Rules(
            min_width_um=self.rules.min_width_um,
            min_space_um=self.rules.min_space_um,
            min_radius_um=self.rules.min_radius_um or array.min_radius_um,
            guide_width_um=self.rules.guide_width_um or array.max_width_um,
        )
        completed = {
            "name": self.name or Path(path).stem,
            "array": array,
            "rules": rules,
            "layers": self._default_layers if self.layers is None else self.layers,
            "variation": self.variation or self._default_variation,
        }
        return parse(Process, dict(self) | completed, path)

    @property
    def gives_every_bound(self) -> bool:
        return all(value is not None for _, value in self.array)

    def bounds(self, chosen: PartialBounds, path: PathLike) -> ArrayBounds:
        """The file's own bounds, and those that a build chose where it has none."""
        return parse(ArrayBounds, dict(self._over(chosen)), f"{path}: array")

    def can_use(self, tables: Tables) -> bool:
        """Whether the tables fit the file, and give it the bounds it lacks within its rules."""
        least = {
            "min_width_um": self.rules.min_width_um,
            "min_gap_um": self.rules.min_space_um,
            "min_radius_um": self.rules.min_radius_um or 0.0,
        }
        borrowed = {key: dict(tables.array)[key] for key, value in self.array if value is None}
        return tables.made_for(self, self._over(tables.array)) and all(
            value is not None and value >= least.get(key, 0.0) for key, value in borrowed.items()
        )

    def assumptions(self) -> dict[str, str]:
        """By key, what stands in for each thing that the file leaves out, the array apart."""
        low_um, high_um = self.wavelength_range_um
        drawn = ", ".join(f"{name} on {a}/{b}" for name, (a, b) in self._default_layers.items())
        defaults = {
            "wavelength_range_um": f"{low_um:g} to {high_um:g} µm",
            "loss_db_per_cm": f"{_LOSS_DB_PER_CM:g}",
            "layers": f"{drawn}; without heater and metal layers, dies get facet inputs",
            "variation": self._default_variation.describe(),
        }
        rules = {
            "min_width_um": f"{_LEAST_FEATURE_UM:g}, as in deep-UV lithography",
            "min_space_um": f"{_LEAST_FEATURE_UM:g}, as in deep-UV lithography",
            "min_radius_um": "the array's",
            "guide_width_um": "the array's widest",
        }
        found = {key: text for key, text in defaults.items() if key not in self.model_fields_set}
        for key, text in rules.items():
            if key not in self.rules.model_fields_set:
                found[f"rules.{key}"] = text
        for name, material in self.materials.items():
            if material.index > 1 and not material.sellmeier:
                found[f"{name}.sellmeier"] = "none, so its index is the same at every wavelength"
            if material.index > 1 and "thermo_optic_per_k" not in material.model_fields_set:
                found[f"{name}.thermo_optic_per_k"] = "0, so warming does not change its index"
        return found

    def _over(self, chosen: PartialBounds) -> PartialBounds:
        return chosen.replace(**self.array.model_dump(exclude_none=True))

    @property
    def _default_layers(self) -> dict[str, Layer]:
        return {"waveguide": (1, 0), "slab": (2, 0)} if self.slab_um else {"waveguide": (1, 0)}

    @property
    def _default_variation(self) -> Variation:
        return Variation(
            width_nm=5.0,
            thickness_nm=5.0,
            core_index=float(f"{core_index_margin(self) / 10:.2g}"),
            mismatch_nm=3.0,
            correlation_um=4500.0,
            source="All assumed, as for sin300.",
        )
