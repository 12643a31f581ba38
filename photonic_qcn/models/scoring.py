"""How well labels are predicted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonic_qcn.solver.arrays import Integers


def class_numbers(classes: ArrayLike, labels: ArrayLike) -> Integers:
    """(S,) position of each label in `classes`."""
    known = {label: number for number, label in enumerate(np.asarray(classes).tolist())}
    distinct, codes = np.unique(np.asarray(labels), return_inverse=True)
    if unknown := [label for label in distinct.tolist() if label not in known]:
        raise ValueError(f"the label {unknown[0]!r} is not one of the classes {list(known)}")
    return np.array([known[label] for label in distinct.tolist()])[codes.ravel()]


def confusion(classes: NDArray[Any], truth: ArrayLike, predicted: ArrayLike) -> Integers:
    """(C, C) counts, indexed [true, predicted]."""
    count = len(classes)
    pairs = class_numbers(classes, truth) * count + class_numbers(classes, predicted)
    return np.bincount(pairs, minlength=count**2).reshape(count, count)
