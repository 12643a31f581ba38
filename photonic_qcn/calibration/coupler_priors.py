"""A fitted coupler sweep as a prior on a chip's shared width and thickness."""

import numpy as np

from photonic_qcn.calibration.array_device import ArrayDevice
from photonic_qcn.calibration.bench import Hints
from photonic_qcn.calibration.structures import Structures
from photonic_qcn.chip.coupling import Builds, CouplingModel
from photonic_qcn.chip.geometry import Slices, centres_from_gaps

_TABLE_ERROR = 0.01  # of κ, between the tables and a coupler elsewhere on the die
_NUDGE_NM = 0.1


def coupler_hints(structures: Structures, device: ArrayDevice) -> tuple[Hints, list[str]]:
    """What each coupler sweep says of the shared width and thickness, and a note on each."""
    platform, size = device.chip.platform, 2 * device.n_outputs + 1
    rows, values, notes = [], [], []
    for fit in structures.couplers:
        if not fit.gap_um:
            notes.append("The coupler sweep is not used as a prior: the manifest gives no gap_um.")
            continue
        name = f"The coupler sweep at a gap of {fit.gap_um:g} µm"
        widths = np.full((1, 2), fit.width_um or platform.process.rules.guide_width_um)
        pair = Slices(
            1.0, widths, centres_from_gaps(widths, np.array([[fit.gap_um]])), 0 * widths, 0 * widths
        )
        # As drawn, then wider, then thicker.
        builds = Builds(
            _NUDGE_NM * np.array([0, 1, 0])[:, None, None],
            0.0,
            _NUDGE_NM * np.array([0, 0, 1]),
            fit.wavelength_um,
        )
        try:
            platform.coverage.gap.require(fit.gap_um)
            logs = np.log(CouplingModel(platform, builds).bands(pair).couplings[:, 0, 0, 0].real)
        except ValueError as error:
            notes.append(f"{name} is not used as a prior: {str(error).split(';')[0]}.")
            continue
        slopes, miss = (logs[1:] - logs[0]) / _NUDGE_NM, np.log(fit.coupling_per_um) - logs[0]
        spread = np.hypot(fit.coupling_error / fit.coupling_per_um, _TABLE_ERROR)
        reach = np.abs(slopes) @ [device.priors[part].widest for part in ("width", "thickness")]
        if abs(miss) > reach + 3 * spread:
            raise ValueError(
                f"the couplers at a gap of {fit.gap_um:g} µm give {fit.coupling_per_um:.3g} rad/µm "
                f"and the platform {np.exp(logs[0]):.3g}, which no bias explains; check their "
                "gap_um and width_um, and that they are from this chip's die"
            )
        rows.append(np.r_[slopes, np.zeros(size - 2)] / spread)
        values.append(miss / spread)
        notes.append(
            f"{name} is used as a prior: its coupling is {np.expm1(miss):+.1%} from the design's."
        )
    return Hints(np.reshape(rows, (-1, size)), np.array(values)), notes
