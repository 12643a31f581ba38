"""One rule for every command: only its own unedited output is replaced."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import photonic_qcn as pq
from photonic_qcn.lab.lab_work import require_no_lab_work

SAVED = Path(__file__).parents[1] / "fixtures" / "version1"
MEASURED = "amp_0,out_0,out_1\n1,0.25,0.75\n"
COMMANDS = {
    "train iris -o": "m.json",
    "predict chip.json iris -o": "t.csv",
    "simulate chip.json iris -o": "t.csv",
    "simulate model.json iris --time 5 --blackbird": "p.xbb",
    "photons chip.json 0 2 -o": "t.csv",
    "probes chip.json -o": "t.xlsx",
    "settings chip.json iris -o": "t.csv",
    "heaters probes chip.json -o": "t.csv",
    "virtual-lab chip.json probes.csv -o": "t.csv",
    "calibrate chip.json measured.csv -o": "c.json",
    "export chip.json --no-test-structures --no-preview -o": "d.gds",
    "verify chip.json chip.gds --markers": "d.lyrdb",
    "platform new": "p.toml",
}


@pytest.fixture
def folder(tmp_path):
    for name in ("chip.json", "chip.gds", "chip.ports.csv", "chip.stage.json", "model.json"):
        shutil.copy(SAVED / name, tmp_path)
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_a_users_file_is_kept_and_a_commands_own_is_replaced(pqcn, folder, command):
    for name in ("probes.csv", "measured.csv"):
        shutil.copy(SAVED / name, folder)
    path, words = folder / COMMANDS[command], [*command.split(), COMMANDS[command]]
    path.write_text(MEASURED)
    refused = pqcn(*words)
    assert "would be lost" in refused.stderr and "set --overwrite" in refused.stderr
    assert path.read_text() == MEASURED
    assert pqcn(*words, "--overwrite").returncode == 0
    assert pqcn(*words).returncode == 0
    with path.open("ab") as file:
        file.write(b"# laser at 1550.2 nm\n")
    assert "would be lost" in pqcn(*words).stderr


def test_a_study_keeps_a_users_file_in_its_folder(pqcn, folder):
    words = ("tolerance", "chip.json", "iris", "--wavelength", "1549,1551", "--draws", "0")
    assert pqcn(*words).returncode == pqcn(*words).returncode == 0
    table = next((folder / "tolerance").glob("*.csv"))
    table.write_text(MEASURED)
    assert "would be lost" in pqcn(*words).stderr
    assert table.read_text() == MEASURED


@pytest.mark.parametrize(
    "name", ["calibrated.json", "calibrated.stage.json", "lab.csv", "lab.xlsx", "manifest.csv"]
)
def test_a_chip_with_lab_work_beside_it_is_kept(folder, name):
    shutil.copy(SAVED / "probes.csv", folder)  # still to be measured
    require_no_lab_work(folder / "chip.json")
    if name.endswith(".json"):
        shutil.copy(SAVED / name, folder)
    elif name == "manifest.csv":
        (folder / name).write_text("file,channel,guide,input\na.csv,1,0,0\na.csv,2,1,0\n")
    elif name == "lab.csv":
        (folder / name).write_text(MEASURED, encoding="utf-16")
    else:
        pd.DataFrame({"out_0": [0.1, 0.3], "out_1": [0.9, 0.7]}).to_excel(folder / name)
    with pytest.raises(FileExistsError, match=name):
        require_no_lab_work(folder / "chip.json")


def test_a_calibration_in_the_current_folder_keeps_its_chip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    shutil.copy(SAVED / "chip.json", "out")
    require_no_lab_work(Path("out/chip.json"))
    shutil.copy(SAVED / "calibrated.json", tmp_path)
    with pytest.raises(FileExistsError, match=r"calibrated\.json"):
        require_no_lab_work(Path("out/chip.json"))


def test_run_and_its_stages_share_a_folder_until_the_chip_is_measured(pqcn, tmp_path):
    table = pq.load_dataset("iris").frame().iloc[:100, 2:].assign(label=["a"] * 50 + ["b"] * 50)
    table.to_csv("two.csv", index=False)
    run = ("run", "two.csv", "--no-yield")
    assert pqcn(*run).returncode == 0
    assert pqcn("export", "out/chip.json", "--name", "Lab", "--no-preview").returncode == 0
    assert not Path("out/chip.png").exists()
    assert pqcn("train", "two.csv", "-o", "out/model.json", "--seed", "1").returncode == 0
    assert "would be lost" in pqcn("train", "two.csv", "-o", "out/chip.json").stderr
    assert pqcn(*run, "--seed", "2").returncode == 0

    Path("out/die1.csv").write_text(MEASURED)
    chip = Path("out/chip.json").read_bytes()
    for command in (run, ("design", "out/model.json", "-o", "out/chip.json")):
        assert "die1.csv holds a calibration or measurements" in pqcn(*command).stderr
    assert Path("out/chip.json").read_bytes() == chip


@pytest.mark.parametrize("name", ["held_out.csv", "chip.ports.csv", "chip.handover.md"])
def test_a_run_refuses_before_it_reads_its_table(tmp_path, name):
    (tmp_path / name).write_text("my notes")
    with pytest.raises(pq.OverwriteError, match=name):
        pq.run("no-such-table.csv", tmp_path)
