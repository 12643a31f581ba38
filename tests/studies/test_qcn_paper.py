import numpy as np
import pytest
import qutip

from photonic_qcn.models.qcn import QCNClassifier
from photonic_qcn.models.qcn_hamiltonian import fit_effects
from photonic_qcn.studies.qcn_localisation import dephased, localisation_task, participation_ratio
from photonic_qcn.studies.qcn_methods import paper_qcn, score_models, tuned_classical
from photonic_qcn.studies.qcn_overlap import overlap_effects, overlap_task
from tests.references import random_network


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


def test_the_conventions_of_dephasing_equal_qutips_steady_states(rng):
    network = random_network((2, 3, 2), rng)
    state, rate = np.array([0.6, 0.8]), 9 * network.mean_hopping
    kets = [qutip.basis(8, site) for site in range(8)]  # the vacuum, then the sites
    ends = [(0.6 * kets[1] + 0.8 * kets[2]) @ kets[0].dag(), *(kets[0] @ k.dag() for k in kets[6:])]
    hamiltonian = qutip.Qobj(np.pad(network.hamiltonian, (1, 0)))
    network = network.replace(source_rate=1, drain_rate=1, loss=0)
    for convention, sites, factor in (
        ("paper's text", kets[1:], rate),
        ("authors' code", kets[3:6], np.sqrt(rate)),
        ("hidden sites", kets[3:6], rate),
    ):
        dissipator = sum(qutip.lindblad_dissipator(ket.proj()) for ket in sites)
        steady = qutip.steadystate(qutip.liouvillian(hamiltonian, ends) + factor * dissipator)
        currents = dephased(network, convention, 9).currents(state)[0]
        np.testing.assert_allclose(currents, steady.diag().real[6:], atol=1e-9)


@pytest.mark.parametrize("seed", [5, 7])  # unbounded, these reach hoppings in the thousands
def test_the_papers_method_stays_bounded(seed):
    task = localisation_task(30, seed, signed=False, permuted=False)
    network = paper_qcn(8, seed).fit(task.rows, task.labels).network_
    assert np.abs(network.hamiltonian).max() <= 10
