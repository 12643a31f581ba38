import re

import pytest
from typer.testing import CliRunner

from photonic_qcn import build_platform, design, load_platform
from photonic_qcn.cli.platforms import commands
from photonic_qcn.files.documents import read_toml
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.modes import solve_modes
from photonic_qcn.waveguides.platform import (
    Platform,
    built_in_platforms,
    require_sound,
    tables_path,
)
from photonic_qcn.waveguides.process import Process, require_consistent_materials
from photonic_qcn.waveguides.table_error import class_power_error
from photonic_qcn.waveguides.validity import require_usable_guides


def edited(tmp_path, *changes, like="sin300"):
    text = built_in_platforms()[like].read_text(encoding="utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "my.toml").write_text(text, encoding="utf-8")
    return tmp_path / "my.toml"


def test_a_users_own_stack(tmp_path):
    path = edited(tmp_path, ("thickness_um = 0.300", "thickness_um = 0.340"))
    with pytest.raises(ValueError, match="build_platform"):
        load_platform(path)
    build_platform(path, n_jobs=1, rough=True)
    platform = load_platform(path)
    solved = solve_modes(platform.process.stack(), [1.1, 1.15], [0.8]).localised_per_um
    model = CouplingModel(platform)
    tabulated = model.bands(Slices.straight([1.1, 1.15], [0.8])).dense()[0, 0]
    assert tabulated[0, 0] + model.reference_per_um == pytest.approx(solved[0, 0], abs=2e-4)
    assert tabulated[0, 1] == pytest.approx(solved[0, 1], rel=0.01)


@pytest.mark.parametrize(
    "change",
    [
        ("loss_db", "slab_um = 0.05\nloss_db"),
        ("loss_db", "sidewall_angle_deg = 85\nloss_db"),
        ("[array]", "[upper_cladding]\nindex = 1.0\n[array]"),
    ],
)
def test_another_cross_section_never_takes_the_built_in_tables(tmp_path, change):
    with pytest.raises(ValueError, match="no tables for its stack"):
        load_platform(edited(tmp_path, change))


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
        (("loss_db", "slab_um = 90\nloss_db"), "slab_um is what the etch leaves"),
        (("loss_db", "sidewall_angle_deg = 10\nloss_db"), "from the horizontal"),
        (("[array]", "[upper_cladding]\nindex = 2.5\n[array]"), "must exceed upper_cladding"),
    ],
)
def test_a_fault_in_a_platform_file_is_named(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        load_platform(edited(tmp_path, change))


def relabelled(process, tables):
    """A platform that takes these tables for its own, as if it had been built unchecked."""
    return Platform(process=process, tables=tables.replace(cross_section=process.cross_section))


@pytest.mark.parametrize("name", built_in_platforms())
def test_the_built_in_platforms_pass_the_checks_that_they_are_spared(name):
    platform = load_platform(name)
    require_consistent_materials(platform.process)
    require_usable_guides(platform.process)
    assert class_power_error(platform) < 0.003


def test_built_in_tables_cost_a_design_no_mode_solve(tmp_path, monkeypatch):
    monkeypatch.delattr("photonic_qcn.waveguides.modes.Discretisation")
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
