"""The whole job in one call, and opening what it saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import parse, read_document
from photonic_qcn.files.outputs import Outputs

if TYPE_CHECKING:
    from photonic_qcn.chip.device import Chip
    from photonic_qcn.layout.export import Export
    from photonic_qcn.models.datasets import Dataset
    from photonic_qcn.models.iqc import IQCClassifier
    from photonic_qcn.models.metrics import Assessment
    from photonic_qcn.models.qcn import QCNClassifier
    from photonic_qcn.simulation.margins import Tolerance
    from photonic_qcn.waveguides.platform import Platform
    from photonic_qcn.waveguides.process import Variation

# What `run` writes beside the die, and the command that may write each again.
OWN_FILES = {"model.json": "train", "chip.json": "design", "report.html": "run"}
MODEL_KINDS = ("qcn-model", "iqc-model", "network")


def load(path: PathLike, *kinds: str) -> Any:
    """Open a saved chip, classifier or network. `kinds` narrows what is accepted."""
    kind, body = read_document(path, *(kinds or ("chip", *MODEL_KINDS)))
    # Each kind imports only what it needs: a chip opens without scikit-learn.
    if kind == "chip":
        from photonic_qcn.chip.device import Chip

        return parse(Chip, body, path)
    if kind == "network":
        from photonic_qcn.models.network import Network, NetworkRecord

        return Network.from_record(parse(NetworkRecord, body, path))
    if kind == "iqc-model":
        from photonic_qcn.models.iqc import IQCClassifier, IQCRecord

        return IQCClassifier.from_record(parse(IQCRecord, body, path))
    from photonic_qcn.models.qcn import QCNClassifier, QCNRecord

    return QCNClassifier.from_record(parse(QCNRecord, body, path))


@dataclass(frozen=True)
class RunResult:
    """What `run` made. Every share is of the held-out rows.

    Attributes:
        assessment: Of the labels that the polygons read back from the GDS give.
        agreement: How often those polygons give the model's label.
    """

    model: "QCNClassifier | IQCClassifier"
    chip: "Chip"
    training: "Dataset"
    held_out: "Dataset"
    export: "Export"
    study: "Tolerance"
    model_accuracy: float
    assessment: "Assessment"
    agreement: float
    folder: Path

    @property
    def chip_accuracy(self) -> float:
        return self.assessment.accuracy

    def facts(self) -> list[tuple[str, str]]:
        """The headline results, in words."""
        from photonic_qcn.models.datasets import describe_inputs

        accuracy = (
            f"network {self.model_accuracy:.1%}, drawn chip {self.chip_accuracy:.1%} (simulated)"
        )
        return [
            ("Table", self.training.describe()),
            ("Inputs", describe_inputs(self.model.encoding_)),
            ("Array", self.chip.describe() + ", tuned for yield" * self.chip.match.tuned_for_yield),
            *self.export.facts()[:1],
            ("GDS read back", f"no violations; {self.export.describe()}"),
            ("Held-out accuracy", accuracy),
            (
                "Same label",
                f"on {self.agreement:.1%} of the {len(self.held_out.rows)} held-out rows",
            ),
            *self.assessment.facts(),
            *self.study.yield_facts(),
        ]


def run(
    data: "Dataset | PathLike",
    out: PathLike,
    *,
    label: str | None = None,
    model: "QCNClassifier | IQCClassifier | None" = None,
    platform: "Platform | PathLike" = "sin300",
    test_share: float = 0.25,
    seed: int = 0,
    variation: "Variation | None" = None,
    die: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **design_options: Any,
) -> RunResult:
    """Train, design, draw and verify; write model.json, chip.json, chip.gds and report.html.

    The files appear together, and only if every stage succeeds.

    Args:
        data: A table's file, the name of a built-in table, or a `Dataset`.
        out: The folder to write to.
        label: The column that holds the classes.
        model: An unfitted estimator; by default a `QCNClassifier`.
        platform: As for `design`.
        test_share: Share of the rows held out from training and design.
        seed: Seed of the split, the default model and the design.
        variation: The fabrication error to tune for and report on, if not the platform's.
        die: Options for `Chip.write_gds`, such as {"inputs": "facet"}.
        overwrite: Replace edited files too, and a chip that has been measured or calibrated.
        **design_options: Passed to `design`.
    """
    from sklearn.base import clone

    from photonic_qcn.lab.lab_work import require_no_lab_work
    from photonic_qcn.layout.ports import outdated_by_export
    from photonic_qcn.models.datasets import Dataset, load_dataset
    from photonic_qcn.models.metrics import assess
    from photonic_qcn.models.qcn import QCNClassifier
    from photonic_qcn.report.die import save_preview
    from photonic_qcn.simulation.margins import tolerance
    from photonic_qcn.synthesis.designer import design
    from photonic_qcn.waveguides.platform import load_platform

    out, outputs = Path(out), Outputs("export", overwrite, on_behalf_of=OWN_FILES)
    outputs.require_replaceable(out / "chip.gds", *(out / name for name in OWN_FILES))
    if not overwrite:
        require_no_lab_work(out / "chip.json")
    platform = load_platform(platform)
    dataset = data if isinstance(data, Dataset) else load_dataset(data, label)
    training, held_out = dataset.split(test_share, np.random.default_rng(seed))
    fitted = QCNClassifier(random_state=seed) if model is None else clone(model)
    fitted.fit(training.frame(), training.required_labels())
    chip = design(
        fitted, platform, X=training.rows, variation=variation, random_state=seed, **design_options
    )

    outdated = outdated_by_export(out / "chip.gds", is_die=True)
    with outputs.folder(out) as folder:
        fitted.save(folder / "model.json")
        chip.save(folder / "chip.json")
        export = _exported(chip, folder / "chip.gds", die or {})
        preview = save_preview(export)
        export = replace(export, files=(*export.files, preview))
        truth, by_model = held_out.required_labels(), fitted.predict(held_out.rows)
        by_chip = chip.predict(held_out.rows, export.transfer_matrix)
        _require_same_labels(by_chip == by_model)
        result = RunResult(
            fitted,
            chip,
            training,
            held_out,
            export,
            tolerance(
                chip,
                held_out.rows,
                truth,
                sweeps={},
                variation=variation,
                routes=export.stage,
                random_state=seed,
            ),
            model_accuracy=float(np.mean(by_model == truth)),
            assessment=assess(by_chip, held_out, training),
            agreement=float(np.mean(by_chip == by_model)),
            folder=out,
        )
        predictions = {"Network": by_model, "Drawn chip": by_chip}
        _write_report(folder / "report.html", result, predictions, preview)
    moved = tuple(out / file.name for file in export.files)
    outputs.remove(set(outdated) - set(moved))
    return replace(result, export=replace(export, files=moved))


def _require_same_labels(same: Any) -> None:
    """Refuse more changed labels than a true rate of 1% would give, one time in a thousand."""
    from scipy.special import bdtrc

    changed = int(np.sum(~same))
    if changed and bdtrc(changed - 1, len(same), 0.01) < 1e-3:
        raise ValueError(
            f"nothing was written, as the chip and the network label {changed} of the {len(same)} "
            "held-out rows differently; give more rows, or train and then design without --data"
        )


def _exported(chip: "Chip", path: Path, options: Mapping[str, Any]) -> "Export":
    from photonic_qcn.layout.export import RejectedLayout, export_chip

    try:
        return export_chip(chip, path, **options)
    except RejectedLayout as rejection:  # its markers vanish with the scratch folder
        raise ValueError(
            f"nothing was written, as the die breaks a rule: {rejection.violations[0]}; "
            "run train, design and export one by one to get its markers"
        ) from None


def _write_report(
    path: Path, result: RunResult, predictions: dict[str, Any], preview: Path
) -> None:
    from photonic_qcn.layout.checks.verification import SHARED_MODEL_NOTE
    from photonic_qcn.report.chip import accuracy_section, chip_section
    from photonic_qcn.report.die import die_section
    from photonic_qcn.report.margins import tolerance_section
    from photonic_qcn.report.model import model_section
    from photonic_qcn.report.page import Grid, Section, write_page

    sections = [
        Section("Summary", [Grid(result.facts()), SHARED_MODEL_NOTE]),
        model_section(result.model),
        accuracy_section(result.chip, result.held_out, predictions),
        chip_section(result.chip, result.held_out),
        die_section(result.export, preview.read_bytes()),
        tolerance_section(result.study),
    ]
    write_page(path, f"A photonic classifier for {result.training.name}", sections)
