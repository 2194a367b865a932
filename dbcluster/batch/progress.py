"""A progress bar and a stopwatch for each phase of a job."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

_TITLES = {
    "read": "Reading the source",
    "survey": "Measuring the scales",
    "summarise": "Summarising rows",
    "cluster": "Clustering summaries",
    "label": "Writing labels",
    "metrics": "Computing metrics",
    "publish": "Publishing",
}
_REFRESH_SECONDS = 0.2


class Phases:
    """By default, bars are shown on a terminal and in a notebook, and nowhere else."""

    def __init__(self, shown: bool | None = None) -> None:
        self._console = Console(stderr=True)
        self.shown = self._console.is_jupyter or self._console.file.isatty() if shown is None else shown
        self.seconds: dict[str, float] = {}
        self._bar: _Bar | None = None

    @contextmanager
    def phase(self, name: str, rows: int | None = None) -> Iterator[None]:
        start = perf_counter()
        if self.shown:
            with _Bar(self._console, _TITLES[name], rows) as self._bar:
                yield
        else:
            yield
        self.seconds[name] = perf_counter() - start

    def advance(self, rows: int) -> None:
        if self._bar:
            self._bar.advance(rows)


class _Bar:
    """In a notebook it updates a display of its own, since Rich's live one needs ipywidgets."""

    def __init__(self, console: Console, title: str, rows: int | None) -> None:
        self._progress = Progress(
            TextColumn(f"{title:20}"),
            BarColumn(16),
            _Rate(),
            TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            console=console,
            refresh_per_second=1 / _REFRESH_SECONDS,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task(title, total=rows)
        self._display: Any = None
        self._shown_at = perf_counter()

    def __enter__(self) -> _Bar:
        if self._progress.console.is_jupyter:
            from IPython.display import display

            self._display = display(self._progress, display_id=True)
        else:
            self._progress.start()
        return self

    def advance(self, rows: int) -> None:
        self._progress.advance(self._task, rows)
        if self._display and perf_counter() > self._shown_at + _REFRESH_SECONDS:
            self._display.update(self._progress)
            self._shown_at = perf_counter()

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            task = self._progress.tasks[0]
            done = task.total or task.completed
            self._progress.update(self._task, total=done, completed=done)
        if self._display:
            self._display.update(self._progress)
        else:
            self._progress.stop()


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        seconds = task.finished_time or task.elapsed
        rate = f"{task.completed:,.0f} rows {task.completed / seconds:11,.0f} rows/s" if seconds else ""
        return Text(f"{rate if task.completed else '':>35}", "progress.download")
