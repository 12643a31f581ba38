"""Which grating a stack gets: its trenches, the fibre's angle, and the loss to budget.

A foundry's tuned grating is used on its own stack. On any other, the grating equation

    n = λ / period + sin(angle)

sets the period. Angles are from the chip's normal, in air, leaning away from the guide.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from photonic_qcn import lazy
from photonic_qcn.layout.conventions import PDK, TunedGrating
from photonic_qcn.layout.polygons import snap
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.process import GRID_UM
from photonic_qcn.waveguides.stack import Stack

UNMEASURED_LOSS_DB = 7.0

_ANGLE_DEG = 20.0  # nearer the normal, a deep grating reflects most of its light
_STEEPEST_DEG = 60.0
_LEAST_STEP, _STRONG_STEP = 0.03, 0.6  # of the index, from a tooth to a trench
_FILL, _STRONG_FILL = 0.5, 0.8
# Light that crosses a trench unguided lags less than a mean of the permittivity says. The factor
# is fitted to 2-D field solves of silicon and nitride films.
_UNGUIDED_CROSSING = 0.14
_SAME_CORE, _SAME_CLADDING = 0.07, 0.01  # differences of index that move the angle by about 1°
_WAVEFRONT_VARIANCE = 0.024  # of (2y / width)², over the cos² profile of a wide guide's mode


class NoGrating(ValueError):
    """The stack or its rules allow no grating that would couple."""


@dataclass(frozen=True)
class GratingDesign:
    """A grating along the light's way out.

    Attributes:
        trenches_um: (T, 2) where each trench starts and ends; the first starts at 0.
        angle_deg: Of the fibre.
        loss_db: Between the fibre and the grating's wide guide.
        loss_basis: Where that figure comes from.
    """

    period_um: float
    trenches_um: Real
    angle_deg: float
    loss_db: float
    loss_basis: str


def design_grating(pdk: PDK) -> GratingDesign:
    """The foundry's tuned grating where it applies, or else one from the grating equation.

    Raises:
        NoGrating: With the reason.
    """
    grating, rules = pdk.grating, pdk.platform.process.rules
    if tuned := _tuned_grating(pdk):
        period_um, angle_deg, matching_um = tuned.period_um, tuned.angle_deg, tuned.matching_um
        trench_um = snap(period_um * (1 - tuned.fill))
        loss_db, loss_basis = tuned.loss_db, tuned.loss_basis
    else:
        period_um, trench_um, angle_deg = _from_grating_equation(pdk)
        matching_um, loss_db, loss_basis = None, UNMEASURED_LOSS_DB, "estimate"
    if (tooth_um := period_um - trench_um) < rules.min_width_um - GRID_UM / 2:
        raise NoGrating(
            f"a grating needs a period of {period_um:g} µm, which leaves teeth of "
            f"{max(tooth_um, 0):.3g} µm where the platform's least width is {rules.min_width_um:g}"
        )
    trenches = period_um * np.arange(grating.periods)[:, None] + [0, trench_um]
    if matching_um:
        trenches = np.vstack([[0, matching_um[0]], trenches + sum(matching_um)])
    if grating.loss_db is not None:
        loss_db, loss_basis = grating.loss_db, "the recipe's"
    return GratingDesign(period_um, trenches, angle_deg, loss_db, loss_basis)


def why_no_grating(pdk: PDK) -> str | None:
    """The reason that a die cannot have built-in gratings, if there is one."""
    try:
        design_grating(pdk)
    except NoGrating as error:
        return str(error)
    return None


def taper_loss_db(pdk: PDK, length_um: float) -> float:
    """What a linear taper loses, as it delivers a curved wavefront to straight trenches."""
    stack = pdk.platform.process.stack()
    lag_rad = stack.k0_per_um * stack.layer_index * pdk.grating.width_um**2 / (8 * length_um)
    return 10 / math.log(10) * _WAVEFRONT_VARIANCE * lag_rad**2


def _tuned_grating(pdk: PDK) -> TunedGrating | None:
    """The foundry's, unless the stack, the rules or the recipe differ from what it is for."""
    grating, process = pdk.grating, pdk.platform.process
    if (tuned := grating.tuned) is None:
        return None
    stack = process.stack()
    is_its_stack = (
        (stack.wavelength_um, stack.thickness_um) == (tuned.wavelength_um, tuned.thickness_um)
        and not stack.slab_um
        and abs(stack.n_core - tuned.core_index) < _SAME_CORE
        and all(
            abs(n - tuned.cladding_index) < _SAME_CLADDING for n in (stack.n_clad, stack.n_above)
        )
    )
    is_unchanged = (
        grating.period_um in (None, tuned.period_um)
        and grating.fill in (None, tuned.fill)
        and grating.angle_deg in (None, tuned.angle_deg)
    )
    tooth_um = tuned.period_um * tuned.fill
    sizes_um = np.array([(tuned.period_um - tooth_um, tooth_um), tuned.matching_um or (1e3, 1e3)])
    keeps_rules = (sizes_um >= (process.rules.min_space_um, process.rules.min_width_um)).all()
    return tuned if is_its_stack and is_unchanged and keeps_rules else None


