"""Where the four outputs go. They are written under private names, and published together."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import pyarrow as pa

from dbcluster.batch.files import FileOutputs, FolderOutputs
from dbcluster.batch.formats import format_of, is_url, names_folder
from dbcluster.batch.session import Session
from dbcluster.batch.source import Source
from dbcluster.batch.tables import TableOutputs
from dbcluster.db.names import TableName
from dbcluster.errors import ClusterError


class Destination(Protocol):
    @property
    def names(self) -> dict[str, str]:
        """The final name of the rows, model, clusters and metrics."""

    def claim(self, session: Session, source: Source, replace: bool) -> None:
        """Refuse a destination that is taken, is read by the source, or cannot be written."""

    def is_shared(self, session: Session) -> bool:
        """Whether another connection to the database may write it."""

    def write(
        self, session: Session, output: str, query: str, sample: pa.RecordBatch | None = None
    ) -> str | None:
        """Write an output privately. Returns a FROM clause for it, if the format keeps its types.

        A `sample` of the rows only helps to choose their encoding.
        """

    def publish(self, session: Session) -> None: ...

    def published(self, output: str) -> str:
        """A FROM clause for an output under its final name."""


def destination(into: Any) -> Destination:
    if not isinstance(into, str | os.PathLike):
        raise ClusterError(f"into must name a table, a file or a folder, not {into!r}.")
    name = os.fspath(into)
    if is_url(name):
        raise ClusterError(f"{name} cannot be written all or nothing. Write to a local path, and upload it.")
    if names_folder(name) or (not isinstance(into, str) and os.path.isdir(name)):
        return FolderOutputs(name)
    if found := format_of(name):
        return FileOutputs(name, found)
    if not isinstance(into, str) or (("/" in name or os.sep in name) and not name.endswith('"')):
        raise ClusterError(
            f"The format of {name} is unknown. End it with .parquet, .csv, .tsv, .json or .jsonl, "
            "or with a slash for a folder."
        )
    return TableOutputs(TableName.parse(name))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C, for the moment in which a finished job is published."""
    previous = signal.getsignal(signal.SIGINT)
    if previous is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
