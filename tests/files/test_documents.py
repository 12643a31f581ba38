"""Format versions and migrations, on three generations of a small record."""

import json

import pytest

from photonic_qcn.files.documents import Record, read_record, read_toml, write_document


def length_in_um(fields):
    length_mm = fields.pop("length_mm")
    return fields | {"length_um": 1000 * length_mm}


def with_tip(fields):
    return fields | {"tip_um": fields["length_um"] / 1000}


class FirstTaper(Record):
    length_mm: float


class SecondTaper(Record):
    migrations = (length_in_um,)
    length_um: float


class Taper(Record):
    migrations = (length_in_um, with_tip)
    length_um: float
    tip_um: float


class FirstDie(Record):
    taper: FirstTaper


class Die(Record):
    migrations = (lambda fields: {"tapers": [fields["taper"]]},)
    tapers: list[Taper]


class UnchangedDie(Record):
    taper: Taper


TAPER = Taper(length_um=200, tip_um=0.2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


@pytest.mark.parametrize(
    ("version", "saved"),
    [(1, FirstTaper(length_mm=0.2)), (2, SecondTaper(length_um=200)), (3, TAPER)],
)
def test_every_version_opens_as_the_latest(path, version, saved):
    write_document(path, "taper", saved)
    assert json.loads(path.read_text())["version"] == version
    assert read_record(path, "taper", Taper) == TAPER


@pytest.mark.parametrize(
    ("die", "version"), [(UnchangedDie(taper=TAPER), 1), (Die(tapers=[TAPER]), 2)]
)
def test_an_embedded_record_migrates_by_itself_and_only_once(path, die, version):
    write_document(path, "die", FirstDie(taper=FirstTaper(length_mm=0.2)))
    assert json.loads(path.read_text())["taper"] == {"length_mm": 0.2}
    assert read_record(path, "die", type(die)) == die
    write_document(path, "die", die)
    assert json.loads(path.read_text())["version"] == version
    assert read_record(path, "die", type(die)) == die


def test_records_made_in_python_or_typed_do_not_migrate(tmp_path):
    assert TAPER.model_dump() == {"length_um": 200, "tip_um": 0.2}
    assert TAPER.replace(tip_um=0.3).tip_um == 0.3
    (tmp_path / "taper.toml").write_text("length_um = 200\ntip_um = 0.2\n")
    assert read_toml(tmp_path / "taper.toml", Taper) == TAPER


def test_a_newer_embedded_record_is_refused_by_name(path):
    write_document(path, "die", UnchangedDie(taper=TAPER))
    with pytest.raises(ValueError, match=r"saved.json: taper: .*version 3.* up to 1; upgrade"):
        read_record(path, "die", FirstDie)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 4}, "version 4.* up to 3; upgrade"),
        ({"version": 1}, "not whole as format version 1.*length_mm"),
        ({"version": 0}, "no valid format version"),
        ({"version": "1"}, "no valid format version"),
        ({}, "no valid format version"),
    ],
)
def test_a_damaged_or_newer_document_is_refused(path, fields, message):
    path.write_text(json.dumps({"format": "photonic-qcn/taper"} | fields))
    with pytest.raises(ValueError, match=f"saved.json.*{message}"):
        read_record(path, "taper", Taper)
