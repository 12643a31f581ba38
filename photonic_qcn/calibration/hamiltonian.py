"""The Hamiltonian that a lattice's chip holds as built, from the terms of its straight part."""

import numpy as np

from photonic_qcn.calibration.intervals import ArrayTerms, Estimate, confidence_intervals
from photonic_qcn.models.lattice import Lattice
from photonic_qcn.solver.arrays import Real

TABLES = ("hoppings", "on-site energies", "next-nearest hoppings")
AMBIGUITY = (
    "The Hamiltonian is that of the straight part, and the same offsets act in the fans. A shift "
    "of all energies changes no intensity, so their mean is kept as trained. The next-nearest "
    "hoppings are too weak to show by themselves, and follow from the fitted gaps."
)
# The tables' errors in one cross-section, as shares, against a full-vector solve. They exceed that
# of a mean κ, since the fit also takes up the tables' errors in the fans.
_HOPPING_SIGMA, _NEXT_HOPPING_SIGMA = 0.003, 0.015


def lattice_elements(
    terms: ArrayTerms, trained: Lattice
) -> tuple[Lattice, dict[str, list[Estimate]]]:
    """The lattice as built, and a table for each band of its H beside the trained one.

    Guides have K = β − H, so a hopping is −κ, and an energy is −β from the guides' mean.
    """
    built, sites = np.zeros_like(trained.hamiltonian), np.arange(trained.n_sites)

    def band(reach: int, rows: Real, systematic: Real, mean: float = 0) -> list[Estimate]:
        first, second = sites[: len(rows)], sites[reach:]
        built[first, second] = built[second, first] = fitted = mean - rows @ terms.fitted
        names = [f"H[{i}, {j}]" for i, j in zip(first, second, strict=True)]
        designed, jacobian = trained.hamiltonian[first, second], -rows @ terms.jacobian
        return confidence_intervals(
            terms.fit, names, "rad/µm", designed, fitted, jacobian, systematic
        )

    detunings = terms.betas - terms.betas.mean(axis=0)
    mean_energy = float(trained.hamiltonian.diagonal().mean())
    tables = (
        band(1, terms.kappas, terms.systematic(terms.kappas, _HOPPING_SIGMA)),
        band(0, detunings, terms.systematic(detunings), mean_energy),
        band(2, terms.next_kappas, terms.systematic(terms.next_kappas, _NEXT_HOPPING_SIGMA)),
    )
    kept = {name: getattr(trained, name) for name in Lattice.model_fields}
    lattice = Lattice(**kept | {"hamiltonian": built})
    return lattice, {name: table for name, table in zip(TABLES, tables, strict=True) if table}


def hoppings_in_words(hoppings: list[Estimate]) -> str:
    changes = [one.fitted / one.designed - 1 for one in hoppings]
    margin = max((one.high - one.low) / (2 * abs(one.fitted)) for one in hoppings)
    return (
        f"{min(changes):+.1%} to {max(changes):+.1%} from the trained ones, each known to "
        f"±{margin:.1%} or better"
    )
