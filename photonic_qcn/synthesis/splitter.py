"""A 50:50 splitter that keeps its ratio: an array of two guides, shaped against many builds.

A plain directional coupler crosses sin²(∫κ dz), so it follows every change of κ. Once the guides'
widths differ, the errors of one stretch can undo those of another, as in a composite pulse.

`python -m photonic_qcn.synthesis.splitter` remakes the splitters that ship in splitters/.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from photonic_qcn.files.documents import read_record, write_document
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.synthesis.shape import Shape, Term, descend
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations, Scales
from photonic_qcn.waveguides.geometry import Geometry, bound_violations
from photonic_qcn.waveguides.platform import Platform, built_in_platforms, load_platform
from photonic_qcn.waveguides.process import GRID_UM

TOLERANCE = 0.02  # of the crossed share about a half, over all the builds

_SHIPPED = Path(__file__).parent / "splitters"
_KIND = "splitter"
_GENTLER_RADII_UM = {"sin300": 170.0}  # so that it also suits saved chips, which keep this limit
_FED = np.array([0])  # a lossless splitter has the same ratio from either guide

_BAND = 0.013  # to each side of the design wavelength, as a share of it: 20 nm at 1550 nm
_SIGMAS = 3.0
_MISMATCH_SIGMAS = 2**0.5  # each way for each guide, which is two sigmas of their difference
# Films of one recipe differ by more than a run's sigma: CORNERSTONE gives both 1.996 and 2.063.
_INDEX_SIGMAS = (-3.6, 7.0)
_MIDDLE_KNOTS = (18, 24)  # tried in turn; in six, light crosses once at the least gap
_TRIAL_ITERATIONS, _FINAL_ITERATIONS = 60, 400
_COST_POWER = 6  # high enough that the worst builds lead the descent


def tolerant_splitter(platform: Platform, width_um: float) -> Geometry:
    """A shipped splitter if one holds its ratio on this platform, or else one shaped now.

    Args:
        width_um: Of the guides at all four ports; an even number of grid steps.
    """
    for path in sorted(_SHIPPED.glob("*.json")):
        geometry = read_record(path, _KIND, Geometry)
        fits = _can_be_drawn(platform, geometry, width_um)
        if fits and imbalance(platform, geometry) <= TOLERANCE:
            return geometry
    return _shaped_once(platform.model_dump_json(), width_um)


@lru_cache(maxsize=8)
def _shaped_once(platform_json: str, width_um: float) -> Geometry:
    platform = Platform.model_validate_json(platform_json)
    return shape_splitter(platform, width_um, rng=np.random.default_rng(0))


def shape_splitter(
    platform: Platform, width_um: float, *, rng: np.random.Generator, starts: int = 10
) -> Geometry:
    """The shortest splitter found that keeps within `TOLERANCE`, or else the most tolerant."""
    scales = replace(Scales.of(platform), end_width_um=width_um)
    pitch_um, found = platform.process.array.vertex_pitch_um, []
    for knots in _MIDDLE_KNOTS:
        middle_um = knots * scales.knot_spacing_um
        length_um = pitch_um * round((middle_um + 2 * scales.fan_length_um(2)) / pitch_um)
        geometry = _shaped(platform, scales, round(length_um, 3), starts, rng)
        if _can_be_drawn(platform, geometry, width_um):
            found.append((imbalance(platform, geometry), geometry))
            if found[-1][0] <= TOLERANCE:
                break
    if not found:
        raise ValueError(
            f"no splitter keeps to the [array] bounds of {platform.process.name}; widen them, or "
            "choose facet inputs and no test structures"
        )
    return min(found, key=lambda pair: pair[0])[1]


def imbalance(platform: Platform, geometry: Geometry) -> float:
    """The furthest that the crossed share of the drawn splitter strays from a half."""
    slices = geometry.walls(platform.process.array.vertex_pitch_um).slices()
    columns = CouplingModel(platform, _builds(platform)).transfer_matrices(slices, _FED)
    return float(np.abs(np.abs(columns[:, 1, 0]) ** 2 - 0.5).max())


def _builds(platform: Platform) -> ProcessDeviations:
    """The nominal build, each parameter alone at its limits, and every corner of the shared ones.

    Mismatch between the guides is among them because, unlike a plain coupler, a shaped one would
    otherwise follow it to first order.
    """
    process, cover, both = platform.process, platform.coverage, np.array([-1.0, 1.0])
    sigma, bias = process.variation, process.bias
    band_um = np.array([cover.wavelength.low, cover.wavelength.high]) - process.wavelength_um
    # What the tables cover beyond the drawing, once the known bias is taken off.
    room_nm = 1e3 * (cover.width.high - process.array.max_width_um - 2 * GRID_UM)
    room_nm -= abs(bias.width_nm)
    depth_nm = 1e3 * (cover.thickness.high - process.thickness_um) * both - bias.thickness_nm
    indices = cover.core_index.high * both - bias.core_index
    shared = [
        np.clip(_BAND * process.wavelength_um * both, *band_um),
        np.clip(_SIGMAS * sigma.thickness_nm * both, *depth_nm),
        np.clip(sigma.core_index * np.array(_INDEX_SIGMAS), *indices),
        min(_SIGMAS * sigma.width_nm, room_nm) * both,
    ]
    mismatches_nm = min(_MISMATCH_SIGMAS * sigma.mismatch_nm, room_nm) * both
    alone = [np.diag(side) for side in np.transpose([*shared, mismatches_nm])]
    builds = np.unique(np.vstack([np.zeros(5), *alone, list(product(*shared, [0]))]), axis=0)
    detuning_um, thickness_nm, core_index, width_nm, mismatch_nm = builds.T
    return ProcessDeviations(
        width_nm=(width_nm[:, None] + np.outer(mismatch_nm, both))[:, None],
        thickness_nm=thickness_nm,
        wavelength_um=process.wavelength_um + detuning_um,
        core_index=core_index * platform.tables.has_core_index,
    )


def _shaped(
    platform: Platform, scales: Scales, length_um: float, starts: int, rng: np.random.Generator
) -> Geometry:
    """Descend a little from each start, and finish the best."""
    shape = Shape(platform, scales, 2, _FED, length_um)
    term = Term(CouplingModel(platform, _builds(platform)), _cost, scales.step_um)
    # Between the fans the guides stay coupled, so that whoever traces the die sees one splitter.
    upper = shape.upper.reshape(-1, 3)
    fan_knots = int(np.ceil(scales.fan_length_um(2) / scales.knot_spacing_um)) - 1
    upper[fan_knots : len(upper) - fan_knots, 2] = scales.decay_um / scales.gap_unit_um

    def descended(vector: Real, stiffness: float, iterations: int, finer: float = 1) -> Real:
        return descend(
            shape, vector, [term.finer(finer)], stiffness=stiffness, iterations=iterations
        )

    trials = [descended(_start(shape, rng), 1.0, _TRIAL_ITERATIONS) for _ in range(starts)]
    best = min(trials, key=lambda vector: shape.evaluate(vector, term, 1.0)[0])
    best = descended(best, 10.0, _FINAL_ITERATIONS)
    best = descended(best, 100.0, _TRIAL_ITERATIONS, finer=3)
    return _with_ports_on_the_grid(shape.geometry(best))


def _start(shape: Shape, rng: np.random.Generator) -> Real:
    """The designer's start, with a difference of the widths that wanders along the guides."""
    knots, upper = shape.start(rng).reshape(-1, 3), shape.upper.reshape(-1, 3)
    waves = np.cos(np.outer(np.linspace(0, np.pi, len(knots)), np.arange(4)))
    difference = 0.15 * waves @ rng.standard_normal(4)
    knots[:, :2] = upper[:, :2] / 2 + np.outer(difference, [-1, 1])
    return knots.clip(0, upper).ravel()


