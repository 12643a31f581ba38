import os
import subprocess
import sys
from pathlib import Path

import pytest

from photonic_qcn.files.atomic import staged_folder, write_text
from photonic_qcn.files.outputs import Outputs, OverwriteError


def write(outputs, path, text):
    with outputs.file(path) as scratch:
        scratch.write_text(text)


def test_a_command_replaces_its_own_unedited_output(tmp_path):
    path = tmp_path / "probes.csv"
    for text in ("first", "second", "third"):
        write(Outputs("probes"), path, text)
        assert path.read_text() == text


@pytest.mark.parametrize("history", ["edited", "another command's", "the user's", "copied"])
def test_anything_else_is_kept_until_overwrite_is_set(tmp_path, history):
    path = tmp_path / "table.csv"
    if history == "edited":
        write(Outputs("probes"), path, "out_0\n")
        path.write_text("out_0\n0.3\n")
    elif history == "another command's":
        write(Outputs("predict"), path, "predicted\n")
    elif history == "copied":
        write(Outputs("probes"), tmp_path / "probes.csv", "out_0\n")
        path.write_text("out_0\n")
    else:
        path.write_bytes(b"\xff\x00 not a table")
    before = path.read_bytes()
    with pytest.raises(OverwriteError, match=r"table\.csv would be lost"):
        write(Outputs("probes"), path, "new")
    assert path.read_bytes() == before
    write(Outputs("probes", overwrite=True), path, "new")
    assert path.read_text() == "new"


@pytest.mark.parametrize("content", ["", "new"])
def test_replacing_an_empty_or_equal_file_loses_nothing(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    write(Outputs("probes"), tmp_path / "a.csv", "new")
    assert (tmp_path / "a.csv").read_text() == "new"


def test_one_file_in_the_way_stops_them_all(tmp_path):
    (tmp_path / "b.txt").write_text("mine")
    with pytest.raises(OverwriteError), Outputs("export").folder(tmp_path) as scratch:
        (scratch / "a.txt").write_text("new")
        (scratch / "b.txt").write_text("new")
    assert [path.name for path in tmp_path.iterdir()] == ["b.txt"]


def test_only_a_commands_own_outdated_files_are_deleted(tmp_path):
    write(Outputs("export"), tmp_path / "old.png", "a preview")
    (tmp_path / "mine.png").write_text("a photograph")
    Outputs("export", overwrite=True).remove(list(tmp_path.glob("*.png")))
    assert [path.name for path in tmp_path.glob("*.png")] == ["mine.png"]


def test_a_device_is_never_replaced():
    with pytest.raises(ValueError, match="device"):
        Outputs("probes", overwrite=True).require_replaceable(Path(os.devnull))


def test_the_next_write_clears_a_killed_commands_scratch_folder(tmp_path):
    killed = (
        "import os, sys\n"
        "from photonic_qcn.files.atomic import staged_folder\n"
        "with staged_folder(sys.argv[1]) as scratch:\n"
        "    (scratch / 'half.gds').write_text('half')\n"
        "    os._exit(1)\n"
    )
    subprocess.run([sys.executable, "-c", killed, tmp_path], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    write_text(tmp_path / "a.txt", "a")
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]


def test_a_running_commands_scratch_folder_is_left_alone(tmp_path):
    with staged_folder(tmp_path) as scratch:
        (scratch / "slow.txt").write_text("slow")
        write_text(tmp_path / "quick.txt", "quick")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["quick.txt", "slow.txt"]
