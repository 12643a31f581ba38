"""A lattice: a closed row of sites, read by one detector each after a finite length."""

from typing import Protocol, Self, runtime_checkable

import numpy as np
from pydantic import PositiveFloat, model_validator

from photonic_qcn.files.documents import Array, Record
from photonic_qcn.solver.arrays import Complex, Real, class_effects
from photonic_qcn.solver.propagation import propagators
from photonic_qcn.waveguides.platform import Platform


class Lattice(Record):
    """Light enters on the input sites, evolves by T = exp(−iHℓ), and is summed class by class.

    Attributes:
        hamiltonian: (n, n) H in rad/µm, real, with the sites by rising y. Guides have K = β − H,
            where β is that of a lone guide of middle width, so neighbours' hoppings are negative.
        length_um: ℓ.
        input_sites: (L,) the site of each input.
        launch_phases_rad: (L,) the phase that is added to each input.
        site_classes: (n,) the number of the class that each site's light counts for.
    """

    hamiltonian: Array
    length_um: PositiveFloat
    input_sites: Array
    launch_phases_rad: Array
    site_classes: Array

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        matrix, inputs, classes = self.hamiltonian, self.input_sites, self.site_classes
        if classes.ndim != 1 or classes.dtype.kind != "i" or classes.min() < 0:
            raise ValueError("site_classes must be one class number for each site")
        size = self.n_sites
        if matrix.shape != (size, size) or np.iscomplexobj(matrix) or (matrix != matrix.T).any():
            raise ValueError(f"the hamiltonian must be real and symmetric, on the {size} sites")
        if inputs.dtype.kind != "i" or len(set(inputs.flat) & set(range(size))) != inputs.size:
            raise ValueError(f"input_sites must be different sites from 0 to {size - 1}")
        if not self.launch_phases_rad.shape == inputs.shape == (inputs.size,):
            raise ValueError("launch_phases_rad must hold one phase for each of the input_sites")
        return self

    def require_ports(self, n_inputs: int, n_classes: int) -> None:
        """Refuse a lattice that is not one for so many inputs and classes."""
        if len(self.input_sites) != n_inputs or set(self.site_classes) != set(range(n_classes)):
            raise ValueError(
                f"the lattice needs {n_inputs} inputs, and sites of {n_classes} classes"
            )

    @property
    def n_sites(self) -> int:
        return len(self.site_classes)

    @property
    def mean_hopping(self) -> float:
        """Mean magnitude of the hoppings between neighbours, in rad/µm."""
        return float(np.abs(self.hamiltonian.diagonal(1)).mean())

    @property
    def readout(self) -> Real:
        """(C, n) one where a site belongs to a class, and zero elsewhere."""
        return np.eye(self.site_classes.max() + 1)[:, self.site_classes]

    def transfer_matrix(self) -> Complex:
        """(n, n) T[out, in] = exp(−iHℓ)."""
        return propagators(self.hamiltonian, self.length_um)

    def columns(self) -> Complex:
        """(n, L) the amplitudes at the end for light in each input, with its launch phase."""
        return self.transfer_matrix()[:, self.input_sites] * np.exp(1j * self.launch_phases_rad)

    def effects(self) -> Complex:
        """(C, L, L) matrices E_r: the share ψ†E_rψ of a state's light ends in class r."""
        return class_effects(self.columns(), self.readout)


@runtime_checkable
class LatticeModel(Protocol):
    """A fitted `LatticeClassifier`, known by its attributes so as not to import scikit-learn."""

    lattice_: Lattice
    platform_: Platform
