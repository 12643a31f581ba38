"""Telling the kinds of model apart, and treating a fitted QCN and a bare network alike."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.chip.sites import network_of
from photonic_qcn.models.network import Network
from photonic_qcn.models.states import checked_rows, normalised
from photonic_qcn.solver.arrays import Numbers


def is_iqc(subject: Any) -> bool:
    """Whether it is an `IQCClassifier`. Asking by type would make a chip import scikit-learn."""
    return hasattr(subject, "simulate")


def network_and_states(
    model: Any, X: ArrayLike, dephasing: float | None = None
) -> tuple[Network, Numbers, NDArray[Any]]:
    """The network, at another dephasing if given; the rows as (S, L) states; the exits' labels."""
    network = network_of(model)
    if dephasing is not None:
        network = network.replace(dephasing=dephasing)
    if isinstance(model, Network):
        states = normalised(checked_rows(X, network.n_inputs, "amplitude"))
        return network, states, np.arange(network.n_exits)
    return network, model.encoding_.encode(X), model.classes_
