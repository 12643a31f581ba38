import json
import re

import numpy as np
import pytest
from scipy.optimize import brentq
from typer.testing import CliRunner

from photonic_qcn import build_platform, design, load_platform
from photonic_qcn.cli.chips import commands
from photonic_qcn.files.documents import read_toml
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations, pair_terms
from photonic_qcn.waveguides.geometry import Slices, centres_from_gaps
from photonic_qcn.waveguides.modes import Stack, guided_modes, solve_modes
from photonic_qcn.waveguides.platform import (
    Platform,
    built_in_platforms,
    require_sound,
    tables_path,
)
from photonic_qcn.waveguides.process import Process, require_consistent_materials
from photonic_qcn.waveguides.table_error import class_power_error
from photonic_qcn.waveguides.tabulation import stack_at
from photonic_qcn.waveguides.validity import require_usable_guides


def straight(widths, gaps):
    widths, flat = np.array([widths], float), np.zeros((1, len(widths)))
    return Slices(1.0, widths, centres_from_gaps(widths, np.array([gaps])), flat, flat)


def edited(tmp_path, *changes, like="sin300"):
    text = built_in_platforms()[like].read_text(encoding="utf-8")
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
    model = CouplingModel(platform, ProcessDeviations(0, 0, extra_nm, wavelength, warming))
    matrix = model.bands(straight(widths, gaps)).dense()[0, 0] + model.reference_per_um * np.eye(5)
    np.testing.assert_allclose(
        matrix, solve_modes(stack, widths, gaps).localised_per_um, rtol=0, atol=tolerance
    )


def test_a_wider_build_is_the_same_as_a_wider_drawing():
    platform = load_platform("sin300")
    built = CouplingModel(platform, ProcessDeviations([10, 0], [4])).bands(
        straight([1.1, 1.12], [0.8])
    )
    drawn = CouplingModel(platform).bands(straight([1.11, 1.12], [0.799]))
    np.testing.assert_allclose(built.dense(), drawn.dense(), atol=1e-12)


@pytest.mark.parametrize(
    ("builds", "widths", "gap", "message"),
    [
        (ProcessDeviations(), [1.1, 1.3], 1, "width of 1.3"),
        (ProcessDeviations(), [1.1, 1.1], 0.5, "gap of 0.5"),
        (ProcessDeviations(width_nm=40), [1.1, 1.1], 0.68, "gap of 0.64"),
        (ProcessDeviations(wavelength_um=1.31), [1.1, 1.1], 1, "wavelength of 1.31"),
        (ProcessDeviations(thickness_nm=30), [1.1, 1.1], 1, "thickness of 0.33"),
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


def relabelled(process, tables):
    """A platform that takes these tables for its own, as if it had been built unchecked."""
    return Platform(process=process, tables=tables.replace(optics=process.optics()))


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


@pytest.mark.parametrize("name", built_in_platforms())
def test_the_built_in_platforms_pass_the_checks_that_they_are_spared(name):
    platform = load_platform(name)
    require_consistent_materials(platform.process)
    require_usable_guides(platform.process)
    assert class_power_error(platform) < 0.003


def test_built_in_tables_cost_a_design_no_mode_solve(tmp_path, monkeypatch):
    monkeypatch.delattr("photonic_qcn.waveguides.modes._eigenproblem")
    assert require_sound(load_platform(edited(tmp_path, ("[203, 0]", "[5, 1]")))) is None


def test_a_higher_mode_near_a_fundamental_is_refused_with_a_width_that_passes(tmp_path):
    path = edited(tmp_path, ("max_width_um = 0.50", "max_width_um = 0.90"), like="soi220")
    result = CliRunner().invoke(commands, ["build", str(path)])
    assert "TE modes in the widest guide (0.9 µm): 3" in result.output
    assert not tables_path(path).exists()
    advice = re.search(r"TE1 of the widest.*max_width_um to ([\d.]+)", str(result.exception))
    process = read_toml(path, Process)
    narrower = process.array.replace(max_width_um=float(advice[1]))
    assert 0.5 <= narrower.max_width_um < 0.7
    require_usable_guides(process.replace(array=narrower))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            [("min_gap_um = 0.70", "min_gap_um = 3.2"), ("end_gap_um = 3.0", "end_gap_um = 7.0")],
            r"barely couple.*lower array.min_gap_um to about 1\.",
        ),
        ([("end_gap_um = 3.0", "end_gap_um = 1.5")], r"raise array.end_gap_um to [23]"),
        ([("min_width_um = 1.05", "min_width_um = 0.35")], "barely guides.*array.min_width_um"),
    ],
)
def test_unusable_widths_and_gaps_are_named_before_a_build(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        build_platform(edited(tmp_path, *changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            [("0.0684043", "68.4"), ("0.1162414", "116.2"), ("9.896161", "9896")],
            "cladding.*n = 1.00",
        ),
        ([("index = 1.996", "index = 2.4")], r"core.*n = 2.00 .* index of 2.4"),
        ([("1239.842", "123.9842")], "core.*no real index"),
        ([("[40314.0, 1239.842]", "[0.0001, 1.52]")], "core.*resonance at 1.52"),
        (
            [("0.0684043", "0.004679"), ("0.1162414", "0.013512"), ("9.896161", "97.934")],
            "cladding.*λ₀² in µm²",
        ),
    ],
)
def test_sellmeier_terms_at_odds_with_the_index_are_refused(tmp_path, changes, message):
    path = edited(tmp_path, *changes)
    built_earlier = relabelled(read_toml(path, Process), load_platform("sin300").tables)
    for use, platform in (
        (build_platform, path),
        (load_platform, path),
        (require_sound, built_earlier),
    ):
        with pytest.raises(ValueError, match=message):
            use(platform)


@pytest.mark.parametrize("index", [1.9, 2.1])
def test_another_film_of_the_same_material_keeps_its_sellmeier_terms(tmp_path, index):
    process = read_toml(edited(tmp_path, ("index = 1.996", f"index = {index}")), Process)
    assert require_consistent_materials(process) is None


@pytest.fixture(scope="module")
def inaccurate():
    """The nitride platform with every coupling 1% too strong."""
    platform = load_platform("sin300")
    table = platform.tables.log_coupling
    stronger = table.replace(coefficients=table.coefficients + 0.01 * ~table.exponents.any(axis=1))
    return platform.replace(tables=platform.tables.replace(log_coupling=stronger))


def test_a_design_refuses_inaccurate_tables(small_network, inaccurate):
    with pytest.raises(ValueError, match=r"move class powers by about 0\.0[1-4].*min_gap_um"):
        design(small_network, inaccurate)


def test_a_build_stops_at_inaccurate_pilot_tables(tmp_path, monkeypatch, inaccurate):
    def pilot_only(*_, **__):
        yield inaccurate.tables
        pytest.fail("the build went on")

    monkeypatch.setattr("photonic_qcn.waveguides.tabulation.build_tables", pilot_only)
    path = edited(tmp_path)
    with pytest.raises(ValueError, match="move class powers"):
        build_platform(path)
    assert not tables_path(path).exists()


def test_a_build_keeps_another_file_of_the_tables_name(tmp_path):
    path = edited(tmp_path)
    tables_path(path).write_text("my notes")
    with pytest.raises(FileExistsError):
        build_platform(path)
    assert tables_path(path).read_text() == "my notes"
