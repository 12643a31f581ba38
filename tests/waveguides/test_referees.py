"""The coupling model against transfer matrices that other solvers found from the polygons."""

import json
from pathlib import Path

import numpy as np
import pytest

import photonic_qcn as pq

REFEREES = Path(__file__).parents[1] / "fixtures" / "referees"


@pytest.mark.parametrize(
    ("name", "bound"),
    [
        ("fdtd-iris", 0.005),
        ("fdtd-2-4-2", 0.001),
        ("oracle-iris", 0.004),
        ("oracle-iris-silicon", 0.004),
    ],
)
def test_class_powers_agree_for_the_worst_complex_state(name, bound):
    chip = pq.load(REFEREES / f"{name}.chip.json")
    found = json.loads((REFEREES / f"{name}.json").read_text())
    transfer = np.zeros((chip.n_guides, chip.n_guides), complex)
    columns = np.array(found["transfer"]["real"]) + 1j * np.array(found["transfer"]["imag"])
    transfer[:, found.get("input_guides", slice(None))] = columns
    assert np.abs(np.linalg.eigvalsh(chip.effects(transfer) - chip.effects())).max() < bound
