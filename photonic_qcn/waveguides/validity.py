"""Whether the coupling model can hold on a process, and what to change where it cannot.

These checks need no tables: each takes a few mode solves at most.
"""

import numpy as np

from photonic_qcn.waveguides.geometry import MAX_LENGTH_UM
from photonic_qcn.waveguides.modes import (
    GuidedMode,
    guided_modes,
    pair_coupling_per_um,
    solve_modes,
)
from photonic_qcn.waveguides.process import CrossSection, Process
from photonic_qcn.waveguides.stack import Stack
from photonic_qcn.waveguides.tables import LATERAL_MARGIN_UM, THICKNESS_MARGIN_UM, Coverage

# A mode Δβ away from a neighbour's fundamental takes about (κ/Δβ)² of its power: 1% at Δβ = 10 κ.
_LEAST_DETUNING_PER_COUPLING = 10.0
# Tables worsen on the way there: in silicon they move class powers by 0.009 at about 28 κ.
_ADVISED_DETUNING_PER_COUPLING = 31.0
# Below this, light cannot cross to a neighbour and back within the longest array.
_LEAST_COUPLING_PER_UM = np.pi / MAX_LENGTH_UM
# At this coupling an array of nine guides is about 2 mm long.
_ADVISED_COUPLING_PER_UM = 0.003
_END_COUPLING_LIMIT = 0.005  # of the strongest coupling
_MOST_TM_SHARE = 0.01  # as for TE1
_MOST_MODES_COUNTED = 16  # of each symmetry


def count_te_modes(process: Process) -> int:
    """How many TE modes the array's widest guide has at the design wavelength, up to about 16."""
    modes = guided_modes(process.stack(), process.array.max_width_um, most=_MOST_MODES_COUNTED)
    return sum(mode.is_te for mode in modes)


def require_usable_guides(process: Process) -> None:
    """Refuse guides that barely couple, or whose higher modes would take light."""
    bounds = process.array
    _require_guidance(process)
    _require_separate_modes(
        process, pair_coupling_per_um(process.stack(), bounds.min_width_um, bounds.min_gap_um)
    )
    _require_pure_te(process)
    _require_coupling(process)


def require_uncoupled_ends(process: Process) -> None:
    """Refuse an end gap at which the guides still trade light."""
    bounds = process.array
    closest, at_ends = (
        pair_coupling_per_um(process.stack(), bounds.mid_width_um, gap_um)
        for gap_um in (bounds.min_gap_um, bounds.end_gap_um)
    )
    if at_ends > _END_COUPLING_LIMIT * closest:
        # The coupling falls exponentially with the gap; aim a fifth below the limit.
        stretch = np.log(0.8 * _END_COUPLING_LIMIT) / np.log(at_ends / closest)
        advised_um = bounds.min_gap_um + stretch * (bounds.end_gap_um - bounds.min_gap_um)
        raise ValueError(
            f"guides {bounds.end_gap_um:g} µm apart still have {at_ends / closest:.1%} of the "
            f"strongest coupling; raise array.end_gap_um to {np.ceil(10 * advised_um) / 10:g}"
        )


def tm_clearance_per_um(section: CrossSection, narrowest_um: float, widest_um: float) -> float:
    """How far in β the narrowest guide's TE0 stays above the widest's TM0, throughout the tables.

    It is infinite where a mirror plane keeps the two apart, or no TM mode is guided.
    """
    if section.stack().is_symmetric:
        return np.inf
    clearances = [
        stack.k0_per_um
        * (solve_modes(stack, [narrowest_um - LATERAL_MARGIN_UM]).n_eff[0] - mode.n_eff)
        for stack in _extremes(section)
        for mode in guided_modes(stack, widest_um + LATERAL_MARGIN_UM, most=3)
        if not mode.is_te
    ]
    return float(min(clearances, default=np.inf))


def _require_guidance(process: Process) -> None:
    narrowest_um, stack = Coverage.of(process, process.array).width.low, _extremes(process)[-1]
    if not any(mode.is_te for mode in guided_modes(stack, narrowest_um, most=2)):
        raise ValueError(
            f"the narrowest guide in the tables, {narrowest_um:.3g} µm wide and "
            f"{stack.thickness_um:.3g} µm thick, barely guides light at {stack.wavelength_um:g} "
            f"µm; raise array.min_width_um (now {process.array.min_width_um:g}) or thickness_um, "
            "or narrow wavelength_range_um"
        )


