"""The driver's side. It lays out tasks in a fixed order, and receives only the model and the metrics."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from dbcluster.batch.dask import pieces, tasks
from dbcluster.batch.output.destination import Destination
from dbcluster.batch.output.files import FolderOutputs
from dbcluster.batch.plan import Plan, Request
from dbcluster.batch.progress import Phases
from dbcluster.batch.session import Session
from dbcluster.batch.source import FileSource, Source
from dbcluster.batch.source.files import is_pipe
from dbcluster.errors import ClusterError
from dbcluster.features.intake import resolved
from dbcluster.features.scaling import needs_survey
from dbcluster.model.shapes import Result
from dbcluster.model.stored import StoredModel
from dbcluster.options import Options

FAN_IN = 8  # results that one task merges


class DaskJob:
    def __init__(
        self, client: Client, session: Session, source: Source, outputs: Destination, phases: Phases
    ) -> None:
        if not isinstance(source, FileSource) or any(map(is_pipe, source.patterns)):
            raise ClusterError(
                "Dask workers read files. Export the source to Parquet, and label those files."
            )
        if not isinstance(outputs, FolderOutputs):
            raise ClusterError("Dask workers write a folder of parts. End the destination with a slash.")
        self._files = pieces.Wanted(source.patterns, source.options, os.getcwd())
        self._client, self._session, self._outputs, self._phases = client, session, outputs, phases
        self._futures: list[Future] = []
        self._stored: Future | None = None

    def __enter__(self) -> DaskJob:
        return self

    def __exit__(self, *error: object) -> None:
        self._cancel()

    def plan(self, request: Request, stored: Sequence[StoredModel]) -> Plan:
        self._stored = self._submit(list, stored)
        with self._phases.phase("read"):
            arguments = self._files, self._outputs.drafts, pieces.PIECE_ROWS, request, self._stored
            self._work, self._pieces = self._result(self._submit(tasks.prepare, *arguments))
        spans = [piece.span for piece in self._pieces if piece.span is not None]
        self._count = sum(map(len, spans)) if spans else None
        return self._work.plan

    def fit(self, plan: Plan, options: Options) -> list[StoredModel]:
        work, phases = self._work, self._phases
        options.budget(sum(feature.width for feature in work.features))
        survey = self._submit(tasks.blank_survey, work, options)
        if needs_survey(work.features, resolved(options, work.features)):
            with phases.phase("survey", self._count):
                survey = self._over_pieces(tasks.scan, (survey,), tasks.merged, (survey,))
        with phases.phase("summarise", self._count):
            blank = self._submit(tasks.blank_fit, work, options, survey)
            fit = self._over_pieces(tasks.scan, (blank,), tasks.merged, (blank,))
        with phases.phase("cluster"):
            self._stored = self._submit(tasks.models, fit)
            return self._result(self._stored)

    def writer(self, plan: Plan) -> AbstractContextManager[Session]:
        return nullcontext(self._session)

    def label(self, writer: Session, plan: Plan, stored: Sequence[StoredModel]) -> tuple[Result, Result]:
        models = self._stored
        with self._phases.phase("label", self._count):
            truths = self._over_pieces(tasks.write_part, (models,), tasks.merge_truths)
        with self._phases.phase("metrics", self._count):
            total = self._submit(tasks.blank_assessment, self._work, models, truths)
            for _ in range(2):
                total = self._over_pieces(tasks.assess, (models, total), tasks.merged, (total,), 2)
            results = self._result(self._submit(tasks.results, total))
        self._result(self._submit(tasks.check_unchanged, self._work))
        return results

    def _over_pieces(
        self,
        task: Callable[..., Any],
        arguments: tuple[Any, ...],
        merge: Callable[..., Any],
        merge_arguments: tuple[Any, ...] = (),
        scans_in_phase: int = 1,
    ) -> Future:
        """Run a task on every piece, and wait for those. Their results are merged in the pieces' order."""
        sizes = {
            self._submit(task, piece, self._work, *arguments): len(piece.span or ()) for piece in self._pieces
        }
        level = list(sizes)
        while level[0] in sizes or len(level) > 1:
            groups = (level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN))
            level = [self._submit(merge, group, *merge_arguments) for group in groups]
        self._futures = list(level)  # Dask frees the rest once they are merged
        finished = as_completed(sizes, loop=self._client.loop)
        for future in finished:
            if future.status in ("error", "cancelled"):
                self._result(future)
            self._phases.advance(sizes.pop(future) // scans_in_phase)
        return level[0]

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future:
        self._futures.append(future := self._client.submit(task, *arguments, pure=False))
        return future

    def _result(self, future: Future) -> Any:
        try:
            return future.result()
        except KilledWorker as error:
            raise ClusterError(
                f"Workers kept dying on one task, perhaps for lack of memory. {error}"
            ) from error

    def _cancel(self) -> None:
        if self._client.status == "running":
            self._client.cancel(self._futures)
