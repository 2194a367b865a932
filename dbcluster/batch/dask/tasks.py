"""What workers do. Every task can run twice with the same result, and leaves its inputs as they are."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import duckdb
import pyarrow as pa

from dbcluster.arrow import as_text, plain
from dbcluster.batch.dask.pieces import Piece, Wanted, split
from dbcluster.batch.file_types import PARQUET
from dbcluster.batch.labelled import Labelling, can_stream
from dbcluster.batch.output.files import copy, part_path, read_file
from dbcluster.batch.plan import Plan, Request
from dbcluster.batch.reading import chunks, feed
from dbcluster.batch.session import Session, open_session, private_name
from dbcluster.batch.source.files import check_versions, versions
from dbcluster.errors import ClusterError
from dbcluster.features.space import Feature
from dbcluster.ingest.codes import first_seen
from dbcluster.model.shapes import Result
from dbcluster.model.stored import StoredModel, shared_features
from dbcluster.options import Options
from dbcluster.parallel import thread_limit
from dbcluster.pipeline.assess import TableAssessment
from dbcluster.pipeline.fit import Fit, ScaleSurvey

FIRST_ROWS = 2**17  # decide what the features are: numbers or categories, and how long the vectors

Total = TypeVar("Total", ScaleSurvey, Fit, TableAssessment)


@dataclass(frozen=True)
class Work:
    """What every task needs to know."""

    plan: Plan
    features: tuple[Feature, ...]
    staging: Path
    versions: dict[str, object]  # of the files, before any was read


@contextmanager
def _session() -> Iterator[Session]:
    """One thread, since Dask runs a task on each of a worker's."""
    with (
        TemporaryDirectory(prefix="dbcluster-") as spill,
        duckdb.connect(config={"threads": 1, "temp_directory": spill}) as con,
        open_session(con) as session,
        thread_limit(1),
    ):
        yield session
        session.commit()


def prepare(
    wanted: Wanted,
    staging: Path,
    piece_rows: int,
    request: Request,
    stored: Sequence[StoredModel],
) -> tuple[Work, list[Piece]]:
    if not staging.is_dir():
        raise ClusterError(
            f"The workers cannot see {staging.parent.parent}. Write to a file system that they share."
        )
    with _session() as session:
        files = wanted.find(session)
        before = versions(session, files.paths)
        rows, plan, pieces = split(session, files, wanted.foreign_keys(files), piece_rows, request, stored)
        if stored:
            return Work(plan, shared_features(stored)[0], staging, before), pieces
        first = ScaleSurvey(replace(plan.fitted, group_by=()), Options(metric="euclidean"))
        feed(chunks(session, f"(FROM {rows} LIMIT {FIRST_ROWS})", first.selection.columns), first.add)
        first.end_scan()
        plan = replace(plan, selection=replace(plan.selection, left_out=first.selection.left_out))
        return Work(plan, first.reader.features, staging, before), pieces


def check_unchanged(work: Work) -> None:
    with _session() as session:
        check_versions(session, work.versions)


def blank_survey(work: Work, options: Options) -> ScaleSurvey:
    with thread_limit(1):
        return ScaleSurvey(work.plan.fitted, options, work.features)


def blank_fit(work: Work, options: Options, surveyed: ScaleSurvey) -> Fit:
    """The survey has no rows where the scales do not depend on the data."""
    with thread_limit(1):
        return Fit(work.plan.fitted, options, features=work.features, spaces=deepcopy(surveyed).finish())


def blank_assessment(work: Work, stored: Sequence[StoredModel], truths: set[str]) -> TableAssessment:
    with thread_limit(1):
        return TableAssessment(work.plan.selection, stored[0].model.options, stored, truths)


def scan(piece: Piece, work: Work, start: Total) -> Total:
    part = deepcopy(start)
    with _session() as session:
        feed(chunks(session, piece.sql(session), part.selection.columns), part.add)
        part.end_scan()
    return part


def merged(parts: Sequence[Total], start: Total) -> Total:
    total = deepcopy(start)
    with thread_limit(1):
        for part in parts:
            total.merge(deepcopy(part))
        total.end_scan()
    return total


def models(fit: Fit) -> list[StoredModel]:
    return deepcopy(fit).finish()


def write_part(piece: Piece, work: Work, stored: Sequence[StoredModel]) -> set[str]:
    """The part gets its name only when whole, so a retry cannot double it. Returns its known classes."""
    plan, draft = work.plan, work.staging / private_name()
    truths: set[str] = set()

    def note(chunk: pa.StructArray) -> None:
        truths.update(text for text in as_text(first_seen(plain(chunk.field(0)))[0]) if text is not None)

    with _session() as session:
        rows = piece.sql(session)
        with session.beside() if can_stream(plan) else nullcontext(session) as writer:
            Labelling(session, rows, plan, stored).write(
                writer, lambda query: copy(writer, query, draft, PARQUET)
            )
        if plan.selection.truth:
            feed(chunks(session, rows, [plan.selection.truth]), note)
    os.replace(draft, part_path(work.staging, piece.number))
    return truths


def merge_truths(parts: Sequence[set[str]]) -> set[str]:
    return set().union(*parts)


def assess(
    piece: Piece, work: Work, stored: Sequence[StoredModel], start: TableAssessment
) -> TableAssessment:
    plan, assessment = work.plan, deepcopy(start)
    with _session() as session:
        labelling = Labelling(session, piece.sql(session), plan, stored)
        written = read_file(part_path(work.staging, piece.number), PARQUET)
        feed(labelling.judged(session, written), assessment.add)
        assessment.end_scan()
    return assessment


def results(assessment: TableAssessment) -> tuple[Result, Result]:
    assessment = deepcopy(assessment)
    return assessment.profiles(), assessment.metrics()
