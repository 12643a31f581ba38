"""A chip's array as a function of what fabrication changes, with its derivatives.

The parameters, in nm, are the width that all guides share, the thickness, each guide's own width
and each pitch. The last is the core's index, in thousandths, if the core is a deposited film. A
change dK of the coupling matrix moves the transfer matrix by

    dT = i T ∫ U(z)† dK(z) U(z) dz,

where U(z) carries light from the start to z, so one pass gives every derivative. A width or a
pitch touches only nearby rows of K, so every fifth width and fourth pitch share one difference.
"""

from functools import cached_property, partial

import numpy as np

from photonic_qcn.calibration.forward.readout import OutsideModel, Prior, Response
from photonic_qcn.chip.device import Chip
from photonic_qcn.solver.arrays import Complex, Integers, Real
from photonic_qcn.solver.propagation import evolve_dense
from photonic_qcn.solver.split_step import Bands, evolve_banded
from photonic_qcn.waveguides.coupling import (
    COUPLING_MODEL_ERROR,
    CouplingModel,
    ProcessDeviations,
    Scales,
    needs_compiling,
)
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.variation import DeviationSampler

_PITCH_SIGMA_NM = 1.0  # the drawing's grid
_HOPPING_PITCH_SIGMA_NM = 10.0  # wide enough to leave the hoppings to the readings
# Beyond these a die is not this design, or has left the platform's tables.
_MAX_WIDTH_SIGMA_NM, _MAX_SIGMA_NM = 30, 15
_MAX_LATTICE_SIGMA_NM = 60  # a few inputs leave some gaps of a short lattice almost free
INDEX_UNIT = 1e-3  # it moves the array about as much as half a nm of thickness
# A foundry's own files can differ by 0.07 on a film's index. Silicon, above this, is a crystal.
_INDEX_PRIOR, _CRYSTAL_INDEX = Prior(1, 20, 100), 3.0
_NUDGE_NM = 0.01  # the step of the finite differences of K
_WIDTH_COLOURS, _PITCH_COLOURS = 5, 4  # the rows of K that one width, or one pitch, touches
_REACH = 2  # couplings further than this are left out of the derivatives
_PLANNING_SOLVES = 7  # about as much work as the drift error and one Jacobian
_BLOCK_ELEMENTS = 2**21  # bounds the memory of a batch
# The model's error is a polynomial in the wavelength, each term this much smaller than the last.
_ERROR_DEGREE, _ERROR_TREND = 2, 0.4


