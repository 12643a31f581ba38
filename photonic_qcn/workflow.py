"""The whole job in one call."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.lazy import np
from photonic_qcn.loading import Estimator, SavedModel

if TYPE_CHECKING:
    from numpy.typing import NDArray

TEST_SHARE = 0.25  # as in scikit-learn's train_test_split
# What `run` writes beside the die, and the command that may write each again.
OWN_FILES = {
    "model.json": "train",
    "chip.json": "design",
    "report.html": "run",
    "held_out.csv": "run",
}
_RANDOM_STATES = 1000  # on which a network's chip is judged, if no states are given


def given(**options: object) -> dict[str, Any]:
    """The options that are not None, so that the others keep the callee's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def fit_and_validate(
    model: Estimator, table: pq.Dataset, test_share: float, folds: int | None, seed: int
) -> tuple[pq.Dataset, pq.Dataset | None, lazy.Validation | None]:
    """Fit `model` in place. Returns its training rows, any held-out rows, and its validation."""
    split = table.split(test_share, np.random.default_rng(seed)) if test_share else None
    training, held_out = split or (table, None)
    start_s = time.thread_time()
    model.fit(training.frame(), training.required_labels())
    fit_s = time.thread_time() - start_s
    validation = lazy.validate(model, table, split, fit_s=fit_s, folds=folds, seed=seed)
    return training, held_out, validation


@dataclass(frozen=True, kw_only=True)
class _JudgedDie:
    """What every run makes: a chip, its die, and how they did on some rows."""

    chip: pq.Chip
    export: lazy.Export
    study: lazy.Tolerance
    agreement: float
    folder: Path

    def _die_facts(self) -> list[tuple[str, str]]:
        array = self.chip.describe()
        if self.chip.match.tuned_for_yield:
            array += ", tuned for yield"
        if self.chip.match.matched == "sites":
            array += ", one guide per site"
        read_back = f"no violations; {self.export.describe()}"
        return [("Array", array), *self.export.facts()[:1], ("GDS read back", read_back)]


@dataclass(frozen=True, kw_only=True)
class RunResult(_JudgedDie):
    """What `run` made. Every share but the validation's is of the held-out rows.

    Attributes:
        model: The fitted estimator.
        chip: Its chip.
        training, held_out: The two parts of the table.
        export: The die, as read back from its file.
        study: The yield under fabrication error, after calibration and as built.
        validation: The cross-validated accuracy of such a model, beside logistic regression.
        model_accuracy: Of the model's labels.
        assessment: Of the labels that the polygons read back from the GDS give.
        agreement: How often those polygons give the model's label.
        folder: Where the files are.
    """

    model: Estimator
    training: pq.Dataset
    held_out: pq.Dataset
    validation: lazy.Validation | None
    model_accuracy: float
    assessment: lazy.Assessment

    @property
    def chip_accuracy(self) -> float:
        return self.assessment.accuracy

    def facts(self) -> list[tuple[str, str]]:
        """The headline results, in words."""
        accuracy = _accuracies(self.model_accuracy, self.chip_accuracy)
        agreement = f"on {self.agreement:.1%} of the {len(self.held_out.rows)} held-out rows"
        return [
            ("Table", self.training.describe()),
            ("Inputs", lazy.describe_inputs(self.model.encoding_)),
            *self._die_facts(),
            *(self.validation.facts() if self.validation else ()),
            ("Held-out accuracy", accuracy),
            ("Same label", agreement),
            *self.assessment.facts(),
            *self.study.yield_facts(),
        ]


@dataclass(frozen=True, kw_only=True)
class NetworkRunResult(_JudgedDie):
    """What `run_network` made.

    Attributes:
        states: Those that it was scored on: the given ones, or else random ones.
        model_accuracy, chip_accuracy: Of the network, and of the polygons read back from the GDS.
            None if the states have no labels.
        agreement: How often those polygons give the network's label.
    """

    network: pq.Network
    states: pq.Dataset
    model_accuracy: float | None
    chip_accuracy: float | None

    def facts(self) -> list[tuple[str, str]]:
        """The headline results, in words."""
        facts = self._die_facts()
        facts.append(("Scored on", f"{len(self.states.rows)} states ({self.states.name})"))
        if self.model_accuracy is not None and self.chip_accuracy is not None:
            facts.append(("Accuracy", _accuracies(self.model_accuracy, self.chip_accuracy)))
        return [*facts, ("Same label", f"on {self.agreement:.1%}"), *self.study.yield_facts()]


def _accuracies(of_model: float, of_chip: float) -> str:
    return f"network {of_model:.1%}, drawn chip {of_chip:.1%} (simulated)"


