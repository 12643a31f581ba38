import unicodedata

import numpy as np
import pandas as pd
import pytest

from photonic_qcn import load_dataset

ROWS = np.arange(120)
DECOMPOSED = unicodedata.normalize("NFD", "café")


def dataset_with(tmp_path, rng, columns, **options):
    count = len(next(iter(columns.values())))
    table = {"a": rng.normal(size=count), "label": np.arange(count) * 2 // count} | columns
    pd.DataFrame(table).to_csv(tmp_path / "t.csv", index=False)
    return load_dataset(tmp_path / "t.csv", **options)


@pytest.mark.parametrize(
    "counter",
    [
        ROWS + (ROWS > 70),
        10 * ROWS + ROWS % 7,
        500 - ROWS,
        np.r_[ROWS[:80], ROWS[:40]],
        np.r_[ROWS[:50], ROWS[49:-1]],
        ROWS * 37 % 127,
    ],
    ids=["gap", "sparse", "falling", "restarted", "repeat", "shuffled"],
)
def test_a_counter_is_set_aside_unless_it_is_kept(tmp_path, rng, counter):
    assert dataset_with(tmp_path, rng, {"run": counter}).ignored == ("run",)
    kept = dataset_with(tmp_path, rng, {"run": counter}, keep=["run"])
    assert kept.feature_names == ("a", "run") and not kept.notes


def test_whole_measurements_are_features(tmp_path, rng):
    columns = {
        "age": np.sort(rng.integers(20, 80, 120)),
        "income": rng.integers(10_000, 90_000, 120),
        "grid": ROWS % 12,
    }
    assert dataset_with(tmp_path, rng, columns).ignored == ()


def test_a_clock_is_named(tmp_path, rng):
    assert "'t' only rises" in dataset_with(tmp_path, rng, {"t": ROWS / 8}).notes[0]


@pytest.mark.parametrize(
    "counts",
    [
        {"RRYY": 10, "RrYy": 100, "rryy": 10},
        {"2.1": 100, "2.10": 5},
        {"0": 20, "00": 20, "1": 20},
        {"Mars": 20, "MARS": 30},
        {"Aa": 50, "aa": 4},
    ],
)
def test_common_spellings_are_separate_classes(tmp_path, rng, counts):
    labels = np.repeat(list(counts), list(counts.values()))
    dataset = dataset_with(tmp_path, rng, {"label": labels})
    assert dataset.class_counts() == counts and "separate classes" in dataset.notes[0]


@pytest.mark.parametrize(
    ("usual", "slip", "count"),
    [("oak", "OAK", 3), ("oak", "ｏａｋ", 2), ("café", DECOMPOSED, 25), ("M", "m", 1)],
)
def test_a_slip_joins_its_class_and_is_named(tmp_path, rng, usual, slip, count):
    labels = [slip] * count + [usual] * 40 + ["elm"] * 40
    dataset = dataset_with(tmp_path, rng, {"label": labels})
    assert dataset.class_counts() == {"elm": 40, usual: 40 + count}
    assert f"({count} row" in dataset.notes[0] and repr(usual) in dataset.notes[0]


def test_whole_labels_are_numbers_however_they_are_written(tmp_path, rng):
    dataset = dataset_with(tmp_path, rng, {"label": ["1", "1.0", "02", "02"] * 5})
    assert dataset.class_counts() == {1: 10, 2: 10}
