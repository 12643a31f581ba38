"""One HTML file with its pictures inside, and the look of every plot. All text is escaped."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib as mpl
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from photonic_qcn.files.atomic import PathLike, staged_file, write_text

P = ParamSpec("P")

WIDTH_IN = 9.0
_STYLE: Any = {  # Matplotlib types its keys as literals that differ between releases
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "savefig.dpi": 120,
    "text.parse_math": False,  # a class may be called "$5"
}


def styled(plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Build a figure in the project's style."""

    @wraps(plot)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):
            return plot(*args, **kwargs)

    return wrapper


def image_bytes(figure: Figure, kind: str = "png") -> bytes:
    """The figure as an image file's content."""
    buffer = io.BytesIO()
    with mpl.rc_context(_STYLE):
        figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure atomically, in the format that the name's ending says.

    Returns:
        Nothing. The file is .png, .pdf or .svg, at the resolution of the reports.

    Example:
        >>> pq.save_figure(pq.plot_array(chip), "array.svg")
        >>> from pathlib import Path
        >>> Path("array.svg").read_text(encoding="utf-8")[:5]
        '<?xml'
    """
    with staged_file(path) as scratch:
        scratch.write_bytes(image_bytes(figure, Path(path).suffix.lstrip(".").lower() or "png"))


def class_names(classes: Iterable[object]) -> list[str]:
    """Users' classes as plots show them: cut to fit on an axis.

    One that the font cannot draw, or that is cut to the same text as another, becomes "class 0",
    "class 1" and so on, by its place among the classes.
    """
    glyphs = get_font(findfont(FontProperties())).get_charmap()
    names = [_cut(str(label)) for label in classes]
    return [
        name
        if names.count(name) == 1 and all(ord(character) in glyphs for character in name)
        else f"class {number}"
        for number, name in enumerate(names)
    ]


def _cut(text: str, most: int = 18) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


@dataclass(frozen=True)
class Picture:
    """A figure, or the bytes of a PNG, over its caption."""

    figure: Figure | bytes
    caption: str

    @cached_property
    def png(self) -> bytes:
        return self.figure if isinstance(self.figure, bytes) else image_bytes(self.figure)

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Grid:
    """A table of text. Without a header, each row is a name and its value."""

    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and pictures, in the order given."""

    title: str
    blocks: Sequence[str | Grid | Picture]


def write_page(path: PathLike, title: str, sections: Sequence[Section]) -> None:
    """Write the report atomically."""
    loader = PackageLoader("photonic_qcn.report", ".")
    template = Environment(loader=loader, autoescape=True).get_template("page.html")
    write_text(path, template.render(title=title, sections=sections))
