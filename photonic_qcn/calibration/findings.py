"""From a fit to a calibration's result."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.calibration import estimates, screening
from photonic_qcn.calibration.ambiguities import array_ambiguities, network_ambiguities
from photonic_qcn.calibration.array_device import ArrayDevice
from photonic_qcn.calibration.correction import correct
from photonic_qcn.calibration.fitting import Fit
from photonic_qcn.calibration.network_device import NetworkDevice
from photonic_qcn.calibration.results import Calibration, NetworkCalibration, Ports
from photonic_qcn.calibration.structures import Structures
from photonic_qcn.calibration.subjects import design_wavelength_um
from photonic_qcn.chip.as_built import AsBuilt
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Complex, Numbers, Real

_PHASES_HOLD_UM = 2e-4  # routes of unequal length turn the inputs' phases with wavelength
_LEAST_NOISE = 0.01  # that the corrected read-out must stand


def _shared_fields(fit: Fit, dead: NDArray[np.bool_], design_um: float) -> dict[str, Any]:
    """The fields that every result has, apart from its estimates."""
    bench, goodness, readings = fit.bench, fit.goodness, fit.bench.readings
    before, after, background = bench.ports(fit.posterior.parameters)
    after = after * ~dead
    tops = np.abs(before).max(axis=1), after.max(axis=1)
    wavelengths = np.unique(readings.wavelengths_um)
    ports = Ports(
        wavelengths,
        before / tops[0][:, None] * np.exp(-1j * np.angle(before[:, :1])),
        after / tops[1][:, None],
        tops[0] ** 2 * tops[1] * bench.unit / bench.launched,
        background * ~dead * bench.unit,
        int(np.abs(wavelengths - design_um).argmin()),
    )
    notes = list(readings.notes)
    if dead.any():
        notes.append(f"Dead or unmeasured outputs, left out: {_output_names(dead)}.")
    if (clipped := readings.clipping.astype(bool) & bench.fitted).any():
        notes.append(
            f"{clipped.sum()} readings at a detector's limit count only as bounds: "
            f"{_output_names(clipped.any(axis=0))}."
        )
    if goodness.outliers.any():
        notes.append(f"Outliers, left out: {screening.listed(readings.cells(goodness.outliers))}.")
    if not fit.posterior.settled:
        notes.append("The fit explains the readings but had not settled; its intervals are rough.")
    for name, prior in bench.device.priors.items():
        if (widened := fit.posterior.spreads[bench.where[name]][0]) > 2 * prior.spread:
            notes.append(
                f"The readings widened the prior on {name} "
                f"from {prior.spread:.2g} to {widened:.2g}."
            )
    return {
        "goodness": goodness,
        "ports": ports,
        "notes": notes,
        "converged": fit.posterior.settled,
    }


class _DrawnEffects:
    """A fitted array's effects at each wavelength, solved when first asked for. It pickles."""

    def __init__(self, device: ArrayDevice, parameters: Real) -> None:
        self._device, self._parameters = device, parameters
        self._solved: dict[int, Complex] = {}

    def __call__(self, band: int) -> Complex:
        if band not in self._solved:
            self._solved[band] = self._device.drawn_effects(self._parameters, band)
        return self._solved[band]


def _network_effects(network: Network, band: int) -> Complex:
    """A network has no wavelength, so every band has the same effects."""
    return network.effects()


def _output_names(chosen: NDArray[np.bool_]) -> str:
    return screening.listed([f"out_{port}" for port in np.flatnonzero(chosen)])


def network_result(device: NetworkDevice, fit: Fit, dead: NDArray[np.bool_]) -> NetworkCalibration:
    elements = estimates.network_elements(fit, device)
    network = device.network.replace(hamiltonian=device.hamiltonian(fit.own))
    return NetworkCalibration(
        **_shared_fields(fit, dead, 0),
        estimates={"network": elements},
        directions=estimates.directions(fit, [f"[{element.name}]" for element in elements]),
        ambiguities=network_ambiguities(fit, device),
        effects_at=partial(_network_effects, network),
        network=network,
    )


def chip_result(
    device: ArrayDevice,
    fit: Fit,
    dead: NDArray[np.bool_],
    rows: Numbers | None,
    structures: Structures | None,
    rng: np.random.Generator,
) -> Calibration:
    chip, readings = device.chip, fit.bench.readings
    design_um = design_wavelength_um(chip)
    common = _shared_fields(fit, dead, design_um)
    ports, builds = common["ports"], device.builds(fit.own)
    near = np.abs(readings.wavelengths_um - design_um) < _PHASES_HOLD_UM
    phases_known = not screening.unphased_inputs(readings.amplitudes[near] != 0).size
    if readings.superposed.any() and not phases_known:
        raise ValueError(
            f"{readings.source} does not fix the inputs' phases at the design wavelength, "
            f"{1e3 * design_um:g} nm, where the chip works; measure the superpositions there"
        )
    gains = ports.input_gains[ports.nearest]
    built = AsBuilt(
        width_nm=np.ravel(builds.width_nm),
        pitch_nm=np.ravel(builds.pitch_nm),
        thickness_nm=float(fit.own[1]),
        input_gains=gains if phases_known else np.abs(gains) + 0j,
        output_gains=ports.output_gains[ports.nearest],
        background=ports.background / ports.levels[ports.nearest],
    )
    noise = max(fit.goodness.noise, _LEAST_NOISE)
    correction = correct(
        chip, built, rows, noise, max(device.model_error, fit.posterior.model_error), rng
    )

    terms = estimates.ArrayTerms(fit, device, (0, chip.length_um))
    tables = {
        "deviations": estimates.deviations(fit, device),
        "couplings": terms.couplings(),
        "propagation constants": terms.propagation_constants(),
        "detunings": terms.detunings(),
    }
    network = None
    if chip.sites:
        straight = estimates.ArrayTerms(fit, device, chip.sites.straight_um)
        network, tables["network"] = estimates.chain_elements(straight, chip.sites)
    return Calibration(
        **common,
        estimates=tables,
        directions=estimates.directions(fit, estimates.array_parameter_names(chip.n_guides)),
        ambiguities=array_ambiguities(fit, phases_known),
        effects_at=_DrawnEffects(device, fit.own),
        correction=correction,
        phases_known=phases_known,
        network=network,
        structures=structures,
    )
