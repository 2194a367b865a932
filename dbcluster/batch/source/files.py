"""Which files a source names."""

from __future__ import annotations

import glob
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from dbcluster.batch.file_types import format_of, is_url, names_folder
from dbcluster.batch.reading import source_changed
from dbcluster.batch.session import Session
from dbcluster.db.names import call, starts_query
from dbcluster.errors import ClusterError


@dataclass(frozen=True)
class Files:
    """Listed once, so that every scan reads the same files."""

    paths: tuple[str, ...]
    kind: str  # parquet, csv or json
    options: Mapping[str, Any]  # the user's, for DuckDB's reader

    @classmethod
    def find(cls, session: Session, patterns: Sequence[str], options: Mapping[str, Any]) -> Files:
        paths = tuple(path for pattern in patterns for path in _matches(session, pattern))
        kinds = sorted({found.kind for found in map(format_of, paths) if found}) or ["csv"]
        if len(kinds) > 1:
            raise ClusterError(f"The files mix {' and '.join(kinds)}. Label one format at a time.")
        return cls(paths, kinds[0], options)

    @property
    def sql(self) -> str:
        """A FROM clause for Parquet or JSON. Types from the first file or rows would round later decimals."""
        defaults: dict[str, Any] = {} if "schema" in self.options else {"union_by_name": True}
        if self.kind == "json":
            defaults["sample_size"] = -1
        return call(f"read_{self.kind}", list(map(escaped, self.paths)), {**defaults, **self.options})


def file_patterns(source: Any) -> tuple[str, ...]:
    """A glob for each name, or none if the source is not files. A folder stands for its Parquet files."""
    if isinstance(source, str) and not _names_files(source):
        return ()
    names = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return ()
    return tuple(_pattern(os.fspath(name)) for name in names)


def escaped(path: str) -> str:
    """A glob that matches this file alone."""
    return path if is_url(path) else glob.escape(path)


def versions(session: Session, paths: Iterable[str]) -> dict[str, object]:
    """For each file, something that changes when it is written or replaced."""

    def version(path: str) -> object:
        if is_url(path):
            return session.rows("SELECT size, epoch_us(last_modified) FROM read_blob(?)", path)
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return {path: version(path) for path in paths}


def check_versions(session: Session, before: dict[str, object]) -> None:
    if versions(session, before) != before:
        raise source_changed()


def is_pipe(path: str) -> bool:
    try:
        mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _names_files(text: str) -> bool:
    if "." in text and os.path.isfile(text):
        return True
    if starts_query(text) or text.endswith('"'):
        return False
    return bool(format_of(text)) or "/" in text or os.sep in text or "*" in text


def _pattern(name: str) -> str:
    name = os.path.expanduser(re.sub(r"^file:(//(localhost)?)?(?=/)", "", name))
    if is_url(name):
        return name + "**/*.parquet" if names_folder(name) else name
    if os.path.isdir(name):
        return os.path.join(glob.escape(name), "**", "*.parquet")
    return glob.escape(name) if os.path.exists(name) else name


def _matches(session: Session, pattern: str) -> list[str]:
    if is_pipe(pattern):
        copy = session.folder() / Path(pattern).name
        with open(pattern, "rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        return [str(copy)]
    if pattern.startswith(("http://", "https://")):
        return [pattern]
    paths = [path for (path,) in session.rows("FROM glob(?)", pattern) if not _is_hidden(path, pattern)]
    if not paths:
        raise ClusterError(f'No files found that match "{pattern}".')
    return paths


def _is_hidden(path: str, pattern: str) -> bool:
    """Whether a wildcard matched a writer's own bookkeeping, such as _temporary/, _SUCCESS or .part.crc."""
    found, wanted = PurePath(path).parts, PurePath(pattern).parts
    if "**" in wanted:
        before = wanted.index("**")
        folders = found[before : len(found) - max(len(wanted) - before - 1, 1)]
        if any(name.startswith((".", "_")) and "=" not in name for name in folders):  # _key=1 is a partition
            return True
    if not wanted[-1].startswith("*"):
        return False
    underscore_hides = not format_of(path) or wanted[-2:] == ("**", "*.parquet")
    return found[-1].startswith((".", "_") if underscore_hides else ".")
