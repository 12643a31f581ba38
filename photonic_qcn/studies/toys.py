"""Generators for the IQC paper's seven toy problems: the same shapes, but not the same points."""

import numpy as np
from sklearn.datasets import make_circles, make_moons

from photonic_qcn.solver.arrays import Integers, Real

TOYS = ("blobs", "circles", "ellipses", "linear_sep", "moons", "stripes", "xor")
_ROWS = 400
# Four equal Gaussian clouds; the first two are class 0.
_CLOUDS = {
    "blobs": [(1, 1), (-1, -1), (0, 0), (0, 0)],
    "linear_sep": [(-0.5, -0.5), (-0.5, -0.5), (0.5, 0.5), (0.5, 0.5)],
    "stripes": [(0, -1.2), (1.3, 0.5), (-0.5, 2.8), (-0.5, 2.8)],
    "xor": [(1, 1), (-1, -1), (1, -1), (-1, 1)],
}
_STRIPE_SCATTER = np.array([[0.38, -1.08], [0, 0.34]])
_ELLIPSE_SHEAR = np.array([[0.41, -1.13], [0, 0.3]])


def make_toy(name: str, seed: int = 0) -> tuple[Real, Integers]:
    """400 shuffled rows of two features, half in each class."""
    if name not in TOYS:
        raise ValueError(f"there is no toy problem {name!r}; choose from {', '.join(TOYS)}")
    if name == "moons":
        return make_moons(_ROWS, noise=0.05, random_state=seed)
    if name in ("circles", "ellipses"):
        rows, labels = make_circles(_ROWS, noise=0.05, factor=0.5, random_state=seed)
        return rows @ _ELLIPSE_SHEAR if name == "ellipses" else rows, labels
    rng = np.random.default_rng(seed)
    clouds = rng.permutation(_ROWS) % 4
    scatter = _STRIPE_SCATTER if name == "stripes" else 0.25 * np.eye(2)
    return np.array(_CLOUDS[name])[clouds] + rng.standard_normal((_ROWS, 2)) @ scatter, clouds // 2
