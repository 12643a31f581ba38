"""The QCN paper's example I: which group of states does a state overlap most?"""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import log_loss

from photonic_qcn.models.network import Network
from photonic_qcn.models.qcn import QCNClassifier
from photonic_qcn.models.qcn_hamiltonian import fit_effects
from photonic_qcn.solver.arrays import Integers, Real, expectations
from photonic_qcn.studies import qcn_methods as methods
from photonic_qcn.studies.qcn_methods import Task, Trial
from photonic_qcn.studies.study import (
    BLUE,
    DEFAULT,
    GREY,
    PAPER,
    PUBLISHED,
    SERIES,
    Outcome,
    Plan,
    Study,
    draw_sweep,
    panels,
    with_legend,
)

_HIDDEN = {2: 4, 4: 5}  # by number of classes: the paper's 2-4-2 and 3-5-4
_SIZES = {2: (2, 20, 40), 4: (4, 20, 40)}
_METRICS = ("precision", "recall")
_VALIDATION_STATES = 1000
# (classes, training states): precision and recall.
_PUBLISHED = {
    PUBLISHED: {
        (2, 2): (1, 1),
        (2, 20): (0.9961, 0.9644),
        (2, 40): (0.96767, 0.9984),
        (4, 4): (0.9309, 0.9),
        (4, 20): (0.9116, 0.8888),
        (4, 40): (0.9383, 0.8646),
    },
    "published_network": {
        (2, 2): (1, 1),
        (4, 4): (0.5002, 0.2874),
        (4, 20): (0.6537, 0.6848),
        (4, 40): (0.91, 0.6533),
    },
}

_NOTES = f"""\
Means over seeds and classes, on 1,000 random states. Two classes: the groups are (cos x, sin x)
and (sin x, cos x), with x = 0.3 for one state each, else uniform from 0 to 1, and validation
amplitudes have one sign. Four classes: all states are uniform on the real sphere. The paper states
neither range. `default` fits the paper's size of network to the effects that the overlap rule
implies; so it knows the rule, and a classical program that knows it scores 1 as well. Every other
column, including `classifier` (`QCNClassifier` on raw states), sees only the states' group labels.
{methods.BASELINE_NOTES}"""
_BALANCE_NOTES = """\
Share of 1,000 validation states whose current balance has the sign of their overlap balance, for
the first seed. The paper gives a share only for two training states."""
_COST_NOTES = """\
Two classes, 40 training states, the first seed; each model's own cost at the end of training. The
paper plots the classical network's validation cost diverging, and gives no values."""


def overlap(plan: Plan) -> list[Outcome]:
    cases = [
        (n, size, seed) for n in _SIZES for size in _SIZES[n] for seed in methods.seeds_of(plan)
    ]
    keys = ("classes", "training_states")
    table, details = methods.summarised(plan.each(_trial, cases, "overlap"), keys, _METRICS)
    published = {
        column: {
            (*case, m): v
            for case, pair in values.items()
            for m, v in zip(_METRICS, pair, strict=True)
        }
        for column, values in _PUBLISHED.items()
    }
    table = methods.with_published(table, (*keys, "metric"), published)
    figure, axes = panels(2, 2, (4.2, 2.5), sharey=True)
    parts = table.groupby(["classes", "metric"])
    for axis, ((classes, metric), part) in zip(axes.flat, parts, strict=True):
        draw_sweep(axis, part, "training_states")
        axis.set(title=f"{classes} classes", ylabel=metric)
    title = "Overlap with two and four groups (figure 3a, table 1)"
    scores = Study("overlap", title, table, with_legend(figure, 2), _NOTES, details)
    return [scores, _balances(), _costs()]


def overlap_effects(states: Real, labels: Integers) -> Real:
    """(G, L, L) effects 1/G + ε(ρ_g − mean ρ), which rank groups exactly as mean overlap does.

    ε is half the largest that keeps them positive, which leaves a small network room to fit them.
    """
    projectors = _mean_projectors(states, labels)
    contrast = projectors - projectors.mean(axis=0)
    scale = 0.5 / np.abs(np.linalg.eigvalsh(contrast)).max()
    return (np.eye(states.shape[1]) + scale * contrast) / len(projectors)


def overlap_task(n_classes: int, size: int, seed: int) -> Task:
    """`size` training states in equal groups, and validation states labelled by mean overlap."""
    rng, labels = np.random.default_rng([n_classes, size, seed]), np.arange(size) % n_classes
    if n_classes == 2:
        x = np.full(2, 0.3) if size == 2 else rng.random(size)
        angles = np.where(labels, np.pi / 2 - x, x)
        states = np.c_[np.cos(angles), np.sin(angles)]
    else:
        states = methods.real_states(size, 3, rng, signed=True)
    tests = methods.real_states(_VALIDATION_STATES, states.shape[1], rng, signed=n_classes > 2)
    overlaps = expectations(_mean_projectors(states, labels), tests)
    return Task(states, labels, tests, overlaps.argmax(axis=1))


