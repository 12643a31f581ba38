"""Several designs on one die, and the committed recipes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from photonic_qcn.chip.input_stage import load_stage
from photonic_qcn.layout.checks.reader import merged_shapes, read_walls
from photonic_qcn.layout.export import export_chip, export_designs, export_recipe
from photonic_qcn.layout.gds_files import read_layout
from photonic_qcn.layout.recipe import DieOptions, named_designs
from tests.layout.chips import random_chip
from tests.layout.compare import differing_layers

RECIPES = sorted(path.parent.name for path in Path(__file__).parents[2].glob("layouts/*/chip.toml"))
QUICK = {"test_structures": False}


@pytest.mark.parametrize("name", RECIPES)
def test_the_code_redraws_each_committed_die(name, layouts, tmp_path):
    written = export_recipe(layouts / name / "chip.toml", tmp_path / "chip.gds")
    # Another machine's arithmetic may round a vertex to the next grid point.
    assert differing_layers(written.path, layouts / name / "chip.gds", tolerance_nm=1) == []
    now, then = (pd.read_csv(folder / "chip.ports.csv") for folder in (tmp_path, layouts / name))
    pd.testing.assert_frame_equal(now, then, atol=0.005)
    assert (layouts / name / "chip.png").is_file()


def test_width_variants_differ_by_their_bias(layouts):
    layout = read_layout(layouts / "iris-variants" / "chip.gds")
    cells = ("array_iris_m10nm", "array", "array_iris_p10nm")
    walls = [read_walls(merged_shapes(layout, cell, (203, 0)), 0.001, 1) for cell in cells]
    assert np.diff([w.slices().widths_um.mean() for w in walls]) == pytest.approx(0.01, abs=1e-4)


def test_the_stage_of_a_dropped_design_goes_unless_it_was_fitted(tmp_path, cyclic_chip):
    designs = named_designs([(name, cyclic_chip, 0) for name in ("a", "b", "c")])
    export_designs(designs, DieOptions(**QUICK), path := tmp_path / "chip.gds")
    drawn, fitted, unrelated = (tmp_path / f"chip.{name}.stage.json" for name in ("b", "c", "v2"))
    load_stage(fitted).replace(calibrated=True).save(fitted)
    shutil.copy(drawn, unrelated)
    export_chip(cyclic_chip, path, **QUICK)
    assert [file.exists() for file in (drawn, fitted, unrelated)] == [False, True, True]


def test_two_arrays_with_one_name_both_reach_the_die(tmp_path):
    designs = named_designs([("same", random_chip(n, 2, 100), 0) for n in (2, 3, 4)])
    written = export_designs(designs, DieOptions(test_structures=False), tmp_path / "die.gds")
    layout = read_layout(written.path)
    cells = ("array", "array_same_2", "array_same_3")
    assert [merged_shapes(layout, cell, (203, 0)).count() for cell in cells] == [2, 3, 4]


def test_keywords_replace_only_the_options_that_they_name(cyclic_chip, tmp_path):
    cyclic_chip.save(tmp_path / "chip.json")
    recipe = tmp_path / "die.toml"
    recipe.write_text('name = "Mine"\n[[design]]\nchip = "chip.json"\n', "utf-8")
    written = export_recipe(recipe, tmp_path / "die.gds", test_structures=False)
    assert written.top_cell == "Cell0_Mine"
    assert {port.kind for port in written.ports} == {"laser", "pad", "output", "loopback"}
