"""Chips of any size without the cost of designing them: random arrays within the bounds."""

import numpy as np

from photonic_qcn.chip.device import Chip, Match
from photonic_qcn.models.encoding import raw_encoding
from photonic_qcn.models.measurement import Measurement
from photonic_qcn.waveguides.geometry import Geometry, centres_from_gaps
from photonic_qcn.waveguides.platform import load_platform


def random_chip(guides, inputs, length_um, platform="sin300", classes=("a", "b"), seed=0):
    """`inputs` is their number, spread evenly, or the guide of each."""
    rng, platform = np.random.default_rng(seed), load_platform(platform)
    bounds, knots = platform.process.array, 12
    if np.isscalar(inputs):
        inputs = ((np.arange(inputs) + 0.5) * guides / inputs).astype(int)
    spread = bounds.max_width_um - bounds.min_width_um
    widths = bounds.min_width_um + spread * rng.uniform(0.45, 0.55, (knots, guides))
    widths[:3] = widths[-3:] = round(bounds.min_width_um + spread / 2, 3)
    # The guides close up as far as the least radius and a gentle slope allow.
    spacing = length_um / (knots - 3)
    room = min(spacing**2 / bounds.min_radius_um, 0.15 * spacing) * 2 / guides
    closing = min(bounds.end_gap_um - 1.1 * bounds.min_gap_um, room)
    profile = np.array([0, 0, 0, 0.5, 1, 1, 1, 1, 0.5, 0, 0, 0])[:, None]
    gaps = bounds.end_gap_um + 0.001 - closing * profile * rng.uniform(0.9, 1, (knots, guides - 1))
    count, size = len(classes), len(inputs)
    target = Measurement(
        effects=np.tile(np.eye(size) / count, (count, 1, 1)),
        classes=tuple(classes),
        encoding=raw_encoding(size, is_complex=True),
    )
    return Chip(
        match=Match(
            matched="effects", scale=1, offset=np.zeros((size, size)), residual=0, agreement=1
        ),
        input_guides=np.array(inputs),
        input_matrix=np.eye(size),
        readout=np.eye(count)[:, np.arange(guides) % count],
        target=target,
        geometry=Geometry(
            length_um=length_um, widths_um=widths, centres_um=centres_from_gaps(widths, gaps)
        ),
        platform=platform,
    )
