"""Sites as guides: what a network would need, whether it is a chain, and what a chip drew."""

from dataclasses import dataclass

import numpy as np

from photonic_qcn import lazy
from photonic_qcn.chip.device import Chip
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.table import write_table
from photonic_qcn.models.lattice import LatticeModel
from photonic_qcn.models.measurement import Model, network_in
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Integers, Numbers, Real
from photonic_qcn.waveguides.coupling import CouplingModel, Scales, propagation_constant_per_um
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.platform import Platform, load_platform

_NAMED_COUPLINGS = 6  # as many as fit a line of an error


@dataclass(frozen=True)
class SiteTable:
    """What one guide per site would need, in rad/µm, whether or not a plane can hold it.

    Attributes:
        names: (n,) such as "input 0".
        unit_per_um: One unit of H.
        beta_per_um: (n,) propagation constants.
        coupling_per_um: (n, n) couplings; a plane gives only positive ones between neighbours.
        drain_per_um: (n,) rate at which each guide must lose power.
    """

    names: list[str]
    unit_per_um: float
    beta_per_um: Real
    coupling_per_um: Numbers
    drain_per_um: Real

    def write_csv(self, path: PathLike) -> None:
        """One row per site, then one per coupling."""

        names, (first, second) = np.array(self.names), np.nonzero(np.triu(self.coupling_per_um))
        kappa = self.coupling_per_um[first, second]
        no_pairs, no_sites = np.full(len(first), np.nan), np.full(len(names), np.nan)
        write_table(
            path,
            {
                "site": np.r_[names, names[first]],
                "to_site": np.r_[[""] * len(names), names[second]],
                "beta_rad_per_um": np.r_[self.beta_per_um, no_pairs],
                "drain_per_um": np.r_[self.drain_per_um, no_pairs],
                "kappa_rad_per_um": np.r_[no_sites, np.abs(kappa)],
                "kappa_phase_rad": np.r_[no_sites, np.angle(kappa)],
            },
        )


@dataclass(frozen=True)
class GuideTable:
    """The n guides that are sites, by rising y, as drawn in a chip's straight part.

    Attributes:
        sites: (n,) each one's row of the Hamiltonian.
        guides: (n,) its number in the array.
        inputs: (n,) the input that is launched on it, or −1.
        classes: (n,) the label that its light counts for.
        gaps_um, coupling_per_um: (n − 1,) to the next guide.
        beta_per_um: (n,) with the shifts that its neighbours cause.
    """

    sites: Integers
    guides: Integers
    inputs: Integers
    classes: Numbers
    widths_um: Real
    gaps_um: Real
    coupling_per_um: Real
    beta_per_um: Real

    def write_csv(self, path: PathLike) -> None:
        """One row per site."""

        write_table(
            path,
            {
                "site": self.sites,
                "guide": self.guides,
                "input": np.where(self.inputs < 0, "", self.inputs.astype(str)),
                "class": self.classes,
                "width_um": self.widths_um,
                "gap_to_next_um": np.r_[self.gaps_um, np.nan],
                "kappa_to_next_rad_per_um": np.r_[self.coupling_per_um, np.nan],
                "beta_rad_per_um": self.beta_per_um,
            },
        )


def guide_table(chip: Chip) -> GuideTable:
    """Each site's guide, width, gap, κ and β, on a lattice's chip or a direct one.

    Returns:
        The table of the straight part as drawn, in µm and rad/µm.

    Example:
        >>> lattice = pq.LatticeClassifier(random_state=0).fit(X, y)
        >>> table = pq.guide_table(pq.design(lattice))
        >>> np.allclose(table.coupling_per_um, -lattice.hamiltonian_.diagonal(1), rtol=1e-3)
        True
    """
    if chip.lattice:
        site_guides, straight_um = np.arange(chip.n_guides), chip.lattice.straight_um
    elif chip.sites:
        site_guides, straight_um = chip.sites.guides, chip.sites.straight_um
    else:
        raise ValueError(
            "no guide of a shaped array is a site; design the chip from a lattice, or from a "
            "chain with method='direct'"
        )
    slices, model = chip.geometry.slices(1.0), CouplingModel(chip.platform)
    middle = np.searchsorted(slices.z_um, np.mean(straight_um))
    widths_um, gaps_um = slices.widths_um[middle], slices.gaps_um[middle]
    bands = model.bands(Slices.straight(widths_um, gaps_um))
    guides, inputs = np.sort(site_guides), np.full(chip.n_guides, -1)
    inputs[chip.input_guides] = np.arange(len(chip.input_guides))
    return GuideTable(
        sites=np.argsort(site_guides),
        guides=guides,
        inputs=inputs[guides],
        classes=chip.classes[chip.readout.argmax(axis=0)[guides]],
        widths_um=widths_um[guides],
        gaps_um=gaps_um[guides[:-1]],
        coupling_per_um=bands.couplings[0, 0, 0, guides[:-1]].real,
        beta_per_um=bands.diagonal[0, 0, guides] + model.reference_per_um,
    )


