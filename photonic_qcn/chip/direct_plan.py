"""The shape of a direct chip: its drains fan in, its chain closes, and both open again."""

from dataclasses import dataclass

import numpy as np

from photonic_qcn.chip.geometry import Geometry, centres_from_gaps
from photonic_qcn.chip.scales import Scales
from photonic_qcn.chip.shaping import MAX_SLOPE
from photonic_qcn.solver.arrays import Real


@dataclass(frozen=True)
class Plan:
    """The sizes of a direct chip. Its chain is rows `n_drain` onward, between the two drains."""

    scales: Scales
    unit_per_um: float
    n_sites: int
    n_drain: int
    straight_knots: int

    @property
    def n_guides(self) -> int:
        return self.n_sites + 2 * self.n_drain

    @property
    def drain_gap_um(self) -> float:
        return round(self.scales.bounds.min_gap_um + 0.1 * self.scales.decay_um, 3)

    @property
    def spacing_um(self) -> float:
        return float(round(self.scales.knot_spacing_um))

    @property
    def ramp_knots(self) -> tuple[int, int]:
        """Knots over which the drains fan in, and then the chain."""
        bounds = self.scales.bounds
        shifts = np.array([self.n_drain - 1, (self.n_sites + 1) / 2]) * (
            self.open_gap_um - bounds.min_gap_um
        )
        # A half cosine over the length l has the slope π·shift/2l and the bend π²·shift/2l².
        lengths = np.maximum(
            np.pi * np.sqrt(0.55 * shifts * bounds.min_radius_um), np.pi / 2 * shifts / MAX_SLOPE
        )
        drains, chain = np.ceil(lengths / self.spacing_um).astype(int) + 1
        return int(drains), int(chain)

    @property
    def open_gap_um(self) -> float:
        return round(1.15 * self.scales.bounds.end_gap_um, 3)  # beyond the tables: no coupling

    @property
    def length_um(self) -> float:
        return (2 * sum(self.ramp_knots) + self.straight_knots + 2) * self.spacing_um

    def cross_section(self, chain: Real) -> tuple[Real, Real]:
        """All widths and gaps in the straight part, from the chain's widths and n + 1 gaps."""
        widths, gaps = np.split(chain, [self.n_sites])
        return (
            np.pad(widths, self.n_drain, constant_values=self.scales.end_width_um),
            np.pad(gaps, self.n_drain - 1, constant_values=self.drain_gap_um),
        )

    def geometry(self, chain: Real) -> Geometry:
        widths, gaps = self.cross_section(chain)
        drain_knots, chain_knots = self.ramp_knots
        knots = np.arange(round(self.length_um / self.spacing_um) + 3)
        from_end = np.minimum(knots, knots[::-1])[:, None] - 2
        drains_closed, chain_closed = (
            (1 - np.cos(np.pi * progress.clip(0, 1))) / 2
            for progress in (from_end / drain_knots, (from_end - drain_knots) / chain_knots)
        )
        in_chain = np.pad(np.ones(self.n_sites + 1, bool), self.n_drain - 1)
        opened = np.where(in_chain, self.open_gap_um, self.scales.bounds.end_gap_um + 0.001)
        gaps = opened + (gaps - opened) * np.where(in_chain, chain_closed, drains_closed)
        # Detunings come in with the couplings, which rise exponentially as the gaps close.
        strength = np.exp(
            (chain_closed - 1) * (self.open_gap_um - self.drain_gap_um) / self.scales.decay_um
        )
        widths = self.scales.end_width_um + (widths - self.scales.end_width_um) * strength * (
            chain_closed > 0
        )
        # Tilted guides are closer than their spacing along y.
        tilts = np.gradient(centres_from_gaps(widths, gaps), self.spacing_um, axis=0)[:, 1:]
        gaps = (
            gaps
            + (gaps + self.scales.end_width_um) * (np.hypot(1, tilts) - 1) * (from_end > 0) * 1.2
        )
        centres = centres_from_gaps(widths, gaps)
        return Geometry(length_um=self.length_um, widths_um=widths, centres_um=centres)
