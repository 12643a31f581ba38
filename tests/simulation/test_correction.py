import numpy as np
from scipy.optimize import rosen, rosen_der

from photonic_qcn.simulation.correction import Corrector
from photonic_qcn.solver.optimise import minimise_each
from photonic_qcn.waveguides.coupling import CouplingModel
from photonic_qcn.waveguides.variation import DeviationSampler


def test_builds_that_are_corrected_together_each_keep_the_designs_labels(
    plain_iris_chip, flowers, rng
):
    chip = plain_iris_chip
    spread = chip.platform.process.variation.replace(mismatch_nm=8)
    builds, _ = DeviationSampler(chip.platform, spread, chip.slices).draw(12, rng)
    arrays = CouplingModel(chip.platform, builds).transfer_matrices(chip.slices, chip.input_guides)
    states, wanted = chip.encoding.encode(flowers), chip.class_powers(flowers).argmax(axis=1)

    def kept(array, inputs, readout):
        powers = np.abs(states @ (array @ inputs).T) ** 2 @ readout.T
        return np.mean(powers.argmax(axis=1) == wanted)

    inputs, readouts = Corrector(chip, None, 0.01, 0.003, rng).solve(arrays)
    assert np.mean([kept(array, chip.input_matrix, chip.readout) for array in arrays]) < 0.9
    assert min(map(kept, arrays, inputs, readouts)) > 0.975
    assert readouts.min() == 0


def test_a_build_that_is_as_designed_is_left_alone(plain_iris_chip, rng):
    chip = plain_iris_chip
    inputs, readouts = Corrector(chip, None, 0.01, 0.003, rng).solve(chip.input_columns[None])
    np.testing.assert_allclose(inputs[0], chip.input_matrix, atol=1e-12)
    np.testing.assert_allclose(readouts[0], chip.readout - chip.readout.min(axis=0))


def test_each_problem_of_a_batch_reaches_its_own_minimum(rng):
    shifts = rng.normal(size=(6, 3))

    def costs(points, problems):
        moved = (points - shifts[problems]).T
        return rosen(moved), rosen_der(moved).T

    found, values = minimise_each(costs, np.zeros((6, 3)), 500, ftol=1e-14)
    np.testing.assert_allclose(found, shifts + 1, atol=1e-5)
    assert values.max() < 1e-10
