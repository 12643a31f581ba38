"""A platform's tables against direct mode solves: on trial arrays, and on a drawn one."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import expm
from scipy.stats import qmc

from photonic_qcn.solver.arrays import Complex, Integers, Real
from photonic_qcn.waveguides.coupling import CouplingModel, Scales
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.modes import solve_modes
from photonic_qcn.waveguides.platform import Platform

_LARGEST_CLASS_POWER_ERROR = 0.01  # half of what a design may miss its model by
_N_GUIDES = 4  # the fewest in which every term of the model acts
_N_SECTIONS = 6  # each costs a mode solve
_N_ARRAYS = 32  # their root mean square then varies by about a tenth
# In units of 1/κ at the least gap: a nine-guide chip is 6.5 long, a third of it nearly uncoupled.
_COUPLED_LENGTH = 4.0

_MODE_TOLERANCE = 0.01  # of a coupling; such an error moves class powers by about 0.02
_WEAKEST_COMPARED = 0.05  # of the strongest coupling; weaker ones carry almost no light
_MOST_GUIDES_SOLVED = 12  # at once, which takes a few seconds


@dataclass(frozen=True)
class ModeComparison:
    """Some cross-sections of a drawn array, both solved and read from the tables.

    Attributes:
        z_um: (S,) where along the array.
        coupling_errors: (S,) the largest relative error of a coupling between neighbours.
        detuning_errors: (S,) the largest error of any other element of K, less the β that all
            guides share, over the array's strongest coupling.
    """

    z_um: Real
    coupling_errors: Real
    detuning_errors: Real

    @property
    def passed(self) -> bool:
        return bool(max(self.coupling_errors.max(), self.detuning_errors.max()) <= _MODE_TOLERANCE)

    def figures(self) -> dict[str, float | bool | list[float]]:
        return {
            "z_um": self.z_um.tolist(),
            "coupling_error": float(self.coupling_errors.max()),
            "detuning_error": float(self.detuning_errors.max()),
            "passed": self.passed,
        }

    def facts(self) -> list[tuple[str, str]]:
        def worst(errors: Real, of: str) -> str:
            where = self.z_um[errors.argmax()]
            return f"{errors.max():.2%}{of}, at x = {where:.0f} µm (limit {_MODE_TOLERANCE:.0%})"

        return [
            ("Cross-sections solved", f"{len(self.z_um)}"),
            ("Largest coupling error", worst(self.coupling_errors, "")),
            ("Largest detuning error", worst(self.detuning_errors, " of the strongest coupling")),
        ]


def compare_modes(platform: Platform, slices: Slices, n_sections: int = 5) -> ModeComparison:
    """Solve cross-sections spread evenly over an array's coupling, and compare the coupling model.

    Both sides take the guides as straight and parallel, with the platform's known bias. Of a wide
    array each cross-section takes twelve guides, from one edge at the first to the other at the
    last.
    """
    process, bias, model = platform.process, platform.process.bias, CouplingModel(platform)
    stack = process.stack(
        thickness_um=process.thickness_um + 1e-3 * bias.thickness_nm,
        extra_core_index=bias.core_index,
    )
    couplings = np.abs(model.bands(slices).couplings[0, :, 0])
    travelled, strongest = couplings.sum(axis=1).cumsum(), couplings.max()
    if not strongest:
        raise ValueError("the array's guides are nowhere coupled, so there is nothing to compare")
    rows = np.searchsorted(travelled, (np.arange(n_sections) + 0.5) / n_sections * travelled[-1])
    n_guides = min(slices.widths_um.shape[1], _MOST_GUIDES_SOLVED)
    firsts = np.linspace(0, slices.widths_um.shape[1] - n_guides, n_sections).round().astype(int)

    errors = []
    for row, first in zip(rows, firsts, strict=True):
        widths = slices.widths_um[row, first : first + n_guides]
        gaps = slices.gaps_um[row, first : first + n_guides - 1]
        built = list(widths + 1e-3 * bias.width_nm), list(gaps - 1e-3 * bias.width_nm)
        solved = solve_modes(stack, *built).localised_per_um
        difference = model.bands(Slices.straight(widths, gaps)).dense()[0, 0].real - solved
        difference -= difference.diagonal().mean() * np.eye(n_guides)
        scales = np.maximum(solved.diagonal(1), _WEAKEST_COMPARED * strongest)
        others = np.r_[difference.diagonal(), np.triu(difference, 2).ravel()]
        errors.append([np.abs(difference.diagonal(1) / scales).max(), np.abs(others).max()])
    coupling_errors, other_errors = np.transpose(errors)
    return ModeComparison(slices.z_um[rows], coupling_errors, other_errors / strongest)


def require_accurate_tables(platform: Platform) -> None:
    """Refuse tables whose errors would move a chip's class powers by 0.01 or more."""
    error = class_power_error(platform)
    if error < _LARGEST_CLASS_POWER_ERROR:
        return
    bounds, (low_um, high_um) = platform.process.array, platform.process.wavelength_range_um
    raise ValueError(
        f"the coupling tables' errors would move class powers by about {error:.2g}, and the limit "
        f"is {_LARGEST_CLASS_POWER_ERROR:g}; raise array.min_gap_um (now {bounds.min_gap_um:g}), "
        f"or narrow what the tables span: array.min_width_um to array.max_width_um (now "
        f"{bounds.min_width_um:g} to {bounds.max_width_um:g}), array.end_gap_um (now "
        f"{bounds.end_gap_um:g}) and wavelength_range_um (now {low_um:g} to {high_um:g})"
    )


