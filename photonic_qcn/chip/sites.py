"""A network read site by site: its table of guides and couplings, and whether it is a chain."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import depth_first_order

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.models.measurement import Model, network_in
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Integers, Numbers, Real
from photonic_qcn.waveguides.coupling import Scales, propagation_constant_per_um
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
        from photonic_qcn.files.table import write_table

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


def network_of(model: object) -> Network:
    """A `Network`, or the one inside a fitted QCN."""
    if (network := network_in(model)) is None:
        raise ValueError(
            f"only a fitted QCN or a Network has sites, and this is {type(model).__name__}"
        )
    return network


def site_names(network: Network) -> list[str]:
    counts = {"input": network.n_inputs, "hidden": network.n_hidden, "exit": network.n_exits}
    return [f"{kind} {index}" for kind, count in counts.items() for index in range(count)]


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
    unit = 1 / max(
        np.abs(hoppings).max() / scales.coupling_per_um, np.ptp(energies) / detuning, 1e-9
    )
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
    room = np.where(np.arange(size) < size - network.n_exits, 2, 1)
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
    elif (line != line[-1]).any():
        fault = f"{names[int(np.argmax(line != line[-1]))]} is not joined to exit 1"
    else:
        return depth_first_order(kept, size - 2, directed=False)[0].astype(np.int64)
    raise ValueError(
        f"this network cannot be drawn one guide per site: {fault}; use the default method, "
        "or train with topology='chain' (site_table() lists what each site needs)"
    )
