"""`pqcn run`, `design`, `export` and `verify`."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import photonic_qcn as pq
from photonic_qcn import lazy, workflow
from photonic_qcn.cli.app import aligned, command, emit, require_distinct
from photonic_qcn.cli.options import (
    JsonOption,
    OverwriteOption,
    SeedOption,
    SigmaOption,
    TableOptions,
    TrainingOptions,
    changed_variation,
)
from photonic_qcn.cli.samples import (
    accuracy_of,
    read_samples,
)
from photonic_qcn.files.atomic import checked_path
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.loading import SavedModel, load_model
from photonic_qcn.workflow import given

SourceArgument = Annotated[
    Path, Argument(metavar="CHIP|RECIPE", help="A saved chip, or a die's recipe (.toml).")
]
InputsOption = Annotated[
    Literal["tunable", "facet"] | None,
    Option(help="One laser and heaters, or edge couplers and no metal. [default: tunable]"),
]
PackagingOption = Annotated[
    Literal["bonded", "probed"] | None,
    Option(
        help="One fibre row and edge pads, or pads by the heaters. [default: bonded if it fits]"
    ),
]


@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    """How `design` and `run` design the array."""

    platform: Annotated[
        str | None,
        Option(help="sin300, soi220, or a platform's TOML file. [default: sin300, or a lattice's]"),
    ] = None
    method: Annotated[
        Literal["effects", "direct"] | None,
        Option(help="direct draws one guide per site. [default: effects; lattice: direct]"),
    ] = None
    for_yield: Annotated[
        bool | None,
        Option(
            "--yield/--no-yield",
            help="Tune the array to tolerate fabrication error. [default: yield]",
        ),
    ] = None
    mismatch_nm: SigmaOption = None
    max_guides: Annotated[
        int | None, Option(help="Cap on the number of guides. [default: 64; direct: 256]")
    ] = None
    max_length_um: Annotated[
        float | None, Option(help="Cap on the array's length. [default: 12000]")
    ] = None

    def keywords(self, model: SavedModel) -> dict[str, Any]:
        """As `design` and `run` take them, for this model."""
        platform = lazy.platform_for(model, self.platform)
        return given(
            platform=platform,
            method=self.method,
            for_yield=self.for_yield,
            variation=changed_variation(platform, mismatch_nm=self.mismatch_nm),
            max_guides=self.max_guides,
            max_length_um=self.max_length_um,
        )


@command()
def run(
    source: Annotated[
        str,
        Argument(
            metavar="DATA|NETWORK",
            help="A CSV or Excel table; iris, wine, breast_cancer or digits; or a network (.json).",
        ),
    ],
    *,
    data: Annotated[
        str | None, Option(help="For a network: states to score, with or without labels.")
    ] = None,
    out: Annotated[Path, Option("--out", "-o", help="The folder to write to.")] = Path("out"),
    training: TrainingOptions,
    array: DesignOptions,
    inputs: InputsOption = None,
    packaging: PackagingOption = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train, design, draw and verify a chip for a table.

    Writes model.json, chip.json, chip.gds and report.html, and prints the held-out accuracy of
    the network beside that of the polygons read back from the GDS. A network from
    `pqcn network` is not trained, and its chip holds for every state.
    """

    require_distinct([out / name for name in workflow.OWN_FILES], source, data, array.platform)
    options = given(die=given(inputs=inputs, packaging=packaging), seed=seed, overwrite=overwrite)
    result: workflow.RunResult | workflow.NetworkRunResult
    if Path(source).suffix.lower() == ".json":
        result, summary = _run_network(source, data, out, training, array, options)
    elif data:
        raise ValueError("--data gives a network its states; a table needs none, so drop it")
    else:
        result, summary = _run_table(source, out, training, array, options)
    summary |= {
        "network_accuracy": result.model_accuracy,
        "chip_accuracy": result.chip_accuracy,
        "agreement": result.agreement,
        "yield_calibrated": result.study.calibrated and vars(result.study.calibrated.passing),
        "yield": result.study.fabrication and vars(result.study.fabrication.passing),
        "guides": result.chip.n_guides,
        "length_um": result.chip.length_um,
        "folder": out,
    }
    emit(summary, aligned([*result.facts(), ("Report", str(out / "report.html"))]), as_json)


