"""Platforms: a process and its coupling tables, by name or from a user's TOML file."""

from functools import cache, cached_property
from pathlib import Path
from typing import Self

from pydantic import model_validator

from photonic_qcn.chip.process import Process
from photonic_qcn.chip.tables import Coverage, Tables
from photonic_qcn.chip.validity import require_consistent_materials
from photonic_qcn.files.atomic import PathLike
from photonic_qcn.files.documents import Record, parse, read_document, read_toml, write_document

_BUILT_IN = Path(__file__).parent / "platforms"
_TABLES_KIND = "coupling-tables"


class Platform(Record):
    """Everything needed to model and draw guides on one process."""

    process: Process
    tables: Tables

    @model_validator(mode="after")
    def _tables_fit_the_process(self) -> Self:
        if self.tables.optics != self.process.optics():
            raise ValueError("the tables were made for another stack; run `pqcn platform build`")
        return self

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage.of(self.process)


def built_in_platforms() -> dict[str, Path]:
    """The TOML file of each platform that ships with the package."""
    return {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}


def load_platform(platform: Platform | PathLike) -> Platform:
    """A built-in platform by name, or a user's from its TOML file and the tables beside it."""
    if isinstance(platform, Platform):
        return platform
    if str(platform).lower() in built_in_platforms():
        return _built_in(str(platform).lower())
    if not Path(platform).is_file():
        names = ", ".join(built_in_platforms())
        raise ValueError(f"there is no platform {platform}; give {names} or a TOML file")
    return _read(Path(platform))


def require_sound(platform: Platform) -> None:
    """Refuse a platform on which the coupling model does not hold, naming what to change."""
    require_consistent_materials(platform.process)


def build_platform(path: PathLike, *, n_jobs: int = -1, rough: bool = False) -> Platform:
    """Solve the modes of the process in a TOML file, and save its tables beside it."""
    from photonic_qcn.chip.tabulation import build_tables

    process = read_toml(path, Process)
    tables = build_tables(process, n_jobs=n_jobs, rough=rough)
    write_document(tables_path(path), _TABLES_KIND, tables)
    return Platform(process=process, tables=tables)


def tables_path(path: PathLike) -> Path:
    """Where the tables of a platform's TOML file are kept."""
    return Path(path).with_suffix(".tables.json")


@cache
def _built_in(name: str) -> Platform:
    return _read(built_in_platforms()[name])


def _read(path: Path) -> Platform:
    process = read_toml(path, Process)
    # A built-in stack with other rules, variation or bias needs no tables of its own.
    for candidate in map(tables_path, [path, *built_in_platforms().values()]):
        if candidate.is_file():
            tables = parse(Tables, read_document(candidate, _TABLES_KIND)[1], candidate)
            if tables.optics == process.optics():
                return Platform(process=process, tables=tables)
    raise ValueError(f"{path} has no tables for its stack yet; run `pqcn platform build {path}`")
