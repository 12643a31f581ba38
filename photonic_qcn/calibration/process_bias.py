"""Saving a fitted bias as a platform, for the next design."""

from pathlib import Path

import tomli_w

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
    text = tomli_w.dumps(process.model_dump(mode="json", exclude_none=True))
    with staged_folder(path.parent) as folder:
        (folder / path.name).write_text(text, encoding="utf-8")
        if all(load_platform(name).tables != platform.tables for name in built_in_platforms()):
            write_document(tables_path(folder / path.name), "coupling-tables", platform.tables)
