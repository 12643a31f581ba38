"""The table, model, design and detector options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Model = Annotated[
    Literal["qcn", "iqc", "iqc-ail"], typer.Option(help="The classifier. An iqc has no chip.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(help="A column that is not a feature; repeatable.")
]
Keep = Annotated[
    list[str] | None,
    typer.Option(help="A feature that looks like an id or a row counter; repeatable."),
]
Delimiter = Annotated[
    str | None,
    typer.Option(help="What separates the table's cells: a character, tab or space."),
]
HeaderRow = Annotated[
    int | None, typer.Option(min=1, help="The line that names the table's columns, from 1.")
]
Hidden = Annotated[int | None, typer.Option(help="Hidden sites. [default: as many as needed]")]
Components = Annotated[
    int | None,
    typer.Option(help="Reduce the features to this many; 0 keeps all. [default: 12 if over 15]"),
]
Encoding = Annotated[
    Literal["bias", "paper", "raw"] | None,
    typer.Option(help="How a qcn turns rows into states; raw rows are states. [default: bias]"),
]
Training = Annotated[
    Literal["gradient", "swarm", "delta"],
    typer.Option(help="swarm (qcn) and delta (iqc, iqc-ail) are the papers' ways."),
]
Topology = Annotated[
    Literal["layered", "chain"] | None,
    typer.Option(help="A qcn's couplings; a chain suits --method direct. [default: layered]"),
]
Dephasing = Annotated[float, typer.Option(help="Train under this dephasing rate.")]
Degree = Annotated[int | None, typer.Option(help="Polynomial features of an iqc or iqc-ail.")]
TestShare = Annotated[float, typer.Option(help="Share of the rows to hold out.")]

Platform = Annotated[str, typer.Option(help="sin300, soi220, or a platform's TOML file.")]
MaxGuides = Annotated[
    int | None, typer.Option(help="Cap on the number of guides. [default: 64; direct: 256]")
]
MaxLength = Annotated[float, typer.Option(help="Cap on the array's length.")]


Method = Annotated[
    Literal["effects", "direct"], typer.Option(help="direct draws one guide per site of a chain.")
]
ForYield = Annotated[
    bool, typer.Option("--yield/--no-yield", help="Tune the array to tolerate fabrication error.")
]
Efficiency = Annotated[float, typer.Option(help="Detector efficiency.")]
DarkCounts = Annotated[float, typer.Option(help="Mean dark counts per detector and decision.")]
Spread = Annotated[
    float | None, typer.Option(help="Standard deviation in fabrication. [default: the platform's]")
]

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


def make_variation(platform: Any, **spread: float | None) -> Any:
    """The platform's variation with the given figures changed, or None if none is given."""
    if not (given := {name: value for name, value in spread.items() if value is not None}):
        return None
    if platform is None:
        raise ValueError("fabrication error applies to a chip; give chip.json")
    from photonic_qcn.waveguides.platform import load_platform

    own = load_platform(platform).process.variation
    return own.replace(
        **given, source=f"Set by the user: {', '.join(given)}. The platform's: {own.source}"
    )


def make_model(kind: str, seed: int, components: int | None, **settings: Any) -> Any:
    """An unfitted estimator. Settings that are None keep their defaults."""
    if kind == "qcn":
        from photonic_qcn.models.qcn import QCNClassifier

        model: Any = QCNClassifier(random_state=seed)
    else:
        from photonic_qcn.models.iqc import IQCClassifier

        model = IQCClassifier(
            "amplitude" if kind == "iqc-ail" else "hamiltonian", random_state=seed
        )
    given = {name: value for name, value in settings.items() if value is not None}
    if foreign := sorted(given.keys() - model.get_params().keys()):
        raise ValueError(
            f"--{foreign[0].removeprefix('n_')} does not apply to --model {kind}; drop it"
        )
    if components is not None:
        given["n_components"] = components or None
    return model.set_params(**given)
