"""How long a heater must be, from the heat flow through the layer stack.

A filament lies on oxide that is held at the substrate's temperature below. With k the wavenumber
across it, w its width, d the oxide's depth, h the guide's height over the substrate and λ the
oxide's conductivity, a power p per unit length raises

    the filament by  p/(πλ) ∫ sinc²(kw/2) tanh(kd) dk/k,
    the guide by     p/(πλ) ∫ sinc(kw/2) sinh(kh)/cosh(kd) dk/k.

The guide's rise times the length sets the phase, so the power for π does not depend on the length,
and a filament twice as long runs half as hot.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from photonic_qcn.layout.conventions import PDK
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations
from photonic_qcn.waveguides.geometry import Slices

_OXIDE, _SILICON = 1.38e-3, 0.148  # conductivities, in mW/µm/K
_RATED_HALF_TURNS = 3.0  # of phase: 2π, and half as much again for a weaker heater than estimated
_LEAST_HALF_TURNS = 2.4  # a heater that cannot give this within its rating is refused
_LENGTH_STEP_UM = 10
_TYPICAL_INDEX_PER_K = 2e-5  # for a platform that gives no thermo-optic coefficient


@dataclass(frozen=True)
class Filament:
    """One heater, alone on a die that is held at the ambient temperature.

    Attributes:
        pi_power_mw: In the filament, for a phase of π.
        kelvin_um_per_mw: Its rise in temperature, times its length, per unit power.
        max_rise_k: The rise at which it is rated.
    """

    length_um: float
    width_um: float
    sheet_ohm: float
    pi_power_mw: float
    kelvin_um_per_mw: float
    max_rise_k: float

    @property
    def resistance_ohm(self) -> float:
        return self.sheet_ohm * self.length_um / self.width_um

    @property
    def rise_k(self) -> float:
        """Above ambient, at a phase of 2π."""
        return 2 * self.pi_power_mw * self.kelvin_um_per_mw / self.length_um

    @property
    def max_mw(self) -> float:
        return self.pi_power_mw * min(_RATED_HALF_TURNS, 2 * self.max_rise_k / self.rise_k)

    @property
    def max_ma(self) -> float:
        return math.sqrt(1e3 * self.max_mw / self.resistance_ohm)

    @property
    def shortest_um(self) -> float:
        """A shorter one would overheat before it had turned the phase far enough."""
        return self.length_for_um(2 * self.max_rise_k / _LEAST_HALF_TURNS)

    def length_for_um(self, rise_k: float) -> float:
        """The length that keeps to a rise at 2π."""
        steps = self.length_um * self.rise_k / rise_k / _LENGTH_STEP_UM
        return _LENGTH_STEP_UM * math.ceil(steps - 1e-9)

    def shortened(self, by_um: float) -> "Filament":
        steps = math.ceil(by_um / _LENGTH_STEP_UM)
        return replace(self, length_um=self.length_um - _LENGTH_STEP_UM * steps)


def size_filament(pdk: PDK) -> Filament:
    """The filament for a die with room to spare, or the one that the conventions prescribe.

    Raises:
        ValueError: If a prescribed one would overheat.
    """
    heater = pdk.heater
    own, at_guide = _kelvin_um_per_mw(pdk)
    filament = Filament(
        length_um=heater.length_um or 1.0,
        width_um=heater.width_um,
        sheet_ohm=heater.sheet_ohm,
        pi_power_mw=heater.pi_power_mw or round(math.pi / (phase_per_k_um(pdk) * at_guide), 1),
        kelvin_um_per_mw=own,
        max_rise_k=heater.max_rise_k,
    )
    if heater.length_um is None:
        length_um = max(filament.length_for_um(heater.rise_k), filament.shortest_um)
        return replace(filament, length_um=length_um)
    if filament.length_um < filament.shortest_um:
        raise ValueError(
            f"heaters of {heater.width_um:g} × {heater.length_um:g} µm would overheat: they run "
            f"{filament.rise_k:.0f} K above ambient at 2π and are rated for "
            f"{heater.max_rise_k:g} K with some phase to spare; leave heater.length_um out of the "
            f"conventions, make it {filament.shortest_um:g} or more, or raise heater.max_rise_k"
        )
    return filament


def phase_per_k_um(pdk: PDK) -> float:
    """What 1 K adds to the phase of 1 µm of route."""
    process = pdk.platform.process
    if not (process.core.thermo_optic_per_k or process.cladding.thermo_optic_per_k):
        return 2 * math.pi / process.wavelength_um * _TYPICAL_INDEX_PER_K
    model = CouplingModel(pdk.platform, ProcessDeviations(warming_k=np.array([0.0, 1.0])))
    lone = Slices.straight([pdk.width_um] * 2, 3 * process.array.end_gap_um)
    cold, warm = model.bands(lone).diagonal[:, 0, 0]
    return float(abs(warm - cold))


def _kelvin_um_per_mw(pdk: PDK) -> tuple[float, float]:
    """The rise of the filament, and of its guide over the other arm, per unit power per length."""
    heater = pdk.heater
    depth = heater.over_guide_um + heater.under_guide_um
    step = 0.05 / max(depth, heater.width_um)
    k = step * (np.arange(8000) + 0.5)
    across = np.sinc(k * heater.width_um / (2 * np.pi))
    # sinh(kh)/cosh(kd), in a form that cannot overflow
    down = -np.exp(-k * heater.over_guide_um) * np.expm1(-2 * k * heater.under_guide_um)
    down /= 1 + np.exp(-2 * k * depth)
    own = np.sum(across**2 * np.tanh(k * depth) / k) * step / _OXIDE
    at_guide = np.sum(across * down / k) * step / _OXIDE
    # In the substrate the heat spreads as from a line, from about the oxide's depth outwards.
    spreading = math.log(max(heater.arm_pitch_um / depth, 1)) / _SILICON
    return float(own + spreading) / math.pi, float(at_guide + spreading) / math.pi
