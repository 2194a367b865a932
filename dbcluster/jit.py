"""How kernels are compiled: cached on disk, and free of the GIL."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, typeof
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=np.ndarray)

_compile: Any = njit  # its declared signature lacks some of the options

primitive: Callable[[Any], Any] = intrinsic  # a function that writes its own LLVM IR

_COLLECT_AFTER = 50_000  # new objects

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing. Without reference counts it compiles and runs faster."""
    return _cached(function, _nrt=False)


def brief_kernel(function: Function) -> Function:
    """Compile a lean kernel that keeps the GIL, since it ends sooner than another thread could take over."""
    return _cached(function, _nrt=False, nogil=False)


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
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


class _WhileCompiling(event.Listener):
    """Tells a user at a terminal why nothing seems to happen, and collects garbage less often."""

    told = False
    _outermost: Any = None

    def on_start(self, compiling: Any) -> None:
        if self._outermost is None and compiling.data["dispatcher"].__module__.startswith("dbcluster."):
            self._outermost, self._thresholds = compiling.data, gc.get_threshold()
            gc.set_threshold(_COLLECT_AFTER)
            if not self.told and sys.stderr and sys.stderr.isatty():
                print("dbcluster is compiling its kernels. Later runs start at once.", file=sys.stderr)
            self.told = True

    def on_end(self, compiling: Any) -> None:
        if compiling.data is self._outermost:
            self._outermost = None
            gc.set_threshold(*self._thresholds)


event.register("numba:compile", _WhileCompiling())
