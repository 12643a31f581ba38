from pathlib import Path

import pytest

from photonic_qcn import load, load_dataset
from photonic_qcn.calibration.calibrator import calibrate
from photonic_qcn.calibration.planning import plan_probes
from photonic_qcn.calibration.virtual import VirtualLab
from tests.calibration.helpers import readings_of


@pytest.fixture(scope="session")
def example():
    """The folder of the worked example."""
    return Path(__file__).parents[2] / "calibration"


@pytest.fixture(scope="session")
def example_chip(example):
    return load(example / "chip.json")


@pytest.fixture(scope="session")
def flowers():
    return load_dataset("iris").rows


@pytest.fixture(scope="session")
def probes(example_chip):
    return plan_probes(example_chip)


@pytest.fixture(scope="session")
def lab(example_chip):
    return VirtualLab.random(example_chip, 5)


@pytest.fixture
def powers(lab, probes):
    return lab.measure(probes, 1)


@pytest.fixture(scope="session")
def calibrated(example_chip, lab, probes):
    return calibrate(example_chip, readings_of(probes, lab.measure(probes, 1)))