def run(
    data: pq.Dataset | PathLike,
    out: PathLike,
    *,
    label: str | None = None,
    model: Estimator | None = None,
    test_share: float = TEST_SHARE,
    folds: int | None = None,
    platform: pq.Platform | PathLike | None = None,
    method: Literal["effects", "direct"] | None = None,
    for_yield: bool | None = None,
    variation: pq.Variation | None = None,
    max_guides: int | None = None,
    max_length_um: float | None = None,
    die: Mapping[str, Any] | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> RunResult:
    """Train, design, draw and verify; write model.json, chip.json, chip.gds and report.html.

    The held-out rows go to held_out.csv. The files appear together, and only if every stage
    succeeds.

    Args:
        data: A table's file, the name of a built-in table, or a `Dataset` with rows (S, F).
        out: The folder to write to.
        label: The column that holds the classes.
        model: An unfitted estimator; by default a `QCNClassifier`.
        test_share: Share of the rows held out from training and design.
        folds: Of the cross-validation, or 0 for none. By default five, unless the table is large
            or the model slow.
        platform, method, for_yield, max_guides, max_length_um: As for `design`, whose default
            holds where one is None. A lattice is also trained for that platform and variation.
        variation: The fabrication error to tune for and report on, if not the platform's.
        die: Options for `export_chip`, such as {"inputs": "facet"}.
        seed: Seed of the split, the default model and the design.
        overwrite: Replace edited files too, and a chip that has been measured or calibrated.

    Returns:
        The `.model` and its `.chip`, their `.model_accuracy` and `.chip_accuracy` on the held-out
        rows, and the yield `.study`.

    Example:
        >>> result = pq.run("iris", "out", for_yield=False, die={"inputs": "facet"})
        >>> result.chip_accuracy > 0.9, (result.folder / "chip.gds").is_file()
        (True, True)
    """
    out = Path(out)
    outputs = _outputs(out, overwrite)
    fitted = pq.QCNClassifier(random_state=seed) if model is None else deepcopy(model)
    if isinstance(fitted, pq.LatticeClassifier):
        platform = pq.load_platform(platform or fitted.platform)
        process = platform.process.replace(**given(variation=variation))
        fitted.set_params(platform=platform.replace(process=process))
    elif platform:
        platform = pq.load_platform(platform)  # a bad one is refused before training
    dataset = data if isinstance(data, pq.Dataset) else pq.load_dataset(data, label)
    training, held_out, validation = fit_and_validate(fitted, dataset, test_share, folds, seed)
    if held_out is None:
        raise ValueError("the held-out share must lie between 0 and 1, got 0")
    options = given(
        method=method, for_yield=for_yield, max_guides=max_guides, max_length_um=max_length_um
    )
    chip = pq.design(
        fitted, platform, X=training.rows, variation=variation, random_state=seed, **options
    )

    with _written(outputs, out, fitted, chip, die) as files:
        truth, by_model = held_out.required_labels(), fitted.predict(held_out.rows)
        remedy = "give more rows, or train and then design without X="
        judged, by_chip = _judged(files, held_out, by_model, variation, seed, remedy)
        result = RunResult(
            **vars(judged),
            model=fitted,
            training=training,
            held_out=held_out,
            validation=validation,
            model_accuracy=float(np.mean(by_model == truth)),
            assessment=lazy.assess(by_chip, held_out, training),
        )
        caption = f"The {len(truth)} held-out rows, which neither training nor design saw."
        accuracy = _accuracy_section(chip, held_out, by_model, by_chip, caption)
        held_out.write_csv(files.report.with_name("held_out.csv"))
        _write_report(
            files, training.name, result, [lazy.model_section(fitted), accuracy], held_out
        )
    return result


def run_network(
    network: pq.Network,
    out: PathLike,
    *,
    states: pq.Dataset | PathLike | None = None,
    platform: pq.Platform | PathLike | None = None,
    method: Literal["effects", "direct"] | None = None,
    variation: pq.Variation | None = None,
    max_guides: int | None = None,
    max_length_um: float | None = None,
    die: Mapping[str, Any] | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> NetworkRunResult:
    """`run` for a network that is trained already. Its chip holds for every complex state.

    Args:
        states: A table of states (S, L) to score, with or without labels. The design never sees
            them. Without them, random states are scored against the network's own labels.

    Returns:
        The `.chip`, its `.agreement` with the network, the yield `.study` and, for labelled
        states, `.model_accuracy` and `.chip_accuracy`.

    Example:
        >>> h = [[0, 1, 2], [1, 0, 0], [2, 0, 0]]
        >>> network = pq.Network.from_matrix(h, input_sites=[0], exit_sites=[1, 2], drain_rate=1)
        >>> pq.run_network(network, "split", die={"inputs": "facet"}).agreement
        1.0
    """
    out = Path(out)
    outputs, target = _outputs(out, overwrite), lazy.predictor_of(network)
    if states is None:
        rng = np.random.default_rng([seed, 1])  # apart from the states that the design draws
        rows = lazy.random_states(_RANDOM_STATES, network.n_inputs, rng, real=False)
        states = pq.Dataset("random, complex", rows, labels=None, feature_names=())
    elif not isinstance(states, pq.Dataset):
        states = lazy.load_samples(states, target.encoding, network.classes)
    by_model = target.classes[target.class_powers(states.rows).argmax(axis=1)]
    options = given(method=method, max_guides=max_guides, max_length_um=max_length_um)
    chip = pq.design(network, platform, random_state=seed, **options)

    with _written(outputs, out, network, chip, die) as files:
        truth, remedy = states.labels, "check whether the network gives them near ties"
        judged, by_chip = _judged(files, states, by_model, variation, seed, remedy)
        result = NetworkRunResult(
            **vars(judged),
            network=network,
            states=states,
            model_accuracy=None if truth is None else float(np.mean(by_model == truth)),
            chip_accuracy=None if truth is None else float(np.mean(by_chip == truth)),
        )
        sections = [lazy.network_section(network)]
        if truth is None:
            states = replace(states, labels=by_model)
        else:
            caption = f"The {len(truth)} states of {states.name}, which the design did not see."
            sections.append(_accuracy_section(chip, states, by_model, by_chip, caption))
        _write_report(files, "your network", result, sections, states)
    return result


@dataclass(frozen=True)
class _StagedFiles:
    """A run's files, still in their scratch folder. The export names their final places."""

    chip: pq.Chip
    export: lazy.Export
    preview_png: bytes
    report: Path


def _outputs(out: Path, overwrite: bool) -> Outputs:
    """Refuse, before the work, a folder in which something would be lost."""
    outputs = Outputs("export", overwrite, on_behalf_of=OWN_FILES)
    beside = lazy.Sidecars(out / "chip.gds")
    outputs.require_replaceable(beside.layout, *(out / name for name in OWN_FILES))
    if not overwrite:
        lazy.require_no_lab_work(out / "chip.json")
    outputs.require_replaceable(*beside.of_die, beside.stage())
    return outputs


@contextmanager
def _written(
    outputs: Outputs, out: Path, model: SavedModel, chip: pq.Chip, die: Mapping[str, Any] | None
) -> Iterator[_StagedFiles]:
    """Save the model, the chip and the die. They reach `out` only if the block succeeds."""
    outdated = lazy.outdated_by_export(out / "chip.gds", is_die=True, chips=[chip])
    with outputs.folder(out) as folder:
        model.save(folder / "model.json")
        chip.save(folder / "chip.json")
        export = _exported(chip, folder / "chip.gds", die or {})
        preview = pq.save_preview(export)
        files = tuple(out / file.name for file in (*export.files, preview))
        yield _StagedFiles(
            chip, replace(export, files=files), preview.read_bytes(), folder / "report.html"
        )
    outputs.remove(set(outdated) - set(files))


def _judged(
    files: _StagedFiles,
    scored: pq.Dataset,
    by_model: NDArray[Any],
    variation: pq.Variation | None,
    seed: int,
    remedy: str,
) -> tuple[_JudgedDie, NDArray[Any]]:
    """The die on rows that its design did not see, and the labels that its polygons give them."""
    chip, rows = files.chip, scored.rows
    by_chip = chip.predict(rows, files.export.transfer_matrix)
    changed = int(np.sum(by_chip != by_model))
    # Refuse more changed labels than a true rate of 1% would give, one time in a thousand.
    if changed and lazy.scipy.special.bdtrc(changed - 1, len(rows), 0.01) < 1e-3:
        raise ValueError(
            f"nothing was written, as the chip and the network label {changed} of the {len(rows)} "
            f"unseen rows differently; {remedy}"
        )
    study = pq.tolerance(
        chip, rows, scored.labels, sweeps={}, variation=variation, random_state=seed
    )
    judged = _JudgedDie(
        chip=chip,
        export=files.export,
        study=study,
        agreement=1 - changed / len(rows),
        folder=files.export.path.parent,
    )
    return judged, by_chip


def _accuracy_section(
    chip: pq.Chip, scored: pq.Dataset, by_model: NDArray[Any], by_chip: NDArray[Any], caption: str
) -> lazy.Section:
    predictions = {"Network": by_model, "Drawn chip": by_chip}
    return lazy.accuracy_section(chip, scored, predictions, caption)


def _exported(chip: pq.Chip, path: Path, options: Mapping[str, Any]) -> lazy.Export:
    try:
        return pq.export_chip(chip, path, **options)
    except pq.RejectedLayout as rejection:  # its markers vanish with the scratch folder
        raise ValueError(
            f"nothing was written, as the die breaks a rule: {rejection.violations[0]}; "
            "train, design and export one by one to get its markers"
        ) from None


def _write_report(
    files: _StagedFiles,
    subject: str,
    result: RunResult | NetworkRunResult,
    on_model: list[lazy.Section],
    scored: pq.Dataset,
) -> None:
    chip = result.chip
    on_sites = [lazy.sites_section(chip)] if chip.match.matched == "sites" else []
    sections = [
        lazy.Section("Summary", [lazy.Grid(result.facts()), lazy.SHARED_MODEL_NOTE]),
        *on_model,
        *on_sites,
        lazy.chip_section(chip, scored),
        lazy.die_section(result.export, files.preview_png),
        lazy.tolerance_section(result.study),
    ]
    lazy.write_page(files.report, f"A photonic classifier for {subject}", sections)
