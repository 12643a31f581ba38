"""A 2-D frequency-domain field solve of a grating, which shares nothing with the package.

The TE field obeys ∂²E/∂x² + ∂²E/∂z² + k²n²E = 0, with x along the guide and z up. Spectral
elements between absorbing layers give the modes of a tooth and of a trench. The field is a sum
of those modes in each section, and E and ∂E/∂x are matched at every wall. Lengths are in µm.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

ABSORBER_WAVELENGTHS = 0.7


@dataclass(frozen=True)
class Wafer:
    """A film between two claddings. With their thicknesses, silicon lies below and air above."""

    wavelength: float
    thickness: float
    n_core: float
    n_lower: float = 1.444
    n_upper: float = 1.444
    slab: float = 0.0
    buried: float | None = None
    cover: float | None = None

    def layers(self):
        """(thickness, index in a tooth, index in a trench), from the bottom up."""
        margin = 2 * self.wavelength
        lower = [(self.buried or margin, self.n_lower, self.n_lower)]
        upper = [(self.cover or margin, self.n_upper, self.n_upper)]
        film = [
            (self.slab, self.n_core, self.n_core),
            (self.thickness - self.slab, self.n_core, self.n_upper),
        ]
        substrate = [(0.6 * margin, 3.476, 3.476)] if self.buried else []
        air = [(0.6 * margin, 1.0, 1.0)] if self.cover else []
        return [layer for layer in substrate + lower + film + upper + air if layer[0]]


@dataclass(frozen=True)
class Field:
    """What a grating does with a guided mode of unit power. `above` is E(x) over the chip."""

    n_eff: float
    reflected: float
    transmitted: float
    x: np.ndarray
    above: np.ndarray
    n_above: float
    wavelength: float

    def coupling_db(self, angle_deg, at=None):
        """Into a fibre tilted away from the guide, by this angle in air; at its best x, or `at`."""
        k = 2 * np.pi / self.wavelength
        along = k * np.sin(np.radians(angle_deg))
        up = np.sqrt((k * self.n_above) ** 2 - along**2)
        waist = 5.2 * self.wavelength / 1.55 * k * self.n_above / up  # SMF-28's, on the slant
        centres = self.x[::4, None] if at is None else np.array([[at]])
        beams = np.exp(-(((self.x - centres) / waist) ** 2) + 1j * along * self.x)
        overlaps = beams.conj() @ self.above * (self.x[1] - self.x[0])
        return float(10 * np.log10(up * np.abs(overlaps).max() ** 2 / (waist * np.sqrt(np.pi / 2))))

    def best(self):
        """The best coupling at any angle, and that angle."""
        return max((self.coupling_db(angle), angle) for angle in np.arange(-50, 50, 0.5))


def solve(wafer, walls, order=6):
    """The guide comes from the left, and `walls` are the rising x of each trench's two sides."""
    k, (z, mass, stiffness, indices) = 2 * np.pi / wafer.wavelength, _grid(wafer, order)
    (beta, tooth), (gamma, gap) = (_modes(mass, stiffness, k * n) for n in indices)
    film_top = z[indices[0] - indices[1] > 1e-9].max()
    in_core = ((z > film_top - wafer.thickness) & (z < film_top)) @ np.abs(tooth) ** 2
    guided = np.argmax(np.where((in_core > 0.1) & (np.abs(beta.imag) < 1e-2), beta.real, 0))
    to_gap, identity = np.linalg.solve(gap, tooth), np.eye(len(z))
    to_tooth = np.linalg.inv(to_gap)

    # From the far end back, each section's backward waves as a matrix times its forward ones.
    sections, reflection, after = [], 0 * identity, beta
    for number, length in reversed(list(enumerate(np.diff(walls, prepend=walls[0])))):
        own, change = (gamma, to_gap) if number % 2 else (beta, to_tooth)
        value = change @ (identity + reflection)
        slope = change @ (after[:, None] * (identity - reflection)) / own[:, None]
        onward = np.linalg.inv((value + slope) / 2)
        at_wall, phase = (value - slope) / 2 @ onward, np.exp(1j * own * length)
        sections.insert(0, (own, length, at_wall, onward))
        reflection, after = phase[:, None] * at_wall * phase, own

    top = np.searchsorted(z, z[-1] - ABSORBER_WAVELENGTHS * wafer.wavelength) - 2
    x = np.arange(walls[0] - 8, walls[-1] + 12, wafer.wavelength / 12)
    forward = identity[guided] / np.sqrt(beta[guided].real)
    backward = sections[0][2] @ forward
    reflected = abs(backward[guided]) ** 2 * beta[guided].real
    above = np.zeros(len(x), complex)
    start = walls[0]
    above[x < start] = np.exp(1j * np.outer(start - x[x < start], beta)) @ (tooth[top] * backward)
    above[x < start] += np.exp(1j * beta[guided] * (x[x < start] - start)) * (tooth[top] @ forward)
    forward = sections[0][3] @ forward
    for number, (own, length, at_wall, onward) in enumerate(sections[1:], 1):
        inside, arriving = (x >= start) & (x < start + length), np.exp(1j * own * length) * forward
        row, travelled = (gap if number % 2 else tooth)[top], x[inside] - start
        above[inside] = np.exp(1j * np.outer(travelled, own)) @ (row * forward)
        above[inside] += np.exp(1j * np.outer(length - travelled, own)) @ (
            row * (at_wall @ arriving)
        )
        forward, start = onward @ arriving, start + length
    above[x >= start] = np.exp(1j * np.outer(x[x >= start] - start, beta)) @ (tooth[top] * forward)
    return Field(
        n_eff=beta[guided].real / k,
        reflected=reflected,
        transmitted=abs(forward[guided]) ** 2 * beta[guided].real,
        x=x,
        above=above / np.sqrt(mass[top].real),
        n_above=indices[0][top],
        wavelength=wafer.wavelength,
    )


