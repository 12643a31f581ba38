"""Platforms: a process and its coupling tables, by name or from a user's TOML file."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import tomli_w
from pydantic import model_validator

from photonic_qcn import lazy
from photonic_qcn.files.atomic import PathLike, staged_folder
from photonic_qcn.files.documents import Record, read_record, read_toml, write_document
from photonic_qcn.files.outputs import Outputs
from photonic_qcn.waveguides.platform_file import PlatformFile
from photonic_qcn.waveguides.process import Bias, Process, require_consistent_materials
from photonic_qcn.waveguides.tables import BUILT_IN, TABLES_KIND, Coverage, Tables

_CALIBRATED = "-calibrated"


class Platform(Record):
    """Everything needed to model and draw guides on one process.

    Attributes:
        process: What the platform's TOML file says.
        tables: The fits to its mode solves, from which the coupling model is evaluated.

    Example:
        >>> chip.platform.process.name
        'sin300'
    """

    process: Process
    tables: Tables

    @model_validator(mode="after")
    def _tables_fit_the_process(self) -> Self:
        if not self.tables.made_for(self.process, self.process.array):
            raise ValueError("the tables were made for another stack; run build_platform()")
        return self

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage.of(self.process, self.process.array)


def built_in_platforms() -> dict[str, Path]:
    """The TOML file of each platform that ships with the package."""
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}


def load_platform(platform: Platform | PathLike) -> Platform:
    """A built-in platform by name, or a user's from its TOML file and the tables beside it.

    Returns:
        The process, with lengths in µm, and its coupling tables.

    Example:
        >>> pq.load_platform("sin300").process.thickness_um
        0.3
    """
    if isinstance(platform, Platform):
        return platform
    if str(platform).lower() in built_in_platforms():
        return _built_in(str(platform).lower())
    if not Path(platform).is_file():
        names = ", ".join(built_in_platforms())
        raise ValueError(f"there is no platform {platform}; give {names} or a TOML file")
    return _read(Path(platform))


def require_sound(platform: Platform) -> None:
    """Refuse a platform on which the coupling model does not hold, naming what to change.

    The built-in tables pass at once. Any others are compared with a few seconds of mode solves.
    """
    if any(platform.tables == _built_in(name).tables for name in built_in_platforms()):
        return

    try:
        require_consistent_materials(platform.process)
        lazy.require_usable_guides(platform.process)
        lazy.require_accurate_tables(platform)
    except ValueError as error:
        raise ValueError(f"platform {platform.process.name}: {error}") from None


@dataclass(frozen=True)
class PlatformPlan:
    """A platform's file, completed and ready for its tables to be made.

    Attributes:
        reasons: For each key of `[array]` that the file leaves out, why it has its value.
        assumptions: For each other key that it leaves out, what stands in for it.
    """

    path: Path
    process: Process
    reasons: Mapping[str, str]
    assumptions: Mapping[str, str]

    def build(self, *, n_jobs: int = -1, rough: bool = False, overwrite: bool = False) -> Platform:
        """Check the process, make its tables and save them, as `build_platform` describes."""

        process, target = self.process, tables_path(self.path)
        outputs = Outputs("platform build", overwrite=overwrite or _holds_tables(target))
        outputs.require_replaceable(target)
        lazy.require_usable_guides(process)
        lazy.require_uncoupled_ends(process)
        for tables in lazy.build_tables(
            process.cross_section, process.array, n_jobs=n_jobs, rough=rough
        ):
            if not rough:
                lazy.require_accurate_tables(Platform(process=process, tables=tables))
        with outputs.file(target) as scratch:
            write_document(scratch, TABLES_KIND, tables)
        return Platform(process=process, tables=tables)


def plan_platform(path: PathLike) -> PlatformPlan:
    """Read a platform's file, and choose the bounds that it leaves out: some seconds of solves."""

    file = read_toml(path, PlatformFile)
    require_consistent_materials(file)
    reasons: Mapping[str, str] = {}
    if file.gives_every_bound:
        bounds = file.bounds(file.array, path)
    else:
        chosen = lazy.choose_bounds(
            file.cross_section,
            file.array,
            min_width_um=file.rules.min_width_um,
            min_space_um=file.rules.min_space_um,
            min_radius_um=file.rules.min_radius_um or 0.0,
        )
        bounds, reasons = chosen.bounds, chosen.reasons
    return PlatformPlan(Path(path), file.process(bounds, path), reasons, file.assumptions())


def build_platform(
    path: PathLike, *, n_jobs: int = -1, rough: bool = False, overwrite: bool = False
) -> Platform:
    """Solve the modes of the process in a TOML file, and save its tables beside it.

    The file needs only the wavelength, the thickness and the materials. The bounds that it leaves
    out of `[array]` are chosen from mode solves, and kept with the tables.

    Args:
        n_jobs: Worker processes; -1 uses every core.
        rough: Use a tenth of the solves, to try a stack. The tables' accuracy is then checked only
            when a design uses them.
        overwrite: Replace whatever has the tables' file name, even if it holds no tables.

    Returns:
        The platform, as `load_platform` reads it from now on.

    Raises:
        ValueError: If the coupling model cannot hold the process. No tables are written, and the
            message names the widths, gaps or material terms to change.

    Example:
        >>> platform = pq.build_platform("my-stack.toml")  # doctest: +SKIP
    """
    return plan_platform(path).build(n_jobs=n_jobs, rough=rough, overwrite=overwrite)


def save_biased_platform(platform: Platform, bias: Bias, path: PathLike) -> None:
    """Write the platform's TOML file with this bias and, unless they are built in, its tables."""
    path = Path(path)
    if path.suffix != ".toml":
        raise ValueError(f"a platform is a .toml file, not {path.name}")
    process = platform.process
    process = process.replace(bias=bias, name=process.name.removesuffix(_CALIBRATED) + _CALIBRATED)
    text = tomli_w.dumps(process.model_dump(mode="json", exclude_none=True))
    with staged_folder(path.parent) as folder:
        (folder / path.name).write_text(text, encoding="utf-8")
        if all(load_platform(name).tables != platform.tables for name in built_in_platforms()):
            write_document(tables_path(folder / path.name), TABLES_KIND, platform.tables)


def tables_path(path: PathLike) -> Path:
    """Where the tables of a platform's TOML file are kept."""
    return Path(path).with_suffix(".tables.json")


@cache
def _built_in(name: str) -> Platform:
    return _read(built_in_platforms()[name])


def _holds_tables(path: Path) -> bool:
    """Whether a file holds tables and nothing else, which only a build makes."""
    try:
        read_record(path, TABLES_KIND, Tables)
    except (OSError, ValueError):
        return False
    return True


def _read(path: Path) -> Platform:
    file = read_toml(path, PlatformFile)
    if file.gives_every_bound:
        file.process(file.bounds(file.array, path), path)  # a fault in the file comes first
    # A built-in stack with other rules, variation or bias needs no tables of its own.
    for candidate in map(tables_path, [path, *built_in_platforms().values()]):
        if candidate.is_file():
            tables = read_record(candidate, TABLES_KIND, Tables)
            if file.can_use(tables):
                process = file.process(file.bounds(tables.array, path), path)
                return Platform(process=process, tables=tables)
    require_consistent_materials(file)
    raise ValueError(f"{path} has no tables for its stack yet; run build_platform() on it")
