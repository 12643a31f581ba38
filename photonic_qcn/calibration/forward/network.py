"""A network as a function of its hoppings and on-site energies, with its derivatives."""

import numpy as np

from photonic_qcn.calibration.forward.readout import Prior, Response
from photonic_qcn.models.network import Network
from photonic_qcn.solver.arrays import Complex, Integers, Numbers, Real
from photonic_qcn.solver.lyapunov import Relaxation

_MAX_ELEMENTS = 1500  # the fit is cubic in them
_SIGMA = 0.05  # of the mean hopping, before the data widen it
_MAX_SIGMA = 0.35  # beyond this the readings are of another network
_MODEL_ERROR = 0.001  # the solver is exact, but a device is never quite a network


class NetworkDevice:
    """Offsets of the designed H: its diagonal, and every hopping that is not zero.

    It follows `readout.Device`. Parameter k adds `units[k]` (1 or i) at [rows[k], columns[k]].
    """

    def __init__(self, network: Network, model_error: float | None = None) -> None:
        self.network, self.n_inputs, self.n_outputs = network, network.n_inputs, network.n_exits
        self._layered, self._places = network.in_layers(), np.argsort(network.site_order)
        self.model_error = model_error or _MODEL_ERROR
        matrix, sites = network.hamiltonian, np.arange(len(network.hamiltonian))
        real, imaginary = np.nonzero(np.triu(matrix, 1)), np.nonzero(np.triu(matrix.imag, 1))
        self.rows, self.columns = (np.r_[sites, real[k], imaginary[k]] for k in (0, 1))
        self.units: Numbers = np.ones(len(sites) + len(real[0]))
        if imaginary[0].size:
            self.units = np.r_[self.units, np.full(len(imaginary[0]), 1j)]
        if not real[0].size:
            raise ValueError("the network has no hoppings to fit; couple its sites")
        if len(self.units) > _MAX_ELEMENTS:
            raise ValueError(
                f"the network has {len(self.units):,} elements to fit and the limit is "
                f"{_MAX_ELEMENTS:,}; train with a smaller n_hidden=, or calibrate its chip"
            )
        scale = network.mean_hopping
        self.priors = {
            "energy": Prior(len(sites), _SIGMA * scale, _MAX_SIGMA * scale),
            "hopping": Prior(len(self.units) - len(sites), _SIGMA * scale, _MAX_SIGMA * scale),
        }
        # Seen from its ports a network is its effects, and without loss they sum to one.
        self.unknowns = min(len(self.units), max(1, self.n_outputs - 1) * self.n_inputs)

    def hamiltonian(self, parameters: Real) -> Numbers:
        upper = np.zeros(self.network.hamiltonian.shape, self.units.dtype)
        np.add.at(upper, (self.rows, self.columns), self.units * parameters)
        return self.network.hamiltonian + upper + np.triu(upper, 1).conj().T

    def effects(self, parameters: Real) -> Complex:
        observed = self._layered.observed()[:-1]
        return self._relaxation(parameters).observables(observed, self.n_inputs)[None]

    def single_input_powers(self, candidates: Real) -> Real:
        return np.array([self.effects(one).diagonal(0, 2, 3).real for one in candidates])

    def respond(self, parameters: Real, fields: Complex, bands: Integers, fine: bool) -> Response:
        relaxation, inputs = self._relaxation(parameters), slice(self.n_inputs)
        observables = relaxation.observables(self._layered.observed()[:-1])
        images = np.einsum("cik,sk->sci", observables[:, inputs, inputs], fields)
        field_derivatives = images.conj() * fields[:, None, :]
        jacobian = np.empty((len(fields), self.n_outputs, len(parameters)))
        weights = self.units * np.where(self.rows == self.columns, 1, 2)
        rows, columns = self._places[self.rows], self._places[self.columns]
        for probe, field in enumerate(fields):
            product = observables @ relaxation.occupations(np.outer(field, field.conj())[None])
            across = product[:, columns, rows] - product[:, rows, columns].conj()
            jacobian[probe] = (1j * across * weights).real
        return Response(field_derivatives.sum(axis=2).real, jacobian, field_derivatives)

    def error_shapes(self, parameters: Real, fields: Complex, bands: Integers) -> Real:
        """Each element of each effect is off by a number, the same for every probe."""
        products = fields.conj()[:, :, None] * fields[:, None, :]
        shapes = (products.real + products.imag).reshape(len(fields), 1, -1)
        return np.repeat(shapes, self.n_outputs, axis=1)

    def mirrored(self, parameters: Real) -> Real:
        return np.where(self.rows == self.columns, -parameters, parameters)

    def hidden_rotations(self) -> int:
        """How many pairs of hidden sites can be mixed without changing any exit's intensity."""
        network, count = self.network, 0
        joined = (network.hamiltonian != 0) | np.eye(len(network.hamiltonian), dtype=bool)
        coherent = [site for site in network.hidden_sites if not network.site_dephasing[site]]
        for number, first in enumerate(coherent):
            for second in coherent[:number]:
                alike = (joined[first] == joined[second]).all()
                count += bool(alike and network.loss[first] == network.loss[second])
        return count

    def _relaxation(self, parameters: Real) -> Relaxation:
        """The solver, which has the sites in layers."""
        order, layered = self.network.site_order, self._layered
        matrix = self.hamiltonian(parameters)[np.ix_(order, order)]
        return Relaxation(matrix, layered.site_decay, layered.site_dephasing)
