"""`pqcn platform list`, `new` and `build`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import photonic_qcn as pq
from photonic_qcn import lazy
from photonic_qcn.cli.app import aligned, app, command, emit
from photonic_qcn.cli.options import JsonOption, OverwriteOption
from photonic_qcn.files.atomic import write_text
from photonic_qcn.files.outputs import Outputs

commands = Typer(help="List, copy and build platforms.", no_args_is_help=True)
app.add_typer(commands, name="platform")


@command("list", under=commands)
def list_platforms(as_json: JsonOption = False) -> None:
    """Name the built-in platforms."""

    found = {name: pq.load_platform(name).process.description for name in lazy.built_in_platforms()}
    emit(found, aligned(list(found.items())), as_json)


@command(under=commands)
def new(
    file: Annotated[Path, Argument(help="The TOML file to create.")],
    like: Annotated[str, Option(help="The built-in platform to start from.")] = "sin300",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Start a platform file of your own from a built-in one."""

    templates = lazy.built_in_platforms()
    if like not in templates:
        raise ValueError(f"there is no platform {like}; give {' or '.join(templates)}")
    text = templates[like].read_text(encoding="utf-8")
    with Outputs("platform new", overwrite).file(file) as scratch:
        write_text(scratch, text.replace(f'name = "{like}"', f'name = "my-{like}"', 1))
    emit({"platform": file}, f"Edit {file}, then run: pqcn platform build {file}", as_json)


@command(under=commands)
def build(
    file: Annotated[Path, Argument(help="The platform's TOML file.")],
    jobs: Annotated[int, Option(help="Worker processes; -1 uses every core.")] = -1,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make a stack's coupling tables with the mode solver.

    It takes a few minutes, and writes the tables beside the file. A stack that the coupling
    model cannot hold is refused, with the widths or gaps to change.
    """

    process = lazy.read_toml(file, lazy.Process)
    lazy.require_consistent_materials(process)
    n_modes = lazy.count_te_modes(process)
    if not as_json:  # said first, so that it also stands above a refusal
        width_um = process.array.max_width_um
        print(f"TE modes in the widest guide ({width_um:g} µm): {n_modes}", flush=True)
    errors = pq.build_platform(file, n_jobs=jobs, overwrite=overwrite).tables.errors
    facts = [(f"Largest {name} error", f"{error:.1e} rad/µm") for name, error in errors.items()]
    written = lazy.tables_path(file)
    emit(
        {"tables": written, "te_modes": n_modes, "errors_per_um": errors},
        aligned([*facts, ("Tables", str(written))]),
        as_json,
    )
