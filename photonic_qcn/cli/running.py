"""`pqcn run`: the main job."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from photonic_qcn.cli import options
from photonic_qcn.cli.app import (
    DataArgument,
    JsonOption,
    LabelOption,
    OverwriteOption,
    SeedOption,
    aligned,
    app,
    emit,
    require_distinct,
)


@app.command()
def run(
    data: DataArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write to.")] = Path("out"),
    label: LabelOption = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    delimiter: options.Delimiter = None,
    header_row: options.HeaderRow = None,
    model: options.Model = "qcn",
    hidden: options.Hidden = None,
    components: options.Components = None,
    encoding: options.Encoding = None,
    training: options.Training = "gradient",
    topology: options.Topology = None,
    dephasing: options.Dephasing = 0.0,
    degree: options.Degree = None,
    test_share: options.TestShare = 0.25,
    platform: options.Platform = "sin300",
    method: options.Method = "effects",
    for_yield: options.ForYield = True,
    mismatch_nm: options.Spread = None,
    max_guides: options.MaxGuides = None,
    max_length_um: options.MaxLength = 12_000,
    inputs: Annotated[
        Literal["tunable", "facet"] | None,
        typer.Option(
            help="One laser and heaters, or edge couplers and no metal. [default: tunable]"
        ),
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train, design, draw and verify a chip for a table.

    Writes model.json, chip.json, chip.gds and report.html, and prints the held-out accuracy of
    the network beside that of the polygons read back from the GDS.
    """
    from photonic_qcn import workflow
    from photonic_qcn.models.datasets import load_dataset

    require_distinct([out / name for name in workflow.OWN_FILES], data, platform)
    dataset = load_dataset(
        data,
        label,
        ignore or (),
        keep=keep or (),
        allow_complex=encoding == "raw",
        delimiter=delimiter,
        header_row=header_row,
    )
    estimator = options.make_model(
        model,
        seed,
        components,
        n_hidden=hidden,
        encoding=encoding,
        training=training,
        topology=topology,
        dephasing=dephasing,
        degree=degree,
    )
    result = workflow.run(
        dataset,
        out,
        model=estimator,
        platform=platform,
        test_share=test_share,
        seed=seed,
        variation=options.make_variation(platform, mismatch_nm=mismatch_nm),
        die={"inputs": inputs},
        overwrite=overwrite,
        method=method,
        for_yield=for_yield,
        max_guides=max_guides,
        max_length_um=max_length_um,
    )
    summary = {
        "network_accuracy": result.model_accuracy,
        "chip_accuracy": result.chip_accuracy,
        "agreement": result.agreement,
        "yield": result.study.fabrication and vars(result.study.fabrication.passing),
        "yield_untrimmed": result.study.untrimmed and vars(result.study.untrimmed.passing),
        "warnings": result.assessment.warnings(),
        "notes": dataset.notes,
        "label_column": dataset.label_name,
        "ignored": dataset.ignored,
        "class_counts": dataset.class_counts(),
        "held_out_rows": len(result.held_out.rows),
        "guides": result.chip.n_guides,
        "length_um": result.chip.length_um,
        "folder": out,
    }
    emit(summary, aligned([*result.facts(), ("Report", str(out / "report.html"))]), as_json)
