"""The report's sections on a calibration."""

from pathlib import Path

import numpy as np

from photonic_qcn.calibration.diagnosis import FitError
from photonic_qcn.calibration.goodness import Goodness
from photonic_qcn.calibration.results import Calibration, Refit
from photonic_qcn.calibration.structures import Structures
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.report.calibration_plots import plot_coupler_sweep, plot_estimates, plot_fit
from photonic_qcn.report.calibration_text import estimate_header, with_unit
from photonic_qcn.report.page import Grid, Picture, Section, write_page

_MOST_DIRECTIONS = 40


def calibration_sections(result: Refit) -> list[Section]:
    sections = [
        Section(
            "Calibration", [Grid(result.facts()), *result.notes, _fit_picture(result.goodness)]
        ),
        _estimates_section(result),
        _knowledge_section(result),
        _ports_section(result),
    ]
    if isinstance(result, Calibration) and result.structures:
        sections.append(structures_section(result.structures))
    return sections


def structures_section(structures: Structures) -> Section:
    pictures = [
        Picture(plot_coupler_sweep(fit), "The coupler sweep; each colour is one length.")
        for fit in structures.couplers
    ]
    return Section("Test structures", [Grid(structures.facts()), *structures.notes, *pictures])


def write_calibration_report(path: PathLike, result: Refit) -> None:
    source = Path(result.goodness.readings.source).name
    write_page(path, f"Calibration from {source}", calibration_sections(result))


def write_structures_report(path: PathLike, structures: Structures, source: str) -> None:
    write_page(path, f"Test structures in {source}", [structures_section(structures)])


def write_refusal_report(path: PathLike, error: FitError) -> None:
    """The residuals of a fit that failed, which often show the fault at a glance."""
    section = Section("The fit failed", [f"Refused: {error}.", _fit_picture(error.goodness)])
    write_page(path, f"No calibration from {Path(error.goodness.readings.source).name}", [section])


def _fit_picture(goodness: Goodness) -> Picture:
    return Picture(
        plot_fit(goodness),
        "A standard deviation includes the lab's noise and the model's own error. Grey readings "
        "are missing, dead or clipped.",
    )


def _estimates_section(result: Refit) -> Section:
    tables = result.estimates
    shown = [name for name in ("deviations", "couplings", "detunings") if name in tables]
    caption = "95% intervals. Grey ones are mostly the prior."
    blocks: list[str | Grid | Picture] = [
        Picture(plot_estimates({name: tables[name] for name in names}), caption)
        for names in (shown, ["network"] * ("network" in tables))
        if names
    ]
    for name, table in tables.items():
        blocks.append(Grid([one.cells() for one in table], estimate_header(name, table)))
    return Section("As built", blocks)


def _knowledge_section(result: Refit) -> Section:
    rows = [
        (one.name, f"{one.spread_left:.1%}", "data" if one.determined else "prior")
        for one in result.directions
    ]
    if len(rows) > _MOST_DIRECTIONS:
        half = _MOST_DIRECTIONS // 2
        rows[half:-half] = [(f"{len(rows) - 2 * half} more", "…", "…")]
    table = Grid(rows, ("Direction, in prior standard deviations", "Spread left", "Known from"))
    return Section("What the readings determine", [*result.ambiguities, table])


def _ports_section(result: Refit) -> Section:
    ports = result.ports
    inputs = [
        (number, f"{20 * np.log10(abs(gain)):.2f}", f"{np.angle(gain):+.3f}")
        for number, gain in enumerate(ports.input_gains[ports.nearest])
    ]
    outputs = [
        (number, f"{10 * np.log10(gain):.2f}" if gain else "dead", f"{dark:.2g}")
        for number, (gain, dark) in enumerate(
            zip(ports.output_gains[ports.nearest], ports.background, strict=True)
        )
    ]
    background = with_unit("Background", result.goodness.readings.unit)
    return Section(
        "The lab's ports",
        [
            Grid(inputs, ("Input", "Gain (dB)", "Phase (rad)")),
            Grid(outputs, ("Output", "Gain (dB)", background)),
        ],
    )
