"""Compiling with numba, also where neither the install nor the home folder can be written to."""

import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper
from importlib.util import find_spec
from types import FunctionType
from typing import Any, TypeVar, cast

from photonic_qcn import lazy

Function = TypeVar("Function", bound=Callable[..., Any])

_HANDING_OVER = threading.Lock()
_INNER_KERNELS: list[Callable[..., Any]] = []  # those that numba has yet to hear of
_NO_C_ENTRY = {"no_cfunc_wrapper": True}  # nothing calls it, and it takes time to compile
_INNER_OPTIONS = {"forceinline": True, "fastmath": True, "error_model": "numpy", **_NO_C_ENTRY}


class _Kernel:
    """A function that goes to numba when first called, as numba takes half a second to start."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with _HANDING_OVER:
            while _INNER_KERNELS:
                lazy.numba.extending.register_jitable(**_INNER_OPTIONS)(_INNER_KERNELS.pop())
            dispatcher = self._handed_over()
        return dispatcher(*arguments, **keywords)

    def _handed_over(self) -> Any:
        if self._dispatcher is None:
            can_cache = _can_cache(self._function.__code__.co_filename)
            self._dispatcher = lazy.numba.njit(cache=can_cache, **self._options)(self._function)
            # numba finds the kernels that this one calls among its module's names.
            names = self._function.__globals__
            for name, value in list(names.items()):
                if isinstance(value, _Kernel):
                    names[name] = value._handed_over()
        return self._dispatcher


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with these options, cached on disk wherever numba finds a folder for it."""

    def deferred(function: Function) -> Function:
        return cast(Function, _Kernel(function, options | _NO_C_ENTRY))

    return deferred


def inner_kernel(function: Function) -> Function:
    """A function that is compiled into the kernels that call it, and is plain Python elsewhere."""
    _INNER_KERNELS.append(function)
    return function


def has_started() -> bool:
    """Whether this process has paid for numba's start already."""
    return "numba" in sys.modules


@contextmanager
def cache_folder_for(package: str) -> Iterator[None]:
    """Import inside this block a package that insists on caching its own kernels.

    If numba has nowhere to put them, they go into a private folder that lasts until Python exits.
    """
    spec, settings = find_spec(package), vars(lazy.numba.config)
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
        lazy.numba.njit(cache=True)(probe)
    except RuntimeError:
        return False
    return True


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pqcn-kernels-", ignore_cleanup_errors=True)
