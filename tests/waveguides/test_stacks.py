"""Platform files that hold only a stack."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import photonic_qcn as pq
from photonic_qcn.cli.platforms import commands
from photonic_qcn.files.documents import read_toml
from photonic_qcn.waveguides.modes import guided_modes, pair_coupling_per_um
from photonic_qcn.waveguides.platform import built_in_platforms, plan_platform
from photonic_qcn.waveguides.platform_file import PlatformFile
from photonic_qcn.waveguides.process import require_consistent_materials
from photonic_qcn.waveguides.validity import require_usable_guides

EXAMPLES = Path(__file__).parents[2] / "layouts" / "stacks"
NITRIDE = built_in_platforms()["sin300"].read_text(encoding="utf-8").split("[array]")[0]
BARE = (
    "wavelength_um = 1.55\nthickness_um = 0.3\n[core]\nindex = 1.996\n[cladding]\nindex = 1.444\n"
)


def written(tmp_path, text):
    (tmp_path / "my.toml").write_text(text, encoding="utf-8")
    return tmp_path / "my.toml"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_holds_only_a_consistent_stack(path):
    file = read_toml(path, PlatformFile)
    require_consistent_materials(file)
    assert not file.model_fields_set & {"array", "rules", "layers", "variation"}


def test_the_bounds_chosen_for_glass_do_what_their_reasons_say():
    process = plan_platform(EXAMPLES / "glass.toml").process
    stack, bounds = process.stack(), process.array
    for factor, count in ((1, 1), (1.05, 2)):
        modes = guided_modes(stack, factor * bounds.max_width_um, most=3)
        assert sum(mode.is_te for mode in modes) == count
    closest, at_ends = (
        pair_coupling_per_um(stack, bounds.mid_width_um, gap_um)
        for gap_um in (bounds.min_gap_um, bounds.end_gap_um)
    )
    assert 2e-4 < at_ends / closest < 1e-3
    # A Gaussian mode of 1/e field radius w shifts by β²w⁴/4R in a bend, and sheds (shift / w)².
    mode = guided_modes(stack, bounds.min_width_um, most=1)[0]
    y, weight = mode.y_um[:, 0], mode.electric[0, :, 0] ** 2
    radius = 2 * np.sqrt(np.trapezoid(weight * y**2, y) / np.trapezoid(weight, y))
    shed = ((stack.k0_per_um * mode.n_eff) ** 2 * radius**3 / 4 / bounds.min_radius_um) ** 2
    assert 3e-4 < shed < 1.5e-3


def test_given_bounds_and_rules_are_kept_and_the_rest_chosen(tmp_path):
    text = BARE + "[array]\nmax_width_um = 1.2\n[rules]\nmin_space_um = 0.9\n"
    plan = plan_platform(written(tmp_path, text))
    assert (plan.process.array.max_width_um, plan.process.array.min_gap_um) == (1.2, 0.9)
    assert "max_width_um" not in plan.reasons
    assert "least space" in plan.reasons["min_gap_um"]
    assert {"variation", "rules.min_width_um", "core.sellmeier"} <= plan.assumptions.keys()
    assert "rules.min_space_um" not in plan.assumptions


def test_the_defaults_and_the_template_are_as_cautious_as_sin300(tmp_path):
    default = read_toml(written(tmp_path, BARE), PlatformFile)
    built_in = pq.load_platform("sin300").process
    template = pq.load_platform(EXAMPLES.parent / "platform-template.toml").process
    for process in (default.process(built_in.array, "my.toml"), template):
        assert process.wavelength_range_um == built_in.wavelength_range_um
        expected = built_in.variation.model_dump(exclude={"source"})
        assert process.variation.model_dump(exclude={"source"}) == pytest.approx(expected, rel=0.02)


def test_a_built_in_stack_lends_its_bounds_only_within_the_files_rules(tmp_path):
    platform = pq.load_platform(written(tmp_path, NITRIDE))
    assert platform.process.array == pq.load_platform("sin300").process.array
    with pytest.raises(ValueError, match="no tables"):
        pq.load_platform(written(tmp_path, NITRIDE + "[rules]\nmin_space_um = 0.9\n"))


def test_square_guides_with_sloped_walls_are_refused_for_mixing_te_with_tm(tmp_path):
    stack = BARE.replace("0.3\n", "0.8\nsidewall_angle_deg = 85\n")
    bounds = pq.load_platform("sin300").process.array.replace(min_width_um=0.7, max_width_um=0.8)
    process = read_toml(written(tmp_path, stack), PlatformFile).process(bounds, "my.toml")
    with pytest.raises(ValueError, match=r"TM0 of the widest.*raise array\.min_width_um"):
        require_usable_guides(process)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BARE.replace("0.3", "0.08") + "[upper_cladding]\nindex = 1.0", "no light.*at any width"),
        (BARE.replace("0.3", "3.0"), "many modes.*lower thickness_um"),
        (BARE + "[array]\nmin_gap_um = 20", "do not couple.*lower array.min_gap_um"),
        (BARE.replace("1.55", "1550"), "write 1.55, not 1550"),
        (BARE.replace("1.55", '"red"'), "wavelength_um: .*number"),
        (BARE.replace("wavelength_um = 1.55", ""), "wavelength_um: .*required"),
    ],
)
def test_a_stack_that_cannot_hold_an_array_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        plan_platform(written(tmp_path, text))


def test_a_build_says_what_it_chose_and_draws_the_modes(tmp_path, monkeypatch):
    def built_in_tables(*_, **__):
        yield pq.load_platform("sin300").tables

    monkeypatch.setattr("photonic_qcn.waveguides.tabulation.build_tables", built_in_tables)
    given = "[array]\nmin_width_um = 1.05\nmax_width_um = 1.2\nmin_gap_um = 0.7\nend_gap_um = 3.0\n"
    result = CliRunner().invoke(
        commands, ["build", str(written(tmp_path, NITRIDE + given)), "--json"]
    )
    summary = json.loads(result.output)
    assert "tightest bend" in summary["reasons"]["min_radius_um"]
    assert "facet" in summary["assumptions"]["layers"]
    assert Path(summary["picture"]).read_bytes().startswith(b"\x89PNG")
