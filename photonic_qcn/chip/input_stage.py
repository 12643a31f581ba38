"""The input stage as optics: from heater powers to a state, and back.

The L lanes, by rising y, are the leaves of a binary tree. Each node is a Mach-Zehnder, fed at its
lower port, with heater M<k> on its upper arm; lane i has the phase heater P<i>. Heaters are ordered
M, then P. States are in the order of the chip's inputs, which need not be that of the lanes.
"""

import hashlib
from functools import cache, cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, Record, read_record, write_document
from photonic_qcn.solver.arrays import Complex, Numbers, Real

_KIND = "input-stage"
_TURN = 2 * np.pi


class TreeNode(NamedTuple):
    """An MZI that sends light down to the lanes low … middle − 1, and up to middle … high − 1."""

    low: int
    middle: int
    high: int
    depth: int


@cache
def mzi_tree(n_inputs: int) -> tuple[TreeNode, ...]:
    """The L − 1 MZIs, level by level from the laser, and by rising y within a level."""
    found, spans = [], [(0, n_inputs, 0)]
    for low, high, depth in spans:
        if high - low > 1:
            middle = (low + high) // 2
            found.append(TreeNode(low, middle, high, depth))
            spans += [(low, middle, depth + 1), (middle, high, depth + 1)]
    return tuple(found)


def mzi_amplitudes(arm_phases_rad: Real, splitter_rad: float) -> tuple[Complex, Complex]:
    """The amplitudes that MZIs send down and up, given their directional couplers' angle."""
    bar, cross, arm = np.cos(splitter_rad), np.sin(splitter_rad), np.exp(1j * arm_phases_rad)
    return bar**2 - cross**2 * arm, 1j * bar * cross * (1 + arm)


def leaf_products(down: Numbers, up: Numbers) -> Numbers:
    """(S, L) products, along the way to each lane, of the MZIs' (S, L − 1) factors."""
    products = np.ones((down.shape[1] + 1, len(down)), down.dtype)
    for k, (low, middle, high, _) in enumerate(mzi_tree(len(products))):
        products[low:middle] *= down[:, k]
        products[middle:high] *= up[:, k]
    return products.T


