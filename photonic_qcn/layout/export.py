"""Writing a chip's layout, but only one that passes its checks."""

from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike, staged_file
from photonic_qcn.layout.polygons import array_cell, write_cells
from photonic_qcn.layout.verification import Verification, verify


def export_chip(chip: Chip, path: PathLike) -> Verification:
    """Write the GDS, read it back and verify it. A file that fails is not left at `path`."""
    with staged_file(path) as scratch:
        write_cells(array_cell(chip.walls, chip.platform.process.layers["waveguide"]), scratch)
        verification = verify(chip, scratch)
        if not verification.passed:
            raise ValueError(f"{path} was not written: {'; '.join(verification.violations)}")
    return verification
