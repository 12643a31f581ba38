"""Compiling with numba, also where neither the install nor the home folder can be written to."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from types import FunctionType
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with these options, cached on disk wherever numba finds a folder for it."""

    def compiled(function: Function) -> Function:
        can_cache = _can_cache(function.__code__.co_filename)
        return numba.njit(cache=can_cache, **options)(function)

    return compiled


@contextmanager
def cache_folder_for(package: str) -> Iterator[None]:
    """Import inside this block a package that insists on caching its own kernels.

    If numba has nowhere to put them, they go into a private folder that lasts until Python exits.
    """
    spec, settings = find_spec(package), vars(numba.config)
    chosen = settings["CACHE_DIR"]
    if spec and spec.origin and not _can_cache(spec.origin):
        settings["CACHE_DIR"] = _private_folder().name
    try:
        yield
    finally:
        settings["CACHE_DIR"] = chosen


@cache
def _can_cache(source_file: str) -> bool:
    """Ask numba itself, with an empty function that claims to come from this file."""
    probe = FunctionType((lambda: None).__code__.replace(co_filename=source_file), globals())
    try:
        numba.njit(cache=True)(probe)
    except RuntimeError:
        return False
    return True


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pqcn-kernels-", ignore_cleanup_errors=True)
