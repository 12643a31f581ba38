"""Turn a trained quantum-transport classifier into a photonic chip.

States and tables have one row per sample. Lengths are in µm unless a name says otherwise.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from photonic_qcn.chip.designer import design as design
    from photonic_qcn.chip.device import Chip as Chip
    from photonic_qcn.chip.platform import build_platform as build_platform
    from photonic_qcn.chip.platform import load_platform as load_platform
    from photonic_qcn.layout.verification import verify as verify
    from photonic_qcn.models.datasets import load_dataset as load_dataset
    from photonic_qcn.models.iqc import IQCClassifier as IQCClassifier
    from photonic_qcn.models.network import Network as Network
    from photonic_qcn.models.qcn import QCNClassifier as QCNClassifier
    from photonic_qcn.models.training import fit_effects as fit_effects
    from photonic_qcn.workflow import load as load
    from photonic_qcn.workflow import run as run

# Each name is imported on first use, so that the command line starts at once.
_HOMES = {
    "Chip": "chip.device",
    "IQCClassifier": "models.iqc",
    "Network": "models.network",
    "QCNClassifier": "models.qcn",
    "build_platform": "chip.platform",
    "design": "chip.designer",
    "fit_effects": "models.training",
    "load": "workflow",
    "load_dataset": "models.datasets",
    "load_platform": "chip.platform",
    "run": "workflow",
    "verify": "layout.verification",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