def _require_separate_modes(process: Process, coupling_per_um: float) -> None:
    """The model has one mode per guide, so no higher mode may match a neighbour's fundamental.

    It must hold wherever the tables reach: one crossing there spoils the whole fit.
    """
    bounds, widths = process.array, Coverage.of(process, process.array).width
    margin_um = widths.high - bounds.max_width_um
    least_per_um = _LEAST_DETUNING_PER_COUPLING * coupling_per_um
    fundamentals = {s: solve_modes(s, [widths.low]).n_eff[0] for s in _extremes(process)}

    def detuning_per_um(max_width_um: float) -> float:
        """The least β of the narrowest guide's fundamental less β of the widest's next mode."""
        detunings = [
            stack.k0_per_um * (fundamental - higher.n_eff)
            for stack, fundamental in fundamentals.items()
            for higher in _higher_modes(stack, max_width_um + margin_um)
        ]
        return float(min(detunings, default=np.inf))

    if detuning_per_um(bounds.max_width_um) >= least_per_um:
        return
    safe_um, unsafe_um = bounds.min_width_um, bounds.max_width_um
    for _ in range(5):
        trial_um = (safe_um + unsafe_um) / 2
        if detuning_per_um(trial_um) >= _ADVISED_DETUNING_PER_COUPLING * coupling_per_um:
            safe_um = trial_um
        else:
            unsafe_um = trial_um
    advised_um = np.floor(100 * safe_um) / 100
    remedy = (
        f"lower array.max_width_um to {advised_um:g} or less, or raise array.min_width_um"
        if advised_um > bounds.min_width_um
        else "lower array.min_width_um and array.max_width_um, or raise array.min_gap_um "
        f"(now {bounds.min_gap_um:g})"
    )
    raise ValueError(
        f"TE1 of the widest guide ({bounds.max_width_um:g} µm, {_described_modes(process)}) comes "
        f"too near TE0 of the narrowest ({bounds.min_width_um:g} µm), allowing "
        f"{1e3 * margin_um:.0f} nm for fabrication error, and the coupling model has one mode per "
        f"guide; {remedy}"
    )


def _require_pure_te(process: Process) -> None:
    """Without a mirror plane, a guide's TE mode couples weakly to its neighbour's TM mode."""
    bounds, stack = process.array, process.stack()
    if stack.is_symmetric:
        return
    widths_um = [bounds.min_width_um, bounds.max_width_um]
    remedy = (
        "the coupling model has TE light only; raise array.min_width_um (now "
        f"{bounds.min_width_um:g}), so that every guide is clearly wider than it is thick"
    )
    if tm_clearance_per_um(process, *widths_um) <= 0:
        raise ValueError(f"TM0 of the widest guide passes TE0 of the narrowest, and {remedy}")
    alone = solve_modes(stack, widths_um[:1]).te_fractions[0]
    mixed = alone - solve_modes(stack, widths_um, [bounds.min_gap_um]).te_fractions.min()
    if mixed > _MOST_TM_SHARE:
        raise ValueError(f"a neighbour turns {mixed:.1%} of a guide's light into TM, and {remedy}")


def _require_coupling(process: Process) -> None:
    bounds = process.array
    strongest = pair_coupling_per_um(process.stack(), bounds.mid_width_um, bounds.min_gap_um)
    if strongest >= _LEAST_COUPLING_PER_UM:
        return
    # Extrapolate from close guides: far apart, the coupling is lost in rounding error.
    near_um = 2 * process.stack().decay_length_um()
    near, further = (
        pair_coupling_per_um(process.stack(), bounds.mid_width_um, k * near_um) for k in (1, 2)
    )
    advised_um = near_um * (1 + np.log(near / _ADVISED_COUPLING_PER_UM) / np.log(near / further))
    advised_um = max(advised_um, process.rules.min_space_um)
    narrowing = "lower array.min_width_um and array.max_width_um"
    remedy = (
        f"lower array.min_gap_um to about {advised_um:.2g}, or {narrowing}"
        if advised_um < bounds.min_gap_um
        else narrowing
    )
    raise ValueError(
        f"guides {bounds.min_width_um:g} to {bounds.max_width_um:g} µm wide (the widest has "
        f"{_described_modes(process)}) barely couple at the least gap of {bounds.min_gap_um:g} µm: "
        f"light needs {np.pi / 2e3 / strongest:.3g} mm to cross to a neighbour, and an array is at "
        f"most {MAX_LENGTH_UM / 1e3:g} mm long; {remedy}"
    )


def _described_modes(process: Process) -> str:
    count = count_te_modes(process)
    return "1 TE mode" if count == 1 else f"{count} TE modes"


def _higher_modes(stack: Stack, width_um: float) -> list[GuidedMode]:
    """The first mode after the fundamental that could take its light, if any is guided."""
    if stack.is_symmetric:
        return [mode for mode in guided_modes(stack, width_um, most=2) if mode.can_couple][1:]
    return [mode for mode in guided_modes(stack, width_um, most=3) if mode.is_te][1:2]


def _extremes(section: CrossSection) -> tuple[Stack, Stack]:
    """The tables' cross-sections that hold light most tightly, and most loosely."""
    (short_um, long_um), thickness_um = section.wavelength_range_um, section.thickness_um
    return (
        section.stack(wavelength_um=short_um, thickness_um=thickness_um + THICKNESS_MARGIN_UM),
        section.stack(wavelength_um=long_um, thickness_um=thickness_um - THICKNESS_MARGIN_UM),
    )
