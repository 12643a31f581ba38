import numpy as np
from scipy.interpolate import BSpline
from scipy.signal import savgol_filter

from photonic_qcn.files.documents import SavedFields, parse
from photonic_qcn.waveguides.geometry import Geometry, Walls


def test_the_splines_are_scipys():
    points = np.random.default_rng(0).normal(size=(9, 2))
    slices = Geometry(length_um=60.0, widths_um=np.ones((9, 2)), centres_um=points).slices(0.7)
    spline = BSpline(10.0 * np.arange(-3, 10), points, 3)
    for order, found in enumerate((slices.centres_um, slices.slopes, slices.bends_per_um)):
        np.testing.assert_allclose(found, spline(slices.z_um, order), atol=1e-13)


def test_drawn_walls_are_smoothed_by_a_savitzky_golay_filter():
    lower = np.random.default_rng(0).normal(size=(61, 2))
    slices = Walls(30.0, lower, lower + 1).slices()
    for order, found in ((1, slices.slopes), (2, slices.bends_per_um)):
        expected = savgol_filter(slices.centres_um, 21, 3, deriv=order, delta=0.5, axis=0)
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_wide_guides_gentle_bend_is_seen_through_the_grid_unless_it_was_saved_before():
    z = 500.0 * np.arange(-1, 6)
    fields = {
        "length_um": 2000.0,
        "widths_um": np.full((7, 2), 4.0).tolist(),
        "centres_um": (z[:, None] ** 2 / (2 * 20_000) + [0, 10]).tolist(),
    }
    now, saved = Geometry(**fields), parse(Geometry, SavedFields(fields, version=1), "chip.json")
    bends, coarse = (g.walls(1.0).slices().bends_per_um[100:-100] for g in (now, saved))
    np.testing.assert_allclose(bends, 1 / 20_000, rtol=0.04)
    centres = saved.walls(1.0).slices().centres_um
    np.testing.assert_allclose(
        coarse, savgol_filter(centres, 11, 3, 2, axis=0)[100:-100], atol=1e-9
    )
