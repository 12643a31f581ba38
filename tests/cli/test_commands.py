import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import photonic_qcn as pq

NAMES = np.array(["<script>alert(1)</script>", "=$x^2$"])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Two overlapping blobs, with class names that would do harm as markup or as a formula."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("table") / "blobs.csv"
    kinds = rng.integers(2, size=160)
    rows = rng.normal(size=(160, 2)) + 3 * kinds[:, None]
    pd.DataFrame({"id": range(160), "kind": NAMES[kinds], "a": rows[:, 0], "b": rows[:, 1]}).to_csv(
        path, index=False
    )
    return path


@pytest.fixture(scope="module")
def made(table):
    return pq.run(table, table.parent / "out", label="kind").folder


def answer(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_refused(result, words):
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and words in result.stderr


@pytest.mark.parametrize("model", ["qcn", "iqc-ail"])
def test_run_iris(pqcn, model):
    summary = answer(pqcn("run", "iris", "-o", "out", "--model", model, "--json"))
    assert {"model.json", "chip.json", "chip.gds", "report.html"} <= {
        p.name for p in Path("out").iterdir()
    }
    assert summary["network_accuracy"] > 0.85 and summary["agreement"] > 0.97
    assert summary["yield_calibrated"]["value"] >= summary["yield"]["value"] > 0.5
    assert pqcn("verify", "out/chip.gds").returncode == 0
    if model == "qcn":
        assert summary["guides"] <= 9 and summary["length_um"] <= 500


def test_each_stage_is_a_command(pqcn, table):
    assert answer(pqcn("train", table, "--label", "kind", "--json"))["features"] == ["a", "b"]
    design = (
        "design",
        "model.json",
        "--data",
        table,
        "--no-yield",
        "--profile",
        "k.csv",
        "--plot",
        "k.png",
    )
    assert answer(pqcn(*design, "--json"))["matched"] == "powers"
    assert Path("k.png").read_bytes().startswith(b"\x89PNG") and "z_um" in pd.read_csv("k.csv")
    assert pqcn("export", "chip.json").returncode == 0
    verified = pqcn("verify", "chip.json", "chip.gds", "--data", table)
    assert verified.returncode == 0 and "designer's own coupling model" in verified.stdout
    by_model, by_chip = (
        answer(pqcn("predict", f, table, "--json")) for f in ("model.json", "chip.json")
    )
    assert by_model["accuracy"] > 0.9 and by_chip["predicted"] == by_model["predicted"]


def test_verify_fails_on_another_chips_layout(pqcn, made, small_network_chip):
    small_network_chip.save("other.json")
    result = pqcn("verify", "other.json", made / "chip.gds")
    assert result.returncode == 1 and "Violation" in result.stdout


def test_predict_finds_columns_in_any_order_and_case(pqcn, table, made):
    pd.read_csv(table)[["b", "a"]].rename(columns=str.upper).to_csv(
        "new.csv", sep=";", decimal=",", index=False
    )
    labelled, bare = (
        answer(pqcn("predict", made / "chip.json", f, "--json")) for f in (table, "new.csv")
    )
    assert bare["predicted"] == labelled["predicted"] and bare["accuracy"] is None


def test_predict_labels_measured_powers(pqcn, table, made):
    chip, rows = pq.load(made / "chip.json"), pd.read_csv(table)
    dbm = 10 * np.log10(pq.simulate(chip, rows).port_powers) - 20
    pd.DataFrame(dbm).add_prefix("out_").assign(kind=rows["kind"]).to_csv(
        "measured.csv", index=False
    )
    from_rows, from_light = (
        answer(pqcn("predict", made / "chip.json", f, "--json")) for f in (table, "measured.csv")
    )
    assert from_light["predicted"] == from_rows["predicted"]
    assert from_light["accuracy"] == from_rows["accuracy"]


def test_predict_warns_of_rows_that_the_chip_was_not_designed_for(
    pqcn, plain_iris_chip, iris_split
):
    plain_iris_chip.save("chip.json")
    (iris_split[0].frame() * np.random.default_rng(0).uniform(0, 2, (114, 4))).to_csv(
        "cm.csv", index=False
    )
    rows = pd.read_csv("cm.csv")
    unlike = np.sum(plain_iris_chip.predict(rows) != plain_iris_chip.target.predict(rows))
    result = pqcn("predict", "chip.json", "cm.csv", "--json")
    assert answer(result)["unlike_model"] == unlike > 1 and "units" in result.stderr


def test_an_accuracy_that_means_little_is_flagged(pqcn, rng):
    noise = pd.DataFrame(
        {"a": rng.normal(size=400), "b": rng.normal(size=400), "grade": rng.integers(2, size=400)}
    )
    noise.to_csv("noise.csv", index=False)
    pd.concat([noise[:30]] * 5).to_csv("repeats.csv", index=False)
    assert "guessing" in answer(pqcn("train", "noise.csv", "--json"))["warnings"][0]
    assert "repeat a training row" in answer(pqcn("train", "repeats.csv", "--json"))["warnings"][-1]
    assert answer(pqcn("predict", "model.json", "noise.csv", "--json"))["accuracy"] < 0.6


def test_a_table_with_nothing_to_learn_gets_no_chip(pqcn):
    pd.DataFrame({"a": [1.5] * 40, "label": [0, 1] * 20}).to_csv("flat.csv", index=False)
    assert_refused(pqcn("run", "flat.csv"), "classify")
    assert not Path("out/chip.gds").exists()


def test_users_text_stays_text(pqcn, table, made):
    page = (made / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and 'src="http' not in page
    pqcn("predict", made / "model.json", table, "-o", "labels.csv")
    assert set(pd.read_csv("labels.csv")["predicted"]) == {NAMES[0], "'" + NAMES[1]}


def test_simulate_photons_and_tolerance(pqcn, table, made):
    chip = made / "chip.json"
    light = answer(
        pqcn(
            "simulate",
            chip,
            table,
            "--loss-db-per-cm",
            10,
            "--blackbird",
            "p.xbb",
            "-o",
            "s.csv",
            "--json",
        )
    )
    assert light["mean_power"] == pytest.approx(10 ** (-pq.load(chip).length_um / 1e4))
    assert "PassiveChannel" in Path("p.xbb").read_text() and len(pd.read_csv("s.csv")) == 160
    counts = answer(
        pqcn("photons", chip, 0, 1, "--statistic", "counts", "--efficiency", 0.5, "--json")
    )
    assert sum(counts["probability"]) == pytest.approx(1)

    on_chip = answer(
        pqcn("tolerance", chip, table, "--dephasing", "1,300", "--draws", 50, "--json")
    )
    in_model = answer(
        pqcn("tolerance", made / "model.json", table, "--dephasing", "1,300", "--json")
    )
    assert [s["limits"]["dephasing"]["unit"] for s in (on_chip, in_model)] == [
        "per mm",
        "mean hoppings",
    ]
    assert pd.read_csv("tolerance/chip_dephasing.csv")["dephasing_per_mm"].tolist() == [0, 1, 300]
    assert Path("tolerance/model_dephasing.png").exists()
    assert "assumed" in Path("tolerance/chip_tolerance.html").read_text(encoding="utf-8")


def test_an_iqc_trains_and_simulates_but_has_no_chip(pqcn, table):
    assert answer(pqcn("train", table, "--model", "iqc", "--json"))["held_out_accuracy"] > 0.85
    assert (
        answer(pqcn("simulate", "model.json", table, "--dephasing", 0.1, "--json"))["accuracy"]
        > 0.85
    )
    assert_refused(pqcn("design", "model.json"), "no passive chip")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "nowhere.csv"], "there is no file"),
        (["run", "irs"], "iris, wine"),
        (["run", "iris", "--label", "colour"], "no column 'colour'"),
        (["run", "iris", "--platform", "glass"], "sin300, soi220"),
        (["run", "iris", "--max-guides", 5, "--max-length-um", 130], "does not fit the caps"),
        (["run", "iris", "--method", "direct"], "a plane cannot hold"),
        (["train", "iris", "--degree", 2], "--degree does not apply"),
        (["platform", "build", "nowhere.toml"], "there is no file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(pqcn, arguments, words):
    assert_refused(pqcn(*arguments), words)
    assert not [path for path in Path().rglob("*") if path.is_file()]


def test_the_wrong_file_is_named(pqcn, table, made):
    assert_refused(pqcn("design", made / "chip.json"), "holds a chip")
    assert_refused(pqcn("export", table), "not JSON")
    assert_refused(pqcn("predict", made / "chip.json", "iris"), "no column 'a'")
    assert_refused(pqcn("predict", made / "chip.json", table, "-o", table), "would be lost")
    assert_refused(pqcn("tolerance", made / "chip.json", table, "--loss", ""), "0 values")


def test_a_failed_run_leaves_the_earlier_one_whole(table, made, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = {path.name: path.read_bytes() for path in made.iterdir()}
    monkeypatch.setattr("photonic_qcn.report.page.write_text", full_disk)
    with pytest.raises(OSError, match="No space"):
        pq.run(table, made, label="kind", seed=5, for_yield=False)
    assert {path.name: path.read_bytes() for path in made.iterdir()} == before


def test_a_run_does_not_write_over_a_manifest(pqcn, table, made):
    Path("out").mkdir()
    pd.read_csv(made / "chip.ports.csv").assign(file="sweep.csv").to_csv(
        "out/chip.ports.csv", index=False
    )
    assert_refused(pqcn("run", table), "would be lost")


def test_a_new_platform_file_works_unedited(pqcn):
    assert pqcn("platform", "new", "my.toml", "--like", "soi220").returncode == 0
    assert pq.load_platform("my.toml").process.name == "my-soi220"
    with Path("my.toml").open("a") as file:
        file.write("# our own run\n")
    assert_refused(pqcn("platform", "new", "my.toml"), "would be lost")


def test_help_loads_no_numerical_library():
    script = (
        "import sys, photonic_qcn.cli; assert not {'numpy.linalg', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_resolves_to_something_other_than_a_module():
    assert all(callable(getattr(pq, name)) for name in pq.__all__)


def test_models_and_chips_show_a_picture_in_a_notebook(made):
    model = pq.load(made / "model.json")
    pictures = (
        model._repr_mimebundle_()["image/png"],
        model.network_._repr_png_(),
        pq.load(made / "chip.json")._repr_png_(),
    )
    assert all(picture.startswith(b"\x89PNG") for picture in pictures)
