"""A chip: a drawn array, its ports, and the model that it stands for."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from photonic_qcn import lazy
from photonic_qcn.chip.as_built import AsBuilt
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, Record, write_document
from photonic_qcn.files.table import write_table
from photonic_qcn.models.encoding import Encoding
from photonic_qcn.models.lattice import Lattice
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.models.network import NetworkRecord
from photonic_qcn.solver.arrays import (
    Complex,
    Integers,
    Numbers,
    Real,
    class_effects,
    expectations,
    normalised,
)
from photonic_qcn.solver.compiling import has_started
from photonic_qcn.waveguides.coupling import (
    AS_DRAWN,
    CouplingModel,
    ProcessDeviations,
    needs_compiling,
)
from photonic_qcn.waveguides.geometry import Geometry, Slices, Walls
from photonic_qcn.waveguides.platform import Platform

if TYPE_CHECKING:
    from photonic_qcn.interop.gdsfactory_cell import ArrayComponent
    from photonic_qcn.interop.sax_models import SDict


class SiteMap(Record):
    """Where a direct chip holds its network.

    Attributes:
        guides: (n,) the guide of each site. The other guides are the drains.
        unit_per_um: One unit of H in rad/µm: in the straight part, K ≈ β − unit · H, up to the
            hoppings' signs.
        straight_um: The z at which the straight part starts and ends.
    """

    network: NetworkRecord
    guides: Array
    unit_per_um: float
    straight_um: tuple[float, float]


class DrawnLattice(Lattice):
    """The trained lattice, and how its chip holds it. Site i is guide i.

    The chip's transfer matrix is diag(e^{i·exit}) · exp(−iHℓ) · diag(e^{i·entry}).

    Attributes:
        straight_um: The z at which the straight part starts and ends. There K = β − H, term by
            term. It is shorter than ℓ, and the fans do the rest of the evolution.
        entry_phases_rad: (n,) what the fan-in adds. The chip's `input_matrix` takes it back.
        exit_phases_rad: (n,) what the fan-out adds, which no detector sees.
        port_error: The most by which the drawn walls miss an element of |exp(−iHℓ)|².
    """

    straight_um: tuple[float, float]
    entry_phases_rad: Array
    exit_phases_rad: Array
    port_error: float


class Match(Record):
    """How the chip stands for its model: its effects are about scale · E_r + offset.

    Attributes:
        matched: "effects" holds for every state, and "powers" for rows like those it was designed
            with. "sites" is one guide per site: a lattice, or the direct mapping.
        residual: Root-mean-square error of the class powers on states left out of the fit.
        agreement: Share of those states that get the model's label. For "powers" they simulate
            new rows, so this is the share to expect on rows that the model has not seen.
        row_agreement: The same share of the rows that it was designed with, if any.
        tuned_for_yield: Whether exactness was then traded for tolerance of fabrication error.
    """

    matched: Literal["effects", "powers", "sites"]
    scale: float
    offset: Array
    residual: float
    agreement: float
    row_agreement: float | None = None
    tuned_for_yield: bool = False

    def describe(self) -> str:
        what = {
            "effects": "the model's effects, for every state",
            "powers": "the model's class powers, on rows like the training rows",
            "sites": "the network itself, one guide per site",
        }
        on_states = percent_rounded_down(self.agreement)
        text = f"{what[self.matched]}; its label on {on_states} of new simulated states"
        if self.row_agreement is None:
            return text
        tuning = "tuned" if self.tuned_for_yield else "not tuned"
        on_rows = percent_rounded_down(self.row_agreement)
        return f"{text} and {on_rows} of the rows; {tuning} for yield"


@dataclass(frozen=True)
class Profile:
    """An array along z, at the middles of Z slices.

    Attributes:
        beta_per_um: (Z, N) propagation constants along z, in rad/µm.
        coupling_per_um: (Z, N − 1) complex K[i, i + 1]; its phase comes from the guides' tilt.
        next_coupling_per_um: (Z, N − 2) complex K[i, i + 2].
    """

    z_um: Real
    widths_um: Real
    gaps_um: Real
    beta_per_um: Real
    coupling_per_um: Complex
    next_coupling_per_um: Complex

    def write_csv(self, path: PathLike) -> None:
        """One row per slice, with units in the column names."""
        groups = {
            "beta_{0}_rad_per_um": self.beta_per_um,
            "kappa_{0}_{1}_rad_per_um": np.abs(self.coupling_per_um),
            "kappa_{0}_{1}_phase_rad": np.angle(self.coupling_per_um),
            "kappa_{0}_{2}_rad_per_um": np.abs(self.next_coupling_per_um),
            "kappa_{0}_{2}_phase_rad": np.angle(self.next_coupling_per_um),
            "width_{0}_um": self.widths_um,
            "gap_{0}_{1}_um": self.gaps_um,
        }
        columns = {
            name.format(i, i + 1, i + 2): column
            for name, values in groups.items()
            for i, column in enumerate(values.T)
        }
        write_table(path, {"z_um": self.z_um} | columns)


class Chip(Record):
    """N coupled guides that classify the light launched into L of them.

    Attributes:
        target: The model that it was designed from.
        input_guides: (L,) the guide of each input.
        input_matrix: (L, L) applied to each encoded state before launch. It is the identity
            unless hopping signs or a calibration are folded in.
        readout: (C, N) weights on the output powers; the class with the largest sum wins.
        as_built: Set by calibration. The chip then predicts the fabricated device from lab port
            to lab port, and still draws the designed geometry.
        sites: Set by the direct mapping: the network, and the guide of each of its sites.
        lattice: Set for a `LatticeClassifier`: its Hamiltonian and length. Site i is guide i.
        match: How closely it stands for the model.
        geometry: The guides' widths and centres along z, in µm.
        platform: The stack, its rules and its coupling tables.

    Example:
        >>> chip.launch(X).shape == (len(X), chip.n_guides)
        True
        >>> powers = np.abs(chip.launch(X) @ chip.transfer_matrix().T) ** 2
        >>> np.allclose(powers @ chip.readout.T, chip.class_powers(X))
        True
    """

    match: Match
    input_guides: Array
    input_matrix: Array
    readout: Array
    as_built: AsBuilt | None = None
    sites: SiteMap | None = None
    lattice: DrawnLattice | None = None
    target: Measurement
    geometry: Geometry
    platform: Platform
    _source: Path | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        guides, inputs = self.n_guides, self.encoding.n_inputs
        shapes = {
            "input_guides": (inputs,),
            "input_matrix": (inputs, inputs),
            "readout": (len(self.target.classes), guides),
        }
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} must have shape {shape}, got {getattr(self, name).shape}")
        used = set(self.input_guides.tolist()) & set(range(guides))
        if self.input_guides.dtype.kind != "i" or len(used) != inputs:
            raise ValueError(f"input_guides must be different guides from 0 to {guides - 1}")
        if self.lattice:
            self.lattice.require_ports(inputs, len(self.target.classes))
            if self.lattice.n_sites != guides:
                raise ValueError(f"the lattice must have a site for each of the {guides} guides")
        return self

    def __repr__(self) -> str:
        return f"Chip({self.describe()})"

    __str__ = __repr__

    def describe(self) -> str:
        return f"{self.n_guides} guides, {self.length_um:.0f} µm, on {self.platform.process.name}"

    @property
    def source(self) -> Path | None:
        """The file that it was opened from, beside which its die's files are looked for."""
        return self._source

    @property
    def n_guides(self) -> int:
        return self.geometry.n_guides

    @property
    def length_um(self) -> float:
        return self.geometry.length_um

    @property
    def classes(self) -> np.ndarray:
        """(C,) labels, in the order of the readout's rows."""
        return np.asarray(self.target.classes)

    @property
    def encoding(self) -> Encoding:
        """How a row becomes a state: the model's own encoding."""
        return self.target.encoding

    @property
    def facet_guides(self) -> Integers:
        """(F,) the guide of each input of a facet die: the L `input_guides`, then any spare inputs.

        A lattice has a spare input on every other guide, so that each site can be lit alone. They
        stay dark while it classifies.
        """
        spare = np.setdiff1d(np.arange(self.n_guides if self.lattice else 0), self.input_guides)
        return np.concatenate([self.input_guides, spare])

    @cached_property
    def walls(self) -> Walls:
        """The walls as they are drawn."""
        return self.geometry.walls(self.platform.process.array.vertex_pitch_um)

    @cached_property
    def slices(self) -> Slices:
        """The drawn walls, slice by slice: what every prediction is computed from."""
        return self.walls.slices()

    @property
    def builds(self) -> ProcessDeviations:
        """The offsets from the drawing that calibration found, or none."""
        if (built := self.as_built) is None:
            return AS_DRAWN
        return built.deviations

    @property
    def port_gains(self) -> tuple[Complex, Real]:
        """(N,) amplitude factors before and after the array: ones, until it is calibrated."""
        before, after = np.ones(self.n_guides, complex), np.ones(self.n_guides)
        if self.as_built:
            before[self.input_guides] = self.as_built.input_gains
            after = np.sqrt(self.as_built.output_gains)
        return before, after

    def with_port_gains(self, columns: Numbers, guides: Integers | None = None) -> Complex:
        """The bare array's transfer columns (..., N, G), as seen from lab port to lab port.

        The columns are those of G `guides`, by default the input guides.
        """
        before, after = self.port_gains
        return after[:, None] * columns * before[self.input_guides if guides is None else guides]

    def coupling_model(
        self, wavelength_um: float | None = None, warming_k: float = 0, *, compiled: bool = True
    ) -> CouplingModel:
        """The coupling model of this chip, at the design conditions or away from them."""
        builds = replace(self.builds, wavelength_um=wavelength_um, warming_k=warming_k)
        return CouplingModel(self.platform, builds, compiled=compiled)

    def input_amplitudes(self, X: ArrayLike) -> Numbers:
        """(S, L) amplitudes to put on the inputs, with unit total power."""
        return normalised(self.encoding.encode(X) @ self.input_matrix.T)

    def launch(self, X: ArrayLike) -> Complex:
        """(S, N) complex amplitude in each guide at the array's start, guides by rising y."""
        amplitudes = self.input_amplitudes(X)
        fields = np.zeros((len(amplitudes), self.n_guides), complex)
        fields[:, self.input_guides] = amplitudes
        return fields

    def transfer_matrix(
        self, wavelength_um: ArrayLike | None = None, warming_k: ArrayLike = 0
    ) -> Complex:
        """T[out, in] without propagation loss; fields go as e^{+iβz}.

        Args:
            wavelength_um: One wavelength or (W,) of them; by default the design wavelength.
            warming_k: One rise in temperature or several, broadcast against the wavelengths.

        Returns:
            (N, N) for one condition, and (W, N, N) for W of them.

        Example:
            >>> len(chip.transfer_matrix([1.54, 1.55, 1.56]))
            3
        """
        if wavelength_um is None and np.ndim(warming_k) == 0 and warming_k == 0:
            return self._nominal_transfer.copy()
        return self._transfer(np.arange(self.n_guides), wavelength_um, warming_k)

    @cached_property
    def input_columns(self) -> Complex:
        """(N, L) the transfer matrix's columns for the input guides."""
        columns = self.columns_at()
        columns.setflags(write=False)
        return columns

    def columns_at(
        self, wavelength_um: ArrayLike | None = None, warming_k: ArrayLike = 0
    ) -> Complex:
        """(N, L) or (W, N, L) `input_columns` under the conditions of `transfer_matrix`."""
        return self._transfer(self.input_guides, wavelength_um, warming_k)

    def effects(self, transfer: Complex | None = None) -> Complex:
        """The chip's POVM: (C, L, L) effects on the input amplitudes.

        `transfer` (N, N), such as one read back from the GDS, replaces the chip's own here, in
        `class_powers` and in `predict`.
        """
        if transfer is not None and np.shape(transfer) != (self.n_guides, self.n_guides):
            raise ValueError(
                f"transfer must be one matrix of shape {(self.n_guides, self.n_guides)}, "
                f"got {np.shape(transfer)}; pass the matrices of a sweep one at a time"
            )
        columns = self.input_columns if transfer is None else transfer[:, self.input_guides]
        return class_effects(columns, self.readout)

    def class_powers(self, X: ArrayLike, transfer: Complex | None = None) -> Real:
        """(S, C) read-out power of each class, for unit power launched."""
        return expectations(self.effects(transfer), self.input_amplitudes(X))

    def predict(self, X: ArrayLike, transfer: Complex | None = None) -> np.ndarray:
        """(S,) label of the class with the most light."""
        return self.classes[self.class_powers(X, transfer).argmax(axis=1)]

    def profile(self) -> Profile:
        """Propagation constants and couplings along z, in rad/µm.

        Example:
            >>> chip.profile().write_csv("profile.csv")
        """
        slices, model = self.slices, self.coupling_model()
        beta, couplings = (band[0] for band in model.bands(slices))
        return Profile(
            z_um=slices.z_um,
            widths_um=slices.widths_um,
            gaps_um=slices.gaps_um,
            beta_per_um=beta + model.reference_per_um,
            coupling_per_um=couplings[:, 0, :-1],
            next_coupling_per_um=couplings[:, 1, :-2],
        )

    def save(self, path: PathLike) -> None:
        """Write the chip as versioned JSON. It carries its platform, so it opens anywhere."""
        write_document(path, "chip", self)

    def write_gds(
        self,
        path: PathLike,
        *,
        name: str = "pqcn",
        inputs: Literal["tunable", "facet"] | None = None,
        couplers: Literal["grating", "edge"] | None = None,
        packaging: Literal["bonded", "probed"] | None = None,
        profile: Literal["die", "openebl", "array"] = "die",
        die_um: tuple[float, float] | None = None,
        test_structures: bool = True,
        coupler_gds: PathLike | None = None,
        coupler_cell: str | None = None,
        conventions: Mapping[str, object] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the die, if it passes DRC and LVS. The cell `array` holds the guides alone.

        The keywords are those of `export_chip`, which also returns what it wrote.

        Example:
            >>> chip.write_gds("array.gds", profile="array")
        """
        lazy.export_chip(
            self,
            path,
            name=name,
            inputs=inputs,
            couplers=couplers,
            packaging=packaging,
            profile=profile,
            die_um=die_um,
            test_structures=test_structures,
            coupler_gds=coupler_gds,
            coupler_cell=coupler_cell,
            conventions=conventions,
            overwrite=overwrite,
        )

    def write_touchstone(
        self, path: PathLike, wavelengths_um: ArrayLike | None = None, *, overwrite: bool = False
    ) -> Path:
        """Write `transfer_matrix` as a Touchstone file, by default across the platform's band.

        Its 2N ports are the N starts by rising y, then the N ends. Its fields go as e^{−jβz}.

        Example:
            >>> chip.write_touchstone("array", [1.54, 1.55, 1.56]).name
            'array.s18p'
        """
        return lazy.write_touchstone(self, path, wavelengths_um, overwrite=overwrite)

    def sax_model(self) -> "Callable[..., SDict]":
        """`transfer_matrix` as a SAX model of `wl` in µm, with ports in0, … and out0, …."""
        return lazy.array_model(self)

    def to_gdsfactory(self) -> "ArrayComponent":
        """The array as a gdsfactory component, with ports in0, … and out0, … by rising y.

        It also carries the platform's `layer_stack` and `indices`, and routes' `cross_section`.
        """
        return lazy.array_component(self)

    def _repr_png_(self) -> bytes:
        return lazy.chip_png(self)

    @cached_property
    def _nominal_transfer(self) -> Complex:
        return self._transfer(np.arange(self.n_guides), None, 0)

    def _transfer(
        self, guides: Integers, wavelength_um: ArrayLike | None, warming_k: ArrayLike
    ) -> Complex:
        """(..., N, G) columns of T for G guides, with the conditions' shape in front."""
        if wavelength_um is None:
            wavelength_um = self.platform.process.wavelength_um
        wavelengths_um, warmings_k = np.broadcast_arrays(wavelength_um, warming_k)
        columns = np.empty((*wavelengths_um.shape, self.n_guides, len(guides)), complex)
        compiled = has_started() or needs_compiling(self.slices, wavelengths_um.size)

        # One model per condition keeps the memory of a long sweep to that of its result.
        def solve(index: tuple[int, ...]) -> None:
            condition = float(wavelengths_um[index]), float(warmings_k[index])
            model = self.coupling_model(*condition, compiled=compiled)
            columns[index] = model.transfer_matrices(self.slices, guides)[0]

        with ThreadPoolExecutor(os.cpu_count()) as pool:  # the kernels release the GIL
            list(pool.map(solve, np.ndindex(wavelengths_um.shape)))
        return self.with_port_gains(columns, guides)


def percent_rounded_down(share: float) -> str:
    """To 0.1%, so that a share is never shown as reaching a figure that it misses."""
    return f"{np.floor(share * 1000 + 1e-9) / 1000:.1%}"
