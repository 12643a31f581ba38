import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and other people's data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference material in ../shared")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def pqcn(tmp_path, monkeypatch, capsys):
    """Run a command in a scratch folder; the result has returncode, stdout and stderr."""
    from photonic_qcn.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pqcn", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        stdout, stderr = capsys.readouterr()
        status = stop.value.code or 0
        if isinstance(status, str):
            status, stderr = 1, stderr + status + "\n"
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    return run
