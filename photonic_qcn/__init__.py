"""Turn a trained quantum-transport classifier into a photonic chip.

States and tables have one row per sample. Lengths are in µm unless a name says otherwise.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from photonic_qcn.calibration.calibrator import calibrate as calibrate
    from photonic_qcn.calibration.diagnosis import FitError as FitError
    from photonic_qcn.calibration.probe_design import plan_probes as plan_probes
    from photonic_qcn.calibration.structures import fit_structures as fit_structures
    from photonic_qcn.chip.device import Chip as Chip
    from photonic_qcn.chip.sites import site_table as site_table
    from photonic_qcn.lab.spectra import read_sweep as read_sweep
    from photonic_qcn.lab.virtual import VirtualLab as VirtualLab
    from photonic_qcn.layout.checks.verification import verify as verify
    from photonic_qcn.layout.export import export_chip as export_chip
    from photonic_qcn.layout.export import export_recipe as export_recipe
    from photonic_qcn.models.datasets import load_dataset as load_dataset
    from photonic_qcn.models.iqc import IQCClassifier as IQCClassifier
    from photonic_qcn.models.network import Network as Network
    from photonic_qcn.models.qcn import QCNClassifier as QCNClassifier
    from photonic_qcn.models.qcn_hamiltonian import fit_effects as fit_effects
    from photonic_qcn.simulation.engines import blackbird_text as blackbird_text
    from photonic_qcn.simulation.engines import simulate as simulate
    from photonic_qcn.simulation.engines import strawberry_program as strawberry_program
    from photonic_qcn.simulation.margins import tolerance as tolerance
    from photonic_qcn.simulation.photons import Detector as Detector
    from photonic_qcn.simulation.photons import click_distribution as click_distribution
    from photonic_qcn.simulation.photons import coincidences as coincidences
    from photonic_qcn.simulation.photons import hong_ou_mandel as hong_ou_mandel
    from photonic_qcn.simulation.photons import photon_budget as photon_budget
    from photonic_qcn.simulation.photons import photon_distribution as photon_distribution
    from photonic_qcn.synthesis.designer import design as design
    from photonic_qcn.waveguides.platform import build_platform as build_platform
    from photonic_qcn.waveguides.platform import load_platform as load_platform
    from photonic_qcn.workflow import load as load
    from photonic_qcn.workflow import run as run

# Each name is imported on first use, so that the command line starts at once.
_HOMES = {
    "Chip": "chip.device",
    "Detector": "simulation.photons",
    "FitError": "calibration.diagnosis",
    "IQCClassifier": "models.iqc",
    "Network": "models.network",
    "QCNClassifier": "models.qcn",
    "VirtualLab": "lab.virtual",
    "blackbird_text": "simulation.engines",
    "build_platform": "waveguides.platform",
    "calibrate": "calibration.calibrator",
    "click_distribution": "simulation.photons",
    "coincidences": "simulation.photons",
    "design": "synthesis.designer",
    "export_chip": "layout.export",
    "export_recipe": "layout.export",
    "fit_effects": "models.qcn_hamiltonian",
    "fit_structures": "calibration.structures",
    "hong_ou_mandel": "simulation.photons",
    "load": "workflow",
    "load_dataset": "models.datasets",
    "load_platform": "waveguides.platform",
    "photon_budget": "simulation.photons",
    "photon_distribution": "simulation.photons",
    "plan_probes": "calibration.probe_design",
    "read_sweep": "lab.spectra",
    "run": "workflow",
    "simulate": "simulation.engines",
    "site_table": "chip.sites",
    "strawberry_program": "simulation.engines",
    "tolerance": "simulation.margins",
    "verify": "layout.checks.verification",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
