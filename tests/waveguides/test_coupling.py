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
from photonic_qcn.waveguides.tabulation import stack_at


@pytest.mark.parametrize(
    ("name", "widths", "gaps", "tolerance"),
    [
        ("sin300", [1.07, 1.19, 1.12, 1.15, 1.1], [0.72, 0.8, 1.1, 0.75], 4e-5),
        ("soi220", [0.47, 0.475, 0.45, 0.49, 0.485], [0.31, 0.35, 0.5, 0.3], 2e-4),
    ],
)
@pytest.mark.parametrize(("wavelength", "extra_nm", "warming"), [(1.55, 0, 0), (1.52, 8, 30)])
def test_the_tables_give_a_five_guide_solve(
    name, widths, gaps, tolerance, wavelength, extra_nm, warming
):
    platform = load_platform(name)
    stack = stack_at(
        platform.process, wavelength, platform.process.thickness_um + extra_nm / 1e3, warming
    )
    model = CouplingModel(
        platform,
        ProcessDeviations(thickness_nm=extra_nm, wavelength_um=wavelength, warming_k=warming),
    )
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
    ],
)
def test_the_tables_are_never_extrapolated(deviations, widths, gap, message):
    with pytest.raises(ValueError, match=f"{message}.*outside the platform's tables"):
        CouplingModel(load_platform("sin300"), deviations).bands(Slices.straight(widths, [gap]))


def test_a_straight_pair_has_the_mean_and_the_splitting_of_its_supermodes():
    platform = load_platform("sin300")
    even, odd = solve_modes(stack_at(platform.process, 1.55, 0.3), [1.1, 1.1], [0.8]).n_eff
    k0 = 2 * np.pi / 1.55
    beta = propagation_constant_per_um(platform, width_um=1.1, gap_um=0.8)
    assert beta == pytest.approx(k0 * (even + odd) / 2, abs=2e-5)
    kappa = coupling_per_um(platform, width_um=1.09, gap_um=0.81, extra_width_nm=[[0, 10]])
    assert kappa.shape == (1, 2)
    assert kappa[0, 1] == pytest.approx(k0 * (even - odd) / 2, rel=1e-3)
