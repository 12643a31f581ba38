import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from photonic_qcn.waveguides.modes import guided_modes, solve_modes
from photonic_qcn.waveguides.stack import Stack


@pytest.mark.parametrize(("name", "tolerance"), [("sin300", 2e-5), ("soi220", 1e-4)])
def test_mode_indices_equal_the_reference(shared, name, tolerance):
    reference = json.loads((shared / "reference/mode_indices.json").read_text())["platforms"][name]
    stack = Stack(reference["thickness"], reference["n_core"], 1.444, 1.55)
    for group in ("single", "symmetric_pairs", "asymmetric_pairs", "arrays"):
        for case in reference[group]:
            found = solve_modes(stack, case["widths"], case["gaps"]).n_eff
            np.testing.assert_allclose(found, case["n_eff"], rtol=0, atol=tolerance)


def test_a_wide_guide_tends_to_the_slab():
    k0, core, clad = 2 * np.pi / 1.55, 1.996, 1.444

    def mismatch(n):
        inside = np.sqrt(core**2 - n**2)
        return np.tan(k0 * 0.15 * inside) - np.sqrt(n**2 - clad**2) / inside

    # n² = slab² − (π / k0 (width + reach))², so two widths give the slab's index.
    slab = brentq(mismatch, clad + 1e-6, core - 1e-6)
    found = [solve_modes(Stack(0.3, core, clad, 1.55), [w]).n_eff[0] for w in (6.0, 8.0)]
    apparent_widths = np.pi / (k0 * np.sqrt(slab**2 - np.square(found)))
    assert np.diff(apparent_widths)[0] == pytest.approx(2, rel=0.01)


def test_a_square_guide_has_each_mode_in_both_polarisations():
    # A quarter turn swaps TE and TM, and takes the fundamental from one symmetry to the other.
    te, tm = sorted(guided_modes(Stack(0.6, 2.0, 1.444, 1.55), 0.6, most=3), key=lambda m: m.is_te)[
        ::-1
    ]
    assert (te.is_te, te.can_couple, tm.is_te, tm.can_couple) == (True, True, False, False)
    assert te.n_eff == pytest.approx(tm.n_eff, abs=1e-4)


@pytest.mark.parametrize(("v_number", "count"), [(0.8, 1), (1.6, 2), (2.6, 3)])
def test_modes_are_counted_as_in_the_effective_index_method(v_number, count):
    # A thin guide acts as a slab of the layer's index, which gains a mode at each V = mπ.
    stack, layer_index = Stack(0.22, 3.476, 1.444, 1.55), 2.848
    width = (v_number + 0.25) * 1.55 / (2 * np.sqrt(layer_index**2 - 1.444**2))
    assert sum(mode.is_te for mode in guided_modes(stack, width, most=5)) == count


def test_ribs_air_and_sloped_walls_equal_the_reference(shared):
    reference = json.loads((shared / "reference/mode_indices_other_stacks.json").read_text())
    for case in reference["cases"]:
        layers = (case["n_upper"], case["slab"], case["sidewall_deg"])
        stack = Stack(case["thickness"], case["n_core"], 1.444, 1.55, *layers)
        assert solve_modes(stack, [case["width"]]).n_eff[0] == pytest.approx(
            case["n_eff"], abs=1e-4
        )


def test_the_whole_mesh_gives_what_the_half_mesh_gives():
    half = Stack(0.3, 1.996, 1.444, 1.55)
    whole = replace(half, sidewall_angle_deg=89.999)
    found, expected = (solve_modes(s, [1.1, 1.15], [0.8]).localised_per_um for s in (whole, half))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_te_modes_are_picked_from_among_higher_tm_ones():
    tall = Stack(0.9, 2.0, 1.444, 1.55, sidewall_angle_deg=89.999)
    assert not guided_modes(tall, 0.6, most=2)[0].is_te
    on_its_side = guided_modes(Stack(0.6, 2.0, 1.444, 1.55), 0.9, most=1)[1]
    np.testing.assert_allclose(
        solve_modes(tall, [0.6] * 2, [3.0]).n_eff, on_its_side.n_eff, atol=1e-4
    )


def test_a_shallow_rib_under_air_tends_to_its_three_layer_slab():
    def mismatch(n):
        inside = np.sqrt(3.476**2 - n**2)
        phases = sum(np.arctan(np.sqrt(n**2 - side**2) / inside) for side in (1.0, 1.444))
        return 2 * np.pi / 1.55 * 0.22 * inside - phases

    slab, stack = brentq(mismatch, 1.5, 3.47), Stack(0.22, 3.476, 1.444, 1.55, 1.0, 0.15, 70.0)
    found = [solve_modes(stack, [width]).n_eff[0] for width in (4.0, 6.0)]
    apparent_widths = 1.55 / (2 * np.sqrt(slab**2 - np.square(found)))
    assert np.diff(apparent_widths)[0] == pytest.approx(2, rel=0.01)


def test_walls_that_meet_are_refused():
    with pytest.raises(ValueError, match=r"walls at 45° meet across 0\.2 µm"):
        solve_modes(Stack(0.3, 2.0, 1.444, 1.55, sidewall_angle_deg=45), [1.0, 1.0], [0.2])
