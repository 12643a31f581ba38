import numpy as np
import pytest
from scipy.linalg import expm

from photonic_qcn.solver.propagation import (
    evolve_columns,
    evolve_densities,
    propagators,
    trajectory,
)
from photonic_qcn.solver.split_step import Bands, evolve_banded


def random_bands(rng, slices, sites, scale=1.0):
    shape = (1, slices, 3, sites)
    couplings = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return Bands(scale * rng.normal(size=(1, slices, sites)), scale * couplings)


@pytest.mark.parametrize("sites", [2, 3, 9])
def test_sections_that_do_not_commute_compose_as_out_by_in(rng, sites):
    bands = random_bands(rng, 2, sites)
    first, second = (expm(-0.7j * matrix) for matrix in bands.dense()[0])
    assert not np.allclose(second @ first, first @ second, atol=0.01)
    assert not np.allclose(second @ first, (second @ first).T, atol=0.01)
    exact = evolve_columns(bands.part(0, slice(None)), 0.7, np.eye(sites))
    np.testing.assert_allclose(exact, second @ first, atol=1e-12)
    rows = trajectory(propagators(bands.dense()[0], 0.7), np.eye(sites))[-1]
    np.testing.assert_allclose(rows.T, second @ first, atol=1e-12)


def test_the_split_step_solver_converges_at_second_order(rng):
    one, errors = random_bands(rng, 1, 6, 0.3), []
    for count in (20, 40):
        repeated = Bands(*(np.repeat(band, count, axis=1) for band in one))
        evolved = evolve_banded(repeated, 1 / count, np.eye(6))[0]
        errors.append(np.abs(evolved - expm(-1j * one.dense()[0, 0])).max())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("n_columns", [1, 5, 16, 17, 40])
def test_the_split_step_solver_evolves_any_number_of_columns(rng, n_columns):
    bands = random_bands(rng, 6, 5, 0.02)
    columns = rng.normal(size=(5, n_columns)) + 1j * rng.normal(size=(5, n_columns))
    exact = evolve_columns(bands.part(0, slice(None)), 0.7, np.eye(5)) @ columns
    np.testing.assert_allclose(evolve_banded(bands, 0.7, columns)[0], exact, atol=5e-3)
    assert np.abs(exact - columns).max() > 0.05


def test_dephasing_alone_fades_coherences_exponentially(rng):
    still = random_bands(rng, 4, 3, 0.0).part(0, slice(None))
    evolved = evolve_densities(still, 0.5, 1.5, np.ones((1, 3, 3)))[0]
    np.testing.assert_allclose(evolved, np.where(np.eye(3), 1, np.exp(-3)), atol=1e-13)
