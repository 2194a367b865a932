"""Ctrl-C and SIGTERM. Both raise KeyboardInterrupt, except while a finished job is being published."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from itertools import cycle
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

INTERRUPTED = 130  # the exit status


class _Stop:
    """The command line's signal handler."""

    called = False

    def __call__(self, number: int, frame: object) -> None:
        self.called = True
        raise KeyboardInterrupt


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """For the command line: tidy up after either signal, and exit quietly."""
    stop = _Stop()
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background job ignores it
        signal.signal(signal.SIGINT, stop)
    try:
        yield
    except (Exception, KeyboardInterrupt):
        if stop.called:  # DuckDB may have turned the KeyboardInterrupt into any error
            sys.exit(INTERRUPTED)
        raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Let a finished job publish and return.

    The command line ignores both signals from here to its exit, so that its status tells what was published.
    Any other program loses a Ctrl-C, and receives a SIGTERM afterwards.
    """
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    if threading.current_thread() is not threading.main_thread() or None in previous.values():
        yield  # Python cannot change these handlers
        return
    if isinstance(previous[signal.SIGTERM], _Stop):
        for number in previous:
            signal.signal(number, signal.SIG_IGN)
        yield
        return
    received = set()
    try:
        for number in previous:
            signal.signal(number, lambda number, _: received.add(number))
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)


def is_ctrl_c(error: BaseException) -> bool:
    """Whether DuckDB raised this error in place of KeyboardInterrupt."""
    return "failed: KeyboardInterrupt" in str(error) or (
        isinstance(error, RuntimeError) and str(error) == "Query interrupted"
    )


def interrupt_until(done: Sequence[Future], *connections: DuckDBPyConnection) -> None:
    """Stop queries that run on other threads. It repeats, since a query that is still starting misses it."""
    for connection in cycle(connections):
        if not wait(done, timeout=0.1).not_done:
            return
        connection.interrupt()
