"""What the commands that write or read a lab's files share."""

from pathlib import Path
from typing import Annotated

import typer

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
