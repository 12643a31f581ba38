"""The arguments and options that commands in several modules share, each declared once.

An option that is None was not given, and keeps the library's default.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import photonic_qcn as pq
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.loading import Estimator
from photonic_qcn.workflow import TEST_SHARE, given

DataArgument = Annotated[
    str,
    Argument(metavar="DATA", help="A CSV or Excel table, or iris, wine, breast_cancer or digits."),
]
ChipArgument = Annotated[Path, Argument(metavar="CHIP", help="A saved chip.")]
ModelOrChipArgument = Annotated[Path, Argument(metavar="FILE", help="A saved model or chip.")]
SeedOption = Annotated[int, Option(min=0, help="Seed of every random choice.")]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace files that are not this command's unedited output.")
]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]
CsvOption = Annotated[
    Path | None, Option("--out", "-o", help="The CSV to write. [default: print it]")
]
SigmaOption = Annotated[
    float | None, Option(help="Standard deviation in fabrication. [default: the platform's]")
]


@dataclass(frozen=True, kw_only=True)
class DialectOptions:
    """How to read a table, where that cannot be told from the file."""

    delimiter: Annotated[
        str | None, Option(help="What separates the table's cells: a character, tab or space.")
    ] = None
    header_row: Annotated[
        int | None,
        Option(min=0, help="The line that names the columns, from 1; 0 if none does."),
    ] = None

    @property
    def keywords(self) -> dict[str, Any]:
        """As every reader of tables takes them."""
        return {"delimiter": self.delimiter, "header_row": self.header_row}


@dataclass(frozen=True, kw_only=True)
class TableOptions(DialectOptions):
    """How to read a table of samples."""

    label: Annotated[str | None, Option(help="The column that holds the classes.")] = None


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(TableOptions):
    """What `train` and `run` read, and what they fit to it."""

    ignore: Annotated[
        list[str] | None, Option(help="A column that is not a feature; repeatable.")
    ] = None
    keep: Annotated[
        list[str] | None,
        Option(help="A feature that looks like an id or a row counter; repeatable."),
    ] = None
    model: Annotated[
        Literal["qcn", "lattice", "iqc", "iqc-ail"],
        Option(help="The classifier. A lattice's chip has one guide per site; an iqc has no chip."),
    ] = "qcn"
    hidden: Annotated[int | None, Option(help="Hidden sites. [default: as many as needed]")] = None
    sites: Annotated[int | None, Option(help="A lattice's sites. [default: as many as help]")] = (
        None
    )
    components: Annotated[
        int | None,
        Option(
            help="Reduce the features to this many; 0 keeps all. "
            "[default: 12 if over 15; lattice: as few as do]"
        ),
    ] = None
    encoding: Annotated[
        Literal["bias", "paper", "raw"] | None,
        Option(help="How rows become states; raw rows are states. [default: bias]"),
    ] = None
    training: Annotated[
        Literal["gradient", "swarm", "delta"] | None,
        Option(
            help="swarm (qcn) and delta (iqc, iqc-ail) are the papers' ways. [default: gradient]"
        ),
    ] = None
    topology: Annotated[
        Literal["layered", "chain"] | None,
        Option(help="A qcn's couplings; a chain suits --method direct. [default: layered]"),
    ] = None
    dephasing: Annotated[
        float | None, Option(help="Train under this dephasing rate. [default: 0.0]")
    ] = None
    degree: Annotated[int | None, Option(help="Polynomial features of an iqc or iqc-ail.")] = None
    test_share: Annotated[float, Option(help="Share of the rows to hold out.")] = TEST_SHARE
    folds: Annotated[
        int | None,
        Option(help="Of the cross-validation; 0 skips it. [default: 5, unless that is slow]"),
    ] = None

    def dataset(self, source: str) -> "pq.Dataset":
        return pq.load_dataset(
            source,
            self.label,
            self.ignore or (),
            keep=self.keep or (),
            allow_complex=self.encoding == "raw",
            **self.keywords,
        )

    def estimator(self, seed: int, platform: str | None = None) -> Estimator:
        """Not yet fitted."""
        estimator: Estimator
        if self.model == "qcn":
            estimator = pq.QCNClassifier(random_state=seed)
        elif self.model == "lattice":
            estimator = pq.LatticeClassifier(random_state=seed)
        elif self.model == "iqc":
            estimator = pq.IQCClassifier("hamiltonian", random_state=seed)
        else:
            estimator = pq.IQCClassifier("amplitude", random_state=seed)
        settings = given(
            n_hidden=self.hidden,
            n_sites=self.sites,
            platform=platform,
            encoding=self.encoding,
            training=self.training,
            topology=self.topology,
            dephasing=self.dephasing,
            degree=self.degree,
        )
        if foreign := sorted(settings.keys() - estimator.get_params().keys()):
            raise ValueError(
                f"--{foreign[0].removeprefix('n_')} does not apply to --model {self.model}; drop it"
            )
        if self.components is not None:
            settings["n_components"] = self.components or None
        return estimator.set_params(**settings)


def changed_variation(
    platform: "pq.Platform | PathLike", **figures: float | None
) -> "pq.Variation | None":
    """The platform's variation with the given figures changed, or None if none is given."""
    if not (changes := given(**figures)):
        return None
    own = pq.load_platform(platform).process.variation
    source = f"Set by the user: {', '.join(changes)}. The platform's: {own.source}"
    return own.replace(**changes, source=source)
