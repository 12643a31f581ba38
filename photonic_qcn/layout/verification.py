"""Checking that a written file is the chip: its rules, and the light through its polygons."""

from dataclasses import dataclass

import klayout.db as kdb
import numpy as np

from photonic_qcn.chip.coupling import CouplingModel
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.limits import breaches
from photonic_qcn.chip.process import Rules
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.polygons import ARRAY_CELL
from photonic_qcn.layout.reading import NotAnArray, merged_shapes, read_layout, read_walls
from photonic_qcn.solver.arrays import Complex

SHARED_MODEL_NOTE = (
    "The transfer matrix is recomputed from the polygons with the designer's own coupling model, "
    "so this checks the drawing and not that model."
)
LARGEST_POWER_ERROR = 0.002


@dataclass(frozen=True)
class Verification:
    """What was found in a file's `array` cell. The figures are None if it holds no usable array.

    Attributes:
        transfer_matrix: (N, N), from the polygons.
        power_error: The most that any state's class power differs from the designed chip's.
    """

    violations: tuple[str, ...]
    transfer_matrix: Complex | None = None
    power_error: float | None = None
    min_width_um: float | None = None
    min_gap_um: float | None = None
    min_radius_um: float | None = None

    @property
    def passed(self) -> bool:
        return not self.violations

    def describe(self) -> str:
        return (
            f"least width {self.min_width_um:.3f} µm, gap {self.min_gap_um:.3f} µm, "
            f"radius {self.min_radius_um:.0f} µm"
        )


def verify(chip: Chip, path: PathLike, cell: str = ARRAY_CELL) -> Verification:
    """Reread a layout, check width, spacing and bend radius, and simulate the polygons found."""
    process, layout = chip.platform.process, read_layout(path)
    region = merged_shapes(layout, cell, process.layers["waveguide"])
    violations = _foundry_violations(region, layout.dbu, process.rules)
    try:
        slices = read_walls(region, layout.dbu, process.array.vertex_pitch_um).slices()
    except NotAnArray as fault:
        return Verification((*violations, str(fault)))
    if (found := slices.widths_um.shape[1]) != chip.n_guides:
        return Verification(
            (*violations, f"the file has {found} guides and the chip {chip.n_guides}")
        )

    violations += breaches(slices, process.array)
    extremes = {
        "min_width_um": float(slices.widths_um.min()),
        "min_gap_um": float(slices.gaps_um.min()),
        "min_radius_um": float(1 / max(np.abs(slices.curvatures_per_um).max(), 1e-9)),
    }
    try:
        transfer = CouplingModel(chip.platform).transfer_matrices(slices)[0]
    except ValueError as outside_tables:
        return Verification((*violations, str(outside_tables)), None, None, **extremes)

    designed = chip.replace(as_built=None) if chip.as_built else chip
    error = float(np.abs(np.linalg.eigvalsh(designed.effects(transfer) - designed.effects())).max())
    if error > LARGEST_POWER_ERROR * np.abs(chip.readout).max():
        violations.append(f"the polygons move class powers by up to {error:.3f} from the chip's")
    return Verification(tuple(violations), transfer, error, **extremes)


def _foundry_violations(region: kdb.Region, dbu_um: float, rules: Rules) -> list[str]:
    found = []
    for name, check, limit_um in (
        ("width", region.width_check, rules.min_width_um),
        ("spacing", region.space_check, rules.min_space_um),
    ):
        if not (pairs := check(round(limit_um / dbu_um))).is_empty():
            where = next(pairs.each()).bbox().to_dtype(dbu_um).center()
            found.append(
                f"{name} is below the foundry's {limit_um:g} µm in {pairs.count()} places, "
                f"such as ({where.x:.2f}, {where.y:.2f}) µm"
            )
    return found
