"""Publishing several files as one, although a file system renames only one at a time.

A job holds the hidden folder .NAME.partial beside its outputs. In it are

    lock      held by the running job
    <random>  the files that it is writing
    ready     the complete outputs under their final names, until all have been moved out
    old       the outputs that those replace

One rename creates `ready`, and that decides the matter: if the job is killed from then on, the next one
finishes the move. Before it, the next one discards everything.
"""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from dbcluster.errors import ClusterError

_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.ENOLCK  # as on some network file systems


class Staging:
    def __init__(self, home: str, name: str) -> None:
        self._stem, self._home = Path(home, name), Path(home).absolute()
        self._folder = self._home / f".{name}.partial"
        self._ready, self._old = self._folder / "ready", self._folder / "old"
        self.drafts = self._folder / token_hex(4)  # a killed job's Dask tasks may still write to their own

    @property
    def is_half_published(self) -> bool:
        return any(self._ready.glob("*"))

    def __enter__(self) -> Staging:
        self._lock = self._acquire()
        try:
            if self._ready.exists():
                self._move_in()
            self._discard()
            self.drafts.mkdir()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        if not self.is_half_published:
            self._discard()
        if sys.platform == "win32":
            os.close(self._lock)
        with suppress(OSError):
            (self._folder / "lock").unlink()  # while it is held, or this might be the next job's
        if sys.platform != "win32":
            os.close(self._lock)
        with suppress(OSError):
            self._folder.rmdir()

    def publish(self, names: Mapping[str, str]) -> None:
        """Give each draft its final name. After an error, the old outputs are back."""
        (gathered := self.drafts / "complete").mkdir()
        for draft, name in names.items():
            if (self._home / name).exists():
                with suppress(OSError):  # not every file system has modes
                    shutil.copymode(self._home / name, self.drafts / draft)
            os.replace(self.drafts / draft, gathered / name)
        for path in (*gathered.rglob("*"), gathered):
            flush(path)
        os.replace(gathered, self._ready)
        try:
            flush(self._folder)
            self._move_in()
        except OSError:
            self._move_back(sorted(names.values()))
            os.replace(self._ready, gathered)
            raise

    def _move_in(self) -> None:
        self._old.mkdir(exist_ok=True)
        for new in sorted(self._ready.iterdir(), reverse=True):  # the rows come last
            final, old = self._home / new.name, self._old / new.name
            if os.path.lexists(final) and not os.path.lexists(old):
                try:
                    os.link(final, old, follow_symlinks=False)  # so that readers never miss the file
                except (OSError, NotImplementedError):  # a folder, or a file system without links
                    os.replace(final, old)
            os.replace(new, final)
        flush(self._home)

    def _move_back(self, names: list[str]) -> None:
        for name in names:
            final, old = self._home / name, self._old / name
            if not (self._ready / name).exists():
                os.replace(final, self._ready / name)
            if os.path.lexists(old) and not os.path.lexists(final):
                os.replace(old, final)

    def _discard(self) -> None:
        for path in self._folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)

    def _acquire(self) -> int:
        """The operating system releases the lock of a process that is killed."""
        busy = ClusterError(f"Another job is writing {self._stem}. Wait for it, or choose another name.")
        path = self._folder / "lock"
        self._folder.mkdir(parents=True, exist_ok=True)
        if sys.platform == "win32":  # where an open file cannot be deleted
            try:
                path.unlink(missing_ok=True)
                return os.open(path, os.O_CREAT | os.O_EXCL)
            except (PermissionError, FileExistsError):
                raise busy from None
        import fcntl

        lock = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = os.path.samestat(os.fstat(lock), path.stat())  # its last holder may just have removed it
        except OSError as error:
            held = error.errno in _UNSUPPORTED
        if not held:
            os.close(lock)
            raise busy
        return lock


def flush(path: Path) -> None:
    """Make the disk hold it, so that a power cut cannot leave a final name on an empty file."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        finally:
            os.close(descriptor)
