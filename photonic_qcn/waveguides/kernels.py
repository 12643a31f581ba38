"""The coupling model's inner loop and its derivative, compiled. `coupling` states the model."""

import numpy as np

from photonic_qcn.solver.arrays import Complex, Real
from photonic_qcn.solver.compiling import kernel

WIDTH_DEGREE = 4
# Monomials in a pair's two widths, padded to a whole number of vector registers.
WIDTH_TERMS = tuple((i, j) for i in range(WIDTH_DEGREE + 1) for j in range(WIDTH_DEGREE + 1 - i))
PADDED_TERMS = 16


@kernel(forceinline=True, fastmath=True)
def _horner(coefficients: Real, b: int, u: float) -> tuple[float, float]:
    value, slope = 0.0, 0.0
    for k in range(coefficients.shape[1] - 1, -1, -1):
        slope = slope * u + value
        value = value * u + coefficients[b, k]
    return value, slope


@kernel(fastmath=True, nogil=True, error_model="numpy")
def coupling_terms(
    scales: Real,  # the map of width to [−1, 1] (2), of √gap to [0, 1] (2), and the reference β
    third: float,
    crowding: float,
    beta_table: Real,  # (B, degree + 1)
    bend_table: Real,  # (B, degree + 1)
    sway_table: Real,  # (B, degree + 1): ln κ per difference in curvature, of the gap in [−1, 1]
    pair_table: Real,  # (B, gap nodes, 3, PADDED_TERMS): ln κ, and each guide's shift over κ²
    next_table: Real,  # (B, 4): ln α's constant, and its slopes in outer widths, middle width, gaps
    widths: Real,  # this and the next three: (Z, N)
    centres: Real,
    slopes: Real,
    bends: Real,
    width_offsets: Real,  # (B, Z, N)
    pitch_offsets: Real,  # (B, N − 1)
    diagonal: Real,  # this and the next: the bands, written; or their gradient, read
    couplings: Complex,
    gradient: Real,  # (4, Z, N) summed over B, in the order of the geometry; empty for the bands
) -> None:
    systems, slices, n = diagonal.shape
    backward, nodes = gradient.size > 0, pair_table.shape[1]
    u, sec, own, beta, d_beta = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    v, kappa, cos, pitch = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    d_u, d_v, d_own = np.empty(n), np.empty(n), np.empty(n)
    curvature, d_curvature = np.empty(n), np.empty(n)
    crowd, d_squared = np.empty(n), np.empty(n + 1)
    link, d_link = np.empty(n, np.complex128), np.empty(n, np.complex128)
    fits, terms = np.empty((n, 3)), np.zeros((n, PADDED_TERMS))
    d_terms = np.zeros(PADDED_TERMS)

    for b in range(systems):
        for z in range(slices):
            for i in range(n):
                u[i] = scales[0] * (widths[z, i] + width_offsets[b, z, i]) + scales[1]
                sec[i] = np.sqrt(1 + slopes[z, i] ** 2)
                beta[i], d_beta[i] = _horner(beta_table, b, u[i])
                curvature[i] = bends[z, i] / sec[i] ** 3
                own[i] = beta[i] + _horner(bend_table, b, u[i])[0] * curvature[i] ** 2

            for i in range(n - 1):
                tilt = (slopes[z, i] + slopes[z, i + 1]) / 2
                cos[i] = 1 / np.sqrt(1 + tilt**2)
                pitch[i] = centres[z, i + 1] - centres[z, i] + pitch_offsets[b, i]
                gap = pitch[i] * cos[i] - ((u[i] + u[i + 1]) / 2 - scales[1]) / scales[0]
                v[i] = scales[2] * np.sqrt(max(gap, 1e-6)) + scales[3]
                if v[i] >= 1:
                    kappa[i], link[i] = 0.0, 0j
                    continue
                k, left = 0, 1.0
                for p in range(WIDTH_DEGREE + 1):
                    term = left
                    for _ in range(WIDTH_DEGREE + 1 - p):
                        terms[i, k] = term
                        k, term = k + 1, term * u[i + 1]
                    left *= u[i]
                node = max(0, int(v[i] * (nodes - 1)))
                part = v[i] * (nodes - 1) - node
                for f in range(3):
                    total = 0.0
                    for k in range(PADDED_TERMS):
                        low, high = pair_table[b, node, f, k], pair_table[b, node + 1, f, k]
                        total += (low + part * (high - low)) * terms[i, k]
                    fits[i, f] = total
                sway = _horner(sway_table, b, 2 * v[i] - 1)[0]
                kappa[i] = np.exp(fits[i, 0] + sway * (curvature[i + 1] - curvature[i]))
                own[i] += kappa[i] ** 2 * fits[i, 1]
                own[i + 1] += kappa[i] ** 2 * fits[i, 2]
                lag = (beta[i] + beta[i + 1]) / 2 * tilt * cos[i] * pitch[i]
                link[i] = kappa[i] / cos[i] * complex(np.cos(lag), -np.sin(lag))

            kappa[n - 1] = 0.0  # no pair: kappa[-1] and kappa[n - 1] stand for the array's edges
            for i in range(n - 1):
                crowd[i] = 1 + crowding * (kappa[i - 1] ** 2 + kappa[i + 1] ** 2)
                link[i] *= crowd[i]

            for i in range(n):
                if backward:
                    d_u[i], d_v[i], d_own[i] = 0.0, 0.0, diagonal[b, z, i] * sec[i]
                    d_link[i], d_curvature[i], d_squared[i] = couplings[b, z, 0, i], 0.0, 0.0
                else:
                    diagonal[b, z, i] = own[i] * sec[i] - scales[4]
                    if i < n - 1:
                        couplings[b, z, 0, i] = link[i]

            for i in range(n - 2):
                alpha = -np.exp(
                    next_table[b, 0]
                    + next_table[b, 1] * (u[i] + u[i + 2])
                    + next_table[b, 2] * u[i + 1]
                    + next_table[b, 3] * (min(v[i], 1.0) + min(v[i + 1], 1.0))
                )
                reach = alpha * link[i] * link[i + 1]
                if not backward:
                    couplings[b, z, 1, i] = reach
                    continue
                d_reach = couplings[b, z, 1, i]
                d_log = (d_reach.conjugate() * reach).real
                d_link[i] += d_reach * alpha * link[i + 1].conjugate()
                d_link[i + 1] += d_reach * alpha * link[i].conjugate()
                for side in range(2):
                    d_u[i + 2 * side] += d_log * next_table[b, 1]
                    d_v[i + side] += d_log * next_table[b, 3]
                d_u[i + 1] += d_log * next_table[b, 2]

            for i in range(n - 3):
                if not backward:
                    couplings[b, z, 2, i] = third * link[i] * link[i + 1] * link[i + 2]
                    continue
                for side in range(3):
                    others = link[i + (side + 1) % 3] * link[i + (side + 2) % 3]
                    d_link[i + side] += couplings[b, z, 2, i] * third * others.conjugate()
            if not backward:
                continue

            for i in range(n - 1):
                d_crowd = (d_link[i].conjugate() * link[i]).real / crowd[i] * crowding
                d_squared[i - 1] += d_crowd
                d_squared[i + 1] += d_crowd

            for i in range(n - 1):
                if v[i] >= 1:
                    continue
                tilt, mean_beta = (slopes[z, i] + slopes[z, i + 1]) / 2, (beta[i] + beta[i + 1]) / 2
                turned = d_link[i].conjugate() * link[i]
                d_size, d_lag = turned.real, turned.imag
                d_first, d_second = d_own[i] * kappa[i] ** 2, d_own[i + 1] * kappa[i] ** 2
                d_log = d_size + 2 * (d_first * fits[i, 1] + d_second * fits[i, 2])
                d_log += 2 * d_squared[i] * kappa[i] ** 2
                d_fits = (d_log, d_first, d_second)
                sway, d_sway = _horner(sway_table, b, 2 * v[i] - 1)
                d_v[i] += 2 * d_log * d_sway * (curvature[i + 1] - curvature[i])
                node = max(0, int(v[i] * (nodes - 1)))
                part, rise = v[i] * (nodes - 1) - node, 0.0
                for k in range(PADDED_TERMS):
                    low, high = 0.0, 0.0
                    for f in range(3):
                        low += d_fits[f] * pair_table[b, node, f, k]
                        high += d_fits[f] * pair_table[b, node + 1, f, k]
                    d_terms[k] = low + part * (high - low)
                    rise += (high - low) * terms[i, k]
                k = 0
                for p in range(WIDTH_DEGREE + 1):
                    for q in range(WIDTH_DEGREE + 1 - p):
                        if p:
                            d_u[i] += d_terms[k] * p * terms[i, k - (WIDTH_DEGREE + 2 - p)]
                        if q:
                            d_u[i + 1] += d_terms[k] * q * terms[i, k - 1]
                        k += 1
                d_gap = (d_v[i] + rise * (nodes - 1)) * scales[2] ** 2 / (2 * (v[i] - scales[3]))
                d_pitch = (d_gap + d_lag * mean_beta * tilt) * cos[i]
                d_tilt = d_size * tilt * cos[i] ** 2
                d_tilt += (d_lag * mean_beta - d_gap * tilt) * pitch[i] * cos[i] ** 3
                for side in range(2):
                    d_u[i + side] += d_lag * tilt * cos[i] * pitch[i] * d_beta[i + side] / 2
                    d_u[i + side] -= d_gap / (2 * scales[0])
                    d_curvature[i + side] += d_log * sway * (2 * side - 1)
                    gradient[1, z, i + side] += d_pitch * (2 * side - 1)
                    gradient[2, z, i + side] += d_tilt / 2

            for i in range(n):
                stiffness, d_stiffness = _horner(bend_table, b, u[i])
                d_u[i] += d_own[i] * (d_beta[i] + d_stiffness * curvature[i] ** 2)
                d_curvature[i] += d_own[i] * 2 * stiffness * curvature[i]
                d_log_sec = d_own[i] * own[i] - 3 * d_curvature[i] * curvature[i]
                gradient[0, z, i] += d_u[i] * scales[0]
                gradient[2, z, i] += d_log_sec * slopes[z, i] / sec[i] ** 2
                gradient[3, z, i] += d_curvature[i] / sec[i] ** 3
