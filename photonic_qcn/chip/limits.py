"""Whether an array keeps to the bounds within which the coupling model holds."""

import numpy as np

from photonic_qcn.chip.geometry import Slices
from photonic_qcn.chip.process import GRID_UM, ArrayBounds

_SNAP_UM = 1.5 * GRID_UM  # how far the grid can move a width or a gap
_END_SLOPE = 0.01


def breaches(slices: Slices, bounds: ArrayBounds) -> list[str]:
    """One sentence for each bound that is broken, naming the worst place."""
    widths, gaps, ends = slices.widths_um, slices.gaps_um, [0, -1]
    radii = 1 / np.maximum(np.abs(slices.curvatures_per_um), 1e-12)
    at_ends = np.isin(np.arange(len(widths)), [0, len(widths) - 1])[:, None]
    checks = (
        ("width", widths, bounds.min_width_um, _SNAP_UM, 1),
        ("width", widths, bounds.max_width_um, _SNAP_UM, -1),
        ("gap", gaps, bounds.min_gap_um, _SNAP_UM, 1),
        ("end gap", np.where(at_ends, gaps, np.inf), bounds.end_gap_um, _SNAP_UM, 1),
        ("bend radius", radii, bounds.min_radius_um, 0, 1),
    )
    found = []
    for name, values, limit, slack, sign in checks:
        z, guide = np.unravel_index(np.argmin(sign * values), values.shape)
        if sign * (values[z, guide] - limit) < -slack:
            found.append(
                f"{name} of {values[z, guide]:.3f} µm at guide {guide}, "
                f"x = {slices.z_um[z]:.1f} µm, is {'below' if sign > 0 else 'above'} "
                f"the array's limit of {limit:g} µm"
            )
    if np.abs(slices.slopes[ends]).max() > _END_SLOPE:
        found.append("the guides do not start and end parallel to x")
    return found