def class_power_error(platform: Platform) -> float:
    """The typical error of a class power on its worst input state, at the nominal conditions.

    Cross-sections like a designer's are solved directly and read from the tables, then joined in
    random orders into trial arrays. The error of one array is ‖T†PT − T'†PT'‖₂, where P selects a
    random half of the guides, and the result is the root mean square over the arrays.
    """
    # The tables are what is tested, so both sides see the same walls.
    process = platform.process.replace(bias={})
    platform = platform.replace(process=process)
    scales, rng = Scales.of(platform), np.random.default_rng(0)
    widths_um, gaps_um = _cross_sections(scales, rng)
    solved = np.array(
        [
            solve_modes(process.stack(), list(widths), list(gaps)).localised_per_um
            for widths, gaps in zip(widths_um, gaps_um, strict=True)
        ]
    )
    model = CouplingModel(platform)
    tabulated = model.bands(Slices.straight(widths_um, gaps_um)).dense()[0]
    solved -= model.reference_per_um * np.eye(_N_GUIDES)

    section_um = _COUPLED_LENGTH / scales.coupling_per_um / _N_SECTIONS
    transfers = [expm(1j * section_um * matrices) for matrices in (solved, tabulated)]
    errors = []
    for _ in range(_N_ARRAYS):
        order, outputs = rng.permutation(_N_SECTIONS), rng.permutation(_N_GUIDES)[: _N_GUIDES // 2]
        exact, modelled = (_effect(sections[order], outputs) for sections in transfers)
        errors.append(np.linalg.norm(exact - modelled, 2))
    return float(np.sqrt(np.mean(np.square(errors))))


def _effect(sections: Complex, outputs: Integers) -> Complex:
    rows = reduce(np.matmul, sections)[outputs]
    return rows.conj().T @ rows


def _cross_sections(scales: Scales, rng: np.random.Generator) -> tuple[Real, Real]:
    """(S, N) widths and (S, N − 1) gaps of guides close and alike enough to trade light."""
    bounds = scales.bounds
    uniform = qmc.LatinHypercube(2 * _N_GUIDES, rng=rng).random(_N_SECTIONS)
    common = bounds.min_width_um + uniform[:, :1] * (bounds.max_width_um - bounds.min_width_um)
    detuning_um = abs(2 * scales.coupling_per_um / scales.detuning_per_um2)
    widths_um = common + detuning_um * (2 * uniform[:, 1 : _N_GUIDES + 1] - 1)
    gaps_um = bounds.min_gap_um + abs(scales.decay_um) * uniform[:, _N_GUIDES + 1 :] ** 2
    return (
        widths_um.clip(bounds.min_width_um, bounds.max_width_um),
        gaps_um.clip(max=bounds.end_gap_um),
    )
