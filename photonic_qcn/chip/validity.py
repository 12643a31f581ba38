"""Whether the coupling model holds on a process, and what to change where it does not."""

import numpy as np

from photonic_qcn.chip.process import Process

# Films of one material differ this much: nitride runs from 1.9 to 2.1 about its published 1.996.
_INDEX_TOLERANCE = 0.06


def require_consistent_materials(process: Process) -> None:
    """Refuse Sellmeier terms that describe another material than the index beside them."""
    for name, material in (("core", process.core), ("cladding", process.cladding)):
        if not material.sellmeier:
            continue
        with np.errstate(invalid="ignore"):
            found = material.dispersion(process.wavelength_um)
        if not abs(found / material.index - 1) <= _INDEX_TOLERANCE:
            raise ValueError(
                f"{name}.sellmeier gives n = {found:.2f} at {process.wavelength_um:g} µm, beside "
                f"{name}.index = {material.index:g}; write each term as [B, λ in µm]"
            )
