"""Threads for GIL-free kernels. None outlives its work, so idle and forked processes hold none."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int] = ContextVar("threads", default=os.cpu_count() or 1)


class thread_limit:
    """A context in which work uses at most this many threads. A class, since it is entered for every chunk."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        self._token = _threads.set(self._threads)

    def __exit__(self, *error: object) -> None:
        _threads.reset(self._token)


def thread_count() -> int:
    return _threads.get()


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The result for each item, in order. The caller works too, so an error or Ctrl-C ends it between items."""
    helpers = min(_threads.get(), len(items)) - 1
    if helpers <= 0:
        return [work(item) for item in items]
    waiting, results = deque(enumerate(items)), {}

    def drain() -> None:
        try:
            with thread_limit(1):
                while job := _next(waiting):
                    results[job[0]] = work(job[1])
        finally:
            waiting.clear()

    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(drain) for _ in range(helpers)]
        drain()
    for other in others:
        other.result()
    return [results[place] for place in range(len(items))]


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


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
