"""Threads for GIL-free kernels. None outlives its work, so idle and forked processes hold none."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int] = ContextVar("threads", default=os.cpu_count() or 1)
_ask_waiter: ContextVar[Callable[["Job"], None] | None] = ContextVar("ask_waiter", default=None)


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """A context in which work uses at most this many threads."""
    token = _threads.set(threads)
    try:
        yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    return _threads.get()


class Job(Future[Result]):
    """A task for another thread, which can be withdrawn until it starts.

    It exists before it is handed over, so Ctrl-C cannot leave it running with no way to wait for it.
    """

    def __init__(self, task: Callable[[], Result]) -> None:
        super().__init__()
        self._task = task

    def run(self) -> None:
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(self._task())
            except BaseException as error:
                self.set_exception(error)


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The result for each item, in order. The caller works too, so Ctrl-C ends it between items."""
    if min(_threads.get(), len(items)) <= 1:
        return [work(item) for item in items]
    waiting, results = deque(enumerate(items)), {}

    def drain() -> None:
        try:
            with thread_limit(1):
                while job := _next(waiting):
                    results[job[0]] = work(job[1])
        finally:
            waiting.clear()

    helpers = [Job(drain) for _ in range(min(_threads.get(), len(items)) - 1)]
    ask_waiter = _ask_waiter.get()
    if ask_waiter:
        ask_waiter(helpers[0])
    for helper in helpers[bool(ask_waiter) :]:
        _start(helper.run)
    try:
        drain()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[place] for place in range(len(items))]


def _start(task: Callable[[], None]) -> None:
    # Without `daemon`, Thread asks the calling thread, and threading then lists one of DuckDB's for good.
    Thread(target=task, daemon=False).start()


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class Background:
    """Runs tasks one after another beside the caller, who shares in their parallel work while waiting.

    It keeps the thread limit under which it was made.
    """

    def __init__(self) -> None:
        self._threads = _threads.get()
        self._running: tuple[Job, SimpleQueue[Job | None]] | None = None

    def submit(self, task: Callable[[], None]) -> None:
        self.wait()
        threads, job = self._threads, Job(task)
        requests: SimpleQueue[Job | None] = SimpleQueue()  # parts of the task for the caller; None ends them
        if threads == 1:
            with thread_limit(1):
                return task()

        def run() -> None:
            _threads.set(threads)
            _ask_waiter.set(requests.put)
            job.run()
            requests.put(None)

        self._running = job, requests
        _start(run)

    def wait(self) -> None:
        """Let the last task end, and raise what it raised."""
        if self._running:
            job, requests = self._running
            while request := requests.get():
                request.run()
            self._running = None
            job.result()
