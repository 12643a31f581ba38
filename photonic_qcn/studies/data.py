"""The studies' tables: from a folder, scikit-learn, a generator or OpenML."""

import socket
import warnings
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import numpy as np
from sklearn import datasets

from photonic_qcn.files.table import read_table
from photonic_qcn.models.datasets import load_dataset
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.studies.study import Plan, Skipped

TOYS = ("blobs", "circles", "ellipses", "linear_sep", "moons", "stripes", "xor")
_ROWS = 400  # as in the IQC paper's toy sets, whose shapes the numbers below follow
# Four equal Gaussian clouds; the first two are class 0.
_CLOUDS = {
    "blobs": [(1, 1), (-1, -1), (0, 0), (0, 0)],
    "linear_sep": [(-0.5, -0.5), (-0.5, -0.5), (0.5, 0.5), (0.5, 0.5)],
    "stripes": [(0, -1.2), (1.3, 0.5), (-0.5, 2.8), (-0.5, 2.8)],
    "xor": [(1, 1), (-1, -1), (1, -1), (-1, 1)],
}
_STRIPE_SCATTER = np.array([[0.38, -1.08], [0, 0.34]])
_ELLIPSE_SHEAR = np.array([[0.41, -1.13], [0, 0.3]])

_BUNDLED = {"iris": datasets.load_iris, "wine": datasets.load_wine}
ALDEHYDES = "aldehyde_deuteration"
_OPENML = {"pima": (37, 768), "caesarian": (42901, 80)}  # its number there, and its rows
_WIDTHS = {"pima": 8, "caesarian": 5} | dict.fromkeys(TOYS, 2)
_LEAST_PER_CLASS = 10  # one for each fold
_MOST_ROWS = 5000  # the papers' largest table has 768
_TIMEOUT_S = 10


def make_toy(name: str, seed: int = 0) -> tuple[Real, Integers]:
    """400 shuffled rows of two features, half in each class."""
    if name not in TOYS:
        raise ValueError(f"there is no toy problem {name!r}; choose from {', '.join(TOYS)}")
    if name == "moons":
        return datasets.make_moons(_ROWS, noise=0.05, random_state=seed)
    if name in ("circles", "ellipses"):
        rows, labels = datasets.make_circles(_ROWS, noise=0.05, factor=0.5, random_state=seed)
        return rows @ _ELLIPSE_SHEAR if name == "ellipses" else rows, labels
    rng = np.random.default_rng(seed)
    clouds = rng.permutation(_ROWS) % 4
    scatter = _STRIPE_SCATTER if name == "stripes" else 0.25 * np.eye(2)
    return np.array(_CLOUDS[name])[clouds] + rng.standard_normal((_ROWS, 2)) @ scatter, clouds // 2


@dataclass(frozen=True)
class Source:
    """Rows (S, F), class numbers (S,), and where they came from."""

    name: str
    rows: Real
    labels: Integers
    origin: str


def find_source(name: str, plan: Plan) -> Source | Skipped:
    """The table `name`, or why it cannot be had."""
    if name in _BUNDLED:
        return bundled(name)
    if plan.data and (path := plan.data / f"{name}.csv").exists():
        return _from_file(name, path)
    if name in TOYS:
        return Source(name, *make_toy(name), "generated")
    remedy = f"put {name}.csv in a folder, and give that folder as `data`"
    if name not in _OPENML or plan.offline:
        return Skipped(name, f"the table may not be redistributed; {remedy}")
    try:
        return _from_openml(name)
    except (OSError, HTTPException, ValueError, KeyError) as error:
        return Skipped(name, f"OpenML did not give the table ({error}); {remedy}")


def bundled(name: str) -> Source:
    """A table that comes with scikit-learn."""
    rows, labels = _BUNDLED[name](return_X_y=True)
    return Source(name, rows, labels, "scikit-learn")


def _from_file(name: str, path: Path) -> Source:
    table = read_table(path)
    label = table.find("label") or table.columns[-1]
    text = [column for column in table.columns if column != label and not table.is_numeric(column)]
    dataset = load_dataset(path, label, ignore=text)
    labels = np.unique(dataset.required_labels(), return_inverse=True)[1]
    (count, width), n_classes = dataset.rows.shape, 3 if name == ALDEHYDES else 2
    if width != _WIDTHS.get(name, width):
        raise ValueError(f"{path} has {width} features and the study needs {_WIDTHS[name]}")
    if labels.max() + 1 != n_classes or np.bincount(labels).min() < _LEAST_PER_CLASS:
        raise ValueError(
            f"{path} must hold {n_classes} classes of at least {_LEAST_PER_CLASS} rows each; "
            "check its label column"
        )
    if count > _MOST_ROWS:
        raise ValueError(f"{path} has {count:,} rows, so it is not the paper's table; replace it")
    return Source(name, dataset.rows.real, labels, "file")


def _from_openml(name: str) -> Source:
    number, count = _OPENML[name]
    usual_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT_S)  # fetch_openml has no timeout of its own
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = datasets.fetch_openml(
                data_id=number, target_column=None, as_frame=True, n_retries=1, delay=0.2
            ).frame
    finally:
        socket.setdefaulttimeout(usual_timeout)
    rows = frame.iloc[:, :-1].astype(float).to_numpy()
    labels = np.unique(frame.iloc[:, -1].astype(str), return_inverse=True)[1]
    if rows.shape != (count, _WIDTHS[name]) or labels.max() != 1 or not np.isfinite(rows).all():
        raise ValueError(f"data set {number} is not the expected one")
    return Source(name, rows, labels, "OpenML")
