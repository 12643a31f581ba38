"""Progress bars for long work, shown only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield `items` under a bar on standard error that vanishes at the end."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        return items
    return track(items, description, total, console=console, transient=True)