def _run_table(
    source: str, out: Path, training: TrainingOptions, array: DesignOptions, options: dict[str, Any]
) -> tuple[workflow.RunResult, dict[str, object]]:
    dataset, model = training.dataset(source), training.estimator(options["seed"])
    result = pq.run(
        dataset,
        out,
        model=model,
        test_share=training.test_share,
        folds=training.folds,
        **options,
        **array.keywords(model),
    )
    return result, {
        "warnings": result.assessment.warnings(),
        "notes": result.training.notes,
        "label_column": dataset.label_name,
        "ignored": dataset.ignored,
        "class_counts": dataset.class_counts(),
        "validation": result.validation and result.validation.summary(),
        "held_out_rows": len(result.held_out.rows),
    }


def _run_network(
    source: str,
    data: str | None,
    out: Path,
    training: TrainingOptions,
    array: DesignOptions,
    options: dict[str, Any],
) -> tuple[workflow.NetworkRunResult, dict[str, object]]:
    network = load_model(source)
    if not isinstance(network, pq.Network):
        raise ValueError(f"{source} is a trained model; give its table, or use `pqcn design`")
    reading = vars(TrainingOptions(label=training.label, **training.keywords))
    if foreign := [name for name, value in vars(training).items() if value != reading[name]]:
        flag = "--" + foreign[0].replace("_", "-")
        raise ValueError(f"{flag} is for training, and {source} is trained already; drop it")
    states = read_samples(network, data, training) if data else None
    keywords = array.keywords(network)
    if keywords.pop("for_yield", None):
        raise ValueError("--yield tunes a chip to some rows; use `pqcn design --data` for that")
    result = pq.run_network(network, out, states=states, **options, **keywords)
    scored = result.states
    return result, {
        "notes": scored.notes,
        "label_column": scored.label_name,
        "rows": len(scored.rows),
    }


