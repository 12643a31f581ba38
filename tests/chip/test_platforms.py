import json

import numpy as np
import pytest
from scipy.optimize import brentq

from photonic_qcn import build_platform, load_platform
from photonic_qcn.chip.coupling import Builds, CouplingModel
from photonic_qcn.chip.geometry import Slices, centres_from_gaps
from photonic_qcn.chip.modes import Stack, solve_modes
from photonic_qcn.chip.platform import built_in_platforms
from photonic_qcn.chip.scales import pair_terms
from photonic_qcn.chip.tabulation import stack_at

NITRIDE = built_in_platforms()["sin300"].read_text(encoding="utf-8")


def straight(widths, gaps):
    widths, flat = np.array([widths], float), np.zeros((1, len(widths)))
    return Slices(1.0, widths, centres_from_gaps(widths, np.array([gaps])), flat, flat)


def edited(tmp_path, *changes):
    text = NITRIDE
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "my.toml").write_text(text, encoding="utf-8")
    return tmp_path / "my.toml"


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


@pytest.mark.parametrize(
    ("name", "widths", "gaps", "tolerance"),
    [
        ("sin300", [1.07, 1.19, 1.12, 1.15, 1.1], [0.72, 0.8, 1.1, 0.75], 4e-5),
        ("soi220", [0.47, 0.475, 0.45, 0.49, 0.485], [0.31, 0.35, 0.5, 0.3], 2e-4),
    ],
)
@pytest.mark.parametrize(("wavelength", "extra_nm", "warming"), [(1.55, 0, 0), (1.52, 8, 30)])
def test_the_tables_give_a_five_guide_solve(
    name, widths, gaps, tolerance, wavelength, extra_nm, warming
):
    platform = load_platform(name)
    stack = stack_at(
        platform.process, wavelength, platform.process.thickness_um + extra_nm / 1e3, warming
    )
    model = CouplingModel(platform, Builds(0, 0, extra_nm, wavelength, warming))
    matrix = model.bands(straight(widths, gaps)).dense()[0, 0] + model.reference_per_um * np.eye(5)
    np.testing.assert_allclose(
        matrix, solve_modes(stack, widths, gaps).localised_per_um, rtol=0, atol=tolerance
    )


def test_a_wider_build_is_the_same_as_a_wider_drawing():
    platform = load_platform("sin300")
    built = CouplingModel(platform, Builds([10, 0], [4])).bands(straight([1.1, 1.12], [0.8]))
    drawn = CouplingModel(platform).bands(straight([1.11, 1.12], [0.799]))
    np.testing.assert_allclose(built.dense(), drawn.dense(), atol=1e-12)


@pytest.mark.parametrize(
    ("builds", "widths", "gap", "message"),
    [
        (Builds(), [1.1, 1.3], 1, "width of 1.3"),
        (Builds(), [1.1, 1.1], 0.5, "gap of 0.5"),
        (Builds(width_nm=40), [1.1, 1.1], 0.68, "gap of 0.64"),
        (Builds(wavelength_um=1.31), [1.1, 1.1], 1, "wavelength of 1.31"),
        (Builds(thickness_nm=30), [1.1, 1.1], 1, "thickness of 0.33"),
    ],
)
def test_the_tables_are_never_extrapolated(builds, widths, gap, message):
    with pytest.raises(ValueError, match=f"{message}.*outside the platform's tables"):
        CouplingModel(load_platform("sin300"), builds).bands(straight(widths, [gap]))


def test_a_users_own_stack(tmp_path):
    path = edited(tmp_path, ("thickness_um = 0.300", "thickness_um = 0.340"))
    with pytest.raises(ValueError, match="pqcn platform build"):
        load_platform(path)
    build_platform(path, n_jobs=1, rough=True)
    platform = load_platform(path)
    solved = solve_modes(
        stack_at(platform.process, 1.55, 0.34), [1.1, 1.15], [0.8]
    ).localised_per_um
    beta, kappa = pair_terms(platform, 1.1, 1.15, 0.8)
    assert beta[0] == pytest.approx(solved[0, 0], abs=2e-4)
    assert kappa[0] == pytest.approx(solved[0, 1], rel=0.01)


def test_other_rules_need_no_new_tables(tmp_path):
    platform = load_platform(edited(tmp_path, ("[203, 0]", "[5, 1]")))
    assert platform.process.layers["waveguide"] == (5, 1)
    assert platform.tables == load_platform("sin300").tables


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("min_gap_um", "min_gap"), "array.min_gap: unknown key"),
        (("index = 1.996", "index = 1.2"), "core.index must exceed"),
        (("thickness_um = 0.300", "thickness_um = 0,3"), "not valid TOML"),
        (("thickness_um = 0.300", "thickness_um = 300"), "thickness_um"),
    ],
)
def test_a_fault_in_a_platform_file_is_named(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        load_platform(edited(tmp_path, change))