class ArrayDevice:
    """A drawn array at some wavelengths. It follows `readout.Device`.

    With `every_facet`, a lattice's spare inputs follow the chip's own. One that is only
    `planning` probes is solved a few times, so a small array is then spared numba's start.
    """

    def __init__(
        self,
        chip: Chip,
        wavelengths_um: Real,
        model_error: float | None = None,
        *,
        every_facet: bool = False,
        planning: bool = False,
    ) -> None:
        self.chip, self.wavelengths_um = chip, wavelengths_um
        self.input_guides = chip.facet_guides if every_facet else chip.input_guides
        self.n_inputs, self.n_outputs = len(self.input_guides), chip.n_guides
        self.unknowns = 2 * self.n_outputs
        self.coarse = chip.geometry.slices(Scales.of(chip.platform).step_um)
        compiled = not planning or needs_compiling(self.coarse, _PLANNING_SOLVES)
        self._model = partial(CouplingModel, chip.platform, compiled=compiled)
        self._evolve = evolve_banded if compiled else evolve_dense
        variation = chip.platform.process.variation
        self.priors = {
            "width": Prior(1, max(variation.width_nm, 1), _MAX_WIDTH_SIGMA_NM),
            "thickness": Prior(1, max(variation.thickness_nm, 0.5), _MAX_SIGMA_NM),
            "mismatch": Prior(self.n_outputs, max(variation.mismatch_nm, 0.1), _MAX_SIGMA_NM),
        } | _pitch_priors(chip)
        core_index = chip.platform.process.core.index
        self.is_film = bool(variation.core_index) or core_index < _CRYSTAL_INDEX
        self.fits_index = self.is_film and chip.platform.tables.has_core_index
        if self.fits_index:
            self.priors["core index"] = _INDEX_PRIOR
        self.size = 2 * self.n_outputs + 1 + self.fits_index
        self._shared = [0, 1, -1][: 2 + self.fits_index]  # as parameters, and as colours
        self.model_error = model_error or float(np.hypot(COUPLING_MODEL_ERROR, self._drift_error()))
        self._anchor = np.zeros(self.size)
        self._changes = self._band_changes(self._anchor)

    def builds(
        self, parameters: Real, wavelength_um: Real | float | None = None
    ) -> ProcessDeviations:
        """The builds that parameters (P,) or (B, P) stand for."""
        rows = np.atleast_2d(parameters)
        ends = np.cumsum([1, 1, self.n_outputs, self.n_outputs - 1])
        width, thickness, mismatch, pitch, index = np.split(rows, ends, axis=1)
        return ProcessDeviations(
            width_nm=(width + mismatch)[:, None],
            pitch_nm=pitch,
            thickness_nm=thickness[:, 0],
            wavelength_um=wavelength_um,
            core_index=INDEX_UNIT * index.sum(axis=1),
        )

    def shared_row(self, per_width_nm: float, per_thickness_nm: float, per_index: float) -> Real:
        """(P,) the gradient of something that follows only what all guides share."""
        row = np.r_[per_width_nm, per_thickness_nm, np.zeros(self.size - 2)]
        row[2 * self.n_outputs + 1 :] = INDEX_UNIT * per_index
        return row

    def columns(self, parameters: Real) -> Complex:
        """(W, N, L) columns of T, up to one phase each."""
        bands = self._bands(self.builds(parameters, self.wavelengths_um), self.coarse)
        return self._evolved(bands, self.coarse)

    def effects(self, parameters: Real) -> Complex:
        return _port_effects(self.columns(parameters))

    def drawn_effects(self, parameters: Real, band: int) -> Complex:
        """(N, L, L) at one wavelength, by the exact solver on the drawn walls."""
        builds = self.builds(parameters, self.wavelengths_um[band])
        model = self._model(builds)
        return _port_effects(model.transfer_matrices(self.chip.slices, self.input_guides)[0])

    def single_input_powers(self, candidates: Real) -> Real:
        block = max(1, _BLOCK_ELEMENTS // (7 * self.coarse.widths_um.size))
        shape = len(candidates), len(self.wavelengths_um), self.n_outputs, self.n_inputs
        powers = np.empty(shape)
        for start in range(0, len(candidates), block):
            for band, wavelength in enumerate(self.wavelengths_um):
                builds = self.builds(candidates[start : start + block], wavelength)
                bands = self._model(builds).bands(self.coarse, checked=False)
                powers[start : start + block, band] = np.abs(self._evolved(bands, self.coarse)) ** 2
        return powers

    def respond(self, parameters: Real, fields: Complex, bands: Integers, fine: bool) -> Response:
        builds = self.builds(parameters, self.wavelengths_um)
        matrices = self._bands(builds, self.coarse)
        # dK changes by a few percent over 10 nm, which a search need not follow.
        if np.abs(parameters - self._anchor).max() > (4 if fine else 15):
            self._anchor, self._changes = parameters, self._band_changes(parameters)
        outputs = np.empty((len(fields), self.n_outputs), complex)
        jacobian = np.empty((*outputs.shape, len(parameters)))
        field_derivatives = np.empty((*outputs.shape, self.n_inputs), complex)
        if fine:
            drawn = self._evolved(self._bands(builds, self.chip.slices), self.chip.slices)
        for band, changes in enumerate(self._changes):
            columns, derivatives = self._derivatives(matrices.part(band, slice(None)), changes)
            if fine:
                turn = np.exp(1j * np.angle(np.vdot(drawn[band], columns)))
                columns = drawn[band] * turn
            rows = bands == band
            parts = columns * fields[rows, None, :]
            out = parts.sum(axis=2, keepdims=True).conj()
            outputs[rows], field_derivatives[rows] = out[..., 0], out * parts
            jacobian[rows] = 2 * (out * np.tensordot(fields[rows], derivatives, 1)).real
        return Response(np.abs(outputs) ** 2, jacobian, field_derivatives)

    def error_shapes(self, parameters: Real, fields: Complex, bands: Integers) -> Real:
        """Each element of T is off by a complex number, the same for every probe."""
        columns = self.columns(parameters)
        # Take out the phase that all elements share, so that the error is smooth in wavelength.
        for band in range(1, len(columns)):
            columns[band] *= np.exp(1j * np.angle(np.vdot(columns[band], columns[band - 1])))
        outputs = (columns[bands] * fields[:, None, :]).sum(axis=2)
        shapes = _element_errors(outputs, fields)
        offsets = self.wavelengths_um - self.wavelengths_um.mean()
        degree = min(_ERROR_DEGREE, len(offsets) - 1)
        trends = np.polynomial.legendre.legvander(offsets / (np.abs(offsets).max() or 1), degree)
        trends *= _ERROR_TREND ** np.arange(degree + 1)
        trends /= np.linalg.norm(trends, axis=1, keepdims=True)
        return (shapes[..., None] * trends[bands, None, None, :]).reshape(*outputs.shape, -1)

    def mirrored(self, parameters: Real) -> Real:
        widths, mirrored = slice(2, 2 + self.n_outputs), parameters.copy()
        mirrored[widths] = 2 * parameters[widths].mean() - parameters[widths]
        return mirrored

    def _bands(self, builds: ProcessDeviations, slices: Slices) -> Bands:
        try:
            return self._model(builds).bands(slices)
        except ValueError as error:
            raise OutsideModel(str(error)) from None

    def _evolved(self, bands: Bands, slices: Slices) -> Complex:
        start = np.eye(self.n_outputs)[:, self.input_guides]
        return self._evolve(bands, -slices.step_um, start)

    def _drift_error(self) -> float:
        """What the fit cannot follow: the platform's mismatch changes along each guide."""
        platform = self.chip.platform
        sampler = DeviationSampler(platform, platform.process.variation, self.coarse)
        widths = np.asarray(sampler.draw(4, np.random.default_rng(0))[0].width_nm)
        drift = widths - widths.mean(axis=1, keepdims=True)
        model = self._model(ProcessDeviations(np.r_[0 * drift[:1], drift]))
        drawn, *built = self._evolved(model.bands(self.coarse, checked=False), self.coarse)
        columns = np.array(built)
        for axis in (1, 2, 1):  # the ports' own phases are fitted, or unseen
            columns *= np.exp(1j * np.angle((columns.conj() * drawn).sum(axis, keepdims=True)))
        return float(np.sqrt(np.mean(np.abs(columns - drawn) ** 2)))

    @cached_property
    def _colours(self) -> tuple[Real, Real]:
        """Nudges (colours, P), and which of their rows (P, N · colours) each parameter owns."""
        guides = np.arange(self.n_outputs)
        count = 2 + self.fits_index + _WIDTH_COLOURS + _PITCH_COLOURS
        nudges = np.zeros((count, self.size))
        owned = np.zeros((nudges.shape[1], len(guides), count))
        for shared in self._shared:
            nudges[shared, shared], owned[shared, :, shared] = 1, 1
        for guide in guides:
            colour = 2 + guide % _WIDTH_COLOURS
            nudges[colour, 2 + guide] = 1
            owned[2 + guide, max(0, guide - 2) : guide + 3, colour] = 1
        for gap in guides[:-1]:
            colour, index = 2 + _WIDTH_COLOURS + gap % _PITCH_COLOURS, 2 + len(guides) + gap
            nudges[colour, index], owned[index, max(0, gap - 1) : gap + 3, colour] = 1, 1
        return nudges, owned.reshape(len(owned), -1)

    def _band_changes(self, parameters: Real) -> list[Complex]:
        """For each wavelength, dK·dz as (Z/2 + 1, N, colours, 5 diagonals) at every other edge."""
        nudged = parameters + _NUDGE_NM * np.r_[np.zeros((1, len(parameters))), self._colours[0]]
        changes = []
        for wavelength in self.wavelengths_um:
            try:
                model = self._model(self.builds(nudged, wavelength))
            except ValueError as error:
                raise OutsideModel(str(error)) from None
            diagonal, couplings = (
                (band[1:] - band[0]) * (self.coarse.step_um / _NUDGE_NM)
                for band in model.bands(self.coarse, checked=False)
            )
            # A phase that all guides share changes no power.
            diagonal[self._shared] -= diagonal[self._shared].mean(axis=2, keepdims=True)
            rows = np.zeros((*diagonal.shape, 2 * _REACH + 1), complex)
            rows[..., _REACH] = diagonal
            for reach in range(1, _REACH + 1):
                band = couplings[:, :, reach - 1, :-reach]
                rows[:, :, :-reach, _REACH + reach] = band
                rows[:, :, reach:, _REACH - reach] = band.conj()
            edges = np.zeros((len(rows), rows.shape[1] // 2 + 1, *rows.shape[2:]), complex)
            edges[:, :-1] = rows[:, ::2]
            edges[:, 1:] += rows[:, 1::2]
            changes.append(np.ascontiguousarray(edges.transpose(1, 2, 0, 3)))
        return changes

    def _derivatives(self, bands: Bands, changes: Complex) -> tuple[Complex, Complex]:
        """T's input columns (N, L), and their derivatives (L, N, P)."""
        size, inputs = self.n_outputs, self.input_guides
        pairs = [band.reshape(-1, 1, 2, *band.shape[1:]) for band in bands]
        state = np.eye(size, dtype=complex)
        sums = np.zeros((size, size, changes.shape[2] * len(inputs)), complex)
        block = max(1, _BLOCK_ELEMENTS // size**2)
        for start in range(0, len(changes), block):
            part = changes[start : start + block]
            path = np.empty((len(part), size, size), complex)
            for edge in range(start, start + len(part)):
                if edge:
                    pair = Bands(pairs[0][edge - 1], pairs[1][edge - 1])
                    state = self._evolve(pair, -self.coarse.step_um, state)[0]
                path[edge - start] = state
            lit = np.zeros((len(part), size + 2 * _REACH, len(inputs)), complex)
            lit[:, _REACH:-_REACH] = path[:, :, inputs]
            near = lit[:, np.arange(size)[:, None] + np.arange(2 * _REACH + 1)]
            pushed = (part @ near).reshape(len(part), size, -1).swapaxes(0, 1)
            sums += np.conjugate(path.transpose(1, 2, 0), order="C") @ pushed
        by_row = sums.reshape(size, size, -1, len(inputs)).transpose(0, 2, 1, 3)
        owned = self._colours[1]
        inside = (owned @ by_row.reshape(owned.shape[1], -1).view(float)).view(complex)
        derivatives = 1j * state @ inside.reshape(len(owned), size, -1).transpose(2, 1, 0)
        return state[:, inputs], derivatives


class KnownArray:
    """An array that an earlier calibration found, by its columns (N, L). It follows `Device`."""

    def __init__(self, columns: Complex) -> None:
        self.columns = columns / np.linalg.norm(columns, axis=0).mean()
        self.n_outputs, self.n_inputs = columns.shape
        self.priors: dict[str, Prior] = {}
        self.model_error, self.unknowns = COUPLING_MODEL_ERROR, 0

    def effects(self, parameters: Real) -> Complex:
        return _port_effects(self.columns)[None]

    def single_input_powers(self, candidates: Real) -> Real:
        return np.tile(np.abs(self.columns) ** 2, (len(candidates), 1, 1, 1))

    def respond(self, parameters: Real, fields: Complex, bands: Integers, fine: bool) -> Response:
        parts = self.columns * fields[:, None, :]
        derivatives = parts.sum(axis=2, keepdims=True).conj() * parts
        return Response(derivatives.sum(axis=2).real, np.empty((*parts.shape[:2], 0)), derivatives)

    def error_shapes(self, parameters: Real, fields: Complex, bands: Integers) -> Real:
        return _element_errors(fields @ self.columns.T, fields)

    def mirrored(self, parameters: Real) -> Real:
        return parameters


def _element_errors(outputs: Complex, fields: Complex) -> Real:
    """(S, N, 2L) how the powers follow each part of each element of T, per unit of its error."""
    return np.sqrt(2) * np.multiply(outputs.conj()[:, :, None], fields[:, None], order="C").view(
        float
    )


def _port_effects(columns: Complex) -> Complex:
    """(..., N, L, L) from the transfer matrix's input columns (..., N, L)."""
    return columns.conj()[..., :, None] * columns[..., None, :]


def _pitch_priors(chip: Chip) -> dict[str, Prior]:
    """Where guides are sites, the hoppings are what is asked for, and each is one gap.

    The readings fix such a gap only to a few nm, so the grid's prior would pull it to the design.
    """
    if chip.lattice:
        return {"pitch": Prior(chip.n_guides - 1, _HOPPING_PITCH_SIGMA_NM, _MAX_LATTICE_SIGMA_NM)}
    if chip.sites is None:
        return {"pitch": Prior(chip.n_guides - 1, _PITCH_SIGMA_NM, _MAX_SIGMA_NM)}
    below, within = int(chip.sites.guides.min()) - 1, len(chip.sites.guides) + 1
    above = chip.n_guides - 1 - below - within
    return {
        "lower drain's pitch": Prior(below, _PITCH_SIGMA_NM, _MAX_SIGMA_NM),
        "pitch": Prior(within, _HOPPING_PITCH_SIGMA_NM, _MAX_SIGMA_NM),
        "upper drain's pitch": Prior(above, _PITCH_SIGMA_NM, _MAX_SIGMA_NM),
    }
