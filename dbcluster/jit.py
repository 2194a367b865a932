"""How kernels are compiled: cached on disk, and free of the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=np.ndarray)

_compile: Any = njit  # its declared signature lacks some of the options

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, _compile(cache=True, **_OPTIONS)(function))


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing. Without reference counts it compiles and runs faster."""
    return cast(Function, _compile(cache=True, _nrt=False, **_OPTIONS)(function))


def brief_kernel(function: Function) -> Function:
    """Compile a lean kernel that keeps the GIL, since it ends sooner than another thread could take over."""
    return cast(Function, _compile(cache=True, _nrt=False, **_OPTIONS | {"nogil": False})(function))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call. A call from Python would crash."""
    return cast(Function, _compile(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def read_only(array: Array) -> Array:
    """A view that cannot be written. numba compiles once for writable arrays and again for others."""
    view = array.view()
    view.setflags(write=False)
    return view
