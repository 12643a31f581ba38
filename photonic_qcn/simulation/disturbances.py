"""What can disturb a chip or a model, and the labels that it then gives.

Where a chip's guides are its model's sites, the two share one dephasing, which is given in both
their units. A shaped array reproduces only its network's effects, so neither's dephasing says
anything of the other's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.chip.sites import network_of
from photonic_qcn.models.iqc_qubits import MAX_DEPHASING, QubitModel
from photonic_qcn.models.lattice import Lattice, LatticeModel
from photonic_qcn.models.measurement import Model, predictor_of
from photonic_qcn.models.network import MAX_DEPHASING_RATIO, Network
from photonic_qcn.simulation.engines import (
    MAX_DEPHASING_PER_MM,
    Sites,
    dephased_effects,
    dephased_sites_of,
    lattice_effects,
    require_sites,
)
from photonic_qcn.simulation.photons import MAX_COUNTS, Detector
from photonic_qcn.simulation.roughness import (
    MAX_WIDTH_NOISE_NM,
    RoughDies,
    acts_as_dephasing,
    require_correlation,
    width_noise_dephasing_per_mm,
)
from photonic_qcn.solver.arrays import (
    Complex,
    Integers,
    Numbers,
    Real,
    batched_expectations,
    class_effects,
    expectations,
    projectors,
    require_rate,
)
from photonic_qcn.waveguides.coupling import transmission

_NOISY_DECISIONS = 20_000  # at each loss, which leave the accuracy a sigma under 0.4 points
_MOST_LOSS_HOPPINGS = 1e4  # by then no light reaches an exit
_SPECTRAL_POINTS = 101
_MOST_BANDWIDTH = 0.8  # of the tables' reach to one side; 0.3% of the light then lies beyond them

# Class numbers (repeats, S) at one value of a quantity.
Decide = Callable[[float], Integers]
_Decades = tuple[float, float]  # the powers of ten that a default sweep spans


@dataclass(frozen=True)
class Equivalent:
    """A quantity in other terms: factor · value ** power, in `unit`."""

    title: str
    unit: str
    factor: float
    power: int = 1

    def of(self, value: Real | float) -> Real:
        return self.factor * np.power(value, self.power)


@dataclass(frozen=True)
class Quantity:
    """Something to sweep.

    Attributes:
        nominal: The undisturbed value; for a model, the rate that it was trained or built with.
        grid: The default values.
        is_rate: Rates start at zero; the others lie on both sides of nominal.
        noiseless: The labels to compare with, if `decide` is noisy at nominal.
    """

    title: str
    unit: str
    nominal: float
    grid: Real
    decide: Decide
    require: Callable[[float], None]
    is_rate: bool = False
    noiseless: Integers | None = None
    equivalent: Equivalent | None = None


def quantities(
    subject: Model | Chip,
    rows: Numbers,
    *,
    dephased_sites: Sites | None,
    noise_correlation_um: float,
    photons: float,
    detector: Detector,
    seed: int,
) -> dict[str, Callable[[], Quantity]]:
    """What can be swept for a chip or a model. Some take time to prepare, so each is a call."""
    require_sites(subject, dephased_sites)
    require_correlation(noise_correlation_um)
    if not 0 < photons <= MAX_COUNTS:
        raise ValueError(f"photons must be above 0 and at most {MAX_COUNTS:g}, got {photons:g}")
    if isinstance(subject, Chip):
        states = subject.input_amplitudes(rows)
        return {
            "dephasing": partial(_chip_dephasing, subject, states),
            "width_noise": partial(_width_noise, subject, states, noise_correlation_um, seed),
            "bandwidth": partial(_bandwidth, subject, states),
            "loss": partial(_chip_loss, subject, states, photons, detector, seed),
            "wavelength": partial(_wavelength, subject, states),
            "temperature": partial(_temperature, subject, states),
        }
    if isinstance(subject, QubitModel):
        return {"dephasing": partial(_qubit_dephasing, subject, rows)}
    states = predictor_of(subject).encoding.encode(rows)
    if isinstance(subject, LatticeModel):
        return {"dephasing": partial(_lattice_dephasing, subject.lattice_, states)}
    network = network_of(subject)
    return {
        "dephasing": partial(_network_dephasing, network, states, dephased_sites),
        "loss": partial(_network_loss, network, states),
    }


def _rate(
    title: str, unit: str, decades: _Decades, decide: Decide, most: float = np.inf
) -> Quantity:
    grid = np.r_[0, np.logspace(*decades, round(4 * (decades[1] - decades[0])) + 1)]
    require = partial(require_rate, title.lower().split(",")[0], most=most)
    return Quantity(title, unit, 0.0, grid, decide, require, is_rate=True)


def _qubit_dephasing(model: QubitModel, rows: Numbers) -> Quantity:
    decide = partial(_decide_qubits, model, rows)
    rate = _rate("Qubit dephasing", "per interaction time", (-2, 2), decide, MAX_DEPHASING)
    return replace(rate, nominal=float(model.dephasing))


def _lattice_dephasing(lattice: Lattice, states: Numbers) -> Quantity:
    decide, hopping_per_mm = partial(_decide_lattice, lattice, states), 1e3 * lattice.mean_hopping
    most = MAX_DEPHASING_PER_MM / hopping_per_mm
    rate = _rate("Lattice dephasing", "mean hoppings", (-3, 1), decide, most)
    return replace(rate, equivalent=Equivalent("Rate", "per mm", hopping_per_mm))


def _network_dephasing(network: Network, states: Numbers, sites: Sites | None) -> Quantity:
    sites, chosen = dephased_sites_of(network, sites)
    nominal, fixed, unit_rates = _in_hoppings(network, network.site_dephasing, chosen)
    decide = partial(_decide_network, network, states, "dephasing", fixed, unit_rates)
    title = f"Network dephasing, {sites} sites"
    rate = _rate(title, "mean hoppings", (-2, 3), decide, MAX_DEPHASING_RATIO)
    return replace(rate, nominal=nominal)


def _network_loss(network: Network, states: Numbers) -> Quantity:
    nominal, fixed, unit_rates = _in_hoppings(network, network.loss, np.ones(len(network.loss)))
    decide = partial(_decide_network, network, states, "loss", fixed, unit_rates)
    rate = _rate("Network loss", "mean hoppings", (-3, 1), decide, _MOST_LOSS_HOPPINGS)
    return replace(rate, nominal=nominal)


def _in_hoppings(network: Network, rates: Real, chosen: Real) -> tuple[float, Real, Real]:
    """A network's own rates (n,) as value, fixed and unit rates: rates = fixed + value · unit.

    The value is the chosen sites' mean rate, in mean hoppings, and unequal rates keep their
    proportions. But hidden sites' rates stay as they are when the sweep adds to all sites.
    """
    hopping, own = network.mean_hopping or 1.0, rates * chosen
    is_hidden_only = not np.delete(own, network.hidden_sites).any()
    if not own.any() or (chosen.all() and is_hidden_only):
        return 0.0, rates, hopping * chosen
    value = float(own.sum() / chosen.sum() / hopping)
    return value, rates - own, own / value


def _chip_dephasing(chip: Chip, states: Numbers) -> Quantity:
    decide = partial(_decide_dephased, chip, states)
    rate = _rate("Chip dephasing", "per mm", (-2, 2), decide, MAX_DEPHASING_PER_MM)
    if chip.lattice:
        hopping_per_um = chip.lattice.mean_hopping
    elif chip.sites:
        network = Network.from_record(chip.sites.network)
        hopping_per_um = chip.sites.unit_per_um * network.mean_hopping
    else:
        return rate
    return replace(rate, equivalent=Equivalent("Rate", "mean hoppings", 1e-3 / hopping_per_um))


def _width_noise(chip: Chip, states: Numbers, correlation_um: float, seed: int) -> Quantity:
    dies = RoughDies(chip, correlation_um, np.random.default_rng(seed))
    decide = partial(_decide_rough, dies, projectors(states))
    title = f"Width noise, over {correlation_um:g} µm"
    noise = _rate(title, "nm", (-1, 1.5), decide, MAX_WIDTH_NOISE_NM)
    noise = replace(noise, grid=np.r_[noise.grid, MAX_WIDTH_NOISE_NM])
    if not acts_as_dephasing(chip, correlation_um):
        return noise
    per_nm2 = width_noise_dephasing_per_mm(chip, 1, correlation_um)
    return replace(noise, equivalent=Equivalent("Mean dephasing", "per mm", per_nm2, power=2))


def _bandwidth(chip: Chip, states: Numbers) -> Quantity:
    """The full width at half maximum of a Gaussian spectrum about the design wavelength."""
    span, centre_um = chip.platform.coverage.wavelength, chip.platform.process.wavelength_um
    reach_um = min(centre_um - span.low, span.high - centre_um)
    offsets_um = reach_um * np.linspace(-1, 1, _SPECTRAL_POINTS)
    wavelengths_um = np.clip(centre_um + offsets_um, span.low, span.high)
    effects = class_effects(chip.columns_at(wavelengths_um), chip.readout)
    most_nm = round(1e3 * _MOST_BANDWIDTH * reach_um, 6)
    return Quantity(
        title="Source bandwidth",
        unit="nm",
        nominal=0.0,
        grid=np.linspace(0, most_nm, 21),
        decide=partial(_decide_broadband, 1e3 * offsets_um, effects, states),
        require=partial(require_rate, "the bandwidth in nm", most=most_nm),
        is_rate=True,
    )


def _chip_loss(
    chip: Chip, states: Numbers, photons: float, detector: Detector, seed: int
) -> Quantity:
    decide = partial(_decide_counted, chip, states, photons, detector, seed)
    loss = _rate(f"Chip loss, {photons:g} photons", "dB/cm", (0, 3.5), decide)
    return replace(loss, noiseless=expectations(chip.effects(), states).argmax(axis=1))


def _wavelength(chip: Chip, states: Numbers) -> Quantity:
    span = chip.platform.coverage.wavelength
    band_nm = 1e3 * np.linspace(span.low, span.high, 21)
    return Quantity(
        title="Wavelength",
        unit="nm",
        nominal=1e3 * chip.platform.process.wavelength_um,
        grid=band_nm,
        decide=partial(_decide_detuned, chip, states, "wavelength_um", 1e-3),
        require=partial(_require_in_band, band_nm[0], band_nm[-1]),
    )


def _temperature(chip: Chip, states: Numbers) -> Quantity:
    span = chip.platform.coverage.warming
    return Quantity(
        title="Temperature change",
        unit="K",
        nominal=0.0,
        grid=np.linspace(span.low, span.high, 21),
        decide=partial(_decide_detuned, chip, states, "warming_k", 1.0),
        require=span.require,
    )


def _require_in_band(low_nm: float, high_nm: float, nm: float) -> None:
    if not low_nm - 1e-9 <= nm <= high_nm + 1e-9:
        raise ValueError(
            f"a wavelength of {nm:g} nm is outside the platform's tables; give values from "
            f"{low_nm:g} to {high_nm:g} nm"
        )


def _decide_network(
    network: Network, states: Numbers, name: str, fixed: Real, unit_rates: Real, value: float
) -> Integers:
    disturbed = network.replace(**{name: fixed + value * unit_rates})
    return disturbed.probabilities(states).argmax(axis=1)


def _decide_lattice(lattice: Lattice, states: Numbers, hoppings: float) -> Integers:
    effects = lattice_effects(lattice, hoppings * lattice.mean_hopping)
    return expectations(effects, states).argmax(axis=1)


def _decide_qubits(model: QubitModel, rows: Numbers, dephasing: float) -> Integers:
    return model.simulate(rows, dephasing).class_powers.argmax(axis=1)


def _decide_dephased(chip: Chip, states: Numbers, per_mm: float) -> Integers:
    return expectations(dephased_effects(chip, per_mm, chip.readout), states).argmax(axis=1)


def _decide_detuned(chip: Chip, states: Numbers, name: str, scale: float, value: float) -> Integers:
    columns = chip.columns_at(**{name: value * scale})
    return expectations(class_effects(columns, chip.readout), states).argmax(axis=1)


def _decide_counted(
    chip: Chip, states: Numbers, photons: float, detector: Detector, seed: int, db_per_cm: float
) -> Integers:
    """Uniform loss changes no ratio of powers: it costs accuracy only through counting noise."""
    rng = np.random.default_rng(seed)
    arriving = photons * transmission(db_per_cm, chip.length_um) * detector.efficiency
    means = arriving * np.abs(states @ chip.input_columns.T) ** 2 + detector.dark_counts
    counts = rng.poisson(means, (max(1, _NOISY_DECISIONS // len(states)), *means.shape))
    totals = counts @ chip.readout.T
    return (totals + 1e-6 * rng.random(totals.shape)).argmax(axis=-1)  # a tie is a guess


def _decide_rough(dies: RoughDies, flat_projectors: Numbers, width_noise_nm: float) -> Integers:
    return batched_expectations(dies.effects(width_noise_nm), flat_projectors).argmax(axis=1)


def _decide_broadband(
    offsets_nm: Real, effects: Complex, states: Numbers, bandwidth_nm: float
) -> Integers:
    """Detectors add the powers of all wavelengths, so the effects are averaged over them."""
    spectrum = 0.5 ** np.square(2 * offsets_nm / max(bandwidth_nm, 1e-6))
    return expectations(np.tensordot(spectrum, effects, 1), states).argmax(axis=1)
