"""The QCN paper's example II: is a state localised or extended? And how does dephasing tell?"""

from itertools import product

import numpy as np
import pandas as pd

from photonic_qcn.models.network import Network
from photonic_qcn.models.qcn import QCNClassifier
from photonic_qcn.solver.arrays import Integers, Real
from photonic_qcn.studies import qcn_methods as methods
from photonic_qcn.studies.qcn_methods import Task, Trial
from photonic_qcn.studies.study import (
    CLASS_COLOURS,
    DEFAULT,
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

# The paper's network, and its limits on the inverse participation ratio.
_SITES, _HIDDEN = 5, 8
_LOCALISED_BELOW, _EXTENDED_ABOVE = 2, 3
_VALIDATION_STATES, _AUGMENTED_ROWS = 1000, 600
_METRICS = ("precision", "recall")
_PUBLISHED = {
    ("one sign", "none", 10, "precision"): 0.9409,
    ("one sign", "none", 10, "recall"): 0.9330,
}

_NOTES = f"""\
Means over seeds and classes, on 1,000 states of five sites, half with an inverse participation
ratio below 2 and half above 3. The paper does not say whether amplitudes have one sign; its figures
are set beside that case, since no quadratic form can tell randomly signed states apart.
`permuted` augments the training states to {_AUGMENTED_ROWS} rows by shuffling their sites, for
every column alike. {methods.BASELINE_NOTES}"""
_CURRENT_NOTES = """\
Ten training states of one sign, the first seed: the inverse participation ratio that best divides
the states sent to each exit, among 1,000 of every ratio. `default` trains on permuted copies.
The published value is the one in the paper's text."""
_HIDDEN_SITES, _TEXT, _CODE = "hidden sites", "paper's text", "authors' code"
_DEPHASING_NOTES = f"""\
30 training states of one sign. The rate Γ is in units of the trained network's mean hopping t.
`{_TEXT}` dephases every site at Γt. `{_CODE}` dephases the hidden sites, and multiplies their
dissipator by the square root of its argument, so the rate is √(Γt) drain rates. `{_HIDDEN_SITES}`
is this project's default: those sites at Γt. `retrained` is the default trained under the rate,
which it can be on hidden sites only. The paper gives a plot and no values: precision rises, and
recall falls well down near a rate of 100. Classical columns do not depend on the rate."""


def localisation(plan: Plan) -> list[Outcome]:
    sizes = {
        False: (10, 30) if plan.quick else (10, 20, 30, 60),
        True: (10,) if plan.quick else (10, 60),
    }
    cases = [
        (signed, permuted, size, seed)
        for signed, permuted in product((False, True), repeat=2)
        for size, seed in product(sizes[signed], methods.seeds_of(plan))
    ]
    keys = ("amplitudes", "augmentation", "training_states")
    table, details = methods.summarised(plan.each(_trial, cases, "localisation"), keys, _METRICS)
    table = methods.with_published(table, (*keys, "metric"), {PUBLISHED: _PUBLISHED})
    figure, axes = panels(2, 4, (2.7, 2.4), sharey=True)
    parts = table.groupby(["metric", "amplitudes", "augmentation"])
    for axis, ((metric, amplitudes, augmentation), part) in zip(axes.flat, parts, strict=True):
        draw_sweep(axis, part, "training_states")
        axis.set(
            title=amplitudes + (", permuted" if augmentation == "permuted" else ""), ylabel=metric
        )
    title = "Localisation (figure 4b)"
    return [Study("localisation", title, table, with_legend(figure), _NOTES, details), _currents()]


def dephasing(plan: Plan) -> list[Outcome]:
    rates = (0, 1, 100) if plan.quick else (0, 0.1, 1, 10, 100, 1000)
    cases = [(p, rates, seed) for p, seed in product((False, True), methods.seeds_of(plan))]
    trials = [trial for sweep in plan.each(_dephased_trials, cases, "dephasing") for trial in sweep]
    keys = ("augmentation", "convention", "dephasing_rate")
    table, details = methods.summarised(trials, keys, _METRICS)
    table = methods.with_published(table, keys, {PUBLISHED: {}})
    figure, axes = panels(2, 3, (3.2, 2.5), sharey=True)
    plain = table[table.augmentation == "none"]
    for axis, (metric, convention) in zip(
        axes.flat, product(_METRICS, (_TEXT, _CODE, _HIDDEN_SITES)), strict=True
    ):
        part = plain[(plain.metric == metric) & (plain.convention == convention)]
        draw_sweep(axis, part, "dephasing_rate")
        axis.set_xscale("symlog", linthresh=0.1)
        axis.set(title=convention, ylabel=metric, xlim=(-0.02, 1.5 * rates[-1]))
        axis.set_xlabel("dephasing rate (mean hoppings)")
    figure = with_legend(figure)
    return [Study("dephasing", "Dephasing (figure 5)", table, figure, _DEPHASING_NOTES, details)]


def participation_ratio(states: Real) -> Real:
    """The paper's IPR of unit states: 1 on one site, L when spread over all."""
    return 1 / (states**4).sum(axis=1)


def localisation_task(size: int, seed: int, *, signed: bool, permuted: bool) -> Task:
    """Class 0 is localised and class 1 extended."""
    rng = np.random.default_rng([size, seed])
    states, labels = _labelled_states(size, rng, signed)
    tests = _labelled_states(_VALIDATION_STATES, rng, signed)
    copies = max(1, _AUGMENTED_ROWS // size) if permuted else 1
    shuffled = rng.permuted(np.tile(states, (copies - 1, 1)), axis=1)
    return Task(np.r_[states, shuffled], np.tile(labels, copies), *tests, copies)


def _labelled_states(count: int, rng: np.random.Generator, signed: bool) -> tuple[Real, Integers]:
    labels, states = np.arange(count) % 2, np.empty((count, _SITES))
    missing = np.arange(count)
    while len(missing):
        states[missing] = methods.real_states(len(missing), _SITES, rng, signed=signed)
        ratios = participation_ratio(states[missing])
        is_wrong = np.where(labels[missing], ratios <= _EXTENDED_ABOVE, ratios >= _LOCALISED_BELOW)
        missing = missing[is_wrong]
    return states, labels


def _networks(seed: int) -> dict[str, QCNClassifier]:
    default = QCNClassifier(encoding="raw", random_state=seed)
    return {PAPER: methods.paper_qcn(_HIDDEN, seed), DEFAULT: default}


def _trial(signed: bool, permuted: bool, size: int, seed: int) -> Trial:
    task = localisation_task(size, seed, signed=signed, permuted=permuted)
    return (
        {"amplitudes": "signed" if signed else "one sign", "training_states": size, "seed": seed}
        | {"augmentation": "permuted" if permuted else "none"}
        | methods.score_models(_networks(seed), task)
        | methods.score_baselines(task, _HIDDEN, seed)
    )


def _dephased_trials(permuted: bool, rates: tuple[float, ...], seed: int) -> list[Trial]:
    task = localisation_task(30, seed, signed=False, permuted=permuted)
    trials: list[Trial] = []
    networks = {name: m.fit(task.rows, task.labels).network_ for name, m in _networks(seed).items()}
    baselines = methods.score_baselines(task, _HIDDEN, seed)
    for convention, rate in product((_TEXT, _CODE, _HIDDEN_SITES), rates):
        trial: dict[str, object] = {"convention": convention, "dephasing_rate": rate, "seed": seed}
        trial["augmentation"] = "permuted" if permuted else "none"
        for name, network in networks.items():
            powers = dephased(network, convention, rate).probabilities(task.test_rows)
            trial[name] = task.scores(powers.argmax(axis=1))
        if convention == _HIDDEN_SITES:
            retrained = _networks(seed)[DEFAULT]
            retrained.set_params(dephasing=rate * networks[DEFAULT].mean_hopping)
            trial |= methods.score_models({"retrained": retrained}, task)
        trials.append(trial | baselines)
    return trials


def dephased(network: Network, convention: str, hoppings: float) -> Network:
    """A network at unit drain rate, under a rate in mean hoppings as one convention reads it."""
    rate = hoppings * network.mean_hopping
    if convention == _TEXT:
        return network.replace(dephasing=np.full(len(network.hamiltonian), rate))
    return network.replace(dephasing=np.sqrt(rate) if convention == _CODE else rate)


def _currents() -> Study:
    figure, axes = panels(1, 2)
    states = methods.real_states(_VALIDATION_STATES, _SITES, np.random.default_rng(0), signed=False)
    states = states[participation_ratio(states).argsort()]
    ratios, line = participation_ratio(states), {"quantity": "dividing ratio", PUBLISHED: 3.0}
    for axis, (name, model) in zip(axes.flat, _networks(0).items(), strict=True):
        task = localisation_task(10, 0, signed=False, permuted=name == DEFAULT)
        currents = model.fit(task.rows, task.labels).network_.currents(states)
        line[name] = ratios[np.cumsum(np.sign(currents[:, 0] - currents[:, 1])).argmax()]
        for index, kind in enumerate(("localised", "extended")):
            label, colour = f"exit for {kind} states", CLASS_COLOURS[index]
            axis.plot(ratios, currents[:, index], ".", ms=2, color=colour, label=label)
        axis.set(title=SERIES[name][0], xlabel="inverse participation ratio", ylabel="current")
    title = "Currents against localisation (figure 4a)"
    return Study("currents", title, pd.DataFrame([line]), with_legend(figure), _CURRENT_NOTES)
