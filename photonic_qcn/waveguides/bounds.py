"""Choosing where the designer may go on a stack, from its own mode solves.

The targets are those that the built-in nitride platform meets, because 3-D FDTD confirms the
coupling model there. They are stated against a mode's binding: its β above the leaking modes'.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor, log10

import numpy as np

from photonic_qcn.files.documents import parse
from photonic_qcn.waveguides.modes import guided_modes, pair_coupling_per_um, solve_modes
from photonic_qcn.waveguides.process import ArrayBounds, CrossSection, PartialBounds
from photonic_qcn.waveguides.stack import Stack
from photonic_qcn.waveguides.validity import tm_clearance_per_um

_COUPLING_PER_BINDING = 0.024  # nitride's; the terms that the model leaves out grow as its square
_STRONGEST_COUPLING_PER_UM = 0.02  # silicon's; a shorter array would show the 1 nm grid
_USEFUL_COUPLING_PER_UM = 0.008  # nine guides then take about a millimetre
_DETUNING_PER_COUPLING = 5.0  # enough to stop two neighbours trading light
_LEAST_WIDTH_RANGE_UM = 0.06  # silicon's: sixty steps of the grid
_MOST_WIDTH_RANGE = 0.2  # of the widest; the tables lose accuracy over more
_END_COUPLING = 0.001  # of the strongest
_BEND_MISMATCH = 0.001  # of the power, on entering the tightest bend; nitride's at about 100 µm
_LEAST_RADIUS_BY_COUPLING = 2.2  # silicon's R·κ; tighter bends would barely shorten an array
_WIDTH_STEP, _MOST_WIDTH_STEPS = 1.06, 8
_FURTHEST_GAP = 10.0  # in decay lengths: the coupling is then too weak for the longest array
_LEAST_FOOT_GAP_UM = 0.1  # between sloped walls' feet, so that mis-built guides stay apart


@dataclass(frozen=True)
class ChosenBounds:
    """The array's bounds, and for each key that was not given, why it has its value."""

    bounds: ArrayBounds
    reasons: Mapping[str, str]


def choose_bounds(
    section: CrossSection,
    given: PartialBounds,
    *,
    min_width_um: float,
    min_space_um: float,
    min_radius_um: float,
) -> ChosenBounds:
    """Complete the given bounds, within the foundry's least width, space and radius."""
    stack, reasons = section.stack(), {}
    closest_um = given.min_gap_um or max(min_space_um, stack.wall_run_um + _LEAST_FOOT_GAP_UM)

    if closest_um > _FURTHEST_GAP * stack.decay_length_um():
        raise ValueError(
            f"guides {closest_um:g} µm apart do not couple on this stack, whose field reaches "
            f"about {stack.decay_length_um():.2g} µm; lower array.min_gap_um or rules.min_space_um"
        )

    widest_um = given.max_width_um
    if widest_um is None:
        least_um = (given.min_width_um or min_width_um) + _LEAST_WIDTH_RANGE_UM
        widest_um, reasons["max_width_um"] = _widest(section, closest_um, least_um)
    narrowest_um = given.min_width_um or max(_narrowest(stack, widest_um), min_width_um)
    width_um = (narrowest_um + widest_um) / 2

    gap_um = given.min_gap_um or _rounded_up(
        max(closest_um, _gap_for(stack, width_um, _wanted_coupling(stack, width_um), closest_um))
    )
    strongest = pair_coupling_per_um(stack, width_um, gap_um)
    detuning = _binding(stack, widest_um) - _binding(stack, narrowest_um)
    end_gap_um = given.end_gap_um or _rounded_up(
        _gap_for(stack, width_um, _END_COUPLING * strongest, gap_um)
    )
    mismatch_um2 = _bend_mismatch_um2(stack, narrowest_um)
    radius_um = given.min_radius_um or _rounded_up(
        max(
            np.sqrt(mismatch_um2 / _BEND_MISMATCH),
            _LEAST_RADIUS_BY_COUPLING / strongest,
            min_radius_um,
        )
    )
    limit = "the least space allows" if gap_um <= _rounded_up(closest_um) else "the model holds for"
    reasons |= {
        "min_width_um": f"the range detunes a guide by {detuning / strongest:.0f} times the "
        "strongest coupling",
        "min_gap_um": f"light crosses to a neighbour in {np.pi / 2 / strongest:.0f} µm, the "
        f"strongest coupling that {limit}",
        "end_gap_um": f"the coupling has fallen to {_END_COUPLING:.1%} of the strongest",
        "min_radius_um": f"entering the tightest bend costs {mismatch_um2 / radius_um**2:.3%} of "
        "the light, and tighter ones would gain little",
        "vertex_pitch_um": "a polygon's edges are about as long as a guide is wide, or shorter",
    }
    values = {
        "min_width_um": narrowest_um,
        "max_width_um": widest_um,
        "min_gap_um": gap_um,
        "end_gap_um": end_gap_um,
        "min_radius_um": radius_um,
        "vertex_pitch_um": given.vertex_pitch_um or min(max(round(2 * width_um) / 2, 0.5), 2.0),
    }
    chosen = {key: reasons[key] for key, value in given if value is None}
    return ChosenBounds(parse(ArrayBounds, values, "array"), chosen)


