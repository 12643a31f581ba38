import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from photonic_qcn.studies import iqc_tables, qcn_methods

QUICK = ("--quick", "--offline", "--jobs", 1, "-o", "out")


def check_files(summary):
    page = Path("out/results.md").read_text(encoding="utf-8")
    for name, lines in summary["studies"].items():
        assert list(pd.read_csv(f"out/{name}.csv")) == list(lines[0])
        assert imread(f"out/{name}.png").std() > 0.05
        assert f"({name}.png)" in page
    for name in summary["skipped"]:
        assert f"Skipped: {name}" in page


def test_the_iqc_paper(pqcn, monkeypatch):
    monkeypatch.setattr(iqc_tables, "DATASETS", ("iris", "pima", "xor"))
    summary = json.loads(pqcn("reproduce", "iqc", *QUICK, "--json").stdout)
    check_files(summary)
    assert set(summary["studies"]) == {
        *("accuracy", "f1", "significance", "negativity", "regions", "search", "components")
    }
    assert list(summary["skipped"]) == ["pima"]
    accuracy = pd.DataFrame(summary["studies"]["accuracy"]).set_index("dataset")
    assert np.allclose(accuracy.paper_method["iris"], accuracy.published["iris"], atol=0.03)
    assert accuracy.default["iris"].min() > 0.95
    assert accuracy.polynomial["xor"].min() > 0.97
    (variance,) = summary["studies"]["components"]
    assert variance["paper_method"] == pytest.approx(variance["published"], abs=1e-4)


def test_the_qcn_paper(pqcn, monkeypatch, rng):
    monkeypatch.setattr(qcn_methods, "_UPDATES", 40)
    labels = np.arange(45) % 3
    made_up = pd.DataFrame(rng.normal(np.eye(4)[labels], 0.1)).add_prefix("x")
    made_up.assign(split="train", label=labels + 1).to_csv("aldehyde_deuteration.csv", index=False)
    summary = json.loads(pqcn("reproduce", "qcn", *QUICK, "--data", ".", "--json").stdout)
    check_files(summary)
    studies = {name: pd.DataFrame(lines) for name, lines in summary["studies"].items()}
    assert set(studies) == {
        *("overlap", "balance", "cost", "localisation", "currents", "dephasing", "aldehydes")
    }
    assert all({"published", "paper_method", "default"} <= set(t) for t in studies.values())
    assert studies["overlap"].default.min() >= 0.99
    assert studies["aldehydes"].default.min() > 0.9
    strong = studies["dephasing"].query("dephasing_rate == 100 and augmentation == 'permuted'")
    assert strong.retrained.min() > 0.9


def test_a_study_without_data_is_named(pqcn):
    result = pqcn("reproduce", "qcn", "--only", "aldehydes", *QUICK)
    assert result.returncode == 0
    assert "Skipped aldehydes" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["other"], "choose qcn or iqc"),
        (["qcn", "--only", "search"], "no experiment 'search'"),
        (["qcn", "--data", "absent"], "there is no folder absent"),
        (["qcn", "-o", "file/out"], "give -o another"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(arguments, message, pqcn):
    Path("file").touch()
    result = pqcn("reproduce", *arguments, "--offline")
    assert result.returncode == 1
    assert message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["file"]
