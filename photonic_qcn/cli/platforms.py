"""`pqcn platform`."""

from pathlib import Path
from typing import Annotated

import typer

from photonic_qcn.cli.app import JsonOption, OverwriteOption, aligned, app, emit
from photonic_qcn.files.outputs import Outputs

commands = typer.Typer(help="List, copy and build platforms.", no_args_is_help=True)
app.add_typer(commands, name="platform")


@commands.command("list")
def list_platforms(as_json: JsonOption = False) -> None:
    """Name the built-in platforms."""
    from photonic_qcn.chip.platform import built_in_platforms, load_platform

    found = {name: load_platform(name).process.description for name in built_in_platforms()}
    emit(found, aligned(list(found.items())), as_json)


@commands.command()
def new(
    file: Annotated[Path, typer.Argument(help="The TOML file to create.")],
    like: Annotated[str, typer.Option(help="The built-in platform to start from.")] = "sin300",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Start a platform file of your own from a built-in one."""
    from photonic_qcn.chip.platform import built_in_platforms
    from photonic_qcn.files.atomic import write_text

    templates = built_in_platforms()
    if like not in templates:
        raise ValueError(f"there is no platform {like}; give {' or '.join(templates)}")
    text = templates[like].read_text(encoding="utf-8")
    with Outputs("platform new", overwrite).file(file) as scratch:
        write_text(scratch, text.replace(f'name = "{like}"', f'name = "my-{like}"', 1))
    emit({"platform": file}, f"Edit {file}, then run: pqcn platform build {file}", as_json)


@commands.command()
def build(
    file: Annotated[Path, typer.Argument(help="The platform's TOML file.")],
    jobs: Annotated[int, typer.Option(help="Worker processes; -1 uses every core.")] = -1,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make a stack's coupling tables with the mode solver.

    It takes a few minutes, and writes the tables beside the file. A stack that the coupling
    model cannot hold is refused, with the widths or gaps to change.
    """
    from photonic_qcn.chip.platform import build_platform, tables_path
    from photonic_qcn.chip.process import Process, require_consistent_materials
    from photonic_qcn.chip.validity import count_te_modes
    from photonic_qcn.files.documents import read_toml

    process = read_toml(file, Process)
    require_consistent_materials(process)
    n_modes = count_te_modes(process)
    if not as_json:  # said first, so that it also stands above a refusal
        width_um = process.array.max_width_um
        print(f"TE modes in the widest guide ({width_um:g} µm): {n_modes}", flush=True)
    errors = build_platform(file, n_jobs=jobs, overwrite=overwrite).tables.errors
    facts = [(f"Largest {name} error", f"{error:.1e} rad/µm") for name, error in errors.items()]
    written = tables_path(file)
    emit(
        {"tables": written, "te_modes": n_modes, "errors_per_um": errors},
        aligned([*facts, ("Tables", str(written))]),
        as_json,
    )