def _from_grating_equation(pdk: PDK) -> tuple[float, float, float]:
    """The period, the trench and the angle, with whichever of them the recipe gives."""
    grating, process = pdk.grating, pdk.platform.process
    stack = process.stack()
    step = stack.layer_index - _trench_index(stack)
    if step < _LEAST_STEP and not (grating.period_um and grating.angle_deg is not None):
        raise NoGrating(
            f"etching changes this stack's index by only {step:.2g}, so a grating would send "
            "almost no light to a fibre"
        )
    fill = grating.fill or (_STRONG_FILL if step > _STRONG_STEP else _FILL)

    def trench_um(period_um: float) -> float:
        return snap(max(period_um * (1 - fill), process.rules.min_space_um))

    def sine(period_um: float) -> float:
        kept = max(1 - trench_um(period_um) / period_um, 0)
        return _grating_index(stack, kept) - stack.wavelength_um / period_um

    angle_deg = grating.angle_deg
    if grating.period_um:
        period_um = snap(grating.period_um)
        if angle_deg is None:
            if abs(sine(period_um)) > math.sin(math.radians(_STEEPEST_DEG)):
                raise NoGrating(
                    f"a grating of period {period_um:g} µm sends its light to no fibre on this "
                    "stack; leave out period_um, or give angle_deg with it"
                )
            angle_deg = round(math.degrees(math.asin(sine(period_um))), 1)
        return period_um, trench_um(period_um), angle_deg

    angle_deg = _ANGLE_DEG if angle_deg is None else angle_deg
    wanted = math.sin(math.radians(angle_deg))
    bracket_um = stack.wavelength_um * np.array([0.1, 20])
    period_um = snap(
        lazy.scipy.optimize.brentq(
            lambda period: sine(period) - wanted, *bracket_um, xtol=GRID_UM / 10
        )
    )
    return period_um, trench_um(period_um), angle_deg


def _trench_index(stack: Stack) -> float:
    return stack.floor_index if stack.slab_um else stack.n_above


def _grating_index(stack: Stack, fill: float) -> float:
    """The index of the wave in a grating, from that of a slab with its mean permittivity."""
    if stack.slab_um:  # a trench still guides
        mean = fill * stack.layer_index + (1 - fill) * stack.floor_index
    else:
        blended = math.sqrt(fill * stack.n_core**2 + (1 - fill) * stack.n_above**2)
        try:
            mean = replace(stack, n_core=max(blended, stack.n_clad)).layer_index
        except ValueError:  # so little is left that it is cut off
            mean = stack.floor_index
    step = stack.layer_index - _trench_index(stack)
    return mean - _UNGUIDED_CROSSING * step * (stack.layer_index - mean)