def _cost(columns: Complex) -> tuple[float, Complex]:
    """The log of a high norm of the builds' imbalances, and its gradient in the columns."""
    crossed = columns[:, 1, 0]
    errors = (np.abs(crossed) ** 2 - 0.5) / TOLERANCE
    total = np.mean(errors**_COST_POWER) + 1e-12
    gradient = np.zeros_like(columns)
    gradient[:, 1, 0] = (
        2 * crossed * errors ** (_COST_POWER - 1) / (TOLERANCE * total * len(errors))
    )
    return float(np.log(total) / _COST_POWER), gradient


def _with_ports_on_the_grid(geometry: Geometry) -> Geometry:
    """Move the three fixed knots of each end by under a grid step."""
    centres, ends = geometry.centres_um.copy(), [0, 1, 2, -3, -2, -1]
    centres[ends] = (
        np.sign(centres[ends]) * np.floor(np.abs(centres[ends]) / GRID_UM + 1e-6) * GRID_UM
    )
    return geometry.replace(centres_um=centres)


def _can_be_drawn(platform: Platform, geometry: Geometry, width_um: float) -> bool:
    bounds = platform.process.array
    steps = geometry.length_um / bounds.vertex_pitch_um
    return (
        abs(geometry.widths_um[0, 0] - width_um) < GRID_UM / 2
        and abs(steps - round(steps)) < 1e-6
        and not bound_violations(geometry.walls(bounds.vertex_pitch_um).slices(), bounds)
    )


def _remake_shipped() -> None:
    for name in built_in_platforms():
        platform = load_platform(name)
        if radius_um := _GENTLER_RADII_UM.get(name):
            bounds = platform.process.array.replace(min_radius_um=radius_um)
            platform = platform.replace(process=platform.process.replace(array=bounds))
        width_um = platform.process.rules.guide_width_um
        geometry = shape_splitter(platform, width_um, rng=np.random.default_rng(0), starts=100)
        write_document(_SHIPPED / f"{name}.json", _KIND, geometry)
        print(f"{name}: {geometry.length_um:g} µm, 50 ± {100 * imbalance(platform, geometry):.2f}%")


if __name__ == "__main__":
    _remake_shipped()
