"""Drawn gratings against a 2-D field solve, and that solve against known answers."""

from dataclasses import replace

import gdstk
import numpy as np
import pytest
from scipy.optimize import brentq

from photonic_qcn.layout.cells.fibre_couplers import edge_coupler, grating_coupler, imported_coupler
from photonic_qcn.layout.conventions import PDK
from photonic_qcn.layout.gratings import NoGrating, design_grating, why_no_grating
from photonic_qcn.waveguides.platform import load_platform
from photonic_qcn.waveguides.process import Material
from tests.layout.grating_field import Wafer, solve

NITRIDE = Wafer(1.55, 0.3, 1.996, buried=3, cover=2)
SILICON = Wafer(1.55, 0.22, 3.476, buried=2, cover=2.2)


def even_walls(period, trench, count):
    return (period * np.arange(count)[:, None] + [0, trench]).ravel()


def drawn_field(pdk, wafer):
    """The field of the polygons along the axis, and the aiming point on the same scale."""
    coupler = grating_coupler(pdk)
    x = np.arange(0.0005, coupler.length_um, 0.001)[round(900 * pdk.grating.taper_um) :]
    points = np.c_[-x, 0 * x]

    def covered(name):
        layer = pdk.layers.get(name)
        polygons = [p for p in coupler.cell.polygons if (p.layer, p.datatype) == layer]
        return np.array(gdstk.inside(points, polygons))

    solid = covered("waveguide") & ~covered("etch")
    walls = x[1:][np.diff(solid)] - 0.0005
    return coupler, solve(wafer, walls[: len(walls) // 2 * 2], order=5)


def pdk_on(wafer, foundry="", least_um=0.07, **grating):
    """A PDK for another stack. Gratings need no tables, so the platform keeps nitride's."""
    platform = load_platform("sin300")
    process = platform.process.replace(
        foundry=foundry,
        wavelength_um=wafer.wavelength,
        wavelength_range_um=(wafer.wavelength - 0.02, wafer.wavelength + 0.02),
        thickness_um=wafer.thickness,
        slab_um=wafer.slab,
        core=Material(index=wafer.n_core),
        cladding=Material(index=wafer.n_lower),
        upper_cladding=Material(index=wafer.n_upper),
        rules=platform.process.rules.replace(min_width_um=least_um, min_space_um=least_um),
    )
    return PDK.of(platform.model_copy(update={"process": process}), {"grating": grating})


def test_the_solve_gives_a_shallow_gratings_radiation_as_first_order_theory_does():
    """A thin layer of trenches on a weak guide is a sheet of sources in a nearly uniform medium."""
    wafer, depth, period, count = Wafer(1.55, 0.3, 1.6), 0.01, 1.2, 20
    k, half = 2 * np.pi / wafer.wavelength, wafer.thickness / 2

    def wavenumbers(n):
        return k * np.sqrt(wafer.n_core**2 - n**2), k * np.sqrt(n**2 - wafer.n_lower**2)

    def mismatch(n):
        inside, outside = wavenumbers(n)
        return inside * np.tan(inside * half) - outside

    n_eff = brentq(mismatch, wafer.n_lower, wafer.n_core)
    inside, outside = wavenumbers(n_eff)
    at_sheet = np.cos(inside * (half - depth / 2)) ** 2 / (half + 1 / outside) / (k * n_eff)
    source = k**2 * (wafer.n_core**2 - wafer.n_upper**2) * depth / np.pi
    along = k * n_eff - 2 * np.pi / period
    up, across = (np.sqrt((k * n) ** 2 - along**2) for n in (wafer.n_upper, wafer.n_core))
    # The film reflects a little of what the sheet sends down.
    face, round_trip = (up - across) / (up + across), np.exp(2j * across * wafer.thickness)
    film = face * (1 - round_trip) / (1 - face**2 * round_trip)
    upward = at_sheet * (source * abs(1 + film)) ** 2 / (4 * up) * period * count

    field = solve(replace(wafer, slab=0.29), even_walls(period, period / 2, count), order=10)
    assert field.n_eff == pytest.approx(n_eff, abs=1e-4)
    # A Gaussian of waist w takes √(2π)·w / L of an even beam of length L.
    waist = 5.2 * k * wafer.n_upper / up
    expected = upward * np.sqrt(2 * np.pi) * waist / (period * count)
    found_db = field.coupling_db(np.degrees(np.arcsin(along / k)), at=period * count / 2)
    assert found_db == pytest.approx(10 * np.log10(expected), abs=0.2)


@pytest.mark.parametrize(("wavelength", "published_db"), [(1.52, -8.1), (1.55, -5.7), (1.59, -4.7)])
def test_the_solve_gives_the_s_parameters_of_cornerstones_library(wavelength, published_db):
    field = solve(replace(NITRIDE, wavelength=wavelength), even_walls(1.32, 0.66, 22), order=5)
    assert field.coupling_db(20) == pytest.approx(published_db, abs=0.6)


@pytest.mark.parametrize(("name", "wafer"), [("sin300", NITRIDE), ("soi220", SILICON)])
def test_a_built_in_grating_couples_at_its_stated_angle_and_spot(name, wafer):
    coupler, field = drawn_field(PDK.of(load_platform(name)), wafer)
    as_stated = field.coupling_db(coupler.angle_deg, at=-coupler.fibre_um.real)
    assert as_stated > field.best()[0] - 0.5
    assert as_stated > -coupler.loss_db
    assert field.reflected < 0.02


@pytest.mark.parametrize(
    ("wafer", "least_um"),
    [
        (Wafer(1.55, 0.22, 3.476, n_upper=1), 0.07),
        (Wafer(1.55, 0.25, 3.476), 0.18),
        (Wafer(1.55, 0.22, 3.476, slab=0.15), 0.1),
        (Wafer(1.31, 0.35, 2.0), 0.25),
        (Wafer(0.81, 0.2, 2.02), 0.15),
        (Wafer(1.55, 0.6, 2.14, n_upper=1, slab=0.3), 0.2),
    ],
)
def test_a_users_stack_gets_a_grating_that_couples_at_its_stated_angle(wafer, least_um):
    coupler, field = drawn_field(pdk_on(wafer, "cornerstone", least_um, taper_um=30), wafer)
    as_stated = field.coupling_db(coupler.angle_deg, at=-coupler.fibre_um.real)
    assert as_stated > max(field.best()[0] - 1, -10)


@pytest.mark.parametrize("change", [{"period_um": 1.2}, {"angle_deg": 10}, {"fill": 0.6}])
def test_a_recipes_own_grating_is_given_its_own_angle(change):
    coupler, field = drawn_field(PDK.of(load_platform("sin300"), {"grating": change}), NITRIDE)
    assert coupler.angle_deg == pytest.approx(field.best()[1], abs=1.5)
    assert coupler.loss_basis == "estimate"


def test_the_foundrys_grating_is_kept_for_either_of_its_published_indices():
    for index in (1.996, 2.0626):
        design = design_grating(pdk_on(replace(NITRIDE, n_core=index), "cornerstone"))
        assert (design.period_um, design.angle_deg, design.loss_db) == (1.32, 20, 11.5)


@pytest.mark.parametrize(
    ("pdk", "reason"),
    [
        (pdk_on(Wafer(0.81, 4, 1.4581, 1.4531, 1.4531)), "index by only"),
        (pdk_on(Wafer(0.81, 0.2, 2.02), least_um=0.4), "least width is 0.4"),
        (pdk_on(NITRIDE, period_um=0.5), "to no fibre"),
    ],
)
def test_a_stack_with_no_workable_grating_says_why(pdk, reason):
    assert reason in why_no_grating(pdk)
    with pytest.raises(NoGrating, match="use edge couplers"):
        grating_coupler(pdk)


def test_an_imported_grating_has_its_foundrys_figures_or_no_angle(tmp_path):
    pdk, library = PDK.of(load_platform("soi220")), gdstk.Library()
    for name in ("GC_TE_1550_8degOxide_BB", "mine"):
        library.new_cell(name).add(gdstk.Polygon([0.25j, -0.25j, -30 - 6j, -30 + 6j], 1))
    library.write_gds(path := tmp_path / "pdk.gds")
    known, other = (imported_coupler(pdk, path, c.name, at_edge=False) for c in library.cells)
    assert (known.angle_deg, known.loss_db) == (11.6, 4.1)
    assert (other.angle_deg, other.loss_basis) == (None, "estimate")


@pytest.mark.parametrize(
    ("wafer", "tip_um"),
    [
        (NITRIDE, 0.18),
        (replace(NITRIDE, slab=0.1), 1.2),
        (replace(NITRIDE, n_upper=1), 1.2),
        (replace(NITRIDE, n_core=1.45), 1.2),
    ],
)
def test_an_edge_coupler_narrows_only_where_its_tip_would_guide(wafer, tip_um):
    (points,) = (polygon.points for polygon in edge_coupler(pdk_on(wafer)).cell.polygons)
    assert 2 * np.abs(points[:, 1]).min() == pytest.approx(tip_um, abs=0.003)