def tree_amplitudes(phases_rad: Real, splitter_rad: float) -> Complex:
    """(S, L) amplitudes in the lanes, from each heater's total phase (S, 2L − 1)."""
    arms, leaves = np.split(phases_rad, [phases_rad.shape[1] // 2], axis=1)
    return leaf_products(*mzi_amplitudes(arms, splitter_rad)) * np.exp(1j * leaves)


class InputStage(Record):
    """One circuit's input stage, as drawn or as calibrated.

    Attributes:
        chip: The fingerprint of the chip that it feeds.
        lanes: (L,) the lane of each input.
        offsets_rad: Each heater's phase with no power; for facet inputs, each lane's phase.
        pi_power_mw: Each heater's power for a phase of π.
        splitter_rad: The directional couplers' angle; π/4 is 50:50.
        route_um: (L,) each input's length from its facet, or from where the light first divides.
        phase_per_nm_um: What 1 nm of width adds to the phase of 1 µm of route, in rad.
        output_gains: (N,) each output's relative efficiency, once calibrated.
    """

    inputs: Literal["tunable", "facet"]
    chip: str
    calibrated: bool = False
    lanes: Array
    offsets_rad: Array
    pi_power_mw: Array
    splitter_rad: float = np.pi / 4
    route_um: Array
    phase_per_nm_um: float
    output_gains: Array | None = None

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        heaters = len(self.heaters)
        offsets = heaters or self.n_inputs
        if self.offsets_rad.shape != (offsets,) or self.pi_power_mw.shape != (heaters,):
            raise ValueError(f"needs {offsets} offsets_rad and {heaters} pi_power_mw")
        if self.lanes.dtype.kind != "i" or sorted(self.lanes.flat) != list(range(self.n_inputs)):
            raise ValueError(f"lanes must hold each of 0 to {self.n_inputs - 1} once")
        if (self.pi_power_mw <= 0).any():
            raise ValueError("pi_power_mw must be positive")
        return self

    @property
    def n_inputs(self) -> int:
        return self.route_um.size

    @property
    def phase_per_nm(self) -> Real:
        """(L,) each input's phase error, in rad, per nm of width all along its route."""
        return self.phase_per_nm_um * self.route_um

    @cached_property
    def heaters(self) -> list[str]:
        if self.inputs == "facet":
            return []
        return [f"M{k}" for k in range(self.n_inputs - 1)] + [f"P{i}" for i in range(self.n_inputs)]

    def phases_rad(self, states: Numbers) -> Real:
        """(S, 2L − 1) phases, from 0 to 2π, that the heaters must add to prepare (S, L) states."""
        self.require_heaters()
        count, states = self.n_inputs - 1, states[:, np.argsort(self.lanes)]
        sums = np.pad(np.cumsum(np.abs(states) ** 2, axis=1), ((0, 0), (1, 0)))
        low, middle, high, _ = np.array(mzi_tree(self.n_inputs), int).reshape(-1, 4).T
        share_up = (sums[:, high] - sums[:, middle]) / (sums[:, high] - sums[:, low]).clip(1e-300)
        arms = 2 * np.arccos((np.sqrt(share_up) / abs(np.sin(2 * self.splitter_rad))).clip(0, 1))
        # ±arm split alike, so take whichever needs less heat.
        added = np.minimum(*((sign * arms - self.offsets_rad[:count]) % _TURN for sign in (1, -1)))
        unheated = np.c_[added, np.zeros(states.shape)] + self.offsets_rad
        wanted = np.angle(states) - np.angle(tree_amplitudes(unheated, self.splitter_rad))
        return np.c_[added, _least_heat(wanted % _TURN)]

    def powers_mw(self, states: Numbers) -> Real:
        """(S, 2L − 1) heater powers that prepare (S, L) states."""
        return self.phases_rad(states) / np.pi * self.pi_power_mw

    def prepared(self, powers_mw: Real) -> Complex:
        """(S, L) amplitudes at the array for these heater powers, up to one phase per row."""
        self.require_heaters()
        phases = self.offsets_rad + np.pi * powers_mw / self.pi_power_mw
        return tree_amplitudes(phases, self.splitter_rad)[:, self.lanes]

    def facet_amplitudes(self, states: Numbers) -> Complex:
        """(S, L) amplitudes to launch at the facets so that `states` reach the array."""
        if self.heaters:
            raise ValueError("this die has one laser input; use its heater settings")
        return states * np.exp(-1j * self.offsets_rad[self.lanes])

    def save(self, path: PathLike) -> None:
        write_document(path, _KIND, self)

    def require_heaters(self) -> None:
        if not self.heaters:
            raise ValueError("this die has facet inputs and no heaters; export it as tunable")


def as_designed(chip: Chip) -> Chip:
    """The chip without what calibration found and corrected."""
    if (built := chip.as_built) is None:
        return chip
    inputs, readout = built.designed_input_matrix, built.designed_readout
    return chip.replace(
        as_built=None,
        input_matrix=chip.input_matrix if inputs is None else inputs,
        readout=chip.readout if readout is None else readout,
    )


def chip_fingerprint(chip: Chip) -> str:
    """Names what is drawn, which calibration leaves alone."""
    drawn = chip.geometry.model_dump_json() + str(chip.input_guides.tolist())
    return hashlib.sha256(drawn.encode()).hexdigest()[:16]


def load_chip(path: PathLike) -> Chip:
    return read_record(path, "chip", Chip)


def load_stage(path: PathLike, chip: Chip | None = None) -> InputStage:
    """Open a saved input stage, and make sure that it is the one that feeds `chip`."""
    stage = read_record(path, _KIND, InputStage)
    if chip is not None and stage.chip != chip_fingerprint(chip):
        raise ValueError(f"{path} belongs to another chip; give the stage written with this one")
    return stage


def _least_heat(phases_rad: Real) -> Real:
    """The same relative phases, with the common phase that makes their sum least."""
    ordered = np.sort(phases_rad, axis=1)
    count = ordered.shape[1]
    best = (_TURN * np.arange(count) - count * ordered).argmin(axis=1)
    return (phases_rad - ordered[np.arange(len(ordered)), best][:, None]) % _TURN
