"""The input stage as optics: from heater powers to a state, and back.

The L lanes, by rising y, are the leaves of a binary tree. Each node is a Mach-Zehnder, fed at its
lower port, with heater M<k> on its upper arm; lane i has the phase heater P<i>. The H = 2L − 1
heaters are ordered M, then P. States are in the order of the chip's inputs, which need not be that
of the lanes. With x = P / P_π, the heaters give the phases

    offsets + π (1 + crosstalk) (y + a y² + b y³),    √y_h = √x_h − g Σ_{k≠h} √x_k

where a and b are the curvature, and g is the share of a heater's voltage that each of the others
loses in their common ground.
"""

import hashlib
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Array, Fields, Record, read_record, write_document
from photonic_qcn.solver.arrays import Complex, Numbers, Real

if TYPE_CHECKING:
    from photonic_qcn.chip.device import Chip

Drive = Literal["power", "current", "voltage"]

_KIND = "input-stage"
_TURN = 2 * np.pi
_PI_POWERS_RATED = 3  # a full turn, from a heater that is a third weaker than expected
_HOT_RESISTANCE = 1.3  # over the cold one, at the rated power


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


@cache
def mzi_branches(n_inputs: int) -> Real:
    """(2, L − 1, L) ones for the lanes that each MZI feeds: downward, then upward."""
    branches = np.zeros((2, n_inputs - 1, n_inputs))
    for k, (low, middle, high, _) in enumerate(mzi_tree(n_inputs)):
        branches[0, k, low:middle] = branches[1, k, middle:high] = 1
    branches.setflags(write=False)
    return branches


def mzi_amplitudes(arm_phases_rad: Real, splitter_rad: Real) -> tuple[Complex, Complex]:
    """The amplitudes (S, M) that MZIs send down and up, given their splitters' angles (M, 2)."""
    angles = np.resize(splitter_rad, (arm_phases_rad.shape[1], 2)).T
    (bar_1, bar_2), (cross_1, cross_2) = np.cos(angles), np.sin(angles)
    lower, upper = bar_1, 1j * cross_1 * np.exp(1j * arm_phases_rad)
    return bar_2 * lower + 1j * cross_2 * upper, 1j * cross_2 * lower + bar_2 * upper


def leaf_products(down: Numbers, up: Numbers) -> Numbers:
    """(S, L) products, along the way to each lane, of the MZIs' (S, L − 1) factors."""
    products = np.ones((down.shape[1] + 1, len(down)), down.dtype)
    for k, (low, middle, high, _) in enumerate(mzi_tree(len(products))):
        products[low:middle] *= down[:, k]
        products[middle:high] *= up[:, k]
    return products.T