@command()
def design(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model or network.")],
    *,
    out: Annotated[Path, Option("--out", "-o", help="The chip to write.")] = Path("chip.json"),
    data: Annotated[
        str | None, Option(help="The training table. With it the chip is much smaller.")
    ] = None,
    table: TableOptions,
    array: DesignOptions,
    profile: Annotated[
        Path | None, Option(help="Also write couplings and propagation constants as CSV.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Also plot them (.png, .pdf or .svg).")] = None,
    sites: Annotated[
        Path | None,
        Option(help="Write a lattice's guides as CSV, or first what a network's sites would need."),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Design the waveguide array for a trained model."""

    require_distinct([out, profile, plot, sites], model, data, array.platform)
    outputs = Outputs("design", overwrite)
    outputs.require_replaceable(out, profile, plot, sites)
    if not overwrite:
        lazy.require_no_lab_work(out)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--plot {plot} must end in .png, .pdf or .svg")
    trained = load_model(model)
    keywords = array.keywords(trained)
    if sites and not isinstance(trained, pq.LatticeClassifier):
        with outputs.file(sites) as scratch:
            pq.site_table(trained, keywords["platform"]).write_csv(scratch)
    rows = read_samples(trained, data, table).rows if data else None
    chip = pq.design(trained, X=rows, random_state=seed, **keywords)
    if sites and isinstance(trained, pq.LatticeClassifier):
        with outputs.file(sites) as scratch:
            pq.guide_table(chip).write_csv(scratch)
    with outputs.file(out) as scratch:
        chip.save(scratch)
    if profile:
        with outputs.file(profile) as scratch:
            chip.profile().write_csv(scratch)
    if plot:
        with outputs.file(plot) as scratch:
            pq.save_figure(pq.plot_profile(chip), scratch)
    summary = {"guides": chip.n_guides, "length_um": chip.length_um, "chip": out}
    facts = [("Array", chip.describe()), ("Matches", chip.match.describe()), ("Chip", str(out))]
    emit(summary | chip.match.model_dump(exclude={"offset"}), aligned(facts), as_json)


@command()
def export(
    source: SourceArgument,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="The layout, .gds or .oas. [default: beside the source]"),
    ] = None,
    inputs: InputsOption = None,
    couplers: Annotated[
        Literal["grating", "edge"] | None,
        Option(help="The fibre couplers. [default: grating; edge with facet inputs]"),
    ] = None,
    packaging: PackagingOption = None,
    profile: Annotated[
        Literal["die", "openebl", "array"] | None,
        Option(help="A whole die, single-input tests for openEBL, or the guides alone."),
    ] = None,
    die_um: Annotated[
        str | None,
        Option(metavar="WxH", help="[default: the foundry's design area, or what is needed]"),
    ] = None,
    name: Annotated[
        str | None, Option(help="Names the top cell; CORNERSTONE wants your institution.")
    ] = None,
    coupler_gds: Annotated[
        Path | None, Option(help="A file that holds the foundry's own fibre coupler.")
    ] = None,
    coupler_cell: Annotated[str | None, Option(help="That coupler's cell.")] = None,
    test_structures: Annotated[
        bool | None, Option(help="Loopback, coupler sweep and spirals. [default: with]")
    ] = None,
    preview: Annotated[bool, Option(help="Also draw the die as a PNG.")] = True,
    s_parameters: Annotated[
        bool,
        Option("--s-parameters", help="Also write each array's Touchstone file, across the band."),
    ] = False,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a complete die, once it has been read back and checked.

    Beside it go its port map, netlist, loss budget, input stage, hand-over sheet, layer properties
    and preview.
    """

    out = out or checked_path(source).with_suffix(".gds")
    require_distinct([out], source, coupler_gds)
    if preview and profile != "array":
        Outputs("export", overwrite).require_replaceable(lazy.Sidecars(out).preview)
    touchstones = _touchstone_files(source, out) if s_parameters else {}
    Outputs("export", overwrite).require_replaceable(*touchstones)
    options = given(
        inputs=inputs,
        couplers=couplers,
        packaging=packaging,
        profile=profile,
        die_um=die_um and _die_size(die_um),
        name=name,
        coupler_gds=coupler_gds,
        coupler_cell=coupler_cell,
        test_structures=test_structures,
    )
    try:
        if _is_recipe(source):
            written = pq.export_recipe(source, out, overwrite=overwrite, **options)
        else:
            written = pq.export_chip(lazy.load_chip(source), out, overwrite=overwrite, **options)
    except pq.RejectedLayout as rejected:
        print(*(f"violation: {text}" for text in rejected.violations), sep="\n", file=sys.stderr)
        raise
    files = list(written.files)
    if preview and written.size_um:
        files.append(pq.save_preview(written, overwrite=overwrite))
    for path, chip in touchstones.items():
        files.append(lazy.write_touchstone(chip, path, overwrite=overwrite))
    facts = [
        *written.facts(),
        ("Read back", f"no violations; {written.describe()}"),
        ("Wrote", ", ".join([str(out), *(file.name for file in files[1:])])),
    ]
    losses = {device: budget.total_db for device, budget in written.budgets.items()}
    summary = {"layout": out, "files": files, "die_um": written.size_um, "loss_db": losses}
    note = f"\n{lazy.ESTIMATES_NOTE}" if losses else ""
    emit(summary | written.figures() | {"notes": written.notes}, aligned(facts) + note, as_json)


def _touchstone_files(source: Path, layout: Path) -> dict[Path, pq.Chip]:
    """chip.s18p, or chip.<design>.s18p, for each array as it is drawn."""
    beside = lazy.Sidecars(layout)
    return {
        beside.of_array(design.array, f".s{2 * design.chip.n_guides}p"): design.drawn
        for design in _designs(source)[0]
    }


@command()
def verify(
    first: SourceArgument,
    second: Annotated[
        Path | None, Argument(metavar="[LAYOUT]", help="Its layout. [default: beside it]")
    ] = None,
    *,
    data: Annotated[
        str | None, Option(help="Also classify this table, by the polygons or the S-parameters.")
    ] = None,
    table: TableOptions,
    markers: Annotated[
        Path | None, Option(help="Write the violations as KLayout markers (.lyrdb).")
    ] = None,
    modes: Annotated[
        bool,
        Option("--modes", help="Check the coupling tables by solving some of the cross-sections."),
    ] = False,
    s_parameters: Annotated[
        Path | None,
        Option(help="Check another solver's Touchstone or .npz file of the array."),
    ] = None,
    same_planes: Annotated[
        bool,
        Option("--same-planes", help="Count that file's input phases as errors of the chip."),
    ] = False,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Reread a layout, check it, and simulate its polygons.

    It checks the design rules and the connections. Give the chip or recipe, the layout, or both.
    --modes and --s-parameters need no layout, and with them one is read only if it is named. The
    exit status is 1 if a check fails.
    """

    if same_planes and not s_parameters:
        raise ValueError("--same-planes says how to read --s-parameters; give that too, or drop it")
    source, layout = _source_and_layout(first, second)
    require_distinct([markers], source, layout, data, s_parameters)
    outputs = Outputs("export", overwrite)  # a rejected export writes the same markers
    outputs.require_replaceable(markers)
    designs, options = _designs(source)
    design = min(designs, key=lambda design: design.array)
    chip, slices = design.chip, design.drawn.slices
    samples = read_samples(chip, data, table) if data else None
    report = _Report()
    needs_polygons = markers or (not s_parameters and (data or not modes))
    if needs_polygons or layout in (first, second):
        pdk = lazy.PDK.of(chip.platform, options.conventions)
        found = lazy.verify_designs(pdk, designs, layout)
        if markers:
            with outputs.file(markers) as scratch:
                lazy.write_markers(scratch, found.findings, found.top_cell)
        report.add_layout(found, chip, samples)
        slices = found.optics[1] if found.optics else slices
    if modes:
        solved = lazy.compare_modes(chip.platform, slices)
        faults = [] if solved.passed else ["the coupling tables disagree with the mode solver"]
        facts = [*(("Violation", text) for text in faults), *solved.facts()]
        report.add({"modes": solved.figures()}, facts, faults)
    if s_parameters:
        rows = None if samples is None else samples.rows
        signed = pq.verify_s_parameters(design.drawn, s_parameters, rows, same_planes=same_planes)
        spellings = "same_planes=True", "--same-planes"
        facts = [(name, text.replace(*spellings)) for name, text in signed.facts()]
        report.add({"s_parameters": signed.figures()}, facts, signed.violations)
    verdict = {"passed": not report.violations, "violations": report.violations}
    emit(verdict | report.figures, "\n\n".join(report.paragraphs), as_json)
    raise Exit(bool(report.violations))


@dataclass
class _Report:
    """What the checks of `verify` found, for a program and for a person."""

    figures: dict[str, object] = field(default_factory=dict)
    paragraphs: list[str] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)

    def add(
        self, figures: Mapping[str, object], facts: list[tuple[str, str]], faults: Sequence[str]
    ) -> None:
        self.figures |= figures
        self.paragraphs.append(aligned(facts))
        self.violations += faults

    def add_layout(
        self, found: lazy.Verification, chip: pq.Chip, samples: pq.Dataset | None
    ) -> None:
        shares = {}
        if samples is not None and found.transfer_matrix is not None:
            shares = _label_shares(chip, found.transfer_matrix, samples)
        facts = found.facts()
        facts += [(name.title(), f"{s:.1%}") for name, s in shares.items() if s is not None]
        note = lazy.SHARED_MODEL_NOTE
        figures = {"unchecked": found.unchecked, **found.figures(), **shares, "note": note}
        self.add(figures, facts, found.violations)
        self.paragraphs[-1] += f"\n{note}"


def _designs(source: Path) -> tuple[list[lazy.Design], lazy.DieOptions]:
    if _is_recipe(source):
        return lazy.read_recipe(source)
    return [lazy.Design(lazy.load_chip(source))], lazy.DieOptions()


def _label_shares(
    chip: pq.Chip, transfer: lazy.Complex, samples: pq.Dataset
) -> dict[str, float | None]:
    """How often this transfer matrix gives a table's rows the model's label, and their own."""

    predicted = chip.predict(samples.rows, transfer)
    return {
        "agreement": (predicted == chip.target.predict(samples.rows)).mean(),
        "accuracy": accuracy_of(predicted, samples),
    }


def _is_recipe(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _die_size(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*[x×]\s*(\d+\.?\d*)\s*", text, re.IGNORECASE)):
        raise ValueError(f"--die-um is a width and a height such as 3000x2500, got {text!r}")
    return float(match[1]), float(match[2])


def _source_and_layout(first: Path, second: Path | None) -> tuple[Path, Path]:
    """The two files in either order; one that is not given is looked for beside the other."""

    paths = [checked_path(path) for path in (first, second) if path]
    sources = [path for path in paths if path.suffix.lower() in (".json", ".toml")]
    layouts = [path for path in paths if path not in sources]
    if len(sources) > 1 or len(layouts) > 1:
        raise ValueError(f"give one chip or recipe and one layout, not {first} and {second}")

    def pick(candidates: list[Path], *endings: str) -> Path:
        beside = [first.with_suffix(ending) for ending in endings]
        return [*candidates, *filter(Path.is_file, beside), *beside][0]

    return pick(sources, ".json", ".toml"), pick(layouts, ".gds", ".oas")
