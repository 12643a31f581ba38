"""`pqcn platform list`, `new` and `build`."""

from __future__ import annotations

from pathlib import Path
from textwrap import indent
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
    advice = f"Edit {file}. If you change its stack or [array], run: pqcn platform build {file}"
    emit({"platform": file}, advice, as_json)


@command(under=commands)
def build(
    file: Annotated[Path, Argument(help="The platform's TOML file.")],
    jobs: Annotated[int, Option(help="Worker processes; -1 uses every core.")] = -1,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make a stack's coupling tables with the mode solver.

    The file needs only a wavelength, a thickness and materials. Widths, gaps and the least radius
    that it leaves out are chosen from mode solves, and printed with their reasons. It takes a
    minute or two, and writes the tables and a picture of the modes beside the file. A stack that
    the coupling model cannot hold is refused, with the widths or gaps to change.
    """
    outputs, picture = Outputs("platform build", overwrite), file.with_suffix(".modes.png")
    outputs.require_replaceable(picture)
    plan = lazy.plan_platform(file)
    bounds, n_modes = dict(plan.process.array), lazy.count_te_modes(plan.process)
    if not as_json:  # said first, so that it also stands above a refusal
        chosen = {f"array.{key}": f"{bounds[key]:<5g} {why}" for key, why in plan.reasons.items()}
        for title, keys in (("Chosen from mode solves", chosen), ("Assumed", plan.assumptions)):
            if keys:
                print(f"{title}:\n{indent(aligned(list(keys.items())), '  ')}")
        print(
            f"TE modes in the widest guide ({bounds['max_width_um']:g} µm): {n_modes}", flush=True
        )
    errors = plan.build(n_jobs=jobs, overwrite=overwrite).tables.errors
    with outputs.file(picture) as scratch:
        pq.save_figure(lazy.plot_modes(plan.process), scratch)
    tables = lazy.tables_path(file)
    summary = {
        "tables": tables,
        "picture": picture,
        "te_modes": n_modes,
        "array": bounds,
        "reasons": plan.reasons,
        "assumptions": plan.assumptions,
        "errors_per_um": errors,
    }
    facts = [
        (f"Largest {name.replace('_', ' ')} error", f"{error:.1e} rad/µm")
        for name, error in errors.items()
    ]
    emit(summary, aligned([*facts, ("Tables", str(tables)), ("Modes", str(picture))]), as_json)
