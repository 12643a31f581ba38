"""How far a platform's tables move a chip's class powers, measured against direct mode solves."""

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
