"""The report's section on the die."""

from photonic_qcn.layout.export import ESTIMATES_NOTE, Export
from photonic_qcn.report.page import Grid, Picture, Section


def die_section(export: Export, preview_png: bytes) -> Section:
    """The die's picture and loss budget."""
    facts = [*export.facts(), ("Files", ", ".join(file.name for file in export.files))]
    blocks: list[str | Grid | Picture] = [
        Grid(facts),
        Picture(preview_png, "The part of the die that is used, to scale."),
    ]
    if stage := export.stage:
        remedy = (
            "the heaters are calibrated" if stage.heaters else "the input phases are calibrated"
        )
        blocks.append(
            f"The inputs run for {stage.route_um.max() / 1000:.1f} mm on their own; 1 nm of "
            f"width along one route shifts its phase by {stage.phase_per_nm.max():.2f} rad. "
            f"Expect a fabricated die to classify only once {remedy}."
        )
    if export.budgets:
        budget = max(export.budgets.values(), key=lambda budget: budget.total_db)
        rows = [
            (loss.item, loss.amount, f"{loss.loss_db:.2f}", loss.basis) for loss in budget.items
        ]
        rows.append(("Total", "", f"{budget.total_db:.1f}", ""))
        blocks += [Grid(rows, ("Laser to detectors", "", "Loss (dB)", "Basis")), ESTIMATES_NOTE]
    return Section("Die", blocks)
