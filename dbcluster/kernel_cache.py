"""Keeps compiled kernels on disk, under a digest of the whole package's source.

This replaces the files of numba's cache, through private names, because they can hold the wrong machine code.
Their key covers only a kernel's own file, though a kernel contains code and constants from others. And two
processes that save at once can leave the index pointing at each other's code. Here each version of a kernel
is one file, named by all that it depends on, and appears by an atomic rename.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parent


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("[!.]*.py")):
        digest.update(path.relative_to(_PACKAGE).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()[:16]


_SOURCE = _source_digest()


def enable_caching(dispatcher: Any) -> None:
    """numba chooses the folder. If none is writable, or the source is in an archive, nothing is cached."""
    if _PACKAGE.is_dir():
        with suppress(RuntimeError):
            dispatcher.enable_caching()
            dispatcher._cache._cache_file = _KernelFiles(
                Path(dispatcher.stats.cache_path), dispatcher.py_func
            )


class _KernelFiles:
    """The compiled versions of one function. numba's key holds the argument types and the processor."""

    def __init__(self, folder: Path, function: Any) -> None:
        self._folder = folder
        self._function = function.__module__, function.__qualname__, function.__code__.co_firstlineno

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # absent, or cut short by a crash
            stored_key, code = pickle.loads(self._path(key).read_bytes())
            return code if stored_key == key else None
        return None

    def save(self, key: Any, code: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next process its compile time
            if _source_digest() != _SOURCE:
                return  # the package was replaced while this process ran
            draft = self._folder / f"{_SOURCE}-{uuid4().hex}.nbc"
            draft.write_bytes(dumps((key, code)))
            draft.replace(self._path(key))
            for file in self._folder.glob("*.nb[ci]"):
                if not file.name.startswith(_SOURCE):
                    file.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        compiler = sys.version, numba.__version__, numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        version = hashlib.sha256(repr((self._function, key, compiler)).encode()).hexdigest()[:24]
        return self._folder / f"{_SOURCE}-{version}.nbc"
