"""Shaped splitters: the shipped ones against a full-vector solver, and one shaped on demand."""

import json
from pathlib import Path

import numpy as np
import pytest

from photonic_qcn.synthesis import splitter
from photonic_qcn.synthesis.splitter import TOLERANCE, imbalance, tolerant_splitter
from photonic_qcn.waveguides.coupling import CouplingModel, ProcessDeviations
from photonic_qcn.waveguides.geometry import bound_violations
from photonic_qcn.waveguides.platform import load_platform

REFEREES = Path(__file__).parents[1] / "fixtures" / "referees"


@pytest.mark.parametrize(("name", "tolerance"), [("sin300", 0.02), ("soi220", 0.03)])
def test_a_shipped_splitter_keeps_its_ratio_by_the_full_vector_solver(name, tolerance, monkeypatch):
    monkeypatch.delattr(splitter, "shape_splitter")  # so that it must be the shipped one
    platform = load_platform(name)
    geometry = tolerant_splitter(platform, platform.process.rules.guide_width_um)
    walls = geometry.walls(platform.process.array.vertex_pitch_um)
    found = json.loads((REFEREES / f"oracle-splitter-{name}.json").read_text())
    travel = np.abs(np.diff(walls.upper_um, axis=0)).sum()
    assert travel == pytest.approx(found["wall_travel_um"], abs=0.01), "rerun benchmarks.components"
    for build in found["builds"]:
        theirs = np.array(build.pop("real")) + 1j * np.array(build.pop("imag"))
        ours = CouplingModel(platform, ProcessDeviations(**build)).transfer_matrices(walls.slices())
        assert abs(theirs[1, 0]) ** 2 == pytest.approx(0.5, abs=tolerance)
        # The ports' phases count too, as the stage's offsets are made of them.
        assert abs(np.vdot(theirs, ours[0])) / 2 > 0.999


def test_a_width_that_no_shipped_splitter_has_is_shaped():
    platform = load_platform("sin300")
    bounds, geometry = platform.process.array, tolerant_splitter(platform, 1.1)
    walls = geometry.walls(bounds.vertex_pitch_um)
    assert imbalance(platform, geometry) <= TOLERANCE
    assert not bound_violations(walls.slices(), bounds)
    assert walls.lower_um[[0, -1]] == pytest.approx(np.array([[-2.6, 1.5]] * 2))
    assert walls.upper_um[[0, -1]] == pytest.approx(np.array([[-1.5, 2.6]] * 2))


@pytest.mark.parametrize(("name", "coupled_um"), [("sin300", 2.6), ("soi220", 1.2)])
def test_the_guides_meet_once(name, coupled_um):
    platform = load_platform(name)
    slices = tolerant_splitter(platform, platform.process.rules.guide_width_um).slices(1.0)
    assert np.count_nonzero(np.diff(np.diff(slices.centres_um)[:, 0] < coupled_um)) == 2
