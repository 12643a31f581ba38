"""95% confidence intervals of physical quantities, and what the readings leave undetermined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from photonic_qcn.calibration.forward.array import ArrayDevice
from photonic_qcn.calibration.forward.launch import HeaterTree
from photonic_qcn.calibration.forward.network import NetworkDevice
from photonic_qcn.calibration.multistart import Fit
from photonic_qcn.chip.device import SiteMap
from photonic_qcn.chip.input_stage import InputStage
from photonic_qcn.chip.sites import chain_order, site_names
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Real
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.geometry import Slices

_SIGMAS_95 = 1.96
_DETERMINED = 0.5  # the data at least halve the prior's spread
_NUDGE_NM = 0.01  # the step of the finite differences
_COUPLING_SIGMA = 0.0015  # of the tables' mean κ, as a share, against a full-vector solve
_ARRAY_WARMING_K = 10  # assumed, of the array under a die's probes
_SAMPLED_SLICES = 40  # enough for a Jacobian, which only sizes the intervals

_UNPHASED = (
    "No probe lit two inputs at once, so the inputs' phases are unknown and are taken as set. "
    "Predictions for superpositions hold only if that is so."
)
UNFITTED_INDEX = (
    "This chip's tables do not cover the core's index, so any error in that index is counted as "
    "width and thickness."
)
_SCALE = "Only the products of input and output gains are known; the largest of each is set to 1."
_TIED = 0.8  # correlation beyond which two parameters are known only together


@dataclass(frozen=True)
class Estimate:
    """A quantity as designed and as fitted, with its 95% interval.

    Attributes:
        determined: Whether the readings at least halved its spread. If not, it is mostly the prior.
    """

    name: str
    unit: str
    designed: float
    fitted: float
    low: float
    high: float
    determined: bool

    def cells(self) -> tuple[str, ...]:
        """A table's row, to two figures of the interval's width."""
        digits = int(np.clip(1 - np.floor(np.log10(max(self.high - self.low, 1e-12))), 0, 9))
        designed, fitted, low, high = (
            f"{value:.{digits}f}" for value in (self.designed, self.fitted, self.low, self.high)
        )
        known_from = "data" if self.determined else "prior"
        return self.name, designed, fitted, f"{low} to {high}", known_from


@dataclass(frozen=True)
class Direction:
    """A combination of the device's parameters, and how much of its prior spread is left."""

    name: str
    spread_left: float

    @property
    def determined(self) -> bool:
        return self.spread_left < _DETERMINED


def confidence_intervals(
    fit: Fit,
    names: Sequence[str],
    unit: str,
    designed: Real,
    fitted: Real,
    jacobian: Real,
    systematic: Real | float = 0,
) -> list[Estimate]:
    """Propagate the posterior's covariance to quantities (Q,) through their Jacobian (Q, P).

    An interval reaches over every degenerate solution. `systematic` (Q,) is the standard deviation
    of errors that no reading shows.
    """
    variances = ((jacobian @ fit.device_covariance) * jacobian).sum(axis=1)
    margins = _SIGMAS_95 * np.sqrt(variances + systematic**2)
    prior_sigmas = np.linalg.norm(jacobian * fit.device_prior_sigmas, axis=1)
    offsets = np.array([fit.device_parameters, *fit.degenerate_solutions]) - fit.device_parameters
    solutions = fitted + offsets @ jacobian.T
    low, high = solutions.min(axis=0) - margins, solutions.max(axis=0) + margins
    determined = high - low < 2 * _SIGMAS_95 * _DETERMINED * prior_sigmas
    columns = (values.tolist() for values in (designed, fitted, low, high, determined))
    return [Estimate(name, unit, *row) for name, *row in zip(names, *columns, strict=True)]


def directions(fit: Fit, names: Sequence[str]) -> list[Direction]:
    """The posterior's principal axes in units of the prior, the best determined first."""
    prior_sigmas = fit.device_prior_sigmas
    variances, axes = np.linalg.eigh(fit.device_covariance / np.outer(prior_sigmas, prior_sigmas))
    found = []
    for variance, axis in zip(variances, axes.T, strict=True):
        main = np.argsort(-np.abs(axis))[:3]
        axis = axis * np.sign(axis[main[0]])
        terms = [f"{axis[k]:+.2f} {names[k]}" for k in main if abs(axis[k]) > 0.2 or k == main[0]]
        rest = " …" if np.square(axis[main[: len(terms)]]).sum() < 0.9 else ""
        found.append(Direction(" ".join(terms) + rest, float(np.sqrt(max(variance, 0)))))
    return found