def _widest(section: CrossSection, closest_um: float, least_um: float) -> tuple[float, str]:
    """A wide guide feels an error in its width least, so start from the widest single-mode one."""
    stack = section.stack()
    edge_um = _single_mode_edge_um(stack)
    width_um = max(_in_tens_of_nm(edge_um), round(least_um, 3))
    reason = f"a second TE mode is guided from {edge_um:.2f} µm"
    if width_um > edge_um:
        reason += ", but the least width leaves no room below that"

    def tm_is_near(width_um: float) -> bool:
        clearance = tm_clearance_per_um(section, _narrowest(stack, width_um), width_um)
        return clearance < 2 * _wanted_coupling(stack, width_um)

    def couples_weakly(width_um: float) -> bool:
        middle_um = (width_um + _narrowest(stack, width_um)) / 2
        useful = min(_USEFUL_COUPLING_PER_UM, _wanted_coupling(stack, middle_um))
        return pair_coupling_per_um(stack, middle_um, closest_um) < useful

    if tm_is_near(width_um):
        for _ in range(_MOST_WIDTH_STEPS):
            width_um = _in_tens_of_nm(width_um * _WIDTH_STEP)
            if not tm_is_near(width_um):
                break
        return width_um, f"{reason}, but narrower guides would mix TE light with TM"
    widest_um = width_um
    for _ in range(_MOST_WIDTH_STEPS):
        narrower_um = _in_tens_of_nm(width_um / _WIDTH_STEP)
        if narrower_um < least_um or not couples_weakly(width_um) or tm_is_near(narrower_um):
            break
        width_um = narrower_um
    if width_um < widest_um:
        reason += ", but such wide guides would couple too weakly"
    return width_um, reason


def _single_mode_edge_um(stack: Stack) -> float:
    # The effective-index method puts the edge too low: by a quarter in oxide, by half under air.
    estimate_um = stack.wavelength_um / (2 * np.sqrt(stack.layer_index**2 - stack.floor_index**2))
    if estimate_um < stack.thickness_um / 3:
        raise ValueError(
            f"a core {stack.thickness_um:g} µm thick has many modes at {stack.wavelength_um:g} µm, "
            "whatever its width; lower thickness_um, or make a single-mode rib with slab_um"
        )
    single_um, multiple_um = 0.9 * estimate_um + stack.wall_run_um, 2.5 * estimate_um
    for _ in range(7):  # to about 1%
        trial_um = (single_um + multiple_um) / 2
        modes = guided_modes(stack, trial_um, most=3)
        if sum(mode.is_te and mode.can_couple for mode in modes) > 1:
            multiple_um = trial_um
        else:
            single_um = trial_um
    return float(single_um)


def _narrowest(stack: Stack, widest_um: float) -> float:
    most_um = _MOST_WIDTH_RANGE * widest_um
    per_um = (_binding(stack, widest_um) - _binding(stack, widest_um - most_um)) / most_um
    needed_um = _DETUNING_PER_COUPLING * _wanted_coupling(stack, widest_um - most_um / 2) / per_um
    return _in_tens_of_nm(widest_um - min(max(needed_um, _LEAST_WIDTH_RANGE_UM), most_um))


def _gap_for(stack: Stack, width_um: float, coupling_per_um: float, start_um: float) -> float:
    """The gap, no less than the start, with this coupling; ln κ is nearly straight in the gap."""
    gap_um, step_um = start_um, stack.decay_length_um()
    for _ in range(2):
        here, further = (pair_coupling_per_um(stack, width_um, gap_um + d) for d in (0, step_um))
        gap_um += step_um * np.log(here / coupling_per_um) / np.log(here / further)
        if gap_um <= start_um:
            return start_um
    return float(gap_um)


def _bend_mismatch_um2(stack: Stack, width_um: float) -> float:
    """A bound on the share of light lost on entering a bend, per squared curvature.

    In second-order perturbation a bend raises β by Σ|V|²/Δ and sheds Σ|V|²/Δ², where every Δ is at
    least the binding.
    """
    binding = _binding(stack, width_um)
    # Gentle enough for second order: β changes by 2% of the binding across the guide.
    curvature = 0.02 * binding / (stack.k0_per_um * stack.typical_index * width_um)
    bent = solve_modes(stack, [width_um], curvatures_per_um=[curvature]).n_eff[0]
    rise = stack.k0_per_um * (bent - stack.floor_index) - binding
    return float(rise / curvature**2 / binding)


def _wanted_coupling(stack: Stack, width_um: float) -> float:
    return min(_COUPLING_PER_BINDING * _binding(stack, width_um), _STRONGEST_COUPLING_PER_UM)


@lru_cache
def _binding(stack: Stack, width_um: float) -> float:
    return float(stack.k0_per_um * (solve_modes(stack, [width_um]).n_eff[0] - stack.floor_index))


def _in_tens_of_nm(size_um: float) -> float:
    return floor(100 * size_um + 1e-6) / 100


def _rounded_up(value: float) -> float:
    """To two significant figures."""
    decimals = 1 - floor(log10(value))
    return round(ceil(value * 10.0**decimals - 1e-6) / 10.0**decimals, decimals)
