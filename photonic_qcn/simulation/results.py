"""What both engines return, and the checks on what they are asked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.solver.arrays import Real


@dataclass(frozen=True)
class Simulation:
    """Where unit power goes, for S rows.

    Attributes:
        class_powers: (S, C).
        port_powers: (S, N) for a chip's guides; for a network, its exits again.
        standard_error: (S, C) of the class powers; zero unless random phases were sampled.
        remaining: (S,) light still inside a network: trapped, or not yet out at `time`.
        time: When a network was read out, in the inverse units of H; None for a chip.
        realisations: How many sets of random phases were averaged.
    """

    engine: str
    classes: NDArray[Any]
    class_powers: Real
    port_powers: Real
    standard_error: Real
    remaining: Real
    time: float | None = None
    realisations: int = 0

    @property
    def labels(self) -> NDArray[Any]:
        """(S,) the class with the most light."""
        return self.classes[self.class_powers.argmax(axis=1)]


def require_rate(name: str, value: float, most: float = np.inf) -> None:
    """Refuse gain, negative rates, and values past a limit."""
    if not 0 <= value < np.inf:
        gain = (
            " (that would be gain, which a passive chip has not)"
            if "loss" in name and value < 0
            else ""
        )
        raise ValueError(f"{name} must be finite and not negative, got {value:g}{gain}")
    if value > most:
        raise ValueError(f"{name} is {value:g} and the limit is {most:g}; lower it")


def transmission(loss_db_per_cm: float, length_um: float) -> float:
    """The share of the power that is left after a length of guide."""
    require_rate("loss_db_per_cm", loss_db_per_cm)
    return float(10 ** (-loss_db_per_cm * length_um * 1e-4 / 10))
