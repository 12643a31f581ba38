import hashlib
import io
import json
import socket
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest

from photonic_qcn.studies.data import TOYS, find_source, make_toy
from photonic_qcn.studies.study import Plan, Skipped


class Reply(io.BytesIO):
    def info(self):
        return {}


@pytest.fixture
def openml(monkeypatch, tmp_path):
    """A stand-in for OpenML's server. It is unreachable until `serve` gives it a table."""
    pages = {}

    def urlopen(request):
        if request.full_url.endswith(tuple(pages)):
            return Reply(
                next(page for end, page in pages.items() if request.full_url.endswith(end))
            )
        raise URLError("no route")

    def serve(number, rows, labels):
        kinds = {f"x{index}": "numeric" for index in range(rows.shape[1])}
        header = [f"@attribute {name} numeric" for name in kinds]
        lines = [",".join([*map(str, row), label]) for row, label in zip(rows, labels, strict=True)]
        header.append("@attribute class {tested_negative,tested_positive}")
        arff = "\n".join(["@relation made_up", *header, "@data", *lines]).encode()
        flags = {"is_target": "false", "is_ignore": "false", "is_row_identifier": "false"}
        features = [
            flags
            | {"index": str(i), "name": name, "data_type": kind, "number_of_missing_values": "0"}
            for i, (name, kind) in enumerate((kinds | {"class": "nominal"}).items())
        ]
        description = {"status": "active", "format": "ARFF", "description": "made up"}
        description |= {"url": "https://mock.invalid/data/table.arff", "id": str(number)}
        description["md5_checksum"] = hashlib.md5(arff).hexdigest()
        qualities = {"quality": [{"name": "NumberOfInstances", "value": str(len(rows))}]}
        answers = {
            f"data/{number}": {"data_set_description": description},
            f"features/{number}": {"data_features": {"feature": features}},
            f"qualities/{number}": {"data_qualities": qualities},
        }
        pages.update({end: json.dumps(answer).encode() for end, answer in answers.items()})
        pages["table.arff"] = arff

    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr("sklearn.datasets._openml.urlopen", urlopen)
    return serve


def test_a_table_comes_from_openml_unless_offline(openml, rng):
    rows, labels = rng.integers(0, 200, (768, 8)), rng.integers(0, 2, 768)
    openml(37, rows, np.array(["tested_negative", "tested_positive"])[labels])
    assert isinstance(find_source("pima", Plan(offline=True)), Skipped)
    source = find_source("pima", Plan())
    assert source.origin == "OpenML"
    assert np.array_equal(source.rows, rows)
    assert np.array_equal(source.labels, labels)


def test_an_unreachable_openml_skips_the_table(openml):
    skipped = find_source("caesarian", Plan())
    assert skipped.name == "caesarian"
    assert "no route" in skipped.reason
    assert "caesarian.csv" in skipped.reason
    assert socket.getdefaulttimeout() is None


def test_another_table_under_that_number_is_not_used(openml):
    openml(37, np.ones((4, 8)), ["tested_negative", "tested_positive"] * 2)
    assert "not the expected one" in find_source("pima", Plan()).reason


def test_a_file_replaces_a_generator(tmp_path):
    rows, labels = make_toy("xor", seed=5)
    pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "label": labels + 1}).to_csv(
        tmp_path / "xor.csv", index=False
    )
    source = find_source("xor", Plan(tmp_path))
    assert (source.origin, find_source("moons", Plan(tmp_path)).origin) == ("file", "generated")
    assert np.allclose(source.rows, rows)
    assert np.array_equal(source.labels, labels)


@pytest.mark.parametrize(("width", "classes", "message"), [(3, 2, "needs 8"), (8, 3, "2 classes")])
def test_the_wrong_table_is_refused(width, classes, message, tmp_path, rng):
    frame = pd.DataFrame(rng.random((60, width))).add_prefix("x")
    frame.assign(label=np.arange(60) % classes).to_csv(tmp_path / "pima.csv", index=False)
    with pytest.raises(ValueError, match=message):
        find_source("pima", Plan(tmp_path, offline=True))


@pytest.mark.parametrize("name", TOYS)
def test_generated_toys_have_the_authors_shapes(name, shared):
    theirs, (rows, labels) = find_source(name, Plan(shared / "data/tables")), make_toy(name)
    for label in (0, 1):
        ours, wanted = rows[labels == label], theirs.rows[theirs.labels == label]
        assert ours.shape == wanted.shape
        assert ours.mean(axis=0) == pytest.approx(wanted.mean(axis=0), abs=0.2)
        assert ours.std(axis=0) == pytest.approx(wanted.std(axis=0), rel=0.2)
