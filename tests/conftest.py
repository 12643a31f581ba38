import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import photonic_qcn
from photonic_qcn.solver.arrays import single_threaded
from tests.calibration.helpers import readings_of
from tests.references import random_network

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def one_thread_per_worker():
    with single_threaded():
        yield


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


@pytest.fixture(scope="session")
def iris_split():
    """Training and held-out rows."""
    return photonic_qcn.load_dataset("iris").split(0.25, np.random.default_rng(1))


@pytest.fixture(scope="session")
def iris_qcn(iris_split):
    return photonic_qcn.QCNClassifier(random_state=1).fit(
        iris_split[0].frame(), iris_split[0].labels
    )


@pytest.fixture(scope="session")
def plain_iris_chip(iris_qcn, iris_split):
    """Not tuned for yield."""
    return photonic_qcn.design(iris_qcn, X=iris_split[0].rows, for_yield=False)


@pytest.fixture(scope="session")
def small_network():
    return random_network((2, 4, 2), np.random.default_rng(2), complex_hoppings=True)


@pytest.fixture(scope="session")
def small_network_chip(small_network):
    """Matches `small_network` for every complex state."""
    return photonic_qcn.design(small_network)


@pytest.fixture(scope="session")
def example():
    """The folder of the worked example."""
    return Path(__file__).parents[1] / "calibration"


@pytest.fixture(scope="session")
def example_chip(example):
    return photonic_qcn.load(example / "chip.json")


@pytest.fixture(scope="session")
def flowers():
    return photonic_qcn.load_dataset("iris").rows


@pytest.fixture(scope="session")
def probes(example_chip):
    return photonic_qcn.plan_probes(example_chip)


@pytest.fixture(scope="session")
def lab(example_chip):
    return photonic_qcn.VirtualLab.random(example_chip, 5)


@pytest.fixture
def powers(lab, probes):
    return lab.measure(probes, 1)


@pytest.fixture(scope="session")
def calibrated(example_chip, lab, probes):
    return photonic_qcn.calibrate(example_chip, readings_of(probes, lab.measure(probes, 1)))
