"""The loss from laser to detector, item by item."""

from collections.abc import Mapping
from dataclasses import dataclass

from photonic_qcn.files.atomic import PathLike
from photonic_qcn.layout.blocks import FibreCoupler
from photonic_qcn.layout.conventions import Kit
from photonic_qcn.layout.routes import QUARTER

_ESTIMATE, _PLATFORM = "estimate", "the platform's loss per cm"


@dataclass(frozen=True)
class Loss:
    item: str
    amount: str
    loss_db: float
    basis: str


@dataclass(frozen=True)
class Budget:
    """Along the longest way through one circuit. The detectors share what is left."""

    items: tuple[Loss, ...]

    @property
    def total_db(self) -> float:
        return sum(item.loss_db for item in self.items)


def loss_budget(
    kit: Kit,
    couplers: tuple[FibreCoupler, FibreCoupler],
    lengths_um: tuple[float, float, float],
    turning_rad: float,
    n_splitters: int = 0,
) -> Budget:
    """`lengths_um` are before, in and after the array."""
    style, per_um = kit.style, kit.platform.process.loss_db_per_cm * 1e-4
    into, out_of = (
        Loss(
            f"{side} coupler", "edge" if coupler.at_edge else "grating", coupler.loss_db, _ESTIMATE
        )
        for side, coupler in zip(("Input", "Output"), couplers, strict=True)
    )
    guides = (
        Loss(item, f"{length / 1000:.2f} mm", per_um * length, _PLATFORM)
        for item, length in zip(("Input routes", "Array", "Output routes"), lengths_um, strict=True)
    )
    turns = turning_rad / QUARTER
    splitters = Loss("Splitters", str(n_splitters), n_splitters * style.splitter_loss_db, _ESTIMATE)
    bends = Loss("Bends", f"{turns:.1f} quarter turns", turns * style.bend_loss_db, _ESTIMATE)
    return Budget((into, *[splitters] * (n_splitters > 0), *guides, bends, out_of))


def write_budgets(path: PathLike, budgets: Mapping[str, Budget]) -> None:
    """One row per item, and a total, for each device."""
    from photonic_qcn.files.table import write_table

    rows = [
        (device, loss.item, loss.amount, round(loss.loss_db, 3), loss.basis)
        for device, budget in budgets.items()
        for loss in (*budget.items, Loss("Total", "", budget.total_db, _ESTIMATE))
    ]
    names = ("device", "item", "amount", "loss_db", "basis")
    write_table(path, dict(zip(names, zip(*rows, strict=True), strict=True)))