def network_of(model: object) -> Network:
    """A `Network`, or the one inside a fitted QCN."""
    if isinstance(model, LatticeModel):
        raise ValueError(
            "a lattice has detectors in place of drains; design() its chip, and use that"
        )
    if (network := network_in(model)) is None:
        raise ValueError(
            f"only a fitted QCN or a Network has sites, and this is {type(model).__name__}"
        )
    return network


def site_names(network: Network) -> list[str]:
    """(n,) such as "input 0", in the order of H. In a user's own order, "site 4 (input 0)"."""
    counts = {"input": network.n_inputs, "hidden": network.n_hidden, "exit": network.n_exits}
    roles = [f"{kind} {index}" for kind, count in counts.items() for index in range(count)]
    if network.is_in_layers:
        return roles
    return [f"site {site} ({roles[k]})" for site, k in enumerate(np.argsort(network.site_order))]


def site_table(model: Model, platform: Platform | PathLike = "sin300") -> SiteTable:
    """Any network in physical units, scaled so that its strongest term fits the platform.

    Args:
        model: A fitted `QCNClassifier` or a `Network`, of n sites.
        platform: A built-in platform's name, a platform's TOML file, or a `Platform`.

    Returns:
        Each site's `beta_per_um` (n,) and `drain_per_um` (n,), and `coupling_per_um` (n, n).

    Example:
        >>> table = pq.site_table(model, "sin300")
        >>> table.names[0]
        'input 0'
        >>> table.write_csv("sites.csv")
    """
    network, platform = network_of(model), load_platform(platform)
    scales, bounds = Scales.of(platform), platform.process.array
    energies = network.hamiltonian.diagonal().real
    hoppings = network.hamiltonian - np.diag(energies)
    detuning = scales.detuning_per_um2 * (bounds.max_width_um - bounds.min_width_um)
    needed = max(np.abs(hoppings).max() / scales.coupling_per_um, np.ptp(energies) / detuning)
    unit = 1 / (needed or 1)
    beta = propagation_constant_per_um(
        platform, width_um=scales.end_width_um, gap_um=bounds.end_gap_um
    )
    middle = (energies.max() + energies.min()) / 2
    return SiteTable(
        names=site_names(network),
        unit_per_um=unit,
        beta_per_um=beta - unit * (energies - middle),
        coupling_per_um=-unit * hoppings + 0.0,  # without −0, whose phase is π
        drain_per_um=unit * network.site_decay,
    )


def chain_order(network: Network) -> Integers:
    """The sites from exit 0 to exit 1, or a refusal that names what a plane cannot hold."""
    names, size = site_names(network), len(network.hamiltonian)
    strengths = np.abs(np.triu(network.hamiltonian, 1))
    # Keep the strongest couplings that form lines; each guide has two neighbours, an exit one.
    room = np.where(np.isin(np.arange(size), network.exit_sites), 1, 2)
    line, kept, surplus = np.arange(size), np.zeros((size, size), bool), []
    for flat in np.argsort(-strengths.ravel())[: np.count_nonzero(strengths)]:
        i, j = divmod(int(flat), size)
        if room[i] and room[j] and line[i] != line[j]:
            room[[i, j]] -= 1
            line[line == line[j]], kept[i, j] = line[i], True
        else:
            surplus.append(f"{names[i]}–{names[j]}")

    if surplus:
        fault = f"a plane cannot hold the couplings {', '.join(surplus[:_NAMED_COUPLINGS])}"
        if len(surplus) > _NAMED_COUPLINGS:
            fault += f" and {len(surplus) - _NAMED_COUPLINGS} more"
    elif network.n_exits != 2:
        fault = f"a row of guides has two ends and the network has {network.n_exits} exits"
    elif (apart := line != line[network.exit_sites[1]]).any():
        fault = f"{names[int(apart.argmax())]} is not joined to exit 1"
    else:
        walk = lazy.scipy.sparse.csgraph.depth_first_order
        return walk(kept, network.exit_sites[0], directed=False)[0].astype(np.int64)
    raise ValueError(
        f"this network cannot be drawn one guide per site: {fault}; use the default method, "
        "or train with topology='chain' (site_table() lists what each site needs)"
    )
