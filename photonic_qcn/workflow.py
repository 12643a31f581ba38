"""The whole job in one call, and opening what it saved."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.lazy import np

if TYPE_CHECKING:
    from numpy.typing import NDArray

Estimator: TypeAlias = "pq.QCNClassifier | pq.IQCClassifier"
SavedModel: TypeAlias = "pq.QCNClassifier | pq.IQCClassifier | pq.Network"

PLATFORM = "sin300"  # as in `design`
TEST_SHARE = 0.25  # as in scikit-learn's train_test_split
# What `run` writes beside the die, and the command that may write each again.
OWN_FILES = {"model.json": "train", "chip.json": "design", "report.html": "run"}
_MODEL_KINDS = ("qcn-model", "iqc-model", "network")


def load(path: PathLike) -> pq.Chip | SavedModel:
    """Open a saved chip, classifier or network.

    Returns:
        A `Chip`, a fitted `QCNClassifier` or `IQCClassifier`, or a `Network`.

    Example:
        >>> pq.load("chip.json").n_guides
        9
    """
    kind, body = lazy.read_document(path, "chip", *_MODEL_KINDS)
    return lazy.parse(pq.Chip, body, path) if kind == "chip" else _model_from(kind, body, path)


def load_model(path: PathLike) -> SavedModel:
    """Like `load`, but a chip is refused."""
    return _model_from(*lazy.read_document(path, *_MODEL_KINDS), path)


def _model_from(kind: str, body: Mapping[str, object], path: PathLike) -> SavedModel:
    if kind == "network":
        return pq.Network.from_record(lazy.parse(lazy.NetworkRecord, body, path))
    if kind == "iqc-model":
        return pq.IQCClassifier.from_record(lazy.parse(lazy.IQCRecord, body, path))
    return pq.QCNClassifier.from_record(lazy.parse(lazy.QCNRecord, body, path))


def given(**options: object) -> dict[str, Any]:
    """The options that are not None, so that the others keep the callee's defaults."""
    return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """What `run` made. Every share is of the held-out rows.

    Attributes:
        model: The fitted estimator.
        chip: Its chip.
        training, held_out: The two parts of the table.
        export: The die, as read back from its file.
        study: The yield under fabrication error.
        model_accuracy: Of the model's labels.
        assessment: Of the labels that the polygons read back from the GDS give.
        agreement: How often those polygons give the model's label.
        folder: Where the files are.
    """

    model: Estimator
    chip: pq.Chip
    training: pq.Dataset
    held_out: pq.Dataset
    export: lazy.Export
    study: lazy.Tolerance
    model_accuracy: float
    assessment: lazy.Assessment
    agreement: float
    folder: Path

    @property
    def chip_accuracy(self) -> float:
        return self.assessment.accuracy

    def facts(self) -> list[tuple[str, str]]:
        """The headline results, in words."""
        array = self.chip.describe()
        if self.chip.match.tuned_for_yield:
            array += ", tuned for yield"
        accuracy = (
            f"network {self.model_accuracy:.1%}, drawn chip {self.chip_accuracy:.1%} (simulated)"
        )
        agreement = f"on {self.agreement:.1%} of the {len(self.held_out.rows)} held-out rows"
        return [
            ("Table", self.training.describe()),
            ("Inputs", lazy.describe_inputs(self.model.encoding_)),
            ("Array", array),
            *self.export.facts()[:1],
            ("GDS read back", f"no violations; {self.export.describe()}"),
            ("Held-out accuracy", accuracy),
            ("Same label", agreement),
            *self.assessment.facts(),
            *self.study.yield_facts(),
        ]


