"""What the fit needs from the thing between the lab's ports: an array, or a network."""

from typing import NamedTuple, Protocol

from photonic_qcn.solver.arrays import Complex, Integers, Real


class Prior(NamedTuple):
    """A group of parameters that are normal about their start.

    The data may widen `spread` as far as `widest`, so a poor process does not bias the fit.
    """

    size: int
    spread: float
    widest: float


class Response(NamedTuple):
    """S probes' powers at N outputs, and how they change.

    Attributes:
        powers: (S, N).
        slopes: (S, N, P) derivatives in the device's parameters.
        pulls: (S, N, L); scaling input i's field by 1 + x adds 2 Re(x · pull) to a power.
    """

    powers: Real
    slopes: Real
    pulls: Complex


class Device(Protocol):
    """A model with P parameters, all zero as designed, at W wavelengths.

    Attributes:
        model_error: Root-mean-square error of the model in an element of the transfer matrix.
        unknowns: How many numbers the readings must outnumber, apart from the lab's own.
    """

    n_inputs: int
    n_outputs: int
    priors: dict[str, Prior]
    model_error: float
    unknowns: int

    def effects(self, parameters: Real) -> Complex:
        """(W, N, L, L): the power at output j is ψ†E_jψ."""
        ...

    def single_input_powers(self, candidates: Real) -> Real:
        """(B, W, N, L) powers from each input alone, for B sets of parameters."""
        ...

    def respond(self, parameters: Real, fields: Complex, bands: Integers, fine: bool) -> Response:
        """The response to fields (S, L) at the wavelengths numbered `bands` (S,)."""
        ...

    def error_shapes(self, parameters: Real, fields: Complex, bands: Integers) -> Real:
        """(S, N, K) changes of each output's powers from K unit errors of the model at it."""
        ...

    def mirrored(self, parameters: Real) -> Real:
        """The parameters with their detunings negated."""
        ...


class OutsideModel(ValueError):
    """Parameters for which the device has no model."""
