"""How kernels are compiled: cached on disk, and free of the GIL."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, typeof
from numba.core import event
from numba.extending import intrinsic

from dbcluster.kernel_cache import enable_caching

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=np.ndarray)

_compile: Any = njit  # its declared signature lacks some of the options

primitive: Callable[[Any], Any] = intrinsic  # a function that writes its own LLVM IR

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing, without reference counts.

    numba does not document `_nrt`, but clustering 4 million 2-d rows takes over twice as long without it.
    """
    return _cached(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A part of the kernels that call it, compiled with them and not by itself."""
    return cast(Function, _compile(inline="always", **_OPTIONS)(function))


def compiled_for(function: Any, *arguments: Any) -> Any:
    """A kernel's version for arguments of exactly these types, which it no longer checks."""
    return function.compile(tuple(map(typeof, arguments)))


def read_only(array: Array) -> Array:
    """A view that cannot be written. numba compiles once for writable arrays and again for others."""
    view = array.view()
    view.setflags(write=False)
    return view


def _cached(function: Function, **options: bool) -> Function:
    dispatcher = _compile(**_OPTIONS | options)(function)
    enable_caching(dispatcher)
    return cast(Function, dispatcher)


class _CompileNotice(event.Listener):
    """Tells a user at a terminal, once, why nothing seems to happen."""

    told = False

    def on_start(self, compiling: Any) -> None:
        if not self.told and compiling.data["dispatcher"].__module__.startswith("dbcluster."):
            self.told = True
            if sys.stderr and sys.stderr.isatty():
                print("dbcluster is compiling its kernels. Later runs start at once.", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
