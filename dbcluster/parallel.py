"""Threads for GIL-free kernels. None outlives its work, so idle and forked processes hold none."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int] = ContextVar("threads", default=os.cpu_count() or 1)


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    token = _threads.set(threads)
    try:
        yield
    finally:
        _threads.reset(token)


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The result for each item, in order. Ctrl-C takes effect between items."""
    threads = min(_threads.get(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads, initializer=_threads.set, initargs=(1,)) as pool:
        return list(pool.map(work, items))


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class Background:
    """Runs tasks one after another, beside the caller where the thread limit allows."""

    def __init__(self) -> None:
        self._running: Future[None] | None = None

    def submit(self, task: Callable[[], None]) -> None:
        self.wait()
        if _threads.get() == 1:
            return task()
        context = copy_context()
        context.run(_threads.set, _threads.get() - 1)
        pool = ThreadPoolExecutor(1)
        self._running = pool.submit(context.run, task)
        pool.shutdown(wait=False)

    def wait(self) -> None:
        """Let the last task end, and raise what it raised."""
        running, self._running = self._running, None
        if running:
            running.result()