def _mean_projectors(states: Real, labels: Integers) -> Real:
    groups = [states[labels == label] for label in range(labels.max() + 1)]
    return np.array([group.T @ group / len(group) for group in groups])


def _exact_network(task: Task, seed: int) -> Network:
    effects = overlap_effects(task.rows, task.labels)
    return fit_effects(effects, _HIDDEN[len(effects)], tolerance=None, random_state=seed)


def _trial(n_classes: int, size: int, seed: int) -> Trial:
    task, n_hidden = overlap_task(n_classes, size, seed), _HIDDEN[n_classes]
    exits = _exact_network(task, seed).probabilities(task.test_rows).argmax(axis=1)
    classifier = QCNClassifier(encoding="raw", random_state=seed)
    return (
        {"classes": n_classes, "training_states": size, "seed": seed}
        | methods.score_models({PAPER: methods.paper_qcn(n_hidden, seed)}, task)
        | {DEFAULT: task.scores(exits)}
        | methods.score_models({"classifier": classifier}, task)
        | methods.score_baselines(task, n_hidden, seed)
    )


def _balance(pairs: Real) -> Real:
    return (pairs[:, 0] - pairs[:, 1]) / pairs.sum(axis=1)


def _balances() -> Study:
    figure, axes = panels(1, 2)
    lines = []
    for axis, size in zip(axes.flat, (2, 40), strict=True):
        task = overlap_task(2, size, 0)
        overlaps = _balance(expectations(_mean_projectors(task.rows, task.labels), task.test_rows))
        paper = methods.paper_qcn(_HIDDEN[2], 0).fit(task.rows, task.labels).network_
        line = {"training_states": size, PUBLISHED: 1 if size == 2 else np.nan}
        for column, network in (PAPER, paper), (DEFAULT, _exact_network(task, 0)):
            currents = _balance(network.currents(task.test_rows))
            label, colour, _ = SERIES[column]
            axis.plot(overlaps, currents, ".", ms=2, color=colour, label=label)
            line[column] = float(np.mean(overlaps * currents > 0))
        axis.axhline(0, color=GREY, lw=0.5)
        axis.axvline(0, color=GREY, lw=0.5)
        axis.set(
            title=f"{size} training states", xlabel="overlap balance", ylabel="current balance"
        )
        lines.append(line)
    title = "Current balance against overlap balance (figure 2)"
    return Study("balance", title, pd.DataFrame(lines), with_legend(figure), _BALANCE_NOTES)


def _costs() -> Study:
    task, lines = overlap_task(2, 40, 0), []
    sets = {"training": (task.rows, task.labels), "validation": (task.test_rows, task.test_labels)}
    models = {
        PAPER: methods.paper_qcn(_HIDDEN[2], 0),
        DEFAULT: QCNClassifier(encoding="raw", random_state=0),
    }
    # With one seed, a fit that stops early is the start of a longer one.
    for (column, model), steps in product(models.items(), (1, 3, 10, 30, 100, 300)):
        model.set_params(max_iter=steps, tol=0).fit(task.rows, task.labels)
        for name, (rows, labels) in sets.items():
            if column == PAPER:
                residuals = model.network_.currents(rows) - np.eye(2)[labels]
                cost = np.square(residuals).sum(axis=1).mean()
            else:
                cost = log_loss(labels, model.predict_proba(rows))
            lines.append((column, name, steps, cost))
    network = methods.paper_network(_HIDDEN[2], len(task.rows), 0)
    for epoch in range(1, network.max_iter + 1):
        network.partial_fit(task.rows, task.labels, classes=[0, 1])
        if epoch in (1, 3) or epoch % 10 == 0:
            lines += [
                ("paper_network", name, epoch, log_loss(labels, network.predict_proba(rows)))
                for name, (rows, labels) in sets.items()
            ]
    curves = pd.DataFrame(lines, columns=["method", "states", "iteration", "cost"])
    table = curves.pivot_table("cost", "states", "method", "last", sort=False).reset_index()
    table.insert(1, PUBLISHED, np.nan)
    title = "Cost during training (figure 3b)"
    return Study("cost", title, table, _cost_figure(curves), _COST_NOTES, curves)


def _cost_figure(curves: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 3, (3.3, 2.7))
    for axis, (method, part) in zip(axes.flat, curves.groupby("method", sort=False), strict=True):
        for (name, curve), style in zip(part.groupby("states"), ("-", "--"), strict=True):
            axis.semilogx(curve.iteration, curve.cost, style, color=BLUE, label=name)
        axis.set_title(SERIES[method][0], size=10)
        axis.set(xlabel="iteration", ylabel="squared error" if method == PAPER else "cross-entropy")
    return with_legend(figure)
