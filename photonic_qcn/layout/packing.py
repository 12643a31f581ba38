"""Placing blocks on a die, in rows from the top."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from photonic_qcn.layout.blocks import Block
from photonic_qcn.layout.polygons import snap


@dataclass(frozen=True)
class Packing:
    """Blocks and the offset of each, on a die whose lower left corner is the origin."""

    blocks: Sequence[Block]
    offsets_um: Sequence[complex]
    size_um: tuple[float, float]


def width_needed_um(block: Block, margin_um: float) -> float:
    left, _, right, _ = block.bounds()
    at_edges = block.at_left_edge + block.at_right_edge
    return right - left + (2 - at_edges) * margin_um


def pack(
    blocks: Sequence[Block], size_um: tuple[float, float | None], margin_um: float, gap_um: float
) -> Packing | None:
    """Centred on the die, or None if they do not fit. Without a height, it is what they need."""
    width, height = size_um
    widest = max(width_needed_um(block, margin_um) for block in blocks)
    if widest > width + 1e-6:
        return None
    # Rows as wide as the widest block look tidiest; failing that, use the whole die.
    for row_um in (widest, width):
        offsets, used = _rows(blocks, row_um, margin_um, gap_um)
        die_height = height or 10 * math.ceil((used.imag + 2 * margin_um) / 10)
        if used.imag + 2 * margin_um <= die_height + 1e-6:
            x = 0 if any(block.at_left_edge for block in blocks) else (width - used.real) / 2
            corner = complex(snap(x), snap((die_height + used.imag) / 2))
            return Packing(blocks, [offset + corner for offset in offsets], (width, die_height))
    return None


def _rows(
    blocks: Sequence[Block], width_um: float, margin_um: float, gap_um: float
) -> tuple[list[complex], complex]:
    """Offsets below y = 0, and the width and height that are used."""
    offsets, x, row_top, lowest, widest = [], math.inf, 0.0, gap_um, 0.0
    for block in blocks:
        left, bottom, right, top = block.bounds()
        if block.at_left_edge or x + right - left + margin_um > width_um + 1e-6:
            x, row_top = 0 if block.at_left_edge else margin_um, lowest - gap_um
        offsets.append(complex(snap(x - left), snap(row_top - top)))
        lowest, widest = min(lowest, row_top - top + bottom), max(widest, x + right - left)
        x = math.inf if block.at_right_edge else x + right - left + gap_um
    return offsets, complex(widest + margin_um, -lowest)
