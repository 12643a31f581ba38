"""What a set of readings cannot tell apart, in words."""

import numpy as np

from photonic_qcn.calibration.fitting import Fit
from photonic_qcn.calibration.network_device import NetworkDevice

_UNPHASED = (
    "No probe lit two inputs at once, so the inputs' phases are unknown and are taken as set. "
    "Predictions for superpositions hold only if that is so."
)
_SCALE = "Only the products of input and output gains are known; the largest of each is set to 1."
_TIED = 0.8  # correlation beyond which two parameters are known only together


def array_ambiguities(fit: Fit, phases_known: bool) -> list[str]:
    found = []
    if not phases_known:
        found += [
            _UNPHASED,
            "Negating all detunings leaves single-input intensities unchanged, so the sign of each "
            "fitted detuning rests on the drawn widths and the weak coupling past a neighbour.",
        ]
    if fit.rivals:
        widths = slice(2, 2 + fit.bench.device.n_outputs)
        own = fit.own[widths] - fit.own[widths].mean()
        others = [rival[widths] - rival[widths].mean() for rival in fit.rivals]
        mirror = any(np.linalg.norm(other + own) < 0.5 * np.linalg.norm(own) for other in others)
        found.append(
            f"{len(others) + 1} different builds explain the readings equally well"
            + (", one of them with the fitted detunings negated" if mirror else "")
            + ". The intervals cover them all; probes of two inputs at once tell them apart."
        )
    covariance = fit.own_covariance
    slopes = np.zeros((2, len(covariance)))
    slopes[0, 0], slopes[1, 1] = 1, 1
    slopes[0, 2 : 2 + fit.bench.device.n_outputs] = 1 / fit.bench.device.n_outputs
    (width, both), (_, thickness) = slopes @ covariance @ slopes.T
    if abs(tie := both / np.sqrt(width * thickness)) > _TIED:
        found.append(
            f"The mean width and the thickness trade against each other (correlation {tie:+.2f}); "
            "more wavelengths or a coupler sweep help to separate them."
        )
    return [
        *found,
        "Intensities show only differences of β; its common part follows from the fitted width and "
        "thickness. Changes along a guide are not fitted, so κ and β are means over the array.",
        _SCALE,
    ]


def network_ambiguities(fit: Fit, device: NetworkDevice) -> list[str]:
    negation = "Negating all detunings and hoppings leaves single-input intensities unchanged."
    found = [] if fit.bench.readings.superposed.any() else [_UNPHASED, negation]
    if rotations := device.hidden_rotations():
        found.append(
            f"Rotations of the hidden layer ({rotations} angles) change its hoppings and no "
            "intensity. Of all those networks, this is the nearest to the design."
        )
    if fit.rivals:
        found.append(
            f"{len(fit.rivals) + 1} different networks explain the readings equally well. The "
            "intervals cover them all."
        )
    return [
        *found,
        "The sign of each hidden or exit site, a shift of all energies and the unit of time change "
        "no intensity; they are kept as designed, as are the drain, dephasing and loss rates.",
        "The ports' gains and phases are fitted too, and partly trade against the hoppings: the "
        "predicted intensities are known better than the network alone.",
        _SCALE,
    ]
