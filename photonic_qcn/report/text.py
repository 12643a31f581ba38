"""A calibration's tables and caveats as text, without any plotting library."""

from collections.abc import Sequence
from textwrap import fill

from photonic_qcn.calibration import hamiltonian
from photonic_qcn.calibration.result import FitResult

_MOST_PRINTED = 24


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def estimate_header(result: FitResult, name: str) -> tuple[str, ...]:
    """The headings over the `Estimate.cells` of one table."""
    title = with_unit(name.capitalize(), result.estimates[name][0].unit)
    return title, result.reference.capitalize(), "Fitted", "95% interval", "Known from"


def details(result: FitResult) -> list[str]:
    """Paragraphs: the couplings or hoppings beside the designed ones, then the caveats."""
    names = [name for name in ("network", *hamiltonian.TABLES) if name in result.estimates]
    names = names or ["couplings", "propagation constants"]
    names = [name for name in (*names, "powers for π") if name in result.estimates]
    caveats = {"Notes": result.notes, "Ambiguities": result.ambiguities}
    return [
        *(_estimate_table(result, name) for name in names),
        *(_bullets(title, sentences) for title, sentences in caveats.items() if sentences),
    ]


def _estimate_table(result: FitResult, name: str) -> str:
    table = result.estimates[name]
    shown = sorted(table, key=lambda one: one.name.startswith("energy"))[:_MOST_PRINTED]
    rows = [estimate_header(result, name), *(one.cells() for one in shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(table) > len(shown):
        lines.append(f"… and {len(table) - len(shown)} more, in the JSON summary and the report")
    return "\n".join(lines)


def _bullets(title: str, sentences: Sequence[str]) -> str:
    items = (fill(one, 100, initial_indent="- ", subsequent_indent="  ") for one in sentences)
    return "\n".join([title, *items])