def tree_amplitudes(phases_rad: Real, splitter_rad: Real) -> Complex:
    """(S, L) amplitudes in the lanes, from each heater's total phase (S, H)."""
    arms, leaves = np.split(phases_rad, [phases_rad.shape[1] // 2], axis=1)
    return leaf_products(*mzi_amplitudes(arms, splitter_rad)) * np.exp(1j * leaves)


class Ratings(Record):
    """What the H heaters may be driven with. Each array is (H,).

    Attributes:
        resistance_ohm: From pad to ground, cold. It turns a power into a current or a voltage.
        max_total_mw: The most that all heaters may take at once, if there is a limit.
        assumed: Which of the four arrays rest on figures that are neither published nor measured.
    """

    resistance_ohm: Array
    max_mw: Array
    max_v: Array
    max_ma: Array
    max_total_mw: float | None = None
    assumed: tuple[Literal["resistance_ohm", "max_mw", "max_v", "max_ma"], ...] = ()

    @model_validator(mode="after")
    def _one_positive_value_each(self) -> Self:
        for name in ("resistance_ohm", "max_mw", "max_v", "max_ma"):
            values = getattr(self, name)
            if values.shape != (self.resistance_ohm.size,) or (values <= 0).any():
                raise ValueError(f"{name} needs one positive value for each heater")
        if self.max_total_mw is not None and self.max_total_mw <= 0:
            raise ValueError(f"max_total_mw must be positive, got {self.max_total_mw:g}")
        return self

    @property
    def limit_mw(self) -> Real:
        """(H,) the most power within all three ratings, at the cold resistance."""
        by_voltage = 1e3 * self.max_v**2 / self.resistance_ohm
        by_current = 1e-3 * self.max_ma**2 * self.resistance_ohm
        return np.min([self.max_mw, by_voltage, by_current], axis=0)

    def drives(self, powers_mw: Real, drive: Drive) -> Real:
        """(S, H) mW, mA or V that give these powers at the cold resistance."""
        if drive == "power":
            return powers_mw
        milliamps = np.sqrt(1e3 * powers_mw / self.resistance_ohm)
        return milliamps if drive == "current" else 1e-3 * milliamps * self.resistance_ohm

    def powers_mw(self, drives: Real, drive: Drive) -> Real:
        """The inverse of `drives`."""
        return drives if drive == "power" else (drives / self.drives(np.ones(1), drive)) ** 2


def _with_assumed_ratings(fields: Fields) -> Fields:
    """Version 1 recorded no ratings, so take those of the filament that it drew by default.

    That is 250 squares of 10 Ω on nitride, whose power for π is far the higher, and 37.5 squares of
    3 Ω on silicon.
    """
    if not (pi_powers_mw := fields["pi_power_mw"]):
        return fields
    each, mw = np.ones(len(pi_powers_mw)), _PI_POWERS_RATED * max(pi_powers_mw)
    ohm = 2500 if max(pi_powers_mw) > 50 else 112.5
    ratings = {
        "resistance_ohm": ohm * each,
        "max_mw": mw * each,
        "max_v": np.sqrt(1e-3 * mw * ohm * _HOT_RESISTANCE) * each,
        "max_ma": np.sqrt(1e3 * mw / ohm) * each,
    }
    return fields | {"ratings": ratings | {"assumed": list(ratings)}}


class InputStage(Record):
    """One circuit's input stage, as drawn or as calibrated.

    Attributes:
        chip: The fingerprint of the chip that it feeds.
        lanes: (L,) the lane of each input.
        offsets_rad: Each heater's phase with no power; for facet inputs, each lane's phase.
        pi_power_mw: (H,) each heater's power for a phase of π, were it linear.
        splitter_rad: (L − 1, 2) the angle of each MZI's first and second splitter, or one angle
            for them all. A splitter crosses sin² of its angle, so π/4 is 50:50.
        curvature: The a and b of the module's equation.
        crosstalk: (H, H) the phase that heater k adds to heater h's, as a share of its own.
        ground_share: The g of the module's equation.
        drive: What the source held while the heaters were calibrated. A filament's resistance
            rises with its temperature, so the curvature holds only for that drive.
        ratings: The heaters' resistances and limits; None for facet inputs.
        route_um: (L,) each input's length from its facet, or from where the light first divides.
        phase_per_nm_um: What 1 nm of width adds to the phase of 1 µm of route, in rad.
        output_gains: (N,) each output's relative efficiency, in a stage fitted by release 0.1.0.
    """

    migrations = (_with_assumed_ratings,)

    inputs: Literal["tunable", "facet"]
    chip: str
    calibrated: bool = False
    lanes: Array
    offsets_rad: Array
    pi_power_mw: Array
    splitter_rad: Array = np.array(np.pi / 4)
    curvature: tuple[float, float] = (0, 0)
    crosstalk: Array | None = None
    ground_share: float = 0
    drive: Drive = "power"
    ratings: Ratings | None = None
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
        if self.splitter_rad.size and self.splitter_rad.shape not in ((), (heaters // 2, 2)):
            raise ValueError(f"splitter_rad must be one angle, or have shape {(heaters // 2, 2)}")
        if self.crosstalk is not None and self.crosstalk.shape != (heaters, heaters):
            raise ValueError(f"crosstalk must have shape {(heaters, heaters)}")
        if self.ratings and self.ratings.max_mw.size != heaters:
            raise ValueError(f"ratings must be those of {heaters} heaters")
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

    @property
    def splitter_angles_rad(self) -> Real:
        """(L − 1, 2) `splitter_rad`, for each splitter."""
        return np.resize(self.splitter_rad, (self.n_inputs - 1, 2))

    @property
    def mixing(self) -> Real:
        """(H, H) one plus the crosstalk."""
        return np.eye(len(self.heaters)) + (0 if self.crosstalk is None else self.crosstalk)

    def phases_rad(self, states: Numbers) -> Real:
        """(S, H) the least phases that the heaters' own heat must add to prepare (S, L) states."""
        self.require_heaters()
        count, states = self.n_inputs - 1, states[:, np.argsort(self.lanes)]
        splitters, unmixing = self.splitter_angles_rad, np.linalg.inv(self.mixing).T
        down, up = np.abs(states) ** 2 @ mzi_branches(self.n_inputs).swapaxes(1, 2)
        least, most = np.sin(splitters @ [1, -1]) ** 2, np.sin(splitters @ [1, 1]) ** 2
        reach = (up / (down + up).clip(1e-300) - least) / (most - least)
        arms = 2 * np.arccos(np.sqrt(reach.clip(0, 1)))
        floors, all_lanes = np.zeros(arms.shape), unmixing[count:].sum(axis=0)
        for _ in range(2 * count + 1):
            # ±arm split alike, so take whichever needs less heat.
            either = (sign * arms - self.offsets_rad[:count] - floors for sign in (1, -1))
            added = floors + np.minimum(*(phases % _TURN for phases in either))
            unheated = np.c_[added, np.zeros(states.shape)] + self.offsets_rad
            wanted = np.angle(states) - np.angle(tree_amplitudes(unheated, splitters))
            own = np.c_[added, _least_heat(wanted % _TURN)] @ unmixing
            own -= all_lanes * (own / all_lanes.clip(1e-9))[:, count:].min(axis=1, keepdims=True)
            # No heater can cool, so an arm that the others already overheat goes further round.
            if not (overheated := own[:, :count] < 0).any():
                break
            floors = np.where(overheated, added + 1e-9, floors)
        return own.clip(0)

    def powers_mw(self, states: Numbers) -> Real:
        """(S, H) heater powers that prepare (S, L) states."""
        y = self.linear_drive(self.phases_rad(states) / np.pi)
        roots, g = np.sqrt(y.clip(0)), self.ground_share
        total = roots.sum(axis=1, keepdims=True) / (1 - g * (len(self.heaters) - 1))
        return ((roots + g * total) / (1 + g)).clip(0) ** 2 * self.pi_power_mw

    def heat(self, y: Real) -> Real:
        """y + a y² + b y³."""
        a, b = self.curvature
        return y * (1 + y * (a + y * b))

    def linear_drive(self, heat: Real) -> Real:
        """The y that gives this `heat`, by Newton's method."""
        (a, b), y = self.curvature, heat
        for _ in range(12):  # a slope near zero is beyond any heater's rating
            y = y - (self.heat(y) - heat) / np.maximum(1 + 2 * a * y + 3 * b * y**2, 0.2)
        return y

    def total_phases_rad(self, powers_mw: Real) -> Real:
        """(S, H) each arm's and each lane's phase at these heater powers."""
        roots = np.sqrt(powers_mw / self.pi_power_mw)
        roots = roots - self.ground_share * (roots.sum(axis=1, keepdims=True) - roots)
        return self.offsets_rad + np.pi * self.heat(roots**2) @ self.mixing.T

    def prepared(self, powers_mw: Real) -> Complex:
        """(S, L) amplitudes at the array for these heater powers, up to one phase per row."""
        self.require_heaters()
        phases = self.total_phases_rad(powers_mw)
        return tree_amplitudes(phases, self.splitter_angles_rad)[:, self.lanes]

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


def as_designed(chip: "Chip") -> "Chip":
    """The chip without what calibration found and corrected."""
    if (built := chip.as_built) is None:
        return chip
    inputs, readout = built.designed_input_matrix, built.designed_readout
    return chip.replace(
        as_built=None,
        input_matrix=chip.input_matrix if inputs is None else inputs,
        readout=chip.readout if readout is None else readout,
    )


def chip_fingerprint(chip: "Chip") -> str:
    """Names what is drawn, which calibration leaves alone."""
    drawn = chip.geometry.model_dump_json(include={"length_um", "widths_um", "centres_um"})
    drawn += str(chip.input_guides.tolist())
    return hashlib.sha256(drawn.encode()).hexdigest()[:16]


def load_chip(path: PathLike) -> "Chip":
    """Open a chip, with the fitted stage that release 0.1.0 kept beside a calibrated one."""

    chip, beside = read_record(path, "chip", lazy.Chip), Path(path).with_suffix(".stage.json")
    if chip.as_built and not chip.as_built.stage and beside.is_file():
        stage = load_stage(beside, chip)
        if stage.calibrated:
            chip = chip.replace(as_built=chip.as_built.replace(stage=stage))
    chip._source = Path(path).absolute()
    return chip


def load_stage(path: PathLike, chip: "Chip | None" = None) -> InputStage:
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
