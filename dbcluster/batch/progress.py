"""A progress bar and a stopwatch for each phase of a job."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

_TITLES = {
    "read": "Reading the source",
    "survey": "Measuring the scales",
    "summarise": "Summarising rows",
    "cluster": "Clustering summaries",
    "label": "Writing labelled rows",
    "metrics": "Computing metrics",
    "publish": "Publishing",
}
_STEP = 2**16  # rows between updates of a bar, which cost more than labelling a chunk


class Phases:
    """Bars are shown on a terminal and in a notebook, and nowhere else."""

    def __init__(self, shown: bool | None = None) -> None:
        self._console = Console(stderr=True)
        self.shown = self._console.is_jupyter or self._console.file.isatty() if shown is None else shown
        self.seconds: dict[str, float] = {}
        self._bar: Progress | None = None
        self._unreported = 0

    @contextmanager
    def phase(self, name: str, rows: int | None = None) -> Iterator[None]:
        start = perf_counter()
        if self.shown:
            with self._showing(_TITLES[name], rows):
                yield
        else:
            yield
        self.seconds[name] = perf_counter() - start

    def advance(self, rows: int) -> None:
        self._unreported += rows
        if self._unreported >= _STEP and (bar := self._bar):
            rows, self._unreported = self._unreported, 0
            bar.advance(bar.task_ids[0], rows)

    @contextmanager
    def _showing(self, title: str, rows: int | None) -> Iterator[None]:
        columns = (
            TextColumn(f"{title:22}"),
            BarColumn(20),
            _Rate(),
            TimeRemainingColumn(elapsed_when_finished=True),
        )
        with Progress(*columns, console=self._console, refresh_per_second=5, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=rows)
            self._bar, self._unreported = bar, 0
            try:
                yield
            finally:
                self._bar = None
            done = bar.tasks[0].completed + self._unreported if rows is None else rows
            bar.update(task, total=done, completed=done)


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        if not (task.completed and task.elapsed):
            return Text(" " * 37)
        return Text(
            f"{task.completed:13,.0f} rows {task.completed / task.elapsed:11,.0f} rows/s", "progress.download"
        )
