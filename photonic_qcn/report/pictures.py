"""What models and chips show in a notebook."""

from photonic_qcn.chip.device import Chip
from photonic_qcn.models.network import Network
from photonic_qcn.report.canvas import image_bytes
from photonic_qcn.report.chip_plots import plot_array
from photonic_qcn.report.model_plots import plot_model
from photonic_qcn.solver.arrays import Real


def chip_png(chip: Chip) -> bytes:
    return image_bytes(plot_array(chip))


def model_png(loss_curve: Real | None, network: Network | None) -> bytes:
    return image_bytes(plot_model(loss_curve, network))
