import numpy as np
import pytest

from photonic_qcn.models.qcn import QCNClassifier
from photonic_qcn.models.qcn_hamiltonian import fit_effects
from photonic_qcn.studies.qcn_localisation import localisation_task, participation_ratio
from photonic_qcn.studies.qcn_methods import score_models, tuned_classical
from photonic_qcn.studies.qcn_overlap import overlap_effects, overlap_task


@pytest.mark.parametrize(("n_classes", "n_hidden"), [(2, 4), (4, 5)])
def test_a_network_of_the_papers_size_ranks_overlaps_exactly(n_classes, n_hidden):
    task = overlap_task(n_classes, 20, seed=11)
    overlaps = (task.test_rows @ task.rows.T) ** 2
    means = [overlaps[:, task.labels == group].mean(axis=1) for group in range(n_classes)]
    assert np.array_equal(task.test_labels, np.argmax(means, axis=0))
    network = fit_effects(overlap_effects(task.rows, task.labels), n_hidden)
    assert min(task.scores(network.currents(task.test_rows).argmax(axis=1))) >= 0.99


def test_augmentation_only_permutes_the_training_states():
    plain, permuted = (localisation_task(10, 0, signed=False, permuted=p) for p in (False, True))
    assert np.array_equal(plain.test_rows, permuted.test_rows)
    assert np.array_equal(np.sort(permuted.rows), np.tile(np.sort(plain.rows), (60, 1)))
    for rows, labels in (permuted.rows, permuted.labels), (plain.test_rows, plain.test_labels):
        ratios = participation_ratio(rows)
        assert ratios[labels == 0].max() < 2 < 3 < ratios[labels == 1].min()


def test_a_qcn_sees_localisation_only_in_states_of_one_sign():
    def accuracy(signed):
        task = localisation_task(10, 11, signed=signed, permuted=True)
        models = {"qcn": QCNClassifier(encoding="raw", random_state=0)}
        scores = score_models(models | {"classical": tuned_classical(task, states=True)}, task)
        return scores["qcn"].accuracy, scores["classical"].accuracy

    assert min(accuracy(signed=False)) > 0.95
    qcn, classical = accuracy(signed=True)
    assert qcn < 0.7 < 0.85 < classical
