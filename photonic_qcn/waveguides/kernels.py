"""The coupling model's inner loop and its adjoint, compiled. `coupling` states the model.

The forward kernel visits each slice of each build and fills one record per guide, which the adjoint
reads. A record also holds the pair that its guide forms with the next one. The last guide has no
pair, and its κ is 0.

The functions that evaluate a slice never branch on a value. So they also run uncompiled, as NumPy,
with arrays of all the builds' and slices' numbers for b and z. A short job is done that way before
numba would have started.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.compiling import inner_kernel, kernel
from photonic_qcn.solver.series import phasor
from photonic_qcn.solver.split_step import Bands

WIDTH_DEGREE = 4
# Monomials in a pair's two widths, padded to a whole number of vector registers.
WIDTH_TERMS = tuple((i, j) for i in range(WIDTH_DEGREE + 1) for j in range(WIDTH_DEGREE + 1 - i))
PADDED_TERMS = 16


class Coefficients(NamedTuple):
    """The tables of B builds, in u ∈ [−1, 1] for a width and v ∈ [0, 1] for a gap."""

    width_scale: float  # u = width_scale · width + width_origin
    width_origin: float
    gap_scale: float  # v = gap_scale · √gap + gap_origin
    gap_origin: float
    reference_per_um: float
    third_um2: float
    crowding_um2: float
    beta: Real  # (B, degree + 1), in u
    bend: Real  # (B, degree + 1), in u
    bend_coupling: Real  # (B, degree + 1), in 2v − 1
    pair: Real  # (B, nodes in v, 3, PADDED_TERMS): ln κ, and each guide's shift over κ²
    log_next: Real  # (B, 4): ln α's constant, and its slopes in the outer u, middle u and both v


class Guides(NamedTuple):
    """The drawing, (Z, N) as in `Slices`, and how each of B builds departs from it, in µm."""

    widths: Real
    centres: Real
    slopes: Real
    bends: Real
    width_offsets: Real  # (B, Z, N)
    pitch_offsets: Real  # (B, N − 1)


_STATE = np.dtype(
    [
        ("u", float),
        ("sec", float),  # of the guide's tilt
        ("curvature", float),
        ("beta", float),
        ("beta_slope", float),  # dβ/du
        ("own", float),  # β with the shifts from the bend and from both neighbours
        ("v", float),  # from here on, of the pair
        ("tilt", float),
        ("cos", float),
        ("pitch", float),
        ("kappa", float),
        ("crowding", float),
        ("link", complex),  # K[i, i + 1]
        ("log_kappa", float),  # between straight guides
        ("lower_shift", float),  # over κ²
        ("upper_shift", float),
        ("alpha", float),  # of this guide and the next two
    ]
)
# The cost's gradient in a slice's intermediate values.
_ADJOINT = np.dtype(
    [(name, float) for name in ("u", "curvature", "own", "v", "kappa_squared")]
    + [("link", complex)]
)
Records = NDArray[np.void]
Each = Any  # one number where the code is compiled, and (B, Z) of them where it is not

_compiled = kernel(fastmath=True, nogil=True, error_model="numpy")


def forward(tables: Coefficients, guides: Guides, *, recording: bool) -> tuple[Bands, Records]:
    """The bands of K − reference, and if `recording`, the (B, Z, N) records for `adjoint`."""
    *_, n = shape = guides.width_offsets.shape
    bands, states = _blank_bands(*shape), np.empty(shape if recording else (1, 1, n), _STATE)
    _forward(tables, guides, states, np.zeros((n, PADDED_TERMS)), *bands)
    return bands, states


def forward_uncompiled(tables: Coefficients, guides: Guides) -> Bands:
    """The same bands, from the same functions run on all builds and slices at once."""
    n_builds, n_slices, n = shape = guides.width_offsets.shape
    bands, states = _blank_bands(*shape), np.empty((n, n_builds, n_slices), _STATE)
    b, z = np.ogrid[:n_builds, :n_slices]
    _evaluate_slice(tables, guides, b, z, states, np.zeros((n, PADDED_TERMS, n_builds, n_slices)))
    _fill_bands(tables, b, z, states, *bands)
    return bands


def _blank_bands(n_builds: int, n_slices: int, n: int) -> Bands:
    return Bands(np.empty((n_builds, n_slices, n)), np.zeros((n_builds, n_slices, 3, n), complex))


def adjoint(tables: Coefficients, guides: Guides, states: Records, d_bands: Bands) -> Real:
    """Turn a gradient in the bands into one in the drawing, summed over the builds.

    Returns:
        (4, Z, N): in the widths, centres, slopes and bends.
    """
    _, n_slices, n = states.shape
    gradient, d = np.zeros((4, n_slices, n)), np.zeros(n, _ADJOINT)
    monomials, d_monomials = np.zeros((n, PADDED_TERMS)), np.zeros(PADDED_TERMS)
    _adjoint(tables, guides, states, *d_bands, d, monomials, d_monomials, gradient)
    return gradient


@_compiled
def _forward(
    tables: Coefficients,
    guides: Guides,
    states: Records,
    monomials: Real,
    diagonal: Real,
    couplings: Complex,
) -> None:
    n_builds, n_slices, _ = diagonal.shape
    for b in range(n_builds):
        for z in range(n_slices):
            state = states[b % states.shape[0], z % states.shape[1]]
            _evaluate_slice(tables, guides, b, z, state, monomials)
            _fill_bands(tables, b, z, state, diagonal, couplings)


@_compiled
def _adjoint(
    tables: Coefficients,
    guides: Guides,
    states: Records,
    d_diagonal: Real,
    d_couplings: Complex,
    d: Records,
    monomials: Real,
    d_monomials: Real,
    gradient: Real,
) -> None:
    n_builds, n_slices, n = d_diagonal.shape
    for b in range(n_builds):
        for z in range(n_slices):
            state = states[b, z]
            for i in range(n):
                d[i]["own"] = d_diagonal[b, z, i] * state[i]["sec"]
                d[i]["link"] = d_couplings[b, z, 0, i]
                d[i]["u"] = d[i]["v"] = d[i]["curvature"] = d[i]["kappa_squared"] = 0.0
            _far_couplings_adjoint(tables, b, z, state, d_couplings, d)
            _pairs_adjoint(tables, b, z, state, d, monomials, d_monomials, gradient)
            for i in range(n):
                guide, d_own = state[i], d[i]["own"]
                curvature, sec = guide["curvature"], guide["sec"]
                bend, bend_slope = _horner(tables.bend, b, guide["u"])
                d_u = d[i]["u"] + d_own * (guide["beta_slope"] + bend_slope * curvature**2)
                d_curvature = d[i]["curvature"] + d_own * 2 * bend * curvature
                d_log_sec = d_own * guide["own"] - 3 * d_curvature * curvature
                gradient[0, z, i] += d_u * tables.width_scale
                gradient[2, z, i] += d_log_sec * guides.slopes[z, i] / sec**2
                gradient[3, z, i] += d_curvature / sec**3


@inner_kernel
def _evaluate_slice(
    tables: Coefficients, guides: Guides, b: Each, z: Each, state: Records, monomials: Real
) -> None:
    n, nodes = len(state), tables.pair.shape[1]
    for i in range(n):
        guide, width = state[i], guides.widths[z, i] + guides.width_offsets[b, z, i]
        guide["u"] = tables.width_scale * width + tables.width_origin
        guide["sec"] = np.sqrt(1 + guides.slopes[z, i] ** 2)
        guide["curvature"] = guides.bends[z, i] / guide["sec"] ** 3
        guide["beta"], guide["beta_slope"] = _horner(tables.beta, b, guide["u"])
        bend = _horner(tables.bend, b, guide["u"])[0]
        guide["own"] = guide["beta"] + bend * guide["curvature"] ** 2

    for i in range(n - 1):
        pair, upper = state[i], state[i + 1]
        tilt = (guides.slopes[z, i] + guides.slopes[z, i + 1]) / 2
        cos = 1 / np.sqrt(1 + tilt**2)
        pitch = guides.centres[z, i + 1] - guides.centres[z, i] + guides.pitch_offsets[b, i]
        width = ((pair["u"] + upper["u"]) / 2 - tables.width_origin) / tables.width_scale
        # An optimiser's trial step may cross two guides, and the root must stay real.
        v = tables.gap_scale * np.sqrt(np.maximum(pitch * cos - width, 1e-6)) + tables.gap_origin
        pair["tilt"], pair["cos"], pair["pitch"], pair["v"] = tilt, cos, pitch, v
        _fill_monomials(pair["u"], upper["u"], monomials, i)

    # Short loops of their own let the processor work on several pairs at once.
    for i in range(n - 1):
        pair = state[i]
        node, part = _between_nodes(pair["v"], nodes)
        table, above = tables.pair, node + 1
        log_kappa = lower_shift = upper_shift = 0.0
        for k in range(monomials.shape[1]):
            at_high = part * monomials[i, k]
            at_low = monomials[i, k] - at_high
            log_kappa += at_low * table[b, node, 0, k] + at_high * table[b, above, 0, k]
            lower_shift += at_low * table[b, node, 1, k] + at_high * table[b, above, 1, k]
            upper_shift += at_low * table[b, node, 2, k] + at_high * table[b, above, 2, k]
        pair["log_kappa"] = log_kappa
        pair["lower_shift"], pair["upper_shift"] = lower_shift, upper_shift

    state[n - 1]["kappa"], state[n - 1]["link"] = 0.0, 0j
    for i in range(n - 1):
        pair, upper = state[i], state[i + 1]
        tilt, cos, pitch, v = pair["tilt"], pair["cos"], pair["pitch"], pair["v"]
        chi = _horner(tables.bend_coupling, b, 2 * np.minimum(v, 1.0) - 1)[0]
        kappa = np.exp(pair["log_kappa"] + chi * (upper["curvature"] - pair["curvature"]))
        kappa *= v < 1  # none is left beyond the tables' widest gap
        pair["own"] += kappa**2 * pair["lower_shift"]
        upper["own"] += kappa**2 * pair["upper_shift"]
        lag = (pair["beta"] + upper["beta"]) / 2 * tilt * cos * pitch
        pair["kappa"], pair["link"] = kappa, kappa / cos * phasor(-lag)

    for i in range(n - 1):  # the first pair's lower neighbour wraps to the last record
        neighbours = state[i - 1]["kappa"] ** 2 + state[i + 1]["kappa"] ** 2
        state[i]["crowding"] = 1 + tables.crowding_um2 * neighbours
        state[i]["link"] *= state[i]["crowding"]


@inner_kernel
def _fill_bands(
    tables: Coefficients, b: Each, z: Each, state: Records, diagonal: Real, couplings: Complex
) -> None:
    n = len(state)
    for i in range(n):
        diagonal[b, z, i] = state[i]["own"] * state[i]["sec"] - tables.reference_per_um
    for i in range(n - 1):
        couplings[b, z, 0, i] = state[i]["link"]
    for i in range(n - 2):
        alpha = state[i]["alpha"] = _alpha(tables.log_next, b, state, i)
        couplings[b, z, 1, i] = -alpha * state[i]["link"] * state[i + 1]["link"]
    for i in range(n - 3):
        first, second, third = state[i]["link"], state[i + 1]["link"], state[i + 2]["link"]
        couplings[b, z, 2, i] = tables.third_um2 * first * second * third


@inner_kernel
def _far_couplings_adjoint(
    tables: Coefficients, b: int, z: int, state: Records, d_couplings: Complex, d: Records
) -> None:
    """Through K[i, i + 2], K[i, i + 3] and the crowding."""
    n = len(state)
    for i in range(n - 2):
        first, second = state[i]["link"], state[i + 1]["link"]
        d_product = -state[i]["alpha"] * d_couplings[b, z, 1, i]
        d_log_alpha = (d_product.conjugate() * first * second).real
        d[i]["link"] += d_product * second.conjugate()
        d[i + 1]["link"] += d_product * first.conjugate()
        for side in range(2):
            d[i + 2 * side]["u"] += d_log_alpha * tables.log_next[b, 1]
            d[i + side]["v"] += d_log_alpha * tables.log_next[b, 3]
        d[i + 1]["u"] += d_log_alpha * tables.log_next[b, 2]

    for i in range(n - 3):
        for side in range(3):
            others = state[i + (side + 1) % 3]["link"] * state[i + (side + 2) % 3]["link"]
            d[i + side]["link"] += d_couplings[b, z, 2, i] * tables.third_um2 * others.conjugate()

    for i in range(n - 1):
        d_crowding = (d[i]["link"].conjugate() * state[i]["link"]).real / state[i]["crowding"]
        d[i - 1]["kappa_squared"] += d_crowding * tables.crowding_um2
        d[i + 1]["kappa_squared"] += d_crowding * tables.crowding_um2


@inner_kernel
def _pairs_adjoint(
    tables: Coefficients,
    b: int,
    z: int,
    state: Records,
    d: Records,
    monomials: Real,
    d_monomials: Real,
    gradient: Real,
) -> None:
    """Through K[i, i + 1] and the shifts that neighbours add to β."""
    nodes = tables.pair.shape[1]
    for i in range(len(state) - 1):
        _fill_monomials(state[i]["u"], state[i + 1]["u"], monomials, i)
    for i in range(len(state) - 1):
        pair, upper = state[i], state[i + 1]
        tilt, cos, pitch, v = pair["tilt"], pair["cos"], pair["pitch"], pair["v"]
        if v >= 1:
            continue
        d_log_link = d[i]["link"].conjugate() * pair["link"]
        d_log_size, d_lag, kappa_squared = d_log_link.real, d_log_link.imag, pair["kappa"] ** 2
        d_lower, d_upper = d[i]["own"] * kappa_squared, d[i + 1]["own"] * kappa_squared
        d_log_kappa = d_log_size + 2 * (
            d_lower * pair["lower_shift"] + d_upper * pair["upper_shift"]
        )
        d_log_kappa += 2 * d[i]["kappa_squared"] * kappa_squared

        chi, chi_slope = _horner(tables.bend_coupling, b, 2 * v - 1)
        d_v = d[i]["v"] + 2 * d_log_kappa * chi_slope * (upper["curvature"] - pair["curvature"])
        node, part = _between_nodes(v, nodes)
        low, high = tables.pair[b, node], tables.pair[b, node + 1]
        rise = 0.0
        for k in range(monomials.shape[1]):
            d_low = d_log_kappa * low[0, k] + d_lower * low[1, k] + d_upper * low[2, k]
            d_high = d_log_kappa * high[0, k] + d_lower * high[1, k] + d_upper * high[2, k]
            rise += (d_high - d_low) * monomials[i, k]
            d_monomials[k] = d_low + part * (d_high - d_low)
        k, d_lower_u, d_upper_u = 0, 0.0, 0.0
        for p in range(WIDTH_DEGREE + 1):
            for q in range(WIDTH_DEGREE + 1 - p):
                if p:
                    d_lower_u += d_monomials[k] * p * monomials[i, k - (WIDTH_DEGREE + 2 - p)]
                if q:
                    d_upper_u += d_monomials[k] * q * monomials[i, k - 1]
                k += 1
        d[i]["u"] += d_lower_u
        d[i + 1]["u"] += d_upper_u

        mean_beta = (pair["beta"] + upper["beta"]) / 2
        d_gap = (d_v + rise * (nodes - 1)) * tables.gap_scale**2 / (2 * (v - tables.gap_origin))
        d_pitch = (d_gap + d_lag * mean_beta * tilt) * cos
        d_tilt = d_log_size * tilt * cos**2 + (d_lag * mean_beta - d_gap * tilt) * pitch * cos**3
        for side in range(2):
            d[i + side]["u"] += d_lag * tilt * cos * pitch * state[i + side]["beta_slope"] / 2
            d[i + side]["u"] -= d_gap / (2 * tables.width_scale)
            d[i + side]["curvature"] += d_log_kappa * chi * (2 * side - 1)
            gradient[1, z, i + side] += d_pitch * (2 * side - 1)
            gradient[2, z, i + side] += d_tilt / 2


@inner_kernel
def _fill_monomials(lower_u: Each, upper_u: Each, monomials: Real, i: int) -> None:
    """Pair i's `WIDTH_TERMS`."""
    k, lower_power = 0, 1.0
    for p in range(WIDTH_DEGREE + 1):
        monomial = lower_power
        for _ in range(WIDTH_DEGREE + 1 - p):
            monomials[i, k] = monomial
            k, monomial = k + 1, monomial * upper_u
        lower_power *= lower_u


@inner_kernel
def _alpha(log_next: Real, b: Each, state: Records, i: int) -> Each:
    """α of the guides i, i + 1 and i + 2."""
    return np.exp(
        log_next[b, 0]
        + log_next[b, 1] * (state[i]["u"] + state[i + 2]["u"])
        + log_next[b, 2] * state[i + 1]["u"]
        + log_next[b, 3] * (np.minimum(state[i]["v"], 1.0) + np.minimum(state[i + 1]["v"], 1.0))
    )


@inner_kernel
def _between_nodes(v: Each, nodes: int) -> tuple[Each, Each]:
    """The node below v, and the share of the way to the next."""
    node = np.minimum(np.maximum(0, np.int64(v * (nodes - 1))), nodes - 2)
    return node, v * (nodes - 1) - node


@inner_kernel
def _horner(coefficients: Real, b: Each, x: Each) -> tuple[Each, Each]:
    """Build b's polynomial at x, and its derivative."""
    value, slope = 0.0, 0.0
    for k in range(coefficients.shape[1] - 1, -1, -1):
        slope = slope * x + value
        value = value * x + coefficients[b, k]
    return value, slope
