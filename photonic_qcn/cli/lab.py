"""What the commands that write or read a lab's files share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from photonic_qcn.cli.app import require_distinct

SubjectArgument = Annotated[
    Path, typer.Argument(metavar="CHIP", help="A saved chip, network or qcn model.")
]
UnitOption = Annotated[
    str | None,
    typer.Option(
        help="The powers' unit, if the file does not say: pW to W, dBm, dB, loss (in dB, of "
        "either sign), counts, pA to A, mV, V or linear."
    ),
]
StageOption = Annotated[
    Path | None,
    typer.Option(
        help="The input stage, as `export` or `heaters fit` wrote it. "
        "[default: CHIP.stage.json, or else the default die's]"
    ),
]


def require_safe_outputs(outputs: Sequence[Path | None], *inputs: Path | str | None) -> None:
    """Refuse, before any work, to write to a folder, an input, another output or measurements."""
    from photonic_qcn.calibration.power_columns import require_no_measurements

    require_distinct(outputs, *inputs)
    for output in outputs:
        if output and output.is_dir():
            raise ValueError(f"{output} is a folder; give a file name")
        require_no_measurements(output)
