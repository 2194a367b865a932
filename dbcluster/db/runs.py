"""The runs that queries are using. Nothing tells Python that a query has ended, so their end is inferred.

A connection has one query open at a time. So when a connection opens a run for a new query, its earlier runs
are over. A result can outlive its connection, though: when a connection is collected, its runs that may
still be read become orphans, and only the longest unused of those are dropped, past a bound.

There is no lock, which a fork or a finalizer could find taken. Each change is one dictionary operation.
"""

from dataclasses import dataclass
from itertools import count
from time import monotonic
from typing import Any, Protocol

from dbcluster.errors import ClusterError

ORPHAN_BYTES = 2**25


class Work(Protocol):
    @property
    def bytes_needed(self) -> int:
        """What it holds for a result that may still be read."""


@dataclass
class _Entry:
    work: Work
    session: int | None  # None once orphaned
    used: float


_numbers = count(1)
_entries: dict[int, _Entry] = {}
_latest_query: dict[int, int] = {}


def add(work: Work, session: int, query: int) -> int:
    if _latest_query.get(session) != query:
        for number, entry in _entries.copy().items():
            if entry.session == session:
                drop(number)
    _latest_query[session] = query
    number = next(_numbers)
    _entries[number] = _Entry(work, session, monotonic())
    return number


def get(number: int) -> Any:
    if not (entry := _entries.get(number)):
        raise ClusterError(
            "This result was left unread after its connection was closed. Run the query again."
        )
    entry.used = monotonic()
    return entry.work


def drop(number: int) -> None:
    _entries.pop(number, None)


def end_session(session: int) -> None:
    _latest_query.pop(session, None)
    held = 0
    for number, entry in sorted(_entries.copy().items(), key=lambda item: -item[1].used):
        if entry.session in (session, None):
            entry.session, needed = None, entry.work.bytes_needed
            if not needed or held > ORPHAN_BYTES:
                drop(number)
            held += needed
