import json
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import photonic_qcn as pq
from photonic_qcn.report.chip import accuracy_section, plot_array
from photonic_qcn.report.page import class_names, image_bytes


@pytest.fixture
def wafers(pqcn, rng):
    """A table whose `category` also holds 0 and 1, and the model that was trained on `passed`."""
    passed = np.arange(60) % 2
    table = pd.DataFrame(
        {
            "id": [f"{number:03}" for number in range(60)],
            "loss": rng.normal(size=60) + 8 * passed,
            "width": rng.normal(size=60),
            "category": rng.integers(2, size=60),
            "passed": passed,
        }
    )
    table.to_csv("wafers.csv", index=False)
    trained = pqcn("train", "wafers.csv", "--label", "passed", "--ignore", "category")
    assert "0 (30), 1 (30)" in trained.stdout
    return table


def summary_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_model_is_scored_against_its_own_label_column_only(pqcn, wafers):
    assert summary_of(pqcn("predict", "model.json", "wafers.csv", "--json"))["accuracy"] == 1
    wafers.drop(columns="passed").assign(shift=wafers["category"]).to_csv("new.csv", index=False)
    assert summary_of(pqcn("predict", "model.json", "new.csv", "--json"))["accuracy"] is None
    named = pqcn("predict", "model.json", "new.csv", "--label", "shift", "--json")
    assert summary_of(named)["label_column"] == "shift"


def test_predictions_can_be_aligned_with_their_rows(pqcn, wafers):
    lines = wafers[:4].to_csv(index=False).splitlines()
    Path("new.csv").write_text("\n".join([*lines[:2], ",,,,", *lines[3:]]))
    result = pqcn("predict", "model.json", "new.csv", "-o", "labels.csv")
    labels = pd.read_csv("labels.csv", dtype=str)
    assert "skipped line 3" in result.stderr
    assert labels[["id", "line", "predicted"]].to_numpy().tolist() == [
        ["000", "2", "0"],
        ["002", "4", "0"],
        ["003", "5", "1"],
    ]


def test_words_and_gaps_go_from_train_to_predict(pqcn, wafers):
    wafers["tool"] = ["A", "B", "C"] * 20
    wafers.loc[4, "width"] = np.nan
    wafers.to_csv("wafers.csv", index=False)
    trained = summary_of(pqcn("train", "wafers.csv", "--label", "passed", "--json"))
    assert trained["validation"]["n_rows"] == 60 and "tool=B" in trained["features"]
    assert trained["validation"]["logistic_regression"]["value"] > 0.9

    predicted = summary_of(pqcn("predict", "model.json", "wafers.csv", "--json"))
    expected = pq.load("model.json").predict_proba(wafers)[:, 1]
    np.testing.assert_allclose(predicted["probability_1"], expected, atol=1e-12)
    assert "filled 1 empty cell of 'width' (line 6)" in predicted["warnings"][0]


@pytest.mark.parametrize(
    "line", ["predict chip.json rows.csv", "settings chip.json rows.csv", "probes chip.json"]
)
def test_short_commands_import_no_slow_library(pqcn, plain_iris_chip, iris_split, line):
    plain_iris_chip.save("chip.json")
    iris_split[1].write_csv("rows.csv")
    pqcn("export", "chip.json", "-o", "chip.gds", "--inputs", "facet")
    slow = {"klayout", "matplotlib", "numba", "scipy", "sklearn"}
    program = (
        "import sys; from photonic_qcn.cli import app;"
        f"app({line.split()} + ['-o', 'alone.csv'], standalone_mode=False);"
        f"sys.exit(' '.join({slow} & set(sys.modules)) or 0)"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    pqcn(*line.split(), "-o", "compiled.csv")
    pd.testing.assert_frame_equal(pd.read_csv("alone.csv"), pd.read_csv("compiled.csv"), rtol=1e-8)


def test_classes_are_counted_without_held_out_rows(pqcn):
    assert "setosa (50), versicolor (50)" in pqcn("train", "iris", "--test-share", 0).stdout


@pytest.mark.parametrize(
    "command", [["predict"], ["settings"], ["simulate"], ["probes", "--data"]], ids=" ".join
)
def test_far_rows_are_noticed_even_if_chip_and_model_agree(
    pqcn, plain_iris_chip, iris_split, command
):
    plain_iris_chip.save("chip.json")
    centimetres = iris_split[1].frame()
    millimetres = 10 * centimetres
    millimetres = millimetres[
        plain_iris_chip.predict(millimetres) == plain_iris_chip.target.predict(millimetres)
    ]
    for rows, is_far in ((centimetres, False), (millimetres, True)):
        Path("rows.txt").write_text("a:b:c:d\n" + rows.to_csv(sep=":", index=False))
        dialect = ("--delimiter", ":", "--header-row", 2)
        result = pqcn(command[0], "chip.json", *command[1:], "rows.txt", *dialect, "--json")
        assert bool(summary_of(result)["warnings"]) == is_far
        assert ("far from the training rows" in result.stderr) == is_far


def test_photons_says_when_a_guide_has_no_input(pqcn, plain_iris_chip):
    plain_iris_chip.save("chip.json")
    fed = plain_iris_chip.input_guides.tolist()
    unfed = min(set(range(plain_iris_chip.n_guides)) - set(fed))
    assert not pqcn("photons", "chip.json", *fed[:2]).stderr
    assert f"no input leads to guide {unfed}," in pqcn("photons", "chip.json", fed[0], unfed).stderr


def test_classes_that_the_font_lacks_are_numbered_and_keyed(plain_iris_chip, iris_split):
    classes = ("赤", "青", "green")
    chip = plain_iris_chip.replace(target=plain_iris_chip.target.replace(classes=classes))
    held_out = replace(iris_split[1], labels=chip.predict(iris_split[1].rows))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        picture, key = accuracy_section(chip, held_out, {"Chip": held_out.labels}, "").blocks
        assert picture.png and image_bytes(plot_array(chip))
    assert key.rows == [("class 0", "赤"), ("class 1", "青")]
    assert class_names(["x" * 30 + "a", "x" * 30 + "b"]) == ["class 0", "class 1"]
