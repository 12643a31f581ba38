"""Saving a fitted bias as a platform, for the next design."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from photonic_qcn.chip.platform import Platform, built_in_platforms, load_platform, tables_path
from photonic_qcn.chip.process import Bias
from photonic_qcn.files.atomic import PathLike, staged_folder
from photonic_qcn.files.documents import write_document

_SUFFIX = "-calibrated"


def save_biased_platform(platform: Platform, bias: Bias, path: PathLike) -> None:
    """Write the platform's TOML file with this bias and, unless they are built in, its tables."""
    path = Path(path)
    if path.suffix != ".toml":
        raise ValueError(f"a platform is a .toml file, not {path.name}")
    process = platform.process
    process = process.replace(bias=bias, name=process.name.removesuffix(_SUFFIX) + _SUFFIX)
    lines = _toml_lines(process.model_dump(mode="json", exclude_none=True))
    with staged_folder(path.parent) as folder:
        (folder / path.name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        if all(load_platform(name).tables != platform.tables for name in built_in_platforms()):
            write_document(tables_path(folder / path.name), "coupling-tables", platform.tables)


def _toml_lines(table: dict[str, Any], heading: tuple[str, ...] = ()) -> Iterator[str]:
    """The standard library only reads TOML, but JSON's strings, numbers and lists are TOML's."""

    def written(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    names = {key: key if key.isascii() and key.isidentifier() else written(key) for key in table}
    if heading:
        yield f"\n[{'.'.join(heading)}]"
    for key, value in table.items():
        if not isinstance(value, dict):
            yield f"{names[key]} = {written(value)}"
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _toml_lines(value, (*heading, names[key]))
