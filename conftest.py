"""What the examples in the package's docstrings may take for granted."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import photonic_qcn as pq

WORKED_EXAMPLE = Path(__file__).parent / "calibration"
# These modules cannot be imported, and so searched for examples, without their optional extra.
_EXTRAS = {"gdsfactory": "gdsfactory_cell.py", "sax": "sax_models.py"}
collect_ignore = [
    f"photonic_qcn/interop/{module}" for extra, module in _EXTRAS.items() if not find_spec(extra)
]


@pytest.fixture(scope="session")
def example_names():
    """Iris, the model that `pqcn run iris` trains, and the chip that it designs."""
    iris = pq.load_dataset("iris")
    training, _ = iris.split(0.25, np.random.default_rng(0))
    return {
        "pq": pq,
        "np": np,
        "X": iris.rows,
        "y": iris.labels,
        "model": pq.QCNClassifier(random_state=0).fit(training.rows, training.labels),
        "chip": pq.load(WORKED_EXAMPLE / "chip.json"),
    }


@pytest.fixture(autouse=True)
def example_setting(request):
    """Give each docstring those names, and a scratch folder with the chip and measured.csv."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    request.getfixturevalue("doctest_namespace").update(request.getfixturevalue("example_names"))
    folder = request.getfixturevalue("tmp_path")
    for name in ("chip.json", "chip.stage.json", "measured.csv"):
        shutil.copy(WORKED_EXAMPLE / name, folder)
    request.getfixturevalue("monkeypatch").chdir(folder)
