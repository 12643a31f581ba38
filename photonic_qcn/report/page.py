"""One HTML file with its pictures inside. All text is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from photonic_qcn.files.atomic import PathLike, write_text
from photonic_qcn.report.canvas import image_bytes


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