def array_parameter_names(device: ArrayDevice) -> list[str]:
    own = [*_each("width", device.n_outputs), *_between("pitch", device.n_outputs)]
    return ["shared width", "thickness", *own, "core index"][: device.size]


def core_index(fit: Fit, device: ArrayDevice) -> list[Estimate]:
    process, row = device.chip.platform.process, device.shared_row(0, 0, 1)[None]
    designed = np.array([process.core.index + process.bias.core_index])
    fitted = designed + row @ fit.device_parameters
    return confidence_intervals(fit, ["core index"], "", designed, fitted, row)


def heater_tables(fit: Fit, before: InputStage, fitted: InputStage) -> dict[str, list[Estimate]]:
    """Each heater's power for π and phase with no power, and each splitter's crossing share.

    A phase that all lanes share is unseen, so a lane's heater is judged against the other lanes.
    """
    model, heaters = fit.model, fitted.heaters
    rows = {name: np.eye(model.size)[where] for name, where in model.groups.items()}

    def table(names: list[str], unit: str, was: Real, now: Real, jacobian: Real) -> list[Estimate]:
        margins = _SIGMAS_95 * np.sqrt(np.sum(jacobian @ fit.posterior.covariance * jacobian, 1))
        prior_margins = _SIGMAS_95 * np.linalg.norm(jacobian * fit.posterior.prior_sigmas, axis=1)
        columns = was, now, now - margins, now + margins, margins < _DETERMINED * prior_margins
        cells = zip(names, *(column.tolist() for column in columns), strict=True)
        return [Estimate(name, unit, *row) for name, *row in cells]

    def from_first_lane(offsets: Real) -> Real:
        first = fitted.n_inputs - 1
        return np.r_[offsets[:first], offsets[first:] - offsets[first]]

    powers, lanes = fitted.pi_power_mw, rows["phase"][np.argsort(fitted.lanes)]
    was = from_first_lane(before.offsets_rad) % (2 * np.pi)
    now = was + np.angle(np.exp(1j * (from_first_lane(fitted.offsets_rad) - was)))
    by_offset = np.r_[rows["arm phase"], lanes - lanes[0]]
    offsets = table(heaters, "rad", was, now, by_offset)
    del offsets[fitted.n_inputs - 1]  # the other lanes' phases are measured from it
    tables = {
        "powers for π": table(
            heaters, "mW", before.pi_power_mw, powers, powers[:, None] * rows["efficiency"]
        ),
        "heater offsets": offsets,
    }
    if "splitter" in rows:
        names = [f"{mzi} {side}" for mzi in heaters[: len(heaters) // 2] for side in ("in", "out")]
        was, now = (stage.splitter_angles_rad.ravel() for stage in (before, fitted))
        by_share = np.sin(2 * now)[:, None] * (rows["splitters"] + rows["splitter"])
        tables["splitters"] = table(names, "share", np.sin(was) ** 2, np.sin(now) ** 2, by_share)
    return tables


def deviations(fit: Fit, device: ArrayDevice) -> list[Estimate]:
    """The offsets from the drawing, in nm: the mean width, the thickness, each width and gap."""
    guides = device.n_outputs
    builds = device.builds(np.eye(len(fit.device_parameters)))
    widths = np.asarray(builds.width_nm)[:, 0].T
    gaps = np.asarray(builds.pitch_nm).T - (widths[1:] + widths[:-1]) / 2
    jacobian = np.vstack([widths.mean(axis=0), np.asarray(builds.thickness_nm), widths, gaps])
    names = ["mean width", "thickness", *_each("width", guides), *_between("gap", guides)]
    fitted = jacobian @ fit.device_parameters
    return confidence_intervals(fit, names, "nm", np.zeros(len(names)), fitted, jacobian)


class ArrayTerms:
    """Means along a stretch of the array of each β and each |κ|, in rad/µm, and their Jacobian.

    `betas`, `kappas` and `next_kappas` are rows that pick them out. The last keep their sign.
    """

    def __init__(self, fit: Fit, device: ArrayDevice, stretch_um: tuple[float, float]) -> None:
        self.fit, self.device, guides = fit, device, device.n_outputs
        self.drawn = drawn = _stretch(device.chip.slices, stretch_um)
        built = fit.device_parameters
        self.designed, self.fitted = self._means(np.array([0 * built, built]), drawn)
        nudged = built + _NUDGE_NM * np.eye(len(built) + 1, len(built), -1)
        sampled = self._means(nudged, _stretch(drawn, (0, np.inf), _SAMPLED_SLICES))
        self.jacobian = (sampled[1:] - sampled[0]).T / _NUDGE_NM
        rows = np.split(np.eye(len(self.fitted)), [guides, 2 * guides - 1])
        self.betas, self.kappas, self.next_kappas = rows

    def combined(
        self, names: Sequence[str], rows: Real, systematic: Real | float = 0
    ) -> list[Estimate]:
        designed, fitted, jacobian = (rows @ x for x in (self.designed, self.fitted, self.jacobian))
        return confidence_intervals(
            self.fit, names, "rad/µm", designed, fitted, jacobian, systematic
        )

    def systematic(self, rows: Real, table_sigma: float = _COUPLING_SIGMA) -> Real:
        """The errors that no reading shows: the tables', and that of heaters warming the array."""
        sigmas = table_sigma * np.abs(rows @ self.fitted)
        if not isinstance(self.fit.model.launch, HeaterTree):
            return sigmas
        warm = self._means(self.fit.device_parameters, self.drawn, _ARRAY_WARMING_K)[0]
        return np.hypot(sigmas, rows @ (warm - self.fitted))

    def couplings(self) -> list[Estimate]:
        names = _between("coupling", self.device.n_outputs)
        return self.combined(names, self.kappas, self.systematic(self.kappas))

    def propagation_constants(self) -> list[Estimate]:
        return self.combined(_each("β", len(self.betas)), self.betas)

    def detunings(self) -> list[Estimate]:
        names = [f"β {i + 1} − β {i}" for i in range(len(self.kappas))]
        return self.combined(names, np.diff(self.betas, axis=0))

    def _means(self, parameters: Real, slices: Slices, warming_k: float = 0) -> Real:
        builds = replace(self.device.builds(parameters), warming_k=warming_k)
        model = CouplingModel(self.device.chip.platform, builds)
        beta, couplings = model.bands(slices, checked=False)
        terms = beta + model.reference_per_um, abs(couplings[..., 0, :-1]), couplings[..., 1, :-2]
        return np.concatenate(terms, axis=2).real.mean(axis=1)


def chain_elements(terms: ArrayTerms, sites: SiteMap) -> tuple[Network, list[Estimate]]:
    """The network that a direct chip holds as built, from the terms of its straight part.

    Each hopping is one gap, so it is scaled as that gap's coupling is. A drain's rate is 2κ_s²/κ_c.
    """
    network = Network.from_record(sites.network)
    order, labels = chain_order(network), site_names(network)
    guides, matrix = sites.guides[order], network.hamiltonian
    change = terms.fitted - terms.designed
    relative = terms.kappas / (terms.kappas @ terms.designed)[:, None].clip(1e-12)

    first, last = guides[0], guides[-1]
    hoppings = matrix[order[:-1], order[1:]]
    signed = hoppings.real if not hoppings.imag.any() else np.abs(hoppings)
    energies = -(terms.betas[guides] - terms.betas[guides].mean(axis=0)) / sites.unit_per_um
    drains = 2 * relative[[first - 1, last]] - relative[[first - 2, last + 1]]
    rows = np.r_[
        signed[:, None] * relative[guides[:-1]], energies, network.drain_rate[:, None] * drains
    ]
    designed = np.r_[signed, matrix.diagonal()[order].real, network.drain_rate]
    names = [
        *(f"{labels[a]} – {labels[b]}" for a, b in pairwise(order)),
        *(f"energy of {labels[site]}" for site in order),
        *(f"drain of {labels[site]}" for site in order[[0, -1]]),
    ]
    fitted = designed + rows @ change
    upper = np.zeros_like(matrix)
    upper[order[:-1], order[1:]] = hoppings * fitted[: len(signed)] / signed
    built = upper + upper.conj().T
    built[order, order] = fitted[len(signed) : -2]
    refitted = network.replace(hamiltonian=built, drain_rate=fitted[-2:].clip(0))
    jacobian = rows @ terms.jacobian
    return refitted, confidence_intervals(terms.fit, names, "", designed, fitted, jacobian)


def network_elements(fit: Fit, device: NetworkDevice) -> list[Estimate]:
    """Each on-site energy and hopping, in the order of the device's parameters."""
    labels = site_names(device.network)
    names = []
    for a, b, unit in zip(device.rows, device.columns, device.units, strict=True):
        name = f"energy of {labels[a]}" if a == b else f"{labels[a]} – {labels[b]}"
        names.append(name if unit == 1 else f"{name} (imaginary)")
    designed = (device.network.hamiltonian[device.rows, device.columns] / device.units).real
    fitted = designed + fit.device_parameters
    return confidence_intervals(fit, names, "", designed, fitted, np.eye(len(names)))


def _each(what: str, n_guides: int) -> list[str]:
    return [f"{what} {i}" for i in range(n_guides)]


def _between(what: str, n_guides: int) -> list[str]:
    return [f"{what} {i}–{i + 1}" for i in range(n_guides - 1)]


def _stretch(slices: Slices, stretch_um: tuple[float, float], most: int | None = None) -> Slices:
    rows = np.flatnonzero((slices.z_um >= stretch_um[0]) & (slices.z_um <= stretch_um[1]))
    if most and len(rows) > most:
        rows = rows[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]
    fields = (slices.widths_um, slices.centres_um, slices.slopes, slices.bends_per_um)
    return Slices(slices.step_um, *(field[rows] for field in fields))


def array_ambiguities(fit: Fit, phases_known: bool) -> list[str]:
    found = []
    if not phases_known:
        found += [
            _UNPHASED,
            "Negating all detunings leaves single-input intensities unchanged, so the sign of each "
            "fitted detuning rests on the drawn widths and the weak coupling past a neighbour.",
        ]
    if fit.degenerate_solutions:
        widths = slice(2, 2 + fit.model.device.n_outputs)
        solutions = np.array([fit.device_parameters, *fit.degenerate_solutions])[:, widths]
        mismatch, *others = solutions - solutions.mean(axis=1, keepdims=True)
        mirror = np.linalg.norm(others + mismatch, axis=1).min() < 0.5 * np.linalg.norm(mismatch)
        found.append(
            f"{len(others) + 1} different builds explain the readings equally well"
            + (", one of them with the fitted detunings negated" if mirror else "")
            + ". The intervals cover them all; probes of two inputs at once tell them apart."
        )
    covariance = fit.device_covariance
    jacobian = np.zeros((2, len(covariance)))
    jacobian[0, 0], jacobian[1, 1] = 1, 1
    jacobian[0, 2 : 2 + fit.model.device.n_outputs] = 1 / fit.model.device.n_outputs
    (width, both), (_, thickness) = jacobian @ covariance @ jacobian.T
    if abs(tie := both / np.sqrt(width * thickness)) > _TIED:
        found.append(
            f"The mean width and the thickness trade against each other (correlation {tie:+.2f}); "
            "more wavelengths or a coupler sweep help to separate them."
        )
    return [
        *found,
        "Intensities show only differences of β; its common part follows from the fitted width, "
        "thickness and index. Changes along a guide are not fitted, so κ and β are means over the "
        "array.",
        _SCALE,
    ]


def network_ambiguities(fit: Fit, device: NetworkDevice) -> list[str]:
    negation = "Negating all detunings and hoppings leaves single-input intensities unchanged."
    found = [] if fit.model.readings.superposed.any() else [_UNPHASED, negation]
    if rotations := device.hidden_rotations():
        found.append(
            f"Rotations of the hidden layer ({rotations} angles) change its hoppings and no "
            "intensity. Of all those networks, this is the nearest to the design."
        )
    if fit.degenerate_solutions:
        found.append(
            f"{len(fit.degenerate_solutions) + 1} different networks explain the readings equally "
            "well. The intervals cover them all."
        )
    return [
        *found,
        "The sign of each hidden or exit site, a shift of all energies and the unit of time change "
        "no intensity; they are kept as designed, as are the drain, dephasing and loss rates.",
        "The ports' gains and phases are fitted too, and partly trade against the hoppings: the "
        "predicted intensities are known better than the network alone.",
        _SCALE,
    ]
