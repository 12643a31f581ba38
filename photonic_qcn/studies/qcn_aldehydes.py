"""The QCN paper's chemistry example: which catalyst deuterates an aromatic aldehyde?"""

from dataclasses import replace
from itertools import product

import numpy as np
from sklearn.model_selection import train_test_split

from photonic_qcn.models.encoding import fit_encoding
from photonic_qcn.models.qcn import QCNClassifier
from photonic_qcn.studies import qcn_methods as methods
from photonic_qcn.studies.data import ALDEHYDES, Source, find_source
from photonic_qcn.studies.qcn_methods import Task, Trial
from photonic_qcn.studies.study import (
    DEFAULT,
    PAPER,
    PUBLISHED,
    Outcome,
    Plan,
    Skipped,
    Study,
    draw_sweep,
    panels,
    with_legend,
)

_BEST_HIDDEN, _BEST_ROWS, _PUBLISHED_ACCURACY = 7, 10, 0.86  # the paper's best point
_LEAST_HELD_OUT = 10  # on fewer rows an accuracy says nothing

_NOTES = """\
Mean accuracy over random stratified training sets, on all the other rows; the bars are standard
deviations. This table has {rows} rows and {features} descriptors, and the paper's has 60 and 10, so
they are not the same experiment. Always naming the commonest class scores {commonest:.2f}. """


def aldehydes(plan: Plan) -> list[Outcome]:
    source = find_source(ALDEHYDES, plan)
    if isinstance(source, Skipped):
        return [replace(source, name="aldehydes")]
    hidden = (3, 7) if plan.quick else (3, 5, 7, 9, 12)
    sizes = (10, 40) if plan.quick else (5, 10, 20, 30, 40, 50)
    points = {(n_hidden, _BEST_ROWS) for n_hidden in hidden}
    points |= {(_BEST_HIDDEN, size) for size in sizes if size + _LEAST_HELD_OUT <= len(source.rows)}
    cases = [
        (source, *point, seed) for point, seed in product(sorted(points), methods.seeds_of(plan))
    ]
    keys = ["hidden_sites", "training_rows"]
    table, details = methods.summarised(plan.each(_trial, cases, "aldehydes"), keys, ["accuracy"])
    published = {PUBLISHED: {(_BEST_HIDDEN, _BEST_ROWS): _PUBLISHED_ACCURACY}}
    table = methods.with_published(table, keys, published)

    sigmas = details.drop(columns=["metric", "seed"]).groupby(keys).std().add_suffix("_std")
    drawn = table.join(sigmas, on=keys)
    figure, ((left, right),) = panels(1, 2, (4.2, 3.1), sharey=True)
    draw_sweep(left, drawn[drawn.training_rows == _BEST_ROWS], "hidden_sites")
    draw_sweep(right, drawn[drawn.hidden_sites == _BEST_HIDDEN], "training_rows")
    left.set(title=f"{_BEST_ROWS} training rows", ylabel="accuracy")
    right.set(title=f"{_BEST_HIDDEN} hidden sites")
    count, width = source.rows.shape
    notes = _NOTES.format(
        rows=count, features=width, commonest=np.bincount(source.labels).max() / count
    )
    figure, notes = with_legend(figure), notes + methods.BASELINE_NOTES
    return [Study("aldehydes", "Aldehydes (figure 6)", table, figure, notes, details)]


def _trial(source: Source, n_hidden: int, size: int, seed: int) -> Trial:
    rows, tests, labels, test_labels = train_test_split(
        source.rows, source.labels, train_size=size, stratify=source.labels, random_state=seed
    )
    task = Task(rows, labels, tests, test_labels)
    networks = {
        PAPER: methods.paper_qcn(n_hidden, seed, "paper"),
        DEFAULT: QCNClassifier(n_hidden, random_state=seed),
    }
    # The paper's classical network gets the states that its QCN gets.
    encode = fit_encoding("paper", rows, labels, None).encode
    encoded = replace(task, rows=encode(rows).real, test_rows=encode(tests).real)
    network = methods.paper_network(n_hidden, size, seed)
    return (
        {"hidden_sites": n_hidden, "training_rows": size, "seed": seed}
        | methods.score_models(networks, task)
        | methods.score_models({"paper_network": network}, encoded)
        | methods.score_models({"classical": methods.tuned_classical(task, states=False)}, task)
    )