def _grid(wafer, order):
    """Gauss-Lobatto elements: the nodes, their weights, ∫ E′² dz as a matrix, and both indices.

    z is stretched into the complex plane at both ends, which absorbs without reflecting.
    """
    polynomial = legendre.Legendre.basis(order)
    nodes = np.r_[-1, polynomial.deriv().roots(), 1]
    weights = 2 / (order * (order + 1) * polynomial(nodes) ** 2)
    to_series = np.linalg.inv(legendre.legvander(nodes, order))
    derivative = legendre.legval(nodes, legendre.legder(to_series)).T

    elements = []
    for thickness, *pair in wafer.layers():
        count = int(np.ceil(thickness * max(pair) / wafer.wavelength))
        elements += [(thickness / count, pair)] * count
    size, height = order * len(elements) + 1, sum(thickness for thickness, _ in elements)
    z, mass, stiffness = np.zeros(size), np.zeros(size, complex), np.zeros((size, size), complex)
    squares, bottom = np.zeros((2, size), complex), 0.0
    for number, (thickness, pair) in enumerate(elements):
        own = slice(number * order, (number + 1) * order + 1)
        z[own] = bottom + thickness * (nodes + 1) / 2
        depth = 1 - np.minimum(z[own], height - z[own]) / (ABSORBER_WAVELENGTHS * wafer.wavelength)
        stretch = thickness / 2 * (1 + 4j * depth.clip(0) ** 2)
        mass[own] += weights * stretch
        squares[:, own] += np.outer(np.square(pair), weights * stretch)
        stiffness[own, own] += derivative.T * (weights / stretch) @ derivative
        bottom += thickness
    return z, mass, stiffness, np.sqrt(squares / mass).real


def _modes(mass, stiffness, wavenumbers):
    """Propagation constants, and the modes as columns of E·√weight, each with ∫ E² dz = 1."""
    roots = np.sqrt(mass)
    squares, modes = np.linalg.eig(np.diag(wavenumbers**2) - stiffness / np.outer(roots, roots))
    betas = np.sqrt(squares)
    betas *= np.where(betas.real + betas.imag < 0, -1, 1)
    return betas, modes / np.sqrt(np.sum(modes**2, axis=0))
