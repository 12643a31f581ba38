"""Which forward model describes a chip, and which a network."""

import numpy as np

from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.network import NetworkDevice
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import as_designed
from photonic_qcn.models.measurement import Model, network_in
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Real


def designed(model: Model | Chip) -> Chip | Network:
    """Where a fit starts: a chip without any earlier calibration, or a network."""
    if isinstance(model, Chip):
        return as_designed(model)
    if (network := network_in(model)) is not None:
        return network
    raise ValueError(
        "only a chip, a Network or a fitted QCN can be calibrated, "
        f"not {type(model).__name__}; design a chip from it first"
    )


def port_counts(design: Chip | Network) -> tuple[int, int]:
    """The numbers of inputs and outputs."""
    if isinstance(design, Chip):
        return len(design.input_guides), design.n_guides
    return design.n_inputs, design.n_exits


def device_for(
    design: Chip | Network,
    wavelengths_um: Real,
    model_error: float | None = None,
    *,
    every_facet: bool = False,
    planning: bool = False,
) -> ArrayDevice | NetworkDevice:
    if isinstance(design, Chip):
        bands = np.unique(wavelengths_um)
        return ArrayDevice(design, bands, model_error, every_facet=every_facet, planning=planning)
    return NetworkDevice(design, model_error)
