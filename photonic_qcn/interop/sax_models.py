"""SAX models of a die's parts. SAX's fields go as e^{+iβz}, like the chip's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from photonic_qcn.chip.device import Chip
from photonic_qcn.interop.extras import require_extra
from photonic_qcn.interop.s_parameters import lone_beta_per_um
from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations
from photonic_qcn.waveguides.geometry import Walls
from photonic_qcn.waveguides.platform import Platform

require_extra("sax")

import jax  # noqa: E402
import sax  # noqa: E402

SDict = dict[tuple[str, str], Any]


def array_model(chip: Chip) -> Callable[..., SDict]:
    """The model `array(wl=)`. It works under `jax.jit` and `jax.vmap`, but has no gradient."""

    def array(wl: Any = chip.platform.process.wavelength_um) -> SDict:
        return _two_sided(_evaluated(chip.transfer_matrix, wl, (chip.n_guides,) * 2))

    return array


def coupled_guides_model(
    platform: Platform, walls: Walls, amplitude: float
) -> Callable[..., SDict]:
    """Any guides side by side, with a loss that they share."""
    slices = walls.slices()

    def transfers(wavelengths_um: Real) -> Complex:
        builds = (ProcessDeviations(wavelength_um=each) for each in wavelengths_um)
        return np.array([CouplingModel(platform, b).transfer_matrices(slices)[0] for b in builds])

    def coupled_guides(wl: Any = platform.process.wavelength_um) -> SDict:
        return _two_sided(amplitude * _evaluated(transfers, wl, (walls.lower_um.shape[1],) * 2))

    return coupled_guides


def route_model(
    platform: Platform, width_um: float, length_um: float, factor: complex
) -> Callable[..., SDict]:
    """A guide that multiplies the field by `factor` when cold and at the design wavelength."""
    design_um = platform.process.wavelength_um

    def dispersion(wavelengths_um: Real) -> Complex:
        betas = lone_beta_per_um(platform, width_um, np.r_[design_um, wavelengths_um])
        return np.exp(1j * (betas[1:] - betas[0]) * length_um)

    def route(wl: Any = design_um, heat_rad: Any = 0.0) -> SDict:
        field = factor * _evaluated(dispersion, wl, ()) * jax.numpy.exp(1j * heat_rad)
        return sax.reciprocal({("in0", "out0"): field})

    return route


def fibre_coupler_model(amplitude: float) -> Callable[..., SDict]:
    """The same loss at every wavelength."""
    return lambda: sax.reciprocal({("fibre", "guide"): jax.numpy.asarray(amplitude, complex)})


def circuit_of(
    models: Mapping[str, Callable[..., SDict]],
    connections: Mapping[str, str],
    ports: Mapping[str, str],
) -> Callable[..., SDict]:
    """SAX's circuit of instances that each have a model of their own."""
    netlist = {
        "instances": {name: {"component": name} for name in models},
        "connections": dict(connections),
        "ports": dict(ports),
    }
    return sax.circuit(netlist, dict(models))[0]


def _evaluated(function: Callable[[Real], Complex], wl: Any, shape: tuple[int, ...]) -> Any:
    """A NumPy function of (W,) wavelengths, at `wl` of any shape, traced or not."""

    def on_host(wavelengths_um: Any) -> Complex:
        values = function(np.asarray(wavelengths_um, float).ravel())
        return values.reshape(np.shape(wavelengths_um) + shape).astype(complex)

    if not isinstance(wl, jax.core.Tracer):
        return jax.numpy.asarray(on_host(wl))  # directly, so that an error keeps its message
    result = jax.ShapeDtypeStruct((*wl.shape, *shape), complex)
    return jax.pure_callback(on_host, result, wl, vmap_method="expand_dims")


def _two_sided(transfer: Any) -> SDict:
    """A reciprocal part from its T (..., N, N), with ports in0, … and out0, …."""
    ends = jax.numpy.moveaxis(transfer, (-2, -1), (0, 1))
    return sax.reciprocal(
        {
            (f"in{start}", f"out{end}"): value
            for end, row in enumerate(ends)
            for start, value in enumerate(row)
        }
    )
