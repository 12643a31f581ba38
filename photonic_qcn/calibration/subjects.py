"""The things that can be calibrated, and the model of each."""

from typing import Any

import numpy as np

from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.network import NetworkDevice
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.input_stage import as_designed
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Real


def subject_of(thing: Any) -> Chip | Network:
    """A chip as it was designed, a network, or the network of a fitted QCN."""
    if isinstance(thing, Chip):
        return as_designed(thing)
    network = getattr(thing, "network_", thing)
    if not isinstance(network, Network):
        raise ValueError(
            f"only a chip, a Network or a fitted QCN can be calibrated, "
            f"not {type(thing).__name__}; design a chip from it first"
        )
    return network


def port_counts(subject: Chip | Network) -> tuple[int, int]:
    """The numbers of inputs and outputs."""
    if isinstance(subject, Chip):
        return len(subject.input_guides), subject.n_guides
    return subject.n_inputs, subject.n_exits


def design_wavelength_um(subject: Chip | Network) -> float:
    """A network has no wavelength; 0 stands for it."""
    return subject.platform.process.wavelength_um if isinstance(subject, Chip) else 0.0


def device_for(
    subject: Chip | Network, wavelengths_um: Real, model_error: float | None = None
) -> ArrayDevice | NetworkDevice:
    if isinstance(subject, Chip):
        return ArrayDevice(subject, np.unique(wavelengths_um), model_error)
    return NetworkDevice(subject, model_error)
