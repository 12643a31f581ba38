import json

import numpy as np
import pytest
from scipy.optimize import brentq

from photonic_qcn.waveguides.modes import Stack, guided_modes, solve_modes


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
    te, tm = sorted(
        guided_modes(Stack(0.6, 2.0, 1.444, 1.55), 0.6, per_symmetry=3), key=lambda m: m.is_te
    )[::-1]
    assert (te.is_te, te.is_even, tm.is_te, tm.is_even) == (True, True, False, False)
    assert te.n_eff == pytest.approx(tm.n_eff, abs=1e-4)


@pytest.mark.parametrize(("v_number", "count"), [(0.8, 1), (1.6, 2), (2.6, 3)])
def test_modes_are_counted_as_in_the_effective_index_method(v_number, count):
    # A thin guide acts as a slab of the layer's index, which gains a mode at each V = mπ.
    stack, layer_index = Stack(0.22, 3.476, 1.444, 1.55), 2.848
    width = (v_number + 0.25) * 1.55 / (2 * np.sqrt(layer_index**2 - 1.444**2))
    assert sum(mode.is_te for mode in guided_modes(stack, width, per_symmetry=5)) == count
