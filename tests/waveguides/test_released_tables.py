"""Tables of format version 1, which had no core index."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import photonic_qcn as pq
from photonic_qcn.waveguides import tabulation
from photonic_qcn.waveguides.coupling import coupling_per_um

SAVED = Path(__file__).parents[1] / "fixtures" / "version1"
PAIR = {"width_um": 1.1, "gap_um": 0.8}


def test_a_chip_on_a_built_in_stack_gains_the_core_index():
    platform = pq.load(SAVED / "chip.json").platform
    assert platform.tables == pq.load_platform("sin300").tables
    assert platform.process.variation.core_index == 0


def test_a_platform_file_without_tables_of_its_own_keeps_every_coefficient(tmp_path):
    tables = pq.load_platform(shutil.copy(SAVED / "platform.toml", tmp_path)).tables
    saved = json.loads((SAVED / "platform.tables.json").read_text())
    for name, table in tables.polynomials.items():
        nominal = table.exponents[:, -1] == 0
        assert table.coefficients[nominal].tolist() == saved[name]["coefficients"]
        assert table.exponents[nominal, :-1].tolist() == saved[name]["exponents"]


def test_a_users_own_tables_lack_the_core_index_until_it_is_solved_for(tmp_path, monkeypatch):
    for name in ("platform.toml", "platform.tables.json"):
        text = (SAVED / name).read_text(encoding="utf-8")
        own = text.replace("1.996", "1.9960001")
        (tmp_path / name).write_text(own, encoding="utf-8")
    old, built_in = pq.load_platform(tmp_path / "platform.toml"), pq.load_platform("sin300")
    with pytest.raises(ValueError, match="do not cover the core's index"):
        coupling_per_um(old, **PAIR, extra_core_index=0.03)

    monkeypatch.setattr(tabulation, "_INDEX_SOLVES", {1: (6, 0), 2: (30, 0), 4: (2, 0)})
    section, bounds = old.tables.cross_section, old.process.array
    survey = tabulation._Survey(section, bounds, n_jobs=1, rough=False, base=old.tables)
    gained = old.replace(tables=tabulation._fit_tables(survey))
    assert coupling_per_um(gained, **PAIR) == pytest.approx(coupling_per_um(old, **PAIR), rel=1e-13)
    found, expected = (
        coupling_per_um(p, **PAIR, extra_core_index=0.066) for p in (gained, built_in)
    )
    np.testing.assert_allclose(found, expected, rtol=0.01)
