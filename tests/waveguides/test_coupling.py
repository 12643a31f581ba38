from dataclasses import replace

import numpy as np
import pytest

from photonic_qcn import load_platform
from photonic_qcn.waveguides.coupling import (
    CouplingModel,
    ProcessDeviations,
    coupling_per_um,
    propagation_constant_per_um,
)
from photonic_qcn.waveguides.geometry import Slices
from photonic_qcn.waveguides.modes import solve_modes
from photonic_qcn.waveguides.stack import Stack
from photonic_qcn.waveguides.variation import DeviationSampler


@pytest.mark.parametrize(
    ("name", "widths", "gaps", "tolerance"),
    [
        ("sin300", [1.07, 1.19, 1.12, 1.15, 1.1], [0.72, 0.8, 1.1, 0.75], 4e-5),
        ("soi220", [0.47, 0.475, 0.45, 0.49, 0.485], [0.31, 0.35, 0.5, 0.3], 2e-4),
    ],
)
@pytest.mark.parametrize(
    ("wavelength", "extra_nm", "warming", "index"),
    [(1.55, 0, 0, 0), (1.52, 8, 30, 0), (1.55, 0, 0, -0.036), (1.56, -5, 0, 0.084)],
)
def test_the_tables_give_a_five_guide_solve(
    name, widths, gaps, tolerance, wavelength, extra_nm, warming, index
):
    platform = load_platform(name)
    stack = platform.process.stack(
        wavelength_um=wavelength,
        thickness_um=platform.process.thickness_um + extra_nm / 1e3,
        warming_k=warming,
        extra_core_index=index,
    )
    deviations = ProcessDeviations(
        thickness_nm=extra_nm, wavelength_um=wavelength, warming_k=warming, core_index=index
    )
    model = CouplingModel(platform, deviations)
    matrix = model.bands(Slices.straight(widths, gaps)).dense()[
        0, 0
    ] + model.reference_per_um * np.eye(5)
    np.testing.assert_allclose(
        matrix, solve_modes(stack, widths, gaps).localised_per_um, rtol=0, atol=tolerance
    )


def test_a_wider_build_is_the_same_as_a_wider_drawing():
    platform = load_platform("sin300")
    built = CouplingModel(platform, ProcessDeviations([10, 0], [4])).bands(
        Slices.straight([1.1, 1.12], [0.8])
    )
    drawn = CouplingModel(platform).bands(Slices.straight([1.11, 1.12], [0.799]))
    np.testing.assert_allclose(built.dense(), drawn.dense(), atol=1e-12)


@pytest.mark.parametrize(
    ("deviations", "widths", "gap", "message"),
    [
        (ProcessDeviations(), [1.1, 1.3], 1, "width of 1.3"),
        (ProcessDeviations(), [1.1, 1.1], 0.5, "gap of 0.5"),
        (ProcessDeviations(width_nm=40), [1.1, 1.1], 0.68, "gap of 0.64"),
        (ProcessDeviations(wavelength_um=1.31), [1.1, 1.1], 1, "wavelength of 1.31"),
        (ProcessDeviations(thickness_nm=30), [1.1, 1.1], 1, "thickness of 0.33"),
        (ProcessDeviations(core_index=0.12), [1.1, 1.1], 1, "core index change of 0.12"),
    ],
)
def test_the_tables_are_never_extrapolated(deviations, widths, gap, message):
    with pytest.raises(ValueError, match=f"{message}.*outside the platform's tables"):
        CouplingModel(load_platform("sin300"), deviations).bands(Slices.straight(widths, [gap]))


def test_a_straight_pair_has_the_mean_and_the_splitting_of_its_supermodes():
    platform = load_platform("sin300")
    even, odd = solve_modes(platform.process.stack(), [1.1, 1.1], [0.8]).n_eff
    k0 = 2 * np.pi / 1.55
    beta = propagation_constant_per_um(platform, width_um=1.1, gap_um=0.8)
    assert beta == pytest.approx(k0 * (even + odd) / 2, abs=2e-5)
    kappa = coupling_per_um(platform, width_um=1.09, gap_um=0.81, extra_width_nm=[[0, 10]])
    assert kappa.shape == (1, 2)
    assert kappa[0, 1] == pytest.approx(k0 * (even - odd) / 2, rel=1e-3)


def test_a_known_index_bias_acts_as_a_deviation_does():
    platform = load_platform("sin300")
    biased = platform.replace(process=platform.process.replace(bias={"core_index": 0.066}))
    pair = solve_modes(Stack(0.3, 2.062, 1.444, 1.55), [1.2, 1.2], [0.7]).localised_per_um
    for kappa in (
        coupling_per_um(biased, width_um=1.2, gap_um=0.7),
        coupling_per_um(platform, width_um=1.2, gap_um=0.7, extra_core_index=0.066),
    ):
        assert kappa == pytest.approx(pair[0, 1], rel=1e-3)


def test_the_core_index_is_sampled_independently_and_kept_within_the_tables():
    platform, slices = load_platform("sin300"), Slices.straight([[1.1, 1.1]] * 4, [1.0])
    variation, rng = platform.process.variation, np.random.default_rng(0)
    drawn, _ = DeviationSampler(platform, variation, slices).draw(4000, rng)
    assert np.std(drawn.core_index) == pytest.approx(variation.core_index, rel=0.05)
    others = [drawn.thickness_nm, *drawn.width_nm[:, 0].T]
    assert np.abs(np.corrcoef(drawn.core_index, others)[0, 1:]).max() < 0.05
    wide = DeviationSampler(platform, variation.replace(core_index=0.1), slices)
    drawn, outside = wide.draw(4000, rng)
    assert np.abs(drawn.core_index).max() == platform.coverage.core_index.high
    assert outside.mean() == pytest.approx(0.32, abs=0.03)


@pytest.mark.parametrize("name", ["sin300", "soi220"])
@pytest.mark.parametrize("n_guides", [2, 6])
def test_the_model_gives_the_same_uncompiled(name, n_guides):
    platform, rng = load_platform(name), np.random.default_rng(0)
    bounds, shape = platform.process.array, (30, n_guides)
    gaps = rng.uniform(bounds.min_gap_um + 0.05, bounds.end_gap_um, (30, n_guides - 1))
    gaps[0] = 100  # far beyond the tables
    slices = replace(
        Slices.straight(rng.uniform(bounds.min_width_um, bounds.max_width_um, shape), gaps),
        slopes=rng.normal(0, 0.05, shape),
        bends_per_um=rng.normal(0, 1e-3, shape),
    )
    builds = ProcessDeviations(
        width_nm=rng.normal(0, 3, (3, *shape)),
        pitch_nm=rng.normal(0, 3, (3, n_guides - 1)),
        thickness_nm=[-4, 0, 5],
    )
    compiled, plain = (CouplingModel(platform, builds, compiled=c) for c in (True, False))
    np.testing.assert_allclose(
        plain.bands(slices).dense(), compiled.bands(slices).dense(), atol=1e-13
    )
    np.testing.assert_allclose(
        plain.transfer_matrices(slices), compiled.transfer_matrices(slices), atol=1e-11
    )