def run(
    data: pq.Dataset | PathLike,
    out: PathLike,
    *,
    label: str | None = None,
    model: Estimator | None = None,
    test_share: float = TEST_SHARE,
    platform: pq.Platform | PathLike = PLATFORM,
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

    The files appear together, and only if every stage succeeds.

    Args:
        data: A table's file, the name of a built-in table, or a `Dataset` with rows (S, F).
        out: The folder to write to.
        label: The column that holds the classes.
        model: An unfitted estimator; by default a `QCNClassifier`.
        test_share: Share of the rows held out from training and design.
        platform, method, for_yield, max_guides, max_length_um: As for `design`, whose default
            holds where one is None.
        variation: The fabrication error to tune for and report on, if not the platform's.
        die: Options for `Chip.write_gds`, such as {"inputs": "facet"}.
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
    out, outputs = Path(out), Outputs("export", overwrite, on_behalf_of=OWN_FILES)
    outputs.require_replaceable(out / "chip.gds", *(out / name for name in OWN_FILES))
    if not overwrite:
        lazy.require_no_lab_work(out / "chip.json")
    platform = pq.load_platform(platform)
    design_options = given(
        method=method,
        for_yield=for_yield,
        variation=variation,
        max_guides=max_guides,
        max_length_um=max_length_um,
    )
    dataset = data if isinstance(data, pq.Dataset) else pq.load_dataset(data, label)
    training, held_out = dataset.split(test_share, np.random.default_rng(seed))
    fitted = pq.QCNClassifier(random_state=seed) if model is None else deepcopy(model)
    fitted.fit(training.frame(), training.required_labels())
    chip = pq.design(fitted, platform, X=training.rows, random_state=seed, **design_options)

    outdated = lazy.outdated_by_export(out / "chip.gds", is_die=True)
    with outputs.folder(out) as folder:
        fitted.save(folder / "model.json")
        chip.save(folder / "chip.json")
        export = _exported(chip, folder / "chip.gds", die or {})
        preview = pq.save_preview(export)
        truth, by_model = held_out.required_labels(), fitted.predict(held_out.rows)
        by_chip = chip.predict(held_out.rows, export.transfer_matrix)
        _require_same_labels(by_chip == by_model)
        study = pq.tolerance(
            chip,
            held_out.rows,
            truth,
            sweeps={},
            variation=variation,
            routes=export.stage,
            random_state=seed,
        )
        files = tuple(out / file.name for file in (*export.files, preview))
        result = RunResult(
            model=fitted,
            chip=chip,
            training=training,
            held_out=held_out,
            export=replace(export, files=files),
            study=study,
            model_accuracy=float(np.mean(by_model == truth)),
            assessment=lazy.assess(by_chip, held_out, training),
            agreement=float(np.mean(by_chip == by_model)),
            folder=out,
        )
        predictions = {"Network": by_model, "Drawn chip": by_chip}
        _write_report(folder / "report.html", result, predictions, preview)
    outputs.remove(set(outdated) - set(files))
    return result


def _require_same_labels(same: NDArray[np.bool_]) -> None:
    """Refuse more changed labels than a true rate of 1% would give, one time in a thousand."""
    changed = int(np.sum(~same))
    if changed and lazy.scipy.special.bdtrc(changed - 1, len(same), 0.01) < 1e-3:
        raise ValueError(
            f"nothing was written, as the chip and the network label {changed} of the {len(same)} "
            "held-out rows differently; give more rows, or train and then design without X="
        )


def _exported(chip: pq.Chip, path: Path, options: Mapping[str, Any]) -> lazy.Export:
    try:
        return pq.export_chip(chip, path, **options)
    except pq.RejectedLayout as rejection:  # its markers vanish with the scratch folder
        raise ValueError(
            f"nothing was written, as the die breaks a rule: {rejection.violations[0]}; "
            "train, design and export one by one to get its markers"
        ) from None


def _write_report(
    path: Path, result: RunResult, predictions: Mapping[str, NDArray[Any]], preview: Path
) -> None:
    sections = [
        lazy.Section("Summary", [lazy.Grid(result.facts()), lazy.SHARED_MODEL_NOTE]),
        lazy.model_section(result.model),
        lazy.accuracy_section(result.chip, result.held_out, predictions),
        lazy.chip_section(result.chip, result.held_out),
        lazy.die_section(result.export, preview.read_bytes()),
        lazy.tolerance_section(result.study),
    ]
    lazy.write_page(path, f"A photonic classifier for {result.training.name}", sections)
