"""What a calibration returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from photonic_qcn.calibration.correction import Correction
from photonic_qcn.calibration.estimates import Direction, Estimate
from photonic_qcn.calibration.goodness import Goodness
from photonic_qcn.calibration.process_bias import save_biased_platform
from photonic_qcn.calibration.readings import listed
from photonic_qcn.calibration.screening import SAME_WAVELENGTH_UM
from photonic_qcn.calibration.structures import Structures
from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.process import Bias
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.models.network import Network
from photonic_qcn.models.states import checked_rows
from photonic_qcn.solver.arrays import Complex, Real, expectations


@dataclass(frozen=True)
class Ports:
    """The lab around the device, at each of the W measured wavelengths.

    Attributes:
        input_gains: (W, L) complex; the largest is 1 in size and the first is real.
        output_gains: (W, N); the largest is 1, and a dead port's is 0.
        levels: (W,) the reading per unit of power launched, with those gains at 1.
        background: (N,) in the readings' unit.
        nearest: The index of the wavelength nearest the design's.
    """

    wavelengths_um: Real
    input_gains: Complex
    output_gains: Real
    levels: Real
    background: Real
    nearest: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Refit:
    """What every calibration finds.

    Attributes:
        estimates: Named tables of quantities, each beside its designed value and with its interval.
        directions: The combinations of the device's parameters, the best determined first.
        ambiguities: What these readings cannot tell apart.
        notes: What was set aside or assumed.
        converged: Whether further steps of the fit would gain next to nothing.
    """

    goodness: Goodness
    ports: Ports
    estimates: dict[str, list[Estimate]]
    directions: list[Direction]
    ambiguities: list[str]
    notes: list[str]
    converged: bool
    effects_at: Callable[[int], Complex] = field(repr=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'; '.join(f'{k}: {v}' for k, v in self.facts()[:3])})"

    def predict_powers(self, amplitudes: ArrayLike, wavelength_nm: float | None = None) -> Real:
        """(S, N) what the lab's detectors would read for the input settings (S, L).

        The unit is the measured file's, with dBm as mW. The wavelength must be a measured one; by
        default it is the nearest to the design's.
        """
        ports, band = self.ports, self.ports.nearest
        if wavelength_nm is not None:
            offsets = np.abs(ports.wavelengths_um - 1e-3 * wavelength_nm)
            if offsets[band := int(offsets.argmin())] > 2 * SAME_WAVELENGTH_UM:
                raise ValueError(
                    f"the ports are known at {listed(np.round(1e3 * ports.wavelengths_um, 2))} nm, "
                    f"not at {wavelength_nm:g}; give one of those"
                )
        fields = (
            checked_rows(amplitudes, ports.input_gains.shape[1], "amplitude")
            * ports.input_gains[band]
        )
        powers = expectations(self.effects_at(band), fields).clip(0)
        return ports.levels[band] * ports.output_gains[band] * powers + ports.background

    def facts(self) -> list[tuple[str, str]]:
        """The headline results, in words."""
        fit, at = self.goodness, 1e3 * self.ports.wavelengths_um
        where = f" at {len(at)} wavelengths" if len(at) > 1 else f" at {at[0]:g} nm" * bool(at[0])
        determined = sum(direction.determined for direction in self.directions)
        return [
            (
                "Readings",
                f"{len(fit.fitted)} probes{where}, {fit.outliers.sum()} outliers set aside",
            ),
            (
                "Fit",
                f"passes: χ² {fit.chi_square:.2f} per degree of freedom, noise {fit.noise:.1%}",
            ),
            (
                "Left-out probes",
                f"port shares to {fit.left_out_rms:.4f} rms (fitted: {fit.rms:.4f})",
            ),
            (
                "Determined",
                f"{determined} of {len(self.directions)} directions; the rest are the prior",
            ),
        ]

    def summary(self) -> dict[str, Any]:
        """Everything but the residuals, as plain values for JSON."""
        fit, ports = self.goodness, self.ports
        figures = ("passed", "chi_square", "freedom", "noise", "rms", "left_out_rms")
        return {name: getattr(fit, name) for name in figures} | {
            "converged": self.converged,
            "probes": len(fit.fitted),
            "unit": fit.readings.unit,
            "outliers": [
                {"row": str(fit.readings.names[row]), "port": int(port)}
                for row, port in np.argwhere(fit.outliers)
            ],
            "estimates": {name: list(map(asdict, table)) for name, table in self.estimates.items()},
            "ports": {
                "wavelengths_nm": (1e3 * ports.wavelengths_um).tolist(),
                "input_amplitudes": np.abs(ports.input_gains).tolist(),
                "input_phases_rad": np.angle(ports.input_gains).tolist(),
                "output_gains": ports.output_gains.tolist(),
                "levels": ports.levels.tolist(),
                "background": ports.background.tolist(),
            },
            "directions": list(map(asdict, self.directions)),
            "ambiguities": self.ambiguities,
            "notes": self.notes,
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class NetworkCalibration(Refit):
    """A network refitted to its exits' intensities. Its one table of estimates is "network"."""

    network: Network


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration(Refit):
    """A chip refitted to its outputs' powers, and corrected.

    Its tables of estimates are "deviations", "couplings", "propagation constants", "detunings"
    and, for a direct chip, "network".

    Attributes:
        phases_known: Whether superpositions at the design wavelength fixed the inputs' phases.
        network: The network that a direct chip holds as built.
        structures: The test structures that were read with it.
    """

    correction: Correction
    phases_known: bool
    network: Network | None = None
    structures: Structures | None = None

    @property
    def chip(self) -> Chip:
        """The corrected chip. It still draws the designed geometry."""
        return self.correction.chip

    @property
    def bias(self) -> Bias:
        """The process's offsets from the drawing, those already in the platform included."""
        known, (width, thickness) = (
            self.chip.platform.process.bias,
            self.estimates["deviations"][:2],
        )
        found = {
            "width_nm": round(known.width_nm + width.fitted, 2),
            "thickness_nm": round(known.thickness_nm + thickness.fitted, 2),
        }
        try:
            return known.replace(**found)
        except ValueError:
            raise ValueError(
                f"a bias of {found['width_nm']:+g} nm in width and {found['thickness_nm']:+g} nm "
                "in thickness is more than a platform can carry; put the built thickness in a "
                "platform of your own, and run `pqcn platform build`"
            ) from None

    def save_platform(self, path: PathLike) -> None:
        """Write the chip's platform with the fitted bias, for the next design."""
        save_biased_platform(self.chip.platform, self.bias, path)

    def facts(self) -> list[tuple[str, str]]:
        correction = self.correction
        offsets = [
            f"{one.name} {one.fitted:+.1f} nm ({one.low:+.1f} to {one.high:+.1f})"
            for one in self.estimates["deviations"][:2]
        ]
        labels = (
            f"{correction.before:.1%} as built, {correction.after:.1%} corrected "
            f"(simulated, {correction.states})"
        )
        if not self.phases_known:
            labels = (
                "unknown, as the inputs' phases were not measured; the correction takes them as set"
            )
        return [*super().facts(), ("As built", ", ".join(offsets)), ("Design's label", labels)]

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "phases_known": self.phases_known,
            "agreement_as_built": self.correction.before if self.phases_known else None,
            "agreement_corrected": self.correction.after if self.phases_known else None,
            "structures": self.structures and self.structures.summary(),
        }
