"""Arranging circuits on a die."""

import re

import numpy as np
import pytest

from photonic_qcn import load
from photonic_qcn.layout.checks.extraction import Extractor
from photonic_qcn.layout.checks.reader import Readback
from photonic_qcn.layout.export import export_chip, export_designs
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.layout.recipe import Design, DieOptions, named_designs
from tests.layout.chips import random_chip


@pytest.mark.parametrize("seed", range(8))
def test_random_chips_give_clean_dies_with_matched_routes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    guides, platform = rng.integers(2, 20), ("sin300", "soi220")[seed % 2]
    inputs = rng.permutation(guides)[: rng.integers(2, guides + 1)]
    chip = random_chip(guides, inputs, round(rng.uniform(80, 300), 3), platform, seed=seed)
    options = {
        "inputs": ("tunable", "facet")[seed // 2 % 2],
        "couplers": ("grating", "edge")[seed // 4],
    }
    written = export_chip(chip, tmp_path / "chip.gds", test_structures=False, **options)
    assert written.fidelity >= 0.999
    assert np.ptp(written.stage.route_um) < 0.02
    np.testing.assert_allclose(written.transfer_matrix, chip.transfer_matrix(), atol=2e-3)


def test_the_polygons_routes_are_equally_long(tmp_path):
    chip = random_chip(9, [0, 1, 5, 8], 200)
    written = export_chip(chip, tmp_path / "chip.gds", test_structures=False)
    extractor = Extractor(Readback(read_layout(written.path), written.pdk), written.ports)
    stage = extractor.extract(Design(chip))

    def length_up_to(piece):
        before = (length_up_to(source) for source, _ in stage.sources.get(piece, ()))
        return stage.segments[piece].length_um + max(before, default=0.0)

    assert np.ptp([length_up_to(piece) for piece in stage.exits]) < 0.02


def test_facet_dies_have_no_metal_and_reach_both_edges(cyclic_chip, tmp_path):
    written = export_chip(cyclic_chip, tmp_path / "chip.gds", inputs="facet")
    assert {info.layer for info in read_layout(written.path).layer_infos()}.isdisjoint({39, 41})
    tips = {(p.kind, p.fibre_x_um) for p in written.ports if p.kind in ("input", "output")}
    assert tips == {("input", -5735), ("output", 5735)}


def test_a_die_that_is_too_small_is_refused_with_a_size_that_fits(tmp_path):
    chip, path = random_chip(4, 3, 100, "soi220"), tmp_path / "chip.gds"
    with pytest.raises(ValueError, match="needs a die of") as refusal:
        export_chip(chip, path, die_um=(605, 410))
    assert not list(tmp_path.iterdir())
    size = tuple(map(int, re.search(r"(\d+) × (\d+)", str(refusal.value)).groups()))
    assert export_chip(chip, path, die_um=size).size_um == size


@pytest.mark.parametrize(
    ("shape", "die_um"),
    [((6, 5, 1500), (2600, 2600)), ((6, 2, 1500), (900, 2600)), ((40, 3, 200), (2600, 2400))],
    ids=["folded", "turned", "in columns"],
)
def test_tight_dies_are_rearranged(shape, die_um, tmp_path):
    chip, options = random_chip(*shape, "soi220"), {"test_structures": False}
    unconstrained = export_chip(chip, tmp_path / "unconstrained.gds", **options).size_um
    assert unconstrained[0] > die_um[0] or unconstrained[1] > die_um[1]
    assert export_chip(chip, tmp_path / "tight.gds", die_um=die_um, **options).fidelity > 0.999


def assert_can_be_packaged(written, device="classifier", alignment="alignment"):
    row = [p for p in written.ports if p.device in (device, alignment) and p.kind != "pad"]
    (angle,) = {port.angle_deg for port in row}
    turn = 1j ** (angle // 90)  # in this frame the fibres come from +x
    spots = np.array([complex(port.fibre_x_um, port.fibre_y_um) for port in row]) / turn
    assert np.ptp(spots.real) < 0.002
    assert np.diff(np.sort(spots.imag)) == pytest.approx(127, abs=0.002)
    assert {row[k].device for k in (spots.imag.argmin(), spots.imag.argmax())} == {alignment}

    layout = read_layout(written.path)
    outline = layout.top_cell().dbbox()
    corners = np.array([complex(p.x, p.y) for p in (outline.p1, outline.p2)]) / turn
    pads = np.array([port.point for port in written.ports if port.kind == "pad"]) / turn
    assert pads.real - corners.real.min() == pytest.approx(200, abs=0.002)
    steps = np.diff(np.sort(pads.imag)) / 150
    assert steps == pytest.approx(steps.round().clip(1), abs=1e-4)


def test_the_default_die_has_one_row_of_fibres_and_its_pads_opposite(die):
    assert_can_be_packaged(die)


def test_every_design_of_a_recipe_reaches_the_edge_with_its_pads(tmp_path):
    designs = named_designs([(f"d{n}", random_chip(n, n, 80, "soi220"), 0) for n in (2, 5)])
    written = export_designs(designs, DieOptions(), tmp_path / "die.gds")
    for design in designs:
        assert_can_be_packaged(written, design.name, f"{design.name}_alignment")


def test_a_die_that_an_earlier_release_filled_still_fits_with_short_splitters(layouts, tmp_path):
    chip = load(layouts / "iris-silicon" / "chip.json")
    written = export_chip(chip, tmp_path / "chip.gds", die_um=(2600, 2400))
    assert any("plain directional couplers" in note for note in written.notes)
    assert written.stage.splitter_rad == pytest.approx(np.pi / 4, abs=0.01)


def test_a_die_too_small_for_one_row_falls_back_and_says_so(tmp_path):
    chip, path = random_chip(40, 3, 200, "soi220"), tmp_path / "chip.gds"
    options = {"die_um": (3600, 2400), "test_structures": False}
    written = export_chip(chip, path, **options)
    assert "the pads are for probes" in written.notes[0]
    assert len({port.angle_deg for port in written.ports if port.kind != "pad"}) == 2
    with pytest.raises(ValueError, match="needs a die of"):
        export_chip(chip, path, packaging="bonded", **options)
